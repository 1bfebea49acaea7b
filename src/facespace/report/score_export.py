"""Score files: one for each method, split and set as bob.measure reads it, and a table a method."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from facespace.arrays import Array
from facespace.datasets.score_files import write_scores
from facespace.evaluation.claims_table import claims_table
from facespace.evaluation.experiment import Experiment
from facespace.evaluation.results import Evaluation, Result
from facespace.evaluation.split_scores import SplitLabels
from facespace.metrics import Claims
from facespace.report.folder import Writer, file_stem
from facespace.tables import write_table

# The most impostor claims to write. A file then has about 45 MB, enough for all of FERET's fb
# set, and all files together about 220 MB.
_MOST_A_FILE = 2_000_000
_MOST_IN_ALL = 10_000_000
# Tables with every column are slower to write, so together they hold fewer claims.
_MOST_IN_TABLES = 300_000


def score_files(evaluation: Evaluation) -> tuple[dict[str, Writer], list[str]]:
    """Return a writer for each score file by name, and a note if any holds only a sample."""
    experiment = evaluation.experiment
    sets = {}
    for place, result in enumerate(evaluation.results + evaluation.controls, 1):
        for split, scored in enumerate(result.per_split, 1):
            stem = file_stem(place, result.method)
            if len(result.per_split) > 1:
                stem += f"-split-{split}"
            labels = scored.labels
            sets[f"{stem}-test"] = scored.test, labels, labels.split.test
            if scored.dev:
                sets[f"{stem}-dev"] = scored.dev, labels, labels.split.dev
    most = min(_MOST_A_FILE, _MOST_IN_ALL // len(sets))
    files: dict[str, Writer] = {}
    sampled = False
    for stem, (claims, labels, probes) in sets.items():
        step = math.ceil(claims.impostor_count / most)
        name = f"scores/{stem}.txt"
        if step > 1:
            name = f"scores/{stem}-sample.txt"
            sampled = True
        files[name] = partial(_write, experiment, labels, probes, claims, step)
    results = evaluation.results + evaluation.controls
    for place, result in enumerate(results, 1):
        own = [claims for each in result.per_split for claims in (each.dev, each.test) if claims]
        count = sum(claims.genuine_count + claims.impostor_count for claims in own)
        step = math.ceil(count * len(results) / _MOST_IN_TABLES)
        name = f"scores/{file_stem(place, result.method)}{'-sample' * (step > 1)}.csv"
        files[name] = partial(_write_table, result, step)
        sampled |= step > 1
    note = (
        "Score files that end in -sample hold evenly spaced probes. "
        "The rates are of all claims, which the library gives as result.scores()."
    )
    notes = [note] if sampled else []
    return files, notes


def _write(
    experiment: Experiment,
    labels: SplitLabels,
    probes: Array,
    claims: Claims,
    step: int,
    path: Path,
) -> None:
    """Write the claims of every `step`-th probe to `path`."""
    if step > 1:
        rows = _sampled_rows(claims, step)
        claims = Claims(claims.scores[rows], claims.owner[rows], claims.cross)
        probes = probes[rows]
    faces = experiment.protocol.faces.take(probes.tolist())
    enrolled_people = experiment.people[labels.identity[: labels.people]]
    write_scores(
        path,
        claims,
        people=enrolled_people.tolist(),
        probe_subjects=faces.subjects,
        probe_names=[face.name for face in faces],
    )


def _write_table(result: Result, step: int, path: Path) -> None:
    table = claims_table(result.per_split, result.experiment.protocol.faces, step)
    write_table(path, list(table), zip(*table.values(), strict=True))


def _sampled_rows(claims: Claims, step: int) -> Array:
    """The rows of every `step`-th probe.

    Where only strangers are impostors, an enrolled person's probe makes a single claim. Such
    probes take little room, so all of them are kept.
    """
    genuine_step = step if claims.cross else 1
    return np.union1d(claims.genuine_rows[::genuine_step], claims.stranger_rows[::step])
