"""People who are enrolled until a date, and the members' list that gives such dates."""

import struct
import time
from datetime import UTC, date, datetime, timedelta

import pytest
from examiner import Examiner, among, traces_of
from serving import ADA, BOB, EVE, answer, bearer, client_of, encoded, quick_model, run, send

from facespace import Gallery
from facespace.datasets.dates import DateColumn
from facespace.errors import DataError, RequestError
from facespace.gallery import lookalikes


def local(*parts):
    return datetime(*parts).astimezone()


def ends(gallery):
    return {person.name: person.until for person in gallery.people()}


def test_a_visitor_matches_nothing_from_the_moment_that_their_time_is_up(with_ada, monkeypatch):
    with_ada.enroll("Bob", BOB[:3], until="1h")
    assert with_ada.verify("Bob", BOB[4]) and with_ada.identify(BOB[4])[0].name == "Bob"
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    claim, (found,) = with_ada.verify("Bob", BOB[4]), with_ada.identify(BOB[4])
    assert not claim and "time is up" in claim.advice
    assert found.name is None and [each.name for each in found.candidates] == ["Ada"]
    assert [visit.name for visit in with_ada.watch(BOB[3:])] == [None]
    till = bearer(with_ada, "program")
    verdict = send(client_of(with_ada), "verify", "Bob", BOB[4], headers=till).json()
    assert verdict == {"accepted": False, "live": None}
    # More photos do not renew it.
    assert "matches nothing" in with_ada.enroll("Bob", BOB[3]).warnings[-1]
    with_ada.set_until("Bob", "never")
    assert with_ada.verify("Bob", BOB[4])


@pytest.mark.parametrize("small_gallery", [512, 0])
def test_an_expired_person_is_no_rival(with_ada, monkeypatch, small_gallery):
    monkeypatch.setattr(lookalikes, "SMALL_GALLERY", small_gallery)
    with_ada.enroll("Visitor", ADA[4:], force=True)
    assert not with_ada.verify("Ada", ADA[4])
    with_ada.set_until("Visitor", date(2020, 1, 1))
    assert with_ada.verify("Ada", ADA[4]) and with_ada.identify(ADA[4])[0].name == "Ada"
    assert with_ada.enroll("Ada", ADA[5]).warnings == ()


def test_the_expired_are_erased_and_dates_outlast_all_else(with_ada, place, tmp_path):
    with_ada.enroll("Bob Secret", BOB[:3], until="2020-01-01")
    with_ada.enroll("Eve", EVE[:3], until="2090-01-01T18:00+01:00")
    expected = {"Ada": None, "Bob Secret": local(2020, 1, 2)}
    expected["Eve"] = datetime(2090, 1, 1, 17, tzinfo=UTC)
    with_ada.backup(tmp_path / "copy")
    with_ada.set_until("Eve", "never")
    Gallery.restore(tmp_path / "copy", place)
    assert ends(with_ada) == expected
    listed = client_of(with_ada).get("/v1/people").json()["people"]
    assert ["until" in person for person in listed] == [False, True, True]

    his_end = struct.pack("<qq", 4, int(local(2020, 1, 2).timestamp()))
    examiner, traces = Examiner(place), [*traces_of(with_ada, "Bob Secret"), his_end]
    assert among(traces, examiner.readable()) == traces
    assert answer("remove", place, "--expired")["removed"] == ["Bob Secret"]
    assert not among(traces, examiner.readable())
    assert with_ada.remove_expired() == {}
    Gallery.encrypt(place, tmp_path / "key")
    with Gallery.open(place, key_file=tmp_path / "key") as encrypted:
        assert ends(encrypted) == {"Ada": None, "Eve": expected["Eve"]}


def test_the_commands_set_and_show_a_date(with_ada):
    run("enroll", with_ada.path, "Ada", "--until", "2090-03-01")
    assert ends(with_ada) == {"Ada": local(2090, 3, 2)}
    assert "until 2090-03-02 00:00" in run("list", with_ada.path).stdout
    assert "2027-01-31" in run("enroll", with_ada.path, "Ada", "--until", "1/2/90", status=2).stderr
    run("enroll", with_ada.path, "Nobody", "--until", "7d", status=2)
    for words in [], ["Ada", "--expired"], ["--expired", "--photo", 1]:
        run("remove", with_ada.path, *words, status=2)
    assert "Nobody" in run("remove", with_ada.path, "--expired").stdout


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "club").mkdir()
    photos = {"bob": BOB[0], "bob2": BOB[1], "eve": EVE[0], "blank": 0 * EVE[0]}
    for name, photo in photos.items():
        (folder / f"{name}.png").write_bytes(encoded(photo))
    (folder / "card.pdf").write_text("%PDF")
    return folder


def test_a_members_list_is_enrolled_and_its_bad_rows_are_listed(with_ada, folder):
    rows = [
        "Members of the workshop;;;",
        "Name;Email;Photo;Membership ends",
        "Bob Ö;b@example.org;BOB.png;03/04/2090",
        "Bob Ö;;bob2.png;",
        "Ada;a@example.org;;31/12/2020",
        ";;;",
        "Cy;;;",
        "Di;;gone.png;",
        "Ed;;blank.png;",
        "Flo;;card.pdf;",
        "Gu\u0301s;;eve.png;soon",
        ";;eve.png;",
        "=Eve;;eve.png;",
    ]
    (folder / "members.csv").write_text("\r\n".join(rows), "utf-8-sig")
    done = answer("enroll", with_ada.path, "--from", folder / "members.csv")
    causes = {
        "Row 5 (Ada)": "ended",
        "Row 7 (Cy)": "empty",
        "Row 8 (Di)": "no file",
        "Row 9 (Ed)": "no face",
        "Row 10 (Flo)": "not an image",
        "Row 11 (Gús)": "not a whole date",
        "Row 12": "name cannot be empty",
    }
    for text, (row, cause) in zip(done["skipped"], causes.items(), strict=True):
        assert text.startswith(f"{row}: ") and cause in text
    assert ends(with_ada) == {"=Eve": None, "Ada": local(2021, 1, 1), "Bob Ö": local(2090, 4, 4)}

    # The list is found in its folder too, and a date for the others changes nobody's own.
    assert answer("enroll", with_ada.path, "--from", folder, "--until", "2080-01-01")["added"] == 0
    assert list(ends(with_ada).values()) == [
        local(2080, 1, 2),
        local(2021, 1, 1),
        local(2090, 4, 4),
    ]


def test_a_list_may_split_names_or_only_renew_them(tmp_path, folder):
    with Gallery.create(tmp_path / "g", quick_model()) as gallery:
        (sheet := folder / "a.csv").write_text("First name,Surname,Picture\nBob,Lee,bob.png")
        gallery.enroll_all(sheet)
        sheet.write_text("Name,Photo,Valid to\nBob Lee,,2090-01-01")
        assert len(gallery.enroll_all(sheet).skipped) == 1
        for text, cause in (
            ("Name,Email\nEve,e@example.org", "Name and Photo"),
            ("Name,Photo,Expires,Paid until\nEve,eve.png,,", "several columns"),
            ("Name,Photo,Until\nEve,eve.png,2090-01-01\nEve,eve.png,never", "different dates"),
        ):
            sheet.write_text(text)
            with pytest.raises(DataError, match=cause):
                gallery.enroll_all(sheet)
        assert ends(gallery) == {"Bob Lee": local(2090, 1, 2)}


def test_dates_are_read_as_spreadsheets_write_them_and_never_guessed():
    whole_day = local(2031, 4, 3) + timedelta(days=1)
    for cells in (
        ["2031-04-03"],
        ["2031/4/3 00:00:00"],
        ["3.4.2031"],
        ["03/04/31", "13/04/31"],
        ["4/3/2031", "4/13/2031"],
        ["3 Apr 2031"],
        ["3-Apr-31"],
        ["Thursday, April 3, 2031"],
        ["47941"],
    ):
        assert DateColumn(cells).end(cells[0]) == whole_day, cells
    assert DateColumn([]).end("2031-04-03 6:30 PM") == local(2031, 4, 3, 18, 30)
    unclear = ["3/4/2031"], ["3/4/2031", "13/4/2031", "4/13/2031"], ["April 2031"], ["2031"]
    for cells in *unclear, ["30"], ["31/02/2031"], ["3 April"], ["2031-04-03 18:00 XYZ"]:
        with pytest.raises(RequestError, match="Write it as in"):
            DateColumn(cells).end(cells[0])
