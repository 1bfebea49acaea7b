"""Opening the gallery that a command names, or starting it if there is none yet."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from facespace.cli import options
from facespace.cli.output import note
from facespace.errors import FacespaceError, RequestError, StorageError
lazy from facespace.files import draft_in, is_address, require_writable
lazy from facespace.gallery.gallery import Gallery
lazy from facespace.store.location import database_at


def start_gallery[T](
    path: str,
    model_name: str | None,
    keep_faces: bool,
    files: dict[str, Any],
    fill: Callable[[Gallery], T],
) -> T | None:
    """Start a gallery on the named model or the ready one, and give what `fill` made of it.

    If `fill` fails, no gallery is left behind. If there is one already, this gives None.
    """
    with closing(database_at(path)) as database:
        if database.exists():
            return None
        folder = require_writable(Path(gettempdir()) if is_address(path) else Path(path).parent)
        model = options.model_at(model_name or "ready").using(None, files["network"])
        with draft_in(folder, ".gallery") as draft:
            Gallery.create(draft, model, keep_faces=keep_faces).close()
            with Gallery.open(draft, **files) as gallery:
                filled = fill(gallery)
                try:
                    gallery.backup(path)
                except StorageError:
                    if database.exists():  # another command has just made it
                        return None
                    raise
        note([f"Started the gallery {database.label}, on the model {model_name or 'ready'}."])
        return filled


def open_gallery(
    path: str, model_name: str | None, keep_faces: bool, files: dict[str, Any]
) -> Gallery:
    """The gallery at `path`, which must agree with the options that would start one."""
    model = options.model_at(model_name) if model_name else None
    gallery = Gallery.open(path, **files)
    # A gallery that was started on an earlier release's ready model goes on with that one.
    if model_name == gallery.model.method.name == "ready":
        model = None
    try:
        if model:
            gallery.require_same_fit(model)
        if keep_faces and not gallery.summary()["keeps_faces"]:
            raise RequestError(f"{gallery.path}: keeps no faces. Only a new gallery can start to.")
    except FacespaceError:
        gallery.close()
        raise
    if model and model.calibration != gallery.model.calibration:
        note([f"{gallery.path} keeps its own thresholds. `facespace calibrate` changes them."])
    return gallery
