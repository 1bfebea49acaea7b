"""Choose the margin for an unknown camera, with each tuning set left out in turn.

FACESPACE_DATA=... python benchmarks/choose_caution.py

A cell is one model, one set with or without a defect, and galleries of 1 or of 3 people. The margin
is the least at which 99% of cells keep the promise. No model is tuned on the set that trained it.
"""

from dataclasses import replace

import defects
import face_sets
import numpy as np
from common import header, row
from galleries import allowance, far

KINDS = {"Robust codes": face_sets.TRAINING_SETS, "Networks": ("ready",)}
MARGINS = np.arange(2, 24) / 50
MOST_BROKEN = 0.01


def tuning_sets(sources):
    """Under each model, each set's clean photos and then its spoiled ones."""
    sets = {}
    for name in face_sets.TRAINING_SETS:
        others = [source for source in sources if source != name]
        versions = [face_sets.clean(others, name, tuning=True)]
        for defect in defects.BUILT_ON if name in face_sets.SPOILED_SETS else ():
            for strength in defects.STRENGTHS:
                versions.append(face_sets.spoiled(others, name, defect, strength, tuning=True))
        sets |= {(source, name): [each[source] for each in versions] for source in others}
    return sets


def least_margin(scored, size):
    """The least margin at which one cell keeps the promise."""
    trials, people = scored.galleries(size, 1, 60), len(np.unique(scored.people))
    allowed = allowance(scored.model.calibration.far, people * (people - 1) / 2)
    for margin in MARGINS:
        if far(trials, replace(trials[0].promise.caution, unknown_camera=margin)) <= allowed:
            return margin
    return np.inf


def report(kind, sets):
    cells = [(name, each, n) for (_, name), own in sets.items() for each in own for n in (1, 3)]
    names = np.array([name for name, _, _ in cells])
    needed = np.array([least_margin(scored, size) for _, scored, size in cells])
    for left_out in "none", *face_sets.TRAINING_SETS:
        margin = np.quantile(needed[names != left_out], 1 - MOST_BROKEN, method="inverted_cdf")
        judged = needed if left_out == "none" else needed[names == left_out]
        row(kind, left_out, f"{margin:g}", f"{np.sum(judged > margin)} of {len(judged)}")


if __name__ == "__main__":
    header("Kind", "Left out", "Margin", "Cells broken there")
    for kind, sources in KINDS.items():
        report(kind, tuning_sets(sources))
