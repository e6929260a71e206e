"""From files and folders to episodes."""

import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from io import BufferedReader
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NoReturn, cast

from beacon_rl.errors import InputError
from beacon_rl.progress import REPLY, Episode
from beacon_rl.runtime.reporting.quotations import printable
from beacon_rl.runtime.traces.fields import EXPORT_ADVICE, Record, dig, reported
from beacon_rl.runtime.traces.formats import (
    FORMAT_NAMES,
    FORMATS,
    harbor,
    inspect_ai,
    openhands,
    unread_format,
)
from beacon_rl.runtime.traces.formats.base import LogFile, LogFormat
from beacon_rl.runtime.traces.formats.messages import is_message
from beacon_rl.runtime.traces.formats.spans import SpanLog
from beacon_rl.runtime.traces.json_values import JsonValues

STANDARD_INPUT = "-"
_SUFFIXES = (".jsonl", ".ndjson", ".json", ".traj", ".eval")
_RECORDS_TO_TELL_A_FORMAT = 200
_RANDOM_NAME = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\.jsonl")
_IN_A_KNOWN_FORMAT = f"in a format that is read ({FORMAT_NAMES}). For any other, {EXPORT_ADVICE}"
_NOT_JUDGED = (
    "no tool call with its result was found, so nothing could be judged. Spans must be recorded "
    "with their content. A format with calls written as prose, such as Cline's, is not read; "
    f"{EXPORT_ADVICE}"
)

_source = attrgetter("source")
_Records = Iterator[tuple[str, Any]]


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
    return LogReader(warn, on_error).read([paths] if isinstance(paths, str | Path) else paths)


class LogReader:
    """Reads each file once, however often it is named.

    A log that may hold tool calls, but has no `usable` run, is reported and has no runs. They would
    pass for healthy ones.
    """

    def __init__(
        self,
        warn: Callable[[str], None],
        on_error: Callable[[InputError], None],
        usable: Callable[[Episode], bool] | None = None,
    ) -> None:
        self._warn, self._on_error, self._usable = warn, on_error, usable
        self._notes: dict[str, list[str]] = defaultdict(list)  # places, by the warning about them
        self._read: set[str] = set()
        self._calls_read: set[int] = set()
        self._waiting_spans: SpanLog | None = None  # for content that may be in another file
        self._given = ""  # the path, as it was named, that is being read
        self._given_for: dict[str, str] = {}  # by log
        self._unjudged: dict[str, list[str]] = defaultdict(list)  # logs, by the path named
        self._judged: set[str] = set()

    def read(self, paths: Iterable[str | Path]) -> Iterator[Episode]:
        for given in paths:
            self._given, path = str(given), Path(given).expanduser()
            if given == STANDARD_INPUT:
                yield from self._log(Path("<stdin>"), self._records(None))
            elif trial := harbor.trial_of(path):
                yield from self._trial(trial)
            elif os.path.isdir(path):  # noqa: PTH112, since Path.is_dir can raise
                yield from self._folder(path)
            elif self._is_new(path):
                yield from self._log(path, self._records(path))
        if spans := self._waiting_spans:
            with reported(str(spans.log.path), self._on_error):
                for source, of_one_file in groupby(sorted(spans.finish(), key=_source), _source):
                    self._given = self._given_for[source]
                    yield from self._judgeable(source, of_one_file, [spans])
        for text, (place, *others) in self._notes.items():
            self._warn(f"{place}{f' and {len(others):,} more' if others else ''}: {text}")
        for given, logs in self._unjudged.items():
            if given in self._judged:
                self._warn(f"in {len(logs):,} log(s), such as {logs[0]}, {_NOT_JUDGED}")
            else:
                self._on_error(InputError(f"{given}: {_NOT_JUDGED}"))

    def _folder(self, folder: Path) -> Iterator[Episode]:
        logs: dict[Path, list[Path]] = {}
        skipped: list[Path] = []
        has_trials = False
        for parent, folders, names in os.walk(folder, onerror=self._cannot_open):
            folders.sort()
            if trial := harbor.trial_in(Path(parent)):
                has_trials = True
                folders.clear()
                yield from self._trial(trial)
                continue
            skipped += [link for name in folders if (link := Path(parent, name)).is_symlink()]
            for path in (Path(parent, name) for name in names):
                if _may_be_a_log(path):
                    logs.setdefault(openhands.conversation_of(path) or path, []).append(path)
                else:
                    skipped.append(path)
        others: dict[Path, str | None] = {}  # JSON that we do not read, with its format if known
        for name in sorted(logs, key=_log_order):
            if files := [p for p in sorted(logs[name], key=_event_order) if self._is_new(p)]:
                records = (record for path in files for record in self._records(path))
                yield from self._log(name, records, others)
        if skipped or others:
            self._warn(f"{folder}: {_describe_skipped([*skipped, *others])}")
        unread = " and ".join(sorted(set(filter(None, others.values()))))
        if len(others) == len(logs) and not has_trials:
            cause = _not_read(unread) if unread else f"no agent logs here {_IN_A_KNOWN_FORMAT}"
            self._on_error(InputError(f"{folder}: {cause}"))
        elif unread:
            self._warn(f"{folder}: {_not_read(unread)}")

    def _trial(self, trial: harbor.Trial) -> Iterator[Episode]:
        def runs_in(path: Path) -> list[Episode]:
            new = _may_be_a_log(path) and self._is_new(path)
            return list(self._episodes(path, self._records(path), {}, [])) if new else []

        if self._is_new(trial.folder):
            self._judged.add(self._given)
            with reported(str(trial.folder), self._on_error):
                yield trial.episode(runs_in, self._note)

    def _note(self, place: str, text: str) -> None:
        self._notes[text].append(place)

    def _log(
        self, path: Path, records: _Records, others: dict[Path, str | None] | None = None
    ) -> Iterator[Episode]:
        used: list[LogFormat] = []
        return self._judgeable(str(path), self._episodes(path, records, others, used), used)

    def _episodes(
        self,
        path: Path,
        records: _Records,
        others: dict[Path, str | None] | None,
        used: list[LogFormat],
    ) -> Iterator[Episode]:
        """Each record goes to the format that claims it, which is noted in `used`."""
        log = LogFile(path, self._note, self._on_error, self._continuation, self._calls_read)
        formats, unread = [make(log) for make in FORMATS], None
        early: list[tuple[str, Any]] = []  # records that came before any that we know
        for source, value in records:
            early.append((source, value))
            record = Record.or_empty(value)
            if not used and (unread := unread_format(record)):
                break
            owner = next((each for each in formats if each.claims(record)), None)
            if owner and used[-1:] != [owner]:
                used[:] = [*(other for other in used if other is not owner), owner]
            if used:
                for source, value in early:
                    with reported(source, self._on_error):
                        yield from list(used[-1].add(Record.of(value, "a record"), source))
                early.clear()
            elif len(early) >= _RECORDS_TO_TELL_A_FORMAT:
                break
        for owner in list(used):
            if isinstance(owner, SpanLog) and owner.awaits_other_files():
                self._waiting_spans = self._waiting_spans or owner
                self._waiting_spans.absorb(owner)
                self._given_for[str(path)] = self._given
                used.remove(owner)
            else:
                with reported(str(path), self._on_error):
                    yield from list(owner.finish())
        if early and others is not None:
            others[path] = unread
        elif early:
            cause = _not_read(unread) if unread else f"not an agent log {_IN_A_KNOWN_FORMAT}"
            self._on_error(InputError(f"{path}: {cause}"))

    def _judgeable(
        self, log: str, episodes: Iterable[Episode], formats: list[LogFormat]
    ) -> Iterator[Episode]:
        held, judged = list[Episode](), self._usable is None
        for episode in episodes:
            held.append(episode)
            if judged := judged or bool(self._usable and self._usable(episode)):
                self._judged.add(self._given)
                yield from held
                held.clear()
        if not judged:
            calls = (event for episode in held for event in episode.events if event.tool != REPLY)
            if all(f.shows_every_call for f in formats) and not any(calls):
                yield from held
            else:
                self._unjudged[self._given].append(log)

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


def _as_record(value: Any) -> Any:
    if is_message(dig(value, 0)):
        return {"messages": value}
    return {"history": value} if openhands.is_event(dig(value, 0)) else value


def _may_be_a_log(path: Path) -> bool:
    """Opening a pipe or a device could wait for ever."""
    named = path.name.lower().removesuffix(".gz").removesuffix(".zst").endswith(_SUFFIXES)
    copy = path.name.startswith("._") or path.parent.name == openhands.CACHE_FOLDER
    return named and not copy and os.path.isfile(path)  # noqa: PTH113


def _not_read(format_name: str) -> str:
    return f"the format of {format_name} is not read; {EXPORT_ADVICE}"


def _log_order(path: Path) -> tuple[bool, Path, Path]:
    """An ATIF continuation follows the file that it continues, and a fork its original."""
    place = path
    if _RANDOM_NAME.fullmatch(path.name):
        with suppress(OSError):
            place = path.with_name(str(path.stat().st_mtime_ns))
    return ".cont-" in path.name, place, path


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
