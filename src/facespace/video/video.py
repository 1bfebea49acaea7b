"""One name for a video file, a camera, and frames from anywhere else."""

import os
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, TypeIs

import cv2

from facespace.arrays import Array
from facespace.errors import RequestError, without_passwords
from facespace.files import is_address
from facespace.images import Picture, Upload, decode
from facespace.images.acquire import is_one_image
from facespace.images.geometry import resize
from facespace.images.sources import (
    ImageFileSource,
    check_pixel_count,
    describe,
    holds_other_content,
    read_in,
)
from facespace.names import door_name
from facespace.video.capture import file_frames, paced
lazy from facespace.video.cameras import camera_frames, checked_address, reopening


class Video:
    """Frames of one scene, which `Gallery.enroll`, `verify`, `identify` and `watch` take.

    Nothing is read until one of those does. Afterwards, `seconds_read` says how far it went.

    Parameters
    ----------
    source
        The path or the bytes of a video file, the number of a camera, or any iterable of images.
        A file may be in any format that FFmpeg reads, under any name. Text that starts with
        rtsp://, rtsps://, http:// or https:// is a network camera's address.
    fps
        For images, how many of them make a second.
    seconds
        Where to stop. By default a camera is read for 3 seconds for a decision, and for ever by
        `watch`.
    name
        What events and messages call it; by default its path, or its address without the password.

    Examples
    --------
    >>> gallery.verify("Ada", facespace.Video(["door.png", "ada1.png"])).accepted
    True
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes | Upload | int | Iterable[Any],
        *,
        fps: float = 5,
        seconds: float | None = None,
        name: str | None = None,
    ) -> None:
        if not fps > 0 or not (seconds is None or seconds > 0):
            raise RequestError("A video's fps and seconds must be above 0.")
        self._source: Any = read_in(source)  # type: ignore[arg-type]
        self._fps, self.seconds = fps, seconds
        self.seconds_read = 0.0
        self.is_on_network = _is_address(source)
        if isinstance(source, int):
            self.name = f"Camera {source}"
        elif self.is_on_network:
            self._source = checked_address(str(source))
            self.name = without_passwords(self._source)
        elif _is_file(self._source):
            self.name = describe(self._source)
        elif is_one_image(source):
            raise RequestError("A video is a file's path, a camera's number, or several images.")
        else:
            self.name = "The frames"
        if name is not None:
            self.name = door_name(name)

    @property
    def is_camera(self) -> bool:
        return isinstance(self._source, int) or self.is_on_network

    def frames(
        self,
        rate: float,
        longest_side: int,
        seconds: float | None = None,
        *,
        reopen_until: threading.Event | None = None,
    ) -> Iterator[tuple[float, Picture]]:
        """At most about `rate` pictures a second for so many `seconds`, each with its time.

        With `reopen_until`, a camera that stalls or drops is opened again until that is set.
        """
        limit = min(filter(None, [seconds, self.seconds]), default=float("inf"))
        start = None
        if self.is_camera or _is_file(self._source):
            pictures = self._captured(rate, longest_side, reopen_until)
        else:
            pictures = self._given(rate, longest_side)
        with closing(pictures):
            for time, picture in pictures:
                start = time if start is None else start
                if time - start >= limit:
                    return
                self.seconds_read = time - start
                yield time, picture

    def _captured(
        self, rate: float, longest_side: int, reopen_until: threading.Event | None
    ) -> Generator[tuple[float, Picture]]:
        at_camera = partial(camera_frames, self._source, self.name, rate)
        if not self.is_camera:
            frames = file_frames(self._source, rate)
        elif reopen_until:
            frames = reopening(at_camera, self.name, reopen_until, for_ever=self.is_on_network)
        else:
            frames = at_camera()
        with closing(frames):
            for number, (time, in_bgr) in enumerate(frames, 1):
                yield time, _from_bgr(in_bgr, longest_side, f"{self.name}, frame {number}")

    def _given(self, rate: float, longest_side: int) -> Generator[tuple[float, Picture]]:
        def decoded(place: int, item: Any) -> tuple[float, tuple[Picture, str]]:
            picture = decode(image := getattr(item, "source", item))
            name = f"{self.name}, frame {place + 1}" if hasattr(image, "shape") else picture.name
            return place / self._fps, (picture, name)

        images = (decoded(place, item) for place, item in enumerate(self._source))
        for time, (picture, name) in paced(images, rate, lambda frame: frame[0].pixels):
            yield time, _within(picture, longest_side, name)


def is_video(source: object) -> bool:
    """Whether this is a `Video`, or a file whose content is no photo. Its name has no say."""
    return holds_other_content(source) if _is_file(source) else isinstance(source, Video)


def as_video(source: Any) -> Video | None:
    """The video that a call was given in any form, or None for a single image."""
    if isinstance(source, Video):
        return source
    # An address is no file, so it is opened only where the caller has made a `Video` of it.
    return Video(source) if is_video(source) or not is_one_image(source) else None


def _is_address(source: object) -> bool:
    """A file's name may look like an address, as "password=1.mp4" does."""
    return isinstance(source, str) and is_address(source) and not Path(source).exists()


def _is_file(source: object) -> TypeIs[ImageFileSource]:
    return isinstance(source, str | os.PathLike | Upload)


def _within(picture: Picture, longest_side: int, name: str) -> Picture:
    """A copy that holds nothing larger than this, and that a reused buffer cannot change."""
    grey, colour = (_shrunk(each, longest_side).copy() for each in (picture.pixels, picture.colour))
    return Picture(grey, picture.size, name, lambda: colour, is_frame=True)


def _from_bgr(in_bgr: Array, longest_side: int, name: str) -> Picture:
    """As `_within`, for a frame from OpenCV. Most show no face, and so never need their colour."""
    height, width = in_bgr.shape[:2]
    check_pixel_count(name, width, height)
    small = _shrunk(in_bgr, longest_side)
    grey, colour = (
        cv2.cvtColor(small, cv2.COLOR_BGR2GRAY),
        partial(cv2.cvtColor, small, cv2.COLOR_BGR2RGB),
    )
    return Picture(grey, (width, height), name, colour, is_frame=True)


def _shrunk(pixels: Array, longest_side: int) -> Array:
    if (shrink := longest_side / max(pixels.shape[:2])) >= 1:
        return pixels
    width, height = (max(1, round(shrink * side)) for side in pixels.shape[1::-1])
    return resize(pixels, width, height)
