"""What `beacon-rl scan` finds with default settings, as Markdown: a row for each corpus.

Usage: python scripts/scan_table.py LOG... (one corpus a file)
"""

import argparse
from pathlib import Path

from tabulate import tabulate

from beacon_rl.reports.scan_summary import Summary, Totals
from beacon_rl.reports.stats import proportion, ratio
from beacon_rl.runtime import Cause
from beacon_rl.runtime.replay import replay
from beacon_rl.runtime.traces import read_episodes


def share_of_runs(hits: int, total: int) -> str:
    return proportion(hits, total).format(1, percent=True)


def share_of_steps(runs: list[Totals], parts: list[int]) -> str:
    if not any(parts):  # a bootstrap would claim certainty
        return "0"
    wholes, tasks = [run.whole.steps for run in runs], [run.task for run in runs]
    return ratio(parts, wholes, tasks).format(1, percent=True)


def rows(path: Path) -> tuple[dict[str, object], dict[str, object]]:
    summary = Summary()
    for episode in read_episodes(path):
        summary.add(replay(episode))
    name, runs = path.name.partition(".")[0], summary.runs
    good = [run for run in runs if run.success]
    failed = [run for run in runs if run.success is False]
    stalls = {
        "Corpus": name,
        "Runs": len(runs),
        "Stalled runs, %": share_of_runs(summary.causes.total(), len(runs)),
        "Wasted steps, %": share_of_steps(runs, [run.wasted.steps for run in runs]),
        **{cause.replace("_", " ").capitalize(): summary.causes[cause] for cause in Cause},
    }
    halts = {
        "Corpus": name,
        "Successful runs": len(good),
        "Halted early, %": share_of_runs(sum(run.cut_short for run in good), len(good)),
        "Failed runs": len(failed),
        "Their steps saved, %": share_of_steps(failed, [run.saved.steps for run in failed]),
    }
    return stalls, halts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    for table in zip(*map(rows, parser.parse_args().logs), strict=True):
        alignment = ["left", *["right"] * (len(table[0]) - 1)]
        print(
            tabulate(table, "keys", "pipe", colalign=alignment, disable_numparse=True), end="\n\n"
        )
