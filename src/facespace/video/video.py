"""One name for a video file, a camera, and frames from anywhere else."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from facespace.errors import RequestError
from facespace.images import Picture, decode
from facespace.images.acquire import is_one_image
from facespace.images.geometry import resize
from facespace.video.capture import camera_frames, file_frames

_VIDEO_SUFFIX = re.compile(r"\.(?:mp4|m4v|mov|avi|mkv|webm|mpe?g|m2?ts|wmv|ogv|3gp|y4m)$", re.I)


class Video:
    """Frames of one scene, which `Gallery.enroll`, `verify`, `identify` and `watch` take.

    Nothing is read until one of those does.

    Parameters
    ----------
    source
        The path of a video file, the number of a camera, or any iterable of images.
    fps
        For images, how many of them make a second.
    seconds
        Where to stop. By default a camera is read for 3 seconds for a decision, and for ever by
        `watch`. A decision reads no more than the first 30 seconds of anything.

    Examples
    --------
    >>> gallery.verify("Ada", facespace.Video(["door.png", "ada1.png"])).accepted
    True
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | int | Iterable[Any],
        *,
        fps: float = 5,
        seconds: float | None = None,
    ) -> None:
        if not fps > 0 or not (seconds is None or seconds > 0):
            raise RequestError("A video's fps and seconds must be above 0.")
        self._source, self._fps, self.seconds = source, fps, seconds
        if isinstance(source, int):
            self.name = f"Camera {source}"
        elif isinstance(source, str | os.PathLike):
            self.name = os.fspath(source)
        elif is_one_image(source):
            raise RequestError("A video is a file's path, a camera's number, or several images.")
        else:
            self.name = "The frames"

    @property
    def is_camera(self) -> bool:
        return isinstance(self._source, int)

    def frames(
        self, rate: float, longest_side: int, seconds: float | None = None
    ) -> Iterator[tuple[float, Picture]]:
        """At most about `rate` pictures a second for so many `seconds`, each with its time."""
        limit = min(filter(None, [seconds, self.seconds]), default=float("inf"))
        start = None
        for number, (time, image) in enumerate(self._timed(rate), 1):
            start = time if start is None else start
            if time - start >= limit:
                return
            picture = decode(image)
            name = f"{self.name}, frame {number}" if hasattr(image, "shape") else picture.name
            yield time, _within(picture, longest_side, name)

    def _timed(self, rate: float) -> Iterator[tuple[float, Any]]:
        source = self._source
        if isinstance(source, int):
            in_bgr = camera_frames(source, rate)
        elif isinstance(source, str | os.PathLike):
            in_bgr = file_frames(Path(source), rate)
        else:
            every = max(1, round(self._fps / rate))
            images = enumerate(getattr(item, "source", item) for item in source)
            return ((place / self._fps, image) for place, image in images if place % every == 0)
        return ((time, pixels[:, :, ::-1]) for time, pixels in in_bgr)


def is_video(source: object) -> bool:
    """Whether this is a `Video`, or the path of a file whose name says that it is one."""
    if isinstance(source, str | os.PathLike):
        return bool(_VIDEO_SUFFIX.search(os.fspath(source)))
    return isinstance(source, Video)


def as_video(source: Any) -> Video | None:
    """The video that a call was given in any form, or None for a single image."""
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if isinstance(source, Video):
        return source
    return Video(source) if is_video(source) or not is_one_image(source) else None


def _within(picture: Picture, longest_side: int, name: str) -> Picture:
    """A copy that holds nothing larger than this, and that a reused buffer cannot change."""
    grey, colour = picture.pixels, picture.colour
    if (shrink := longest_side / max(grey.shape)) < 1:
        width, height = (max(1, round(shrink * side)) for side in grey.shape[::-1])
        grey, colour = resize(grey, width, height), resize(colour, width, height)
    grey, colour = grey.copy(), colour.copy()
    return Picture(grey, picture.size, name, lambda: colour, is_frame=True)
