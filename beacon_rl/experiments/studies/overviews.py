"""Compact tables, with one estimate for each arm and setting, and each table by its name."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from beacon_rl.errors import InputError
from beacon_rl.experiments.studies import tables
from beacon_rl.experiments.studies.results import Results, by_setting, curve_source
from beacon_rl.experiments.studies.titles import titles
from beacon_rl.reports import stats
from beacon_rl.reports.page import Cell, Column, Table

Entry = tuple[Results, Column, Cell]  # an arm, the column that it belongs under, and the value


def final(results: list[Results]) -> Table:
    """Arms against settings, with a column for each split of the evaluation."""
    names, entries = titles(results), []
    for r in results:
        for split, runs in tables.evaluations(r).items() if r.seeds else ():
            name = ", ".join(filter(None, [names[r.cell.setting], split]))
            entries.append((r, _column(name, r), stats.iqm(tables.scores(runs, r.measure))))
    what = " or ".join(dict.fromkeys(result.measure for result in results))
    return _pivot("final", entries, f"Final {what}, as the interquartile mean")


def headline(results: list[Results]) -> Table:
    """`final`, with the arms across."""
    table = final(results)
    shown = zip(table.columns[1:], list(zip(*table.shown, strict=True))[1:], strict=True)
    rows = [[column.title, *cells] for column, cells in shown]
    return Table.of("headline", ["", *(str(row[0]) for row in table.rows)], rows, table.caption)


def gaps(results: list[Results]) -> Table:
    names = titles(results)
    entries = [
        (arm, _column(names[setting], arm), tables.gap(arm, arms[0]))
        for setting, arms in by_setting(results).items()
        for arm in arms[1:]
    ]
    what = f"Each arm's final score less that of {results[0].cell.arm}, by interquartile means"
    return _pivot("gaps", entries, what)


def steps(results: list[Results]) -> Table:
    names, column = titles(results), tables.steps_column(results)
    entries: list[Entry] = [
        (r, replace(column, name=names[r.cell.setting]), tables.median_steps(r))
        for r in results
        if r.measure == "success" and r.trained
    ]
    table = _pivot("steps", entries, f"{column.name.capitalize()} success, as the median")
    return replace(table, caption=f"{table.caption} {curve_source(results)}")


def ratios(results: list[Results]) -> Table:
    names = titles(results)
    entries: list[Entry] = [
        (arm, replace(tables.STEP_RATIO, name=names[setting]), tables.step_ratio(arm, arms[0]))
        for setting, arms in by_setting(results).items()
        for arm in arms[1:]
        if arm.measure == "success" and arm.trained
    ]
    what = f"Each arm's steps to {100 * results[0].target:g}% success divided by those of "
    table = _pivot("ratios", entries, f"{what}{results[0].cell.arm}, by medians")
    unknown = any(isinstance(x, stats.Estimate) and math.isnan(x.value) for *_, x in entries)
    note = f" Where {results[0].cell.arm} itself never gets there, the ratio is n/a." * unknown
    return replace(table, caption=f"{table.caption} {curve_source(results)}{note}")


def learning(results: list[Results]) -> Table:
    names = titles(results)
    entries: list[Entry] = [
        (r, _column(names[r.cell.setting], r), stats.mean(r.through_training))
        for r in results
        if r.trained
    ]
    table = _pivot("learning", entries, "The mean height of the learning curve, as the mean")
    return replace(table, caption=f"{table.caption} {curve_source(results)}")


def _column(name: str, result: Results) -> Column:
    return tables.percent(name) if result.measure == "success" else Column(f"{name} (return)")


def _pivot(name: str, entries: Iterable[Entry], what: str) -> Table:
    rows: dict[str, dict[Column, Cell]] = {}
    columns: dict[Column, None] = {}
    used = []
    for result, column, cell in entries:
        rows.setdefault(result.cell.arm, {})[column] = cell
        columns[column] = None
        used.append(result)
    return Table.of(
        name,
        ["arm", *columns],
        [[arm, *map(cells.get, columns)] for arm, cells in rows.items()],
        f"{what} over {_seeds(used)}, with 95% bootstrap intervals.",
    )


def _seeds(results: list[Results]) -> str:
    counts = [len(result.seeds) for result in results] or [0]
    low, high = min(counts), max(counts)
    return f"{low} seed{'s' * (low != 1)}" if low == high else f"{low} to {high} seeds"


OVERVIEWS = (final, headline, gaps, steps, ratios, learning)


def named_table(name: str, results: list[Results], tune: str | None) -> Table:
    """A table for publishing: with readable settings, and no constant column."""
    trained = [result for result in results if result.trained]
    judged = [result for result in trained if result.measure == "success"]
    makers: dict[str, Callable[[], Table]] = {
        **{make.__name__: partial(make, results) for make in OVERVIEWS},
        **{r.measure: partial(tables.outcomes, results, r.measure) for r in results},
        "split": partial(tables.outcome_split, judged),
        "partial": partial(tables.partial_share, judged),
        "credit": partial(tables.credit_quality, trained),
        "paper-split": tables.paper_split,
        **({"tuning": partial(tables.tuning, results, tune)} if tune else {}),
    }
    if name in makers:
        return _condensed(makers[name](), results)
    breakdowns = {table.name: table for table in tables.breakdowns(results)}
    if name not in breakdowns:
        raise InputError(
            f"no table is named {name!r}; there are: {', '.join([*makers, *breakdowns])}"
        )
    return _condensed(breakdowns[name], results)


def _condensed(table: Table, results: list[Results]) -> Table:
    if tuple(column.name for column in table.columns[:3]) != tables.LEAD or not table.rows:
        return table
    names = titles(results, grid=False) | titles(results)
    rows = [[names[str(row[0])], *row[1:]] for row in table.rows]
    constant = [i for i in (0, 2) if len({row[i] for row in rows}) == 1]
    said = ", ".join(f"{rows[0][i]}{' seeds' * (i == 2)}" for i in constant)
    kept = [i for i in range(len(table.columns)) if i not in constant]
    return Table(
        table.name,
        [table.columns[i] for i in kept],
        [[row[i] for i in kept] for row in rows],
        f"{said}. {table.caption}" if said else table.caption,
    )
