import json
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from facespace.errors import RequestError
from facespace.metrics import (
    Claims,
    area_under_curve,
    det_curve,
    equal_error,
    equal_error_rate,
    min_hter,
    rates_at,
    threshold_at_far,
)


def every_cut(genuine, impostor):
    """(lowest accepted score, false accepts, false rejects) of each threshold, strictest first."""
    genuine, impostor = (np.sort(x[~np.isnan(x)].astype(float)) for x in (genuine, impostor))
    cuts = np.unique(np.concatenate((genuine, impostor, [np.inf])))[::-1]
    cuts = cuts[cuts > -np.inf]
    return cuts, len(impostor) - impostor.searchsorted(cuts), genuine.searchsorted(cuts)


def check_equal_error(point, genuine, impostor):
    cuts, accepts, rejects = every_cut(genuine, impostor)
    rejects = rejects + np.isnan(genuine).sum()
    best = np.abs(accepts * len(genuine) - rejects * len(impostor)).argmin()
    assert (point.false_accepts, point.false_rejects) == (accepts[best], rejects[best])
    assert np.isfinite(point.threshold)
    if 0 < best < len(cuts) - 1:
        assert point.threshold == pytest.approx(cuts[best : best + 2].mean(), rel=2e-7)
    assert rates_at(point.threshold, genuine=genuine, impostor=impostor) == point
    if genuine.dtype == impostor.dtype:
        assert (impostor >= point.threshold).sum() == point.false_accepts
        assert (genuine.astype(float) >= point.threshold).sum() == len(genuine) - rejects[best]


def awkward_scores(rng, size, shift):
    scores = rng.normal(shift, 1, size)
    if rng.random() < 0.4:
        scores = np.round(scores, rng.integers(0, 3))
    if rng.random() < 0.15:
        scores = scores.clip(0, 2)
    for special in (np.nan, np.inf, -np.inf):
        if rng.random() < 0.15:
            scores[rng.random(size) < rng.choice([0.01, 0.3, 1], p=[0.5, 0.4, 0.1])] = special
    if rng.random() < 0.2:
        scores.sort()
    return scores.astype(rng.choice([np.float32, np.float64]))


def awkward_pairs(count, sizes):
    rng = np.random.default_rng(0)
    for _ in range(count):
        shift = rng.choice([-9, 0, 1, 3, 5, 12])
        yield (
            awkward_scores(rng, rng.choice(sizes), shift),
            awkward_scores(rng, rng.choice(sizes), 0),
        )


def test_equal_error_by_hand():
    point = equal_error_rate(genuine=[2, 5, 6, 7], impostor=[0, 1, 3, 4])
    assert (point.threshold, point.far, point.frr, point.rate) == (3.5, 0.25, 0.25, 0.25)
    apart = equal_error_rate(genuine=[8, 9], impostor=[1, 2])
    assert (apart.threshold, apart.rate) == (5, 0)


@pytest.mark.parametrize("size", [3, 100_000])
def test_equal_scores_give_one_half_and_are_rejected(size):
    point = equal_error_rate(genuine=np.ones(size), impostor=np.ones(size))
    assert (point.rate, point.far) == (0.5, 0)


def test_equal_error_is_that_of_brute_force():
    for genuine, impostor in awkward_pairs(700, [1, 2, 7, 400, 3000, 20_000]):
        point = equal_error_rate(genuine=genuine, impostor=impostor)
        check_equal_error(point, genuine, impostor)


def test_a_misleading_sample_changes_nothing(monkeypatch):
    rng = np.random.default_rng(1)
    genuine, impostor = np.sort(rng.normal(2, 1, 9000)), np.sort(rng.normal(0, 1, 9000))
    monkeypatch.setattr(equal_error, "spread_sample", lambda scores, size: scores[:size])
    check_equal_error(equal_error_rate(genuine=genuine, impostor=impostor), genuine, impostor)


@pytest.mark.parametrize("genuine_count", [300, 500_000])
@pytest.mark.parametrize("shift", [0, 3, 20])
@pytest.mark.parametrize("change", [np.asarray, np.sort, np.round, np.sign])
def test_equal_error_copies_few_scores(genuine_count, shift, change):
    rng = np.random.default_rng(2)
    genuine, impostor = (
        change(rng.normal(shift, 1, genuine_count)),
        change(rng.normal(size=500_000)),
    )
    tracemalloc.start()
    point = equal_error_rate(genuine=genuine, impostor=impostor)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    check_equal_error(point, genuine, impostor)
    assert peak < (genuine.nbytes + impostor.nbytes) / 2


def test_thresholds_part_neighbouring_float32_scores():
    low = np.array([1], np.float32)
    high = np.nextafter(low, 2)
    point = equal_error_rate(genuine=high, impostor=low)
    assert point.rate == 0
    assert high >= point.threshold > low
    assert rates_at(1 + 1e-12, genuine=high, impostor=low).rate == 0


def test_a_failure_to_acquire_is_counted_and_never_accepted():
    point = rates_at(-np.inf, genuine=[1, np.nan], impostor=[0, np.nan, np.nan, np.nan])
    assert (point.frr, point.far) == (0.5, 0.25)


def test_min_hter_and_far_thresholds_are_those_of_brute_force():
    for genuine, impostor in awkward_pairs(300, [10, 37, 400]):
        _, accepts, rejects = every_cut(genuine, impostor)
        rejects = rejects + np.isnan(genuine).sum()
        best = (accepts * len(genuine) + rejects * len(impostor)).argmin()
        point = min_hter(genuine=genuine, impostor=impostor)
        assert (point.false_accepts, point.false_rejects) == (accepts[best], rejects[best])
        within = [n for n in accepts if Fraction(int(n), len(impostor)) <= Fraction(1, 10)]
        point = threshold_at_far(0.1, genuine=genuine, impostor=impostor)
        assert point.false_accepts == max(within, default=accepts[0])
        assert np.isfinite(point.threshold)


def test_auc_and_det_are_those_of_scikit_learn():
    rng = np.random.default_rng(3)
    genuine, impostor = rng.normal(2, 1, 3000).round(3), rng.normal(0, 1, 50_000).round(3)
    labels, scores = np.repeat([1, 0], [3000, 50_000]), np.concatenate((genuine, impostor))
    area = area_under_curve(genuine=genuine, impostor=impostor)
    assert area == pytest.approx(roc_auc_score(labels, scores), abs=1e-12)
    far, hits, thresholds = roc_curve(labels, scores, drop_intermediate=False)
    curve = det_curve(genuine=genuine, impostor=impostor, points=200)
    places = len(thresholds) - 1 - thresholds[::-1].searchsorted(curve.thresholds)
    assert 100 < len(places) <= 200
    assert curve.far == pytest.approx(far[places])
    assert curve.frr == pytest.approx(1 - hits[places])
    assert {0, 1 / 50_000, 2 / 50_000, 1} <= set(curve.far)


def test_requests_that_cannot_be_met():
    with pytest.raises(RequestError, match="no genuine"):
        equal_error_rate(genuine=[], impostor=[1])
    with pytest.raises(RequestError, match="no impostor"):
        Claims([[1.0]], [0]).equal_error()
    with pytest.raises(RequestError, match="real numbers"):
        equal_error_rate(genuine=["a"], impostor=[1])
    with pytest.raises(RequestError, match=r"too small for 50 .* 1,000.*`far`"):
        threshold_at_far(0.001, genuine=[1], impostor=np.zeros(50))
    with pytest.raises(RequestError, match="fraction"):
        threshold_at_far(5, genuine=[1], impostor=np.zeros(50))
    with pytest.raises(RequestError, match="NaN"):
        rates_at(np.nan, genuine=[1], impostor=[0])


def test_claims_by_hand():
    scores = [[9, 1, 2], [5, 5, 0], [np.nan] * 3, [7, 8, 6], [1, 3, 2], [9.5, 0, 0]]
    claims = Claims(scores, [0, 1, 1, 2, 3, 4])
    assert (claims.genuine_count, claims.impostor_count) == (4, 14)
    assert claims.ranks().tolist() == [1, 2, 4, 3]
    assert (claims.rank1(), claims.cmc().tolist()) == (0.25, [0.25, 0.5, 0.75])
    point = claims.rates_at(np.array([9, 5, 7]))
    assert (point.false_accepts, point.false_rejects) == (2, 2)
    assert json.dumps([point.false_accepts, point.impostor_count])
    search = claims.open_set(0.5)
    assert (search.threshold, search.fpir, search.fnir) == (9.5, 0.5, 1)
    assert claims.open_set(0.01).fpir == 0
    lausanne = Claims(scores, [0, 1, 1, 2, 3, 4], cross=False)
    assert lausanne.impostor.tolist() == [1, 3, 2, 9.5, 0, 0]
    assert lausanne.ranks().tolist() == [1, 2, 4, 3]


@pytest.mark.parametrize("cross", [True, False])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("arrange", [np.sort, np.asarray])
@pytest.mark.parametrize(("people", "decimals"), [(2, 6), (40, 0), (300, 6)])
def test_claims_equal_their_lists_of_scores(cross, order, arrange, people, decimals):
    rng = np.random.default_rng(4)
    owner = arrange(rng.integers(0, people * 2, 1500))
    own = owner[:, None] == np.arange(people)
    scores = (rng.normal(size=own.shape) + 3 * own).round(decimals).astype(np.float32, order=order)
    scores[::50] = np.nan
    claims = Claims(np.zeros(own.shape), owner, cross).with_scores(scores)
    mated = owner < people
    genuine, impostor = scores[own], scores[~own & (cross | ~mated)[:, None]]
    np.testing.assert_array_equal(claims.genuine, genuine)
    np.testing.assert_array_equal(claims.impostor, impostor)
    point = claims.equal_error()
    check_equal_error(point, genuine, impostor)
    assert claims.rates_at(point.threshold) == point
    ranks = [
        people + 1 if np.isnan(score) else (row >= score).sum()
        for row, score in zip(scores[mated], genuine, strict=True)
    ]
    assert claims.ranks().tolist() == ranks


def test_client_thresholds_remove_each_clients_offset():
    rng = np.random.default_rng(5)
    owner, offsets = np.arange(200), rng.normal(0, 2, 100)
    dev, test = (
        Claims(rng.normal(size=(200, 100)) + offsets + 4 * np.eye(200, 100), owner, cross=False)
        for _ in range(2)
    )
    dev.scores[100:, 7] = np.nan
    thresholds = dev.client_thresholds()
    assert np.isfinite(thresholds).all()
    assert test.rates_at(thresholds).rate < 0.05
    assert test.rates_at(dev.equal_error().threshold).rate > 0.15
    assert np.isfinite(dev.with_scores(np.ones((200, 100))).client_thresholds()).all()
