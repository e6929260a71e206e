import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import beacon_envs  # noqa: F401
from beacon_rl.credit import advantages
from beacon_rl.progress import Freshness, evidence_of, evidence_of_state
from beacon_rl.runtime import Controller, Ending, Settings
from beacon_rl.runtime.wrapper import StallGuard

ENVIRONMENTS = ["beacon/ToolChain-v0", "beacon/RepoRepair-v0", "beacon/ReviewRevise-v0"]


def watching():
    return Controller(Settings(observe_only=True))


def play(env, policy, seed=0):
    """Yields the observation, reward, truncation flag and info of each step."""
    env.reset(seed=seed)
    env.action_space.seed(seed)
    terminated = truncated = False
    while not (terminated or truncated):
        observation, reward, terminated, truncated, info = env.step(policy())
        yield observation, reward, truncated, info


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_the_trainers_segments_are_the_controllers_milestones(name, seed):
    env, generator = StallGuard(gym.make(name), watching), np.random.default_rng(seed)
    freshness, rows = Freshness(), []

    def policy():
        sure = generator.random() < 0.85
        return env.unwrapped.expert_action() if sure else env.action_space.sample()

    for _, reward, _, info in play(env, policy, seed):
        fresh = freshness.observe(evidence_of(env.unwrapped.tool_event()))
        rows.append((reward, info["milestone"], fresh, info["verdict"]))
    rewards, milestones, fresh, verdicts = zip(*rows, strict=True)
    one = [0] * len(rows)
    segments = advantages(
        lambda steps, settings: steps.segment.astype(float),
        group=one,
        episode=one,
        step=list(range(len(rows))),
        milestone=milestones,
        reward=rewards,
    )
    reached = [len(verdict.milestones) for verdict in verdicts]
    assert sum(reached) > 0
    assert (np.cumsum(reached) - reached).tolist() == segments.tolist()
    assert tuple(verdict.fresh for verdict in verdicts) == fresh


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_an_expert_is_left_alone(name):
    env = StallGuard(gym.make(name, horizon="long"))
    *steps, (_, _, truncated, info) = play(env, env.unwrapped.expert_action)
    assert not any(step[3]["verdict"].message for step in steps)
    assert (truncated, info["verdict"].ending) == (False, Ending.COMPLETED)


def test_a_stuck_policy_is_truncated_in_any_environment_and_a_reset_starts_afresh():
    env = StallGuard(gym.make("CliffWalking-v1"))
    for _ in range(2):
        steps = list(play(env, lambda: 3))  # into the wall
        _, _, truncated, info = steps[-1]
        assert (len(steps) < 25, truncated, info["verdict"].cause) == (True, True, "loop")


def test_without_tool_events_a_step_is_fresh_as_in_training():
    env, freshness = (
        StallGuard(gym.make("CliffWalking-v1", max_episode_steps=200), watching),
        Freshness(),
    )
    for observation, _, _, info in play(env, env.action_space.sample):
        assert info["verdict"].fresh == freshness.observe(evidence_of_state(int(observation)))


@pytest.mark.filterwarnings("ignore:.*unwrapped")
def test_the_wrapper_keeps_gymnasiums_contract():
    check_env(StallGuard(gym.make("FrozenLake-v1")), skip_render_check=True)
