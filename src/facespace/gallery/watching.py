"""Reporting each visit in a stream once, with one decision for all its frames."""

import math
from collections.abc import Iterator
from dataclasses import replace

from facespace.errors import NoFaceError, VideoError
from facespace.gallery.answers import Identification, Sighting
from facespace.gallery.cache import Cache, LoadedModel
from facespace.gallery.decisions import decide_names
from facespace.images import FoundFace, Picture
from facespace.images.second_look import Mounting
from facespace.parallel import parallel_stream
from facespace.video.tracks import GAP_SECONDS, Track, Tracker
from facespace.video.video import Video

# Of a faster video, about so many frames a second are looked at.
_RATE, _LONGEST_SIDE = 15, 1920


def watch(cache: Cache, video: Video) -> Iterator[Sighting]:
    """Yield each visit when it is over."""
    mounting = Mounting()

    def faces_in(frame: tuple[float, Picture]) -> tuple[float, list[FoundFace]]:
        time, picture = frame
        try:
            return time, cache.loaded.model.finder.at_camera(mounting).everyone(picture)
        except NoFaceError:
            return time, []

    visits = _Visits(cache)
    try:
        frames = video.frames(_RATE, _LONGEST_SIDE, reopen=True)
        for time, faces in parallel_stream(faces_in, frames):
            yield from visits.ended(time)
            if visits.fit != cache.loaded.fit:
                # The gallery has changed models, so new embeddings do not fit the old ones.
                yield from visits.ended(math.inf)
                visits = _Visits(cache)
            visits.tracker.update(time, faces)
    except VideoError, KeyboardInterrupt:
        # Those who were in view have still been there.
        yield from visits.ended(math.inf)
        raise
    yield from visits.ended(math.inf)


class _Visits:
    """Turns tracks into sightings, and joins those into which one person's visit has broken."""

    def __init__(self, cache: Cache) -> None:
        loaded = cache.refresh()
        self.fit, self._cache = loaded.fit, cache
        self.tracker = Tracker(loaded.model, cache.rule())
        self._earlier: dict[Track, Sighting] = {}  # the part of a visit before this track

    def ended(self, time: float) -> Iterator[Sighting]:
        over = sorted(self.tracker.ended(time), key=lambda track: track.end)
        while over:
            track = over.pop(0)
            found = self._identified(track)
            evidence = found.score, found.threshold, found.chance
            sighting = Sighting(found.name, track.start, track.end, track.frames, *evidence)
            if earlier := self._earlier.pop(track, None):
                if earlier.name != sighting.name:
                    yield earlier
                else:
                    frames = earlier.frames + sighting.frames
                    sighting = replace(sighting, start=earlier.start, frames=frames)
            if sequel := self._sequel(sighting, track, [*over, *self.tracker.tracks]):
                self._earlier[sequel] = sighting
            else:
                yield sighting

    def _sequel(self, sighting: Sighting, track: Track, others: list[Track]) -> Track | None:
        """A track of the same name that began just after this one's start and before its end."""
        for other in others if sighting.name is not None else ():
            follows = track.start < other.start <= track.end + GAP_SECONDS
            if follows and other not in self._earlier:  # noqa: SIM102 (the second test is costly)
                if self._identified(other).name == sighting.name:
                    return other
        return None

    def _identified(self, track: Track) -> Identification:
        def decide(used: LoadedModel) -> Identification:
            faces, probes = zip(*track.best_frames, strict=True)
            frames = probes if used.fit == self.fit else used.model.probes(faces)
            return decide_names(self._cache, used, [frames], top=1)[0]

        return self._cache.following(decide)
