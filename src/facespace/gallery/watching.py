"""Reporting each visit in a stream once, with one decision for all its frames."""

import math
from collections.abc import Iterator
from dataclasses import replace

from facespace.errors import NoFaceError, VideoError
from facespace.gallery.answers import Identification, Sighting
from facespace.gallery.decisions import decide_names, same_person_threshold
from facespace.gallery.store import Held, Store
from facespace.images import FoundFace, Picture
from facespace.parallel import parallel_stream
from facespace.video.tracks import GAP_SECONDS, Track, Tracker
from facespace.video.video import Video

# Of a faster video, about so many frames a second are looked at.
_RATE, _LONGEST_SIDE = 15, 1920


def watch(store: Store, video: Video) -> Iterator[Sighting]:
    """Yield each visit when it is over."""

    def faces_in(frame: tuple[float, Picture]) -> tuple[float, list[FoundFace]]:
        time, picture = frame
        try:
            return time, store.held.model.finder.everyone(picture)
        except NoFaceError:
            return time, []

    visits = _Visits(store)
    try:
        for time, faces in parallel_stream(faces_in, video.frames(_RATE, _LONGEST_SIDE)):
            yield from visits.ended(time)
            if visits.fit != store.held.fit:
                # The gallery has changed models, so new looks cannot be compared with old ones.
                yield from visits.ended(math.inf)
                visits = _Visits(store)
            visits.tracker.update(time, faces)
    except VideoError, KeyboardInterrupt:
        # Those who were in view have still been there.
        yield from visits.ended(math.inf)
        raise
    yield from visits.ended(math.inf)


class _Visits:
    """Turns tracks into sightings, and joins those into which one person's visit has broken."""

    def __init__(self, store: Store) -> None:
        held = store.refresh()
        self.fit, self._store = held.fit, store
        self.tracker = Tracker(held.model, same_person_threshold(store, None))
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
        def decide(used: Held) -> Identification:
            faces, probes = zip(*track.looks, strict=True)
            looks = probes if used.fit == self.fit else used.model.probes(faces)
            return decide_names(self._store, used, [looks], top=1)[0]

        return self._store.following(decide)
