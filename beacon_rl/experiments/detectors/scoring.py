"""Scoring detectors on simulated runs against the hidden truth."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import cast

import numpy as np
from numpy.typing import NDArray

from beacon_rl.experiments.detectors.lineup import Entry, Thresholds, Trace
from beacon_rl.experiments.detectors.seat import Run
from beacon_rl.experiments.detectors.tuning import tune
from beacon_rl.reports import stats
from beacon_rl.reports.stats import Estimate, Floats
from beacon_rl.runtime.calibration.thresholds import Budget
from beacon_rl.runtime.detectors import Step

Flags = NDArray[np.bool_]


def share(hits: Flags, among: Flags) -> Estimate:
    return stats.proportion(int((hits & among).sum()), int(among.sum()))


class Scored:
    """A set of runs: the truth about each, and every detector's trace. The text is dropped."""

    def __init__(
        self,
        runs: Iterable[Run],
        entries: Sequence[Entry],
        window: int,
        enough: Mapping[str, Thresholds] | None = None,
        only_to_window: bool = False,
    ) -> None:
        """The last two save time: a run is read until a detector's score reaches `enough`, and
        with `only_to_window` a failed run is read only as far as recall needs."""
        self.window = window
        self.traces: dict[str, list[Trace]] = {entry.name: [] for entry in entries}
        facts = []
        for run in runs:
            steps, success = cast(Sequence[Step], run.episode.steps), bool(run.episode.success)
            length = len(steps)
            if only_to_window and not success:
                steps = steps[: run.last_progress + window]
            for entry in entries:
                trace = entry.trace(steps, length, (enough or {}).get(entry.name))
                self.traces[entry.name].append(trace)
            facts.append((run.env, run.agent, success, length, run.last_progress, run.cause or ""))
        columns = (np.array(column) for column in zip(*facts, strict=True))
        self.env, self.agent, self.healthy, self.length, self.last_progress, self.cause = columns
        self.stalled = ~self.healthy & (self.length - self.last_progress > window)

    def tune(self, entry: Entry, budget: Budget) -> Thresholds:
        successes = list(compress(self.traces[entry.name], self.healthy))
        tasks = range(len(successes))  # each run has a task of its own

        def caught(tried: Thresholds) -> float:
            return float(self.judge(entry, tried).caught().sum())

        return tune(successes, tasks, budget, caught, entry.own_threshold)

    def judge(self, entry: Entry, thresholds: Thresholds) -> "Judged":
        stops = [entry.stop(trace, thresholds) for trace in self.traces[entry.name]]
        return Judged(self, entry, thresholds, np.array(stops, dtype=float))


@dataclass(frozen=True)
class Judged:
    """What one detector did at one setting of its thresholds."""

    runs: Scored
    entry: Entry
    thresholds: Thresholds
    stop: Floats  # by run; infinite if it was never stopped

    @property
    def delays(self) -> Floats:
        return np.asarray(self.stop - self.runs.last_progress)

    def caught(self, window: float | None = None) -> Flags:
        """Stopped after the last real progress, and soon enough. An earlier stop is no catch."""
        window = self.runs.window if window is None else window
        return np.asarray(self.runs.stalled & (self.delays > 0) & (self.delays <= window))

    def recall(self, among: Flags | bool = True, window: float | None = None) -> Estimate:
        return share(self.caught(window), self.runs.stalled & among)

    def false_stops(self, among: Flags | bool = True) -> Estimate:
        return share(np.isfinite(self.stop), self.runs.healthy & among)

    def stopped_at_all(self) -> Estimate:
        """Recall with no limit on the delay but the budget."""
        return self.recall(window=self.runs.length.max())

    def too_early(self) -> Estimate:
        return share(self.delays <= 0, self.runs.stalled)

    def delay(self) -> Estimate:
        """The median over stalls that were stopped, however late."""
        return stats.median(self.delays[self.caught(self.runs.length.max())])

    def steps_saved(self) -> Estimate:
        """The share of the steps after the last real progress that were never taken."""
        runs = self.runs
        wasted = (runs.length - runs.last_progress)[runs.stalled]
        saved = np.clip((runs.length - self.stop)[runs.stalled], 0, wasted)
        return stats.ratio(saved, wasted)

    def diagnosis(self, among: Flags | bool = True) -> Estimate | None:
        """How often the cause given at the stop was the script's. None if it gives no causes."""
        traces = self.runs.traces[self.entry.name]
        if not any(trace.causes for trace in traces):
            return None
        given = [
            trace.causes[int(stop)] or "" if math.isfinite(stop) else ""
            for trace, stop in zip(traces, self.stop, strict=True)
        ]
        judged = self.caught(self.runs.length.max()) & (self.runs.cause != "") & among
        return share(np.array(given) == self.runs.cause, judged)
