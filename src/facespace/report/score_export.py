"""A score file for each method, split and set, in the two columns that bob.measure reads."""

from functools import partial
from pathlib import Path

import numpy as np

from facespace.arrays import Array
from facespace.datasets.scores import write_scores
from facespace.evaluation.experiment import Experiment, Roster
from facespace.evaluation.results import Evaluation
from facespace.metrics import Claims
from facespace.report.folder import Writer, file_stem

# About 45 MB a file, which takes all of FERET's fb set, and 220 MB in all.
_MOST_A_FILE, _MOST_IN_ALL = 2_000_000, 10_000_000


def score_files(evaluation: Evaluation) -> tuple[dict[str, Writer], list[str]]:
    """Each file's name and writer, and a note if any holds only a sample."""
    experiment = evaluation.experiment
    sets = {}
    for place, result in enumerate(evaluation.results + evaluation.controls, 1):
        for split, outcome in enumerate(result.outcomes, 1):
            stem = file_stem(place, result.method)
            if len(result.outcomes) > 1:
                stem += f"-split-{split}"
            roster = outcome.roster
            sets[f"{stem}-test"] = outcome.test, roster, roster.split.test
            if outcome.dev:
                sets[f"{stem}-dev"] = outcome.dev, roster, roster.split.dev
    most = min(_MOST_A_FILE, _MOST_IN_ALL // len(sets))
    files: dict[str, Writer] = {}
    for stem, (claims, roster, probes) in sets.items():
        step = -(-claims.impostor_count // most)
        name = f"scores/{stem}{'-sample' * (step > 1)}.txt"
        files[name] = partial(_write, experiment, roster, probes, claims, step)
    note = (
        f"Score files that end in -sample hold evenly spaced probes, about {most:,} claims each. "
        "The rates are of all claims, which the library gives as result.outcomes[split].test."
    )
    return files, [note] if any(name.endswith("-sample.txt") for name in files) else []


def _write(
    experiment: Experiment, roster: Roster, probes: Array, claims: Claims, step: int, path: Path
) -> None:
    shown = probes
    if step > 1:
        rows = _spaced(claims, step)
        claims, shown = Claims(claims.scores[rows], claims.owner[rows], claims.cross), shown[rows]
    faces = experiment.protocol.faces.take(shown.tolist())
    write_scores(
        path,
        claims,
        people=experiment.people[roster.identity[: roster.people]].tolist(),
        probe_subjects=faces.subjects,
        probe_names=[face.name for face in faces],
    )


def _spaced(claims: Claims, step: int) -> Array:
    """Every `step`-th probe. Those that make one claim only, a genuine one, are all kept."""
    return np.union1d(
        claims.genuine_rows[:: step if claims.cross else 1], claims.stranger_rows[::step]
    )
