"""The tables that compare a study's arms."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from beacon_rl.credit.steps import Floats
from beacon_rl.experiments.studies.results import (
    Results,
    by_setting,
    curve_source,
    differences,
    learning_keys,
    titles,
)
from beacon_rl.experiments.studies.tuning import ArmSearch
from beacon_rl.reports import stats
from beacon_rl.reports.page import Cell, Column, Table
from beacon_rl.train.config import typed_config

Row = dict[Column, Cell]
LABELS = ("setting", "arm", "seeds")  # the first columns of a table with a row for each cell
MOST_COLUMNS = 8  # a table of arms against more settings than this is turned on its side
CREDIT = {
    "credit/zero_share": ("steps with no advantage", "A step with no advantage gives no gradient."),
    "credit/utilisation": (
        "episodes with a positive step",
        "An episode with no step of positive advantage is never imitated.",
    ),
    "credit/tail_share": ("steps in tails", "A tail follows an episode's last true milestone."),
    "credit/correct_negative": (
        "correct actions pushed down",
        "An action is correct if the environment's expert might have taken it.",
    ),
}


def percent(name: str) -> Column:
    return Column(name, 0, percent=True)


def measured(name: str, measure: str) -> Column:
    return percent(name) if measure == "success" else Column(name)


def labels(result: Results) -> list[Cell]:
    return [result.cell.setting, result.cell.arm, result.count]


def condensed(table: Table, results: list[Results]) -> Table:
    """`table` for readers: with short names for the settings, and no constant column."""
    if table.columns and table.columns[0].name == "setting":
        names = titles(results, grid=False) | titles(results)
        table = replace(table, rows=[[names.get(str(r[0]), r[0]), *r[1:]] for r in table.rows])
    return table.condensed(("setting", "seeds"))


def summary(results: list[Results]) -> Table:
    """The main table: where each arm ends, and how fast it gets there."""
    rows = [_summary_row(arm, first, results) for arm, first in _with_first(results)]
    lengths = " or ".join(map(str, sorted({r.cell.iterations for r in results if r.trained})))
    caption = (
        f"Scores are on the evaluation tasks after {lengths or 0} iterations, as the interquartile "
        f"mean over seeds. The mean in training is over the learning curve. {curve_source(results)}"
    )
    if any(result.measure == "success" for result in results):
        caption += " Steps are the median over all seeds, counting those that never got there."
    compared = (first for _, first in _with_first(results) if first)
    if any((wait := _median_steps(first)) and wait.high == math.inf for first in compared):
        caption += f" {_unbounded(results)}"
    return _table("summary", rows, caption)


def details(results: list[Results], measure: str) -> Table:
    """`summary` for the settings that have this measure, with more columns."""
    results = [result for result in results if result.measure == measure]
    brief, rows = summary(results), []
    for (arm, first), cells in zip(_with_first(results), brief.rows, strict=True):
        row: Row = dict(zip(brief.columns, cells, strict=True))
        row[measured(f"lead over {results[0].cell.arm}", measure)] = _gap(arm, first)
        if measure == "success":
            row[Column(f"seeds at {100 * arm.target:g}%")] = int((arm.final >= arm.target).sum())
        if "lm" in arm.cell.config:
            tokens = _scores(arm.summaries, "generated_tokens") / 1000
            row[Column("thousand generated tokens", 0)] = stats.mean(tokens)
        rows.append(row)
    return _table(measure, rows, brief.caption)


def _summary_row(arm: Results, first: Results | None, results: list[Results]) -> Row:
    row, measure = _labelled(arm), arm.measure
    if before := [run["start"] for run in arm.summaries if run.get("start")]:
        row[measured(f"{measure} before training", measure)] = stats.iqm(_scores(before, measure))
    for split, runs in _evaluations(arm).items() if arm.seeds else ():
        name = f"{measure} on {split}" if split else f"final {measure}"
        row[measured(name, measure)] = stats.iqm(_scores(runs, measure))
    if arm.trained:
        row[measured(f"mean {measure} in training", measure)] = stats.mean(arm.through_training)
    if arm.trained and measure == "success":
        row[_steps_column(results)] = _median_steps(arm)
        ratio = Column(f"steps relative to {results[0].cell.arm}", infinite="never")
        row[ratio] = _step_ratio(arm, first)
    return row


def final(results: list[Results]) -> Table:
    """Arms against settings, with a column for each split of the evaluation."""
    names, rows = titles(results), dict[str, Row]()
    for r in (result for result in results if result.seeds):
        for split, runs in _evaluations(r).items():
            column = _score_column(", ".join(filter(None, [names[r.cell.setting], split])), r)
            rows.setdefault(r.cell.arm, {})[column] = stats.iqm(_scores(runs, r.measure))
    what = " or ".join(dict.fromkeys(result.measure for result in results))
    return _by_arm("final", rows, f"Final {what}, as the interquartile mean", results)


def gaps(results: list[Results]) -> Table:
    what = f"Each arm's final score less that of {results[0].cell.arm}, by interquartile means"
    return _across_settings("gaps", results, what, _gap)


def learning(results: list[Results]) -> Table:
    def height(arm: Results, _: Results | None) -> Cell:
        return stats.mean(arm.through_training) if arm.trained else None

    what = f"{curve_source(results)} This is their mean height"
    return _across_settings("learning", results, what, height)


def steps(results: list[Results]) -> Table:
    column = _steps_column(results)
    what = f"{curve_source(results)} {column.name.capitalize()} success, as the median"
    return _across_settings("steps", results, what, lambda arm, _: _median_steps(arm), column)


def ratios(results: list[Results]) -> Table:
    first = results[0].cell.arm
    what = (
        f"{curve_source(results)} {_unbounded(results)} Steps to "
        f"{100 * results[0].target:g}% success are divided by those of {first}, by medians"
    )
    return _across_settings("ratios", results, what, _step_ratio, Column("", infinite="never"))


def breakdowns(results: list[Results]) -> list[Table]:
    """For each split and each label of its tasks, the arms against that label's values."""
    found: dict[tuple[str, str, str], list[tuple[Results, list[dict[str, Any]]]]] = {}
    for result in results:
        for split, runs in _evaluations(result).items():
            for label in runs[0].get("by") or () if runs else ():
                parts = [run["by"][label] for run in runs]
                found.setdefault((split, label, result.measure), []).append((result, parts))
    return [_breakdown(*key, arms) for key, arms in found.items()]


def _breakdown(
    split: str, label: str, measure: str, arms: list[tuple[Results, list[dict[str, Any]]]]
) -> Table:
    parts = (item for _, runs in arms for run in runs for item in run.items())
    sizes = {value: part.get("tasks", f"{part['episodes']} episodes") for value, part in parts}
    rows = [
        labels(arm) + [stats.iqm(_scores((r[v] for r in runs if v in r), measure)) for v in sizes]
        for arm, runs in arms
    ]
    counts = ", ".join(f"{value} {size}" for value, size in sizes.items())
    caption = (
        f"Final {measure}{f' on {split}' * bool(split)} by {label}, as the interquartile mean over "
        f"seeds. Tasks a run: {counts}."
    )
    columns: list[str | Column] = [*LABELS, *(measured(value, measure) for value in sizes)]
    return Table.of(f"{split}-by-{label}".lstrip("-"), columns, rows, caption)


def settings(results: list[Results]) -> Table:
    """What sets each arm apart. Arms that separate commands added may differ in more than meant."""
    rows = []
    for arms in by_setting([result for result in results if result.seeds]).values():
        keys = [learning_keys(typed_config(arm.cell.config, arm.runs[0].schema)) for arm in arms]
        for arm, own in zip(arms, keys, strict=True) if len(arms) > 1 else ():
            changed = differences(own, keys if arm is arms[0] else keys[:1])
            rows.append([arm.cell.setting, arm.cell.arm, " ".join(changed)])
    caption = (
        "The keys in which the arms differ. Later arms list only their changes from the first."
    )
    return Table.of("settings", ["setting", "arm", "config"], rows, caption)


def tuning(searches: list[ArmSearch]) -> Table:
    rows = []
    for search in searches:
        chosen = search.chosen
        row = _labelled(chosen) | {Column("setting"): chosen.cell.env}
        row[Column("iterations")] = chosen.cell.iterations
        row |= {Column(key): str(value) for key, value in chosen.cell.point.items()}
        score = Column(f"mean {chosen.measure} in training", 1, chosen.measure == "success")
        row[score] = stats.mean(chosen.through_training)
        row[Column(f"{search.key} tried")] = " ".join(map(str, search.values))
        rows.append(row | {Column("verdict"): search.verdict})
    caption = (
        "The point that tuning chose for each arm: the highest mean in training, unless it is next "
        "to one that ruined the policy. It is inside if a lower and a higher value were tried."
    )
    return _table("tuning", rows, caption)


def credit(results: list[Results]) -> Table:
    trained = [result for result in results if result.trained]
    known = {key: CREDIT[key] for key in CREDIT if any(len(r.averages(key)) for r in trained)}
    rows = [labels(r) + [stats.mean(r.averages(key)) for key in known] for r in trained]
    columns: list[str | Column] = [*LABELS, *(percent(name) for name, _ in known.values())]
    caption = " ".join(["Means over training.", *(meaning for _, meaning in known.values())])
    return Table.of("credit", columns, rows, caption)


def missing(results: list[Results]) -> Table:
    rows = [(r.cell.setting, r.cell.arm, *item) for r in results for item in r.missing.items()]
    return Table.of("missing", ["setting", "arm", "seed", "cause"], rows)


def _with_first(results: list[Results]) -> Iterator[tuple[Results, Results | None]]:
    """Each cell, and the report's first arm on its setting if the two can be compared."""
    for arms in by_setting(results).values():
        first = next((arm for arm in arms if arm.cell.arm == results[0].cell.arm), None)
        for arm in arms:
            yield (
                arm,
                first if first and arm is not first and arm.measure == first.measure else None,
            )


def _gap(arm: Results, first: Results | None) -> stats.Estimate | None:
    if first is None:
        return None
    paired = arm.seeds == first.seeds  # a seed fixes the warm start and the tasks
    return stats.difference(arm.final, first.final, "iqm", paired=paired)


def _median_steps(arm: Results) -> stats.Estimate | None:
    counted = arm.trained and arm.measure == "success"
    return stats.median(arm.steps_to_target() / 1000) if counted else None


def _step_ratio(arm: Results, first: Results | None) -> stats.Estimate | None:
    if first is None or not arm.trained or (arm.source, arm.measure) != (first.source, "success"):
        return None
    own, theirs = arm.steps_to_target(), first.steps_to_target()
    paired = arm.seeds == first.seeds and len(own) == len(theirs)
    found = stats.wait_ratio(own, theirs, paired=paired)
    if found.low != 0:
        return found
    # The first arm's own interval reaches "never", so nothing bounds the ratio from below.
    return replace(found, low=math.nan) if found.high < math.inf else stats.Estimate(math.nan)


def _unbounded(results: list[Results]) -> str:
    return (
        f"A ratio, or its lower bound, is n/a where {results[0].cell.arm} itself never gets there "
        "on too many seeds."
    )


def _evaluations(result: Results) -> dict[str, list[dict[str, Any]]]:
    """Each run's final evaluation on each named split or, if there are none, its only one."""
    names = dict.fromkeys(name for run in result.summaries for name in run.get("splits") or ())
    splits = {name: [run["splits"][name] for run in result.summaries] for name in names}
    return splits or {"": result.summaries}


def _scores(runs: Iterable[dict[str, Any]], measure: str) -> Floats:
    return np.array([run.get(measure) for run in runs], dtype=float)


def _steps_column(results: list[Results]) -> Column:
    most = max((run[-1]["env_steps"] for r in results for run in r.metrics if run), default=0)
    name = f"thousand steps to {100 * results[0].target:g}%"
    return Column(name, digits=int(most < 20_000), infinite="never")


def _score_column(name: str, result: Results) -> Column:
    return percent(name) if result.measure == "success" else Column(f"{name} (return)")


def _labelled(result: Results) -> Row:
    return dict(zip(map(Column, LABELS), labels(result), strict=True))


def _across_settings(
    name: str,
    results: list[Results],
    what: str,
    value: Callable[[Results, Results | None], Cell],
    like: Column | None = None,
) -> Table:
    """Arms against settings. Columns are formatted `like` that one, or else as scores."""
    names, rows = titles(results), dict[str, Row]()
    for arm, first in _with_first(results):
        if (cell := value(arm, first)) is not None:
            title = names[arm.cell.setting]
            column = replace(like, name=title) if like else _score_column(title, arm)
            rows.setdefault(arm.cell.arm, {})[column] = cell
    return _by_arm(name, rows, what, results)


def _by_arm(name: str, rows: dict[str, Row], what: str, results: list[Results]) -> Table:
    counts = [len(result.seeds) for result in results]
    low, high = min(counts), max(counts)
    seeds = f"{low} seed{'s' * (low != 1)}" if low == high else f"{low} to {high} seeds"
    labelled: list[Row] = [{Column("arm"): arm, **row} for arm, row in rows.items()]
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    if len(columns) > max(len(rows), MOST_COLUMNS) and len({c.percent for c in columns}) == 1:
        labelled = [
            {Column("setting"): c.name, **{replace(c, name=arm): rows[arm].get(c) for arm in rows}}
            for c in columns
        ]
    return _table(name, labelled, f"{what} over {seeds}.")


def _table(name: str, rows: list[Row], caption: str) -> Table:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return Table.of(name, columns, (list(map(row.get, columns)) for row in rows), caption)
