"""Choosing thresholds from past runs, with a finite-sample bound on the runs that they stop.

This is conformal risk control. If n exchangeable units each have a loss in [0, 1] that falls as the
threshold rises, and the threshold is the lowest with (total loss + 1) / (n + 1) <= budget, then a
new unit's expected loss is at most the budget. Runs of one task are correlated, so it is applied
twice: with a run as the unit, and with a task as the unit and the share of its runs stopped as the
loss. A rule with several scores pays the "+ 1" once for each (Tukey's equivalent blocks).
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beacon_rl.errors import InputError

TASK_SLACK = 2.0  # the budget for new tasks, as a multiple of the budget for runs
_ROUNDING = 1e-9


class Budget(NamedTuple):
    """The expected share that may be stopped: of new runs, and of the runs of a new task."""

    runs: float
    tasks: float

    @classmethod
    def of(cls, share: float, strict: bool = False) -> Self:
        if not 0 < share < 1:
            raise InputError(f"the budget is a share between 0 and 1, not {share}")
        return cls(share, share if strict else min(TASK_SLACK * share, 1.0))

    def needs(self) -> tuple[int, int]:
        """The fewest runs and tasks from which a threshold can be set."""
        runs, tasks = (max(math.ceil(1 / share - 1 - _ROUNDING), 1) for share in self)
        return runs, tasks

    def is_met_by(self, tasks: Sequence[Hashable]) -> bool:
        """Whether runs of these tasks, one entry a run, are enough."""
        runs_needed, tasks_needed = self.needs()
        return len(tasks) >= runs_needed and len(set(tasks)) >= tasks_needed


def lowest_thresholds(
    peaks: NDArray[np.float64],
    tasks: Sequence[Hashable],
    budget: Budget,
    turns: Iterable[int] | None = None,
) -> list[float]:
    """The lowest thresholds that keep to the budget. A run is stopped if a score is above its own.

    Args:
        peaks: The highest value of each score in each past run, as [runs, scores].
        tasks: The task of each run.
        budget: The share of such runs that may be stopped.
        turns: The order in which the scores take turns; by default there is only one. At its turn,
            a score's threshold drops to the highest run left, which is then set aside.

    Returns:
        A threshold for each score. It is infinite if the budget ran out before its first turn.
    """
    sizes = Counter(tasks)
    run_room = min(budget.runs * (len(tasks) + 1) + _ROUNDING, len(tasks))
    task_room = budget.tasks * (len(sizes) + 1) + _ROUNDING
    left = np.array(peaks, dtype=float)
    thresholds = [math.inf] * left.shape[1]
    at_threshold: dict[int, int] = {}  # by score: the run that its threshold rests on
    for _, score in zip(range(int(run_room)), repeat(0) if turns is None else turns, strict=False):
        task_room -= 1 / sizes[tasks[at_threshold[score]]] if score in at_threshold else 1
        if task_room < 0:
            break
        run = at_threshold[score] = int(np.nanargmax(left[:, score]))
        thresholds[score], left[run] = float(left[run, score]), math.nan
    return thresholds
