"""Time and memory of the default method on many images and many people.

FACESPACE_DATA=... python benchmarks/scale.py [training|gallery|bulk]...
"""

import itertools
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import numpy as np
from common import COMMAND, aligned, data, duration, header, row, timed, yunet
from PIL import Image

import facespace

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
        *("`verify`", "One more enrolment", "`remove`", "Cold `verify`", "Cold `enroll`"),
    )
    for count in 100, 100_000:
        path, names = folder / f"{count}.gallery", map(str, itertools.count())
        facespace.Gallery.create(path, model).close()
        vectors = np.random.default_rng(0).standard_normal((count, model.dimensions), np.float32)
        with facespace.Gallery.open(path) as held:
            people = [next(names) for _ in vectors]
            with held._cache.writing() as (records, _):
                records.add(people, people, np.zeros(count), vectors)
            jobs = [
                timed(lambda g=held: g.identify(photo), most=1),
                timed(lambda g=held: g.identify(photo)),
                timed(lambda g=held: g.verify("7", photo)),
                timed(lambda g=held, n=names: g.enroll(next(n), photo, force=True)),
                timed(lambda g=held: g.remove("8"), most=1),
            ]
        for verb in "verify", "enroll":
            command = [COMMAND, verb, path, "7", photo, *["--force"] * (verb == "enroll")]
            jobs.append(timed(lambda command=command: subprocess.run(command, capture_output=True)))
        times = (duration(job.seconds) for job in jobs)
        row(f"{count:,}", f"{path.stat().st_size / 1e6:.0f} MB", *times)


def bulk(folder, count=100_000, methods=("eigenfaces", "ica-codes")):
    """One photo each of so many people, while another process adds a person every few seconds.

    The photos are jittered copies of MUCT's faces, so they match each other and are forced in.
    """
    crops, people = aligned("muct", count, 48, 56)
    training = facespace.Faces.from_images(crops[:600], people[:600])
    faces = facespace.Faces.from_images(crops, range(count))
    Image.fromarray(crops[0]).save(photo := folder / "photo.png")
    header("Method", "Enrolled", "Time", "File over templates", "Other writers", "Their longest")
    for method in methods:
        model, path, waits = facespace.train(training, method, align="none"), folder / method, []
        with facespace.Gallery.create(path, model) as gallery, ThreadPoolExecutor(1) as pool:
            job = pool.submit(timed, partial(gallery.enroll_all, faces, force=True), most=1)
            while wait([job], timeout=10).not_done:
                command = [COMMAND, "enroll", path, f"other {len(waits)}", photo, "--force"]
                waits.append(timed(partial(subprocess.run, command, capture_output=True), most=1))
            added = job.result().result.added
        ratio = path.stat().st_size / (4 * model.dimensions * added)
        got_in = f"{sum(w.result.returncode == 0 for w in waits)} of {len(waits)} got in"
        longest = duration(max(w.seconds for w in waits))
        row(method, f"{added:,}", duration(job.result().seconds), f"{ratio:.2f}", got_in, longest)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ["training", "gallery", "bulk"]:
            {"training": training, "gallery": gallery, "bulk": bulk}[part](Path(scratch))
