"""Galleries of format 1. Reading leaves such a file as it is, and its first change upgrades it."""

import sqlite3
import zlib
from pathlib import Path

from facespace.store.format_2 import checksum, folded_key

# A row that fails its old checksum gets this one, which no row has.
_WRONG = -1
TABLES = "state", "templates", "people", "sketches", "model"

# Each table of format 2, as a query of format 1. Nothing checked the quality of those photos, so
# each counts as only just usable.
_VIEWS = {
    "state": """SELECT *, checksum(version, fit, model, photos, total, last_id, 0, 0) AS crc32
        FROM (SELECT '{file}' AS version, '{file}' AS fit, '{file}' AS model, photos, NULL AS total,
            (SELECT coalesce(max(seq), 0) FROM sqlite_sequence) AS last_id,
            0 AS keeps_faces, 0 AS untidy
        FROM state)""",
    "people": """SELECT id, name, photos, folded_key(name) AS folded,
            checksum(id, name, photos, folded_key(name)) AS crc32
        FROM people""",
    "photos": f"""SELECT id, person, digest, NULL AS added, 1.0 AS doubt, vector,
            iif(was_intact(person, vector, crc32),
                checksum(id, person, digest, NULL, 1.0, vector),
                {_WRONG}) AS crc32
        FROM templates""",
    "faces": "SELECT NULL AS id, NULL AS image, NULL AS crc32 WHERE 0",
    "model": "SELECT content FROM model",
    "timers": "SELECT NULL AS id, NULL AS until WHERE 0",
}


def show_as_format_2(sqlite: sqlite3.Connection, path: Path) -> None:
    """Give this connection temporary views that read like format 2's tables."""
    sqlite.create_function("checksum", -1, lambda *row: checksum(row), deterministic=True)
    sqlite.create_function("folded_key", 1, folded_key, deterministic=True)
    sqlite.create_function("was_intact", 3, _was_intact, deterministic=True)
    # Format 1 does not say when it has changed, so the file's own times do.
    stat = path.stat()
    file = f"{stat.st_ino} {stat.st_ctime_ns} {stat.st_mtime_ns}"
    for table, query in _VIEWS.items():
        view = query.format(file=file)
        sqlite.execute(f"CREATE TEMP VIEW facespace_{table} AS {view}")


def _was_intact(person: int, vector: bytes, crc32: int) -> bool:
    return zlib.crc32(vector, person) == crc32
