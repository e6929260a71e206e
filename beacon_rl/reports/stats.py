"""Estimates with 95% intervals.

Bootstraps are seeded, so a report is the same every time. They use Hesterberg's expanded
percentiles, because plain ones are much too narrow at the 5 or 10 seeds that a study has.

`proportion` and `ratio` serve `scan` and `calibrate`, which run without SciPy. The rest use it.
"""

import math
import warnings
from collections.abc import Callable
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
_NEVER = 1e100  # stands for infinity in a bootstrap, where infinity would give NaN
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
        return value if math.isnan(self.low) or self.low == math.inf else f"{value} [{low}, {high}]"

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
    return reduce(runs, axis=0), *_bootstrap([runs], reduce)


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

    def gap(a: Floats, b: Floats, axis: int) -> Floats:
        return reduce(a, axis=axis) - reduce(b, axis=axis)

    bounds = _bootstrap([a, b], gap, paired) if count > 1 else ()
    return Estimate(*map(float, (gap(a, b, axis=0), *bounds)))


def median_wait(waits: ArrayLike) -> Estimate:
    """The median of times to an event, some of which are infinite because it never came."""
    middle = median(np.minimum(waits, _NEVER))
    return Estimate(*map(_or_never, (middle.value, middle.low, middle.high)))


def wait_ratio(first: ArrayLike, second: ArrayLike, *, paired: bool = False) -> Estimate:
    """`median_wait(first) / median_wait(second)`, or NaN if the second is infinite.

    A resample in which both are infinite could have any ratio, so it counts against both bounds.
    """
    a, b = (np.minimum(np.asarray(waits, dtype=float), _NEVER) for waits in (first, second))
    if not (len(a) and len(b)) or _or_never(np.median(b)) == math.inf:
        return Estimate(math.nan)

    def extremes(a: Floats, b: Floats, axis: int) -> Floats:
        top, bottom = np.median(a, axis=axis), np.median(b, axis=axis)
        lowest = np.where(bottom > _NEVER / 4, 0, top / bottom)
        return np.stack([lowest, np.where(top > _NEVER / 4, _NEVER, top / bottom)])

    parts = [extremes(a, b, axis=0)[1]]
    if min(len(a), len(b)) > 1:
        low, high = _bootstrap([a, b], extremes, paired)
        parts += [low[0], high[1]]
    return Estimate(*map(_or_never, parts))


def _or_never(wait: float) -> float:
    return math.inf if wait > math.sqrt(_NEVER) else float(wait)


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
    rng, batch = np.random.default_rng(0), _batch(parts)
    sizes = (min(batch, RESAMPLES - done) for done in range(0, RESAMPLES, batch))
    picks = (rng.integers(len(parts), size=(size, len(parts))) for size in sizes)
    tops, bottoms = np.concatenate([parts[pick].sum(axis=1) for pick in picks]).T
    tail = _expanded_tail(len(parts))
    bounds = np.quantile(tops[bottoms != 0] / bottoms[bottoms != 0], [tail, 1 - tail])
    return Estimate(float(top / bottom), *map(float, bounds))


def proportion(hits: int, total: int) -> Estimate:
    """Wilson's interval, which stays honest at 0 and at `total` hits."""
    if total == 0:
        return Estimate(math.nan)
    z = _Z
    centre = (hits + z * z / 2) / (total + z * z)
    half = z * math.sqrt(hits * (total - hits) / total + z * z / 4) / (total + z * z)
    low = 0.0 if hits == 0 else centre - half
    high = 1.0 if hits == total else centre + half
    return Estimate(float(hits / total), float(low), float(high))


def _interquartile_mean(samples: Floats, axis: int) -> Floats:
    from scipy.stats import trim_mean

    # Sorting puts NaN last, where trimming would hide it.
    unknown = np.isnan(samples)
    trimmed = trim_mean(np.where(unknown, 0, samples), 0.25, axis=axis)
    return np.where(unknown.any(axis=axis), math.nan, trimmed)


_STATISTICS: dict[str, Callable[..., Floats]] = {
    "mean": np.mean,
    "iqm": _interquartile_mean,
    "median": np.median,
}


def _estimate(sample: ArrayLike, statistic: Statistic) -> Estimate:
    column = np.asarray(sample, dtype=float).reshape(-1, 1)
    return Estimate(*(float(part[0]) for part in band(column, statistic)))


def _bootstrap(
    samples: list[Floats], statistic: Callable[..., Floats], paired: bool = False
) -> tuple[Floats, Floats]:
    from scipy.stats import DegenerateDataWarning, bootstrap

    with warnings.catch_warnings(
        action="ignore", category=DegenerateDataWarning
    ):  # NaN in, NaN out
        low, high = bootstrap(
            samples,
            statistic,
            n_resamples=RESAMPLES,
            batch=_batch(samples[0]),
            vectorized=True,
            paired=paired,
            confidence_level=1 - 2 * _expanded_tail(min(map(len, samples))),
            method="percentile",
            rng=0,
        ).confidence_interval
    return low, high


def _batch(data: Floats) -> int:
    return max(1, _DRAWS_AT_ONCE // max(1, data.size))


def _expanded_tail(count: int) -> float:
    """The share of resamples to leave out on each side, for `count` observations."""
    z, df = _Z, count - 1
    # Student's quantile by its Cornish-Fisher series (Abramowitz and Stegun, 26.7.5).
    t = z + (z**3 + z) / (4 * df) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * df**2)
    t += (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * df**3)
    return NormalDist().cdf(-math.sqrt(count / df) * t)
