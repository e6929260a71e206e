"""Scoring detectors on real logs, where the only truth is each run's outcome."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from random import Random

import numpy as np

from beacon_rl.errors import InputError
from beacon_rl.experiments.detectors.config import Config
from beacon_rl.experiments.detectors.lineup import Entry, Thresholds, Trace
from beacon_rl.experiments.detectors.tuning import budget_for, tune
from beacon_rl.progress import Episode
from beacon_rl.reports import stats
from beacon_rl.reports.stats import Estimate
from beacon_rl.runtime.calibration.copies import Copies
from beacon_rl.runtime.detectors import steps_of
from beacon_rl.runtime.traces import read_episodes


@dataclass(frozen=True)
class LoggedRun:
    task: str
    success: bool | None
    length: int
    traces: dict[str, Trace]


@dataclass(frozen=True)
class Corpus:
    name: str
    runs: list[LoggedRun]
    copies: int = 0  # left out

    def count(self, success: bool | None) -> int:
        return sum(run.success is success for run in self.runs)

    def own_stops(self, entry: Entry) -> list[float]:
        return [entry.stop(run.traces[entry.name], {}) for run in self.runs]

    def can_tune(self, false_stops: float, config: Config) -> bool:
        pasts = self._folds(config)[1]
        return all(budget_for(_tasks(past), false_stops, config.bound[1]) for past in pasts)

    def tuned_stops(self, entry: Entry, false_stops: float, config: Config) -> list[float]:
        """Each run is judged with thresholds from the runs of other tasks."""
        fold_of, pasts = self._folds(config)
        thresholds = [_tune(past, entry, false_stops, config.bound[1]) for past in pasts]
        return [entry.stop(r.traces[entry.name], thresholds[fold_of[r.task]]) for r in self.runs]

    def _folds(self, config: Config) -> tuple[dict[str, int], list[list[LoggedRun]]]:
        """Each task's fold, and the runs outside each fold."""
        tasks = sorted({run.task for run in self.runs})
        Random(config.seed).shuffle(tasks)
        fold_of = {task: place % config.folds for place, task in enumerate(tasks)}
        folds = range(min(config.folds, len(tasks)))
        return fold_of, [[run for run in self.runs if fold_of[run.task] != fold] for fold in folds]

    def stopped(self, stops: Sequence[float], success: bool | None) -> Estimate:
        """The share of runs with this outcome that were stopped before their last call.

        Attempts at one task are alike, and a bootstrap over tasks allows for that, but it has no
        width where nothing was stopped. So the interval also covers Wilson's.
        """
        runs, stop = self._with(stops, success)
        hits = np.isfinite(stop)
        wilson = stats.proportion(int(hits.sum()), len(runs))
        by_task = stats.ratio(hits, np.ones(len(runs)), [run.task for run in runs])
        low, high = np.fmin(wilson.low, by_task.low), np.fmax(wilson.high, by_task.high)
        return Estimate(wilson.value, float(low), float(high))

    def saved(self, stops: Sequence[float], success: bool | None) -> Estimate:
        """The share of those runs' steps that came after the stop."""
        runs, stop = self._with(stops, success)
        lengths = np.array([run.length for run in runs])
        return stats.ratio((lengths - stop).clip(min=0), lengths, [run.task for run in runs])

    def _with(
        self, stops: Sequence[float], success: bool | None
    ) -> tuple[list[LoggedRun], stats.Floats]:
        chosen = [i for i, run in enumerate(self.runs) if run.success is success]
        return [self.runs[i] for i in chosen], np.array(stops, dtype=float)[chosen]


def _tasks(runs: list[LoggedRun]) -> list[str]:
    return [run.task for run in runs if run.success]


def _tune(
    past: list[LoggedRun], entry: Entry, false_stops: float, confidence: float | None
) -> Thresholds:
    budget = budget_for(_tasks(past), false_stops, confidence)
    assert budget is not None
    successes = [run.traces[entry.name] for run in past if run.success]
    failures = [(run.traces[entry.name], run.length) for run in past if run.success is False]

    def steps_saved(tried: Thresholds) -> float:
        return sum(max(length - entry.stop(trace, tried), 0) for trace, length in failures)

    return tune(successes, _tasks(past), budget, steps_saved, entry.own_threshold)


def read_corpora(config: Config, entries: Sequence[Entry]) -> list[Corpus]:
    """A file of several runs with outcomes is a corpus. All other files make up one more."""

    def logged(episode: Episode) -> LoggedRun:
        steps, length = steps_of(episode, config.budget), len(episode.steps)
        traces = {entry.name: entry.trace(steps, length) for entry in entries}
        return LoggedRun(episode.task, episode.success, length, traces)

    corpora, others = [], []
    pooled = Copies()
    for file, group in groupby(read_episodes(config.logs), _file_of):
        episodes = list(group)
        is_corpus = sum(episode.success is not None for episode in episodes) > 1
        copies = Copies() if is_corpus else pooled
        runs = [logged(episode) for episode in episodes if not copies.is_copy(episode)]
        if is_corpus:
            corpora.append(Corpus(Path(file).name, runs, copies.count))
        else:
            others += runs
    if others:
        corpora.append(Corpus("other runs" if corpora else "all runs", others, pooled.count))
    if not corpora:
        raise InputError(f"no runs were found in {', '.join(config.logs)}")
    return corpora


def _file_of(episode: Episode) -> str:
    return re.sub(r", line \d+(, item \d+)?$", "", episode.source)
