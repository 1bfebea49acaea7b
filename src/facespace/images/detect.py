"""Loading a face detector, and searching a picture with it from coarse to fine."""

import math
import os
import sys
import threading
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import cv2

from facespace.assets import YUNET, read_asset
from facespace.errors import DetectorError
from facespace.images.decode import Picture
from facespace.images.geometry import Detection
from facespace.images.haar import Haar
from facespace.images.yunet import YuNet

# A face at least this fraction of the largest one's size could as well be the subject.
RIVAL_SIZE = 0.6

# A search at this fraction of full size misses only faces too small to recognise.
_FINE_ENOUGH = 0.7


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
        engine = _engine(self, threading.get_ident())
        longest = max(picture.pixels.shape)
        faces: list[Detection] = []
        side_for_rivals = sys.maxsize
        for usual_side in engine.search_sides:
            side = min(usual_side, side_for_rivals)
            # A small picture is enlarged for the first search only.
            searched_side = min(side, max(longest, engine.search_sides[0]))
            for rough in engine.propose(picture.pixels, searched_side):
                if any(map(rough.overlaps, faces)):
                    continue
                face = engine.confirm(picture.pixels, rough)
                if face and not any(map(face.overlaps, faces)):
                    faces.append(face)
            faces.sort(key=lambda face: -face.side)
            if faces and not background:
                smallest_rival = RIVAL_SIZE * faces[0].side
                side_for_rivals = math.ceil(engine.smallest_face * longest / smallest_rival)
            if side >= min(_FINE_ENOUGH * longest, side_for_rivals):
                break
        return [face.scaled(picture.reduction) for face in faces]


DetectorSource = Detector | str | Path | None


def load_detector(choice: str | Path | None = None) -> Detector:
    """A YuNet file, or "haar". None means FACESPACE_DETECTOR, or else YuNet from the hub."""
    choice = choice or os.environ.get(YUNET.variable)
    if choice == "haar":
        return Detector("haar")
    weights, path = read_asset(YUNET, choice)
    detector = Detector("yunet", weights)
    try:
        _engine(detector, threading.get_ident())
    except DetectorError as error:
        raise YUNET.failure(f"{path}: is not a YuNet model in ONNX format.") from error
    return detector


@lru_cache(maxsize=64)
def _engine(detector: Detector, thread: int) -> YuNet | Haar:
    """Nets and cascades keep state while they run, so each thread has its own."""
    # Photos are shared out among our threads; OpenCV's own would only compete with them.
    cv2.setNumThreads(1)
    if detector.kind == "haar":
        return Haar()
    try:
        return YuNet(detector.weights)
    except (cv2.error, ValueError) as error:
        raise DetectorError("The detector's weights are not a YuNet model.") from error
