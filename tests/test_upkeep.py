"""Backups, restores and changes of model, under galleries that are open meanwhile."""

import os
import shutil
import stat

import numpy as np
import pytest
from click.testing import CliRunner
from examiner import Examiner, sql
from PIL import Image
from released import put_released
from serving import ADA, BOB, EVE, client_of, quick_model, refusal, send
from synthetic import make_faces

import facespace
from facespace import Faces, Gallery
from facespace.cli import cli
from facespace.errors import DataError, RequestError, StorageError
from facespace.gallery import enrolment, migration


@pytest.fixture(scope="module")
def other_model():
    faces = Faces.from_images(*make_faces(40, 4))
    return facespace.train(faces, "whitened-pca", far=0.01, settings={"pca": 30, "metric": "angle"})


@pytest.fixture
def gallery(place):
    with Gallery.create(place, quick_model()) as gallery:
        gallery.enroll("Ada", ADA[:3])
        gallery.enroll("Bob", BOB[:3])
        yield gallery


@pytest.fixture
def originals(tmp_path):
    """A folder of no known layout, where the photos have other names and formats."""
    (folder := tmp_path / "originals" / "old").mkdir(parents=True)
    for number, photo in enumerate([*ADA[:3], *BOB[:3], EVE[0]]):
        Image.fromarray(photo).save(folder / f"{number}.{'bmp' if number % 2 else 'png'}")
    (folder / "broken.png").write_text("not a photo")
    return folder.parent


def names(gallery):
    return [person.name for person in gallery.people()]


def test_a_restore_is_followed_at_once_and_says_who_came_and_went(gallery, place, tmp_path):
    photos, score = gallery.photos("Bob"), gallery.verify("Bob", BOB[4]).score
    assert gallery.backup(tmp_path / "copy").photos == 6
    saved = (tmp_path / "copy").read_bytes()
    gallery.remove("Bob")
    gallery.enroll("Eve", EVE[:3])
    assert gallery.identify(EVE[4])[0].name == "Eve"

    done = Gallery.restore(tmp_path / "copy", place)
    assert (done.people, done.returned, done.dropped) == (2, ("Bob",), ("Eve",))
    assert [c.name for c in gallery.identify(BOB[4])[0].candidates] == ["Bob", "Ada"]
    assert (gallery.photos("Bob"), gallery.verify("Bob", BOB[4]).score) == (photos, score)
    assert gallery.enroll("Eve", EVE[:3]).added == 3
    assert (tmp_path / "copy").read_bytes() == saved


def test_nothing_is_replaced_unasked_or_by_a_damaged_copy(gallery, place, tmp_path):
    copy, model = tmp_path / "copy", tmp_path / "m.model"
    gallery.backup(copy)
    with pytest.raises(StorageError, match="exists already"):
        gallery.backup(copy)
    with pytest.raises(RequestError, match="onto itself"):
        gallery.backup(place, replace=True)
    quick_model().save(model)
    with pytest.raises(RequestError, match="does not look like a gallery"):
        Gallery.restore(copy, model)
    ((row,),) = sql(copy, "SELECT content FROM facespace_photos WHERE id = 6")
    copy.write_bytes(copy.read_bytes().replace(row[50:66], bytes(16)))
    gallery.enroll("Eve", EVE[0])
    with pytest.raises(StorageError, match=r"copy.*damaged"):
        Gallery.restore(copy, place)
    assert names(gallery) == ["Ada", "Bob", "Eve"]


def test_a_restore_over_damage_says_who_is_back_or_that_it_cannot_tell(gallery, place, tmp_path):
    gallery.backup(copy := tmp_path / "copy")
    gallery.remove("Bob")
    sql(place, "DROP TABLE facespace_photos")
    done = Gallery.restore(copy, place)
    assert (done.returned, done.note) == (("Bob",), None)
    sql(place, "DELETE FROM facespace_blocks")
    said = CliRunner().invoke(cli, ["restore", str(copy), str(place)]).output
    assert "removed after the backup was made is back" in said and names(gallery) == ["Ada", "Bob"]


def test_a_restore_replaces_a_gallery_of_an_earlier_format(gallery, place, tmp_path):
    gallery.backup(tmp_path / "copy")
    for version in (1, 2) if place == gallery.path else (2,):
        put_released(place, version)
        assert Gallery.restore(tmp_path / "copy", place).dropped == ("first", "zwëite")
        assert gallery.verify("Ada", ADA[4])


@pytest.mark.skipif(os.name != "posix", reason="needs links and owners")
@pytest.mark.parametrize("place", ["file"], indirect=True)
def test_a_restore_over_damage_keeps_the_link_the_owner_and_the_mode(gallery, place, tmp_path):
    gallery.backup(tmp_path / "copy")
    (link := tmp_path / "link").symlink_to(place)
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(place, *owner)
    place.chmod(0o660)
    os.truncate(place, 50_000)
    Gallery.restore(tmp_path / "copy", link)
    now = place.stat()
    assert link.is_symlink() and names(gallery) == ["Ada", "Bob"]
    assert (now.st_uid, now.st_gid, stat.S_IMODE(now.st_mode)) == (*owner, 0o660)


def test_a_gallery_moves_from_a_file_to_a_database_and_back(postgres, tmp_path):
    address = postgres.new_address()
    with Gallery.create(tmp_path / "first", quick_model(), keep_faces=True) as first:
        first.enroll("Zoë 李", ADA[:3])
        first.backup(address)
        Gallery.restore(address, tmp_path / "last")
        for place in address, tmp_path / "last":
            with Gallery.open(place) as copy:
                assert copy.verify("Zoë 李", ADA[4]) == first.verify("Zoë 李", ADA[4])
                assert copy.photos("Zoë 李") == first.photos("Zoë 李")
                assert copy.migrate(quick_model()).photos == 3


@pytest.mark.parametrize("place", ["file"], indirect=True)
@pytest.mark.parametrize("put", [shutil.copyfile, shutil.move], ids=["cp", "mv"])
def test_a_service_follows_a_file_that_is_replaced_by_other_means(gallery, place, tmp_path, put):
    shutil.copyfile(place, tmp_path / "copy")
    others = make_faces(2, 3, seed=7)[0].reshape(2, 3, 56, 46)
    with client_of(gallery) as client:
        send(client, "enroll", "Eve", *EVE[:3])
        assert send(client, "identify", None, EVE[4]).json()["results"][0]["name"] == "Eve"
        put(tmp_path / "copy", place)
        with Gallery.open(place) as command:
            command.enroll("First", others[0])
            command.remove("Bob")
        assert send(client, "enroll", "Second", *others[1]).is_success
        found = send(client, "identify", None, EVE[4]).json()["results"][0]["candidates"]
        assert sorted(each["name"] for each in found) == ["Ada", "First", "Second"]
        assert refusal(send(client, "verify", "Bob", BOB[4])) == (404, "unknown_person")
        assert client.get("/health").json() == {"status": "ok"}
        place.unlink()
        for response in client.get("/health"), send(client, "verify", "Ada", ADA[4]):
            assert refusal(response) == (503, "storage")


def test_a_migration_equals_a_new_enrolment_and_open_galleries_follow(
    gallery, place, other_model, originals, tmp_path
):
    photos = gallery.photos("Ada")
    assert gallery.identify(ADA[4])[0].name == "Ada"
    with Gallery.open(place) as other:
        done = other.migrate(other_model, originals)
    assert (done.people, done.photos, done.lost, done.skipped) == (2, 6, (), ())
    with Gallery.create(tmp_path / "fresh", other_model) as fresh:
        fresh.enroll_all(Faces.from_images([*ADA[:3], *BOB[:3]], ["Ada"] * 3 + ["Bob"] * 3))
        expected = fresh.identify(ADA[4])[0].score
    assert gallery.identify(ADA[4])[0].score == pytest.approx(expected, abs=1e-5)
    assert gallery.model.method.name == "whitened-pca" and gallery.photos("Ada") == photos


def test_a_migration_loses_nobody_unasked(gallery, other_model, originals):
    gallery.enroll("Eve", EVE[1])
    gallery.enroll("Ada", ADA[3])
    planned = gallery.migrate(other_model, originals, dry_run=True)
    assert planned.lost == ("Eve",) and len(planned.skipped) == 2
    with pytest.raises(DataError, match="1 person would be lost: Eve"):
        gallery.migrate(other_model, originals)
    assert gallery.summary()["photos"] == 8 and gallery.model.method.name == "eigenfaces"
    assert gallery.migrate(other_model, originals, force=True) == planned
    assert [person.to_dict() for person in gallery.people()] == [
        {"name": name, "photos": 3} for name in ("Ada", "Bob")
    ]


def test_a_migration_loses_no_photo_unasked(gallery, other_model, originals):
    gallery.enroll("Ada", ADA[3:5])
    with pytest.raises(DataError, match="1 person would lose some photos: Ada"):
        gallery.migrate(other_model, originals)
    assert len(gallery.photos("Ada")) == 5
    done = gallery.migrate(other_model, originals, force=True)
    assert (done.lost, done.reduced, len(gallery.photos("Ada"))) == ((), ("Ada",), 3)


def test_a_migration_keeps_the_rates_that_the_owner_chose(gallery, other_model, originals):
    gallery.recalibrate(facespace.recalibrate(gallery.model, far=0.0001, fpir=0.002))
    gallery.migrate(other_model, originals)
    expected = facespace.recalibrate(other_model, far=0.0001, fpir=0.002)
    assert gallery.model.calibration == expected.calibration != other_model.calibration


def test_changes_that_cross_a_migration_are_kept(
    gallery, place, other_model, originals, monkeypatch
):
    def after(owner, name, action):
        original = getattr(owner, name)

        def wrapper(*arguments):
            monkeypatch.undo()
            original(*arguments)
            with Gallery.open(place) as other:
                action(other)

        monkeypatch.setattr(owner, name, wrapper)

    after(migration._Work, "convert", lambda g: (g.enroll("Eve", EVE[0]), g.remove("Bob")))
    assert gallery.migrate(other_model, originals).people == 2
    after(enrolment.Review, "compare_together", lambda g: g.migrate(quick_model(), originals))
    gallery.enroll("Bob", BOB[:3], force=True)
    assert gallery.model.method.name == "eigenfaces" and names(gallery) == ["Ada", "Bob", "Eve"]
    assert gallery.verify("Bob", BOB[4]) and gallery.verify("Eve", EVE[0])


def test_kept_faces_stand_in_for_the_photos_and_go_with_their_person(data, yunet, sface, tmp_path):
    ready = facespace.load_model("ready", detector=yunet, network=sface)
    ada, bob = (sorted((data / "muct-photos").glob(f"i00{n}*.jpg")) for n in (0, 1))
    with Gallery.create(tmp_path / "g", ready, keep_faces=True) as gallery:
        gallery.enroll("Ada", ada[:2])
        gallery.enroll("Bob", bob[0])
        before = gallery.verify("Ada", ada[2]).score
        assert gallery.migrate(ready).photos == 3
        assert gallery.verify("Ada", ada[2]).score == pytest.approx(before, abs=0.03)
        assert Examiner(gallery.path).readable().count(b"\x89PNG\r\n") == 3
        gallery.remove("Ada")
        assert Examiner(gallery.path).readable().count(b"\x89PNG\r\n") == 1


def test_a_migration_never_swaps_in_another_face_of_the_photo(data, yunet, sface, tmp_path):
    ready = facespace.load_model("ready", detector=yunet, network=sface)
    ada, bob = (Image.open(next((data / "muct-photos").glob(f"i00{n}*a-*.jpg"))) for n in (0, 1))
    # Ada is much the larger, and so is enrolled. Bob is in the middle, as a data set's subject is.
    photo = Image.new("RGB", (1250, 640))
    photo.paste(ada)
    photo.paste(bob.resize((250, 333)), (500, 140))
    with Gallery.create(tmp_path / "g", ready) as gallery:
        gallery.enroll("Ada", photo)
        planned = gallery.migrate(ready, Faces.from_images([np.array(photo)], ["x"]), dry_run=True)
    assert planned.lost == ("Ada",) and "not the enrolled one" in planned.skipped[0]
