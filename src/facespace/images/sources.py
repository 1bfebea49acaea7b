"""The forms in which an image may be given, and opening those that are files."""

import bz2
import io
import math
import os
import stat
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from PIL import Image, ImageFile, PngImagePlugin, UnidentifiedImageError

# This is slow to load, so it waits until a file needs it.
lazy import pillow_heif

from facespace import limits
from facespace.arrays import Array
from facespace.errors import FacespaceError, ImageError, LimitError


@dataclass(frozen=True)
class Upload:
    """The bytes of an image file, and the name by which messages call it."""

    data: bytes = field(repr=False)
    name: str


type ImageFileSource = str | os.PathLike[str] | Upload
type ImageSource = ImageFileSource | Image.Image | Array | bytes | IO[bytes]

# Pillow is limited to these, since some of its other readers start external programs. It loads
# the rest of its plugins only when it gets past the first five, so those come first.
_COMMON_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP")
_HEIF_FORMATS = ("HEIF", "AVIF")
IMAGE_FORMATS = "JPEG, PNG, PNM, TIFF, BMP, GIF, WebP, HEIC, AVIF"
# A raw MJPEG stream is told from a photo within so many bytes.
_MJPEG_BYTES = 4_000_000
# A HEIC file is a row of boxes, and its pixels are in the third or fourth.
_LEADING_BOXES = 16
_LONGEST_NAME = 1024

# Editors leave megabytes of history in a PNG's text, and Pillow calls a file with over one damaged.
# Its limit on all of a file's text together still holds.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)

# Warning filters belong to the whole process, so only one thread may change them at a time.
_filters_lock = threading.Lock()


def read_in(source: ImageSource) -> ImageSource:
    """Bytes, or the rest of an open file, as an `Upload`. Any other source stays as it is."""
    if isinstance(source, io.TextIOBase):
        raise ImageError('An image file must be opened for bytes, with the mode "rb".')
    if isinstance(source, bytes | bytearray | memoryview):
        return Upload(bytes(source), f"an image of {len(source):,} bytes")
    if hasattr(source, "read"):
        name = str(getattr(source, "name", None) or "an open file")
        return Upload(source.read(limits.MAX_IMAGE_BYTES + 1), name)
    return source


def describe(source: ImageSource) -> str:
    """The name of `source` in messages."""
    if isinstance(source, Upload):
        return source.name
    if isinstance(source, str | os.PathLike):
        # Text this long is no path. It may be a whole photo in base64, which no log should hold.
        text = os.fspath(source)
        return text if len(text) <= _LONGEST_NAME else f"a text of {len(text):,} characters"
    if isinstance(source, Image.Image):
        filename = os.fsdecode(getattr(source, "filename", None) or "")
        return filename or f"an image of {source.width}x{source.height} pixels"
    if hasattr(source, "shape"):
        return f"an array of shape {tuple(source.shape)}"
    return f"an object of type {type(source).__name__}"


def check_pixel_count(name: str, width: int, height: int) -> None:
    """Refuse an image that is empty or past the limit."""
    if width * height > limits.MAX_PIXELS:
        raise _too_many_pixels(name, f"{width}x{height} pixels")
    if width * height == 0:
        raise ImageError(f"{name}: has no pixels.")


@contextmanager
def reading(name: str, kind: str = "image") -> Iterator[None]:
    """Report any failure inside as a damaged file, since decoders raise many unrelated classes."""
    try:
        yield
    except FacespaceError, MemoryError:
        raise
    except Image.DecompressionBombError as error:
        # Pillow refuses a very large image itself, before we can see its width and height.
        raise _too_many_pixels(name, "its size") from error
    except Exception as error:
        raise ImageError(
            f"{name}: the {kind} file is truncated or damaged ({str(error).strip()})."
        ) from error


@contextmanager
def opened(source: ImageFileSource) -> Iterator[ImageFile.ImageFile]:
    """The image with only its header read, once it is known to be within the limits."""
    name = describe(source)
    with binary_file(source, name) as file:
        length = file.seek(0, os.SEEK_END)
        if length == 0:
            raise ImageError(f"{name}: the file is empty.")
        if length > limits.MAX_IMAGE_BYTES:
            raise LimitError(
                f"{name}: {length / 1e6:.0f} MB is past the limit of "
                f"{limits.MAX_IMAGE_BYTES / 1e6:g} MB for an image. Save a smaller copy."
            )
        with reading(name):
            image = _identify(file, name)
        with reading(name, image.format or "image"):
            check_pixel_count(name, *image.size)
            if image.format in _HEIF_FORMATS:
                _check_boxes(file, length)
            if image.format == "PPM":
                _check_line_ends(image, file, length, name)
            yield image


def holds_other_content(source: ImageFileSource) -> bool:
    """Whether this is a file with something in it that is not one image, and so may be a video."""
    try:
        with binary_file(source, "") as file, reading(""):
            start = file.read(16)
            try:
                image = _identify(file, "")
            except ImageError:
                return bool(start)
            # A raw MJPEG stream starts as a photo does. A phone may append a picture or two to a
            # photo, but in a stream one JPEG ends and the next starts alike, again and again.
            file.seek(0)
            return image.format == "JPEG" and file.read(_MJPEG_BYTES).count(b"\xff\xd9" + start) > 2
    except FacespaceError:
        return False  # reading it as an image gives the cause


def content_of(source: ImageFileSource) -> bytes:
    """The bytes of a file that `opened` has found to be within the limits."""
    with binary_file(source, describe(source)) as file:
        return file.read()


def _too_many_pixels(name: str, size: str) -> LimitError:
    return LimitError(
        f"{name}: {size} is past the limit of {limits.MAX_PIXELS / 1e6:g} megapixels. "
        "Save a smaller copy."
    )


def binary_file(source: ImageFileSource, name: str) -> IO[bytes]:
    """The source, open for reading. `name` stands for it in messages."""
    if isinstance(source, Upload):
        return io.BytesIO(source.data)
    path = Path(source)
    try:
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise ImageError(f"{name}: is a folder or a device, not an image file.")
        if path.suffix.lower() != ".bz2":
            return path.open("rb")
        with bz2.open(path) as packed:  # as colour FERET is distributed
            return io.BytesIO(packed.read(limits.MAX_IMAGE_BYTES + 1))
    except (OSError, ValueError, EOFError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ImageError(f"{name}: cannot be read: {cause}.") from error


def _identify(file: IO[bytes], name: str) -> ImageFile.ImageFile:
    with suppress(UnidentifiedImageError):
        return _open_quietly(file, _COMMON_FORMATS)

    pillow_heif.register_heif_opener()
    try:
        return _open_quietly(file, _HEIF_FORMATS)
    except UnidentifiedImageError as error:
        raise ImageError(
            f"{name}: is not an image in a known format ({IMAGE_FORMATS}), or its header is "
            "truncated or damaged."
        ) from error


def _open_quietly(file: IO[bytes], formats: tuple[str, ...]) -> ImageFile.ImageFile:
    """Read the header without Pillow's warnings, one of which is for sizes within our limit."""
    with _filters_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        image = Image.open(file, formats=formats)
    if image.format == "MPO":  # a phone's JPEG with more pictures appended, such as a depth map
        image.format = "JPEG"
    return image


def _check_boxes(file: IO[bytes], length: int) -> None:
    """Catch a HEIC file that is cut short: its decoder would leave the missing tiles blank."""
    position = 0
    for _ in range(_LEADING_BOXES):
        file.seek(position)
        header = file.read(16)
        size, box_type = int.from_bytes(header[:4]), header[4:8]
        if size == 1:  # the true size follows, in 64 bits
            size = int.from_bytes(header[8:])
        position += size
        if box_type == b"mdat" and position > length:
            raise EOFError(f"{position - length} bytes are missing")
        if position >= length:
            break
    file.seek(0)


def _check_line_ends(image: ImageFile.ImageFile, file: IO[bytes], length: int, name: str) -> None:
    """Catch a binary PGM or PPM whose LF bytes became CRLF: Pillow would return shifted pixels."""
    tile = image.tile[0]
    file.seek(tile.offset - 1)
    if tile.codec_name == "ppm_plain" or file.read(2) != b"\r\n":
        return
    if image.mode == "1":
        row_bytes = math.ceil(image.width / 8)
    else:
        has_wide_maximum = isinstance(tile.args, tuple) and tile.args[-1] > 255
        sample_bytes = 2 if image.mode == "I" or has_wide_maximum else 1
        row_bytes = image.width * len(image.getbands()) * sample_bytes
    surplus = length - tile.offset - row_bytes * image.height
    if surplus == 1:  # only the header has CRLF, and the pixels are whole
        image.tile = [tile._replace(offset=tile.offset + 1)]
    elif surplus > 1:
        raise ImageError(
            f"{name}: damaged by a text-mode copy, which turned LF bytes into CRLF and shifted "
            "the pixels. Copy the original again as a binary file."
        )
