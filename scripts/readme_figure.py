"""Draw the README's picture from a finished `estimators` study."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from beacon_rl.experiments.studies.figures import learning_curves
from beacon_rl.experiments.studies.plan import read_plan
from beacon_rl.experiments.studies.results import read_results
from beacon_rl.reports.page import Page

ARMS = ("beacon", "beacon_plus", "grpo", "ppo_milestones")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("picture", type=Path)
arguments = parser.parse_args()
page = Page("")
learning_curves(page, [r for r in read_results(read_plan(arguments.folder)) if r.cell.arm in ARMS])
with TemporaryDirectory() as folder:
    page.write(Path(folder))
    arguments.picture.write_bytes(Path(folder, "figures", "curves.png").read_bytes())
