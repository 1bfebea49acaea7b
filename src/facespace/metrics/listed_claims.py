"""Resampling people where the claims are a list, and not every probe against everybody.

That is so for a list of pairs, and for the claims of one group. The weights are those of
`intervals`: a genuine claim takes its person's, and an impostor claim the product of two.
"""

import numpy as np

from facespace.arrays import Array
from facespace.metrics.equal_error import equal_error_rate
from facespace.metrics.intervals import (
    MAX_GROUPS,
    Draws,
    crossings,
    draw_weights,
    levels_around,
    twin_rates,
    unseen_claims,
)


class Tally:
    """Counts of claims and of errors, by the people in them, who are numbered from 0.

    The claims are all genuine, with one person each, or else all impostors', with two.
    """

    def __init__(self, people: int, *, impostors: bool) -> None:
        self.groups = min(people, MAX_GROUPS)
        shape = (self.groups, self.groups) if impostors else (self.groups,)
        self.claims = np.zeros(shape)
        self.errors = np.zeros(shape)

    def add(self, is_wrong: Array, *people: Array) -> None:
        """Count some claims, given who makes each and, for impostors, whom they claim to be."""
        cells = np.ravel_multi_index(people, self.claims.shape, mode="wrap")
        for counts, counted in (self.claims, cells), (self.errors, cells[is_wrong]):
            counts += np.bincount(counted, minlength=counts.size).reshape(counts.shape)

    def draws(self, seed: int) -> Array:
        """The error rate in each resampling of the people."""
        return self.rates(draw_weights(self.groups, seed))[:, 1:].ravel()

    def rates(self, drawn: Draws) -> Array:
        """(2, twins): the error rate under these weights."""
        errors = drawn.people @ self.errors
        claims = drawn.people @ self.claims
        if self.claims.ndim == 1:
            unseen = drawn.unseen_genuine * unseen_claims(self.claims)
        else:
            errors = np.vecdot(errors, drawn.people)
            claims = np.vecdot(claims, drawn.people)
            unseen = drawn.unseen_impostor * unseen_claims(self.claims.ravel())
        return twin_rates(errors[:, None], claims, unseen)[..., 0]


def resample_pairs(scores: Array, people: Array, accepted: Array, seed: int) -> dict[str, Array]:
    """The draws of `accuracy` and `eer` on a list of pairs.

    `scores` and `accepted` have the shape (2, n), with the matched pairs in the first row and the
    mismatched ones in the second. `people` (2, n, 2) numbers the two people of each pair from 0.
    """
    count = int(people.max()) + 1
    drawn = draw_weights(min(count, MAX_GROUPS), seed)

    def error_rates(is_accepted: Array) -> tuple[Array, Array]:
        genuine, impostor = Tally(count, impostors=False), Tally(count, impostors=True)
        genuine.add(~is_accepted[0], people[0, :, 0])
        impostor.add(is_accepted[1], *people[1].T)
        return genuine.rates(drawn), impostor.rates(drawn)

    # There are as many matched pairs as mismatched ones, so each kind counts half.
    accuracy = 1 - np.mean(error_rates(accepted), axis=0)

    matched, mismatched = scores
    point = equal_error_rate(genuine=matched, impostor=mismatched)
    levels = levels_around(point, matched, mismatched, np.unique(people[0]).size)
    frr, far = np.stack([error_rates(scores >= level) for level in levels], axis=-1)
    eer = crossings(frr, far)
    correction = point.rate - eer[0, 0]  # what interpolation misses on the unweighted sample
    eer = np.clip(eer + correction, 0, 1)
    return {"accuracy": accuracy[:, 1:].ravel(), "eer": eer[:, 1:].ravel()}
