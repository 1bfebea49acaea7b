"""scikit-learn estimators, thin over the kernels that the rest of facespace uses."""

from facespace.estimators.decomposition import ICA, PCA
from facespace.estimators.faces import FaceClassifier, FaceEmbedder

__all__ = ["ICA", "PCA", "FaceClassifier", "FaceEmbedder"]
