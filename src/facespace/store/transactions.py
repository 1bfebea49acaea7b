"""The transactions that give a gallery's `Records`: unlocked, upgraded if need be, and saved."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from facespace.errors import DamagedError, EncryptionError
from facespace.store import rows
from facespace.store.database import FORMAT, SEALED_TABLES, Connection, Database
from facespace.store.encryption import KEY_VARIABLE, KeyFile
from facespace.store.format_2 import ClearTables
from facespace.store.keyring import Keyring
from facespace.store.records import Records
from facespace.store.tables import SealedTables
from facespace.store.token_rows import read_tokens
from facespace.store.upgrade import discard, upgrade


class Names(NamedTuple):
    """Who is in a gallery, and the name of each of its tokens by that token's hash."""

    people: set[str]
    tokens: dict[str, str]


@contextmanager
def open_records(
    database: Database, *, write: bool = False, may_be_clear: bool = False
) -> Iterator[Records]:
    """One transaction. A writer's upgrades an earlier format, and a reader's leaves it as it is.

    Where there is a key, a gallery that is not encrypted is refused unless it `may_be_clear`.
    Anybody who can write the file could have made such a one, with their own face in it.
    """
    with database.transaction(write=write) as connection:
        records = _read(connection, database.label, database.key_file)
        if database.key_file and not (records.tables.is_encrypted or may_be_clear):
            raise EncryptionError(
                f"{database.label}: is not encrypted, though a key is named. Encrypt it with "
                f"`facespace encrypt`, or unset {KEY_VARIABLE}."
            )
        if write and connection.format < FORMAT:
            records = upgrade(Keyring(connection, database.label, None))
        yield records
        if write:
            records.sealed.keyring.save()


@contextmanager
def rebuilding(database: Database, *, replace: bool) -> Iterator[tuple[Records, Names | None]]:
    """A transaction that gives a gallery new content. Its users see the old one, or the new.

    It gives empty records, and the names in the gallery that they replace, if those can be read.
    """
    label, key_file = database.label, database.key_file
    names = None
    if replace and database.exists():
        # A gallery that is too damaged to be changed in place may still say who is in it.
        with suppress(DamagedError, EncryptionError), database.transaction() as connection:
            names = names_in(_read(connection, label, key_file))
    with database.rebuilding(replace=replace) as connection:
        keyring = Keyring(connection, label, key_file)
        with suppress(DamagedError, EncryptionError):
            names = names_in(_read(connection, label, key_file))
        if connection.format < FORMAT:
            discard(connection)
        for table in "blocks", *SEALED_TABLES:
            rows.clear(connection, table)
        keyring.must_erase = True
        yield Records(connection, SealedTables(keyring)), names
        keyring.save()


def encrypt(database: Database, new: KeyFile) -> bool:
    """Encrypt a gallery with a key, which is made if need be. False if it has that key already."""
    with database.transaction(write=True) as connection:
        with suppress(EncryptionError):
            if _read(connection, database.label, new).tables.is_encrypted:
                return False
        records = _read(connection, database.label, database.key_file)
        if connection.format < FORMAT:
            records = upgrade(Keyring(connection, database.label, None))
        # The key is safe on disk before anything depends on it.
        new.create_if_missing()
        records.sealed.keyring.encrypt(new)
        records.sealed.keyring.save()
    return True


def names_in(records: Records) -> Names:
    tokens = {token.sha256: token.name for token in read_tokens(records.tables).values()}
    return Names({person.name for person in records.everyone()}, tokens)


def _read(connection: Connection, label: str, key_file: KeyFile | None) -> Records:
    if connection.format < FORMAT:
        return Records(connection, ClearTables(connection, label))
    return Records(connection, SealedTables(Keyring.read(connection, label, key_file)))
