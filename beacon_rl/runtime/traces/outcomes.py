"""What a record that holds a whole run says about the run itself."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest
from math import isnan

from beacon_rl.progress import Episode
from beacon_rl.runtime.traces.fields import Malformed, Record, first_of

_YES = (
    *("true", "t", "yes", "y", "ok", "pass", "passed", "success", "successful", "succeeded"),
    *("resolved", "solved", "correct"),
)
_NO = (
    *("false", "f", "no", "n", "fail", "failed", "failure", "unsuccessful", "error", "timeout"),
    *("unresolved", "unsolved", "incorrect"),
)
_NUMBER = re.compile(r"True|False|[-+]?[\d.]+(?:e[-+]?\d+)?")  # perhaps written as text
_UNKNOWN = ("", "none", "null", "unknown", "n/a")


def as_outcome(value: object, on_partial: Callable[[], None] = lambda: None) -> bool | None:
    """Success as people write it. A reward is a success if it is at least 1."""
    word = str(value).strip().lower()
    if word in (*_YES, *_NO, *_UNKNOWN):
        return None if word in _UNKNOWN else word in _YES
    try:
        reward = float(word)
    except ValueError:
        raise Malformed(
            f"`success` must be true, false or null, a word such as pass or no, or a reward; "
            f"not {value!r:.40}"
        ) from None
    if 0 < reward < 1:
        on_partial()
    return None if isnan(reward) else reward >= 1


def described_by(run: Record, episode: Episode, on_partial: Callable[[], None]) -> Episode:
    """`episode` with the id, task, outcome and scores that its record gives."""
    name = first_of(run, "id", "instance_id", "trajectory_id")
    name = episode.id if name in (None, "") else str(name)
    task = first_of(run, "task", "task_id", "instance_id")
    reward = run.get("reward") if _NUMBER.fullmatch(str(run.get("reward"))) else None
    steps = episode.steps
    if scores := _scores(run.get("step_scores"))[: len(steps)]:
        pairs = zip_longest(steps, scores)
        steps = tuple(
            step if score is None else replace(step, score=score) for step, score in pairs
        )
    return replace(
        episode,
        id=name,
        task=name if task in (None, "") else str(task),
        success=as_outcome(run.get("success", reward), on_partial),
        steps=steps,
    )


def _scores(value: object) -> list[float | None]:
    try:
        if value is None or isinstance(value, list):
            return [None if score is None else float(score) for score in value or ()]
    except (TypeError, ValueError, OverflowError):
        pass
    raise Malformed(f"`step_scores` must be a list of numbers, not {value!r:.60}")
