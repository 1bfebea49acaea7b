"""One generated face as people save it, and files that must be refused."""

import io

import cv2
import numpy as np
import pillow_heif
from PIL import Image, PngImagePlugin
from serving import ADA, encoded

FACE = Image.fromarray(ADA[4])
WIDE = Image.fromarray(ADA[4].astype(np.uint16) * 257)
NOISE = np.random.default_rng(0).integers(0, 256, (320, 263), np.uint8)
NO_FACES = {"black": 0 * NOISE, "white": 0 * NOISE + 255, "flat": 0 * NOISE + 90, "noise": NOISE}


def turned(image, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(image.transpose(Image.Transpose.ROTATE_90), kind, exif=exif)


def in_bits(bits):
    """The face as a camera of so many bits stores it in 16."""
    return np.rint(ADA[4] / 255 * (2**bits - 1)).astype(np.uint16)


def with_history(image):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<edit/>" * 400_000, zip=True)
    return encoded(image, pnginfo=text)


def in_deep_colour(grey, suffix):
    return cv2.imencode(suffix, np.dstack([grey] * 3))[1].tobytes()


def in_heic(image):
    file = io.BytesIO()
    pillow_heif.from_pillow(image.convert("RGB")).save(file, quality=100)
    return file.getvalue()


LOSSLESS = {
    "palette": encoded(FACE.convert("P")),
    "alpha": encoded(FACE.convert("RGBA")),
    "16-bit PNG": encoded(WIDE),
    "16-bit PGM": encoded(WIDE, "PPM"),
    "10 bits in 16": encoded(Image.fromarray(in_bits(10))),
    "14 bits in 16": encoded(Image.fromarray(in_bits(14)), "TIFF"),
    "10 bits in a colour PNG": in_deep_colour(in_bits(10), ".png"),
    "14 bits in a colour TIFF": in_deep_colour(in_bits(14), ".tiff"),
    "white is zero": encoded(Image.fromarray(65535 - in_bits(16)), "TIFF", tiffinfo={262: 0}),
    "3 MB of metadata": with_history(FACE),
    "plain PGM": b"P2 46 56 255\n" + " ".join(map(str, ADA[4].flat)).encode() + b"\n",
    "PPM": encoded(FACE.convert("RGB"), "PPM"),
    "TIFF": encoded(FACE, "TIFF"),
    "BMP": encoded(FACE, "BMP"),
    "GIF": encoded(FACE, "GIF"),
    "WebP": encoded(FACE, "WebP", lossless=True),
    "turned": turned(FACE, "PNG"),
}
LOSSY = {
    "AVIF": encoded(FACE, "AVIF", quality=100),
    "HEIC": in_heic(FACE),
    "progressive": encoded(FACE, "JPEG", quality=98, progressive=True),
    "CMYK": encoded(FACE.convert("CMYK"), "JPEG", quality=98),
}


BAD_FILES = [
    (b"", "empty"),
    (b"just text", "not an image"),
    (encoded(FACE)[:900], "truncated"),
    (encoded(FACE, "JPEG")[:600], "truncated"),
    (encoded(np.maximum(ADA[4] // 4, 10), "PPM").replace(b"\n", b"\r\n"), "text-mode copy"),
    (encoded(ADA[4].T), "transposed"),
    (encoded(np.pad(ADA[4], ((10, 10), (40, 40)), "edge")), "whole photo"),
]
