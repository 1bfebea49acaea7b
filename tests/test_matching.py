import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from facespace.embedders import matcher as matching
from facespace.embedders.matcher import Matcher
from facespace.method import Method
from facespace.subspace.discriminant import class_scatter, fisher, separability_order, wccn

OWNER = np.array([2, 0, 1, 0, 2, 2, 3])


def vectors(count, seed, width=6):
    return np.random.default_rng(seed).standard_normal((count, width), np.float32)


def scores_under(matcher, probes):
    return matcher.scores(probes, matcher.references(vectors(7, 0), OWNER))


@pytest.mark.parametrize("match", ["nearest", "mean"])
@pytest.mark.parametrize(
    ("metric", "distance"), [("euclidean", "euclidean"), ("l1", "cityblock"), ("angle", "cosine")]
)
def test_scores_equal_brute_force(metric, distance, match, monkeypatch):
    monkeypatch.setattr(matching, "_BLOCK_SCORES", 1)
    enrolled, probes = vectors(7, 0), vectors(40, 1)
    if metric == "angle":
        enrolled /= np.linalg.norm(enrolled, axis=1, keepdims=True)
    groups = [enrolled[person == OWNER] for person in range(4)]
    if match == "mean":
        groups = [group.mean(axis=0, keepdims=True) for group in groups]
    expected = np.column_stack([-cdist(probes, group, distance).min(axis=1) for group in groups])
    found = scores_under(Matcher(Method(metric=metric, match=match)), probes)
    np.testing.assert_allclose(found, expected + (metric == "angle"), atol=1e-5)


def test_plda_is_the_ratio_of_its_two_densities():
    psi, probes = np.linspace(3, 0.1, 6), vectors(5, 1)
    found = scores_under(Matcher(Method(metric="plda"), between=psi), probes)
    for person in range(4):
        own = vectors(7, 0)[person == OWNER]
        n = len(own)
        same = norm(n * psi * own.mean(axis=0) / (n * psi + 1), np.sqrt(1 + psi / (n * psi + 1)))
        expected = (same.logpdf(probes) - norm(0, np.sqrt(1 + psi)).logpdf(probes)).sum(axis=1)
        np.testing.assert_allclose(found[:, person], expected, atol=1e-4)


@pytest.mark.parametrize("cohort", ["t-norm", "s-norm"])
@pytest.mark.parametrize("metric", ["angle", "euclidean"])
def test_a_normalised_score_ignores_the_other_probes(metric, cohort):
    matcher = Matcher(Method(metric=metric, cohort=cohort), cohort=vectors(50, 2))
    probes = vectors(9, 1)
    alone = scores_under(matcher, probes[3:4])
    np.testing.assert_allclose(scores_under(matcher, probes)[3:4], alone, atol=1e-5)


@pytest.fixture
def classes():
    labels = np.arange(90) % 5
    return vectors(90, 0) @ vectors(6, 1) + 3 * vectors(5, 2)[labels], labels


def test_fishers_discriminant_equals_scikit_learns(classes):
    rows, labels = classes
    ours = rows @ fisher(class_scatter(rows, labels))
    theirs = LinearDiscriminantAnalysis().fit_transform(rows.astype(float), labels)
    ours, theirs = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
    np.testing.assert_allclose(np.abs(ours / ours.std()), np.abs(theirs / theirs.std()), atol=1e-3)


def test_wccn_whitens_within_and_diagonalises_between(classes):
    scatter = class_scatter(*classes)
    after = scatter.through(wccn(scatter, shrink=1e-12))
    np.testing.assert_allclose(after.within, np.eye(6), atol=1e-6)
    np.testing.assert_allclose(after.between, np.diag(after.between.diagonal()), atol=1e-6)


def test_separability_puts_the_telling_component_first():
    labels = np.arange(60) % 3
    rows = vectors(60, 0) * [9, 9, 9, 9, 0.1, 1]
    rows[:, 4:] += labels[:, None]
    assert separability_order(class_scatter(rows, labels))[:2].tolist() == [4, 5]


def test_rival_lowers_only_claims_that_a_cohort_face_beats():
    faces = np.eye(4, dtype=np.float32)
    matcher = Matcher(Method(metric="angle", cohort="rival"), cohort=faces)
    probe = np.array([[0.8, 0.6, 0, 0]], np.float32)  # leads of 0, 0.2, and 0.8 capped at 0.2
    scores = matcher.scores(probe, matcher.references(faces[:3], np.arange(3)))
    np.testing.assert_allclose(scores[0] + 0.35, [0.8, 0.6 - 0.05, -0.05], atol=1e-6)
