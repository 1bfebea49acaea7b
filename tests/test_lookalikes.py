"""A claim fails if the face matches another enrolled person better, in a gallery of any size."""

import numpy as np
import pytest
from serving import quick_model
from synthetic import make_faces

import facespace
from facespace import Faces, Gallery
from facespace.gallery import lookalikes
from facespace.gallery.lookalikes import Matches
from facespace.gallery.search import TemplateIndex

IMAGES = make_faces(30, 3, seed=5)[0].reshape(30, 3, 56, 46)
# Ada's sister is so like her that she passes as Ada, unless she is enrolled herself.
ADA, SISTER = IMAGES[0], np.uint8(0.7 * IMAGES[0] + 0.3 * IMAGES[1])


@pytest.fixture(params=["small", "large"])
def gallery(request, place, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(lookalikes, "SMALL_GALLERY", 10)
    with Gallery.create(place, quick_model(), keep_faces=True) as gallery:
        gallery.enroll_all(Faces.from_images(IMAGES[2:, 0], range(2, 30)), force=True)
        gallery.enroll("Ada", ADA[:2], force=True)
        yield gallery


def test_enrolling_a_relative_keeps_her_out_and_removing_her_undoes_that(gallery):
    assert gallery.verify("Ada", SISTER[0])
    gallery.enroll("Sister", SISTER[:2], force=True)
    claim = gallery.verify("Ada", SISTER[0])
    assert not claim and claim.score >= claim.threshold and "another enrolled" in claim.advice
    assert not gallery.verify("Sister", ADA[0])
    assert gallery.verify("Ada", ADA[0]) and gallery.verify("Sister", SISTER[0])
    gallery.remove("Sister")
    assert gallery.verify("Ada", SISTER[0])


def test_relatives_who_are_enrolled_in_one_step_are_kept_apart(gallery):
    gallery.remove("Ada")
    gallery.enroll_all(Faces.from_images([*ADA[:2], *SISTER[:2]], list("AABB")), force=True)
    assert not gallery.verify("A", SISTER[0]) and not gallery.verify("B", ADA[0])


@pytest.mark.parametrize("step", ["enroll", "migrate"])
def test_a_large_gallery_verifies_without_reading_everybody(gallery, monkeypatch, step):
    monkeypatch.setattr(lookalikes, "SMALL_GALLERY", 10)
    gallery.enroll("Sister", SISTER[:2], force=True)
    if step == "migrate":
        gallery.migrate(facespace.recalibrate(gallery.model, far=0.005), force=True)
    monkeypatch.delattr(TemplateIndex, "pages")
    assert gallery.verify("Ada", ADA[0]) and not gallery.verify("Ada", SISTER[0])


def test_a_person_without_a_list_is_compared_with_everybody(gallery, monkeypatch):
    gallery.enroll("Sister", SISTER[:2], force=True)
    monkeypatch.setattr("facespace.store.records.Records.lookalikes", lambda *_: {})
    assert gallery.verify("Ada", ADA[0]) and not gallery.verify("Ada", SISTER[0])


def test_the_best_matches_are_those_of_a_brute_force_search():
    scores = np.random.default_rng(0).random((40, 200), np.float32)
    rows, columns = np.arange(40) // 2, np.arange(200)
    for least in 0.5, 0.99:
        best = Matches.among(scores, rows, columns, least).best(3)
        of_people = scores.reshape(20, 2, 200).max(axis=1)
        expected = [
            (person, other)
            for person, row in enumerate(of_people)
            for other in np.argsort(-row)[:3]
            if row[other] >= least
        ]
        assert list(zip(best.firsts, best.seconds, strict=True)) == expected
