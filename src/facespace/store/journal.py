"""Telling whether a journal that a crash has left belongs to the file beside it.

SQLite plays a journal back into whatever file has its name, and so ruins a backup that was copied
there after the crash. Every change therefore starts by replacing a random mark. The journal then
begins with the old mark, and its own file holds that too: as its mark, or as the one before.
"""

import re
import secrets
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from facespace.store.database import Connection

_PREFIX = "facespace-mark-"
_MARK = re.compile(f"{_PREFIX}([0-9a-f]{{16}})".encode())
# SQLite ignores a journal until it starts with these bytes.
_MAGIC = bytes.fromhex("d9d505f920a163d7")
_START_BYTES = 2**18


def files_beside(gallery: Path) -> list[Path]:
    """All that SQLite may play back into the file: its journal, or its log if it is in WAL mode."""
    # SQLite follows symbolic links to find their place.
    return [Path(f"{gallery.resolve()}-{kind}") for kind in ("journal", "wal", "shm")]


def create_mark(connection: Connection) -> None:
    connection.run("CREATE TABLE facespace_mark (now TEXT NOT NULL, before TEXT NOT NULL)")
    connection.run("INSERT INTO facespace_mark VALUES (?, ?)", (_new_mark(), secrets.token_hex(8)))


def mark(connection: Connection) -> None:
    statement = "UPDATE facespace_mark SET before = substr(now, -16), now = ?"
    connection.run(statement, (_new_mark(),))


def is_foreign(gallery: Path, connect_as_it_lies: Callable[[], sqlite3.Connection]) -> bool:
    """Whether there is a journal that was written for another file than this one."""
    in_journal = _marks_in_journal(gallery)
    if not in_journal:
        return False
    try:
        with closing(connect_as_it_lies()) as sqlite:
            query = "SELECT substr(now, -16), before FROM facespace_mark"
            is_marked = sqlite.execute("PRAGMA user_version").fetchone() != (1,)
            in_file = sqlite.execute(query).fetchone() if is_marked else ()
    except sqlite3.Error, UnicodeDecodeError:
        return False  # it is half written, so it is no copy, and it needs its journal
    if in_file is None or in_journal & set(in_file):
        return False
    # A running writer may have gone on to other changes meanwhile.
    return in_journal == _marks_in_journal(gallery)


def _marks_in_journal(gallery: Path) -> set[str]:
    try:
        with files_beside(gallery)[0].open("rb") as file:
            start = file.read(_START_BYTES)
    except FileNotFoundError:
        return set()
    return {mark.decode() for mark in _MARK.findall(start)} if start.startswith(_MAGIC) else set()


def _new_mark() -> str:
    return _PREFIX + secrets.token_hex(8)
