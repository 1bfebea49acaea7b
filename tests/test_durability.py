import errno
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from examiner import sql
from hypothesis import given, settings
from hypothesis import strategies as st
from released import CLIENT, put_released
from synthetic import make_faces, write_faces

import facespace
from facespace import Gallery, limits
from facespace.errors import FacespaceError, LimitError, StorageError, without_passwords
from facespace.files import whole_file
from facespace.store import database
from facespace.store.sqlite_file import SqliteFile, file_uri
from facespace.store.transactions import open_records

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")
IMAGES = make_faces(12, 3)[0]


@pytest.fixture(scope="module")
def model():
    faces = facespace.Faces.from_images(*make_faces(12, 3))
    small = {"width": 16, "height": 16, "pca": 8}
    return facespace.train(faces, "eigenfaces", settings=small, far=0.1, fpir=0.5)


@pytest.fixture
def path(model, tmp_path):
    Gallery.create(tmp_path / "g.gallery", model).close()
    return tmp_path / "g.gallery"


def command(*arguments, **options):
    run = [sys.executable, "-m", "facespace", *map(str, arguments)]
    return subprocess.run(run, capture_output=True, text=True, **options)


@posix
@pytest.mark.parametrize(
    ("change", "kills"),
    [
        ("enroll", 80),
        ("remove", 50),
        ("restore", 50),
        ("migrate", 50),
        ("upgrade 1", 50),
        ("upgrade 2", 30),
        ("encrypt", 30),
    ],
)
def test_a_killed_writer_loses_nothing_that_it_acknowledged(path, change, kills):
    change, _, version = change.partition(" ")
    if version:
        put_released(path, int(version))
    script = [
        sys.executable,
        Path(__file__).with_name("killed_writer.py"),
        change,
        path,
        str(kills),
    ]
    done = subprocess.run(script, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    acknowledged, in_mid_transaction = map(int, done.stdout.split())
    assert in_mid_transaction > 0 and acknowledged >= kills
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def crash_in(path, writing):
    """Leave the files as a process would that dies while it is `writing`."""
    files = path, Path(f"{path}-journal")
    with open_records(SqliteFile(path), write=True) as records:
        records.connection.run("PRAGMA cache_size = 1")  # so the file itself is written to at once
        writing(records)
        records.connection.run("INSERT INTO facespace_model VALUES (99, zeroblob(1000000))")
        left = [file.read_bytes() for file in files]
    for file, content in zip(files, left, strict=True):
        file.write_bytes(content)


@pytest.mark.parametrize("copy", ["backup", "cp", "format 1"])
def test_a_crashs_journal_is_never_played_into_a_backup(path, tmp_path, copy):
    saved = tmp_path / "saved"
    with Gallery.open(path) as gallery:
        gallery.enroll("first", IMAGES[:2])
        if copy == "backup":
            gallery.backup(saved)
        else:
            old = Path(__file__).parent / "fixtures/format-1/pixels.gallery"
            shutil.copyfile(path if copy == "cp" else old, saved)
        gallery.enroll("Bo", IMAGES[3:5], force=True)
    crash_in(path, lambda records: records.remove([records.person("Bo")], [3, 4]))
    with Gallery.open(path) as gallery:
        assert len(gallery.photos("Bo")) == 2

    crash_in(path, lambda records: records.remove([records.person("Bo")], [3, 4]))
    shutil.copyfile(saved, path)
    with pytest.raises(StorageError, match="replaced after a crash"):
        Gallery.open(path)
    assert path.read_bytes() == saved.read_bytes()
    Gallery.restore(saved, path)
    with Gallery.open(path) as gallery:
        assert gallery.people()[0].name == "first" and "Bo" not in str(gallery.people())


@posix
def test_a_dead_writers_draft_is_cleared_and_a_live_ones_is_not(path, tmp_path):
    dead = tmp_path / ".0123456789ab.draft.gallery"
    with whole_file(tmp_path / "other") as live:
        live.write_text("half")
        dead.write_text("templates")
        Gallery.open(path).close()
        assert live.exists() and not dead.exists()


@posix
def test_a_new_file_and_its_new_folders_are_synced(model, tmp_path, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    Gallery.create(path := tmp_path / "new" / "g", model).close()
    assert synced == {each.stat().st_ino for each in (path, path.parent, tmp_path)}
    with SqliteFile(path).transaction() as connection:
        # The second keeps copies of pages out of the temporary folder.
        settings = [connection.run(f"PRAGMA {name}") for name in ("fullfsync", "temp_store")]
    assert settings == [[(1,)], [(2,)]]


def test_a_flipped_bit_in_a_name_is_damage_and_a_restore_mends_it(path, tmp_path):
    with Gallery.open(path) as gallery:
        gallery.enroll("Marian", IMAGES[0])
        gallery.backup(tmp_path / "saved")
        ((row,),) = sql(path, "SELECT content FROM facespace_people")
        path.write_bytes(path.read_bytes().replace(row, row[:25] + bytes([row[25] ^ 1]) + row[26:]))
        for call in gallery.people, lambda: gallery.identify(IMAGES[0]):
            with pytest.raises(StorageError, match="damaged"):
                call()
        for content in path.read_bytes(), path.read_bytes()[:50_000], b"":
            path.write_bytes(content)
            Gallery.restore(tmp_path / "saved", path)
            assert gallery.identify(IMAGES[0])[0].name == "Marian"


@pytest.mark.parametrize(
    "address",
    [
        "mysql://a:secret@c/d",
        Path("postgresql://a:secret@c/d"),
        Path("POSTGRESQL://a:secret@c/d"),
        " postgresql://a:secret@c/d",
        "jdbc:postgresql://c/d?password=secret",
        "rtsp://a:secret@c/d",
        "host=c password=secret oops",
    ],
)
def test_an_address_is_never_a_path(model, tmp_path, monkeypatch, address):
    monkeypatch.chdir(tmp_path)
    for make in lambda: Gallery.create(address, model), lambda: model.save(address):
        with pytest.raises(FacespaceError, match="address") as refusal:
            make()
        assert "secret" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("rtsp://admin:secret@cam:554/live: failed", "rtsp://admin@cam:554/live: failed"),
        ("RTSPS://admin:se@c/r e:t#?@cam/live", "RTSPS://admin@cam/live"),
        ("http://me@example.org:1234@cam/", "http://me@example.org@cam/"),
        ("rtsp:/admin:12/34@cam", "rtsp:/admin@cam"),
        ("rtsp://a:secret@one/1 rtsp://b:secret@two/2", "rtsp://a@one/1 rtsp://b@two/2"),
        ("http://cam/video?user=a&pwd=secret&size=2", "http://cam/video?user=a&pwd=***&size=2"),
        ("postgresql://h/d?password=secret&user=a", "postgresql://h/d?password=***&user=a"),
        ("postgresql://u:secret@h:5432/d?user=a@b", "postgresql://u@h:5432/d?user=a@b"),
        ("host=h password=se&cret user=a: failed", "host=h password=*** user=a: failed"),
        (r"host=h password = 'a \' secret': failed", "host=h password = ***: failed"),
        ("postgresql://[::1]:5432/d?user=a@b", None),
        ("postgresql://one:5432,two:5432/d?user=a@b", None),
        ("Open http://127.0.0.1:8000/ to enroll ada@example.org", None),
        (r"C:\photos\ada@home.png: cannot be read", None),
    ],
)
def test_a_password_is_taken_out_of_any_address_and_nothing_else_is(text, shown):
    shown = shown or text
    assert without_passwords(text) == shown == without_passwords(shown)


@posix
@pytest.mark.parametrize("locks", ["none", "mandatory"])
def test_a_file_is_saved_whatever_the_file_system_makes_of_locks(
    model, tmp_path, monkeypatch, locks
):
    locked = set()

    def flock(file, _):
        if locks == "none":
            raise OSError(errno.ENOLCK, "No locks available")
        locked.add(os.fstat(file.fileno()).st_ino)

    monkeypatch.setattr("fcntl.flock", flock)
    with whole_file(tmp_path / "other") as live:
        # SMB refuses writes to a locked file through any other descriptor.
        assert live.stat().st_ino not in locked
        if locks == "none":
            model.save(tmp_path / "m")
            assert live.exists() and facespace.load_model(tmp_path / "m").dimensions == 8
    assert not list(tmp_path.glob(".*"))


@posix
@pytest.mark.parametrize("version", [1, 2])
def test_an_old_gallery_that_cannot_be_written_is_read_and_causes_are_true(version):
    # The superuser may read and write anything, so the program gives that right up.
    program = """if True:
        import os, sys, facespace
        def attempt(call):
            try:
                print(call(facespace.Gallery.open(sys.argv[1])))
            except facespace.FacespaceError as error:
                print(error)
        def identify(gallery):
            return gallery.identify(photo)[0].candidates[0].name
        photo = open(sys.argv[2], "rb").read()
        attempt(identify)
        os.chmod(sys.argv[1], 0o444)
        for mode, call in (0o555, identify), (0o555, lambda g: g.remove("first")), (0, identify):
            os.chmod(os.path.dirname(sys.argv[1]), mode)
            os.seteuid(os.getuid() or 1234)
            attempt(call)
            os.seteuid(os.getuid())"""
    with tempfile.TemporaryDirectory() as folder:
        put_released(path := Path(folder, "g"), version)
        command = [sys.executable, "-c", program, path, CLIENT]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    before, read, refused, hidden = done.stdout.splitlines()
    assert read == before and "Check the permissions" in refused and "Permission denied" in hidden


def test_a_network_share_and_a_huge_model_are_not_called_damaged(model, tmp_path, monkeypatch):
    assert file_uri("//server/share/a b?.gallery") == "file:////server/share/a%20b%3F.gallery"
    assert file_uri("C:/faces/g") == "file:///C:/faces/g"
    monkeypatch.setattr(limits, "MAX_GALLERY_MODEL_BYTES", 1000)
    with pytest.raises(LimitError, match="a gallery holds"):
        Gallery.create(tmp_path / "g", model)
    assert not list(tmp_path.iterdir())


@posix
def test_a_full_disk_is_a_clear_error_and_changes_nothing(path, tmp_path):
    import resource

    def full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size,) * 2)

    write_faces(tmp_path / "faces", 80, 5)  # more than fit in the pages that are there
    before = path.read_bytes()
    for arguments in (
        ("enroll", path, "--from", tmp_path / "faces", "--force"),
        ("train", tmp_path / "faces", "--method", "eigenfaces", "--out", tmp_path / "big.model"),
    ):
        done = command(*arguments, preexec_fn=full)
        assert done.returncode == 2 and done.stderr.startswith(f"Error: {tmp_path}"), done.stderr
    with Gallery.open(path) as gallery:
        assert gallery.people() == []
    assert path.read_bytes() == before
    assert sorted(file.name for file in tmp_path.iterdir()) == ["faces", "g.gallery"]


def test_concurrent_writers_all_get_in(model, tmp_path, place):
    model.save(tmp_path / "m.model")
    write_faces(tmp_path / "faces", 4, 1)
    path, how = place, ("--model", tmp_path / "m.model", "--force")

    def by_command(face):
        return command("enroll", path, face.subject, face.source, *how)

    def by_library(writer):
        with Gallery.open(path) as gallery:
            for number in range(10):
                gallery.enroll(f"{writer}-{number}", IMAGES[:2], force=True)

    with ThreadPoolExecutor(4) as pool:
        for done in pool.map(by_command, facespace.load_faces(tmp_path / "faces")):
            assert done.returncode == 0, done.stderr
        list(pool.map(by_library, range(4)))
    with Gallery.open(path) as gallery:
        assert gallery.summary()["photos"] == 4 + 80


def test_a_lock_that_is_never_released_ends_in_an_error(path, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE", 0.1)
    with Gallery.open(path) as gallery, closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(StorageError, match="locked"):
            gallery.enroll("Ada", IMAGES[0])
        other.rollback()
        assert gallery.enroll("Ada", IMAGES[0]).added == 1


def test_foreign_truncated_and_newer_files_are_named_and_left_alone(path, model, tmp_path):
    whole = path.read_bytes()
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE people (name)")
    for content, message in (
        (b"", "not a facespace gallery"),
        (model.to_bytes(), "not a facespace gallery"),
        ((tmp_path / "other.db").read_bytes(), "not a facespace gallery"),
        (whole[: len(whole) // 2], "damaged"),
        (whole[:-1], "damaged"),
        (whole[:60] + (4).to_bytes(4) + whole[64:], "Upgrade facespace"),
    ):
        path.write_bytes(content)
        with pytest.raises(StorageError, match=f"g.gallery.*{message}"):
            Gallery.open(path)
        assert path.read_bytes() == content


@pytest.fixture(scope="module")
def filled(model, tmp_path_factory):
    with Gallery.create(tmp_path_factory.mktemp("filled") / "g.gallery", model) as gallery:
        for person in range(3):
            gallery.enroll(f"n{person}", IMAGES[3 * person : 3 * person + 2], force=True)
        whole = gallery.path.read_bytes()
        # The model has a checksum of its own, and its pages are the full ones.
        pages = np.frombuffer(whole, np.uint8).reshape(-1, 32_768) != 0
        used = np.flatnonzero(pages & (pages.sum(axis=1, keepdims=True) < 3000)).tolist()
        return gallery.path, whole, used, gallery.verify("n1", IMAGES[5])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data())
def test_a_damaged_gallery_gives_a_clear_error_or_the_right_answer(filled, data):
    path, whole, used, expected = filled
    content = bytearray(whole)
    content[data.draw(st.sampled_from(used))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        with Gallery.open(path) as gallery:
            answer = gallery.verify("n1", IMAGES[5])
            assert answer == expected
            gallery.identify(IMAGES[5])
            gallery.summary()
            gallery.enroll("n3", IMAGES[9], force=True)
            gallery.remove("n0")
    except FacespaceError as error:
        assert "g.gallery" in str(error) or "Nobody called" in str(error)
