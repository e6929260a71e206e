"""From files and folders to episodes."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from io import BufferedReader
from pathlib import Path
from typing import Any, NoReturn, cast

from beacon_rl.errors import InputError
from beacon_rl.progress import Episode
from beacon_rl.runtime.reporting.terminal import printable
from beacon_rl.runtime.traces.fields import as_object, located
from beacon_rl.runtime.traces.formats import FORMAT_NAMES, FORMATS, inspect_ai, openhands
from beacon_rl.runtime.traces.formats.base import Format, Log
from beacon_rl.runtime.traces.formats.messages import is_message
from beacon_rl.runtime.traces.json_values import JsonValues

STANDARD_INPUT = "-"
_SUFFIXES = (".jsonl", ".ndjson", ".json", ".traj", ".eval")
_RECORDS_TO_TELL_A_FORMAT = 200

_Records = Iterator[tuple[str, Any]]


class NotALog(InputError):
    """Valid JSON in no format that we know. Folders of logs hold such files too."""


def print_warning(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def _raise(error: Exception) -> NoReturn:
    raise error


def read_episodes(
    paths: str | Path | Iterable[str | Path],
    warn: Callable[[str], None] = print_warning,
    on_error: Callable[[InputError], None] = _raise,
) -> Iterator[Episode]:
    """Stream the episodes of agents' logs, in any format that `beacon-rl scan` reads.

    Args:
        paths: Files, folders to search to any depth, or `"-"` for standard input.
        warn: Hears of what was left out, such as a last line that is still being written.
        on_error: Hears of a line or a file that cannot be read, after which reading goes on.
            By default the error is raised.

    Raises:
        InputError: Something cannot be read, and there is no `on_error`.
    """
    reader = LogReader(warn, on_error)
    for path in [paths] if isinstance(paths, str | Path) else paths:
        yield from reader.read(path)


class LogReader:
    """Reads each file once, however often it is named.

    Attributes:
        unjudged: The files read so far that may hold tool calls, but gave none with its result.
    """

    def __init__(self, warn: Callable[[str], None], on_error: Callable[[InputError], None]) -> None:
        self.unjudged: list[str] = []
        self._warn, self._on_error = warn, on_error
        self._read: set[str] = set()

    def read(self, given: str | Path) -> Iterator[Episode]:
        path = Path(given).expanduser()
        if given == STANDARD_INPUT:
            return self._log(Path("<stdin>"), self._records(None))
        if os.path.isdir(path):  # noqa: PTH112, since Path.is_dir can raise
            return self._folder(path)
        return self._log(path, self._records(path)) if self._is_new(path) else iter(())

    def _folder(self, folder: Path) -> Iterator[Episode]:
        logs: dict[Path, list[Path]] = {}
        skipped: list[Path] = []
        for parent, folders, names in os.walk(folder, onerror=self._cannot_open):
            skipped += [link for name in folders if (link := Path(parent, name)).is_symlink()]
            for path in (Path(parent, name) for name in names):
                if _may_be_a_log(path):
                    logs.setdefault(openhands.conversation_of(path) or path, []).append(path)
                else:
                    skipped.append(path)
        found = 0
        # An ATIF continuation must come after the file that it continues.
        for name in sorted(logs, key=lambda path: (".cont-" in path.name, path)):
            files = [path for path in sorted(logs[name], key=_event_order) if self._is_new(path)]
            before = len(skipped)
            if files:
                records = (record for path in files for record in self._records(path))
                yield from self._log(name, records, skipped)
            found += len(skipped) == before
        if skipped:
            self._warn(f"{folder}: {_describe_skipped(skipped)}")
        if not found:
            self._on_error(InputError(f"{folder}: no agent logs here ({FORMAT_NAMES})"))

    def _log(
        self, path: Path, records: _Records, skipped: list[Path] | None = None
    ) -> Iterator[Episode]:
        """The episodes of one log. Each record goes to the format that claims it."""
        log = Log(path, self._warn, self._on_error, self._continuation)
        formats, used = [make(log) for make in FORMATS], list[Format]()
        early: list[tuple[str, Any]] = []  # records that came before any that we know
        judged = calls = False

        def counted(episodes: Iterable[Episode]) -> Iterator[Episode]:
            nonlocal judged, calls
            for episode in episodes:
                calls |= bool(episode.steps)
                judged |= any(step.answered for step in episode.steps)
                yield episode

        for source, value in records:
            early.append((source, value))
            owner = next((f for f in formats if isinstance(value, dict) and f.claims(value)), None)
            if owner and used[-1:] != [owner]:
                used = [*(other for other in used if other is not owner), owner]
            if used:
                for source, value in early:
                    yield from counted(self._attempt(source, _add, used[-1], value, source))
                early.clear()
            elif len(early) >= _RECORDS_TO_TELL_A_FORMAT:
                break
        for owner in used:
            yield from counted(self._attempt(str(path), owner.finish))

        if used and not judged and (calls or not all(f.shows_every_call for f in used)):
            self.unjudged.append(str(path))
        elif early and skipped is not None:
            skipped.append(path)
        elif early:
            cause = f"not an agent log; expected `messages`, as in {FORMAT_NAMES}"
            self._on_error(NotALog(f"{early[0][0]}: {cause}"))

    def _attempt(
        self, source: str, read: Callable[..., Iterable[Episode]], *arguments: object
    ) -> list[Episode]:
        try:
            with located(source):
                return list(read(*arguments))
        except InputError as error:
            self._on_error(error)
            return []

    def _records(self, path: Path | None) -> _Records:
        """A file's records. A list of messages or events is one; any other stands for its items."""
        name, faults, empty = str(path or "<stdin>"), list[InputError](), True

        def on_error(error: InputError) -> None:
            faults[:] = [error]
            self._on_error(error)

        try:
            with path.open("rb") if path else nullcontext(sys.stdin.buffer) as file:
                stream = cast(BufferedReader, file)
                if path and inspect_ai.is_archive(stream):
                    yield from inspect_ai.archive_records(stream, name, on_error)
                    return
                for line, value in JsonValues(stream, name, self._warn, on_error):
                    source, value = f"{name}, line {line}", _as_record(value)
                    empty = empty and value == []
                    if isinstance(value, list):
                        for number, item in enumerate(value, 1):
                            yield f"{source}, item {number}", _as_record(item)
                    else:
                        yield source, value
        except BrokenPipeError:  # from a warning, whose reader has gone
            raise
        except OSError as error:
            self._on_error(InputError(f"{name}: {error.strerror}"))
        except InputError as error:
            if error in faults:  # `on_error` raised it
                raise
            self._on_error(error)
        else:
            if empty and not faults:
                self._warn(f"{name}: holds no runs")

    def _continuation(self, path: Path) -> Any:
        """The value in a file that another one refers to, unless it is missing or was read."""
        if os.path.isfile(path) and self._is_new(path):  # noqa: PTH113
            return next((value for _, value in self._records(path)), None)
        return None

    def _cannot_open(self, error: OSError) -> None:
        self._on_error(InputError(f"{error.filename}: {error.strerror}"))

    def _is_new(self, path: Path) -> bool:
        count = len(self._read)
        self._read.add(os.path.realpath(path))
        return len(self._read) > count


def _add(owner: Format, value: object, source: str) -> Iterable[Episode]:
    return owner.add(as_object(value, "a record"), source)


def _as_record(value: Any) -> Any:
    first = value[0] if isinstance(value, list) and value else None
    if is_message(first):
        return {"messages": value}
    return {"history": value} if openhands.is_event(first) else value


def _may_be_a_log(path: Path) -> bool:
    """Opening a pipe or a device could wait for ever."""
    named = path.name.lower().removesuffix(".gz").endswith(_SUFFIXES)
    copy = path.name.startswith("._") or path.parent.name == openhands.CACHE_FOLDER
    return named and not copy and os.path.isfile(path)  # noqa: PTH113


def _event_order(path: Path) -> int:
    number = re.search(r"\d+", path.name)
    return int(number[0]) if number else -1


def _describe_skipped(paths: list[Path]) -> str:
    kinds = Counter(re.sub(r"\.\d+$", ".N", path.suffix) or "no suffix" for path in paths)
    counts = ", ".join(f"{kind}: {count:,}" for kind, count in kinds.most_common(8))
    # Those most likely to be logs come first.
    shown = sorted(paths, key=lambda path: (".jsonl" not in path.name, path))[:5]
    more = f" and {len(paths) - len(shown):,} more" if len(paths) > len(shown) else ""
    return (
        f"skipped {len(paths):,} file(s) that are not logs by name, kind or content ({counts}): "
        f"{', '.join(map(str, shown))}{more}"
    )
