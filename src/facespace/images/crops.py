"""Telling ready crops, which a face fills, from whole photos."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from facespace.arrays import Array
from facespace.errors import ImageError, LimitError
from facespace.images.decode import Picture, decode, image_size
from facespace.images.detect import Detector
from facespace.images.sources import ImageSource

_MAX_CROP_SIDE = 512
_SIZE_SAMPLE = 200
_FACE_SAMPLE = 12
_USUAL_SHARE = 0.8
_FILLS = 0.62
_ASPECT_TOLERANCE = 0.03


def usual_size(sources: Sequence[ImageSource] | Array) -> tuple[int, int] | None:
    """The (width, height) that nearly all of the readable images have, if there is one."""
    sizes: Counter[tuple[int, int]] = Counter()
    for source in _sample(sources, _SIZE_SAMPLE):
        with suppress(ImageError, LimitError):  # reported when the image is used
            sizes[image_size(source)] += 1
    return next((size for size, n in sizes.items() if n >= _USUAL_SHARE * sizes.total()), None)


def are_crops(sources: Sequence[ImageSource] | Array, size: tuple[int, int]) -> bool:
    """Whether images of this usual size are small, and not seen to have room around the face."""
    if max(size) > _MAX_CROP_SIDE:
        return False
    fills = []
    for source in _sample(sources, _FACE_SAMPLE):
        with suppress(ImageError, LimitError):
            if (picture := decode(source)).size == size:
                fills.append(_fill(picture))
    loose = sum(0 < fill < _FILLS for fill in fills)
    return loose <= max(sum(fill >= _FILLS for fill in fills), len(fills) / 4)


def check_crop(picture: Picture, size: tuple[int, int]) -> None:
    """Refuse a picture that is not a crop like those of `size`, at whatever resolution."""
    if picture.size == size:
        return
    if _same_shape(picture.size, size):
        if not 0 < _fill(picture) < _FILLS:
            return
        cause = "is a whole photo, which the face does not fill"
    elif _same_shape(picture.size[::-1], size):
        cause = "has its width and height swapped, as if transposed or turned on its side"
    else:
        cause = "has another shape, as a whole photo would"
    raise ImageError(
        f"{picture.name}: this image of {picture.size[0]}x{picture.size[1]} {cause}, but face "
        f"crops of {size[0]}x{size[1]} are expected. Give an upright crop like those, or train "
        "with --align detect to use photos."
    )


def _same_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    rounding = 1 / min(*size, *other)
    return abs(size[0] * other[1] / (size[1] * other[0]) - 1) <= _ASPECT_TOLERANCE + rounding


def _fill(picture: Picture) -> float:
    """The largest face's size as a fraction of the picture's; 0 if the cascade sees none."""
    faces = Detector("haar").find(picture, background=False)
    return faces[0].side / float(np.sqrt(np.prod(picture.size))) if faces else 0.0


def _sample(sources: Sequence[ImageSource] | Array, count: int) -> list[ImageSource]:
    """A fixed random sample: even steps could fall on each person's one odd frame."""
    chosen = np.random.default_rng(0).choice(len(sources), min(count, len(sources)), replace=False)
    return [sources[index] for index in chosen.tolist()]
