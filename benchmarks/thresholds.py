"""Do the thresholds keep their promise? Repeated splits, with strangers that nothing has seen.

FACESPACE_DATA=... python benchmarks/thresholds.py [SPLITS] [METHOD]
"""

import sys
from collections import defaultdict

import numpy as np
from common import decoded, header, row
from galleries import Scored, far, fpir, frr

import facespace

TRAINING_PHOTOS = 5
# Data set, people trained on, and the gallery sizes.
PLANS = [("muct", 100, (10, 100)), ("muct", 20, (10, 100)), ("orl", 20, (10,))]


def rates(scored, enrolled, clients, strangers):
    """`enrolled`, `clients`: for each person, their photos to enroll and their other photos."""
    outside, inside = ([scored.gallery(enrolled, p)] for p in (strangers, np.concatenate(clients)))
    return far(outside), far(inside), fpir(outside), frr(inside)


def main(splits=3, method="ica-codes"):
    header(
        *("Data", "Trained on", "Enrolled", "Photos", "FAR, 0.1% asked"),
        *("The same, among the enrolled", "FPIR, 1% asked", "FRR"),
    )
    for name, trained, sizes in PLANS:
        faces, measured = decoded(name), defaultdict(list)
        subjects = np.array(faces.subjects)
        for seed in range(int(splits)):
            rng = np.random.default_rng([1, seed])
            people = [rng.permutation(np.flatnonzero(subjects == p)) for p in faces.people]
            people = [people[index] for index in rng.permutation(len(people))]
            seen, new = people[:trained], people[trained : trained + max(sizes)]
            strangers = np.concatenate(people[trained + max(sizes) :])
            training = faces.take(np.concatenate([own[:TRAINING_PHOTOS] for own in seen]))
            model = facespace.train(training, method)
            found = [model.finder.subject(face.source, face.eyes) for face in faces]
            scored = Scored.of(model, found, subjects)
            for kind, group in ("new", new), ("of those", seen):
                for size in sorted({min(size, len(group)) for size in sizes}):
                    for photos in 1, TRAINING_PHOTOS:
                        first_probe = photos if kind == "new" else TRAINING_PHOTOS
                        enrolled = [own[:photos] for own in group[:size]]
                        clients = [own[first_probe:] for own in group[:size]]
                        measured[f"{size} {kind}", photos].append(
                            rates(scored, enrolled, clients, strangers)
                        )
        for (enrolled, photos), found in measured.items():
            means = 100 * np.mean(found, axis=0)
            cells = [
                f"{value:.{digits}f}" for value, digits in zip(means, (3, 3, 2, 1), strict=True)
            ]
            row(name.upper(), trained, enrolled, photos, *cells)


if __name__ == "__main__":
    main(*sys.argv[1:])
