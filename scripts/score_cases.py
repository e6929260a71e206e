"""Score the default controller and the loop rules on files of labelled stall cases.

    python scripts/score_cases.py tests/stall_cases/*.jsonl.gz

A case is a run in our JSONL format, with `expect`. A `healthy` one must draw nothing above a
notice. A `stalled` one must draw an alarm by call `alarm_by` and a halt by call `halt_by`. A rival
has only a stop, which may come as late as `halt_by`. The controller's misses go to standard error.
"""

import argparse
import gzip
import json
import math
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from beacon_rl.experiments.detectors.config import load_config
from beacon_rl.experiments.detectors.lineup import lineup
from beacon_rl.reports.page import Cell, Column, Table
from beacon_rl.reports.stats import proportion
from beacon_rl.runtime.detectors import steps_of
from beacon_rl.runtime.traces import read_episodes

ROOT = Path(__file__).resolve().parents[1]
RIVALS = "detector=[same_call,fingerprint,openhands,gemini]"
FIRST = "controller, first score"
COLUMNS = [
    Column("cases"),
    Column("detector"),
    Column("right", 0),
    *(Column(name, 0, percent=True) for name in ("all", "stalled", "healthy")),
]


def read_expectations(path: Path) -> list[dict[str, Any]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
        return [json.loads(line)["expect"] for line in lines]


def is_right(expect: Mapping[str, Any], alarm: float | None, halt: float | None) -> bool:
    if expect["verdict"] == "healthy":
        return alarm is None
    return bool(alarm and halt and alarm <= expect["alarm_by"] and halt <= expect["halt_by"])


def scan(path: Path, commit: str | None) -> list[dict[str, Any]]:
    """What `beacon-rl scan` says, in this checkout or at one of its commits."""
    with tempfile.TemporaryDirectory() as old:
        if commit:
            archive = subprocess.check_output(["git", "archive", commit, "beacon_rl"], cwd=ROOT)
            subprocess.run(["tar", "-x"], input=archive, cwd=old, check=True)
        command = [sys.executable, "-m", "beacon_rl", "scan", "--json", str(path.resolve())]
        printed = subprocess.check_output(command, cwd=old if commit else ROOT)
    return [json.loads(line) for line in printed.splitlines()]


def judge_controller(path: Path, commit: str | None) -> Iterator[bool]:
    for expect, row in zip(read_expectations(path), scan(path, commit), strict=True):
        alarm, halt = row["alarm_step"], row["halt_step"]
        if not (right := is_right(expect, alarm, halt)):
            found = f"alarm at {alarm}, halt at {halt}"
            print(f"{commit or 'now'}: {row['id']}: {found}; wanted {expect}", file=sys.stderr)
        yield right


def judge_rivals(path: Path) -> Iterator[tuple[str, list[bool]]]:
    config, expectations = load_config([RIVALS]), read_expectations(path)
    runs = [steps_of(episode, config.budget) for episode in read_episodes(path)]
    for entry in lineup(config.detector, "logs"):
        stops = [entry.stop(entry.trace(steps, sys.maxsize), {}) for steps in runs]
        right = [
            math.isinf(stop) if expect["verdict"] == "healthy" else stop <= expect["halt_by"]
            for expect, stop in zip(expectations, stops, strict=True)
        ]
        yield entry.label, right


def scores(paths: list[Path], right: list[bool]) -> list[Cell]:
    kinds = [expect["verdict"] for path in paths for expect in read_expectations(path)]
    groups = [
        [hit for hit, kind in zip(right, kinds, strict=True) if kind in wanted]
        for wanted in (["stalled", "healthy"], ["stalled"], ["healthy"])
    ]
    return [f"{sum(right)} of {len(right)}", *(proportion(sum(g), len(g)) for g in groups)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument(
        "--first", nargs="+", metavar="COMMIT", help="for each file, the commit that it first met"
    )
    parser.add_argument("--rivals", action="store_true", help="also score the loop rules")
    args = parser.parse_args()
    if args.first and len(args.first) != len(args.files):
        parser.error("--first needs one commit for each file")
    rows: list[list[Cell]] = []
    pooled: dict[str, list[bool]] = defaultdict(list)
    for number, path in enumerate(args.files):
        if args.first:
            right = list(judge_controller(path, args.first[number]))
            rows.append([path.name.split(".")[0], FIRST, *scores([path], right)])
            pooled[FIRST] += right
        pooled["controller, now"] += judge_controller(path, None)
        for label, right in judge_rivals(path) if args.rivals else ():
            pooled[label] += right
    rows += [["all", label, *scores(args.files, right)] for label, right in pooled.items()]
    print(Table("Stall cases", COLUMNS, rows).markdown())


if __name__ == "__main__":
    main()
