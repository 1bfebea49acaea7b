"""Arguments and options that several commands share."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import click

import facespace
from facespace.cli.output import say
lazy from facespace.evaluation.methods import load_methods
lazy from facespace.files import is_address, require_writable
lazy from facespace.method import Method
lazy from facespace.model.model import Model
lazy from facespace.model.storage import kind_of_file
lazy from facespace.webhook import SECRET_VARIABLE, Webhook

PATH = click.Path(path_type=Path, readable=False)


def assignments(
    ctx: click.Context, param: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    """Repeated KEY=VALUE options as a mapping. A key cannot have two values."""
    values = _by_key(given)
    for key, (first, *others) in values.items():
        if set(others) - {first}:
            raise click.BadParameter(f"{key} is given several values. Keep one.")
    return {key: listed[0] for key, listed in values.items()}


def value_lists(
    ctx: click.Context, param: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    """Repeated KEY=VALUES options as a mapping. The lists of one key are joined."""
    return {key: ",".join(dict.fromkeys(listed)) for key, listed in _by_key(given).items()}


def _by_key(given: tuple[str, ...]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for key, sign, value in (text.partition("=") for text in given):
        if not sign:
            raise click.BadParameter(f"{key!r} has no value. Write KEY=VALUE, as in pca=60.")
        values.setdefault(key.strip().lower().replace("-", "_"), []).append(value.strip())
    return values


def labelled(text: str) -> tuple[str | None, str]:
    """The label, if there is one, and the preset or path in [LABEL=]NAME. Either may hold a =."""
    if "=" not in text or os.path.exists(text):  # noqa: PTH110 (it takes any text)
        return None, text
    cuts = [place for place, letter in enumerate(text) if letter == "="]
    at_a_file = (place for place in cuts if os.path.exists(text[place + 1 :]))  # noqa: PTH110
    cut = next(at_a_file, cuts[-1])
    return text[:cut], text[cut + 1 :]


def _methods(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[Method]:
    methods = []
    for label, source in map(labelled, given):
        methods += load_methods(source if label is None else {label: source}, None)
    return methods


def writable(ctx: click.Context, param: click.Parameter, folder: Path | None) -> Path | None:
    """Check a folder for a report before the work, and not after it."""
    if folder is not None:
        require_writable(folder)
    return folder


def is_gallery(name: str) -> bool:
    """Whether this is a database's address, or a file that starts like a gallery."""
    return is_address(name) or kind_of_file(Path(name)) == "gallery"


def model_at(name: str) -> Model:
    """The ready model, or the one in a model file or in a gallery."""
    if name == "ready" or not is_gallery(name):
        return facespace.load_model(name)
    with facespace.Gallery.open(name) as gallery:
        return gallery.model


def webhook_at(url: str | None) -> AbstractContextManager[Webhook | None]:
    """The webhook, if one was asked for. A secret that had to be made is shown."""
    if url is None:
        return nullcontext()
    hook = Webhook(url)
    if not os.environ.get(SECRET_VARIABLE):
        say(f"Events are signed with {hook.secret}. To keep one, set {SECRET_VARIABLE}.", err=True)
    return hook


def _together[F: Callable[..., Any]](*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


# It is text, since a `Path` would spoil a database's address.
gallery = click.argument("path", metavar="GALLERY")
new_gallery = _together(
    click.option(
        "--model",
        metavar="MODEL",
        help="What a new gallery starts on: a model file, another gallery, or ready (the default).",
    ),
    click.option(
        "--keep-faces",
        is_flag=True,
        help="Have a new gallery store each face as a picture, so that migrate needs no photos.",
    ),
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document instead.")
force = click.option("--force", is_flag=True, help="Replace the file if it exists.")
method = click.option(
    "--method", default="ica-codes", show_default=True, metavar="M", help="A preset or a TOML file."
)
methods = click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="[LABEL=]M",
    callback=_methods,
    help="A preset or a TOML file, perhaps under your own label; ica-codes by default. Repeatable.",
)
controls = click.option(
    "--no-controls",
    "controls",
    flag_value=False,
    default=True,
    help="Do not run each ICA method without ICA too.",
)
settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=assignments,
    help="Change a key of the method; `facespace methods` lists them. Repeatable.",
)
pattern = click.option(
    "--pattern",
    metavar="REGEX",
    help="Where a path names its person, as in '(?P<subject>[^_]+)_'; may also find `session`.",
)
detector = click.option(
    "--detector",
    metavar="FILE|haar",
    help="A YuNet file, or OpenCV's cascades. By default the model's own, FACESPACE_DETECTOR, "
    "or YuNet from the Hugging Face hub.",
)
network = click.option(
    "--network",
    type=PATH,
    metavar="FILE",
    help="A copy of the face network's file. By default FACESPACE_NETWORK, or SFace from the "
    "Hugging Face hub.",
)
files = _together(detector, network)
align = click.option(
    "--align",
    type=click.Choice(["auto", "none", "eyes", "detect"]),
    default="auto",
    help="auto takes given eyes if there are any, none for crops, and otherwise detects.",
)
webhook = click.option(
    "--webhook",
    envvar="FACESPACE_WEBHOOK",
    show_envvar=True,
    metavar="URL",
    help="Post each event there, signed with FACESPACE_WEBHOOK_SECRET.",
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")
loading = _together(pattern, align, detector)
PROTOCOL_HELP = (
    "first:K, random:K, holdout, unseen, folds:F, lausanne, yaleb, xm2vts-1, feret-fb, ..., or a "
    "CSV file. By default, one that fits the data."
)
seed = click.option(
    "--seed", type=click.IntRange(0), default=0, help="Seed of the splits and the intervals."
)
splitting = _together(click.option("--protocol", metavar="NAME|FILE", help=PROTOCOL_HELP), seed)
reporting = _together(
    click.option(
        "--out",
        type=PATH,
        metavar="DIR",
        callback=writable,
        help="Write the report, figures, tables and scores here.",
    ),
    click.option(
        "--photos",
        is_flag=True,
        help="Show faces in the report: the mean face, basis images and the worst errors.",
    ),
)
