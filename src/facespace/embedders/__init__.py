"""From a found face to a vector: an embedder describes the face, and a projection follows."""

from facespace.arrays import Array
from facespace.embedders.codes import CodeEmbedder
from facespace.embedders.embedder import Embedder
from facespace.embedders.gabor import GaborEmbedder
from facespace.embedders.given import GivenEmbedder
from facespace.embedders.grey import GreyEmbedder
from facespace.method import Method

__all__ = ["Embedder", "embedder_for"]


def embedder_for(method: Method, learned: dict[str, Array] | None = None) -> Embedder:
    """The embedder that `method.features` names: not yet fitted, or with what it has `learned`."""
    learned = learned or {}
    match method.features:
        case "pixels":
            return GreyEmbedder(method, learned)
        case "gabor":
            return GaborEmbedder(method, learned)
        case "codes":
            return CodeEmbedder(method, learned)
        case "given":
            return GivenEmbedder(method, learned)
