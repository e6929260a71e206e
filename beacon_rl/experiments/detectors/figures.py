"""Drawing one line for each detector."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from beacon_rl.reports.plotting import COLOURS
from beacon_rl.reports.stats import Estimate


def draw_line(
    axes: Axes,
    place: int,
    label: str,
    xs: Sequence[float],
    ys: Sequence[Estimate],
    marker: str = "o",
) -> None:
    """Shares as percentages, with their band. `place` counts from the first detector, ours."""
    order = sorted(range(len(xs)), key=xs.__getitem__)
    xs, ys = [xs[i] for i in order], [ys[i] for i in order]
    colour = COLOURS[place % len(COLOURS)]
    style = "-" if place < 4 else "--" if place < len(COLOURS) else ":"
    values, lows, highs = (
        [100 * getattr(y, part) for y in ys] for part in ("value", "low", "high")
    )
    axes.plot(
        xs,
        values,
        style,
        color=colour,
        marker=marker,
        markersize=2.5,
        label=label,
        zorder=50 - place,
    )
    axes.fill_between(xs, lows, highs, color=colour, alpha=0.12, linewidth=0)


def add_legend(figure: Figure, detectors: int) -> None:
    """Name the first lines of the first panel."""
    lines = figure.axes[0].get_lines()[:detectors]
    labels = [str(line.get_label()) for line in lines]
    figure.legend(lines, labels, loc="outside lower center", ncols=3)
