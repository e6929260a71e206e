"""What each detector did on a set of runs, and the measures of that."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beacon_rl.experiments.detectors.lineup import Contender, ScoreHistory, Thresholds
from beacon_rl.experiments.detectors.tuning import tune
from beacon_rl.reports import stats
from beacon_rl.reports.stats import Estimate, Floats
from beacon_rl.runtime import Cause
from beacon_rl.runtime.calibration.thresholds import Budget
from beacon_rl.runtime.detectors import Step

Flags = NDArray[np.bool_]


@dataclass
class BenchmarkRun:
    """A run's steps, which the detectors see, and the truth about it, which they do not."""

    task: str
    success: bool | None
    steps: list[Step]
    length: int  # in calls; a logged call with no result has no step
    last_progress: int = 0  # the last call that made real progress, which a log does not say
    env: str = ""
    agent: str = ""  # the script's name, or how a trained policy chose its actions
    cause: Cause | None = None  # the diagnosis that fits the script, if one does
    histories: dict[str, ScoreHistory] = field(default_factory=dict)  # by detector, once scored


def score(
    runs: Iterable[BenchmarkRun],
    contenders: Sequence[Contender],
    enough: Mapping[str, Thresholds] = {},
    window: int | None = None,
) -> Iterator[BenchmarkRun]:
    """The runs with each detector's scores in place of their text.

    The last two arguments save time: a run is read until a detector's score reaches `enough`, and
    with a `window` a failed run is read only as far as recall needs.
    """
    for run in runs:
        steps = run.steps[: run.last_progress + window] if window and not run.success else run.steps
        histories = {c.name: c.trace(steps, run.length, enough.get(c.name)) for c in contenders}
        truth = {each.name: getattr(run, each.name) for each in fields(BenchmarkRun)}
        yield replace(BenchmarkRun(**truth), steps=[], histories=histories)


class ScoredRuns:
    """Runs that `score` gave, with the truth about them as arrays."""

    def __init__(self, scored: Iterable[BenchmarkRun], window: int = 0) -> None:
        runs = list(scored)

        def column(name: str, kind: type = object) -> NDArray[Any]:
            return np.array([getattr(run, name) for run in runs], dtype=kind)

        self.window, self.histories = window, column("histories")
        self.task, self.env, self.agent, self.cause = map(column, ("task", "env", "agent", "cause"))
        self.length, self.last_progress = column("length", int), column("last_progress", int)
        self.all = np.ones(len(runs), dtype=bool)
        self.unknown = np.array([run.success is None for run in runs], dtype=bool)
        self.healthy = column("success", bool)
        self.failed = ~self.healthy & ~self.unknown
        self.stalled = ~self.healthy & (self.length - self.last_progress > window)

    def tune(
        self, contender: Contender, budget: Budget, merit: Callable[["Stops"], float], among: Flags
    ) -> Thresholds:
        """Thresholds that keep those runs' successes to the budget, with most merit on the rest."""
        good, others = among & self.healthy, among & ~self.healthy
        successes = [each[contender.name] for each in self.histories[good]]

        def merit_of(tried: Thresholds) -> float:
            return merit(self.stops(contender, tried, others))

        return tune(successes, list(self.task[good]), budget, merit_of, contender.threshold)

    def stops(self, contender: Contender, thresholds: Thresholds, among: Flags) -> "Stops":
        """Only those runs are judged, and the others are never stopped."""
        step, histories = np.full(len(among), math.inf), self.histories[among]
        step[among] = [contender.stop(each[contender.name], thresholds) for each in histories]
        return Stops(self, contender, step, thresholds)

    def own_stops(self, contenders: Sequence[Contender]) -> dict[str, "Stops"]:
        """By label, for each detector that has a threshold of its own."""
        return {c.label: self.stops(c, {}, self.all) for c in contenders if c.threshold < math.inf}

    def share(self, hits: Flags, among: Flags) -> Estimate:
        """Attempts at one task are alike, and a bootstrap over tasks allows for that, but it has
        no width where there are no hits. So the interval also covers Wilson's."""
        hits, tasks = hits[among], self.task[among]
        wilson = stats.proportion(int(hits.sum()), len(hits))
        if len(set(tasks)) == len(tasks):
            return wilson
        by_task = stats.ratio(hits, np.ones(len(hits)), tasks)
        low, high = np.fmin(wilson.low, by_task.low), np.fmax(wilson.high, by_task.high)
        return Estimate(wilson.value, float(low), float(high))


@dataclass(frozen=True)
class Stops:
    """Where one detector, at one setting of its thresholds, stops each run."""

    runs: ScoredRuns
    contender: Contender
    step: Floats  # by run; infinite if it is never stopped
    thresholds: Thresholds = field(default_factory=dict)  # those that are not its own

    @property
    def delays(self) -> Floats:
        return np.asarray(self.step - self.runs.last_progress)

    @property
    def histories(self) -> list[ScoreHistory]:
        return [each[self.contender.name] for each in self.runs.histories]

    def stopped(self, among: Flags) -> Estimate:
        """The share of those runs that are stopped before their last call."""
        return self.runs.share(np.isfinite(self.step), among)

    def caught(self, window: float | None = None) -> Flags:
        """Stopped after the last real progress, and soon enough. An earlier stop is no catch."""
        window = self.runs.window if window is None else window
        return np.asarray(self.runs.stalled & (self.delays > 0) & (self.delays <= window))

    def recall(self, among: Flags | bool = True, window: float | None = None) -> Estimate:
        return self.runs.share(self.caught(window), self.runs.stalled & among)

    def warned(self, among: Flags, in_window: bool = False) -> Estimate | None:
        """The share of those runs that get a warning before any stop: anywhere, or within the
        window after the last real progress. None if the detector has no warnings."""
        runs, histories = self.runs, self.histories
        if all(history.warnings is None for history in histories):
            return None
        after = runs.last_progress * in_window
        until = np.minimum(self.step - 1, after + runs.window if in_window else math.inf)
        hits = [
            any(first < step <= last for step in history.warnings or ())
            for history, first, last in zip(histories, after, until, strict=True)
        ]
        return runs.share(np.array(hits), among)

    def too_early(self) -> Estimate:
        return self.runs.share(self.delays <= 0, self.runs.stalled)

    def delay(self) -> Estimate:
        """The median over stalls that were stopped, however late."""
        return stats.median(self.delays[self.caught(self.runs.length.max())])

    def spared(self) -> Floats:
        """For each run, the calls after its last real progress that are never made."""
        runs = self.runs
        return np.asarray(np.clip(runs.length - self.step, 0, runs.length - runs.last_progress))

    def saved(self, among: Flags) -> Estimate:
        """The same, as a share of those runs' calls after their last real progress."""
        wasted = self.runs.length - self.runs.last_progress
        return stats.ratio(self.spared()[among], wasted[among], self.runs.task[among])

    def diagnosis(self) -> Estimate | None:
        """How often the cause given at the stop was the script's. None if it gives no causes."""
        runs, histories = self.runs, self.histories
        if not any(history.causes for history in histories):
            return None
        right = [
            history.causes.get(step) == cause
            for history, step, cause in zip(histories, self.step, runs.cause, strict=True)
        ]
        return runs.share(np.array(right), self.caught(runs.length.max()) & runs.cause.astype(bool))
