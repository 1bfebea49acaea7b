"""A claim fails if the face matches another enrolled person better, in a gallery of any size."""

import numpy as np
import pytest
from serving import quick_model
from synthetic import make_faces

import facespace
from facespace import Faces, Gallery
from facespace.decision.samples import Samples
from facespace.embedders.matcher import Matcher
from facespace.gallery import lookalikes, pairing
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


@pytest.mark.parametrize("most_compared", [1, 1000])
def test_relatives_who_are_enrolled_in_one_step_are_kept_apart(gallery, monkeypatch, most_compared):
    monkeypatch.setattr(pairing, "MOST_COMPARED_WITH_ALL", most_compared)
    gallery.remove("Ada")
    images, names = [*ADA[:2], *SISTER[:2], *IMAGES[2:, 1]], [*"AABB", *range(2, 30)]
    gallery.enroll_all(Faces.from_images(images, names), force=True)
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


def random_faces(count, metric):
    """Each of the last hundred is like one of the first hundred, with a cosine of about 0.6."""
    vectors = np.random.default_rng(0).standard_normal((count, 128), np.float32)
    vectors[-100:] = 0.6 * vectors[:100] + 0.8 * vectors[-100:]
    nothing = np.empty((count, 0))
    matcher = Matcher(facespace.Method(metric=metric, cohort="none"))
    return matcher, Samples(vectors, nothing, np.zeros(count), nothing, nothing)


@pytest.mark.parametrize("metric", ["angle", "euclidean"])
def test_neighbourhoods_find_the_planted_pairs_that_a_brute_force_search_finds(monkeypatch, metric):
    matcher, samples = random_faces(3000, metric)
    people, is_trusted = np.arange(3000), np.arange(3000) != 7
    people[-1] = people[99]
    least = {"angle": 0.45, "euclidean": -11.2}[metric]
    scores = matcher.each_against_each(samples.embeddings)
    is_wanted = np.tril(scores >= least) & (people[:, None] != people) & is_trusted
    assert is_wanted.sum() >= 90
    for most_compared in 3000, 1000:
        monkeypatch.setattr(pairing, "MOST_COMPARED_WITH_ALL", most_compared)
        parts = pairing.Pairing(matcher, samples, people, is_trusted, least).matches()
        found = Matches.joined(parts)
        assert {*zip(found.firsts, found.seconds, strict=True)} == {
            *map(tuple, np.argwhere(is_wanted))
        }


def test_four_times_the_photos_take_about_eight_times_the_comparisons_and_not_sixteen():
    def comparisons(count):
        groups = pairing.neighbourhoods(*random_faces(count, "euclidean"))
        return count * len(groups) + sum(len(rows) ** 2 for rows in groups)

    assert comparisons(12_000) / comparisons(3000) < 9
