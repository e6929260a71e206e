"""`beacon-rl report`"""

import argparse
from pathlib import Path


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="beacon-rl report",
        description="Write a study's CSV files, Markdown, figures and HTML page to DIR/report.",
    )
    parser.add_argument("folder", metavar="DIR", type=Path, help="a study's folder")
    parser.add_argument("--logs", type=Path, help="also split real runs that have `step_scores`")
    parser.add_argument(
        "--score-floor", type=float, default=0.0, help="in those, the score for doing nothing"
    )
    arguments = parser.parse_args(argv)

    from beacon_rl.experiments.studies.plan import read_plan
    from beacon_rl.experiments.studies.report import write_report

    print(write_report(read_plan(arguments.folder), arguments.logs, arguments.score_floor).text())
    return 0
