"""Detectors side by side: in a table, and as curves of what they gain against what they cost."""

from collections.abc import Callable, Mapping
from typing import Any

from beacon_rl.experiments.detectors.scoring import Stops
from beacon_rl.reports.page import Cell, Column, Page, Table
from beacon_rl.reports.plotting import COLOURS

Measures = dict[Column, Callable[[Stops], Any]]
Results = dict[Column, dict[str, Cell]]  # by measure, and then by the detector's label
Sweep = dict[float, dict[str, Stops]]  # every detector, as tuned to each rate of false stops


def percent(name: str, digits: int = 1) -> Column:
    return Column(name, digits, percent=True)


def measure(everyone: Mapping[str, Stops], measures: Measures) -> Results:
    return {
        column: {label: of(stops) for label, stops in everyone.items()}
        for column, of in measures.items()
    }


def add_table(page: Page, name: str, results: Results, caption: str) -> Table:
    labels = dict.fromkeys(label for cells in results.values() for label in cells)
    rows = [[label, *(cells.get(label) for cells in results.values())] for label in labels]
    return page.table(name, ["detector", *results], rows, caption)


def add_curves(page: Page, name: str, sweep: Sweep, measures: Measures) -> None:
    """The two `measures` are the cost and the gain. The points are also saved as a table."""
    (cost, cost_of), (gain, gain_of) = measures.items()
    rows: list[list[Cell]] = []
    with page.figure(name, "Each detector's thresholds swept.", (7.5, 4.2)) as figure:
        axes = figure.subplots()
        for place, label in enumerate(sweep[min(sweep)]):
            points = [(cost_of(tuned[label]), gain_of(tuned[label])) for tuned in sweep.values()]
            rows += [[label, aim, *point] for aim, point in zip(sweep, points, strict=True)]
            line = sorted((x.value, y.value, y.low, y.high) for x, y in points)
            xs, ys, lows, highs = ([100 * v for v in part] for part in zip(*line, strict=True))
            colour = COLOURS[place % len(COLOURS)]
            style = "-" if place < 4 else "--" if place < len(COLOURS) else ":"
            axes.plot(xs, ys, f"o{style}", color=colour, ms=2.5, label=label, zorder=50 - place)
            axes.fill_between(xs, lows, highs, color=colour, alpha=0.12, linewidth=0)
        axes.set_xscale("symlog", linthresh=1)
        ticks = [0, 0.5, 1, 2, 5, 10, 20, 50]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set(xlabel=cost.title, ylabel=gain.title, xlim=(0, 55), ylim=(0, None))
        figure.legend(loc="outside lower center", ncols=3)
    page.data(name, ["detector", percent("aim"), cost, gain], rows)
