"""From a gallery's path or address to its database."""

import os
from importlib.util import find_spec
from pathlib import Path

from facespace.errors import RequestError
from facespace.files import is_address, is_connection_string
from facespace.store.database import Database
from facespace.store.encryption import KeyFile
lazy from facespace.store.postgres import Postgres
lazy from facespace.store.sqlite_file import SqliteFile

Location = str | os.PathLike[str]


def database_at(location: Location, key_file: KeyFile | None = None) -> Database:
    """The database at a path or an address, and the key that opens it. Nothing is read yet."""
    text = os.fspath(location)
    if not is_address(text):
        return SqliteFile(Path(text), key_file)
    is_url = text.lower().startswith(("postgresql://", "postgres://"))
    if not (is_url or is_connection_string(text)):
        raise RequestError(
            f"{text}: a gallery is a file, or an address that starts with postgresql://. "
            "Give an address as text, and not as a Path."
        )
    if not find_spec("psycopg"):
        raise RequestError('PostgreSQL needs the extra "postgres": pip install ".[postgres]".')
    return Postgres(text, key_file)
