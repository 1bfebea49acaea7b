"""The public calls `train` and `recalibrate`."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facespace.datasets import Faces, duplicate_groups, load_faces
from facespace.datasets.faces import counted, examples
from facespace.decision.calibration import Calibration
from facespace.decision.gallery_check import people_in_cohort
from facespace.decision.rates import LEAST_PEOPLE, Far, check_request, with_rates
from facespace.decision.strangers import Strangers
from facespace.embedders import NetworkSource, embedder_for, with_network
from facespace.errors import DataError, RequestError
from facespace.images import Acquired, Cutter, DetectorSource, acquire
from facespace.method import DEFAULT_METHOD, MethodSource, load_method
from facespace.model import protection
from facespace.model.model import READY, Model, load_model
from facespace.model.storage import Training, short_digests
from facespace.quality.check import QualityCheck, sample_of_crops
from facespace.training.audit import Findings
from facespace.training.cross_fit import HeldOut, Labelled, calibrate, fit_calibrated, side_sample
from facespace.training.network_input import with_best_input


def train(
    faces: Faces | str | Path,
    method: MethodSource = DEFAULT_METHOD,
    *,
    far: Far = 0.001,
    fpir: float = 0.01,
    settings: Mapping[str, Any] | None = None,
    align: str = "auto",
    detector: DetectorSource = None,
    network: NetworkSource = None,
) -> Model:
    """Fit a method, and set its thresholds on people who were held out of the fit.

    Parameters
    ----------
    faces
        Labelled faces of at least 10 people, or the path of a folder or a manifest.
    method
        A preset's name, a TOML file or a `Method`.
    far
        The chance that `verify` accepts an impostor, or "eer" for the point where FAR = FRR.
    fpir
        The chance that `identify` gives a stranger a name.
    settings
        Keys of the method to change, such as {"pca": 60}.
    align
        "none" for ready crops, "eyes" for given eyes, "detect", or "auto" to choose among them.
    detector
        A YuNet file, or "haar". By default FACESPACE_DETECTOR, or else YuNet from the hub. The
        model carries a copy, so it needs no download later.
    network
        A copy of the network's file, for a method that has one. By default FACESPACE_NETWORK, or
        else SFace from the hub.

    Examples
    --------
    >>> model = facespace.train("photos", "eigenfaces", far=0.01)
    >>> model.summary()["far"]
    0.01
    """
    chosen = load_method(method, settings)
    if chosen.extractor is not None:
        raise RequestError(f"{chosen.name}: a model's file holds no code, so it cannot hold this.")
    if chosen.threshold == "client":
        raise RequestError(
            "threshold=client is for evaluations: people who enroll later have no validation set."
        )
    data = faces if isinstance(faces, Faces) else load_faces(faces)
    check_request(len(data.people), far=far, fpir=fpir)
    chosen = with_network(chosen, network)
    chosen, input_notes = with_best_input(chosen, data, align=align, detector=detector)
    cutters: dict[str, Cutter] = {"face": embedder_for(chosen), "quality": QualityCheck({})}
    acquired = acquire(data, cutters, align=align, detector=detector)
    finder = acquired.finder
    # A model aligned by given eyes will meet photos without them, so it takes a detector at hand.
    at_hand = finder.mode == "eyes" and (detector or os.environ.get("FACESPACE_DETECTOR"))
    carried = finder.detector() if finder.mode == "detect" or at_hand else None

    usable, acquired_usable = _usable(data, acquired)
    quality_crops = sample_of_crops(acquired_usable.crops["quality"])
    quality = QualityCheck({}).fit(quality_crops, for_network=chosen.uses_network)
    if protection.compares_conditions(chosen):
        quality = quality.with_conditions(quality_crops)
    strangers = protection.for_training(chosen, load_model(READY).rule.strangers)
    labelled = _labelled(usable, acquired_usable, quality, strangers)
    held = HeldOut.among(labelled.people, chosen)
    scored_crops = acquired_usable.crops["quality"][held.scored]
    # The quality check's other crops take as much memory as the faces, and the fits need it more.
    acquired.crops.clear()
    acquired_usable.crops.clear()
    chain, calibration, findings = fit_calibrated(
        chosen, labelled, held, scored_crops, far=far, fpir=fpir
    )
    training = Training(
        people=len(usable.people),
        images=len(usable),
        failed=len(acquired.failures),
        digests=np.sort(short_digests(acquired_usable.digests)),
        notes=(
            acquired.alignment,
            *input_notes,
            *usable.notes,
            *_in_words(findings, usable, calibration),
        ),
    )
    return Model(
        chain, calibration, training, finder, carried, quality.learned, strangers.to_arrays()
    )


def recalibrate(
    model: Model,
    faces: Faces | str | Path | None = None,
    *,
    far: Far | None = None,
    fpir: float | None = None,
) -> Model:
    """The same model with new thresholds, so that every enrolment stays valid.

    Parameters
    ----------
    model
        The model, which is not changed.
    faces
        People whom the model was not trained on, to measure the thresholds on. Without them, the
        thresholds are read from the measurements that the model stores.
    far, fpir
        The rates to promise, as in `train`. One that is left out stays as it is.

    Examples
    --------
    >>> stricter = facespace.recalibrate(facespace.load_model("office.model"), far=0.0005)
    >>> stricter.summary()["far"]
    0.0005
    """
    far = model.calibration.far if far is None else far
    fpir = model.calibration.fpir if fpir is None else fpir
    if faces is None:
        return replace(model, calibration=with_rates(model.calibration, far=far, fpir=fpir))
    data = faces if isinstance(faces, Faces) else load_faces(faces)
    check_request(len(data.people), far=far, fpir=fpir)
    usable, acquired = _usable(data, model.acquire(data))
    where = data.root or "The faces"
    seen = usable.take(np.flatnonzero(model.training.includes(acquired.digests)))
    if len(seen):
        raise DataError(
            f"{where}: {counted(len(seen), 'image')} trained this model, so thresholds set on them "
            f"would be too lax: {examples([face.name for face in seen])}. Use people that it has "
            "not seen."
        )

    labelled = _labelled(usable, acquired, model.quality, model.rule.strangers)
    matcher = model.chain.matcher
    images = side_sample(labelled.people, np.ones(len(usable), bool))
    embeddings = model.chain.embed(labelled.crops[images])
    notes = list(usable.notes)
    can_tell_who_trained = matcher.has_cohort_of_cosines
    if can_tell_who_trained:
        owners = labelled.people[images]
        is_known = np.isin(owners, people_in_cohort(matcher, embeddings, owners))
        known = usable.take(images[is_known])
        images, embeddings = images[~is_known], embeddings[~is_known]
        if len(known):
            who = f"{counted(len(known.people), 'person')} whom this model was trained on"
            files = examples([face.name for face in known])
            if len(usable.take(images).people) < LEAST_PEOPLE:
                raise DataError(
                    f"{where}: shows {who}, so thresholds set on them would be too lax: {files}. "
                    f"Use at least {LEAST_PEOPLE} people that it has not seen."
                )
            notes.append(f"Left out {who}: {files}.")

    quality_crops = acquired.crops["quality"][images]
    calibration, findings = calibrate(
        matcher, labelled, images, embeddings, quality_crops, far=far, fpir=fpir
    )
    if model.method.uses_pca and not can_tell_who_trained:
        stricter = np.maximum(calibration.thresholds, model.calibration.thresholds)
        calibration = with_rates(calibration.moved_to(stricter), far=far, fpir=fpir)
        notes.append("This method cannot tell whom it was trained on, so no threshold was lowered.")
    notes += _in_words(findings, usable, calibration)
    training = replace(model.training, notes=tuple(notes))
    return replace(model, calibration=calibration, training=training)


def _usable(data: Faces, acquired: Acquired) -> tuple[Faces, Acquired]:
    """The images that gave a face, each once, with notes on the others."""
    groups = duplicate_groups(acquired.face_digests())
    data.refuse_two_people(groups)
    copies = [index for group in groups for index in group[1:]]
    kept = np.setdiff1d(np.flatnonzero(acquired.found), copies).astype(int)
    if not len(kept):
        raise DataError(acquired.notes[0])
    notes = data.notes + acquired.notes
    if copies:
        names = examples([face.name for face in data.take(copies)])
        notes += (f"Left out {counted(len(copies), 'duplicate')} of other images: {names}.",)
    return replace(data.take(kept), notes=notes), acquired.keep_only(kept)


def _labelled(
    usable: Faces, acquired: Acquired, quality: QualityCheck, strangers: Strangers
) -> Labelled:
    people = np.unique(usable.subjects, return_inverse=True)[1]
    return Labelled(acquired.crops["face"], people, quality, strangers)


def _in_words(findings: Findings, usable: Faces, calibration: Calibration) -> Iterator[str]:
    """A note on each finding of the audit, which names the files."""
    names = np.unique(usable.subjects).tolist()
    a_photo_of = {face.subject: face.name for face in reversed(usable)}
    for pair in findings.doubles:
        first, second = (names[person] for person in pair)
        yield (
            f"{first} and {second} look like one person, or twins ({a_photo_of[first]}, "
            f"{a_photo_of[second]}). The thresholds were set without {second}."
        )
    strays = []
    for image, shows in findings.mislabelled.items():
        face = usable[image]
        if shows is None:
            strays.append(face.name)
        else:
            yield f"Left out {face.name}: it looks like {names[shows]}, and not {face.subject}."
    if strays:
        yield f"Check who is in these, which match no other photo of theirs: {examples(strays)}."
    if findings.repeats:
        pairs = [" = ".join(face.name for face in usable.take(pair)) for pair in findings.repeats]
        verdict = "is of the other pairs" if calibration.genuine else "cannot be estimated"
        yield (
            f"Found {counted(len(pairs), 'near-identical frame')}: {examples(pairs)}. "
            f"The rate of false rejections {verdict}."
        )
