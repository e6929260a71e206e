"""Estimates with 95% intervals.

There is one bootstrap. It is seeded, so a report is the same every time. It uses Hesterberg's
expanded percentiles, because plain ones are much too narrow at the 5 or 10 seeds that a study has.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Statistic = Literal["mean", "iqm", "median"]

RESAMPLES = 2000
FEWEST_SEEDS = 5  # with fewer, even the whole range holds the median less than 9 times in 10
_Z = NormalDist().inv_cdf(0.975)
_DRAWS_AT_ONCE = 2_000_000  # bounds the memory of a bootstrap


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value and its interval. With one observation the bounds are NaN; with none, all three."""

    value: float
    low: float = math.nan
    high: float = math.nan

    def __mul__(self, factor: float) -> "Estimate":
        low, high = sorted((self.low * factor, self.high * factor))
        return Estimate(self.value * factor, low, high)

    def format(self, digits: int = 2, *, percent: bool = False, infinite: str = "inf") -> str:
        """`0.62 [0.55, 0.70]`, or with `percent` and no digits, `62 [55, 70]`."""
        shown = self * 100 if percent else self
        parts = (shown.value, shown.low, shown.high)
        value, low, high = (infinite if x == math.inf else format_number(x, digits) for x in parts)
        return (
            value if math.isnan(self.high) or self.low == math.inf else f"{value} [{low}, {high}]"
        )

    def __str__(self) -> str:
        return self.format()


def format_number(number: float, digits: int) -> str:
    return "n/a" if math.isnan(number) else f"{number:z.{digits}f}"


def mean(sample: ArrayLike) -> Estimate:
    return _estimate(_STATISTICS["mean"], sample)


def iqm(sample: ArrayLike) -> Estimate:
    """The interquartile mean: the mean after dropping the lowest and the highest quarter."""
    return _estimate(_STATISTICS["iqm"], sample)


def median(sample: ArrayLike) -> Estimate:
    """The sample may hold infinities, such as the wait for an event that never came."""
    return _estimate(_STATISTICS["median"], sample)


def band(curves: ArrayLike, statistic: Statistic = "mean") -> tuple[Floats, Floats, Floats]:
    """Pointwise (value, low, high) of `curves` [runs, points], resampling whole runs."""
    return _resample(_STATISTICS[statistic], [np.asarray(curves, dtype=float)])


def difference(
    first: ArrayLike, second: ArrayLike, statistic: Statistic = "mean", *, paired: bool = False
) -> Estimate:
    """`statistic(first) - statistic(second)`. `paired`: entry i of both shares a seed or task."""
    reduce = _STATISTICS[statistic]
    return _estimate(lambda a, b: reduce(a) - reduce(b), first, second, paired=paired)


def wait_ratio(first: ArrayLike, second: ArrayLike, *, paired: bool = False) -> Estimate:
    """The ratio of two median waits, or NaN if the second is infinite."""
    reduce = _STATISTICS["median"]
    found = _estimate(lambda a, b: reduce(a) / reduce(b), first, second, paired=paired)
    if not math.isfinite(median(second).value):
        return Estimate(math.nan)
    return Estimate(found.value, float(np.maximum(found.low, 0)), found.high)


def ratio(
    numerators: ArrayLike, denominators: ArrayLike, clusters: ArrayLike | None = None
) -> Estimate:
    """`sum(numerators) / sum(denominators)`. Entries of one cluster (a task) are drawn together."""
    parts = np.column_stack([numerators, denominators]).astype(float)
    if clusters is not None and len(parts):
        cluster = np.unique(np.asarray(clusters), return_inverse=True)[1]
        parts = np.column_stack([np.bincount(cluster, column) for column in parts.T])
    if not parts[:, 1].sum():
        return Estimate(math.nan)
    return _estimate(lambda drawn: np.divide(*drawn.sum(axis=1).T), parts[parts.any(axis=1)])


def task_mean(values: ArrayLike, tasks: ArrayLike) -> Estimate:
    """The mean over tasks of one value an episode. Replaying episodes does not narrow it.

    For values of 0 and 1 the interval also covers Wilson's, with the variance between the tasks,
    because a bootstrap alone is too sure of a few tasks or of a rare outcome.
    """
    scores = np.asarray(values, dtype=float)
    task = np.unique(np.asarray(tasks), return_inverse=True)[1]
    means = np.bincount(task, scores) / np.bincount(task)
    if not (len(scores) and np.isin(scores, (0, 1)).all()):
        return mean(means)
    wilson = _wilson(float(means.mean()), float(means.var()), len(means))
    if np.isin(means, (0, 1)).all():
        return wilson
    drawn = mean(means)
    return Estimate(wilson.value, min(wilson.low, drawn.low), max(wilson.high, drawn.high))


def proportion(hits: int, total: int) -> Estimate:
    """Wilson's interval, which stays honest at 0 and at `total` hits."""
    if total == 0:
        return Estimate(math.nan)
    share = float(hits / total)
    return _wilson(share, share * (1 - share), int(total))


def _wilson(share: float, variance: float, count: int) -> Estimate:
    z = _Z
    centre = (count * share + z * z / 2) / (count + z * z)
    half = z * math.sqrt(count * variance + z * z / 4) / (count + z * z)
    return Estimate(share, centre - half if share else 0.0, centre + half if share < 1 else 1.0)


def bootstrap(
    statistic: Callable[..., float], *samples: ArrayLike, paired: bool = False
) -> Estimate:
    """`statistic(*samples)`, with its interval.

    Args:
        statistic: Gives one number. A resample for which it gives NaN could have had any value, so
            it counts against both bounds.
        *samples: Arrays whose first axis is the unit to resample, such as the task or the seed.
        paired: Entry i of every sample shares a unit. Otherwise each sample is drawn apart.
    """
    return _estimate(
        lambda *drawn: np.array(list(map(statistic, *drawn)), dtype=float), *samples, paired=paired
    )


def _interquartile_mean(drawn: Floats) -> Floats:
    count = drawn.shape[1]
    middle = np.sort(drawn, axis=1)[:, count // 4 : count - count // 4].mean(axis=1)
    return np.where(np.isnan(drawn).any(axis=1), math.nan, middle)  # trimming would hide a NaN


# Each maps [resamples, units, ...] to [resamples, ...].
_STATISTICS: dict[str, Callable[[Floats], Floats]] = {
    "mean": lambda drawn: np.mean(drawn, axis=1),
    "iqm": _interquartile_mean,
    "median": lambda drawn: np.median(drawn, axis=1),
}


def _estimate(
    statistic: Callable[..., Floats], *samples: ArrayLike, paired: bool = False
) -> Estimate:
    arrays = [np.asarray(sample, dtype=float) for sample in samples]
    return Estimate(*map(float, _resample(statistic, arrays, paired)))


@np.errstate(divide="ignore", invalid="ignore")
def _resample(
    statistic: Callable[..., Floats], samples: Sequence[Floats], paired: bool = False
) -> tuple[Floats, Floats, Floats]:
    """(value, low, high) of a statistic that takes many resamples at once."""
    counts = [len(sample) for sample in samples]
    if paired and len(set(counts)) > 1:
        raise ValueError(f"paired samples differ in length: {counts}")
    unknown = np.array(math.nan)
    if min(counts) == 0:
        return unknown, unknown, unknown
    value = statistic(*(sample[None] for sample in samples))[0]
    if min(counts) == 1:
        return value, value * unknown, value * unknown
    rng, parts = np.random.default_rng(0), []
    batch = max(1, _DRAWS_AT_ONCE // max(1, sum(sample.size for sample in samples)))
    for done in range(0, RESAMPLES, batch):
        picks = [
            rng.integers(count, size=(min(batch, RESAMPLES - done), count)) for count in counts
        ]
        picks = [picks[0]] * len(picks) if paired else picks
        parts.append(
            statistic(*(sample[pick] for sample, pick in zip(samples, picks, strict=True)))
        )
    found, left_out = np.concatenate(parts), int(RESAMPLES * _expanded_tail(min(counts)))
    low = np.sort(np.where(np.isnan(found), -math.inf, found), axis=0)[left_out]
    high = np.sort(np.where(np.isnan(found), math.inf, found), axis=0)[-1 - left_out]
    undefined = np.isnan(value)
    return value, np.where(undefined, math.nan, low), np.where(undefined, math.nan, high)


def _expanded_tail(count: int) -> float:
    """The share of resamples to leave out on each side, for `count` observations."""
    z, df = _Z, count - 1
    # Student's quantile by its Cornish-Fisher series (Abramowitz and Stegun, 26.7.5).
    t = z + (z**3 + z) / (4 * df) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * df**2)
    t += (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * df**3)
    return NormalDist().cdf(-math.sqrt(count / df) * t)
