"""Reports: one self-contained page of results, with figures, tables and score files beside it."""

import os
from pathlib import Path
from typing import Any, cast

lazy from matplotlib.figure import Figure

from facespace.errors import RequestError
from facespace.evaluation.data_sets import Evaluations
from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.sweep import Sweep
lazy from facespace.report.canvas import house_style
lazy from facespace.report.evaluation_figures import draw_evaluation
lazy from facespace.report.page import publish
lazy from facespace.report.sets_report import evaluation_files, sets_files
lazy from facespace.report.sweep_report import draw_sweep, sweep_files

__all__ = ["figures", "write_report"]


def figures(evaluation: Evaluation[Any] | Sweep) -> dict[str, Figure]:
    """A report's figures as matplotlib objects, under the names of their files.

    Each is one column of a paper wide, and has no Type 3 font however it is saved.

    Parameters
    ----------
    evaluation
        What `facespace.sweep` returned, or `facespace.evaluate` for one data set.

    Examples
    --------
    >>> found = facespace.evaluate(facespace.load_sample(), "eigenfaces", protocol="first:5")
    >>> figures(found)["det"].savefig("det.png")
    """
    if isinstance(cast(object, evaluation), Evaluations):
        raise RequestError("Each data set has its own figures. Ask for figures(found[label]).")
    with house_style():
        if isinstance(evaluation, Sweep):
            plots = [*draw_sweep(evaluation), *draw_evaluation(evaluation.evaluation)]
        else:
            plots = list(draw_evaluation(evaluation))
    return {plot.name: plot.figure for plot in plots}


def write_report(
    subject: Evaluation[Any] | Evaluations | Sweep,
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
        The folder to write to. Of what is there, only a report of this kind is replaced.
    command
        Shown on the page as the way to run the experiment again.
    photos
        Whether the page may show faces: the mean face, basis images and the worst errors.

    Examples
    --------
    >>> found = facespace.evaluate(facespace.load_sample(), "eigenfaces", protocol="first:5")
    >>> write_report(found, "report").name
    'report.html'
    """
    if isinstance(subject, Sweep):
        files = sweep_files(subject, command=command, photos=photos)
    elif isinstance(subject, Evaluations):
        files = sets_files(subject, command=command, photos=photos)
    else:
        files = evaluation_files(subject, command=command, photos=photos)
    return publish(files, out)
