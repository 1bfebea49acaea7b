"""What was asked of `evaluate`, checked against itself and against each data set."""

from collections.abc import Mapping
from dataclasses import dataclass

from facespace.datasets import Faces, Protocol, load_faces, load_protocol
from facespace.datasets.pairs import PairProtocol, read_pairs
from facespace.datasets.protocols import pairs_file
from facespace.datasets.strangers import strangers
from facespace.embedders import NetworkSource
from facespace.errors import RequestError
from facespace.evaluation.curves import Levels
from facespace.evaluation.data_sets import DataSource
from facespace.evaluation.experiment import ProtocolSource
from facespace.evaluation.groups import group_column
from facespace.evaluation.outside import FeatureSource
from facespace.evaluation.pairs import check_methods, learns
from facespace.images import DetectorSource
from facespace.method import Method
from facespace.model.model import Model


@dataclass(frozen=True)
class Request:
    """The arguments of `evaluate` that hold for every data set."""

    methods: list[Method]
    features: Mapping[str, FeatureSource]
    model: Model | None
    controls: bool
    by: tuple[str, ...]
    degrading: Levels
    learning: Levels
    align: str
    detector: DetectorSource
    network: NetworkSource
    seed: int

    def __post_init__(self) -> None:
        if self.degrading and self.features:
            raise RequestError(
                "`degrade` needs images, and `features` were made from the clean ones."
            )
        if self.learning and not self.methods:
            raise RequestError(
                "`learn` needs a method to fit, and a saved model is not fitted again."
            )

    def split(self, data: DataSource, source: ProtocolSource) -> Protocol:
        """A data set's protocol. What it cannot measure is refused before any image is read."""
        protocol = self._protocol(data, source)
        if isinstance(protocol, PairProtocol):
            if self.by or self.degrading or self.learning:
                raise RequestError(
                    "`by`, `degrade` and `learn` need splits, and don't work on pairs."
                )
            check_methods(protocol, self.methods)
        elif not protocol.splits and (self.degrading or self.learning):
            raise RequestError("`degrade` and `learn` need two photos of a person, not strangers.")
        for column in self.by:
            group_column(protocol.faces, column)
        return protocol

    def _protocol(self, data: DataSource, source: ProtocolSource) -> Protocol:
        if isinstance(source, Protocol):
            return source
        if path := pairs_file(source):
            return read_pairs(data, path)
        is_named = isinstance(source, str) and source.strip().lower() == "strangers"
        # Groups and a saved model's promise can be measured even if nobody has a second photo.
        if is_named or (source is None and (self.by or self.model)):
            data = data if isinstance(data, Faces) else load_faces(data)
            if is_named or len(data) == len(data.people):
                return strangers(data, self.seed, trains=any(map(learns, self.methods)))
        return load_protocol(data, source, seed=self.seed)
