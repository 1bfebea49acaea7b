import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import make_faces, write_faces

import facespace
from facespace import Gallery, limits
from facespace.errors import FacespaceError, LimitError, StorageError
from facespace.files import whole_file
from facespace.store import database
from facespace.store.records import Records
from facespace.store.sqlite_file import SqliteFile, file_uri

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
    [("enroll", 80), ("remove", 50), ("restore", 50), ("migrate", 50), ("upgrade", 50)],
)
def test_a_killed_writer_loses_nothing_that_it_acknowledged(path, change, kills):
    if change == "upgrade":
        shutil.copyfile(Path(__file__).parent / "fixtures/format-1/pixels.gallery", path)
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
    assert in_mid_transaction > 0 and (acknowledged >= kills or change == "upgrade")
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        counts = "SELECT photos, (SELECT count(*) FROM facespace_photos) FROM facespace_state"
        assert len(set(connection.execute(counts).fetchone())) == 1


def crash_in(path, writing):
    """Leave the files as a process would that dies while it is `writing`."""
    files = path, Path(f"{path}-journal")
    with SqliteFile(path).transaction(write=True) as connection:
        connection.run("PRAGMA cache_size = 1")  # so that the file itself is written to at once
        writing(Records(connection, "g"))
        connection.run("INSERT INTO facespace_model VALUES (zeroblob(1000000))")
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
    crash_in(path, lambda records: records.remove(records.person("Bo"), [3, 4]))
    with Gallery.open(path) as gallery:
        assert len(gallery.photos("Bo")) == 2

    crash_in(path, lambda records: records.remove(records.person("Bo"), [3, 4]))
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
        # The second keeps VACUUM's copy of the templates out of the temporary folder.
        settings = [connection.run(f"PRAGMA {name}") for name in ("fullfsync", "temp_store")]
    assert settings == [[(1,)], [(2,)]]


def test_a_flipped_bit_in_a_name_is_damage_and_a_restore_mends_it(path, tmp_path):
    with Gallery.open(path) as gallery:
        gallery.enroll("Marian", IMAGES[0])
        gallery.backup(tmp_path / "saved")
        path.write_bytes(path.read_bytes().replace(b"Marian", b"Mariao"))
        for call in gallery.people, lambda: gallery.identify(IMAGES[0]):
            with pytest.raises(StorageError, match="damaged"):
                call()
        for content in path.read_bytes(), path.read_bytes()[:50_000], b"":
            path.write_bytes(content)
            Gallery.restore(tmp_path / "saved", path)
            assert gallery.identify(IMAGES[0])[0].name == "Marian"


@pytest.mark.parametrize("address", ["mysql://a:b@c/d", Path("postgresql://a:secret@c/d")])
def test_an_address_is_never_a_path(model, tmp_path, monkeypatch, address):
    monkeypatch.chdir(tmp_path)
    for make in lambda: Gallery.create(address, model), lambda: model.save(address):
        with pytest.raises(FacespaceError, match="address") as refusal:
            make()
        assert "secret" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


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
        (whole[:60] + (3).to_bytes(4) + whole[64:], "Upgrade facespace"),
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
