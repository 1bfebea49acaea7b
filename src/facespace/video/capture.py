"""Reading timed frames from a video file or a camera, through OpenCV."""

import math
import os
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import cv2

from facespace.arrays import Array
from facespace.errors import CameraError, ImageError, VideoError
from facespace.images.sources import (
    IMAGE_FORMATS,
    ImageFileSource,
    binary_file,
    check_pixel_count,
    describe,
)

# Frames in BGR order, each with its time in seconds.
type Frames = Generator[tuple[float, Array]]

# A camera that gives no frame for this long has stopped.
_STALL_SECONDS = 10
_REOPEN_PAUSE_SECONDS = 0.5
# OpenCV reports a damaged frame as it does the end. So many failures in a row are the end.
_MOST_FAILURES = 250
_USUAL_FPS = 25
_SILENT = 0
# Timestamps jitter, so a frame is taken once this share of the wanted interval has passed.
_DUE = 0.9
# A frame with less than this share of the brightness of the frame before it is unlit.
_UNLIT = 0.5
_OPTIONS = "OPENCV_FFMPEG_CAPTURE_OPTIONS"
_opening = threading.Lock()


def paced[T](
    frames: Iterable[tuple[float, T]], rate: float, pixels_of: Callable[[T], Any] = lambda it: it
) -> Iterator[tuple[float, T]]:
    """At most about `rate` frames a second, without those that a flashing lamp has left unlit."""
    taken_at, last_brightness = -math.inf, 0.0
    for seconds, frame in frames:
        brightness = pixels_of(frame)[::8, ::8].mean()
        is_lit = brightness >= _UNLIT * last_brightness
        last_brightness = brightness
        if is_lit and seconds - taken_at >= _DUE / rate:
            taken_at = seconds
            yield seconds, frame


def file_frames(source: ImageFileSource, rate: float) -> Frames:
    """A file's frames as a player shows them, for as far as the file goes. Times start at 0."""
    name = describe(source)
    try:
        file = binary_file(source, name)
    except ImageError as error:
        raise VideoError(str(error)) from error
    # FFmpeg is given the content and not the name, so that no suffix can mislead it. It may open
    # nothing else, since a playlist would make it read other files or addresses.
    with file, _opened(file, cv2.CAP_FFMPEG, "protocol_whitelist;none") as capture:
        is_empty = True
        for seconds, pixels in paced(_decoded(capture, name), rate):
            is_empty = False
            yield seconds, _with_square_pixels(pixels, capture, name)
    if is_empty:
        raise VideoError(
            f"{name}: is not an image in a known format ({IMAGE_FORMATS}) and not a video that "
            "can be read, or its header is truncated or damaged."
        )


def camera_frames(number: int, rate: float) -> Frames:
    """The newest frame each time, with its `time.monotonic`. Those in between are dropped."""
    newest: queue.Queue[tuple[float, Array] | str] = queue.Queue()
    stopped = "stopped. Check that it is still plugged in."
    is_wanted = True

    def timed(capture: cv2.VideoCapture) -> Frames:
        while is_wanted and (frame := capture.read())[0]:
            yield time.monotonic(), frame[1]

    def read() -> None:
        ending = stopped
        try:
            with _opened(number, cv2.CAP_ANY) as capture:
                if not capture.isOpened():
                    ending = (
                        "cannot be opened. Check that it is plugged in, that no other program is "
                        "using it, and that this one is allowed to."
                    )
                    return
                for frame in paced(timed(capture), rate):
                    with suppress(queue.Empty):
                        newest.get_nowait()
                    newest.put(frame)
        finally:
            newest.put(ending)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        while not isinstance(item := newest.get(timeout=_STALL_SECONDS), str):
            yield item
    except queue.Empty:
        item = stopped
    finally:
        is_wanted = False
        reader.join(1)
    raise CameraError(f"Camera {number} {item}")


def reopening(open_stream: Callable[[], Frames]) -> Frames:
    """The frames of a live stream, which is opened again whenever it stalls or drops.

    It is an error if the stream gives no frame at the start, or does not come back in time.
    """
    loss, give_up_at = None, -math.inf
    while True:
        has_worked = False
        try:
            with closing(open_stream()) as frames:
                for frame in frames:
                    has_worked = True
                    yield frame
            return
        except CameraError as error:
            if has_worked:
                loss, give_up_at = error, time.monotonic() + _STALL_SECONDS
            if time.monotonic() >= give_up_at:
                raise loss or error from None
        time.sleep(_REOPEN_PAUSE_SECONDS)


def _decoded(capture: cv2.VideoCapture, name: str) -> Frames:
    """Every frame that can be decoded, on a clock that only goes forward."""
    fps = capture.get(cv2.CAP_PROP_FPS)
    interval = 1 / (fps if fps > 0 else _USUAL_FPS)
    if capture.isOpened():
        sides = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
        check_pixel_count(name, *(max(1, int(side)) for side in sides))
    shift, last, failures = None, 0.0, 0
    while failures < _MOST_FAILURES:
        is_read, pixels = capture.read()
        failures = 0 if is_read else failures + 1
        if is_read:
            stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if shift is None:
                shift = -stamp
            elif stamp + shift <= last:  # the timestamps have started again, or there are none
                shift = last + interval - stamp
            last = stamp + shift
            yield last, pixels


def _with_square_pixels(pixels: Array, capture: cv2.VideoCapture, name: str) -> Array:
    """Some recorders store fewer columns or rows than are shown, and say so in the file."""
    wide, high = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
    if wide == high or min(wide, high) <= 0:
        return pixels
    if capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180:  # the frame has been turned upright
        wide, high = high, wide
    height, width = pixels.shape[:2]
    size = round(width * max(1, wide / high)), round(height * max(1, high / wide))
    check_pixel_count(name, *size)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)


@contextmanager
def _opened(source: Any, backend: int, options: str = "") -> Iterator[cv2.VideoCapture]:
    """OpenCV takes FFmpeg's `options` only from the environment, so one thread opens at a time."""
    with _opening:
        # Both libraries would print their own complaints beside ours.
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        level = cv2.utils.logging.setLogLevel(_SILENT)
        before, os.environ[_OPTIONS] = os.environ.get(_OPTIONS), options
        try:
            capture = cv2.VideoCapture(source, backend, [])
        finally:
            cv2.utils.logging.setLogLevel(level)
            del os.environ[_OPTIONS]
            if before is not None:
                os.environ[_OPTIONS] = before
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # phones store upright films on their side
        yield capture
    finally:
        capture.release()
