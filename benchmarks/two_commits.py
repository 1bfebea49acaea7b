"""Two commits side by side, so that a loss of speed is seen when it happens.

    FACESPACE_DATA=... python benchmarks/two_commits.py OLD [--new COMMIT] [--jobs JOB...]

Without --new, the second is the source as it lies here. It is timed with the extra `openvino`
hidden and, if that is installed, with it. The versions take turns, and each keeps its best time.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import load
from common import data, duration, header, network, row, yunet
from PIL import Image

from facespace.images import Upload

ROOT = Path(__file__).parents[1]
# A job is repeated at least so often, and until it has had so many seconds.
LEAST_ROUNDS, LEAST_SECONDS = 2, 120
SERVICE_SECONDS, SERVICE_CLIENTS = 6, 8

# This runs under each version, and so makes only calls that all of them have.
VERIFY_IN_A_LOOP = """
import sys, time, facespace
path, name, *photos = sys.argv[1:]
with facespace.Gallery.open(path) as gallery:
    times = []
    for _ in range(300 // len(photos)):
        start = time.perf_counter()
        assert all(gallery.verify(name, photo).accepted for photo in photos)
        times.append((time.perf_counter() - start) / len(photos))
print(min(times))
"""


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout


def seconds_of(*words):
    start = time.perf_counter()
    python("-m", "facespace", *words)
    return time.perf_counter() - start


def visitor(folder):
    """Write one person's photos at a webcam, at its own 640x480. The first is the one to enroll."""
    reduced = sorted((data() / "nuaa/live/0001").rglob("*.jpg"))[:5]
    for photo in reduced:
        enlarged = Image.open(photo).resize((640, 480), Image.Resampling.BICUBIC)
        enlarged.save(folder / photo.name, quality=90)
    return [folder / photo.name for photo in reduced]


def new_gallery(folder):
    """A gallery of the visitor, and their other photos."""
    enrolled, *probes = visitor(folder)
    seconds_of("enroll", folder / "gallery", "Ada", enrolled)
    return folder / "gallery", probes


def verify_call(folder):
    gallery, probes = new_gallery(folder)
    return float(python("-c", VERIFY_IN_A_LOOP, gallery, "Ada", *probes))


def verify_command(folder):
    gallery, probes = new_gallery(folder)
    return min(seconds_of("verify", gallery, "Ada", photo) for photo in probes)


def service_call(folder):
    """One call in ten enrolls somebody. This gives the time between two answers."""
    gallery, probes = new_gallery(folder)
    claims = [("Ada", Upload(photo.read_bytes(), photo.name)) for photo in probes]
    others = sorted((data() / "london").glob("*/*.jpg"))[::2]
    work = load.Work(claims, [Upload(photo.read_bytes(), photo.name) for photo in others])
    run = load.through_the_service(gallery, work, SERVICE_CLIENTS, SERVICE_SECONDS)
    assert not run.errors, run.errors[0]
    return run.seconds / run.calls


def train(folder):
    return seconds_of("train", data() / "orl", "--out", folder / "model")


def demo(folder):
    return seconds_of("demo", "--out", folder / "demo")


JOBS = {job.__name__: job for job in (verify_call, verify_command, service_call, train, demo)}


def source_of(commit, folder):
    """The source is compiled beforehand, as that of an installed package is."""
    source = ROOT / "src"
    if commit is not None:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit, "src"])
        folder.mkdir()
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        source = folder / "src"
    compileall.compile_dir(source, quiet=1)
    return source


def versions(old, new, folder):
    """Each version's title, and the folders that Python must search first to run it."""
    without_extra = folder / "without"
    without_extra.mkdir()
    (without_extra / "sitecustomize.py").write_text("import sys; sys.modules['openvino'] = None")
    newer, title = source_of(new, folder / "new"), new or "Now"
    found = {old: [source_of(old, folder / "old"), without_extra], title: [newer, without_extra]}
    return found | ({f"{title}, with `openvino`": [newer]} if find_spec("openvino") else {})


def timed_under(job, paths):
    variables = {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "FACESPACE_DETECTOR": str(yunet()),
        "FACESPACE_NETWORK": str(network()),
    }
    with mock.patch.dict(os.environ, variables), tempfile.TemporaryDirectory() as folder:
        return job(Path(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("old")
    parser.add_argument("--new")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        paths_of = versions(options.old, options.new, Path(scratch))
        header("Job", *paths_of)
        for name in options.jobs:
            turns, until = [], time.monotonic() + LEAST_SECONDS
            while len(turns) < LEAST_ROUNDS or time.monotonic() < until:
                turns.append([timed_under(JOBS[name], paths) for paths in paths_of.values()])
            old, *others = map(min, zip(*turns, strict=True))
            row(name, duration(old), *(f"{duration(new)}, {old / new:.2f}" for new in others))
