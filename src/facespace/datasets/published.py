"""The published protocols of XM2VTS, FERET and Extended Yale B."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from facespace.datasets.faces import Faces, counted, examples
from facespace.datasets.folders import list_folder
from facespace.datasets.labels import stem
from facespace.datasets.layouts import (
    COLOUR_FERET,
    GREY_FERET,
    XM2VTS,
    YALE_B,
    with_published_eyes,
    words_in,
)
from facespace.datasets.splits import Protocol, Split, assemble
from facespace.errors import DataError

# The Lausanne protocol's impostors (Messer and others 1999, as listed by Idiap). The other 200
# people are the clients.
# fmt: off
XM2VTS_DEV_IMPOSTORS = (
    0, 2, 7, 46, 57, 62, 83, 93, 104, 120, 143, 157, 158, 177, 187, 189, 203, 212, 215, 242, 276,
    284, 301, 314, 331,
)
XM2VTS_TEST_IMPOSTORS = (
    1, 8, 10, 11, 23, 28, 31, 39, 43, 44, 48, 59, 67, 70, 81, 86, 87, 88, 95, 96, 98, 107, 109, 111,
    114, 119, 127, 128, 130, 131, 134, 142, 147, 149, 153, 155, 160, 161, 170, 171, 172, 174, 175,
    176, 185, 190, 199, 200, 201, 202, 225, 226, 234, 241, 250, 263, 271, 272, 280, 283, 286, 300,
    313, 315, 317, 318, 323, 335, 341, 367,
)
# fmt: on
# The images to enroll, validate and test in each configuration. Sums are clients' plus impostors'.
_XM2VTS_SIZES = {1: (600, 600 + 200, 400 + 560), 2: (800, 400 + 200, 400 + 560)}

# Each list's file name, as a pattern and as an example.
_FERET_LISTS = {
    "gallery": (r"(feret_)?gallery|fa", "feret_gallery.srt or fa.txt"),
    "training": (r"(feret_)?train(ing)?", "feret_training.srt"),
    "fb": (r"(probe_)?fafb(_.*)?|fb", "fafb.srt or fb.txt"),
    "fc": (r"(probe_)?fafc(_.*)?|fc", "fafc.srt"),
    "dup1": (r"(probe_)?dup_?1(_.*)?", "dup1.srt or dup1.txt"),
    "dup2": (r"(probe_)?dup_?2(_.*)?", "dup2.srt or dup2.txt"),
}

# The angle between light and camera, in degrees, at which each of the first four subsets ends.
# The five subsets then hold 7, 12, 12, 14 and 19 lights, as published. The third is said to end
# at 50 degrees, but two of its lights are at 51.1.
_YALE_B_BOUNDS = (12.5, 25.5, 51.5, 77.5)


def xm2vts(faces: Faces, configuration: int, folder: Path | None) -> Protocol:
    """The Lausanne protocol, configuration 1 or 2. `folder` holds more `.pos` files."""
    name = f"xm2vts-{configuration}"
    enroll: list[int] = []
    dev: list[int] = []
    test: list[int] = []
    for index, found in _named(faces, XM2VTS, name, "003_1_1.ppm").items():
        person, session, shot = (int(found[part]) for part in ("subject", "session", "shot"))
        # Configuration I enrolls the first shot of three sessions, and II both shots of two.
        is_enrolled = shot == 1 if configuration == 1 else session <= 2
        if person in XM2VTS_DEV_IMPOSTORS:
            dev.append(index)
        elif person in XM2VTS_TEST_IMPOSTORS or session == 4:
            test.append(index)
        elif is_enrolled:
            enroll.append(index)
        else:
            dev.append(index)
    if folder:
        faces = replace(faces, items=with_published_eyes(faces, folder, list_folder(folder).files))
    sizes = (len(enroll), len(dev), len(test))
    whole = _XM2VTS_SIZES[configuration]
    if sizes != whole:
        raise DataError(
            f"{name} needs all 8 images of XM2VTS's 295 people: {whole} to enroll, validate and "
            f"test. These data give {sizes}. For part of the set, use the protocol lausanne."
        )
    numeral = "I" if configuration == 1 else "II"
    description = (
        f"XM2VTS, Lausanne configuration {numeral}: 200 clients, "
        "25 validation impostors and 70 test impostors."
    )
    split = Split.of(enroll, enroll, dev, test, cross_claims=False)
    return assemble(name, faces, [split], description)


def feret(faces: Faces, probes: str, folder: Path | None) -> Protocol:
    """FERET's gallery against one probe set, from the lists in `folder` or among the images."""
    name = f"feret-{probes}"
    folder = folder or faces.root
    if folder is None:
        raise DataError(f"{name} needs FERET's lists. Name their folder: {name}:FOLDER.")
    colour = any(COLOUR_FERET.fullmatch(stem(face.name)) for face in faces)
    layout = COLOUR_FERET if colour else GREY_FERET
    named = _named(faces, layout, name, "00001fa010_930831.tif or 00001_930831_fa_a.ppm")
    places = {found[0]: index for index, found in named.items()}
    files = list_folder(folder).files
    lists = {}
    for kind in ("gallery", probes, "training"):
        source, listed = _feret_list(kind, layout, folder, files)
        if not listed and kind != "training":
            raise DataError(
                f"{folder}: holds no {kind} list for {'colour' if colour else 'grey'} FERET, "
                f"such as {_FERET_LISTS[kind][1]}. Name the lists' folder: {name}:FOLDER."
            )
        if absent := [image for image in listed if image not in places]:
            raise DataError(
                f"{source}: lists {counted(len(absent), 'image')} that the data lack: "
                f"{examples(absent)}."
            )
        lists[kind] = {places[image] for image in listed}
    enroll, test, train = lists["gallery"], lists[probes], lists["training"]
    notes = []
    if overlap := train & test:
        notes.append(f"Left {counted(len(overlap), 'probe')} out of FERET's training list.")
    description = (
        f"FERET: a gallery of {len(enroll):,} and {len(test):,} {probes} probes, "
        f"trained on {'the training list' if train else 'the gallery'}."
    )
    faces = replace(faces, items=with_published_eyes(faces, folder, files))
    train = (train - test) or enroll
    split = Split.of(list(train), list(enroll), [], list(test))
    return assemble(name, faces, [split], description, notes)


def yale_b(faces: Faces, subset: int | None) -> Protocol:
    """Train and enroll under the most frontal lights; test on one other subset, or on all."""
    name = f"yaleb:{subset}" if subset else "yaleb"
    subsets = defaultdict(list)
    for index, found in _named(faces, YALE_B, name, "yaleB01_P00A+000E+00.pgm").items():
        azimuth, elevation = (math.radians(int(found[part])) for part in ("azimuth", "elevation"))
        angle = math.degrees(math.acos(math.cos(azimuth) * math.cos(elevation)))
        subsets[1 + bisect_left(_YALE_B_BOUNDS, angle)].append(index)
    tested = [subset] if subset else [2, 3, 4, 5]
    test = [index for number in tested for index in subsets[number]]
    tested_in_words = f"subset {subset}" if subset else "subsets 2 to 5"
    description = (
        "Extended Yale B: light subset 1 (within 12° of the camera) to train and enroll; "
        f"{tested_in_words} to test."
    )
    return assemble(name, faces, [Split.of(subsets[1], subsets[1], [], test)], description)


def _named(
    faces: Faces, layout: re.Pattern[str], name: str, example: str
) -> dict[int, re.Match[str]]:
    """The parts of each file name that follows `layout`, by the index of its face."""
    matches = (layout.fullmatch(stem(face.name)) for face in faces)
    named = {index: found for index, found in enumerate(matches) if found}
    if not named:
        raise DataError(f"{name} needs the data set's own file names, such as {example}.")
    return named


def _feret_list(
    kind: str, layout: re.Pattern[str], folder: Path, files: list[str]
) -> tuple[Path, list[str]]:
    """The list of this kind and its images. Lists for the other edition of FERET don't count."""
    list_name, _ = _FERET_LISTS[kind]
    wanted = re.compile(rf"(?:^|/)(?:{list_name})\.(?:srt|txt|names|list)$", re.I)
    found: dict[str, list[str]] = {}
    for name in filter(wanted.search, files):
        matches = map(layout.search, words_in(folder / name))
        images = sorted({match[0] for match in matches if match})
        if images and images not in found.values():
            found[name] = images
    if len(found) > 1:
        raise DataError(
            f"{folder}: holds several {kind} lists that differ: {examples(list(found))}. "
            "Name the folder of the right ones after the protocol, as in feret-fb:FOLDER."
        )
    if not found:
        return folder, []
    name, images = found.popitem()
    return folder / name, images
