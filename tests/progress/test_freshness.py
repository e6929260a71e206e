import json
import random
import subprocess
import sys

import pytest

from beacon_rl.progress import Freshness, MilestoneLedger, ToolEvent, evidence_of, evidence_of_state


def fresh(*events):
    memory = Freshness()
    return [memory.observe(evidence_of(event)) for event in events]


def results(*texts):
    return fresh(*(ToolEvent("probe", {}, text) for text in texts))


def edit(old, new, path="a.py"):
    return ToolEvent("edit", {"path": path, "old_str": old, "new_str": new}, "Edited.")


def write(content, path="a.py"):
    return ToolEvent("write", {"path": path, "content": content}, "Saved.")


def test_a_milestone_counts_once():
    ledger = MilestoneLedger()
    assert [ledger.record(name) for name in "abab"] == [True, True, False, False]
    assert list(ledger) == ["a", "b"]


def test_a_state_is_fresh_the_first_time():
    memory = Freshness()
    keys = [5, -1, 5, 2**40 + 7, -1]
    assert [memory.observe(evidence_of_state(key)) for key in keys] == [1, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2026-03-01T10:00:11Z", "2026-03-02T11:30:59.120+01:00"),
        ("2026/03/01 10:00:11", "2026/03/01 10:00:12"),
        ("at 9:05:01", "at 10:15:02"),
        ("in 0.51s", "in 12.07s"),
        ("after 59s", "after 1m 2s"),
        ("耗时3秒", "耗时14秒"),
        ("pid=17", "pid=4211"),
        ('"durationMs": 5', '"durationMs": 61'),
        ("trace 0af7651916cd43dd", "trace b7ad6b7169203331"),
        ("\x1b[31mred\x1b[0m", "red"),
        ("one\r\ntwo", "one\ntwo"),
    ],
)
def test_volatile_parts_do_not_make_a_result_new(first, second):
    assert results(f"service {first} is cold", f"service {second} is cold") == [True, False]


@pytest.mark.parametrize("form", ["{} rows", "{}/90", "{}%", "{} samples", "{} MB"])
def test_a_counter_that_advances_does(form):
    assert all(results(*(form.format(n) for n in range(8, 20)))[2:])


@pytest.mark.parametrize("hit", ["2:limit = 40", "src/a.py:2:limit = 40", "2\tlimit = 40"])
def test_a_line_that_was_read_is_stale_under_any_line_number(hit):
    read = ToolEvent("read", {"path": "src/a.py"}, "import os\nlimit = 40")
    assert fresh(read, ToolEvent("bash", {"command": "grep -rn lim src/"}, hit)) == [True, False]


def test_a_new_exit_status_is_new():
    envelope = '{{"returncode": {}, "output": "checked"}}'.format
    assert results(envelope(0), envelope(2), envelope(1), envelope(2)) == [True, True, True, False]


def test_old_values_in_a_new_record_are_new():
    jobs = [{"job": job, "state": state} for state in ("queued", "live") for job in "xy"]
    assert all(results(*map(json.dumps, jobs)))


def test_a_write_is_fresh_only_if_the_version_is():
    assert fresh(write("a"), write("a"), write("b"), write("a"), write("a", "b.py")) == [
        1,
        0,
        1,
        0,
        1,
    ]
    assert fresh(write("a"), edit("a", "b"), edit("b", "c"), edit("c", "a")) == [1, 1, 1, 0]
    assert fresh(ToolEvent("read", {"path": "a.py"}, "x = 1\n"), write("x = 1\n")) == [True, False]


def test_like_edits_in_two_places_do_not_cancel():
    assert fresh(edit("a = 1", "a = 2"), edit("b = 1", "b = 2")) == [True, True]


def test_a_failed_write_changes_nothing():
    failed = ToolEvent("write", {"path": "a.py", "content": "a"}, "disk full", is_error=True)
    assert fresh(failed, write("a")) == [True, True]


def test_a_few_lines_of_code_are_not_a_failure():
    assert not evidence_of(ToolEvent("view", {}, "7\tif not x:\n8\t    return None")).failed


def test_a_described_role_overrides_the_guess():
    events = [ToolEvent("ping", {"host": host}, "") for host in "abc"]
    for role, expected in ((None, True), ("read", False)):
        memory = Freshness()
        assert [memory.observe(evidence_of(event, role)) for event in events][-1] is expected


def test_a_change_in_the_middle_of_a_huge_result_is_seen():
    half = "the same line\n" * 20_000
    assert results(half + "x\n" + half, half + "y\n" + half, half + "x\n" + half) == [1, 1, 0]


@pytest.mark.parametrize(
    "result",
    [None, b"\xff\x00", "\ud800", {"a": {1, 2}}, {1: 2, "a": 3}, "[" * 50_000, "9" * 9000],
    ids=lambda value: ascii(value)[:12],
)
@pytest.mark.parametrize("arguments", [{}, None, "raw", {1: object, "command": ["ls"]}], ids=str)
def test_odd_events_are_judged_like_any_other(result, arguments):
    event = ToolEvent("tool", arguments, result)
    assert fresh(event, event)[1] is False


def test_nothing_is_fresh_twice_running():
    generator = random.Random(0)
    pieces = [
        "12",
        ":",
        "\n",
        " ",
        "\t",
        "error",
        "ok",
        "{",
        '"',
        "}",
        "a1b2c3d4",
        "s",
        "é",
        "-",
        ".",
    ]
    memory = Freshness()
    for _ in range(2000):
        text = "".join(generator.choices(pieces, k=generator.randrange(12)))
        evidence = evidence_of(ToolEvent("t", {"command": text[::-1]}, text))
        memory.observe(evidence)
        assert not memory.observe(evidence)


def test_memory_is_bounded_and_keeps_what_recurs(monkeypatch):
    monkeypatch.setattr("beacon_rl.progress.bounded.GENERATION", 50)
    memory, recurring = Freshness(), evidence_of_state(0)
    memory.observe(recurring)
    for key in range(1, 2000):
        assert memory.observe(evidence_of_state(key))
        assert not memory.observe(recurring)
    assert len(json.dumps(memory.state())) < 2000


def test_evidence_is_the_same_in_another_process():
    code = "evidence_of(ToolEvent('t', {'b': 1, 'a': [2]}, 'x\\ny')).outcome"
    script = f"from beacon_rl.progress import *; print({code})"
    printed = subprocess.check_output([sys.executable, "-c", script])
    assert int(printed) == evidence_of(ToolEvent("t", {"a": [2], "b": 1}, "x\ny")).outcome
