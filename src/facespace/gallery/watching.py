"""Following any number of streams, and making their visits and events known."""

import logging
import math
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from time import monotonic, time

from facespace.errors import NoFaceError, StorageError, VideoError
from facespace.events import Event
from facespace.gallery.answers import Sighting
from facespace.gallery.cache import Cache
from facespace.gallery.history import PRUNING_SECONDS, History
from facespace.gallery.visits import News, Visits
from facespace.images import FoundFace, Picture
from facespace.images.second_look import Mounting
from facespace.parallel import interleaved, parallel_stream
from facespace.video.motion import MotionFilter
from facespace.video.video import Video

# Of a faster video, about so many frames a second are looked at.
_RATE, _LONGEST_SIDE = 15, 1920
# Network cameras are large and come in numbers, so they share the cores at this rate.
_NETWORK_RATE = 5
# A camera that gives no frames has its visits ended by the clock, which is read this often.
_TICK_SECONDS = 0.5
# That clock runs so far behind, since a frame may still be on its way through the detector.
_ALLOWANCE_SECONDS = 1.0

# A frame's time, and its faces.
type _Searched = tuple[float, list[FoundFace]]

_log = logging.getLogger("facespace.gallery")


def watch(
    cache: Cache,
    videos: Sequence[Video],
    on_event: Callable[[Event], object] | None,
    stop: threading.Event,
) -> Iterator[Sighting]:
    """Yield each visit when it is over, and pass each event on as it happens."""
    history = History(cache)
    visits = [
        Visits(cache, each.name, _by_the_clock if each.is_camera else None) for each in videos
    ]

    def told(news: News) -> Iterator[Sighting]:
        for item in news:
            if isinstance(item, Sighting):
                yield item
                continue
            if on_event:
                on_event(item)
            try:
                history.record(item)
            except StorageError as error:
                _log.warning("An event is missing from the history. %s", error)

    def last_news() -> News:
        """Those who are in view at the end have still been there."""
        for each in visits:
            yield from each.ended(math.inf)

    try:
        yield from told(_news(cache, videos, visits, history, stop))
    except VideoError, KeyboardInterrupt:
        yield from told(last_news())
        raise
    yield from told(last_news())


def _news(
    cache: Cache,
    videos: Sequence[Video],
    visits: list[Visits],
    history: History,
    stop: threading.Event,
) -> News:
    """Each stream is read and searched on a thread of its own, and followed on this one."""
    is_over = threading.Event()
    streams = [_searched(cache, video, is_over) for video in videos]
    at_cameras = [each for each, video in zip(visits, videos, strict=True) if video.is_camera]
    if len(videos) == 1 and not at_cameras:
        # Frames may come from the caller's own generator, which then stays on the caller's thread.
        for frame in streams[0]:
            yield from visits[0].see(*frame)
            if stop.is_set():
                break
        return
    pruned_at = -math.inf
    with ExitStack() as stack:
        stack.callback(is_over.set)
        for item in stack.enter_context(closing(interleaved(streams, _TICK_SECONDS))):
            if item:
                yield from visits[item[0]].see(*item[1])
            if stop.is_set():
                break
            for each in at_cameras:
                yield from each.ended(monotonic() - _ALLOWANCE_SECONDS)
            if at_cameras and monotonic() - pruned_at > PRUNING_SECONDS:
                pruned_at = monotonic()
                history.prune()


def _searched(cache: Cache, video: Video, is_over: threading.Event) -> Generator[_Searched]:
    """The faces of each frame. An empty frame at the end of time closes the last visits."""
    mounting = Mounting()

    def faces_in(frame: tuple[float, Picture]) -> _Searched:
        seconds, picture = frame
        try:
            return seconds, cache.loaded.model.finder.at_camera(mounting).everyone(picture)
        except NoFaceError:
            return seconds, []

    rate = _NETWORK_RATE if video.is_on_network else _RATE
    frames = video.frames(rate, _LONGEST_SIDE, reopen_until=is_over)
    if video.is_on_network:
        motion = MotionFilter()
        for seconds, frame in frames:
            if picture := motion.to_search(seconds, frame):
                _, faces = faces_in((seconds, picture))
                motion.has_seen_face |= bool(faces)
                yield seconds, faces
    elif video.is_camera:
        # Searching several frames at once would hold each back until later ones came.
        yield from map(faces_in, frames)
    else:
        yield from parallel_stream(faces_in, frames)
    yield math.inf, []


def _by_the_clock(seconds: float) -> float:
    """A camera's frames have `monotonic` times, since the clock may be set while it is watched."""
    return time() - (monotonic() - seconds)
