"""From the embedding of a probe to an answer. Finding and embedding faces happen elsewhere.

Transactions only read. All scoring comes after them, so that it keeps no other call waiting.

A face may come as several looks, from a video. The median look then decides, so most of them must
pass, which a stranger manages about as rarely as with one. The best would be a new draw a frame.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facespace.gallery.answers import Candidate, Identification, Verification
from facespace.gallery.records import Templates
from facespace.gallery.roll import nearest
from facespace.gallery.store import Held, Store
from facespace.matching.matcher import Matcher
from facespace.model.model import Probe
from facespace.model.promise import Promise

Looks = Sequence[Probe]


def same_person_threshold(store: Store, used: Held | None) -> float:
    """The score from which two frames of this gallery's camera are taken to show one person."""
    with store.reading(used) as (records, held):
        promise = held.promise(records)
    return promise().standing.threshold(held.model.calibration.far)


def decide_claim(store: Store, used: Held, name: str, looks: Looks) -> Verification:
    """Is the face that of `name`? It is compared with that person's templates, and no others."""
    with store.reading(used) as (records, held):
        own = records.templates_of(records.person(name))
        promise = held.promise(records)
    photos = len(own.ids)
    rate = held.model.calibration.claim_rate(photos)
    score, threshold, chance = _weigh(looks, own, held.model.chain.matcher, promise(), rate, photos)
    accepted, probe = score >= threshold, _typical(looks, held.model.chain.matcher)
    return Verification(name, accepted, score, threshold, chance, probe.fault, probe.face)


def decide_names(
    store: Store, used: Held, faces: Sequence[Looks], top: int
) -> list[Identification]:
    """Who is each of the faces of one photo? Each result lists the `top` nearest people."""
    with store.reading(used) as (records, held):
        pages = held.roll.pages(records)
    probes = [_typical(looks, held.model.chain.matcher) for looks in faces]
    embeddings = np.stack([probe.embedding for probe in probes])
    found = nearest(pages, held.model.chain.matcher, embeddings, max(top, 2))

    with store.reading(used) as (records, held):
        # Whoever has been removed during the search is left out.
        people = records.numbered(person for scores in found for person in scores)
        found = [{key: scores[key] for key in scores if key in people} for scores in found]
        best = {next(iter(scores)) for scores in found if scores}
        templates = {person: records.templates_of(people[person]) for person in best}
        photos, promise = records.state.photos, held.promise(records)

    results = []
    for looks, probe, scores in zip(faces, probes, found, strict=True):
        candidates = [Candidate(people[person].name, scores[person]) for person in scores]
        name, score, chance = None, None, 1.0
        threshold = promise().standing.search_threshold(photos, 1)
        if candidates:
            own, matcher = templates[next(iter(scores))], held.model.chain.matcher
            rate = held.model.calibration.search_rate(photos, len(own.ids))
            score, threshold, chance = _weigh(looks, own, matcher, promise(), rate, photos)
            candidates[0] = replace(candidates[0], score=score)
            if score >= threshold and not _is_beaten_or_tied(candidates):
                name = candidates[0].name
        evidence = score, threshold, chance, tuple(candidates[:top])
        results.append(Identification(name, *evidence, probe.box, probe.fault, probe.face))
    return _each_name_once(results)


def _weigh(
    looks: Looks, own: Templates, matcher: Matcher, promise: Promise, rate: float, comparisons: int
) -> tuple[float, float, float]:
    """The score against one person, its threshold, and a stranger's chance of it."""
    scores = matcher.photo_scores(np.stack([look.embedding for look in looks]), own.vectors)
    weighed = [
        promise.decide(row, look.doubt, own.doubts, rate, comparisons)
        for row, look in zip(scores, looks, strict=True)
    ]
    weighed.sort(key=lambda found: found[0] - found[1])
    # Of an even number of looks, the lower middle one counts.
    return weighed[(len(looks) - 1) // 2]


def _typical(looks: Looks, matcher: Matcher) -> Probe:
    """The look that is most like the others."""
    if len(looks) == 1:
        return looks[0]
    scores = matcher.each_against_each(np.stack([look.embedding for look in looks]))
    return looks[int(scores.sum(axis=1).argmax())]


def _is_beaten_or_tied(candidates: list[Candidate]) -> bool:
    if len(candidates) < 2:
        return False
    first, second = candidates[0].score, candidates[1].score
    return first < second or math.isclose(first, second, rel_tol=1e-5)


def _each_name_once(results: list[Identification]) -> list[Identification]:
    """Nobody is in a photo twice, so a name goes to the face that matches it best."""
    taken = set()
    for place in np.argsort([-(result.score or 0) for result in results], kind="stable"):
        if results[place].name in taken:
            results[place] = replace(results[place], name=None)
        taken.add(results[place].name)
    return results
