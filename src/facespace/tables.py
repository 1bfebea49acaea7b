"""Reading CSV as people and spreadsheets save it, and writing CSV that is safe to open in one."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TextIO

from facespace.errors import DataError, LimitError
from facespace.files import whole_file
from facespace.limits import MAX_TABLE_BYTES

_DELIMITERS = ",;\t|"
_TITLE_LINES = 100
_LINE_LENGTH = 1_000_000

# 1,234 and 1.234 are a thousand or so in some countries, and just over one in others.
_AMBIGUOUS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?([0-9]*|[1-9][0-9]{{0,2}}([{group} '’\xa0\u202f][0-9]{{3}})+)"
        rf"([{mark}][0-9]*)?([eE][+-]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")


class MissingColumnError(DataError):
    """No line of the file is a header with all the required columns."""


@dataclass(slots=True)
class Row:
    """Trimmed text by column name. `row[column]` is empty for a column that the table lacks."""

    line: int
    values: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.values.get(column, "")


@dataclass
class CsvFile:
    """A table whose header has been found. Each pass over it streams the rows from the file."""

    path: Path
    columns: dict[str, int]
    delimiter: str
    header: list[str]
    header_line: int
    max_rows: int
    _marks: dict[str, str | None] = field(default_factory=dict, repr=False)

    def __iter__(self) -> Iterator[Row]:
        width, count, read = len(self.header), 0, self.header_line
        with open_text(self.path) as file:
            lines = islice(text_lines(file), self.header_line, None)
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    line, read = read + 1, self.header_line + reader.line_num
                    if len(cells) != width:
                        cells = self._fit(cells, line)
                    values = {name: cells[place].strip() for name, place in self.columns.items()}
                    # A header comes again where files were joined end to end.
                    if not any(values.values()) or cells == self.header:
                        continue
                    count += 1
                    if count > self.max_rows:
                        raise LimitError(f"{self.path}: over the limit of {self.max_rows:,} rows.")
                    yield Row(line, values)
            except csv.Error as error:
                raise DataError(
                    f"{self.path}, line {read + 1}: is not valid CSV ({error}). "
                    "Look for a quotation mark that is not closed."
                ) from error

    def error(self, row: Row, message: str) -> DataError:
        """An error that points at `row`."""
        return DataError(f"{self.path}, line {row.line}: {message}")

    def number(self, row: Row, column: str) -> float:
        """A cell's value, with a decimal point or comma. `nan` and `inf` are numbers too."""
        text = row[column].replace("−", "-")
        if (self.delimiter != "," or "," in text) and _AMBIGUOUS.fullmatch(text):
            mark = self._decimal_mark(column) or self._usual_mark(text)
            if mark is None:
                raise self.error(
                    row,
                    f"{column} is {text}, where {text[-4]!r} may mark decimals or thousands. "
                    "Save the table with commas between columns, decimal points and no "
                    "thousands separators.",
                )
        elif "," not in text and "_" not in text:
            try:
                return float(text)
            except ValueError:
                mark = _mark_of(text)
        else:
            mark = _mark_of(text)
        try:
            if mark is not None:
                return float(re.sub(f"[^0-9eE+{mark}-]", "", text).replace(",", "."))
        except ValueError:
            pass
        raise self.error(row, f"{column} is {row[column][:40]!r}, which is not a number.")

    def _decimal_mark(self, column: str) -> str | None:
        """The mark of the first value in the column that can be read only one way."""
        if column not in self._marks:
            texts = (row[column].replace("−", "-") for row in self)
            plain = (t for t in texts if ("." in t or "," in t) and not _AMBIGUOUS.fullmatch(t))
            self._marks[column] = next(filter(None, map(_mark_of, plain)), None)
        return self._marks[column]

    def _usual_mark(self, text: str) -> str | None:
        """Semicolons go with decimal commas, and the other delimiters with decimal points."""
        usual = "," if self.delimiter == ";" else "."
        return usual if usual in text else None

    def _fit(self, cells: list[str], line: int) -> list[str]:
        width = len(self.header)
        if any(cell.strip() for cell in cells[width:]):
            raise DataError(
                f"{self.path}, line {line}: has {len(cells)} values, but the header has {width}. "
                f"Put quotation marks around any value that holds {self.delimiter!r}."
            )
        return cells[:width] + [""] * (width - len(cells))


def read_table(
    path: Path,
    *,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    max_rows: int,
) -> CsvFile:
    """Find the header: the first line that names every required column.

    `aliases` maps other spellings to column names. Letter case, spaces and punctuation in a
    header do not count, and columns that were not asked for are passed over.
    """
    with open_text(path) as file:
        lines = list(islice(text_lines(file), _TITLE_LINES))
    names = {_spelling(name): name for name in (*required, *optional)}
    others = {_spelling(alias): name for alias, name in (aliases or {}).items()}
    nearest: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            try:
                header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                continue
            spellings = [_spelling(cell) for cell in header]
            # A column under its own name wins over one under an alias.
            known = {
                alias: name for alias, name in others.items() if _spelling(name) not in spellings
            }
            found = [names.get(cell) or known.get(cell) for cell in spellings]
            columns = {name: place for place, name in enumerate(found) if name}
            if columns.keys() >= set(required):
                if twice := [name for name in columns if found.count(name) > 1]:
                    raise DataError(
                        f"{path}, line {number}: more than one column gives the {twice[0]}. "
                        "Remove or rename all but one."
                    )
                while not header[-1].strip():
                    header.pop()
                return CsvFile(path, columns, delimiter, header, number, max_rows)
            nearest = max(nearest, columns, key=len)
    missing = ", ".join(name for name in required if name not in nearest)
    cause = f"has no column named {missing}" if "".join(lines).strip() else "is empty"
    raise MissingColumnError(f"{path}: {cause}. It needs a header row: {','.join(required)}.")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 CSV, whole or not at all. An apostrophe keeps text from running as a formula."""
    with whole_file(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 file, and turn whatever stops it being read into a message."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise LimitError(f"{path}: over the limit of {MAX_TABLE_BYTES:,} bytes for a table.")
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        raise DataError(f'{path}: is not UTF-8 text. Save it as "CSV UTF-8".') from error
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror or error}.") from error


def text_lines(file: TextIO) -> Iterator[str]:
    """The lines of a file, without ever holding an endless one in memory."""
    while line := file.readline(_LINE_LENGTH):
        if len(line) == _LINE_LENGTH:
            raise LimitError(f"{file.name}: a line is over the limit of {_LINE_LENGTH:,} bytes.")
        yield line


def _spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _mark_of(text: str) -> str | None:
    return next((mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text)), None)


def _inert(value: object) -> object:
    if isinstance(value, str) and _FORMULA.match(value) and not _SPELLINGS["."].fullmatch(value):
        return f"'{value}"
    return value
