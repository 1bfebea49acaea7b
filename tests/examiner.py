"""What somebody with a gallery's files could read, worked out from docs/formats.md alone.

A database may keep any old row anywhere, so the examiner is given every version of every row that
it has ever seen. Of the table `state`, it gets the versions of which any piece is left in a file.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import psycopg
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

TABLES = "people", "photos", "faces", "lookalikes", "model", "cohort", "tokens", "history"


def sql(place, statement, *values):
    """Run one statement on a gallery's file or address, as another program would."""
    if isinstance(place, Path):
        with closing(sqlite3.connect(place)) as connection, connection:
            return connection.execute(statement, values).fetchall()
    with psycopg.connect(place) as connection:
        cursor = connection.execute(statement.replace("?", "%s"), values)
        return cursor.fetchall() if cursor.description else []


def stored_bytes(place):
    """The gallery's file and all beside it, or the files of its database, less the server's log."""
    if isinstance(place, Path):
        return b"".join(file.read_bytes() for file in place.parent.glob(f"{place.name}*"))
    sql(place, "CHECKPOINT")
    query = "SELECT current_setting('data_directory'), oid FROM pg_database WHERE datname = ?"
    ((folder, database),) = sql(place, query, sql(place, "SELECT current_database()")[0][0])
    contents = []
    for file in Path(folder, "base", str(database)).iterdir():
        with suppress(FileNotFoundError):
            contents.append(file.read_bytes())
    return b"".join(contents)


class Examiner:
    def __init__(self, place):
        self.place, self.states, self.rows = place, set(), {}

    def look(self):
        """Remember every row as it is now."""
        self.states.update(row[0] for row in sql(self.place, "SELECT content FROM facespace_state"))
        query = " UNION ALL ".join(
            f"SELECT '{table}', id, content FROM facespace_{table}" for table in ("blocks", *TABLES)
        )
        for table, row, content in sql(self.place, query):
            self.rows.setdefault((table, row), set()).add(content)

    def readable(self, owners_key=bytes(32), *, look=True):
        """The files' bytes, followed by all that can be decrypted with what is left in them."""
        if look:
            self.look()
        found = [files := stored_bytes(self.place)]
        for state in self.states:
            if any(state[start : start + 16] in files for start in range(0, len(state) - 16, 128)):
                for content in opened(owners_key, [state]):
                    found += self._under(content.partition(b"\n")[2])
        return b"".join(found)

    def _under(self, block_keys):
        for start in range(0, len(block_keys), 40):
            number = int.from_bytes(block_keys[start : start + 8], "little")
            place, kind = divmod(number, 256)
            key = block_keys[start + 8 : start + 40]
            for block in opened(key, self.rows.get(("blocks", number), ())):
                yield block
                for slot in range(len(block) // 32 if kind else 0):
                    versions = self.rows.get((TABLES[kind - 1], 1024 * place + slot), ())
                    yield from opened(block[32 * slot : 32 * slot + 32], versions)


def opened(key, versions):
    for sealed in versions:
        with suppress(InvalidTag):
            yield AESGCM(key).decrypt(sealed[:12], sealed[12:], None)


def traces_of(gallery, name):
    """Pieces of all that the gallery holds of a person."""
    with gallery._cache.reading() as (records, _):
        person = records.person(name)
        own = records.templates_of(person)
        faces = records.faces(own.ids.tolist()).values()
        lookalikes = records.lookalikes([person.id]).values()
    return [
        name.encode(),
        *(digest.encode() for digest in own.digests),
        *(vector[:4].tobytes() for vector in own.vectors),
        *(face[200:216] for face in faces),
        *filter(None, lookalikes),
    ]


def among(traces, content):
    return [trace for trace in traces if trace in content]
