"""Does the FAR hold for every kind of face, camera and defect, and whom does that turn away?

FACESPACE_DATA=... python benchmarks/strangers.py [pairs|groups|cameras|defects]... [--cache DIR]

Every figure is of people who are not among the tuning people of face_sets.py, in percent.
"""

import argparse
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import defects
import face_sets
import numpy as np
import opencv_recipe
from common import header, network, row, yunet
from held_out_defects import HELD_OUT
from trials import Trials, embedded

import facespace
from facespace.errors import CrowdError, NoFaceError
from facespace.images import decode
from facespace.names import natural_key
from facespace.parallel import parallel_map

CAMERAS = {
    "MUCT": "muct",
    "London": "london",
    "LFW": "lfw",
    "ORL": "orl",
    "Pointing": "pointing04",
    "NUAA": "nuaa",
}
TRAINED_ON = "MUCT", "London", "LFW"
SIZES = (1, 1), (1, 3), (3, 1), (3, 3), (10, 1), (25, 1), (25, 3)  # people, and photos of each
STRENGTHS, SPOILED_PEOPLE = (2 / 3, 1), 50
# Each pair is two of Yale B's lights that lie close together.
YALE_LIGHTS = {
    "lit from the front": ("A+000E+00", "A+005E+10"),
    "from the side": ("A+050E+00", "A+060E+20"),
    "from above": ("A+000E+45", "A+035E+40"),
    "from below": ("A+000E-35", "A+020E-40"),
}


@cache
def models():
    """The ready model, and `ica-codes` trained on the tuning people of some sets."""
    found = {"Ready": facespace.load_model("ready", detector=yunet(), network=network())}
    for title in TRAINED_ON:
        path = CACHE and CACHE / f"{title}.model"
        if path and path.exists():
            found[title] = facespace.load_model(path)
            continue
        people = [own for own in face_sets.photos_of(CAMERAS[title], tuning=True) if len(own) > 1]
        faces = face_sets.labelled([own[:9] for own in people[:170]])
        found[title] = facespace.train(faces, align="detect", detector=yunet())
        if path:
            found[title].save(path)
    return found


def under_each_model(title, people, change=lambda photo: photo):
    """The `Trials` of these people's photos, each after a `change`."""
    images = [partial(change, photo) for own in people for photo in own]
    arrays = embedded(models(), images, CACHE and CACHE / f"{title}.npz")
    owners = np.arange(len(people)).repeat([len(own) for own in people])
    return {name: Trials(model, name, arrays, owners, images) for name, model in models().items()}


def percent(*rates, digits=2):
    return " / ".join("" if np.isnan(rate) else f"{100 * rate:.{digits}f}" for rate in rates)


@cache
def face_in(photo):
    return models()["Ready"].finder.subject(photo, central=True)


def pairs():
    """Through `facespace.compare` itself. An error counts as a rejection."""
    header("Photos", "True pairs", "Crowds left out", "FAR / FRR", "OpenCV's FAR / FRR")
    listed, model = face_sets.lfw_pairs(), models()["Ready"]
    is_true = np.array([first.parent == second.parent for first, second in listed])
    for title, photo_of in ("LFW", whole), ("LFW, cut tight", tight):

        def decide(pair, photo_of=photo_of):
            with suppress(NoFaceError):
                try:
                    return float(facespace.compare(*map(photo_of, pair), model).accepted)
                except CrowdError:
                    return np.nan
            return 0.0

        ours = np.array(list(parallel_map(decide, listed)))
        recipe, is_kept = opencv_recipe.Recipe(), ~np.isnan(ours)
        embed = cache(lambda p, f=photo_of, r=recipe: r.embed(f(p)[:, :, ::-1].copy()))
        theirs = np.array([embed(a) @ embed(b) >= opencv_recipe.THRESHOLD for a, b in listed])
        cells = [
            percent(each[is_kept & ~is_true].mean(), 1 - each[is_kept & is_true].mean())
            for each in (ours, theirs)
        ]
        row(title, np.sum(is_kept & is_true), np.sum(~is_kept & is_true), *cells)


def whole(photo):
    return decode(photo).colour


def tight(photo):
    try:
        return defects.cut_tight(face_in(photo))
    except NoFaceError:
        return whole(photo)


def groups():
    """FairFace has one photo a person, so no true claim can be made."""
    header(
        "Group", "People", "Refused", "Warned", "FAR", "FAR among 25", "OpenCV's FAR", "ICA alone"
    )
    people, labels = face_sets.photos_of("fairface"), face_sets.fairface_labels()
    under = under_each_model("fairface", people)
    own_groups = [face_sets.groups_of(labels[photo]) for (photo,) in people]
    names = {name for own in own_groups for name in own}
    for name in sorted(names, key=lambda name: (name[:3] != "Age", natural_key(name))):
        is_member = np.array([name in own for own in own_groups])
        marks = {"enrols": is_member, "probes": is_member}
        ready = under["Ready"]
        alone, together = ready.rates(1, 1, **marks), ready.rates(25, 1, **marks)
        ready.confirm(**marks)
        is_fit = ready.is_fit[is_member[ready.kept]]
        fit = ready.samples.take(ready.is_fit & is_member[ready.kept])
        warned = ready.rule.is_hard_to_tell(fit).mean()
        without_network = max(under[title].rates(1, 1, **marks).far for title in TRAINED_ON)
        row(
            *(name, len(is_fit), percent(1 - is_fit.mean(), digits=0), percent(warned, digits=0)),
            *map(percent, (alone.far, together.far, alone.plain_far, without_network)),
        )


def camera_sets():
    for title, name in CAMERAS.items():
        people, marks = face_sets.photos_of(name), {}
        if name == "lfw":
            people = [own[:6] for own in people if len(own) >= 4]
        if name == "pointing04":
            people = [[p for p in own if abs(face_sets.pose_of(p)[1]) <= 45] for own in people]
            photos = [photo for own in people for photo in own]
            # People enroll looking at the camera, and come back another time with turned heads.
            is_first = np.array([photo.stem[8] == "1" for photo in photos])
            is_level = np.array([np.abs(face_sets.pose_of(photo)).max() <= 15 for photo in photos])
            marks = {"enrols": is_first & is_level, "probes": ~is_first}
        yield title, under_each_model(name, people), marks


def cameras():
    sets = list(camera_sets())
    for name in models():
        is_ready = name == "Ready"
        header(
            *(f"{name}, on", "People", "Refused", "FAR", "FPIR"),
            *("FRR, 1 with 1 photo", "1 with 3", "10 with 1", "25 with 3"),
            *(["OpenCV's FAR / FRR", "Its FRR at our FAR"] if is_ready else ["With hindsight"]),
        )
        for title, under, marks in sets:
            trials = under[name]
            rates = {size: trials.rates(*size, **marks, hindsight=not is_ready) for size in SIZES}
            plain = [percent(rates[25, 3].frr_at_same_far, digits=1)]
            if is_ready:
                trials.confirm(**marks)
                sizes = rates[1, 1], rates[1, 3]
                plain = [
                    "; ".join(percent(each.plain_far, each.plain_frr) for each in sizes),
                    "; ".join(percent(each.frr_at_same_far, digits=1) for each in sizes),
                ]
            row(
                *(
                    title,
                    len(np.unique(trials.people)),
                    percent(1 - trials.is_fit.mean(), digits=1),
                ),
                percent(max(each.far for each in rates.values()), digits=3),
                percent(max(each.fpir for each in rates.values())),
                *(
                    percent(rates[size].frr, digits=1)
                    for size in ((1, 1), (1, 3), (10, 1), (25, 3))
                ),
                *plain,
            )


def defect_sets():
    """Each defect's title, with its versions: two photos a person, for each set and strength."""
    for defect in *HELD_OUT, defects.wide_angle:
        versions = []
        for name in "muct", "london":
            people = [[own[0], own[-1]] for own in face_sets.photos_of(name)[-SPOILED_PEOPLE:]]
            for strength in STRENGTHS:

                def spoil(photo, defect=defect, strength=strength):
                    return defects.spoiled(face_in(photo), defect, strength)

                title = f"{defect.__name__} {name} {strength:.1f}"
                versions.append(under_each_model(title, people, spoil))
        yield defect.__name__.replace("_", " ").capitalize(), versions
    for title, lights in YALE_LIGHTS.items():
        people = face_sets.yale_photos(lights)
        yield f"Yale B, {title}", [under_each_model(f"yale {title}", people)]
    for cover in face_sets.AR_SHOTS:
        people = face_sets.ar_photos(cover)
        yield f"AR, {cover}", [under_each_model(f"ar {cover}", people)]
        padded = under_each_model(f"ar {cover} padded", people, with_smeared_margin)
        yield f"AR, {cover}, padded", [padded]


def with_smeared_margin(photo):
    return np.pad(decode(photo).pixels, 40, mode="edge")


def shared_defects():
    header(
        "Defect", "Refused", "Ready: FAR / FRR", "OpenCV's", *(f"{name}'s" for name in TRAINED_ON)
    )
    for title, versions in defect_sets():
        cells = []
        for name in models():
            # A version in which hardly any photo can be enrolled says nothing about the FAR.
            usable = [under[name] for under in versions if under[name].is_fit.mean() >= 0.1]
            alone = [trials.rates(1, 1) for trials in usable]
            larger = [trials.rates(size, 1) for trials in usable for size in (3, 25)]
            if not alone:
                cells += ["refused"] * (1 + (name == "Ready"))
                continue
            far = max(each.far for each in alone + larger)
            cells.append(percent(far, np.mean([each.frr for each in alone])))
            if name == "Ready":
                for trials in usable:
                    trials.confirm()
                far = max(each.plain_far for each in alone)
                cells.append(percent(far, np.mean([each.plain_frr for each in alone])))
        refused = 1 - np.mean([under["Ready"].is_fit.mean() for under in versions])
        row(title, percent(refused, digits=0), *cells)


if __name__ == "__main__":
    TABLES = {"pairs": pairs, "groups": groups, "cameras": cameras, "defects": shared_defects}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", choices=TABLES, default=list(TABLES))
    parser.add_argument("--cache", type=Path, help="keep the models and embeddings in this folder")
    arguments = parser.parse_args()
    CACHE = arguments.cache
    for table in arguments.tables:
        TABLES[table]()
    print(f"\n{Trials.confirmed:,} close claims got the same answer from `enroll` and `verify`.")
