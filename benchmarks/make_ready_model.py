"""Make the ready model and the models of strangers, in src/facespace/model.

FACESPACE_DATA=... python benchmarks/make_ready_model.py [CACHE.npz]

Filters and axes are fitted to sets whose terms allow that: the Face Research Lab London Set
(DeBruine and Jones 2017, CC BY 4.0), Pointing'04 (Gourier, Hall and Crowley 2004), ORL (AT&T
Laboratories Cambridge; Samaria and Harter 1994) and FairFace (Kärkkäinen and Joo 2021, CC BY 4.0).
Thresholds, and the crowds' means and covariances, are also measured on LFW, MUCT and AR. Of every
set, only the tuning people of face_sets.py take part.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy
from common import network, yunet
from face_sets import labelled, photos_of, pose_of
from fit_strangers import Lessons, fit_with_crowds, fit_without_crowds
from tuning_faces import tuning_faces

import facespace
from facespace.embedders import embedder_for
from facespace.model.protection import STRANGERS_FILE

READY_FILE = STRANGERS_FILE.with_name("ready.safetensors")
# Codes that were learned on other cameras than the user's deserve less weight than the preset's.
# Without a cohort, the model holds no template.
SETTINGS = {"code_share": 0.2, "cohort": "none"}


def halved(arrays):
    """Rounded to half precision, which the model's file then stores in half the space."""
    return {name: array.astype(np.float16).astype(np.float32) for name, array in arrays.items()}


def fitted_model(faces):
    """The codes and the quality check."""
    people = [own for name in ("london", "orl") for own in photos_of(name, tuning=True)]
    for own in photos_of("pointing04", tuning=True):
        people.append([photo for photo in own if np.abs(pose_of(photo)).max() <= 15])
    files = {"detector": yunet(), "network": network()}
    model = facespace.train(
        labelled(people), "ica-fused", settings=SETTINGS, align="detect", **files
    )
    method = model.method.variant(name="ready")
    embedder = embedder_for(method, halved(model.chain.embedder.learned))

    # Everyday photos have the usual conditions, so that a studio's count as shared.
    everyday = faces.quality[faces.groups == "fairface"]
    is_fit = model.quality.assess(everyday).degradations <= 1
    quality = model.quality.with_conditions(everyday[is_fit]).learned
    return replace(
        model,
        chain=replace(model.chain, method=method, embedder=embedder),
        quality_arrays=halved(quality),
        training=replace(model.training, digests=np.zeros(0, np.uint64)),
    )


def as_stored(model):
    """The same model with the crop, the fusion and the quality check of formats 1 and 2."""
    method = model.method.variant(network_crop="smeared", code_weight="fixed")
    embedder = embedder_for(method, model.chain.embedder.learned)
    return replace(
        model,
        chain=replace(model.chain, method=method, embedder=embedder),
        quality_arrays=model.quality.without_conditions().learned,
    )


def lessons_without_network(faces):
    """Models of ICA codes alone, each with the tuning faces of people whom it was not trained on.

    AR's groups count among the defects here, whose names have a space. To hold their strangers as
    strictly as a kind of face's, every such model would reject ten more in a hundred true claims.
    """
    faces = replace(faces, groups=np.char.replace(faces.groups, "ar-", "ar "))
    for name in "muct", "london", "lfw":
        people = list(enumerate(photos_of(name, tuning=True)))
        chosen = [(n, own[:6]) for n, own in people[::2] if len(own) > 1][:85]
        training = labelled([own for _, own in chosen])
        model = facespace.train(training, align="detect", detector=yunet())
        was_trained_on = np.isin(faces.people, [f"{name} {number}" for number, _ in chosen])
        rest = faces.take(~was_trained_on & (faces.groups != "distorted"))
        yield Lessons.of(model, rest, rest.standard["pixels"])


def main(cache=None):
    faces = tuning_faces(cache and Path(cache))
    model = fitted_model(faces)
    stored = as_stored(model)
    ready = fit_with_crowds(Lessons.of(model, faces, faces.standard))
    shipped = {
        "stored": fit_with_crowds(Lessons.of(stored, faces, faces.smeared)),
        "codes": fit_without_crowds(list(lessons_without_network(faces))),
    }
    model = replace(model, stranger_arrays=halved(ready.to_arrays()))
    lfw = labelled([own[:6] for own in photos_of("lfw", tuning=True)])
    calibration = facespace.recalibrate(model, lfw).calibration
    # The detector comes from the hub, like the network.
    READY_FILE.write_bytes(replace(model, calibration=calibration, detector=None).to_bytes())
    arrays = {
        f"{kind}.{name}": array.astype(np.float16)
        for kind, strangers in shipped.items()
        for name, array in strangers.to_arrays().items()
    }
    STRANGERS_FILE.write_bytes(safetensors.numpy.save(arrays))
    for file in READY_FILE, STRANGERS_FILE:
        print(f"{file.name}: {file.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
