"""Writing an evaluation's report: its HTML page and the files beside it."""

import base64
import json
import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import jinja2

from facespace.evaluation.display import Table, method_notes
from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.tables import settings_table
from facespace.report.canvas import Plot, house_style
from facespace.report.evaluation_figures import draw_evaluation
from facespace.report.folder import Writer, file_stem, holding, replace_files
from facespace.report.illustrations import basis_illustrations, worst_errors
from facespace.report.score_export import score_files
from facespace.version import __version__

PAGE = "report.html"


def report_files(
    evaluation: Evaluation[Any],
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
) -> dict[str, Writer]:
    """Draw an evaluation's report, and give a writer for each of its files, with the page last.

    `document` goes to results.json. A sweep or a paper adds its own `tables`, `plots` and `notes`,
    which come before the evaluation's.
    """
    results = evaluation.results + evaluation.controls
    with house_style():
        own_plots, common_plots = list(plots), list(draw_evaluation(evaluation))
    common_tables, settings = list(evaluation.tables().values()), settings_table(results)
    # Only splits keep a fitted chain and enroll people, so only they can be illustrated.
    bases = list(basis_illustrations(evaluation, photos=photos)) if evaluation.on_splits else []
    errors = list(worst_errors(evaluation)) if photos and evaluation.on_splits else []
    scores, score_notes = score_files(evaluation)
    document = document | {"command": command, "versions": _versions()}

    files = table_files([*common_tables, *tables, settings])
    files["results.json"] = holding(json.dumps(document))
    files |= {f"figures/{plot.name}.pdf": holding(plot.pdf) for plot in own_plots + common_plots}
    for place, illustration in enumerate(bases, 1):
        stem = file_stem(place, illustration.title)
        files[f"figures/basis-{stem}.png"] = holding(illustration.png)

    notes = [*notes, *evaluation.experiment.notes, *method_notes(results), *score_notes]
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
        photos=photos,
        notes=list(dict.fromkeys(notes)),
        settings=settings,
    )
    return files | scores | {PAGE: holding(page)}


def publish(files: Mapping[str, Writer], out: str | os.PathLike[str]) -> Path:
    """Write a report's files into the folder `out`, and return the page's path.

    All was drawn before this, so a failure to draw leaves an earlier report as it was.
    """
    replace_files(Path(out), files)
    return Path(out) / PAGE


def table_files(tables: Iterable[Table]) -> dict[str, Writer]:
    """Each table as CSV and, if it has rows to show, as LaTeX."""
    files = {}
    for table in tables:
        files[f"{table.name}.csv"] = holding(table.to_csv())
        if table.rows:
            files[f"{table.name}.tex"] = holding(table.to_latex())
    return files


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
