"""Named tokens and their roles, in the library, on the command line and in the service."""

import asyncio
import hashlib
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
from examiner import Examiner, stored_bytes
from released import PEOPLE, put_released
from serving import ADA, EVE, TERMINAL, answer, bearer, client_of, encoded, refusal, run, send

from facespace import Gallery
from facespace.errors import NameTakenError, RequestError, StorageError, UnknownTokenError
from facespace.store.keyring import Keyring


def test_a_token_is_stored_as_a_hash_and_revoked_at_once_in_every_service(with_ada, place):
    with Gallery.open(place) as other:
        first, second = client_of(with_ada), client_of(other)
        granted = first.post("/v1/grant", json={"name": " Till ", "role": "program"}).json()
        till = {"Authorization": f"Bearer {granted['token']}"}
        (listed,) = second.get("/v1/tokens").json()["tokens"]
        assert listed.keys() == {"name", "role", "added", "last_used"}
        assert (listed["name"], listed["role"], listed["last_used"]) == ("Till", "program", None)
        verdict = send(second, "verify", "Ada", ADA[4], headers=till).json()
        assert verdict == {"accepted": True, "live": None}
        assert datetime.now(UTC) - with_ada.tokens.list()[0].last_used < timedelta(minutes=1)

        examiner, secret = Examiner(place), granted["token"].encode()
        digest, readable = hashlib.sha256(secret).hexdigest().encode(), examiner.readable()
        assert digest in readable and secret not in readable
        assert first.post("/v1/revoke", json={"name": "till"}).is_success
        for client in first, second:
            refused = send(client, "verify", "Ada", ADA[4], headers=till)
            assert refusal(refused) == (401, "unauthorized")
        assert digest not in examiner.readable()


def test_a_token_that_is_revoked_during_an_upload_gets_no_verdict(with_ada):
    client, headers = client_of(with_ada), bearer(with_ada, "program", "Till")
    form = {"data": {"name": "Ada"}, "files": {"image": encoded(ADA[4])}}
    whole = client.build_request("POST", "/", **form)
    headers["Content-Type"] = whole.headers["Content-Type"]

    async def slowly():
        yield whole.read()[:100]
        with_ada.tokens.revoke("Till")
        yield whole.read()[100:]

    async def post():
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(client.app)) as sender:
            url = "http://localhost/v1/verify"
            return await sender.post(url, content=slowly(), headers=headers)

    assert refusal(asyncio.run(post())) == (401, "unauthorized")


def test_each_role_makes_only_its_own_calls(with_ada):
    client = client_of(with_ada)
    paths = client.get("/openapi.json").json()["paths"]
    calls = {path: method for path in paths for method in paths[path] if path != "/health"}
    common = {"/v1/verify", "/v1/challenge", "/v1/progress", "/v1/session"}
    kiosk = common | {"/v1/identify"}
    expected = {"owner": set(calls), "door": common, "kiosk": kiosk, "program": common}
    for role, own in expected.items():
        headers = bearer(with_ada, role)
        statuses = {p: client.request(calls[p], p, headers=headers).status_code for p in calls}
        assert {path for path in calls if statuses[path] not in (401, 403)} == own
        assert client.get("/v1/session", headers=headers).json()["role"] == role
    # Released programs know the start-up tokens' roles by these names.
    assert client.get("/v1/session").json()["role"] == "full"
    assert client.get("/v1/session", headers=TERMINAL).json()["role"] == "verify"


def test_a_door_gets_no_verdict_without_a_challenge(with_ada):
    client = client_of(with_ada)
    kiosks = bearer(with_ada, "kiosk"), {"Authorization": f"Bearer {client.app.state.tokens.kiosk}"}
    for frames in [ADA[4]], ADA[3:], [EVE[0]]:
        for headers in TERMINAL, *kiosks:
            response = send(client, "verify", "Ada", *frames, headers=headers)
            assert refusal(response) == (403, "needs_challenge")
            assert "--role program" in response.text
        for headers in kiosks:
            response = send(client, "identify", None, *frames, headers=headers)
            assert refusal(response) == (403, "needs_challenge")
    form = {"data": {"name": "Ada", "challenge": ""}, "files": {"image": encoded(ADA[4])}}
    response = client.post("/v1/verify", headers=bearer(with_ada, "door"), **form)
    assert refusal(response) == (409, "stale_challenge")


def test_an_owner_gets_in_while_the_gallery_cannot_be_written(with_ada, monkeypatch):
    def refuse(keyring):
        raise StorageError("The disk is full.")

    owner = bearer(with_ada, "owner")
    monkeypatch.setattr(Keyring, "save", refuse)
    assert client_of(with_ada).get("/v1/people", headers=owner).is_success


def test_tokens_are_encrypted_and_outlast_a_new_key_and_a_restore(with_ada, place, tmp_path):
    secret = with_ada.tokens.add("Secret door", "door")
    Gallery.encrypt(place, tmp_path / "old")
    Gallery.encrypt(place, key := tmp_path / "new", old_key_file=tmp_path / "old")
    assert b"Secret door" not in Examiner(place).readable()
    with Gallery.open(place, key_file=key) as gallery:
        gallery.tokens.add("Stays", "door")
        gallery.backup(copy := tmp_path / "copy")
        assert b"Secret door" not in stored_bytes(copy)
        gallery.tokens.revoke("Secret door")
        assert Gallery.restore(copy, place, key_file=key).returned_tokens == ("Secret door",)
        assert gallery.tokens.use(secret).name == "Secret door"


@pytest.mark.parametrize("version", [1, 2])
def test_the_first_token_upgrades_a_released_gallery(tmp_path, version):
    put_released(tmp_path / "g", version)
    with Gallery.open(tmp_path / "g") as gallery:
        assert gallery.tokens.list() == [] and gallery.tokens.use("fs_" + "a" * 43) is None
        assert gallery.tokens.use(gallery.tokens.add("Door", "door")).role == "door"
        assert {person.name: person.photos for person in gallery.people()} == PEOPLE


def test_the_commands_and_their_refusals(with_ada):
    name = "[bold]=Door"
    secret = answer("token", "add", with_ada.path, name, "--role", "kiosk")["token"]
    assert with_ada.tokens.use(secret).role == "kiosk"
    assert answer("token", "list", with_ada.path)["tokens"][0]["last_used"]
    listing = run("token", "list", with_ada.path).stdout
    assert name in listing and secret not in listing
    with pytest.raises(NameTakenError):
        with_ada.tokens.add(name.upper(), "door")
    for wrong in ("Door\n2", "door"), (" ", "door"), ("Door", "full"):
        with pytest.raises(RequestError):
            with_ada.tokens.add(*wrong)
    run("token", "revoke", with_ada.path, name)
    with pytest.raises(UnknownTokenError):
        with_ada.tokens.revoke(name)
