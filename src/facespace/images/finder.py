"""Finding the face in a picture: as a ready crop, by given eyes, or by detection."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facespace.arrays import Array
from facespace.errors import CrowdError, ImageError, NoFaceError, RequestError, suggest
from facespace.images.crops import are_crops, check_crop, shared_landmarks, usual_size
from facespace.images.decode import Picture, decode
from facespace.images.detect import RIVAL_SIZE, Detector, DetectorSource, load_detector
from facespace.images.face import FoundFace
from facespace.images.geometry import Box, box_centre, checked_eyes
from facespace.images.quality import defect
from facespace.images.second_look import Mounting, second_look
from facespace.images.sources import ImageSource
from facespace.parallel import fork_safe_lock

MODES = ("none", "eyes", "detect")

# A central face lies within this share of its size from the middle of the image. If it is smaller
# than the second share of the largest face, it is in the background.
_MOST_OFF_CENTRE, _LEAST_CENTRAL_SIZE = 0.7, 0.5
_loading = fork_safe_lock()


class FaceFinder:
    """Finds faces in one way. Threads may share one.

    Mode "none" takes images as ready crops shaped like `crop_size`, or of any shape without it.
    Mode "eyes" uses given eyes, and detects where there are none. Mode "detect" always detects.
    `crop_landmarks` are those that all ready crops share, as shares of their width and height.
    """

    def __init__(
        self,
        mode: str,
        crop_size: tuple[int, int] | None = None,
        detector: DetectorSource = None,
        crop_landmarks: Sequence[complex] = (),
    ) -> None:
        if mode not in MODES:
            raise RequestError(f"There is no alignment {mode!r}. {suggest(mode, MODES)}")
        self.mode = mode
        self.crop_size = None if crop_size is None else (crop_size[0], crop_size[1])
        self.crop_landmarks = tuple(crop_landmarks)
        self.detector_source = detector
        self._mounting: Mounting | None = None

    def at_camera(self, mounting: Mounting) -> FaceFinder:
        """The same finder for the frames of one camera, which may hang any way up."""
        if self.mode != "none":
            self.detector()  # so that the copy does not load one of its own
        finder = copy.copy(self)
        finder._mounting = mounting
        return finder

    def using(self, detector: DetectorSource) -> FaceFinder:
        """The same finder with another detector."""
        return FaceFinder(self.mode, self.crop_size, detector, self.crop_landmarks)

    def detector(self) -> Detector:
        """The detector, which is loaded when it is first needed."""
        with _loading:
            if not isinstance(self.detector_source, Detector):
                self.detector_source = load_detector(self.detector_source)
            return self.detector_source

    def subject(
        self,
        source: ImageSource | Picture,
        eyes: Sequence[float] | Array | None = None,
        *,
        central: bool = False,
    ) -> FoundFace:
        """The one face that the image is of. Much smaller faces in the background don't count.

        With `central`, a face in the middle of the image is the subject even among others.
        """
        picture = decode(source)
        if self.mode == "none":
            return self._ready_crop(picture)
        if self.mode == "eyes" and eyes is not None:
            return _at_eyes(picture, eyes)
        faces = self._detected(picture, background=False)
        count = sum(face.side >= RIVAL_SIZE * faces[0].side for face in faces)
        if central:
            middle = complex(*picture.size) / 2
            nearest = min(faces, key=lambda face: abs(box_centre(face.box) - middle))
            is_central = abs(box_centre(nearest.box) - middle) <= _MOST_OFF_CENTRE * nearest.side
            if is_central and nearest.side >= _LEAST_CENTRAL_SIZE * faces[0].side:
                return replace(nearest, is_in_crowd=count > 1 or nearest is not faces[0])
        if count > 1:
            raise CrowdError(
                f"{picture.name}: shows {count} faces of similar size, and none is clearly the "
                "subject. Use a photo of one person."
            )
        return faces[0]

    def everyone(self, source: ImageSource | Picture) -> list[FoundFace]:
        """Every face in the image, largest first; at least one."""
        picture = decode(source)
        if self.mode == "none":
            return [self._ready_crop(picture)]
        return self._detected(picture, background=True)

    def _ready_crop(self, picture: Picture) -> FoundFace:
        if self.crop_size is not None:
            check_crop(picture, self.crop_size, self.detector)
        _require_face(picture.pixels, picture)
        return FoundFace.ready_crop(picture, self.crop_landmarks)

    def _detected(self, picture: Picture, *, background: bool) -> list[FoundFace]:
        if self._mounting:
            picture, found = self._mounting.search(self.detector(), picture, background=background)
        else:
            found = self.detector().find(picture, background=background)
        if not (self._mounting or picture.is_frame):
            picture, found = second_look(self.detector(), picture, found, background=background)
        # A detector may see a face in noise. A real face may be noisy, but not with all around it.
        if not found or (defect(_inside(found[0].box, picture)) and defect(picture.pixels)):
            raise NoFaceError(
                f"{picture.name}: no face was found. Use a photo that shows both eyes."
            )
        return [FoundFace.detected(picture, face) for face in found]


def choose_finder(
    sources: Sequence[ImageSource] | Array,
    *,
    has_eyes: bool,
    align: str = "auto",
    detector: DetectorSource = None,
    needs_landmarks: bool = False,
) -> tuple[FaceFinder, str]:
    """The finder for a set of images, and a sentence that says which it is and why."""
    if align not in (choices := ("auto", *MODES)):
        raise RequestError(f"There is no alignment {align!r}. {suggest(align, choices)}")
    if align == "eyes" and not has_eyes:
        raise RequestError(
            "Alignment by eyes needs a manifest with the columns eye1_x, eye1_y, eye2_x and "
            'eye2_y. Add them, or use `align="detect"`.'
        )
    if align == "detect":
        return FaceFinder("detect", detector=detector), "Faces are detected and aligned, as asked."
    if align != "none" and has_eyes:
        return FaceFinder("eyes", detector=detector), "Faces are aligned by the given eyes."
    size = usual_size(sources)
    finder = FaceFinder("none", size, detector)

    def of_crops() -> FaceFinder:
        if needs_landmarks:
            finder.crop_landmarks = shared_landmarks(sources, finder.detector())
        return finder

    if align == "none":
        return of_crops(), "Images are used without alignment, as asked."
    if size is not None and are_crops(sources, size, finder.detector):
        reason = f"they are face crops of {size[0]}x{size[1]}"
        return of_crops(), f"Images are used without alignment: {reason}."
    reason = "differ in size" if size is None else "are uncropped photos"
    return FaceFinder("detect", detector=detector), f"Faces are detected: the images {reason}."


def _at_eyes(picture: Picture, eyes: Sequence[float] | Array) -> FoundFace:
    try:
        face = FoundFace.at_eyes(picture, checked_eyes(eyes, picture.size))
    except RequestError as error:
        raise ImageError(f"{picture.name}: {error}") from error
    _require_face(_inside(face.box, picture), picture)
    return face


def _inside(box: Box, picture: Picture) -> Array:
    """The pixels under `box`, as they are: warping would disguise noise."""
    x, y, width, height = np.divide(box, np.tile(picture.reduction, 2))
    rows = slice(max(0, math.floor(y)), math.ceil(y + height))
    return picture.pixels[rows, max(0, math.floor(x)) : math.ceil(x + width)]


def _require_face(pixels: Array, picture: Picture) -> None:
    if cause := defect(pixels):
        raise NoFaceError(f"{picture.name}: shows no face: it is {cause}.")
