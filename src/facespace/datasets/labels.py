"""Telling from paths alone who is in each image. Where that is not plain, a pattern must say."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from unicodedata import normalize

from facespace.datasets.faces import counted, examples
from facespace.datasets.folders import IMAGE_SUFFIX
from facespace.errors import DataError, RequestError

Label = tuple[str, str | None]  # A person and, if it is known, a session.
# Each path's label, and notes. A path that has none was left out, as one of the notes says.
Labels = tuple[dict[str, Label], tuple[str, ...]]
Folder = tuple[str, ...]  # The parts of a folder's path.

_SEXES = re.compile(r"(fe)?males?|(wo)?men|malestaff", re.IGNORECASE)
# Names of folders that hold many people.
_GROUP = re.compile(
    _SEXES.pattern + r"|(train(ing)?|test(ing)?|val|valid|validation|dev|eval|enroll?|gallery"
    r"|probes?)([ _-]?(set|data|images))?|images?|imgs?|photos?|pictures|faces|data|crops|cropped"
    r"|aligned|subjects|people|dataset|staff|students|teachers|employees|visitors|guests|members"
    r"|family|friends|adults|children|clients|impost[eo]rs"
    r"|(group|team|batch|part)([ _-]?\d+|[ _-][a-z])",
    re.IGNORECASE,
)
_SESSION = re.compile(
    r"(session|sess|day|visit|week)[ _-]?\d+|(19|20)\d\d([_.-]\d\d){1,2}", re.IGNORECASE
)
_YEAR = re.compile(r"(19|20)\d\d")
# How the file names that cameras and phones make up begin.
_CAMERA = re.compile(
    r"_?(img|dsc[nf]?|pxl|mvimg|win|gopr|image|photo|pic|picture|frame|face|scan|screenshot"
    r"|whatsapp|(19|20)\d\d-?\d\d-?\d\d)(?![a-z])",
    re.IGNORECASE,
)
_SHOT_NUMBER = re.compile(r"[ ._-]*(\d+|\(\d+\))$")
_SEPARATOR = re.compile(r"[ ._-]")


class UnclearLayoutError(DataError):
    """The paths do not say plainly who is in each image."""


def stem(name: str) -> str:
    """The file's name without its image suffix. `subject01.happy` has none."""
    return IMAGE_SUFFIX.sub("", name.rpartition("/")[2])


def by_pattern(names: Sequence[str], pattern: str) -> Labels:
    """Search each file name, or each relative path if the pattern holds a slash."""
    try:
        regex = re.compile(normalize("NFC", pattern))
    except re.error as error:
        raise RequestError(
            f"`pattern='{pattern}'` is not a regular expression: {error}."
        ) from error
    if "subject" not in regex.groupindex:
        raise RequestError(
            f"`pattern='{pattern}'` has no group named subject. "
            "For ann_01.jpg, write `pattern='(?P<subject>[a-z]+)_'`."
        )
    labels = {}
    for name in names:
        searched = name if "/" in pattern else name.rpartition("/")[2]
        found = regex.search(normalize("NFC", searched))
        if found and found["subject"]:
            labels[name] = (found["subject"], found.groupdict().get("session") or None)
    if not labels:
        raise RequestError(
            f"`pattern='{pattern}'` matches no image, such as {names[0]}. It is matched against "
            "the file name, or against the whole path if it holds a slash."
        )
    return labels, left_out(names, labels, "that the pattern does not match")


def by_layout(names: Sequence[str]) -> Labels:
    """Read the people from the folders or, where the folders name none, from the file names."""
    folders = {name: tuple(name.split("/")[:-1]) for name in names}
    inside = [name for name in names if folders[name]]
    distinct = {folders[name] for name in inside}
    if len(inside) <= len(names) / 2:
        loose = [name for name in names if not folders[name]]
        if len(distinct) > 1:
            raise _unclear(f"{loose[0]} is in no person's folder, unlike {inside[0]}")
        labels, notes = _by_file_name(loose)
        return labels, notes + left_out(names, labels, "in a subfolder")
    folder_names = {part for folder in distinct for part in folder}
    if all(_GROUP.fullmatch(part) or _SESSION.fullmatch(part) for part in folder_names):
        return _by_file_name(names)
    if len(distinct) == 1:
        try:
            return _by_file_name(names)
        except UnclearLayoutError:
            pass  # The file names tell nothing, so the folder is one person's.
    people = _by_folder(distinct)
    found = {name: people[folders[name]] for name in inside}
    notes = left_out(names, found, "in no person's folder")
    if any(len(folder) > 1 for folder in distinct):
        deepest = max(inside, key=lambda name: len(folders[name]))
        notes += (_assumed("nested folders", deepest, found[deepest][0]),)
    return found, notes


def left_out(names: Sequence[str], kept: Container[str], reason: str) -> tuple[str, ...]:
    """A note on the names that were not kept, if there are any."""
    lost = [name for name in names if name not in kept]
    return (f"Left out {counted(len(lost), 'image')} {reason}: {examples(lost)}.",) if lost else ()


def _by_folder(folders: set[Folder]) -> dict[Folder, Label]:
    """The person and session that each folder holds."""
    sexes_by_name = defaultdict(set)
    for folder in folders:
        sexes = tuple(part for part in folder if _SEXES.fullmatch(part))
        sexes_by_name[_possible_names(folder)].add(sexes)
    # train/001 and test/001 are one person, but female/001 and male/001 are likely to be two.
    if any(len(sexes) > 1 for sexes in sexes_by_name.values()):
        raise _unclear_folder(folders)
    is_one_person = len(sexes_by_name) == 1
    if is_one_person:
        return {folder: (_possible_names(folder)[-1], _session(folder)) for folder in folders}

    depth = _shared_depth(folders)
    below = {folder: folder[depth:] for folder in folders}
    if all(len(parts) == 1 for parts in below.values()):
        return {folder: (parts[0], None) for folder, parts in below.items()}

    names = {folder: _possible_names(parts) for folder, parts in below.items()}
    if not _outermost_are_people(set(names.values())):
        raise _unclear_folder(folders)
    return {folder: (names[folder][0], _session(below[folder])) for folder in folders}


def _shared_depth(folders: set[Folder]) -> int:
    """How many leading parts all the paths have in common, leaving each at least one."""
    shortest = min(map(len, folders))
    depth = 0
    while depth + 1 < shortest and len({folder[depth] for folder in folders}) == 1:
        depth += 1
    return depth


def _outermost_are_people(paths: set[Folder]) -> bool:
    """True as with ann/ beside ann/old/: every outer folder holds images, and few have subfolders.

    Otherwise the paths cannot tell, since ann/beach and ann/office look just like sales/ann and
    sales/bob.
    """
    outer = {path[0] for path in paths}
    with_subfolders = {path[0] for path in paths if len(path) > 1}
    all_hold_images = all((name,) in paths for name in outer)
    return all_hold_images and len(with_subfolders) <= len(outer) / 2


def _possible_names(folder: Folder) -> Folder:
    """The parts of a path that could be a person's name or, if none could, its last part."""
    names = [
        normalize("NFC", part)
        for part in folder
        if not (_GROUP.fullmatch(part) or _is_session(part))
    ]
    return tuple(names) or folder[-1:]


def _session(folder: Folder) -> str | None:
    return next(filter(_is_session, folder), None)


def _is_session(part: str) -> bool:
    return bool(_SESSION.fullmatch(part) or _YEAR.fullmatch(part))


def _by_file_name(names: Sequence[str]) -> Labels:
    stems = [normalize("NFC", stem(name)) for name in names]
    people = None if any(map(_CAMERA.match, stems)) else _people_in(stems)
    if people is None:
        raise _unclear(f"file names such as {names[0]} do not say plainly who is shown")
    labels = {
        name: (person, _session(tuple(name.split("/")[:-1])))
        for name, person in zip(names, people, strict=True)
    }
    return labels, (_assumed("file names", names[0], people[0]),)


def _people_in(stems: list[str]) -> list[str] | None:
    """The person that each file name shows, or None if the names could be read in two ways."""
    first_words = [_SEPARATOR.split(text, maxsplit=1)[0] for text in stems]
    endings = {text.removeprefix(word) for text, word in zip(stems, first_words, strict=True)}
    word_count = len(set(first_words))
    unnumbered = [_SHOT_NUMBER.sub("", text) for text in stems]
    is_numbered = unnumbered != stems

    # A name and a shot number, as in ann_01.
    if is_numbered and _are_people(unnumbered, word_count, len(endings)):
        return unnumbered

    if not all(first_words):
        return None
    # In 1_ann, 2_ann, 1_bob and 2_bob, the number is no more likely the person than the word is.
    if all(map(str.isdigit, first_words)) and word_count <= len(endings):
        return None

    # A name and a condition, as in subject01.happy or ann_smile. Each of them comes repeatedly.
    if 1 < word_count <= len(stems) / 2:
        words_are_ids = all(re.fullmatch(r"[^\W\d]+\d+", word) for word in first_words)
        endings_repeat = len(endings) <= len(stems) / 2
        if words_are_ids or (endings_repeat and not is_numbered):
            return first_words

    # One photo each, named for the person.
    mostly_distinct = word_count > 2 * len(stems) / 3
    has_digits = any(re.search(r"\d", text) for text in stems)
    return stems if mostly_distinct and not has_digits else None


def _are_people(names: list[str], first_word_count: int, ending_count: int) -> bool:
    """Whether `names`, which are file names without their shot numbers, plainly are people."""
    people = len(set(names))
    if people < 2 or not all(names):
        return False
    # Where many names share a first word, ann_smile and ann_sad may be one person or two.
    if first_word_count > 1 and people > 1.5 * first_word_count:
        return False
    # A single letter, as in f01, is more likely part of an id than a name.
    if any(len(name) == 1 and name.isascii() and not name.isdigit() for name in names):
        return False
    # In 1_1, 2_1 and 3_2, the first number counts the photos.
    never_repeat = people == len(names)
    return not (never_repeat and ending_count > 1 and all(map(str.isdigit, names)))


def _assumed(source: str, name: str, person: str) -> str:
    return f"People were read from {source}: {name} shows {person}. If not, give `pattern`."


def _unclear_folder(folders: set[Folder]) -> UnclearLayoutError:
    deepest = max(sorted(folders), key=len)
    return UnclearLayoutError(
        f"it is not plain which folder of {'/'.join(deepest)} names the person. "
        "Give `pattern='^(?P<subject>[^/]+)/'` for the first, "
        "`pattern='(?P<subject>[^/]+)/[^/]+$'` for the last, "
        "or `pattern='(?P<subject>.+)/'` for all together."
    )


def _unclear(cause: str) -> UnclearLayoutError:
    return UnclearLayoutError(
        f"{cause}. Give each person a folder, add a manifest (path,subject), or give a regular "
        "expression, such as `pattern='(?P<subject>[a-z]+)_'` for ann_01.jpg."
    )
