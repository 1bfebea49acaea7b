"""The ready model keeps its promise among faces that a network finds alike, and lets people in.

None of these people taught the model. Without its model of strangers, these tests fail.
"""

from contextlib import suppress

import cv2
import numpy as np
import pytest
from released import as_format_2

import facespace
from facespace import Faces, Gallery
from facespace.errors import CrowdError, NoFaceError
from facespace.images.geometry import eye_points
from facespace.model.model import samples_of


@pytest.fixture(scope="module")
def ready(yunet, sface):
    return facespace.load_model("ready", detector=yunet, network=sface)


@pytest.fixture(scope="module", params=["new", "stored in format 2"])
def model(request, ready):
    return ready if request.param == "new" else as_format_2(ready)


def found(model, images):
    for image in images:
        try:
            yield model.finder.subject(image, central=True)
        except NoFaceError:
            continue


@pytest.fixture(scope="module")
def of_age(data):
    faces = facespace.load_faces(data / "fairface")
    held_out = set(faces.people[1::2])
    return lambda age: [
        f.source for f in faces if f.subject in held_out and f.columns["age"] == age
    ]


@pytest.fixture(scope="module")
def infants(ready, of_age):
    return list(found(ready, of_age("0-2")[:90]))


@pytest.fixture(scope="module")
def through_a_wide_lens(ready, data):
    faces = facespace.load_faces(data / "muct")
    photos = [faces[faces.subjects.index(person)].source for person in faces.people[1:110:2]]
    return list(found(ready, map(bulged, found(ready, photos))))


def bulged(face):
    """The middle of the face is enlarged, as by a lens that is near to the nose."""
    pixels, (left, right) = face.picture.colour, eye_points(face.eyes)
    nose = (left + right) / 2 + 0.5j * (right - left)
    rows, columns = np.indices(pixels.shape[:2])
    offsets = columns + 1j * rows - nose
    sources = nose + offsets * (0.62 + 0.38 * np.tanh(np.abs(offsets / (right - left)) / 1.6))
    maps = sources.real.astype(np.float32), sources.imag.astype(np.float32)
    return cv2.remap(pixels, *maps, cv2.INTER_LINEAR)


@pytest.mark.parametrize("kind", ["infants", "through_a_wide_lens"])
def test_strangers_of_one_kind_do_not_pass_as_each_other(model, kind, request):
    samples = samples_of(model.probes(request.getfixturevalue(kind)))
    first, second = np.triu_indices(len(samples), 1)
    pairs = model.rule.compare(samples.take(first), samples.take(second))
    assert np.mean(pairs.scores >= model.summary()["threshold"]) > 0.1
    assert pairs.accepted.mean() <= 0.004
    # The chance follows the threshold: hardly any stranger's is as low as the promised rate.
    assert np.mean(pairs.chances <= 0.001) <= 0.004


def test_enrolment_says_whom_it_cannot_tell_from_others(ready, of_age, tmp_path):
    shares = {}
    for age in "0-2", "30-39":
        photos = of_age(age)[:25]
        with Gallery.create(tmp_path / age, ready) as gallery:
            done = gallery.enroll_all(Faces.from_images(photos, range(len(photos))), force=True)
        shares[age] = sum("cannot reliably tell" in text for text in done.warnings) / done.added
    assert shares["0-2"] >= 0.5 and shares["30-39"] <= 0.1, shares


def test_a_household_is_told_about_relatives(ready, data, tmp_path):
    with Gallery.create(tmp_path / "g", ready) as gallery:
        done = gallery.enroll("Ada", data / "orl/s20/1.pgm")
    assert "relatives" in done.promise and "enroll them too" in done.promise


def test_one_face_under_many_names_affects_nobody_else(ready, data, tmp_path):
    def photo(person, shot):
        return data / f"orl/s{person}/{shot}.pgm"

    with Gallery.create(tmp_path / "g", ready) as gallery:
        gallery.enroll("Ada", photo(20, 1))
        gallery.enroll("Bo", photo(21, 1))
        before = gallery.verify("Ada", photo(20, 2))
        for shot in range(2, 6):
            gallery.enroll(f"Bo {shot}", photo(21, shot), force=True)
        after = gallery.verify("Ada", photo(20, 2))
    assert after and after.threshold == pytest.approx(before.threshold, abs=0.01)


def test_everyday_photos_of_one_person_are_accepted(ready, data):
    # The people from the third fold on did not teach the model either.
    lines, accepted = (data / "lfw/pairs.txt").read_text().splitlines()[1201:], []
    for line in [line for line in lines if len(line.split()) == 3][::10]:
        name, *numbers = line.split()
        photos = [data / f"lfw/{name}/{name}_{int(number):04d}.jpg" for number in numbers]
        with suppress(CrowdError):
            accepted.append(facespace.compare(*photos, ready).accepted)
    assert len(accepted) > 50 and np.mean(accepted) >= 0.92
