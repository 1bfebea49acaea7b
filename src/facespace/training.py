"""From labelled faces to a calibrated model."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from facespace.arrays import Array, take_rows
from facespace.datasets import Faces, duplicate_groups, load_faces
from facespace.embedders import embedder_for
from facespace.errors import DataError, RequestError
from facespace.images import Acquired, DetectorSource, acquire
from facespace.method import DEFAULT_METHOD, MethodSource, load_method
from facespace.model.cross_fit import Far, calibrate, check_request, fit_calibrated, with_rates
from facespace.model.model import Model
from facespace.model.storage import Training


@dataclass(frozen=True)
class _Usable:
    """The images that gave a face, each once."""

    crops: Array
    subjects: Array
    digests: Array
    notes: tuple[str, ...]


def train(
    faces: Faces | str | Path,
    method: MethodSource = DEFAULT_METHOD,
    *,
    far: Far = 0.001,
    fpir: float = 0.01,
    settings: Mapping[str, Any] | None = None,
    align: str = "auto",
    detector: DetectorSource = None,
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

    Examples
    --------
    >>> model = facespace.train("photos", "eigenfaces", far=0.01)
    >>> model.summary()["far"]
    0.01
    """
    chosen = load_method(method, settings)
    if chosen.threshold == "client":
        raise RequestError(
            "threshold=client is for evaluations: people who enroll later have no validation set."
        )
    data = faces if isinstance(faces, Faces) else load_faces(faces)
    check_request(len(data.people), far=far, fpir=fpir)
    acquired = acquire(data, {"face": embedder_for(chosen)}, align=align, detector=detector)
    finder = acquired.finder
    # A model aligned by given eyes will meet photos without them, so it takes a detector at hand.
    at_hand = finder.mode == "eyes" and (detector or os.environ.get("FACESPACE_DETECTOR"))
    carried = finder.detector() if finder.mode == "detect" or at_hand else None
    usable = _usable(data, acquired)
    chain, calibration = fit_calibrated(chosen, usable.crops, usable.subjects, far=far, fpir=fpir)
    training = Training(
        people=len(np.unique(usable.subjects)),
        images=len(usable.subjects),
        failed=len(acquired.failures),
        digests=np.sort(usable.digests),
        notes=(acquired.alignment, *usable.notes),
    )
    return Model(chain, calibration, training, finder, carried)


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
    usable = _usable(data, acquire(data, {"face": model.chain.embedder}, align=model.finder))
    if seen := int(np.isin(usable.digests, model.training.digests).sum()):
        raise DataError(
            f"{data.root or 'The faces'}: {seen} of the images trained this model, so thresholds "
            "set on them would be too lax. Use people that it has not seen."
        )
    calibration = calibrate(model.chain, usable.crops, usable.subjects, far=far, fpir=fpir)
    training = replace(model.training, notes=usable.notes)
    return replace(model, calibration=calibration, training=training)


def _usable(data: Faces, acquired: Acquired) -> _Usable:
    groups = duplicate_groups(acquired.face_digests())
    data.refuse_two_people(groups)
    copies = [index for group in groups for index in group[1:]]
    kept = np.setdiff1d(np.arange(len(data)), [*acquired.failures, *copies]).astype(int)
    notes = data.notes + acquired.notes
    if copies:
        notes += (
            f"Left out {len(copies)} copies of other images, such as {data[copies[0]].name}.",
        )
    if not len(kept):
        raise DataError(acquired.notes[0])
    crops = acquired.crops["face"]
    return _Usable(
        crops if len(kept) == len(data) else take_rows(crops, kept),
        np.unique(np.array(data.subjects)[kept], return_inverse=True)[1],
        np.array([int(acquired.digests[index][:16], 16) for index in kept], np.uint64),
        notes,
    )
