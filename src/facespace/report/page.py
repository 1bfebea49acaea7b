"""Turning a report's content into its HTML page and the files beside it."""

import base64
import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import jinja2

from facespace.evaluation.results import Evaluation, describe_experiment
from facespace.report.canvas import house_style
from facespace.report.content import Report, Sheet
from facespace.report.drawing import draw_chart, draw_map
from facespace.report.evaluation_figures import draw_evaluation
from facespace.report.folder import Writer, file_stem, holding, replace_files
from facespace.report.illustrations import basis_illustrations, worst_errors
from facespace.report.score_export import score_files
from facespace.report.sweep_report import SizeMap
from facespace.report.tables import differences_table, rates_table, results_sheet, settings_table
from facespace.tables import write_table
from facespace.version import __version__

PAGE = "report.html"
FAILURES_SHOWN = 50


def publish(
    report: Report, out: Path, *, command: str, photos: bool, size_map: SizeMap | None = None
) -> Path:
    """Write a report into the folder `out`, and return the page's path.

    Everything is drawn first, so a failure to draw leaves an earlier report as it was.
    """
    evaluation = report.evaluation
    with house_style():
        # A sweep's or a paper's own figures come before those that every evaluation has.
        own = [draw_map(size_map)] if size_map else []
        own += [draw_chart(chart) for chart in report.charts]
        plots = list(draw_evaluation(evaluation))
    bases = list(basis_illustrations(evaluation, photos=photos))
    scores, score_notes = score_files(evaluation)
    sheets = {"results.csv": results_sheet(evaluation), **report.sheets}
    document = report.document | {"command": command, "versions": versions()}

    files = {name: sheet_writer(sheet) for name, sheet in sheets.items()}
    files["results.tex"] = holding(evaluation.to_latex().encode(errors="backslashreplace"))
    files["results.json"] = holding(json.dumps(document).encode())
    files |= {f"figures/{plot.name}.pdf": holding(plot.pdf) for plot in own + plots}
    for place, illustration in enumerate(bases, 1):
        stem = file_stem(place, illustration.title)
        files[f"figures/basis-{stem}.png"] = holding(illustration.png)
    files |= scores

    experiment = describe_experiment(evaluation.experiment)
    page = render(
        report=report,
        experiment=experiment,
        rates=rates_table(evaluation),
        differences=differences_table(evaluation) if evaluation.comparisons else None,
        own=own,
        plots=plots,
        bases=bases,
        errors=list(worst_errors(evaluation)) if photos else [],
        notes=[*report.notes, *experiment["notes"], *_method_notes(evaluation), *score_notes],
        failures=experiment["failures"][:FAILURES_SHOWN],
        settings=settings_table(evaluation.results + evaluation.controls),
        sheets=list(sheets),
        command=command,
        versions=document["versions"],
    )
    # The page quotes the names of image files, which need not be valid Unicode.
    files[PAGE] = holding(page.encode(errors="backslashreplace"))
    replace_files(out, files)
    return out / PAGE


def sheet_writer(sheet: Sheet) -> Writer:
    """A writer for a CSV file."""
    return lambda path: write_table(path, sheet.header, sheet.rows)


def _method_notes(evaluation: Evaluation) -> list[str]:
    results = evaluation.results + evaluation.controls
    return [f"{result.method}: {note}" for result in results for note in result.notes]


def versions() -> dict[str, str]:
    """The versions of the software that the results depend on."""
    found = {"facespace": __version__, "Python": platform.python_version()}
    found |= {name: version(name) for name in ("NumPy", "Pillow", "Matplotlib")}
    return found | {"OpenCV": cv2.__version__, "System": platform.platform(terse=True)}


def render(template: str = PAGE, **values: Any) -> str:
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
