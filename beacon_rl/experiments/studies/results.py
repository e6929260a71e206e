"""Reads a study's runs."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from beacon_rl.credit.steps import Floats
from beacon_rl.errors import InputError
from beacon_rl.experiments.studies.plan import Cell, Plan

TARGET = 0.8


@dataclass(frozen=True)
class Results:
    """The finished runs of one cell, and why the others are missing."""

    cell: Cell
    seeds: list[int]
    summaries: list[dict[str, Any]]
    metrics: list[list[dict[str, Any]]]
    missing: dict[int, str]
    measure: str = "success"  # or "return", where success is not known

    @property
    def final(self) -> Floats:
        """Each run's measure in its final evaluation."""
        return np.array([summary[self.measure] for summary in self.summaries], dtype=float)

    @property
    def learning(self) -> Floats:
        """[runs, iterations]: the measure on each training batch."""
        return self.curves(f"train/{self.measure}")

    @property
    def through_training(self) -> Floats:
        return self.averages(f"train/{self.measure}")

    @property
    def trained(self) -> bool:
        return bool(self.seeds and self.cell.config["train"]["iterations"])

    @property
    def count(self) -> str:
        done = len(self.seeds)
        return f"{done} of {done + len(self.missing)}" if self.missing else str(done)

    def curves(self, key: str) -> Floats:
        """[runs, iterations], with NaN where an iteration did not log `key`."""
        rows = [[row.get(key) for row in run] for run in self.metrics]
        shape = len(rows), self.cell.config["train"]["iterations"]
        return np.array(rows, dtype=float).reshape(shape)

    def averages(self, key: str) -> Floats:
        """Each run's mean of `key` over training, for the runs that logged it."""
        logged = (run[~np.isnan(run)] for run in self.curves(key))
        return np.array([run.mean() for run in logged if len(run)])

    def steps_to_target(self) -> Floats:
        runs = zip(self.curves("env_steps"), self.learning, self.final, strict=True)
        return np.array([steps_to_reach(*run) for run in runs])


def steps_to_reach(steps: Floats, success: Floats, final: float, target: float = TARGET) -> float:
    """Where a non-decreasing fit to the batches' success crosses `target`, so that one lucky batch
    does not count. Infinite unless the `final` success on unseen tasks reaches it too."""
    known = ~np.isnan(success)
    steps, success = steps[known], success[known]
    if final < target or len(steps) == 0:
        return math.inf
    fitted = isotonic_regression(success).x
    if fitted[-1] < target:
        return float(steps[-1])
    first = int(np.argmax(fitted >= target))
    around = slice(max(first - 1, 0), first + 1)
    return float(np.interp(target, fitted[around], steps[around]))


def read_results(plan: Plan) -> list[Results]:
    """An environment is measured by return if any of its runs does not know its success."""
    results = [_read_cell(plan, cell) for cell in plan.cells]
    by_return = {r.cell.env for r in results if np.isnan(r.final).any()}
    return [replace(r, measure="return") if r.cell.env in by_return else r for r in results]


def gather(plans: Sequence[Plan], arms: Sequence[str] = ()) -> list[Results]:
    """The results of several studies as one, with only `arms`, in that order, if any are named."""
    cells: dict[tuple[str, str], Results] = {}
    for result in (result for plan in plans for result in read_results(plan)):
        key = result.cell.setting, result.cell.arm
        kept = cells.setdefault(key, result)
        if kept.summaries != result.summaries and (not arms or result.cell.arm in arms):
            raise InputError(f"two of the studies have different runs of {key[1]} on {key[0]}")
    known = list(dict.fromkeys(arm for _, arm in cells))
    if unknown := set(arms) - set(known):
        raise InputError(f"no arm is named {min(unknown)!r}; there are: {', '.join(known)}")
    keys = itertools.product(dict.fromkeys(setting for setting, _ in cells), arms or known)
    return [cells[key] for key in keys if key in cells]


def by_setting(results: list[Results]) -> dict[str, list[Results]]:
    settings: dict[str, list[Results]] = {}
    for result in results:
        settings.setdefault(result.cell.setting, []).append(result)
    return settings


def _read_cell(plan: Plan, cell: Cell) -> Results:
    seeds = [seed for seed in plan.seeds if plan.is_finished(cell, seed)]
    runs = [plan.run_folder(cell, seed) for seed in seeds]
    missing = {seed: _why_missing(plan, cell, seed) for seed in plan.seeds if seed not in seeds}
    summaries, metrics = [r.read_summary() for r in runs], [r.read_metrics() for r in runs]
    for run, summary, rows in zip(runs, summaries, metrics, strict=True):
        if len(rows) != summary["iterations"]:
            raise InputError(
                f"{run.metrics_file} has {len(rows)} lines for {summary['iterations']} iterations"
            )
    return Results(cell, seeds, summaries, metrics, missing)


def _why_missing(plan: Plan, cell: Cell, seed: int) -> str:
    error_file = plan.error_file(cell, seed)
    return error_file.read_text("utf-8").partition("\n")[0] if error_file.exists() else "unfinished"
