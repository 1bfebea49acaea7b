"""Robustness and learning curves: the error with degraded probes, or with less training data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from facespace.arrays import Array, place_in_group, take_rows
from facespace.datasets import Split
from facespace.errors import RequestError, suggest
from facespace.evaluation.experiment import Experiment
from facespace.evaluation.grid import Values, values_of
from facespace.evaluation.results import Curve, Result, summarise
from facespace.evaluation.split_scores import SplitScores
from facespace.images import acquire
from facespace.images.degrade import KINDS, Degraded, require_kind
from facespace.parallel import single_threaded_blas

Levels = dict[str, list[float]]

_MOST_LEVELS = 50
_LEARNING = {"people": "People trained on", "photos": "Photos of each, trained on and enrolled"}


def degrade_levels(degrade: Mapping[str, Values] | None) -> Levels:
    """The levels that were asked for, checked before any work."""
    levels = _numbers(degrade)
    for kind in levels:
        require_kind(kind, levels[kind])
    return levels


def learning_levels(learn: Mapping[str, Values] | None) -> Levels:
    levels = _numbers(learn)
    for kind, counts in levels.items():
        if kind not in _LEARNING:
            raise RequestError(f"`learn` has no kind {kind!r}. {suggest(kind, _LEARNING)}")
        least = 2 if kind == "people" else 1
        if not all(count.is_integer() and count >= least for count in counts):
            raise RequestError(f"The numbers of {kind} must be whole, and {least} or more.")
    return levels


def _numbers(asked: Mapping[str, Values] | None) -> Levels:
    levels: Levels = {}
    for kind, values in (asked or {}).items():
        listed = values_of(kind, values)
        if len(listed) > _MOST_LEVELS:
            raise RequestError(f"A curve has at most {_MOST_LEVELS} points, and {kind} has more.")
        try:
            numbers = {float(value) for value in listed}
        except ValueError:
            raise RequestError(f"{kind}={values} is not a list or a range of numbers.") from None
        levels[kind.lower()] = sorted(numbers.union(levels.get(kind.lower(), ())))
    return levels


def degraded_curves(
    experiment: Experiment, results: Sequence[Result], levels: Levels
) -> Iterator[Curve]:
    """Score worse test probes with the same fits, enrolments and thresholds."""
    probes = np.unique(np.concatenate([split.test for split in experiment.protocol.splits]))
    chains = [result.per_split[0].chain for result in results]
    cutters = {
        (chain.method.up_to("crop"), kind, level): Degraded(
            chain.embedder, kind, level, experiment.seed
        )
        for chain in chains
        for kind in levels
        for level in levels[kind]
        if chain
    }
    faces, finder = experiment.protocol.faces.take(probes), experiment.acquired.finder
    crops = acquire(faces, cutters, align=finder).crops
    for result in results:
        method = result.per_split[0].method
        clean = experiment.crops(method)
        rescorers = [_rescorer(scored, clean, probes) for scored in result.per_split]
        for kind in levels:
            points = []
            for level in levels[kind]:
                worse = crops[method.up_to("crop"), kind, level]
                points.append(summarise([rescore(worse) for rescore in rescorers], experiment))
            yield Curve(result.method, kind, KINDS[kind][1], tuple(levels[kind]), tuple(points))


def _rescorer(scored: SplitScores, clean: Array, probes: Array) -> Callable[[Array], SplitScores]:
    """A function that scores this split again, given a degraded crop for each of `probes`."""
    chain, labels = scored.chain, scored.labels
    assert chain is not None
    enrolled = chain.embed(take_rows(clean, labels.split.enroll))

    def rescore(crops: Array) -> SplitScores:
        probed = chain.embed(take_rows(crops, probes.searchsorted(labels.split.test)))
        with single_threaded_blas():
            test = labels.claims(chain.matcher, enrolled, probed, "test")
        return replace(scored, test=test, verified=None)

    return rescore


def learning_curves(
    experiment: Experiment, run: Callable[[Experiment], list[Result]], levels: Levels
) -> Iterator[Curve]:
    """Fit the methods again on smaller training sets. The probes stay the same."""
    protocol = experiment.protocol
    subjects = np.searchsorted(experiment.people, protocol.faces.subjects)
    # One random order serves every size, so each training set holds the smaller ones.
    rank = np.random.default_rng(experiment.seed).permutation(len(experiment.people))[subjects]
    for kind, counts in levels.items():
        smaller = _with_people if kind == "people" else _with_photos
        # The largest comes first, so that one that is too large is refused before any work.
        sized = [
            replace(protocol, splits=tuple(smaller(s, rank, int(count)) for s in protocol.splits))
            for count in reversed(counts)
        ]
        points = [run(replace(experiment, protocol=each)) for each in reversed(sized)]
        for results in zip(*points, strict=True):
            yield Curve(results[0].method, kind, _LEARNING[kind], tuple(counts), results)


def _with_people(split: Split, rank: Array, count: int) -> Split:
    people = np.unique(rank[split.train])
    if count > len(people):
        raise RequestError(f"people={count} is more than the {len(people)} who are trained on.")
    return replace(split, train=split.train[rank[split.train] <= people[count - 1]])


def _with_photos(split: Split, rank: Array, count: int) -> Split:
    def places(images: Array) -> Array:
        order = np.argsort(rank[images], kind="stable")
        return place_in_group(rank[images][order])[np.argsort(order)]

    in_training, in_enrolment = places(split.train), places(split.enroll)
    if count > (most := 1 + max(in_training.max(), in_enrolment.max())):
        raise RequestError(f"photos={count} is more than the {most} that anybody has for that.")
    train, enroll = split.train[in_training < count], split.enroll[in_enrolment < count]
    return replace(split, train=train, enroll=enroll)
