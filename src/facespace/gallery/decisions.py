"""From embedded probes to a gallery's answers: read the templates, and ask the rule.

Transactions only read. All scoring comes after them, so that it keeps no other call waiting.
One face may come as several frames of a video, which make one decision together.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facespace.embedders.matcher import Matcher
from facespace.gallery.answers import Candidate, Identification, Verification
from facespace.gallery.cache import Cache, LoadedModel
from facespace.gallery.lookalikes import rival_scores
from facespace.gallery.search import nearest
from facespace.model.model import Probe, samples_of

Frames = Sequence[Probe]

_SOMEBODY_ELSE = "the face matches another enrolled person better. Check the name."
_EXPIRED = "no face can match, since this person's time is up."


def decide_claim(cache: Cache, used: LoadedModel, name: str, frames: Frames) -> Verification:
    """Is the face that of `name`?"""
    with cache.reading(used) as (records, loaded):
        person = records.person(name)
        stored, rule = records.templates_of(person), loaded.rule(records)
        is_expired = person.id in records.expired()
    probes, own = samples_of(frames), rule().samples(stored.vectors, stored.degradations)
    probe = _typical(frames, loaded.model.chain.matcher)
    claims = rule().verify(probes, own)
    decision, advice = claims.median(), probe.fault
    if is_expired:
        decision, advice = decision._replace(accepted=False), _EXPIRED
    # Other people's templates are read only if they can change the answer.
    if decision.accepted:
        rivals = rival_scores(cache, used, person, probes.embeddings)
        decision = rule().against_rivals(claims, rivals).median()
        advice = advice if decision.accepted else _SOMEBODY_ELSE
    return Verification(name, *decision, advice, probe.face)


def decide_names(
    cache: Cache, used: LoadedModel, faces: Sequence[Frames], top: int, parts: int = 1
) -> list[Identification]:
    """Who is each of the faces of one photo? Each result lists the `top` nearest people.

    The search gets one of so many `parts` of the FPIR, as if the gallery were so many times larger.
    """
    with cache.reading(used) as (records, loaded):
        pages, expired = loaded.index.pages(records), records.expired()
    probes = [_typical(frames, loaded.model.chain.matcher) for frames in faces]
    embeddings = samples_of(probes).embeddings
    found = nearest(pages, loaded.model.chain.matcher, embeddings, max(top, 2), expired)

    with cache.reading(used) as (records, loaded):
        # Whoever has been removed during the search is left out.
        people = records.numbered(person for scores in found for person in scores)
        found = [{key: scores[key] for key in scores if key in people} for scores in found]
        best = {next(iter(scores)) for scores in found if scores}
        templates = {person: records.templates_of(people[person]) for person in best}
        photos, rule = parts * records.state.photos, loaded.rule(records)

    results = []
    for frames, probe, scores in zip(faces, probes, found, strict=True):
        candidates = [Candidate(people[person].name, scores[person]) for person in scores]
        name, score, chance = None, None, 1.0
        threshold = rule().ordinary_threshold(rule().calibration.search_rate(photos, 1))
        if candidates:
            stored = templates[next(iter(scores))]
            own = rule().samples(stored.vectors, stored.degradations)
            rival = candidates[1].score if len(candidates) > 1 else -np.inf
            decision = rule().identify(samples_of(frames), own, photos, rival).median()
            accepted, score, threshold, chance = decision
            candidates[0] = replace(candidates[0], score=score)
            name = candidates[0].name if accepted else None
        evidence = score, threshold, chance, tuple(candidates[:top])
        results.append(Identification(name, *evidence, probe.box, probe.fault, probe.face))
    return _each_name_once(results)


def _typical(frames: Frames, matcher: Matcher) -> Probe:
    """The frame that is most like the others."""
    if len(frames) == 1:
        return frames[0]
    scores = matcher.each_against_each(samples_of(frames).embeddings)
    return frames[int(scores.sum(axis=1).argmax())]


def _each_name_once(results: list[Identification]) -> list[Identification]:
    """Nobody is in a photo twice, so a name goes to the face that matches it best."""
    taken = set()
    for place in np.argsort([-(result.score or 0) for result in results], kind="stable"):
        if results[place].name in taken:
            results[place] = replace(results[place], name=None)
        taken.add(results[place].name)
    return results
