"""The default method on the six fixed splits: beside the peers, detected, and stage by stage.

FACESPACE_DATA=... python benchmarks/accuracy.py [peers|deep|seeds|pairs|control|detected|stages]...
"""

import csv
import sys
from dataclasses import replace

import cv2
import numpy as np
from common import data, header, network, protocol_file, row, yunet

import facespace
from facespace.datasets import load_protocol
from facespace.images import decode

SPLITS = ("orl-2", "orl-5", "yaleb-light", "muct-liu", "muct-lausanne", "muct-unseen")
HARDEST = ("orl-2", "yaleb-light", "muct-unseen")  # of each data set
DEEP_PEERS = {"opencv-sface": "OpenCV's SFace recipe", "dlib-resnet": "dlib's ResNet"}
PLAIN_CODES = facespace.load_method("ica-codes", {"robust": False})
STAGES = {
    "`robust=false`": {},
    "PCA filters (`filters=pca`)": {"filters": "pca"},
    "Hard codes (`sharpness=1000`)": {"sharpness": 1000.0},
    "One bank (`banks=1`)": {"banks": 1},
    "No folding (`mirror=false`)": {"mirror": False},
    "No copies (`copies=0`)": {"copies": 0, "discriminant": "none"},
    "`light=tan-triggs`": {"light": "tan-triggs"},
    "No final WCCN (`discriminant=none`)": {"discriminant": "none"},
    "`metric=plda`": {"metric": "plda", "cohort": "none"},
    "`cohort=none`": {"cohort": "none"},
    "`cohort=t-norm`": {"cohort": "t-norm"},
}


def protocol(name):
    return load_protocol(data() / name.partition("-")[0], protocol_file(name))


def run(chosen, methods=None, **options):
    return facespace.evaluate(
        chosen.faces, methods, protocol=chosen, controls=False, **options
    ).results


def errors(result):
    return f"{100 * (1 - result.rank1):.2f} / {100 * result.eer:.2f}"


def peers_on(split):
    """Each peer's rank-1 error and EER on a split, in percent."""
    with protocol_file("peers").open() as file:
        rows = [each for each in csv.DictReader(file) if each["protocol"] == split]
    return {each["peer"]: (float(each["rank1_error"]), float(each["eer"])) for each in rows}


def peers():
    methods = ["ica-codes", "liu-ica", "havran-ica", "gabor-ica", "gabor-angle"]
    header(
        *("Split", "`ica-codes` rank-1 error", "`ica-codes` EER", "Best classical peer"),
        *(f"`{method}`" for method in methods[1:]),
    )
    for name in SPLITS:
        ours, *others = run(protocol(name), methods, detector=yunet())
        rank1, eer = (100 * np.array(ours.intervals[key]) for key in ("rank1", "eer"))
        classical = [rates for peer, rates in peers_on(name).items() if peer not in DEEP_PEERS]
        row(
            f"`{name}`",
            f"**{100 * (1 - ours.rank1):.2f}** ({100 - rank1[1]:.1f}-{100 - rank1[0]:.1f})",
            f"**{100 * ours.eer:.2f}** ({eer[0]:.1f}-{eer[1]:.1f})",
            "{:.2f} / {:.2f}".format(*np.min(classical, axis=0)),
            *map(errors, others),
        )


def deep():
    header("Split", "`ica-fused`", "`sface`", *DEEP_PEERS.values())
    files = {"detector": yunet(), "network": network()}
    for name in SPLITS:
        fused, alone = run(protocol(name), ["ica-fused", "sface"], **files)
        theirs = ["{:.2f} / {:.2f}".format(*peers_on(name)[peer]) for peer in DEEP_PEERS]
        row(f"`{name}`", f"**{errors(fused)}**", errors(alone), *theirs)


def seeds():
    header("Split", *(f"Seed {seed}" for seed in range(1, 5)))
    row(
        "`yaleb-light`",
        *(errors(run(protocol(SPLITS[2]), settings={"seed": s})[0]) for s in range(1, 5)),
    )


def pairs():
    """The ready model, and its network alone, on LFW's pairs."""
    folder, files = data() / "lfw", {"detector": yunet(), "network": network()}
    found = facespace.evaluate(
        folder, "sface", protocol=folder / "pairs.txt", model="ready", **files
    )
    header("Method", "Accuracy", "Standard error", "EER", "Images without a face")
    for result in found.results:
        rates = result.accuracy, result.standard_error, result.eer
        row(result.method, *(f"{100 * rate:.2f}" for rate in rates), result.failed)


def control():
    """ICA's filters against PCA's, on LFW, London and Pointing."""
    methods = {"ICA": "ica-codes", "PCA": facespace.load_method("ica-codes", {"filters": "pca"})}
    protocols = {"lfw": data() / "lfw/pairs.txt", "london": "unseen", "pointing04": "unseen"}
    header("Set", "EER, ICA's filters", "PCA's", "Difference", "95% interval")
    for name, split in protocols.items():
        # Pointing's heads go up to 90 degrees. This takes turns within 45 and tilts within 30.
        pattern = {"pointing04": r"person(?P<subject>\d\d)\d{3}[+-](0|15|30)[+-](0|15|30|45)\."}
        faces = facespace.load_faces(data() / name, pattern=pattern.get(name))
        found = facespace.evaluate(
            faces, methods, protocol=split, align="detect", detector=yunet(), controls=False
        )
        gap = found["ICA"].minus(found["PCA"], "eer")
        rates = (f"{100 * rate:.2f}" for rate in (found["ICA"].eer, found["PCA"].eer, gap.mean))
        row(name, *rates, f"{100 * gap.low:+.1f} to {100 * gap.high:+.1f}")


def tilted(chosen):
    """The test photos turned by up to 25° and scaled by 0.7 to 1.4, on a canvas that holds them."""
    rng, faces = np.random.default_rng(0), list(chosen.faces)
    for index in chosen.splits[0].test:
        pixels = decode(faces[index].source).pixels
        (height, width), scale = pixels.shape, rng.uniform(0.7, 1.4)
        move = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-25, 25), scale)
        move[:, 2] += (scale - 1) * width / 2, (scale - 1) * height / 2
        moved = cv2.warpAffine(pixels, move, (round(scale * width), round(scale * height)))
        faces[index] = replace(faces[index], source=moved)
    return replace(chosen, faces=replace(chosen.faces, items=faces))


def detected():
    header("Split", "YuNet", "YuNet, probes tilted and scaled", "Haar")
    for name in SPLITS[3:]:
        upright = protocol(name)
        cases = (upright, yunet()), (tilted(upright), yunet()), (upright, "haar")
        found = [
            run(chosen, PLAIN_CODES, align="detect", detector=detector)[0]
            for chosen, detector in cases
        ]
        row(f"`{name}`", *(f"{errors(result)} ({result.failed})" for result in found))


def stages():
    methods = [PLAIN_CODES.variant(name=name, **changes) for name, changes in STAGES.items()]
    found = [run(protocol(name), methods) for name in HARDEST]
    header("Method", *(f"`{name}`" for name in HARDEST), "Mean")
    for name, results in zip(STAGES, zip(*found, strict=True), strict=True):
        rank1, eer = (np.mean([getattr(r, key) for r in results]) for key in ("rank1", "eer"))
        row(name, *map(errors, results), errors(replace(results[0], rank1=rank1, eer=eer)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, deep, seeds, pairs, control, detected, stages)}
    for name in sys.argv[1:] or parts:
        parts[name]()
