"""What a data set holds, and what in it will cause trouble."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw

from facespace.arrays import Array
from facespace.datasets import Face, Faces, duplicate_groups
from facespace.errors import ImageError, LimitError, NoFaceError
from facespace.files import whole_file
from facespace.images import DetectorSource, choose_aligner, decode
from facespace.method import DEFAULT_METHOD, PRESETS
from facespace.model.acquire import frame_of, image_list
from facespace.parallel import parallel_map

_SHEET_FACES = 3000
_CAPTION = 12


@dataclass(frozen=True)
class Inspection:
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


@dataclass(frozen=True)
class _Look:
    size: tuple[int, int] | None = None
    digest: str | None = None
    crop: Array | None = None
    error: type[Exception] | None = None
    message: str = ""


def inspect_faces(
    faces: Faces, *, align: str = "auto", detector: DetectorSource = None, sheet: Path | None = None
) -> Inspection:
    """Read and align every image. `sheet` gets a picture of up to 3,000 of the aligned faces."""
    sources, eyes = image_list(faces)
    aligner, alignment = choose_aligner(sources, has_eyes=any(eyes), align=align, detector=detector)
    frame, stride = frame_of(PRESETS[DEFAULT_METHOD]), math.ceil(len(faces) / _SHEET_FACES)

    def look(index: int) -> _Look:
        picture, crop, kind, message = None, None, None, ""
        try:
            picture = decode(sources[index])
            face = aligner.subject(picture, eyes[index])
            crop = face.crop(frame) if sheet and not index % stride else None
        except (ImageError, LimitError) as error:
            kind, message = type(error), str(error)
        size, digest = (picture.size, picture.digest) if picture else (None, None)
        return _Look(size, digest, crop, kind, message)

    looks = list(parallel_map(look, range(len(faces)), label="Reading faces"))
    if sheet:
        shown = [
            (f, seen.crop) for f, seen in zip(faces, looks, strict=True) if seen.crop is not None
        ]
        _write_sheet(sheet, shown, frame.width, frame.height)
    groups = [faces.take(group) for group in duplicate_groups(seen.digest for seen in looks)]
    sizes = Counter(f"{seen.size[0]}x{seen.size[1]}" for seen in looks if seen.size)
    errors = [(issubclass(seen.error, NoFaceError), seen.message) for seen in looks if seen.error]
    return Inspection(
        images=len(faces),
        people=len(faces.people),
        sessions=len({face.session for face in faces} - {None}),
        counts=dict(Counter(faces.subjects)),
        sizes=dict(sizes.most_common()),
        align=aligner.mode,
        alignment=alignment,
        duplicates=[[face.name for face in group] for group in groups],
        conflicts=[[face.name for face in group] for group in groups if len(group.people) > 1],
        unreadable=[message for faceless, message in errors if not faceless],
        failures=[message for faceless, message in errors if faceless],
        notes=faces.notes,
    )


def _write_sheet(path: Path, shown: list[tuple[Face, Array]], width: int, height: int) -> None:
    columns = max(1, math.ceil(math.sqrt(1.5 * len(shown))))
    across, down = width + 2, height + _CAPTION + 2
    page = Image.new("L", (columns * across, max(1, math.ceil(len(shown) / columns)) * down), 255)
    for place, (face, crop) in enumerate(shown):
        tile = Image.new("L", (width, height + _CAPTION), 255)
        tile.paste(Image.fromarray(crop))
        ImageDraw.Draw(tile).text((0, height), face.subject, fill=0)
        page.paste(tile, (place % columns * across, place // columns * down))
    with whole_file(path) as draft:
        page.save(draft, "JPEG" if path.suffix.lower() in (".jpg", ".jpeg") else "PNG")
