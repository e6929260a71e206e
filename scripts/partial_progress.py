"""How many episodes make progress and still fail, where they stop, and who learns from them.

With no path, this trains GRPO and BEACON on synthetic tasks, which needs no download. Given the
folders of runs, sweeps or studies, or agent logs, it analyses those instead.
"""

import argparse
import math
import os
import sys
from pathlib import Path

from beacon_rl import cli
from beacon_rl.commands.report import analyse_logs
from beacon_rl.errors import InputError
from beacon_rl.experiments.studies import partial
from beacon_rl.experiments.studies.plan import MANIFEST, run_folders
from beacon_rl.experiments.studies.report import METHOD, cautions, read_findings
from beacon_rl.experiments.studies.results import arm_names
from beacon_rl.reports.page import Page, Table, printable

STUDY = Path("runs/partial_progress")
WORKERS = 4  # each one holds its own copy of torch in memory


def analyse(paths: list[Path], score_floor: float | None, out: Path) -> None:
    folders, logs = [path for path in paths if not is_log(path)], list(filter(is_log, paths))
    page = Page("Partial progress")
    said: list[Table | str] = []
    if folders:
        findings = read_findings(folders)
        if not (results := [result for result in findings.results if result.is_judged]):
            raise InputError("no run here has finished training with success known")
        warnings = list(cautions(findings))
        if left_out := [r for r in findings.results if r.measure != "success"]:
            warnings.append(f"{arm_names(left_out)} is left out: its success is unknown.")
        page.paragraph(METHOD)
        for warning in warnings:
            page.paragraph(warning, warning=True)
        said += partial.add_analysis(page, results, with_paper=True)
        said += [METHOD, *warnings]
    if logs:
        said += map(page.add, analyse_logs(logs, score_floor))
        said += [] if folders else [page.add(partial.paper_split())]
    for part in said:
        text = f"{printable(part.caption)}\n{part.text()}" if isinstance(part, Table) else None
        print(text or printable(str(part)), end="\n\n")
    print(f"report: {page.write(out)}")


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="*")
    parser.add_argument("--score-floor", type=float, help="in logs, the score for doing nothing")
    parser.add_argument(
        "--out", type=Path, default=Path("runs/partial_progress_report"), help="the page's folder"
    )
    parser.add_argument(
        "--workers", type=int, help=f"the most runs to train at once (default: up to {WORKERS})"
    )
    arguments = parser.parse_intermixed_args(argv)
    paths, floor = arguments.paths, arguments.score_floor
    if floor is not None and not (math.isfinite(floor) and any(map(is_log, paths))):
        parser.error("--score-floor takes a finite number, and needs a log")
    if arguments.workers is not None and (paths or arguments.workers < 1):
        parser.error("--workers takes 1 or more, and is only for training")
    workers = f"hydra.launcher.n_jobs={arguments.workers or min(WORKERS, os.cpu_count() or 1)}"
    if not paths and (failed := cli.main(["study", STUDY.name, "--no-report", workers])):
        return failed
    try:
        analyse(paths or [STUDY], floor, arguments.out)
    except (InputError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    return 0


def is_log(path: Path) -> bool:
    return not ((path / MANIFEST).exists() or run_folders(path))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
