"""Protocols that list pairs of images in folds, in the format of LFW's pairs.txt."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from facespace.arrays import Array, grouped
from facespace.datasets.faces import Face, Faces, counted, examples
from facespace.datasets.folders import IMAGE_SUFFIX, list_folder
from facespace.datasets.loading import known_faces
from facespace.datasets.splits import Protocol
from facespace.errors import DataError, LimitError
from facespace.limits import MAX_MANIFEST_ROWS
from facespace.tables import first_lines, open_lines

_NUMBER = "[0-9]{1,9}"
_HEADER = re.compile(rf"{_NUMBER}(\s+{_NUMBER})?")
_MATCHED = re.compile(rf"(\S+)\s+({_NUMBER})\s+({_NUMBER})")
_MISMATCHED = re.compile(rf"(\S+)\s+({_NUMBER})\s+(\S+)\s+({_NUMBER})")


@dataclass(frozen=True)
class PairProtocol(Protocol):
    """Faces, and the pairs of them that are compared. It has folds in place of splits.

    `pairs` holds indices into `faces`, and has the shape (folds, 2, n, 2). Each fold has n matched
    pairs and then n mismatched ones, and each pair has two images.
    """

    pairs: Array = field(kw_only=True, repr=False, compare=False)


def starts_as_pairs(path: Path) -> bool:
    """Whether the first line that is not blank holds just one or two whole numbers."""
    lines = (line.strip() for line in first_lines(path))
    return bool(_HEADER.fullmatch(next(filter(None, lines), "")))


def read_pairs(data: Faces | str | Path, path: Path) -> PairProtocol:
    """Read a file that `starts_as_pairs`, and find the images that it names among `data`."""
    folds, count, lines = _read_lines(path)
    known = known_faces(data)
    files = _files_by_stem(known)

    faces: list[Face] = []
    place_of: dict[str, int] = {}
    places = []
    for row, (number, line) in enumerate(lines):
        where = f"{path}, line {number}"
        is_matched = row % (2 * count) < count
        for person, shot in _parse_pair(line, where, count, is_matched=is_matched):
            stem = f"{person}/{person}_{shot:04d}"
            if stem not in place_of:
                place_of[stem] = len(faces)
                face = _only_face(files.get(stem, []), stem, where)
                faces.append(replace(face, subject=person))
            places.append(place_of[stem])

    description = f"{counted(folds, 'fold')} of {count:,} matched and {count:,} mismatched pairs."
    pairs = np.reshape(places, (folds, 2, count, 2))
    used = replace(known, items=faces)
    return PairProtocol(path.name, used, (), description, fixed=True, pairs=pairs)


def _read_lines(path: Path) -> tuple[int, int, list[tuple[int, str]]]:
    """The number of folds, a fold's number of matched pairs, and each pair's numbered line."""
    lines = []
    with open_lines(path) as text:
        for number, line in enumerate(text, 1):
            if number > MAX_MANIFEST_ROWS:
                raise LimitError(f"{path}: over the limit of {MAX_MANIFEST_ROWS:,} lines.")
            if line.strip():
                lines.append((number, line.strip()))

    number, header = lines.pop(0)
    sizes = [int(word) for word in header.split()]
    folds = sizes[0] if len(sizes) == 2 else 1
    count = sizes[-1]
    if not folds or not count:
        raise DataError(f"{path}, line {number}: the numbers of folds and pairs cannot be 0.")
    expected = 2 * folds * count
    if len(lines) != expected:
        raise DataError(
            f"{path}, line {number}: announces {counted(folds, 'fold')} of {count:,} matched and "
            f"{count:,} mismatched pairs. That takes {expected:,} lines of pairs, but the file "
            f"has {len(lines):,}."
        )
    return folds, count, lines


def _parse_pair(line: str, where: str, count: int, *, is_matched: bool) -> list[tuple[str, int]]:
    """The person and the number of each of a line's two images."""
    found = (_MATCHED if is_matched else _MISMATCHED).fullmatch(line)
    if found is None:
        wanted = 'matched pair, such as "Ann 1 2"'
        if not is_matched:
            wanted = 'mismatched pair, such as "Ann 1 Bo 2"'
        raise DataError(
            f"{where}: expected a {wanted}, but found {line[:80]!r}. Each fold lists "
            f"{count:,} matched and then {count:,} mismatched pairs."
        )
    if is_matched:
        person, first, second = found.groups()
        if int(first) == int(second):
            raise DataError(f"{where}: pairs an image of {person} with itself.")
        return [(person, int(first)), (person, int(second))]
    person, first, other_person, second = found.groups()
    if person == other_person:
        raise DataError(f"{where}: a mismatched pair needs two people, but both are {person}.")
    return [(person, int(first)), (other_person, int(second))]


def _files_by_stem(known: Faces) -> dict[str, list[Face]]:
    """The images under names such as "Ann/Ann_0001". Known faces win, since they may have eyes."""
    in_folder = []
    if known.root is not None:
        names = filter(IMAGE_SUFFIX.search, list_folder(known.root).files)
        in_folder = [Face(known.root / name, "", name) for name in names]
    groups = grouped(in_folder, _stem) + grouped(known, _stem)
    return {_stem(group[0]): group for group in groups}


def _stem(face: Face) -> str:
    """An image's folder and file name, without the suffix."""
    parts = IMAGE_SUFFIX.sub("", face.name).split("/")
    return "/".join(parts[-2:])


def _only_face(candidates: list[Face], stem: str, where: str) -> Face:
    if not candidates:
        raise DataError(f"{where}: the data hold no image {stem}.jpg, nor one with another suffix.")
    if len(candidates) > 1:
        names = examples([face.name for face in candidates])
        raise DataError(f"{where}: several images could be meant: {names}. Keep only one.")
    return candidates[0]
