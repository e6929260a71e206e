"""Telling a number that measures the work from one that counts attempts, or is noise."""

from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple
from zlib import crc32

from beacon_rl.progress import wording
from beacon_rl.progress.output import encoded
from beacon_rl.progress.patterns import lazy

Kind = Literal["work", "attempts", "time", "name", "amount", "plain"]

JITTER = 0.03  # of a value: a smaller move may be chance
RESTARTED = 4  # moves in one direction after which a number that has wandered is believed again
MAX_LINE, MAX_NUMBERS = 400, 16  # read of one line

_NUMBER = lazy(
    r"(\d\d?(?::\d\d)++(?:[.,]\d++)?|\d++(?:[-./]\d++){2,}+)"  # a clock, a date or an address
    r"|(\d{1,3}(?:,\d{3})++(?!\d)|\d++)(?:[.,](\d++))?"
)
_BEFORE = lazy(r"^\W*+(?:[^\W\d]++\W{0,2}+){0,2}")  # matched backwards
_AFTER = lazy(r"^ ?(?:/ ?[\d,.]++ ?)?(?:%|[^\W\d]{1,16}+(?![\"']?[:=]))?")
_OUT_OF = lazy(r" ?(?:/| [^\W\d]{1,5}+(?: of)? )\d")


class Number(NamedTuple):
    """A number in a result. An `amount` has a total or a unit; a `name` identifies or locates."""

    label: int  # a hash of the words beside it
    value: float
    kind: Kind


@lru_cache(maxsize=1024)
def numbers_in(line: bytes) -> tuple[Number, ...]:
    """The numbers in a lower-case line, leaving out clocks, dates and the digits of ids."""
    text = line[:MAX_LINE].decode(errors="replace")
    numbers: list[Number] = []
    for match in islice(_NUMBER().finditer(text), MAX_NUMBERS):
        start, end = match.span()
        head, tail = text[max(start - 32, 0) : start], text[end : end + 32]
        if match[1] or len(match[2]) > 15 or _is_glued(tail):
            continue
        before, after = _BEFORE().findall(head[::-1])[0][::-1], _AFTER().findall(tail)[0]
        kind: Kind | None = wording.kind_of_number(before, after)
        if kind is None and _is_name(head, match[2]):
            kind = "name"
        counts = after.strip()[1:].isalpha() and (after.endswith("s") or not head.strip())
        kind = kind or ("amount" if counts or _OUT_OF().match(tail) else "plain")
        label = crc32(encoded(before + "\0" + after.strip("0123456789")[-1:]), len(numbers))
        numbers.append(Number(label, float(f"{match[2].replace(',', '')}.{match[3] or 0}"), kind))
    return tuple(numbers)


class Course(NamedTuple):
    """How one number has moved so far."""

    step: int  # when it was last seen
    value: float
    low: float
    high: float
    streak: int = 0  # moves in a row in one direction; negative for falls
    heading: int = 0  # 1 if its latest record was a high, -1 if a low
    turned: bool = False

    @staticmethod
    def after(before: "Course | None", value: float, step: int) -> "Course":
        return before._moved_to(value, step) if before else Course(step, value, value, value)

    def _moved_to(self, value: float, step: int) -> "Course":
        way = 1 if value > self.value else -1
        turned = way * self.streak < 0
        heading = self.heading if self.low <= value <= self.high else way
        low, high = min(self.low, value), max(self.high, value)
        streak = way if turned else self.streak + way
        return Course(step, value, low, high, streak, heading, self.turned or turned)


def measures_work(
    kind: Kind, before: Course | None, now: Course, tried: bool, brief: bool, failed: bool
) -> bool:
    """Whether a number's latest move is news.

    Args:
        kind: What the words beside it say that it is.
        before: Its course up to the previous sighting, if there was one.
        now: Its course with this sighting.
        tried: The agent changed something, or asked in a new way, since the call was last made.
        brief: The result is a short answer, and not a page in which the number is a detail.
        failed: The result is an error.
    """
    if before is None:
        return not failed and (kind == "work" or (kind in ("amount", "plain") and tried and brief))
    move, steps = now.value - before.value, now.step - before.step
    in_step = move.is_integer() and abs(move) <= steps  # it moves as the calls are made
    record = not before.low <= now.value <= before.high
    if kind == "time":  # an experiment may make something faster
        return tried and not failed and now.streak < -1 and record
    if kind == "attempts" and (failed or abs(move) <= 2 * steps):
        return False
    if kind != "work":
        counts_up = in_step and move > 0 and kind != "amount"
        if counts_up or (failed and not tried) or (not brief and (in_step or not tried)):
            return False
    if not tried:
        return abs(now.streak) >= (RESTARTED if now.turned else 1 + failed)
    clear = abs(move) > JITTER * abs(now.value) and not failed and (brief or kind == "work")
    return clear or (record and before.heading in (0, now.heading))


def _is_glued(tail: str) -> bool:
    """Whether letters and then more digits follow, as in a hash."""
    return tail[:1].isascii() and tail.lstrip("abcdef")[:1].isdigit()


def _is_name(head: str, digits: str) -> bool:
    last = head.removesuffix("-")[-1:]
    glued = last in ("_", "#") or (last.isascii() and last.isalnum())
    return glued or len(digits) in (10, 13)  # or a time since the epoch
