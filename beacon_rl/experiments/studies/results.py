"""Reads finished runs, of a study or not. An arm's figures come from its own runs alone."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from scipy.optimize import isotonic_regression

from beacon_rl.compose import flatten
from beacon_rl.credit.steps import Floats
from beacon_rl.errors import InputError
from beacon_rl.experiments.studies.design import TARGET
from beacon_rl.experiments.studies.plan import Cell, Plan, backend, check_curves, error_file
from beacon_rl.train.config import Config
from beacon_rl.train.run_folder import FREE_KEYS, RunFolder

Key = TypeVar("Key")
Value = TypeVar("Value")

FEWEST_POINTS = 10  # of a curve that skips iterations, for a figure to be read from it
_SUCCESS_CURVES = {"train/success", "eval/success"}
_SECTION = re.compile(r"^\+*(env\.kwargs\.|env\.|train\.|algo\.|warm_start\.(?=competence))?")


@dataclass(frozen=True)
class Results:
    """The finished runs of one cell, and why the others are missing."""

    cell: Cell
    seeds: list[int]
    summaries: list[dict[str, Any]]
    metrics: list[list[dict[str, Any]]]
    missing: dict[int, str]
    runs: list[RunFolder] = field(default_factory=list)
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
    def is_sparse(self) -> bool:
        """Whether the learning curve has too few points to give a figure."""
        enough = min(FEWEST_POINTS, self.cell.iterations)
        return self.source == "eval" and self.cell.evaluations < enough

    @property
    def through_training(self) -> Floats:
        """Each run's mean over its learning curve. It is empty if the curve is too sparse."""
        return np.empty(0) if self.is_sparse else self.averages(f"{self.source}/{self.measure}")

    @property
    def trained(self) -> bool:
        return bool(self.seeds and self.cell.iterations)

    @property
    def is_judged(self) -> bool:
        """Whether it trained, and its episodes are known to succeed or fail."""
        return self.trained and self.measure == "success"

    @property
    def count(self) -> str:
        done = len(self.seeds)
        return f"{done} of {done + len(self.missing)}" if self.missing else str(done)

    def curves(self, key: str) -> Floats:
        """[runs, iterations], with NaN where an iteration did not log `key`."""
        rows = [[row.get(key) for row in run] for run in self.metrics]
        return np.array(rows, dtype=float).reshape(len(rows), self.cell.iterations)

    def averages(self, key: str) -> Floats:
        """Each run's mean of `key` over training, for the runs that logged it."""
        logged = (run[~np.isnan(run)] for run in self.curves(key))
        return np.array([run.mean() for run in logged if len(run)])

    def steps_to_target(self) -> Floats:
        """Each run's environment steps to the target. It is empty if the curve is too sparse."""
        if self.is_sparse or not self.trained:
            return np.empty(0)
        runs = zip(self.curves("env_steps"), self.learning, self.final, strict=True)
        return np.array([steps_to_reach(*run, self.target) for run in runs])


def steps_to_reach(steps: Floats, success: Floats, final: float, target: float = TARGET) -> float:
    """Where a non-decreasing fit to the curve's success crosses `target`, so that one lucky batch
    does not count. It is infinite unless the `final` evaluation's success reaches the target
    too, and NaN if the crossing came in the iterations before the curve's first point."""
    known = ~np.isnan(success)
    if final < target:
        return math.inf
    if not known.any():
        return math.nan
    fitted = isotonic_regression(success[known]).x.round(12)  # a mean of 0.8s must not be 0.7999
    if fitted[-1] < target:
        return float(steps[-1])
    first = int(np.argmax(fitted >= target))
    if first == 0 and not known[0]:
        return math.nan
    around = slice(max(first - 1, 0), first + 1)
    return float(np.interp(target, fitted[around], steps[known][around]))


def read_results(plan: Plan) -> list[Results]:
    """The results of each cell of a study."""
    check_curves(plan.cells, plan.curves)
    curves = "train" if plan.tune and plan.curves == "auto" else plan.curves
    results = [_read_cell(cell, plan.runs_of(cell), curves, plan.target) for cell in plan.cells]
    usual = {result.cell.env: result.measure for result in results if result.seeds}
    return [r if r.seeds else replace(r, measure=usual.get(r.cell.env, r.measure)) for r in results]


def read_runs(folders: Sequence[Path], curves: str, target: float) -> list[Results]:
    """The results of run folders. Those that differ only in their seed make one arm."""
    groups: list[tuple[dict[str, Any], Cell, dict[int, RunFolder]]] = []
    for folder in folders:
        is_lm = re.search(rb"(?m)^lm:", RunFolder(folder).config_file.read_bytes())
        run = backend("lm" if is_lm else "small").folder(folder)
        config = run.read_config()
        keys = learning_keys(config)
        same = next((runs for other, _, runs in groups if other == keys), None)
        if same is None:
            groups.append((keys, Cell(config.env.id, {}, config.arm, config.as_dict()), same := {}))
        if same.setdefault(config.seed, run) is not run:
            raise InputError(
                f"{same[config.seed].path} and {folder} are one run: same config, same seed"
            )

    results = []
    for keys, cell, runs in groups:
        alike = [other for other, its, _ in groups if its.env == cell.env]
        env = " ".join([cell.env, *differences(keys, alike, r"env\.")])
        alike = [other for other, its, _ in groups if (its.env, its.arm) == (cell.env, cell.arm)]
        arm = " ".join([cell.arm, *differences(keys, alike, r"(?!env\.)")])
        check_curves([cell], curves)
        named = replace(cell, env=env, arm=arm)
        results.append(_read_cell(named, dict(sorted(runs.items())), curves, target))
    return results


def learning_keys(config: Config) -> dict[str, Any]:
    """The keys that decide what a run learns, but for its seed."""
    keys = {k: v for k, v in flatten(config.as_dict()).items() if not k.startswith(FREE_KEYS)}
    return keys | {"seed": None, "train.iterations": config.train.iterations}


def differences(keys: dict[str, Any], others: list[dict[str, Any]], pattern: str = "") -> list[str]:
    """`KEY=VALUE` for each key that matches `pattern`, and has another value in any of `others`."""
    differing = (key for key in keys if any(other.get(key) != keys[key] for other in others))
    return [f"{key}={keys[key]}" for key in differing if re.match(pattern, key)]


def _read_cell(cell: Cell, folders: dict[int, RunFolder], curves: str, target: float) -> Results:
    found = Results(cell, [], [], [], {}, target=target)
    for seed, run in folders.items():
        summary = run.read_summary() if run.summary_file.exists() else {}
        if summary.get("iterations") != cell.iterations:
            cause = error_file(run).read_text("utf-8") if error_file(run).exists() else "unfinished"
            found.missing[seed] = cause.partition("\n")[0]
            continue
        if len(rows := run.read_metrics()) != cell.iterations:
            raise InputError(
                f"{run.metrics_file} has {len(rows)} lines for {cell.iterations} iterations"
            )
        if summary.get("success") is not None:  # it is unknown only before the first stated win
            for row in rows:
                row |= {key: row[key] or 0.0 for key in row.keys() & _SUCCESS_CURVES}
        found.seeds.append(seed)
        found.summaries.append(summary)
        found.metrics.append(rows)
        found.runs.append(run)
    if curves == "auto":  # a batch of episodes that were cut short understates success
        curves = "eval" if cell.cuts_episodes or cell.config["eval"]["every"] == 1 else "train"
    measure = "return" if np.isnan(found.final).any() else "success"
    return replace(found, source=curves, measure=measure)


def gather(results: Sequence[Results], arms: Sequence[str] = ()) -> list[Results]:
    """The results of several studies as one, with only `arms`, in that order, if any are named."""
    if len({result.target for result in results}) > 1:
        raise InputError("the studies count steps to different targets; choose one with --target")
    cells: dict[tuple[str, str], Results] = {}
    for result in results:
        key = result.cell.setting, result.cell.arm
        kept = cells.setdefault(key, result)
        if kept.summaries != result.summaries and (not arms or result.cell.arm in arms):
            raise InputError(f"two of the studies have different runs of {key[1]} on {key[0]}")
    known = list(dict.fromkeys(arm for _, arm in cells))
    if unknown := set(arms) - set(known):
        raise InputError(f"no arm is named {min(unknown)!r}; there are: {', '.join(known)}")
    keys = itertools.product(dict.fromkeys(setting for setting, _ in cells), arms or known)
    return [cells[key] for key in keys if key in cells]


def grouped(pairs: Iterable[tuple[Key, Value]]) -> dict[Key, list[Value]]:
    """The values of each key, in the order given."""
    groups: dict[Key, list[Value]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def by_setting(results: Iterable[Results]) -> dict[str, list[Results]]:
    return grouped((result.cell.setting, result) for result in results)


def arm_names(results: Sequence[Results]) -> str:
    return ", ".join(dict.fromkeys(result.cell.arm for result in results))


def curve_source(results: list[Results]) -> str:
    """A sentence for captions."""
    trained = [result for result in results if result.trained]
    evaluated = [result for result in trained if result.source == "eval"]
    if not evaluated:
        return "Curves are of the training batches."
    if len(evaluated) == len(trained):
        return "Curves are of the evaluations during training."
    return (
        f"Curves are of the evaluations during training for {arm_names(evaluated)}, and else of "
        "the training batches. Steps are not compared between the two kinds."
    )


def titles(results: list[Results], grid: bool = True) -> dict[str, str]:
    """`tool_chain env.horizon=short` becomes `ToolChain, horizon short`, if that is unambiguous.

    The keys are the settings or, with `grid` off, the environments.
    """
    ids = {r.cell.setting if grid else r.cell.env: r.cell.config["env"]["id"] for r in results}
    short = {setting: _title(setting, env_id) for setting, env_id in ids.items()}
    uses = Counter(short.values())
    return {setting: title if uses[title] == 1 else setting for setting, title in short.items()}


def _title(setting: str, env_id: str) -> str:
    name, *overrides = re.split(r" (?=[+~]*[\w./]+=)", setting)
    proper = re.sub(r".*[:/]|-v\d+$|\.py$", "", env_id)
    is_file = name == env_id and ".py" in name
    if is_file or name in ("gym", f"beacon/{proper}-v0") or name.replace("_", "") == proper.lower():
        name = proper
    shown = [_readable(text) for text in overrides if not text.startswith("env.id=")]
    return ", ".join([name.rpartition(":")[2], *shown])


def _readable(override: str) -> str:
    """`+env.kwargs.dead_end=2` becomes `dead end 2`."""
    key, _, value = _SECTION.sub("", override).partition("=")
    words = re.sub(r"[._]", " ", key)
    return words if value.lower() == "true" else f"{words} {value}".strip()
