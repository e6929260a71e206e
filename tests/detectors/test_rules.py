"""Each detector stops where its stated rule does, at the threshold that ships with it."""

import math
from dataclasses import replace

import pytest

from beacon_rl.experiments.detectors.config import load_config
from beacon_rl.experiments.detectors.lineup import lineup
from beacon_rl.progress import Episode, ToolEvent
from beacon_rl.progress import Step as LoggedStep
from beacon_rl.runtime.detectors import Step, steps_of

NEVER = math.inf


@pytest.fixture(scope="module")
def stop():
    entries = {entry.name: entry for entry in lineup(load_config().detector, "simulated")}

    def stop(name, steps):
        numbered = [replace(step, number=n) for n, step in enumerate(steps, 1)]
        return entries[name].stop(entries[name].trace(numbered, len(steps) + 1), {})

    return stop


def calls(names, results=None, failed=False, **details):
    pairs = zip(names, results or names, strict=True)
    return [Step(ToolEvent("t", {"x": n}, f"text {r}", failed), **details) for n, r in pairs]


@pytest.mark.parametrize(
    ("name", "steps", "expected"),
    [
        ("fixed_cap", calls(range(120)), 100),
        ("budget_cap", calls(range(50), budget=40), 30),
        ("same_call", calls("aabaaa", range(6)), 6),
        ("same_call", calls("abababab"), NEVER),
        ("same_error", calls("abcde", "xyxzx", failed=True), 5),
        ("same_error", calls("aaaa"), NEVER),
        ("fingerprint", calls("abcde", "xyxzx"), 5),
        ("fingerprint", calls("abc", ["x" * 495 + end for end in "123"]), 3),
        ("fingerprint", calls("abc", ["x" * 494 + end for end in "123"]), NEVER),
        ("any_of_four", calls("abc", "xxx"), 3),
        ("openhands", calls("baaaa"), 5),
        ("openhands", calls("aaaaaaa", range(7)), NEVER),
        ("openhands", calls("aaaa", range(4), failed=True), 4),
        ("openhands", calls("aaaa", thought="again"), 4),
        ("openhands", calls("aaa", thought="hm") + calls("aaa", thought="again"), NEVER),
        ("openhands", calls("aa", failed=True) + calls("aa", failed=True, thought="hm"), NEVER),
        ("openhands", [Step(ToolEvent.reply(text)) for text in "abc"], 3),
        ("openhands", calls("cababab"), 7),
        ("openhands", calls("ababab", range(6)), NEVER),
        ("openhands", calls("abc" * 9), NEVER),
        ("openhands", calls("aaa") + calls("a", after_user_turn=True) + calls("aa"), NEVER),
        ("gemini", calls("baaaaaa", range(7)), 7),
        ("gemini", calls("aaaaab"), NEVER),
        ("gemini", calls("aaaaabccccc"), 11),
        ("gemini", calls("aaaaa") + calls("b", after_user_turn=True) + calls("bbbb"), NEVER),
        ("gemini", calls("z" + "aab" * 6), 17),
        ("gemini", calls("abcde" * 6), 26),
        ("gemini", calls("abcdef" * 9), NEVER),
        ("gemini", [Step(ToolEvent.reply("on it"))] * 9, NEVER),
        (
            "compaction_spin",
            calls("ab", budget=8, after_compaction=True) + calls("cdefg", budget=8),
            6,
        ),
        (
            "compaction_spin",
            calls("a", budget=8, after_compaction=True) + calls("bcdefg", budget=8),
            NEVER,
        ),
        ("since_fresh", calls("abcabcabc", ["one ash", "two elms", "six oaks"] * 3), 8),
    ],
)
def test_rule(stop, name, steps, expected):
    assert stop(name, steps) == expected


def test_argument_order_is_not_a_new_call(stop):
    orders = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": 2}]
    assert stop("same_call", [Step(ToolEvent("t", order)) for order in orders]) == 3


def test_an_error_is_read_from_the_text_where_the_log_has_no_flag(stop):
    assert stop("same_error", [Step(ToolEvent("t", {}, "Error: no such row"))] * 3) == 3


def test_any_of_four_counts_edits_and_minutes(stop):
    edits = [ToolEvent("write_file", {"path": "a", "content": f"{n}"}, f"{n}") for n in range(6)]
    assert stop("any_of_four", [Step(edit) for edit in edits]) == 5
    timed = [replace(s, time=100 * n, milestone=n == 2) for n, s in enumerate(calls(range(12)))]
    assert stop("any_of_four", timed) == 9


def test_only_the_aided_controller_reads_flags(stop):
    steps = calls("a" * 60, milestone=True)
    assert stop("controller", steps) == NEVER
    assert stop("controller_unaided", steps) < 60


def test_a_call_with_no_result_keeps_its_number_and_passes_on_its_compaction():
    event = ToolEvent("t")
    logged = (LoggedStep(event, answered=False, after_compaction=True), LoggedStep(event))
    (step,) = steps_of(Episode("id", "task", True, logged), budget=9)
    assert (step.number, step.after_compaction, step.budget) == (2, True, 9)
