"""How much of BEACON's lead over GRPO discovery keeps, and how well it matches written milestones.

python scripts/discovery_gap.py runs/discovered
"""

import argparse
from pathlib import Path

import numpy as np

from beacon_rl.experiments.studies.plan import read_plan
from beacon_rl.experiments.studies.results import by_setting, gather
from beacon_rl.experiments.studies.titles import titles
from beacon_rl.reports import stats
from beacon_rl.reports.page import Cell, Column, Table
from beacon_rl.reports.stats import Estimate, Floats

ARMS, RESAMPLES = ("beacon", "beacon_discovered", "grpo"), 10_000


def closed(by_arm: Floats) -> Cell:
    """(GRPO - discovered) / (GRPO - BEACON) of [arms, seeds], by medians, paired by seed."""
    seeds = by_arm.shape[1]
    draws = np.random.default_rng(0).integers(seeds, size=(RESAMPLES, seeds))
    written, found, rival = np.median(by_arm[:, np.vstack([np.arange(seeds), draws])], axis=2)
    if not np.isfinite(rival[0] + written[0]):
        return "undefined"
    with np.errstate(invalid="ignore", divide="ignore"):
        share = (rival - found) / (rival - written)
    # A resample with no answer counts against both bounds.
    low = np.quantile(np.where(np.isnan(share), -np.inf, share), 0.025, method="lower")
    high = np.quantile(np.where(np.isnan(share), np.inf, share), 0.975, method="higher")
    return Estimate(share[0], low, high)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
results = gather([read_plan(parser.parse_args().folder)], ARMS)
rows: list[list[Cell]] = [
    [
        titles(results)[setting],
        closed(np.array([arm.steps_to_target() for arm in arms])),
        closed(np.array([arm.through_training for arm in arms])),
        *(stats.mean(arms[1].averages(f"segmentation/{key}")) for key in ("precision", "recall")),
    ]
    for setting, arms in by_setting(results).items()
]
names = ("Gap closed, steps to 80%", "Gap closed, mean success", "Precision", "Recall")
columns = [Column(name, 0, percent=True, infinite="unbounded") for name in names]
caption = (
    "Mean success is over the training batches, and so are precision and recall. A gap in steps is "
    "undefined where most seeds of BEACON or GRPO never get there. Brackets are 95% bootstrap "
    f"intervals over {results[0].count} seeds."
)
print(Table.of("discovery", ["Task", *columns], rows, caption).markdown())
