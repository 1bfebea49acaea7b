import multiprocessing
import os
import stat
import threading
from datetime import UTC, datetime

import numpy as np
import pytest
from examiner import Examiner
from synthetic import QUICK_CODES, make_faces

import facespace
from facespace import Faces, Gallery
from facespace.arrays import unit_rows
from facespace.errors import (
    ImageError,
    MismatchError,
    NameTakenError,
    NoFaceError,
    RequestError,
    StorageError,
    UnknownPersonError,
    UnknownPhotoError,
)
from facespace.gallery import search
from facespace.gallery.answers import Person
from facespace.gallery.review import Review

IMAGES = make_faces(60, 4, seed=1)[0].reshape(60, 4, 56, 46)


@pytest.fixture(scope="module")
def training():
    return Faces.from_images(*make_faces(30, 4))


@pytest.fixture(scope="module")
def model(training, remembering_codes):
    with remembering_codes():
        return facespace.train(training, QUICK_CODES)


@pytest.fixture
def gallery(model, place):
    with Gallery.create(place, model) as gallery:
        gallery.enroll("Ada", IMAGES[0, :3])
        gallery.enroll("Bo", IMAGES[1, :3])
        yield gallery


def crowd(start, stop, photos=1):
    names = [f"n{person}" for person in range(start, stop) for _ in range(photos)]
    return Faces.from_images(IMAGES[start:stop, :photos].reshape(-1, 56, 46), names)


def test_a_client_is_accepted_and_a_stranger_is_not(gallery):
    true, false = gallery.verify("Ada", IMAGES[0, 3]), gallery.verify("Ada", IMAGES[2, 0])
    assert true.accepted and true and true.score >= true.threshold and true.chance <= 0.001
    assert not false.accepted and not false and false.chance > 0.001
    (known,), (unknown,) = gallery.identify(IMAGES[1, 3]), gallery.identify(IMAGES[2, 0])
    assert known.name == "Bo" and [c.name for c in known.candidates] == ["Bo", "Ada"]
    assert unknown.name is None and not unknown and len(unknown.candidates) == 2


def test_thresholds_follow_the_number_of_photos(gallery):
    def thresholds():
        probe = IMAGES[1, 0]
        return np.array(
            [gallery.verify("Bo", probe).threshold, gallery.identify(probe)[0].threshold]
        )

    before = thresholds()
    gallery.enroll("Bo", IMAGES[1, 3])
    assert (thresholds() > before).all()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"metric": "plda", "cohort": "t-norm"},
        {"metric": "euclidean", "match": "mean", "cohort": "t-norm"},
        {"metric": "angle", "match": "nearest", "cohort": "s-norm"},
    ],
)
def test_scores_equal_the_evaluations(tmp_path, settings, monkeypatch, remembered_codes):
    # `train` would refuse PLDA on so few people, but only the scores matter here.
    monkeypatch.setattr(
        "facespace.training.cross_fit._true_scores", lambda *_: (np.empty(0), np.inf)
    )
    faces = Faces.from_images(*make_faces(12, 3))
    found = facespace.evaluate(
        faces, QUICK_CODES, protocol="first:2", settings=settings, controls=False
    ).results[0]
    enrolled = faces.take(i for i in range(36) if i % 3 < 2)
    with Gallery.create(
        tmp_path / "g",
        facespace.train(enrolled, QUICK_CODES, settings=settings, far=0.05, fpir=0.5),
    ) as gallery:
        gallery.enroll_all(enrolled[:9], force=True)
        gallery.identify(faces[2].source)  # so that the rest is added to an index in use
        gallery.enroll_all(enrolled[9:], force=True)
        for probe, expected in zip(faces[2::3], found.per_split[0].test.scores, strict=True):
            claimed = gallery.verify("p003", probe.source).score
            assert claimed == pytest.approx(expected[3], rel=1e-3, abs=1e-3)
            candidates = gallery.identify(probe.source, top=2)[0].candidates
            assert [c.name for c in candidates] == [
                faces.people[i] for i in np.argsort(-expected)[:2]
            ]
            assert candidates[0].score == pytest.approx(expected.max(), rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("kind", ["black", "white", "noise"])
def test_no_face_is_never_accepted_named_or_enrolled(gallery, kind):
    noise = np.random.default_rng(0).integers(0, 256, (56, 46), np.uint8)
    image = {"black": noise * 0, "white": noise * 0 + 255, "noise": noise}[kind]
    for attempt in (
        lambda: gallery.verify("Ada", image),
        lambda: gallery.identify(image),
        lambda: gallery.enroll("Cy", [IMAGES[2, 0], image]),
    ):
        with pytest.raises(NoFaceError):
            attempt()
    assert gallery.people() == [Person("Ada", 3), Person("Bo", 3)]


def test_identify_is_never_laxer_than_verify(model, tmp_path):
    with Gallery.create(tmp_path / "one", model) as gallery:
        gallery.enroll("Ada", IMAGES[0, 0])
        probe = IMAGES[1, 0]
        assert gallery.identify(probe)[0].threshold == gallery.verify("Ada", probe).threshold


def test_the_thresholds_are_checked_on_a_bounded_sample(gallery, monkeypatch):
    for module in "decision.gallery_check", "store.records":
        monkeypatch.setattr(f"facespace.{module}.SAMPLE_PEOPLE", 12)
    assert "Close relatives" in gallery.summary()["promise"]
    gallery.enroll_all(crowd(2, 40))
    for person in range(10, 30):
        gallery.remove(f"n{person}")
    summary = gallery.summary()
    assert "Close relatives" not in summary["promise"]
    # Two photos that share their conditions get a margin on top.
    thresholds = [gallery.verify("n5", photo).threshold for photo in IMAGES[40:50, 1]]
    assert summary["verify_threshold"] == min(thresholds)


def test_a_transposed_crop_is_refused(gallery):
    with pytest.raises(ImageError, match="46x56"):
        gallery.identify(IMAGES[0, 3].T)


def test_one_face_under_two_names_is_given_neither(gallery):
    gallery.enroll("Twin", IMAGES[0, :3], force=True)
    assert gallery.identify(IMAGES[0, 3])[0].name is None


def test_a_repeated_photo_counts_once(gallery):
    assert gallery.enroll("Ada", IMAGES[0, [3, 3]]).added == 1
    again = gallery.enroll("Ada", IMAGES[0, 3])
    assert (again.added, again.photos, again.warnings) == (0, 4, ())


@pytest.mark.parametrize(
    ("name", "photos", "mistake"),
    [
        ("Ada", IMAGES[2, :2], "does not match the earlier photos of 'Ada'"),
        ("Ada", [IMAGES[0, 3], IMAGES[2, 0]], "does not match the earlier photos of 'Ada'"),
        ("Cy", IMAGES[1, 3:], "also matches 'Bo'"),
        ("Cy", [*IMAGES[2, :2], *IMAGES[3, :2]], "does not match the other photos of 'Cy'"),
    ],
    ids=["a namesake", "one wrong photo", "somebody else", "two people under a new name"],
)
def test_a_mistake_is_refused_unless_the_user_insists(gallery, name, photos, mistake):
    with pytest.raises(MismatchError, match=mistake) as refusal:
        gallery.enroll(name, photos)
    assert isinstance(refusal.value, NoFaceError)
    assert gallery.people() == [Person("Ada", 3), Person("Bo", 3)]
    done = gallery.enroll(name, photos, force=True)
    assert done.added == len(photos) and mistake in done.warnings[0]


def test_a_data_sets_mistakes_are_skipped_and_the_rest_kept(gallery):
    # At the usual FPIR, a sure match lies so far beyond 30 people's scores that the seed decides.
    gallery.recalibrate(facespace.recalibrate(gallery.model, fpir=0.1))
    misfiled, doubled = (IMAGES[50, 3], "n10"), (IMAGES[40, 3], "again")
    faces = [misfiled, *((face.source, face.subject) for face in crowd(0, 60, photos=3)), doubled]
    done = gallery.enroll_all(Faces.from_images(*zip(*faces, strict=True)))
    assert (done.people, done.added, len(done.skipped)) == (58, 174, 8)
    assert "does not match the other photos of 'n10'" in done.skipped[0]
    assert sum("also matches 'Ada'" in text for text in done.skipped) == 3
    assert "also matches 'n40'" in done.skipped[-1]
    assert {person.photos for person in gallery.people()} == {3}


def test_an_enrolment_that_comes_between_review_and_commit_is_seen(gallery, place, monkeypatch):
    together = Review.compare_together

    def overtaken(*arguments):
        monkeypatch.undo()
        with Gallery.open(place) as other:
            other.enroll("Cy", IMAGES[2, :2])
        together(*arguments)

    monkeypatch.setattr(Review, "compare_together", overtaken)
    with pytest.raises(MismatchError, match="earlier photos of 'Cy'"):
        gallery.enroll("Cy", IMAGES[3, :2])
    assert Person("Cy", 2) in gallery.people()


def test_photos_are_listed_and_removed_one_by_one(gallery):
    gallery.enroll("Ada", IMAGES[2, 0], force=True)
    *own, wrong = gallery.photos("Ada")
    assert len(own) == 3 and abs((datetime.now(UTC) - wrong.added).total_seconds()) < 600
    assert gallery.identify(IMAGES[2, 0])[0].name == "Ada"
    with pytest.raises(UnknownPhotoError):
        gallery.remove("Bo", photo=wrong.id)
    assert gallery.remove("Ada", photo=wrong.id) == 1
    assert gallery.photos("Ada") == own and not gallery.identify(IMAGES[2, 0])[0]
    assert gallery.verify("Ada", IMAGES[0, 3])
    for photo in own:
        gallery.remove("Ada", photo=photo.id)
    assert gallery.people() == [Person("Bo", 3)]


def test_a_search_over_many_pages_equals_one_over_a_single_page(gallery, place, monkeypatch):
    gallery.enroll_all(crowd(2, 20, photos=2))
    gallery.enroll("Ada", IMAGES[0, 3])
    whole = gallery.identify(IMAGES[0, 3], top=7)[0].candidates
    monkeypatch.setattr(search, "_PAGE_TEMPLATES", 5)
    with Gallery.open(place) as paged:
        found = paged.identify(IMAGES[0, 3], top=7)[0].candidates
        assert [c.name for c in found] == [c.name for c in whole]
        assert [c.score for c in found] == pytest.approx([c.score for c in whole], abs=1e-5)
        paged.enroll("Cy", IMAGES[30, :3])
        assert paged.identify(IMAGES[30, 3])[0].name == "Cy"
        for person in range(31, 45):
            gallery.enroll(f"n{person}", IMAGES[person, 0])
            if person % 3 == 0:
                gallery.remove(f"n{person - 30}")
            found = paged.identify(IMAGES[0, 3], top=99)[0].candidates
            assert {c.name for c in found} == {person.name for person in gallery.people()}


def test_a_data_set_is_enrolled_without_its_faceless_photos(gallery):
    faces = Faces.from_images([IMAGES[5, 0], IMAGES[5, 0] * 0, IMAGES[6, 0]], ["Cy", "Di", "Ed"])
    assert len(gallery.enroll_all(faces).skipped) == 1
    assert [person.name for person in gallery.people()] == ["Ada", "Bo", "Cy", "Ed"]


@pytest.mark.parametrize("name", ["'; DROP TABLE people; --", "007", "../x", "=1+1", "李 雷"])
def test_names_stay_text(gallery, name):
    gallery.rename("Ada", name)
    assert gallery.identify(IMAGES[0, 3])[0].name == name


def test_composed_and_decomposed_names_are_one_person(gallery):
    gallery.enroll("Zoe\u0308", IMAGES[2, 0])
    assert gallery.enroll("Zo\u00eb", IMAGES[2, 1]).photos == 2


def test_unknown_and_taken_names_are_errors(gallery):
    with pytest.raises(NameTakenError):
        gallery.rename("Ada", "Bo")
    for attempt in gallery.remove, lambda name: gallery.verify(name, IMAGES[0, 0]):
        with pytest.raises(UnknownPersonError):
            attempt("Cy")


@pytest.mark.parametrize("place", ["file"], indirect=True)
def test_a_gallery_is_one_file_that_only_its_owner_may_read(gallery):
    gallery.remove("Ada")
    assert stat.S_IMODE(gallery.path.stat().st_mode) == 0o600
    assert list(gallery.path.parent.iterdir()) == [gallery.path]


def test_two_handles_see_each_others_changes(gallery, place, model):
    with Gallery.open(place) as other:
        assert other.identify(IMAGES[0, 3])[0].name == "Ada"
        gallery.remove("Ada")
        gallery.enroll("Cy", IMAGES[2, :3])
        assert [c.name for c in other.identify(IMAGES[2, 3])[0].candidates] == ["Cy", "Bo"]
        strict = other.verify("Bo", IMAGES[1, 3])
        gallery.recalibrate(facespace.recalibrate(model, far=0.1))
        lenient = other.verify("Bo", IMAGES[1, 3])
        assert lenient.score == strict.score and lenient.threshold < strict.threshold
        gallery.remove("Bo")
        gallery.remove("Cy")
        assert other.identify(IMAGES[1, 3])[0].candidates == ()


def test_a_gallery_keeps_its_model_and_is_not_replaced_unasked(gallery, place, model, training):
    with pytest.raises(RequestError, match="another model"):
        gallery.recalibrate(facespace.train(training, "eigenfaces"))
    with pytest.raises(StorageError, match="already"):
        Gallery.create(place, model)
    assert len(gallery.people()) == 2


@pytest.mark.parametrize("cohort", ["rival", "t-norm", "s-norm"])
def test_a_removed_person_is_gone_from_the_cohort_too(tmp_path, cohort, remembered_codes):
    images = make_faces(30, 6)[0].reshape(30, 6, 56, 46)
    names = [f"n{person}" for person in range(30)]
    trained = Faces.from_images(images[:, :4].reshape(-1, 56, 46), np.repeat(names, 4))
    model = facespace.train(trained, QUICK_CODES, settings={"cohort": cohort})
    before, stale = model.chain.projection.cohort, facespace.recalibrate(model, far=0.01)
    with Gallery.create(tmp_path / "g", model) as gallery:
        # Their enrolled photo is not among those that were trained on.
        gallery.enroll_all(Faces.from_images(images[:, 4], names))
        earlier = gallery.verify("n9", images[9, 5])
        assert "facespace migrate" in gallery.remove("n3").note
        gallery.recalibrate(stale)
        gallery.require_same_fit(model)
        assert gallery.verify("n9", images[9, 5]).score == pytest.approx(earlier.score, rel=0.05)
        after = gallery.model.chain.projection.cohort
        readable = Examiner(gallery.path).readable()
        assert not any(row[:8].tobytes() in readable for row in before[12:16])

    def nearest(photos, cohort):
        return (unit_rows(model.embed(photos)) @ unit_rows(cohort).T).max(axis=1)

    strangers = nearest(IMAGES[:, 0], after)
    assert nearest(images[3, 5], before) > 1.5 * strangers.max()
    assert nearest(images[3, 5], after) < np.quantile(strangers, 0.95)
    assert 4 <= np.count_nonzero((before != after).any(axis=1)) <= 8


def test_a_pixel_methods_removal_says_how_to_finish(training, tmp_path):
    with Gallery.create(tmp_path / "g", facespace.train(training, "eigenfaces")) as gallery:
        gallery.enroll("Ada", [face.source for face in training[:2]])
        assert gallery.remove("Ada", photo=1).note is None
        assert f"facespace migrate {gallery.path} --model" in gallery.remove("Ada").note
        assert len(gallery.model.training.digests) == len(training) - 1


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_gallery_works_in_a_pool_that_forks_while_a_thread_writes(gallery):
    done = threading.Event()

    def write():
        while not done.is_set():
            gallery.rename("Bo", "Bo")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        pool = multiprocessing.get_context("fork").Pool(3)
    finally:
        done.set()
        writer.join()
    with pool:
        found = pool.map_async(gallery.identify, IMAGES[[0, 1, 0], 3], 1).get(30)
    assert [faces[0].name for faces in found] == ["Ada", "Bo", "Ada"]
    assert gallery.verify("Ada", IMAGES[0, 3])
