"""What discovered milestones give the controller, on tasks that they were not learned from.

Usage: python scripts/discovery_table.py LOG... (one corpus a file)

The tasks are split into folds. The other folds teach the milestones, and set a limit on the steps
without one that stops 5% of successes. The controller's default rules apply as well.
"""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from beacon_rl.progress import Episode
from beacon_rl.progress.discovery import DiscoveredMilestones, Discovery, agreement
from beacon_rl.reports.page import Cell, Column, Table
from beacon_rl.reports.stats import Estimate, Floats, proportion
from beacon_rl.runtime import Controller, Settings
from beacon_rl.runtime.calibration.fit import Risks
from beacon_rl.runtime.calibration.thresholds import Budget, lowest_thresholds
from beacon_rl.runtime.replay import verdicts
from beacon_rl.runtime.traces import read_episodes

FOLDS, RESAMPLES, BUDGET = 3, 4000, Budget.of(0.05)
COLUMNS = [
    *map(Column, ("Corpus", "Milestones", "Rules in each fold")),
    Column("Successes stopped", 1, percent=True),
    Column("Failed steps saved", 1, percent=True),
    *(Column(name, 0, percent=True) for name in ("Precision", "Recall")),
]
NONE = DiscoveredMilestones()


def risks(run: Episode, found: DiscoveredMilestones) -> Risks:
    """The longest wait for a milestone so far, which is infinite once the defaults have halted."""
    verifiers = found.verifiers(run.prompt)
    controller = Controller(Settings(observe_only=True), milestones=verifiers, clock=lambda: 0.0)
    waits = [
        math.inf if controller.first_halt else verdict.since_milestone if verdict else 0
        for _, verdict in verdicts(run, controller)
    ]
    return Risks(run.task, run.success, np.maximum.accumulate(np.array(waits[:-1], float)))


def unflagged(run: Episode) -> Episode:
    steps = (replace(step, milestone=None, reward=None) for step in run.steps)
    return replace(run, steps=tuple(steps))


def limit(past: Sequence[Risks]) -> float:
    """Infinite where there are too few successes to set one."""
    good = [run for run in past if run.success]
    tasks = [run.task for run in good]
    if not BUDGET.is_met_by(tasks):
        return math.inf
    peaks = np.array([[run.highest.max(initial=0.0)] for run in good])
    return lowest_thresholds(peaks, tasks, BUDGET)[0]


def counts(run: Risks, threshold: float) -> list[float]:
    """Successes stopped and in all, then failed steps saved and in all."""
    stop, steps = run.stop(min(threshold, np.finfo(float).max)), len(run.highest) + 1
    return [bool(stop), 1, 0, 0] if run.success else [0, 0, steps - (stop or steps), steps]


def shares(by_task: Floats, rng: np.random.Generator) -> list[Cell]:
    """Each pair of columns as a ratio, with an interval from resampling the tasks."""
    cells: list[Cell] = []
    for pairs in np.hsplit(by_task, by_task.shape[1] // 2):
        if not len(pairs := pairs[pairs[:, 1] > 0]):
            cells.append(None)
            continue
        if not pairs[:, 0].any():  # where resampling would claim certainty
            cells.append(proportion(0, len(pairs)))
            continue
        sums = pairs[rng.integers(len(pairs), size=(RESAMPLES, len(pairs)))].sum(axis=1)
        low, high = np.quantile(sums[:, 0] / sums[:, 1], [0.025, 0.975])
        cells.append(Estimate(pairs[:, 0].sum() / pairs[:, 1].sum(), low, high))
    return cells


def corpus_rows(path: Path, rng: np.random.Generator) -> list[list[Cell]]:
    runs = [run for run in read_episodes(path) if run.success is not None and run.steps]
    tasks = {task: place for place, task in enumerate(dict.fromkeys(run.task for run in runs))}
    fold_of = rng.permutation(len(tasks)) % FOLDS
    folds = [fold_of[tasks[run.task]] for run in runs]
    bare = list(map(unflagged, runs))
    found = [
        Discovery().learn(run for run, own in zip(bare, folds, strict=True) if own != fold)
        for fold in range(FOLDS)
    ]
    has_flags = any(step.milestone for run in runs for step in run.steps)

    def row(name: str, measure: Callable[[int], list[Risks]]) -> list[Cell]:
        totals, learned = np.zeros((len(tasks), 8)), name == "discovered"
        for fold in range(FOLDS):
            measured = list(zip(runs, measure(fold), folds, strict=True))
            threshold = limit([risk for _, risk, own in measured if own != fold])
            for run, risk, _ in (entry for entry in measured if entry[2] == fold):
                totals[tasks[run.task], :4] += counts(risk, threshold)
                if learned and has_flags:
                    both, discovered, written = agreement(found[fold], [run])
                    totals[tasks[run.task], 4:] += [both, discovered, both, written]
        rules = ", ".join(str(len(each.rules)) for each in found) if learned else None
        return [path.name.split(".")[0], name, rules, *shares(totals, rng)]

    unaided = [risks(run, NONE) for run in bare]
    rows = [
        row("none", lambda _: unaided),
        row(
            "discovered",
            lambda n: [risks(r, found[n]) for r in bare] if found[n].rules else unaided,
        ),
    ]
    if has_flags:
        written = [risks(run, NONE) for run in runs]
        rows.append(row("written", lambda _: written))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    table = [
        r for log in options.logs for r in corpus_rows(log, np.random.default_rng(options.seed))
    ]
    print(Table("discovery", COLUMNS, table).markdown())
