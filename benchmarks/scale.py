"""Time and memory of the default method on many images and many people.

FACESPACE_DATA=... python benchmarks/scale.py [training|gallery]...
"""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import COMMAND, aligned, duration, header, row, timed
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
    """The people are blends of two faces, since copies of one would all match each other."""
    crops, people = aligned("muct", 2253, *SIZE)
    model = facespace.train(facespace.Faces.from_images(crops[:1000], people[:1000]), align="none")
    rng = np.random.default_rng(0)
    Image.fromarray(crops[-1]).save(folder / "probe.png")
    header(
        *("People", "Bulk enrolment", "File", "Open", "First `identify`", "Later ones"),
        *("`verify`", "One more enrolment", "Cold `verify`", "Cold `enroll`"),
    )
    for count in 100, 100_000:
        blends = [crops[a] // 2 + crops[b] // 2 for a, b in rng.integers(0, 2200, (count, 2))]
        path, probe, names = folder / f"{count}.gallery", crops[-1], iter(range(10**9))
        with facespace.Gallery.create(path, model) as new:
            bulk = timed(
                lambda b=blends, g=new: g.enroll_all(facespace.Faces.from_images(b, range(len(b)))),
                most=1,
            )
        jobs = [bulk, timed(lambda path=path: facespace.Gallery.open(path).close())]
        with facespace.Gallery.open(path) as held:
            jobs.append(timed(lambda g=held, p=probe: g.identify(p), most=1))
            jobs.append(timed(lambda g=held, p=probe: g.identify(p)))
            jobs.append(timed(lambda g=held, p=probe: g.verify("7", p)))
            jobs.append(timed(lambda g=held, p=probe, n=names: g.enroll(f"new {next(n)}", p)))
        for verb in "verify", "enroll":
            command = [COMMAND, verb, path, "7", folder / "probe.png"]
            jobs.append(timed(lambda command=command: subprocess.run(command, capture_output=True)))
        first, *rest = (duration(job.seconds) for job in jobs)
        row(f"{count:,}", first, f"{path.stat().st_size / 1e6:.0f} MB", *rest)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ["training", "gallery"]:
            {"training": training, "gallery": gallery}[part](Path(scratch))
