"""Pointing out enrolled photos that look like mistakes."""

from collections.abc import Iterator

import numpy as np

from facespace.arrays import spans
from facespace.gallery.records import Records, Templates
from facespace.gallery.roll import Roll
from facespace.model.calibration import Calibration
from facespace.model.model import Model

_BLOCK = 256


def lookalikes(
    records: Records, roll: Roll, calibration: Calibration, added: Templates
) -> Iterator[tuple[int, str]]:
    """The places of photos that `identify` would give to someone else, each with a warning."""
    threshold = calibration.search_threshold(records.state().photos, 1)
    for rows in spans(len(added.ids), _BLOCK):
        # One of the two nearest people is the photo's own.
        nearest = roll.nearest(records, added.vectors[rows], 2)
        for index, scores in enumerate(nearest, rows.start):
            scores.pop(int(added.people[index]), None)
            other, score = next(iter(scores.items()), (0, -np.inf))
            if score >= threshold:
                name = records.name(other)
                yield index, f"also matches {name!r}, who is enrolled as someone else."


def outliers(records: Records, model: Model, added: Templates) -> Iterator[tuple[int, str]]:
    """The places of photos that match none of their person's others, each with a warning."""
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
