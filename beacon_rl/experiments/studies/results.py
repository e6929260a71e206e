"""Reads a study's runs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from beacon_rl.credit.steps import Floats
from beacon_rl.experiments.studies.plan import Cell, Plan

TARGET = 0.8


@dataclass(frozen=True)
class Results:
    """The finished runs of one cell, and why the others are missing."""

    cell: Cell
    seeds: list[int]
    summaries: list[dict[str, Any]]
    metrics: list[list[dict[str, float]]]
    missing: dict[int, str]

    @property
    def success(self) -> Floats:
        return np.array([summary["success"] for summary in self.summaries])

    @property
    def count(self) -> str:
        done = len(self.seeds)
        return f"{done} of {done + len(self.missing)}" if self.missing else str(done)

    def curves(self, key: str) -> Floats:
        """[runs, iterations], with NaN where an iteration did not log `key`."""
        rows = [[row.get(key, math.nan) for row in run] for run in self.metrics]
        return np.array(rows).reshape(len(rows), self.cell.config["train"]["iterations"])

    def averages(self, key: str) -> Floats:
        """Each run's mean of `key` over training, for the runs that logged it."""
        logged = (run[~np.isnan(run)] for run in self.curves(key))
        return np.array([run.mean() for run in logged if len(run)])

    def steps_to_target(self) -> Floats:
        runs = zip(
            self.curves("env_steps"), self.curves("train/success"), self.success, strict=True
        )
        return np.array([steps_to_reach(*run) for run in runs])


def steps_to_reach(steps: Floats, success: Floats, final: float, target: float = TARGET) -> float:
    """Where a non-decreasing fit to the batches' success crosses `target`, so that one lucky batch
    does not count. Infinite unless the `final` success on unseen tasks reaches it too."""
    if final < target or len(steps) == 0:
        return math.inf
    fitted = isotonic_regression(success).x
    if fitted[-1] < target:
        return float(steps[-1])
    first = int(np.argmax(fitted >= target))
    around = slice(max(first - 1, 0), first + 1)
    return float(np.interp(target, fitted[around], steps[around]))


def read_results(plan: Plan) -> list[Results]:
    results = []
    for cell in plan.cells:
        seeds = [seed for seed in plan.seeds if plan.is_finished(cell, seed)]
        runs = [plan.run_folder(cell, seed) for seed in seeds]
        missing = {seed: _why_missing(plan, cell, seed) for seed in plan.seeds if seed not in seeds}
        summaries, metrics = [r.read_summary() for r in runs], [r.read_metrics() for r in runs]
        results.append(Results(cell, seeds, summaries, metrics, missing))
    return results


def by_setting(results: list[Results]) -> dict[str, list[Results]]:
    settings: dict[str, list[Results]] = {}
    for result in results:
        settings.setdefault(result.cell.setting, []).append(result)
    return settings


def _why_missing(plan: Plan, cell: Cell, seed: int) -> str:
    error_file = plan.error_file(cell, seed)
    return error_file.read_text("utf-8").partition("\n")[0] if error_file.exists() else "unfinished"
