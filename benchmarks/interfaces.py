"""Every command and library call, on a small and a large input.

FACESPACE_DATA=... python benchmarks/interfaces.py
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from common import (
    COMMAND,
    aligned,
    data,
    duration,
    header,
    network,
    protocol_file,
    row,
    timed,
    yunet,
)
from PIL import Image

import facespace


def commands(folder, big_photo):
    orl, muct, yale = (data() / name for name in ("orl", "muct", "yaleb"))
    lausanne = muct, "--protocol", protocol_file("muct-lausanne")
    detector = "--detector", yunet()
    files = *detector, "--network", network()
    to_ready = "--model", "ready", "--from", muct, "--force"
    grid = "--method", "havran-ica", "--vary", "pca=10:100", "--vary", "keep=all"
    photo, gallery = next((data() / "muct-photos").glob("*.jpg")), folder / "g"
    scores = np.random.default_rng(0).standard_normal(2_000_000)
    (folder / "scores.txt").write_text(
        "".join(
            f"{-1 if i % 100 else 1} {s + 3 * (i % 100 == 0):.6f}\n" for i, s in enumerate(scores)
        )
    )
    header("Command", "Input", "Time")
    for what, *arguments in (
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
        ("MUCT, to the ready model", "migrate", folder / "copy", *to_ready, *files),
    ):
        once = arguments[0] in ("enroll", "rename", "remove", "migrate")

        def run(arguments=arguments):
            subprocess.run([COMMAND, *arguments], capture_output=True, check=True)

        row(
            f"`{arguments[0]}`", what, duration(timed(run, budget=1, most=1 if once else 3).seconds)
        )


def calls(folder, big_photo):
    photos, model = (
        sorted((data() / "muct-photos").glob("*.jpg")),
        facespace.load_model(folder / "m"),
    )
    crops = aligned("muct", 2000, model.method.width, model.method.height)[0]
    haar = model.using("haar")

    def on_one_core():
        os.environ["FACESPACE_WORKERS"] = "1"
        model.chain.embed(crops)
        del os.environ["FACESPACE_WORKERS"]

    header("Call", "Input", "Time")
    with facespace.Gallery.open(folder / "g") as gallery:
        for name, what, call in (
            ("load_faces", "Yale B", lambda: facespace.load_faces(data() / "yaleb")),
            ("load_model", "", lambda: facespace.load_model(folder / "m")),
            ("chain.embed", "2,000 aligned faces, one core", on_one_core),
            ("chain.embed", "2,000 aligned faces", lambda: model.chain.embed(crops)),
            ("embed", f"{len(photos)} photos of 480x640", lambda: model.embed(photos)),
            ("embed", "the same, with Haar", lambda: haar.embed(photos)),
            ("verify", "a 480x640 photo", lambda: gallery.verify("000", photos[0])),
            ("verify", "a 12-megapixel photo", lambda: gallery.verify("000", big_photo)),
            ("identify", "a 480x640 photo, 2,253 enrolled", lambda: gallery.identify(photos[0])),
        ):
            row(f"`{name}`", what, duration(timed(call).seconds))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        large = Path(scratch) / "large.jpg"
        Image.open(next((data() / "muct-photos").glob("*.jpg"))).resize((3000, 4000)).save(large)
        commands(Path(scratch), large)
        calls(Path(scratch), large)
