"""Fitting a profile to past runs, with a finite-sample bound on the good runs that it stops.

This is conformal risk control. If n exchangeable units each have a loss in [0, 1] that falls as the
threshold rises, and the threshold is the lowest with (total loss + 1) / (n + 1) <= budget, then a
new unit's expected loss is at most the budget. Runs of one task are correlated, so it is applied
twice: with a good run as the unit, and with a task as the unit and the share of its good runs
stopped as the loss.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from beacon_rl.errors import InputError
from beacon_rl.progress import Episode
from beacon_rl.runtime import Controller, Level, Profile, Settings
from beacon_rl.runtime.calibration.features import FEATURES
from beacon_rl.runtime.replay import verdicts

# A step costs 1, and each sign of waste 4 more. With a few dozen tasks these beat fitted weights.
DEFAULT_WEIGHTS = {name: 1.0 if name == "steps" else 4.0 for name in FEATURES}
STEP_CAP = {"steps": 1.0}
TASKS_TO_FIT_WEIGHTS = 300  # with a good run
TASK_SLACK = 2.0  # the budget for new tasks, as a multiple of the budget for runs
_CANDIDATES, _KEPT = 200, 50
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Run:
    """A past run, at each point where stopping it would have saved a call."""

    task: str
    success: bool
    tallies: NDArray[np.float64]  # [steps - 1, features]
    halted: NDArray[np.bool_]  # [steps - 1]: the default rules had halted it by then
    steps: int

    def risks(self, weights: Mapping[str, float]) -> NDArray[np.float64]:
        """These never fall, since no weight is negative."""
        vector = np.array([weights.get(name, 0.0) for name in FEATURES])
        return np.where(self.halted, np.inf, np.round(self.tallies @ vector, 6))

    def steps_saved(self, profile: Profile) -> int:
        return int((self.risks(profile.weights) > profile.threshold).sum())


def measure(episode: Episode) -> Run:
    """Replay an episode with a known outcome, as `scan` does."""
    controller = Controller(Settings(observe_only=True), clock=lambda: 0.0)
    rows, halts = [], []
    for _, verdict in verdicts(episode, controller):
        rows.append(list(controller.tallies.values()))
        halts.append(verdict is not None and verdict.would >= Level.ASK)
    tallies = np.array(rows[:-1], float).reshape(-1, len(FEATURES))
    halted = np.logical_or.accumulate(np.array(halts[:-1], bool))
    return Run(episode.task, bool(episode.success), tallies, halted, len(episode.steps))


def calibrate(
    runs: Sequence[Run],
    false_stops: float,
    *,
    strict: bool = False,
    weights: Mapping[str, float] | None = None,
    fit_weights: bool | None = None,
    seed: int = 0,
) -> Profile:
    """The lowest threshold that keeps to the budget. `strict` gives new tasks the same budget.

    Weights are fitted if asked for, or by default if there are enough tasks. They take a third of
    the tasks, which the threshold then does not see.
    """
    if not 0 < false_stops < 1:
        raise InputError(f"the false-stop budget is a share between 0 and 1, not {false_stops}")
    task_budget = false_stops if strict else min(TASK_SLACK * false_stops, 1.0)
    _check_enough(runs, false_stops, task_budget)
    if fit_weights is None:
        tasks = len({run.task for run in runs if run.success})
        fit_weights = weights is None and tasks >= max(TASKS_TO_FIT_WEIGHTS, 5 / false_stops)
    fitting: list[Run] = []
    if fit_weights:
        rng = np.random.default_rng(seed)
        fitting, runs = _split_tasks(runs, rng)
        weights = _fit_weights(fitting, false_stops, rng)
        _check_enough(runs, false_stops, task_budget)
    weights = dict(weights or DEFAULT_WEIGHTS)

    good = [run for run in runs if run.success]
    sizes = Counter(run.task for run in good)
    peaks = _peaks(good, weights)
    shares = np.array([1 / sizes[run.task] for run in good])
    threshold = max(
        _lowest_threshold(peaks, np.ones(len(good)), false_stops),
        _lowest_threshold(peaks, shares, task_budget),
    )
    if math.isinf(threshold):
        raise InputError(
            f"the default rules alone halt {np.isinf(peaks).sum()} of these {len(good)} successful "
            f"runs, which leaves nothing of a budget of {false_stops:g}; `beacon-rl scan` shows why"
        )
    fitted = {
        "false_stops": false_stops,
        "false_stops_on_new_tasks": false_stops if len(sizes) == len(good) else task_budget,
        "good_runs": len(good),
        "tasks": len(sizes),
        "tasks_for_weights": len({run.task for run in fitting}),
    }
    return Profile(weights, threshold, fitted)


def units_needed(budget: float) -> int:
    """The least n with 1 / (n + 1) <= budget."""
    return max(math.ceil(1 / budget - 1 - _ROUNDING), 1)


def _check_enough(runs: Sequence[Run], run_budget: float, task_budget: float) -> None:
    good = [run.task for run in runs if run.success]
    runs_needed, tasks_needed = units_needed(run_budget), units_needed(task_budget)
    if len(good) < runs_needed or len(set(good)) < tasks_needed:
        raise InputError(
            f"too few runs: a bound of {100 * run_budget:g}% needs at least {runs_needed} "
            f"successful runs, from at least {tasks_needed} different tasks; "
            f"there are {len(good)}, from {len(set(good))}"
        )


def _peaks(runs: Sequence[Run], weights: Mapping[str, float]) -> NDArray[np.float64]:
    return np.array([run.risks(weights).max(initial=0.0) for run in runs])


def _lowest_threshold(
    peaks: NDArray[np.float64], losses: NDArray[np.float64], budget: float
) -> float:
    """`losses` sum to the number of units. A run is stopped if its peak is above the threshold."""
    order = np.argsort(-peaks)
    allowed = budget * (losses.sum() + 1) - 1 + _ROUNDING
    stopped = int(np.searchsorted(np.cumsum(losses[order]), allowed, side="right"))
    return float(peaks[order[min(stopped, len(peaks) - 1)]])


def _split_tasks(runs: Sequence[Run], rng: np.random.Generator) -> tuple[list[Run], list[Run]]:
    tasks = sorted({run.task for run in runs})
    chosen = {tasks[index] for index in rng.permutation(len(tasks))[: len(tasks) // 3]}
    return [r for r in runs if r.task in chosen], [r for r in runs if r.task not in chosen]


def _fit_weights(runs: Sequence[Run], budget: float, rng: np.random.Generator) -> dict[str, float]:
    """The mean of the best random candidates. The single best one would fit the noise."""
    good = [run.tallies[-1] for run in runs if run.success and len(run.tallies)]
    failed = [run.tallies for run in runs if not run.success]
    if not good or not failed:
        return DEFAULT_WEIGHTS
    candidates = rng.choice([0.0, 0, 1, 2, 4, 8, 16], (_CANDIDATES, len(FEATURES)))
    candidates[:, FEATURES.index("steps")] = 1
    # Several budgets around the real one smooth the objective. One-call runs cannot be stopped.
    stoppable = len(good) / sum(run.success for run in runs)
    levels = np.clip(1 - budget / stoppable * np.linspace(0.5, 1.5, 5), 0, 1)
    thresholds = np.quantile(np.array(good) @ candidates.T, levels, axis=0).T
    steps = np.concatenate(failed)
    saved = [
        ((steps @ candidate)[:, None] > row).sum()
        for candidate, row in zip(candidates, thresholds, strict=True)
    ]
    best = candidates[np.argsort(saved, kind="stable")[-_KEPT:]].mean(axis=0)
    return dict(zip(FEATURES, best.round(2).tolist(), strict=True))
