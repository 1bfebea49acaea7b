"""The checks that every request passes. Its body is read only after host, origin and token."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from facespace import limits
from facespace.errors import LimitError
from facespace.service.access import Caller, Hosts
from facespace.service.monitoring import Monitor
from facespace.service.refusals import Refusal, error_response

_HEADERS = (
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
        b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        b"require-trusted-types-for 'script'",
    ),
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
)


class Guard:
    """ASGI middleware. Calls under /v1 find their `Caller` in `scope["auth"]`."""

    def __init__(
        self,
        app: ASGIApp,
        *,
        authenticate: Callable[[bytes], Awaitable[Caller]],
        hosts: Hosts,
        monitor: Monitor,
    ) -> None:
        self._app, self._authenticate, self._hosts = app, authenticate, hosts
        self._monitor = monitor
        self._held = 0  # the bytes of all the bodies now in memory

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.monotonic()

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
                self._monitor.count_request(scope, message["status"], time.monotonic() - started)
            await send(message)

        try:
            await self._admit(scope, receive, send_guarded)
        except ClientDisconnect:
            pass
        except Exception as error:
            await error_response(error)(scope, receive, send_guarded)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        origin = headers[b"origin"].decode("latin-1") if b"origin" in headers else None
        self._hosts.check(headers.get(b"host", b"").decode("latin-1"), origin)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if not path.startswith(("/v1", "/metrics")):
            return await self._app(scope, receive, send)
        authorization = headers.get(b"authorization", b"")
        scope["auth"] = await self._authenticate(authorization)
        scope["auth"].require_access(path)
        _check_size(int(headers.get(b"content-length", 0)))
        await self._with_whole_body(scope, receive, send, authorization)

    async def _with_whole_body(
        self, scope: Scope, receive: Receive, send: Send, authorization: bytes
    ) -> None:
        """Read the whole body within the limits, and then pass the request on.

        Bytes are counted as they arrive, since a chunked body states no length.
        """
        chunks: list[bytes] = []
        size, more = 0, True
        deadline = asyncio.get_running_loop().time() + limits.MAX_UPLOAD_SECONDS

        async def replay() -> Message:
            if not chunks:
                return await receive()
            body = b"".join(chunks)
            chunks.clear()
            return {"type": "http.request", "body": body}

        try:
            while more:
                message = await _next_part(receive, deadline)
                chunks.append(message.get("body", b""))
                more = message.get("more_body", False)
                size += len(chunks[-1])
                self._held += len(chunks[-1])
                _check_size(size)
                if self._held > limits.MAX_HELD_BYTES:
                    text = "Too many uploads are under way. Try again in a moment."
                    raise Refusal(503, "busy", text, {"Retry-After": "1"})
            if size:
                # An upload may take minutes, and its token may have been revoked meanwhile.
                await self._authenticate(authorization)
            await self._app(scope, replay, send)
        finally:
            self._held -= size
            chunks.clear()


async def _next_part(receive: Receive, deadline: float) -> Message:
    try:
        async with asyncio.timeout_at(deadline):
            message = await receive()
    except TimeoutError as error:
        text = f"The upload took more than {limits.MAX_UPLOAD_SECONDS} seconds."
        raise Refusal(408, "too_slow", text) from error
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return message


def _check_size(size: int) -> None:
    if size > limits.MAX_UPLOAD_BYTES:
        raise LimitError(
            f"The upload is past the limit of {limits.MAX_UPLOAD_BYTES / 1e6:g} MB. "
            "Send smaller photos, or fewer at a time."
        )
