import json

import numpy as np
import pytest

from beacon_rl.cli import main
from beacon_rl.errors import InputError
from beacon_rl.runtime import Controller, Profile, ToolEvent
from beacon_rl.runtime.calibration.features import FEATURES
from beacon_rl.runtime.calibration.fit import STEP_CAP, Run, calibrate, measure
from beacon_rl.runtime.replay import replay
from beacon_rl.runtime.traces import read_episodes


def run(task, steps, success=True, halted=False, **rates):
    per_step = [({"steps": 1} | rates).get(name, 0) for name in FEATURES]
    tallies = np.outer(np.arange(1.0, steps), per_step)
    return Run(str(task), success, tallies, np.full(steps - 1, halted), steps)


def write_log(path, good, failed=10):
    """Good runs read 2 to 9 new pages. Failed ones read one page 9 times."""
    with path.open("w") as file:
        for n in range(good + failed):
            messages = []
            for page in range(2 + n % 8) if n < good else [0] * 9:
                call = {"id": "c", "function": {"name": "get", "arguments": f'{{"p": {page}}}'}}
                messages.append({"role": "assistant", "tool_calls": [call]})
                messages.append({"role": "tool", "tool_call_id": "c", "content": f"page {page}"})
            print(json.dumps({"id": n, "success": n < good, "messages": messages}), file=file)
    return str(path)


@pytest.mark.parametrize(("good", "stopped"), [(19, 0), (38, 0), (39, 1), (99, 4)])
def test_the_threshold_is_the_conformal_quantile(good, stopped):
    runs = [run(n, n + 2) for n in range(good)]
    assert calibrate(runs, 0.05, weights=STEP_CAP).threshold == good - stopped


@pytest.mark.parametrize(
    ("runs_a_task", "strict", "bound"), [(1, False, 0.1), (6, False, 0.2), (6, True, 0.1)]
)
def test_the_bound_holds_on_new_tasks(runs_a_task, strict, bound):
    """Lengths are uniform on 2..201 and shared within a task, so the true rate is known."""
    generator, rates = np.random.default_rng(0), []
    for _ in range(300):
        lengths = generator.integers(2, 202, size=15)
        runs = [run(task, steps) for task, steps in enumerate(lengths)] * runs_a_task
        rates.append(1 - calibrate(runs, 0.1, strict=strict, weights=STEP_CAP).threshold / 200)
    assert bound / 2 < np.mean(rates) <= bound


def test_many_runs_of_few_tasks_are_too_few():
    with pytest.raises(InputError, match=r"9 different tasks; there are 300, from 3"):
        calibrate([run(n % 3, 5) for n in range(300)], 0.05)


def test_halts_by_the_default_rules_count_against_the_budget():
    runs = [run(n, n + 2, halted=n < 2) for n in range(99)]
    assert calibrate(runs, 0.05, weights=STEP_CAP).threshold == 97
    with pytest.raises(InputError, match="default rules alone halt 2"):
        calibrate(runs, 0.01)


def test_with_many_tasks_weights_are_fitted_apart_from_the_threshold():
    generator = np.random.default_rng(0)
    runs = [
        run(n, generator.integers(5, 30), n % 3 > 0, failed=n % 3 == 0, stale=generator.random())
        for n in range(600)
    ]
    profile = calibrate(runs, 0.05)
    assert profile.weights["failed"] > 4 * profile.weights["stale"]
    assert profile.fitted["tasks_for_weights"] == 200
    assert profile.fitted["tasks"] < 300


def test_the_command_writes_a_profile_that_the_controller_follows(tmp_path):
    log, out = write_log(tmp_path / "log.jsonl", good=40), tmp_path / "new" / "profile.json"
    assert main(["calibrate", log, "--false-stops", "0.05", "--out", str(out)]) == 0
    profile = Profile.load(out)
    for episode in read_episodes(log):
        played = replay(episode, profile=profile)
        assert played.cut_short != episode.success
        assert played.steps_saved == measure(episode).steps_saved(profile)


def test_too_few_runs_says_how_many_and_a_copy_does_not_help(tmp_path, capsys):
    logs = [write_log(tmp_path / name, good=12) for name in ("a.jsonl", "b.jsonl")]
    assert main(["calibrate", *logs, "--out", str(tmp_path / "p")]) == 1
    assert "at least 19 successful runs" in capsys.readouterr().err
    assert not (tmp_path / "p").exists()


def test_another_file_is_never_overwritten(tmp_path):
    log = write_log(tmp_path / "log.jsonl", good=40)
    assert main(["calibrate", log, "--out", log]) == 1
    assert len(list(read_episodes(log))) == 50


@pytest.mark.parametrize("budget", [0, 1, 5, float("nan")])
def test_a_budget_is_a_share(budget):
    with pytest.raises(InputError, match="between 0 and 1"):
        calibrate([], budget)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "version 2"),
        ({"weights": {"mood": 1}}, "weights"),
        ({"threshold": "9"}, "numbers"),
        ({"threshold": float("nan")}, "numbers"),
    ],
)
def test_a_bad_profile_is_refused(tmp_path, change, cause):
    path = tmp_path / "profile.json"
    Profile(STEP_CAP, 9).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        Profile.load(path)


def test_a_profile_warns_then_stops_and_locks_nobody_out():
    controller = Controller(profile=Profile(STEP_CAP, 10))
    levels = [controller.observe(ToolEvent("get", {}, f"page {n}")).level for n in range(11)]
    assert levels[7:] == ["continue", "notice", "notice", "stop"]
    controller.new_prompt()
    assert not controller.observe(ToolEvent("get", {}, "page")).halts
