"""An encrypted gallery shows nothing without its key, and takes no row that it did not write."""

import json
import os
import pickle
import stat

import pytest
from click.testing import CliRunner
from examiner import Examiner, among, sql, stored_bytes, traces_of
from serving import ADA, BOB, EVE, quick_model

from facespace import Gallery
from facespace.cli import cli
from facespace.errors import DamagedError, EncryptionError
from facespace.store.timers import Timers

in_a_file = pytest.mark.parametrize("place", ["file"], indirect=True)


@pytest.fixture
def clear(place):
    with Gallery.create(place, quick_model(), keep_faces=True) as gallery:
        gallery.enroll("Ada Secret", ADA[:3])
        gallery.enroll("Bob Secret", BOB[:3])
        yield gallery


@pytest.fixture
def key(tmp_path):
    return tmp_path / "first.key"


@pytest.fixture
def gallery(clear, place, key):
    Gallery.encrypt(place, key)
    with Gallery.open(place, key_file=key) as gallery:
        yield gallery


def run(*arguments, key=None):
    environment = {"FACESPACE_KEY_FILE": key and str(key)}
    return CliRunner().invoke(cli, list(map(str, arguments)), env=environment)


def key_in(file):
    return bytes.fromhex(file.read_text())


def test_nothing_of_anybody_is_left_readable_in_a_gallery_or_its_backup(
    clear, place, key, tmp_path
):
    examiner, answer = Examiner(place), clear.verify("Ada Secret", ADA[4])
    axis = quick_model().chain.subspace.axes[0, :8].tobytes()
    traces = [*traces_of(clear, "Ada Secret"), *traces_of(clear, "Bob Secret"), axis]
    assert among(traces, examiner.readable()) == traces

    assert Gallery.encrypt(place, key)
    with Gallery.open(place, key_file=key) as gallery:
        assert gallery.verify("Ada Secret", ADA[4]) == answer and gallery.summary()["encrypted"]
        gallery.enroll("Eve Secret", EVE[:3])
        traces += traces_of(gallery, "Eve Secret")
        gallery.backup(tmp_path / "copy")
    for each in examiner, Examiner(tmp_path / "copy"):
        assert not among([*traces, key_in(key)], each.readable())
        assert among(traces, each.readable(key_in(key))) == traces
    assert os.name != "posix" or stat.S_IMODE(key.stat().st_mode) == 0o600


def test_a_changed_key_opens_the_gallery_and_the_old_one_opens_nothing(
    gallery, place, key, tmp_path
):
    examiner, traces, old = Examiner(place), traces_of(gallery, "Ada Secret"), key_in(key)
    examiner.look()
    new = tmp_path / "new.key"
    assert Gallery.encrypt(place, new, old_key_file=key)
    assert not Gallery.encrypt(place, new, old_key_file=key)
    assert not among(traces, examiner.readable(old)) and key_in(key) == old
    with pytest.raises(EncryptionError, match="another key"):
        gallery.people()
    # A running service follows once the new key is put in its file.
    new.replace(key)
    assert gallery.verify("Ada Secret", ADA[4])
    assert among(traces, examiner.readable(key_in(key))) == traces


@in_a_file
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "is encrypted. Name its key's file in FACESPACE_KEY_FILE"),
        ("missing", "given.key: the key cannot be read"),
        (b"ab" * 32, "another key than the one in"),
        (b"0" * 64, "given.key: is not a key"),
        (b"", "given.key: is not a key"),
        (b"\xff my password", "given.key: is not a key"),
    ],
)
def test_a_missing_or_wrong_key_is_named_and_changes_nothing(
    gallery, place, tmp_path, content, cause
):
    given = None if content is None else tmp_path / "given.key"
    if isinstance(content, bytes):
        given.write_bytes(content)
    with Gallery.create(tmp_path / "clear", quick_model()):
        before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for command in (
        ["list", place],
        ["remove", place, "Ada Secret"],
        ["backup", place, tmp_path / "copy"],
        ["restore", place, tmp_path / "copy"],
        ["restore", tmp_path / "clear", place],
        ["encrypt", place, "--key-file", tmp_path / "new.key"],
    ):
        done = run(*command, key=given)
        assert done.exit_code == 2 and cause in done.output, done.output
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@in_a_file
def test_the_commands_encrypt_and_the_environment_holds_the_key(
    clear, place, key, tmp_path, monkeypatch
):
    clear.backup(old := tmp_path / "old")
    assert "It is not encrypted" in run("inspect", place).output
    # The variable may be set before its file is made.
    assert "FACESPACE_KEY_FILE=" in run("encrypt", place, "--key-file", key, key=key).output
    assert "already" in run("encrypt", place, "--key-file", key, key=key).output
    done = run("encrypt", place, "--key-file", new := tmp_path / "new.key", "--json", key=key)
    assert json.loads(done.output)["changed"]
    assert "Ada Secret" in run("list", place, key=new).output

    # A backup from before comes back encrypted.
    assert run("restore", old, place, key=new).exit_code == 0
    assert "It is encrypted" in run("inspect", place, key=new).output
    # Whoever has lost the key can still put a backup in the gallery's place.
    assert run("restore", old, place, "--force").exit_code == 0 and len(clear.people()) == 2

    monkeypatch.setenv("FACESPACE_KEY_FILE", str(new))
    Gallery.create(tmp_path / "new", quick_model()).close()
    monkeypatch.undo()
    with pytest.raises(EncryptionError, match="is encrypted"):
        Gallery.open(tmp_path / "new")


@in_a_file
def test_a_forgery_that_is_not_encrypted_is_refused(gallery, place, key, tmp_path):
    with Gallery.create(tmp_path / "forged", quick_model()) as forged:
        forged.enroll("Ada Secret", EVE[:3])
    (tmp_path / "forged").replace(place)
    for call in (
        lambda: gallery.verify("Ada Secret", EVE[4]),
        lambda: Gallery.open(place, key_file=key),
    ):
        with pytest.raises(EncryptionError, match="is not encrypted"):
            call()


def test_a_row_that_is_changed_moved_deleted_or_put_back_is_refused(gallery, place):
    def content(table, row):
        return sql(place, f"SELECT content FROM facespace_{table} WHERE id = ?", row)[0][0]

    def set_lookalikes(text):
        with gallery._cache.writing() as (records, _):
            records.set_lookalikes({1: text, 4: text})

    def read_ada():
        gallery.verify("Ada Secret", ADA[4])
        with gallery._cache.reading() as (records, _):
            return records.faces([1]), records.lookalikes([1]), records.model()

    set_lookalikes(b"earlier")
    earlier = {table: content(table, 1) for table in ("people", "lookalikes", "blocks")}
    gallery.enroll("Ada Secret", ADA[3])
    set_lookalikes(b"later")
    expected = read_ada()
    for table in "people", "photos", "faces", "lookalikes", "model", "blocks":
        own = content(table, 1)
        forgeries = [None, b"", own[:-1], own[:20] + bytes([own[20] ^ 1]) + own[21:]]
        forgeries += [content(table, 2 if table == "blocks" else 4)] if table != "model" else []
        forgeries += [earlier[table]] if table in earlier else []
        for forgery in [*forgeries, own]:
            with gallery.database.transaction(write=True) as connection:
                connection.run(f"DELETE FROM facespace_{table} WHERE id = 1")
                if forgery is not None:
                    connection.run(f"INSERT INTO facespace_{table} VALUES (1, ?)", [forgery])
            if forgery is not own:
                with pytest.raises(DamagedError, match="changed or lost"):
                    read_ada()
    assert read_ada() == expected
    sql(place, "UPDATE facespace_state SET content = ?", content("people", 1))
    with pytest.raises(DamagedError, match="keys have been changed"):
        gallery.people()


def test_timers_work_and_show_no_hash_of_a_name(clear, place, key):
    of_a_name = 0x11223344556677
    with Timers.open(clear.database, write=True) as timers:
        timers.set({of_a_name: 100})
    Gallery.encrypt(place, key)
    for is_first in True, False:
        with Gallery.open(place, key_file=key) as gallery:
            with Timers.open(gallery.database, write=True) as timers:
                assert bool(timers.left([of_a_name])[of_a_name]) != is_first
                timers.set({of_a_name: 100})
            gallery.remove("Ada Secret" if is_first else "Bob Secret")
    assert [row[0] != of_a_name for row in sql(place, "SELECT id FROM facespace_timers")] == [True]
    # SQLite writes an id in groups of seven bits, and PostgreSQL as it lies in memory.
    groups = bytes(of_a_name >> shift & 127 | 128 * bool(shift) for shift in range(49, -1, -7))
    assert not among([groups, of_a_name.to_bytes(8, "little")], stored_bytes(place))


@in_a_file
def test_a_worker_is_sent_the_keys_path_and_not_the_key(gallery, key):
    sent = pickle.dumps(gallery)
    assert not among([key_in(key), key.read_bytes()], sent)
    with pickle.loads(sent) as copy:
        assert copy.verify("Ada Secret", ADA[4])
