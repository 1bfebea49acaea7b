"""Labels, controls, and the p-values of paired differences."""

import json

import numpy as np
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from synthetic import ONE_BANK, make_faces

import facespace
from facespace.errors import RequestError
from facespace.metrics import Claims, Tally, holm, paired_difference, resample, resample_pairs


@pytest.fixture(scope="module")
def faces():
    images, names = make_faces(12, 5)
    others = make_faces(len(images), 1, seed=1)[0]  # mixed in, so that there are errors
    return facespace.Faces.from_images(images // 2 + others // 2, names)


@pytest.fixture(scope="module")
def found(faces):
    methods = {
        "eigenfaces": make_pipeline(PCA(2, svd_solver="full")),
        "λ=0.5": "liu-ica",
        "PCA": "eigenfaces",
    }
    return facespace.evaluate(faces, methods, protocol="first:3")


def test_a_label_names_what_it_is_given_even_if_a_preset_has_that_name(faces, found):
    alone = facespace.evaluate(
        faces, make_pipeline(PCA(2, svd_solver="full")), protocol="first:3"
    ).results[0]
    assert found["eigenfaces"].eer == alone.eer > found["PCA"].eer
    assert [control.method for control in found.controls] == ["λ=0.5 without ICA"]
    with pytest.raises(RequestError, match="A label must be text"):
        facespace.evaluate(faces, {1: "eigenfaces"})


def test_a_label_never_takes_a_controls_place(faces):
    methods = {"a": "liu-ica", "a without ICA": "eigenfaces"}
    found = facespace.evaluate(faces, methods, protocol="first:3")
    assert not found["a without ICA"].settings["whiten"] and found.controls[0].settings["whiten"]


def test_every_pair_has_a_row_and_the_controls_are_a_family_of_their_own(found):
    gaps = found.differences("eer")
    pairs = list(zip(gaps["first"], gaps["second"], strict=True))
    assert pairs == [("eigenfaces", "λ=0.5"), ("eigenfaces", "PCA"), ("λ=0.5", "PCA")]
    assert gaps["difference"] == [found[a].eer - found[b].eer for a, b in pairs]
    assert gaps["p_holm"] == holm(gaps["p"]) and gaps["p_holm"][1] < 0.05
    controls = found.differences("eer", controls=True)
    assert controls["second"] == ["λ=0.5 without ICA"] and controls["p"] == controls["p_holm"]
    document = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert len(document["differences"]) == 2 * 4


def test_what_cannot_be_compared_gets_a_message(faces, found):
    with pytest.raises(RequestError, match="Choose from rank1, eer"):
        found["PCA"].minus(found["λ=0.5"], "auc")
    with pytest.raises(RequestError, match="takes a validation set"):
        found.differences("hter")
    others = facespace.evaluate(faces[:30], "eigenfaces", protocol="first:3").results[0]
    with pytest.raises(RequestError, match="different people"):
        found["PCA"].minus(others, "eer")


def test_an_extractor_in_another_light_says_so(faces, found):
    assert "light=none, and λ=0.5 with light=equalize" in found["eigenfaces"].notes[-1]
    alike = {"light": "log", "metric": "cosine"}
    same = facespace.evaluate(faces, [np.ravel, "eigenfaces"], protocol="first:3", settings=alike)
    assert same["ravel"].notes == () and same["eigenfaces"].settings["metric"] == "angle"


def test_the_control_of_ica_codes_has_the_filters_of_pca(faces):
    quick = ONE_BANK.variant(copies=0, width=32, height=40)
    found = facespace.evaluate(faces[:20], quick, protocol="first:3")
    (control,) = found.controls
    assert control.settings == found.results[0].settings | {"filters": "pca"}
    assert not facespace.evaluate(faces, "liu-ica", protocol="first:3", controls=False).controls


def test_controls_are_on_every_curve(faces):
    curves = {"degrade": {"blur": "0", "Blur": "3"}, "learn": {"photos": "2,3"}}
    found = facespace.evaluate(faces, "havran-ica", protocol="first:3", **curves)
    learned, blurred = (curve for curve in found.curves if curve.method.endswith("without ICA"))
    assert blurred.levels == (0, 3)
    assert learned.results[1].eer == blurred.results[0].eer == found.controls[0].eer


@pytest.mark.parametrize("seed", range(5))
def test_holm_rejects_what_stepping_down_by_hand_does(seed):
    p_values = np.random.default_rng(seed).random(7).round(1) ** 3
    for level in 0.011, 0.051, 0.31, 0.91:
        rejected = set()
        for step, index in enumerate(np.argsort(p_values)):
            if p_values[index] > level / (7 - step):
                break
            rejected.add(index)
        assert set(np.flatnonzero(np.array(holm(p_values)) <= level)) == rejected


def test_with_many_errors_the_p_value_is_that_of_a_paired_t_test():
    rng = np.random.default_rng(0)
    people, owner = np.repeat(np.arange(150), 8), np.arange(150).repeat(8)
    wrong = rng.random((2, people.size)) < np.array([[0.30], [0.34]])
    draws = []
    for errors in wrong:
        tally = Tally(150, impostors=False)
        tally.add(errors, owner)
        draws.append(tally.draws(seed=0))
    expected = stats.ttest_rel(*wrong.reshape(2, 150, 8).mean(axis=2)).pvalue
    ours = paired_difference(*draws).p
    assert stats.norm.isf(ours / 2) == pytest.approx(stats.norm.isf(expected / 2), rel=0.12)


def test_p_values_hold_their_level_and_agree_with_the_intervals():
    rng, owner = np.random.default_rng(0), np.arange(20).repeat(5)
    is_own = owner[:, None] == np.arange(20)
    gaps = []
    for run in range(150):
        # Each method finds its own people hard, so claims taken as independent would mislead.
        scores = rng.normal(size=(2, 100, 20)) + is_own * (
            2 + rng.normal(size=(2, 20, 1))[:, owner]
        )
        first, second = (resample([Claims(each, owner)], seed=run, draws=400) for each in scores)
        gaps.append(paired_difference(first["eer"], second["eer"]))
    called = [gap for gap in gaps if gap.p < 0.05]
    assert stats.binomtest(len(called), 150, 0.05, alternative="greater").pvalue > 0.05
    assert all(gap.low > 0 or gap.high < 0 for gap in called)
    assert 0.4 < np.mean([gap.p < 0.5 for gap in gaps]) < 0.6


def test_the_draws_on_pairs_lie_around_the_observed_rates():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, 2000)) + np.array([[2], [0]])
    people = rng.integers(0, 900, (2, 2000, 2))
    draws = resample_pairs(scores, people, scores >= 1, seed=0)
    accuracy = np.mean([scores[0] >= 1, scores[1] < 1])
    assert draws["accuracy"].mean() == pytest.approx(accuracy, abs=0.002)
    assert draws["eer"].mean() == pytest.approx(stats.norm.cdf(-1), abs=0.015)
    binomial = np.sqrt(accuracy * (1 - accuracy) / 4000)
    assert binomial < draws["accuracy"].std() < 2 * binomial
