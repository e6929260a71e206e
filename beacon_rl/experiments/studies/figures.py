"""The figures that a study's logs give."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from beacon_rl.experiments.studies.results import Results, by_setting
from beacon_rl.experiments.studies.tables import PAPER_BAND, SHARES
from beacon_rl.reports import stats
from beacon_rl.reports.page import Page
from beacon_rl.reports.plotting import COLOURS

COLUMNS = 3
STYLES = ("-", "--", ":")


def panels(
    page: Page, name: str, caption: str, titles: Sequence[str], x: str, y: str, height: float = 2.0
) -> Iterator[Any]:
    """Yield one axes a title. Once all are drawn, the figure gets a legend and joins the page."""
    columns, rows = min(COLUMNS, len(titles)), math.ceil(len(titles) / COLUMNS)
    with page.figure(name, caption, size=(6.75, 0.9 + height * rows)) as figure:
        legend: dict[str, Any] = {}
        for index, title in enumerate(titles):
            axes = figure.add_subplot(rows, columns, index + 1)
            axes.set_title(textwrap.fill(title, 90 // columns), fontsize=8.5)
            axes.set(xlabel=x, ylabel="" if index % columns else y)
            yield axes
            handles, labels = axes.get_legend_handles_labels()
            legend |= dict(zip(labels, handles, strict=True))
        if legend:
            figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=4)


def line_style(index: int) -> dict[str, str]:
    lap, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": STYLES[lap % len(STYLES)]}


def learning_curves(page: Page, results: list[Results]) -> None:
    settings, arms = by_setting(results), list(dict.fromkeys(r.cell.arm for r in results))
    caption = "Success on each batch's new tasks: interquartile mean over seeds, with 95% bands."
    drawn = panels(page, "curves", caption, list(settings), "thousand steps", "success (%)")
    for axes, group in zip(drawn, settings.values(), strict=True):
        for result in group:
            steps = result.curves("env_steps").mean(axis=0) / 1000
            value, low, high = stats.band(100 * result.curves("train/success"), "iqm")
            style = line_style(arms.index(result.cell.arm))
            axes.plot(steps, value, label=result.cell.arm, **style)
            axes.fill_between(steps, low, high, color=style["color"], alpha=0.12, linewidth=0)
        axes.set_ylim(-2, 102)


def final_success(page: Page, results: list[Results]) -> None:
    settings, arms = by_setting(results), list(dict.fromkeys(r.cell.arm for r in results))
    caption = "Final success on unseen tasks: each seed, and the interquartile mean's interval."
    height = 0.5 + 0.18 * len(arms)
    drawn = panels(page, "final", caption, list(settings), "success (%)", "", height)
    for index, (axes, group) in enumerate(zip(drawn, settings.values(), strict=True)):
        for result in group:
            row, estimate = arms.index(result.cell.arm), stats.iqm(100 * result.success)
            colour = line_style(row)["color"]
            axes.plot(
                [estimate.low, estimate.high],
                [row, row],
                lw=6,
                solid_capstyle="butt",
                alpha=0.35,
                color=colour,
            )
            axes.plot(100 * result.success, [row] * len(result.seeds), ".", ms=3, color=colour)
            axes.plot(estimate.value, row, "|", ms=9, color="black")
        axes.set_yticks(range(len(arms)), [""] * len(arms) if index % COLUMNS else arms)
        axes.set(xlim=(-4, 104), ylim=(len(arms) - 0.5, -0.5))


def outcome_split(page: Page, results: list[Results]) -> None:
    titles = [f"{result.cell.arm}, {result.cell.setting}" for result in results]
    caption = "How training episodes ended, as a mean over seeds."
    drawn = panels(page, "split", caption, titles, "iteration", "episodes (%)", height=1.5)
    for axes, result in zip(drawn, results, strict=True):
        shares = [100 * result.curves(key).mean(axis=0) for key in SHARES]
        colours = COLOURS[2], COLOURS[4], "#cccccc"
        axes.stackplot(
            1 + np.arange(len(shares[0])), shares, labels=SHARES.values(), colors=colours
        )
        axes.margins(0)


def partial_map(page: Page, results: list[Results]) -> None:
    """The partial-progress share over a grid of two keys."""
    down, across = results[0].cell.point
    rows, columns = (list(dict.fromkeys(r.cell.point[k] for r in results)) for k in (down, across))
    maps: dict[str, Any] = {}
    for result in results:
        cell = result.cell
        shares = maps.setdefault(
            f"{cell.arm}, {cell.env}", np.full((len(rows), len(columns)), np.nan)
        )
        place = rows.index(cell.point[down]), columns.index(cell.point[across])
        shares[place] = result.averages("train/partial").mean()
    caption = "Partial-progress share (%) through training. Boxed: within the paper's 39-47%."
    drawn = panels(page, "partial-map", caption, list(maps), across, down, height=1.5)
    for axes, shares in zip(drawn, maps.values(), strict=True):
        axes.imshow(shares, vmin=0, vmax=1.5, cmap="Oranges", aspect="auto")
        axes.set_xticks(range(len(columns)), map(str, columns))
        axes.set_yticks(range(len(rows)), map(str, rows))
        axes.grid(False)
        for (row, column), share in np.ndenumerate(shares):
            box = {"fill": False, "pad": 2} if PAPER_BAND[0] <= share <= PAPER_BAND[1] else None
            axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center", bbox=box)
