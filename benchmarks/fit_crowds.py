"""Clustering a network's embeddings into crowds, none of which stands for a few people."""

import numpy as np

from facespace.arrays import unit_rows

LEAST_PEOPLE = 30
_STEPS = 25
# A crowd's covariance is drawn towards that of all crowds, as if by so many people.
_PRIOR_PEOPLE = 100


def fit_crowds(outputs, people, count):
    """The means and covariances of `count` crowds, by k-means on a network's `outputs` (n, d).

    Within a crowd every person weighs the same, however many of their faces are in it.
    """
    faces, random = unit_rows(outputs), np.random.default_rng(0)
    people = np.unique(people, return_inverse=True)[1]

    def head_count(rows):
        return len(np.unique(people[rows]))

    def weights(rows):
        return 1 / np.bincount(people[rows])[people[rows]].astype(np.float32)

    means = faces[random.choice(len(faces), count, replace=False)]
    for step in range(_STEPS):
        crowd = (faces @ means.T - np.vecdot(means, means) / 2).argmax(axis=1)
        members = [np.flatnonzero(crowd == number) for number in range(len(means))]
        members = [rows for rows in members if head_count(rows) >= LEAST_PEOPLE]
        # Halves of the largest crowds take the places of those that were too small.
        while len(members) < count and step < _STEPS - 5:
            members.sort(key=head_count)
            largest = members.pop()
            side = faces[largest] @ random.standard_normal(faces.shape[1])
            members += [largest[side < np.median(side)], largest[side >= np.median(side)]]
        means = np.stack([np.average(faces[rows], 0, weights(rows)) for rows in members])

    scatters = []
    for rows, mean in zip(members, means, strict=True):
        centred = faces[rows] - mean
        scatters.append((weights(rows) * centred.T) @ centred)
    sizes = np.array([head_count(rows) for rows in members], np.float32)[:, None, None]
    pooled = sum(scatters) / sizes.sum()
    return means, (np.stack(scatters) + _PRIOR_PEOPLE * pooled) / (sizes + _PRIOR_PEOPLE)
