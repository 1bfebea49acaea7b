"""Pointing out enrolled photos that look like mistakes."""

from collections.abc import Iterator, Sequence

import numpy as np

from facespace.arrays import spans
from facespace.gallery.matching import Roll, score_people
from facespace.gallery.records import Records, Templates
from facespace.model.model import Model

# A few photos are compared with the templates that their sketches pick, which takes about the same
# time in any gallery. More than this are worth reading every template for.
_FEW = 32
_SHORTLIST = 64
_BLOCK = 128


def review(records: Records, model: Model, added: Templates, labels: Sequence[str]) -> list[str]:
    """Warnings about the photos just `added`, which messages call `labels`."""
    found = [*_lookalikes(records, model, added), *_outliers(records, model, added)]
    return [f"{labels[index]} {text}" for index, text in sorted(found)]


def _lookalikes(records: Records, model: Model, added: Templates) -> Iterator[tuple[int, str]]:
    """Photos that `identify` would give to someone else, if their own person were not there."""
    calibration = model.calibration
    threshold = max(
        calibration.threshold(calibration.far),
        calibration.threshold(calibration.fpir, records.state().photos),
    )
    matcher = model.chain.matcher
    roll = Roll(matcher)
    for rows in spans(len(added.ids), _BLOCK):
        probes = added.vectors[rows]
        if len(added.ids) > _FEW:
            scored = roll.nearest(records, probes, 2)
        else:
            alike = records.alike_by_sketch(probes, _SHORTLIST)
            scored = score_people(records, matcher, probes, alike)
        others = np.where(scored.people == added.people[rows, None], -np.inf, scored.scores)
        for row in np.flatnonzero(others.max(axis=1) >= threshold):
            other = records.name(int(scored.people[others[row].argmax()]))
            yield rows.start + row, f"also matches {other!r}, who is enrolled as someone else."


def _outliers(records: Records, model: Model, added: Templates) -> Iterator[tuple[int, str]]:
    """Photos that `verify` would accept on the strength of none of the person's other photos."""
    threshold, matcher = model.calibration.threshold(model.calibration.far), model.chain.matcher
    place = {template: index for index, template in enumerate(added.ids.tolist())}
    for person in np.unique(added.people).tolist():
        own = records.templates_of([person])
        new = [row for row, template in enumerate(own.ids.tolist()) if template in place]
        if len(own.ids) < 2 or not new:
            continue
        singly = matcher.references(own.vectors, np.arange(len(own.ids)))
        scores = matcher.scores(own.vectors[new], singly)
        scores[np.arange(len(new)), new] = -np.inf
        for row in np.flatnonzero(scores.max(axis=1) < threshold):
            text = f"does not match the other photos of {records.name(person)!r}."
            yield place[int(own.ids[new[row]])], text
