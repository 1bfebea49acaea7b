"""Turning any failure into an HTTP response, always with the same shape of JSON."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from facespace.errors import FacespaceError, RequestError

_log = logging.getLogger("facespace.service")


class Refusal(FacespaceError):
    """A refusal that only HTTP has, such as a missing token."""

    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.http_status, self.code, self.headers = status, code, headers


def error_response(error: Exception) -> Response:
    refusal = _as_refusal(error)
    # The traceback's frames hold the photo, and a reference cycle could keep it in memory.
    error.__traceback__ = None
    # A message may quote the request's JSON, which can hold lone surrogates that UTF-8 cannot.
    message = str(refusal).encode(errors="replace").decode()
    content = {"error": {"code": refusal.code, "message": message}}
    return JSONResponse(content, refusal.http_status, refusal.headers)


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case FacespaceError() if error.http_status < HTTPStatus.INTERNAL_SERVER_ERROR:
            return Refusal(error.http_status, error.code, str(error))
        case FacespaceError():  # the message may name the server's files, so it is only logged
            _log.error("%s", error)
            message = (
                "The service cannot use its gallery, detector or network. Its log has the cause."
            )
            return Refusal(error.http_status, error.code, message)
        case RequestValidationError():
            first = error.errors()[0]
            place = " ".join(part[:50] for part in first["loc"] if isinstance(part, str))
            return _as_refusal(RequestError(f"{place}: {first['msg']}."))
        case HTTPException(status_code=HTTPStatus.BAD_REQUEST):
            return _as_refusal(RequestError("The body is not JSON."))
        case HTTPException():
            status = HTTPStatus(error.status_code)
            message = f"{status.phrase}. /openapi.json lists the calls."
            return Refusal(status, status.name.lower(), message, error.headers)
    _log.error("A request failed.", exc_info=error)
    return Refusal(500, "internal", "The service failed. Its log has the cause.")
