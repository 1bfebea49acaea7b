"""The look of every figure, and its two renderings.

A figure is one column of a paper wide, and its margins are fixed in inches. So no layout pass is
needed, and the text keeps its size in print.
"""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

INK, FAINT = "#22262b", "#6b7480"
_WIDTH, _RIGHT, _TOP, _BOTTOM, _LEGEND_ROW = 3.5, 0.14, 0.08, 0.42, 0.145
# Okabe and Ito's colours suit colour-blind eyes; the dashes and markers tell lines apart in grey.
_COLOURS = ("#0072b2", "#d55e00", "#222222", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f")
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (2.2, 1)))
_MARKERS = "os^Dv<>P*"
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "text.parse_math": False,  # a name may hold dollar signs
    "axes.edgecolor": FAINT,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # spares the search for a place for the absent titles
    "grid.color": "#e4e7eb",
    "grid.linewidth": 0.5,
    **{f"{axis}tick.labelsize": 7 for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    "lines.linewidth": 1.2,
    "lines.markersize": 3.2,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "facespace",
}


@dataclass(frozen=True)
class Plot:
    """A finished figure: SVG for the page, PDF for a paper."""

    name: str
    title: str
    caption: str
    svg: bytes
    pdf: bytes


@contextmanager
def house_style() -> Iterator[None]:
    """Our settings on top of matplotlib's defaults, whatever the user's own are."""
    defaults = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        # The page shows any script in the browser's fonts; only the PDF lacks such letters.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def look(style: int) -> dict[str, Any]:
    """The colour, dashes and marker of the line in place `style`."""
    return {
        "color": _COLOURS[style % len(_COLOURS)],
        "linestyle": _DASHES[style % len(_DASHES)],
        "marker": _MARKERS[style % len(_MARKERS)],
    }


def new_axes(
    x_label: str,
    y_label: str,
    *,
    legend: Sequence[str] = (),
    height: float = 2.1,
    left: float = 0.5,
    right: float = _RIGHT,
) -> Axes:
    """Axes of `height` inches, with room below for a legend of these labels."""
    rows = -(-len(legend) // _columns(legend))
    below = _BOTTOM + _LEGEND_ROW * rows + 0.05 * bool(rows)
    total, width = below + height + _TOP, _WIDTH - left - right
    figure = Figure((_WIDTH, total))
    axes = figure.add_axes((left / _WIDTH, below / total, width / _WIDTH, height / total))
    axes.set_xlabel(shortened(x_label))
    axes.set_ylabel(shortened(y_label))
    axes.xaxis.set_label_coords(0.5, -0.22 / height)
    axes.yaxis.set_label_coords(-0.34 / width, 0.5)
    return axes


def add_legend(axes: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    axes.figure.legend(
        handles,
        [shortened(label) for label in labels],
        loc="lower center",
        ncols=_columns(labels),
        frameon=False,
        fontsize=7,
        handlelength=3,
        columnspacing=1.2,
        labelspacing=0.4,
        borderaxespad=0.1,
    )


def plain_log_ticks(axis: Axis, subs: Sequence[float]) -> None:
    """Ticks such as 0.1, 1 and 10, in place of powers set as mathematics."""
    axis.set_major_locator(LogLocator(subs=subs))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def shortened(text: str, most: int = 48) -> str:
    """Text that fits, without the control characters that SVG forbids."""
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"


def finish(axes: Axes, name: str, title: str, caption: str) -> Plot:
    """Render both files. They carry no date, so a rerun gives the same bytes."""
    svg, pdf, figure = io.BytesIO(), io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(svg, format="svg", dpi=300, metadata={"Date": None, "Creator": None})
    figure.savefig(pdf, format="pdf", dpi=300, metadata={"CreationDate": None})
    return Plot(name, title, caption, svg.getvalue(), pdf.getvalue())


def _columns(labels: Sequence[str]) -> int:
    return 2 if max(map(len, labels), default=0) <= 24 else 1
