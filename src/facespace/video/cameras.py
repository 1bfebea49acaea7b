"""The newest frames of a camera, whether it is plugged in or on the network."""

import logging
import math
import queue
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from urllib.parse import urlsplit

import cv2

from facespace.arrays import Array
from facespace.errors import CameraError, RequestError
from facespace.video.capture import Frames, opened, paced

_SCHEMES = "rtsp", "rtsps", "http", "https"
# A camera that gives no frame for this long has stopped.
_STALL_SECONDS = 10
# The pause before a camera is opened again doubles from the first of these to the second.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 4.0
# A frame that has been so much longer on its way than the quickest one is too old to use.
_LATE_SECONDS = 1.0
# A camera's clock may run slow by this share.
_DRIFT = 0.01
# A stream may lead to no file. UDP would lose parts of large frames, and by default FFmpeg would
# study a stream for five seconds before it gave the first one.
_STREAM_OPTIONS = (
    "protocol_whitelist;http,https,tcp,tls,rtp,udp,crypto|rtsp_flags;prefer_tcp"
    "|allowed_media_types;video|analyzeduration;500000|fpsprobesize;0"
)
_WHEN_PLUGGED_IN = (
    "cannot be opened. Check that it is plugged in, that no other program is using it, and that "
    "this one is allowed to.",
    "stopped. Check that it is still plugged in.",
)
_WHEN_ON_THE_NETWORK = (
    "cannot be opened. Check the address, the user and password, and any certificate.",
    "stopped sending, or is too far behind.",
)

_log = logging.getLogger("facespace.video")


def checked_address(text: str) -> str:
    """A network camera's address as FFmpeg takes it. No message quotes any of it."""
    try:
        parts = urlsplit(text.strip())
        is_whole = bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_whole = False
    # An @ after a # belongs to a password that has cut the address short.
    if not is_whole or parts.scheme not in _SCHEMES or "@" in parts.fragment:
        raise RequestError(
            "A camera's address is text that starts with rtsp://, rtsps://, http:// or https://. "
            "In a password, write the signs # / ? [ ] as %23 %2F %3F %5B %5D."
        )
    return parts.scheme + text.strip()[len(parts.scheme) :]


def camera_frames(camera: int | str, name: str, rate: float) -> Frames:
    """The newest frame each time, with its `time.monotonic`. Those in between are dropped."""
    newest: queue.Queue[tuple[float, Array] | str] = queue.Queue()
    unopened, stopped = _WHEN_PLUGGED_IN if isinstance(camera, int) else _WHEN_ON_THE_NETWORK
    is_unwanted = threading.Event()

    def read() -> None:
        ending = unopened
        try:
            with _open(camera) as capture:
                if capture.isOpened():
                    ending = stopped
                    has_clock = str(camera).startswith("rtsp")
                    for frame in paced(_fresh(capture, has_clock, is_unwanted), rate):
                        with suppress(queue.Empty):
                            newest.get_nowait()
                        newest.put(frame)
        finally:
            newest.put(ending)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    # The first frame may take as long again, since the camera must be opened for it.
    patience = 2 * _STALL_SECONDS
    try:
        while not isinstance(item := newest.get(timeout=patience), str):
            patience = _STALL_SECONDS
            yield item
    except queue.Empty:
        item = stopped
    finally:
        is_unwanted.set()
        reader.join(1)
    raise CameraError(f"{name} {item}")


def reopening(
    open_stream: Callable[[], Frames], name: str, until: threading.Event, *, for_ever: bool
) -> Frames:
    """The frames of a camera, which is opened again whenever it stalls or drops, `until` told.

    Unless that goes on `for_ever`, it is an error if the camera gives no frame at the start, or
    does not come back in time.
    """
    loss, give_up_at, is_missed, pause = None, -math.inf, False, _FIRST_PAUSE_SECONDS
    while True:
        has_worked = False
        try:
            with closing(open_stream()) as frames:
                for frame in frames:
                    if is_missed:
                        _log.warning("%s is sending now.", name)
                    has_worked, is_missed, pause = True, False, _FIRST_PAUSE_SECONDS
                    yield frame
            return
        except CameraError as error:
            if has_worked:
                loss, give_up_at = error, time.monotonic() + _STALL_SECONDS
            if not for_ever and time.monotonic() >= give_up_at:
                raise loss or error from None
            if for_ever and not (has_worked or is_missed):
                is_missed = True
                _log.warning("%s It is tried again until it answers.", error)
        if until.wait(pause):
            return
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _open(camera: int | str) -> AbstractContextManager[cv2.VideoCapture]:
    if isinstance(camera, int):
        return opened(camera, cv2.CAP_ANY)
    milliseconds = round(1000 * _STALL_SECONDS)
    settings = {
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: milliseconds,
        cv2.CAP_PROP_READ_TIMEOUT_MSEC: milliseconds,
        # Each further thread of the decoder would hold back a frame.
        cv2.CAP_PROP_N_THREADS: 1,
    }
    return opened(camera, cv2.CAP_FFMPEG, _STREAM_OPTIONS, settings, with_users_options=True)


def _fresh(capture: cv2.VideoCapture, has_clock: bool, is_unwanted: threading.Event) -> Frames:
    """The frames as they come, less any that have waited in a buffer and would pass for new.

    RTSP's timestamps tell those. Other streams' are made up, so there only a long gap does.
    """
    last, least_delay = time.monotonic(), math.inf
    while not is_unwanted.is_set():
        is_read, pixels = capture.read()
        now = time.monotonic()
        if not is_read or now - last > _STALL_SECONDS:
            return
        delay = now - capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 if has_clock else 0
        least_delay, last = min(delay, least_delay + _DRIFT * (now - last)), now
        if delay - least_delay < _LATE_SECONDS:
            yield now, pixels
