"""Print each environment's `train.tuned_lr`, and the like, from a finished tuning study."""

import argparse
from itertools import groupby
from pathlib import Path

from beacon_rl.experiments.studies.plan import read_plan
from beacon_rl.experiments.studies.results import read_results
from beacon_rl.experiments.studies.tables import best_of_grid

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
best = best_of_grid(read_results(read_plan(parser.parse_args().folder)))
best.sort(key=lambda result: (result.cell.env, result.cell.arm))
for env, group in groupby(best, key=lambda result: result.cell.env):
    winners = list(group)
    for key in winners[0].cell.point:
        print(f"{env}, {key}:")
        for result in winners:
            merit = f"{result.averages('train/success').mean():.0%} through training"
            print(
                f"    {result.cell.arm}: {result.cell.point[key]}  # {merit}, {result.count} seeds"
            )
