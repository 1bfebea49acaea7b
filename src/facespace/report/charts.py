"""Charts as plain records. Nothing here draws, so matplotlib is not needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from facespace.evaluation.display import Table
from facespace.evaluation.results import Result


@dataclass(frozen=True)
class Bar:
    """An error bar: the value `y` at `x`, and the ends of its interval."""

    x: float
    y: float
    low: float
    high: float


@dataclass(frozen=True)
class Curve:
    """One line of a chart. With `spread`, a band is shaded that far above and below each point."""

    label: str
    x: Sequence[float]
    y: Sequence[float]
    bars: Sequence[Bar] = ()
    spread: Sequence[float] = ()
    # A fixed style keeps a method's look from chart to chart. By default it follows the order.
    style: int | None = None


@dataclass(frozen=True)
class Chart:
    """A chart of curves, whose `y` are fractions shown as percentages. `name` names its file."""

    name: str
    title: str
    caption: str
    x_label: str
    y_label: str
    curves: Sequence[Curve]
    log: Literal["", "x", "y"] = ""  # the axis that is logarithmic
    categories: Sequence[str] = ()  # labels for x = 0, 1, 2, ...; no line then joins the points


def bar_of(result: Result, measure: str, x: float) -> Bar:
    """An error bar at `x` for one of a result's rates."""
    return Bar(x, getattr(result, measure), *result.intervals[measure])


def points_table(charts: Sequence[Chart]) -> Table:
    """Every point of some charts. It has no rows to show, so it only becomes a CSV file."""
    records = [
        {"figure": chart.name, "curve": curve.label, "x": x, "y": y, "spread": spread}
        for chart in charts
        for curve in chart.curves
        for x, y, spread in zip_longest(curve.x, curve.y, curve.spread)
    ]
    return Table("The points of the figures", (), (), name="curves", records=records)
