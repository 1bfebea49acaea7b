"""`facespace serve` and `facespace demo --serve`, as processes on loopback."""

import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys

import httpx2
import pytest
from click.testing import CliRunner
from serving import ADA, BOB, EVE, FULL, VERIFY, encoded, quick_model, send, served

from facespace import Gallery
from facespace.cli import cli


@pytest.fixture
def path(tmp_path):
    with Gallery.create(tmp_path / "door.gallery", quick_model()) as gallery:
        gallery.enroll("Ada", ADA[:3])
    return gallery.path


def run(*arguments, **environment):
    return CliRunner().invoke(cli, list(map(str, arguments)), env=environment)


def connect(url, token, **options):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=30, **options)


def test_the_service_and_the_command_line_share_a_gallery(path, tmp_path):
    (bob := tmp_path / "bob.png").write_bytes(encoded(BOB[0]))
    with served("serve", path) as (process, url, said):
        assert url.startswith("http://127.0.0.1:")
        with connect(url, re.search(r"^Token: (\S+)", said, re.MULTILINE)[1]) as client:

            def who():
                return send(client, "identify", None, BOB[0]).json()["results"][0]["name"]

            assert who() is None
            assert run("enroll", path, "Bob", bob).exit_code == 0
            assert who() == "Bob"
            client.post("/v1/rename", json={"name": "Bob", "new_name": "Robert"})
            assert run("verify", path, "Robert", bob).exit_code == 0
            assert run("remove", path, "Robert").exit_code == 0
            assert who() is None
            process.send_signal(signal.SIGINT)  # with a connection still open
            assert process.wait(10) == 130
        assert process.stdout.read().strip() == "Interrupted."


def test_ctrl_c_does_not_wait_for_an_upload(path):
    with (
        served("serve", path, FACESPACE_TOKEN=FULL) as (process, url, _),
        socket.create_connection(("127.0.0.1", httpx2.URL(url).port)) as connection,
    ):
        connection.sendall(
            f"POST /v1/verify HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {FULL}\r\n"
            "Content-Length: 1000\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        assert b"100 Continue" in connection.recv(100)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130
        assert "Traceback" not in process.stdout.read()


@pytest.mark.parametrize(("options", "status"), [((), 429), (("--behind-proxy", "127.0.0.1"), 404)])
def test_only_a_stated_proxy_may_say_who_is_calling(path, options, status):
    with (
        served("serve", path, *options, FACESPACE_TOKEN=FULL) as (_, url, _),
        connect(url, FULL) as client,
    ):
        for last in range(6):
            forwarded = {"X-Forwarded-For": f"192.0.2.{last}"}
            response = send(client, "verify", "Nobody", EVE[0], headers=forwarded)
        assert response.status_code == status


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the test's certificate")
def test_tls(path, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    tls = "--tls-cert", cert, "--tls-key", key
    token = run("token", "add", path, "Till", "--role", "program").stdout.strip()
    with (
        served("serve", path, *tls, FACESPACE_VERIFY_TOKEN=VERIFY) as (_, url, said),
        connect(url, token, verify=ssl.create_default_context(cafile=cert)) as client,
    ):
        assert url.startswith("https://") and VERIFY not in said
        assert send(client, "verify", "Ada", ADA[4]).json() == {"accepted": True, "live": None}
    # A tablet can open only a link under the certificate's name.
    with served("serve", path, *tls, "--allow-host", "door.example.org:443") as (_, url, said):
        assert re.fullmatch(r"https://door\.example\.org:\d+/", url) and f"{url}#token=" in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--host 0.0.0.0", "--behind-proxy"),
        ("--behind-proxy nginx", "proxy's address"),
        ("--behind-proxy 127.0.0.1", "at least 16 characters"),
        ("--tls-key key.pem", "--tls-cert"),
        ("--tls-cert missing.pem", "No such file"),
        ("--allow-host *", "not a host name"),
        ("", "is taken"),
    ],
)
def test_what_cannot_be_served_gets_one_message(path, options, message):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run("serve", path, "--port", port, *options.split(), FACESPACE_TOKEN="short")
    assert result.exit_code == 2 and message in result.stderr


def test_a_missing_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    for command in ("serve", path), ("demo", "--serve"):
        result = run(*command)
        assert result.exit_code == 2 and ".[serve]" in result.stderr


def test_the_demo_offers_clients_and_strangers_and_leaves_no_gallery(tmp_path):
    quick = "from facespace.method import PRESETS as p; p['ica-codes'] = p['fisherfaces']"
    with served("demo", "--serve", first=quick, TMPDIR=str(tmp_path)) as (process, url, said):
        with connect(url, re.search(r"#token=(\S+)", said)[1]) as client:
            enrolled = {person["name"] for person in client.get("/v1/people").json()["people"]}
            offered = {sample["name"] for sample in client.get("/v1/samples").json()["samples"]}
        assert enrolled and enrolled < offered
        assert list(tmp_path.rglob("*.gallery"))
        process.terminate()
        process.wait(10)
    assert not list(tmp_path.rglob("*.gallery"))
