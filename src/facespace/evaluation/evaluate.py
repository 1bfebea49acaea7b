"""Fit methods on each split's training set, and score its probes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from facespace.arrays import Array, grouped, take_rows
from facespace.datasets import Faces
from facespace.datasets.pairs import PairProtocol, read_pairs
from facespace.datasets.protocols import pairs_file
from facespace.embedders import NetworkSource, with_network
from facespace.errors import RequestError
from facespace.evaluation.claims_table import group_column
from facespace.evaluation.curves import (
    degrade_levels,
    degraded_curves,
    learning_curves,
    learning_levels,
)
from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.experiment import (
    Experiment,
    ProtocolSource,
    fit_methods,
    prepare_experiment,
)
from facespace.evaluation.grid import Values
from facespace.evaluation.outside import FeatureSource, embeddings_of, method_for_embeddings
from facespace.evaluation.pairs import check_methods, run_on_pairs
from facespace.evaluation.results import Result, compare, summarise
from facespace.evaluation.saved_model import measure_model
from facespace.evaluation.split_scores import SplitLabels, SplitScores
from facespace.images import DetectorSource
from facespace.method import DEFAULT_METHOD, Method, MethodSource, load_method
from facespace.model.model import Model, load_model
from facespace.parallel import parallel_map, single_threaded_blas


def evaluate(
    faces: Faces | str | Path,
    methods: Sequence[MethodSource] | MethodSource | None = None,
    *,
    protocol: ProtocolSource = None,
    settings: Mapping[str, Any] | None = None,
    features: Mapping[str, FeatureSource] | None = None,
    model: Model | str | os.PathLike[str] | None = None,
    by: str | None = None,
    degrade: Mapping[str, Values] | None = None,
    learn: Mapping[str, Values] | None = None,
    align: str = "auto",
    detector: DetectorSource = None,
    network: NetworkSource = None,
    seed: int = 0,
) -> Evaluation[Any]:
    """Measure how well methods identify and authenticate, all on the same splits.

    Parameters
    ----------
    faces
        Labelled faces, or the path of a folder or a manifest.
    methods
        Presets' names, TOML files, `Method`s or your own extractors (see `load_method`); by default
        "ica-codes". Each is compared with the first, and each ICA method with its control: the same
        chain without ICA.
    protocol
        How to split the faces: a name such as "first:5" or "lausanne", or a CSV file. By default,
        one that suits the data. With a file of pairs in LFW's format, each result has the
        `accuracy` over its folds, and there are no controls or comparisons.
    settings
        Keys to change in every method, such as {"pca": 60}.
    features
        Embeddings that were made elsewhere, under names of your choice. Each is an array or a
        .npy file with a row for each of `faces`, or a .npz file with the arrays "path" and
        "features". A row with NaN is a failure to acquire.
    model
        A saved model, or "ready", to be measured as it is. Its result comes first, with `promised`:
        the rates that it promises, beside the real ones. It then finds the faces for all.
    by
        A column of the manifest, "session" or "person". `groups` then has each group's rates.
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
    >>> found = facespace.evaluate(facespace.load_sample(), ["liu-ica"], protocol="first:5")
    >>> found["liu-ica"].rank1 > 0.7
    True
    """
    features = features or {}
    if methods is not None and not isinstance(methods, list | tuple | set):
        is_many = isinstance(methods, Iterable) and not isinstance(methods, str | Method)
        # A scikit-learn pipeline can be iterated too, and is one method.
        is_many &= not hasattr(methods, "transform")
        methods = list(cast(Any, methods)) if is_many else [cast(Any, methods)]
    if not methods:
        methods = [] if features or model else [DEFAULT_METHOD]
    own = list(dict.fromkeys(load_method(source, settings) for source in methods))
    own = [with_network(method, network) for method in own]
    outside = [method_for_embeddings(name, settings) for name in features]
    chosen = _named_apart([*own, *outside])

    degrading, learning = degrade_levels(degrade), learning_levels(learn)
    if degrading and features:
        raise RequestError("`degrade` needs images, and `features` were made from the clean ones.")
    if learning and not chosen:
        raise RequestError("`learn` needs a method to fit, and a saved model is not fitted again.")
    if path := pairs_file(protocol):
        if by or degrading or learning:
            raise RequestError("`by`, `degrade` and `learn` need splits, and don't work on pairs.")
        protocol = read_pairs(faces, path)
        check_methods(protocol, chosen)

    if model is not None:
        model = (model if isinstance(model, Model) else load_model(model)).using(detector, network)
    experiment = prepare_experiment(
        faces, own, protocol=protocol, align=align, detector=detector, seed=seed, model=model
    )
    given = {
        method.given: embeddings_of(experiment.protocol.faces, source, method.name, faces)
        for method, source in zip(outside, features.values(), strict=True)
    }
    experiment = replace(experiment, given=given, keeps_chains=bool(degrading))
    if isinstance(protocol, PairProtocol):
        return Evaluation(
            run_on_pairs(experiment, protocol.pairs, chosen, model), (), (), experiment
        )
    if by is not None:
        group_column(experiment.protocol.faces, by)  # a mistyped name is refused before any fit
    curves = list(learning_curves(experiment, partial(run_methods, methods=chosen), learning))
    found = evaluate_experiment(experiment, chosen, model)
    if degrading:
        curves += degraded_curves(experiment, found.results, degrading)
    groups = {result.method: result.by(by) for result in found.results} if by else {}
    return replace(found, curves=tuple(curves), by=by, groups=groups)


def evaluate_experiment(
    experiment: Experiment, methods: Sequence[Method], model: Model | None = None
) -> Evaluation:
    """Evaluate `methods`, each ICA method beside its control, and compare each with the first."""
    control_by_name = {m.name: control_of(m, methods) for m in methods if m.ica != "none"}
    controls = [control for control in control_by_name.values() if control not in methods]
    results = {result.method: result for result in run_methods(experiment, [*methods, *controls])}
    names = [method.name for method in methods]
    if model is not None:
        names.insert(0, f"{model.method.name} (saved)")
        results[names[0]] = measure_model(experiment, model, names[0])

    pairs = [(names[0], name) for name in names[1:]]
    pairs += [(name, control.name) for name, control in control_by_name.items()]
    distinct_pairs = {frozenset(pair): pair for pair in pairs}.values()
    return Evaluation(
        tuple(results[name] for name in names),
        tuple(results[control.name] for control in controls),
        tuple(compare(results[first], results[second]) for first, second in distinct_pairs),
        experiment,
    )


def control_of(method: Method, others: Iterable[Method] = ()) -> Method:
    """The same chain without ICA's rotation. If one of `others` is that chain, it is returned.

    Architecture 2 rotates whitened PCA, and architecture 1 plain PCA.
    """
    control = method.variant(
        name=f"{method.name} without ICA",
        ica="none",
        whiten=method.architecture == 2,
        architecture=2,
        scale="unit",
    )
    for other in others:
        has_same_features = other.up_to("features") == control.up_to("features")
        if has_same_features and other.settings() == control.settings():
            return other
    return control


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


def _named_apart(methods: Sequence[Method]) -> list[Method]:
    """The methods, each under a name of its own."""
    named: dict[str, Method] = {}
    for method in methods:
        name = method.name if method.name not in named else f"{method.name} ({len(named) + 1})"
        named[name] = method.variant(name=name)
    return list(named.values())
