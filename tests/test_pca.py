import numpy as np
import pytest
from sklearn.decomposition import PCA

from facespace.subspace.pca import count_from_spectrum, principal_axes


def decaying(n, d, *, power=0.6, dtype=np.float64, seed=0):
    """Samples whose spectrum falls as a power law, as that of faces does."""
    rng = np.random.default_rng(seed)
    side = min(n, d)
    weights = rng.standard_normal((n, side), np.float32) / np.arange(1, side + 1) ** power
    return (weights.astype(np.float32) @ rng.standard_normal((side, d), np.float32) + 5).astype(
        dtype
    )


@pytest.mark.parametrize("shape", [(60, 300), (300, 60), (50, 50)])
def test_equals_the_full_solver(shape):
    data = decaying(*shape)
    ours, theirs = principal_axes(data, 20), PCA(20, svd_solver="full").fit(data)
    np.testing.assert_allclose(ours.variances, theirs.explained_variance_, rtol=1e-9)
    np.testing.assert_allclose(ours.axes, theirs.components_, atol=1e-8)
    np.testing.assert_allclose(ours.coordinates, theirs.transform(data), atol=1e-7)
    np.testing.assert_allclose(
        ours.variances / ours.total_variance, theirs.explained_variance_ratio_
    )


@pytest.mark.parametrize(
    ("shape", "count", "power"),
    [
        ((500, 2000), 100, 0.6),  # dense, single precision
        ((700, 1500), 30, 0.6),  # Krylov on the Gram matrix
        ((1300, 1000), 20, 0.6),  # Krylov with no Gram matrix
        ((1000, 1300), 20, 0.0),  # a flat spectrum
        ((500, 2000), 100, 2.0),  # too steep for single precision
    ],
)
def test_fast_paths_keep_three_digits(shape, count, power):
    data = decaying(*shape, power=power, dtype=np.float32)
    centred = data - data.mean(axis=0, dtype=np.float64)
    found = principal_axes(data, count)
    exact = np.linalg.svd(centred, compute_uv=False)[:count] ** 2 / (len(data) - 1)
    np.testing.assert_allclose(found.variances, exact, rtol=1e-3)
    np.testing.assert_allclose(found.axes @ found.axes.T, np.eye(count), atol=1e-3)
    np.testing.assert_allclose((centred @ found.axes.T).var(axis=0, ddof=1), exact, rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("repeats", [3, 100])
def test_duplicates_add_no_rank(dtype, repeats):
    data = np.tile(decaying(12, 1100, dtype=dtype), (repeats, 1))
    assert len(principal_axes(data, 30).variances) == 11


def test_equal_rows_have_no_axes():
    assert principal_axes(np.full((5, 8), 0.1, np.float32), 3).axes.shape == (0, 8)


def test_workers_change_no_bit(monkeypatch):
    data = decaying(600, 1500, dtype=np.float32)
    found = []
    for workers in "1", "3":
        monkeypatch.setenv("FACESPACE_WORKERS", workers)
        found.append(principal_axes(data, 40))
    np.testing.assert_array_equal(found[0].axes, found[1].axes)


def test_the_spectrum_gives_energy_or_stops_at_small_eigenvalues():
    assert count_from_spectrum(np.array([50.0, 30, 16, 3, 1]), 100) == 3
    assert count_from_spectrum(np.array([50.0, 10] + [0.4] * 100), 100) == 2
