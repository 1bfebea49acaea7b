import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from synthetic import make_faces

from facespace.errors import ImageError, NoFaceError, RequestError
from facespace.images import FaceFinder, Frame, choose_finder, decode
from facespace.images.geometry import warp

FRAME = Frame(48, 60, eye_gap=0.4, eye_height=0.35)
FACES = make_faces(10, 3)[0]


def non_faces():
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:112, :92]
    white = rng.normal(size=x.shape)
    coarse = rng.random((14, 12))
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(92), np.fft.fftfreq(112))) + 0.01
    patterns = {
        "uniform": rng.random(x.shape),
        "white": white,
        "specks": rng.random(x.shape) * (rng.random(x.shape) < 0.01),
        "pink": np.fft.ifft2(np.fft.fft2(white) / frequency).real,
        "blocks": cv2.resize(coarse, (92, 112), interpolation=cv2.INTER_NEAREST),
        "enlarged": cv2.resize(coarse, (92, 112)),
        "ramp": x,
        "noisy ramp": x + y + 4 * white,
        "vignette": np.hypot(x - 46, y - 56),
        "stripes": np.sin(x / 3 + y / 5),
        "chessboard": (x // 9 + y // 9) % 2,
        **{f"blurred {s}": cv2.GaussianBlur(white, (0, 0), s) for s in (1, 2, 4, 8)},
    }
    images = {name: (p - p.min()) / np.ptp(p) for name, p in patterns.items()}
    flat = {f"flat {level}": np.full(x.shape, level) for level in (0, 128, 255)}
    return {**images, **flat, "dark sensor": rng.poisson(1, x.shape)}


NON_FACES = non_faces()


@pytest.mark.parametrize("name", NON_FACES)
@pytest.mark.parametrize("mode", ["none", "eyes", "detect"])
def test_blanks_and_noise_are_never_faces(name, mode):
    with pytest.raises(NoFaceError):
        FaceFinder(mode, (92, 112), "haar").subject(NON_FACES[name], (28, 50, 64, 50))


def test_yunet_sees_no_face_in_noise(yunet):
    finder = FaceFinder("detect", detector=yunet)
    for image in [*NON_FACES.values(), FACES[0][:1, :1], np.tile(FACES[0][:2], 100)]:
        with pytest.raises(NoFaceError):
            finder.everyone(image)


def test_dark_and_one_sided_faces_are_faces(data):
    paths = [*data.glob("yaleb/*/*_P00A[+-]*.pgm"), *data.glob("orl/*/*.pgm")]
    assert len(paths) == 2814
    assert all(FaceFinder("none").subject(path).eyes is None for path in paths)


@pytest.mark.parametrize("gap", [12, 20, 33, 90, 250])
@pytest.mark.parametrize("angle", [0, 0.4])
def test_the_warp_puts_the_eyes_in_their_places(gap, angle):
    first = 300.3 + 280.6j
    second = first + gap * np.exp(1j * angle)
    y, x = np.mgrid[:800, :900]
    spots = sum(np.exp(-((abs(x + 1j * y - eye) / (0.15 * gap)) ** 2)) for eye in (first, second))
    eyes = first.real, first.imag, second.real, second.imag
    crop = warp(np.rint(250 * spots).astype(np.uint8), eyes, FRAME)
    y, x = np.mgrid[:60, :48]
    centres = [np.average(v, weights=crop * half) for half in (x < 24, x >= 24) for v in (x, y)]
    assert centres == pytest.approx([13.9, 20.5, 33.1, 20.5], abs=0.05)


@pytest.mark.parametrize("gap", [55, 110, 300])
def test_shrinking_does_not_alias(gap):
    stripes = np.tile(np.array([0, 255], np.uint8), (1200, 600))
    # The mean over a span of n pixels has at most one stripe in excess.
    span = gap / (FRAME.eye_gap * FRAME.width)
    assert warp(stripes, (450, 500, 450 + gap, 510), FRAME).std() < 128 / span / np.sqrt(2)


def test_a_large_sideways_jpeg_keeps_its_coordinates(tmp_path):
    photo = Image.fromarray(FACES[0]).resize((3301, 4003), Image.Resampling.BILINEAR)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "big.jpg", exif=exif, quality=95)
    eyes = (1000, 1600, 2300, 1650)
    face = FaceFinder("eyes").subject(tmp_path / "big.jpg", eyes)
    assert (face.picture.size, face.picture.pixels.shape) == ((3301, 4003), (2002, 1651))
    assert face.eyes == eyes
    assert np.abs(face.crop(FRAME) - warp(np.asarray(photo), eyes, FRAME).astype(int)).max() <= 3


@pytest.mark.parametrize(
    ("eyes", "cause"),
    [
        ((14, 22, 90, 22), "outside"),
        ((14, np.nan, 31, 22), "finite"),
        ((0.3, 0.4, 0.7, 0.4), "under 2 pixels apart"),
        ((31, 22, 14, 22), "swapped"),
        ((14, 22), "four numbers"),
    ],
)
def test_impossible_eyes(eyes, cause):
    with pytest.raises(ImageError, match=cause):
        FaceFinder("eyes").subject(FACES[0], eyes)


def test_a_found_face_keeps_its_colour_and_five_landmarks(data, yunet):
    path = data / "muct-photos" / min(p.name for p in (data / "muct-photos").glob("*.jpg"))
    face = FaceFinder("detect", detector=yunet).subject(path)
    assert np.array_equal(face.picture.colour, np.asarray(Image.open(path)))
    detector = cv2.FaceDetectorYN.create(str(yunet), "", face.picture.size)
    expected = detector.detect(cv2.imread(str(path)))[1][0, 4:14].reshape(5, 2) @ [1, 1j]
    assert np.abs(face.landmarks - expected).mean() < 0.08 * abs(expected[1] - expected[0])


def test_given_eyes_need_no_detector():
    finder = FaceFinder("eyes", detector="missing.onnx")
    assert all(finder.subject(f, (14, 22, 31, 22)).crop(FRAME).shape == (60, 48) for f in FACES)


def test_crops_of_another_shape_are_refused():
    finder = FaceFinder("none", (46, 56))
    assert np.array_equal(finder.subject(FACES[0]).crop(Frame(46, 56, 0.4, 0.4)), FACES[0])
    assert finder.everyone(cv2.resize(FACES[0], (92, 112)))[0].box == (0, 0, 92, 112)
    with pytest.raises(ImageError, match="transposed"):
        finder.subject(FACES[0].T)
    wide = cv2.resize(FACES[0], (80, 45))
    with pytest.raises(ImageError, match="another shape"):
        finder.subject(wide)
    assert FaceFinder("none").subject(wide).box == (0, 0, 80, 45)


def test_photos_and_sideways_faces_of_the_crops_shape_are_refused(data):
    photo, crop = (decode(data / path).pixels for path in ("muct/i000qa-fn.jpg", "orl/s1/1.pgm"))
    with pytest.raises(ImageError, match="whole photo"):
        FaceFinder("none", (92, 112)).subject(photo[14:306])
    assert FaceFinder("none", (92, 112)).subject(cv2.resize(crop, (230, 280))).eyes is None
    square = crop[15:107]
    assert FaceFinder("none", (92, 92)).subject(square).eyes is None
    with pytest.raises(ImageError, match="transposed"):
        FaceFinder("none", (92, 92)).subject(square.T)


def test_choosing_for_generated_images():
    def choice(sources, has_eyes=False, align="auto"):
        finder, _ = choose_finder(sources, has_eyes=has_eyes, align=align)
        return finder.mode, finder.crop_size

    mixed = [face[index % 5 :] for index, face in enumerate(FACES)]
    assert choice(FACES) == choice([*FACES, FACES[0].T, "missing.png"]) == ("none", (46, 56))
    assert choice(FACES[:, :4, :3]) == ("none", (3, 4))
    assert choice(FACES, has_eyes=True) == ("eyes", None)
    assert choice(mixed) == choice(FACES, has_eyes=True, align="detect") == ("detect", None)
    assert choice(mixed, align="none") == ("none", None)
    with pytest.raises(RequestError, match="eye1_x"):
        choice(FACES, align="eyes")
    with pytest.raises(RequestError, match="Did you mean detect"):
        choice(FACES, align="detcet")


@pytest.mark.parametrize(
    ("pattern", "mode"),
    [("orl/*/*.pgm", "none"), ("yaleb/*/*.pgm", "none"), ("muct/*.jpg", "detect")],
)
def test_choosing_for_real_images(data, pattern, mode):
    assert choose_finder(sorted(data.glob(pattern)), has_eyes=False)[0].mode == mode


def test_generated_people_can_be_told_apart():
    images, subjects = make_faces(20, 2)
    likeness = np.corrcoef(images.reshape(40, -1))[::2, 1::2]
    assert [subjects[2 * best] for best in likeness.argmax(axis=0)] == subjects[1::2]
