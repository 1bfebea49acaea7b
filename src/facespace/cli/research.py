"""Commands that measure methods."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import facespace
from facespace.cli import options
from facespace.cli.output import command_line, print_json, print_table, say
from facespace.cli.results import show_evaluation, show_scores
lazy from facespace.datasets import Faces
lazy from facespace.evaluation.score_summary import measure_scores
lazy from facespace.evaluation.sweep import Sweep
lazy from facespace.method import DEFAULT_METHOD, KEYS, PRESETS, SUMMARIES, Method, load_method
lazy from facespace.report import write_report
lazy from facespace.report.tables import cells_table

_CHECKPOINT = "sweep.checkpoint"


@click.command()
@click.argument("data", type=options.PATH)
@click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="M",
    help="A preset or a TOML file; ica-codes by default. Repeatable.",
)
@options.settings
@click.option(
    "--features",
    multiple=True,
    type=options.PATH,
    metavar="FILE",
    help="Embeddings made elsewhere: a .npz with `path` and `features`, or a .npy. Repeatable.",
)
@click.option(
    "--model",
    metavar="MODEL",
    help="Measure a model file, a gallery's, or ready: its promised rates beside the real ones.",
)
@click.option("--by", metavar="COLUMN", help="Also give the rates of each group in this column.")
@click.option(
    "--degrade",
    multiple=True,
    metavar="KIND=LEVELS",
    callback=options.assignments,
    help="Measure worse probes too, as in blur=0:6:2. Kinds: blur, noise, resolution, occlusion, "
    "jpeg, eyes. Repeatable.",
)
@click.option(
    "--learn",
    multiple=True,
    metavar="KIND=COUNTS",
    callback=options.assignments,
    help="A learning curve over people or photos, as in people=10:40:10. Repeatable.",
)
@options.splitting
@options.loading
@options.network
@options.reporting
@options.scheduler
@options.as_json
def evaluate(features: tuple[Path, ...], model: str | None, **request: Any) -> None:
    """Measure identification and authentication on a data set.

    DATA is a folder of faces or a CSV manifest. --protocol may also name a file of pairs in LFW's
    format, which gives the accuracy over its folds.

    \b
    Examples:
      facespace evaluate photos/ --method ica-codes --method liu-ica --out report/
      facespace evaluate faces.csv --by sex --degrade blur=0:6:2
      facespace evaluate door-photos/ --model office.model
      facespace evaluate lfw/ --protocol pairs.txt --model office.model
    """
    # A file of features is named by its stem, unless two files share one.
    distinct = len({path.stem for path in features}) == len(features)
    named = {path.stem if distinct else str(path): path for path in features}
    saved = None if model is None else options.model_at(model)
    run(facespace.evaluate, show_evaluation, write_report, features=named, model=saved, **request)


@click.command()
@click.argument("data", type=options.PATH)
@options.method
@click.option(
    "--vary",
    multiple=True,
    required=True,
    metavar="KEY=VALUES",
    callback=options.assignments,
    help="10:100, 10:100:5 or a,b,c; keep=all tries every Q. Repeatable.",
)
@click.option(
    "--by", type=click.Choice(["eer", "rank1"]), default="eer", help="What makes a cell the best."
)
@options.settings
@options.splitting
@options.loading
@options.network
@options.reporting
@options.scheduler
@options.as_json
def sweep(out: Path | None, **request: Any) -> None:
    """Try a grid of settings, and test the best.

    The best cell is chosen on the validation set. With --out, an interrupted sweep resumes when
    the same command is run again.

    \b
    Example:
      facespace sweep photos/ --method havran-ica --vary pca=10:100 --vary keep=all
    """

    def show(found: Sweep) -> None:
        show_evaluation(found.evaluation, [cells_table(found)])

    checkpoint = out / _CHECKPOINT if out else None
    run(facespace.sweep, show, write_report, out=out, checkpoint=checkpoint, **request)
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
    measure: Callable[..., Any],
    show: Callable[[Any], None],
    write: Callable[..., Path],
    *,
    data: Path,
    pattern: str | None,
    scheduler: str | None,
    as_json: bool,
    out: Path | None,
    photos: bool,
    **request: Any,
) -> None:
    """Call `measure` on the faces and the `request`. Print what it found, and write its report."""
    with facespace.cluster(scheduler):
        found = measure(faces_at(data, pattern), **request)
    if as_json:
        print_json(found.to_dict())
    else:
        show(found)
    if out is not None:
        page = write(found, out, command=command_line(), photos=photos)
        say(f"\nReport: {page}", err=True)
