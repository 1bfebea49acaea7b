"""Turning one stream's tracks into visits, and telling of each arrival as soon as it is sure.

Each look at a face is another chance to give a stranger a name. So a track's looks share the FPIR
between them. Its good frames get a third, its poor frames a third, and one last look at its best
frames the rest. The k-th look at a good frame, or at a poor one, gets 1 / (k (k + 1)) of that
third. Those shares add up to less than 1, so a stranger gains nothing by staying for ever.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from facespace.events import Event, Kind
from facespace.gallery.answers import Identification, Sighting
from facespace.gallery.cache import Cache, LoadedModel
from facespace.gallery.decisions import decide_names
from facespace.images import FoundFace
from facespace.model.model import Probe
from facespace.times import moment
from facespace.video.tracks import Track, Tracker

_THIRDS = 3
# Looks at a track are so many seconds apart, since closer frames show nothing new.
_LOOK_SECONDS = 0.25
# A face that has got no name in so many seconds has arrived as somebody unknown.
_UNKNOWN_SECONDS = 2.0

type News = Iterator[Event | Sighting]


@dataclass(eq=False)
class _Visit:
    """Whoever has been `found`, and the tracks that show them. A turned head may break a track."""

    found: Identification
    open_tracks: int = 0
    start: float = math.inf
    end: float = -math.inf
    frames: int = 0
    best_frame: tuple[FoundFace, Probe] | None = None

    def take_in(self, track: Track) -> None:
        """Add a track that is over."""
        self.open_tracks -= 1
        self.start, self.end = min(self.start, track.start), max(self.end, track.end)
        self.frames += track.frames
        frames = filter(None, [self.best_frame, track.best_frames[0]])
        self.best_frame = min(frames, key=lambda frame: frame[1].degradation)


@dataclass
class _Looks:
    """What has been tried on a track. The counts and times are kept by whether a frame was good."""

    counts: Counter[bool] = field(default_factory=Counter)
    times: dict[bool, float] = field(default_factory=dict)
    is_told_as_unknown: bool = False
    visit: _Visit | None = None


class Visits:
    """The visits at one `source`. A camera's `clock` gives a frame's seconds since 1970."""

    def __init__(self, cache: Cache, source: str, clock: Callable[[float], float] | None) -> None:
        self._cache, self._source, self._clock = cache, source, clock
        self._looks: dict[Track, _Looks] = {}
        self._named: dict[str, _Visit] = {}
        self._start_tracking()

    def see(self, time: float, faces: Sequence[FoundFace]) -> News:
        """Take in the faces of the next frame."""
        yield from self.ended(time)
        if self._fit != self._cache.loaded.fit:
            # The gallery has changed models, so new embeddings do not fit the old ones.
            yield from self.ended(math.inf)
            self._start_tracking()
        self._tracker.update(time, faces)
        for track in self._tracker.tracks:
            if track.end == time:
                yield from self._look_at(track, self._looks.setdefault(track, _Looks()))

    def ended(self, time: float) -> News:
        """Close the visits that are over by this time."""
        over = sorted(self._tracker.ended(time), key=lambda track: track.end)
        # All get their last look first, since two of them may turn out to be one visit.
        visits = []
        for track in over:
            looks = self._looks.pop(track, None) or _Looks()
            if looks.visit is None:
                yield from self._decided(track, looks, self._identified(track.best_frames, _THIRDS))
            visits.append(looks.visit)
        for track, visit in zip(over, visits, strict=True):
            assert visit is not None
            visit.take_in(track)
            if not visit.open_tracks:
                self._named.pop(visit.found.name or "", None)
                yield self._event("left", visit.found.name, visit.end)
                yield self._sighting(visit)

    def _start_tracking(self) -> None:
        loaded = self._cache.refresh()
        self._fit, self._tracker = loaded.fit, Tracker(loaded.model, self._cache.rule())

    def _look_at(self, track: Track, looks: _Looks) -> News:
        """Try to name a track that is in the newest frame, if that frame was embedded."""
        if looks.visit:
            return
        is_good = track.probe.fault is None
        is_due = track.end - looks.times.get(is_good, -math.inf) >= _LOOK_SECONDS
        if is_due and track.embedded_at == track.end:
            looks.times[is_good] = track.end
            looks.counts[is_good] += 1
            number = looks.counts[is_good]
            found = self._identified([(track.face, track.probe)], _THIRDS * number * (number + 1))
            if found:
                yield from self._decided(track, looks, found)
                return
        if not looks.is_told_as_unknown and track.end - track.start >= _UNKNOWN_SECONDS:
            looks.is_told_as_unknown = True
            yield self._event("arrived", None, track.end)

    def _decided(self, track: Track, looks: _Looks, found: Identification) -> News:
        """Give a track to the open visit of its name, or else to a new one."""
        if found.name is None:
            is_news, looks.visit = not looks.is_told_as_unknown, _Visit(found)
        else:
            is_news = looks.is_told_as_unknown or found.name not in self._named
            looks.visit = self._named.setdefault(found.name, _Visit(found))
        looks.visit.open_tracks += 1
        if is_news:
            yield self._event("arrived", found.name, track.end)

    def _identified(self, frames: Sequence[tuple[FoundFace, Probe]], parts: int) -> Identification:
        """Who is in these frames, at one of so many `parts` of the FPIR?"""

        def decide(used: LoadedModel) -> Identification:
            faces, probes = zip(*frames, strict=True)
            current = probes if used.fit == self._fit else used.model.probes(faces)
            return decide_names(self._cache, used, [current], top=1, parts=parts)[0]

        return self._cache.following(decide)

    def _event(self, kind: Kind, name: str | None, time: float) -> Event:
        return Event(kind, name, moment(self._clock(time)) if self._clock else time, self._source)

    def _sighting(self, visit: _Visit) -> Sighting:
        assert visit.best_frame is not None
        found, (face, probe) = visit.found, visit.best_frame
        start, end = map(self._clock or float, (visit.start, visit.end))
        evidence = found.score, found.threshold, found.chance
        seen = self._source, probe.box, face.picture.colour
        return Sighting(found.name, start, end, visit.frames, *evidence, *seen)
