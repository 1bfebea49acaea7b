"""Telling ready crops, which a face fills, from whole photos."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from facespace.arrays import Array
from facespace.errors import ImageError, LimitError
from facespace.images.decode import Picture, decode, image_size
from facespace.images.detect import Detector
from facespace.images.face import FoundFace
from facespace.images.haar import has_cascades
from facespace.images.quality import symmetry, thumbnail
from facespace.images.sources import ImageSource

# What gives the user's detector. It may have to download one, so it is called only at need.
DetectorAtNeed = Callable[[], Detector]

_MAX_CROP_SIDE = 512
_LEAST_SIDE = 16
# This many images are sampled for their size, and this many are searched for a face.
_SIZE_SAMPLE = 200
_FACE_SAMPLE = 12
_LANDMARK_SAMPLE = 40
# A size is the usual one if this share of the images have it.
_USUAL_SHARE = 0.8
# A face fills an image if its size is at least this fraction of the image's. The fraction is 0.3
# to 0.55 in portraits, and above 0.7 in crops.
_FILLS = 0.62
_ASPECT_TOLERANCE = 0.03
# A crop is suspected of lying sideways only if its symmetry from top to bottom is above this.
_LEAST_SYMMETRY = 0.25


def usual_size(sources: Sequence[ImageSource] | Array) -> tuple[int, int] | None:
    """The (width, height) that nearly all of the readable images have, if there is one."""
    sizes: Counter[tuple[int, int]] = Counter()
    for source in _sample(sources, _SIZE_SAMPLE):
        with suppress(ImageError, LimitError):  # reported when the image is used
            sizes[image_size(source)] += 1
    for size, count in sizes.items():
        if count >= _USUAL_SHARE * sizes.total():
            return size
    return None


def are_crops(
    sources: Sequence[ImageSource] | Array, size: tuple[int, int], detector: DetectorAtNeed
) -> bool:
    """Whether images of this usual size are small, and not seen to have room around the face."""
    if max(size) > _MAX_CROP_SIDE:
        return False
    pictures = []
    for source in _sample(sources, _FACE_SAMPLE):
        with suppress(ImageError, LimitError):
            if (picture := decode(source)).size == size:
                pictures.append(picture)
    # They are photos only if loose faces outnumber tight ones, in over a quarter of the images.
    loose, tight, quarter = 0, 0, len(pictures) / 4
    # A search is slow, so none is made once the pictures that are left cannot change the answer.
    while loose <= max(tight + len(pictures), quarter):
        if loose + len(pictures) <= max(tight, quarter):
            return True
        with suppress(LimitError):
            fill = _fill(pictures.pop(), detector)
            loose += 0 < fill < _FILLS
            tight += fill >= _FILLS
    return False


def shared_landmarks(
    sources: Sequence[ImageSource] | Array, detector: Detector
) -> tuple[complex, ...]:
    """The median landmarks of a sample of crops, as shares of their width and height.

    One warp for a whole set suits even the crops that are too dark for a detector. The result is
    empty if no face is seen in the sample.
    """
    shares = []
    for source in _sample(sources, _LANDMARK_SAMPLE):
        with suppress(ImageError, LimitError):
            pixels = decode(source).pixels
            height, width = pixels.shape
            # A detector needs some room around a face.
            margin = width // 2
            padded = decode(np.pad(pixels, margin, constant_values=int(np.median(pixels))))
            for detection in detector.find(padded, background=False)[:1]:
                points = FoundFace.detected(padded, detection).landmarks - margin * (1 + 1j)
                shares.append([points.real / width, points.imag / height])
    if not shares:
        return ()
    x, y = np.median(shares, axis=0)
    return tuple((x + 1j * y).tolist())


def check_crop(picture: Picture, size: tuple[int, int], detector: DetectorAtNeed) -> None:
    """Refuse a picture that is not a crop like those of `size`, at whatever resolution."""
    cause = _mismatch(picture, size, detector)
    if cause:
        raise ImageError(
            f"{picture.name}: this image of {picture.size[0]}x{picture.size[1]} {cause}, but face "
            f"crops of {size[0]}x{size[1]} are expected. Give an upright crop like those, or use a "
            "model that finds faces in whole photos, such as the ready one."
        )


def _mismatch(picture: Picture, size: tuple[int, int], detector: DetectorAtNeed) -> str | None:
    """Why the picture is no crop like those of `size`, in words for an error; None if it is one."""
    fits = _same_shape(picture.size, size)
    fits_turned = _same_shape(picture.size[::-1], size)
    if fits_turned and (not fits or _lies_sideways(picture, detector)):
        return "is transposed or turned on its side"
    if not fits:
        return "has another shape, as a whole photo would"
    if picture.size == size:
        return None
    # A detector misses many tight or dark crops, so only a large image must prove to be one.
    large = max(picture.size) > max(2 * _MAX_CROP_SIDE, *size)
    fill = _fill(picture, detector)
    if fill < _FILLS and (fill > 0 or large):
        return "is a whole photo, which no face fills"
    return None


def _lies_sideways(picture: Picture, detector: DetectorAtNeed) -> bool:
    """Whether a square crop is on its side. Symmetry is the quick hint; a detector decides."""
    if min(picture.size) < _LEAST_SIDE:
        return False
    small = thumbnail(picture.pixels)
    if symmetry(small.T) <= max(symmetry(small), _LEAST_SYMMETRY):
        return False
    turned = (decode(np.rot90(picture.pixels, turns)) for turns in (1, 3))
    return any(_fill(each, detector) for each in turned) and not _fill(picture, detector)


def _same_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether two sizes have the same aspect ratio, allowing for rounding to whole pixels."""
    rounding = 1 / min(*size, *other)
    ratio_of_aspects = size[0] * other[1] / (size[1] * other[0])
    return abs(ratio_of_aspects - 1) <= _ASPECT_TOLERANCE + rounding


def _fill(picture: Picture, detector: DetectorAtNeed) -> float:
    """The largest face's size as a fraction of the picture's; 0 if none is seen."""
    # The cascades need no download, so they are asked if OpenCV has them.
    asked = Detector("haar") if has_cascades() else detector()
    faces = asked.find(picture, background=False)
    if not faces:
        return 0.0
    picture_side = float(np.sqrt(np.prod(picture.size)))
    return faces[0].side / picture_side


def _sample(sources: Sequence[ImageSource] | Array, count: int) -> list[ImageSource]:
    """A random sample, the same every time. Even steps could hit each person's one odd frame."""
    rng = np.random.default_rng(0)
    chosen = rng.choice(len(sources), min(count, len(sources)), replace=False)
    return [sources[index] for index in chosen.tolist()]
