"""Choosing thresholds from past runs, in the same way for every detector.

A cut sets one score's threshold just above the highest successful run left, and sets that run
aside. Whichever scores they fall on, k cuts among n runs stop a Beta(k, n + 1 - k) share of new
ones (Tukey's statistically equivalent blocks). So every detector gets the same number of cuts.
"""

import math
from collections.abc import Callable, Sequence
from itertools import chain, cycle, islice, repeat

import numpy as np
from scipy import special

from beacon_rl.experiments.detectors.lineup import Thresholds, Trace
from beacon_rl.reports.stats import Floats


def choose_thresholds(
    successes: Sequence[Trace],
    false_stops: float,
    confidence: float,
    merit: Callable[[Thresholds], float],
) -> Thresholds:
    """Low thresholds that, with this confidence, stop at most `false_stops` of such runs.

    Several scores share the cuts evenly, or have one each and leave the rest to a favourite,
    whichever has most `merit`. That choice loosens the bound a little. One with no cut is off.
    """
    runs = len(successes)
    cuts = int((special.bdtr(np.arange(runs), runs, false_stops) <= 1 - confidence).sum())
    peaks = [trace.peaks for trace in successes]
    names = list(dict.fromkeys(name for run in peaks for name in run))
    columns = {name: np.array([run.get(name, -math.inf) for run in peaks], float) for name in names}
    even = _cut(columns, list(islice(cycle(names), cuts)))
    if len(names) < 2:
        return even
    orders = (chain(dict.fromkeys([favourite, *names]), repeat(favourite)) for favourite in names)
    return max([even, *(_cut(columns, list(islice(order, cuts))) for order in orders)], key=merit)


def successes_needed(false_stops: float, confidence: float) -> int:
    """For a first cut."""
    return math.ceil(math.log(1 - confidence) / math.log(1 - false_stops))


def _cut(columns: dict[str, Floats], order: list[str]) -> Thresholds:
    thresholds = dict.fromkeys(columns, math.inf)
    left = {name: column.copy() for name, column in columns.items()}
    for name in order:
        highest = np.nanargmax(left[name])
        thresholds[name] = math.nextafter(left[name][highest], math.inf)
        for column in left.values():
            column[highest] = math.nan
    return thresholds
