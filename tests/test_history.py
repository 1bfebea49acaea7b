"""The history: what it holds, for how long, and how it is erased."""

import csv
import io
from datetime import UTC, datetime, timedelta

import pytest
from examiner import Examiner, among
from postgres import pgbouncer
from serving import ADA, BOB, EVE, answer, bearer, client_of, quick_model, refusal, run, send

from facespace import Gallery
from facespace.errors import RequestError
from facespace.events import Event
from facespace.store import history_rows


def came(gallery, name, source="Door", **ago):
    gallery.history.record(Event("arrived", name, datetime.now(UTC) - timedelta(**ago), source))


def sources(gallery, *since, **options):
    return [event.source for event in gallery.history.events(*since, **options)]


def test_verdicts_are_kept_once_that_is_asked_for(with_ada):
    client, till = client_of(with_ada), bearer(with_ada, "program", "=Till")
    send(client, "verify", "Ada", ADA[4], headers=till)
    assert client.get("/v1/history").json() == {"kept_for": None, "events": []}
    assert "--keep" in run("log", with_ada.path).output

    assert "30 days" in run("log", with_ada.path, "--keep", "30d").output
    for name, photo in ("Ada", ADA[4]), ("Ada", EVE[0]), ("Typed Secret", EVE[0]), ("Ada", b"x"):
        send(client, "verify", name, photo, headers=till)
    with_ada.rename("Ada", "+Ada")
    events = answer("log", with_ada.path, "--since", "1h")["events"]
    assert [(each["event"], each["name"], each["source"], each["live"]) for each in events] == [
        ("accepted", "+Ada", "=Till", None),
        ("rejected", "+Ada", "=Till", None),
        ("rejected", None, "=Till", None),
    ]
    assert b"Typed Secret" not in Examiner(with_ada.path).readable()
    assert client.get("/v1/history?last=2").json() == {"kept_for": "30 days", "events": events[1:]}
    assert "+Ada" in run("log", with_ada.path).stdout
    exported = client.get("/v1/export").content.decode("utf-8-sig")
    for text in exported, run("log", with_ada.path, "--csv").stdout:
        first, *others = csv.DictReader(io.StringIO(text))
        assert (first["name"], first["source"], len(others)) == ("'+Ada", "'=Till", 2)
    assert refusal(client.get("/v1/history?since=soon")) == (422, "bad_request")


def test_a_brief_visit_arrives_before_it_leaves(with_ada):
    with_ada.history.keep("1d")
    for kind, microsecond in ("arrived", 501), ("left", 500):
        time = datetime.now(UTC).replace(second=0, microsecond=microsecond)
        with_ada.history.record(Event(kind, "Ada", time, "Door"))
    assert [event.event for event in with_ada.history.events()] == ["arrived", "left"]


def test_events_are_erased_with_their_person_and_after_their_time(with_ada, place, monkeypatch):
    monkeypatch.setattr(history_rows, "_ROWS_AT_ONCE", 2)
    with_ada.enroll("Bob", BOB[:3])
    with_ada.history.keep("30d")
    came(with_ada, "Bob", "door-overdue", days=31)
    came(with_ada, "Bob", "door-older", days=8)
    came(with_ada, "Ada", "door-ada", days=1)
    came(with_ada, "Bob", "door-bob")
    came(with_ada, None, "door-unknown")
    examiner = Examiner(place)
    traces = [f"door-{word}".encode() for word in ("overdue", "older", "ada", "bob", "unknown")]
    assert among(traces, examiner.readable()) == traces
    assert sources(with_ada, "7d") == sources(with_ada, last=3)
    assert among(traces, examiner.readable()) == traces[1:]
    with_ada.history.keep("1w")
    with_ada.remove("Ada", photo=1)
    assert among(traces, examiner.readable()) == traces[2:]
    with_ada.remove("Ada")
    assert among(traces, examiner.readable()) == traces[3:]
    came(with_ada, "Ada")
    assert [event.name for event in with_ada.history.events()] == ["Bob", None, None]
    with_ada.history.keep("off")
    came(with_ada, "Bob", "door-bob")
    assert not among(traces, examiner.readable())


def test_the_history_is_encrypted_and_outlasts_a_new_key_and_a_restore(with_ada, place, tmp_path):
    with_ada.history.keep("1d")
    came(with_ada, "Ada", "Secret door")
    Gallery.encrypt(place, tmp_path / "old")
    Gallery.encrypt(place, key := tmp_path / "new", old_key_file=tmp_path / "old")
    assert b"Secret door" not in Examiner(place).readable()
    with Gallery.open(place, key_file=key) as gallery:
        gallery.backup(tmp_path / "copy")
        gallery.history.keep(None)
        Gallery.restore(tmp_path / "copy", place, key_file=key)
        came(gallery, "Ada")
        assert sources(gallery) == ["Secret door", "Door"]


@pytest.mark.skipif(not pgbouncer(), reason="PgBouncer is not installed")
def test_a_door_works_behind_a_pooler(postgres):
    direct = postgres.emptied_database()
    with postgres.pooler() as port:
        pooled = direct.replace(f":{postgres.port}/", f":{port}/")
        with Gallery.create(pooled, quick_model()) as gallery, client_of(gallery) as client:
            gallery.enroll("Ada", ADA[:3])
            gallery.history.keep("1d")
            till = bearer(gallery, "program", "Till")
            assert send(client, "verify", "Ada", ADA[4], headers=till).json()["accepted"]
            assert sources(gallery) == ["Till"]
            gallery.tokens.revoke("Till")
            gallery.remove("Ada")
            assert not sources(gallery) and not gallery.tokens.list()


@pytest.mark.parametrize("time", ["30", "0d", "-1d", "1y", "999999999w", timedelta(0), 30])
def test_a_time_that_is_unclear_is_refused(with_ada, time):
    with pytest.raises(RequestError, match="such as"):
        with_ada.history.keep(time)
