"""Whether two photos show one person, with no gallery."""

import os
from dataclasses import asdict, dataclass

from facespace.embedders import NetworkSource
from facespace.errors import PoorPhotoError
from facespace.images import DetectorSource, ImageSource, describe
from facespace.model.model import READY, Model, load_model, samples_of


@dataclass(frozen=True)
class Likeness:
    """True in a condition only if the photos were taken to show one person.

    `chance` is the estimated chance that two different people score so high. `advice` is None if
    both photos are usable. Otherwise it says what is wrong with one, and what to change.
    """

    accepted: bool
    score: float
    threshold: float
    chance: float
    advice: str | None

    def __bool__(self) -> bool:
        return self.accepted

    def to_dict(self) -> dict[str, object]:
        """What `facespace compare --json` prints."""
        return asdict(self)


def compare(
    first: ImageSource,
    second: ImageSource,
    model: Model | str | os.PathLike[str] = READY,
    *,
    detector: DetectorSource = None,
    network: NetworkSource = None,
) -> Likeness:
    """Say whether two photos show the same person.

    The decision is that of a gallery in which the better photo alone is enrolled. If neither is
    fit to be enrolled, `PoorPhotoError` is raised.

    Parameters
    ----------
    first, second
        Paths, Pillow images or arrays. Unless each shows one face, `NoFaceError` is raised.
    model
        A model or its file. By default, the ready one.
    detector, network
        Copies of the detector's and the network's files, as in `load_model`.

    Examples
    --------
    >>> facespace.compare("ada1.png", "stranger.png", "office.model").accepted
    False
    """
    if not isinstance(model, Model):
        model = load_model(model)
    model = model.using(detector, network)
    probes = model.probes([model.finder.subject(first), model.finder.subject(second)])
    better, worse = sorted(probes, key=lambda probe: probe.degradation)
    if better.fault is not None:
        raise PoorPhotoError(
            f"Neither photo will do. In {describe(first)}, {probes[0].fault} "
            f"In {describe(second)}, {probes[1].fault}"
        )

    pair = samples_of(probes[:1]), samples_of(probes[1:])
    decision = model.rule.compare(*pair)[0]
    return Likeness(*decision, advice=worse.fault)
