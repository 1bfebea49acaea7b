"""From whatever a caller presents, be it a photo or a video, to embedded faces."""

from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from typing import Any

from facespace import limits
from facespace.errors import RequestError
from facespace.gallery.cache import Cache, LoadedModel
from facespace.images import Eyes, FoundFace, Picture, describe
from facespace.images.second_look import Mounting
from facespace.images.sources import read_in
from facespace.video.liveness import Challenge
from facespace.video.selection import ProbeCache, thinned, to_decide_on, to_enroll
from facespace.video.video import Video, as_video, is_video
lazy from facespace.gallery.enrolment import face_keeper
lazy from facespace.gallery.new_photos import NewPhotos
lazy from facespace.video.attempt import Attempt, attempt_of, require_landmarks
lazy from facespace.video.guide import guide_through
lazy from facespace.video.scene import Scene

# So many frames a second are looked at for a decision, and for a challenge.
_RATE, _CHALLENGE_RATE = 5, 15
_LONGEST_SIDE = 1024
# A camera is read for so long, unless its `Video` says.
_DECISION_SECONDS, _ENROLMENT_SECONDS = 3, 6
# A recorded challenge with more frames than this is thinned evenly.
_CHALLENGE_FRAMES = 100


class Presentation:
    """A photo, or the `frames` of a video. They are read once, even if the model then changes."""

    def __init__(
        self, cache: Cache, source: Any, eyes: Eyes | None, challenge: Challenge | None
    ) -> None:
        self._cache, self._eyes, self._challenge = cache, eyes, challenge
        is_alone = isinstance(source, list | tuple) and len(source) == 1
        self.image = read_in(source[0] if is_alone else source)
        self.frames = as_video(self.image)
        if challenge:
            require_landmarks(cache.refresh().model)
            self.frames = self.frames or Video([self.image])
        if self.frames and eyes is not None:
            raise RequestError("Eyes can be given for one photo, and not for frames.")
        if self.frames and challenge:
            self._faces, self._failure = self._answer_to(challenge, self.frames)
        elif self.frames:
            self._footage = _Footage(cache, self.frames, _DECISION_SECONDS)

    def attempt(self, used: LoadedModel) -> Attempt:
        """The embedded frames of the one subject, and how they met any challenge."""
        model = used.model
        if not self.frames:
            return Attempt(model.probes([model.finder.subject(self.image, self._eyes)]), None)
        rule = self._cache.rule(used)
        if self._challenge:
            found = attempt_of(self._faces, self._challenge, model, rule)
            # A guide has seen all the frames, and so knows better why it gave up.
            return Attempt(found.probes, self._failure or found.failure)
        scene, probe_cache = self._footage.scene(used), ProbeCache(model)
        chosen = to_decide_on(scene.subject(), probe_cache)
        scene.require_no_other(chosen, probe_cache, rule)
        return Attempt(probe_cache.probes(chosen), None)

    def liveness(self, attempt: Attempt) -> dict[str, Any]:
        """The fields `live` and `liveness` of an answer."""
        if self._challenge is None:
            return {}
        if attempt.failure:
            return {"live": False, "liveness": f"The challenge failed: {attempt.failure}"}
        return {"live": True, "liveness": "The challenge was passed."}

    def _answer_to(self, challenge: Challenge, video: Video) -> tuple[list[FoundFace], str | None]:
        """The faces that answer a challenge, and why it has failed already, if it has."""
        finder = self._cache.loaded.model.finder.at_camera(Mounting())
        if challenge.show:
            challenge.was_guided = True
            pictures = _pictures(video, _CHALLENGE_RATE, None)
            return guide_through(challenge.steps, challenge.show, pictures, finder, video.name)
        seconds = sum(seconds for _, seconds in challenge.prompts)
        pictures = islice(_pictures(video, _CHALLENGE_RATE, seconds), limits.MAX_VIDEO_FRAMES)
        recorded = thinned(pictures, _CHALLENGE_FRAMES)
        return Scene.read(recorded, finder, video.name, every=True).subject(), None


class EnrolmentSources:
    """The photos and videos of one person. Videos are read once, even if the model then changes."""

    def __init__(self, cache: Cache, sources: Sequence[Any], eyes: Sequence[Eyes | None]) -> None:
        self._cache = cache
        self._sources: list[tuple[Any, Eyes | None]] = []
        for source, given in zip(sources, eyes, strict=True):
            video = as_video(source) if is_video(source) else None
            footage = _Footage(cache, video, _ENROLMENT_SECONDS) if video else None
            self._sources.append((footage or source, given))

    def photos(self, used: LoadedModel) -> NewPhotos:
        """The photos in their order. A video gives way to its best few frames."""
        model, keeper = used.model, face_keeper(self._cache, used)
        parts = []
        for are_videos, run in groupby(self._sources, lambda item: isinstance(item[0], _Footage)):
            sources, eyes = zip(*run, strict=True)
            if not are_videos:
                labels = [describe(source) for source in sources]
                parts.append(NewPhotos.of_images(model, keeper, sources, labels, eyes))
                continue
            for footage in sources:
                scene, probe_cache = footage.scene(used), ProbeCache(model)
                rule = self._cache.rule(used)
                chosen = to_enroll(scene.subject(), probe_cache, rule, scene.name)
                scene.require_no_other(chosen, probe_cache, rule)
                frames = list(zip(chosen, probe_cache.probes(chosen), strict=True))
                parts.append(NewPhotos.of_frames(keeper, frames))
        photos = NewPhotos.joined(parts)
        if len(photos.refusals) > 1:
            # All are named at once, so that nobody has to find them one try after another.
            errors = [error for _, error in sorted(photos.refusals.items())]
            raise type(errors[0])(" ".join(map(str, errors)))
        return photos


class _Footage:
    """A video that has been read and searched. A camera can be read only once."""

    def __init__(self, cache: Cache, video: Video, camera_seconds: float) -> None:
        loaded = cache.refresh()
        finder = loaded.model.finder.at_camera(Mounting())
        self._fit = loaded.fit
        self._scene = Scene.read(_pictures(video, _RATE, camera_seconds), finder, video.name)

    def scene(self, used: LoadedModel) -> Scene:
        """The scene as this model sees it. Another model than the first searches what was kept."""
        if used.fit == self._fit:
            return self._scene
        pictures = [faces[0].picture for faces in self._scene.frames]
        scene = Scene.read(pictures, used.model.finder, self._scene.name)
        scene.is_whole = self._scene.is_whole
        return scene


def _pictures(video: Video, rate: float, camera_seconds: float | None) -> Iterable[Picture]:
    seconds = (video.seconds or camera_seconds) if video.is_camera else None
    return (picture for _, picture in video.frames(rate, _LONGEST_SIDE, seconds))
