"""The forms in which an image may be given, and opening those that are files."""

import bz2
import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import IO, TypeAlias

from PIL import Image, ImageFile

from facespace import limits
from facespace.arrays import Array
from facespace.errors import FacespaceError, ImageError, LimitError


@dataclass(frozen=True)
class Upload:
    """The bytes of an image file, and the name by which messages call it."""

    data: bytes = field(repr=False)
    name: str


ImageFileSource: TypeAlias = str | os.PathLike[str] | Upload
ImageSource: TypeAlias = ImageFileSource | Image.Image | Array

# Name, signature, and the reader's module and class. `Image.open` would also reach readers that
# start other programs, warn about sizes by a limit of its own, and need HEIC registered globally.
_FORMATS = (
    ("JPEG", rb"\xff\xd8\xff", "PIL.JpegImagePlugin", "JpegImageFile"),
    ("PNG", rb"\x89PNG", "PIL.PngImagePlugin", "PngImageFile"),
    ("PNM", rb"P[1-6][\s#]", "PIL.PpmImagePlugin", "PpmImageFile"),
    ("TIFF", rb"II[*+]\0|MM\0[*+]", "PIL.TiffImagePlugin", "TiffImageFile"),
    ("BMP", rb"BM", "PIL.BmpImagePlugin", "BmpImageFile"),
    ("GIF", rb"GIF8[79]a", "PIL.GifImagePlugin", "GifImageFile"),
    ("WebP", rb"RIFF....WEBP", "PIL.WebPImagePlugin", "WebPImageFile"),
    ("HEIC", rb"....ftyp(he[iv][cxms]|mif1|msf1)", "pi_heif", "HeifImageFile"),
)
# A HEIC file's pixels are in its third or fourth box.
_LEADING_BOXES = 16


def describe(source: ImageSource) -> str:
    """The name of `source` in messages."""
    if isinstance(source, Upload):
        return source.name
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if isinstance(source, Image.Image):
        filename = os.fsdecode(getattr(source, "filename", None) or "")
        return filename or f"an image of {source.width}x{source.height} pixels"
    if hasattr(source, "shape"):
        return f"an array of shape {tuple(source.shape)}"
    return f"an object of type {type(source).__name__}"


def check_pixel_count(name: str, width: int, height: int) -> None:
    """Refuse an image that is empty or past the limit."""
    if width * height > limits.MAX_PIXELS:
        raise LimitError(
            f"{name}: {width}x{height} pixels is past the limit of "
            f"{limits.MAX_PIXELS / 1e6:g} megapixels. Save a smaller copy."
        )
    if width * height == 0:
        raise ImageError(f"{name}: has no pixels.")


@contextmanager
def reading(name: str, kind: str = "image") -> Iterator[None]:
    """Report a decoder's failure as damage. Decoders raise a dozen unrelated classes."""
    try:
        yield
    except (FacespaceError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise LimitError(f"{name}: has too many pixels. Save a smaller copy.") from error
    except Exception as error:
        raise ImageError(
            f"{name}: the {kind} file is truncated or damaged ({str(error).strip()})."
        ) from error


@contextmanager
def opened(source: ImageFileSource) -> Iterator[ImageFile.ImageFile]:
    """The image with only its header read, once it is known to be within the limits."""
    name = describe(source)
    with _binary_file(source, name) as file:
        length = file.seek(0, os.SEEK_END)
        if length == 0:
            raise ImageError(f"{name}: the file is empty.")
        if length > limits.MAX_IMAGE_BYTES:
            raise LimitError(
                f"{name}: {length / 1e6:.0f} MB is past the limit of "
                f"{limits.MAX_IMAGE_BYTES / 1e6:g} MB for an image. Save a smaller copy."
            )
        kind, reader = _reader(file, name)
        with reading(name, kind):
            if kind == "HEIC":
                _check_boxes(file, length)
            image = reader(file)
            check_pixel_count(name, *image.size)
            if kind == "PNM":
                _check_line_ends(image, file, length, name)
            yield image


def _binary_file(source: ImageFileSource, name: str) -> IO[bytes]:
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


def _reader(file: IO[bytes], name: str) -> tuple[str, type[ImageFile.ImageFile]]:
    file.seek(0)
    start = file.read(16)
    file.seek(0)
    for kind, signature, module, reader in _FORMATS:
        if re.match(signature, start, re.DOTALL):
            return kind, getattr(import_module(module), reader)
    kinds = ", ".join(kind for kind, *_ in _FORMATS)
    raise ImageError(f"{name}: is not an image in a known format ({kinds}).")


def _check_boxes(file: IO[bytes], length: int) -> None:
    """Catch a HEIC file that is cut short: its decoder would leave the missing tiles blank."""
    position = 0
    for _ in range(_LEADING_BOXES):
        file.seek(position)
        header = file.read(16)
        size = int.from_bytes(header[:4])
        position += int.from_bytes(header[8:]) if size == 1 else size
        if header[4:8] == b"mdat" and position > length:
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
    wide = image.mode == "I" or (isinstance(tile.args, tuple) and tile.args[-1] > 255)
    row = image.width * len(image.getbands()) * (2 if wide else 1)
    if image.mode == "1":
        row = (image.width + 7) // 8
    surplus = length - tile.offset - row * image.height
    if surplus == 1:  # only the header has CRLF, and the pixels are whole
        image.tile = [tile._replace(offset=tile.offset + 1)]
    elif surplus > 1:
        raise ImageError(
            f"{name}: damaged by a text-mode copy, which turned LF bytes into CRLF and shifted "
            "the pixels. Copy the original again as a binary file."
        )
