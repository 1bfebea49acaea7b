import json
import stat

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import norm
from synthetic import QUICK_CODES, make_faces

import facespace
from facespace import Faces
from facespace.embedders import embedder_for
from facespace.embedders.chain import fit_chain
from facespace.embedders.grey import GreyEmbedder
from facespace.embedders.projection import fit_projection
from facespace.embedders.space import SharedFit
from facespace.errors import DataError, NoFaceError, RequestError, StorageError
from facespace.images import acquire
from facespace.model import storage
from facespace.training.tail import RATES, Impostors, tail_thresholds


@pytest.fixture(scope="module")
def faces():
    return Faces.from_images(*make_faces(24, 4))


@pytest.fixture(scope="module")
def model(faces):
    small = {"width": 20, "height": 24, "pca": 20}
    return facespace.train(faces, "havran-ica", settings=small, far=0.02, fpir=0.2)


@pytest.fixture(scope="module")
def others():
    return Faces.from_images(*make_faces(80, 3, seed=1))


def test_the_tail_bounds_a_known_distribution():
    people = np.arange(60).repeat(3)
    scores = np.random.default_rng(0).standard_normal((180, 180))
    actual = norm.sf(tail_thresholds([Impostors(scores, people, people)]))
    # Where scores are counted the bound is a 70th percentile, so one sample may pass it slightly.
    assert (actual[RATES < 0.1] <= 1.1 * RATES[RATES < 0.1]).all()
    assert (actual[RATES <= 0.001] <= RATES[RATES <= 0.001]).all()
    assert actual[20] > RATES[20] / 2  # strict, but not by much, where the data can tell


@pytest.mark.parametrize("method", [QUICK_CODES, "whitened-pca", "fisherfaces"])
def test_the_far_holds_for_people_never_seen(faces, others, method, remembered_codes):
    model = facespace.train(faces, method, far=0.01)
    matcher, embeddings = model.chain.matcher, model.embed(others)
    scores = matcher.scores(embeddings[1::3], matcher.references(embeddings[::3], np.arange(80)))
    accepted = scores >= model.calibration.threshold(0.01)
    assert accepted[~np.eye(80, dtype=bool)].mean() <= 0.015
    assert accepted.diagonal().mean() > 0.1


def test_chance_and_threshold_are_inverses_and_follow_size(model):
    calibration = model.calibration
    for comparisons in 1, 5, 100_000:
        threshold = calibration.threshold(0.01, comparisons)
        assert calibration.chances(threshold, comparisons) == pytest.approx(0.01)
    assert calibration.threshold(0.01, 100) > calibration.threshold(0.01, 10)


def test_the_equal_error_point_balances_the_two_rates(faces, model):
    # Generated photos of one person are as alike as a burst's frames, until they are made noisy.
    with pytest.raises(RequestError, match="at different moments"):
        facespace.recalibrate(model, far="eer")
    noisy = np.random.default_rng(0).normal([face.source for face in faces], 12).clip(0, 255)
    noisy_faces = Faces.from_images(noisy, faces.subjects)
    calibration = facespace.train(noisy_faces, "eigenfaces", far="eer", fpir=0.5).calibration
    assert calibration.expected_frr == pytest.approx(calibration.far, abs=0.02)


@pytest.mark.parametrize(
    ("people", "request_", "message"),
    [
        (9, {}, "at least 10 people, and there are 9"),
        (24, {"far": 1e-5}, "at least 90 people.*Ask for `far=0.00015`"),
        (24, {"far": 5}, "fraction"),
        (24, {"fpir": 0}, "fraction"),
        (24, {"settings": {"threshold": "client"}}, "for evaluations"),
    ],
)
def test_what_the_data_cannot_support_is_refused(faces, people, request_, message):
    with pytest.raises(RequestError, match=message):
        facespace.train(faces[: 4 * people], **request_)


def test_a_model_that_would_not_know_the_enrolled_photo_is_refused(faces):
    with pytest.raises(RequestError, match="not recognise even the photo that was enrolled"):
        facespace.train(faces, "havran-ica", settings={"pca": 4})


def test_a_method_that_cannot_tell_whom_it_saw_is_never_recalibrated_laxer(model, others):
    again = facespace.recalibrate(model, others)
    assert (np.array(again.calibration.thresholds) >= model.calibration.thresholds).all()


def test_one_image_under_two_people_is_refused(faces):
    images = [face.source for face in faces]
    with pytest.raises(DataError, match="under two people"):
        facespace.train(Faces.from_images([images[-1], *images[1:]], faces.subjects))


def test_recalibration_keeps_embeddings_and_refuses_training_images(model, faces, others):
    again = facespace.recalibrate(model, others, far=0.01)
    assert (again.calibration.people, again.calibration.far) == (80, 0.01)
    np.testing.assert_array_equal(again.embed(faces[:3]), model.embed(faces[:3]))
    with pytest.raises(DataError, match="trained this model"):
        facespace.recalibrate(model, faces)


def test_every_kind_of_image_gives_one_embedding(model, faces, tmp_path):
    image = faces[0].source
    Image.fromarray(image).save(tmp_path / "a.png")
    kinds = [image, image / 255, np.dstack([image] * 3), Image.fromarray(image), tmp_path / "a.png"]
    embeddings = model.embed(kinds)
    assert embeddings.shape == (5, model.dimensions) and embeddings.dtype == np.float32
    for kind in kinds:
        np.testing.assert_allclose(model.embed(kind).repeat(5, axis=0), embeddings, atol=1e-4)
    assert model.embed([]).shape == (0, model.dimensions)
    with pytest.raises(NoFaceError):
        model.embed([image, np.zeros_like(image)])


@pytest.mark.parametrize(
    ("method", "changes"), [(QUICK_CODES, {}), ("efm-1", {"metric": "plda", "keep": 5})]
)
def test_a_saved_model_comes_back_whole(faces, tmp_path, method, changes, remembered_codes):
    model, path = (
        facespace.train(faces, method, settings=changes, far=0.05, fpir=0.5),
        tmp_path / "a.model",
    )
    model.save(path)
    loaded = facespace.load_model(path)
    assert loaded.summary() == model.summary() and loaded.to_bytes() == path.read_bytes()
    np.testing.assert_allclose(loaded.embed(faces[:4]), model.embed(faces[:4]), atol=1e-5)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert b"p000" not in path.read_bytes()
    with pytest.raises(StorageError, match="exists already"):
        model.save(path)
    model.save(path, replace=True)
    assert [file.name for file in tmp_path.iterdir()] == ["a.model"]


def test_a_newer_or_foreign_file_is_named(model, tmp_path):
    newer = safetensors.numpy.save({}, {"facespace": json.dumps({"format": storage.FORMAT + 1})})
    for content, message in (
        (newer, "Upgrade facespace"),
        (safetensors.numpy.save({"weight": np.ones(3)}), "not a facespace model"),
        (b"SQLite format 3\0" + bytes(100), "is a gallery"),
        (b"", "not a facespace model"),
        (model.to_bytes()[:-10], "damaged or cut short"),
    ):
        (tmp_path / "x.model").write_bytes(content)
        with pytest.raises(StorageError, match=f"x.model.*{message}"):
            facespace.load_model(tmp_path / "x.model")


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.data())
def test_a_damaged_model_is_refused_or_unchanged(model, data):
    whole = model.to_bytes()
    content = bytearray(whole)
    place = data.draw(st.integers(0, 1500) | st.integers(0, len(content) - 1))
    content[place] ^= data.draw(st.integers(1, 255))
    try:
        loaded = facespace.Model.from_bytes(bytes(content), "x.model")
    except StorageError as error:
        assert str(error).startswith("x.model: ")
    else:
        assert loaded.to_bytes() == whole


def test_the_fits_that_only_calibrate_learn_from_a_bounded_sample(monkeypatch):
    fitted = []

    def counting(rows, method):
        fitted.append(len(rows.people))
        return fit_projection(rows, method)

    monkeypatch.setattr("facespace.embedders.chain.fit_projection", counting)
    monkeypatch.setattr("facespace.training.cross_fit._SIDE_IMAGES", 40)
    faces = Faces.from_images(*make_faces(20, 6))
    facespace.train(faces, "eigenfaces", settings={"cohort": "t-norm"}, far=0.05, fpir=0.5)
    assert fitted == [40, 40, 120]


@pytest.mark.parametrize(("side_images", "expected"), [(40, [80, 120]), (1500, [120])])
def test_the_embedder_is_fitted_once_or_else_to_a_bounded_sample_first(
    monkeypatch, side_images, expected
):
    fitted = []
    monkeypatch.setattr(
        GreyEmbedder, "fit", lambda self, crops, _: fitted.append(len(crops)) or self
    )
    monkeypatch.setattr("facespace.training.cross_fit._SIDE_IMAGES", side_images)
    faces = Faces.from_images(*make_faces(20, 6))
    facespace.train(faces, "eigenfaces", settings={"cohort": "t-norm"}, far=0.05, fpir=0.5)
    assert fitted == expected


def test_a_shared_fit_gives_the_usual_one_and_a_half_learns_no_label_of_the_other():
    embedder = embedder_for(QUICK_CODES.variant(copies=1, banks=1))
    images, names = make_faces(8, 3)
    crops = acquire(images, {0: embedder}, align="none").crops[0]
    _, people = np.unique(names, return_inverse=True)
    shared, chain = SharedFit(embedder, crops, people), fit_chain(embedder, crops, people)
    _, features = shared.space(np.ones(len(people), bool))
    np.testing.assert_allclose(features, chain.embedder.describe(crops), atol=1e-5)

    is_seen = people < 4
    mixed_up = np.where(is_seen, people, 4 + np.arange(len(people)) % 4)
    other = SharedFit(embedder, crops, mixed_up)
    np.testing.assert_array_equal(shared.space(is_seen)[1], other.space(is_seen)[1])
