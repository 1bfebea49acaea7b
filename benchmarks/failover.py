"""Two services behind nginx on one gallery: under faults, and beside a gallery in a file.

FACESPACE_DATA=... python benchmarks/failover.py [SECONDS]

It starts its own PostgreSQL, services and nginx, all on loopback. Of ten calls, eight verify, one
enrolls and one removes; a removed person then tries to get in. The exit status is 1 if a change
that was acknowledged is lost, or a removed person is accepted.
"""

import http.client
import itertools
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from common import COMMAND, data, header, network, row, yunet

import facespace

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from postgres import Server, free_port

CLIENTS, TOKEN = 8, secrets.token_urlsafe()
NGINX = """daemon off; master_process off; pid nginx.pid; error_log error.log; events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    upstream facespace {{ server 127.0.0.1:{0}; server 127.0.0.1:{1}; }}
    server {{
        listen 127.0.0.1:{2};
        client_max_body_size 64m;
        location / {{
            proxy_pass http://facespace;
            proxy_http_version 1.1;
            proxy_request_buffering off;
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-For $remote_addr;
        }}
    }}
}}"""


def post(port, call, name, photo=None, terminal=1):
    """The status and the answer, or 0 if there was none. A terminal is a loopback address."""
    body, kind = json.dumps({"name": name}).encode(), "application/json"
    if photo:
        part = '--b0undary\r\nContent-Disposition: form-data; name="{}"\r\n\r\n'.format
        body = f"{part('name')}{name}\r\n{part('image')}".encode() + photo + b"\r\n--b0undary--\r\n"
        kind = "multipart/form-data; boundary=b0undary"
    source = f"127.0.{terminal // 250 % 250}.{terminal % 250 + 1}", 0
    connection = http.client.HTTPConnection("127.0.0.1", port, 30, source)
    try:
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind}
        connection.request("POST", f"/v1/{call}", body, headers)
        response = connection.getresponse()
        return response.status, json.load(response) if response.status == 200 else {}
    except OSError, http.client.HTTPException:
        return 0, {}
    finally:
        connection.close()


def load(place, photos, seconds, folder, faults=None):
    """Calls a second, their statuses, and how many changes were lost and removed people let in."""
    ports = [free_port() for _ in range(3)]
    (folder / "nginx.conf").write_text(NGINX.format(*ports))
    statuses, enrolled, removed, doubtful, admitted = [], set(), set(), set(), []
    numbers = itertools.count(2)

    def call(*arguments):
        status, answer = post(ports[2], *arguments)
        statuses.append(status)
        if status not in (200, 404):
            time.sleep(0.05)
        return status, answer

    def client(until):
        own = []
        while time.perf_counter() < until:
            number = next(numbers)
            name, photo = f"new {number}", photos[number % len(photos)]
            for _ in range(7):
                call("verify", str(number % len(photos)), photo)
            if call("enroll?force=true", name, photo)[0] == 200:
                enrolled.add(name)
                own.append((name, photo))
            if len(own) > 2:
                name, photo = own.pop(0)
                is_gone = call("remove", name)[0] == 200
                (removed if is_gone else doubtful).add(name)
                if is_gone and call("verify", name, photo, number)[1].get("accepted"):
                    admitted.append(name)

    with ExitStack() as stack:

        def start(*command):
            environment = os.environ | {"FACESPACE_TOKEN": TOKEN}
            process = subprocess.Popen(map(str, command), env=environment, stdout=log, stderr=log)
            stack.callback(lambda: (process.kill(), process.wait()))
            return process

        log = stack.enter_context((folder / "log").open("a"))
        how = "--behind-proxy", "127.0.0.1", "--detector", yunet(), "--network", network()
        services = [start(COMMAND, "serve", place, "--port", port, *how) for port in ports[:2]]
        start("nginx", "-p", folder, "-e", "error.log", "-c", "nginx.conf")
        for port in ports:
            assert any(
                time.sleep(0.1) or post(port, "verify", "0", photos[0])[0] for _ in range(200)
            )
        began = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = pool.map(client, [began + seconds] * CLIENTS)
            if faults:
                time.sleep(seconds / 4)
                services[0].kill()
                time.sleep(seconds / 4)
                faults.stop()
                time.sleep(1)
                faults.start()
            list(clients)
        rate = len(statuses) / (time.perf_counter() - began)
        assert post(ports[2], "verify", "0", photos[0])[1]["accepted"], "it has not recovered"
    with facespace.Gallery.open(place) as gallery:
        people = {person.name for person in gallery.people()}
    lost = len(enrolled - removed - doubtful - people) + len(removed & people)
    return rate, Counter(statuses), len(enrolled) + len(removed), lost, len(admitted)


def main(seconds, folder, server):
    orl = facespace.load_faces(data() / "orl")
    models = {
        "ready": (
            facespace.load_model("ready", detector=yunet(), network=network()),
            sorted(data().glob("muct/*qa-*.jpg"))[:20],
        ),
        "eigenfaces": (facespace.train(orl[:300], "eigenfaces"), [f.source for f in orl[300::10]]),
    }
    header("Model", "Gallery", "Calls a second", "Statuses", "Changes", "Lost", "Removed, let in")
    is_sound = True
    for title, (model, paths) in models.items():
        runs = {"File": folder / title, "PostgreSQL": server.new_address()}
        runs["PostgreSQL, with faults"] = server.new_address()
        for kind, place in runs.items():
            with facespace.Gallery.create(place, model) as gallery:
                for number, path in enumerate(paths):
                    gallery.enroll(str(number), path, force=True)
            photos, faults = [path.read_bytes() for path in paths], "faults" in kind and server
            rate, statuses, *counts = load(place, photos, seconds, folder, faults)
            row(title, kind, f"{rate:.0f}", dict(sorted(statuses.items())), *counts)
            is_sound &= not any(counts[1:])
    assert "open-sesame" not in (folder / "log").read_text(), "the password is in the log"
    return is_sound


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Server() as postgres:
        sys.exit(not main(float((*sys.argv, 20)[1]), Path(scratch), postgres))
