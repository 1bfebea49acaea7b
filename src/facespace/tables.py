"""Reading CSV as people and spreadsheets save it, and writing CSV that is safe to open in one.

The standard library's `csv.Sniffer` finds the delimiter, and its reader splits the rows.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TextIO
lazy from _csv import Reader

from facespace.errors import DataError, LimitError
from facespace.files import whole_file
from facespace.limits import MAX_TABLE_BYTES

# Where a line holds several, the first is preferred: names and numbers often hold the later ones.
DELIMITERS = "\t;,|"

_HEAD_LINES = 100
# The sniffer's time grows steeply with the length of a line that is full of quotation marks.
_SNIFFED_CHARACTERS = 250
_BLOCK_CHARACTERS = 2**16
_MAX_LINE_LENGTH = 1_000_000
# Larger batches are slower, because their rows live long enough to busy the garbage collector.
_BATCH_ROWS = 512

# 1,234 and 1.234 are a thousand or so in some countries, and just over one in others.
_AMBIGUOUS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# How a number is written with each decimal mark. The other mark or a space may group thousands.
_NUMBER_WITH = {
    mark: re.compile(
        rf"[+-]?([0-9]*|[1-9][0-9]{{0,2}}([{other_mark} '’\xa0\u202f][0-9]{{3}})+)"
        rf"([{mark}][0-9]*)?([eE][+-]?[0-9]+)?"
    )
    for mark, other_mark in [(".", ","), (",", ".")]
}
# The comma of a last number that follows a space, as in "-1 0,25", is no delimiter.
_FINAL_DECIMAL_COMMA = re.compile(r" [-+−]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?\s*$")
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")


class MissingColumnError(DataError):
    """No line of the file is a header with all the required columns."""


@dataclass(slots=True)
class Row:
    """Trimmed text by column name. `row[column]` is empty for a column that the table lacks."""

    index: int
    values: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.values.get(column, "")


@dataclass(slots=True)
class Batch:
    """Some rows as columns of untrimmed text. `indices` count all the rows below the header."""

    indices: Sequence[int]
    columns: dict[str, Sequence[str]]

    def __iter__(self) -> Iterator[Row]:
        for place, index in enumerate(self.indices):
            yield Row(index, {name: cells[place].strip() for name, cells in self.columns.items()})


@dataclass
class CsvFile:
    """A table whose columns are known. Each pass over it streams the rows from the file."""

    path: Path
    columns: dict[str, int]
    delimiter: str
    header: list[str]
    header_line: int
    max_rows: int
    _marks: dict[str, str | None] = field(default_factory=dict, repr=False)

    def __iter__(self) -> Iterator[Row]:
        return chain.from_iterable(self.batches())

    def batches(self) -> Iterator[Batch]:
        """The rows that hold data, a few hundred at a time."""
        start = total = 0
        with self._reader() as reader:
            while rows := self._next_rows(reader, start):
                batch = self._batch(rows, start)
                start += len(rows)
                total += len(batch.indices)
                if total > self.max_rows:
                    raise LimitError(f"{self.path}: over the limit of {self.max_rows:,} rows.")
                yield batch

    def count_rows(self) -> int:
        """The number of rows that hold data. A file with too many is refused."""
        return sum(len(batch.indices) for batch in self.batches())

    def refuse_too_many_lines(self) -> None:
        """Refuse a file that has more lines than it may have rows, without parsing any."""
        with self.path.open("rb") as file:
            blocks = iter(partial(file.read, 2**20), b"")
            lines = sum(block.count(b"\n") for block in blocks)
        if lines - self.header_line > self.max_rows:
            raise LimitError(f"{self.path}: over the limit of {self.max_rows:,} rows.")

    def line(self, index: int) -> int:
        """The line on which a row starts. A quoted cell can span lines, so this reads again."""
        with self._reader() as reader:
            for _ in range(index):
                next(reader)
            return self.header_line + reader.line_num + 1

    def error(self, row: Row | int, message: str) -> DataError:
        """An error that points at a row, or at the row with this index."""
        index = row.index if isinstance(row, Row) else row
        return DataError(f"{self.path}, line {self.line(index)}: {message}")

    def number(self, row: Row, column: str) -> float:
        """A cell's value, with a decimal point or comma. `nan` and `inf` are numbers too."""
        text = row[column].replace("−", "-")
        if _AMBIGUOUS.fullmatch(text):
            separator = text[-4]
            mark = self.decimal_mark(column, separator)
            if mark is None:
                raise self.error(
                    row,
                    f"{column} is {text}, where {separator!r} may mark decimals or thousands. "
                    "Save the table with commas between columns, decimal points and no "
                    "thousands separators.",
                )
        else:
            mark = _mark_in(text)
        if mark is not None:
            text = re.sub(f"[^0-9eE+{mark}-]", "", text).replace(",", ".")
        # Python would read 1_0 as 10.
        if "_" not in text:
            with suppress(ValueError):
                return float(text)
        raise self.error(row, f"{column} is {row[column][:40]!r}, which is not a number.")

    def decimal_mark(self, column: str, separator: str) -> str | None:
        """The decimal mark of a value like 1.234 or 1,234 in `column`, or None if it is in doubt.

        The column's other values decide. Failing that, the value's `separator` must be the usual
        mark: a comma among semicolons, and a point among other delimiters.
        """
        if self.delimiter == "," and separator == ".":
            return "."
        if column not in self._marks:
            self._marks[column] = self._first_clear_mark(column)
        usual = "," if self.delimiter == ";" else "."
        return self._marks[column] or (usual if separator == usual else None)

    def _first_clear_mark(self, column: str) -> str | None:
        for batch in self.batches():
            for cell in batch.columns[column]:
                text = cell.strip().replace("−", "-")
                is_clear = ("." in text or "," in text) and not _AMBIGUOUS.fullmatch(text)
                if is_clear and (mark := _mark_in(text)):
                    return mark
        return None

    @contextmanager
    def _reader(self) -> Iterator[Reader]:
        with open_lines(self.path) as text:
            lines = islice(text, self.header_line, None)
            yield csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)

    def _next_rows(self, reader: Reader, start: int) -> list[list[str]]:
        rows: list[list[str]] = []
        try:
            rows.extend(islice(reader, _BATCH_ROWS))
        except csv.Error as error:
            message = f"is not valid CSV ({error}). Look for a quotation mark that is not closed."
            raise self.error(start + len(rows), message) from error
        return rows

    def _batch(self, rows: list[list[str]], start: int) -> Batch:
        indices: Sequence[int] = range(start, start + len(rows))
        columns = list(zip_longest(*rows, fillvalue=""))
        # Rows are looked at one by one only if a whole column shows a need for it.
        if not self._all_hold_data(columns):
            indices = [index for index in indices if self._holds_data(rows[index - start], index)]
            kept = [rows[index - start] for index in indices]
            columns = list(zip_longest(*kept, fillvalue=""))
        columns += [("",) * len(indices)] * (len(self.header) - len(columns))
        return Batch(indices, {name: columns[place] for name, place in self.columns.items()})

    def _all_hold_data(self, columns: list[tuple[str, ...]]) -> bool:
        width = len(self.header)
        if len(columns) < width or "".join(chain(*columns[width:])).strip():
            return False
        place = min(self.columns.values())
        cells = set(columns[place])
        return self.header[place] not in cells and all(map(str.strip, cells))

    def _holds_data(self, cells: list[str], index: int) -> bool:
        """False for an empty row or a repeated header. A row with too many values is refused."""
        width = len(self.header)
        if "".join(cells[width:]).strip():
            raise self.error(
                index,
                f"has {len(cells)} values, but the header has {width}. "
                f"Put quotation marks around any value that holds {self.delimiter!r}.",
            )
        wanted = [cells[place] for place in self.columns.values() if place < len(cells)]
        # A header comes again where files were joined end to end.
        return cells[:width] != self.header and any(map(str.strip, wanted))


def read_table(
    path: Path,
    *,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    max_rows: int,
) -> CsvFile:
    """Open a table at its header, which is the first line that names every required column.

    `aliases` maps other spellings to column names. Letter case, spaces and punctuation in a
    header do not count, and columns that were not asked for are passed over.
    """
    lines = first_lines(path)
    fewest_missing = list(required)
    for number, line in enumerate(lines, 1):
        # A header holds no numbers, so its commonest delimiter is the likeliest.
        likeliest_first = "".join(sorted(DELIMITERS, key=line.count, reverse=True))
        delimiter = find_delimiter(line, likeliest_first)
        header = split_line(line, delimiter)
        names = _column_names(header, [*required, *optional], aliases or {})
        if missing := [name for name in required if name not in names]:
            fewest_missing = min(fewest_missing, missing, key=len)
            continue
        columns = {name: place for place, name in enumerate(names) if name}
        if repeated := [name for name in columns if names.count(name) > 1]:
            raise DataError(
                f"{path}, line {number}: more than one column gives the {repeated[0]}. "
                "Remove or rename all but one."
            )
        return CsvFile(path, columns, delimiter, header, number, max_rows)
    is_empty = not "".join(lines).strip()
    cause = "is empty" if is_empty else f"has no column named {', '.join(fewest_missing)}"
    raise MissingColumnError(f"{path}: {cause}. It needs a header row: {','.join(required)}.")


def first_lines(path: Path) -> list[str]:
    """The lines among which a table must begin."""
    with open_lines(path) as text:
        return list(islice(text, _HEAD_LINES))


def find_delimiter(line: str, delimiters: str = DELIMITERS) -> str:
    """Which of `delimiters` parts a line. One without any is a single cell of ordinary CSV.

    Lines are sniffed one at a time, because titles above a table would mislead the sniffer.
    """
    sample = _FINAL_DECIMAL_COMMA.sub(" ", line.strip()[:_SNIFFED_CHARACTERS])
    sniffer = csv.Sniffer()
    sniffer.preferred = list(delimiters)
    try:
        return sniffer.sniff(sample, delimiters).delimiter
    except csv.Error:
        return ","


def split_line(line: str, delimiter: str) -> list[str]:
    """The cells of one line, without any empty ones at its end."""
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write UTF-8 CSV, whole or not at all."""
    with whole_file(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, chain([header], rows))


def write_rows(file: TextIO, rows: Iterable[Iterable[object]], line_end: str = "\r\n") -> None:
    """Write rows of CSV. An apostrophe keeps text from running as a formula."""
    csv.writer(file, lineterminator=line_end).writerows(map(_without_formula, row) for row in rows)


@contextmanager
def open_lines(path: Path) -> Iterator[Iterator[str]]:
    """The lines of a UTF-8 file. Whatever stops it being read becomes a message."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise LimitError(f"{path}: over the limit of {MAX_TABLE_BYTES:,} bytes for a table.")
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield chain.from_iterable(_blocks_of_lines(file))
    except UnicodeDecodeError as error:
        raise DataError(f'{path}: is not UTF-8 text. Save it as "CSV UTF-8".') from error
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror or error}.") from error


def _blocks_of_lines(file: TextIO) -> Iterator[io.StringIO]:
    """Read a block at a time, so that an endless line is never held in memory."""
    while block := file.read(_BLOCK_CHARACTERS):
        rest_of_line = file.readline(_MAX_LINE_LENGTH)
        if len(rest_of_line) == _MAX_LINE_LENGTH:
            raise LimitError(
                f"{file.name}: a line is over the limit of {_MAX_LINE_LENGTH:,} bytes."
            )
        yield io.StringIO(block + rest_of_line, newline="")


def _column_names(
    cells: list[str], wanted: list[str], aliases: Mapping[str, str]
) -> list[str | None]:
    """The column that each cell names, if any. A column's own name wins over an alias."""
    spellings = [_spelling(cell) for cell in cells]
    names = {_spelling(name): name for name in wanted}
    for alias, name in aliases.items():
        if name in wanted and _spelling(name) not in spellings:
            names.setdefault(_spelling(alias), name)
    return [names.get(spelling) for spelling in spellings]


def _spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _mark_in(text: str) -> str | None:
    """The decimal mark with which `text` is a well-formed number, if there is one."""
    for mark, pattern in _NUMBER_WITH.items():
        if pattern.fullmatch(text):
            return mark
    return None


def _without_formula(value: object) -> object:
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER_WITH["."].fullmatch(value):
        return f"'{value}"
    return value
