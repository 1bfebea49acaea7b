"""One generated face as people save it, and files that must be refused."""

import numpy as np
from PIL import Image
from serving import ADA, encoded

FACE = Image.fromarray(ADA[4])
WIDE = Image.fromarray(ADA[4].astype(np.uint16) * 257)
NOISE = np.random.default_rng(0).integers(0, 256, (320, 263), np.uint8)
NO_FACES = {"black": 0 * NOISE, "white": 0 * NOISE + 255, "flat": 0 * NOISE + 90, "noise": NOISE}


def turned(image, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(image.transpose(Image.Transpose.ROTATE_90), kind, exif=exif)


LOSSLESS = {
    "palette": encoded(FACE.convert("P")),
    "alpha": encoded(FACE.convert("RGBA")),
    "16-bit PNG": encoded(WIDE),
    "16-bit PGM": encoded(WIDE, "PPM"),
    "plain PGM": b"P2 46 56 255\n" + " ".join(map(str, ADA[4].flat)).encode() + b"\n",
    "PPM": encoded(FACE.convert("RGB"), "PPM"),
    "TIFF": encoded(FACE, "TIFF"),
    "BMP": encoded(FACE, "BMP"),
    "GIF": encoded(FACE, "GIF"),
    "WebP": encoded(FACE, "WebP", lossless=True),
    "turned": turned(FACE, "PNG"),
}
LOSSY = {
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
