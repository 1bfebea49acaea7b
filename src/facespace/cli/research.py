"""Commands that measure methods."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

import facespace
from facespace.cli import options
from facespace.cli.output import command_line, print_json, print_table, say
from facespace.cli.results import show_evaluation, show_evaluations, show_scores
from facespace.cli.unused import refuse_idle
lazy from facespace.datasets import Faces
lazy from facespace.evaluation.data_sets import set_name
lazy from facespace.evaluation.methods import free_name
lazy from facespace.evaluation.score_summary import measure_scores
lazy from facespace.evaluation.sweep import Sweep
lazy from facespace.method import DEFAULT_METHOD, KEYS, PRESETS, SUMMARIES, Method, load_method
lazy from facespace.report import write_report
lazy from facespace.report.folder import require_replaceable

_CHECKPOINT = "sweep.checkpoint"


@click.command()
@click.argument("data", nargs=-1, required=True)
@options.methods
@options.settings
@click.option(
    "--features",
    multiple=True,
    metavar="[LABEL=]FILE",
    help="Embeddings made elsewhere: a .npz with `path` and `features`, or a .npy. Repeatable.",
)
@click.option(
    "--model",
    metavar="MODEL",
    help="Measure a model file, a gallery's, or ready: its promised rates beside the real ones.",
)
@options.controls
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="Also give each group's rates, its FAR within the group among them. race+sex crosses two "
    "columns. Repeatable.",
)
@click.option(
    "--degrade",
    multiple=True,
    metavar="KIND=LEVELS",
    callback=options.value_lists,
    help="Measure worse probes too, as in blur=0:6:2. Kinds: blur, noise, resolution, occlusion, "
    "jpeg, eyes. Repeatable.",
)
@click.option(
    "--learn",
    multiple=True,
    metavar="KIND=COUNTS",
    callback=options.value_lists,
    help="A learning curve over people or photos, as in people=10:40:10. Repeatable.",
)
@click.option(
    "--protocol",
    "protocols",
    multiple=True,
    metavar="NAME|FILE",
    help=f"{options.PROTOCOL_HELP} Give one for all DATA, or one for each.",
)
@options.seed
@options.loading
@options.network
@options.reporting
@options.scheduler
@options.as_json
def evaluate(
    data: tuple[str, ...],
    pattern: str | None,
    protocols: tuple[str, ...],
    features: tuple[str, ...],
    model: str | None,
    **request: Any,
) -> None:
    """Measure identification and authentication on one data set or several.

    DATA is a folder of faces or a CSV manifest, perhaps after LABEL=. Several give one table.
    --protocol may also name a file of pairs in LFW's format, which gives the accuracy over its
    folds, or be strangers, which counts false accepts on one photo a person.

    \b
    Examples:
      facespace evaluate photos/ --method ica-codes --method Liu=liu-ica --out report/
      facespace evaluate ORL=orl/ Yale=yaleb/ --protocol folds:5 --protocol yaleb
      facespace evaluate faces.csv --by sex --degrade blur=0:6:2
      facespace evaluate door-photos/ --model office.model
      facespace evaluate lfw/ --protocol pairs.txt --model office.model
    """
    if len(protocols) not in (0, 1, len(data)):
        raise click.UsageError("Give --protocol once, or once for each DATA.")
    paths = _by_label(data, set_name)

    def measure(**request: Any) -> Any:
        sets = {label: faces_at(path, pattern) for label, path in paths.items()}
        request["features"] = _by_label(features, lambda path: path.stem)
        request["model"] = None if model is None else options.model_at(model)
        if len(protocols) > 1:
            return facespace.evaluate(
                sets, protocol=dict(zip(sets, protocols, strict=True)), **request
            )
        faces: Any = sets if len(sets) > 1 else next(iter(sets.values()))
        return facespace.evaluate(faces, protocol=next(iter(protocols), None), **request)

    show = show_evaluation if len(data) == 1 else show_evaluations
    run("evaluate", measure, show, write_report, **request)


def _by_label(given: tuple[str, ...], name_of: Callable[[Path], str]) -> dict[str, Path]:
    """Each [LABEL=]PATH under its label or its name. Paths of one name go by the whole path."""
    listed = [(label, Path(path)) for label, path in map(options.labelled, given)]
    names = [name_of(path) if label is None else label for label, path in listed]
    paths: dict[str, Path] = {}
    for name, (label, path) in zip(names, listed, strict=True):
        is_unclear = label is None and names.count(name) > 1
        paths[free_name(str(path) if is_unclear else name, paths)] = path
    return paths


@click.command()
@click.argument("data", type=options.PATH)
@options.methods
@click.option(
    "--vary",
    multiple=True,
    required=True,
    metavar="KEY=VALUES",
    callback=options.value_lists,
    help="10:100, 10:100:5 or a,b,c; keep=all tries every Q. Repeatable.",
)
@click.option(
    "--by", type=click.Choice(["eer", "rank1"]), default="eer", help="What makes a cell the best."
)
@options.settings
@options.controls
@options.splitting
@options.loading
@options.network
@options.reporting
@options.scheduler
@options.as_json
def sweep(
    data: Path, pattern: str | None, methods: list[Method], out: Path | None, **request: Any
) -> None:
    """Try a grid of settings on each method, and test its best.

    The best cell is chosen on the validation set. With --out, an interrupted sweep resumes when
    the same command is run again.

    \b
    Examples:
      facespace sweep photos/ --method havran-ica --vary pca=10:100 --vary keep=all
      facespace sweep photos/ --method liu-ica --method eigenfaces --vary pca=10:100:10
    """

    def show(found: Sweep) -> None:
        show_evaluation(found.evaluation, [found.table()])

    checkpoint = out / _CHECKPOINT if out else None
    measure = partial(facespace.sweep, faces_at(data, pattern), methods, checkpoint=checkpoint)
    run("sweep", measure, show, write_report, out=out, **request)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)


@click.command()
@click.argument("scores", type=options.PATH)
@click.option("--test", type=options.PATH, metavar="SCORES", help="Apply the threshold to these.")
@click.option("--distances", is_flag=True, help="A lower score means more alike.")
@click.option("--far", type=float, multiple=True, help="Give the FRR at this FAR. Repeatable.")
@click.option("--fpir", type=float, default=0.01, show_default=True, help="For open-set rates.")
@options.as_json
def metrics(scores: Path, as_json: bool, **request: Any) -> None:
    """Measure any system's score file.

    SCORES has 2, 4 or 5 columns, or is a CSV file.

    \b
    Example:
      facespace metrics dev.txt --test test.txt
    """
    summary = measure_scores(scores, **request)
    if summary["open_set"] is None:
        refuse_idle("--fpir", "on a file that has no searches by people who are not enrolled")
    if as_json:
        print_json(summary)
    else:
        show_scores(summary)


@click.command()
@click.argument("method", required=False, metavar="[M]")
@options.as_json
def methods(method: str | None, as_json: bool) -> None:
    """List the presets and their keys, or print one as TOML.

    \b
    Example:
      facespace methods liu-ica > mine.toml
    """
    if method is not None and as_json:
        print_json(load_method(method).settings())
    elif method is not None:
        _show_as_toml(load_method(method))
    elif as_json:
        rows = [
            {"name": name, "summary": SUMMARIES[name], "settings": preset.settings()}
            for name, preset in PRESETS.items()
        ]
        print_json({"default": DEFAULT_METHOD, "methods": rows, "keys": KEYS})
    else:
        print_table(["Preset", "What it is"], SUMMARIES.items(), text=2)
        say(f"\nThe default is {DEFAULT_METHOD}. --set KEY=VALUE changes any of these:\n")
        print_table(["Key", "Meaning"], KEYS.items(), text=2)


def _show_as_toml(method: Method) -> None:
    """Print a method as a TOML file, with each key's meaning in a comment."""
    is_preset = method.name in PRESETS
    say(f"base = {json.dumps(method.name)}" if is_preset else "")
    for key, value in method.settings().items():
        line = f"{key} = {json.dumps(value)}"
        # A size that a file sets cannot shrink to fit the data, so a preset's is commented out.
        if is_preset and key in ("pca", "keep"):
            line = f"# {line}"
        say(f"{line:<28}# {KEYS[key]}")


def faces_at(data: Path, pattern: str | None) -> Faces | Path:
    """Load the faces at `data` by `pattern`, or without one return the path itself.

    The path is left for the library to read, since a protocol file suits a folder of any layout.
    """
    return data if pattern is None else facespace.load_faces(data, pattern=pattern)


def run(
    command: str,
    measure: Callable[..., Any],
    show: Callable[[Any], None],
    write: Callable[..., Path],
    *,
    scheduler: str | None,
    as_json: bool,
    out: Path | None,
    photos: bool,
    **request: Any,
) -> None:
    """Call `measure` with the `request`. Print what it found, and write the command's report."""
    if out is None:
        refuse_idle("--photos", "without --out")
    else:
        require_replaceable(out, command)
    with facespace.cluster(scheduler):
        found = measure(**request)
    if as_json:
        print_json(found.to_dict())
    else:
        show(found)
    if out is not None:
        page = write(found, out, command=command_line(), photos=photos)
        say(f"\nReport: {page}", err=True)
