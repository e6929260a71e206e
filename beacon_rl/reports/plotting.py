"""The look of every figure. Nothing here touches pyplot, or leaves a setting changed."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib import ticker
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's colours, which colour-blind readers can tell apart, then some for crowded plots.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#444444"),
    *("#882255", "#999933", "#332288", "#999999", "#000000"),
)

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a "$" in a label is a dollar sign
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


@contextmanager
def styled_figure(size: tuple[float, float]) -> Iterator[Figure]:
    with matplotlib.style.context(_STYLE, after_reset=True):
        yield Figure(figsize=size, layout="constrained")


def render(figure: Figure) -> tuple[bytes, bytes]:
    """The figure as PNG and PDF. The same figure gives the same bytes."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), ticker.LogFormatter):  # it writes mathtext
            axis.set_major_formatter("{x:,.10g}")
            axis.set_minor_formatter(ticker.NullFormatter())
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=200)
    figure.set_layout_engine("none")  # laid out once is enough
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue()
