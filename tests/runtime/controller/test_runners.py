import subprocess
import sys

import pytest

from beacon_rl.progress.suite_runs import read_suite_run
from beacon_rl.runtime import Controller, ToolEvent

GO_FAILING = (
    "--- FAIL: TestA (0.00s)\n--- FAIL: TestB (0.00s)\n"
    "FAIL\nFAIL\tex/a\t0.004s\nok  \tex/b\t(cached)"
)


def milestones(*outputs, command="make test"):
    controller = Controller()
    events = [ToolEvent("bash", {"command": command}, output) for output in outputs]
    return [len(controller.observe(event).milestones) for event in events]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("=== 2 failed, 7 passed, 1 skipped, 1 error in 61.2s (0:01:01) ===", ("pytest", 7, 3)),
        ("..\n2 passed, 1 xfailed, 3 warnings in 0.01s", ("pytest", 2, 0)),
        ("Ran 9 tests in 0.1s\n\nFAILED (failures=1, errors=2, skipped=1)", ("unittest", 5, 3)),
        ("Ran 3 tests in 0.1s\r\n\r\nOK (expected failures=1)", ("unittest", 2, 0)),
        (
            "Test Suites: 1 failed, 1 total\nTests:       1 failed, 4 passed, 5 total",
            ("jest", 4, 1),
        ),
        (GO_FAILING, ("go test", 1, 1)),
        (
            "test result: ok. 3 passed; 0 failed; 0 ignored; finished in 0.00s\n"
            "test result: FAILED. 1 passed; 2 failed; 0 ignored; finished in 0.01s",
            ("cargo", 4, 2),
        ),
    ],
)
def test_summaries(output, expected):
    assert read_suite_run(output)[:3] == expected


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_the_real_runner(runner, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import unittest\nclass T(unittest.TestCase):\n"
        "    def test_a(self): pass\n    def test_b(self): pass\n    def test_c(self): assert 0\n"
    )
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, "-m", runner],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert read_suite_run(done.stdout + done.stderr)[:3] == (runner, 2, 1)


def test_only_a_test_that_newly_passes_counts():
    runs = [f"{failed} failed, {5 - failed} passed in 1s" for failed in (3, 2, 3, 2, 0, 0)]
    assert milestones(*runs) == [0, 1, 0, 0, 1, 0]


def test_go_counts_fewer_failures_inside_a_package_but_not_a_broken_build():
    broken = "FAIL\tex/a [build failed]\nok  \tex/b\t(cached)"
    fewer, green = GO_FAILING.partition("\n")[2], "ok  \tex/a\t0.1s\nok  \tex/b\t(cached)"
    assert milestones(GO_FAILING, broken, fewer, green) == [0, 0, 1, 1]


def test_dropping_the_failing_tests_earns_nothing():
    assert milestones("2 failed, 3 passed in 1s", "3 passed, 2 deselected in 1s") == [0, 0]


@pytest.mark.parametrize(
    "output",
    [
        "All tests passed!",
        "I expect 12 passed in 3s",
        "no tests ran in 0.01s",
        "4 skipped in 0.01s",
        "Ran 0 tests in 0.000s\n\nOK",
        "test result: ok. 0 passed; 0 failed; 3 ignored",
        "ok  \tex/a\t0.002s [no tests to run]",
        "ok then 3s",
    ],
)
def test_words_and_empty_runs_are_no_milestone(output):
    assert milestones(output) == [0]


@pytest.mark.parametrize("command", ["echo '3 passed in 1s'", "cat old.log"])
def test_a_summary_that_no_runner_just_printed_is_no_milestone(command):
    assert milestones("3 passed in 1s", command=command) == [0]
