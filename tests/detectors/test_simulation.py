from dataclasses import replace
from itertools import pairwise

import gymnasium
import pytest

from beacon_rl.errors import InputError
from beacon_rl.experiments.detectors import agents, closed_loop
from beacon_rl.experiments.detectors.checkpoints import load_checkpoints
from beacon_rl.experiments.detectors.config import load_config
from beacon_rl.experiments.detectors.lineup import lineup
from beacon_rl.experiments.detectors.scoring import Scored
from beacon_rl.experiments.detectors.simulation import simulate
from beacon_rl.progress import REPLY
from beacon_rl.runtime import Settings
from beacon_rl.runtime.calibration.thresholds import Budget
from beacon_rl.runtime.detectors.ours import Guard, tuned_settings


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


gymnasium.register("StallCorridor-v0", Corridor, max_episode_steps=20)
gymnasium.register("StallGuidedCorridor-v0", GuidedCorridor, reward_threshold=1)


def test_policies_play_an_environment_that_offers_nothing():
    sizes = ["budget=60", "episodes.checkpoint_alone=6", "checkpoints.iterations=[0]"]
    config = load_config(["envs=[StallCorridor-v0]", *sizes])
    with pytest.raises(InputError, match="never said whether a run succeeded"):
        list(simulate(config, "test", load_checkpoints(config)))
    config.checkpoints.overrides = ["env.success=terminated"]
    runs = list(simulate(config, "test", load_checkpoints(config)))
    assert len(runs) == 12 and {run.episode.success for run in runs} == {True, False}
    for run in runs:
        steps = run.episode.steps
        assert run.last_progress == len(steps) if run.episode.success else len(steps) == 60
    assert len({step.event.result for run in runs for step in run.episode.steps}) >= 9


def test_scripts_play_an_environment_that_offers_only_an_expert(config):
    runs = list(simulate(replace(config, envs=["StallGuidedCorridor-v0"])))
    assert {run.agent for run in runs} == {*agents.HEALTHY, *agents.STALLS} - {"edit_and_revert"}
    for run in runs:
        moves = sum(step.reward is not None for step in run.episode.steps)
        assert run.episode.success == (run.agent in agents.HEALTHY) == (moves == 8)


def test_scripts_do_what_their_names_say(config, runs):
    assert all(run.episode.success for run in runs if run.agent in agents.HEALTHY)
    stalled = [run for run in runs if len(run.episode.steps) - run.last_progress > config.window]
    assert {run.agent for run in stalled} == set(agents.STALLS)
    for run in stalled:
        tail = run.episode.steps[-30:]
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
    test = {run.episode.task for run in runs}
    assert len(test) == len(runs)
    assert not test & {run.episode.task for run in simulate(one, "tuning")}


def test_reading_less_of_a_run_changes_no_result(config, runs, entries):
    entry, thresholds = (
        entries["any_of_four"],
        dict.fromkeys(["fingerprint", "error", "clock"], 2.0),
    )
    whole = Scored(runs, [entry], config.window).judge(entry, thresholds)
    until_stop = Scored(runs, [entry], config.window, {entry.name: thresholds})
    assert (until_stop.judge(entry, thresholds).stop == whole.stop).all()
    until_window = Scored(runs, [entry], config.window, only_to_window=True)
    assert (until_window.judge(entry, thresholds).caught() == whole.caught()).all()
    assert 0 < whole.recall().value < 1


@pytest.mark.parametrize("tune", [False, True])
def test_a_real_controller_halts_where_the_benchmark_says(config, runs, entries, tune):
    entry = entries["controller"]
    scored = Scored(runs, [entry], config.window)
    thresholds = scored.tune(entry, Budget.of(0.3)) if tune else {}
    settings = tuned_settings(Settings(), thresholds)
    assert (settings != Settings()) == tune
    agreements = []
    for run, stop in zip(runs, scored.judge(entry, thresholds).stop, strict=True):
        guard = Guard(settings)
        halts = (step.number for step in run.episode.steps[:-1] if guard.judge(step).halts)
        agreements.append(next(halts, float("inf")) == stop)
    assert all(agreements)


def test_closed_loop_follows_its_assumptions(config):
    config = replace(config, envs=["tool_chain"], stalls=["exact_loop", "changing_error"])

    def arm(settings, heed=0):
        results = closed_loop.play_arm(config, [], settings, heed)
        assert all(result.success for result in results if result.agent == "healthy")
        return results[-2:]

    assert [(r.success, r.steps, r.kept) for r in arm(None)] == [(False, 130, 0)] * 2
    for ignored in arm(Settings(), heed=0):
        assert not ignored.success and ignored.steps < 130 and ignored.kept == ignored.milestones
    assert [result.success for result in arm(Settings(), heed=1)] == [True, False]
