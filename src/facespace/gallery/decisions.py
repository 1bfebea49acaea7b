"""From the embedding of a probe to an answer. Finding and embedding faces happen elsewhere."""

import math

from facespace.arrays import Array
from facespace.gallery.answers import Candidate, Identification, Verification
from facespace.gallery.records import Records
from facespace.gallery.roll import Roll, references_of
from facespace.images import Box
from facespace.model.model import Model


def decide_claim(
    records: Records, model: Model, name: str, probe: Array, face: Array
) -> Verification:
    """Is the `probe` (1, k) of `name`? It reads that person's templates, and nobody else's."""
    matcher, calibration = model.chain.matcher, model.calibration
    stored = records.templates_of([records.person(name)])
    _, references = references_of(stored, matcher)
    score = float(matcher.scores(probe, references)[0, 0])
    photos = len(stored.ids)
    threshold = calibration.threshold(calibration.far, photos)
    chance = calibration.chance(score, photos)
    return Verification(name, score >= threshold, score, threshold, chance, face)


def decide_names(
    records: Records,
    model: Model,
    roll: Roll,
    probes: Array,
    shown: list[tuple[Box, Array]],
    top: int,
) -> list[Identification]:
    """Who is each of the `probes`? `shown` has the box and the aligned face of each."""
    calibration, photos = model.calibration, records.state().photos
    threshold = calibration.threshold(calibration.fpir, photos)
    results = []
    for nearest, (box, face) in zip(roll.nearest(records, probes, max(top, 2)), shown, strict=True):
        candidates = [Candidate(records.name(person), score) for person, score in nearest.items()]
        name, score, chance = None, None, 1.0
        if candidates:
            score = candidates[0].score
            chance = calibration.chance(score, photos)
            if score >= threshold and not _is_tied(candidates):
                name = candidates[0].name
        results.append(
            Identification(name, score, threshold, chance, tuple(candidates[:top]), box, face)
        )
    return results


def _is_tied(candidates: list[Candidate]) -> bool:
    if len(candidates) < 2:
        return False
    return math.isclose(candidates[0].score, candidates[1].score, rel_tol=1e-5)
