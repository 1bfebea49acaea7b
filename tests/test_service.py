"""The API and its guards, in process."""

import asyncio
import base64
import gc
import io
import logging
import sqlite3
import tempfile
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx2
import numpy as np
import pytest
from PIL import Image
from serving import (
    ADA,
    BOB,
    EVE,
    FULL,
    TERMINAL,
    bearer,
    client_of,
    encoded,
    refusal,
    send,
)

from facespace import Gallery, limits
from facespace.errors import RequestError, StorageError
from facespace.images import Upload
from facespace.service import create_app
from facespace.service.refusals import Refusal
from facespace.service.throttle import FREE_FAILURES, NAMES, PAUSE_SECONDS, TERMINALS, settle
from facespace.service.workers import Workers
from facespace.store.database import FORMAT
from facespace.store.timers import Timers

FORM = {"Content-Type": "multipart/form-data; boundary=b"}


@pytest.fixture
def gallery(with_ada):
    return with_ada


@pytest.fixture
def program(gallery):
    return bearer(gallery, "program")


@pytest.fixture
def client(gallery):
    with client_of(gallery) as client:
        yield client


def test_answers_equal_the_librarys(client, gallery, place):
    enrolled = send(client, "enroll", "Bob", *BOB[:3]).json()
    assert "Close relatives" in enrolled.pop("promise")
    assert enrolled == {"name": "Bob", "added": 3, "photos": 3, "warnings": []}
    for photo, accepted in (BOB[4], True), (EVE[0], False):
        answer = send(client, "verify", "Bob", photo).json()
        assert answer == pytest.approx(gallery.verify("Bob", photo).to_dict())
        assert answer["accepted"] is accepted
    (found,) = send(client, "identify", None, ADA[4], params={"top": 1}).json()["results"]
    assert (found["name"], found["box"], len(found["candidates"])) == ("Ada", [0, 0, 46, 56], 1)
    assert send(client, "identify", None, EVE[0]).json()["results"][0]["name"] is None


def test_the_aligned_face_comes_when_asked_for(client, gallery):
    face = send(client, "verify", "Ada", ADA[4], params={"faces": True}).json()["face"]
    shown = Image.open(io.BytesIO(base64.b64decode(face.removeprefix("data:image/png;base64,"))))
    assert np.array_equal(shown, gallery.verify("Ada", ADA[4]).face)


@pytest.mark.parametrize(
    "name",
    ["a/b", "..", "../x", "<img onerror=alert(1)>", "'; --", "=1+1", "%2F?#&", "Zoë 李", "007"],
)
def test_any_name_works_in_every_call(client, name):
    assert send(client, "enroll", name, *BOB[:3]).json()["name"] == name
    assert {"name": name, "photos": 3} in client.get("/v1/people").json()["people"]
    assert send(client, "verify", name, BOB[4]).json()["accepted"]
    assert send(client, "identify", None, BOB[4]).json()["results"][0]["name"] == name
    renaming = {"name": name, "new_name": 2 * name}
    assert client.post("/v1/rename", json=renaming).json() == {"name": 2 * name}
    assert client.post("/v1/remove", json={"name": 2 * name}).json()["removed"] == 3
    assert send(client, "identify", None, BOB[4]).json()["results"][0]["name"] is None


def test_errors_have_one_shape_and_the_right_status(client):
    send(client, "enroll", "Bob", BOB[0])
    post, as_json = client.post, {"Content-Type": "application/json"}
    for response, expected in [
        (client.get("/docs"), (404, "not_found")),
        (client.get("/v1/people/"), (404, "not_found")),
        (client.get("/v1/verify"), (405, "method_not_allowed")),
        (post("/v1/remove", json={"name": "Eve"}), (404, "unknown_person")),
        (send(client, "verify", "Eve", EVE[0]), (404, "unknown_person")),
        (post("/v1/rename", json={"name": "Ada", "new_name": "Bob"}), (409, "name_taken")),
        (post("/v1/rename", json={"name": "Ada"}), (422, "bad_request")),
        (post("/v1/remove", content=b"\xff{", headers=as_json), (422, "bad_request")),
        (post("/v1/remove", content=rb'{"name": "\ud800"}', headers=as_json), (422, "bad_request")),
        (post("/v1/verify", json={"name": "Ada", "image": "ada.png"}), (415, "not_a_form")),
        (post("/v1/verify", content=b"--b\r\n", headers=FORM), (422, "bad_request")),
        (send(client, "verify", None, ADA[0]), (422, "bad_request")),
        (send(client, "verify", b"\xe9", ADA[0]), (422, "bad_request")),
        (send(client, "verify", "Ada", *[ADA[0]] * 101), (413, "too_large")),
        (send(client, "identify", None, ADA[0], params={"top": 0}), (422, "bad_request")),
        (send(client, "enroll", "x" * 201, EVE[0]), (413, "too_large")),
        (send(client, "enroll", "Eve", *[EVE[0]] * 17), (413, "too_large")),
    ]:
        assert refusal(response) == expected, response.request
    assert send(client, "enroll", "Eve", *[EVE[0]] * limits.MAX_UPLOAD_PHOTOS).is_success


def test_an_unknown_field_or_parameter_is_refused_in_every_call(client, gallery):
    photo, ada = {"image": encoded(ADA[4])}, {"name": "Ada"}
    good = {
        "POST verify": {"data": ada, "files": photo},
        "POST enroll": {"data": ada, "files": photo},
        "POST identify": {"data": {}, "files": photo},
        "POST progress": {"data": {"challenge": "x"}, "files": photo},
        "POST challenge": {"json": {}},
        "POST photos": {"json": ada},
        "POST rename": {"json": ada | {"new_name": "Bob"}},
        "POST remove": {"json": ada},
        "POST grant": {"json": ada | {"role": "door"}},
        "POST revoke": {"json": ada},
        **{
            f"GET {call}": {"json": {}}
            for call in ("people", "session", "samples", "tokens", "history", "export")
        },
    }
    assert len(good) == len(client.get("/openapi.json").json()["paths"]) - 1
    for call, request in good.items():
        method, path = call.replace(" ", " /v1/").split()
        body = "data" if "data" in request else "json"
        for extra in {"params": {"far": 0.1}}, {body: request[body] | {"far": "0.1"}}:
            response = client.request(method, path, **request | extra)
            assert refusal(response) == (422, "bad_request"), (call, extra)
            assert "far" in response.text or "takes no fields" in response.text
    assert [(person.name, person.photos) for person in gallery.people()] == [("Ada", 3)]
    misspelt = client.post("/v1/verify", data=ada | {"challenge_id": "x"}, files=photo)
    assert "Did you mean challenge?" in misspelt.text


def test_a_photo_needs_no_file_name(client):
    fields = {"name": (None, "Ada"), "image": (None, encoded(ADA[4]) + bytes(2_000_000))}
    assert client.post("/v1/verify", files=fields).json()["accepted"]


def test_a_form_cut_short_in_its_last_photo_enrolls_none(client):
    files = [("image", ("photo", encoded(photo))) for photo in BOB[:2]]
    whole = client.build_request("POST", "/", data={"name": "Bob"}, files=files, headers=FORM)
    cut = whole.read()[:-100]
    assert refusal(client.post("/v1/enroll", content=cut, headers=FORM)) == (422, "bad_request")
    assert client.post("/v1/enroll", content=whole.read(), headers=FORM).json()["photos"] == 2


def test_a_path_is_never_opened(client, tmp_path):
    (path := tmp_path / "ada.png").write_bytes(encoded(ADA[4]))
    fields = {"name": (None, "Ada"), "image": (None, str(path))}
    assert refusal(client.post("/v1/verify", files=fields)) == (422, "bad_image")


def test_the_servers_own_failures_go_to_the_log_alone(client, gallery, caplog, monkeypatch):
    gallery.close()
    response = client.get("/v1/people")
    assert refusal(response) == (503, "storage")
    assert "door.gallery" in caplog.text and "door.gallery" not in response.text
    monkeypatch.setattr(gallery, "people", lambda: 1 / 0)
    response = client.get("/v1/people")
    assert refusal(response) == (500, "internal")
    assert "division" in caplog.text and "division" not in response.text


def test_every_call_needs_a_token_and_terminals_may_only_verify(client):
    paths = client.get("/openapi.json").json()["paths"]
    calls = [(method, path) for path in paths for method in paths[path] if path != "/health"]
    assert len(calls) == 16
    for method, path in calls:
        for wrong in "", "Bearer ", f"Bearer {FULL}x", f"Basic {FULL}", b"Bearer \xe9":
            response = client.request(method, path, headers={"Authorization": wrong})
            assert refusal(response) == (401, "unauthorized")
        allowed = path in ("/v1/verify", "/v1/session", "/v1/challenge", "/v1/progress")
        assert (client.request(method, path, headers=TERMINAL).status_code != 403) == allowed
        kiosk = {"Authorization": f"Bearer {client.app.state.tokens.kiosk}"}
        allowed |= path == "/v1/identify"
        assert (client.request(method, path, headers=kiosk).status_code != 403) == allowed
    assert client.get("/health", headers={"Authorization": ""}).json() == {"status": "ok"}


def test_tokens_come_from_the_environment_or_at_random(gallery, monkeypatch):
    monkeypatch.setenv("FACESPACE_TOKEN", FULL)
    monkeypatch.setenv("FACESPACE_VERIFY_TOKEN", "")
    first, second = (create_app(gallery).state.tokens for _ in range(2))
    assert first.full == FULL and first.verify != second.verify and len(first.verify) >= 32
    with pytest.raises(RequestError, match="must differ"):
        create_app(gallery, verify_token=FULL)


def test_a_terminal_cannot_tell_an_unknown_name_from_a_wrong_face(client, program):
    def claim(name, photo):
        response = send(client, "verify", name, photo, headers=program, params={"faces": True})
        return response.status_code, response.headers, response.json()

    assert claim("Ada", ADA[4])[2] == {"accepted": True, "live": None}
    assert claim("Ada", EVE[0])[2] == {"accepted": False, "live": None}
    for photo in EVE[0], np.zeros_like(EVE[0]), b"text":
        assert claim("Ada", photo) == claim("Nobody", photo)


@pytest.mark.parametrize("name", ["Ada", "Nobody"])
def test_claims_made_at_once_get_no_more_draws(client, program, place, name):
    def claim(spaces):
        return send(client, "verify", name + " " * spaces, EVE[0], headers=program).status_code

    with ThreadPoolExecutor(20) as pool:
        statuses = sorted(pool.map(claim, range(20)))
    assert statuses == [200] * FREE_FAILURES + [429] * (20 - FREE_FAILURES)
    withheld = send(client, "verify", name, ADA[4], headers=program)
    assert refusal(withheld) == (429, "slow_down")
    assert 0 < int(withheld.headers["Retry-After"]) <= PAUSE_SECONDS


def test_no_verdict_is_given_while_failures_cannot_be_counted(client, program, monkeypatch):
    def refuse(timers, seconds):
        raise StorageError("The disk is full.")

    with monkeypatch.context() as disk:
        disk.setattr(Timers, "set", refuse)
        for photo in *[EVE[0]] * 25, ADA[4]:
            response = send(client, "verify", "Ada", photo, headers=program)
            assert refusal(response) == (503, "storage")
        assert refusal(client.get("/health")) == (503, "storage")
    assert client.get("/health").is_success
    assert send(client, "verify", "Ada", ADA[4]).json()["accepted"]


def test_true_claims_and_refused_photos_are_not_slowed(client):
    for _ in range(2 * FREE_FAILURES):
        assert send(client, "verify", "Ada", np.zeros_like(ADA[0])).status_code == 422
        assert send(client, "verify", "Ada", ADA[4]).json()["accepted"]


class Clocked:
    """Stands in for a gallery's database, on a clock that the test moves."""

    key_file = None

    def __init__(self):
        self.now, self._sqlite = 0, sqlite3.connect(":memory:")
        self._sqlite.execute("CREATE TABLE facespace_timers (id INTEGER PRIMARY KEY, until REAL)")
        weakref.finalize(self, self._sqlite.close)

    @contextmanager
    def transaction(self, write):
        yield SimpleNamespace(
            run=lambda *query: self._sqlite.execute(*query).fetchall(),
            now=lambda: self.now,
            format=FORMAT,
        )


def draws_in_an_hour(terminals, name=lambda now: "Ada", each_second=lambda database: None):
    database, draws = Clocked(), 0
    for database.now in range(3600):
        for terminal in range(terminals):
            with suppress(Refusal):
                settle(database, name(database.now), str(terminal), failed=True)
                draws += 1
        each_second(database)
    return draws


ONE_ALLOWANCE = FREE_FAILURES + 3600 / PAUSE_SECONDS


def test_one_terminal_cannot_lock_a_person_out_of_another():
    draws = draws_in_an_hour(1, each_second=lambda g: settle(g, "Ada", "other", failed=False))
    assert draws == pytest.approx(ONE_ALLOWANCE, abs=1)


def test_many_terminals_share_a_names_allowance():
    assert draws_in_an_hour(10) == pytest.approx(TERMINALS * ONE_ALLOWANCE, abs=1)


def test_a_terminal_that_tries_name_after_name_is_slowed():
    assert draws_in_an_hour(1, name=str) == pytest.approx(NAMES * ONE_ALLOWANCE, abs=1)


def test_failures_are_shared_outlast_a_restart_and_survive_a_flood_of_names(gallery, place):
    for name in ["Ada"] * FREE_FAILURES:
        with Gallery.open(place) as restarted:
            settle(restarted.database, name, "door", failed=True)
    for number in range(100):
        settle(gallery.database, str(number), f"terminal {number}", failed=True)
    with pytest.raises(Refusal):
        settle(gallery.database, "Ada", "door", failed=False)


def test_a_timer_runs_out_and_is_deleted(gallery, place):
    with Timers.open(gallery.database, write=True) as timers:
        timers.set({1: 0.01, 2: 100, 3: 1e6})
    time.sleep(0.02)
    with Timers.open(gallery.database, write=True) as timers:
        # The third can only have been set by a clock that was wrong.
        assert timers.left([1, 2, 3, 4]) == pytest.approx({1: 0, 2: 100, 3: 0, 4: 0}, rel=0.3)
        timers.set({2: 0})
        assert timers._connection.run("SELECT id FROM facespace_timers") == [(3,)]


def test_a_wrong_photo_is_refused_then_forced_listed_and_removed(client):
    assert refusal(send(client, "enroll", "Ada", EVE[0])) == (422, "mismatch")
    assert send(client, "enroll", "Ada", EVE[0], params={"force": True}).json()["warnings"]
    *own, wrong = client.post("/v1/photos", json={"name": "Ada"}).json()["photos"]
    assert wrong["added"].endswith("Z")
    for body, expected in ({"photo": 99}, 404), ({"photos": 4}, 422), ({"photo": wrong["id"]}, 200):
        assert client.post("/v1/remove", json={"name": "Ada"} | body).status_code == expected
    assert client.post("/v1/photos", json={"name": "Ada"}).json()["photos"] == own


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("127.0.0.1:8000", "http://127.0.0.1:8000", 200),
        ("[::1]:8000", None, 200),
        ("Door.Example", "https://door.example:8443", 200),
        ("other.example", None, 403),
        ("localhost.other.example", "http://localhost.other.example", 403),
        ("localhost:8000", "http://localhost:9000", 403),
        ("localhost:8000", "https://other.example", 403),
        ("door.example", "null", 403),
    ],
)
def test_host_and_origin_are_checked(gallery, host, origin, status):
    headers = {"Host": host} | ({"Origin": origin} if origin else {})
    client = client_of(gallery, hosts=["door.example"])
    assert [client.get(p, headers=headers).status_code for p in ("/", "/v1/people")] == [status] * 2


def stream_to(app, headers, pause=0):
    """Post a body that never ends. Returns the refusal, and how many kilobytes were taken."""
    taken = 0

    async def endless():
        nonlocal taken
        while True:
            taken += 1
            yield bytes(1000)
            await asyncio.sleep(pause)

    async def post():
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as client:
            url = "http://localhost/v1/enroll"
            return await client.post(url, content=endless(), headers=FORM | headers)

    return *refusal(asyncio.run(post())), taken


def test_bodies_are_read_only_after_the_token_and_only_up_to_the_limits(client, monkeypatch):
    full = {"Authorization": f"Bearer {FULL}"}
    monkeypatch.setattr(limits, "MAX_UPLOAD_BYTES", 50_000)
    assert stream_to(client.app, {}) == (401, "unauthorized", 0)
    assert stream_to(client.app, TERMINAL) == (403, "forbidden", 0)
    assert stream_to(client.app, full | {"Content-Length": "50001"}) == (413, "too_large", 0)
    assert stream_to(client.app, full) == (413, "too_large", 51)
    monkeypatch.setattr(limits, "MAX_HELD_BYTES", 10_000)
    assert stream_to(client.app, full) == (503, "busy", 11)
    monkeypatch.setattr(limits, "MAX_UPLOAD_SECONDS", 0.05)
    assert stream_to(client.app, full, pause=5) == (408, "too_slow", 1)
    assert send(client, "verify", "Ada", ADA[4]).json()["accepted"]


def test_uploads_reach_neither_the_disk_nor_the_log(client, monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    caplog.set_level(logging.DEBUG)
    assert send(client, "enroll", "Bob", encoded(BOB[0]) + bytes(5_000_000)).is_success
    client.post("/v1/verify", content=b"--b\r\n" + encoded(BOB[0]), headers=FORM)
    assert [path.name for path in tmp_path.iterdir()] == ["door.gallery"]
    assert {record.name.split(".")[0] for record in caplog.records} <= {"httpx", "httpx2", "PIL"}


def test_a_refused_upload_is_freed_without_the_garbage_collector(client):
    cut_short = encoded(ADA[0])[:900] + bytes(1000)
    gc.collect()
    gc.disable()
    try:
        for name, photo in ("Ada", cut_short), ("Ada", 0 * ADA[0]), ("Nobody", ADA[0]):
            send(client, "verify", name, photo)
            send(client, "identify", None, photo)
        send(client, "enroll", "Ada", 0 * ADA[0])
        client.get("/health")
        assert not [it for it in gc.get_objects() if type(it) is Upload and "photo1" in it.name]
    finally:
        gc.enable()


def test_decodes_share_one_allowance_of_pixels(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PIXELS", 2 * ADA[0].size)
    workers, photo, inside, most = Workers(), Upload(encoded(ADA[0]), "photo"), [], []
    pair = threading.Barrier(2, timeout=10)

    def work(_):
        with workers.room_for([photo]):
            inside.append(1)
            pair.wait()
            time.sleep(0.02)
            most.append(len(inside))
            inside.pop()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert max(most) == 2


def test_the_page_may_load_nothing_from_elsewhere(client):
    response = client.get("/")
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy and "*" not in policy
    assert "//" not in response.text
