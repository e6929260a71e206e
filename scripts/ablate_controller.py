"""Take each part out of the stall controller in turn, and print what is lost, as Markdown.

    python scripts/ablate_controller.py --cases tests/stall_cases/*.gz --logs LOG...

The cases are the invented kinds of run in the tests, and any files of labelled cases. The logs are
real runs with outcomes. A part that changes no column has not earned its place.
"""

import argparse
import gzip
import json
import math
import runpy
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from beacon_rl.progress import Episode, Freshness, Step, Tracker
from beacon_rl.progress.freshness import NEWS
from beacon_rl.reports.page import Cell, Column, Table
from beacon_rl.reports.stats import proportion, ratio
from beacon_rl.runtime import Settings
from beacon_rl.runtime.replay import replay
from beacon_rl.runtime.rules import RULES, nothing_new
from beacon_rl.runtime.traces import read_episodes

KINDS = Path(__file__).resolve().parents[1] / "tests/runtime/controller/kinds.py"
WHOLE = "nothing"
LOOPING = ("repairagent", "openhands")  # the corpora whose agents often go in circles


class Outcome(NamedTuple):
    alarm: float
    halt: float
    saved: int


def ablations() -> Iterator[tuple[str, Settings, AbstractContextManager[Any]]]:
    usual = Settings()
    yield WHOLE, usual, nullcontext()
    for rule in RULES:
        yield f"the rule {rule.name}", usual.scaled({rule.name: math.inf}), nullcontext()
    for news in ("new_version", *NEWS):
        yield news.replace("_", " "), usual, patch.object(Freshness, news, lambda *_: False)
    yield "the window for trickles", usual, patch.object(nothing_new, "WINDOW", math.inf)
    yield "the reduced costs", usual, patch.multiple(nothing_new, HALF=1.0, TRYING_COST=1.0)


def play(episode: Episode) -> dict[str, Outcome]:
    """The run under each ablation. Its text is read only once."""
    readings = {id(event): Tracker().read(event) for event in episode.events}
    outcomes = {}
    with patch.object(Tracker, "read", lambda _, event: readings[id(event)]):
        for name, settings, change in ablations():
            with change:
                run = replay(episode, settings)
            alarm, halt = run.alarm_step or math.inf, run.halt_step or math.inf
            outcomes[name] = Outcome(alarm, halt, len(run.saved))
    return outcomes


def cases(files: list[Path]) -> Iterator[tuple[Episode, dict[str, Any]]]:
    kinds = runpy.run_path(str(KINDS))

    def episode(*kind: Any) -> Episode:
        return Episode("", "", None, tuple(map(Step, kinds["events_of"](*kind))))

    for kind in kinds["HEALTHY"].values():
        yield episode(kind), {}
    for kind in kinds["STALLED"].values():
        yield episode(kind), {"alarm_by": kinds["ALARM_BY"], "halt_by": kinds["HALT_BY"]}
    for kind, rounds in kinds["SLOW"].values():
        yield episode(kind, rounds), {"alarm_by": rounds, "halt_by": rounds}
    for path in files:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
            expectations = [json.loads(line)["expect"] for line in lines]
        yield from zip(read_episodes(path), expectations, strict=True)


def on_cases(files: list[Path]) -> Table:
    stalls, healthy = defaultdict(list), defaultdict(list)
    for episode, expect in cases(files):
        outcomes = play(episode)
        for name, (alarm, halt, _) in outcomes.items():
            if "halt_by" in expect:
                missed = alarm > expect["alarm_by"] or halt > expect["halt_by"]
                stalls[name].append((missed, halt > outcomes[WHOLE].halt))
            else:
                healthy[name].append(alarm < math.inf)
    columns = [
        "Without",
        f"Stalls missed, of {len(stalls[WHOLE])}",
        "Stalls halted later",
        f"Healthy runs alarmed, of {len(healthy[WHOLE])}",
    ]
    rows: list[list[Cell]] = [
        [name, *map(sum, zip(*stalls[name], strict=True)), sum(healthy[name])] for name in stalls
    ]
    return Table.of("Invented cases", columns, rows)


def on_logs(files: list[Path]) -> Table:
    good, failed = [], []
    for path in files:
        for episode in read_episodes(path):
            if episode.success:
                good.append(play(episode))
            elif episode.success is False and path.name.startswith(LOOPING):
                failed.append((episode, play(episode)))
    steps, tasks = [len(run.steps) for run, _ in failed], [run.task for run, _ in failed]
    rows: list[list[Cell]] = [
        [
            name,
            proportion(sum(run[name].alarm < math.inf for run in good), len(good)),
            proportion(sum(run[name].halt < math.inf for run in good), len(good)),
            ratio([run[name].saved for _, run in failed], steps, tasks),
        ]
        for name, *_ in ablations()
    ]
    titles = [f"Successful runs {what}, of {len(good)}" for what in ("alarmed", "halted")]
    titles.append(f"Steps saved, of {sum(steps):,} in failed runs")
    columns = [Column("Without"), *(Column(title, 1, percent=True) for title in titles)]
    return Table("Real runs", columns, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", type=Path, default=[])
    parser.add_argument("--logs", nargs="*", type=Path, default=[])
    args = parser.parse_args()
    print(on_cases(args.cases).markdown())
    if args.logs:
        print(f"\n{on_logs(args.logs).markdown()}")
