import bz2
import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageOps
from synthetic import make_faces

from facespace import limits
from facespace.errors import ImageError, LimitError
from facespace.images import Upload, decode, describe, image_size

FACE = make_faces(1, 1)[0][0]
RGB = np.dstack([FACE] * 3)


def saved(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return Upload(buffer.getvalue(), f"face.{format.lower()}")


def difference(first, second):
    return np.abs(np.subtract(first, second, dtype=float)).mean()


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        *[(format, mode, {}) for format in ("PNG", "TIFF", "BMP") for mode in ("L", "RGB", "P")],
        *[("PNG", "RGBA", {}), ("PNG", "LA", {}), ("PPM", "L", {}), ("PPM", "RGB", {})],
        *[("GIF", "L", {}), ("TIFF", "CMYK", {}), ("TIFF", "F", {}), ("TIFF", "I", {})],
        ("WEBP", "RGB", {"lossless": True}),
    ],
)
def test_lossless_files_give_the_same_pixels(format, mode, options, tmp_path):
    path = tmp_path / "subject01.happy"
    path.write_bytes(saved(Image.fromarray(FACE).convert(mode), format, **options).data)
    picture = decode(path)
    assert np.array_equal(picture.pixels, FACE)
    assert picture.digest == decode(FACE).digest != decode(FACE[::-1]).digest
    assert picture.size == image_size(path) == (46, 56)
    assert picture.name == describe(path) == str(path)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_progressive_jpeg(mode):
    upload = saved(Image.fromarray(FACE).convert(mode), "JPEG", quality=98, progressive=True)
    assert difference(decode(upload).pixels, FACE) < 1


def test_avif():
    upload = saved(Image.fromarray(RGB), "AVIF", quality=100)
    assert difference(decode(upload).pixels, FACE) < 1
    with pytest.raises(ImageError, match="truncated or damaged"):
        decode(Upload(upload.data[:-100], "cut"))


def test_a_large_jpeg_with_appended_pictures_is_read_as_a_jpeg():
    photo = Image.fromarray(RGB).resize((3000, 300))
    with_depth_map = saved(photo, "MPO", save_all=True, append_images=[Image.fromarray(RGB)])
    assert decode(with_depth_map).digest == decode(saved(photo, "JPEG")).digest


@pytest.mark.filterwarnings("error")
def test_a_size_between_pillows_limit_and_ours_gives_no_warning():
    assert image_size(Upload(b"P5 10000 9500 255\n", "large.pgm")) == (10000, 9500)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
@pytest.mark.parametrize(("face", "white"), [(FACE, 65535), (FACE, 4095), (FACE // 20, 65535)])
def test_wide_values_are_scaled(format, face, white):
    wide = np.rint(face / 255 * white).astype(np.uint16)
    assert np.array_equal(decode(saved(Image.fromarray(wide), format)).pixels, face)


@pytest.mark.parametrize(
    "array",
    [
        *[FACE / 255, FACE.astype(np.float32), FACE.astype(int), FACE[:, :, None]],
        *[RGB, RGB / 255, RGB.astype(float), RGB.astype(np.uint16) * 257],
        *[np.dstack([RGB, np.full_like(FACE, 255)]), np.asfortranarray(FACE)],
    ],
)
def test_arrays_of_every_kind_agree(array):
    assert np.array_equal(decode(array).pixels, FACE)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.where(FACE > 100, np.nan, FACE), "NaN"),
        (FACE / 127.5 - 1, "values run from"),
        (FACE * 100.0, "values run from"),
        (RGB.transpose(2, 0, 1), "height, width"),
        (FACE.ravel(), "height, width"),
        (FACE[:0], "no pixels"),
        (FACE.astype(str), "real numbers"),
        (None, "Expected a path"),
        ("no/such/file.png", "no/such/file.png: cannot be read"),
        (".", "folder"),
        (Upload(b"", "a.png"), "a.png: the file is empty"),
        (Upload(b"%!PS-Adobe-3.0 EPSF-3.0\n", "a.png"), "a.png: is not an image"),
    ],
)
def test_bad_sources_are_refused_with_the_cause(source, cause):
    with pytest.raises(ImageError, match=cause):
        decode(source)


def test_hidden_pixels_are_not_seen():
    assert (decode(np.dstack([RGB, np.zeros_like(FACE)])).pixels == 255).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(format, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    upload = saved(Image.fromarray(FACE), format, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(upload.data))).convert("L")
    for source in (upload, Image.open(io.BytesIO(upload.data))):
        assert np.array_equal(decode(source).pixels, upright)
    assert decode(upload).size == image_size(upload) == ((56, 46) if orientation > 4 else (46, 56))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "PPM", "TIFF", "BMP", "GIF", "WEBP"])
def test_truncated_files_are_refused(format):
    whole = saved(Image.fromarray(FACE), format).data
    with pytest.raises(ImageError, match=r"cut.*truncated or damaged"):
        decode(Upload(whole[: len(whole) * 2 // 3], "cut"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "PPM", "TIFF", "BMP", "GIF", "WEBP"])
def test_a_corrupt_header_gives_pixels_or_our_error(format, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PIXELS", 1_000_000)
    rng, refused = np.random.default_rng(0), 0
    whole = np.frombuffer(saved(Image.fromarray(FACE), format).data, np.uint8)
    for _ in range(60):
        corrupt = whole.copy()
        corrupt[rng.integers(0, 100, 4)] = rng.integers(0, 256, 4)
        try:
            assert decode(Upload(corrupt.tobytes(), "corrupt")).pixels.ndim == 2
        except ImageError, LimitError:
            refused += 1
    assert refused > 0


def test_text_mode_copy_of_a_pgm():
    face = np.where(FACE > 170, 10, FACE).astype(np.uint8)
    whole = saved(Image.fromarray(face), "PPM").data
    with pytest.raises(ImageError, match=r"a\.pgm.*CRLF"):
        decode(Upload(whole.replace(b"\n", b"\r\n"), "a.pgm"))
    header_only = Upload(whole.replace(b"\n", b"\r\n", 3), "a.pgm")
    assert np.array_equal(decode(header_only).pixels, face)


@pytest.mark.filterwarnings("error")
def test_limits_are_checked_before_decoding(monkeypatch):
    small = saved(Image.fromarray(FACE), "PNG")
    header = b"IHDR" + struct.pack(">II", 12000, 9000) + small.data[24:29]
    huge = small.data[:12] + header + struct.pack(">I", zlib.crc32(header)) + small.data[33:]
    with pytest.raises(LimitError, match=r"12000x9000.*100 megapixels"):
        decode(Upload(huge, "huge.png"))
    with pytest.raises(LimitError):
        decode(np.broadcast_to(0.5, (20000, 20000)))
    monkeypatch.setattr(limits, "MAX_IMAGE_BYTES", 100)
    with pytest.raises(LimitError, match="MB"):
        decode(small)


def test_public_files(data):
    formats = data / "formats"
    paths = [p for p in formats.glob("*/*") if p.suffix not in ("", ".txt", ".README")]
    assert len(paths) > 200
    for path in paths:
        picture = decode(path)
        assert picture.pixels.dtype == np.uint8
        assert picture.size == image_size(path), path
    hopper = decode(formats / "pillow/hopper.png").pixels
    for path in formats.glob("pillow/hopper*"):
        if "1bit" not in path.name:
            assert difference(decode(path).pixels, hopper) < 6, path
    portrait = decode(formats / "exif/Portrait_1.jpg").pixels
    for path in formats.glob("exif/*"):
        assert difference(decode(path).pixels, portrait) < 3, path
    deep = formats / "heif/RGB_10__128x128.heif"
    heif = pillow_heif.open_heif(deep, convert_hdr_to_8bit=False)
    wide = np.array(heif)
    assert difference(decode(deep).pixels, wide @ [0.299, 0.587, 0.114] / 257) < 1.5
    with pytest.raises(ImageError, match="truncated"):
        decode(Upload((formats / "heif/arrow.heic").read_bytes()[:400_000], "cut.heic"))
    with pytest.raises(ImageError, match=r"crlf-s1-6\.pgm.*CRLF"):
        decode(data / "damaged/crlf-s1-6.pgm")


def test_heavy_modules_are_not_imported(tmp_path):
    Image.fromarray(FACE).save(tmp_path / "face.png")
    program = (
        "import sys; from facespace.images import FaceFinder; "
        "FaceFinder('none').subject(sys.argv[1]); "
        "assert not {'scipy', 'pillow_heif', 'huggingface_hub', 'numba'} & set(sys.modules); "
        "assert 'PIL.EpsImagePlugin' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "face.png"]).returncode == 0


def test_a_bzipped_file_is_read_within_the_limit(tmp_path, monkeypatch):
    pixels, plain = make_faces(1, 1)[0][0], io.BytesIO()
    Image.fromarray(pixels).save(plain, "PPM")
    (tmp_path / "a.ppm.bz2").write_bytes(bz2.compress(plain.getvalue()))
    np.testing.assert_array_equal(decode(tmp_path / "a.ppm.bz2").pixels, pixels)
    monkeypatch.setattr(limits, "MAX_IMAGE_BYTES", 1000)
    with pytest.raises(LimitError):
        decode(tmp_path / "a.ppm.bz2")


def test_a_large_jpeg_that_is_coded_as_rgb_reads_as_a_usual_one_does():
    large = Image.fromarray(RGB * np.uint8([1, 1, 0])).resize((3000, 200))
    usual, odd = (decode(saved(large, "JPEG", quality=95, keep_rgb=k)) for k in (False, True))
    assert odd.size == (3000, 200) and odd.pixels.shape == (100, 1500)
    assert np.abs(odd.pixels.astype(int) - usual.pixels).mean() < 1
    assert np.abs(odd.colour.astype(int) - usual.colour).mean() < 3
