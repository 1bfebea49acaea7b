import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from facespace import arrays
from facespace.metrics import Claims, interval, paired_difference, resample


def planted(people=40, probes=5, shift=3.0, seed=0):
    owner = np.repeat(np.arange(people), probes)
    noise = np.random.default_rng(seed).normal(size=(owner.size, people))
    return Claims(noise + shift * np.eye(people)[owner], owner)


@pytest.mark.parametrize("eer", [0.1, 0.005])
def test_intervals_cover_the_truth(eer):
    simulation = runpy.run_path(Path(__file__).parents[1] / "benchmarks/interval_coverage.py")
    shares = simulation["coverage"](simulation["Scenario"](30, 5, eer, 0.5), runs=150)
    assert min(shares.values()) >= 0.9
    assert np.mean(list(shares.values())) < 0.995


def test_no_errors_leave_room_for_some():
    draws = resample([planted(probes=1, shift=30)], thresholds=[15], draws=20_000)
    for measure in ("eer", "far", "frr", "hter"):
        low, high = interval(draws[measure])
        assert low == 0 < high
    # The mid-p bound for no error in 40 independent trials.
    assert interval(draws["frr"]).high == pytest.approx(1 - 0.05 ** (1 / 40), rel=0.1)
    assert interval(draws["rank1"]).high == 1 > interval(draws["rank1"]).low


@pytest.mark.parametrize("cross", [True, False])
@pytest.mark.parametrize("people", [60, 400])
def test_draws_centre_on_the_measured_rates(cross, people):
    whole = planted(people, shift=2.5)
    claims = Claims(whole.scores[:, :-20].astype(np.float32), whole.owner, cross)
    claims.scores[::37] = np.nan
    thresholds = claims.client_thresholds()
    point, draws = claims.rates_at(thresholds), resample([claims], thresholds=[thresholds])
    measured = {"rank1": claims.rank1(), "eer": claims.equal_error().rate}
    for measure, rate in (measured | {"far": point.far, "frr": point.frr}).items():
        assert abs(draws[measure].mean() - rate) < 0.3 * draws[measure].std()


def test_a_person_has_one_weight_in_every_split():
    claims, order = planted(), np.random.default_rng(1).permutation(40)
    renumbered = Claims(claims.scores[:, order], order.argsort()[claims.owner], identity=order)
    once, twice = resample([claims]), resample([claims, renumbered])
    for measure in once:
        assert twice[measure] == pytest.approx(once[measure], abs=1e-6)
    assert not np.allclose(resample([claims], seed=1)["eer"], once["eer"])


def test_verdicts():
    good, poor = (resample([planted(shift=shift)])["eer"] for shift in (4, 2))
    assert paired_difference(good, poor).verdict("lower") == "holds"
    assert paired_difference(good, poor).verdict("higher") == "does not hold"
    assert paired_difference(poor, good).verdict("higher") == "holds"
    assert paired_difference(good, good).verdict("lower") == "too close to call"


def test_a_lead_of_one_probe_is_too_close_to_call():
    perfect, slipped = planted(shift=30), planted(shift=30)
    slipped.scores[0, 0] = -9
    first, second = (resample([claims])["rank1"] for claims in (perfect, slipped))
    assert paired_difference(first, second).verdict("higher") == "too close to call"


@pytest.mark.parametrize(("value", "eer"), [(1.0, 0.5), (np.nan, 0.5)])
def test_useless_scores_give_finite_draws(value, eer):
    claims = planted().with_scores(np.full((200, 40), value))
    draws = resample([claims], thresholds=[0.0])
    assert all(np.isfinite(values).all() for values in draws.values())
    assert interval(draws["eer"]) == pytest.approx((eer, eer), abs=0.05)


def test_a_matrix_on_disk_is_never_held_in_memory(monkeypatch):
    monkeypatch.setattr(arrays, "SPILL_BYTES", 2**20)
    scores, owner = arrays.spillable((100_000, 100), np.float32), np.arange(100_000) % 110
    np.random.default_rng(0).standard_normal(dtype=np.float32, out=scores)
    mated = np.flatnonzero(owner < 100)
    scores[mated, owner[mated]] += 4
    claims = Claims(scores, owner)
    tracemalloc.start()
    try:
        assert claims.equal_error().rate == pytest.approx(0.0228, abs=0.002)
        assert claims.rates_at(claims.client_thresholds()).rate == pytest.approx(0.0228, abs=0.002)
        assert claims.open_set(0.01).fpir == pytest.approx(0.01, abs=0.001)
        assert claims.impostor.size == claims.impostor_count
        assert resample([claims], thresholds=[2.0])["rank1"].mean() > 0.8
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < scores.nbytes / 2
