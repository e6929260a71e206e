"""What our JSONL adds to OpenAI's messages: a tool message may state any field of its step."""

import math
from collections.abc import Callable

from beacon_rl.runtime.traces.fields import Malformed, Record

FORMAT_KEY, FORMAT_VERSION = "beacon_rl_log", 1


def _number(value: object) -> float | None:
    """NaN is how pandas writes a missing number."""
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


def _milestone(value: object) -> bool | str:
    return value if isinstance(value, str) else _flag(value)


def _key(value: object) -> int | str:
    if not isinstance(value, int | str):
        raise ValueError
    return value


_KINDS: dict[str, tuple[Callable[[object], object], str]] = {
    "milestone": (_milestone, "true, false or a name"),
    "reward": (_number, "a finite number"),
    "score": (_number, "a finite number"),
    "tokens": (_count, "a whole number"),
    "output_tokens": (_count, "a whole number"),
    "cached_tokens": (_count, "a whole number"),
    "thought": (str, "text"),
    "state": (_key, "a string or an integer"),
    "time": (_number, "a number of seconds"),
    "answered": (_flag, "true or false"),
    "same_turn": (_flag, "true or false"),
    "after_compaction": (_flag, "true or false"),
    "after_user_turn": (_flag, "true or false"),
}


def stated_fields(message: Record) -> Record:
    """The fields of `Step` that this tool message gives."""
    stated = {}
    for name in _KINDS.keys() & message.keys():
        (convert, expected), value = _KINDS[name], message[name]
        try:
            if value is not None:
                stated[name] = convert(value)
        except (ValueError, OverflowError):
            raise Malformed(f"`{name}` must be {expected}, not {value!r:.40}") from None
    return stated


def is_written_by_us(run: Record) -> bool:
    """Whether `write_episodes` wrote this run, so that it is to be taken literally."""
    version = run.get(FORMAT_KEY)
    if version not in (None, FORMAT_VERSION):
        raise Malformed(f"this log has format {version!r:.20}; upgrade beacon-rl to read it")
    return version is not None
