"""The command that describes a data set, a model or a gallery."""

from pathlib import Path
from typing import Any

import click

import facespace
from facespace.cli import options
from facespace.cli.output import note, print_json, say
from facespace.cli.results import show_model
from facespace.cli.unused import refuse_idle
from facespace.errors import RequestError
lazy from facespace.datasets.faces import counted
lazy from facespace.files import refuse_existing
lazy from facespace.inspection import inspect_faces
lazy from facespace.model.storage import kind_of_file

_LISTED = 10
_FOR_DATA = "--sheet --pattern --align --detector"


@click.command()
@click.argument("name", metavar="DATA|MODEL|GALLERY")
@click.option("--sheet", type=options.PATH, metavar="PNG", help="Save the aligned faces of DATA.")
@options.loading
@options.force
@options.as_json
def inspect(
    name: str, sheet: Path | None, pattern: str | None, force: bool, as_json: bool, **how: Any
) -> None:
    """Describe a data set, a model or a gallery.

    For a data set: people, counts, sizes, duplicates, and the images that give no face.

    \b
    Example:
      facespace inspect photos/ --sheet faces.png
    """
    if sheet is None:
        refuse_idle("--force", "without --sheet")
    path = Path(name)
    kind = kind_of_file(path)
    if options.is_gallery(name) or (kind is None and path.suffix == ".gallery"):
        refuse_idle(_FOR_DATA, "on a gallery")
        with facespace.Gallery.open(name) as gallery:
            summary, show = gallery.summary(), _show_gallery
    elif kind == "model" or path.suffix == ".model" or (str(path) == "ready" and not path.exists()):
        refuse_idle(_FOR_DATA, "on a model")
        summary, show = facespace.load_model(str(path)).summary(), show_model
    else:
        if sheet and kind_of_file(sheet):
            raise RequestError(f"{sheet}: is a model or a gallery, which a sheet must not replace.")
        if sheet and not force:
            refuse_existing(sheet)
        faces = facespace.load_faces(path, pattern=pattern)
        summary, show = vars(inspect_faces(faces, sheet=sheet, **how)), _show_data
    (print_json if as_json else show)(summary)


def _show_gallery(gallery: dict[str, Any], /) -> None:
    people, photos = counted(gallery["people"], "person"), counted(gallery["photos"], "photo")
    say(
        f"A gallery of {people} and {photos}. "
        f"At this size, identify's threshold is {gallery['identify_threshold']:.4g}."
    )
    say("It is encrypted." if gallery["encrypted"] else "It is not encrypted.")
    if gallery["keeps_faces"]:
        say("It keeps a picture of each enrolled face.")
    show_model(gallery["model"] | {"promise": gallery["promise"]})


def _show_data(data: dict[str, Any], /) -> None:
    counts = sorted(data["counts"].values())
    images, people = counted(data["images"], "image"), counted(data["people"], "person")
    say(
        f"{images} of {people}: {counts[0]} to {counts[-1]} each, median "
        f"{counts[len(counts) // 2]}. Sessions: {data['sessions'] or 'not known'}."
    )
    sizes = [f"{size} ({count:,})" for size, count in data["sizes"].items()]
    say(f"Sizes: {', '.join(sizes[:5])}{f' and {len(sizes) - 5} more' * (len(sizes) > 5)}.")
    say(data["alignment"])
    for title, lines in (
        ("Duplicates", [" = ".join(group) for group in data["duplicates"]]),
        ("Under two people", [" = ".join(group) for group in data["conflicts"]]),
        ("Unreadable", data["unreadable"]),
        ("No face", data["failures"]),
    ):
        say(f"{title}: {len(lines) or 'none'}")
        for line in lines[:_LISTED]:
            say(f"  {line}")
        if len(lines) > _LISTED:
            say("  ... (--json lists them all)")
    note(data["notes"])
