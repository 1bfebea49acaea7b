"""Loading a face detector, and searching a picture with it from coarse to fine."""

import itertools
import math
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from facespace import limits
from facespace.assets import YUNET, read_asset
from facespace.errors import DetectorError, LimitError
from facespace.images.decode import Picture
from facespace.images.geometry import Detection
from facespace.images.haar import Haar
from facespace.images.yunet import YuNet

# A face at least this fraction of the largest one's size could as well be the subject.
RIVAL_SIZE = 0.6

# A search at this fraction of full size misses only faces too small to recognise.
_FINE_ENOUGH = 0.7
# A large picture is searched in square tiles, which overlap by more than a small face's size.
_TILE, _OVERLAP = 2560, 256


@dataclass(frozen=True)
class Detector:
    """A face detector: "yunet" with its ONNX `weights`, or "haar". Threads may share one."""

    kind: str
    weights: bytes = field(default=b"", repr=False)

    def __post_init__(self) -> None:
        if self.kind not in ("yunet", "haar"):
            raise DetectorError(f"The detector {self.kind!r} is neither yunet nor haar.")

    def find(self, picture: Picture, *, background: bool = True) -> list[Detection]:
        """The faces, largest first, in the original's coordinates.

        Without `background`, the search ends once it would have seen any rival of the largest.
        """
        engine = _engine(self)
        longest = max(picture.pixels.shape)
        faces: list[Detection] = []
        side_for_rivals = sys.maxsize
        for usual_side in engine.search_sides:
            side = min(usual_side, side_for_rivals)
            # A small picture is enlarged for the first search only.
            searched_side = min(side, max(longest, engine.search_sides[0]))
            if picture.changes is not None and usual_side == engine.search_sides[-1]:
                proposals = _in_changed_part(engine, picture, searched_side / longest)
            else:
                proposals = engine.propose(picture.pixels, searched_side)
            faces = _confirmed(engine, picture, proposals, faces)
            if faces and not background:
                smallest_rival = RIVAL_SIZE * faces[0].side
                side_for_rivals = math.ceil(engine.smallest_face * longest / smallest_rival)
            if side >= min(_FINE_ENOUGH * longest, side_for_rivals):
                break
        return [face.scaled(picture.reduction) for face in faces]

    def look_closer(
        self, picture: Picture, known: Sequence[Detection], *, search: bool
    ) -> list[Detection]:
        """The `known` faces placed exactly in a large picture, and with `search` any smaller ones.

        The search goes through the picture tile by tile, at half its size. That finds every face
        that is large enough to be recognised.
        """
        engine, pixels = _engine(self), picture.pixels
        faces = [face.scaled(1 / picture.reduction) for face in known]
        faces = [engine.confirm(pixels, face) or face for face in faces]
        starts = (range(0, length - _OVERLAP, _TILE - _OVERLAP) for length in pixels.shape)
        for top, left in itertools.product(*starts) if search else ():
            tile = pixels[top : top + _TILE, left : left + _TILE]
            in_tile = engine.propose(tile, max(tile.shape) // 2)
            proposals = (rough.moved(1, complex(left, top)) for rough in in_tile)
            faces = _confirmed(engine, picture, proposals, faces)
        return [face.scaled(picture.reduction) for face in faces]


def _in_changed_part(engine: YuNet | Haar, picture: Picture, scale: float) -> Iterator[Detection]:
    """The rough faces in the rectangle around a frame's `changes`, searched at this scale."""
    assert picture.changes is not None
    cells, cell = (
        np.argwhere(picture.changes),
        np.divide(picture.pixels.shape, picture.changes.shape),
    )
    top, left = (cells.min(axis=0) * cell).astype(int).tolist()
    bottom, right = ((cells.max(axis=0) + 1) * cell).astype(int).tolist()
    part = picture.pixels[top:bottom, left:right]
    for rough in engine.propose(part, math.ceil(scale * max(part.shape))):
        yield rough.moved(1, complex(left, top))


def _confirmed(
    engine: YuNet | Haar, picture: Picture, proposals: Iterable[Detection], known: list[Detection]
) -> list[Detection]:
    """The known faces and those of the proposals that are other faces, largest first."""
    new = [rough for rough in proposals if not any(map(rough.overlaps, known))]
    if len(known) + len(new) > limits.MAX_FACES_IN_A_PHOTO:
        raise LimitError(
            f"{picture.name}: seems to show more faces than the limit of "
            f"{limits.MAX_FACES_IN_A_PHOTO:,}. Cut it into parts."
        )
    faces = list(known)
    for rough in new:
        if any(map(rough.overlaps, faces[len(known) :])):
            continue
        face = engine.confirm(picture.pixels, rough)
        if face and not any(map(face.overlaps, faces)):
            faces.append(face)
    return sorted(faces, key=lambda face: -face.side)


DetectorSource = Detector | str | Path | None


def load_detector(choice: str | Path | None = None) -> Detector:
    """A YuNet file, or "haar". None means FACESPACE_DETECTOR, or else YuNet from the hub."""
    choice = choice or os.environ.get(YUNET.variable)
    if choice == "haar":
        return Detector("haar")
    weights, path = read_asset(YUNET, choice)
    detector = Detector("yunet", weights)
    try:
        _engine(detector)
    except DetectorError as error:
        raise YUNET.failure(f"{path}: is not a YuNet model in ONNX format.") from error
    return detector


def _engine(detector: Detector) -> YuNet | Haar:
    """Cascades keep state while they run, so each thread has its own."""
    return _loaded(detector, threading.get_ident() if detector.kind == "haar" else None)


@lru_cache(maxsize=64)
def _loaded(detector: Detector, thread: int | None) -> YuNet | Haar:
    # Photos are shared out among our threads; OpenCV's own would only compete with them.
    cv2.setNumThreads(1)
    if detector.kind == "haar":
        return Haar()
    try:
        return YuNet(detector.weights)
    except cv2.error as error:
        raise DetectorError("The detector's weights are not a YuNet model.") from error
