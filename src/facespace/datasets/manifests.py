"""Manifests and protocol files: tables with a row for each image."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from facespace.datasets.faces import Face
from facespace.errors import DataError, LimitError, RequestError
from facespace.images.geometry import Eyes, checked_eyes
from facespace.limits import MAX_MANIFEST_ROWS
from facespace.names import person_name
from facespace.tables import CsvFile, Row, read_table

_EYE_COLUMNS = ("eye1_x", "eye1_y", "eye2_x", "eye2_y")
ALIASES = {
    **dict.fromkeys(("file", "filename", "filepath", "image", "image_path", "photo"), "path"),
    **dict.fromkeys(("person", "person_id", "subject_id", "identity"), "subject"),
}
# This marks the columns that are only carried along, to keep their names apart from ours.
_OTHER = "+"
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}

# For each folder that was searched, its entries under their `_loosely` spelled names.
Listings = dict[Path, dict[str, list[str]]]


class _CellError(RequestError):
    """A row lacks its image or its person."""


def open_manifest(path: Path, *, roles: bool = False) -> CsvFile:
    """The table of a manifest or, with `roles`, of a protocol file."""
    table = read_table(
        path,
        required=("path", "subject", "role") if roles else ("path", "subject"),
        optional=("session", "role", *_EYE_COLUMNS),
        aliases=ALIASES,
        max_rows=MAX_MANIFEST_ROWS,
    )
    missing = [column for column in _EYE_COLUMNS if column not in table.columns]
    if 0 < len(missing) < len(_EYE_COLUMNS):
        raise DataError(f"{path}: has some eye columns, but not {', '.join(missing)}.")
    for place, title in enumerate(map(str.strip, table.header)):
        if title and place not in table.columns.values():
            table.columns.setdefault(_OTHER + title, place)
    return table


def read_rows(table: CsvFile, root: Path) -> tuple[list[Face], list[tuple[int, Row]]]:
    """Read the faces, each image once, and the rows, each with the index of its face.

    Rows that list the same image may add to each other, but must not disagree.
    """
    # Counting is quick, and refuses a table past the limit before any file is looked for.
    if table.count_rows() == 0:
        raise DataError(f"{table.path}: lists no images.")
    faces: list[Face] = []
    rows: list[tuple[int, Row]] = []
    first: dict[str, tuple[int, Row]] = {}
    for row, face in _faces(table, root):
        place, earlier = first.setdefault(face.name, (len(faces), row))
        if place == len(faces):
            faces.append(face)
        for field in ("subject", "session", "eyes"):
            old, new = getattr(faces[place], field), getattr(face, field)
            if old is None and new is not None:
                faces[place] = replace(faces[place], **{field: new})
            elif new is not None and new != old:
                line = table.line(earlier.index)
                raise table.error(
                    row, f"{face.name} has the {field} {new}, but {old} on line {line}."
                )
        rows.append((place, row))
    return faces, rows


def _faces(table: CsvFile, root: Path) -> Iterator[tuple[Row, Face]]:
    listings: Listings = {}
    for row in table:
        try:
            yield row, face_in(table, row, root, listings)
        except _CellError as error:
            raise table.error(row, str(error)) from error
        except (RequestError, LimitError) as error:
            raise type(error)(f"{table.path}, line {table.line(row.index)}: {error}") from error


def face_in(table: CsvFile, row: Row, root: Path, listings: Listings) -> Face:
    """The face that one row lists. A row that lists none raises `RequestError`."""
    for column in ("path", "subject"):
        if not row[column]:
            raise _CellError(f"the {column} is empty.")
    name = _locate(root, row["path"], listings)
    if name is None:
        raise _CellError(f"there is no file {row['path'][:300]!r} in {root}.")
    subject, eyes = person_name(row["subject"]), _eyes(table, row)
    session = normalize("NFC", row["session"]) or None
    others = {key[1:]: text for key, text in row.values.items() if key.startswith(_OTHER)}
    return Face(root / name, subject, name, session, eyes, others)


def _eyes(table: CsvFile, row: Row) -> Eyes | None:
    if all(row[column].lower() in _NO_VALUE for column in _EYE_COLUMNS):
        return None
    return checked_eyes([table.number(row, column) for column in _EYE_COLUMNS])


def _locate(root: Path, text: str, listings: Listings) -> str | None:
    """The path of a listed file as the disk spells it, or None if there is no such file."""
    name = posixpath.normpath(text.replace("\\", "/"))
    try:
        if not (root / name).is_file():
            return _locate_loosely(root, name, listings)
        path = Path(name)
        if path.is_absolute() and path.is_relative_to(root.absolute()):
            return path.relative_to(root.absolute()).as_posix()
        return name
    except OSError:
        return None


def _locate_loosely(root: Path, name: str, listings: Listings) -> str | None:
    """Find a file whose path differs in letter case or Unicode form, as on Windows or macOS."""
    path = root
    for part in name.split("/"):
        if path not in listings:
            listings[path] = {}
            for entry in path.iterdir():
                listings[path].setdefault(_loosely(entry.name), []).append(entry.name)
        alike = listings[path].get(_loosely(part), [])
        if part in alike:
            path /= part
        elif len(alike) == 1:
            path /= alike[0]
        else:
            return None
    return path.relative_to(root).as_posix() if path.is_file() else None


def _loosely(name: str) -> str:
    return normalize("NFC", name).casefold()
