"""The tables that compare a study's arms."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from beacon_rl.experiments.studies.results import (
    Results,
    by_setting,
    curve_source,
    differences,
    grouped,
    learning_keys,
    titles,
)
from beacon_rl.experiments.studies.tuning import ArmSearch
from beacon_rl.reports import stats
from beacon_rl.reports.page import Cell, Column, Row, Table
from beacon_rl.train.config import typed_config

MOST_COLUMNS = 8  # a table of arms against more settings than this is turned on its side
_UNBOUNDED = (
    "A ratio, or its lower bound, is n/a where {} itself never gets there on too many seeds."
)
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


def labels(result: Results) -> Row:
    """The first columns of a table with a row for each cell."""
    return {"setting": result.cell.setting, "arm": result.cell.arm, "seeds": result.count}


def condensed(table: Table, results: list[Results]) -> Table:
    """`table` for readers: with short names for the settings, and no constant column."""
    if table.columns and table.columns[0].name == "setting":
        names = titles(results, grid=False) | titles(results)
        table = replace(table, rows=[[names.get(str(r[0]), r[0]), *r[1:]] for r in table.rows])
    return table.condensed(("setting", "seeds"))


def summary(results: list[Results], detailed: str | None = None) -> Table:
    """The main table: where each arm ends, and how fast it gets there. If `detailed` names a
    measure, it has only the settings with that measure, and more columns."""
    results = [result for result in results if detailed in (None, result.measure)]
    rows = [
        _summary_row(arm, first, results, bool(detailed)) for arm, first in _with_first(results)
    ]
    lengths = " or ".join(map(str, sorted({r.cell.iterations for r in results if r.trained})))
    caption = (
        f"Scores are on the evaluation tasks after {lengths or 0} iterations, as the interquartile "
        f"mean over seeds. The mean in training is over the learning curve. {curve_source(results)}"
    )
    if any(result.measure == "success" for result in results):
        caption += " Steps are the median over all seeds, counting those that never got there."
    compared = (first for _, first in _with_first(results) if first)
    if any((wait := _median_steps(first)) and wait.high == math.inf for first in compared):
        caption += " " + _UNBOUNDED.format(results[0].cell.arm)
    return Table.from_rows(detailed or "summary", rows, caption)


def _summary_row(arm: Results, first: Results | None, results: list[Results], more: bool) -> Row:
    row, measure, first_name = labels(arm), arm.measure, results[0].cell.arm
    if before := [run["start"] for run in arm.summaries if run.get("start")]:
        row[measured(f"{measure} before training", measure)] = _iqm(before, measure)
    for split, runs in _evaluations(arm).items():
        name = f"{measure} on {split}" if split else f"final {measure}"
        row[measured(name, measure)] = _iqm(runs, measure)
    if arm.trained:
        row[measured(f"mean {measure} in training", measure)] = stats.mean(arm.through_training)
    if arm.is_judged:
        row[_steps_column(results)] = _median_steps(arm)
        row[Column(f"steps relative to {first_name}", infinite="never")] = _step_ratio(arm, first)
    if more:
        row[measured(f"lead over {first_name}", measure)] = _gap(arm, first)
    if more and measure == "success":
        row[f"seeds at {100 * arm.target:g}%"] = int((arm.final >= arm.target).sum())
    if more and "lm" in arm.cell.config:
        tokens = np.array([run.get("generated_tokens") for run in arm.summaries], dtype=float)
        row[Column("thousand generated tokens", 0)] = stats.mean(tokens / 1000)
    return row


def final(results: list[Results]) -> Table:
    names = titles(results)
    cells = (
        (arm, _score_column(arm, names[arm.cell.setting], split), _iqm(runs, arm.measure))
        for arm in results
        for split, runs in _evaluations(arm).items()
    )
    what = " or ".join(dict.fromkeys(result.measure for result in results))
    return _by_arm("final", cells, f"Final {what}, as the interquartile mean", results)


def gaps(results: list[Results]) -> Table:
    names = titles(results)
    cells = (
        (arm, _score_column(arm, names[arm.cell.setting]), _gap(arm, first))
        for arm, first in _with_first(results)
    )
    what = f"Each arm's final score less that of {results[0].cell.arm}, by interquartile means"
    return _by_arm("gaps", cells, what, results)


def steps(results: list[Results]) -> Table:
    names, column = titles(results), _steps_column(results)
    cells = ((r, replace(column, name=names[r.cell.setting]), _median_steps(r)) for r in results)
    what = f"{curve_source(results)} {column.name.capitalize()} success, as the median"
    return _by_arm("steps", cells, what, results)


def ratios(results: list[Results]) -> Table:
    names, first_name = titles(results), results[0].cell.arm
    cells = (
        (arm, Column(names[arm.cell.setting], infinite="never"), _step_ratio(arm, first))
        for arm, first in _with_first(results)
    )
    what = (
        f"{curve_source(results)} {_UNBOUNDED.format(first_name)} Steps to "
        f"{100 * results[0].target:g}% success are divided by those of {first_name}, by medians"
    )
    return _by_arm("ratios", cells, what, results)


def breakdowns(results: list[Results]) -> Iterator[Table]:
    """For each split and each label of its tasks, the arms against that label's values."""
    found = grouped(
        ((split, label, arm.measure), (arm, [run["by"][label] for run in runs]))
        for arm in results
        for split, runs in _evaluations(arm).items()
        for label in runs[0].get("by") or ()
    )
    for (split, label, measure), arms in found.items():
        parts = (item for _, runs in arms for run in runs for item in run.items())
        sizes = {value: part.get("tasks", f"{part['episodes']} episodes") for value, part in parts}
        rows = [
            labels(arm)
            | {measured(v, measure): _iqm([r[v] for r in runs if v in r], measure) for v in sizes}
            for arm, runs in arms
        ]
        counts = ", ".join(f"{value} {size}" for value, size in sizes.items())
        caption = (
            f"Final {measure}{f' on {split}' * bool(split)} by {label}, as the interquartile mean "
            f"over seeds. Tasks a run: {counts}."
        )
        yield Table.from_rows(f"{split}-by-{label}".lstrip("-"), rows, caption)


def settings(results: list[Results]) -> Table:
    """What sets each arm apart. Arms that separate commands added may differ in more than meant."""
    rows = []
    for arms in by_setting(result for result in results if result.seeds).values():
        keys = [learning_keys(typed_config(arm.cell.config, arm.runs[0].schema)) for arm in arms]
        for arm, own in zip(arms, keys, strict=True) if len(arms) > 1 else ():
            changed = differences(own, keys if arm is arms[0] else keys[:1])
            rows.append([arm.cell.setting, arm.cell.arm, " ".join(changed)])
    caption = (
        "The keys in which the arms differ. Later arms list only their changes from the first."
    )
    return Table.of("settings", ["setting", "arm", "config"], rows, caption)


def tuning(searches: list[ArmSearch]) -> Table:
    rows: list[Row] = []
    for search in searches:
        chosen = search.chosen
        row = labels(chosen)
        row |= {"setting": chosen.cell.env, "iterations": chosen.cell.iterations}
        row |= {key: str(value) for key, value in chosen.cell.point.items()}
        score = Column(f"mean {chosen.measure} in training", 1, chosen.measure == "success")
        row[score] = stats.mean(chosen.through_training)
        row[f"{search.key} tried"] = " ".join(map(str, search.values))
        row["verdict"] = search.verdict
        rows.append(row)
    caption = (
        "The point that tuning chose for each arm: the highest mean in training, unless it is next "
        "to one that ruined the policy. It is inside if a lower and a higher value were tried."
    )
    return Table.from_rows("tuning", rows, caption)


def credit(results: list[Results]) -> Table:
    trained = [result for result in results if result.trained]
    known = {key: CREDIT[key] for key in CREDIT if any(len(r.averages(key)) for r in trained)}
    rows = [
        labels(r) | {percent(name): stats.mean(r.averages(key)) for key, (name, _) in known.items()}
        for r in trained
    ]
    caption = " ".join(["Means over training.", *(meaning for _, meaning in known.values())])
    return Table.from_rows("credit", rows, caption)


def missing(results: list[Results]) -> Table:
    rows = [(r.cell.setting, r.cell.arm, *item) for r in results for item in r.missing.items()]
    return Table.of("missing", ["setting", "arm", "seed", "cause"], rows)


def _with_first(results: list[Results]) -> Iterator[tuple[Results, Results | None]]:
    """Each cell, and the report's first arm on its setting if the two can be compared."""
    firsts = {(r.cell.setting, r.measure): r for r in results if r.cell.arm == results[0].cell.arm}
    for arm in results:
        first = firsts.get((arm.cell.setting, arm.measure))
        yield arm, None if first is arm else first


def _gap(arm: Results, first: Results | None) -> stats.Estimate | None:
    if first is None:
        return None
    paired = arm.seeds == first.seeds  # a seed fixes the warm start and the tasks
    return stats.difference(arm.final, first.final, "iqm", paired=paired)


def _median_steps(arm: Results) -> stats.Estimate | None:
    return stats.median(arm.steps_to_target() / 1000) if arm.is_judged else None


def _step_ratio(arm: Results, first: Results | None) -> stats.Estimate | None:
    if first is None or not arm.is_judged or arm.source != first.source:
        return None
    own, theirs = arm.steps_to_target(), first.steps_to_target()
    paired = arm.seeds == first.seeds and len(own) == len(theirs)
    found = stats.wait_ratio(own, theirs, paired=paired)
    if found.low != 0:
        return found
    # The first arm's own interval reaches "never", so nothing bounds the ratio from below.
    return replace(found, low=math.nan) if found.high < math.inf else stats.Estimate(math.nan)


def _evaluations(result: Results) -> dict[str, list[dict[str, Any]]]:
    """Each run's final evaluation on each named split or, if there are none, its only one."""
    names = dict.fromkeys(name for run in result.summaries for name in run.get("splits") or ())
    splits = {name: [run["splits"][name] for run in result.summaries] for name in names}
    return splits or ({"": result.summaries} if result.seeds else {})


def _iqm(runs: list[dict[str, Any]], measure: str) -> stats.Estimate:
    return stats.iqm(np.array([run.get(measure) for run in runs], dtype=float))


def _steps_column(results: list[Results]) -> Column:
    most = max((run[-1]["env_steps"] for r in results for run in r.metrics if run), default=0)
    name = f"thousand steps to {100 * results[0].target:g}%"
    return Column(name, digits=int(most < 20_000), infinite="never")


def _score_column(arm: Results, setting: str, split: str = "") -> Column:
    name = f"{setting}, {split}" if split else setting
    return percent(name) if arm.measure == "success" else Column(f"{name} (return)")


def _by_arm(
    name: str,
    cells: Iterable[tuple[Results, Column, stats.Estimate | None]],
    what: str,
    results: list[Results],
) -> Table:
    """Arms against settings. Each of `cells` has its arm and its column."""
    found = grouped((arm.cell.arm, (column, value)) for arm, column, value in cells if value)
    arms = {arm: dict(pairs) for arm, pairs in found.items()}
    rows: list[dict[Any, Cell]] = [{"arm": arm, **row} for arm, row in arms.items()]
    columns = list(dict.fromkeys(column for row in arms.values() for column in row))
    if len(columns) > max(len(arms), MOST_COLUMNS) and len({c.percent for c in columns}) == 1:
        rows = [
            {"setting": c.name, **{replace(c, name=arm): arms[arm].get(c) for arm in arms}}
            for c in columns
        ]
    counts = [len(result.seeds) for result in results]
    low, high = min(counts), max(counts)
    seeds = f"{low} seed{'s' * (low != 1)}" if low == high else f"{low} to {high} seeds"
    return Table.from_rows(name, rows, f"{what} over {seeds}.")
