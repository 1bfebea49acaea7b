"""The file names and eye files of published data sets."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from facespace.datasets.faces import Face
from facespace.datasets.labels import Label, Labels, left_out, stem
from facespace.errors import DataError
from facespace.images.geometry import Eyes, checked_eyes
from facespace.tables import open_lines

XM2VTS = re.compile(r"(?P<subject>\d{3})_(?P<session>[1-4])_(?P<shot>[12])")
GREY_FERET = re.compile(r"(?P<subject>\d{5})[a-z]{2}\d{3}[a-z]{0,2}_(?P<session>\d{6})")
COLOUR_FERET = re.compile(r"(?P<subject>\d{5})_(?P<session>\d{6})_[a-z]{2}(?:_[a-z])?")
MUCT = re.compile(r"i(?P<subject>\d{3})(?P<session>[q-z])[a-e]-[fm][gn]")
YALE_B = re.compile(r"yaleB\d\d_P00A(?P<azimuth>[+-]\d{3})E(?P<elevation>[+-]\d\d)")
YALE_B_AMBIENT = re.compile(r"yaleB\d\d_P\d\d_Ambient")

_FERET_EYE = re.compile(r"(?:left|right)_eye_coord(?:inate)?s= ?(-?[\d.]+) (-?[\d.]+)")
_REDUCED_COPY = re.compile(r"(^|/)(smaller|thumbnails)/")


def by_published_names(names: Sequence[str]) -> Labels | None:
    """People and sessions, if the files are named as in FERET, XM2VTS or MUCT."""
    found = {layout: _matches(layout, names) for layout in (COLOUR_FERET, GREY_FERET, XM2VTS, MUCT)}
    if sum(map(len, found.values())) < 0.9 * len(names):
        return None
    # Colour FERET's discs also hold grey and reduced copies, which would leak across a split.
    matches = found[COLOUR_FERET] or max(found.values(), key=len)
    full_size = {name: match for name, match in matches.items() if not _REDUCED_COPY.search(name)}
    matches = full_size or matches
    if found[XM2VTS]:
        # Anybody might number photos 001_1_1, so the folders must not name other people.
        parents = {name: name.rpartition("/")[0] for name in matches}
        agree = all(parents[name].endswith(match["subject"]) for name, match in matches.items())
        if not agree and len(set(parents.values())) > 1:
            return None
    labels: dict[str, Label] = {
        name: (match["subject"], match["session"]) for name, match in matches.items()
    }
    return labels, left_out(names, labels, "of another size or naming")


def with_published_eyes(faces: Sequence[Face], folder: Path, files: Iterable[str]) -> list[Face]:
    """Add the eyes from XM2VTS's `NAME.pos`, or FERET's `NAME.txt`, `NAME.gnd` or `coords*`."""
    by_file_name = {name.rpartition("/")[2]: name for name in files}
    # Eye files are matched by name alone, which is safe only where a name belongs to one person.
    stems = {stem(face.name) for face in faces}
    stems_with_people = {(stem(face.name), face.subject) for face in faces}
    if len(stems_with_people) > len(stems):
        return list(faces)
    table: dict[str, Eyes] = {}
    if any(map(GREY_FERET.fullmatch, stems)):
        for file_name, name in by_file_name.items():
            if "coords" in file_name.lower():
                table |= _eye_table(folder / name)

    def eyes_of(key: str) -> Eyes | None:
        if XM2VTS.fullmatch(key) and (name := by_file_name.get(f"{key}.pos")):
            return _eyes(words_in(folder / name), folder / name)
        for layout, suffix in (COLOUR_FERET, "txt"), (GREY_FERET, "gnd"):
            if layout.fullmatch(key) and (name := by_file_name.get(f"{key}.{suffix}")):
                pairs = _FERET_EYE.findall(" ".join(words_in(folder / name)))
                if len(pairs) == 2:
                    return _eyes([*pairs[0], *pairs[1]], folder / name)
        return table.get(key)

    completed = []
    for face in faces:
        eyes = None if face.eyes else eyes_of(stem(face.name))
        completed.append(replace(face, eyes=eyes) if eyes else face)
    return completed


def words_in(path: Path) -> list[str]:
    """The words of a small text file."""
    with open_lines(path) as text:
        return [word for line in text for word in line.split()]


def _matches(layout: re.Pattern[str], names: Sequence[str]) -> dict[str, re.Match[str]]:
    return {name: match for name in names if (match := layout.fullmatch(stem(name)))}


def _eye_table(path: Path) -> dict[str, Eyes]:
    """Grey FERET's eyes by image. Each line holds an image's name and then its coordinates."""
    table = {}
    with open_lines(path) as text:
        for number, line in enumerate(text, 1):
            words = line.split()
            if words and (image := GREY_FERET.match(words[0])):
                table[image[0]] = _eyes(words[1:5], f"{path}, line {number}")
    return table


def _eyes(words: Sequence[str], place: Path | str) -> Eyes:
    """Sources differ on whose left is meant, so the eyes are put in order across the image."""
    try:
        x1, y1, x2, y2 = map(float, words)
        return checked_eyes(sorted([(x1, y1), (x2, y2)]))
    except ValueError as error:
        raise DataError(f"{place}: does not give two eye centres, as x y x y.") from error
