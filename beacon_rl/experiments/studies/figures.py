"""The figures that a study's logs give."""

import itertools
import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from beacon_rl.experiments.studies.results import Results, Value, curve_source, grouped, titles
from beacon_rl.reports import stats
from beacon_rl.reports.page import Cell, Page, Table
from beacon_rl.reports.plotting import COLOURS

COLUMNS = 3
STYLES = ("-", "--", ":")


def panels(
    page: Page,
    name: str,
    caption: str,
    shown: Mapping[str, Value],
    x: str,
    y: str,
    height: float = 2,
) -> Iterator[tuple[Any, Value]]:
    """Yield an axes for each title in `shown`, with what is to be drawn there. Once all are drawn,
    the figure gets a legend and joins the page."""
    columns = 2 if len(shown) == 4 else min(COLUMNS, len(shown))
    rows = math.ceil(len(shown) / columns)
    with page.figure(name, caption, size=(6.75, 0.9 + height * rows)) as figure:
        legend: dict[str, Any] = {}
        for index, (title, content) in enumerate(shown.items()):
            axes = figure.add_subplot(rows, columns, index + 1)
            axes.set_title(textwrap.fill(title, 90 // columns), fontsize=8.5)
            axes.set(xlabel=x, ylabel="" if index % columns else y)
            yield axes, content
            handles, labels = axes.get_legend_handles_labels()
            legend |= dict(zip(labels, handles, strict=True))
        if legend:
            figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=4)


def by_title(results: list[Results]) -> dict[str, list[Results]]:
    names = titles(results)
    return grouped((names[result.cell.setting], result) for result in results)


def line_styles(arms: Iterable[str]) -> dict[str, dict[str, str]]:
    """Each arm keeps its look in every panel."""
    looks = itertools.cycle(itertools.product(STYLES, COLOURS))
    pairs = zip(dict.fromkeys(arms), looks, strict=False)
    return {
        arm: {"label": arm, "color": colour, "linestyle": line} for arm, (line, colour) in pairs
    }


def draw_band(axes: Any, x: Any, value: Any, low: Any, high: Any, style: dict[str, str]) -> None:
    axes.plot(x, value, **style)
    axes.fill_between(x, low, high, color=style["color"], alpha=0.12, lw=0)


def learning_curves(page: Page, results: list[Results]) -> None:
    """The figure, and its points as curves.csv."""
    styles = line_styles(result.cell.arm for result in results)
    caption = f"{curve_source(results)} Lines are interquartile means over seeds, with 95% bands."
    points: list[list[Cell]] = []
    for axes, group in panels(page, "curves", caption, by_title(results), "thousand steps", ""):
        scale, unit = _unit(group[0])
        for result in group:
            cell, known = result.cell, np.flatnonzero(~np.isnan(result.learning).all(axis=0))
            if not len(known):
                continue
            steps = result.curves("env_steps")[:, known].mean(axis=0)
            band = stats.band(scale * result.learning[:, known], "iqm")
            marks = {"marker": "o", "linestyle": ""} if result.is_sparse else {}
            draw_band(axes, steps / 1000, *band, styles[cell.arm] | marks)
            for point in zip((known + 1).tolist(), steps, *band, strict=True):
                points.append([cell.setting, cell.arm, unit, *point])
        axes.set(ylabel=unit, ylim=(-2, 102) if group[0].measure == "success" else (None, None))
    columns = ["setting", "arm", "measure", "iteration", "env_steps", "value", "low", "high"]
    page.save(Table.of("curves", columns, points))


def curve_logs(results: list[Results]) -> str:
    """Every run's own log, as the text of one CSV file."""
    logs: list[dict[str, Any]] = [
        {"setting": result.cell.setting, "arm": result.cell.arm, "seed": seed} | row
        for result in results
        for seed, rows in zip(result.seeds, result.metrics, strict=True)
        for row in rows
    ]
    return Table.from_rows("", logs).csv()


def final_scores(page: Page, results: list[Results]) -> None:
    styles = line_styles(result.cell.arm for result in results)
    arms, height = list(styles), 0.5 + 0.18 * len(styles)
    caption = "The final evaluation: each seed, and the interquartile mean with its interval."
    for axes, group in panels(page, "final", caption, by_title(results), "", "", height):
        scale, unit = _unit(group[0])
        for result in group:
            row, estimate = arms.index(result.cell.arm), stats.iqm(scale * result.final)
            colour, bounds = styles[result.cell.arm]["color"], [estimate.low, estimate.high]
            axes.plot(bounds, [row, row], lw=6, solid_capstyle="butt", alpha=0.35, color=colour)
            axes.plot(scale * result.final, [row] * len(result.seeds), ".", ms=3, color=colour)
            axes.plot(estimate.value, row, "|", ms=9, color="black")
        leftmost = axes.get_subplotspec().is_first_col()
        axes.set_yticks(range(len(arms)), arms if leftmost else [""] * len(arms))
        axes.set(xlabel=unit, ylim=(len(arms) - 0.5, -0.5))
        if group[0].measure == "success":
            axes.set_xlim(-4, 104)


def _unit(result: Results) -> tuple[int, str]:
    return (100, "success (%)") if result.measure == "success" else (1, "return")
