"""Telling from paths alone who is in each image. Where that is not plain, a pattern must say."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

from facespace.datasets.faces import counted, examples
from facespace.datasets.folders import IMAGE_SUFFIX
from facespace.errors import DataError, RequestError

Label = tuple[str, str | None]
Folder = tuple[str, ...]

_SEXES = re.compile(r"(fe)?males?|(wo)?men|malestaff", re.IGNORECASE)
_GROUP = re.compile(
    _SEXES.pattern + r"|(train(ing)?|test(ing)?|val|valid|validation|dev|eval|enroll?|gallery"
    r"|probes?)([ _-]?(set|data|images))?|images?|imgs?|photos?|pictures|faces|data|crops|cropped"
    r"|aligned|subjects|people|dataset",
    re.IGNORECASE,
)
_SESSION = re.compile(
    r"(session|sess|day|visit|week)[ _-]?\d+|(19|20)\d\d([_.-]\d\d){1,2}", re.IGNORECASE
)
_YEAR = re.compile(r"(19|20)\d\d")
_CAMERA = re.compile(
    r"_?(img|dsc[nf]?|pxl|mvimg|win|gopr|image|photo|pic|picture|frame|face|scan|screenshot"
    r"|whatsapp|(19|20)\d\d-?\d\d-?\d\d)(?![a-z])",
    re.IGNORECASE,
)
_SHOT_NUMBER = re.compile(r"[ ._-]*(\d+|\(\d+\))$")
_SEPARATOR = re.compile(r"[ ._-]")
_MOST_GROUPS = 12


class UnclearLayoutError(DataError):
    """The paths do not say plainly who is in each image."""


@dataclass(frozen=True)
class Labels:
    """The person and session by path. A path that is absent was left out, as a note says."""

    by_name: dict[str, Label]
    notes: tuple[str, ...] = ()


def stem(name: str) -> str:
    """The file's name without its image suffix. `subject01.happy` has none."""
    return IMAGE_SUFFIX.sub("", name.rpartition("/")[2])


def by_pattern(names: Sequence[str], pattern: str) -> Labels:
    """Search each file name, or each relative path if the pattern holds a slash."""
    try:
        regex = re.compile(normalize("NFC", pattern))
    except re.error as error:
        raise RequestError(f"--pattern {pattern} is not a regular expression: {error}.") from error
    if "subject" not in regex.groupindex:
        raise RequestError(
            f"--pattern {pattern} has no group named subject. "
            "For ann_01.jpg, write '(?P<subject>[a-z]+)_'."
        )
    labels = {}
    for name in names:
        found = regex.search(normalize("NFC", name if "/" in pattern else name.rpartition("/")[2]))
        if found and found["subject"]:
            labels[name] = (found["subject"], found.groupdict().get("session") or None)
    if not labels:
        raise RequestError(
            f"--pattern {pattern} matches no image, such as {names[0]}. It is matched against "
            "the file name, or against the whole path if it holds a slash."
        )
    return Labels(labels, left_out(names, labels, "that the pattern does not match"))


def by_layout(names: Sequence[str]) -> Labels:
    """Read the people from the folders or, where the folders name none, from the file names."""
    folders = {name: tuple(name.split("/")[:-1]) for name in names}
    inside = [name for name in names if folders[name]]
    distinct = {folders[name] for name in inside}
    if 2 * len(inside) <= len(names):
        loose = [name for name in names if not folders[name]]
        if len(distinct) > 1:
            raise _unclear(f"{loose[0]} is in no person's folder, unlike {inside[0]}")
        labels = _by_file_name(loose)
        notes = labels.notes + left_out(names, labels.by_name, "in a subfolder")
        return Labels(labels.by_name, notes)
    if all(_GROUP.fullmatch(part) or _SESSION.fullmatch(part) for f in distinct for part in f):
        return _by_file_name(names)
    if len(distinct) == 1:
        try:
            return _by_file_name(names)
        except UnclearLayoutError:
            pass  # one person's folder
    people = _by_folder(distinct)
    found = {name: people[folders[name]] for name in inside}
    notes = left_out(names, found, "in no person's folder")
    if any(len(folder) > 1 for folder in distinct):
        deepest = max(inside, key=lambda name: len(folders[name]))
        notes += (_assumed("nested folders", deepest, found[deepest][0]),)
    return Labels(found, notes)


def left_out(names: Sequence[str], kept: dict[str, Label], reason: str) -> tuple[str, ...]:
    """A note on the names that got no label, if there are any."""
    lost = [name for name in names if name not in kept]
    return (f"Left out {counted(len(lost), 'image')} {reason}: {examples(lost)}.",) if lost else ()


def _by_folder(folders: set[Folder]) -> dict[Folder, Label]:
    sexes = defaultdict(set)
    for folder in folders:
        sexes[_telling(folder)].add(tuple(part for part in folder if _SEXES.fullmatch(part)))
    # female/001 and male/001 are two people; train/001 and test/001 are one.
    if any(len(found) > 1 for found in sexes.values()):
        raise _unclear_folder(folders)
    if len(sexes) == 1:
        return {folder: (_telling(folder)[-1], _session(folder)) for folder in folders}
    shared = 0
    while all(len(f) > shared + 1 for f in folders) and len({f[shared] for f in folders}) == 1:
        shared += 1
    below = {folder: folder[shared:] for folder in folders}
    if all(len(parts) == 1 for parts in below.values()):
        return {folder: (parts[0], None) for folder, parts in below.items()}

    telling = {folder: _telling(parts) for folder, parts in below.items()}
    chains = set(telling.values())
    tops = {chain[0] for chain in chains}
    # ann/ beside ann/old/: most people's images are directly in their folders.
    nested = {chain[0] for chain in chains if len(chain) > 1}
    if all((top,) in chains for top in tops) and 2 * len(nested) <= len(tops):
        return {f: (chain[0], _session(below[f])) for f, chain in telling.items()}
    # staff/ann, staff/bob, students/cy: a few groups, and no name in two of them.
    few_groups = len(tops) <= _MOST_GROUPS and 3 * len(tops) <= 2 * len(chains)
    one_depth = len(set(map(len, chains))) == 1
    if few_groups and one_depth and len({chain[-1] for chain in chains}) == len(chains):
        return {f: (chain[-1], _session(below[f])) for f, chain in telling.items()}
    raise _unclear_folder(folders)


def _telling(folder: Folder) -> Folder:
    """The parts of a path that could be a person's name."""
    names = [
        normalize("NFC", part)
        for part in folder
        if not (_GROUP.fullmatch(part) or _SESSION.fullmatch(part) or _YEAR.fullmatch(part))
    ]
    return tuple(names) or folder[-1:]


def _session(folder: Folder) -> str | None:
    return next((p for p in folder if _SESSION.fullmatch(p) or _YEAR.fullmatch(p)), None)


def _by_file_name(names: Sequence[str]) -> Labels:
    stems = [normalize("NFC", stem(name)) for name in names]
    people = None if any(map(_CAMERA.match, stems)) else _people_in(stems)
    if people is None:
        raise _unclear(f"file names such as {names[0]} do not say plainly who is shown")
    labels = {
        name: (person, _session(tuple(name.split("/")[:-1])))
        for name, person in zip(names, people, strict=True)
    }
    return Labels(labels, (_assumed("file names", names[0], people[0]),))


def _people_in(stems: list[str]) -> list[str] | None:
    heads = [_SEPARATOR.split(text, maxsplit=1)[0] for text in stems]
    tails = {text[len(head) :] for text, head in zip(stems, heads, strict=True)}
    unnumbered = [_SHOT_NUMBER.sub("", text) for text in stems]
    people, first_words = len(set(unnumbered)), len(set(heads))
    if unnumbered != stems and all(unnumbered):
        # ann_01. But ann_smile_01 and ann_sad_01 may be one person or two, and f01 may be an id.
        clear = first_words == 1 or 2 * people <= 3 * first_words
        named = all(len(name) > 1 or name.isdigit() or not name.isascii() for name in unnumbered)
        # In 1_1, 2_1, 3_2 the first number counts the photos.
        counter = people == len(stems) and len(tails) > 1 and all(map(str.isdigit, unnumbered))
        if clear and named and people > 1 and not counter:
            return unnumbered
    # In 1_ann, 2_ann, 1_bob, 2_bob the number is no more likely the person than the word is.
    if not all(heads) or (all(map(str.isdigit, heads)) and first_words <= len(tails)):
        return None
    # subject01.happy, ann_smile: the first word repeats, and so does the rest.
    identifiers = all(re.fullmatch(r"[^\W\d]+\d+", head) for head in heads)
    if 1 < first_words <= len(stems) / 2 and (identifiers or len(tails) <= len(stems) / 2):
        return heads if identifiers or unnumbered == stems else None
    # One photo each, named for the person.
    if 3 * first_words > 2 * len(stems) and not any(re.search(r"\d", text) for text in stems):
        return stems
    return None


def _assumed(source: str, name: str, person: str) -> str:
    return f"People were read from {source}: {name} shows {person}. If not, give --pattern."


def _unclear_folder(folders: set[Folder]) -> UnclearLayoutError:
    deepest = max(sorted(folders), key=len)
    return UnclearLayoutError(
        f"it is not plain which folder of {'/'.join(deepest)} names the person. "
        "Give --pattern '^(?P<subject>[^/]+)/' for the first, "
        "'(?P<subject>[^/]+)/[^/]+$' for the last, or '(?P<subject>.+)/' for all together."
    )


def _unclear(cause: str) -> UnclearLayoutError:
    return UnclearLayoutError(
        f"{cause}. Give each person a folder, add a manifest (path,subject), or give a regular "
        "expression, such as --pattern '(?P<subject>[a-z]+)_' for ann_01.jpg."
    )
