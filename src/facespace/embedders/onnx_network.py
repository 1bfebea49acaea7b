"""Loading and running a pretrained face network, which a model names by its file's checksum."""

import hashlib
import os
import re
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from facespace.arrays import Array
from facespace.assets import SFACE, read_asset
from facespace.errors import NetworkError
from facespace.inference import Net
from facespace.parallel import fork_safe_lock

NetworkSource = str | os.PathLike[str] | None

SIDE = 112
_CHANNELS_FIRST, _CHANNELS_LAST = (2, 0, 1), (0, 1, 2)
# This is how OpenCV's description of a network lists an input whose last axis is the colour.
_TAKES_CHANNELS_LAST = re.compile(r"<Input> \w+ \[(\S+ x ){3}3\]")
# In an ONNX file, this is the key under which a tensor names the file that holds its values.
_OUTSIDE_WEIGHTS = b"\x0a\x08location\x12"

_loading = fork_safe_lock()
_by_checksum: dict[str, Network] = {}


class Network:
    """An ONNX network from a 112x112 colour face to a vector. Threads may share one."""

    def __init__(self, weights: bytes, checksum: str, path: Path) -> None:
        self.checksum = checksum
        is_sface = checksum == SFACE.sha256
        self._axes = _CHANNELS_FIRST if is_sface else _axes_of(weights, path)
        shape = [1, *((SIDE, SIDE, 3)[axis] for axis in self._axes)]
        # OpenCV's SFace files list their weights as inputs too, so the true one must be named.
        input_name = "data" if b"scalar_op1" in weights else ""
        self._net = Net(weights, input_name=input_name, fixed_shape=shape)
        try:
            self.dimensions = 128 if is_sface else len(self.run(np.zeros((SIDE, SIDE, 3))))
        except cv2.error as error:
            raise _not_a_face_network(path) from error

    def run(self, face: Array) -> Array:
        """The embedding (d,) of one face (112, 112, 3), which is already scaled."""
        outputs = self._net.run(np.ascontiguousarray(face.transpose(self._axes)[None], np.float32))
        # Some networks also give the embedding's norm, or a quality. The embedding is the longest.
        return max(outputs, key=np.size).ravel()


def _axes_of(weights: bytes, path: Path) -> tuple[int, int, int]:
    """The order in which a network takes a face's axes."""
    if _OUTSIDE_WEIGHTS in weights:
        raise NetworkError(
            f"{path}: keeps its weights in another file, and a model names its network by the "
            "checksum of one file. Join them with the package onnx: "
            f"onnx.save(onnx.load({path.name!r}), 'whole.onnx')"
        )
    try:
        description = cv2.dnn.readNetFromONNX(np.frombuffer(weights, np.uint8)).dump()
    except cv2.error as error:
        raise _not_a_face_network(path) from error
    # OpenCV runs a network on an input of the wrong shape without complaint.
    return _CHANNELS_LAST if _TAKES_CHANNELS_LAST.search(description) else _CHANNELS_FIRST


def _not_a_face_network(path: Path) -> NetworkError:
    return NetworkError(
        f"{path}: is not an ONNX network that takes a colour face of {SIDE}x{SIDE} pixels."
    )


def load_network(name: str, copy: NetworkSource = None) -> Network:
    """The network that a method's key names: "sface", a file's checksum, or a path.

    `copy` is where to find the file of either of the first two. Without it, FACESPACE_NETWORK
    says where, and without that SFace comes from the hub. Any other file is refused.
    """
    checksum = SFACE.sha256 if name.lower() == "sface" else name
    with _loading:
        if not re.fullmatch("[0-9a-f]{64}", checksum):
            return _from_file(name)
        if copy is None and checksum in _by_checksum:
            return _by_checksum[checksum]
        needed = "SFace" if checksum == SFACE.sha256 else f"the network with SHA-256 {checksum}"
        if checksum != SFACE.sha256 and not (copy or os.environ.get(SFACE.variable)):
            raise NetworkError(
                f"This model needs {needed}. Name its file with `network` or {SFACE.variable}."
            )
        weights, path = read_asset(SFACE, copy)
        found = hashlib.sha256(weights).hexdigest()
        if found != checksum:
            raise NetworkError(
                f"{path}: is not {needed}, which this method needs. Another network's templates "
                "would mean nothing beside its own. To train or evaluate with this file, set the "
                "method's key network to its path."
            )
        return _remembered(weights, found, path)


def _from_file(name: str) -> Network:
    path = Path(name).expanduser()
    try:
        changed = path.stat().st_mtime_ns
    except OSError as error:
        raise NetworkError(f"{path}: the face network cannot be read: {error.strerror}.") from error
    return _as_of(path.absolute(), changed)


@lru_cache(maxsize=8)
def _as_of(path: Path, changed: int) -> Network:
    weights, _ = read_asset(SFACE, path)
    return _remembered(weights, hashlib.sha256(weights).hexdigest(), path)


def _remembered(weights: bytes, checksum: str, path: Path) -> Network:
    if checksum not in _by_checksum:
        _by_checksum[checksum] = Network(weights, checksum, path)
    return _by_checksum[checksum]
