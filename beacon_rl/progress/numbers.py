"""Telling a number that measures the work from one that counts attempts, or is noise."""

from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from beacon_rl.progress.patterns import lazy
from beacon_rl.progress.wording import Kind, kind_of_number

JITTER = 0.03  # of a value: a smaller move may be chance
RESTARTED = 5  # moves in one direction after which a number that has wandered is believed again
MAX_LINE, MAX_NUMBERS = 400, 16  # read of one line

_WITH_DIGITS = lazy(r"(?<![a-z_#])([a-z_#]*+-?\d[\da-z_]*+(?:[-.,:]\d[\da-z_]*+)*+)")
# This leaves out clocks, dates, addresses, ids and times since the epoch.
_NUMBER = lazy(
    r"^(?!1[6-9]\d{8}|(?=\d*+[a-f])[\da-f]{6})"
    r"(-?\d{1,3}(?:,\d{3}){1,5}|-?\d{1,15})(?:[.,](\d++))?([a-z]{0,7})"
)


class Number(NamedTuple):
    label: int  # a hash of the words beside it
    value: float
    kind: Kind


@lru_cache(maxsize=1024)
def numbers_in(line: bytes) -> tuple[Number, ...]:
    """The numbers in a lower-case line, but for those that only name something."""
    parts = _WITH_DIGITS().split(line[:MAX_LINE].decode(errors="replace"), MAX_NUMBERS)
    numbers: list[Number] = []
    for at in range(1, len(parts), 2):
        if number := _NUMBER().fullmatch(parts[at]):
            whole, fraction, unit = number.groups("0")
            before = " ".join(parts[at - 1][-32:].split(" ")[-4:])
            after = unit or "\0".join(parts[at + 1 : at + 4 : 2])[:24]
            label, kind = kind_of_number(before, after)
            if kind != "name" and not before.endswith("/"):  # in an address, or a total
                value = float(f"{whole.replace(',', '')}.{fraction}")
                numbers.append(Number(crc32(label, len(numbers)), value, kind))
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
    rested: bool = False  # it has stood still while its line changed, so it counts no attempts

    def then(self, value: float, step: int) -> "Course":
        """The course after another sighting."""
        if value == self.value:
            return self._replace(step=step, rested=True)
        way = 1 if value > self.value else -1
        turned = way * self.streak < 0
        heading = self.heading if self.low <= value <= self.high else way
        low, high = min(self.low, value), max(self.high, value)
        streak = way if turned else self.streak + way
        return Course(step, value, low, high, streak, heading, self.turned or turned, self.rested)


def measures_work(
    kind: Kind, before: Course, now: Course, tried: bool, brief: bool, failed: bool
) -> bool:
    """Whether a number's latest move is news.

    Args:
        kind: What the words beside it say that it is.
        before: Its course up to the previous sighting.
        now: Its course with this sighting.
        tried: The agent changed something, or asked in a new way, since the call was last made.
        brief: The result is a short answer, and not a page in which the number is a detail.
        failed: The result is an error.
    """
    move, steps = now.value - before.value, now.step - before.step
    record = not before.low <= now.value <= before.high
    onward = record and before.heading in (0, now.heading)
    if kind == "time":  # an experiment may make something faster
        return tried and not failed and now.streak < -1 and record
    if not move or (kind == "attempts" and (failed or abs(move) <= 2 * steps)):
        return False
    in_step = kind != "work" and move.is_integer() and abs(move) <= steps  # as calls are made
    if kind != "work":
        if in_step and not now.rested and not (brief and (kind == "amount" or move < 0)):
            return False
        if not tried and (failed or not (brief or kind == "amount")):
            return False
    if tried:
        clear = abs(move) > JITTER * abs(now.value) and not failed and (brief or kind == "work")
        return (clear and not in_step) or onward
    steady = abs(now.streak) >= (RESTARTED if now.turned else 1 + (failed or kind == "plain"))
    return steady or (kind == "work" and onward and not failed)
