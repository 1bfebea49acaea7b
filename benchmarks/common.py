"""Data, timing and tables for the benchmarks."""

import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import psutil

import facespace
from facespace.embedders import embedder_for
from facespace.images import acquire, decode

COMMAND = str(Path(sys.executable).with_name("facespace"))


def data():
    """The folder with orl/, yaleb/, muct/, muct-photos/ and detector/, and protocols/ beside it."""
    if not os.environ.get("FACESPACE_DATA"):
        sys.exit("Set FACESPACE_DATA; docs/architecture.md says what the folder holds.")
    return Path(os.environ["FACESPACE_DATA"]).resolve()


def protocol_file(name):
    return data().parent / "protocols" / f"{name}.csv"


def yunet():
    return next((data() / "detector").glob("*.onnx"))


def network():
    return next((data() / "network").glob("*.onnx"))


@cache
def decoded(name):
    """A data set with its pixels in memory."""
    faces = facespace.load_faces(data() / name)
    return replace(faces, items=[replace(f, source=decode(f.source).pixels) for f in faces])


def aligned(name, count, width, height):
    """`count` aligned faces and their people's numbers. Past the set's size, jittered copies."""
    faces = decoded(name)[:count]
    embedder = embedder_for(facespace.Method(width=width, height=height))
    align = "eyes" if faces[0].eyes else "none"
    crops = acquire(faces, {"face": embedder}, align=align).crops["face"]
    people = np.unique(faces.subjects, return_inverse=True)[1]
    rng, copies = np.random.default_rng(0), np.empty((count, height, width), np.uint8)
    copies[: len(crops)] = crops
    for index in range(len(crops), count):
        move = cv2.getRotationMatrix2D(
            (width / 2, height / 2), rng.normal(0, 3), rng.normal(1, 0.03)
        )
        move[:, 2] += rng.normal(0, 0.02 * width, 2)
        copies[index] = cv2.warpAffine(
            crops[index % len(crops)], move, (width, height), borderMode=cv2.BORDER_REPLICATE
        )
    return copies, np.resize(people, count)


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    result: object


def timed(job, *, budget=2.0, most=30):
    """The best time of a few runs, and how far the first run raised the resident memory."""
    process, done = psutil.Process(), threading.Event()
    before = peak = process.memory_info().rss

    def watch():
        nonlocal peak
        while not done.wait(0.005):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    times = []
    while len(times) < most and (sum(times) < budget or (len(times) < 2 and times[0] < 5 * budget)):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
        done.set()
        watcher.join()
    return Timing(min(times), (peak - before) / 1e6, result)


def timed_command(*words, check=True, **limits):
    """Time a whole process, with Python's start. `limits` are those of `timed`."""
    return timed(lambda: subprocess.run(words, capture_output=True, check=check), **limits)


@contextmanager
def one_core():
    """Hold facespace and OpenCV to one thread."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with mock.patch.dict(os.environ, FACESPACE_WORKERS="1"):
            yield
    finally:
        cv2.setNumThreads(threads)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def header(*titles):
    print()
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
