"""Labelled faces from folders and manifests, and the protocols that split them."""

from facespace.datasets.faces import Face, Faces
from facespace.datasets.loading import load_faces
from facespace.datasets.protocols import PROTOCOLS, load_protocol
from facespace.datasets.sample import load_sample
from facespace.datasets.splits import Protocol, Split, duplicate_groups

__all__ = [
    "PROTOCOLS",
    "Face",
    "Faces",
    "Protocol",
    "Split",
    "duplicate_groups",
    "load_faces",
    "load_protocol",
    "load_sample",
]
