"""The input of a call: a multipart form is read in memory, and unknown fields are refused."""

import io
import logging
from collections import defaultdict
from collections.abc import Collection, Iterable

from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from facespace import limits
from facespace.errors import LimitError, RequestError, suggest
from facespace.images import Upload
from facespace.names import person_name
from facespace.service.refusals import Refusal
from facespace.service.workers import pixel_count

_LONGEST_QUOTE = 100  # of a file's or a field's name, in a message
_MALFORMED = "The multipart form is malformed or cut short."


class Form:
    """A form's fields. Each is read as the call expects it, whatever type its sender declared."""

    def __init__(self, fields: dict[str, list[Upload]]) -> None:
        self._fields = fields

    def name(self) -> str:
        try:
            return person_name(self.one("name").data.decode())
        except UnicodeDecodeError as error:
            raise RequestError("The name is not UTF-8 text.") from error

    def challenge(self) -> str | None:
        given = self.optional("challenge")
        return given.data.decode(errors="replace") if given else None

    def optional(self, key: str) -> Upload | None:
        return self.one(key) if key in self._fields else None

    def photos(self) -> list[Upload]:
        photos = self._all("image")
        if len(photos) > limits.MAX_UPLOAD_PHOTOS:
            raise LimitError(f"Send at most {limits.MAX_UPLOAD_PHOTOS} photos at a time.")
        return photos

    def frames(self) -> list[Upload]:
        """One photo, or the frames of a video. Together they may be as large as one photo."""
        frames = self._all("image")
        is_large = len(frames) > 1 and sum(map(pixel_count, frames)) > limits.MAX_PIXELS
        if is_large or len(frames) > limits.MAX_UPLOAD_FRAMES:
            raise _too_many_frames()
        return frames

    def _all(self, key: str) -> list[Upload]:
        if key not in self._fields:
            raise RequestError(f"The form has no field {key!r}.")
        return self._fields[key]

    def one(self, key: str) -> Upload:
        values = self._all(key)
        if len(values) > 1:
            raise RequestError(f"The form has {len(values)} fields {key!r}; give one.")
        return values[0]


async def refuse_unknown_input(request: Request) -> None:
    """Refuse query parameters that the call lacks, and a body if it takes none."""
    route = request.scope["route"]
    known = [parameter.alias for parameter in route.dependant.query_params]
    _refuse_unknown("query parameter", request.query_params, known)
    takes_body = route.body_field or "requestBody" in route.openapi_extra
    if not takes_body and b"".join((await request.body()).split()) not in (b"", b"{}"):
        raise RequestError("This call takes no fields.")


async def read_form(request: Request) -> Form:
    """Parse the request's body, whose size the guard has already checked."""
    media_type, options = parse_options_header(request.headers.get("content-type"))
    if media_type.lower() != b"multipart/form-data" or not options.get(b"boundary"):
        message = "Send a multipart/form-data body, as curl -F image=@photo.jpg does."
        raise Refusal(415, "not_a_form", message)
    parser = _Parser(request.headers, request.stream(), max_part_size=limits.MAX_UPLOAD_BYTES)
    parser.spool_max_size = limits.MAX_UPLOAD_BYTES  # only a larger file would go to the disk
    try:
        parts = await parser.parse()
    except MultiPartException as error:
        raise RequestError(_MALFORMED) from error

    fields = defaultdict(list)
    for key, part in parts.multi_items():
        assert isinstance(part, UploadFile)
        label = (part.filename or "The photo")[-_LONGEST_QUOTE:]
        with part.file as file:
            fields[key].append(Upload(file.read(), label))
    described = request.scope["route"].openapi_extra["requestBody"]["content"]
    _refuse_unknown("field", fields, described["multipart/form-data"]["schema"]["properties"])
    return Form(fields)


def silence_parser() -> None:
    """Keep uploads out of the log: the parser's warnings quote the bytes that it stumbled on."""
    logging.getLogger("python_multipart.multipart").setLevel(logging.CRITICAL)


def _refuse_unknown(kind: str, given: Iterable[str], known: Collection[str]) -> None:
    """An ignored setting, such as a misspelt challenge, would pass for one that was obeyed."""
    for key in given:
        if key not in known:
            advice = suggest(key[:_LONGEST_QUOTE], known) if known else "It has none."
            raise RequestError(f"This call has no {kind} {key[:_LONGEST_QUOTE]!r}. {advice}")


def _too_many_frames() -> LimitError:
    return LimitError(
        f"Send at most {limits.MAX_UPLOAD_FRAMES} frames, of {limits.MAX_PIXELS / 1e6:g} "
        f"megapixels in all, or {limits.MAX_UPLOAD_PHOTOS} photos to enroll."
    )


class _Parser(MultiPartParser):
    """Starlette's parser, which also counts the photos and notes the closing boundary."""

    _has_ended = False

    async def parse(self) -> FormData:
        parts = await super().parse()
        if not self._has_ended:
            for file in self._files_to_close_on_error:
                file.close()
            raise MultiPartException("The form is cut short.")
        return parts

    def on_part_begin(self) -> None:
        if len(self.items) > limits.MAX_UPLOAD_FRAMES + 1:  # there is a name and a challenge too
            raise _too_many_frames()
        super().on_part_begin()

    def on_part_end(self) -> None:
        part = self._current_part
        if part.file is None:
            # Starlette would decode a part without a file name as text, but it may be a photo.
            self.items.append((part.field_name, UploadFile(io.BytesIO(part.data))))
        else:
            super().on_part_end()

    def on_end(self) -> None:
        self._has_ended = True
