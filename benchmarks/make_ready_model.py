"""Make the ready model, src/facespace/model/ready.safetensors.

FACESPACE_DATA=... python benchmarks/make_ready_model.py

Its codes and its judge are fitted to sets whose terms allow that: the Face Research Lab London Set
(DeBruine and Jones 2017, CC BY 4.0), Pointing'04 (Gourier, Hall and Crowley 2004) and ORL (AT&T
Laboratories Cambridge; Samaria and Harter 1994). Its thresholds are the stricter of those measured
on MUCT and on LFW. Of every set it takes only the tuning people of face_sets.py.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from common import data, network, yunet
from face_sets import labelled, photos_of

import facespace
from facespace.embedders import embedder_for

TARGET = Path(__file__).parent.parent / "src/facespace/model/ready.safetensors"
# Codes that were learned on other cameras than the user's deserve less weight than the preset's.
# Without a cohort, the model holds no template.
SETTINGS = {"code_share": 0.2, "cohort": "none"}


def halved(arrays):
    """Rounded to half precision, which the model's file then stores in half the space."""
    return {name: array.astype(np.float16).astype(np.float32) for name, array in arrays.items()}


def main():
    people = [own for name in ("london", "orl") for own in photos_of(name, tuning=True)]
    # Only the heads that are turned and tilted by 15 degrees at most.
    for own in photos_of("pointing04", tuning=True):
        people.append(
            [path for path in own if "30" not in path.stem[11:] and "45" not in path.stem[11:]]
        )
    files = {"detector": yunet(), "network": network()}
    model = facespace.train(
        labelled(people), "ica-fused", settings=SETTINGS, align="detect", **files
    )

    method = model.method.variant(name="ready")
    embedder = embedder_for(method, halved(model.chain.embedder.learned))
    model = replace(
        model,
        chain=replace(model.chain, method=method, embedder=embedder),
        quality_arrays=halved(model.quality_arrays),
        training=replace(model.training, digests=np.zeros(0, np.uint64)),
    )
    muct, lfw = (
        facespace.recalibrate(model, labelled(photos_of(name, tuning=True))).calibration
        for name in ("muct", "lfw")
    )
    # Everyday photos give the larger estimate of false rejections, so that one is kept.
    calibration = lfw.moved_to(np.maximum(muct.thresholds, lfw.thresholds))
    # The detector comes from the hub, like the network.
    TARGET.write_bytes(replace(model, calibration=calibration, detector=None).to_bytes())
    print(f"{TARGET.name}: {TARGET.stat().st_size / 1e6:.1f} MB, made from {data()}")
    print(facespace.load_model(TARGET).summary())


if __name__ == "__main__":
    main()
