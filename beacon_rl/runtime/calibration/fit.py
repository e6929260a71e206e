"""Setting a profile's threshold from past runs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from beacon_rl.errors import InputError
from beacon_rl.progress import Episode
from beacon_rl.runtime import Controller, Profile, Settings
from beacon_rl.runtime.calibration.features import WEIGHTS
from beacon_rl.runtime.calibration.thresholds import Budget, lowest_thresholds
from beacon_rl.runtime.replay import verdicts


@dataclass(frozen=True)
class Risks:
    """A past run's risk at each point where a stop would have saved a call."""

    task: str
    success: bool | None
    highest: NDArray[np.float64]  # so far; infinite once the default rules have halted the run

    def stop(self, threshold: float) -> int | None:
        """The number of the step after which the run is stopped."""
        above = self.highest > threshold
        return int(above.argmax()) + 1 if above.any() else None


def measure(episode: Episode, weights: Mapping[str, float] = WEIGHTS) -> Risks:
    """Replay an episode, as `scan` does."""
    controller = Controller(Settings(observe_only=True), clock=lambda: 0.0)
    profile = Profile(weights, threshold=0)
    risks = [
        math.inf if controller.first_halt else controller.score_under(profile)
        for _ in verdicts(episode, controller)
    ]
    return Risks(episode.task, episode.success, np.maximum.accumulate(np.array(risks[:-1], float)))


def step_counts(run: Risks) -> Risks:
    """The same run as a plain step cap sees it."""
    return Risks(run.task, run.success, np.arange(1.0, len(run.highest) + 1))


def calibrate(
    runs: Sequence[Risks], share: float, *, strict: bool = False, labelled: bool = True
) -> Profile:
    """The profile with the lowest threshold that keeps to a budget.

    Args:
        runs: Past runs, each from `measure`.
        share: The expected share of successful runs that may be stopped.
        strict: Give new tasks the same budget, and not twice it.
        labelled: If false, outcomes are ignored, and the budget is a share of all runs.
    """
    budget, kind = Budget.of(share, strict), "successful runs" if labelled else "runs"
    bounded = [run for run in runs if run.success or not labelled]
    tasks = [run.task for run in bounded]
    if not budget.is_met_by(tasks):
        runs_needed, tasks_needed = budget.needs()
        raise InputError(
            f"too few runs: a bound of {100 * share:g}% needs at least {runs_needed} {kind}, from "
            f"at least {tasks_needed} different tasks; "
            f"there are {len(tasks)}, from {len(set(tasks))}"
        )
    peaks = np.array([[run.highest.max(initial=0.0)] for run in bounded])
    (threshold,) = lowest_thresholds(peaks, tasks, budget)
    if math.isinf(threshold):
        raise InputError(
            f"the default rules alone halt {np.isinf(peaks).sum()} of these {len(tasks)} {kind}, "
            f"which leaves nothing of a budget of {share:g}; `beacon-rl scan` shows why"
        )
    name = "false_stops" if labelled else "all_stops"
    fitted = {
        name: share,
        f"{name}_on_new_tasks": share if len(set(tasks)) == len(tasks) else budget.tasks,
        "good_runs" if labelled else "runs": len(tasks),
        "tasks": len(set(tasks)),
    }
    return Profile(dict(WEIGHTS), threshold, fitted)
