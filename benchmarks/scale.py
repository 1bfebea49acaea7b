"""The time of every command and call, and time and memory on many images and many people.

FACESPACE_DATA=... python benchmarks/scale.py [PART]...

The parts are commands, calls, training, gallery, upkeep, bulk and pairs.
"""

import itertools
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from common import (
    COMMAND,
    aligned,
    data,
    duration,
    header,
    network,
    one_core,
    protocol_file,
    row,
    timed,
    timed_command,
    yunet,
)
from PIL import Image

import facespace
from facespace.arrays import unit_rows
from facespace.gallery import pairing
from facespace.gallery.lookalikes import Matches, least_score
from facespace.store.history_rows import EventRow, append_event

SIZE = (96, 112)


def commands(folder):
    """Every command, on a small and a large input."""
    orl, muct, yale = (data() / name for name in ("orl", "muct", "yaleb"))
    lausanne = muct, "--protocol", protocol_file("muct-lausanne")
    detector = "--detector", yunet()
    files = *detector, "--network", network()
    to_ready = "--model", "ready", "--from", muct, "--force"
    grid = "--method", "havran-ica", "--vary", "pca=10:100", "--vary", "keep=all"
    photo, gallery = next((data() / "muct-photos").glob("*.jpg")), folder / "g"
    big_photo, ready = folder / "large.jpg", folder / "copy"
    Image.open(photo).resize((3000, 4000)).save(big_photo)
    scores = np.random.default_rng(0).standard_normal(2_000_000)
    (folder / "scores.txt").write_text(
        "".join(
            f"{-1 if i % 100 else 1} {s + 3 * (i % 100 == 0):.6f}\n" for i, s in enumerate(scores)
        )
    )
    header("Command", "Input", "Time")
    for what, *arguments in (
        ("", "--help"),
        ("", "methods"),
        ("398 crops", "demo", "--out", folder / "demo"),
        ("ORL, 400 crops", "inspect", orl),
        ("MUCT, 2,253 photos, detected", "inspect", muct, "--align", "detect", *detector),
        ("ORL", "evaluate", orl),
        ("ORL, with a report", "evaluate", orl, "--out", folder / "report"),
        ("Yale B, 2,414 crops", "evaluate", yale, "--protocol", protocol_file("yaleb-light")),
        ("muct-lausanne", "evaluate", *lausanne),
        ("muct-lausanne, `havran-ica`", "evaluate", *lausanne, "--method", "havran-ica"),
        ("muct-lausanne, 5,005 cells", "sweep", *lausanne, *grid),
        ("havran, muct-lausanne", "reproduce", "havran", *lausanne, "--out", folder / "havran"),
        ("liu-wechsler, ORL", "reproduce", "liu-wechsler", orl, "--out", folder / "liu"),
        ("ORL", "explore", orl, "--out", folder / "explore"),
        ("2 million scores", "metrics", folder / "scores.txt"),
        ("ORL", "train", orl, "--out", folder / "m", "--force"),
        ("MUCT", "train", muct, "--out", folder / "m", "--force", *detector),
        ("MUCT, in bulk", "enroll", gallery, "--from", muct, "--model", folder / "m"),
        ("a 480x640 photo", "enroll", gallery, "one", photo, "--force"),
        ("a 480x640 photo", "verify", gallery, "one", photo),
        ("a 12-megapixel photo", "verify", gallery, "one", big_photo),
        ("a 480x640 photo", "identify", gallery, photo),
        ("a 12-megapixel photo", "identify", gallery, big_photo),
        ("two 480x640 photos", "compare", photo, photo, *files),
        ("277 people", "list", gallery),
        ("277 people", "backup", gallery, folder / "copy", "--force"),
        ("277 people", "restore", folder / "copy", gallery),
        ("277 people", "calibrate", gallery, "--far", "0.002"),
        ("277 people", "rename", gallery, "one", "two"),
        ("277 people", "remove", gallery, "two"),
        ("MUCT, to the ready model", "migrate", ready, *to_ready, *files),
        ("a 480x640 photo, the ready model", "verify", ready, photo.name[1:4], photo, *files),
    ):
        once = arguments[0] in ("enroll", "rename", "remove", "migrate")
        timing = timed_command(COMMAND, *arguments, budget=1, most=1 if once else 3)
        row(f"`{arguments[0]}`", what, duration(timing.seconds))
    for module in "numpy", "sklearn.decomposition":
        timing = timed_command(sys.executable, "-c", f"import {module}")
        row(f"`import {module}`", "for comparison", duration(timing.seconds))


def calls(folder):
    """Loading and embedding. `gallery` times the calls that decide."""
    facespace.train(data() / "muct", detector=yunet()).save(path := folder / "calls.model")
    model, photos = facespace.load_model(path), sorted((data() / "muct-photos").glob("*.jpg"))
    crops = aligned("muct", 2000, model.method.width, model.method.height)[0]
    haar = model.using("haar")
    header("Call", "Input", "Time")
    for name, what, call in (
        ("load_faces", "Yale B", lambda: facespace.load_faces(data() / "yaleb")),
        ("load_model", "", lambda: facespace.load_model(path)),
        (
            "chain.embed",
            "2,000 aligned faces, one core",
            one_core()(lambda: model.chain.embed(crops)),
        ),
        ("chain.embed", "2,000 aligned faces", lambda: model.chain.embed(crops)),
        ("embed", f"{len(photos)} photos of 480x640", lambda: model.embed(photos)),
        ("embed", "the same, with Haar", lambda: haar.embed(photos)),
    ):
        row(f"`{name}`", what, duration(timed(call).seconds))


def train(path):
    """In a process of its own, so that the peak memory is this job's."""
    stored = np.load(path)
    faces = facespace.Faces.from_images(stored["crops"], stored["people"])
    start = time.perf_counter()
    model = facespace.train(faces, align="none")
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / 1e6, len(model.to_bytes()) / 1e6, 4 * model.template_length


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
        *("People", "File", "`identify`"),
        *("`verify`", "One more enrolment", "`remove`", "Cold `verify`", "Cold `enroll`"),
    )
    for count in 100, 100_000, 1_000_000:
        path, names = folder / f"{count}.gallery", map(str, itertools.count())
        facespace.Gallery.create(path, model).close()
        shape = count, model.template_length
        vectors = np.random.default_rng(0).standard_normal(shape, np.float32)
        with facespace.Gallery.open(path) as held:
            people = [next(names) for _ in vectors]
            with held._cache.writing() as (records, _):
                records.add(people, people, np.zeros(count), vectors)
            # Her claim is accepted, and so is compared with her look-alikes too.
            held.enroll("Ada", photo, force=True)
            jobs = [
                timed(lambda g=held: g.identify(photo)),
                timed(lambda g=held: g.verify("Ada", photo)),
                timed(lambda g=held, n=names: g.enroll(next(n), photo, force=True)),
                timed(lambda g=held: g.remove("8"), most=1),
            ]
        for verb in "verify", "enroll":
            command = [COMMAND, verb, path, "Ada", photo, *["--force"] * (verb == "enroll")]
            jobs.append(timed_command(*command, check=False))
        times = (duration(job.seconds) for job in jobs)
        row(f"{count:,}", f"{path.stat().st_size / 1e6:.0f} MB", *times)


def upkeep(folder):
    """The commands that look after a door's gallery. It has as many events as people."""
    model, columns = facespace.load_model("ready"), {}
    for count in 100, 100_000:
        path, names = folder / f"{count}.gallery", [str(number) for number in range(count)]
        vectors = np.random.default_rng(0).standard_normal((count, model.template_length))
        with facespace.Gallery.create(path, model) as held:
            held.history.keep("30d")
            with held._cache.writing() as (records, _):
                people = records.add(names, names, np.zeros(count), vectors).people.tolist()
                times = time.time() - np.linspace(29 * 86_400, 0, count)
                for person, when in zip(people, times, strict=True):
                    append_event(records.sealed, EventRow("accepted", person, when, "Door", True))
        for title, before, after in (
            ("token add", ["token", "add"], ["Door", "--role", "kiosk"]),
            ("token revoke", ["token", "revoke"], ["Door"]),
            ("list", ["list"], []),
            ("log --since 1h", ["log"], ["--since", "1h"]),
            ("log --csv", ["log"], ["--csv"]),
            ("enroll --until", ["enroll"], ["7", "--until", "2020-01-01"]),
            ("remove --expired", ["remove"], ["--expired"]),
            ("backup", ["backup"], [folder / f"{count}.copy"]),
            ("encrypt", ["encrypt"], ["--key-file", folder / f"{count}.key"]),
        ):
            timing = timed_command(COMMAND, *before, path, *after, most=1)
            columns.setdefault(title, []).append(duration(timing.seconds))
    header("Command", "100 people and events", "100,000 of each")
    for title, times in columns.items():
        row(f"`{title}`", *times)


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
                waits.append(timed_command(*command, check=False, most=1))
            added = job.result().result.added
        ratio = path.stat().st_size / (4 * model.template_length * added)
        got_in = f"{sum(w.result.returncode == 0 for w in waits)} of {len(waits)} got in"
        longest = duration(max(w.seconds for w in waits))
        row(method, f"{added:,}", duration(job.result().seconds), f"{ratio:.2f}", got_in, longest)


def pairs(folder):
    """The search for alike photos in a bulk enrolment, by neighbourhoods and among all pairs.

    The embeddings are random, which gives the neighbourhoods no structure to gain from. They vary
    in 128 directions, as SFace's do. Some thousands are made like an earlier one.
    """
    model, random = facespace.load_model("ready"), np.random.default_rng(0)
    cosines = np.repeat([0.4, 0.5, 0.6, 0.7], 1000)[:, None]
    planted, found_at = len(cosines), (f"Found at {cosine}" for cosine in np.unique(cosines))
    header("Photos", "All pairs", "Neighbourhoods", *found_at)
    for count in 50_000, 100_000:
        faces = unit_rows(random.standard_normal((count, 128), np.float32))
        faces[-planted:] = cosines * faces[:planted] + np.sqrt(1 - cosines**2) * faces[-planted:]
        templates = np.pad(faces, [(0, 0), (0, model.template_length - 128)])
        samples = model.rule.samples(templates, np.zeros(count))
        least, people = least_score(model.rule, count), np.arange(count)
        search = pairing.Pairing(model.chain.matcher, samples, people, people >= 0, least)
        timings = []
        for most in count, 0:
            with mock.patch.object(pairing, "MOST_COMPARED_WITH_ALL", most):
                timings.append(timed(search.matches, most=1))
        all_pairs, near = (Matches.joined(timing.result) for timing in timings)
        wanted, found = (
            np.isin(people[:planted], each.seconds[each.firsts - each.seconds == count - planted])
            for each in (all_pairs, near)
        )
        shares = found.reshape(4, -1).sum(axis=1) / wanted.reshape(4, -1).sum(axis=1)
        times = (duration(timing.seconds) for timing in timings)
        row(f"{count:,}", *times, *(f"{share:.1%}" for share in shares))


PARTS = {part.__name__: part for part in (commands, calls, training, gallery, upkeep, bulk, pairs)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](Path(scratch))
