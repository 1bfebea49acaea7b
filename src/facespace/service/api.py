"""The calls under /v1. Work on images is left to the worker threads."""

import asyncio
import base64
import io
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request
from PIL import Image

from facespace.arrays import Array
from facespace.errors import UnknownPersonError
from facespace.events import Event, Kind
from facespace.gallery.answers import Identification, Verification
from facespace.gallery.gallery import Gallery
from facespace.images import Upload, decode
from facespace.names import person_name
from facespace.service import challenges, schemas, throttle
from facespace.service.forms import Form, read_form
from facespace.service.refusals import Refusal
from facespace.service.routes import Call, Json, add_calls
from facespace.service.workers import Workers
from facespace.video.attempt import can_challenge, require_landmarks
from facespace.video.liveness import Challenge
from facespace.video.video import Video, is_video
lazy from facespace.datasets import Face

# An unknown name takes a little less work than a wrong face, and a door must not be able to time
# the difference. So its rejections are delayed to a whole multiple of this many seconds.
_REJECTION_STEP = 0.25
_PREVIEW_SIDE = 800
_NEEDS_CHALLENGE = (
    "A door's token must send the field `challenge`, from /v1/challenge. To verify still photos, "
    "make a token with `facespace token add GALLERY NAME --role program`."
)

_Faces = Annotated[bool, Query(description="Also return the aligned faces as images.")]
_Force = Annotated[bool, Query(description="Enroll photos that look like mistakes, too.")]
_Frames = Annotated[bool, Query(description="Take the images as frames, and enroll the best few.")]
_Typed = Annotated[bool, Query(description="Let the name differ in letter case and spacing.")]
_Top = Annotated[int, Query(ge=1, le=100, description="Candidates for each face.")]


class Api:
    """The methods' docstrings are the descriptions in /openapi.json."""

    def __init__(
        self,
        gallery: Gallery,
        samples: Sequence[Face],
        listeners: Sequence[Callable[[Event], None]],
    ) -> None:
        self._listeners = listeners
        self._gallery, self._database = gallery, gallery.database
        self._samples = [
            schemas.Sample(name=face.subject, photo=_png(decode(face.source).pixels))
            for face in samples
        ]
        self._workers = Workers()

    def add_to(self, app: FastAPI) -> None:
        calls: list[Call] = [
            ("POST", self.verify, schemas.Verified | schemas.Verdict, schemas.VERIFY_FORM),
            ("POST", self.enroll, schemas.Enrolled, schemas.ENROLL_FORM),
            ("POST", self.identify, schemas.Identified | schemas.Recognised, schemas.IDENTIFY_FORM),
            ("POST", self.challenge, schemas.Issued, {}),
            ("POST", self.progress, schemas.Advanced, schemas.PROGRESS_FORM),
            ("GET", self.people, schemas.People, {}),
            ("POST", self.photos, schemas.Photos, {}),
            ("POST", self.rename, schemas.Named, {}),
            ("POST", self.remove, schemas.Removed, {}),
            ("GET", self.session, schemas.Session, {}),
            ("GET", self.samples, schemas.Samples, {}),
        ]
        app.add_api_route("/health", self.health, operation_id="health")
        add_calls(app, calls)

    async def health(self) -> schemas.Health:
        """Whether the gallery can be read and written, or else status 503. Needs no token."""
        # It has a thread of its own, so that it does not wait behind the photos.
        await asyncio.to_thread(self._gallery.refresh)
        await asyncio.to_thread(throttle.require_counting, self._database)
        return schemas.Health(status="ok")

    async def verify(self, request: Request, faces: _Faces = False, typed: _Typed = False) -> Json:
        """Do this photo or these frames show the named person? A rejection is a 200.

        Only an owner gets more than `accepted` and `live`, or is told that a name is unknown. A
        door's or a kiosk's token must send a `challenge`.
        """
        form = await read_form(request)
        started = time.monotonic()
        answer = await self._workers.run(self._verify, request, form, faces, typed)
        if not request.auth.is_owner and not answer["accepted"]:
            elapsed = time.monotonic() - started
            await asyncio.sleep(_REJECTION_STEP - elapsed % _REJECTION_STEP)
        return answer

    async def enroll(
        self,
        request: Request,
        faces: _Faces = False,
        force: _Force = False,
        frames: _Frames = False,
    ) -> Json:
        """Add a person, or more photos of one. If any photo is refused, none is added."""
        form = await read_form(request)
        return await self._workers.run(self._enroll, form, faces, force, frames)

    async def identify(self, request: Request, top: _Top = 5, faces: _Faces = False) -> Json:
        """Name each face in a photo, or the subject of several frames, or say that it is unknown.

        A kiosk's token must send a `challenge`. It gets the `name` of whoever is in front, and
        `live`.
        """
        form = await read_form(request)
        return await self._workers.run(self._identify, request, form, top, faces)

    def challenge(self, request: Request, asking: schemas.Asking | None = None) -> Json:
        """Moves of the head to ask for.

        Either let `progress` lead the person, or film them while you show the `prompts` by the
        clock. Then send the frames with the id to `verify` or `identify`, once.
        """
        require_landmarks(self._gallery.refresh())
        name = person_name(asking.name) if asking and asking.name is not None else None
        identifier, challenge = challenges.issue(self._database, _terminal(request), name)
        prompts = [{"text": text, "seconds": seconds} for text, seconds in challenge.prompts]
        life = challenges.LIFE_SECONDS
        return {"id": identifier, "steps": challenge.steps, "prompts": prompts, "expires_in": life}

    async def progress(self, request: Request) -> Json:
        """Send a challenge's next frame as `image`, and learn what to show the person.

        Each answer has a new `id`, and lists the frames to `keep`. Send the first of them as `rest`
        with the next frame. Once it `is_over` with no `failure`, send them all for the verdict.
        """
        form = await read_form(request)
        return await self._workers.run(self._advance, request, form)

    def people(self) -> Json:
        """Everyone who is enrolled, in natural order."""
        return {"people": [person.to_dict() for person in self._gallery.people()]}

    def photos(self, person: schemas.Named) -> Json:
        """A person's photos, the oldest first. It is a POST so that the name reaches no log."""
        return {"photos": self._gallery.photos(person.name)}

    def rename(self, renaming: schemas.Renaming) -> Json:
        """Give a person a name that nobody has."""
        self._gallery.rename(renaming.name, renaming.new_name)
        return {"name": person_name(renaming.new_name)}

    def remove(self, removal: schemas.Removal) -> Json:
        """Erase a person, or one of their photos. With their last photo, the person goes too."""
        removed = self._gallery.remove(removal.name, photo=removal.photo)
        return {"name": person_name(removal.name), "removed": removed, "note": removed.note}

    def session(self, request: Request) -> schemas.Session:
        """What this token may do, and what kind of image the model takes."""
        model = self._gallery.refresh()
        return schemas.Session(
            role=request.auth.start_up_role or request.auth.role,
            crops=model.finder.mode == "none",
            crop_size=model.finder.crop_size,
            challenges=can_challenge(model),
        )

    def samples(self) -> Json:
        """Photos to try. Only the demo has any."""
        return {"samples": self._samples}

    def _advance(self, request: Request, form: Form) -> Json:
        model = self._gallery.refresh()
        require_landmarks(model)
        identifier = form.one("challenge").data.decode(errors="replace")
        frame, rest = form.one("image"), form.optional("rest")
        with self._workers.room_for([frame, rest] if rest else [frame]):
            progress, following, keep = challenges.advance(
                self._database, _terminal(request), identifier, model.finder, frame, rest
            )
        if progress.failure:
            self._tell(request, "rejected", None, live=False)
        return vars(progress) | {"id": following, "keep": keep}

    def _verify(self, request: Request, form: Form, faces: bool, typed: bool) -> Json:
        name, frames = form.name(), form.frames()
        challenge = self._redeemed(request, form, frames)
        if typed and len(spellings := self._gallery.spelled_like(name)) == 1:
            (name,) = spellings
        try:
            # The gallery looks the name up last, so a refused photo says nothing about the name.
            with self._workers.room_for(frames, videos=request.auth.is_owner):
                answer = self._gallery.verify(name, frames, challenge=challenge)
        except UnknownPersonError as error:
            self._settle(request, name, challenge, passed=False)
            self._tell(request, "rejected", None, error.live)
            if request.auth.is_owner:
                raise
            return {"accepted": False, "live": error.live}
        self._settle(request, name, challenge, passed=answer.accepted)
        self._tell(request, "accepted" if answer else "rejected", name, answer.live)
        if not request.auth.is_owner:
            return {"accepted": answer.accepted, "live": answer.live}
        return _with_face(answer, faces)

    def _redeemed(self, request: Request, form: Form, frames: list[Upload]) -> Challenge | None:
        """The challenge that the frames answer. A door gets no verdict without one."""
        if (identifier := form.challenge()) is not None:
            return challenges.redeem(self._database, identifier, frames)
        if request.auth.needs_challenge:
            raise Refusal(403, "needs_challenge", _NEEDS_CHALLENGE)
        return None

    def _settle(
        self, request: Request, name: str | None, challenge: Challenge | None, *, passed: bool
    ) -> None:
        if challenge:
            challenges.settle(self._database, _terminal(request), challenge, passed=passed)
        # Whoever makes no move is turned away whatever their face, and a door is told no score. So
        # that is no guess at anybody's face, and it holds nobody up.
        is_guess = not challenge or challenge.moves_seen or request.auth.is_owner
        failed = bool(is_guess) and not passed
        throttle.settle(self._database, name, _terminal(request), failed=failed)

    def _tell(self, request: Request, kind: Kind, name: str | None, live: bool | None) -> None:
        """Make a verdict known. One that the history cannot take is not given."""
        event = Event(kind, name, datetime.now(UTC), request.auth.name, live)
        self._gallery.history.record(event)
        for listener in self._listeners:
            listener(event)

    def _enroll(self, form: Form, faces: bool, force: bool, as_frames: bool) -> Json:
        name, images = form.name(), form.frames() if as_frames else form.photos()
        with self._workers.room_for(images, videos=not as_frames):
            done = self._gallery.enroll(name, Video(images) if as_frames else images, force=force)
        shown = {"faces": [_png(face) for face in done.faces]} if faces else {}
        return done.to_dict() | shown | {"name": name}

    def _identify(self, request: Request, form: Form, top: int, faces: bool) -> Json:
        frames = form.frames()
        challenge, is_kiosk = self._redeemed(request, form, frames), request.auth.role == "kiosk"
        with self._workers.room_for(frames, videos=not is_kiosk):
            source: Any
            if is_file := is_video(frames[0]):
                source = Video(frames[0])
                _, picture = next(source.frames(1, _PREVIEW_SIDE))
            else:
                source = [picture := decode(frames[0]), *frames[1:]]
            # As a video, even one photo has one subject, so a crowd in it is not many tries.
            source = Video(source) if is_kiosk else source
            found = self._gallery.identify(source, top=top, challenge=challenge)
        if is_kiosk:
            self._settle(request, None, challenge, passed=bool(found[0]))
            self._tell(
                request, "accepted" if found[0] else "rejected", found[0].name, found[0].live
            )
            return {"name": found[0].name, "live": found[0].live}
        if challenge:
            passed = bool(found[0].live)
            challenges.settle(self._database, _terminal(request), challenge, passed=passed)
        results = [_with_face(match, faces) for match in found]
        # The photo is sent back because browsers cannot show every format that the service reads.
        shown = {"photo": _png(picture.pixels)} if faces and not is_file else {}
        return {"size": picture.size, "results": results} | shown


def _terminal(request: Request) -> str:
    """A terminal is an address with a token."""
    return f"{request.auth.name} {request.client.host if request.client else None}"


def _with_face(answer: Verification | Identification, is_wanted: bool) -> Json:
    return answer.to_dict() | ({"face": _png(answer.face)} if is_wanted else {})


def _png(pixels: Array) -> str:
    """A preview of the pixels, as a data: URL."""
    image = Image.fromarray(pixels)
    file = io.BytesIO()
    image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
    image.save(file, "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
