"""Print a study's final success on each split and its steps to the target, as one table.

python scripts/readme_table.py runs/alfworld --arms beacon,grpo
"""

import argparse
from pathlib import Path

from beacon_rl.experiments.studies import tables
from beacon_rl.experiments.studies.plan import read_plan
from beacon_rl.experiments.studies.results import gather
from beacon_rl.reports import stats
from beacon_rl.reports.page import Cell, Column, Table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--arms", type=lambda text: text.split(","), default=[])
arguments = parser.parse_args()
results = gather([read_plan(arguments.folder)], arguments.arms)
rows: list[list[Cell]] = []
for result in results:
    splits = tables.evaluations(result)
    finals = [stats.iqm(tables.scores(runs, "success")) for runs in splits.values()]
    rows.append([result.cell.arm, *finals, tables.median_steps(result)])
columns: list[str | Column] = ["arm", *map(tables.percent, splits), tables.steps_column(results)]
caption = (
    f"Success after {results[0].cell.config['train']['iterations']} iterations, as the "
    f"interquartile mean over {results[0].count} seeds, and the median environment steps until the "
    f"training batches reach that target. {tables.INTERVALS}"
)
print(Table.of("headline", columns, rows, caption).markdown())
