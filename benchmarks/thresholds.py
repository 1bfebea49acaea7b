"""Do the thresholds keep their promise? Repeated splits, with strangers that nothing has seen.

FACESPACE_DATA=... python benchmarks/thresholds.py [SPLITS] [METHOD]
"""

import sys
from collections import defaultdict

import numpy as np
from common import decoded, header, row

import facespace
from facespace.model.promise import PANEL_PEOPLE, PANEL_PHOTOS, Promise

TRAINING_PHOTOS = 5
# Data set, people trained on, and the gallery sizes.
PLANS = [("muct", 100, (10, 100)), ("muct", 20, (10, 100)), ("orl", 20, (10,))]


def rates(model, embeddings, enrolled, clients, strangers, photos):
    """`enrolled`, `clients`: for each person, their photos to enroll and their other photos."""
    matcher, templates = model.chain.matcher, embeddings[np.concatenate(enrolled)]
    owner = np.arange(len(enrolled)).repeat(photos)
    panel = (owner < PANEL_PEOPLE) & (np.arange(len(owner)) % photos < PANEL_PHOTOS)
    promise = Promise.checked_on(templates[panel], owner[panel], matcher, model.calibration)
    calibration, references = promise.thresholds(), matcher.references(templates, owner)
    outside = matcher.scores(embeddings[strangers], references)
    inside = matcher.scores(embeddings[np.concatenate(clients)], references)
    own = np.arange(len(clients)).repeat([len(c) for c in clients])[:, None] == np.arange(
        len(clients)
    )
    loose, strict = (calibration.threshold(far, photos) for far in (0.01, 0.001))
    search = calibration.search_threshold(len(owner), photos)
    return [
        (outside >= loose).mean(),
        (outside >= strict).mean(),
        (inside[~own] >= strict).mean(),
        (outside.max(axis=1) >= search).mean(),
        (inside[own] < strict).mean(),
        1 - ((inside[own] >= search) & (inside[own] == inside.max(axis=1))).mean(),
    ]


def main(splits=3, method="ica-codes"):
    header(
        *("Data", "Trained on", "Enrolled", "Photos", "FAR, 1% asked", "FAR, 0.1% asked"),
        *("The same, among the enrolled", "FPIR, 1% asked", "FRR at FAR 0.1%", "FNIR"),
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
            embeddings = model.embed(faces)
            for kind, group in ("new", new), ("of those", seen):
                for size in sorted({min(size, len(group)) for size in sizes}):
                    for photos in 1, TRAINING_PHOTOS:
                        first_probe = photos if kind == "new" else TRAINING_PHOTOS
                        enrolled = [own[:photos] for own in group[:size]]
                        clients = [own[first_probe:] for own in group[:size]]
                        found = rates(model, embeddings, enrolled, clients, strangers, photos)
                        measured[f"{size} {kind}", photos].append(found)
        for (enrolled, photos), found in measured.items():
            means = 100 * np.mean(found, axis=0)
            cells = [
                f"{value:.{digits}f}"
                for value, digits in zip(means, (2, 3, 3, 2, 1, 1), strict=True)
            ]
            row(name.upper(), trained, enrolled, photos, *cells)


if __name__ == "__main__":
    main(*sys.argv[1:])
