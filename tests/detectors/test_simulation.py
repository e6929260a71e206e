from dataclasses import replace
from itertools import pairwise
from random import Random

import gymnasium
import pytest

from beacon_envs.tool_env import ToolEnv
from beacon_rl.errors import InputError
from beacon_rl.experiments.detectors import agents
from beacon_rl.experiments.detectors.config import load_config
from beacon_rl.experiments.detectors.lineup import lineup
from beacon_rl.experiments.detectors.scoring import ScoredRuns, score
from beacon_rl.experiments.detectors.simulation import (
    Supervisor,
    load_policies,
    simulate,
    unsupervised,
)
from beacon_rl.progress import REPLY
from beacon_rl.runtime import Settings
from beacon_rl.runtime.detectors.ours import Guard


@pytest.fixture(scope="module")
def config():
    sizes = ["episodes.healthy=2", "episodes.stalled=1", "tuning_episodes.healthy=1"]
    return load_config(["horizons=[medium]", "budget=130", "window=40", "seed=7", *sizes])


@pytest.fixture(scope="module")
def runs(config):
    return list(simulate(config))


@pytest.fixture(scope="module")
def entries(config):
    return {entry.name: entry for entry in lineup(config.detector, "simulated")}


class Corridor(gymnasium.Env):
    """Walk right to the end. It offers nothing beyond Gymnasium's interface."""

    observation_space, action_space = gymnasium.spaces.Discrete(9), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.place, {}

    def step(self, action):
        self.place = max(self.place + 2 * int(action) - 1, 0)
        done = self.place == 8
        return self.place, float(done), done, False, {}


class GuidedCorridor(Corridor):
    def expert_action(self):
        return 1


class CountedCorridor(GuidedCorridor):
    task_count = 5


gymnasium.register("StallCountedCorridor-v0", CountedCorridor, reward_threshold=1)
gymnasium.register("StallCorridor-v0", Corridor, max_episode_steps=20)
gymnasium.register("StallGuidedCorridor-v0", GuidedCorridor, reward_threshold=1)


def test_policies_play_an_environment_that_offers_nothing():
    sizes = ["budget=60", "episodes.checkpoint_alone=6", "checkpoints.iterations=[0]"]
    config = load_config(["envs=[StallCorridor-v0]", *sizes])
    with pytest.raises(InputError, match="never said whether a run succeeded"):
        list(simulate(config, "test", load_policies(config)))
    config.checkpoints.overrides = ["env.success=terminated"]
    runs = list(simulate(config, "test", load_policies(config)))
    assert len(runs) == 12 and {run.success for run in runs} == {True, False}
    for run in runs:
        steps = run.steps
        assert run.last_progress == len(steps) if run.success else len(steps) == 60
    assert len({step.event.observation for run in runs for step in run.steps}) == 9


class Lamp:
    def reset(self, **row):
        self.lit = False

    def switch(self) -> str:
        """Turn the lamp on."""
        self.lit = True
        return "on"

    def get_reward(self):
        return float(self.lit)


def test_tools_with_no_success_are_refused_before_any_training(capsys):
    tasks = [{"prompt": f"Light lamp {n}."} for n in range(5)]
    gymnasium.register("StallLamp-v0", lambda **more: ToolEnv(Lamp, tasks, **more))
    config = load_config(["envs=[StallLamp-v0]", "checkpoints.iterations=[0]"])
    with pytest.raises(InputError, match="give ToolEnv a `success`"):
        load_policies(config)
    assert "training" not in capsys.readouterr().err
    config.checkpoints.overrides = ["env.success=return:1"]
    assert len(load_policies(config)) == 1


def test_scripts_play_an_environment_that_offers_only_an_expert(config):
    runs = list(simulate(replace(config, envs=["StallGuidedCorridor-v0"])))
    assert {run.agent for run in runs} == {*agents.HEALTHY, *agents.STALLS} - {"edit_and_revert"}
    for run in runs:
        moves = sum(step.reward is not None for step in run.steps)
        assert run.success == (run.agent in agents.HEALTHY) == (moves == 8)


def test_scripts_do_what_their_names_say(config, runs):
    assert all(run.success for run in runs if run.agent in agents.HEALTHY)
    stalled = [run for run in runs if len(run.steps) - run.last_progress > config.window]
    assert {run.agent for run in stalled} == set(agents.STALLS)
    for run in stalled:
        tail = run.steps[-30:]
        calls, results = {step.call for step in tail}, [step.event.result for step in tail]
        match run.agent:
            case "exact_loop":
                assert len(calls) == 1
            case "changing_error":
                assert all(step.failed for step in tail)
                assert sum(a != b for a, b in pairwise(results)) > 18
            case "amnesia":
                assert sum(step.after_compaction for step in tail) >= 2
            case "false_claim":
                assert sum(step.refused_claim for step in tail) >= 4
            case "rising_number":
                assert (len(calls), len(set(results))) == (1, 30)
            case "futile_edits":
                assert len(calls) > 14 and len(set(results)) == 2
            case "monologue":
                assert {step.event.tool for step in tail} == {REPLY}


def test_runs_repeat_and_splits_share_no_task(config, runs):
    one = replace(config, envs=["repo_repair"])
    assert list(simulate(one)) == [run for run in runs if run.env == "repo_repair"]
    test = {run.task for run in runs}
    assert len(test) == len(runs)
    assert not test & {run.task for run in simulate(one, "tuning")}


def test_tuning_and_test_share_no_task_of_a_small_set(config):
    few = replace(config, envs=["StallCountedCorridor-v0"], stalls=["exact_loop"])
    test, tuning = ({run.task[-1] for run in simulate(few, phase)} for phase in ("test", "tuning"))
    assert (test, tuning) == ({"0", "2", "4"}, {"1", "3"})


def test_reading_less_of_a_run_changes_no_result(config, runs, entries):
    entry, thresholds = (
        entries["any_of_four"],
        dict.fromkeys(["fingerprint", "error", "clock"], 2.0),
    )

    def stops(*less):
        scored = ScoredRuns(score(runs, [entry], *less), config.window)
        return scored.stops(entry, thresholds, scored.all)

    whole = stops()
    assert (stops({entry.name: thresholds}).step == whole.step).all()
    assert (stops({}, config.window).caught() == whole.caught()).all()
    assert 0 < whole.recall().value < 1


def test_a_real_controller_warns_and_halts_where_the_benchmark_says(config, runs, entries):
    entry = entries["controller"]
    stops = ScoredRuns(score(runs, [entry]), config.window).own_stops([entry])[entry.label]
    for run, stop, history in zip(runs, stops.step, stops.histories, strict=True):
        guard, warnings, halt = Guard(Settings()), [], float("inf")
        for step in run.steps[:-1]:
            if (verdict := guard.judge(step)).halts:
                halt = step.number
                break
            warnings += [step.number] * (verdict.level != "continue")
        assert (halt, warnings) == (stop, [step for step in history.warnings if step < stop])


def test_closed_loop_follows_its_assumptions(config):
    config = replace(config, envs=["tool_chain"], stalls=["exact_loop", "changing_error"])

    def arm(supervise):
        runs = list(simulate(config, "closed loop", (), supervise))
        assert all(run.success for run in runs if run.agent == "healthy")
        return [(run.success, run.length < config.budget) for run in runs[-2:]]

    assert arm(unsupervised) == [(False, False)] * 2
    never, always = (Supervisor(lambda: Guard(Settings(), False), p, Random(0)) for p in (0, 1))
    assert arm(never.halts) == [(False, True)] * 2
    assert arm(always.halts) == [(True, True), (False, True)]
