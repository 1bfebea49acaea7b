"""From a protocol's name or file to its splits."""

import re
from dataclasses import replace
from pathlib import Path
from typing import cast

from facespace.datasets import generic, published
from facespace.datasets.faces import Face, Faces, counted
from facespace.datasets.loading import known_faces, load_faces
from facespace.datasets.manifests import open_manifest, read_rows
from facespace.datasets.pairs import starts_as_pairs
from facespace.datasets.splits import ROLES, Protocol, Split
from facespace.datasets.splitters import Splitter, from_splitter
from facespace.errors import DataError, LimitError, RequestError, suggest

PROTOCOLS = {
    "first": "first:K, such as first:5",
    "random": "random:K or random:KxR, such as random:5x20",
    "holdout": "holdout",
    "unseen": "unseen or unseen:K, such as unseen:2",
    "folds": "folds, folds:F or folds:F,K, such as folds:5,2",
    "lausanne": "lausanne",
    "strangers": "strangers",
    "yaleb": "yaleb or yaleb:N, with N from 2 to 5",
    **{
        name: f"{name} or {name}:FOLDER"
        for name in ("xm2vts-1", "xm2vts-2", "feret-fb", "feret-fc", "feret-dup1", "feret-dup2")
    },
}
"""Each protocol's name, and how it is written."""

_REPEATS = 10
_FOLDS = 5
_COUNT = r"0*([1-9][0-9]{0,8})"
_ROLE_WORDS = {
    **{role: role for role in ROLES},
    "training": "train",
    **dict.fromkeys(("enrol", "enrolment", "enrollment", "gallery"), "enroll"),
    **dict.fromkeys(("val", "valid", "validation", "development"), "dev"),
    **dict.fromkeys(("testing", "probe"), "test"),
}


def load_protocol(
    data: Faces | str | Path, protocol: str | Path | Splitter | None = None, *, seed: int = 0
) -> Protocol:
    """Split faces into images to train on, to enroll, to set thresholds on and to test.

    Parameters
    ----------
    data : Faces, str or Path
        Faces that are already loaded, a folder of images, or a CSV manifest.
    protocol : str, Path or splitter, optional
        A name in `PROTOCOLS`, such as "first:5", "random:5x20", "holdout" or "lausanne", or a
        CSV file with the columns `path`, `subject` and `role`. A file names the people itself,
        so the folder may then have any layout. A scikit-learn splitter will do too, or its pairs
        of indices. By default, "lausanne" if there are enough people and images for it, and
        otherwise "holdout".
    seed : int, default 0
        The seed of every random choice. It cannot be negative.

    Returns
    -------
    Protocol
        The faces that are used, their `splits`, and a `description` in words.

    Raises
    ------
    RequestError
        If the protocol is unknown, or there are too few people or images for it.
    DataError
        If a protocol file is faulty, or a probe is also among the training or enrolled images.

    Examples
    --------
    >>> protocol = load_protocol(load_sample(), "first:5")
    >>> len(protocol.splits[0].enroll)
    200
    """
    if seed < 0:
        raise RequestError(f"`seed` is {seed}, but cannot be negative.")
    if isinstance(protocol, str | Path) and _is_file(protocol):
        return _from_file(known_faces(data), Path(protocol).expanduser())
    faces = data if isinstance(data, Faces) else load_faces(data)
    if protocol is None:
        return generic.automatic(faces, seed)
    if not isinstance(protocol, str):
        return from_splitter(faces, cast(Splitter, protocol))
    return _from_name(faces, protocol, seed)


def pairs_file(protocol: object) -> Path | None:
    """The path that `protocol` names, if that is a list of pairs in LFW's format."""
    if not isinstance(protocol, str | Path) or not _is_file(protocol):
        return None
    path = Path(protocol).expanduser()
    return path if starts_as_pairs(path) else None


def _from_name(faces: Faces, protocol: str, seed: int) -> Protocol:
    name, _, argument = protocol.partition(":")
    name = name.strip().lower()
    argument = argument.strip()
    if name not in PROTOCOLS:
        raise RequestError(f"There is no protocol or file {protocol}. {suggest(name, PROTOCOLS)}")
    count = re.fullmatch(_COUNT, argument)
    if name == "first" and count:
        return generic.first(faces, int(count[1]))
    if name == "random" and (found := re.fullmatch(f"{_COUNT}(?:[xX×]{_COUNT})?", argument)):
        repeats = int(found[2] or _REPEATS)
        if repeats > generic.MAX_SPLITS:
            raise LimitError(f"{protocol}: the limit is {generic.MAX_SPLITS:,} repeats.")
        return generic.repeated(faces, int(found[1]), repeats, seed)
    if name == "unseen" and (count or not argument):
        return generic.unseen(faces, int(argument or 1), seed)
    if name == "folds" and (found := re.fullmatch(f"(?:{_COUNT}(?:, *{_COUNT})?)?", argument)):
        return generic.folds(faces, int(found[1] or _FOLDS), int(found[2] or 1), seed)
    if name == "strangers" and not argument:
        raise RequestError("strangers has no genuine claims, so only evaluate can measure it.")
    if name == "holdout" and not argument:
        return generic.holdout(faces, seed)
    if name == "lausanne" and not argument:
        return generic.lausanne(faces, seed)
    if name == "yaleb" and argument in ("", "2", "3", "4", "5"):
        return published.yale_b(faces, int(argument) if argument else None)
    family, _, variant = name.partition("-")
    folder = Path(argument).expanduser() if argument else None
    if family == "xm2vts":
        return published.xm2vts(faces, int(variant), folder)
    if family == "feret":
        return published.feret(faces, variant, folder)
    raise RequestError(f"The protocol {protocol} is not understood. Write {PROTOCOLS[name]}.")


def _is_file(protocol: str | Path) -> bool:
    """Whether a file is meant. A protocol's name wins over a file that is called the same."""
    if isinstance(protocol, Path):
        return True
    text = str(protocol)
    if text.partition(":")[0].strip().lower() in PROTOCOLS:
        return False
    looks_like_a_path = bool(re.search(r"[./\\]", text))
    return looks_like_a_path or Path(text).is_file()


def _from_file(known: Faces, path: Path) -> Protocol:
    if starts_as_pairs(path):
        raise RequestError(
            f"{path}: is a list of pairs, which only evaluate can measure. Here, `protocol` must "
            "split the images by role: give a protocol's name or a CSV protocol file."
        )
    table = open_manifest(path, roles=True)
    if known.root is None and not all(isinstance(face.source, Path) for face in known):
        raise DataError(f"{path}: a protocol file needs images in a folder, not in memory.")
    listed, rows = read_rows(table, known.root or Path())
    members: dict[str, set[int]] = {role: set() for role in ROLES}
    for place, row in rows:
        word = row["role"].lower()
        if word not in _ROLE_WORDS:
            raise table.error(row, f"{row['role'][:40]!r} is not a role. {suggest(word, ROLES)}")
        members[_ROLE_WORDS[word]].add(place)
    train, enroll, dev, test = (sorted(members[role]) for role in ROLES)
    if not test or not (train or enroll):
        raise DataError(f"{path}: no row has the role {'enroll' if test else 'test'}.")
    notes = []
    if not train or not enroll:
        absent, given = ("enroll", "train") if train else ("train", "enroll")
        notes.append(f"No row has the role {absent}, so the {given} images serve for both.")
    split = Split.of(train or enroll, enroll or train, dev, test)
    by_name = {face.name: face for face in known}
    faces = replace(known, items=[_completed(face, by_name.get(face.name)) for face in listed])
    description = (
        f"From {path.name}: {counted(split.train.size, 'image')} to train, {split.enroll.size:,} "
        f"to enroll, {len(dev) or 'none'} to validate and {len(test):,} to test."
    )
    return Protocol(path.name, faces, (split,), description, tuple(notes), fixed=True)


def _completed(face: Face, known: Face | None) -> Face:
    """What the protocol file leaves unsaid comes from the data's own manifest."""
    if known is None:
        return face
    session, eyes = face.session or known.session, face.eyes or known.eyes
    return replace(face, session=session, eyes=eyes, columns={**known.columns, **face.columns})
