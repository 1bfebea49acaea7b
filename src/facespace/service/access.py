"""Who may call: tokens, host names and origins."""

import asyncio
import os
import re
import secrets
from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from typing import Self

from facespace.errors import RequestError
from facespace.gallery.tokens import Tokens
from facespace.roles import Role
from facespace.service.refusals import Refusal

_OF_A_DOOR = "/v1/verify", "/v1/challenge", "/v1/progress", "/v1/session"
# An owner may make every call.
_OPEN_TO = {
    "door": _OF_A_DOOR,
    "kiosk": (*_OF_A_DOOR, "/v1/identify"),
    "program": (*_OF_A_DOOR, "/metrics"),
}

_VARIABLES = "FACESPACE_TOKEN, FACESPACE_VERIFY_TOKEN and FACESPACE_KIOSK_TOKEN"

_SHORTEST_PUBLIC_TOKEN = 16
_LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})
_AUTHORITY = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[a-z0-9._-]+))(?::[0-9]+)?")


@dataclass(frozen=True)
class Caller:
    """Whose token came with a request. A start-up token is named after its variable."""

    name: str
    role: Role
    start_up_role: str | None = None  # what /v1/session calls a start-up token's role

    @property
    def is_owner(self) -> bool:
        return self.role == "owner"

    @property
    def needs_challenge(self) -> bool:
        return self.role in ("door", "kiosk")

    def require_access(self, path: str) -> None:
        """Raise a 403 unless this caller may make the call at this path."""
        if not self.is_owner and path not in _OPEN_TO[self.role]:
            message = f"This token is a {self.role}'s, and may not make this call."
            raise Refusal(403, "forbidden", message)


@dataclass(frozen=True)
class StartUpTokens:
    """An owner's, a door's and a kiosk's token, which last for as long as one service runs."""

    full: str = field(repr=False)
    verify: str = field(repr=False)
    kiosk: str = field(repr=False)

    def __post_init__(self) -> None:
        tokens = astuple(self)
        if not all(re.fullmatch("[!-~]+", token) for token in tokens):
            raise RequestError(f"{_VARIABLES} must be ASCII, without spaces.")
        if len(set(tokens)) < len(tokens):
            raise RequestError(f"{_VARIABLES} must differ, or a door terminal could do too much.")

    @classmethod
    def choose(cls, full: str | None, verify: str | None, kiosk: str | None) -> Self:
        """Take each token as given, or else from the environment, or else make a random one."""
        return cls(
            full or os.environ.get("FACESPACE_TOKEN") or secrets.token_urlsafe(24),
            verify or os.environ.get("FACESPACE_VERIFY_TOKEN") or secrets.token_urlsafe(24),
            kiosk or os.environ.get("FACESPACE_KIOSK_TOKEN") or secrets.token_urlsafe(24),
        )

    def require_long(self) -> None:
        """Refuse tokens that are too short to face a network."""
        if min(map(len, astuple(self))) < _SHORTEST_PUBLIC_TOKEN:
            raise RequestError(
                f"Beyond this machine, {_VARIABLES} need at least {_SHORTEST_PUBLIC_TOKEN} "
                "characters each. Unset them to have random ones made."
            )

    def caller(self, token: bytes) -> Caller | None:
        """Whose token this is, if it is one of the three."""
        for known, caller in (
            (self.full, Caller("FACESPACE_TOKEN", "owner", "full")),
            (self.verify, Caller("FACESPACE_VERIFY_TOKEN", "door", "verify")),
            (self.kiosk, Caller("FACESPACE_KIOSK_TOKEN", "kiosk", "kiosk")),
        ):
            if secrets.compare_digest(token, known.encode()):
                return caller
        return None


async def authenticate(authorization: bytes, start_up: StartUpTokens, named: Tokens) -> Caller:
    """Whose token is in an Authorization header. Without a valid one, this raises a 401.

    A named token is looked up in the gallery each time, so that revoking it takes effect at once.
    """
    scheme, _, token = authorization.partition(b" ")
    if scheme.lower() == b"bearer":
        if caller := start_up.caller(token.strip()):
            return caller
        if found := await asyncio.to_thread(named.use, token.strip().decode("latin-1")):
            return Caller(found.name, found.role)
    message = "The token is missing, wrong or revoked. Send 'Authorization: Bearer TOKEN'."
    raise Refusal(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})


class Hosts:
    """The host names that the service answers to.

    Checking them stops DNS rebinding, in which another site points its own name at the service.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._named = set()
        for name in names:
            self._named.add(host_of(name))

    def check(self, authority: str, origin: str | None) -> None:
        """`authority` and `origin` are the Host and Origin headers."""
        host = _host(authority)
        if host not in _LOOPBACK and host not in self._named:
            # This goes to an HTTP client, who cannot know how the service was started.
            message = (
                "The service does not answer to this host name. "
                "Add it to `hosts`, or to --allow-host on the command line."
            )
            raise Refusal(403, "wrong_host", message)
        if origin is None:
            return
        scheme, _, site = origin.lower().partition("://")
        # A proxy may drop the port from Host, or put its own name for the service there.
        proxied = scheme == "https" and _host(site) in self._named - _LOOPBACK
        if site != authority.lower() and not proxied:
            raise Refusal(403, "wrong_origin", "Pages of other sites may not call the service.")


def host_of(name: str) -> str:
    """A user's name for the service, without any port or brackets."""
    host = _host(name) or _host(f"[{name}]")  # an IPv6 address may come without brackets
    if not host:
        raise RequestError(f"{name!r} is not a host name, such as door.example.org.")
    return host


def _host(authority: str) -> str | None:
    """The host in "host:port", in lower case and without brackets, or None if it is malformed."""
    found = _AUTHORITY.fullmatch(authority.lower())
    return (found["address"] or found["name"]) if found else None
