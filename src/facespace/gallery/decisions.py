"""From the embedding of a probe to an answer. Finding and embedding faces happen elsewhere."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facespace.gallery.answers import Candidate, Identification, Verification
from facespace.gallery.records import Records
from facespace.gallery.roll import Roll, references_of
from facespace.matching.matcher import Matcher
from facespace.model.model import Probe
from facespace.model.promise import Promise


def decide_claim(
    records: Records, matcher: Matcher, promise: Promise, name: str, probe: Probe
) -> Verification:
    """Is the probe of `name`? It is compared with that person's templates, and nobody else's."""
    person = records.person(name)
    stored = records.templates_of([person])
    _, references = references_of(stored, matcher)
    score = float(matcher.scores(probe.embedding[None], references)[0, 0])
    calibration = promise.thresholds(probe.doubt, records.doubt([person]))
    photos = len(stored.ids)
    threshold = calibration.threshold(calibration.far, photos)
    chance = calibration.chance(score, photos)
    accepted = score >= threshold
    return Verification(name, accepted, score, threshold, chance, probe.fault, probe.face)


def decide_names(
    records: Records, roll: Roll, promise: Promise, probes: Sequence[Probe], top: int
) -> list[Identification]:
    """Who is each of the faces of one photo? Each result lists the `top` nearest people."""
    embeddings = np.stack([probe.embedding for probe in probes])
    nearest_people = roll.nearest(records, embeddings, max(top, 2))
    results = [
        _decide_name(records, promise, probe, nearest, top)
        for probe, nearest in zip(probes, nearest_people, strict=True)
    ]
    # Nobody is in a photo twice, so a name goes to the face that matches it best.
    taken = set()
    for place in np.argsort([-(result.score or 0) for result in results], kind="stable"):
        if results[place].name in taken:
            results[place] = replace(results[place], name=None)
        taken.add(results[place].name)
    return results


def _decide_name(
    records: Records, promise: Promise, probe: Probe, nearest: dict[int, float], top: int
) -> Identification:
    first = list(nearest)[:1]
    calibration = promise.thresholds(probe.doubt, records.doubt(first))
    photos, own_photos = records.state().photos, records.photo_count(first)
    candidates = [Candidate(records.name(person), score) for person, score in nearest.items()]
    threshold = calibration.search_threshold(photos, own_photos)
    name, score, chance = None, None, 1.0
    if candidates:
        score = candidates[0].score
        chance = calibration.chance(score, photos)
        if score >= threshold and not _is_tied(candidates):
            name = candidates[0].name
    shown = tuple(candidates[:top])
    return Identification(name, score, threshold, chance, shown, probe.box, probe.fault, probe.face)


def _is_tied(candidates: list[Candidate]) -> bool:
    if len(candidates) < 2:
        return False
    return math.isclose(candidates[0].score, candidates[1].score, rel_tol=1e-5)
