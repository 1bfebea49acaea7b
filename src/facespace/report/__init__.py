"""Reports: one self-contained page of results, with figures, tables and score files beside it."""

import os
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.sweep import Sweep
lazy from facespace.report.canvas import house_style
lazy from facespace.report.evaluation_figures import draw_evaluation
lazy from facespace.report.page import publish
lazy from facespace.report.sweep_report import publish_sweep
lazy from facespace.report.tables import summary

__all__ = ["figures", "write_report"]


def figures(evaluation: Evaluation[Any]) -> dict[str, Figure]:
    """A report's figures as matplotlib objects, under the names of their files.

    Parameters
    ----------
    evaluation
        What `facespace.evaluate` returned.

    Examples
    --------
    >>> found = facespace.evaluate(facespace.load_sample(), "eigenfaces", protocol="first:5")
    >>> figures(found)["det"].savefig("det.png")
    """
    with house_style():
        return {plot.name: plot.figure for plot in draw_evaluation(evaluation)}


def write_report(
    subject: Evaluation[Any] | Sweep,
    out: str | os.PathLike[str],
    *,
    command: str = "",
    photos: bool = False,
) -> Path:
    """Write report.html and its files, and return the page's path.

    Parameters
    ----------
    subject
        What `facespace.evaluate` or `facespace.sweep` returned.
    out
        The folder to write to. Of what is there, only an earlier report is replaced.
    command
        Shown on the page as the way to run the experiment again.
    photos
        Whether the page may show people's faces, such as those of the worst errors.

    Examples
    --------
    >>> found = facespace.evaluate(facespace.load_sample(), "eigenfaces", protocol="first:5")
    >>> write_report(found, "report").name
    'report.html'
    """
    if isinstance(subject, Sweep):
        return publish_sweep(subject, out, command=command, photos=photos)
    return publish(
        subject,
        out,
        subject.to_dict(),
        title="Evaluation",
        summary=summary(subject),
        command=command,
        photos=photos,
    )
