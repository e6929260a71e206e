"""From files and folders to episodes."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

from beacon_rl.errors import InputError
from beacon_rl.progress import Episode
from beacon_rl.runtime.reporting.terminal import printable
from beacon_rl.runtime.traces import atif
from beacon_rl.runtime.traces.claude_code import is_transcript_record, read_transcript
from beacon_rl.runtime.traces.fields import Record, as_object, located
from beacon_rl.runtime.traces.json_values import json_values
from beacon_rl.runtime.traces.messages import Conversation, is_message
from beacon_rl.runtime.traces.recorder import StepRecorder
from beacon_rl.runtime.traces.runs import is_run, read_run

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".traj")
_FORMATS = "OpenAI or Anthropic messages, Claude Code, ATIF, mini-swe-agent or SWE-agent"


class NotALog(InputError):
    """Valid JSON in no format that we know. Folders of logs hold such files too."""


def _to_stderr(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def _raise(error: Exception) -> NoReturn:
    raise error


def read_episodes(
    paths: str | Path | Iterable[str | Path],
    warn: Callable[[str], None] = _to_stderr,
    on_error: Callable[[InputError], None] = _raise,
) -> Iterator[Episode]:
    """Stream the episodes of log files and of folders, which are searched to any depth.

    `warn` hears of what was left out, such as a last line that is still being written.
    An unreadable file raises `InputError`; pass `on_error` to go on to the next file instead.
    """
    reader = _Reader(warn, on_error)
    for given in [paths] if isinstance(paths, str | Path) else paths:
        path = Path(given).expanduser()
        yield from reader.folder(path) if path.is_dir() else reader.file(path)


class _Reader:
    def __init__(self, warn: Callable[[str], None], on_error: Callable[[InputError], None]) -> None:
        self._warn, self._on_error = warn, on_error
        self._read: set[str] = set()  # so that no run counts twice

    def folder(self, folder: Path) -> Iterator[Episode]:
        files = [
            Path(parent, name)
            for parent, _, names in os.walk(folder, onerror=self._cannot_open)
            for name in names
            if name.lower().removesuffix(".gz").endswith(_SUFFIXES) and not name.startswith("._")
        ]
        others: list[Path] = []
        # An ATIF continuation must come after the file that it continues.
        for path in sorted(files, key=lambda path: (".cont-" in path.name, path)):
            yield from self.file(path, others)
        if len(others) == len(files):
            self._on_error(InputError(f"{folder}: no agent logs here ({_FORMATS})"))
        elif others:
            self._warn(f"{folder}: skipped {len(others)} that are not logs, such as {others[0]}")

    def file(self, path: Path, others: list[Path] | None = None) -> Iterator[Episode]:
        try:
            if self._is_new(path):
                yield from self._episodes(path)
        except OSError as error:
            self._cannot_open(error)
        except InputError as error:
            if isinstance(error, NotALog) and others is not None:
                others.append(path)
            else:
                self._on_error(error)

    def _cannot_open(self, error: OSError) -> None:
        self._on_error(InputError(f"{error.filename}: {error.strerror}"))

    def _is_new(self, path: Path) -> bool:
        count = len(self._read)
        self._read.add(os.path.realpath(path))
        return len(self._read) > count

    def _episodes(self, path: Path) -> Iterator[Episode]:
        records = self._records(path)
        first = next(records, None)
        if first is None:
            self._warn(f"{path}: holds no runs")
            return
        source, value = first
        records = chain([first], records)
        if is_run(value):
            for source, value in records:
                with located(source):
                    run = as_object(value, "a run")
                    yield from read_run(run, source, list(self._continuations(run, path)))
        elif is_transcript_record(value):
            yield from read_transcript(records, path)
        elif is_message(value):
            recorder = StepRecorder()
            conversation = Conversation(recorder)
            for source, value in records:
                with located(source):
                    conversation.add(as_object(value, "a message"))
            yield recorder.episode(str(path), str(path))
        else:
            raise NotALog(f"{source}: not an agent log; expected `messages`, as in {_FORMATS}")

    def _records(self, path: Path) -> Iterator[tuple[str, Any]]:
        """A list of messages is one run. Any other list stands for its items."""
        for line, value in json_values(path, self._warn):
            source, value = f"{path}, line {line}", _name_messages(value)
            if isinstance(value, list):
                for number, item in enumerate(value, 1):
                    yield f"{source}, item {number}", _name_messages(item)
            else:
                yield source, value

    def _continuations(self, run: Record, path: Path) -> Iterator[Record]:
        """The files that an ATIF run goes on in. Only neighbours of `path` are opened."""
        while atif.is_atif(run) and (reference := run.get("continued_trajectory_ref")):
            following = path.parent / Path(str(reference)).name
            if not os.path.isfile(following) or not self._is_new(following):  # noqa: PTH113
                self._warn(f"{path}: its continuation {following.name} was not joined to it")
                return
            values = [value for _, value in json_values(following, self._warn)]
            run = as_object(values[0] if values else None, following.name)
            yield run


def _name_messages(value: Any) -> Any:
    is_conversation = isinstance(value, list) and value and is_message(value[0])
    return {"messages": value} if is_conversation else value
