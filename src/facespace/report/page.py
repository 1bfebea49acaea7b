"""Writing an evaluation's report: its HTML page and the files beside it."""

import base64
import json
import os
import platform
from collections.abc import Iterable, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import jinja2

from facespace.evaluation.display import Table, method_notes
from facespace.evaluation.evaluation import Evaluation
from facespace.report.canvas import Plot, house_style
from facespace.report.evaluation_figures import draw_evaluation
from facespace.report.folder import Writer, file_stem, holding, replace_files
from facespace.report.illustrations import basis_illustrations, worst_errors
from facespace.report.score_export import score_files
from facespace.report.tables import evaluation_tables, settings_table
from facespace.tables import write_table
from facespace.version import __version__

PAGE = "report.html"


def publish(
    evaluation: Evaluation[Any],
    out: str | os.PathLike[str],
    document: dict[str, Any],
    *,
    title: str,
    summary: str,
    command: str,
    photos: bool,
    caution: str = "",
    tables: Sequence[Table] = (),
    plots: Iterable[Plot] = (),
    notes: Sequence[str] = (),
) -> Path:
    """Write an evaluation's report into the folder `out`, and return the page's path.

    `document` goes to results.json. A sweep or a paper adds its own `tables`, `plots` and `notes`,
    which come before the evaluation's. Everything is drawn before anything is written, so a
    failure to draw leaves an earlier report as it was.
    """
    results = evaluation.results + evaluation.controls
    with house_style():
        own_plots, common_plots = list(plots), list(draw_evaluation(evaluation))
    common_tables = list(evaluation_tables(evaluation))
    # Pairs keep no fitted chain and enroll nobody, so there is nothing to illustrate.
    bases = [] if evaluation.on_pairs else list(basis_illustrations(evaluation, photos=photos))
    errors = list(worst_errors(evaluation)) if photos and not evaluation.on_pairs else []
    scores, score_notes = score_files(evaluation)
    document = document | {"command": command, "versions": _versions()}

    sheets = {
        f"{t.name}.csv": partial(_write_csv, t) for t in (*common_tables, *tables) if t.records
    }
    files: dict[str, Writer] = dict(sheets)
    files["results.tex"] = holding(evaluation.to_latex())
    files["results.json"] = holding(json.dumps(document))
    files |= {f"figures/{plot.name}.pdf": holding(plot.pdf) for plot in own_plots + common_plots}
    for place, illustration in enumerate(bases, 1):
        stem = file_stem(place, illustration.title)
        files[f"figures/basis-{stem}.png"] = holding(illustration.png)

    page = render(
        PAGE,
        title=title,
        summary=summary,
        caution=caution,
        evaluation=evaluation,
        run=document,
        own_tables=tables,
        own_plots=own_plots,
        tables=common_tables,
        plots=common_plots,
        bases=bases,
        errors=errors,
        notes=[*notes, *evaluation.experiment.notes, *method_notes(results), *score_notes],
        settings=settings_table(results),
        sheets=sheets,
    )
    replace_files(Path(out), files | scores | {PAGE: holding(page)})
    return Path(out) / PAGE


def _write_csv(table: Table, path: Path) -> None:
    write_table(path, list(table.records[0]), (record.values() for record in table.records))


def _versions() -> dict[str, str]:
    """The versions of the software that the results depend on."""
    found = {"facespace": __version__, "Python": platform.python_version()}
    found |= {name: version(name) for name in ("NumPy", "Pillow", "Matplotlib")}
    return found | {"OpenCV": cv2.__version__, "System": platform.platform(terse=True)}


def render(template: str, **values: Any) -> str:
    """Fill a page's template with these values."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("facespace.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template(template).render(values)
