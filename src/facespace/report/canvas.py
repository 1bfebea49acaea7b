"""The look of every figure, and its rendering as SVG and PDF.

A figure is one column of a paper wide, and its margins are fixed in inches. So no layout pass is
needed, and the text keeps its size in print.
"""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.patheffects import Normal
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

INK = "#22262b"
FAINT = "#6b7480"

# These lengths are in inches.
_WIDTH = 3.5
_RIGHT_MARGIN = 0.14
_TOP_MARGIN = 0.08
_BOTTOM_MARGIN = 0.42
_LEGEND_ROW = 0.145
_LEGEND_GAP = 0.05
_X_LABEL_OFFSET = 0.22
_Y_LABEL_OFFSET = 0.34

# A legend has two columns if no label has more characters than this.
_SHORT_LABEL = 24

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
    "axes.titley": 1.0,  # a fixed place saves matplotlib from searching for one
    "grid.color": "#e4e7eb",
    "grid.linewidth": 0.5,
    "axes.labelcolor": INK,
    "text.color": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.2,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "ps.fonttype": 42,
    "savefig.dpi": 300,
    "svg.fonttype": "none",
    "svg.hashsalt": "facespace",
}


class PrintFigure(Figure):
    """A figure that is fit to print however it is saved, whatever the user's own settings are.

    matplotlib reads its settings as it saves, and by default they give Type 3 fonts.
    """

    def savefig(self, fname: Any, **options: Any) -> None:
        """Save the figure as a report does."""
        # A file of many pages embeds its fonts as it is closed, under the user's settings.
        with nullcontext() if isinstance(fname, PdfPages) else house_style():
            super().savefig(fname, **options)

    def draw(self, renderer: RendererBase) -> None:
        """Draw the figure. Text that would get a Type 3 font is drawn as outlines instead."""
        font_types = matplotlib.rcParams["pdf.fonttype"], matplotlib.rcParams["ps.fonttype"]
        needs_outlines = isinstance(renderer, MixedModeRenderer) and 3 in font_types
        with ExitStack() as restoring:
            for text in self.findobj(Text) if needs_outlines else ():
                effects = text.get_path_effects()
                restoring.callback(text.set_path_effects, effects)
                text.set_path_effects(effects or [Normal()])
            super().draw(renderer)


@dataclass(frozen=True)
class Plot:
    """A finished figure: SVG for the page, PDF for a paper."""

    name: str
    title: str
    caption: str
    svg: bytes
    pdf: bytes
    figure: Figure


@contextmanager
def house_style() -> Iterator[None]:
    """Apply our settings on top of matplotlib's defaults, whatever the user's own are."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        # The page shows any script in the browser's fonts; only the PDF lacks such letters.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def look(style: int) -> dict[str, Any]:
    """The colour, dashes and marker of line style number `style`, as arguments for `plot`."""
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
    right: float = _RIGHT_MARGIN,
) -> Axes:
    """Make a figure's axes, with room below them for a legend of these labels.

    The axes' `height`, and the margins to their `left` and `right`, are in inches.
    """
    legend_rows = math.ceil(len(legend) / _legend_columns(legend))
    below = _BOTTOM_MARGIN + _LEGEND_ROW * legend_rows
    if legend_rows:
        below += _LEGEND_GAP
    figure_height = below + height + _TOP_MARGIN
    width = _WIDTH - left - right
    figure = PrintFigure((_WIDTH, figure_height))
    position = (left / _WIDTH, below / figure_height, width / _WIDTH, height / figure_height)
    axes = figure.add_axes(position)
    axes.set_xlabel(shortened(x_label))
    axes.set_ylabel(shortened(y_label))
    axes.xaxis.set_label_coords(0.5, -_X_LABEL_OFFSET / height)
    axes.yaxis.set_label_coords(-_Y_LABEL_OFFSET / width, 0.5)
    return axes


def add_legend(axes: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Put a legend in the room that `new_axes` left for it."""
    axes.figure.legend(
        handles,
        [shortened(label) for label in labels],
        loc="lower center",
        ncols=_legend_columns(labels),
        frameon=False,
        fontsize=7,
        handlelength=3,
        columnspacing=1.2,
        labelspacing=0.4,
        borderaxespad=0.1,
    )


def plain_log_ticks(axis: Axis, subs: Sequence[float]) -> None:
    """Label a logarithmic axis with plain numbers, at the multiples `subs` of each power of ten."""
    axis.set_major_locator(LogLocator(subs=subs))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def shortened(text: str, most: int = 48) -> str:
    """Cut the middle out of a long text, and replace the control characters that SVG forbids."""
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    if len(text) <= most:
        return text
    head = most // 2
    tail = head - 1
    return f"{text[:head]}…{text[-tail:]}"


def finish(axes: Axes, name: str, title: str, caption: str) -> Plot:
    """Render a figure as SVG and PDF. Neither carries a date, so a rerun gives the same bytes."""
    svg = io.BytesIO()
    pdf = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Plot(name, title, caption, svg.getvalue(), pdf.getvalue(), figure)


def _legend_columns(labels: Sequence[str]) -> int:
    longest = max(map(len, labels), default=0)
    return 2 if longest <= _SHORT_LABEL else 1
