"""The report on real logs."""

from collections.abc import Sequence

from beacon_rl.experiments.detectors.config import Config
from beacon_rl.experiments.detectors.figures import add_legend, draw_line
from beacon_rl.experiments.detectors.lineup import Entry
from beacon_rl.experiments.detectors.logs import Corpus, read_corpora
from beacon_rl.experiments.detectors.tuning import successes_needed
from beacon_rl.reports.page import Cell, Column, Page, Table

SWEEP = (0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3)  # false-stop budgets
STOPPED, SAVED = "successes stopped", "failed steps saved"


def report_logs(page: Page, config: Config, entries: Sequence[Entry]) -> list[Table]:
    """Score the logs and fill in the page. Returns each corpus's tables."""
    corpora = read_corpora(config, entries)
    page.paragraph(
        "Logs do not say whether a run was stalled, only how it ended. So a detector is scored on "
        "the share of successful runs that it stops before their last call, and on the share of "
        "the failed runs' steps that come after its stop. Brackets hold 95% intervals, over tasks."
    )
    page.paragraph(
        f"Tuned thresholds aim at {100 * config.bound[0]:g}% of successes stopped. The tasks are "
        f"split into {config.folds} folds, and each fold is judged with thresholds from the "
        f"others. Rules that need a budget take it to be {config.budget} calls."
    )
    tables = []
    for corpus in corpora:
        page.heading(corpus.name)
        if corpus.copies:
            page.paragraph(f"Copies of other runs were left out: {corpus.copies}.")
        if corpus.count(None) < len(corpus.runs):
            tables.append(_with_outcomes(page, config, corpus, entries))
        if corpus.count(None):
            tables.append(_without_outcomes(page, corpus, entries))
    return tables


def _columns(*names: str) -> list[str | Column]:
    return ["detector", *(Column(name, 1, percent=True) for name in names)]


def _scores(corpus: Corpus, stops: Sequence[float] | None) -> list[Cell]:
    return (
        [None, None] if stops is None else [corpus.stopped(stops, True), corpus.saved(stops, False)]
    )


def _with_outcomes(page: Page, config: Config, corpus: Corpus, entries: Sequence[Entry]) -> Table:
    false_stops, confidence = config.bound
    rates = sorted(r for r in {false_stops, *SWEEP} if corpus.can_tune(r, config))
    tunable = [entry for entry in entries if entry.tune and false_stops in rates]
    sweeps = {e.name: {r: corpus.tuned_stops(e, r, config) for r in rates} for e in tunable}
    rows = []
    for entry in entries:
        own = None if entry.threshold is None else corpus.own_stops(entry)
        row = _scores(corpus, own) + _scores(corpus, sweeps.get(entry.name, {}).get(false_stops))
        if any(row):
            rows.append([entry.label, *(row if tunable else row[:2])])
    caption = (
        f"{corpus.name}: {corpus.count(True)} successful and {corpus.count(False)} failed runs."
    )
    names = [STOPPED, SAVED]
    if tunable:
        names += [f"tuned: {name}" for name in names]
    elif false_stops not in rates:
        needed = successes_needed(false_stops, confidence)
        caption += f" Tuning needs {needed} successes outside each fold, from enough tasks."
    table = page.table(corpus.name, _columns(*names), rows, caption)
    if tunable and corpus.count(False):
        _curves(page, corpus, [(entry.label, sweeps[entry.name]) for entry in tunable])
    return table


def _curves(page: Page, corpus: Corpus, sweeps: list[tuple[str, dict[float, list[float]]]]) -> None:
    name, rows = f"{corpus.name} curves", list[list[Cell]]()
    with page.figure(name, "Each detector's thresholds swept, across tasks.", (7.5, 4)) as figure:
        axes = figure.subplots()
        for place, (label, sweep) in enumerate(sweeps):
            stopped = [corpus.stopped(stops, True) for stops in sweep.values()]
            saved = [corpus.saved(stops, False) for stops in sweep.values()]
            draw_line(axes, place, label, [100 * share.value for share in stopped], saved)
            rows += [[label, *point] for point in zip(sweep, stopped, saved, strict=True)]
        axes.set(xlabel=f"{STOPPED} (%)", ylabel=f"{SAVED} (%)")
        add_legend(figure, len(sweeps))
    page.data(name, _columns("aim", STOPPED, SAVED), rows)


def _without_outcomes(page: Page, corpus: Corpus, entries: Sequence[Entry]) -> Table:
    rows: list[list[Cell]] = []
    for entry in entries:
        if entry.threshold is not None:
            stops = corpus.own_stops(entry)
            rows.append([entry.label, corpus.stopped(stops, None), corpus.saved(stops, None)])
    caption = (
        f"{corpus.name}: {corpus.count(None)} runs with no recorded outcome, so a stop may be "
        "right or wrong, and nothing can be tuned on them."
    )
    columns = _columns("runs stopped", "steps after the stop")
    return page.table(f"{corpus.name} no outcome", columns, rows, caption)
