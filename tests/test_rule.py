"""A gallery's thresholds against planted cameras: a vector that is added to every face."""

import numpy as np
import pytest
from scipy.stats import norm

from facespace.arrays import unit_rows
from facespace.decision.calibration import Calibration
from facespace.decision.rule import Rule
from facespace.decision.samples import Samples
from facespace.embedders.matcher import Matcher
from facespace.method import Method
from facespace.training.tail import RATES

WIDTH = 300
MATCHER = Matcher(Method(features="codes", metric="angle", robust=True))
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


def photos(people, each, camera, seed):
    """Embeddings in which the camera has this share of the energy, and the person of each."""
    random = np.random.default_rng(seed)
    faces = random.standard_normal((people, WIDTH)).repeat(each, axis=0)
    faces = unit_rows(faces + 0.7 * random.standard_normal(faces.shape))
    shared = unit_rows(np.ones(WIDTH))
    embeddings = np.sqrt(1 - camera) * faces + np.sqrt(camera) * shared
    return embeddings.astype(np.float32), np.arange(people).repeat(each)


def good(embeddings):
    return Samples(embeddings, np.zeros(len(embeddings)))


def rule_of(embeddings, people):
    return Rule.for_gallery(MATCHER, CALIBRATION, good(embeddings), people)


@pytest.mark.parametrize(
    ("people", "camera"),
    [(1, 0), (1, 0.2), (3, 0.2), (7, 0.2), (10, 0), (10, 0.4), (25, 0), (25, 0.1), (25, 0.6)],
)
def test_the_far_holds_on_another_camera(people, camera):
    strangers, accepted = photos(500, 1, camera, seed=99)[0], []
    for seed in range(30):
        enrolled, owners = photos(people, 2, camera, seed)
        threshold = rule_of(enrolled, owners).threshold(0.001 / 2)
        accepted.append(
            MATCHER.scores(strangers, MATCHER.references(enrolled, owners)) >= threshold
        )
    assert np.mean(accepted) <= 0.0015


def test_with_enough_people_on_the_training_camera_nothing_much_changes():
    for people in 10, 25, 60:
        found = [rule_of(*photos(people, 2, 0, s)).threshold(0.001) for s in range(9)]
        assert np.median(found) == pytest.approx(OWN, abs=0.02)


@pytest.mark.parametrize(("people", "twice"), [(1, 1), (2, 1), (2, 2), (12, 1), (12, 4), (40, 10)])
def test_people_under_two_names_lock_nobody_out(people, twice):
    embeddings, owners = photos(people, 4, 0.1, seed=0)
    second_name = (owners < twice) & (np.arange(len(owners)) % 2 == 1)
    doubled = rule_of(embeddings, np.where(second_name, people + owners, owners))
    assert doubled.threshold(0.001) <= OWN + 0.31 * (1 - OWN)


def test_a_few_people_under_many_names_lock_nobody_out():
    embeddings, _ = photos(3, 8, 0.1, seed=0)
    assert rule_of(embeddings, np.arange(24)).threshold(0.001) < 0.5


def decided(rule, scores, probe=0, degradations=None):
    """The score, the threshold and the chance."""
    degradations = np.zeros(len(scores)) if degradations is None else np.array(degradations)
    return rule._decide(
        np.array([scores]), np.array([probe]), degradations, 0.001 / len(scores), len(scores)
    )[0][1:]


def test_a_worse_probe_meets_a_stricter_threshold_and_chance_follows():
    rule = rule_of(*photos(2, 2, 0, seed=0))
    fine, degraded, poor = (decided(rule, [0], p, [d])[1] for p, d in [(0, 0), (1, 1), (2, 1)])
    assert OWN < fine < degraded < poor < 1
    for probe, doubt in (0, 0), (2, 1):
        threshold = decided(rule, [0] * 3, probe, [doubt] * 3)[1]
        assert decided(rule, [threshold] * 3, probe, [doubt] * 3)[2] == pytest.approx(0.001)
    assert decided(rule, [0], 2, [0])[1] == decided(rule, [0], 0, [1])[1] == fine
    assert decided(rule, [OWN])[2] > 0.1
    assert "errs towards no" in rule.explain()


def test_a_degraded_photo_does_not_make_a_persons_good_ones_stricter():
    rule = rule_of(*photos(25, 2, 0, seed=0))
    score, threshold, _ = decided(rule, [0.3, 0.31], 1, [0, 1])
    assert score == 0.31 and threshold == rule.threshold(0.001 / 2) < 0.3
    assert decided(rule, [0.17, 0.31], 1, [0, 1])[1] > 0.31


def test_good_photos_keep_out_most_strangers_who_match_an_odd_one():
    rule, (enrolled, owners) = rule_of(*photos(25, 2, 0, seed=0)), photos(200, 3, 0, seed=1)
    odd = photos(200, 3, 0.2, seed=1)[0]
    strangers = photos(100, 1, 0.2, seed=2)[0]
    reached, accepted, true = [], [], []
    for person in range(200):
        first, second, third = np.flatnonzero(owners == person)
        templates = np.array([enrolled[first], enrolled[second], odd[second]])
        scores = MATCHER.photo_scores(np.vstack([enrolled[third], strangers[1:]]), templates)
        own, *others = rule.verify(
            good(np.vstack([enrolled[third], strangers[1:]])), good(templates)
        ).accepted
        true.append(own)
        accepted += others
        reached += list(scores[1:].max(axis=1) >= rule.threshold(0.001 / 3))
    assert all(true) and np.mean(reached) > 0.3 and np.mean(accepted) < np.mean(reached) / 10


def test_thresholds_never_fall_for_people_who_are_unusually_far_apart():
    apart, owners = np.eye(WIDTH, dtype=np.float32)[:120], np.arange(120) // 3
    assert rule_of(apart, owners).threshold(0.001) == OWN
