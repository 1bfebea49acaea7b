"""From file to decision on one core: the ready model beside OpenCV's YuNet and SFace recipe.

FACESPACE_DATA=... python benchmarks/ready_speed.py
"""

import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import COMMAND, data, duration, header, network, row, timed, yunet
from PIL import Image

import facespace

SIZES = {"0.3": 640, "2": 1632, "12": 4000}  # megapixels, and the longer side
# OpenCV's threshold for the cosine, and where its SFace expects the five landmarks.
THRESHOLD = 0.363
LANDMARKS = np.float32(
    [[38.29, 51.70], [73.53, 51.50], [56.03, 71.74], [41.55, 92.37], [70.73, 92.20]]
)


class Recipe:
    """Detect at full size, warp by five landmarks, embed, and compare with one template."""

    def __init__(self, enrolled):
        self.detector = cv2.FaceDetectorYN.create(str(yunet()), "", (320, 320), 0.6)
        # cv2.FaceRecognizerSF refuses this file, so its two steps are spelled out.
        self.net = cv2.dnn.readNetFromONNX(str(network()))
        self.template = self.embed(enrolled)

    def embed(self, path):
        image = cv2.imread(str(path))
        self.detector.setInputSize(image.shape[1::-1])
        faces = self.detector.detect(image)[1]
        if faces is None:
            return np.zeros(128)
        warp = cv2.estimateAffinePartial2D(
            faces[0, 4:14].reshape(5, 2), LANDMARKS, method=cv2.LMEDS
        )[0]
        crop = cv2.warpAffine(image, warp, (112, 112))
        self.net.setInput(cv2.dnn.blobFromImage(crop, swapRB=True), "data")
        output = self.net.forward()[0]
        return output / np.linalg.norm(output)

    def verify(self, path):
        return self.embed(path) @ self.template >= THRESHOLD


def scenes():
    """For each kind of photo, one to enroll and some probes of the same person."""
    portraits = sorted((data() / "muct-photos").glob("i000*.jpg"))
    in_a_room = sorted((data() / "nuaa/live/0001").rglob("*.jpg"))
    for title, photos in ("Portrait", portraits), ("In a room", in_a_room):
        yield title, photos[0], [Image.open(photo) for photo in photos[1:4] or photos]
    # A face of about 65 pixels at 0.3 megapixels: the room's photo, halved, and its walls extended.
    far = [np.pad(Image.open(p), ((180, 180), (240, 240), (0, 0)), "edge") for p in in_a_room[1:4]]
    yield "Far off in a room", in_a_room[0], [Image.fromarray(pixels) for pixels in far]


def main(folder):
    os.environ["FACESPACE_WORKERS"] = "1"
    cv2.setNumThreads(1)
    model = facespace.load_model("ready", detector=yunet(), network=network())
    header("Photo", "Megapixels", "Ours", "OpenCV", "Ratio", "Accepted, ours / OpenCV's")
    ratios = []
    for title, enrolled, probes in scenes():
        recipe = Recipe(enrolled)
        with facespace.Gallery.create(folder / "g", model, replace=True) as gallery:
            gallery.enroll("one", enrolled)
            for megapixels, side in SIZES.items():
                paths = [folder / f"{number}.jpg" for number in range(len(probes))]
                for path, probe in zip(paths, probes, strict=True):
                    size = [round(length * side / max(probe.size)) for length in probe.size]
                    probe.resize(size, Image.Resampling.BICUBIC).save(path, quality=90)
                ours = timed(
                    lambda p=paths: [gallery.verify("one", path).accepted for path in p], budget=1
                )
                theirs = timed(lambda r=recipe, p=paths: [r.verify(path) for path in p], budget=1)
                ratios.append(theirs.seconds / ours.seconds)
                times = (duration(timing.seconds / len(paths)) for timing in (ours, theirs))
                accepted = f"{sum(ours.result)} / {sum(theirs.result)} of {len(paths)}"
                row(title, megapixels, *times, f"{ratios[-1]:.2f}", accepted)
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")

    command = [COMMAND, "verify", folder / "g", "one", enrolled]
    command += ["--detector", yunet(), "--network", network()]
    cold = timed(lambda: subprocess.run(command, capture_output=True, check=True), budget=5)
    print(f"A cold verify: {duration(cold.seconds)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
