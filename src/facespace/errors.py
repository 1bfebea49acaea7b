"""The errors meant for users. Each names its cause, and carries its HTTP status."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

EXIT_REJECTED = 1
EXIT_ERROR = 2
EXIT_INTERRUPTED = 130

# An address of any scheme may have a password after the user's name. People type them raw, with
# spaces, slashes and @ in them, so it is taken to run to the last @ that can be the address's own.
_AFTER_USER = re.compile(
    r"""(?<=\w\w) (:[/\\]+ [^:/\s\[]*) :                    # `Path` makes one slash of the two
    (?! \d+ (?:[/,][^@\s?]*)? (?: \?\w+= | \S?\s(?!\S*@) ))  # a port is no password
    ( (?: (?! \s\S*:/ | @[^@\s?]*\?\w+= ) . )*+ @? )        # up to another address, or a query
    """,
    re.VERBOSE,
)
# It may also be a parameter, in a query or in libpq's "host=... password=..." form. A final colon
# or full stop belongs to the sentence.
_IN_QUERY = re.compile(
    r"([?&]\w*(?:password|passwd|pass?|pwd?|token)=)[^&\s]*[^&\s:.]", re.IGNORECASE
)
_AS_KEYWORD = re.compile(
    r"(password\s*=\s*)(?!\*\*\*(?:&|$))(?:'(?:\\.|[^'\\])*'?|(?:\\\s|\S)*[^\s:.])", re.IGNORECASE
)


class FacespaceError(Exception):
    """Something could not be done or decided. The command line exits with `EXIT_ERROR`."""

    code = "error"
    http_status = 500

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


class RequestError(FacespaceError, ValueError):
    """A setting is wrong, or these data cannot meet it."""

    code = "bad_request"
    http_status = 422


class DataError(FacespaceError):
    """A folder, manifest, protocol or score file cannot be used."""

    code = "bad_data"
    http_status = 422


class LimitError(FacespaceError):
    """The input is past one of the limits in `facespace.limits`."""

    code = "too_large"
    http_status = 413


class ImageError(FacespaceError):
    """An image cannot be read."""

    code = "bad_image"
    http_status = 422


class NoFaceError(ImageError):
    """An image was read but gives no usable face: a failure to acquire."""

    code = "no_face"


class CrowdError(NoFaceError):
    """An image shows several faces, and none is clearly the subject."""

    code = "several_faces"


class PoorPhotoError(NoFaceError):
    """A photo shows a face so poorly that enrolling it would let strangers in."""

    code = "poor_photo"


class MismatchError(NoFaceError):
    """A photo matches somebody else, or none of the earlier photos of its own person."""

    code = "mismatch"


class VideoError(ImageError):
    """A video cannot be read, or not to its end."""

    code = "bad_video"


class CameraError(VideoError):
    """A camera cannot be opened, or has stopped."""

    code = "no_camera"


class DetectorError(FacespaceError):
    """The face detector cannot be loaded."""

    code = "no_detector"
    http_status = 503


class NetworkError(FacespaceError):
    """The pretrained face network cannot be loaded."""

    code = "no_network"
    http_status = 503


class StorageError(FacespaceError):
    """A model, gallery or output file cannot be read or written."""

    code = "storage"
    http_status = 503


class DamagedError(StorageError):
    """A gallery is damaged, or is no gallery at all."""


class EncryptionError(StorageError):
    """A gallery's key is missing, unreadable or wrong."""


class UnknownPersonError(FacespaceError):
    """Nobody of this name is enrolled."""

    code = "unknown_person"
    http_status = 404
    live: bool | None = None  # how the claim's challenge went, if it had one


class UnknownPhotoError(FacespaceError):
    """The person has no photo with this id."""

    code = "unknown_photo"
    http_status = 404


class UnknownTokenError(FacespaceError):
    """The gallery has no token of this name."""

    code = "unknown_token"
    http_status = 404


class NameTakenError(FacespaceError):
    """Another person, or another token, has this name already."""

    code = "name_taken"
    http_status = 409


def without_passwords(text: str) -> str:
    """The text with the password taken out of any address in it, a database's or a camera's."""

    def from_last_at(found: re.Match[str]) -> str:
        _, at, host = found[2].rpartition("@")
        return found[1] + at + host if at else found[0]

    text = _AFTER_USER.sub(from_last_at, text)
    return _AS_KEYWORD.sub(r"\1***", _IN_QUERY.sub(r"\1***", text))


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a mistyped `word`: the nearest choice, or else all of them."""
    known = list(choices)
    nearest = get_close_matches(word.lower(), known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(known)}."
