"""PCA and ICA of any matrix whose rows are samples."""

import warnings
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from facespace.arrays import Array
from facespace.errors import RequestError
from facespace.parallel import single_threaded_blas
from facespace.subspace.ica import MAX_ITER, TOL, Solver, independent_components
from facespace.subspace.pca import PrincipalAxes, count_from_spectrum, principal_axes

_FLOATS = (np.float64, np.float32)
Size = int | float | Literal["auto"] | None


class _Linear(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """What both estimators do with their principal axes."""

    n_components: Size

    def _fit_axes(self, X: Any) -> tuple[PrincipalAxes, Any]:
        """The axes, and the type that the fitted arrays take."""
        # NaN shows in the mean, which saves a pass over the data.
        X = validate_data(self, X, ensure_all_finite=False, ensure_min_samples=2)
        asked = self.n_components
        whole = isinstance(asked, Integral) and asked >= 1
        if not (whole or asked in (None, "auto") or (isinstance(asked, Real) and 0 < asked < 1)):
            raise RequestError(
                f"n_components is a count, a share of the variance, 'auto' or None, not {asked!r}."
            )
        principal = principal_axes(X, int(asked or 0) if whole else min(X.shape))
        variances, total = principal.variances, principal.total_variance
        if not len(variances) or (whole and len(variances) != asked):
            raise RequestError(
                f"n_components={asked} is more than these data's rank (n_samples={len(X)}, "
                f"n_features={X.shape[1]}). The largest that works is {len(variances)}."
            )
        if asked == "auto":
            principal = principal.leading(count_from_spectrum(variances, total))
        elif asked is not None and not whole:
            principal = principal.leading(int(np.cumsum(variances).searchsorted(asked * total)) + 1)
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        self.mean_ = principal.mean.astype(dtype)
        self.n_components_ = self._n_features_out = len(principal.variances)
        return principal, dtype

    def _centred(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, dtype=_FLOATS, reset=False) - self.mean_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class PCA(_Linear):
    """Deterministic PCA that refuses to go past the data's rank.

    The fitted attributes are named as in scikit-learn.

    Parameters
    ----------
    n_components
        A count, a share of the variance, "auto" for Liu and Wechsler's reading of the spectrum,
        or None for the rank.
    whiten
        Whether each component is scaled to unit variance.

    Examples
    --------
    >>> PCA(2).fit_transform([[1, 2, 3], [2, 1, 0], [4, 4, 1], [0, 3, 3]]).shape
    (4, 2)
    """

    def __init__(self, n_components: Size = None, *, whiten: bool = False) -> None:
        self.n_components = n_components
        self.whiten = whiten

    def fit(self, X: Any, y: Any = None) -> Self:
        principal, dtype = self._fit_axes(X)
        self.components_ = principal.axes.astype(dtype, copy=False)
        self.explained_variance_ = principal.variances.astype(dtype)
        self.explained_variance_ratio_ = self.explained_variance_ / principal.total_variance
        self.singular_values_ = np.sqrt(self.explained_variance_ * (len(principal.coordinates) - 1))
        return self

    def transform(self, X: Any) -> Array:
        return self._centred(X) @ self.components_.T / self._scale()

    def inverse_transform(self, X: Any) -> Array:
        check_is_fitted(self)
        return check_array(X, dtype=_FLOATS) * self._scale() @ self.components_ + self.mean_

    def _scale(self) -> Array | float:
        return np.sqrt(self.explained_variance_) if self.whiten else 1.0


class ICA(_Linear):
    """PCA to `n_components`, then FastICA, Comon's algorithm or Infomax.

    After fitting, `converged_` and `n_iter_` say how the solver ended.

    Parameters
    ----------
    n_components
        As in `PCA`.
    solver
        "fastica", "comon" or "infomax".
    architecture
        2 makes the transformed columns independent, each with unit variance. 1 makes the columns
        of `mixing_`, the basis images, independent.
    tol
        The solver ends when no entry of the gradient is larger.
    max_iter
        The solver gives up, with a warning, after so many steps.
    random_state
        Seeds the start. None is seed 0, so every fit can be repeated.

    Examples
    --------
    >>> import numpy as np
    >>> mixed = np.random.default_rng(0).laplace(size=(500, 2)) @ [[1, 2], [3, 1]]
    >>> ICA(2).fit(mixed).converged_
    True
    """

    def __init__(
        self,
        n_components: Size = None,
        *,
        solver: Solver = "fastica",
        architecture: int = 2,
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.solver = solver
        self.architecture = architecture
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    # ICA can turn a rounding error into another order, and BLAS rounds by its number of threads.
    @single_threaded_blas()
    def fit(self, X: Any, y: Any = None) -> Self:
        if self.solver not in get_args(Solver) or self.architecture not in (1, 2):
            raise RequestError(
                f"solver is one of {', '.join(get_args(Solver))} and architecture 1 or 2, "
                f"not {self.solver!r} and {self.architecture!r}."
            )
        principal, dtype = self._fit_axes(X)
        seed = self.random_state or 0
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        found = independent_components(
            principal,
            solver=self.solver,
            architecture=self.architecture,
            seed=int(seed),
            tol=self.tol,
            max_iter=self.max_iter,
        )
        axes = principal.axes.astype(dtype, copy=False)
        self.components_ = found.transform.T.astype(dtype) @ axes
        self.mixing_ = (found.basis.astype(dtype) @ axes).T
        self.n_iter_ = max(found.convergence.iterations, 1)
        self.converged_ = found.convergence.converged
        if not self.converged_:
            warnings.warn(found.convergence.complaint, ConvergenceWarning, stacklevel=2)
        return self

    def transform(self, X: Any) -> Array:
        return self._centred(X) @ self.components_.T

    def inverse_transform(self, X: Any) -> Array:
        check_is_fitted(self)
        return check_array(X, dtype=_FLOATS) @ self.mixing_.T + self.mean_
