"""The errors meant for users. Each names its cause, and carries its HTTP status."""

from collections.abc import Iterable
from difflib import get_close_matches

EXIT_REJECTED = 1
EXIT_ERROR = 2
EXIT_INTERRUPTED = 130


class FacespaceError(Exception):
    """Something could not be done or decided. The command line exits with `EXIT_ERROR`."""

    code = "error"
    http_status = 500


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


class UnknownPersonError(FacespaceError):
    """Nobody of this name is enrolled."""

    code = "unknown_person"
    http_status = 404


class NameTakenError(FacespaceError):
    """Somebody of this name is enrolled already."""

    code = "name_taken"
    http_status = 409


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a mistyped `word`: the nearest choice, or else all of them."""
    known = list(choices)
    nearest = get_close_matches(word.lower(), known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(known)}."
