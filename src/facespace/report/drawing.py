"""Drawing the charts that are given as data: curves, and a sweep's map."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from facespace.report.canvas import (
    Plot,
    add_legend,
    finish,
    look,
    new_axes,
    plain_log_ticks,
    shortened,
)
from facespace.report.content import Chart, Curve
from facespace.report.sweep_report import SizeMap

_MARKS = 7


def draw_chart(chart: Chart) -> Plot:
    labels = [curve.label for curve in chart.curves] if len(chart.curves) > 1 else []
    axes = new_axes(chart.x_label, chart.y_label, legend=labels)
    if chart.log:
        axes.set(**{f"{chart.log}scale": "log"})
        values = [value for curve in chart.curves for value in getattr(curve, chart.log)]
        subs = (1,) if max(values) > 500 * min(values) else (1, 2, 5)
        plain_log_ticks(axes.xaxis if chart.log == "x" else axes.yaxis, subs)
    if chart.categories:
        names = [shortened(name, 50 // len(chart.categories) + 2) for name in chart.categories]
        axes.set_xticks(range(len(names)), names)
        axes.set_xlim(-0.5, len(names) - 0.5)
    elif chart.log != "x":
        whole = all(float(x).is_integer() for curve in chart.curves for x in curve.x)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole))
    lines = [_draw_curve(axes, chart, place) for place in range(len(chart.curves))]
    if chart.log != "y":
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, -0.02 * high), min(high, 100 + 0.02 * (100 - low)))
    if labels:
        add_legend(axes, lines, labels)
    return finish(axes, chart.name, chart.title, chart.caption)


def _draw_curve(axes: Axes, chart: Chart, place: int) -> Line2D:
    curve, count = chart.curves[place], len(chart.curves)
    style = look(place if curve.style is None else curve.style)
    if len(curve.x) == 1 and curve.bars:
        style |= {"linestyle": "none", "markerfacecolor": "white"}
    elif chart.categories:
        style |= {"linestyle": "none", "markersize": 5}
    y, step = 100 * np.array(curve.y), 1 if len(curve.x) <= 2 * _MARKS else len(curve.x) // _MARKS
    # Staggered markers keep curves that coincide apart. The first curve lies on top.
    marks, depth = (place * step // count, step), 3 - place / count
    (line,) = axes.plot(curve.x, y, markevery=marks, zorder=depth, **style)
    if curve.spread:
        spread = 100 * np.array(curve.spread)
        axes.fill_between(curve.x, y - spread, y + spread, color=style["color"], alpha=0.2, lw=0)
    if curve.bars:
        _draw_bars(axes, curve, _beside(chart, place), style["color"], style["marker"])
    return line


def _beside(chart: Chart, place: int) -> list[float]:
    """Where a curve's bars stand: those of several curves at one x go side by side."""
    span = float(np.ptp([x for curve in chart.curves for x in curve.x])) or 1.0
    places = []
    for bar in chart.curves[place].bars:
        there = [i for i, c in enumerate(chart.curves) if any(b.x == bar.x for b in c.bars)]
        shift = 0.016 * (there.index(place) - (len(there) - 1) / 2)
        places.append(bar.x * max(span, 2) ** shift if chart.log == "x" else bar.x + span * shift)
    return places


def _draw_bars(axes: Axes, curve: Curve, x: Sequence[float], colour: str, marker: str) -> None:
    y, low, high = 100 * np.array([(bar.y, bar.low, bar.high) for bar in curve.bars]).T
    axes.vlines(x, low, high, color=colour, linewidth=0.8, zorder=4)
    axes.plot(x, y, marker, color=colour, markerfacecolor="white", markeredgewidth=0.8, zorder=5)


def draw_map(found: SizeMap) -> Plot:
    axes = new_axes("P, principal axes", "Q, components kept", height=2.3, right=0.72)
    rates = 100 * found.rates
    # The cells with hardly any components are far worse, and would take up the whole scale.
    lower_is_better = found.measure == "EER"
    low, high = np.nanquantile(rates, [0, 0.85] if lower_is_better else [0.15, 1])
    mesh = axes.pcolormesh(
        found.sizes,
        found.counts,
        rates,
        cmap="viridis_r" if lower_is_better else "viridis",
        norm=Normalize(low, high),
        shading="nearest",
        rasterized=rates.size > 400,
    )
    axes.plot(*found.best, "*", color="white", mec="black", mew=0.7, ms=9, clip_on=False)
    axes.grid(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axes.figure.colorbar(
        mesh,
        cax=axes.inset_axes((1.04, 0, 0.045, 1)),
        label=f"{found.role} {found.measure}, %",
        extend="max" if lower_is_better else "min",
    )
    return finish(axes, "map", "The P-by-Q map", found.caption)
