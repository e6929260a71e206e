"""Follows a batch of episodes as they are played: which steps are fresh, and which have stalled."""

from collections import defaultdict
from functools import lru_cache

import numpy as np

from beacon_rl.credit.steps import Flags, Ints
from beacon_rl.progress import Progress, Step, ToolEvent, Tracker
from beacon_rl.progress.evidence import Evidence
from beacon_rl.train.side_by_side import Environments, Result
from beacon_rl.train.stalls import StallCutter

REMEMBERED_EVENTS = 30_000
_readings: dict[tuple[object, ...], Evidence] = {}


class BatchTracker:
    """A `Tracker` for each episode, which reads each distinct event only once.

    Args:
        envs: Where the episodes are played.
        seeds: Their tasks. Episodes with one seed are a group.
        flags: Tell the trackers of the environment's milestones. Otherwise they find only those
            that the text shows.
        patience: The `StallCutter`'s. With None, no episode is ever called stalled.
    """

    def __init__(self, envs: Environments, seeds: Ints, flags: bool, patience: int | None) -> None:
        self._envs, self._seeds, self._flags = envs, seeds, flags
        self._cutter = None if patience is None else StallCutter(patience)
        self._trackers: defaultdict[int, Tracker] = defaultdict(Tracker)
        self._read: dict[tuple[int, int | None], tuple[Step, Evidence]] = {}
        self._seen: set[int] = set()

    def observe(self, rows: Ints, result: Result, events: list[ToolEvent]) -> tuple[Flags, Flags]:
        """Whether each running episode's step is fresh, and whether the episode has stalled.
        `events` are the step's, or empty if nobody has needed them yet."""
        if (keys := self._envs.result_keys()) is not None:
            progress, results = self._by_keys(rows, result, keys), keys.tolist()
        else:
            events = events or self._envs.events()
            progress, results = self._by_text(rows, result, events), map(_result_of, events)
        fresh = np.array([step.fresh for step in progress])
        if self._cutter is None:
            return fresh, np.zeros_like(fresh)
        won = result.success & (result.terminated | result.truncated)
        columns = self._seeds[rows].tolist(), rows.tolist(), progress, results, won.tolist()
        return fresh, np.array(list(map(self._cutter.ends, *columns, result.reward.tolist())))

    def _by_keys(self, rows: Ints, result: Result, keys: Ints) -> list[Progress]:
        pairs = (keys * len(self._seeds) + rows).tolist()
        fresh = [pair not in self._seen for pair in pairs]
        self._seen.update(pairs)
        return list(map(_progress, fresh, (result.milestone * self._flags).tolist()))

    def _by_text(self, rows: Ints, result: Result, events: list[ToolEvent]) -> list[Progress]:
        progress = []
        flags = result.milestone.tolist() if self._flags else [None] * len(rows)
        for row, event, flag in zip(rows.tolist(), events, flags, strict=True):
            tracker, key = self._trackers[row], (id(event), flag)  # a batch repeats its objects
            if (read := self._read.get(key)) is None:
                read = self._read[key] = Step(event, milestone=flag), _reading(tracker, event)
            progress.append(tracker.observe(*read))
        return progress


@lru_cache
def _progress(fresh: bool, reached: int) -> Progress:
    return Progress(fresh, ("a milestone",) * reached)


def _result_of(event: ToolEvent) -> object:
    return event.result if event.observation is None else event.observation


def _reading(tracker: Tracker, event: ToolEvent) -> Evidence:
    key = event.tool, repr(event.arguments), hash(_result_of(event)), event.is_error
    if key not in _readings:
        if len(_readings) >= REMEMBERED_EVENTS:
            _readings.clear()
        _readings[key] = tracker.read(event)
    return _readings[key]
