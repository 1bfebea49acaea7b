import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import make_faces, write_faces

import facespace
from facespace import Gallery
from facespace.errors import FacespaceError, StorageError
from facespace.gallery import database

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
def test_a_killed_writer_loses_nothing_that_it_acknowledged(path):
    script = [sys.executable, Path(__file__).with_name("killed_writer.py"), path, "200"]
    done = subprocess.run(script, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    acknowledged, in_mid_transaction = map(int, done.stdout.split())
    assert acknowledged >= 200 and in_mid_transaction > 0
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        counts = "SELECT photos, (SELECT count(*) FROM templates) FROM state"
        assert len(set(connection.execute(counts).fetchone())) == 1


@posix
def test_a_full_disk_is_a_clear_error_and_changes_nothing(path, tmp_path):
    import resource

    def full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size,) * 2)

    write_faces(tmp_path / "faces", 40, 5)  # more than fit in the pages that are there
    before = path.read_bytes()
    for arguments in (
        ("enroll", path, "--from", tmp_path / "faces"),
        ("train", tmp_path / "faces", "--method", "eigenfaces", "--out", tmp_path / "big.model"),
    ):
        done = command(*arguments, preexec_fn=full)
        assert done.returncode == 2 and done.stderr.startswith(f"Error: {tmp_path}"), done.stderr
    with Gallery.open(path) as gallery:
        assert gallery.people() == []
    assert path.read_bytes() == before
    assert sorted(file.name for file in tmp_path.iterdir()) == ["faces", "g.gallery"]


def test_concurrent_writers_all_get_in(model, tmp_path):
    model.save(tmp_path / "m.model")
    write_faces(tmp_path / "faces", 4, 1)
    path = tmp_path / "new.gallery"

    def by_command(face):
        return command("enroll", path, face.subject, face.source, "--model", tmp_path / "m.model")

    def by_library(writer):
        with Gallery.open(path) as gallery:
            for number in range(10):
                gallery.enroll(f"{writer}-{number}", IMAGES[:2])

    with ThreadPoolExecutor(4) as pool:
        for done in pool.map(by_command, facespace.load_faces(tmp_path / "faces")):
            assert done.returncode == 0, done.stderr
        list(pool.map(by_library, range(4)))
    with Gallery.open(path) as gallery:
        assert gallery.summary()["photos"] == 4 + 80


def test_a_lock_that_is_never_released_ends_in_an_error(path, monkeypatch):
    monkeypatch.setattr(database, "_PATIENCE", 0.1)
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
        (whole[:60] + (2).to_bytes(4) + whole[64:], "Upgrade facespace"),
    ):
        path.write_bytes(content)
        with pytest.raises(StorageError, match=f"g.gallery.*{message}"):
            Gallery.open(path)
        assert path.read_bytes() == content


@pytest.fixture(scope="module")
def filled(model, tmp_path_factory):
    with Gallery.create(tmp_path_factory.mktemp("filled") / "g.gallery", model) as gallery:
        for person in range(3):
            gallery.enroll(f"n{person}", IMAGES[3 * person : 3 * person + 2])
        return gallery.path, gallery.path.read_bytes(), gallery.verify("n1", IMAGES[5])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data())
def test_a_damaged_gallery_gives_a_clear_error_or_the_right_answer(filled, data):
    path, whole, expected = filled
    content = bytearray(whole)
    used = [place for place in range(9 * 8192) if whole[place]]
    content[data.draw(st.sampled_from(used))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        with Gallery.open(path) as gallery:
            answer = gallery.verify("n1", IMAGES[5])
            assert (answer.name, answer.score) == (expected.name, expected.score)
            # A photo whose doubt is lost counts as one that nobody judged, which is stricter.
            assert answer.threshold >= expected.threshold
            gallery.identify(IMAGES[5])
            gallery.summary()
            gallery.enroll("n3", IMAGES[9])
            gallery.remove("n0")
    except FacespaceError as error:
        assert "g.gallery" in str(error) or "Nobody called" in str(error)
