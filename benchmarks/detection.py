"""Found rate and eye error of both detectors against MUCT's given eyes.

FACESPACE_DATA=... python benchmarks/detection.py
"""

import csv

import cv2
import numpy as np
from common import data, protocol_file, yunet
from common import row as print_row

from facespace.errors import NoFaceError
from facespace.images import FaceFinder, decode

EYE_COLUMNS = ("eye1_x", "eye1_y", "eye2_x", "eye2_y")


def probe(row, condition, rng):
    """The photo under `condition`, and its true eyes as x + iy."""
    pixels = decode(data() / "muct" / row["path"]).pixels
    eyes = np.array([float(row[column]) for column in EYE_COLUMNS]).reshape(2, 2)
    if condition != "upright":
        turn = cv2.getRotationMatrix2D((120, 160), rng.uniform(-25, 25), rng.uniform(0.7, 1.4))
        pixels, eyes = cv2.warpAffine(pixels, turn, (240, 320)), eyes @ turn[:, :2].T + turn[:, 2]
    if condition == "dim":
        light = rng.uniform(0.1, 0.4) * np.linspace(0.3, 1.2, 240)
        pixels = (pixels * light + rng.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
    return pixels, eyes @ [1, 1j]


def measure(finder, rows, condition):
    rng, found = np.random.default_rng(0), []
    for row in rows:
        pixels, truth = probe(row, condition, rng)
        try:
            eyes = np.reshape(finder.subject(pixels).eyes, (2, 2)) @ [1, 1j]
        except NoFaceError:
            continue
        found.append((eyes - truth.mean()) / (truth[1] - truth[0]))
    points = np.array(found)
    error = 100 * np.abs(points - [-0.5, 0.5]).mean(axis=1)
    shift, change = 100 * points.mean(axis=1), np.log(points[:, 1] - points[:, 0])
    parts = shift.real, shift.imag, 100 * change.real, np.degrees(change.imag)
    return [
        f"{len(found)} of {len(rows)}",
        f"{error.mean():.1f}",
        f"{np.quantile(error, 0.95):.1f}",
        *(f"{part.mean():+.1f} ± {part.std():.1f}" for part in parts),
    ]


def main():
    with (data() / "muct" / "faces.csv").open() as file:
        rows = list(csv.DictReader(file))
    with protocol_file("muct-unseen").open() as file:
        tuned_on = {row["subject"] for row in csv.DictReader(file) if row["role"] == "train"}
    rows = [row for row in rows if row["subject"] not in tuned_on]
    for name, detector, step in (("YuNet", yunet(), 1), ("Haar", "haar", 4)):
        for condition in ("upright", "tilted", "dim"):
            cells = measure(FaceFinder("detect", detector=detector), rows[::step], condition)
            print_row(name, condition, *cells)


if __name__ == "__main__":
    main()
