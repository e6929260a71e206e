"""Estimates with 95% intervals.

Bootstraps are seeded, so a report is the same every time. They use Hesterberg's expanded
percentiles, because plain ones are much too narrow at the 5 or 10 seeds that a study has.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Floats = NDArray[np.float64]
Statistic = Literal["mean", "iqm", "median"]

RESAMPLES = 2000
_TAIL = 0.025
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

    def format(self, digits: int = 2, *, percent: bool = False) -> str:
        """`0.62 [0.55, 0.70]`, or with `percent` and no digits, `62 [55, 70]`."""
        shown = self * 100 if percent else self
        value, low, high = (format_number(x, digits) for x in (shown.value, shown.low, shown.high))
        return value if math.isnan(self.low) else f"{value} [{low}, {high}]"

    def __str__(self) -> str:
        return self.format()


def format_number(number: float, digits: int) -> str:
    return "n/a" if math.isnan(number) else f"{number:z.{digits}f}"


def mean(sample: ArrayLike) -> Estimate:
    return _estimate(sample, "mean")


def iqm(sample: ArrayLike) -> Estimate:
    """The interquartile mean: the mean after dropping the lowest and the highest quarter."""
    return _estimate(sample, "iqm")


def median(sample: ArrayLike) -> Estimate:
    return _estimate(sample, "median")


def band(curves: ArrayLike, statistic: Statistic = "mean") -> tuple[Floats, Floats, Floats]:
    """Pointwise (value, low, high) of `curves` [runs, points], resampling whole runs."""
    runs = np.asarray(curves, dtype=float)
    reduce = _STATISTICS[statistic]
    unknown = np.full(runs.shape[1:], math.nan)
    if len(runs) < 2:
        return (runs[0] if len(runs) else unknown), unknown, unknown
    low, high = _bounds(_resample(runs, reduce), len(runs))
    return reduce(runs[None])[0], low, high


def difference(
    first: ArrayLike, second: ArrayLike, statistic: Statistic = "mean", *, paired: bool = False
) -> Estimate:
    """`statistic(first) - statistic(second)`. `paired`: entry i of both shares a seed or task."""
    a, b = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    if paired and len(a) != len(b):
        raise ValueError(f"paired samples differ in length: {len(a)} and {len(b)}")
    count = min(len(a), len(b))
    if count == 0:
        return Estimate(math.nan)
    reduce = _STATISTICS[statistic]
    value = float(reduce(a[None])[0] - reduce(b[None])[0])
    if count == 1:
        return Estimate(value)
    gaps = _resample(a, reduce) - _resample(b, reduce, seed=0 if paired else 1)
    return Estimate(value, *map(float, _bounds(gaps, count)))


def ratio(
    numerators: ArrayLike, denominators: ArrayLike, clusters: ArrayLike | None = None
) -> Estimate:
    """`sum(numerators) / sum(denominators)`. Entries of one cluster (a task) are drawn together."""
    parts = np.column_stack([numerators, denominators]).astype(float)
    if clusters is not None and len(parts):
        cluster = np.unique(np.asarray(clusters), return_inverse=True)[1]
        parts = np.column_stack([np.bincount(cluster, column) for column in parts.T])
    parts = parts[parts.any(axis=1)]
    top, bottom = parts.sum(axis=0)
    if bottom == 0:
        return Estimate(math.nan)
    if len(parts) == 1:
        return Estimate(float(top / bottom))
    tops, bottoms = _resample(parts, _STATISTICS["mean"]).T
    ratios = tops[bottoms != 0] / bottoms[bottoms != 0]
    return Estimate(float(top / bottom), *map(float, _bounds(ratios, len(parts))))


def proportion(hits: int, total: int) -> Estimate:
    """Wilson's interval, which stays honest at 0 and at `total` hits."""
    if total == 0:
        return Estimate(math.nan)
    z = float(special.ndtri(1 - _TAIL))
    centre = (hits + z * z / 2) / (total + z * z)
    half = z * math.sqrt(hits * (total - hits) / total + z * z / 4) / (total + z * z)
    low = 0.0 if hits == 0 else centre - half
    high = 1.0 if hits == total else centre + half
    return Estimate(float(hits / total), float(low), float(high))


def _interquartile_mean(samples: Floats) -> Floats:
    count = samples.shape[1]
    middle = np.sort(samples, axis=1)[:, count // 4 : count - count // 4]
    # Sorting puts NaN last, where trimming would hide it.
    return np.where(np.isnan(samples).any(axis=1), math.nan, middle.mean(axis=1))


# Each maps [samples, observations, ...] to [samples, ...].
_STATISTICS: dict[str, Callable[[Floats], Floats]] = {
    "mean": lambda samples: samples.mean(axis=1),
    "iqm": _interquartile_mean,
    "median": lambda samples: np.median(samples, axis=1),
}


def _estimate(sample: ArrayLike, statistic: Statistic) -> Estimate:
    column = np.asarray(sample, dtype=float).reshape(-1, 1)
    return Estimate(*(float(part[0]) for part in band(column, statistic)))


def _resample(data: Floats, reduce: Callable[[Floats], Floats], seed: int = 0) -> Floats:
    rng = np.random.default_rng(seed)
    batch = max(1, _DRAWS_AT_ONCE // max(1, data.size))
    sizes = [min(batch, RESAMPLES - done) for done in range(0, RESAMPLES, batch)]
    picks = (rng.integers(len(data), size=(size, len(data))) for size in sizes)
    return np.concatenate([reduce(data[pick]) for pick in picks])


def _bounds(resampled: Floats, count: int) -> Floats:
    tail = special.ndtr(math.sqrt(count / (count - 1)) * special.stdtrit(count - 1, _TAIL))
    return np.asarray(np.quantile(resampled, [tail, 1 - tail], axis=0))
