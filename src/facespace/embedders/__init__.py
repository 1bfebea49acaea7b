"""From a found face to a vector: an embedder describes the face, and a projection follows."""

from facespace.arrays import Array
from facespace.embedders.codes import CodeEmbedder
from facespace.embedders.embedder import Embedder
from facespace.embedders.gabor import GaborEmbedder
from facespace.embedders.given import GivenEmbedder
from facespace.embedders.grey import GreyEmbedder
from facespace.embedders.network import FusedEmbedder, NetworkEmbedder
from facespace.embedders.onnx_network import NetworkSource, load_network
from facespace.embedders.own import OwnEmbedder
from facespace.method import Method

__all__ = ["Embedder", "NetworkSource", "embedder_for", "with_network"]


def embedder_for(method: Method, learned: dict[str, Array] | None = None) -> Embedder:
    """The embedder that `method.features` names: not yet fitted, or with what it has `learned`."""
    learned = learned or {}
    match method.features:
        case "pixels":
            return (GreyEmbedder if method.extractor is None else OwnEmbedder)(method, learned)
        case "gabor":
            return GaborEmbedder(method, learned)
        case "codes":
            return CodeEmbedder(method, learned)
        case "network":
            return NetworkEmbedder(method, learned)
        case "fused":
            return FusedEmbedder(method, learned)
        case "given":
            return GivenEmbedder(method, learned)


def with_network(method: Method, copy: NetworkSource) -> Method:
    """The method with its network loaded, if it has one, and named by its checksum.

    `copy` is the user's copy of the network's file, or None.
    """
    if not method.uses_network:
        return method
    return method.variant(network=load_network(method.network, copy).checksum)
