"""What a report shows, as plain records. Nothing here draws."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from facespace.evaluation.display import MEASURES as MEASURES
from facespace.evaluation.results import Evaluation, Result
from facespace.metrics import Difference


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


@dataclass(frozen=True)
class Entry:
    """A table's cell: `text`, with `detail` in small print."""

    text: str
    detail: str = ""
    tone: Literal["", "good", "bad", "open"] = ""


@dataclass(frozen=True)
class Table:
    """A table whose first column names the rows.

    A table of `prose` stacks its cells on a narrow screen.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    caption: str = ""
    prose: bool = False


@dataclass(frozen=True)
class Sheet:
    """A CSV file."""

    header: Sequence[str]
    rows: Iterable[Sequence[object]]


@dataclass(frozen=True)
class Report:
    """A report's content: an evaluation, and the tables and charts that a sweep or paper adds."""

    title: str
    summary: str
    evaluation: Evaluation
    document: dict[str, Any]  # the content of results.json
    caution: str = ""
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    sheets: dict[str, Sheet] = field(default_factory=dict)
    notes: Sequence[str] = ()


def percent(rate: float) -> str:
    """A fraction as a percentage with two decimals and no percent sign."""
    return f"{100 * rate:.2f}"


def points(gap: float, digits: int = 2) -> str:
    """A difference of rates in percentage points, with its sign unless it rounds to nothing."""
    text = f"{100 * gap:+.{digits}f}"
    return text if float(text) else text[1:]


def gap_entry(gap: Difference) -> Entry:
    """A table's cell for a difference and its interval, in percentage points."""
    return Entry(points(gap.mean), f"{points(gap.low, 1)} to {points(gap.high, 1)}")


def rate_entry(result: Result, measure: str) -> Entry:
    """A table's cell for one of a result's rates and its interval, in percent."""
    low, high = result.intervals[measure]
    return Entry(percent(getattr(result, measure)), f"{100 * low:.1f}–{100 * high:.1f}")


def fine_entry(rate: float | None) -> Entry:
    """A table's cell for a small rate, in percent with three decimals, or a dash for None."""
    return Entry("–" if rate is None else f"{100 * rate:.3f}")


def bar_of(result: Result, measure: str, x: float) -> Bar:
    """An error bar at `x` for one of a result's rates."""
    return Bar(x, getattr(result, measure), *result.intervals[measure])
