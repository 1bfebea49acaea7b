"""Commands that make a model and set its thresholds."""

from pathlib import Path
from typing import Any

import click

import facespace
from facespace.cli import options
from facespace.cli.output import note, print_json, say
from facespace.cli.results import show_model
from facespace.cli.unused import refuse_idle
from facespace.errors import RequestError
lazy from facespace.files import refuse_existing
lazy from facespace.model.storage import kind_of_file


def _far(ctx: click.Context, param: click.Parameter, text: Any) -> float | str | None:
    return text if text in (None, "eer") else click.FLOAT.convert(text, param, ctx)


_FAR = "The chance that verify accepts an impostor, or eer for the point where FAR = FRR."
_FPIR = "The chance that identify gives a stranger a name."


@click.command()
@click.argument("data", type=options.PATH)
@click.option("--out", required=True, type=options.PATH, metavar="MODEL", help="The file to write.")
@options.method
@options.settings
@click.option("--far", default="0.001", show_default=True, metavar="RATE", callback=_far, help=_FAR)
@click.option("--fpir", default=0.01, show_default=True, metavar="RATE", help=_FPIR)
@options.loading
@options.network
@options.scheduler
@options.force
@options.as_json
def train(
    data: Path,
    out: Path,
    pattern: str | None,
    scheduler: str | None,
    force: bool,
    as_json: bool,
    **request: Any,
) -> None:
    """Fit a model and calibrate its thresholds.

    DATA is a folder or a CSV manifest with at least 10 people. They need not be the people whom
    you will enroll, but the photos should be of the same kind.

    \b
    Example:
      facespace train photos/ --out office.model --far 0.001
    """
    _check_target(out, force)
    with facespace.cluster(scheduler):
        model = facespace.train(facespace.load_faces(data, pattern=pattern), **request)
    model.save(out, replace=force)
    note(model.training.notes)
    _show(model.summary(), out, as_json)


@click.command()
@click.argument("target", metavar="GALLERY|MODEL")
@click.argument("data", type=options.PATH, required=False)
@click.option("--far", metavar="RATE", callback=_far, help=_FAR)
@click.option("--fpir", type=float, metavar="RATE", help=_FPIR)
@click.option("--out", type=options.PATH, metavar="MODEL", help="Where a model's new copy goes.")
@options.pattern
@options.files
@options.force
@options.as_json
def calibrate(
    target: str,
    data: Path | None,
    out: Path | None,
    pattern: str | None,
    detector: str | None,
    network: Path | None,
    force: bool,
    as_json: bool,
    **rates: Any,
) -> None:
    """Set new thresholds. Every enrolment stays valid.

    With DATA, they are measured on those people, whom the model should not have trained on.
    Without, they are read from the stored measurements. A gallery is changed in place.

    \b
    Example:
      facespace calibrate office.gallery door-photos/ --far 0.0005
    """
    if data is None and all(rate is None for rate in rates.values()):
        raise RequestError("Give DATA to calibrate on, or a new --far or --fpir.")
    if data is None:
        refuse_idle("--pattern", "without DATA")
    faces = None if data is None else facespace.load_faces(data, pattern=pattern)
    if options.is_gallery(target):
        if out is not None:
            raise RequestError(f"{target}: a gallery is calibrated in place; leave out --out.")
        refuse_idle("--force", "on a gallery, which is changed in place")
        with facespace.Gallery.open(target, detector=detector, network=network) as gallery:
            model = facespace.recalibrate(gallery.model, faces, **rates)
            gallery.recalibrate(model)
            standing = gallery.summary()
        note(model.training.notes)
        _show(standing["model"] | {"promise": standing["promise"]}, gallery.path, as_json)
    else:
        model = facespace.load_model(target, detector=detector, network=network)
        if out is None:
            raise RequestError(f"{target}: name the recalibrated model's file with --out.")
        _check_target(out, force)
        model = facespace.recalibrate(model, faces, **rates)
        model.save(out, replace=force)
        note(model.training.notes)
        _show(model.summary(), out, as_json)


def _check_target(out: Path, force: bool) -> None:
    if kind_of_file(out) == "gallery":
        raise RequestError(f"{out}: is a gallery, which a model must not replace.")
    if not force:
        refuse_existing(out)


def _show(summary: dict[str, Any], path: Path | str, as_json: bool) -> None:
    if as_json:
        print_json({"path": str(path)} | summary)
    else:
        say(f"Saved {path}.")
        show_model(summary)
