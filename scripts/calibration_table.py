"""Calibrated profiles against an equally calibrated step cap, on tasks that set no threshold.

Usage: python scripts/calibration_table.py LOG... (one corpus a file)
"""

import argparse
from dataclasses import replace

import numpy as np

from beacon_rl.experiments.detectors.config import Config, load_config
from beacon_rl.experiments.detectors.lineup import Entry, lineup
from beacon_rl.experiments.detectors.logs import Corpus, read_corpora
from beacon_rl.reports.page import Cell, Column, Table
from beacon_rl.reports.stats import Estimate, Floats

REPEATS, RESAMPLES = 10, 4000
COLUMNS = [
    Column("corpus"),
    *(Column(f"{rule}: successes stopped", 1, percent=True) for rule in ("cap", "profile")),
    *(Column(f"{rule}: failed steps saved", 1, percent=True) for rule in ("cap", "profile")),
    Column("times the cap"),
]


def by_task(corpus: Corpus, entries: list[Entry], config: Config) -> Floats:
    """Tasks x [successes, failed steps] x [in all, stopped or saved by each rule], over splits."""
    totals = {run.task: np.zeros((2, 1 + len(entries))) for run in corpus.runs}
    for seed in range(config.seed, config.seed + REPEATS):
        split = replace(config, seed=seed)
        stops = [corpus.tuned_stops(entry, config.bound[0], split) for entry in entries]
        for run, stop in zip(corpus.runs, np.transpose(stops), strict=True):
            if run.success:
                totals[run.task][0] += [1, *np.isfinite(stop)]
            elif run.success is False:
                totals[run.task][1] += [run.length, *(run.length - stop).clip(min=0)]
    return np.array(list(totals.values()))


def resampled(tasks: Floats, rng: np.random.Generator) -> Floats:
    """Stopped and saved shares by each rule: as measured, then for each resample of the tasks."""
    shares = []
    for counts in tasks[:, 0], tasks[:, 1]:
        counts = counts[counts[:, 0] > 0]
        draws = rng.integers(len(counts), size=(RESAMPLES, len(counts)))
        sums = np.vstack([counts.sum(axis=0), counts[draws].sum(axis=1)])
        shares.append(sums[:, 1:] / sums[:, :1])
    return np.hstack(shares)


def cells(shares: Floats) -> list[Cell]:
    """A ratio is left out if the cap saves nothing in some of the resamples."""
    times = [shares[:, 3] / shares[:, 2]] if shares[:, 2].all() else []
    found = (Estimate(x[0], *np.quantile(x[1:], [0.025, 0.975])) for x in [*shares.T, *times])
    return [*found] if times else [*found, None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+")
    parser.add_argument("--false-stops", type=float, default=0.05)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    overrides = [f"false_stops={args.false_stops}", f"seed={args.seed}"]
    config = load_config(["detector=[calibrated_cap,profile_risk]", *overrides], args.logs)
    entries = lineup(config.detector, "logs")
    rng = np.random.default_rng(args.seed)
    shares = {
        corpus.name.split(".")[0]: resampled(by_task(corpus, entries, config), rng)
        for corpus in read_corpora(config, entries)
    }
    shares["mean"] = np.mean(list(shares.values()), axis=0)
    rows: list[list[Cell]] = [[name, *cells(found)] for name, found in shares.items()]
    print(Table("calibration", COLUMNS, rows).markdown())


if __name__ == "__main__":
    main()
