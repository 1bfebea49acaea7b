"""A gallery's thresholds against planted cameras: a vector that is added to every face."""

import numpy as np
import pytest
from scipy.stats import norm

from facespace.arrays import unit_rows
from facespace.matching.matcher import Matcher
from facespace.method import Method
from facespace.model.calibration import Calibration
from facespace.model.promise import Promise
from facespace.model.tail import RATES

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


def promise_of(embeddings, people):
    return Promise.checked_on(embeddings, people, MATCHER, CALIBRATION)


@pytest.mark.parametrize(
    ("people", "camera"),
    [(1, 0), (1, 0.2), (3, 0.2), (7, 0.2), (10, 0), (10, 0.4), (25, 0), (25, 0.1), (25, 0.6)],
)
def test_the_far_holds_on_another_camera(people, camera):
    strangers, accepted = photos(500, 1, camera, seed=99)[0], []
    for seed in range(30):
        enrolled, owners = photos(people, 2, camera, seed)
        threshold = promise_of(enrolled, owners).thresholds().threshold(0.001, 2)
        accepted.append(
            MATCHER.scores(strangers, MATCHER.references(enrolled, owners)) >= threshold
        )
    assert np.mean(accepted) <= 0.0015


def test_with_enough_people_on_the_training_camera_nothing_much_changes():
    for people in 10, 25, 60:
        found = [
            promise_of(*photos(people, 2, 0, s)).thresholds().threshold(0.001) for s in range(9)
        ]
        assert np.median(found) == pytest.approx(OWN, abs=0.02)


@pytest.mark.parametrize(("people", "twice"), [(1, 1), (2, 1), (2, 2), (12, 1), (12, 4), (40, 10)])
def test_people_under_two_names_lock_nobody_out(people, twice):
    embeddings, owners = photos(people, 4, 0.1, seed=0)
    second_name = (owners < twice) & (np.arange(len(owners)) % 2 == 1)
    doubled = promise_of(embeddings, np.where(second_name, people + owners, owners))
    assert doubled.thresholds().threshold(0.001) <= OWN + 0.27 * (1 - OWN)


def test_a_worse_probe_meets_a_stricter_threshold_and_chance_follows():
    promise = promise_of(*photos(2, 2, 0, seed=0))
    good, doubtful, poor = (
        promise.thresholds(),
        promise.thresholds(1, 1),
        promise.thresholds(2, 1),
    )
    assert OWN < good.threshold(0.001) < doubtful.threshold(0.001) < poor.threshold(0.001) < 1
    for thresholds in good, poor:
        assert thresholds.chance(thresholds.threshold(0.001, 3), 3) == pytest.approx(0.001)
    assert promise.thresholds(2, 0) == promise.thresholds(0, 1) == good
    assert good.chance(OWN) > 0.1
    assert "errs towards no" in promise.explain()


def test_thresholds_never_fall_for_people_who_are_unusually_far_apart():
    apart, owners = np.eye(WIDTH, dtype=np.float32)[:120], np.arange(120) // 3
    assert promise_of(apart, owners).thresholds().threshold(0.001) == OWN
