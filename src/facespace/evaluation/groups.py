"""A result's rates for each group of probes, such as each sex or each camera.

A group's `far` counts its claims to be anybody. Its `far_within` counts only those to be another
person of the same group, as NIST's demographic reports do.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from facespace.arrays import Array, spans, spillable
from facespace.datasets import Faces
from facespace.errors import RequestError, suggest
from facespace.evaluation.claims_table import probe_columns
from facespace.evaluation.split_scores import SplitScores
from facespace.metrics import Interval, Tally, interval
from facespace.names import natural_key

GROUP_MEASURES = "rank1", "frr", "far", "far_within"

_BLOCK_CLAIMS = 2**21


@dataclass(frozen=True)
class Counts:
    """What one rate rests on: so many errors in so many claims, by so many of a group's people."""

    errors: int
    claims: int
    people: int


@dataclass(frozen=True)
class GroupRates:
    """The test set's rates for the probes that have one value in a column, over all splits.

    A rate is None, and has no interval or counts, if the group makes no claim of its kind.
    """

    column: str
    group: str
    people: int
    probes: int
    far: float | None
    far_within: float | None
    frr: float | None
    rank1: float | None
    intervals: dict[str, Interval]
    counts: dict[str, Counts]
    threshold: float | None  # None unless one number decided every claim
    decided_by: str  # in words, what accepted or rejected the claims


@dataclass(frozen=True)
class Verdicts:
    """Which claims were made, and which were accepted, as (probes, enrolled people).

    Probes and enrolled photos are given as indices into the protocol's faces.
    """

    made: Array
    accepted: Array
    probes: Array  # the photo of each row
    enrolled: Array  # the enrolled photos
    columns: Array  # the column of each enrolled photo
    claimed: Array  # the person of each column, as an index into `Experiment.people`
    is_first: Array  # for each row, whether the probe's own person ranks first
    threshold: float | None
    decided_by: str
    # Whether the rows are the columns too, so that each pair of photos appears twice.
    is_symmetric: bool = False

    @classmethod
    def of_split(cls, scored: SplitScores) -> Self:
        """The verdicts on a split's test set."""
        test, labels, threshold = scored.test, scored.labels, scored.threshold
        bounds = test.column_bounds(threshold)
        made, accepted = spillable((2, *test.scores.shape), bool)
        for rows, scores in test.row_blocks(np.arange(test.probes)):
            made[rows] = test.made(rows)
            accepted[rows] = scores >= bounds
        is_first = np.zeros(test.probes, bool)
        is_first[test.genuine_rows] = test.ranks() == 1

        shared = None if np.ndim(threshold) else float(threshold)
        if scored.verified is not None:
            accepted, shared, decided_by = scored.verified, None, "verify's own thresholds"
        elif shared is None:
            decided_by = "each client's threshold from the validation set"
        else:
            decided_by = f"the {'validation' if scored.dev else 'test'} set's equal-error threshold"
        split = labels.split
        return cls(
            made=made,
            accepted=accepted,
            probes=split.test,
            enrolled=split.enroll,
            columns=labels.owner[split.enroll],
            claimed=labels.identity[: labels.people],
            is_first=is_first,
            threshold=shared,
            decided_by=decided_by,
        )


class Rate(NamedTuple):
    """One measured rate."""

    value: float
    interval: Interval
    counts: Counts


def group_column(faces: Faces, column: str) -> Array:
    """Each face's value in a column, or in several that are joined as in "race+gender"."""
    known = probe_columns(faces) | {"person": np.array(faces.subjects, object)}
    by_spelling = {name.casefold(): values for name, values in known.items()} | known

    def values_in(name: str) -> Array:
        if name.casefold() not in by_spelling:
            raise RequestError(f"The faces have no column {name!r}. {suggest(name, known)}")
        return by_spelling.get(name, by_spelling[name.casefold()])

    if column.casefold() in by_spelling:
        return values_in(column)
    parts = [values_in(name.strip()) for name in column.split("+")]
    return np.array([", ".join(values) for values in zip(*parts, strict=True)], object)


def rates_by(splits: Sequence[Verdicts], faces: Faces, column: str, seed: int) -> list[GroupRates]:
    """The rates of each group of test probes."""
    values = group_column(faces, column)
    subjects = np.unique(faces.subjects, return_inverse=True)[1]
    tested = np.unique(np.concatenate([split.probes for split in splits]))
    threshold, decided_by = splits[0].threshold, splits[0].decided_by
    if len(splits) > 1:
        threshold, decided_by = None, f"{decided_by} in each split"

    groups = []
    for value in sorted(set(values[tested]), key=natural_key):
        is_member = values == value
        probes = tested[is_member[tested]]
        rates = {
            measure: rate
            for measure in GROUP_MEASURES
            if (rate := group_rate(splits, subjects, is_member, measure, seed))
        }
        found = {m: rates[m].value if m in rates else None for m in GROUP_MEASURES}
        groups.append(
            GroupRates(
                column=column,
                group=value,
                people=len(np.unique(subjects[probes])),
                probes=len(probes),
                intervals={measure: rate.interval for measure, rate in rates.items()},
                counts={measure: rate.counts for measure, rate in rates.items()},
                threshold=threshold,
                decided_by=decided_by,
                **found,
            )
        )
    return groups


def group_rate(
    splits: Sequence[Verdicts], subjects: Array, is_member: Array, measure: str, seed: int
) -> Rate | None:
    """One rate of the photos that `is_member` marks, or None if they make no claim of its kind.

    `subjects` gives each photo's person.
    """
    of_impostors = measure in ("far", "far_within")

    def claims() -> Iterator[tuple[Array, Array, Array]]:
        for split in splits:
            yield from _claims(split, subjects, is_member, measure)

    is_probe, is_claimed = np.zeros((2, len(subjects)), bool)
    for probes, claimed, _ in claims():
        is_probe[probes] = is_claimed[claimed] = True
    claimants, others = np.unique(subjects[is_probe]), np.flatnonzero(is_claimed)
    if not len(claimants):
        return None

    # People are resampled. Where one person makes all the claims, that person's photos are.
    unit_of_photo = subjects if len(claimants) > 1 else len(subjects) + np.arange(len(subjects))
    units = np.union1d(unit_of_photo[is_probe], others if of_impostors else others[:0])
    probe_number = units.searchsorted(unit_of_photo)
    claimed_number = units.searchsorted(np.arange(len(subjects)))
    tally = Tally(len(units), impostors=of_impostors)
    for probes, claimed, is_wrong in claims():
        if of_impostors:
            tally.add(is_wrong, probe_number[probes], claimed_number[claimed])
        else:
            tally.add(is_wrong, probe_number[probes])

    people = np.union1d(claimants, others) if measure == "far_within" else claimants
    counts = Counts(int(tally.errors.sum()), int(tally.claims.sum()), len(people))
    rate, draws = counts.errors / counts.claims, tally.draws(seed)
    if measure == "rank1":
        rate, draws = 1 - rate, 1 - draws
    return Rate(rate, interval(draws), counts)


def _claims(
    split: Verdicts, subjects: Array, is_member: Array, measure: str
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield the group's claims that count for a measure, some at a time.

    Each has its probe's photo, the person claimed, and whether the answer was wrong.
    """
    # An enrolled person is of the group if any of their enrolled photos is.
    is_of_group = np.zeros(len(split.claimed), bool)
    is_of_group[split.columns[is_member[split.enrolled]]] = True
    members = np.flatnonzero(is_member[split.probes])
    if split.is_symmetric and measure in ("rank1", "frr"):  # all its pairs are of strangers
        return
    for span in spans(len(members), max(1, _BLOCK_CLAIMS // len(split.claimed))):
        rows = members[span]
        is_genuine = subjects[split.probes[rows], None] == split.claimed
        counted = split.made[rows] & (is_genuine if measure in ("rank1", "frr") else ~is_genuine)
        if measure == "far_within":
            counted &= is_of_group
        if split.is_symmetric:
            counted &= ~is_of_group | (np.arange(len(split.claimed)) < rows[:, None])
        places, columns = np.nonzero(counted)
        is_accepted = split.accepted[rows][counted]
        if measure == "rank1":
            is_wrong = ~split.is_first[rows[places]]
        else:
            is_wrong = ~is_accepted if measure == "frr" else is_accepted
        yield split.probes[rows][places], split.claimed[columns], is_wrong
