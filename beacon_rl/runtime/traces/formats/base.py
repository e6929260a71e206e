"""What each format provides."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from beacon_rl.errors import InputError
from beacon_rl.progress import Episode
from beacon_rl.runtime.traces.fields import Record
from beacon_rl.runtime.traces.recorder import StepRecorder
from beacon_rl.runtime.traces.stated import with_stated_fields


@dataclass(slots=True)
class LogFile:
    """The file being read."""

    path: Path
    note: Callable[[str, str], None]  # takes a place and a warning, which is given once for all
    on_error: Callable[[InputError], None]
    load: Callable[[Path], Any]  # the value in a file that this one refers to, or None
    calls_read: set[int]  # of all the sessions so far, in any file

    def warn(self, text: str) -> None:
        self.note(str(self.path), text)

    def episode(self, recorder: StepRecorder, name: str, source: str) -> Episode:
        if recorder.lost_a_reward:
            self.note(source, "a step's `reward` is not a finite number, and was left out")
        return recorder.episode(name, source)

    def session(self, recorder: StepRecorder, name: str) -> list[Episode]:
        """A session's episode, without the history that it copied from one that was read."""
        episode, keys = self.episode(recorder, name, str(self.path)), recorder.call_keys()
        copied = len(list(takewhile(self.calls_read.__contains__, keys)))
        self.calls_read.update(filter(None, keys))
        if not copied:
            return [episode]
        self.warn("history that is also in another session was counted only there")
        steps = episode.steps[copied:]
        compactions = sum(step.after_compaction for step in steps)
        return [replace(episode, steps=steps, compactions=compactions)] if steps else []


class LogFormat(ABC):
    """Reads the records of a file that it claims, and the unclaimed ones that follow them."""

    shows_every_call = False
    """Whether a log with no calls proves that none were made."""

    def __init__(self, log: LogFile) -> None:
        self.log = log

    @abstractmethod
    def claims(self, record: Record) -> bool:
        """Whether this record is in this format."""

    @abstractmethod
    def add(self, record: Record, source: str) -> Iterable[Episode]:
        """Take a record, and give the episodes that it completes. May raise `MalformedRecord`."""

    def finish(self) -> Iterable[Episode]:
        """The episodes that the end of the file completes."""
        return ()

    def run(self, record: Record, recorder: StepRecorder, source: str) -> Episode:
        """The episode of a record that holds a whole run. With no id, its place names it."""
        episode = self.log.episode(recorder, source.removesuffix(", line 1"), source)
        return with_stated_fields(episode, record, partial(self.log.note, source))


class SessionFormat(LogFormat):
    """A format with a record for each event. Files run together hold several sessions."""

    shows_every_call = True

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self.recorders: dict[str, StepRecorder] = defaultdict(StepRecorder)
        self.session = str(log.path)

    @property
    def recorder(self) -> StepRecorder:
        return self.recorders[self.session]

    def finish(self) -> Iterable[Episode]:
        recorders = self.recorders or {self.session: StepRecorder()}
        return [e for name, steps in recorders.items() for e in self.log.session(steps, name)]
