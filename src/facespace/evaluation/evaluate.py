"""Fit methods on each split's training set, and score its probes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import combinations, starmap
from typing import Any, cast, overload

from facespace.arrays import Array, grouped, take_rows
from facespace.datasets import Protocol
from facespace.datasets.pairs import PairProtocol
from facespace.datasets.strangers import StrangerProtocol
from facespace.embedders import NetworkSource, with_network
from facespace.errors import DataError, RequestError, suggest
from facespace.evaluation.curves import (
    degrade_levels,
    degraded_curves,
    learning_curves,
    learning_levels,
)
from facespace.evaluation.data_sets import DataSource, Evaluations, labelled_sets
from facespace.evaluation.differences import compare
from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.experiment import (
    Experiment,
    ProtocolSource,
    fit_methods,
    prepare_experiment,
)
from facespace.evaluation.grid import Values
from facespace.evaluation.methods import (
    MethodSources,
    checked_label,
    controls_of,
    light_notes,
    load_methods,
    named_apart,
    with_controls,
)
from facespace.evaluation.outside import FeatureSource, embeddings_of, method_for_embeddings
from facespace.evaluation.pairs import PairResult, run_on_pairs
from facespace.evaluation.request import Request
from facespace.evaluation.results import Result, summarise
from facespace.evaluation.saved_model import measure_model, saved_name
from facespace.evaluation.split_scores import SplitLabels, SplitScores
from facespace.evaluation.strangers import StrangerResult, run_on_strangers
from facespace.images import DetectorSource
from facespace.method import DEFAULT_METHOD, STAGE_OF, Method, canonical_key
from facespace.model.model import Model, load_model
from facespace.parallel import parallel_map, single_threaded_blas


# The overloads only say that several data sets give `Evaluations`.
@overload
def evaluate(
    faces: DataSource, methods: MethodSources | None = None, **how: Any
) -> Evaluation[Any]: ...
@overload
def evaluate(
    faces: list[Any] | tuple[Any, ...] | Mapping[str, DataSource],
    methods: MethodSources | None = None,
    **how: Any,
) -> Evaluations: ...
def evaluate(  # type: ignore[misc]
    faces: DataSource | Sequence[DataSource] | Mapping[str, DataSource],
    methods: MethodSources | None = None,
    *,
    protocol: ProtocolSource | Mapping[str, ProtocolSource] = None,
    settings: Mapping[str, Any] | None = None,
    features: Mapping[str, FeatureSource] | None = None,
    model: Model | str | os.PathLike[str] | None = None,
    controls: bool = True,
    by: str | Sequence[str] | None = None,
    degrade: Mapping[str, Values] | None = None,
    learn: Mapping[str, Values] | None = None,
    align: str = "auto",
    detector: DetectorSource = None,
    network: NetworkSource = None,
    seed: int = 0,
) -> Evaluation[Any] | Evaluations:
    """Measure how well methods identify and authenticate, all on the same splits.

    Parameters
    ----------
    faces
        Labelled faces, or the path of a folder or a manifest. Several data sets, in a list or in a
        dict under your labels, give a mapping from each label to its evaluation, with one table.
    methods
        Presets' names, TOML files, `Method`s or your own extractors (see `load_method`), in a list
        or in a dict under your labels; by default "ica-codes". Every pair of them is compared.
    protocol
        How to split the faces: a name such as "first:5", "folds:5" or "lausanne", a CSV file, or a
        scikit-learn splitter. By default, one that suits the data. With a file of pairs in LFW's
        format, each result has the `accuracy` over its folds. "strangers" counts false accepts on
        one photo a person. Several data sets may each have their own, in a dict by label.
    settings
        Keys to change in every method, such as {"pca": 60}.
    features
        Embeddings that were made elsewhere, under names of your choice. Each is an array or a
        .npy file with a row for each of `faces`, or a .npz file with the arrays "path" and
        "features". A row with NaN is a failure to acquire.
    model
        A saved model, or "ready", to be measured as it is. Its result comes first, with `promised`:
        the rates that it promises, beside the real ones. It then finds the faces for all.
    controls
        Whether each ICA method is also run without ICA, which takes about as long again. Pairs and
        strangers have no controls.
    by
        A column of the manifest, "session" or "person", or a list of those. `groups` then has each
        group's rates. "race+gender" makes a group of each combination.
    degrade
        Levels of "blur", "noise", "resolution", "occlusion", "jpeg" or "eyes" at which to measure
        the test probes again, as in {"blur": "0:6:2"} or {"jpeg": [10, 30]}. They go to `curves`.
    learn
        Numbers of "people" to train on, or of "photos" to train on and enroll, for more `curves`.
    align
        "none" for ready crops, "eyes" for given eyes, "detect", or "auto" to choose among them.
    detector
        A YuNet file, or "haar". By default FACESPACE_DETECTOR, or else YuNet from the hub.
    network
        A copy of the network's file, for a method that has one. By default FACESPACE_NETWORK, or
        else SFace from the hub.
    seed
        Draws the splits and the intervals.

    Examples
    --------
    >>> found = facespace.evaluate(facespace.load_sample(), {"ICA": "liu-ica"}, protocol="first:5")
    >>> found["ICA"].rank1 > 0.7
    True
    """
    features = features or {}
    own = load_methods(methods, settings)
    if not (own or features or model):
        own = load_methods(DEFAULT_METHOD, settings)
    if not own:
        _refuse_unused(settings or {}, has_features=bool(features))
    own = [with_network(method, network) for method in own]
    outside = [method_for_embeddings(checked_label(name), settings) for name in features]
    if model is not None:
        model = (model if isinstance(model, Model) else load_model(model)).using(detector, network)
        if align not in ("auto", model.finder.mode):
            raise RequestError("A saved `model` finds the faces in its own way. Leave out `align`.")
    request = Request(
        methods=named_apart([*own, *outside], [saved_name(model)] if model else []),
        features=features,
        model=model,
        controls=controls,
        by=tuple(dict.fromkeys([by] if isinstance(by, str) else by or ())),
        degrading=degrade_levels(degrade),
        learning=learning_levels(learn),
        align=align,
        detector=detector,
        network=network,
        seed=seed,
    )

    if not isinstance(faces, list | tuple | Mapping):
        if isinstance(protocol, Mapping):
            raise RequestError("One data set takes one `protocol`, and not a dict of them.")
        data = cast(DataSource, faces)
        return _measure(data, request.split(data, protocol), request)

    sets = labelled_sets(faces)
    if features and len(sets) > 1:
        raise RequestError("`features` are those of one data set. Evaluate each set by itself.")
    protocols = protocol if isinstance(protocol, Mapping) else dict.fromkeys(sets, protocol)
    for label in protocols.keys() - sets.keys():
        raise RequestError(f"`protocol` names no data set {label!r}. {suggest(str(label), sets)}")
    # Every set is read and split first, so that a mistake in the last one costs no work.
    split, found = {}, {}
    for label, data in sets.items():
        with _naming(label):
            split[label] = request.split(data, protocols.get(label))
    for label, data in sets.items():
        with _naming(label):
            found[label] = _measure(data, split[label], request)
    return Evaluations(found)


@contextmanager
def _naming(label: str) -> Iterator[None]:
    """Say which data set an error is about."""
    try:
        yield
    except (RequestError, DataError) as error:
        raise type(error)(f"{label}: {error}") from error


def _refuse_unused(settings: Mapping[str, Any], *, has_features: bool) -> None:
    """Refuse the settings that would change nothing, in a run that has no method on images."""
    for key in map(canonical_key, settings):
        if not has_features:
            raise RequestError(f"A saved `model` is measured as it is, so {key} cannot be set.")
        if STAGE_OF[key] in ("crop", "features"):
            raise RequestError(f"{key} acts on images, and `features` were made already.")


def _measure(data: DataSource, protocol: Protocol, request: Request) -> Evaluation[Any]:
    """Evaluate one data set under its protocol."""
    methods, model = request.methods, request.model
    experiment = prepare_experiment(
        data,
        [method for method in methods if method.features != "given"],
        protocol=protocol,
        align=request.align,
        detector=request.detector,
        network=request.network,
        seed=request.seed,
        model=model,
    )
    given = {
        name: embeddings_of(experiment.protocol.faces, source, name, data)
        for name, source in request.features.items()
    }
    experiment = replace(experiment, given=given, keeps_chains=bool(request.degrading))

    found: Evaluation[Any]
    if isinstance(protocol, PairProtocol):
        results = _noted(run_on_pairs(experiment, protocol.pairs, methods, model), methods)
        found = Evaluation(
            results, (), tuple(starmap(compare, combinations(results, 2))), experiment
        )
    elif isinstance(protocol, StrangerProtocol):
        among = run_on_strangers(experiment, protocol, methods, model)
        found = Evaluation(_noted(among, methods), (), (), experiment)
    else:
        fitted = with_controls(methods) if request.controls else methods
        run = partial(run_methods, methods=fitted)
        curves = list(learning_curves(experiment, run, request.learning))
        found = evaluate_experiment(experiment, methods, model, controls=request.controls)
        if request.degrading:
            curves += degraded_curves(experiment, found.results + found.controls, request.degrading)
        found = replace(found, curves=tuple(curves))

    groups = {
        result.method: [group for column in request.by for group in result.by(column)]
        for result in found.results
        if request.by
    }
    return replace(found, by=request.by, groups=groups)


def evaluate_experiment(
    experiment: Experiment,
    methods: Sequence[Method],
    model: Model | None = None,
    *,
    controls: bool = True,
) -> Evaluation:
    """Evaluate `methods` on splits. Compare every pair, and each ICA method with its control."""
    fitted = with_controls(methods) if controls else methods
    results = run_methods(experiment, fitted)
    asked, added = _noted(results[: len(methods)], methods), results[len(methods) :]
    if model is not None:
        asked = (measure_model(experiment, model, saved_name(model)), *asked)

    pairs = list(combinations(asked, 2))
    by_name = {result.method: result for result in results}
    for name, control in controls_of(methods).items():
        # A control that was asked for as a method is among the pairs already.
        if control in fitted[len(methods) :]:
            pairs.append((by_name[name], by_name[control.name]))
    return Evaluation(asked, tuple(added), tuple(starmap(compare, pairs)), experiment)


def _noted[R: (Result, PairResult, StrangerResult)](
    results: Sequence[R], methods: Sequence[Method]
) -> tuple[R, ...]:
    """The results, with a note on each own extractor that is not compared like with like."""
    notes = light_notes(methods)
    noted = []
    for result in results:
        own = (notes[result.method],) if result.method in notes else ()
        noted.append(replace(result, notes=result.notes + own))
    return tuple(noted)


def run_methods(experiment: Experiment, methods: Sequence[Method]) -> list[Result]:
    """One result for each method. Those with the same features share them and their PCA."""
    if any(m.threshold == "client" for m in methods) and not experiment.has_validation_set:
        raise RequestError(
            f"Per-client thresholds are set on a validation set, and {experiment.protocol.name} "
            'has none. Use `protocol="lausanne"`, or a protocol file with the role dev.'
        )
    tasks = []
    for group in grouped(methods, lambda method: method.up_to("features")):
        crops = experiment.crops(group[0])
        for number, labels in enumerate(experiment.split_labels(group[0])):
            tasks.append((group, crops, labels, number == 0 or experiment.keeps_chains))
    if len(experiment.protocol.splits) > 1:
        finished = parallel_map(_run_split, tasks, label="Splits", remote=True)
    else:
        # With a single split, the cores and the cluster are better spent inside each fit.
        finished = map(_run_split, tasks)

    per_split: dict[Method, list[SplitScores]] = {method: [] for method in methods}
    for (group, *_), of_group in zip(tasks, finished, strict=True):
        for method, scored in zip(group, of_group, strict=True):
            per_split[method].append(scored)
    return list(parallel_map(lambda method: summarise(per_split[method], experiment), methods))


def _run_split(task: tuple[list[Method], Array, SplitLabels, bool]) -> list[SplitScores]:
    """Fit and score, on one split, methods that have the same features."""
    methods, crops, labels, keeps_chain = task
    space = labels.feature_space(methods[0], crops)
    fitted = fit_methods(space, methods, take_rows(crops, labels.compared))
    per_split = []
    for method, (chain, coordinates) in zip(methods, fitted, strict=True):
        with single_threaded_blas():
            embeddings = map(chain.projection.apply, labels.by_role(coordinates))
            scored = SplitScores.of_embeddings(chain, labels, *embeddings)
        principal = space.rows(method).principal
        spectrum = None if principal is None else principal.variances / principal.total_variance
        # A chain is large, and reports show only the first split's.
        per_split.append(replace(scored, spectrum=spectrum, chain=chain if keeps_chain else None))
    return per_split
