"""Success on tasks whose right answer is known."""

import gymnasium as gym
import numpy as np
import pytest

from beacon_envs import PredicateMilestones
from beacon_envs.success import SuccessFlag
from beacon_rl.errors import InputError
from beacon_rl.train.config import EnvConfig
from beacon_rl.train.environments import make_env


def ending(name, policy, seed=0, **config):
    """The last step's success and its rule."""
    env = make_env(EnvConfig(name, **config))
    observation, over = env.reset(seed=seed)[0], False
    while not over:
        observation, _, terminated, truncated, info = env.step(policy(env.unwrapped, observation))
        over = terminated or truncated
    return info.get("is_success"), info.get("success_rule")


def along_the_cliff(env, square):
    return 0 if square == 36 else 2 if square % 12 == 11 else 1


def swing(env, observation):
    return 2 * int(observation[1] > 0)


def balance(env, observation):
    return int(observation @ np.array([0.1, 0.5, 10, 2]) > 0)


def shortest_way(env, state):
    paths = {state: []}
    for here in (queue := [state]):
        for action, ((_, there, _, done),) in env.P[here].items():
            if done:
                return [*paths[here], action][0]
            if there not in paths:
                paths[there] = [*paths[here], action]
                queue.append(there)


@pytest.mark.parametrize(
    ("name", "policy", "rule"),
    [
        ("CliffWalking-v1", along_the_cliff, "terminated"),
        ("MountainCar-v0", swing, "terminated"),
        ("Taxi-v4", shortest_way, "terminated"),
        ("CartPole-v1", balance, "survived"),
    ],
)
def test_gymnasiums_own_tasks(name, policy, rule):
    if name not in gym.registry:
        pytest.skip(f"this Gymnasium has no {name}")
    assert {ending(name, policy, seed) for seed in range(6)} == {(True, rule)}
    assert ending(name, lambda *_: 0) == (False, rule)


class Tightrope(gym.Env):
    """Pays 1 for each step. Action 1 falls off."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, key=None):
        self.key = key

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 1.0, action == 1, False, {self.key: action == 0} if self.key else {}


gym.register("Tightrope-v0", Tightrope, max_episode_steps=5)
gym.register(
    "ShortPole-v0",
    lambda: PredicateMilestones(gym.make("CartPole-v1"), {}),
    max_episode_steps=20,
)


def never(env, observation, info):
    return False


@pytest.mark.parametrize(
    ("config", "staying", "falling"),
    [
        ({}, None, None),
        ({"success": "survived"}, True, False),
        ({"success": "terminated"}, False, True),
        ({"success": "return:5"}, True, False),
        ({"success": "return:6"}, False, False),
        ({"kwargs": {"key": "success"}}, True, False),
        ({"kwargs": {"key": "is_success"}}, True, False),
        ({"kwargs": {"key": "won"}, "success": "info:won"}, True, False),
        ({"kwargs": {"key": "success"}, "success": "none"}, None, None),
        ({"kwargs": {"key": "success"}, "success": f"{__name__}:never"}, False, False),
    ],
)
def test_success_is_stated_or_named_and_never_guessed(config, staying, falling):
    outcomes = [ending("Tightrope-v0", lambda *_, a=action: a, **config)[0] for action in (0, 1)]
    assert outcomes == [staying, falling]


@pytest.mark.parametrize("key", ["success", "is_success"])
@pytest.mark.parametrize("value", [0.4, "no", [1, 0]])
def test_a_success_that_is_no_flag_is_refused(key, value):
    env = Tightrope()
    env.step = lambda action: (0, 0, True, False, {key: value})
    with pytest.raises(InputError, match="neither true nor false"):
        SuccessFlag(env).step(0)


def test_a_step_limit_outside_a_wrapper_counts():
    assert ending("ShortPole-v0", balance) == (True, "survived")


def test_the_step_limit_takes_effect_or_is_refused():
    assert ending("Tightrope-v0", lambda *_: 0, step_limit=3, success="return:4")[0] is False
    with pytest.raises(InputError, match="stops at 5 steps"):
        make_env(EnvConfig("Tightrope-v0", step_limit=6))
