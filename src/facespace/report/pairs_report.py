"""The report of an evaluation on pairs."""

import json
from pathlib import Path
from typing import Any

from facespace.evaluation.pairs import PairEvaluation, PairResult
from facespace.method import KEYS
from facespace.metrics import det_curve
from facespace.report.canvas import house_style
from facespace.report.content import Chart, Curve, Entry, Sheet, Table, fine_entry, percent
from facespace.report.drawing import draw_chart
from facespace.report.folder import file_stem, holding, replace_files
from facespace.report.page import FAILURES_SHOWN, PAGE, render, sheet_writer, versions
from facespace.report.tables import settings_table

_COLUMNS = ("method", "accuracy", "standard_error", "eer", "failed", "failed_pairs")
_MODEL_COLUMNS = ("threshold", "promised_far", "far", "frr")
_ROC_POINTS = 120


def publish_pairs(evaluation: PairEvaluation, out: Path, *, command: str) -> Path:
    """Write the page and its files into the folder `out`, and return the page's path."""
    results = evaluation.results
    with house_style():
        plot = draw_chart(_roc(results))
    document: dict[str, Any] = evaluation.to_dict() | {"command": command, "versions": versions()}
    files = {
        "results.csv": sheet_writer(_results_sheet(results)),
        "results.json": holding(json.dumps(document).encode()),
        f"figures/{plot.name}.pdf": holding(plot.pdf),
    }
    for place, result in enumerate(results, 1):
        files[f"scores/{file_stem(place, result.method)}-pairs.txt"] = holding(_score_file(result))

    best = max(results, key=lambda result: result.accuracy)
    summary = f"{best.method} decides {best.accuracy:.2%} of the pairs correctly."
    tables = [_threshold_table(result) for result in results if result.threshold is not None]
    method_notes = [f"{result.method}: {note}" for result in results for note in result.notes]
    page = render(
        report={"title": "Pairs", "summary": summary, "caution": "", "tables": tables},
        experiment=document,
        rates=_rates_table(evaluation),
        differences=None,
        own=[],
        plots=[plot],
        bases=[],
        errors=[],
        notes=[*document["notes"], *method_notes],
        failures=document["failures"][:FAILURES_SHOWN],
        settings=settings_table(results),
        sheets=["results.csv"],
        command=command,
        versions=document["versions"],
    )
    files[PAGE] = holding(page.encode(errors="backslashreplace"))
    replace_files(out, files)
    return out / PAGE


def _results_sheet(results: tuple[PairResult, ...]) -> Sheet:
    columns = _COLUMNS + _MODEL_COLUMNS
    rows = []
    for result in results:
        rates = [getattr(result, column) for column in columns]
        rows.append([*rates, *(result.settings[key] for key in KEYS)])
    # The saved model's threshold must not share its name with the key "threshold".
    header = [*_COLUMNS, *(f"model_{column}" for column in _MODEL_COLUMNS), *KEYS]
    return Sheet(header, rows)


def _score_file(result: PairResult) -> bytes:
    """A label and a score for each pair, in the order of the pairs file."""
    lines = []
    for matched, mismatched in zip(result.matched, result.mismatched, strict=True):
        lines += [f"1 {score!r}\n" for score in matched.tolist()]
        lines += [f"-1 {score!r}\n" for score in mismatched.tolist()]
    return "".join(lines).encode()


def _rates_table(evaluation: PairEvaluation) -> Table:
    rows = []
    for result in evaluation.results:
        error = "–" if result.standard_error is None else percent(result.standard_error)
        cells = [percent(result.accuracy), error, percent(result.eer), f"{result.failed_pairs:,}"]
        rows.append([Entry(result.method), *map(Entry, cells)])
    header = ["Method", "Accuracy %", "Standard error", "EER %", "Failed pairs"]
    return Table("On the pairs", header, rows, evaluation.how_measured)


def _threshold_table(result: PairResult) -> Table:
    rates = result.promised_far, result.far, result.frr
    row = [Entry(result.method), *map(fine_entry, rates)]
    header = ["Model", "Promised FAR %", "FAR %", "FRR %"]
    caption = "Over all pairs, at the model's own threshold for one enrolled photo."
    return Table("The saved model's promise", header, [row], caption)


def _roc(results: tuple[PairResult, ...]) -> Chart:
    curves = []
    for result in results:
        curve = det_curve(genuine=result.matched, impostor=result.mismatched, points=_ROC_POINTS)
        curves.append(Curve(result.method, (100 * curve.far).tolist(), (1 - curve.frr).tolist()))
    caption = "Over all pairs; upper left is better."
    axis_labels = "Mismatched pairs accepted, %", "Matched pairs accepted, %"
    return Chart("roc", "Receiver operating characteristic", caption, *axis_labels, curves)
