"""From whatever a caller presents, be it a photo or a video, to embedded faces."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from facespace.errors import RequestError
from facespace.gallery.cache import Cache, LoadedModel
from facespace.gallery.enrolment import face_keeper
from facespace.gallery.new_photos import NewPhotos
from facespace.images import Eyes, describe
from facespace.video import liveness
from facespace.video.liveness import Attempt, Challenge
from facespace.video.selection import pictures_of, subjects_in, to_decide_on, to_enroll
from facespace.video.video import Video, as_video, is_video

_ENROLMENT_SECONDS = 6


class Presentation:
    """A photo, or the frames of a video. They are read once, even if the model then changes."""

    def __init__(
        self, cache: Cache, source: Any, eyes: Eyes | None, challenge: Challenge | None
    ) -> None:
        self._cache, self._eyes, self._challenge = cache, eyes, challenge
        video = as_video(source)
        self.image = source[0] if video is None and isinstance(source, list | tuple) else source
        if challenge:
            liveness.require_landmarks(cache.loaded.model)
            video = video or Video([self.image])
        if video and eyes is not None:
            raise RequestError("Eyes can be given for one photo, and not for frames.")
        seconds = sum(seconds for _, seconds in challenge.prompts) if challenge else None
        self._name = video.name if video else ""
        self.frames = pictures_of(video, seconds) if video else []

    def attempt(self, used: LoadedModel) -> Attempt:
        """The embedded frames of the one subject, and how they met any challenge."""
        model = used.model
        if not self.frames:
            return Attempt(model.probes([model.finder.subject(self.image, self._eyes)]), None)
        faces = subjects_in(self.frames, model.finder, self._name)
        if self._challenge is None:
            return Attempt(to_decide_on(faces, model), None)
        return liveness.attempt_of(faces, self._challenge, model, self._cache.rule(used))

    def liveness(self, attempt: Attempt) -> dict[str, Any]:
        """The fields `live` and `liveness` of an answer."""
        if self._challenge is None:
            return {}
        if attempt.failure:
            return {"live": False, "liveness": f"The challenge failed: {attempt.failure}"}
        return {"live": True, "liveness": "The challenge was passed."}


class EnrolmentSources:
    """The photos and videos of one person. Videos are read once, even if the model then changes."""

    def __init__(self, cache: Cache, sources: Sequence[Any], eyes: Sequence[Eyes | None]) -> None:
        self._cache = cache
        self._sources = [
            (as_video(source) if is_video(source) else source, given)
            for source, given in zip(sources, eyes, strict=True)
        ]
        videos = [source for source, _ in self._sources if isinstance(source, Video)]
        self._pictures = {video: pictures_of(video, _ENROLMENT_SECONDS) for video in videos}

    def photos(self, used: LoadedModel) -> NewPhotos:
        """The photos in their order. A video gives way to its best few frames."""
        model, keeper = used.model, face_keeper(self._cache, used)
        parts = []
        for are_videos, run in groupby(self._sources, lambda item: isinstance(item[0], Video)):
            sources, eyes = zip(*run, strict=True)
            if not are_videos:
                labels = [describe(source) for source in sources]
                parts.append(NewPhotos.of_images(model, keeper, sources, labels, eyes))
                continue
            for video in sources:
                faces = subjects_in(self._pictures[video], model.finder, video.name)
                chosen = to_enroll(faces, model, self._cache.rule(used), video.name)
                parts.append(NewPhotos.of_frames(keeper, chosen))
        return NewPhotos.joined(parts)
