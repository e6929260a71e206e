"""Draw the README's learning curves from finished studies, with their panels in the given order.

python scripts/readme_figure.py runs/alfworld docs/img/curves.png
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from beacon_rl.experiments.studies.figures import learning_curves, outcome_split
from beacon_rl.experiments.studies.plan import read_plan
from beacon_rl.experiments.studies.results import gather
from beacon_rl.reports.page import Page

FIGURES = {"curves": learning_curves, "split": outcome_split}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", type=Path, nargs="+")
parser.add_argument("picture", type=Path)
parser.add_argument(
    "--arms", default="beacon,beacon_plus,grpo,gigpo,ppo,ppo_milestones,beacon_random"
)
parser.add_argument("--figure", choices=FIGURES, default="curves", help="split: how episodes ended")
arguments = parser.parse_args()
page, plans = Page(""), list(map(read_plan, arguments.folders))
FIGURES[arguments.figure](page, gather(plans, arguments.arms.split(",")))
with TemporaryDirectory() as folder:
    page.write(Path(folder))
    arguments.picture.write_bytes(Path(folder, "figures", f"{arguments.figure}.png").read_bytes())
