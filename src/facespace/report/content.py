"""What a report shows, as plain records. Nothing here draws."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from facespace.evaluation.results import Evaluation, Result
from facespace.metrics import Difference

MEASURES = {"rank1": "Rank-1", "eer": "EER", "hter": "HTER", "far": "FAR", "frr": "FRR"}


@dataclass(frozen=True)
class Bar:
    """A value at `x`, with the ends of its interval."""

    x: float
    y: float
    low: float
    high: float


@dataclass(frozen=True)
class Curve:
    """One line of a chart. `spread` shades so much above and below it."""

    label: str
    x: Sequence[float]
    y: Sequence[float]
    bars: Sequence[Bar] = ()
    spread: Sequence[float] = ()
    style: int | None = None  # keeps a method's look from chart to chart; by default, its place


@dataclass(frozen=True)
class Chart:
    """Curves of fractions, which are shown as percentages. `name` names the file."""

    name: str
    title: str
    caption: str
    x_label: str
    y_label: str
    curves: Sequence[Curve]
    log: Literal["", "x", "y"] = ""
    categories: Sequence[str] = ()  # names of x = 0, 1, 2, ..., which are then not joined


@dataclass(frozen=True)
class Entry:
    """A table's cell: `text`, with `detail` in small print."""

    text: str
    detail: str = ""
    tone: Literal["", "good", "bad", "open"] = ""


@dataclass(frozen=True)
class Table:
    """The first column names the rows. A table of `prose` stacks its cells on a narrow screen."""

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
    """An evaluation, and what a sweep or a paper puts before it."""

    title: str
    summary: str
    evaluation: Evaluation
    document: dict[str, Any]  # results.json
    caution: str = ""
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    sheets: dict[str, Sheet] = field(default_factory=dict)
    notes: Sequence[str] = ()


def percent(rate: float) -> str:
    return f"{100 * rate:.2f}"


def points(gap: float, digits: int = 2) -> str:
    """A difference of rates in percentage points, with its sign unless it rounds to nothing."""
    text = f"{100 * gap:+.{digits}f}"
    return text if float(text) else text[1:]


def gap_entry(gap: Difference) -> Entry:
    return Entry(points(gap.mean), f"{points(gap.low, 1)} to {points(gap.high, 1)}")


def rate_entry(result: Result, measure: str) -> Entry:
    low, high = result.intervals[measure]
    return Entry(percent(getattr(result, measure)), f"{100 * low:.1f}–{100 * high:.1f}")


def bar_of(result: Result, measure: str, x: float) -> Bar:
    return Bar(x, getattr(result, measure), *result.intervals[measure])
