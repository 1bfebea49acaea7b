"""scikit-learn estimators, thin over the kernels that the rest of facespace uses."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError(
        'facespace.estimators needs scikit-learn, which the extra "estimators" installs: '
        'pip install ".[estimators]", or pip install scikit-learn.'
    )

from facespace.estimators.decomposition import ICA, PCA
from facespace.estimators.faces import FaceClassifier, FaceEmbedder

__all__ = ["ICA", "PCA", "FaceClassifier", "FaceEmbedder"]
