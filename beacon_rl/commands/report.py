"""`beacon-rl report`"""

import argparse
import math
import sys
from pathlib import Path

from beacon_envs.files import trust
from beacon_rl.commands.start_up import add_import_option, freeze_imports
from beacon_rl.errors import InputError
from beacon_rl.reports.page import Table, printable


def main(argv: list[str]) -> int:
    arguments = _parser().parse_intermixed_args(argv)
    folders = [path.expanduser() for path in arguments.folders if not path.is_file()]
    logs = [path for path in arguments.folders if path.is_file()] + arguments.logs
    if not folders and not logs:
        raise InputError("give the folder of a study or a run, or --logs FILE")
    if arguments.score_floor is not None and not (logs and math.isfinite(arguments.score_floor)):
        raise InputError("--score-floor takes a finite number, and needs --logs")
    if (len(folders) > 1 or arguments.arms) and not (arguments.table or arguments.out):
        raise InputError("with --arms or a second folder, give --table NAME or --out DIR")
    if arguments.table and (arguments.out or (folders and logs)):
        raise InputError("--table prints one table of runs or of logs, and writes no report")
    for_runs = arguments.curves, arguments.arms, arguments.modules, arguments.out
    if not folders and (any(for_runs) or arguments.target is not None):
        raise InputError("--curves, --target, --arms, --import and --out need a study or a run")
    for module in arguments.modules:
        trust(module)

    of_logs = analyse_logs(logs, arguments.score_floor) if logs else []
    if not folders:
        by_name = {table.name: table for table in of_logs}
        if not arguments.table:
            print("\n\n".join(f"{table.text()}\n{table.caption}" for table in of_logs))
        elif arguments.table in by_name:
            print(by_name[arguments.table].markdown())
        else:
            raise InputError(f"these logs give the tables: {', '.join(by_name)}")
    elif arguments.table and len(folders) == 1 and (folders[0] / "report.html").is_file():
        print(_written_table(folders[0], arguments.table), end="")
    else:
        _report_runs(folders, arguments, of_logs)
    return 0


def analyse_logs(paths: list[Path], score_floor: float | None) -> list[Table]:
    from beacon_rl.reports.partial_progress import logged_analysis
    from beacon_rl.runtime.traces import read_episodes

    return logged_analysis(read_episodes(paths), score_floor)


def _written_table(report: Path, name: str) -> str:
    """A table of any report that is already written, such as that of `detectors`."""
    files = {file.stem: file for file in sorted(report.glob("tables/*.md"))}
    if name not in files:
        raise InputError(f"no table is named {name!r}; there are: {', '.join(files)}")
    return files[name].read_text("utf-8")


def _report_runs(folders: list[Path], arguments: argparse.Namespace, of_logs: list[Table]) -> None:
    from beacon_rl.experiments.studies.report import cautions, read_findings, write_report

    freeze_imports()
    findings = read_findings(folders, arguments.arms, arguments.curves, arguments.target)
    if not arguments.table:
        print(write_report(findings, arguments.out or folders[0] / "report", of_logs))
        return
    if not (table := findings.table(arguments.table)).rows:
        raise InputError(f"these runs have nothing for the table {table.name!r}")
    for caution in cautions(findings):
        print(printable(caution), file=sys.stderr)
    print(table.markdown())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="beacon-rl report",
        description="Write the tables, figures and HTML page of a study, a sweep or a run to "
        "DIR/report, or measure partial progress in agent logs.",
    )
    parser.add_argument(
        "folders",
        metavar="DIR",
        type=Path,
        nargs="*",
        help="the folder of a study, a sweep or a run",
    )
    parser.add_argument("--out", type=Path, help="write the report here, and not in DIR/report")
    parser.add_argument(
        "--logs", type=Path, action="append", default=[], help="a log, or a folder of logs"
    )
    parser.add_argument(
        "--score-floor",
        type=float,
        help="in the logs, the score for doing nothing (default: each run's first score)",
    )
    add_import_option(parser)
    parser.add_argument(
        "--table",
        metavar="NAME",
        help="only print this table as Markdown, such as summary, final, steps or split",
    )
    parser.add_argument(
        "--arms", type=lambda text: text.split(","), default=[], help="show only these arms: A,B,C"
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
