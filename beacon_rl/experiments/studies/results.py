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
from beacon_rl.experiments.studies.design import TARGET
from beacon_rl.experiments.studies.plan import Cell, Plan


@dataclass(frozen=True)
class Results:
    """The finished runs of one cell, and why the others are missing."""

    cell: Cell
    seeds: list[int]
    summaries: list[dict[str, Any]]
    metrics: list[list[dict[str, Any]]]
    missing: dict[int, str]
    measure: str = "success"  # or "return", where success is not known
    source: str = "train"  # of the learning curve: or "eval"
    target: float = TARGET

    @property
    def final(self) -> Floats:
        """Each run's measure in its final evaluation."""
        return np.array([summary[self.measure] for summary in self.summaries], dtype=float)

    @property
    def learning(self) -> Floats:
        """[runs, iterations]: the learning curves, with NaN between evaluations."""
        return self.curves(f"{self.source}/{self.measure}")

    @property
    def through_training(self) -> Floats:
        """Each run's mean over its learning curve."""
        return self.averages(f"{self.source}/{self.measure}")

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
        """Each run's environment steps to the target, or infinity if it never got there."""
        runs = zip(self.curves("env_steps"), self.learning, self.final, strict=True)
        return np.array([steps_to_reach(*run, self.target) for run in runs])


def steps_to_reach(steps: Floats, success: Floats, final: float, target: float = TARGET) -> float:
    """Where a non-decreasing fit to the curve's success crosses `target`, so that one lucky batch
    does not count. Infinite unless the `final` success on unseen tasks reaches it too."""
    known = ~np.isnan(success)
    steps, success = steps[known], success[known]
    if final < target or len(steps) == 0:
        return math.inf
    fitted = isotonic_regression(success).x.round(12)  # a mean of 0.8s must not be 0.7999
    if fitted[-1] < target:
        return float(steps[-1])
    first = int(np.argmax(fitted >= target))
    around = slice(max(first - 1, 0), first + 1)
    return float(np.interp(target, fitted[around], steps[around]))


def read_results(plan: Plan) -> list[Results]:
    """The results of each cell. All those of one environment share a measure and a source."""
    plan.check_curves()
    results = [_read_cell(plan, cell) for cell in plan.cells]
    unknown = {r.cell.env for r in results if np.isnan(r.final).any()}
    results = [replace(r, measure="return") if r.cell.env in unknown else r for r in results]
    return [replace(r, source=_source(plan, r.cell.env), target=plan.target) for r in results]


def _source(plan: Plan, env: str) -> str:
    if plan.curves != "auto":
        return plan.curves
    cells = [c for c in plan.cells if c.env == env and c.config["train"]["iterations"]]
    dense = all(cell.config["eval"]["every"] == 1 for cell in cells)
    wanted = dense or any(cell.cuts_episodes for cell in cells)
    usable = plan.tune is None and all(cell.has_evaluation_curve for cell in cells)
    return "eval" if wanted and usable else "train"


def curve_source(results: list[Results]) -> str:
    """A sentence for captions."""
    names = {"train": "the training batches", "eval": "the evaluations during training"}
    sources = {result.source: result.cell.env for result in results if result.trained}
    if len(sources) > 1:
        return f"Curves are of {names['eval']} where there is one, and else of {names['train']}."
    return f"Curves are of {names[next(iter(sources), 'train')]}."


def gather(plans: Sequence[Plan], arms: Sequence[str] = ()) -> list[Results]:
    """The results of several studies as one, with only `arms`, in that order, if any are named."""
    if len({plan.target for plan in plans}) > 1:
        raise InputError("the studies count steps to different targets; choose one with --target")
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
    results = [cells[key] for key in keys if key in cells]
    for setting, shared in by_setting(results).items():
        if len({result.source for result in shared if result.trained}) > 1:
            raise InputError(f"the studies draw {setting}'s curves differently; use --curves")
    return results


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
