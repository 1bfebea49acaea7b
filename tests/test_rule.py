"""The rule against planted cameras and planted kinds of face, whose strangers are easily drawn."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from facespace.arrays import unit_rows
from facespace.decision.calibration import Calibration
from facespace.decision.rule import Rule
from facespace.decision.strangers import Crowds, Ramp, Strangers, Weights
from facespace.decision.trial import TrialGallery
from facespace.embedders.matcher import Matcher
from facespace.method import Method
from facespace.training.tail import RATES

WIDTH = 300
MATCHER = Matcher(Method(features="codes", metric="angle", keep=WIDTH))
# The cosine of two random directions is close to normal, with variance 1 / WIDTH.
CALIBRATION = Calibration(
    far=0.001,
    fpir=0.01,
    people=100,
    rates=tuple(RATES),
    thresholds=tuple(norm.isf(RATES.clip(max=1 - 1e-9)) / np.sqrt(WIDTH)),
    genuine=(),
)
OWN = CALIBRATION.threshold(0.001)
RULE = Rule(MATCHER, CALIBRATION, Strangers(Ramp(start=0, slope=1.3, most=0.4)))
SHARED = unit_rows(np.ones(WIDTH))


def photos(people, each, camera, seed, rule=RULE, *, shows=True, degradation=0):
    """Samples in which a camera has this share of the energy, and the person of each.

    If it `shows`, their conditions say so. With None there are no conditions, as in format 2.
    """
    random = np.random.default_rng(seed)
    faces = random.standard_normal((people, WIDTH)).repeat(each, axis=0)
    faces = unit_rows(faces + 0.7 * random.standard_normal(faces.shape))
    embeddings = np.sqrt(1 - camera) * faces + np.sqrt(camera) * SHARED
    conditions = np.full((len(faces), int(shows is not None)), np.sqrt(camera * bool(shows)))
    templates = np.hstack([embeddings, conditions]).astype(np.float32)
    return rule.samples(templates, np.full(len(faces), degradation)), np.arange(people).repeat(each)


def far(people, camera, rule=RULE, **options):
    strangers, accepted = photos(400, 1, camera, 99, rule, **options)[0], []
    for seed in range(max(8, 40 // people)):
        enrolled, owners = photos(people, 2, camera, seed, rule, **options)
        accepted.append(TrialGallery(rule, enrolled, owners, people).verify(strangers))
    return np.mean(accepted)


@pytest.mark.parametrize(("people", "camera"), [(1, 0), (1, 0.3), (3, 0.2), (7, 0.2), (25, 0.1)])
def test_the_far_holds_on_a_camera_that_the_conditions_show(people, camera):
    assert far(people, camera) <= 0.0015


@pytest.mark.parametrize(("people", "camera"), [(10, 0), (10, 0.4), (25, 0.1), (25, 0.6)])
def test_a_gallery_finds_a_camera_that_they_do_not_show(people, camera):
    assert far(people, camera, shows=False) <= 0.0015
    assert not camera or far(1, camera, shows=False) > 0.02


def test_stored_templates_without_conditions_keep_a_margin_until_the_gallery_can_check_itself():
    rule = replace(RULE, strangers=Strangers(Ramp(start=-1, slope=0.3, most=0.7)))
    assert far(1, 0.25, rule, shows=None) <= 0.0015

    def threshold(people, degradation):
        enrolled, owners = photos(people, 1, 0, 0, rule, shows=None, degradation=degradation)
        first = enrolled.take([0])
        return rule.checked_on(enrolled, owners).verify(first, first)[0].threshold

    assert threshold(1, 0) == pytest.approx(OWN + 0.3 * (1 - OWN))
    assert threshold(25, 0) == pytest.approx(OWN, abs=0.02)
    assert threshold(25, 1) == pytest.approx(OWN + 0.6 * (1 - OWN))


def test_on_the_training_camera_a_gallery_of_any_size_keeps_the_models_threshold():
    for people in 1, 3, 10, 25, 60:
        found = [RULE.checked_on(*photos(people, 2, 0, s)).threshold(0.001) for s in range(9)]
        assert np.median(found) == pytest.approx(OWN, abs=0.02)


@pytest.mark.parametrize(("people", "twice"), [(1, 1), (2, 1), (2, 2), (12, 1), (12, 4), (40, 10)])
def test_people_under_two_names_raise_nobodys_threshold(people, twice):
    samples, owners = photos(people, 4, 0, seed=0)
    second_name = (owners < twice) & (np.arange(len(owners)) % 2 == 1)
    doubled = RULE.checked_on(samples, np.where(second_name, people + owners, owners))
    assert doubled.threshold(0.001) <= OWN + 0.04


@pytest.mark.parametrize("names", [4, 5, 20])
def test_one_face_under_many_names_raises_nobodys_threshold(names):
    samples, _ = photos(2, names + 1, 0, seed=0)
    owners = np.concatenate([np.arange(names + 1), np.full(names + 1, -1)])
    assert RULE.checked_on(samples, owners).threshold(0.001) <= OWN + 0.04


def test_an_odd_photo_admits_no_like_strangers_and_costs_its_person_nothing():
    rule = RULE.checked_on(*photos(25, 2, 0, seed=0))
    (clean, owners), odd = photos(100, 3, 0, seed=1), photos(100, 3, 0.25, seed=1)[0]
    strangers, true, accepted = photos(100, 1, 0.25, seed=2)[0], [], []
    for person in range(100):
        first, second, third = np.flatnonzero(owners == person)
        templates = clean.joined([clean.take([first, second]), odd.take([second])])
        true.append(rule.verify(clean.take([third]), templates)[0].accepted)
        accepted.append(rule.verify(strangers, templates).accepted)
    assert all(true) and np.mean(accepted) <= 0.002


def test_thresholds_fall_only_for_people_whom_the_model_can_tell_it_never_saw():
    apart = np.hstack([np.eye(WIDTH)[:120], np.zeros((120, 1))]).astype(np.float32)
    samples, owners = RULE.samples(apart, np.zeros(120)), np.arange(120) // 3

    def threshold(cohort):
        rule = replace(RULE, matcher=replace(MATCHER, cohort=cohort))
        return rule.checked_on(samples, owners).threshold(0.001)

    others = photos(200, 1, 0, seed=0)[0].embeddings
    assert threshold(others) < OWN / 2
    assert threshold(None) == threshold(np.vstack([others, samples.embeddings[:3]])) == OWN


@pytest.fixture(scope="module")
def with_crowds():
    """A rule that knows of one kind of face, which has 40% of its energy in common."""
    means = np.stack([0 * SHARED, np.sqrt(0.4) * SHARED]).astype(np.float32)
    covariances = np.float32([1, 0.6])[:, None, None] * np.eye(WIDTH, dtype=np.float32) / WIDTH
    crowds = Crowds(means, covariances, Weights(1, norm.isf(0.001), 0, 0))
    return replace(RULE, strangers=replace(RULE.strangers, crowds=crowds))


def test_a_kind_of_face_gets_its_own_threshold_and_others_keep_theirs(with_crowds):
    assert far(1, 0.4, with_crowds, shows=False) <= 0.0015
    alike, ordinary = (photos(20, 1, share, 0, with_crowds, shows=False)[0] for share in (0.4, 0))
    assert with_crowds.compare(alike, alike).thresholds.min() > 0.45
    usual = np.median(with_crowds.compare(ordinary, ordinary).thresholds)
    assert usual == pytest.approx(OWN, abs=0.01)
    assert with_crowds.is_hard_to_tell(alike).all()
    assert not with_crowds.is_hard_to_tell(ordinary).any()
    mixed = with_crowds.checked_on(
        alike.joined([alike, photos(20, 1, 0, 1, with_crowds)[0]]), np.arange(40)
    )
    assert mixed.threshold(0.001) == pytest.approx(OWN, abs=0.02)


@pytest.mark.parametrize("people", [1, 7, 25])
@pytest.mark.parametrize("has_crowds", [False, True])
def test_a_claim_passes_just_when_its_chance_is_within_the_far(with_crowds, people, has_crowds):
    rule = with_crowds if has_crowds else RULE
    rule = replace(rule, calibration=CALIBRATION.model_copy(update={"far": 0.2}))
    enrolled, owners = photos(people, 3, 0.01, 0, rule)
    probes = photos(3000, 1, 0.04, 1, rule)[0]
    found = rule.checked_on(enrolled, owners).verify(probes, enrolled.take(owners == 0))
    assert 0.001 < found.accepted.mean() < 0.9
    np.testing.assert_array_equal(found.accepted, found.scores >= found.thresholds)
    assert (
        found.chances[found.accepted].max()
        <= 0.2 * 1.001
        <= found.chances[~found.accepted].min() * 1.05
    )


def test_a_face_that_matches_somebody_else_better_is_not_accepted_and_a_tie_is():
    samples, _ = photos(1, 2, 0, seed=0)
    probe, own = samples.take([0]), samples.take([1])
    score = RULE.verify(probe, own)[0].score
    outcomes = [RULE.verify(probe, own, score + more)[0].accepted for more in (-0.01, 0, 0.01)]
    assert outcomes == [True, True, False]
