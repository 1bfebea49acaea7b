"""Score files: one for each method, split and set as bob.measure reads it, and a table a method."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from facespace.arrays import Array
from facespace.datasets.score_files import write_scores
from facespace.evaluation.claims_table import claims_table
from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.pairs import PairResult
from facespace.evaluation.results import Result
from facespace.metrics import Claims
from facespace.report.folder import Writer, file_stem
from facespace.tables import write_table

# The most impostor claims to write. A file then has about 45 MB, enough for all of FERET's fb
# set, and all files together about 220 MB.
_MOST_A_FILE = 2_000_000
_MOST_IN_ALL = 10_000_000
# Tables with every column are slower to write, so together they hold fewer claims.
_MOST_IN_TABLES = 300_000


def score_files(evaluation: Evaluation[Any]) -> tuple[dict[str, Writer], list[str]]:
    """Return a writer for each score file by name, and a note if any holds only a sample."""
    results = evaluation.results + evaluation.controls
    files: dict[str, Writer] = {}
    if not (evaluation.on_splits or evaluation.on_pairs):  # strangers keep verdicts, not scores
        return files, []
    steps = [1]
    for place, result in enumerate(results, 1):
        stem = f"scores/{file_stem(place, result.method)}"
        if isinstance(result, PairResult):
            files[f"{stem}-pairs.txt"] = partial(_write_pairs, result)
            continue
        sets = dict(_named_sets(result))
        most = min(_MOST_A_FILE, _MOST_IN_ALL // (len(sets) * len(results)))
        for name, claims in sets.items():
            steps.append(step := math.ceil(claims.impostor_count / most))
            files[f"{stem}-{name}{_mark(step)}.txt"] = partial(_write_claims, claims, step)
        count = sum(claims.genuine_count + claims.impostor_count for claims in sets.values())
        steps.append(step := math.ceil(count * len(results) / _MOST_IN_TABLES))
        files[f"{stem}{_mark(step)}.csv"] = partial(_write_table, result, step)
    note = (
        "Score files that end in -sample hold evenly spaced probes. "
        "The rates are of all claims, which the library gives as result.scores()."
    )
    return files, [note] if max(steps) > 1 else []


def _mark(step: int) -> str:
    return "-sample" if step > 1 else ""


def _named_sets(result: Result) -> Iterator[tuple[str, Claims]]:
    """The claims of each split's test set and validation set, under names such as "split-2-dev"."""
    for number, scored in enumerate(result.per_split, 1):
        prefix = f"split-{number}-" if len(result.per_split) > 1 else ""
        yield f"{prefix}test", scored.test
        if scored.dev:
            yield f"{prefix}dev", scored.dev


def _write_pairs(result: PairResult, path: Path) -> None:
    """Write a score for each pair, in the order of the pairs file."""
    scores = np.hstack([result.matched, result.mismatched])
    is_matched = np.arange(scores.shape[1]) < result.matched.shape[1]
    write_scores(path, ((is_matched, fold) for fold in scores))


def _write_claims(claims: Claims, step: int, path: Path) -> None:
    """Write the claims of every `step`-th probe."""

    def blocks() -> Iterator[tuple[Array, Array]]:
        for rows, scores in claims.row_blocks(_sampled_rows(claims, step)):
            is_made = claims.made(rows)
            yield ~claims.others(rows)[is_made], scores[is_made]

    write_scores(path, blocks())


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
