"""Draw the README's learning curves from finished studies, with their panels in the given order.

python scripts/readme_figure.py runs/alfworld runs/estimators docs/img/curves.png
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from beacon_rl.experiments.studies.figures import learning_curves
from beacon_rl.experiments.studies.plan import read_plan
from beacon_rl.experiments.studies.results import gather
from beacon_rl.reports.page import Page

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", type=Path, nargs="+")
parser.add_argument("picture", type=Path)
parser.add_argument("--arms", default="beacon,beacon_plus,grpo,gigpo,ppo")
arguments = parser.parse_args()
page = Page("")
learning_curves(page, gather(list(map(read_plan, arguments.folders)), arguments.arms.split(",")))
with TemporaryDirectory() as folder:
    page.write(Path(folder))
    arguments.picture.write_bytes(Path(folder, "figures", "curves.png").read_bytes())
