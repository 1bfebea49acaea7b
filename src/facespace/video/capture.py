"""Reading timed frames from a video file or a camera, through OpenCV."""

import itertools
import math
import os
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import cv2

from facespace.arrays import Array
from facespace.errors import CameraError, VideoError

# A camera that gives no frame for this long has stopped.
_STALL_SECONDS = 10
# A file is cut short if it ends this far before the length that its header states.
_SHORT_SHARE, _SHORT_SECONDS = 0.2, 1
_USUAL_FPS = 25
_SILENT = 0
# Timestamps jitter, so a frame is taken once this share of the wanted interval has passed.
_DUE = 0.9


def file_frames(path: Path, rate: float) -> Iterator[tuple[float, Array]]:
    """At most `rate` frames a second, in BGR order, each with its seconds from the start."""
    # FFmpeg would also open an address, or a device.
    if not path.is_file():
        raise VideoError(f"{path}: there is no such file.")
    capture = _opened(str(path.absolute()), cv2.CAP_FFMPEG)
    fps = capture.get(cv2.CAP_PROP_FPS)
    fps = fps if fps > 0 else _USUAL_FPS
    length = capture.get(cv2.CAP_PROP_FRAME_COUNT) / fps
    seconds, given = 0.0, -math.inf
    try:
        for number in itertools.count():
            if not capture.grab():
                break
            # Some containers have no timestamps.
            seconds = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 or number / fps
            if seconds - given >= _DUE / rate:
                is_read, pixels = capture.retrieve()
                if is_read:
                    given = seconds
                    yield seconds, pixels
    finally:
        capture.release()
    if given < 0:
        raise VideoError(f"{path}: is not a video that can be read, or has no frames.")
    if seconds < (1 - _SHORT_SHARE) * length - _SHORT_SECONDS:
        raise VideoError(f"{path}: is damaged or cut short after {seconds:.1f} of {length:.1f} s.")


def camera_frames(number: int, rate: float) -> Iterator[tuple[float, Array]]:
    """The newest frame each time, with its seconds since 1970. Those in between are dropped."""
    capture = _opened(number, cv2.CAP_ANY)
    if not capture.isOpened():
        raise CameraError(
            f"Camera {number} cannot be opened. Check that it is plugged in, that no other program "
            "is using it, and that this one is allowed to."
        )
    newest: queue.Queue[tuple[float, Array] | None] = queue.Queue()
    is_wanted = True

    def read() -> None:
        started, then, given = time.time(), time.monotonic(), -math.inf
        try:
            while is_wanted:
                is_read, pixels = capture.read()
                if not is_read:
                    break
                # The wall clock may be put back, so it only gives the start.
                seconds = started + time.monotonic() - then
                if seconds - given >= _DUE / rate:
                    with suppress(queue.Empty):
                        newest.get_nowait()
                    newest.put((given := seconds, pixels))
        finally:
            capture.release()
            newest.put(None)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        with suppress(queue.Empty):
            while frame := newest.get(timeout=_STALL_SECONDS):
                yield frame
    finally:
        is_wanted = False
        reader.join(1)
    raise CameraError(f"Camera {number} stopped. Check that it is still plugged in.")


def _opened(source: str | int, backend: int) -> cv2.VideoCapture:
    # Both libraries would print their own complaints beside ours.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    level = cv2.utils.logging.setLogLevel(_SILENT)
    try:
        capture = cv2.VideoCapture(source, backend)
    finally:
        cv2.utils.logging.setLogLevel(level)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # phones store upright films on their side
    return capture
