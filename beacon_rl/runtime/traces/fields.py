"""Checked access to the values in a log record."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from beacon_rl.errors import InputError

EXPORT_ADVICE = (
    'export its runs as our JSON Lines, {"id": ..., "messages": [OpenAI chat messages]} on each '
    'line (see "Export runs from any other agent" in docs/guides/logs.md)'
)


class MalformedRecord(ValueError):
    """A record does not fit its format. `reported` adds the file and the line."""


def must_be(what: str, expected: str, found: object) -> MalformedRecord:
    return MalformedRecord(f"{what} must be {expected}, not {found!r:.60}")


@contextmanager
def reported(source: str, on_error: Callable[[InputError], None]) -> Iterator[None]:
    """Tell `on_error` of a fault in the record at `source`, and go on."""
    try:
        yield
    except MalformedRecord as error:
        on_error(InputError(f"{source}: {error}"))
    except RecursionError:
        on_error(InputError(f"{source}: the JSON is nested too deeply"))


@contextmanager
def within(part: str) -> Iterator[None]:
    """Say in which part of a record a fault lies."""
    try:
        yield
    except MalformedRecord as error:
        raise MalformedRecord(f"{part}: {error}") from None


class Record(dict[str, Any]):
    """A JSON object in a log, in which any value may be missing or of the wrong type."""

    @staticmethod
    def of(value: object, what: str) -> "Record":
        if not isinstance(value, dict):
            raise must_be(what, "an object", value)
        return Record(value)

    @staticmethod
    def or_empty(value: object) -> "Record":
        """For a place in which other kinds of value are valid too, and tell us nothing."""
        return Record(value) if isinstance(value, dict) else Record()

    def object_at(self, *path: str | int) -> "Record":
        """The object at `path`. A missing one is an empty one."""
        return Record.of(dig(self, *path) or {}, f"`{path[-1]}`")

    def objects_at(self, *path: str | int) -> list["Record"]:
        """The list of objects at `path`. A missing list is an empty one."""
        if (items := dig(self, *path)) is None:
            return []
        if not isinstance(items, list):
            raise must_be(f"`{path[-1]}`", "a list", items)
        for number, item in enumerate(items, 1):
            if not isinstance(item, dict):
                raise must_be(f"item {number} of `{path[-1]}`", "an object", item)
        return list(map(Record, items))

    def first_of(self, *keys: str) -> Any:
        """The value of the first of `keys` that has one."""
        for key in keys:
            if (value := self.get(key)) is not None:
                return value
        return None

    @property
    def time(self) -> float | None:
        return as_time(self["timestamp"]) if "timestamp" in self else None


def dig(value: object, *path: str | int) -> Any:
    """The value at `path` in nested objects and lists, or None if there is none."""
    for key in path:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int) and key < len(value):
            value = value[key]
        else:
            return None
    return value


def listed(value: object) -> list[Any]:
    """The items of a list. Any other value has none."""
    return value if isinstance(value, list) else []


def as_tool_name(value: object) -> str:
    if not isinstance(value, str):
        raise MalformedRecord("a tool call has no name")
    return value


def as_flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def as_time(value: object) -> float | None:
    """Seconds since the epoch. Times are only informative, so an odd one is left out."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 21:
        value = int(value)
    if isinstance(value, int | float):  # in seconds, or milli-, micro- or nanoseconds
        return next((value / unit for unit in (1, 1e3, 1e6, 1e9) if 0 <= value < 1e11 * unit), None)
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
