import stat

import numpy as np
import pytest
from synthetic import QUICK_CODES, make_faces

import facespace
from facespace import Faces, Gallery
from facespace.errors import (
    ImageError,
    NameTakenError,
    NoFaceError,
    RequestError,
    StorageError,
    UnknownPersonError,
)
from facespace.gallery import roll
from facespace.gallery.answers import Person

IMAGES = make_faces(60, 4, seed=1)[0].reshape(60, 4, 56, 46)


@pytest.fixture(scope="module")
def training():
    return Faces.from_images(*make_faces(30, 4))


@pytest.fixture(scope="module")
def model(training):
    return facespace.train(training, QUICK_CODES)


@pytest.fixture
def gallery(model, tmp_path):
    with Gallery.create(tmp_path / "g.gallery", model) as gallery:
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
    assert stat.S_IMODE(gallery.path.stat().st_mode) == 0o600


def test_thresholds_follow_the_number_of_photos(gallery):
    def thresholds():
        probe = IMAGES[0, 0]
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
def test_scores_equal_the_evaluations(tmp_path, settings, monkeypatch):
    # `train` would refuse PLDA on so few people, but only the scores matter here.
    monkeypatch.setattr("facespace.model.cross_fit._true_scores", lambda *_: (np.empty(0), np.inf))
    faces = Faces.from_images(*make_faces(12, 3))
    found = facespace.evaluate(faces, QUICK_CODES, protocol="first:2", settings=settings).results[0]
    enrolled = faces.take(i for i in range(36) if i % 3 < 2)
    with Gallery.create(
        tmp_path / "g",
        facespace.train(enrolled, QUICK_CODES, settings=settings, far=0.05, fpir=0.5),
    ) as gallery:
        gallery.enroll_all(enrolled[:9])
        gallery.identify(faces[2].source)  # so that the rest is added to an index in use
        gallery.enroll_all(enrolled[9:])
        for probe, expected in zip(faces[2::3], found.outcomes[0].test.scores, strict=True):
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


def test_the_thresholds_are_checked_on_a_bounded_panel(gallery, monkeypatch):
    monkeypatch.setattr("facespace.gallery.gallery.PANEL_PEOPLE", 12)
    assert "errs towards no" in gallery.summary()["promise"]
    gallery.enroll_all(crowd(2, 40))
    for person in range(10, 30):
        gallery.remove(f"n{person}")
    summary = gallery.summary()
    assert "Checked on 12 enrolled people" in summary["promise"]
    assert summary["verify_threshold"] == gallery.verify("n5", IMAGES[5, 1]).threshold


def test_a_transposed_crop_is_refused(gallery):
    with pytest.raises(ImageError, match="46x56"):
        gallery.identify(IMAGES[0, 3].T)


def test_one_face_under_two_names_is_given_neither(gallery):
    gallery.enroll("Twin", IMAGES[0, :3])
    assert gallery.identify(IMAGES[0, 3])[0].name is None


def test_enrolling_points_out_mistakes_and_ignores_repeats(gallery):
    assert gallery.enroll("Ada", IMAGES[0, 3]).warnings == ()
    again = gallery.enroll("Ada", IMAGES[0, 3])
    assert (again.added, again.photos) == (0, 4)
    lookalike, outlier = gallery.enroll("Ada", IMAGES[1, 3]).warnings
    assert (
        "also matches 'Bo'" in lookalike and "does not match the other photos of 'Ada'" in outlier
    )


def test_a_lookalike_is_found_in_bulk_and_singly(gallery):
    done = gallery.enroll_all(crowd(0, 60, photos=3))
    assert (done.people, done.added) == (60, 180)
    assert sum("also matches 'Ada'" in warning for warning in done.warnings) == 3
    assert "also matches 'n40'" in gallery.enroll("Cy", IMAGES[40, 3]).warnings[0]


def test_a_search_over_many_pages_equals_one_over_a_single_page(gallery, monkeypatch):
    gallery.enroll_all(crowd(2, 20, photos=2))
    gallery.enroll("Ada", IMAGES[0, 3])
    whole = gallery.identify(IMAGES[0, 3], top=7)[0].candidates
    monkeypatch.setattr(roll, "_PAGE_TEMPLATES", 5)
    with Gallery.open(gallery.path) as paged:
        found = paged.identify(IMAGES[0, 3], top=7)[0].candidates
        assert [c.name for c in found] == [c.name for c in whole]
        assert [c.score for c in found] == pytest.approx([c.score for c in whole], abs=1e-5)
        paged.enroll("Cy", IMAGES[30, :3])
        assert paged.identify(IMAGES[30, 3])[0].name == "Cy"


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


def test_removal_leaves_no_trace_in_the_folder(gallery, model):
    gallery.enroll("Mistyped Name", IMAGES[2])
    gallery.rename("Mistyped Name", "Secret Name")
    gallery.enroll_all(crowd(3, 60, photos=2))
    traces = [b"Secret", b"Mistyped"]
    for template in model.embed(IMAGES[2]):
        traces += [template[:4].tobytes(), template[-4:].tobytes()]
    assert all(bytes(trace) in gallery.path.read_bytes() for trace in traces[2:])
    assert gallery.remove("Secret Name") == 4
    assert list(gallery.path.parent.iterdir()) == [gallery.path]
    assert not any(bytes(trace) in gallery.path.read_bytes() for trace in traces)


def test_two_handles_see_each_others_changes(gallery, model):
    with Gallery.open(gallery.path) as other:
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


def test_a_gallery_keeps_its_model_and_is_not_replaced_unasked(gallery, model, training):
    with pytest.raises(RequestError, match="another model"):
        gallery.recalibrate(facespace.train(training, "eigenfaces"))
    with pytest.raises(StorageError, match="exists already"):
        Gallery.create(gallery.path, model)
    assert len(gallery.people()) == 2
