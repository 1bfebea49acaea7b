"""Running an ONNX network, by OpenCV at first and by OpenVINO in long work, if that is installed.

OpenVINO runs a network sooner, but takes most of a second to start. Both compute in float32, so
their outputs differ only by rounding. Each face has one core, since photos are shared out among
threads. But if a program has no other thread, OpenCV shares its one face out among the cores.
"""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib.util import find_spec
from typing import Any

import cv2
import numpy as np

from facespace.arrays import Array
from facespace.parallel import fork_safe_lock, worker_count

# From about so many faces on, OpenVINO has made up for its start.
LONG_WORK_FACES = 200
# Threads are started anew for each face, so a large machine gets no more than these.
_MOST_THREADS = 4

_OPENVINO_SETTINGS = {
    # Photos are shared out among our threads, and a runtime's own would only compete with them.
    "INFERENCE_NUM_THREADS": 1,
    "ENABLE_CPU_PINNING": False,
    # Left to itself it would round to 16 or 8 bits, and a face near a threshold could change sides.
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
}

# From a batch to the network's outputs. It keeps state, so one thread may use it at a time.
type _Runner = Callable[[Array], Sequence[Array]]

# Two threads that make their first call into OpenVINO at once can wait for each other for ever: one
# holds Python's lock, and the other that of a variable which OpenVINO is setting up.
_starting = fork_safe_lock()
_uses_openvino = False


def expect_long_work() -> None:
    """From now on, this process runs face networks by OpenVINO, if that is installed."""
    global _uses_openvino
    _uses_openvino = find_spec("openvino") is not None


class Net:
    """An ONNX network with one input. Threads may share one.

    `outputs` are the names of those that are wanted, by default all. Only a network that is given
    its input's `fixed_shape` ever runs by OpenVINO, which gains nothing on one as small as YuNet.
    """

    def __init__(
        self,
        weights: bytes,
        *,
        input_name: str = "",
        outputs: Sequence[str] = (),
        fixed_shape: Sequence[int] = (),
    ) -> None:
        self._weights, self._shape = weights, list(fixed_shape)
        self._input_name, self._outputs = input_name, outputs
        self._runs = 0
        # The idle runners, by whether they are OpenVINO's.
        self._idle: dict[bool, list[_Runner]] = {False: [], True: []}

    def run(self, batch: Array) -> Sequence[Array]:
        """The outputs for a contiguous float32 `batch`. Unusable weights raise `cv2.error`."""
        self._runs += 1
        if self._shape and self._runs == LONG_WORK_FACES:
            expect_long_work()
        shares_out = bool(self._shape) and threading.active_count() == 1 and worker_count() > 1
        by_openvino = _uses_openvino and bool(self._shape) and not shares_out
        try:
            runner = self._idle[by_openvino].pop()
        except IndexError:
            runner = self._openvino_runner() if by_openvino else self._opencv_runner()
        with _opencv_threads() if shares_out else nullcontext():
            outputs = runner(batch)
        self._idle[by_openvino].append(runner)
        return outputs

    def _opencv_runner(self) -> _Runner:
        cv2.setNumThreads(1)
        net = cv2.dnn.readNetFromONNX(np.frombuffer(self._weights, np.uint8))
        names = self._outputs or net.getUnconnectedOutLayersNames()

        def run(batch: Array) -> Sequence[Array]:
            net.setInput(batch, self._input_name)
            return [output.copy() for output in net.forward(names)]

        return run

    def _openvino_runner(self) -> _Runner:
        self._idle[False].clear()
        with _starting:
            runner = self._compiled()
            runner(np.zeros(self._shape, np.float32))
        return runner

    def _compiled(self) -> _Runner:
        core = _openvino_core()
        try:
            model = core.read_model(self._weights)
            model.reshape({0: self._shape})
            compiled = core.compile_model(model, "CPU", _OPENVINO_SETTINGS)
            ports = [compiled.output(name) for name in self._outputs] or compiled.outputs
        except RuntimeError:
            # Whether a network is usable must not depend on the extra, so OpenCV has the last word.
            return self._opencv_runner()
        request = compiled.create_infer_request()

        def run(batch: Array) -> Sequence[Array]:
            outputs = request.infer({0: batch}, share_inputs=True)
            return [outputs[port] for port in ports]

        return run


@contextmanager
def _opencv_threads() -> Iterator[None]:
    """Give OpenCV threads, and end them again, since a forked child would wait for them."""
    cv2.setNumThreads(min(worker_count(), _MOST_THREADS))
    try:
        yield
    finally:
        cv2.setNumThreads(1)


@cache
def _openvino_core() -> Any:
    """OpenVINO reports each import to its maker, unless its package for that seems to be absent."""
    telemetry = sys.modules.pop("openvino_telemetry", None)
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        del sys.modules["openvino_telemetry"]
        if telemetry:
            sys.modules["openvino_telemetry"] = telemetry
    return openvino.Core()
