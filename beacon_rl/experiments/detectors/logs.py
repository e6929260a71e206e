"""The benchmark on real logs, where the only truth is each run's outcome."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from random import Random

import numpy as np

from beacon_rl.errors import InputError
from beacon_rl.experiments.detectors import tables
from beacon_rl.experiments.detectors.config import DetectorsConfig
from beacon_rl.experiments.detectors.lineup import Contender
from beacon_rl.experiments.detectors.parts import counted
from beacon_rl.experiments.detectors.scoring import BenchmarkRun, ScoredRuns, Stops, score
from beacon_rl.experiments.detectors.tables import Measures, Results, measure, percent
from beacon_rl.experiments.detectors.tuning import budget_for, successes_needed
from beacon_rl.progress import Episode
from beacon_rl.reports.page import Cell, Page, Table
from beacon_rl.runtime.calibration.copies import Copies
from beacon_rl.runtime.detectors import steps_of
from beacon_rl.runtime.traces import read_episodes

SWEEP = (0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3)  # false-stop budgets
WARNED: Measures = {percent("successes warned"): lambda s: s.warned(s.runs.healthy)}
HALTS: Measures = {
    percent("successes stopped"): lambda s: s.stopped(s.runs.healthy),
    percent("failed steps saved"): lambda s: s.saved(s.runs.failed),
}
WITHOUT_OUTCOME: Measures = {
    percent("runs warned"): lambda s: s.warned(s.runs.unknown),
    percent("runs stopped"): lambda s: s.stopped(s.runs.unknown),
    percent("steps after the stop"): lambda s: s.saved(s.runs.unknown),
}


def read_corpora(
    config: DetectorsConfig, contenders: Sequence[Contender]
) -> list[tuple[str, ScoredRuns, int]]:
    """Each corpus's name, its runs, and the number of copies left out. A file of several runs with
    outcomes is a corpus. All other files make up one more."""

    def scored(episodes: Iterable[Episode], name: str) -> tuple[ScoredRuns, int]:
        copies = Copies()
        runs = (
            BenchmarkRun(each.task, each.success, steps_of(each, config.budget), len(each.steps))
            for each in counted(episodes, name)
            if not copies.is_copy(each)
        )
        return ScoredRuns(score(runs, contenders)), copies.count

    def other_runs() -> Iterator[Episode]:
        """Scores the corpora on the way, so that only one file's text is held at a time."""
        for file, group in groupby(read_episodes(config.logs), _file_of):
            episodes = list(group)
            if sum(episode.success is not None for episode in episodes) > 1:
                corpora.append((Path(file).name, *scored(episodes, Path(file).name)))
            else:
                yield from episodes

    corpora: list[tuple[str, ScoredRuns, int]] = []
    others, copies = scored(other_runs(), "single runs")
    if len(others.task):
        corpora.append(("other runs" if corpora else "all runs", others, copies))
    if not corpora:
        raise InputError(f"no runs were found in {', '.join(config.logs)}")
    return corpora


def _file_of(episode: Episode) -> str:
    return re.sub(r", line \d+(, item \d+)?$", "", episode.source)


def cross_validate(
    config: DetectorsConfig, runs: ScoredRuns, contenders: Sequence[Contender], rate: float
) -> dict[str, Stops]:
    """Each fold of tasks is judged with thresholds from the others. Empty if they are too few."""
    tasks = sorted(set(runs.task))
    Random(config.seed).shuffle(tasks)
    fold_of = {task: place % config.folds for place, task in enumerate(tasks)}
    folds = np.array([fold_of[task] for task in runs.task])
    tuned = {each.label: Stops(runs, each, np.empty(len(folds))) for each in contenders}
    for new in (folds == fold for fold in set(folds)):
        successes = list(runs.task[~new & runs.healthy])
        if not (budget := budget_for(successes, rate, config.confidence)):
            return {}
        for each in contenders:
            thresholds = runs.tune(each, budget, lambda s: s.spared()[runs.failed].sum(), ~new)
            tuned[each.label].step[new] = runs.stops(each, thresholds, new).step[new]
    return tuned


def report_logs(
    page: Page, config: DetectorsConfig, contenders: Sequence[Contender]
) -> list[Table]:
    """Score the logs and fill in the page. Returns each corpus's tables."""
    false_stops = config.false_stops or 0.05
    page.heading("Real logs")
    page.paragraph(
        "A log says only how a run ended. So a detector is scored on the successful runs that it "
        "warns, on those that it stops before their last call, and on the share of the failed "
        f"runs' steps that come after its stop. Tuned thresholds aim at {100 * false_stops:g}% of "
        f"successes stopped, and each of {config.folds} folds of tasks gets them from the others. "
        f"Rules that need a budget take it to be {config.budget} calls. Brackets hold 95% "
        "intervals, over tasks."
    )
    tunable, shown = [each for each in contenders if each.tune], []
    rates = sorted({false_stops, *SWEEP})
    as_shipped: dict[str, Results] = {}
    as_tuned: dict[str, Results] = {}
    for name, runs, copies in read_corpora(config, contenders):
        page.heading(name, 3)
        if copies:
            page.paragraph(f"Copies of other runs were left out: {copies}.")
        own = runs.own_stops(contenders)
        if not runs.unknown.all():
            counts = f"{runs.healthy.sum()} successful and {runs.failed.sum()} failed runs"
            caption, row = f"{name}: {counts}.", f"{name.partition('.jsonl')[0]}: {counts}"
            results = as_shipped[row] = measure(own, WARNED | HALTS)
            sweep = {r: tuned for r in rates if (tuned := cross_validate(config, runs, tunable, r))}
            if false_stops in sweep:
                as_tuned[row] = measure(sweep[false_stops], HALTS)
                renamed = {percent(f"tuned: {c.name}"): cells for c, cells in as_tuned[row].items()}
                results = results | renamed
            elif tunable:
                needed = successes_needed(false_stops, config.confidence)
                caption += f" Tuning needs {needed} successes outside each fold, from enough tasks."
            shown.append(tables.add_table(page, name, results, caption))
            if sweep and runs.failed.any():
                tables.add_curves(page, f"{name} curves", sweep, HALTS)
        if runs.unknown.any():
            caption = (
                f"{name}: {runs.unknown.sum()} runs with no recorded outcome, so a stop may be "
                "right or wrong, and nothing can be tuned on them."
            )
            results = measure(own, WITHOUT_OUTCOME)
            shown.append(tables.add_table(page, f"{name} no outcome", results, caption))
    if len(as_shipped) > 1:
        page.heading("The corpora side by side", 3)
        _by_corpus(page, "logs", as_shipped, "Each detector at its own threshold.")
        caption = f"Tuned on other tasks to stop {100 * false_stops:g}% of the successes."
        _by_corpus(page, "logs-tuned", as_tuned, caption)
    return shown


def _by_corpus(page: Page, name: str, corpora: dict[str, Results], caption: str) -> None:
    rows: list[list[Cell]] = []
    for corpus, results in corpora.items():
        for place, (column, cells) in enumerate(results.items()):
            rows.append(["" if place else corpus, column.name, *cells.values()])
    if rows:
        page.table(name, ["corpus", "measure", *map(percent, cells)], rows, caption)
