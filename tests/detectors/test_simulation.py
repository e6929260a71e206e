from dataclasses import replace
from itertools import pairwise

import gymnasium
import pytest

from beacon_rl.experiments.detectors import agents, closed_loop
from beacon_rl.experiments.detectors.config import load_config
from beacon_rl.experiments.detectors.lineup import lineup
from beacon_rl.experiments.detectors.scoring import Scored
from beacon_rl.experiments.detectors.simulation import worlds
from beacon_rl.experiments.detectors.tasks import TASKS
from beacon_rl.experiments.detectors.world import World
from beacon_rl.runtime import Settings
from beacon_rl.runtime.detectors.ours import Guard, tuned_settings


@pytest.fixture(scope="module")
def config():
    sizes = ["episodes.healthy=3", "episodes.stalled=2", "closed_loop.episodes.stalled=1"]
    loaded = load_config(["horizons=[medium]", "budget=150", "seed=7", *sizes])
    return replace(loaded, stalls=list(agents.STALLS))


def play(config, split="test"):
    return [run for world in worlds(config, [], split) for run in world.play()]


@pytest.fixture(scope="module")
def runs(config):
    return play(config)


@pytest.fixture(scope="module")
def entries(config):
    return {entry.name: entry for entry in lineup(config.detector, "simulated")}


@pytest.mark.parametrize("env", TASKS)
def test_a_batch_plays_the_registered_environment(env):
    actions = []

    def recorded_expert(seat):
        while True:
            actions.append(seat.expert())
            yield actions[-1]

    world = World(env, {}, [("other", agents.slow, "a"), ("expert", recorded_expert, "b")], 200)
    run = world.play()[1]
    single = gymnasium.make(TASKS[env].id).unwrapped
    single.reset(seed=int(world.rules.seeds[1]))
    for action, step in zip(actions, run.steps, strict=True):
        info = single.step(action)[-1]
        assert step.event.result.startswith(single.tool_event().result)  # errors may be stamped
        assert step.milestone == info["milestone"]
    assert run.success and info["is_success"]


def test_scripts_do_what_their_names_say(config, runs):
    assert all(run.success for run in runs if run.agent in agents.HEALTHY)
    for name in agents.STALLS:
        tails = [len(r.steps) - r.last_progress for r in runs if r.agent == name and not r.success]
        assert len(tails) >= 5 and min(tails) > config.window, name
    for run in runs:
        tail = run.steps[-40:]
        if run.agent == "exact_loop":
            assert len({step.call for step in tail}) == 1
        elif run.agent == "changing_error":
            assert all(step.failed for step in tail)
            assert sum(a.event.result != b.event.result for a, b in pairwise(tail)) > 25
        elif run.agent == "amnesia":
            assert sum(step.after_compaction for step in tail) >= 2
        elif run.agent == "false_claim":
            assert sum(step.refused_claim for step in tail) >= 5


def test_runs_repeat_and_splits_share_no_task(config, runs):
    assert play(config) == runs
    tuning, test = (
        {int(seed) for world in worlds(config, [], split) for seed in world.rules.seeds}
        for split in ("tuning", "test")
    )
    assert len(test) == len(runs) and not tuning & test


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
    thresholds = scored.tune(entry, 0.3, 0.5) if tune else {}
    settings = tuned_settings(Settings(), thresholds)
    assert (settings != Settings()) == tune
    agreements = []
    for run, stop in zip(runs, scored.judge(entry, thresholds).stop, strict=True):
        guard = Guard(settings)
        halts = (step.number for step in run.steps[:-1] if guard.judge(step).halts)
        agreements.append(next(halts, float("inf")) == stop)
    assert all(agreements)


def test_closed_loop_follows_its_assumptions(config):
    config = replace(config, envs=["tool_chain"], stalls=["exact_loop", "changing_error"])

    def arm(settings, heed=0):
        results = closed_loop.play_arm(config, [], settings, heed)
        assert all(result.success for result in results if result.agent == "healthy")
        return results[-2:]

    assert [(r.success, r.steps, r.kept) for r in arm(None)] == [(False, 150, 0)] * 2
    for ignored in arm(Settings(), heed=0):
        assert not ignored.success and ignored.steps < 150 and ignored.kept == ignored.milestones
    assert [result.success for result in arm(Settings(), heed=1)] == [True, False]
