"""What a data set holds, and what in it will cause trouble."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from facespace.arrays import Array
from facespace.datasets import Faces, duplicate_groups
from facespace.embedders import embedder_for
from facespace.errors import NoFaceError
from facespace.files import whole_file
from facespace.images import DetectorSource, acquire
from facespace.method import DEFAULT_METHOD, PRESETS

_SHEET_FACES = 3000
_CAPTION = 12


@dataclass(frozen=True)
class Inspection:
    """What `facespace inspect` says about a data set."""

    images: int
    people: int
    sessions: int
    counts: dict[str, int]  # images of each person
    sizes: dict[str, int]  # images of each size, the most common first
    align: str
    alignment: str
    duplicates: list[list[str]]  # names with the same pixels
    conflicts: list[list[str]]  # those of them that are under two people
    unreadable: list[str]
    failures: list[str]
    notes: tuple[str, ...]


def inspect_faces(
    faces: Faces, *, align: str = "auto", detector: DetectorSource = None, sheet: Path | None = None
) -> Inspection:
    """Read and align every image. `sheet` gets a picture of up to 3,000 of the aligned faces."""
    cutters = {"face": embedder_for(PRESETS[DEFAULT_METHOD])}
    acquired = acquire(faces, cutters, align=align, detector=detector, skip_unreadable=True)
    if sheet:
        stride = math.ceil(len(faces) / _SHEET_FACES)
        shown = np.flatnonzero(acquired.found)[::stride]
        _write_sheet(sheet, faces.take(shown).subjects, acquired.crops["face"][shown])

    copies = duplicate_groups(digest or None for digest in acquired.digests)
    groups = [faces.take(group) for group in copies]
    sizes = Counter(f"{size[0]}x{size[1]}" for size in acquired.sizes if size)
    errors = acquired.failures.values()
    return Inspection(
        images=len(faces),
        people=len(faces.people),
        sessions=len({face.session for face in faces} - {None}),
        counts=dict(Counter(faces.subjects)),
        sizes=dict(sizes.most_common()),
        align=acquired.finder.mode,
        alignment=acquired.alignment,
        duplicates=[[face.name for face in group] for group in groups],
        conflicts=[[face.name for face in group] for group in groups if len(group.people) > 1],
        unreadable=[str(error) for error in errors if not isinstance(error, NoFaceError)],
        failures=[str(error) for error in errors if isinstance(error, NoFaceError)],
        notes=faces.notes,
    )


def _write_sheet(path: Path, subjects: Sequence[str], crops: Array) -> None:
    count, height, width = crops.shape
    columns = max(1, math.ceil(math.sqrt(1.5 * count)))
    rows = max(1, math.ceil(count / columns))
    across, down = width + 2, height + _CAPTION + 2
    page = Image.new("L", (columns * across, rows * down), 255)
    for place, (subject, crop) in enumerate(zip(subjects, crops, strict=True)):
        tile = Image.new("L", (width, height + _CAPTION), 255)
        tile.paste(Image.fromarray(crop))
        ImageDraw.Draw(tile).text((0, height), subject, fill=0)
        row, column = divmod(place, columns)
        page.paste(tile, (column * across, row * down))
    with whole_file(path, private=True) as draft:
        page.save(draft, "JPEG" if path.suffix.lower() in (".jpg", ".jpeg") else "PNG")
