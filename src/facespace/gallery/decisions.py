"""From the embedding of a probe to an answer. Finding and embedding faces happen elsewhere."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facespace.arrays import Array
from facespace.gallery.answers import Candidate, Identification, Verification
from facespace.gallery.records import Records
from facespace.gallery.roll import Roll
from facespace.matching.matcher import Matcher
from facespace.model.model import Probe
from facespace.model.promise import Promise


def decide_claim(
    records: Records, matcher: Matcher, promise: Promise, name: str, probe: Probe
) -> Verification:
    """Is the probe of `name`? It is compared with that person's templates, and nobody else's."""
    person = records.person(name)
    scores, doubts = _against(records, matcher, person, probe)
    rate = promise.calibration.claim_rate(len(doubts))
    score, threshold, chance = promise.decide(scores, probe.doubt, doubts, rate, len(doubts))
    accepted = score >= threshold
    return Verification(name, accepted, score, threshold, chance, probe.fault, probe.face)


def decide_names(
    records: Records, roll: Roll, promise: Promise, probes: Sequence[Probe], top: int
) -> list[Identification]:
    """Who is each of the faces of one photo? Each result lists the `top` nearest people."""
    embeddings = np.stack([probe.embedding for probe in probes])
    nearest_people = roll.nearest(records, embeddings, max(top, 2))
    results = [
        _decide_name(records, roll.matcher, promise, probe, nearest, top)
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
    records: Records,
    matcher: Matcher,
    promise: Promise,
    probe: Probe,
    nearest: dict[int, float],
    top: int,
) -> Identification:
    photos = records.state().photos
    candidates = [Candidate(records.name(person), score) for person, score in nearest.items()]
    name, score, threshold, chance = None, None, promise.standing.search_threshold(photos, 1), 1.0
    if candidates:
        scores, doubts = _against(records, matcher, next(iter(nearest)), probe)
        rate = promise.calibration.search_rate(photos, len(doubts))
        _, threshold, chance = promise.decide(scores, probe.doubt, doubts, rate, photos)
        score = candidates[0].score
        if score >= threshold and not _is_tied(candidates):
            name = candidates[0].name
    shown = tuple(candidates[:top])
    return Identification(name, score, threshold, chance, shown, probe.box, probe.fault, probe.face)


def _against(records: Records, matcher: Matcher, person: int, probe: Probe) -> tuple[Array, Array]:
    """The probe's scores against a person's photos, and the judge's doubts about those."""
    templates = records.templates_of([person]).vectors
    return matcher.photo_scores(probe.embedding[None], templates)[0], records.doubts(person)


def _is_tied(candidates: list[Candidate]) -> bool:
    if len(candidates) < 2:
        return False
    return math.isclose(candidates[0].score, candidates[1].score, rel_tol=1e-5)
