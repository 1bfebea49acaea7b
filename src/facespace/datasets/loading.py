"""From a folder or a manifest to labelled faces."""

import os
import tempfile
from pathlib import Path
from typing import Any

from facespace.datasets.faces import Face, Faces, counted, examples
from facespace.datasets.folders import (
    IMAGE_SUFFIX,
    Listing,
    images_among,
    list_folder,
    without_odd_frames,
)
from facespace.datasets.labels import UnclearLayoutError, by_layout, by_pattern, left_out, stem
from facespace.datasets.layouts import YALE_B_AMBIENT, by_published_names, with_published_eyes
from facespace.datasets.manifests import open_manifest, read_rows
from facespace.errors import DataError, FacespaceError, LimitError, RequestError
from facespace.names import person_name
from facespace.tables import CsvFile, MissingColumnError

_MANIFEST_NAMES = ("faces.csv", "manifest.csv")


def load_faces(data: str | Path | Any, *, pattern: str | None = None) -> Faces:
    """List and label the images of a folder or a CSV manifest. No image is decoded.

    Parameters
    ----------
    data : str, Path or data frame
        A folder of images, or a manifest with the columns `path` and `subject`. In a folder, people
        are read from a manifest at its top, or else from the folders or the file names. The paths
        of a data frame start from the working folder.
    pattern : str, optional
        A regular expression with a group `subject` and, optionally, `session`, for a folder
        whose layout does not say plainly who is who. It is searched for in each file name or,
        if it holds a slash, in each path below `data`. It overrides a manifest in the folder.

    Returns
    -------
    Faces
        The labelled images. Its `notes` say what was assumed or left out.

    Raises
    ------
    DataError
        If there are no images, the manifest is faulty, or the layout could be read in two ways.

    Examples
    --------
    >>> facespace.load_faces("photos").people[:2]
    ('s1', 's2')
    >>> facespace.load_faces("photos", pattern="s(?P<subject>[0-9]+)/").people[:2]
    ('1', '2')
    """
    if hasattr(data, "to_csv"):
        return _from_data_frame(data)
    if not isinstance(data, str | os.PathLike):
        raise RequestError(
            f"Give one folder, manifest or data frame of faces, and not {type(data).__name__}."
        )
    path = Path(data).expanduser()
    faces = _from_path(path, pattern)
    object.__setattr__(faces, "origin", (path.absolute(), pattern))
    return faces


def _from_path(path: Path, pattern: str | None) -> Faces:
    if path.is_dir():
        listing = list_folder(path)
        return _scan(path, listing, pattern) if pattern else _from_folder(path, listing)
    if not path.exists():
        raise DataError(f"{path}: there is no such folder or file.")
    if IMAGE_SUFFIX.search(path.name) or not path.is_file():
        raise DataError(f"{path}: give a folder of faces or a CSV manifest.")
    if pattern:
        raise RequestError(f"{path}: a manifest names its own subjects. Leave out `pattern`.")
    return _from_manifest(open_manifest(path), None)


def known_faces(data: Faces | str | Path) -> Faces:
    """The data's faces, for a protocol file. That names the people, so any layout will do."""
    if isinstance(data, Faces):
        return data
    try:
        return load_faces(data)
    except UnclearLayoutError:
        return Faces((), Path(data).expanduser())


def _from_data_frame(frame: Any) -> Faces:
    """Read a data frame by saving it as a manifest, so that the same rules hold for both."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "faces.csv"), index=False)
        try:
            faces, _ = read_rows(open_manifest(path), Path())
        except FacespaceError as error:
            raise type(error)(str(error).replace(str(path), "The data frame")) from None
    return Faces(faces, Path())


def _from_folder(root: Path, listing: Listing) -> Faces:
    """Use the manifest at the top of the folder, or else read the people from the paths."""
    at_top = [name for name in listing.files if "/" not in name]
    names = [name for name in at_top if name.lower().endswith((".csv", ".tsv"))]
    if named := [name for name in names if name.lower() in _MANIFEST_NAMES]:
        return _from_manifest(open_manifest(root / named[0]), listing)
    tables = []
    for name in names:
        try:
            tables.append(open_manifest(root / name))
        except MissingColumnError:
            continue
        except DataError as error:
            raise DataError(f"{error} If it is no manifest, move it out of the folder.") from error
    manifests = [table for table in tables if "role" not in table.columns]
    if len(manifests) > 1:
        candidates = examples([table.path.name for table in manifests])
        raise DataError(
            f"{root}: holds several manifests ({candidates}). "
            "Give the one to use in place of the folder."
        )
    if manifests:
        return _from_manifest(manifests[0], listing)
    try:
        return _scan(root, listing, None)
    except UnclearLayoutError:
        # A protocol file is the last resort, since it lists only the images that it uses.
        if len(tables) != 1:
            raise
        return _from_manifest(tables[0], listing)


def _from_manifest(table: CsvFile, listing: Listing | None) -> Faces:
    root = table.path.parent
    faces, rows = read_rows(table, root)
    notes = []
    if len(rows) > len(faces) and "role" not in table.columns:
        notes.append(f"Left out {counted(len(rows) - len(faces), 'repeated row')}.")
    if listing:
        images = list(filter(IMAGE_SUFFIX.search, listing.files))
        notes.append(f"Used the manifest {table.path.name}.")
        notes += left_out(images, {face.name for face in faces}, "not in it")
    return Faces(faces, root, tuple(notes))


def _scan(root: Path, listing: Listing, pattern: str | None) -> Faces:
    """Label a folder's images by their paths."""
    names, notes = images_among(root, listing)
    if ambient := [name for name in names if YALE_B_AMBIENT.fullmatch(stem(name))]:
        unlit = set(ambient)
        names = [name for name in names if name not in unlit]
        notes.append(f"Left out {counted(len(ambient), 'ambient frame')}: {examples(ambient)}.")
    if not names:
        raise DataError(" ".join([f"{root}: holds no images.", *notes]))
    try:
        if pattern:
            labels, label_notes = by_pattern(names, pattern)
        else:
            labels, label_notes = by_published_names(names) or by_layout(names)
    except UnclearLayoutError as error:
        raise UnclearLayoutError(f"{root}: {error}") from error
    faces = []
    for name, (subject, session) in labels.items():
        try:
            faces.append(Face(root / name, person_name(subject), name, session))
        except (RequestError, LimitError) as error:
            raise type(error)(f"{str(root / name)!r}: {error}") from error
    faces = with_published_eyes(faces, root, listing.files)
    if not any(face.eyes for face in faces):
        faces, odd_frame_notes = without_odd_frames(root, faces)
        notes += odd_frame_notes
    return Faces(faces, root, (*label_notes, *notes))
