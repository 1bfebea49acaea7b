"""Fit methods on each split's training set, and score its probes."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from facespace.arrays import Array, take_rows
from facespace.datasets import Faces
from facespace.errors import RequestError
from facespace.evaluation.external import FeatureSource, external_result
from facespace.evaluation.results import Evaluation, Outcome, Result, compare, summarise
from facespace.evaluation.trial import ProtocolSource, Roster, Trial, prepare_trial
from facespace.images import DetectorSource
from facespace.method import DEFAULT_METHOD, Method, MethodSource, load_method
from facespace.model.chain import chain_in
from facespace.model.space import space_key
from facespace.parallel import parallel_map, single_threaded_blas

T = TypeVar("T")


def evaluate(
    faces: Faces | str | Path,
    methods: Sequence[MethodSource] | MethodSource | None = None,
    *,
    protocol: ProtocolSource = None,
    settings: Mapping[str, Any] | None = None,
    features: Mapping[str, FeatureSource] | None = None,
    align: str = "auto",
    detector: DetectorSource = None,
    seed: int = 0,
) -> Evaluation:
    """Identification and authentication rates of `methods`, all on the same splits.

    `settings` change keys of every method. `features` maps names to embeddings made elsewhere,
    one row for each of `faces`. `seed` draws the splits and the intervals.
    """
    if isinstance(methods, str | os.PathLike | Method):
        methods = [methods]
    sources = methods or ([] if features else [DEFAULT_METHOD])
    chosen = _distinct([load_method(source, settings) for source in sources])
    trial = prepare_trial(
        faces, chosen, protocol=protocol, align=align, detector=detector, seed=seed
    )
    outside = [external_result(trial, faces, name, rows) for name, rows in (features or {}).items()]
    return evaluate_trial(trial, chosen, outside)


def evaluate_trial(
    trial: Trial, methods: Sequence[Method], outside: Sequence[Result] = ()
) -> Evaluation:
    """Evaluate `methods`, each ICA method beside its control, and compare each with the first."""
    paired = {m.name: control_of(m, methods) for m in methods if m.ica != "none"}
    controls = [control for control in paired.values() if control not in methods]
    measured = {result.method: result for result in run_methods(trial, [*methods, *controls])}
    results = (*(measured[method.name] for method in methods), *outside)
    measured |= {result.method: result for result in outside}
    pairs = [(results[0].method, result.method) for result in results[1:]]
    pairs += [(name, control.name) for name, control in paired.items()]
    comparisons = {frozenset(pair): pair for pair in pairs}.values()
    return Evaluation(
        results,
        tuple(measured[control.name] for control in controls),
        tuple(compare(measured[first], measured[second]) for first, second in comparisons),
        trial,
    )


def control_of(method: Method, others: Iterable[Method] = ()) -> Method:
    """The same chain without ICA's rotation: one of `others`, if it is just that.

    Architecture 2 rotates whitened PCA, and architecture 1 plain PCA.
    """
    control = method.variant(
        name=f"{method.name} without ICA",
        ica="none",
        whiten=method.architecture == 2,
        architecture=2,
        scale="unit",
    )
    return next((other for other in others if other.settings() == control.settings()), control)


def run_methods(trial: Trial, methods: Sequence[Method]) -> list[Result]:
    """One result for each method. Those with the same features share them and their PCA."""
    if any(m.threshold == "client" for m in methods) and trial.rosters[0].dev is None:
        raise RequestError(
            f"Per-client thresholds are set on a validation set, and {trial.protocol.name} has "
            "none. Use --protocol lausanne, or a protocol file with the role dev."
        )
    tasks = [
        (group, trial.crops(group[0]), roster, roster is trial.rosters[0])
        for group in grouped(methods, space_key)
        for roster in trial.rosters
    ]
    # With a single split, the cores and the cluster are better spent inside each fit.
    run = partial(parallel_map, label="Splits", remote=True) if len(trial.rosters) > 1 else map
    outcomes: dict[Method, list[Outcome]] = {method: [] for method in methods}
    for task, found in zip(tasks, run(_run_split, tasks), strict=True):
        for method, outcome in zip(task[0], found, strict=True):
            outcomes[method].append(outcome)
    return list(parallel_map(lambda method: summarise(outcomes[method], trial), methods))


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _run_split(task: tuple[list[Method], Array, Roster, bool]) -> list[Outcome]:
    methods, crops, roster, first = task
    space = roster.space(methods[0], crops)
    for method in methods:
        space.sample(method)  # before the threads start, so that each PCA runs once, on all cores
    chains = list(parallel_map(partial(chain_in, space), methods, label="Fitting"))
    probe_sets = [roster.test] if roster.dev is None else [roster.test, roster.dev]
    roles = [roster.enroll, *(probes.faces for probes in probe_sets)]
    coordinates: dict[int, list[Array]] = {}
    outcomes = []
    for method, chain in zip(methods, chains, strict=True):
        principal = space.sample(method).principal
        if id(principal) not in coordinates:
            encode = space.encoder(principal).coordinates
            coordinates[id(principal)] = [encode(take_rows(crops, faces)) for faces in roles]
        with single_threaded_blas():
            enrolled, *embedded = map(chain.projection.apply, coordinates[id(principal)])
            test, *dev = map(partial(roster.claims, chain.matcher, enrolled), probe_sets, embedded)
        convergence = chain.projection.convergence
        outcomes.append(
            Outcome(
                chain.method,
                test,
                dev[0] if dev else None,
                None if convergence is None else convergence.converged,
                chain.projection.notes,
                chain if first else None,
                np.asarray(principal.variances / principal.total_variance),
            )
        )
    return outcomes


def _distinct(methods: Sequence[Method]) -> list[Method]:
    """Each method once, under a name of its own."""
    named: dict[str, Method] = {}
    for method in dict.fromkeys(methods):
        name = method.name if method.name not in named else f"{method.name} ({len(named) + 1})"
        named[name] = method.variant(name=name)
    return list(named.values())
