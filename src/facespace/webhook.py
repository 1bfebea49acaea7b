"""Posting events to an address, signed as the Standard Webhooks specification says."""

import base64
import binascii
import hmac
import json
import logging
import os
import queue
import secrets
import threading
import time
from collections import Counter
from datetime import datetime
from http import HTTPStatus
from typing import NamedTuple, Self

import httpx2

from facespace.errors import RequestError
from facespace.events import Event

SECRET_VARIABLE = "FACESPACE_WEBHOOK_SECRET"
# An event that is so many seconds old is not sent any more, so that it opens no door later.
LIFE_SECONDS = 10.0
# A try waits so long for its answer. The pause before the next one doubles each time.
_ANSWER_SECONDS, _FIRST_PAUSE_SECONDS = 3.0, 0.25
# After an error or Ctrl-C, the last events get so long.
_GRACE_SECONDS = 1.0
_MOST_WAITING = 1000
_SECRET_PREFIX = "whsec_"
_WORTH_ANOTHER_TRY = HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS

_log = logging.getLogger("facespace.webhook")


class _Message(NamedTuple):
    headers: dict[str, str]
    body: bytes
    deadline: float  # by `time.monotonic`


class Webhook:
    """Posts events in their order, on a thread of its own, so that no decision waits for it.

    As a context manager, it waits at the end for the events that are still under way.

    Parameters
    ----------
    url
        An http:// or https:// address. A user and password in it are sent as basic authentication.
    secret
        The key of the signatures: "whsec_" and base64, or any other text. By default it is
        FACESPACE_WEBHOOK_SECRET, or else made at random. The one in use is the attribute `secret`.

    Examples
    --------
    >>> with facespace.Webhook("http://127.0.0.1:8123/api/webhook/ID") as hook:  # doctest: +SKIP
    ...     for visit in gallery.watch(facespace.Video(0), on_event=hook.post):
    ...         print(visit.name)
    """

    def __init__(self, url: str, secret: str | None = None) -> None:
        address = _parsed(url)
        made = _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
        self.secret = secret or os.environ.get(SECRET_VARIABLE) or made
        self.counts = Counter(delivered=0, dropped=0)
        self._key = _key_in(self.secret)
        # The password is kept out of the address, which the HTTP client may log.
        self._url = address.copy_with(username=None, password=None)
        self._user = (address.username, address.password) if address.userinfo else None
        self._waiting: queue.Queue[_Message] = queue.Queue(_MOST_WAITING)
        self._sender = threading.Thread(target=self._send_all, daemon=True)
        self._sender.start()

    def post(self, event: Event) -> None:
        """Start to post an `event`, and return at once. A failure is logged."""
        now = time.time()
        happened = event.time.timestamp() if isinstance(event.time, datetime) else now
        body = json.dumps(event.to_dict()).encode()
        # Every try has the same id and the event's own time, so a receiver can refuse a late one.
        identifier, timestamp = f"msg_{secrets.token_hex(16)}", str(int(happened))
        signature = hmac.digest(self._key, f"{identifier}.{timestamp}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": identifier,
            "webhook-timestamp": timestamp,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        deadline = time.monotonic() + LIFE_SECONDS - max(0, now - happened)
        try:
            self._waiting.put_nowait(_Message(headers, body, deadline))
        except queue.Full, queue.ShutDown:
            self._drop("it takes no more just now")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *exception: object) -> None:
        self._waiting.shutdown()
        self._sender.join(_GRACE_SECONDS if kind else LIFE_SECONDS + _ANSWER_SECONDS)

    def _send_all(self) -> None:
        # Names go to the given address alone: through no proxy, and after no redirection.
        with httpx2.Client(auth=self._user, trust_env=False, follow_redirects=False) as client:
            while True:
                try:
                    message = self._waiting.get()
                except queue.ShutDown:
                    return
                if cause := self._failure_of(client, message):
                    self._drop(cause)
                else:
                    self.counts["delivered"] += 1

    def _failure_of(self, client: httpx2.Client, message: _Message) -> str | None:
        """Try until the message is taken or is too old. None means that it was taken."""
        cause, pause = "the event was too old before its turn came", _FIRST_PAUSE_SECONDS
        while (left := message.deadline - time.monotonic()) > 0:
            try:
                # The answer's body is never read, since it might have no end.
                with client.stream(
                    "POST",
                    self._url,
                    content=message.body,
                    headers=message.headers,
                    timeout=min(left, _ANSWER_SECONDS),
                ) as response:
                    if response.is_success:
                        return None
                    cause = f"it answers with status {response.status_code}"
                    if not (response.is_server_error or response.status_code in _WORTH_ANOTHER_TRY):
                        break
            except (httpx2.HTTPError, UnicodeError) as error:
                cause = f"it gives no answer ({error})"
            if time.monotonic() + pause >= message.deadline:
                break
            time.sleep(pause)
            pause *= 2
        return cause

    def _drop(self, cause: str) -> None:
        self.counts["dropped"] += 1
        # The path is left out, since it is often the receiver's secret.
        _log.warning("An event was not posted to the webhook at %s: %s.", self._url.host, cause)


def _parsed(url: str) -> httpx2.URL:
    try:
        address = httpx2.URL(url)
    except httpx2.InvalidURL:
        address = httpx2.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise RequestError(
            "A webhook's address starts with http:// or https://. In a password, write the signs "
            "# / ? as %23 %2F %3F."
        )
    return address


def _key_in(secret: str) -> bytes:
    if not secret.startswith(_SECRET_PREFIX):
        return os.fsencode(secret)
    try:
        key = base64.b64decode(os.fsencode(secret.removeprefix(_SECRET_PREFIX)), validate=True)
    except binascii.Error:
        key = b""
    if not key:
        raise RequestError(f"After {_SECRET_PREFIX}, a webhook's secret must be base64.")
    return key
