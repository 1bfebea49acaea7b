"""What removal and encryption cost in a large gallery, beside an earlier version of facespace.

FACESPACE_DATA=... python benchmarks/erasure.py [--people N] [--beside SRC] [--postgres] [--cpu]

SRC is the `src` folder of the earlier version. That version makes the models, so that both do the
same work on faces. Random templates are written straight to the gallery, since only their number
counts. Each step runs in a new process, so that its memory is its own.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from common import data, duration, header, network, row, timed, yunet

import facespace

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from postgres import Server

CLOCK = time.process_time if "--cpu" in sys.argv else time.perf_counter
# The trained model has these people in its cohort, so removing one rewrites the model too.
KNOWN = "000", "001", "002"
CALLS = 60


def photos_of(person):
    return sorted((data() / "muct").glob(f"i{person}?a-*.jpg"))


def seconds(job):
    start = CLOCK()
    job()
    return CLOCK() - start


def opened(place, key_file=None):
    options = {"key_file": key_file} if key_file else {}
    return facespace.Gallery.open(place, detector=yunet(), network=network(), **options)


def make_model(kind, path):
    if kind == "ready":
        return facespace.load_model("ready").save(path)
    return facespace.train(data() / "muct", detector=yunet()).save(path)


def fill(place, model_path, count):
    model = facespace.load_model(model_path)
    facespace.Gallery.create(place, model).close()
    shape = count, getattr(model, "template_length", model.dimensions)
    vectors = np.random.default_rng(0).standard_normal(shape, np.float32)
    names = [f"Person {number}" for number in range(count)]
    digests = [f"{number:064x}" for number in range(count)]
    with opened(place) as gallery:
        for person in KNOWN:
            gallery.enroll(person, photos_of(person)[0], force=True)
        # The earlier version has another name for it.
        cache = getattr(gallery, "_cache", None) or gallery._store

        def add():
            with cache.writing() as (records, _):
                records.add(names, digests, np.zeros(count), vectors)

        return seconds(add)


def decide(*galleries):
    """The galleries take turns at each call, so that a busy moment slows them all alike."""
    photo, results = photos_of(KNOWN[0])[1], []
    with ExitStack() as stack:
        # This one loads the libraries and the network, and holds on to them.
        stack.enter_context(opened(*galleries[0])).verify(KNOWN[0], photo)
        held = []
        for place in galleries:
            start = CLOCK()
            held.append(gallery := stack.enter_context(opened(*place)))
            gallery.verify(KNOWN[0], photo)
            results.append({"Open and first `verify`": CLOCK() - start})
            results[-1]["First `identify`"] = seconds(lambda g=gallery: g.identify(photo))
        calls = {
            "`verify`": lambda gallery, _: gallery.verify(KNOWN[0], photo),
            "Warm `identify`": lambda gallery, _: gallery.identify(photo),
            "One more enrolment": lambda gallery, n: gallery.enroll(f"{n}", photo, force=True),
        }
        for title, call in calls.items():
            turns = range(5 if "enrol" in title else CALLS)
            times = [[seconds(lambda g=g, n=n, c=call: c(g, n)) for g in held] for n in turns]
            for result, own in zip(results, zip(*times, strict=True), strict=True):
                result[title] = statistics.median(own)
    return results


def remove(place, key_file, person):
    with opened(place, key_file) as gallery:
        peak_before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        done = timed(lambda: seconds(lambda: gallery.remove(person)), most=1)
        # Sampling can miss a short peak, which the system's own count then shows.
        rise = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak_before) / 1e3
    return done.result, max(done.megabytes, rise)


def encrypt(place, copy, key_file):
    with opened(place) as gallery:
        gallery.backup(copy)
    return seconds(lambda: facespace.Gallery.encrypt(copy, key_file))


def upgrade(place):
    with opened(place) as gallery:
        done = timed(lambda: seconds(lambda: gallery.rename("Person 0", "Person 0")), most=1)
    return done.result, done.megabytes


def step(source, job, *arguments):
    """Run one of the functions above in a new process, on the facespace in `source`."""
    request = json.dumps([job.__name__, *arguments], default=str)
    command = [
        sys.executable,
        "-Wignore::FutureWarning",
        __file__,
        *sys.argv[1:],
        "--step",
        request,
    ]
    environment = os.environ | ({"PYTHONPATH": source} if source else {})
    environment.pop("FACESPACE_KEY_FILE", None)
    return json.loads(subprocess.check_output(command, env=environment))


def measure(model, count, earlier, new_place, key_file):
    """Each column's figures, by the titles of their rows."""
    plain, encrypted = new_place(), new_place()
    stored = step(None, fill, plain, model, count)
    encrypting = step(None, encrypt, plain, encrypted, key_file)
    decided = step(None, decide, [plain], [encrypted, key_file])
    columns = {"Now": decided[0] | {"Storing them all": stored}, "Encrypted": decided[1]}
    columns["Encrypted"]["`encrypt`"] = encrypting
    galleries = {"Now": (None, plain, None), "Encrypted": (None, encrypted, key_file)}
    if earlier:
        stored = step(earlier, fill, old := new_place(), model, count)
        columns = {
            "Earlier": step(earlier, decide, [old])[0] | {"Storing them all": stored}
        } | columns
        galleries["Earlier"] = earlier, old, None
    for title, (source, place, key) in galleries.items():
        times, memory = zip(
            *(step(source, remove, place, key, each) for each in KNOWN), strict=True
        )
        columns[title] |= {"`remove`": statistics.median(times), "`remove`, memory": max(memory)}
    if earlier:
        upgraded = step(None, upgrade, old)
        columns["Now"] |= {"Upgrade": upgraded[0], "Upgrade, memory": upgraded[1]}
    return columns


def show(title, columns):
    def cell(name, figures):
        if name not in figures:
            return ""
        return f"{figures[name]:.0f} MB" if "memory" in name else duration(figures[name])

    def ratio(name, above, below):
        pair = [columns.get(column, {}).get(name) for column in (above, below)]
        return f"{pair[0] / pair[1]:.3f}" if all(pair) and "memory" not in name else ""

    header(title, *columns, "Now / earlier", "Encrypted / now")
    for name in columns["Now"] | columns["Encrypted"]:
        cells = [cell(name, figures) for figures in columns.values()]
        row(name, *cells, ratio(name, "Now", "Earlier"), ratio(name, "Encrypted", "Now"))


def main(options):
    for kind in options.models:
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
            folder = Path(scratch)
            step(options.beside, make_model, kind, model := folder / "model")
            places = {"a file": (folder / f"{number}.gallery" for number in range(3)).__next__}
            if options.postgres:
                places["PostgreSQL"] = stack.enter_context(Server()).new_address
            for where, new_place in places.items():
                columns = measure(model, options.people, options.beside, new_place, folder / "key")
                size = f"{model.stat().st_size / 1e6:.0f} MB"
                show(f"{options.people:,} people in {where}; the {kind} model, of {size}", columns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--people", type=int, default=100_000)
    parser.add_argument("--beside", metavar="SRC", help="an earlier version's source")
    kinds = ["ready", "trained"]
    parser.add_argument("--models", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--postgres", action="store_true", help="also on a server of its own")
    parser.add_argument("--cpu", action="store_true", help="count the client's processor time")
    parser.add_argument("--step", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        name, *arguments = json.loads(options.step)
        print(json.dumps(globals()[name](*arguments)))
    else:
        main(options)
