"""Reading timed frames through OpenCV, and opening whatever they come from."""

import math
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import cv2

from facespace.arrays import Array
from facespace.errors import ImageError, VideoError
from facespace.images.sources import (
    IMAGE_FORMATS,
    ImageFileSource,
    binary_file,
    check_pixel_count,
    describe,
)

# Frames in BGR order, each with its time in seconds.
type Frames = Generator[tuple[float, Array]]

# OpenCV reports a damaged frame as it does the end. So many failures in a row are the end.
_MOST_FAILURES = 250
_USUAL_FPS = 25
_SILENT = 0
# Timestamps jitter, so a frame is taken once this share of the wanted interval has passed.
_DUE = 0.9
# A frame with less than this share of the brightness of the frame before it is unlit.
_UNLIT = 0.5
_OPTIONS = "OPENCV_FFMPEG_CAPTURE_OPTIONS"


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
    with file, opened(file, cv2.CAP_FFMPEG, "protocol_whitelist;none") as capture:
        is_empty = True
        for seconds, pixels in paced(_decoded(capture, name), rate):
            is_empty = False
            yield seconds, _with_square_pixels(pixels, capture, name)
    if is_empty:
        raise VideoError(
            f"{name}: is not an image in a known format ({IMAGE_FORMATS}) and not a video that "
            "can be read, or its header is truncated or damaged."
        )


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
def opened(
    source: Any,
    backend: int,
    options: str = "",
    settings: Mapping[int, int] | None = None,
    *,
    with_users_options: bool = False,
) -> Iterator[cv2.VideoCapture]:
    """A capture with FFmpeg's `options` and OpenCV's `settings`, which is released at the end."""
    flat_settings = list(chain.from_iterable((settings or {}).items()))
    with _environment.holding(options, with_users_options):
        capture = cv2.VideoCapture(source, backend, flat_settings)
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # phones store upright films on their side
        yield capture
    finally:
        capture.release()


class _Environment:
    """OpenCV takes FFmpeg's options only from the environment, which all threads share.

    Threads that want the same options open at once, so that a silent camera holds up no other.
    """

    def __init__(self) -> None:
        self._options, self._holders = "", 0
        self._undoing = ExitStack()
        self._changed = threading.Condition()
        # Only one thread waits at a time, or cameras that are tried for ever could starve a file.
        self._queue = threading.Lock()

    @contextmanager
    def holding(self, options: str, with_users_options: bool) -> Iterator[None]:
        with self._queue, self._changed:
            self._changed.wait_for(lambda: not self._holders or self._options == options)
            if not self._holders:
                self._set(options, with_users_options)
            self._options, self._holders = options, self._holders + 1
        try:
            yield
        finally:
            with self._changed:
                self._holders -= 1
                if not self._holders:
                    self._undoing.close()
                    self._changed.notify()

    def _set(self, options: str, with_users_options: bool) -> None:
        # Both libraries would print their own complaints beside ours, with any password in them.
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        logging = cv2.utils.logging
        self._undoing.callback(logging.setLogLevel, logging.setLogLevel(_SILENT))
        # Without this, OpenCV itself opens only one stream at a time.
        os.environ.setdefault("OPENCV_FFMPEG_IS_THREAD_SAFE", "1")
        if (users := os.environ.get(_OPTIONS)) is None:
            self._undoing.callback(os.environ.pop, _OPTIONS)
        else:
            self._undoing.callback(os.environ.update, {_OPTIONS: users})
        os.environ[_OPTIONS] = f"{options}|{users}" if users and with_users_options else options


_environment = _Environment()
