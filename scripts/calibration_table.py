"""Calibrated profiles against an equally calibrated step cap, on tasks not used for fitting.

Usage: python scripts/calibration_table.py LOG... (one corpus a file)
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from beacon_rl.errors import InputError
from beacon_rl.reports.stats import Estimate, ratio
from beacon_rl.runtime import Profile
from beacon_rl.runtime.calibration.fit import STEP_CAP, Run, calibrate, measure
from beacon_rl.runtime.traces import read_episodes

FOLDS, REPEATS, RESAMPLES = 10, 10, 4000
# Each rule, and the cap that it is compared with.
RULES: dict[str, tuple[Callable[..., Profile], str]] = {
    "step cap": (partial(calibrate, weights=STEP_CAP), ""),
    "profile": (calibrate, "step cap"),
    "profile, fitted weights": (partial(calibrate, fit_weights=True), "step cap"),
    "strict step cap": (partial(calibrate, weights=STEP_CAP, strict=True), ""),
    "strict profile": (partial(calibrate, strict=True), "strict step cap"),
}


def held_out(
    runs: Sequence[Run], fit: Callable[[list[Run]], Profile], seed: int
) -> NDArray[np.float64]:
    """For each task: good runs stopped, good runs, failed runs' steps saved, and their steps.

    These are means over repeated splits. A fit that is refused for too few runs stops nothing.
    """
    names, task = np.unique([run.task for run in runs], return_inverse=True)
    rng = np.random.default_rng(seed)
    totals = np.zeros((len(names), 4))
    for _ in range(REPEATS):
        fold = (rng.permutation(len(names)) % FOLDS)[task]
        for held in range(FOLDS):
            try:
                profile = fit([runs[i] for i in np.flatnonzero(fold != held).tolist()])
            except InputError:
                profile = None
            for i in np.flatnonzero(fold == held).tolist():
                saved = runs[i].steps_saved(profile) if profile else 0
                row = [saved > 0, 1, 0, 0] if runs[i].success else [0, 0, saved, runs[i].steps]
                totals[task[i]] += row
    return totals / REPEATS


def mean_saved(corpora: list[NDArray[np.float64]], seed: int) -> NDArray[np.float64]:
    """The share saved, averaged over corpora: as measured, then for each resample of the tasks."""
    rng = np.random.default_rng(seed)
    shares = []
    for totals in corpora:
        failing = totals[totals[:, 3] > 0]
        draws = rng.integers(len(failing), size=(RESAMPLES, len(failing)))
        sums = np.vstack([failing.sum(axis=0), failing[draws].sum(axis=1)])
        shares.append(sums[:, 2] / sums[:, 3])
    return np.asarray(np.mean(shares, axis=0))


def estimate(draws: NDArray[np.float64]) -> Estimate:
    return Estimate(draws[0], *np.quantile(draws[1:], [0.025, 0.975]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--false-stops", type=float, default=0.05)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    results = {}
    for path in args.logs:
        runs = [measure(episode) for episode in read_episodes(path) if episode.success is not None]
        results[path.name.split(".")[0]] = {
            rule: held_out(runs, partial(fit, false_stops=args.false_stops), args.seed)
            for rule, (fit, _) in RULES.items()
        }

    print("| Corpus | Rule | Good runs stopped, % | Failed runs' steps saved, % | Times the cap |")
    print("|---|---|---|---|---|")
    groups = {name: [rules] for name, rules in results.items()} | {"mean": list(results.values())}
    for name, group in groups.items():
        saved = {rule: mean_saved([rules[rule] for rules in group], args.seed) for rule in RULES}
        for rule, (_, cap) in RULES.items():
            rates = [ratio(rules[rule][:, 0], rules[rule][:, 1]) for rules in group]
            stopped = rates[0] if len(rates) == 1 else Estimate(fmean(r.value for r in rates))
            times = ""
            if cap and saved[cap][0]:  # the floor is for resamples in which the cap saves nothing
                times = estimate(saved[rule] / np.maximum(saved[cap], 1e-3)).format()
            cells = [x.format(1, percent=True) for x in (stopped, estimate(saved[rule]))]
            print(f"| {name} | {rule} | {' | '.join(cells)} | {times} |")


if __name__ == "__main__":
    main()
