"""Named tokens, by which every service of a gallery knows its doors and programs."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import cast

from facespace import limits
from facespace.errors import (
    LimitError,
    NameTakenError,
    RequestError,
    StorageError,
    UnknownTokenError,
    suggest,
)
from facespace.gallery.cache import Cache
from facespace.names import door_name, folded, natural_key
from facespace.roles import ROLES, Role
from facespace.store.records import Records
from facespace.store.token_rows import TokenRow, put_tokens, read_tokens
from facespace.times import iso, moment

_PREFIX, _RANDOM_BYTES = "fs_", 32
_SHAPE = re.compile(rf"{_PREFIX}[\w-]{{43}}", re.ASCII)
# A token's use is noted at most once in so many seconds, since that takes a write.
_USE_SECONDS = 60


@dataclass(frozen=True)
class Token:
    """What is known of a token. `last_used` is right to a minute, and None if it never was."""

    name: str
    role: Role
    added: datetime
    last_used: datetime | None

    def to_dict(self) -> dict[str, object]:
        return vars(self) | {"added": iso(self.added), "last_used": iso(self.last_used)}


class Tokens:
    """A gallery's named tokens, as `Gallery.tokens`."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def add(self, name: str, role: str) -> str:
        """Make a token, and return it. The gallery keeps only its hash, so it is given only once.

        Parameters
        ----------
        name
            What events and the history call this door or program. No other token may have it.
        role
            "owner" may do everything. "door" verifies a name and "kiosk" finds it, and both need
            a passed challenge. "program" verifies still photos.

        Examples
        --------
        >>> gallery.tokens.add("Front door", "kiosk").startswith("fs_")
        True
        """
        name, secret = door_name(name), _PREFIX + secrets.token_urlsafe(_RANDOM_BYTES)
        if role not in ROLES:
            raise RequestError(f"There is no role {role!r}. {suggest(str(role), ROLES)}")
        with self._cache.transaction(write=True) as records:
            stored = read_tokens(records.tables)
            for other in stored.values():
                if folded(other.name) == folded(name):
                    raise NameTakenError(f"There is a token called {other.name!r} already.")
            if len(stored) >= limits.MAX_TOKENS:
                raise LimitError(f"A gallery has at most {limits.MAX_TOKENS:,} tokens. Revoke one.")
            new = TokenRow(name, role, _hash(secret), int(records.connection.now()))
            put_tokens(records.sealed, {max(stored, default=0) + 1: new})
        return secret

    def list(self) -> Sequence[Token]:
        """Every token in natural order, each with `name`, `role`, `added` and `last_used`.

        Examples
        --------
        >>> _ = gallery.tokens.add("Front door", "kiosk")
        >>> [(token.name, token.role, token.last_used) for token in gallery.tokens.list()]
        [('Front door', 'kiosk', None)]
        """
        with self._cache.transaction() as records:
            tokens = map(_token, read_tokens(records.tables).values())
        return sorted(tokens, key=lambda token: natural_key(token.name))

    def revoke(self, name: str) -> None:
        """Erase a token. Every service refuses it from its next call on.

        Parameters
        ----------
        name
            The token's name. Letter case and spacing do not count.

        Examples
        --------
        >>> _ = gallery.tokens.add("Front door", "kiosk")
        >>> gallery.tokens.revoke("Front door")
        >>> gallery.tokens.list()
        []
        """
        name = door_name(name)
        with self._cache.transaction(write=True) as records:
            stored = read_tokens(records.tables)
            named = [row for row, token in stored.items() if folded(token.name) == folded(name)]
            if not named:
                raise UnknownTokenError(f"There is no token called {name!r}.")
            records.sealed.erase("tokens", named)

    def use(self, secret: str) -> Token | None:
        """The token that a caller has shown, if the gallery has it now. Its use is noted."""
        if not _SHAPE.fullmatch(secret):
            return None
        with self._cache.transaction() as records:
            found, now = _matching(records, secret), int(records.connection.now())
        if not found:
            return None
        (token,) = found.values()
        if abs(now - (token.last_used or 0)) >= _USE_SECONDS:
            # An owner must still get in while the gallery cannot be written.
            with suppress(StorageError), self._cache.transaction(write=True) as records:
                # It is looked up again, or the write could bring back one that was just revoked.
                used = dict.fromkeys(_matching(records, secret), token._replace(last_used=now))
                put_tokens(records.sealed, used)
        return _token(token)


def _matching(records: Records, secret: str) -> dict[int, TokenRow]:
    wanted, stored = _hash(secret), read_tokens(records.tables)
    return {row: token for row, token in stored.items() if token.sha256 == wanted}


def _hash(secret: str) -> str:
    """A token has 256 random bits, so a plain hash gives nothing away to guessing or to timing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def _token(row: TokenRow) -> Token:
    last_used = None if row.last_used is None else moment(row.last_used)
    return Token(row.name, cast(Role, row.role), moment(row.added), last_used)
