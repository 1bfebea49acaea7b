"""After a removal nothing of the person can be read, whatever went wrong on the way."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import psycopg
import pytest
from examiner import Examiner, among, sql, stored_bytes, traces_of
from released import CLIENT, PEOPLE, put_released
from serving import ADA, BOB, EVE, quick_model
from synthetic import make_faces

import facespace
from facespace import Gallery
from facespace.errors import StorageError
from facespace.store import database

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")
in_a_file = pytest.mark.parametrize("place", ["file"], indirect=True)


@pytest.fixture
def gallery(place):
    with Gallery.create(place, quick_model(), keep_faces=True) as gallery:
        gallery.enroll("Ada Secret", ADA[:3])
        gallery.enroll("Bob Stays", BOB[:3])
        yield gallery


def add_crowd(gallery, count, start=0):
    names = [f"n{number}" for number in range(start, start + count)]
    vectors = np.random.default_rng(start).standard_normal((count, gallery.model.template_length))
    with gallery._cache.writing() as (records, _):
        return records.add(names, ["0" * 64] * count, np.zeros(count), vectors)


def set_lookalikes(gallery, lists):
    with gallery._cache.writing() as (records, _):
        records.set_lookalikes(lists)


def lookalikes(gallery, *people):
    with gallery._cache.reading() as (records, _):
        return records.lookalikes(people)


def test_a_removed_person_cannot_be_read_from_any_old_row(gallery, place):
    examiner = Examiner(place)
    # An entry of a list has twelve bytes.
    for change in (
        lambda: set_lookalikes(gallery, {1: b"earlier list", 4: b"staying list"}),
        lambda: gallery.enroll("Ada Secret", ADA[3]),
        lambda: add_crowd(gallery, 1500),  # pages split, and the keys fill a second block
        lambda: set_lookalikes(gallery, {1: b"latest entry"}),
        lambda: gallery.enroll("Eve", EVE[0], force=True),
    ):
        examiner.look()
        change()
    gone = traces_of(gallery, "Ada Secret")
    kept = traces_of(gallery, "Bob Stays")
    assert len(gone) == 14 and among(gone, examiner.readable()) == gone

    assert gallery.remove("Ada Secret") == 4
    readable = examiner.readable()
    assert not among([*gone, b"earlier list"], readable) and among(kept, readable) == kept
    assert gallery.verify("Bob Stays", BOB[4])


def test_a_removed_photo_and_an_old_name_are_erased_too(gallery, place):
    examiner, before = Examiner(place), traces_of(gallery, "Ada Secret")
    examiner.look()
    gallery.remove("Ada Secret", photo=2)
    after = traces_of(gallery, "Ada Secret")
    assert len(after) == len(before) - 3 and among(before, examiner.readable()) == after
    gallery.rename("Ada Secret", "Ada")
    assert among(before, examiner.readable()) == after[1:]


def test_a_restore_and_a_migration_erase_what_they_replace(gallery, place, tmp_path):
    gallery.backup(tmp_path / "copy")
    gallery.enroll("Eve Secret", EVE[:3])
    examiner, eve = Examiner(place), traces_of(gallery, "Eve Secret")
    examiner.look()
    Gallery.restore(tmp_path / "copy", place)
    assert not among(eve, examiner.readable())
    templates = traces_of(gallery, "Ada Secret")[4:7]
    gallery.migrate(
        facespace.train(
            facespace.Faces.from_images(*make_faces(20, 4)), "eigenfaces", far=0.01, fpir=0.05
        )
    )
    assert not among(templates, examiner.readable())


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_the_old_cohort_is_erased_with_the_person(place, is_upgraded):
    images, names = make_faces(30, 4)
    faces = facespace.Faces.from_images(images, names)
    model = facespace.train(faces, "eigenfaces", far=0.01, settings={"cohort": "t-norm"})
    with Gallery.create(place, model) as gallery:
        gallery.enroll("Ada", images[:2], force=True)
        if is_upgraded:
            with gallery._cache.writing() as (records, _):
                records.replace_model(model.to_bytes())
        theirs = [row[:4].tobytes() for row in model.chain.projection.cohort[:2].astype("<f4")]
        examiner = Examiner(place)
        assert among(theirs, examiner.readable()) == theirs
        gallery.remove("Ada")
        assert not among(theirs, examiner.readable())
        with Gallery.open(place) as other:
            assert other.model.to_bytes() == gallery.model.to_bytes() != model.to_bytes()


def test_lookalikes_stay_with_their_person_until_the_model_changes(gallery, place, tmp_path):
    lists = {1: bytes(384), 4: b""}
    set_lookalikes(gallery, lists | {2: b"a photo's id", 99: b"nobody's"})
    gallery.rename("Ada Secret", "Ada")
    gallery.enroll("Ada", ADA[3])
    gallery.remove("Ada", photo=1)
    gallery.backup(tmp_path / "copy")
    gallery.enroll("Eve", EVE[0])
    gallery.remove("Eve")
    gallery.remove("Bob Stays")
    assert lookalikes(gallery, 1, 2, 4, 99) == {1: bytes(384)}
    assert add_crowd(gallery, 1).people.tolist() == [9]  # neither Bob's id nor Eve's

    Gallery.restore(tmp_path / "copy", place)
    Gallery.encrypt(place, tmp_path / "key")
    with Gallery.open(place, key_file=tmp_path / "key") as encrypted:
        assert lookalikes(encrypted, 1, 2, 4, 99) == lists
        encrypted.migrate(quick_model())
        assert lookalikes(encrypted, 1, 4) == {1: b"", 4: b""}


@pytest.mark.parametrize(
    ("place", "version"), [("file", 1), ("file", 2), ("postgres", 2)], indirect=["place"]
)
def test_an_upgrade_keeps_everything_and_leaves_nothing_in_the_clear(place, version):
    put_released(place, version)

    def everything(gallery):
        photos = {name: (gallery.photos(name), traces_of(gallery, name)) for name in PEOPLE}
        answers = gallery.verify("first", CLIENT), gallery.identify(CLIENT)
        return photos, answers, gallery.spelled_like("FIRST"), gallery.model.to_bytes()

    with Gallery.open(place) as gallery, Gallery.open(place) as other:
        before, traces = everything(other), traces_of(gallery, "zwëite")
        with pytest.raises(facespace.FacespaceError, match="Nobody"):
            gallery.remove("Nobody")
        assert gallery.summary()["format"] == version
        assert among(traces[:3], stored_bytes(place)) == traces[:3]

        gallery.rename("first", "first")
        assert other.summary()["format"] == 3 and everything(other) == before
        assert not among(traces, stored_bytes(place))
        other.enroll("third", EVE[0], force=True)
        assert gallery.photos("third")[0].id == 4


@posix
@pytest.mark.parametrize(
    ("place", "change", "version"),
    [
        ("file", "remove", 1),
        ("file", "encrypt", 2),
        ("file", "rekey", 3),
        ("postgres", "remove", 2),
        ("postgres", "remove", 3),
        ("postgres", "encrypt", 3),
        ("postgres", "rekey", 3),
    ],
    indirect=["place"],
)
def test_a_kill_at_any_step_leaves_the_old_gallery_or_the_new(place, change, version, tmp_path):
    script = Path(__file__).with_name("killed_at_each_step.py")
    command = [sys.executable, script, change, str(version), place, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) >= 5


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("version", [2, 3])
def test_on_a_nearly_full_disk_a_person_is_erased_or_stays_enrolled(small_disk, version):
    put_released(path := small_disk / "g", 2)
    examiner = Examiner(path)
    with Gallery.open(path) as gallery:
        if version == 3:
            add_crowd(gallery, 20_000)
            examiner.look()
        traces, failures = traces_of(gallery, "zwëite")[1:], 0
        with suppress(OSError), (small_disk / "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(2**16))
        # Room is made little by little, so the disk fills up at each step of the removal in turn.
        while True:
            try:
                gallery.remove("zwëite")
                break
            except StorageError as error:
                assert "space left on the disk" in str(error)
                assert ("older gallery's first change" in str(error)) == (version == 2)
                assert traces_of(gallery, "zwëite")[1:] == traces
                failures += 1
                os.truncate(filler.name, Path(filler.name).stat().st_size - 2**15)
        assert not among(traces, examiner.readable()) and len(gallery.photos("first")) == 2
    assert failures > 3
    assert version == 2 or failures * 2**15 < path.stat().st_size / 4


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on memory")
@in_a_file
def test_a_removal_needs_far_less_memory_than_the_gallery_has_bytes(gallery, place):
    crowd = add_crowd(gallery, 100)
    with gallery._cache.writing() as (records, _):
        records.keep_faces(crowd.ids, [bytes(1_000_000)] * 100)
    traces, examiner = traces_of(gallery, "Ada Secret"), Examiner(place)
    examiner.look()
    program = """if True:
        import resource, sys, facespace
        gallery = facespace.Gallery.open(sys.argv[1])
        gallery.remove("n7")  # whatever a removal imports
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 20_000_000,) * 2)
        gallery.remove("Ada Secret")"""
    done = subprocess.run([sys.executable, "-c", program, place], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not among(traces[:4], examiner.readable(look=False))


@in_a_file
def test_a_file_that_a_viewer_keeps_in_wal_mode_works_alike(gallery, place, tmp_path, monkeypatch):
    gallery.backup(tmp_path / "copy")
    examiner, ada = Examiner(place), traces_of(gallery, "Ada Secret")
    # In another process, since reading the file here would drop a viewer's locks.
    program = """if True:
        import sqlite3, sys
        viewer = sqlite3.connect(sys.argv[1], isolation_level=None)
        for line in sys.stdin:
            print(len(viewer.execute(line).fetchall()), flush=True)"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program, place], **pipes) as viewer:

        def view(*statements):
            for statement in statements:
                print(statement, file=viewer.stdin, flush=True)
                rows = int(viewer.stdout.readline())
            return rows

        people = "SELECT id FROM facespace_people"
        view("PRAGMA journal_mode = WAL", people)
        add_crowd(gallery, 500)
        examiner.look()
        gallery.remove("Ada Secret")
        assert not among(ada, examiner.readable()) and view(people) == 501
        assert Gallery.restore(tmp_path / "copy", place).returned == ("Ada Secret",)
        assert view(people) == 2

        # A viewer in the middle of reading keeps the old pages alive.
        examiner.look()
        view("BEGIN", people)
        add_crowd(gallery, 500)
        monkeypatch.setattr(database, "PATIENCE", 0.1)
        with pytest.raises(StorageError, match=r"can still be recovered.*Close any program"):
            gallery.remove("Ada Secret")
        view("COMMIT")
        assert len(gallery.people()) == 501 and not among(ada, examiner.readable())

        sql(place, "DROP TABLE facespace_faces")
        Gallery.restore(tmp_path / "copy", place)
    assert [person.name for person in gallery.people()] == ["Ada Secret", "Bob Stays"]


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_a_removal_waits_for_a_dump_but_for_no_reader_of_ours(gallery, place, monkeypatch):
    with Gallery.open(place) as other, other._cache.reading() as (records, _):
        gallery.remove("Ada Secret")
        assert len(records.templates_of(records.person("Ada Secret")).ids) == 3

    monkeypatch.setattr(database, "PATIENCE", 0.3)
    with psycopg.connect(place) as dump:
        dump.execute("LOCK facespace_state IN ACCESS SHARE MODE")
        with pytest.raises(StorageError, match="locked"):
            gallery.remove("Bob Stays")
        monkeypatch.undo()
        remover = threading.Thread(target=gallery.remove, args=["Bob Stays"])
        remover.start()
        assert all(gallery.verify("Bob Stays", BOB[4]) for _ in range(5))
    remover.join()
    assert gallery.people() == []


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_readers_never_see_the_keys_half_replaced(gallery):
    add_crowd(gallery, 40)
    remover = threading.Thread(target=lambda: [gallery.remove(f"n{n}") for n in range(40)])
    remover.start()
    counts = []
    while remover.is_alive():
        counts.append(len(gallery.people()))
    assert counts == sorted(counts, reverse=True) and len(gallery.people()) == 2
