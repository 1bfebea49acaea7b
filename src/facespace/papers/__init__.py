"""The experiments of the two papers, on any faces, with controls and error bars."""

from pathlib import Path

from facespace.datasets import Faces
from facespace.errors import RequestError, suggest
from facespace.evaluation.experiment import ProtocolSource
from facespace.images import DetectorSource
from facespace.papers.findings import Finding
from facespace.papers.havran import reproduce_havran
from facespace.papers.liu_wechsler import reproduce_liu_wechsler
from facespace.papers.reproduction import Reproduction

__all__ = ["PAPERS", "Finding", "Reproduction", "reproduce"]

PAPERS = {"liu-wechsler": reproduce_liu_wechsler, "havran": reproduce_havran}


def reproduce(
    paper: str,
    faces: Faces | str | Path,
    *,
    protocol: ProtocolSource = None,
    align: str = "auto",
    detector: DetectorSource = None,
    seed: int = 0,
) -> Reproduction:
    """Run a paper's experiment on some faces, and judge its claims.

    Parameters
    ----------
    paper
        "liu-wechsler" or "havran".
    faces
        Labelled faces, or the path of a folder or a manifest.
    protocol
        How to split the faces, as in `evaluate`. By default, the nearest to the paper's own.
    align, detector
        How faces are found, as in `evaluate`.
    seed
        Draws the splits, the intervals and FastICA's starting points.

    Examples
    --------
    >>> found = facespace.reproduce("liu-wechsler", facespace.load_sample())
    >>> found.claims[-1].claim
    'ICA beats whitened PCA'
    """
    if paper not in PAPERS:
        raise RequestError(f"There is no paper {paper!r}. {suggest(str(paper), PAPERS)}")
    return PAPERS[paper](faces, protocol=protocol, align=align, detector=detector, seed=seed)
