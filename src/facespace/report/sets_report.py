"""The report on several data sets: a page of the joint tables, and each set's own report."""

import json
from typing import Any

from facespace.evaluation.data_sets import Evaluations
from facespace.evaluation.evaluation import Evaluation
from facespace.report.folder import Writer, file_stem, holding
from facespace.report.page import PAGE, render, report_files, table_files
from facespace.report.summary import summary


def evaluation_files(
    evaluation: Evaluation[Any], *, command: str, photos: bool, title: str = "Evaluation"
) -> dict[str, Writer]:
    """Draw one data set's report, and give a writer for each of its files."""
    return report_files(
        evaluation,
        evaluation.to_dict(),
        title=title,
        summary=summary(evaluation),
        command=command,
        photos=photos,
    )


def sets_files(found: Evaluations, *, command: str, photos: bool) -> dict[str, Writer]:
    """Draw each set's report for a folder of its own, and then the page that joins them."""
    files: dict[str, Writer] = {}
    sets = []
    for place, (label, evaluation) in enumerate(found.items(), 1):
        folder = file_stem(place, label)
        title = f"Evaluation on {label}"
        own = evaluation_files(evaluation, command=command, photos=photos, title=title)
        files |= {f"{folder}/{name}": writer for name, writer in own.items()}
        sets.append((label, folder, summary(evaluation), evaluation.experiment.to_dict()))
    tables = found.tables().values()
    files |= table_files(tables)
    files["results.json"] = holding(json.dumps(found.to_dict() | {"command": command}))
    return files | {PAGE: holding(render("sets.html", tables=tables, sets=sets, command=command))}
