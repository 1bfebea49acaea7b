"""The keys of a gallery, arranged so that rewriting one row erases any other.

A database keeps old copies of rows in places that no DELETE reaches. So each row is encrypted with
a key of its own, and is erased by forgetting that key. The rows' keys are kept in blocks. A block
is encrypted too, with a new key whenever it changes, and the blocks' keys are kept in the one row
of the table `state`. Only that row's old copies must really be destroyed, and both kinds of
database can do that for a small table in the same commit as the rest of the change.

To encrypt a gallery is to encrypt that row with the owner's key.
"""

import json
import struct
from collections.abc import Iterable
from typing import Any, Self

from facespace.errors import EncryptionError
from facespace.store import rows
from facespace.store.database import Connection, damaged
from facespace.store.encryption import (
    KEY_BYTES,
    KEY_VARIABLE,
    KeyFile,
    keyed_hash,
    new_key,
    seal,
    unseal,
)

# The state of a gallery that is not encrypted is sealed with this, which only shows damage.
_PUBLIC_KEY = bytes(KEY_BYTES)
_NUMBER_AND_KEY = struct.Struct(f"<q{KEY_BYTES}s")


class Keyring:
    """The state and the blocks, inside one transaction. Changes are written by `save`."""

    def __init__(self, connection: Connection, label: str, key_file: KeyFile | None) -> None:
        """A keyring with nothing on it yet, which is encrypted if there is a `key_file`."""
        self.connection, self.label = connection, label
        self.header: dict[str, Any] = {}  # JSON that is stored with the blocks' keys
        self.must_erase = False  # whether the keys that this change gives up must be destroyed
        self._owners_key = key_file.key if key_file else _PUBLIC_KEY
        self._saved_header: dict[str, Any] = {}
        self._keys: dict[int, bytes] = {}
        self._blocks: dict[int, bytes] = {}
        self._changed: set[int] = set()

    @classmethod
    def read(cls, connection: Connection, label: str, key_file: KeyFile | None) -> Self:
        """The stored keyring. The `key_file` is read only if the gallery is encrypted."""
        stored = connection.state_rows()
        if len(stored) != 1 or len(stored[0]) != 2:
            raise damaged(label, "its keys are lost")
        key_id, sealed = stored[0]
        if not key_id:
            key_file = None
        elif key_file is None:
            raise EncryptionError(f"{label}: is encrypted. Name its key's file in {KEY_VARIABLE}.")
        elif key_id != _key_id(key_file.key):
            # The gallery's key may have been changed, and the new one put in the same file.
            key_file.read()

        keyring = cls(connection, label, key_file)
        content = unseal(keyring._owners_key, sealed)
        if content is None and key_file and key_id != _key_id(key_file.key):
            raise EncryptionError(
                f"{label}: is encrypted with another key than the one in {key_file.label}."
            )
        if content is None:
            raise damaged(label, "its keys have been changed")
        header, _, keys = content.partition(b"\n")
        keyring.header = json.loads(header)
        keyring._saved_header = dict(keyring.header)
        keyring._keys = dict(_NUMBER_AND_KEY.iter_unpack(keys))
        return keyring

    @property
    def is_encrypted(self) -> bool:
        return self._owners_key != _PUBLIC_KEY

    def numbers(self) -> list[int]:
        """The numbers of all the blocks, rising."""
        return sorted(self._keys.keys() | self._changed)

    def blocks(self, numbers: Iterable[int]) -> dict[int, bytes]:
        """The content of each of these blocks. One that was never written is empty."""
        numbers = list(numbers)
        unread = [number for number in numbers if number not in self._blocks]
        stored = [number for number in unread if number in self._keys]
        sealed: dict[int, object] = dict(rows.contents(self.connection, "blocks", stored))
        for number in stored:
            content = unseal(self._keys[number], sealed.pop(number, None))
            if content is None:
                raise damaged(self.label, "a block of its keys is changed or lost")
            self._blocks[number] = content
        return {number: self._blocks.get(number, b"") for number in numbers}

    def set_block(self, number: int, content: bytes) -> None:
        self._blocks[number] = content
        self._changed.add(number)

    def encrypt(self, key_file: KeyFile) -> None:
        """Take another owner's key. Every block gets a new key, so an old state opens none."""
        self._changed.update(self.blocks(self.numbers()))
        self._owners_key, self.must_erase = key_file.key, True

    def save(self) -> None:
        """Write whatever has changed. This comes last in a transaction."""
        if not self._changed and self.header == self._saved_header:
            return
        emptied = {number for number in self._changed if not self._blocks[number]}
        renewed = {number: new_key() for number in sorted(self._changed - emptied)}
        sealed = ((number, seal(key, self._blocks[number])) for number, key in renewed.items())
        rows.delete(self.connection, "blocks", emptied)
        rows.put(self.connection, "blocks", sealed)

        kept = {number: key for number, key in self._keys.items() if number not in emptied}
        keys = b"".join(_NUMBER_AND_KEY.pack(*pair) for pair in (kept | renewed).items())
        state = seal(self._owners_key, json.dumps(self.header).encode() + b"\n" + keys)
        key_id = _key_id(self._owners_key) if self.is_encrypted else b""
        if key_id and [row[0] for row in self.connection.state_rows()] != [key_id]:
            # Timers stand for names, by hashes that were made with another key or with none.
            self.connection.wipe("timers")
        if self.must_erase:
            self.connection.wipe("state")
        else:
            self.connection.run("DELETE FROM facespace_state")
        self.connection.run("INSERT INTO facespace_state VALUES (?, ?)", (key_id, state))


def _key_id(key: bytes) -> bytes:
    """What tells a wrong key from a damaged gallery. It gives nothing of the key away."""
    return keyed_hash(key, "key id").to_bytes(7)
