"""Multipart forms, read in memory. Starlette's reader would write large photos to the disk."""

import logging
from dataclasses import dataclass, field

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from facespace import limits
from facespace.errors import LimitError, RequestError
from facespace.images import Upload
from facespace.names import person_name
from facespace.service.refusals import Refusal

# The parser's warnings quote the bytes that it stumbled on.
_UNHEARD = logging.Logger(__name__, logging.CRITICAL)
_LONGEST_FILE_NAME = 100


@dataclass
class _Part:
    headers: bytearray = field(default_factory=bytearray)
    pieces: list[bytes] = field(default_factory=list)

    def disposition(self) -> dict[bytes, bytes]:
        for line in bytes(self.headers).split(b"\r\n"):
            if line.lower().startswith(b"content-disposition"):
                return parse_options_header(line[len(b"content-disposition") :])[1]
        return {}


class Form:
    """A form's fields. Each is read as the call expects it, whatever type its sender declared."""

    def __init__(self, content_type: str, body: bytes) -> None:
        kind, options = parse_options_header(content_type)
        if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
            message = "Send a multipart/form-data body, as curl -F image=@photo.jpg does."
            raise Refusal(415, "not_a_form", message)
        self._fields: dict[bytes, list[Upload]] = {}
        try:
            for part in _parts(options[b"boundary"], body):
                about = part.disposition()
                label = about.get(b"filename", b"").decode(errors="replace")[-_LONGEST_FILE_NAME:]
                content = Upload(b"".join(part.pieces), label or "The photo")
                self._fields.setdefault(about.get(b"name", b""), []).append(content)
        except FormParserError as error:
            raise RequestError("The multipart form is malformed or cut short.") from error

    def name(self) -> str:
        try:
            return person_name(self._one("name").data.decode())
        except UnicodeDecodeError as error:
            raise RequestError("The name is not UTF-8 text.") from error

    def image(self) -> Upload:
        return self._one("image")

    def images(self) -> list[Upload]:
        return self._all("image")

    def _all(self, key: str) -> list[Upload]:
        if key.encode() not in self._fields:
            raise RequestError(f"The form has no field {key!r}.")
        return self._fields[key.encode()]

    def _one(self, key: str) -> Upload:
        first, *others = self._all(key)
        if others:
            raise RequestError(f"The form has {1 + len(others)} fields {key!r}; give one.")
        return first


def _parts(boundary: bytes, body: bytes) -> list[_Part]:
    parts: list[_Part] = []
    ended = []

    def begin() -> None:
        if len(parts) > limits.MAX_UPLOAD_PHOTOS:  # one part is the name
            raise LimitError(f"Send at most {limits.MAX_UPLOAD_PHOTOS} photos at a time.")
        parts.append(_Part())

    def header(data: bytes, start: int, end: int) -> None:
        parts[-1].headers += data[start:end]

    parser = MultipartParser(
        boundary,
        {
            "on_part_begin": begin,
            "on_header_field": header,
            "on_header_value": header,
            "on_header_end": lambda: parts[-1].headers.extend(b"\r\n"),
            "on_part_data": lambda data, start, end: parts[-1].pieces.append(data[start:end]),
            "on_end": lambda: ended.append(True),
        },
    )
    parser.logger = _UNHEARD
    parser.write(body)
    if not ended:
        raise FormParserError("no closing boundary")
    return parts
