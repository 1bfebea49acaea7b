"""The rows of named tokens. A token itself is never stored, only its hash."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from facespace.store.tables import SealedTables, Tables


class TokenRow(NamedTuple):
    """Times are whole seconds since 1970."""

    name: str
    role: str
    sha256: str
    added: int
    last_used: int | None = None


def read_tokens(tables: Tables) -> dict[int, TokenRow]:
    """Every token by its id, the oldest first."""
    contents = tables.get("tokens", tables.ids("tokens").tolist())
    return {row: TokenRow(**json.loads(content)) for row, content in contents.items()}


def put_tokens(tables: SealedTables, tokens: Mapping[int, TokenRow]) -> None:
    """Store each token under its id."""
    contents = {row: json.dumps(token._asdict()).encode() for row, token in tokens.items()}
    tables.put("tokens", contents)
