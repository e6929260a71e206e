"""Follows each episode of a batch with a `Tracker`, reading each distinct event only once."""

from beacon_rl.credit.steps import Ints
from beacon_rl.progress import Progress, Step, ToolEvent, Tracker
from beacon_rl.progress.tracker import Reading
from beacon_rl.train.environments import Environments, Result

REMEMBERED_EVENTS = 30_000
_readings: dict[tuple[object, ...], Reading] = {}


class Followers:
    """Valid until the environments' next `reset`. Without `flags`, the trackers are not told of the
    environment's milestones, and find only those that the text shows."""

    def __init__(self, envs: Environments, seeds: Ints, tracked: bool, flags: bool = True) -> None:
        self._envs, self._seeds, self._flags = envs, seeds.tolist(), flags
        self.trackers = [Tracker() for _ in seeds] if tracked else []
        self._events: dict[tuple[int, int], ToolEvent] = {}
        self._read: dict[tuple[int, int, bool | None], tuple[Step, Reading]] = {}

    def event(self, row: int, event: int) -> ToolEvent:
        key = self._seeds[row], event  # an event's text depends on the task alone
        if key not in self._events:
            self._events[key] = self._envs.tool_event(row, event)
        return self._events[key]

    def events(self, rows: Ints, result: Result) -> list[ToolEvent]:
        return list(map(self.event, rows.tolist(), result.event.tolist()))

    def observe(self, rows: Ints, result: Result) -> list[Progress]:
        progress, seeds, known = [], self._seeds, self._read
        flags = result.milestone.tolist() if self._flags else [None] * len(rows)
        columns = rows.tolist(), result.event.tolist(), flags
        for row, event, milestone in zip(*columns, strict=True):
            key, tracker = (seeds[row], event, milestone), self.trackers[row]
            if (read := known.get(key)) is None:
                text = self._envs.tool_event(row, event)
                read = known[key] = Step(text, milestone=milestone), _reading(tracker, text)
            progress.append(tracker.observe(*read))
        return progress


def _reading(tracker: Tracker, event: ToolEvent) -> Reading:
    key = event.tool, repr(event.arguments), hash(event.result), event.is_error
    if key not in _readings:
        if len(_readings) >= REMEMBERED_EVENTS:
            _readings.clear()
        _readings[key] = tracker.read(event)
    return _readings[key]
