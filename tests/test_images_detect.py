import csv
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import cv2
import numpy as np
import pytest
from huggingface_hub import constants
from PIL import Image

from facespace.errors import CrowdError, DetectorError, NoFaceError
from facespace.images import Detector, FaceFinder, decode, load_detector


@pytest.fixture(scope="module")
def portraits(data):
    """Twenty photos, each with its true (2, 2) eyes."""
    with (data / "muct/faces.csv").open() as file:
        rows = list(csv.reader(file))[1::113]
    return [
        (decode(data / "muct" / row[0]).pixels, np.array(row[3:], float).reshape(2, 2))
        for row in rows
    ]


@pytest.fixture(params=["yunet", "haar"])
def finder(request, yunet):
    return FaceFinder("detect", detector=yunet if request.param == "yunet" else "haar")


def error(face, eyes):
    """The mean miss, as a fraction of the eye distance."""
    misses = np.linalg.norm(np.reshape(face.eyes, (2, 2)) - eyes, axis=1)
    return misses.mean() / np.linalg.norm(eyes[1] - eyes[0])


def scene(photos, scales, size=(800, 500)):
    canvas, left = Image.new("L", size, 90), 0
    for (pixels, _), scale in zip(photos, scales, strict=False):
        photo = Image.fromarray(pixels).resize((round(240 * scale), round(320 * scale)))
        canvas.paste(photo, (left, 0))
        left += photo.width
    return canvas


def test_eyes_are_found_whatever_the_tilt_scale_and_exposure(finder, portraits):
    rng, errors = np.random.default_rng(0), []
    for pixels, eyes in portraits:
        turn = cv2.getRotationMatrix2D((120, 160), rng.uniform(-25, 25), rng.uniform(0.7, 1.4))
        photo = cv2.warpAffine(pixels, turn, (240, 320)) * rng.uniform(0.2, 1)
        with suppress(NoFaceError):
            errors.append(error(finder.subject(photo), eyes @ turn[:, :2].T + turn[:, 2]))
    assert len(errors) >= {"yunet": 20, "haar": 19}[finder.detector().kind]
    assert np.mean(errors) < 0.04
    assert max(errors) < 0.12


@pytest.mark.parametrize("scale", [1.5, 9])
def test_faces_in_a_large_photo(finder, portraits, scale, tmp_path):
    scene(portraits, [scale], (4000, 3000)).save(tmp_path / "large.jpg")
    face, eyes = finder.subject(tmp_path / "large.jpg"), (portraits[0][1] + 0.5) * scale - 0.5
    assert error(face, eyes) < 0.07
    corner, size = np.reshape(face.box, (2, 2))
    assert ((corner < eyes) & (eyes < corner + size)).all()


def test_faces_that_fill_the_frame(finder, data):
    for person in range(1, 6):
        assert finder.subject(data / f"orl/s{person}/1.pgm").box[2] > 55


def test_an_inverted_face_is_not_aligned_by_its_mouth(yunet, portraits):
    pixels, eyes = portraits[0]
    face = FaceFinder("detect", detector=yunet).subject(pixels[::-1, ::-1])
    turned_eyes = np.subtract(pixels.shape[::-1], 1) - eyes
    assert np.abs(np.reshape(face.eyes, (2, 2)) - turned_eyes).max() < 3


def test_crowds(finder, portraits):
    with pytest.raises(CrowdError, match="2 faces"):
        finder.subject(scene(portraits, [1.1, 1]))
    photo = scene(portraits, [0.6, 1.5])
    subject, background = finder.everyone(photo)
    assert background.box[0] < 144 < subject.box[0]
    assert finder.subject(photo).eyes == subject.eyes


def test_given_eyes_count_only_in_their_mode(yunet, portraits):
    (pixels, eyes), wrong = portraits[0], (100, 150, 140, 150)
    assert FaceFinder("eyes", detector=yunet).subject(pixels, wrong).eyes == wrong
    assert error(FaceFinder("eyes", detector=yunet).subject(pixels), eyes) < 0.07
    assert error(FaceFinder("detect", detector=yunet).subject(pixels, wrong), eyes) < 0.07


def test_a_rebuilt_detector_agrees_from_several_threads_in_silence(finder, portraits, capfd):
    photos = [pixels for pixels, _ in portraits[:8]]
    original = finder.detector()
    rebuilt = FaceFinder("detect", detector=Detector(original.kind, original.weights))
    with ThreadPoolExecutor(4) as pool:
        together = [face.eyes for face in pool.map(rebuilt.subject, photos)]
    assert together == [finder.subject(photo).eyes for photo in photos]
    assert capfd.readouterr() == ("", "")


def test_the_environment_names_the_detector(monkeypatch):
    monkeypatch.setenv("FACESPACE_DETECTOR", "haar")
    assert load_detector(None) == Detector("haar", b"")


@pytest.mark.parametrize("content", [None, b"", b"version https://git-lfs"])
def test_a_bad_detector_file(content, tmp_path, capfd):
    path = tmp_path / "yunet.onnx"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(DetectorError, match=r"yunet\.onnx.*detector=.haar"):
        load_detector(path)
    assert capfd.readouterr() == ("", "")


def test_the_default_detector_is_the_hubs(yunet, tmp_path, monkeypatch):
    monkeypatch.delenv("FACESPACE_DETECTOR", raising=False)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(DetectorError, match=r"offline.*FACESPACE_DETECTOR.*detector=.haar"):
        load_detector(None)
    snapshot = tmp_path / "models--opencv--face_detection_yunet/snapshots/any"
    snapshot.mkdir(parents=True)
    (snapshot / "face_detection_yunet_2023mar.onnx").symlink_to(yunet)
    assert load_detector(None) == Detector("yunet", yunet.read_bytes())
