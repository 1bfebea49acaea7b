import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from synthetic import ONE_BANK, QUICK_CODES, make_faces, write_faces

import facespace
from facespace import Faces, arrays, load_method
from facespace.embedders import projection
from facespace.errors import DataError, ImageError, RequestError
from facespace.method import PRESETS


@pytest.fixture(scope="module")
def faces():
    return Faces.from_images(*make_faces(16, 6))


def scores(faces, method, **settings):
    found = facespace.evaluate(faces, [method], protocol="first:4", settings=settings)
    return found.results[0].per_split[0].test.scores


def test_every_preset_tells_people_apart(faces):
    # Networks know only real faces, and have tests of their own.
    presets = [name for name, method in PRESETS.items() if not method.uses_network]
    found = facespace.evaluate(faces, presets, protocol="first:4", controls=False)
    assert [result.method for result in found.results] == presets
    for result in found.results:
        assert result.rank1 > 0.5 and result.eer < 0.3, result.method
        assert result.converged is not False and result.hter is None
        low, high = result.intervals["eer"]
        assert low <= result.eer <= high
    json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.parametrize("metric", ["euclidean", "angle"])
@pytest.mark.parametrize("solver", ["fastica", "comon"])
def test_ica_that_keeps_every_component_is_whitened_pca(faces, metric, solver):
    shared = {"pca": 20, "keep": 20, "metric": metric}
    ica = scores(faces, "havran-ica", ica=solver, **shared)
    np.testing.assert_allclose(ica, scores(faces, "whitened-pca", **shared), atol=1e-4)


def test_ica_before_fishers_discriminant_changes_nothing(faces):
    np.testing.assert_allclose(
        scores(faces, "liu-ica-fld", pca=15), scores(faces, "efm-1", pca=15), rtol=1e-3
    )


def test_shuffled_labels_give_chance():
    images, names = make_faces(20, 10)
    shuffled = Faces.from_images(images, np.random.default_rng(0).permutation(names))
    methods = ["havran-ica", "fisherfaces", QUICK_CODES]
    for result in facespace.evaluate(shuffled, methods, protocol="first:4", controls=False).results:
        assert result.rank1 < 0.15 and 0.38 < result.eer < 0.62


def test_hter_is_of_the_test_set_at_the_validation_threshold(faces):
    result = facespace.evaluate(faces, "eigenfaces", protocol="lausanne").results[0]
    test, dev = result.per_split[0].test, result.per_split[0].dev
    assert result.threshold == dev.equal_error().threshold
    assert result.far == (test.impostor >= result.threshold).mean()
    assert result.frr == (test.genuine < result.threshold).mean()
    assert result.hter == pytest.approx((result.far + result.frr) / 2)


def test_client_thresholds_need_a_validation_set(faces):
    method = load_method("whitened-pca", {"threshold": "client"})
    result = facespace.evaluate(faces, method, protocol="lausanne").results[0]
    test, dev = result.per_split[0].test, result.per_split[0].dev
    assert (
        result.frr == (test.genuine < dev.client_thresholds()[test.owner[test.genuine_rows]]).mean()
    )
    with pytest.raises(RequestError, match='protocol="lausanne"'):
        facespace.evaluate(faces, method, protocol="first:2")


def test_an_ica_method_comes_with_its_control(faces):
    found = facespace.evaluate(faces, ["liu-ica", "havran-ica", "whitened-pca"], protocol="first:4")
    assert [control.method for control in found.controls] == ["havran-ica without ICA"]
    pairs = {(comparison.first, comparison.second) for comparison in found.comparisons}
    assert {("liu-ica", "whitened-pca"), ("havran-ica", "havran-ica without ICA")} <= pairs


def test_a_preset_shrinks_and_a_users_size_is_refused(faces):
    result = facespace.evaluate(faces, "liu-ica", protocol="first:2").results[0]
    assert result.settings["pca"] == 17 and "lowered from 40 to 17" in result.notes[0]
    for method, settings, largest in (
        ("liu-ica", {"pca": 40}, "pca=31"),
        ("fisherfaces", {"pca": 20}, "pca=16"),
        ("liu-ica", {"pca": 10, "keep": 11}, "keep=10"),
    ):
        with pytest.raises(RequestError, match=f"largest that works is {largest}"):
            facespace.evaluate(faces, method, protocol="first:2", settings=settings)


def test_one_image_a_person_names_methods_that_work(faces):
    with pytest.raises(RequestError, match="Use ica-codes or whitened-pca"):
        facespace.evaluate(faces, "fisherfaces", protocol="first:1")
    found = facespace.evaluate(
        faces, [QUICK_CODES, "whitened-pca"], protocol="first:1", controls=False
    )
    assert all(result.rank1 > 0.3 for result in found.results)


def test_ica_that_does_not_converge_is_shown(faces, monkeypatch):
    solve = projection.independent_components
    monkeypatch.setattr(
        projection, "independent_components", lambda *a, **k: solve(*a, **k, max_iter=1)
    )
    result = facespace.evaluate(faces, "havran-ica", protocol="first:4").results[0]
    assert result.converged is False and "did not converge" in result.notes[-1]
    assert np.isfinite(result.per_split[0].test.scores).all()


def test_failures_are_counted_as_misses_and_never_accepted():
    images, names = make_faces(8, 3)
    images[[2, 3, 4]] = 0  # the first person's probe, and all that the second enrolls
    faces = Faces.from_images(images, names)
    result = facespace.evaluate(faces, "eigenfaces", protocol="first:2").results[0]
    test = result.per_split[0].test
    assert (result.failed, result.failed_probes) == (3, 1)
    assert np.isnan(test.scores[0]).all() and np.isnan(test.scores[:, 1]).all()
    assert result.rank1 <= 6 / 8 and test.rates_at(-1e9).frr == 2 / 8


def test_an_unreadable_file_stops_the_run(tmp_path):
    write_faces(tmp_path, 4, 3)
    path = facespace.load_faces(tmp_path)[5].source
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ImageError, match=path.name):
        facespace.evaluate(tmp_path, "eigenfaces", protocol="first:2")


def test_a_copy_across_a_protocol_file_is_refused(tmp_path):
    rows = ["path,subject,role"]
    for index, (image, name) in enumerate(zip(*make_faces(3, 2), strict=True)):
        Image.fromarray(image).save(tmp_path / f"{index}.png")
        rows.append(f"{index}.png,{name},{'test' if index % 2 else 'train'}")
    Image.open(tmp_path / "0.png").save(tmp_path / "copy.bmp")
    (tmp_path / "split.csv").write_text("\n".join([*rows, "copy.bmp,p000,test"]))
    with pytest.raises(DataError, match="leaks"):
        facespace.evaluate(tmp_path, "eigenfaces", protocol=tmp_path / "split.csv")


def test_outside_features_share_the_split(faces, tmp_path):
    ideal = np.eye(16).repeat(6, axis=0)
    ideal[5] = np.nan
    np.savez(tmp_path / "net.npz", features=ideal[::-1], path=[f.name for f in faces][::-1])
    features = {"array": ideal, "file": tmp_path / "net.npz"}
    found = facespace.evaluate(faces, "eigenfaces", protocol="first:4", features=features)
    for name in features:
        assert (found[name].rank1, found[name].failed) == (31 / 32, 1)
    with pytest.raises(DataError, match="each of the 96 images"):
        facespace.evaluate(faces, features={"short": ideal[1:]})
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    with pytest.raises(DataError, match=r"objects\.npy"):
        facespace.evaluate(faces, features={"pickled": tmp_path / "objects.npy"})


def test_the_later_keys_apply_to_outside_features(faces):
    rows = np.stack([face.source.ravel() for face in faces]).astype(np.float32)
    later = {"pca": 20, "ica": "fastica", "metric": "l1", "cohort": "t-norm"}
    as_stored = {"width": 46, "height": 56, "light": "none", "unit_norm": False}
    found = facespace.evaluate(
        faces, "eigenfaces", protocol="first:4", features={"rows": rows}, settings=later | as_stored
    )
    inside, outside = (result.per_split[0].test.scores for result in found.results)
    np.testing.assert_array_equal(outside, inside)
    assert "rows without ICA" in [control.method for control in found.controls]


def test_without_pca_the_features_are_compared_as_they_are(faces, tmp_path):
    as_stored = {"width": 46, "height": 56, "light": "none", "unit_norm": False, "pca": "none"}
    rows = np.stack([face.source.ravel() for face in faces]).astype(float).reshape(16, 6, -1)
    apart = np.linalg.norm(rows[:, 4:, None, None] - rows[:, :4], axis=-1).min(axis=-1)
    found = scores(faces, "eigenfaces", **as_stored)
    np.testing.assert_allclose(found, -apart.reshape(32, 16), rtol=1e-5)
    facespace.train(faces, "eigenfaces", settings=as_stored).save(tmp_path / "model")
    embedded = facespace.load_model(tmp_path / "model").embed(faces[:6])
    np.testing.assert_array_equal(embedded, rows[0])


def test_workers_and_spilling_change_no_score(faces, monkeypatch):
    def run():
        found = facespace.evaluate(
            faces, ["havran-ica", ONE_BANK], protocol="random:3x2", controls=False
        )
        return [scored.test.scores for result in found.results for scored in result.per_split]

    monkeypatch.setenv("FACESPACE_WORKERS", "1")
    expected = run()
    monkeypatch.setenv("FACESPACE_WORKERS", "3")
    monkeypatch.setattr(arrays, "SPILL_BYTES", 1000)
    np.testing.assert_array_equal(run(), expected)


def test_test_images_do_not_reach_the_fit(faces):
    others = make_faces(16, 6, seed=9)[0]
    swapped = Faces(
        [replace(f, source=others[i]) if i % 6 == 5 else f for i, f in enumerate(faces)]
    )
    before, after = scores(faces, ONE_BANK), scores(swapped, ONE_BANK)
    np.testing.assert_allclose(after[::2], before[::2], atol=1e-4)
