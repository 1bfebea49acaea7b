import numpy as np
import pytest
from picard import picard

from facespace.subspace.comon import best_angle
from facespace.subspace.ica import fastica, independent_components, infomax
from facespace.subspace.pca import principal_axes

SOLVERS = ["fastica", "comon", "infomax"]


def planted(n=6000, seed=0):
    """Three super-Gaussian and four sub-Gaussian sources."""
    rng = np.random.default_rng(seed)
    return np.hstack(
        [rng.laplace(size=(n, 3)), rng.uniform(-1, 1, (n, 3)), rng.choice([-1.0, 1.0], (n, 1))]
    )


def mixed(sources, width=12):
    return sources @ np.random.default_rng(1).standard_normal((sources.shape[1], width))


def whiten(data, count):
    coordinates = principal_axes(data, count).coordinates
    return coordinates / coordinates.std(axis=0)


def assert_same_sources(found, sources, least=0.99):
    count = sources.shape[1]
    correlation = np.abs(np.corrcoef(found.T, sources.T)[:count, count:])
    assert sorted(correlation.argmax(axis=1)) == list(range(count))
    assert correlation.max(axis=1).min() > least


@pytest.mark.parametrize("solver", SOLVERS)
def test_recovers_planted_sources(solver):
    sources = planted()
    principal = principal_axes(mixed(sources), 7)
    found = independent_components(principal, solver=solver)
    assert found.convergence.converged
    features = principal.coordinates @ found.transform
    assert_same_sources(features, sources)
    np.testing.assert_allclose(features.std(axis=0), 1, atol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_architecture_1_recovers_planted_basis_images(solver):
    images = planted()
    principal = principal_axes(mixed(images, 40).T, 7)
    found = independent_components(principal, solver=solver, architecture=1)
    assert_same_sources((found.basis @ principal.axes).T, images)


@pytest.mark.parametrize("tol", [1e-5, 1e-9])
def test_fastica_ends_at_a_stationary_rotation_without_true_sources(tol):
    rng = np.random.default_rng(0)
    whitened = whiten(rng.standard_normal((400, 30)) * rng.gamma(3, size=(400, 1)), 30)
    found = fastica(whitened, tol=tol)
    y = whitened @ found.matrix.T
    moment = np.tanh(y).T @ y / len(y)
    signed = np.sign((1 - np.tanh(y) ** 2).mean(axis=0) - moment.diagonal())[:, None] * moment
    assert np.abs(signed - signed.T).max() / 2 < 1.1 * tol
    np.testing.assert_allclose(found.matrix @ found.matrix.T, np.eye(30), atol=1e-6)


@pytest.mark.parametrize(("solve", "ortho"), [(fastica, True), (infomax, False)])
def test_agrees_with_picard(solve, ortho):
    whitened = whiten(mixed(np.random.default_rng(2).laplace(size=(1500, 6))), 6)
    theirs = picard(whitened.T, ortho=ortho, extended=ortho, whiten=False, random_state=0)[2]
    assert_same_sources(whitened @ solve(whitened, tol=1e-7).matrix.T, theirs.T, 1 - 1e-8)


def test_comons_angle_is_no_worse_than_a_fine_grid():
    cumulants = np.random.default_rng(0).standard_normal((5, 600))
    cumulants[:, :300] *= np.random.default_rng(1).integers(0, 2, (5, 300))  # degenerate pairs
    a, b, c, d, e = cumulants

    def kurtosis(angle):
        cos, sin = np.cos(angle), np.sin(angle)
        return (
            a * cos**4 + 4 * b * cos**3 * sin + 6 * c * cos**2 * sin**2 + 4 * d * cos * sin**3
        ) + e * sin**4

    def contrast(angle):
        return kurtosis(angle) ** 2 + kurtosis(angle + np.pi / 2) ** 2

    grid = contrast(np.linspace(-np.pi / 4, np.pi / 4, 4001)[:, None]).max(axis=0)
    assert (contrast(best_angle(*cumulants)) >= grid - 1e-8).all()


def test_comons_normalisation_factorises_the_covariance():
    """Equation 2 of Liu and Wechsler: Σ = F Δ Fᵀ, and equation 3: X = F Z."""
    data = mixed(planted(500))
    principal = principal_axes(data, 7)
    found = independent_components(principal, solver="comon")
    delta = found.lengths
    f = (found.basis @ principal.axes).T / delta
    np.testing.assert_allclose(f * delta**2 @ f.T, np.cov(data.T, bias=True), atol=1e-8)
    z = principal.coordinates @ found.transform * delta
    np.testing.assert_allclose(z @ f.T, data - data.mean(axis=0), atol=1e-8)
    np.testing.assert_allclose(np.linalg.norm(f, axis=0), 1)
    assert (np.diff(delta) <= 0).all()
    assert (f.max(axis=0) == np.abs(f).max(axis=0)).all()


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_seed_fixes_signs_and_order(solver):
    principal = principal_axes(mixed(planted(1000)), 7)
    first, second = (independent_components(principal, solver=solver, seed=3) for _ in range(2))
    np.testing.assert_array_equal(first.transform, second.transform)


@pytest.mark.parametrize("solver", SOLVERS)
def test_stopping_early_is_recorded_and_finite(solver):
    principal = principal_axes(np.random.default_rng(0).standard_normal((200, 20)), 20)
    found = independent_components(principal, solver=solver, max_iter=1)
    assert not found.convergence.converged
    assert np.isfinite(found.transform).all()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(2, 1), (3, 2), (12, 11)])
def test_as_few_samples_as_possible_stay_finite(solver, shape):
    principal = principal_axes(np.random.default_rng(0).standard_normal(shape), shape[1])
    assert np.isfinite(independent_components(principal, solver=solver).transform).all()
