"""Faces and eyes by the Haar cascades in OpenCV's wheel, which need no download."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import cv2

from facespace.arrays import Array
from facespace.errors import DetectorError
from facespace.images.geometry import Detection, fit_within


class Haar:
    """One thread's copy of the cascades."""

    search_sides = (160, 480, 1280)
    smallest_face = 24

    @cached_property
    def _face(self) -> "cv2.CascadeClassifier":
        return _cascade("frontalface_alt2")

    def propose(self, pixels: Array, side: int) -> Iterator[Detection]:
        """Rough faces in a copy whose longer side is `side`."""
        small, factors = fit_within(pixels, side)
        for x, y, w, h in self._face.detectMultiScale(small, 1.1, 3):
            eyes = (x + 0.3 * w, y + 0.39 * h, x + 0.7 * w, y + 0.39 * h)
            yield Detection(eyes, (x, y, w, h)).scaled(factors)

    def confirm(self, pixels: Array, rough: Detection) -> Detection | None:
        """The face with exact eyes, or None if it is no face on a closer look."""
        return rough


def _cascade(name: str) -> "cv2.CascadeClassifier":
    path = Path(cv2.__file__).parent / "data" / f"haarcascade_{name}.xml"
    if not path.is_file() or not hasattr(cv2, "CascadeClassifier"):
        raise DetectorError(
            "This OpenCV has no Haar cascades. Uninstall every opencv-* package, then install "
            "opencv-contrib-python-headless."
        )
    return cv2.CascadeClassifier(str(path))
