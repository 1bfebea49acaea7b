"""Laying out a table as LaTeX that fits a page of the class `article`, with no package.

A table that is too wide first has its intervals put under their rates, then gets smaller type,
then has its names wrapped. Only then is it cut into several, as is one that is too long.
"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from facespace.evaluation.latex_text import escaped, width

# A cell's text and its detail, such as an interval.
Cell = tuple[str, str]
# A column of cells, the header's first, each as its lines.
_Column = list[list[str]]


class _Layout(NamedTuple):
    size: str  # the command for the size of type, or "" for a plain tabular
    room: float  # the width of the text in em of that size, in a 10, 11 or 12 point article
    gap: float  # the space that a column takes beside its text, in em
    stacked: bool  # whether details get a line of their own


_LAYOUTS = (
    _Layout("", 31.0, 1.2, stacked=False),
    _Layout("", 31.0, 1.2, stacked=True),
    _Layout(r"\small", 35.5, 0.8, stacked=True),
    _Layout(r"\footnotesize", 38.5, 0.8, stacked=True),
)
# The widths in em to which names are wrapped, one after another, until the table fits.
_WRAPS = (24.0, 20.0, 16.0, 13.0, 10.0, 8.0)
# A page of a 12 point article holds 38 lines, and a caption needs some of them.
_MOST_LINES = 34


def tabular(header: Sequence[str], rows: Sequence[Sequence[Cell]], labels: int) -> str:
    """The LaTeX of a table whose first `labels` columns name its rows."""
    cells = list(zip([(title, "") for title in header], *rows, strict=True))
    attempts = [(layout, float("inf")) for layout in _LAYOUTS]
    attempts += [(_LAYOUTS[-1], wrap) for wrap in _WRAPS]
    for layout, wrap in attempts:
        columns = [_column(column, layout.stacked, wrap) for column in cells]
        if _width(columns, layout) <= layout.room:
            break
    parts = [
        part for some in _side_by_side(columns, labels, layout) for part in _tabulars(some, labels)
    ]
    if len(parts) == 1 and not layout.size:
        return f"{parts[0]}\n"
    start = rf"{{{layout.size}\setlength{{\tabcolsep}}{{{layout.gap / 2:g}em}}%"
    body = "\\par\\medskip\n".join(f"\\noindent{part}" for part in parts)
    return f"{start}\n{body}\\par}}\n"


def _column(cells: Sequence[Cell], stacked: bool, wrap: float) -> _Column:
    """A column's cells as lines, none of which is wider than `wrap`."""
    (title, _), *below = cells
    body = []
    for text, detail in below:
        parts = [text, f"({detail})"] if detail else [text]
        lines = parts if stacked else [" ".join(parts)]
        body.append([piece for line in lines for piece in _wrapped(line, wrap)])
    titles = [title]
    # A title such as "ORL: EER %" names its data set on a line of its own.
    if stacked and ": " in title:
        titles = title.rsplit(": ", 1)
    return [[piece for line in titles for piece in _wrapped(line, wrap)], *body]


def _wrapped(text: str, most: float) -> list[str]:
    """The text in lines of at most this width. A word that is wider still is cut."""
    lines = []
    while width(text) > most and len(text) > 1:
        fitting = 1
        while width(text[: fitting + 1]) <= most:
            fitting += 1
        space = text.rfind(" ", 1, fitting + 1)
        end = space if space > 0 else fitting
        lines.append(text[:end])
        text = text[end:].lstrip(" ")
    return [*lines, text]


def _width(columns: Sequence[_Column], layout: _Layout) -> float:
    widest = (max(width(line) for lines in column for line in lines) for column in columns)
    return sum(widest) + layout.gap * len(columns)


def _side_by_side(columns: list[_Column], labels: int, layout: _Layout) -> Iterator[list[_Column]]:
    """As many of the columns at a time as fit, each time beside those that name the rows."""
    some = columns[:labels]
    for column in columns[labels:]:
        if len(some) > labels and _width([*some, column], layout) > layout.room:
            yield some
            some = columns[:labels]
        some.append(column)
    yield some


def _tabulars(columns: list[_Column], labels: int) -> Iterator[str]:
    """The columns as tabulars that each fit on a page, and each have the header."""
    header, *rows = (_lines(row) for row in zip(*columns, strict=True))
    pages: list[list[str]] = [[]]
    for row in rows:
        if pages[-1] and len(header) + len(pages[-1]) + len(row) > _MOST_LINES:
            pages.append([])
        pages[-1] += row
    begin = rf"\begin{{tabular}}{{{'l' * labels}{'r' * (len(columns) - labels)}}}"
    for page in pages:
        yield "\n".join([begin, r"\hline", *header, r"\hline", *page, r"\hline", r"\end{tabular}"])


def _lines(row: Sequence[list[str]]) -> list[str]:
    """One row of the table, as the tabular's lines that it takes."""
    lines = []
    for pieces in zip_longest(*row, fillvalue=""):
        text = " & ".join(map(escaped, pieces))
        # The empty group keeps a leading [ or * from being read as part of the line break.
        lines.append(("{}" if text.lstrip().startswith(("[", "*")) else "") + text + r" \\")
    return lines
