"""The one form of every table of results, and the way that numbers are written in it.

A table is built once. The console, the page, a notebook, CSV and LaTeX only render it.
"""

import html
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from facespace.metrics import Difference, Interval

MEASURES = {"rank1": "Rank-1", "eer": "EER", "hter": "HTER", "far": "FAR", "frr": "FRR"}

_LATEX_WORDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}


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
    """A table whose first column names the rows.

    `rows` are rounded, for people. `records` hold the full numbers, for programs, and a report
    writes any that there are to the CSV file called `name`.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[TableCell | str]]
    caption: str = ""
    _: KW_ONLY
    name: str = ""
    records: Sequence[Mapping[str, Any]] = ()
    prose: bool = False  # whether its rows are sentences, whose cells stack on a narrow screen

    def to_html(self) -> str:
        """A plain HTML table, for a notebook."""

        def line(tag: str, row: Sequence[TableCell | str]) -> str:
            cells = "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in row)
            return f"<tr>{cells}</tr>"

        body = "".join(line("td", row) for row in self.rows)
        return f"<table>{line('th', self.header)}{body}</table>"

    def to_latex(self) -> str:
        """A LaTeX tabular that needs no package."""

        def line(row: Sequence[TableCell | str]) -> str:
            text = " & ".join(_escaped(str(cell)) for cell in row).replace("–", "--")
            # The empty group keeps a leading [ or * from being read as part of the line break.
            return ("{}" if text[0] in "[*" else "") + text + r" \\"

        columns = "l" + "r" * (len(self.header) - 1)
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", line(self.header), r"\hline"]
        return "\n".join([*lines, *map(line, self.rows), r"\hline", r"\end{tabular}", ""])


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


def rate_cell(rate: float | None, ends: Interval | None) -> TableCell:
    """A rate in percent, with its interval if it has one."""
    detail = f"{percent(ends.low, 1)}–{percent(ends.high, 1)}" if ends else ""
    return TableCell(percent(rate), detail)


def difference_cell(gap: Difference) -> TableCell:
    """A difference and its interval, in percentage points."""
    return TableCell(points(gap.mean), f"{points(gap.low, 1)} to {points(gap.high, 1)}")


def _escaped(text: str) -> str:
    def escape(found: re.Match[str]) -> str:
        word = _LATEX_WORDS.get(found[0])
        return f"\\{word}{{}}" if word else f"\\{found[0]}"

    return re.sub(r"[\\~^<>|&%$#_{}]", escape, text)
