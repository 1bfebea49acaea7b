"""A members' list as people keep it: names, photos and perhaps end dates, among other columns."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from facespace.datasets.dates import DateColumn
from facespace.datasets.faces import Face, Faces, examples
from facespace.datasets.folders import IMAGE_SUFFIX
from facespace.datasets.loading import load_faces
from facespace.datasets.manifests import ALIASES, Listings, face_in, open_manifest
from facespace.errors import DataError, LimitError, RequestError
from facespace.limits import MAX_MANIFEST_ROWS
from facespace.names import person_name, with_plain_spaces
from facespace.tables import CsvFile, MissingColumnError, Row, read_table
from facespace.times import Until, end_of, iso

_ALIASES = {
    **ALIASES,
    **dict.fromkeys(("picture", "portrait", "photo file", "photo path", "image file"), "path"),
    **dict.fromkeys(("name", "full name", "member name", "visitor name"), "subject"),
    **dict.fromkeys(("given name", "forename"), "first name"),
    **dict.fromkeys(("family name", "surname"), "last name"),
}
_END_TITLE = re.compile(r"until|expir|\bend(s|date)?\b|\b(valid|paid) (to|through|thru)\b")


@dataclass(frozen=True, repr=False)
class Members(Faces):
    """Faces to enroll. `until` has the end of each name for which one is stated, or None for never.

    Each face's `name` says which row it is from, and `skipped` why other rows give no face.
    """

    until: Mapping[str, datetime | None] = field(default_factory=dict)
    skipped: tuple[str, ...] = ()


def load_members(
    data: Faces | str | Path, *, pattern: str | None = None, until: Until | None = None
) -> Members:
    """Read a members' list, a manifest or a folder. `until` is for those without a date."""
    if isinstance(data, Faces):
        faces = data
    elif not pattern and (table := _list_at(Path(data).expanduser())):
        faces = _read(table)
    else:
        faces = load_faces(data, pattern=pattern)
    members = faces if isinstance(faces, Members) else Members(faces.items, faces.root, faces.notes)
    if until is None:
        return members
    return replace(members, until={**dict.fromkeys(members.people, end_of(until)), **members.until})


def _list_at(path: Path) -> CsvFile | None:
    """The list in this file, or at the top of this folder. None leaves it to `load_faces`."""
    if not path.is_dir():
        return _open_list(path) if path.is_file() and not IMAGE_SUFFIX.search(path.name) else None
    lists = []
    for file in sorted(path.glob("[!.]*.[ct]sv", case_sensitive=False)):
        with suppress(MissingColumnError):
            table = _open_list(file)
            if "until" in table.columns or not _manifest_at(file):
                lists.append(table)
    if len(lists) > 1:
        names = examples([table.path.name for table in lists])
        raise DataError(f"{path}: holds several lists ({names}). Give the one to use instead.")
    return lists[0] if lists else None


def _manifest_at(path: Path) -> CsvFile | None:
    with suppress(MissingColumnError):
        return open_manifest(path)
    return None


def _open_list(path: Path) -> CsvFile:
    table = _manifest_at(path) or _open_by_names(path)
    titles = [re.sub(r"[\W_]+", " ", title).casefold() for title in table.header]
    ends = [place for place, title in enumerate(titles) if _END_TITLE.search(title)]
    if len(ends) > 1:
        names = examples([table.header[place] for place in ends])
        raise DataError(f"{path}: several columns may give the end ({names}). Rename all but one.")
    if ends:
        table.columns["until"] = ends[0]
    return table


def _open_by_names(path: Path) -> CsvFile:
    for names in ("first name", "last name"), ("subject",):
        with suppress(MissingColumnError):
            return read_table(
                path,
                required=("path", *names),
                optional=("subject",),
                aliases=_ALIASES,
                max_rows=MAX_MANIFEST_ROWS,
            )
    raise MissingColumnError(
        f"{path}: needs a header row with the columns Name and Photo, and perhaps Until."
    )


def _read(table: CsvFile) -> Members:
    if table.count_rows() == 0:
        raise DataError(f"{table.path}: lists nobody.")
    dates, root = DateColumn(row["until"] for row in table), table.path.parent
    rows = _RowReader(table)
    # Dates come first, since one row's date holds for all that person's photos.
    for row in table:
        rows.take_date(row, dates)
    faces = [face for row in table if (face := rows.face(row))]
    notes: tuple[str, ...] = ()
    if "until" in table.columns:
        notes = (f"Took end dates from the column {table.header[table.columns['until']]!r}.",)
    elif "eye1_x" not in table.columns:
        notes = (f"{table.path.name} has no column of end dates, such as Until or Expires.",)
    return Members(faces, root, notes, rows.until, tuple(rows.skipped))


class _RowReader:
    """Turns a list's rows into faces and dates, and notes why any is skipped."""

    def __init__(self, table: CsvFile) -> None:
        self.until: dict[str, datetime | None] = {}
        self.skipped: list[str] = []
        self._table = table
        self._unclear: dict[str, str] = {}  # why a person's end is not known
        self._listings: Listings = {}

    def take_date(self, row: Row, dates: DateColumn) -> None:
        if not row["until"]:
            return
        name = _name_in(row)
        try:
            name = person_name(name)
            end = dates.end(row["until"])
            if self.until.setdefault(name, end) != end:
                raise RequestError("this name has different dates in different rows.")
        except (RequestError, LimitError) as error:
            self._unclear.setdefault(name, str(error))
        if name in self._unclear:
            self.until.pop(name, None)

    def face(self, row: Row) -> Face | None:
        # Rows are numbered as a spreadsheet shows them.
        label = f"Row {self._table.header_line + row.index + 1}"
        try:
            name = person_name(_name_in(row))
            label += f" ({name})"
            # Nobody may get in for ever because their date could not be read.
            if name in self._unclear:
                raise RequestError(self._unclear[name])
            if (end := self.until.get(name)) and end <= datetime.now(UTC):
                raise RequestError(f"their time ended at {iso(end)}.")
            if not row["path"]:
                raise RequestError("the cell for the photo is empty.")
            named = Row(row.index, row.values | {"subject": name})
            face = face_in(self._table, named, self._table.path.parent, self._listings)
        except (RequestError, LimitError) as error:
            self.skipped.append(f"{label}: {error}")
            return None
        return replace(face, name=f"{label}: {face.name}")


def _name_in(row: Row) -> str:
    return with_plain_spaces(row["subject"] or f"{row['first name']} {row['last name']}")
