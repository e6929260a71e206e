"""`beacon-rl report`"""

import argparse
import importlib
import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from beacon_rl.errors import InputError
from beacon_rl.reports.page import Table

if TYPE_CHECKING:
    from beacon_rl.experiments.studies.plan import Plan


def main(argv: list[str]) -> int:
    arguments = _parser().parse_intermixed_args(argv)
    folders = [path.expanduser() for path in arguments.folders if not path.is_file()]
    logs = [path for path in arguments.folders if path.is_file()] + arguments.logs
    if not folders and not logs:
        raise InputError("give a study's folder, or --logs FILE")
    if arguments.score_floor is not None and not (logs and math.isfinite(arguments.score_floor)):
        raise InputError("--score-floor takes a finite number, and needs --logs")
    if (len(folders) > 1 or arguments.arms) and not (folders and arguments.table):
        raise InputError("--arms, and a second folder, are for a study's --table")
    if arguments.table and folders and logs:
        raise InputError("--table prints a table of studies or of logs, so give only one of those")
    if not folders and (arguments.curves or arguments.target is not None or arguments.modules):
        raise InputError("--curves, --target and --import are for a study's folder")
    for module in arguments.modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise InputError(f"cannot import {module}: {error}") from None

    of_logs = _split_logs(logs, arguments.score_floor) if logs else []
    plans = [_read_plan(folder, arguments.curves, arguments.target) for folder in folders]
    if arguments.table and folders:
        print(_study_table(plans, arguments.table, arguments.arms).markdown())
    elif arguments.table:
        by_name = {table.name: table for table in of_logs}
        if arguments.table not in by_name:
            raise InputError(f"these logs give the tables: {', '.join(by_name)}")
        print(by_name[arguments.table].markdown())
    elif folders:
        from beacon_rl.experiments.studies.report import write_report

        print(write_report(plans[0], of_logs).text())
    else:
        print("\n\n".join(f"{table.text()}\n{table.caption}" for table in of_logs))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="beacon-rl report",
        description="Write a study's tables, figures and HTML page to DIR/report, or split the "
        "runs in agent logs into success, partial progress and no milestone.",
    )
    parser.add_argument("folders", metavar="DIR", type=Path, nargs="*", help="a study's folder")
    parser.add_argument(
        "--logs", type=Path, action="append", default=[], help="a log, or a folder of logs"
    )
    parser.add_argument(
        "--score-floor",
        type=float,
        help="in the logs, the score for doing nothing (default: each run's first score)",
    )
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module of yours with the study's environment, policy, estimator or cuts",
    )
    parser.add_argument(
        "--table",
        metavar="NAME",
        help="only print this table as Markdown, such as final, steps, ratios or success. It "
        "can join several studies",
    )
    parser.add_argument(
        "--arms", type=lambda text: text.split(","), default=[], help="that table's arms: A,B,C"
    )
    parser.add_argument(
        "--curves",
        choices=("train", "eval"),
        help="take learning curves and steps from the training batches, or from the evaluations "
        "during training (default: as the study says)",
    )
    parser.add_argument(
        "--target", type=float, help="the success rate that steps are counted to, such as 0.8"
    )
    return parser


def _read_plan(folder: Path, curves: str | None, target: float | None) -> "Plan":
    from beacon_rl.experiments.studies.design import check_target
    from beacon_rl.experiments.studies.plan import read_plan

    plan = read_plan(folder)
    target = plan.target if target is None else target
    check_target(target)
    return replace(plan, curves=curves or plan.curves, target=target)


def _split_logs(paths: list[Path], floor: float | None) -> list[Table]:
    from beacon_rl.reports.partial_progress import logged_split
    from beacon_rl.runtime.traces import read_episodes

    return logged_split(read_episodes(paths), floor)


def _study_table(plans: list["Plan"], name: str, arms: list[str]) -> Table:
    from beacon_rl.experiments.studies.overviews import named_table
    from beacon_rl.experiments.studies.report import cautions
    from beacon_rl.experiments.studies.results import gather

    results = gather(plans, arms)
    for caution in cautions(results):
        print(caution, file=sys.stderr)
    return named_table(name, results, plans[0].tune)
