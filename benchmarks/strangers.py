"""Does the promise hold on other cameras, and when the enrolled photo and the probe share a defect?

FACESPACE_DATA=... python benchmarks/strangers.py [MODEL]...

A MODEL is muct, london or lfw, to train on that set, or ready, or a model's file. Every figure is
of people and defects that chose no constant. Bold ones are beyond the promise's `allowance`.
"""

import sys

import defects
import face_sets
import numpy as np
from common import header, row
from galleries import allowance, far, fpir, frr, frr_with_hindsight, with_one_odd_photo

CAMERAS = "muct", "london", "lfw", "orl", "pointing04", "nuaa"
SIZES = (1, 1), (1, 3), (3, 1), (3, 3), (10, 1), (25, 1), (25, 3)  # people, and photos of each
AR_SHOTS = {"plain": ("01", "14"), "sunglasses": ("08", "21"), "scarves": ("11", "24")}


def highest(cells, digits):
    """The highest of some (rate, allowance), in percent."""
    text = f"{100 * max(rate for rate, _ in cells):.{digits}f}"
    return f"**{text}**" if any(rate > allowed for rate, allowed in cells) else text


def errors(scored, trials):
    """The FAR and the FPIR, each with its allowance."""
    promised, people = scored.model.calibration, len(np.unique(scored.people))
    pairs = people * (people - 1) / 2
    return (
        (far(trials), allowance(promised.far, pairs)),
        (fpir(trials), allowance(promised.fpir, people)),
    )


def cameras(sources):
    header(
        *("Model", "Camera", "People", "Refused", "FAR", "FPIR"),
        *("FRR, 1 person with 3 photos", "FRR, 10 with 1", "FRR, 25 with 3", "With hindsight"),
    )
    sets = {name: face_sets.clean(sources, name) for name in CAMERAS}
    for source in sources:
        for name in CAMERAS:
            scored = sets[name][source]
            trials = {size: scored.galleries(*size) for size in SIZES}
            fars, fpirs = zip(*(errors(scored, each) for each in trials.values()), strict=True)
            rejected = [frr(trials[size]) for size in ((1, 3), (10, 1), (25, 3))]
            rejected.append(frr_with_hindsight(trials[25, 3]))
            row(
                *(source, name, len(np.unique(scored.people))),
                *(f"{100 * scored.is_poor.mean():.1f}", highest(fars, 3), highest(fpirs, 2)),
                *(f"{100 * rate:.1f}" for rate in rejected),
            )
    return sets


def defect_row(title, sources, sets, cleans):
    """`sets` have the defect, and `cleans` are the same people's good photos."""
    cells = []
    for source in sources:
        scored = [each[source] for each in sets]
        found = [errors(s, s.galleries(size, 1, 100)) for s in scored for size in (1, 3, 25)]
        fars, fpirs = zip(*found, strict=True)
        odd = [with_one_odd_photo(c[source], s) for c, s in zip(cleans, scored, strict=True)]
        odd_fars = [errors(s, trials)[0] for s, trials in zip(scored, odd, strict=True)]
        cells.append(f"{highest(fars, 2)} / {highest(fpirs, 1)} / {highest(odd_fars, 2)}")
    refused = np.mean([each[source].is_poor.mean() for each in sets for source in sources])
    row(title, f"{100 * refused:.0f}", *cells)


def shared_defects(sources, clean_sets):
    header("Defect", "Refused", *sources)
    cases = [(name, s) for name in face_sets.SPOILED_SETS for s in defects.STRENGTHS]
    for defect in defects.HELD_OUT:
        sets = [face_sets.spoiled(sources, name, defect, strength) for name, strength in cases]
        title = defect.__name__.replace("_", " ").capitalize()
        defect_row(title, sources, sets, [clean_sets[name] for name, _ in cases])
    # The odd photo of AR's plain row is as plain as the others, but from the second session.
    good = face_sets.ar(sources, ("01", "02"))
    for title, shots in AR_SHOTS.items():
        defect_row(f"AR, {title}", sources, [face_sets.ar(sources, shots[::-1])], [good])


if __name__ == "__main__":
    chosen = sys.argv[1:] or ("ready", *face_sets.TRAINING_SETS)
    shared_defects(chosen, cameras(chosen))
