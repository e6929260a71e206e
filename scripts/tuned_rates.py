"""Print each environment's `train.tuned_lr`, and the like, from a finished tuning study."""

import argparse
from pathlib import Path

from beacon_rl.experiments.studies.plan import read_plan
from beacon_rl.experiments.studies.results import read_results
from beacon_rl.experiments.studies.tuning import tuned_tables

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
print(tuned_tables(read_results(read_plan(parser.parse_args().folder))))
