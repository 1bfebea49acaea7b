"""Any image as upright 8-bit pixels."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np
from PIL import ExifTags, Image

from facespace.arrays import Array
from facespace.errors import ImageError
from facespace.images.sources import (
    ImageFileSource,
    ImageSource,
    Upload,
    check_pixel_count,
    content_of,
    describe,
    opened,
    read_in,
    reading,
)

# A large photo is halved, up to three times, while its longer side stays at least this.
_WORKING_SIDE = 1500

_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)
# The TIFF tag that says what a value means, and its code for "0 is white".
_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0
# Cameras store 10, 12 or 14 bits in 16-bit files. These are the values that then stand for white.
_WHITE_LEVELS = 255, 1023, 4095, 16383


@dataclass(frozen=True, eq=False)
class Picture:
    """A decoded, upright image, in grey and in colour.

    `size` is the (width, height) of the upright original, to which all coordinates refer. A large
    photo is reduced as it is read, so its `pixels` and `colour` are smaller than that.
    """

    pixels: Array = field(repr=False)  # (h, w) uint8, grey
    size: tuple[int, int]
    name: str
    _make_colour: Callable[[], Array] = field(repr=False)
    _make_full: Callable[[], Picture] | None = field(default=None, repr=False)
    # A video's frames are upright and often empty, so one without a face gets no second look.
    is_frame: bool = False
    # A coarse grid over a camera's frame, which is not zero where the scene has changed. Small
    # faces are costly to find, and are looked for only there.
    changes: Array | None = field(default=None, repr=False)

    def at_full_size(self) -> Picture:
        """The same picture with all its pixels, if it was reduced and they can still be had."""
        return self if self._make_full is None else self._make_full()

    @cached_property
    def colour(self) -> Array:
        """(h, w, 3) uint8, in RGB order. It is made at first use, since most methods need none."""
        return self._make_colour()

    @cached_property
    def digest(self) -> str:
        """A short hash that is equal for equal pixels, whatever the file's name or format."""
        hashed = hashlib.sha256(repr(self.pixels.shape).encode())
        hashed.update(self.pixels.tobytes())
        return hashed.hexdigest()[:24]

    @property
    def reduction(self) -> Array:
        """Original pixels to one of `pixels`, along x and y."""
        return np.divide(self.size, self.pixels.shape[::-1])


def decode(source: ImageSource | Picture) -> Picture:
    """Read a path, a file's bytes, a Pillow image or an array (grey, RGB or RGBA; rows first)."""
    if isinstance(source, Picture):
        return source
    source = read_in(source)
    picture = _decode(source, reduce=True)
    if picture.pixels.shape[::-1] == picture.size:
        return picture
    return replace(picture, _make_full=lambda: _decode(source, reduce=False))


def _decode(source: ImageSource, *, reduce: bool) -> Picture:
    name = describe(source)
    if isinstance(source, str | os.PathLike | Upload):
        with opened(source) as image:
            stored_size = width, height = image.size
            factor = _reduction(image.size) if reduce else 1
            if factor > 1 and image.format == "JPEG":
                # A JPEG can be decoded at a smaller size, and YCbCr has the grey image ready.
                mode = "RGB" if _is_coded_as_rgb(image) else "YCbCr"
                image.draft(mode, (max(1, width // factor), max(1, height // factor)))
                return _picture(image, name, reduce, stored_size)
            return _picture(_with_low_bits(image, source), name, reduce)
    if isinstance(source, Image.Image):
        check_pixel_count(name, *source.size)
        with reading(name):
            return _picture(source, name, reduce)
    if isinstance(source, np.ndarray):
        return _picture(_array_image(source, name), name, reduce)
    raise ImageError(f"Expected a path, bytes, a Pillow image or a NumPy array, but got {name}.")


def _is_coded_as_rgb(jpeg: Image.Image) -> bool:
    """A JPEG says so in Adobe's marker, or by the names of its components."""
    names = bytes(component[0] for component in getattr(jpeg, "layer", ()))
    return jpeg.info.get("adobe_transform") == 0 or names == b"RGB"


def image_size(source: ImageSource) -> tuple[int, int]:
    """The upright (width, height). Of a file, only the header is read."""
    if not isinstance(source, str | os.PathLike | Upload):
        return decode(source).size
    with opened(source) as image:
        # Pillow's TIFF reader gives the upright size itself.
        sideways = image.format != "TIFF" and _orientation(image) in _SIDEWAYS
        return (image.height, image.width) if sideways else image.size


def _with_low_bits(image: Image.Image, source: ImageFileSource) -> Image.Image:
    """Read 16-bit colour again if it looks dark, since Pillow keeps only each value's top byte."""
    if image.mode != "RGB" or image.format not in ("PNG", "TIFF", "PPM"):
        return image
    if np.max(image.getextrema()) > _WHITE_LEVELS[-1] // 256 + 1:
        return image
    # OpenCV turns the image upright by itself.
    content = np.frombuffer(content_of(source), np.uint8)
    in_bgr = cv2.imdecode(content, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if in_bgr is None or in_bgr.dtype != np.uint16:
        return image
    return _array_image(in_bgr[:, :, ::-1], describe(source))


def _picture(
    image: Image.Image, name: str, reduce: bool, stored_size: tuple[int, int] | None = None
) -> Picture:
    image.load()
    orientation = _orientation(image)
    width, height = stored_size or image.size
    size = (height, width) if orientation in _SIDEWAYS else (width, height)

    def upright_pixels(mode: str) -> Array:
        converted = _converted(image, mode, name)
        factor = _reduction(converted.size) if reduce else 1
        if factor > 1:
            converted = converted.reduce(factor)
        if orientation in _TO_UPRIGHT:
            converted = converted.transpose(_TO_UPRIGHT[orientation])
        return np.asarray(converted)

    return Picture(upright_pixels("L"), size, name, lambda: upright_pixels("RGB"))


def _reduction(size: tuple[int, int]) -> int:
    for factor in (8, 4, 2):
        if max(size) >= factor * _WORKING_SIDE:
            return factor
    return 1


def _orientation(image: Image.Image) -> int:
    try:
        # The PNG reader's own method decodes the whole image first.
        return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a photo with damaged metadata as it is stored
        return 1


def _converted(image: Image.Image, mode: str, name: str) -> Image.Image:
    """The image as a viewer shows it, in 8-bit grey ("L") or colour ("RGB")."""
    if image.mode.startswith(("I", "F")):
        pixels = _eight_bits(np.asarray(image), name)
        # Pillow inverts such a file only if it has 8 bits.
        is_negative = getattr(image, "tag_v2", {}).get(_PHOTOMETRIC) == _WHITE_IS_ZERO
        image = Image.fromarray(255 - pixels if is_negative else pixels)
    elif image.mode == "LAB":
        image = image.getchannel("L")
    elif image.has_transparency_data:
        # What a viewer hides must not be recognised.
        shown = image.convert("RGBA")
        image = Image.new(mode, image.size, "white")
        image.paste(shown.convert(mode), mask=shown.getchannel("A"))
    return image if image.mode == mode else image.convert(mode)


def _array_image(array: Array, name: str) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.ndim != 2 and not (array.ndim == 3 and array.shape[2] in (3, 4)):
        raise ImageError(
            f"{name}: an image must be (height, width), or (height, width, 3 or 4) in RGB order."
        )
    check_pixel_count(name, array.shape[1], array.shape[0])
    return Image.fromarray(_eight_bits(array, name))


def _eight_bits(values: Array, name: str) -> Array:
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "buif":
        raise ImageError(f"{name}: pixels must be real numbers, not {values.dtype}.")
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise ImageError(f"{name}: holds NaN or infinite values.")
    white = _white_level(values, high)
    # Resampling a float image overshoots its range a little.
    if low < -0.25 * white or high > 1.25 * white:
        raise ImageError(
            f"{name}: values run from {low:g} to {high:g}. Scale them to 0 to 1, or 0 to 255."
        )
    scaled = values.astype(np.float32)
    scaled *= 255 / white
    return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)


def _white_level(values: Array, high: float) -> int:
    """The value that stands for white. Wide types often hold fewer bits than they could."""
    if values.dtype.kind in "bf":
        return 1 if high <= 1.25 else 255
    white = next((level for level in _WHITE_LEVELS if high <= level), 65535)
    is_widened_from_eight_bits = 255 < white < 65535 and not (values % 257).any()
    return 65535 if is_widened_from_eight_bits else white
