"""What a log states outright: a run's name and outcome, and the fields of a step."""

import math
from collections.abc import Callable
from dataclasses import replace

from beacon_rl.progress import Episode
from beacon_rl.progress.milestones import Milestone, as_milestone
from beacon_rl.runtime.traces.fields import MalformedRecord, Record, must_be

FORMAT_KEY, FORMAT_VERSION = "beacon_rl_log", 3
_HOW_TO_STATE = 'state it with "success": true or false, beside the "reward"'

_YES = (
    *("true", "t", "yes", "y", "ok", "pass", "passed", "success", "successful", "succeeded"),
    *("resolved", "solved", "correct"),
)
_NO = (
    *("false", "f", "no", "n", "fail", "failed", "failure", "unsuccessful", "error", "timeout"),
    *("unresolved", "unsolved", "incorrect"),
)
_UNKNOWN = ("", "none", "null", "unknown", "n/a")


def is_written_by_us(run: Record) -> bool:
    """Whether `write_episodes` wrote this run, so that it is to be taken literally."""
    version = run.get(FORMAT_KEY)
    if version not in (None, 1, 2, FORMAT_VERSION):
        raise MalformedRecord(f"this log has format {version!r:.20}; upgrade beacon-rl to read it")
    return version is not None


def as_outcome(value: object) -> bool | float | None:
    """An outcome as people write it: a flag, a word or a number."""
    word = str(value).strip().lower()
    if word in (*_YES, *_NO):
        return word in _YES
    try:
        return _number(word)
    except ValueError:
        raise must_be("`success`", "true, false or null, or a word such as pass", value) from None


def success_of(outcome: bool | float | None) -> bool | None:
    """Of numbers, only 1 and 0 say whether a run succeeded. Any other needs a pass mark."""
    return bool(outcome) if outcome in (0, 1) else None


def with_stated_fields(
    episode: Episode, run: Record, warn: Callable[[str], None], advice: str = _HOW_TO_STATE
) -> Episode:
    """`episode` with the id, task, outcome and scores that its record gives. The `advice` says how
    to settle an outcome that a number leaves open."""
    name = run.first_of("id", "instance_id", "trajectory_id")
    name = episode.id if name in (None, "") else str(name)
    task = run.first_of("task", "task_id", "instance_id")
    task = name if task in (None, "") else str(task)
    steps = list(episode.steps)
    for number, score in enumerate(_scores(run.get("step_scores"))[: len(steps)]):
        if score is not None:
            steps[number] = replace(steps[number], score=score)
    success, reward = _outcome(run, warn, advice)
    return replace(episode, id=name, task=task, success=success, reward=reward, steps=tuple(steps))


def _outcome(
    run: Record, warn: Callable[[str], None], advice: str
) -> tuple[bool | None, float | None]:
    """A run's success and its reward."""
    stated = as_outcome(run.get("success"))
    try:
        reward = as_outcome(run.get("reward"))
    except MalformedRecord:
        reward = None
    if reward is None and run.get("reward") is not None:
        warn("a run's `reward` is not a finite number, and was left out")
    if stated is None and not is_written_by_us(run):
        stated = reward
    if stated is not None and success_of(stated) is None:
        reward = stated if reward is None else reward
        cause = "a number other than 1 or 0 does not say whether a run succeeded"
        warn(f"{cause}, so that is unknown; {advice}")
    return success_of(stated), None if reward is None else float(reward)


def _scores(value: object) -> list[float | None]:
    try:
        if value is None or isinstance(value, list):
            return [None if score is None else float(score) for score in value or ()]
    except (TypeError, ValueError, OverflowError):
        pass
    raise must_be("`step_scores`", "a list of numbers", value)


def _number(value: object) -> float | None:
    """NaN is how pandas writes a missing number, and "n/a" how people do."""
    if isinstance(value, str) and value.strip().lower() in _UNKNOWN:
        return None
    if not isinstance(value, int | float | str) or math.isinf(number := float(value)):
        raise ValueError
    return None if math.isnan(number) else number


def _count(value: object) -> int | None:
    if (number := _number(value)) is not None and (number < 0 or not number.is_integer()):
        raise ValueError
    return None if number is None else int(number)


def _flag(value: object) -> bool:
    if value not in (True, False):
        raise ValueError
    return bool(value)


def _milestone(value: object) -> Milestone | None:
    return None if value != value else as_milestone(value)


def _key(value: object) -> int | str:
    if not isinstance(value, int | str):
        raise ValueError
    return value


_STEP_FIELDS: dict[str, tuple[Callable[[object], object], str]] = {
    "milestone": (_milestone, "true, false, a count, a name or a list of names"),
    **dict.fromkeys(("reward", "score", "time"), (_number, "a finite number")),
    **dict.fromkeys(
        ("tokens", "output_tokens", "cached_tokens", "cache_write_tokens"),
        (_count, "a whole number"),
    ),
    "thought": (str, "text"),
    "state": (_key, "a string or an integer"),
    **dict.fromkeys(
        ("answered", "same_turn", "after_compaction", "after_user_turn", "after_wake_up"),
        (_flag, "true or false"),
    ),
}


def stated_fields(message: Record) -> dict[str, object]:
    """The fields of `Step` that this tool message gives, and its event's `observation`."""
    stated = {}
    for name in _STEP_FIELDS.keys() & message.keys():
        (convert, expected), value = _STEP_FIELDS[name], message[name]
        try:
            if value is not None:
                stated[name] = convert(value)
        except (ValueError, OverflowError):
            raise must_be(f"`{name}`", expected, value) from None
    if type(message.get("observation")) is int:  # other logs keep text under this name
        stated["observation"] = message["observation"]
    return stated
