"""Tables whose rows each have a key of their own, and the index that finds people by name.

A key is used for one content under one id. So a row that is changed, moved, swapped for its own
earlier version or deleted is noticed when it is read.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from facespace.arrays import Array
from facespace.names import folded
from facespace.store import rows
from facespace.store.database import FORMAT, SEALED_TABLES, damaged
from facespace.store.encryption import KEY_BYTES, keyed_hash, new_key, seal, unseal
from facespace.store.keyring import Keyring

# A block holds the keys of so many consecutive ids of one table. An unused id has zeros.
_IDS_IN_BLOCK = 1024
_NO_KEY = bytes(KEY_BYTES)
# A block's number is its place times this, plus its kind: 0 for names, and from 1 for the tables.
_KINDS = 256
_NAME_BLOCKS = 64
# The block after those of the names holds people's ends.
_ENDS_BLOCK = _NAME_BLOCKS * _KINDS


class Tables(Protocol):
    """What can be read of a gallery in any format. Contents are laid out as in today's."""

    label: str
    format: int
    is_encrypted: bool
    header: dict[str, Any]

    def ids(self, table: str, after: int = 0) -> Array:
        """All of a table's ids after this one, rising."""

    def get(self, table: str, ids: Iterable[int]) -> dict[int, bytes]:
        """The contents of those of these ids that are in use, by rising id."""

    def total(self, table: str, ids: Array) -> int:
        """A sum over these rows, which differs once any of them has been written again."""

    def find(self, names: Iterable[str], *, exact: bool) -> list[int]:
        """Ids that include the people of these names and, unless `exact`, all spelled alike."""

    def ends(self) -> Array:
        """(n, 2): the id of each person whose time has an end, and that in seconds since 1970."""


class SealedTables:
    """The tables of today's format, inside one transaction."""

    format = FORMAT

    def __init__(self, keyring: Keyring) -> None:
        self.keyring, self.label, self.header = keyring, keyring.label, keyring.header
        self.is_encrypted = keyring.is_encrypted
        self._connection = keyring.connection
        if "salt" not in self.header:
            self.header["salt"] = new_key().hex()

    def ids(self, table: str, after: int = 0) -> Array:
        first = _block_number(table, after // _IDS_IN_BLOCK)
        later = [number for number in self.keyring.numbers() if number >= first]
        own = [number for number in later if number % _KINDS == first % _KINDS]
        found = [np.empty(0, np.int64)]
        for number, block in self.keyring.blocks(own).items():
            is_used = np.frombuffer(block, f"V{KEY_BYTES}") != np.void(_NO_KEY)
            found.append(number // _KINDS * _IDS_IN_BLOCK + np.flatnonzero(is_used))
        ids = np.concatenate(found)
        return ids[ids > after]

    def get(self, table: str, ids: Iterable[int]) -> dict[int, bytes]:
        keys = {}
        for _, block, in_block in self._blocks_of(table, ids):
            for row in in_block:
                key = block[_slot(row)]
                if key and key != _NO_KEY:
                    keys[row] = key
        stored = rows.contents(self._connection, table, keys)
        opened = {row: unseal(keys[row], sealed) for row, sealed in stored if row in keys}
        found = {row: content for row in keys if (content := opened.get(row)) is not None}
        if len(found) != len(keys):
            raise damaged(self.label, f"a row of its {table} is changed or lost")
        return found

    def total(self, table: str, ids: Array) -> int:
        # Keys are random, and new with each writing, so their first bytes serve as checksums.
        total = 0
        places = ids // _IDS_IN_BLOCK
        numbers = {place: _block_number(table, place) for place in set(places.tolist())}
        blocks = self.keyring.blocks(numbers.values())
        for place, number in numbers.items():
            checksums = np.frombuffer(blocks[number], "<u4")[:: KEY_BYTES // 4]
            total += int(checksums[ids[places == place] % _IDS_IN_BLOCK].sum(dtype=np.int64))
        return total

    def last_id(self, table: str) -> int:
        """The highest id that is in use, or 0. Only the table's last blocks are read."""
        kind = _block_number(table, 0)
        places = [number // _KINDS for number in self.keyring.numbers() if number % _KINDS == kind]
        after = max(0, max(places, default=0) * _IDS_IN_BLOCK - 1)
        return int(self.ids(table, after).max(initial=after))

    def put(self, table: str, contents: Mapping[int, bytes]) -> None:
        """Store each content under its id, with a new key."""
        keys = {row: new_key() for row in sorted(contents)}
        sealed = ((row, seal(key, contents[row])) for row, key in keys.items())
        rows.put(self._connection, table, sealed)
        self._set_keys(table, keys)

    def erase(self, table: str, ids: Iterable[int]) -> None:
        """Delete these rows, and make every copy of them in the database unreadable."""
        keys = dict.fromkeys(ids, _NO_KEY)
        rows.delete(self._connection, table, keys)
        self._set_keys(table, keys)
        self.keyring.must_erase = True

    def find(self, names: Iterable[str], *, exact: bool) -> list[int]:
        hashes = self._hashes(names)
        listed = np.concatenate([np.empty((0, 2), np.int64), *self._name_blocks(hashes).values()])
        return listed[np.isin(listed[:, 0], hashes), 1].tolist()

    def index_names(self, names: Mapping[int, str]) -> None:
        """Let `find` find the people with these ids by these names."""
        hashes = self._hashes(names.values())
        new = np.column_stack([hashes, np.array(list(names), np.int64)])
        for number, listed in self._name_blocks(hashes).items():
            own = new[hashes % _NAME_BLOCKS == number // _KINDS]
            self.keyring.set_block(number, np.vstack([listed, own]).astype("<i8").tobytes())

    def erase_names(self, names: Mapping[int, str]) -> None:
        """Undo `index_names`."""
        for number, listed in self._name_blocks(self._hashes(names.values())).items():
            kept = listed[~np.isin(listed[:, 1], list(names))]
            self.keyring.set_block(number, kept.tobytes())
        self.keyring.must_erase = True

    def ends(self) -> Array:
        return np.frombuffer(self.keyring.blocks([_ENDS_BLOCK])[_ENDS_BLOCK], "<i8").reshape(-1, 2)

    def set_ends(self, ends: Mapping[int, int | None]) -> None:
        """Change these people's `ends`. With None, a person's time has no end."""
        before = self.ends()
        stated = [pair for pair in ends.items() if pair[1] is not None]
        kept = before[~np.isin(before[:, 0], list(ends))]
        if stated or len(kept) < len(before):
            self.keyring.set_block(_ENDS_BLOCK, kept.tobytes() + np.array(stated, "<i8").tobytes())

    def _blocks_of(self, table: str, ids: Iterable[int]) -> Iterator[tuple[int, bytes, list[int]]]:
        """The number and content of each block that these ids fall into, and which of them do."""
        by_place: dict[int, list[int]] = {}
        for row in sorted(ids):
            by_place.setdefault(row // _IDS_IN_BLOCK, []).append(row)
        blocks = self.keyring.blocks(_block_number(table, place) for place in by_place)
        return zip(blocks, blocks.values(), by_place.values(), strict=True)

    def _set_keys(self, table: str, keys: Mapping[int, bytes]) -> None:
        for number, block, in_block in self._blocks_of(table, keys):
            whole = bytearray(block.ljust(_IDS_IN_BLOCK * KEY_BYTES, b"\0"))
            for row in in_block:
                whole[_slot(row)] = keys[row]
            # A block ends with its last key.
            slots = -(-len(whole.rstrip(b"\0")) // KEY_BYTES)
            self.keyring.set_block(number, bytes(whole[: slots * KEY_BYTES]))

    def _hashes(self, names: Iterable[str]) -> Array:
        # With the salt, the sizes of an encrypted gallery's blocks say nothing about its names.
        salt = bytes.fromhex(self.header["salt"])
        return np.array([keyed_hash(salt, folded(name)) for name in names], np.int64)

    def _name_blocks(self, hashes: Array) -> dict[int, Array]:
        """The blocks that these hashes fall into, each as rows of a hash and a person's id."""
        blocks = self.keyring.blocks(set((hashes % _NAME_BLOCKS * _KINDS).tolist()))
        return {number: np.frombuffer(blocks[number], "<i8").reshape(-1, 2) for number in blocks}


def _block_number(table: str, place: int) -> int:
    return place * _KINDS + 1 + SEALED_TABLES.index(table)


def _slot(row: int) -> slice:
    """Where in its block an id's key is."""
    start = row % _IDS_IN_BLOCK * KEY_BYTES
    return slice(start, start + KEY_BYTES)
