"""Load a service of our own on loopback, and compare it with the library on the same work.

    FACESPACE_DATA=... python benchmarks/load.py [--seconds 60] [--clients 32] [--set photos|crops]

Clients verify, and one call in ten enrolls a new name. The library then makes exactly those calls,
on a copy of the first gallery and with a thread for each core. The exit status is 1
if a call failed or an enrolment was lost.
"""

import argparse
import asyncio
import itertools
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil
from common import data, yunet

import facespace
from facespace.errors import NoFaceError
from facespace.images import Upload
from facespace.parallel import single_threaded_blas, worker_count

ENROLL_EVERY = 10
WARM_UP = 240  # so many calls that the extra `openvino` has taken over
TOKEN = secrets.token_urlsafe()
BOUNDARY = secrets.token_hex()


@dataclass
class Run:
    seconds: float = 0.0
    calls: int = 0
    errors: list[str] = field(default_factory=list)
    enrolled: list[str] = field(default_factory=list)
    latencies: dict[str, list[float]] = field(default_factory=lambda: {"verify": [], "enroll": []})
    megabytes: list[float] = field(default_factory=list)


@dataclass
class Work:
    claims: list[tuple[str, Upload]]
    newcomers: list[Upload]


def prepare(kind: str, method: str, path: Path) -> Work:
    """Make the gallery, and find photos that it will accept, since failed claims are slowed."""
    if kind == "photos":
        faces, detector = facespace.load_faces(data() / "muct"), yunet()
        files = [(file.name[:4], file) for file in sorted(data().glob("muct-photos/*.jpg"))]
        trained = faces.people[10:70]
    else:
        faces, detector = facespace.load_faces(data() / "orl"), None
        trained = faces.people[:28]
        files = [(face.subject, face.source) for face in faces if face.subject not in trained]
    training = faces.take(i for i, subject in enumerate(faces.subjects) if subject in trained)
    model = facespace.train(training, method, far=0.01, detector=detector)
    claims = enrolled(model, path, files[::2])
    # Newcomers are many people. A few faces under hundreds of names would raise the thresholds.
    others = {face.subject: face.source for face in training}
    newcomers = enrolled(model, path.with_suffix(".trial"), list(others.items()))
    return Work(claims, [photo for _, photo in newcomers])


def enrolled(model, path: Path, files: list[tuple[str, Path]]) -> list[tuple[str, Upload]]:
    """Start a gallery with these names and files, and return those that were not refused."""
    taken = []
    with facespace.Gallery.create(path, model) as gallery:
        for name, file in files:
            photo = Upload(file.read_bytes(), file.name)
            with suppress(NoFaceError):
                gallery.enroll(name, photo, force=True)
                taken.append((name, photo))
    return taken


def nth_call(number: int, work: Work) -> tuple[str, str, Upload]:
    """Negative numbers are the warm-up, which only verifies."""
    if number >= 0 and number % ENROLL_EVERY == 0:
        photo = work.newcomers[number // ENROLL_EVERY % len(work.newcomers)]
        return "enroll", f"new {number}", photo
    return "verify", *work.claims[number % len(work.claims)]


def request(call: str, name: str, photo: Upload) -> bytes:
    """Written by hand: an HTTP library would take a good share of the cores being measured."""
    part = f"--{BOUNDARY}\r\nContent-Disposition: form-data; name="
    start = f'{part}"name"\r\n\r\n{name}\r\n{part}"image"; filename="{photo.name}"\r\n\r\n'.encode()
    end = f"\r\n--{BOUNDARY}--\r\n".encode()
    query = "?force=true" if call == "enroll" else ""
    head = (
        f"POST /v1/{call}{query} HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {TOKEN}\r\n"
        f"Content-Type: multipart/form-data; boundary={BOUNDARY}\r\n"
        f"Content-Length: {len(start) + len(photo.data) + len(end)}\r\n\r\n"
    )
    return b"".join([head.encode(), start, photo.data, end])


async def load(port: int, server: psutil.Process, work: Work, clients: int, seconds: float) -> Run:
    async def client(run: Run, numbers, until: float) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while time.perf_counter() < until and (number := next(numbers, None)) is not None:
            call, name, photo = nth_call(number, work)
            sent = time.perf_counter()
            writer.write(request(call, name, photo))
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            run.latencies[call].append(time.perf_counter() - sent)
            run.calls += 1
            if head[9:12] != b"200" or b'"accepted":false' in body:
                run.errors.append(body.decode())
            elif call == "enroll":
                run.enrolled.append(name)
        writer.close()

    async def watch(run: Run) -> None:
        for _ in range(6):
            await asyncio.sleep(seconds / 6)
            run.megabytes.append(server.memory_info().rss / 1e6)

    async with asyncio.timeout(seconds + 120):
        warm_up = iter(range(-WARM_UP, 0))
        await asyncio.gather(*(client(Run(), warm_up, np.inf) for _ in range(clients)))
        run, numbers, start = Run(), itertools.count(), time.perf_counter()
        tasks = [client(run, numbers, start + seconds) for _ in range(clients)]
        await asyncio.gather(watch(run), *tasks)
    run.seconds = time.perf_counter() - start
    return run


def through_the_service(path: Path, work: Work, clients: int, seconds: float) -> Run:
    command = [sys.executable, "-m", "facespace", "serve", path, "--port", "0"]
    environment = os.environ | {"FACESPACE_TOKEN": TOKEN}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = int(re.search(r":(\d+)/$", process.stdout.readline())[1])
            return asyncio.run(load(port, psutil.Process(process.pid), work, clients, seconds))
        finally:
            process.kill()  # what it acknowledged must be on the disk already


def through_the_library(path: Path, work: Work, calls: int) -> float:
    """Seconds for the same calls."""
    threads = worker_count()
    with (
        facespace.Gallery.open(path) as gallery,
        ThreadPoolExecutor(threads) as pool,
        single_threaded_blas(),
    ):

        def make_calls(numbers) -> None:
            for number in numbers:
                call, name, photo = nth_call(number, work)
                getattr(gallery, call)(name, photo, **{"force": True} if call == "enroll" else {})

        list(pool.map(make_calls, [iter(range(-WARM_UP, 0))] * threads))
        start = time.perf_counter()
        list(pool.map(make_calls, [iter(range(calls))] * threads))
        return time.perf_counter() - start


def measure(kind: str, options: argparse.Namespace) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        path, copy = Path(folder) / "service.gallery", Path(folder) / "library.gallery"
        work = prepare(kind, options.method, path)
        shutil.copy(path, copy)
        run = through_the_service(path, work, options.clients, options.seconds)
        library_seconds = through_the_library(copy, work, run.calls)
        with facespace.Gallery.open(path) as gallery:
            lost = set(run.enrolled) - {person.name for person in gallery.people()}
    return {
        "set": kind,
        "calls": run.calls,
        "errors": len(run.errors),
        "first_error": run.errors[0] if run.errors else None,
        "enrolments": len(run.enrolled),
        "lost": len(lost),
        "service_per_second": round(run.calls / run.seconds, 1),
        "library_per_second": round(run.calls / library_seconds, 1),
        "ratio": round(library_seconds / run.seconds, 3),
        "server_megabytes": [round(size) for size in run.megabytes],
    } | {
        f"{call}_ms_p50_p95_p99": (1000 * np.percentile(times, [50, 95, 99])).round(1).tolist()
        for call, times in run.latencies.items()
        if times
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--method", default="ica-codes")
    parser.add_argument("--set", choices=["photos", "crops"], help="by default, both")
    options = parser.parse_args()
    if not (0 < options.seconds <= 600 and 0 < options.clients <= 256):
        parser.error("give at most 600 seconds and 256 clients, and more than 0 of each")
    sound = True
    for kind in [options.set] if options.set else ["photos", "crops"]:
        result = measure(kind, options)
        for key, value in result.items():
            print(f"{key:24}{json.dumps(value)}")
        print(flush=True)
        sound &= not (result["errors"] or result["lost"])
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
