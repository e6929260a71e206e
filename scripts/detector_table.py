"""Print part of a `beacon-rl detectors` report as Markdown, to be published in the docs.

    python scripts/detector_table.py REPORT tuned --columns recall "false stops"

Several tables are set side by side, each under its own name.
"""

import argparse
import csv
from pathlib import Path

from beacon_rl.reports.page import Cell, Column, Table
from beacon_rl.reports.stats import Estimate


def read_table(path: Path) -> dict[str, dict[str, Cell]]:
    """Cells by detector and column. A column with `low` and `high` beside it holds estimates."""
    with path.open(newline="", encoding="utf-8") as file:
        return {
            row["detector"]: {
                name: Estimate(*(float(row[name + end] or "nan") for end in ("", " low", " high")))
                for name in row
                if f"{name} low" in row and row[name]
            }
            for row in csv.DictReader(file)
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("tables", nargs="+", help="how their names in REPORT/tables start")
    parser.add_argument("--columns", nargs="+", default=[""], help="how their names start")
    parser.add_argument("--detectors", nargs="+", help="their labels")
    parser.add_argument("--turn", metavar="HEADER", help="give each detector a column")
    parser.add_argument("--digits", type=int, default=1)
    args = parser.parse_args()

    cells: dict[tuple[str, str], Cell] = {}
    for name in args.tables:
        if not (paths := list((args.report / "tables").glob(f"{name}*.csv"))):
            parser.error(f"{args.report} has no table {name}")
        table = read_table(min(paths, key=lambda path: len(path.name)))
        for detector in args.detectors or table:
            for column, cell in table[detector].items():
                if column.startswith(tuple(args.columns)):
                    header = name if len(args.tables) > 1 else column
                    key = (
                        (header.removesuffix(" (%)"), detector) if args.turn else (detector, header)
                    )
                    cells[key] = cell
    sides, tops = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    columns = [Column(args.turn or "detector"), *(Column(top, args.digits) for top in tops)]
    rows: list[list[Cell]] = [[side, *(cells.get((side, top)) for top in tops)] for side in sides]
    print(Table("", columns, rows).markdown())


if __name__ == "__main__":
    main()
