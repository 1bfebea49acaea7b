"""Galleries as the released versions wrote them, put into a file or into PostgreSQL."""

import lzma
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import psycopg
from examiner import sql

from facespace.embedders import embedder_for

FIXTURES = Path(__file__).with_name("fixtures")
# The tables that format 2 has in PostgreSQL. Its rows are the same there as in a file.
_FORMAT_2 = {
    "state": """version TEXT, fit TEXT, model TEXT, photos BIGINT, total BIGINT, last_id BIGINT,
        keeps_faces BIGINT, untidy BIGINT, crc32 BIGINT""",
    "people": "id BIGINT PRIMARY KEY, name TEXT UNIQUE, photos BIGINT, folded BIGINT, crc32 BIGINT",
    "photos": """id BIGINT PRIMARY KEY, person BIGINT, digest TEXT, added BIGINT,
        doubt DOUBLE PRECISION, vector BYTEA, crc32 BIGINT""",
    "faces": "id BIGINT PRIMARY KEY, image BYTEA, crc32 BIGINT",
    "model": "content BYTEA",
    "timers": "id BIGINT PRIMARY KEY, until DOUBLE PRECISION",
}
PEOPLE = {"first": 2, "zwëite": 1}
CLIENT = FIXTURES / "format-2/client.png"


def as_format_2(model):
    """A network's model with format 2's crop and fusion, and no model of strangers of its own."""
    method = model.method.variant(network_crop="smeared", code_weight="fixed")
    embedder = embedder_for(method, model.chain.embedder.learned)
    return replace(
        model,
        chain=replace(model.chain, method=method, embedder=embedder),
        quality_arrays=model.quality.without_conditions().learned,
        stranger_arrays={},
    )


def put_released(place, version):
    """Put a gallery with the `PEOPLE` at a path, or at an address in place of all its tables."""
    if isinstance(place, Path):
        place.write_bytes(_file(version))
        return
    assert version == 2, "format 1 was a file's alone"
    with psycopg.connect(place) as connection:
        query = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        for (table,) in connection.execute(query).fetchall():
            connection.execute(f"DROP TABLE {table}")
        connection.execute("CREATE TABLE facespace_format AS SELECT 2::bigint AS version")
        for table, columns in _FORMAT_2.items():
            connection.execute(f"CREATE TABLE facespace_{table} ({columns})")
            for row in _rows()[table]:
                marks = ", ".join(["%s"] * len(row))
                connection.execute(f"INSERT INTO facespace_{table} VALUES ({marks})", row)


@cache
def _file(version):
    (stored,) = FIXTURES.glob(f"format-{version}/pixels.gallery*")
    return lzma.decompress(stored.read_bytes()) if stored.suffix == ".xz" else stored.read_bytes()


@cache
def _rows():
    with tempfile.TemporaryDirectory() as folder:
        put_released(path := Path(folder, "g"), 2)
        return {table: sql(path, f"SELECT * FROM facespace_{table}") for table in _FORMAT_2}
