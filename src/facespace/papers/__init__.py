"""The experiments of the two papers, on any faces, with controls and error bars."""

from pathlib import Path

from facespace.datasets import Faces
from facespace.errors import RequestError, suggest
from facespace.evaluation.trial import ProtocolSource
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
    """Run the experiment of `paper`, "liu-wechsler" or "havran", and judge its claims.

    Without a `protocol`, the nearest to the paper's is taken. `seed` draws the splits, the
    intervals and FastICA's starting points.
    """
    if paper not in PAPERS:
        raise RequestError(f"There is no paper {paper!r}. {suggest(str(paper), PAPERS)}")
    return PAPERS[paper](faces, protocol=protocol, align=align, detector=detector, seed=seed)
