"""The command that shows the whole product on the sample faces."""

import signal
import tempfile
from pathlib import Path
from typing import Any

import click

import facespace
from facespace.cli import options
from facespace.cli.output import command_line, print_json, say
from facespace.cli.results import identity, show_evaluation, verdict
from facespace.cli.serve import port_option, require_service, serve_samples
from facespace.cli.unused import refuse_idle
lazy from facespace.datasets import Faces
lazy from facespace.gallery.gallery import Gallery
lazy from facespace.report import write_report

_METHODS = ("ica-codes", "liu-ica", "havran-ica", "fisherfaces", "whitened-pca", "eigenfaces")
_TRAINED, _ENROLLED, _PHOTOS = 28, 8, 5
# So few training people can show no lower rates. The defaults would rest on a cautious guess.
_FAR, _FPIR = 0.01, 0.1


@click.command()
@click.option(
    "--out",
    type=options.PATH,
    default="facespace-demo",
    show_default=True,
    metavar="DIR",
    callback=options.writable,
    help="Write the report here.",
)
@click.option("--serve", is_flag=True, help="Instead, open the web page on a ready gallery.")
@port_option
@options.as_json
def demo(out: Path, serve: bool, port: int, as_json: bool) -> None:
    """Run everything once on real sample faces.

    The faces are the ORL set, from AT&T Laboratories Cambridge, which the extra `demo` installs.

    \b
    Examples:
      facespace demo
      facespace demo --serve
    """
    if serve:
        refuse_idle("--out --json", "with --serve")
        return _serve(port)
    refuse_idle("--port", "without --serve")
    faces = facespace.load_sample()
    evaluation = facespace.evaluate(faces, _METHODS, protocol="lausanne", align="none")
    if not as_json:
        say("The ORL faces, from AT&T Laboratories Cambridge (Samaria and Harter, 1994).")
        show_evaluation(evaluation)
    with tempfile.TemporaryDirectory() as folder:
        gallery, clients, strangers = _sample_gallery(faces, Path(folder) / "demo.gallery")
        with gallery:
            door = _at_the_door(gallery, clients, strangers, quiet=as_json)
    if as_json:
        print_json(evaluation.to_dict() | door)
    say(f"\nReport: {write_report(evaluation, out, command=command_line())}", err=True)


def _serve(port: int) -> None:
    require_service()
    faces = facespace.load_sample()
    say("The ORL faces, from AT&T Laboratories Cambridge (Samaria and Harter, 1994).")
    say(f"Training on {_TRAINED} people and enrolling {_ENROLLED} others, in a temporary gallery.")
    # Visitors enroll their own faces, so `kill` must remove the gallery as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder:
        gallery, clients, strangers = _sample_gallery(faces, Path(folder) / "demo.gallery")
        with gallery:
            samples = [
                group[group.subjects.index(name) + shot]
                for group in (clients, strangers)
                for name in group.people
                for shot in (0, 1)
            ]
            serve_samples(gallery, samples, port)


def _sample_gallery(faces: Faces, path: Path) -> tuple[Gallery, Faces, Faces]:
    """A gallery of people whom its model never saw, their other photos, and strangers' photos."""
    trained, enrolled = faces.people[:_TRAINED], faces.people[_TRAINED : _TRAINED + _ENROLLED]
    places = {name: [i for i, s in enumerate(faces.subjects) if s == name] for name in faces.people}
    training = faces.take(i for name in trained for i in places[name])
    model = facespace.train(training, align="none", far=_FAR, fpir=_FPIR)
    gallery = facespace.Gallery.create(path, model)
    gallery.enroll_all(faces.take(i for name in enrolled for i in places[name][:_PHOTOS]))
    clients = faces.take(i for name in enrolled for i in places[name][_PHOTOS:])
    strangers = faces.take(i for name in faces.people[_TRAINED + _ENROLLED :] for i in places[name])
    return gallery, clients, strangers


def _at_the_door(gallery: Gallery, clients: Faces, strangers: Faces, quiet: bool) -> dict[str, Any]:
    name, client, stranger = clients[0].subject, clients[0], strangers[0]
    true, false = gallery.verify(name, client.source), gallery.verify(name, stranger.source)
    known, unknown = gallery.identify(client.source)[0], gallery.identify(stranger.source)[0]
    if not quiet:
        say(
            f"\nTrained on {_TRAINED} people for a FAR of {gallery.model.calibration.far:g}, then "
            f"enrolled {_ENROLLED} others with {_PHOTOS} photos each."
        )
        say(f"A new photo of {name} claims to be {name}.\n  {verdict(true)}")
        say(f"A stranger claims to be {name}.\n  {verdict(false)}")
        say(f"Who is in the first photo?\n  {identity(known)}")
        say(f"And who is the stranger?\n  {identity(unknown)}")
    return {
        "client": {"verify": true.to_dict(), "identify": known.to_dict()},
        "stranger": {"verify": false.to_dict(), "identify": unknown.to_dict()},
    }
