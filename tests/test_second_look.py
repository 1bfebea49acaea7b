"""Photos in which the usual search finds too little: turned ones, large ones and crowds."""

import cv2
import numpy as np
import pytest
from PIL import Image

import facespace
from facespace import limits
from facespace.errors import DetectorError, LimitError, NoFaceError
from facespace.images import FaceFinder, Frame, choose_finder, load_detector
from facespace.images.haar import Haar

FRAME = Frame(96, 112, 0.45, 0.44)


@pytest.fixture(scope="module")
def finder(yunet):
    return FaceFinder("detect", detector=load_detector(yunet))


@pytest.fixture(scope="module")
def photos(data):
    faces = facespace.load_faces(data / "muct")
    return [Image.open(faces[faces.subjects.index(name)].source) for name in faces.people[100:104]]


def alike(first, second):
    return np.corrcoef(first.crop(FRAME).ravel(), second.crop(FRAME).ravel())[0, 1]


@pytest.mark.parametrize("angle", [90, 180, 270])
def test_a_turned_photo_without_a_tag_gives_the_same_face(finder, photos, angle):
    for photo in photos:
        upright, turned = finder.subject(photo), finder.subject(photo.rotate(angle, expand=True))
        assert alike(upright, turned) > 0.97
        x, y, width, height = turned.box
        assert all(x < z.real < x + width and y < z.imag < y + height for z in turned.landmarks)
        assert turned.side == pytest.approx(upright.side, rel=0.1)


def test_haar_finds_a_turned_face_but_takes_no_faint_pattern_for_one(data, photos):
    finder = FaceFinder("detect", detector="haar")
    turned = photos[0].rotate(90, expand=True)
    assert alike(finder.subject(photos[0]), finder.subject(turned)) > 0.9
    # Haar misses this small, tilted face, and sees a faint one once the photo is on its side.
    photo = cv2.imread(str(next((data / "muct").rglob("i053qd-fg.jpg"))), cv2.IMREAD_GRAYSCALE)
    tilt = cv2.getRotationMatrix2D((120, 160), 17.065864, 0.746683)
    with pytest.raises(NoFaceError):
        finder.subject(cv2.warpAffine(photo, tilt, (240, 320)))


def test_a_frame_of_a_video_is_searched_only_once(finder, photos):
    ((_, frame),) = facespace.Video([photos[0].rotate(180)]).frames(5, 1024)
    with pytest.raises(NoFaceError):
        finder.subject(frame)


def test_small_faces_of_a_large_photo_are_found_and_cut_at_full_size(finder, photos, tmp_path):
    small = [photo.resize((132, 176), Image.Resampling.LANCZOS) for photo in photos]
    # Two of them lie across the edges of tiles.
    places = [(40, 30), (2490, 900), (2240, 2470), (5800, 3700)]
    canvas = Image.new("RGB", (6000, 4000), (130, 130, 130))
    for photo, place in zip(small, places, strict=True):
        canvas.paste(photo, place)
    canvas.save(tmp_path / "group.jpg", quality=95)
    found = sorted(finder.everyone(tmp_path / "group.jpg"), key=lambda face: face.box[1])
    assert len(found) == len(places)
    for face, photo, place in zip(found, small, places, strict=True):
        alone = finder.subject(photo)
        assert alike(face, alone) > 0.97
        assert np.subtract(face.box[:2], alone.box[:2]) == pytest.approx(place, abs=4)


def test_all_of_a_crowd_is_found_up_to_the_limit(finder, photos, monkeypatch):
    head = np.asarray(photos[0].crop((30, 70, 210, 270)).resize((57, 63)))
    crowd = np.tile(head, (20, 20, 1))
    assert len(finder.everyone(crowd)) == 400
    monkeypatch.setattr(limits, "MAX_FACES_IN_A_PHOTO", 300)
    with pytest.raises(LimitError, match="limit of 300"):
        finder.everyone(crowd)


def test_only_the_haar_detector_needs_the_cascades(data, yunet, monkeypatch):
    monkeypatch.delattr(cv2, "CascadeClassifier", raising=False)
    for folder, mode in ("orl", "none"), ("yaleb", "none"), ("muct", "detect"):
        sources = [face.source for face in facespace.load_faces(data / folder)]
        assert choose_finder(sources, has_eyes=False, detector=yunet)[0].mode == mode
    with pytest.raises(DetectorError, match="no Haar cascades"):
        Haar()
