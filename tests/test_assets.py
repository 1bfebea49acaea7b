"""The downloader, against a mock hub on loopback."""

import hashlib
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from facespace import assets
from facespace.assets import SFACE, YUNET, read_asset
from facespace.cli.output import with_flags
from facespace.errors import NetworkError
from facespace.progress import listening
from facespace.version import __version__

CONTENT = bytes(range(256)) * 400
TOY = replace(
    SFACE,
    repository="someone/toy",
    filename="toy.onnx",
    revision="a" * 40,
    sha256=hashlib.sha256(CONTENT).hexdigest(),
    size=len(CONTENT),
)
PINNED = f"/someone/toy/resolve/{TOY.revision}/toy.onnx"
MAIN = "/someone/toy/resolve/main/toy.onnx"


class Hub(ThreadingHTTPServer):
    """Records each request. An answer is a file's content, a status, or a function that replies."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers = {PINNED: CONTENT}
        self.paths = []
        self.headers = []
        self.closing = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        answer = self.server.answers.get(self.path, 404)
        with suppress(ConnectionError):
            if isinstance(answer, int):
                self.begin(answer, {"Retry-After": 300})
            elif isinstance(answer, bytes):
                self.begin(200, {"Content-Length": len(answer)})
                self.wfile.write(answer)
            else:
                answer(self)

    do_HEAD = do_POST = do_GET

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def point_at(url, monkeypatch):
    """The hub's client reads HF_ENDPOINT on import, so this sets what it derives from that."""
    monkeypatch.setattr(constants, "ENDPOINT", url)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    monkeypatch.delenv("FACESPACE_NETWORK", raising=False)
    monkeypatch.delenv("FACESPACE_DETECTOR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    with Hub() as server:
        point_at(server.url, monkeypatch)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def cached_files(folder):
    return [path for path in (folder / "assets").rglob("*") if path.is_file()]


def read_in_a_new_process(hub, home):
    """Read the toy file as a user who is logged in, and give the modules that were imported."""
    script = f"""
import dataclasses, sys
from facespace.assets import SFACE, read_asset
toy = dataclasses.replace(
    SFACE, repository={TOY.repository!r}, filename={TOY.filename!r}, revision={TOY.revision!r},
    sha256={TOY.sha256!r}, size={TOY.size},
)
assert len(read_asset(toy)[0]) == toy.size
print(*sys.modules)
"""
    environment = {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "HOME": str(home),
        "HF_HOME": str(home),
        "HF_ENDPOINT": hub.url,
        "HF_TOKEN": "hf_made_up",
    }
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    return set(result.stdout.split())


def test_a_first_use_sends_one_bare_request_and_a_second_needs_no_client(hub, tmp_path):
    (tmp_path / "token").write_text("hf_made_up_login")
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login ada password made_up")
    read_in_a_new_process(hub, tmp_path)
    modules = read_in_a_new_process(hub, tmp_path)
    assert hub.paths == [PINNED]
    [headers] = hub.headers
    assert headers["user-agent"] == f"facespace/{__version__}"
    # The hub's client gives each request a random identifier.
    plain = {"host", "accept", "accept-encoding", "connection", "user-agent", "x-amzn-trace-id"}
    assert set(headers) <= plain
    assert not modules & {"httpx", "httpx2", "tqdm", "huggingface_hub.file_download"}


@pytest.mark.parametrize(("asset", "folder"), [(YUNET, "detector"), (SFACE, "network")])
def test_the_real_files_match_their_pins(asset, folder, hub, data):
    real = (data / folder / asset.filename).read_bytes()
    hub.answers[f"/{asset.repository}/resolve/{asset.revision}/{asset.filename}"] = real
    content, path = read_asset(asset)
    assert content == real == path.read_bytes()
    assert len(real) == asset.size


def test_a_redirect_to_the_hubs_storage_is_followed(hub):
    hub.answers[PINNED] = lambda reply: reply.begin(302, {"Location": "/storage"})
    hub.answers["/storage"] = CONTENT
    assert read_asset(TOY)[0] == CONTENT


def test_the_main_branch_stands_in_for_a_missing_revision(hub):
    hub.answers = {MAIN: CONTENT}
    assert read_asset(TOY)[0] == CONTENT
    assert read_asset(TOY)[0] == CONTENT
    assert hub.paths == [PINNED, MAIN]


def test_a_corrupt_cached_file_is_fetched_again(hub):
    _, path = read_asset(TOY)
    path.write_bytes(CONTENT[::-1])
    assert read_asset(TOY) == (CONTENT, path)
    assert path.read_bytes() == CONTENT
    assert hub.paths == [PINNED, PINNED]


def test_a_copy_in_the_hubs_shared_cache_is_used(hub, tmp_path):
    copy = tmp_path / "hub/models--someone--toy/snapshots/other/toy.onnx"
    copy.parent.mkdir(parents=True)
    copy.write_bytes(CONTENT)
    assert read_asset(TOY) == (CONTENT, copy)
    assert hub.paths == []


def test_downloads_at_the_same_moment_leave_one_whole_file(hub, tmp_path):
    everyone_has_asked = threading.Barrier(4, timeout=30)

    def answer_together(reply):
        everyone_has_asked.wait()
        reply.begin(200, {})
        reply.wfile.write(CONTENT)

    hub.answers[PINNED] = answer_together
    with ThreadPoolExecutor(4) as pool:
        results = set(pool.map(read_asset, [TOY] * 4))
    [path] = cached_files(tmp_path)
    assert results == {(CONTENT, path)}
    assert path.read_bytes() == CONTENT


def test_progress_goes_to_a_listener_only(capfd):
    steps = []

    def listener(items, label, total):
        for item in items:
            steps.append((label, total))
            yield item

    with listening(listener):
        read_asset(TOY)
    assert steps == [("Downloading the face network", 7)] * 7
    assert capfd.readouterr() == ("", "")


def test_a_slow_transfer_is_not_cut_off(hub, monkeypatch):
    def trickle(reply):
        reply.begin(200, {"Content-Length": len(CONTENT)})
        for start in range(0, len(CONTENT), 4096):
            time.sleep(0.06)
            reply.wfile.write(CONTENT[start : start + 4096])

    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 1.0)
    hub.answers[PINNED] = trickle
    assert read_asset(TOY)[0] == CONTENT


def test_a_busy_hub_is_asked_once_more_after_a_brief_pause(hub):
    def busy(reply):
        reply.begin(429, {"Retry-After": 0})

    def busy_once(reply):
        hub.answers[PINNED] = CONTENT
        reply.begin(429, {"Retry-After": 1})

    hub.answers[PINNED] = busy
    with pytest.raises(NetworkError, match="429"):
        read_asset(TOY)
    hub.answers[PINNED], start = busy_once, time.monotonic()
    assert read_asset(TOY)[0] == CONTENT and time.monotonic() - start >= 1
    assert hub.paths == [PINNED] * 4


def stay_silent(reply):
    reply.server.closing.wait()


def hang_up_midway(reply):
    reply.begin(200, {"Content-Length": len(CONTENT)})
    reply.wfile.write(CONTENT[:50_000])


def stall_midway(reply):
    hang_up_midway(reply)
    stay_silent(reply)


def never_end(reply):
    reply.begin(200, {})
    while not reply.server.closing.is_set():
        reply.wfile.write(CONTENT)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (403, "403 Forbidden"),
        (404, "404 Not Found"),
        (429, "429 Too Many Requests"),
        (503, "503 Service Unavailable"),
        pytest.param(b"<html>Log in to the Wi-Fi</html>", "wrong checksum", id="portal"),
        (never_end, "wrong checksum"),
        (hang_up_midway, "closed connection"),
        (stay_silent, "timed out"),
        (stall_midway, "timed out"),
    ],
)
def test_a_failure_gives_its_cause_and_is_not_kept(answer, cause, hub, tmp_path, monkeypatch):
    if cause == "timed out":
        monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.3)
    hub.answers[PINNED] = answer
    with pytest.raises(NetworkError, match=cause) as raised:
        read_asset(TOY)
    assert with_flags(str(raised.value)).endswith("toy.onnx with --network or FACESPACE_NETWORK.")
    assert hub.paths == ([PINNED, MAIN] if answer == 404 else [PINNED])
    assert cached_files(tmp_path) == []


def test_no_connection(monkeypatch):
    # A port that is bound but not listening refuses connections.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_at(f"http://127.0.0.1:{closed.getsockname()[1]}", monkeypatch)
        with pytest.raises(NetworkError, match=r"127\.0\.0\.1.*connection failed.*refused"):
            read_asset(TOY)


def test_offline_mode(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(NetworkError, match=r"offline mode.*FACESPACE_NETWORK"):
        read_asset(TOY)
    assert hub.paths == []


def test_an_unwritable_cache_is_noticed_before_the_download(hub, tmp_path):
    (tmp_path / "assets").write_text("This file is in the folder's way.")
    with pytest.raises(NetworkError, match=r"cannot be written.*HF_HOME.*FACESPACE_NETWORK"):
        read_asset(TOY)
    assert hub.paths == []


def test_a_named_file_comes_first_and_may_have_any_checksum(hub, tmp_path, monkeypatch):
    by_argument = tmp_path / "argument.onnx"
    by_argument.write_bytes(b"one")
    by_variable = tmp_path / "variable.onnx"
    by_variable.write_bytes(b"two")
    monkeypatch.setenv("FACESPACE_NETWORK", str(by_variable))
    assert read_asset(TOY, by_argument) == (b"one", by_argument)
    assert read_asset(TOY) == (b"two", by_variable)
    assert hub.paths == []


def test_a_named_file_that_is_missing_or_too_large(hub, tmp_path, monkeypatch):
    path = tmp_path / "mine.onnx"
    with pytest.raises(NetworkError, match=r"mine\.onnx.*No such file"):
        read_asset(TOY, path)
    monkeypatch.setattr(assets, "_MAX_OWN_FILE_BYTES", 1_000_000)
    path.write_bytes(bytes(1_000_001))
    with pytest.raises(NetworkError, match=r"mine\.onnx: is over 1 MB"):
        read_asset(TOY, path)
    assert hub.paths == []
