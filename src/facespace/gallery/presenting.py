"""From whatever a caller presents, be it a photo or a video, to the looks that decide."""

from collections.abc import Sequence
from typing import Any

from facespace.errors import RequestError
from facespace.gallery.decisions import same_person_threshold
from facespace.gallery.store import Held, Store
from facespace.images import Eyes, ImageSource, Picture, describe
from facespace.video import liveness
from facespace.video.liveness import Attempt, Challenge
from facespace.video.looks import pictures_of, subjects_in, to_decide_on, to_enroll
from facespace.video.video import Video, as_video, is_video

_ENROLMENT_SECONDS = 6


class Presented:
    """A photo, or the frames of a video. They are read once, even if the model then changes."""

    def __init__(
        self, store: Store, source: Any, eyes: Eyes | None, challenge: Challenge | None
    ) -> None:
        self._store, self._eyes, self._challenge = store, eyes, challenge
        video = as_video(source)
        self.image = source[0] if video is None and isinstance(source, list | tuple) else source
        if challenge:
            liveness.require_landmarks(store.held.model)
            video = video or Video([self.image])
        if video and eyes is not None:
            raise RequestError("Eyes can be given for one photo, and not for frames.")
        seconds = sum(seconds for _, seconds in challenge.prompts) if challenge else None
        self._name = video.name if video else ""
        self.frames = pictures_of(video, seconds) if video else []

    def attempt(self, used: Held) -> Attempt:
        """The looks at the one subject, and how they met the challenge if there is one."""
        model = used.model
        if not self.frames:
            return Attempt(model.probes([model.finder.subject(self.image, self._eyes)]), None)
        faces = subjects_in(self.frames, model.finder, self._name)
        if self._challenge is None:
            return Attempt(model.probes(to_decide_on(faces, model)), None)
        threshold = same_person_threshold(self._store, used)
        return liveness.attempt_of(faces, self._challenge, model, threshold)

    def liveness(self, attempt: Attempt) -> dict[str, Any]:
        """The fields `live` and `liveness` of an answer."""
        if self._challenge is None:
            return {}
        if attempt.failure:
            return {"live": False, "liveness": f"The challenge failed: {attempt.failure}"}
        return {"live": True, "liveness": "The challenge was passed."}


def photos_to_enroll(
    store: Store, sources: Sequence[Any], eyes: Sequence[Eyes | None]
) -> list[tuple[ImageSource | Picture, Eyes | None, str]]:
    """Each photo with its eyes and its label. A video gives way to its best few frames."""
    photos: list[tuple[ImageSource | Picture, Eyes | None, str]] = []
    for source, given in zip(sources, eyes, strict=True):
        if video := is_video(source) and as_video(source):
            frames, model = pictures_of(video, _ENROLMENT_SECONDS), store.refresh().model
            chosen = to_enroll(subjects_in(frames, model.finder, video.name), model, video.name)
            photos += [(picture, None, picture.name) for picture in chosen]
        else:
            photos.append((source, given, describe(source)))
    return photos
