"""The one form of every table of results, and the way that numbers are written in it.

A table is built once. The console, the page, a notebook, CSV and LaTeX only render it.
"""

import html
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from facespace.evaluation.latex import tabular
from facespace.metrics import Difference, Interval
from facespace.tables import write_rows

MEASURES = {"rank1": "Rank-1", "eer": "EER", "hter": "HTER", "far": "FAR", "frr": "FRR"}

# The title of every measure, those of pairs and of groups included.
TITLES = MEASURES | {"accuracy": "Accuracy", "far_within": "FAR within"}


@dataclass(frozen=True)
class TableCell:
    """Some text with a `detail`, such as its interval: in small print, or else in brackets."""

    text: str
    detail: str = ""
    tone: Literal["", "good", "bad", "open"] = ""  # colours a verdict on the page

    def __str__(self) -> str:
        return f"{self.text} ({self.detail})" if self.detail else self.text


@dataclass(frozen=True)
class Table:
    """A table whose first `labels` columns name the rows.

    `rows` are rounded, for people. `records` hold the full numbers, for programs. A report writes
    them to the LaTeX file and the CSV file called `name`.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[TableCell | str]]
    caption: str = ""
    _: KW_ONLY
    name: str
    records: Sequence[Mapping[str, Any]]
    labels: int = 1
    prose: bool = False  # whether its rows are sentences, whose cells stack on a narrow screen

    def to_html(self) -> str:
        """A plain HTML table with its caption, for a notebook."""

        def line(tag: str, row: Sequence[TableCell | str]) -> str:
            cells = "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in row)
            return f"<tr>{cells}</tr>"

        body = "".join(line("td", row) for row in self.rows)
        return f"<table>{line('th', self.header)}{body}</table><p>{html.escape(self.caption)}</p>"

    _repr_html_ = to_html

    def to_latex(self) -> str:
        """A LaTeX tabular that needs no package, and fits a page of the class `article`."""
        rows = [
            [(cell, "") if isinstance(cell, str) else (cell.text, cell.detail) for cell in row]
            for row in self.rows
        ]
        return tabular(self.header, rows, self.labels)

    def to_csv(self) -> str:
        """The records as CSV, with rates as fractions. No text in it runs as a formula."""
        columns = list(dict.fromkeys(column for record in self.records for column in record))
        file = io.StringIO()
        write_rows(file, [columns, *(map(record.get, columns) for record in self.records)], "\n")
        return file.getvalue()


def rate_record(measure: str, rate: float | None, ends: Interval | None) -> dict[str, Any]:
    """A rate and the ends of its interval, as columns of a table's record."""
    low, high = ends or (None, None)
    return {measure: rate, f"{measure}_low": low, f"{measure}_high": high}


def file_words(name: str) -> list[str]:
    """The words of a name that any file system takes."""
    return re.findall("[a-z0-9]+", name.lower()[:60])


def method_notes(results: Iterable[Any]) -> list[str]:
    """The remarks on each result's fit, each after its method's name."""
    return [f"{result.method}: {note}" for result in results for note in result.notes]


def percent(rate: float | None, digits: int = 2) -> str:
    """A fraction as a percentage with no percent sign, or a dash for None."""
    return "–" if rate is None else f"{100 * rate:.{digits}f}"


def points(gap: float, digits: int = 2) -> str:
    """A difference of rates in percentage points, with its sign unless it rounds to nothing."""
    text = f"{100 * gap:+.{digits}f}"
    return text if float(text) else text[1:]


def rate_cell(rate: float | None, ends: Interval | None, digits: int = 2) -> TableCell:
    """A rate in percent, with its interval if it has one."""
    detail = "–".join(percent(end, digits - 1) for end in ends or ())
    return TableCell(percent(rate, digits), detail)


def difference_cell(gap: Difference) -> TableCell:
    """A difference and its interval, in percentage points."""
    return TableCell(points(gap.mean), f"{points(gap.low, 1)} to {points(gap.high, 1)}")


def p_text(p: float) -> str:
    """A p-value to three places, as journals print it."""
    return "<0.001" if p < 0.001 else f"{p:.3f}"
