"""Havran's proposed next step: a small neural network that decides from the components.

The paper gives no design. Ours has one hidden layer, and is shared by all clients. It sees, for
each component of two unit-length embeddings, their product and their absolute difference.
"""

from dataclasses import dataclass, replace

import numpy as np

from facespace.arrays import Array, spans, take_rows, unit_rows
from facespace.evaluation.evaluate import run_methods
from facespace.evaluation.experiment import Experiment
from facespace.evaluation.results import Result, summarise
from facespace.evaluation.split_scores import SplitScores
from facespace.method import Method
from facespace.parallel import single_threaded_blas

_HIDDEN = 32
_STEPS = 300
_BATCH = 256
_LEARNING_RATE = 0.02
_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.02
# Two or three photos a person give few genuine pairs, so jittered copies are added up to this many.
_MOST_COPIES = 8
_MOST_ROWS = 4000
_PAIRS_AT_ONCE = 20_000


@dataclass(frozen=True)
class PairNetwork:
    """Scores a pair by the log odds that it shows one person."""

    hidden: Array  # (inputs, units)
    output: Array  # (units + 1,), the bias last

    def log_odds(self, inputs: Array) -> Array:
        return np.asarray(np.tanh(inputs @ self.hidden) @ self.output[:-1] + self.output[-1])

    def gradients(self, inputs: Array, is_same: Array) -> tuple[Array, Array]:
        """The gradients of the mean cross-entropy, for `hidden` and for `output`."""
        units = np.tanh(inputs @ self.hidden)
        chance = (1 + np.tanh(self.log_odds(inputs) / 2)) / 2
        error = (chance - is_same) / len(inputs)
        at_units = np.outer(error, self.output[:-1]) * (1 - units**2)
        return inputs.T @ at_units, np.append(error @ units, error.sum())

    def references(self, embeddings: Array, owner: Array) -> tuple[Array, Array]:
        """The enrolled embeddings in the order of their people, and where each person starts."""
        order = np.argsort(owner, kind="stable")
        return embeddings[order], np.unique(owner[order], return_index=True)[1]

    def scores(self, probes: Array, references: tuple[Array, Array]) -> Array:
        """Each probe's best score with each person's photos, (probes, people)."""
        enrolled, starts = references
        scores = np.empty((len(probes), len(starts)), np.float32)
        for span in spans(len(probes), max(1, _PAIRS_AT_ONCE // len(enrolled))):
            odds = self.log_odds(_inputs(probes[span, None], enrolled[None]))
            scores[span] = np.maximum.reduceat(odds, starts, axis=1)
        return scores


def _inputs(first: Array, second: Array) -> Array:
    """Pairs as the network's inputs, each of about unit size, and a constant for the biases."""
    size = first.shape[-1] ** 0.5
    first, second = size * unit_rows(first), size * unit_rows(second)
    product = first * second
    return np.concatenate([product, np.abs(first - second) - 1, np.ones_like(product[..., :1])], -1)


def fit_pair_network(embeddings: Array, people: Array, photos: Array, seed: int) -> PairNetwork:
    """Learn from random pairs of rows, half of them of one person and half of two.

    `people` and `photos` say whose each row is, and which photo it is a copy of.
    """
    random = np.random.default_rng(seed)
    order = np.argsort(people, kind="stable")
    embeddings, people, photos = embeddings[order], people[order], photos[order]
    starts, ends = (people.searchsorted(people, side) for side in ("left", "right"))
    width = 2 * embeddings.shape[1] + 1
    hidden = random.normal(0, 0.1 * width**-0.5, (width, _HIDDEN)).astype(np.float32)
    output = random.normal(0, _HIDDEN**-0.5, _HIDDEN + 1).astype(np.float32)
    network = PairNetwork(hidden, output)
    velocities = np.zeros_like(hidden), np.zeros_like(output)
    for _ in range(_STEPS):
        first, second = random.integers(len(people), size=(2, _BATCH))
        second[::2] = random.integers(starts[first[::2]], ends[first[::2]])
        first, second = (rows[photos[first] != photos[second]] for rows in (first, second))
        inputs = _inputs(embeddings[first], embeddings[second])
        gradients = network.gradients(inputs, people[first] == people[second])
        for weights, velocity, slope in zip((hidden, output), velocities, gradients, strict=True):
            velocity *= _MOMENTUM
            velocity -= _LEARNING_RATE * (slope + _WEIGHT_DECAY * weights)
            weights += velocity
    return network


def run_with_network(experiment: Experiment, method: Method) -> Result:
    """Measure `method` with a network, learned from the training set, in place of its distance."""
    (plain,) = run_methods(replace(experiment, keeps_chains=True), [method])
    crops = experiment.crops(method)
    per_split = [_rescored(scored, crops) for scored in plain.per_split]
    return summarise(per_split, experiment)


def _rescored(scored: SplitScores, crops: Array) -> SplitScores:
    chain, labels, seed = scored.chain, scored.labels, scored.method.seed
    assert chain is not None
    train = labels.split.train
    copies = min(_MOST_COPIES, _MOST_ROWS // len(train))
    copied = chain.embed(chain.embedder.with_copies(take_rows(crops, train), copies, seed))
    photos = train.repeat(1 + copies)
    enrolled, dev, test = labels.by_role(chain.embed(take_rows(crops, labels.compared)))
    with single_threaded_blas():
        network = fit_pair_network(copied, labels.subjects[photos], photos, seed)
        return replace(
            scored,
            test=labels.claims(network, enrolled, test, "test"),
            dev=labels.claims(network, enrolled, dev, "dev") if len(dev) else None,
            chain=None,
            notes=(*scored.notes, "A neural network compares the components, and not the angle."),
        )
