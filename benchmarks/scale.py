"""Time and memory of the default method on many images and many people.

FACESPACE_DATA=... python benchmarks/scale.py [training|gallery]...
"""

import itertools
import multiprocessing
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
from common import COMMAND, aligned, data, duration, header, row, timed, yunet

import facespace
from facespace.gallery.records import Records

SIZE = (96, 112)


def train(path):
    """In a process of its own, so that the peak memory is this job's."""
    stored = np.load(path)
    faces = facespace.Faces.from_images(stored["crops"], stored["people"])
    start = time.perf_counter()
    model = facespace.train(faces, align="none")
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / 1e6, len(model.to_bytes()) / 1e6, 4 * model.dimensions


def training(folder):
    header("Images", "Training and calibration", "Peak memory", "Model", "Template")
    for count in 1000, 5000, 50_000:
        crops, people = aligned("muct", count, *SIZE)
        np.savez(folder / "faces.npz", crops=crops, people=people)
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            seconds, peak, size, template = pool.submit(train, folder / "faces.npz").result()
        row(
            f"{count:,}",
            duration(seconds),
            f"{peak:.2f} GB",
            f"{size:.0f} MB",
            f"{template:,} bytes",
        )


def gallery(folder):
    """Random templates are written straight to the file, since only their number counts."""
    model = facespace.train(data() / "muct", detector=yunet())
    photo = data() / "muct-photos/i000qa-fn.jpg"
    header(
        *("People", "File", "First `identify`", "Later ones"),
        *("`verify`", "One more enrolment", "Cold `verify`", "Cold `enroll`"),
    )
    for count in 100, 100_000:
        path, names = folder / f"{count}.gallery", map(str, itertools.count())
        facespace.Gallery.create(path, model).close()
        vectors = np.random.default_rng(0).standard_normal((count, model.dimensions), np.float32)
        with closing(sqlite3.connect(path)) as connection, connection:
            people = [next(names) for _ in vectors]
            Records(connection, path).add(people, people, vectors, np.zeros(count))
        with facespace.Gallery.open(path) as held:
            jobs = [
                timed(lambda g=held: g.identify(photo), most=1),
                timed(lambda g=held: g.identify(photo)),
                timed(lambda g=held: g.verify("7", photo)),
                timed(lambda g=held, n=names: g.enroll(next(n), photo)),
            ]
        for verb in "verify", "enroll":
            command = [COMMAND, verb, path, "7", photo]
            jobs.append(timed(lambda command=command: subprocess.run(command, capture_output=True)))
        times = (duration(job.seconds) for job in jobs)
        row(f"{count:,}", f"{path.stat().st_size / 1e6:.0f} MB", *times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ["training", "gallery"]:
            {"training": training, "gallery": gallery}[part](Path(scratch))
