"""Tuning any detector on past runs, by the calibrator that `beacon-rl calibrate` uses."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain, cycle, repeat

import numpy as np
from scipy.stats import binom

from beacon_rl.experiments.detectors.lineup import ScoreHistory, Thresholds
from beacon_rl.runtime.calibration.thresholds import Budget, lowest_thresholds


def budget_for(
    tasks: Sequence[Hashable], false_stops: float, confidence: float | None = None
) -> Budget | None:
    """The budget for successful runs of these tasks, or None if they are too few.

    `false_stops` bounds the expected share stopped. With a `confidence`, the budget is lowered
    until the share stays within `false_stops` that often.
    """
    if confidence is not None:
        runs = len(tasks)
        set_aside = int((binom.cdf(np.arange(runs), runs, false_stops) <= 1 - confidence).sum())
        false_stops = set_aside / (runs + 1)
    return budget if false_stops and (budget := Budget.of(false_stops)).is_met_by(tasks) else None


def successes_needed(false_stops: float, confidence: float | None) -> int:
    if confidence is None:
        return Budget.of(false_stops).needs()[0]
    return math.ceil(math.log(1 - confidence) / math.log(1 - false_stops))


def tune(
    successes: Sequence[ScoreHistory],
    tasks: Sequence[Hashable],
    budget: Budget,
    merit: Callable[[Thresholds], float],
    own: float = math.inf,
) -> Thresholds:
    """A threshold for each of a detector's scores, which together keep to the budget.

    Several scores share the budget evenly; or have one turn each and leave the rest to a favourite;
    or stay at their `own` threshold, while the favourite gets what that leaves. The way with most
    `merit` is chosen, which loosens the bound a little. A score that gets no turn is off.
    """
    highest = [{name: highs[-1][0] for name, highs in run.records.items()} for run in successes]
    names = list(dict.fromkeys(name for run in highest for name in run))
    peaks = np.array([[run.get(name, -math.inf) for name in names] for run in highest])
    scores = range(len(names))

    def thresholds(turns: Iterable[int]) -> Thresholds:
        lowest = lowest_thresholds(peaks, tasks, budget, turns)
        # A detector stops a run that reaches its threshold, and not only one that is above it.
        return {name: math.nextafter(x, math.inf) for name, x in zip(names, lowest, strict=True)}

    def only(score: int) -> Thresholds:
        stopped = (np.delete(peaks, score, axis=1) >= own).any(axis=1)
        (lowest,) = lowest_thresholds(
            np.where(stopped, np.inf, peaks[:, score])[:, None], tasks, budget
        )
        return dict.fromkeys(names, own) | {names[score]: math.nextafter(lowest, math.inf)}

    if len(names) < 2:
        return thresholds(cycle(scores))
    favoured = (chain(dict.fromkeys([first, *scores]), repeat(first)) for first in scores)
    ways = list(map(thresholds, [cycle(scores), *favoured]))
    # An infinite threshold here means that the others alone are over the budget.
    ways += [way for way in map(only, scores) if math.inf not in way.values()]
    return max(ways, key=merit)
