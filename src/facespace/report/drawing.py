"""Drawing figures that are described as data: a `Chart` of curves, or rows of intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from facespace.report.canvas import (
    INK,
    Plot,
    add_legend,
    finish,
    look,
    new_axes,
    plain_log_ticks,
    shortened,
)
from facespace.report.charts import Chart, Curve

# A long curve has about this many markers.
_MARKERS_PER_CURVE = 7
# A logarithmic axis that spans more than this ratio has ticks at the powers of ten alone.
_WIDE_RATIO = 500
# The labels of all categories share about this many characters.
_CATEGORY_CHARACTERS = 50
# The distance between neighbouring error bars, as a fraction of the x range.
_BAR_SPACING = 0.016
# This many rows of intervals fill the height of a page.
MOST_ROWS = 21


class IntervalRow(NamedTuple):
    """A labelled fraction with the ends of its interval."""

    label: str
    value: float
    low: float
    high: float
    is_filled: bool = True
    style: int = 0


def draw_intervals(rows: Sequence[IntervalRow], x_label: str) -> Axes:
    """Draw each value and its interval in percent, under its label and beside a line at zero."""
    axes = new_axes(x_label, "", height=0.33 * len(rows) + 0.15, left=0.14)
    axes.set(yticks=[], ylim=(len(rows) - 0.6, -0.8))
    axes.spines["left"].set_visible(False)
    axes.axvline(0, color=INK, linewidth=0.6)
    for place, row in enumerate(rows):
        colour, marker = (look(row.style)[key] for key in ("color", "marker"))
        face = colour if row.is_filled else "white"
        axes.plot([100 * row.low, 100 * row.high], [place, place], color=colour)
        axes.plot(100 * row.value, place, marker, color=colour, mfc=face, markersize=4.5)
        axes.text(
            0,
            place - 0.24,
            row.label,
            transform=axes.get_yaxis_transform(),
            fontsize=7,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.6},
        )
    return axes


def draw_chart(chart: Chart) -> Plot:
    """Draw a chart's curves in percent, with a legend if there are several."""
    labels = [curve.label for curve in chart.curves] if len(chart.curves) > 1 else []
    axes = new_axes(chart.x_label, chart.y_label, legend=labels)
    if chart.log:
        axes.set(**{f"{chart.log}scale": "log"})
        values = [value for curve in chart.curves for value in getattr(curve, chart.log)]
        subs = (1,) if max(values) > _WIDE_RATIO * min(values) else (1, 2, 5)
        plain_log_ticks(axes.xaxis if chart.log == "x" else axes.yaxis, subs)
    if chart.categories:
        longest = _CATEGORY_CHARACTERS // len(chart.categories) + 2
        names = [shortened(name, longest) for name in chart.categories]
        axes.set_xticks(range(len(names)), names)
        axes.set_xlim(-0.5, len(names) - 0.5)
    elif chart.log != "x":
        whole = all(float(x).is_integer() for curve in chart.curves for x in curve.x)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole))
    lines = [_draw_curve(axes, chart, place) for place in range(len(chart.curves))]
    if chart.log != "y":
        # Rates lie between 0 and 100%, so the axis reaches only a little beyond those.
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, -0.02 * high), min(high, 100 + 0.02 * (100 - low)))
    if labels:
        add_legend(axes, lines, labels)
    return finish(axes, chart.name, chart.title, chart.caption)


def _draw_curve(axes: Axes, chart: Chart, place: int) -> Line2D:
    """Draw curve number `place` with its band and error bars, and return its line."""
    curve = chart.curves[place]
    count = len(chart.curves)
    style = look(place if curve.style is None else curve.style)
    if len(curve.x) == 1 and curve.bars:
        style |= {"linestyle": "none", "markerfacecolor": "white"}
    elif chart.categories:
        style |= {"linestyle": "none", "markersize": 5}
    y = 100 * np.array(curve.y)
    is_short = len(curve.x) <= 2 * _MARKERS_PER_CURVE
    step = 1 if is_short else len(curve.x) // _MARKERS_PER_CURVE
    # Staggered markers tell apart curves that coincide. The first curve lies on top.
    first_marker = place * step // count
    depth = 3 - place / count
    (line,) = axes.plot(curve.x, y, markevery=(first_marker, step), zorder=depth, **style)
    if curve.spread:
        spread = 100 * np.array(curve.spread)
        axes.fill_between(curve.x, y - spread, y + spread, color=style["color"], alpha=0.2, lw=0)
    if curve.bars:
        _draw_bars(axes, curve, _bar_positions(chart, place), style["color"], style["marker"])
    return line


def _bar_positions(chart: Chart, place: int) -> list[float]:
    """The x of each error bar of curve number `place`. Bars at one x are set side by side."""
    every_x = [x for curve in chart.curves for x in curve.x]
    span = float(np.ptp(every_x)) or 1.0
    positions = []
    for bar in chart.curves[place].bars:
        sharing = [index for index, curve in enumerate(chart.curves) if _has_bar_at(curve, bar.x)]
        middle = (len(sharing) - 1) / 2
        shift = _BAR_SPACING * (sharing.index(place) - middle)
        if chart.log == "x":
            positions.append(bar.x * max(span, 2) ** shift)
        else:
            positions.append(bar.x + span * shift)
    return positions


def _has_bar_at(curve: Curve, x: float) -> bool:
    return any(bar.x == x for bar in curve.bars)


def _draw_bars(axes: Axes, curve: Curve, x: Sequence[float], colour: str, marker: str) -> None:
    y, low, high = 100 * np.array([(bar.y, bar.low, bar.high) for bar in curve.bars]).T
    axes.vlines(x, low, high, color=colour, linewidth=0.8, zorder=4)
    axes.plot(x, y, marker, color=colour, markerfacecolor="white", markeredgewidth=0.8, zorder=5)
