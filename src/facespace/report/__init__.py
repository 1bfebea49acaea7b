"""Results as one self-contained page, with figures, tables and score files beside it."""

import os
from pathlib import Path

from facespace.evaluation.results import Evaluation
from facespace.evaluation.sweep import Sweep

__all__ = ["write_report"]


def write_report(
    subject: Evaluation | Sweep,
    out: str | os.PathLike[str],
    *,
    command: str = "",
    photos: bool = False,
) -> Path:
    """Write report.html and its files into the folder `out`, and return the page's path.

    `command` is shown as the way to rerun it. Only with `photos` does the page show people's faces.
    """
    from facespace.report.page import publish
    from facespace.report.sweeps import size_map, sweep_report
    from facespace.report.tables import evaluation_report

    if isinstance(subject, Evaluation):
        return publish(evaluation_report(subject), Path(out), command=command, photos=photos)
    report = sweep_report(subject)
    return publish(report, Path(out), command=command, photos=photos, size_map=size_map(subject))
