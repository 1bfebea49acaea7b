"""Connecting to PostgreSQL: its address, and a connection that gives up on a silent server."""

import os
import re
import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any, Self

import psycopg
from psycopg.conninfo import conninfo_to_dict, timeout_from_conninfo

from facespace.errors import RequestError
from facespace.files import is_connection_string

# The address may set any of these otherwise.
_DEFAULTS = {
    "fallback_application_name": "facespace",
    # These find out that an idle connection's server has vanished.
    "keepalives_idle": "5",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
    # A standby may lag, and so still hold somebody who has been removed.
    "target_session_attrs": "read-write",
}
_TIMEOUT_SECONDS = "5"
# An @ may end the user and password, or be in the query. Any other is part of a raw password.
_AFTER_SCHEME = re.compile(r"([^@/]*@)?[^@?]*(\?.*)?", re.DOTALL)


class SilenceError(psycopg.OperationalError):
    """The server holds the connection open, but does not answer."""


class Client(psycopg.Connection[tuple[Any, ...]]):
    """A connection that keeps nothing on the server between transactions, as a pooler requires."""

    # A server that is stopped still acknowledges packets, so only a limit of our own notices it.
    silence_seconds: float
    schema: str | None  # the first of the search path that exists

    @classmethod
    def to(cls, options: dict[str, Any]) -> Self:
        client = cls.connect(autocommit=True, prepare_threshold=None, **options)
        try:
            client.silence_seconds = timeout_from_conninfo(options)
            ((client.schema,),) = client.execute("SELECT current_schema()").fetchall()
        except BaseException:
            client.close()
            raise
        return client

    def wait[T](self, gen: Generator[Any, Any, T], *arguments: Any, **options: Any) -> T:
        """psycopg does all its waiting for the server through this method."""
        return super().wait(self._unless_silent(gen), *arguments, **options)

    def _unless_silent[T](self, exchange: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        last_heard = time.monotonic()
        try:
            awaited = next(exchange)
            while True:
                # psycopg wakes this several times a second, and says whether the socket is ready.
                ready = yield awaited
                if ready:
                    last_heard = time.monotonic()
                elif time.monotonic() - last_heard > self.silence_seconds:
                    self.close()
                    raise SilenceError(f"no answer for {self.silence_seconds:g} seconds")
                awaited = exchange.send(ready)
        except StopIteration as end:
            return end.value


def connection_options(address: str) -> dict[str, Any]:
    """libpq's options for an address, with our defaults."""
    timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or _TIMEOUT_SECONDS}
    return _DEFAULTS | timeout | _parsed(address) | {"client_encoding": "utf8"}


def _parsed(address: str) -> dict[str, Any]:
    """libpq's complaints quote the address, and it takes part of a raw password for the host."""
    is_well_formed = True
    if not is_connection_string(address):
        scheme, _, rest = address.partition("://")
        address, is_well_formed = f"{scheme.lower()}://{rest}", bool(_AFTER_SCHEME.fullmatch(rest))
    with suppress(psycopg.Error, UnicodeError):
        options = conninfo_to_dict(address)
        if is_well_formed and re.fullmatch(r"[\d,]*", str(options.get("port", ""))):
            return options
    raise RequestError(
        "The gallery's address is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE. "
        "Write any @, /, ? or % in a password as %40, %2F, %3F or %25, or set PGPASSWORD."
    )
