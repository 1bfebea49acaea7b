"""Protocols that can be cut from any set of faces."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from facespace.arrays import Array
from facespace.datasets.faces import Faces, counted
from facespace.datasets.splits import Protocol, Split, assemble
from facespace.errors import RequestError
from facespace.names import natural_key

Person = list[list[int]]  # The indices of one person's images, in a list for each session.

# XM2VTS has 200 clients, 25 validation impostors and 70 test impostors.
_DEV_IMPOSTORS, _TEST_IMPOSTORS, _EVERYBODY = 25, 70, 295
_PEOPLE_FOR_LAUSANNE = 30
MAX_SPLITS = 1000


class _Cut(NamedTuple):
    """The indices of one person's images, by role."""

    enroll: list[int]
    dev: list[int]
    test: list[int]


def automatic(faces: Faces, seed: int) -> Protocol:
    """`lausanne` where there are people to spare as impostors, and otherwise `holdout`."""
    cuts, _ = _cuts(_people(faces), np.random.default_rng(seed))
    if len(cuts) < _PEOPLE_FOR_LAUSANNE:
        protocol = holdout(faces, seed)
        reason = "there are too few people to spare as impostors"
    elif _with_dev(cuts) < len(cuts) / 2:
        protocol = holdout(faces, seed)
        reason = "most people have too few images for lausanne"
    else:
        protocol = lausanne(faces, seed)
        reason = "the data allow a validation set and impostors whom training never sees"
    return replace(protocol, description=f"{protocol.description} Chosen because {reason}.")


def first(faces: Faces, count: int) -> Protocol:
    """Train and enroll on each person's first `count` images, and test on the rest."""
    people = [_flat(person) for person in _people(faces)]
    description = f"Each person's first {counted(count, 'image')} to train and enroll"
    return _by_count(f"first:{count}", faces, [people], count, f"{description}; the rest to test.")


def repeated(faces: Faces, count: int, repeats: int, seed: int) -> Protocol:
    """As `first`, with the images drawn at random, `repeats` times."""
    rng = np.random.default_rng(seed)
    people = [_flat(person) for person in _people(faces)]
    draws = ([_shuffled(images, rng) for images in people] for _ in range(repeats))
    description = (
        f"{counted(count, 'random image')} of each person to train and enroll; the rest to test; "
        f"{counted(repeats, 'repeat')}."
    )
    return _by_count(f"random:{count}x{repeats}", faces, draws, count, description)


def unseen(faces: Faces, count: int, seed: int) -> Protocol:
    """Train on half of the people. Enroll `count` images of each of the others."""
    people = _shuffled(_people(faces), np.random.default_rng(seed))
    by_session = _sessions_known(people)
    enrolled: list[_Cut] = []
    training: list[Person] = []
    for person in people:
        cut = _enrolling_first(person, count, by_session)
        if cut.test and len(enrolled) < len(people) // 2:
            enrolled.append(cut)
        else:
            training.append(person)
    if len(enrolled) < 2:
        and_sessions = " and their sessions" if by_session else ""
        raise RequestError(
            f"unseen:{count} needs 4 people, 2 of them with images to test beyond the first "
            f"{count}{and_sessions}. Try holdout."
        )
    enroll, _, test = _joined(enrolled)
    tested = "later sessions" if by_session else "the rest"
    description = (
        f"{counted(len(training), 'person')} to train. Of {len(enrolled):,} others, the first "
        f"{counted(count, 'image')} to enroll and {tested} to test."
    )
    train = _flat(_flat(person) for person in training)
    split = Split.of(train, enroll, [], test)
    return assemble(f"unseen:{count}", faces, [split], description)


def folds(faces: Faces, fold_count: int, count: int, seed: int) -> Protocol:
    """Deal the people into folds, and test each fold in turn after training on everybody else.

    Each tested person enrolls their first `count` images.
    """
    people = _shuffled(_people(faces), np.random.default_rng(seed))
    by_session = _sessions_known(people)
    cuts = [_enrolling_first(person, count, by_session) for person in people]
    tested = [place for place, cut in enumerate(cuts) if cut.test]
    name = f"folds:{fold_count},{count}"
    if fold_count < 2 or len(tested) < 2 * fold_count:
        raise RequestError(
            f"{name} needs 2 folds or more, and in each 2 people with images to test beyond the "
            f"first {count}. These data have {len(tested):,} such people."
        )
    splits = []
    for fold in range(fold_count):
        members = set(tested[fold::fold_count])
        enroll, _, test = _joined([cuts[place] for place in members])
        train = _flat(_flat(person) for place, person in enumerate(people) if place not in members)
        splits.append(Split.of(train, enroll, [], test))
    description = (
        f"{len(tested):,} people in {fold_count} folds. Each fold is tested after training on "
        f"everybody else: the first {counted(count, 'image')} to enroll and "
        f"{'later sessions' if by_session else 'the rest'} to test."
    )
    untested = len(people) - len(tested)
    note = f"Only trained on, for lack of images: {counted(untested, 'person')}."
    return assemble(name, faces, splits, description, [note] if untested else [])


def unseen_split(faces: Faces, train: Array, test: Array, name: str) -> Split:
    """A split in which each person of the `test` images enrolls the first, as in `folds`."""
    tested = faces.take(np.sort(test).tolist())
    if len(tested.people) < 2:
        raise RequestError(f"{name} tests one person alone, so it has no impostor. It takes 2.")
    people = _people(tested)
    by_session = _sessions_known(people)
    enroll, _, probes = _joined([_enrolling_first(person, 1, by_session) for person in people])
    return Split.of(train, np.sort(test)[enroll], [], np.sort(test)[np.array(probes, int)])


def holdout(faces: Faces, seed: int) -> Protocol:
    """Enroll everybody, and hold images of each back to validate and to test."""
    cuts, how = _cuts(_people(faces), np.random.default_rng(seed))
    tested = _with_test(cuts)
    if not tested:
        raise RequestError(
            "Nobody has two images: one to enroll and another to test. "
            'To count false accepts alone, evaluate with `protocol="strangers"`.'
        )
    enroll, dev, test = _joined(cuts)
    # A validation set that lacks most people is better spent on enrolment.
    if _with_dev(cuts) < tested / 2:
        enroll, dev = enroll + dev, []
    dev_size = f"{len(dev):,}" if dev else "none"
    description = (
        f"Each person's images are split {how}: {len(enroll):,} to train and enroll, "
        f"{dev_size} to validate and {len(test):,} to test."
    )
    split = Split.of(enroll, enroll, dev, test)
    return assemble("holdout", faces, [split], description, _untested(len(cuts) - tested))


def lausanne(faces: Faces, seed: int) -> Protocol:
    """Clients, validation impostors and test impostors, in about the proportions of XM2VTS."""
    rng = np.random.default_rng(seed)
    cuts, how = _cuts(_people(faces), rng)
    # Those with too few images to be clients come last, and so serve as impostors.
    cuts = sorted(_shuffled(cuts, rng), key=lambda cut: not cut.dev)
    possible_clients = _with_dev(cuts)
    if len(cuts) < 6 or possible_clients < 2:
        raise RequestError(
            f"lausanne needs 6 people, 2 of them with images enough to enroll, validate and test. "
            f"These data have {len(cuts):,} and {possible_clients:,}. Try holdout."
        )
    # A threshold set on one or two impostors says little about the next impostor, so a small set
    # gives validation more than its share: one person in six, up to five.
    fewest_for_dev = max(2, min(5, len(cuts) // 6))
    for_dev = max(fewest_for_dev, round(len(cuts) * _DEV_IMPOSTORS / _EVERYBODY))
    for_test = max(2, round(len(cuts) * _TEST_IMPOSTORS / _EVERYBODY))
    clients = min(possible_clients, len(cuts) - for_dev - for_test)
    impostors = [_flat(cut) for cut in _shuffled(cuts[clients:], rng)]
    # There may be more impostors than planned. They are shared out in the planned ratio.
    for_dev = len(impostors) * for_dev // (for_dev + for_test)
    enroll, dev, test = _joined(cuts[:clients])
    dev += _flat(impostors[:for_dev])
    test += _flat(impostors[for_dev:])
    description = (
        f"{clients:,} clients, whose images are split {how} to train and enroll, validate and "
        f"test; {for_dev:,} validation impostors and {len(impostors) - for_dev:,} test impostors."
    )
    split = Split.of(enroll, enroll, dev, test, cross_claims=False)
    return assemble("lausanne", faces, [split], description)


def _by_count(
    name: str, faces: Faces, draws: Iterable[list[list[int]]], count: int, description: str
) -> Protocol:
    """A split for each draw, which lists each person's images with those to enroll first."""
    splits = []
    for people in draws:
        enroll = _flat(images[:count] for images in people)
        test = _flat(images[count:] for images in people)
        splits.append(Split.of(enroll, enroll, [], test))
    sizes = [len(images) for images in people]
    if max(sizes) <= count:
        advice = f"The most that works is {max(sizes) - 1}." if max(sizes) > 1 else "Add images."
        raise RequestError(
            f"{name} leaves nothing to test: nobody has more than "
            f"{counted(max(sizes), 'image')}. {advice}"
        )
    notes = _untested(sum(size <= count for size in sizes))
    return assemble(name, faces, splits, description, notes + leak_notes(faces, splits))


def leak_notes(faces: Faces, splits: Iterable[Split]) -> list[str]:
    """A note if any probe was taken in the same session as a photo that its person enrolled."""
    if not any(_shares_sessions(faces, split) for split in splits):
        return []
    return [
        "Some probes come from an enrolled session, which flatters the result. "
        "The protocols holdout and lausanne split by session."
    ]


def _enrolling_first(person: Person, count: int, by_session: bool) -> _Cut:
    """Enroll a person's first `count` images. Test the rest, or only those of later sessions."""
    images = _flat(person)
    gallery = set(images[:count])
    later = [session for session in person if gallery.isdisjoint(session)]
    return _Cut(images[:count], [], _flat(later) if by_session else images[count:])


def _people(faces: Faces) -> list[Person]:
    """People and their sessions in natural order; within a session, images stay as listed."""
    if len(faces.people) < 2:
        raise RequestError(f"An evaluation needs 2 people; these data have {len(faces.people)}.")
    images: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, face in enumerate(faces):
        images[face.subject][face.session or ""].append(index)
    people = []
    for name in faces.people:
        sessions = sorted(images[name], key=natural_key)
        people.append([images[name][session] for session in sessions])
    return people


def _sessions_known(people: list[Person]) -> bool:
    """Whether at least half of the people who have several images also have several sessions."""
    with_sessions = sum(len(person) > 1 for person in people)
    with_images = sum(len(_flat(person)) > 1 for person in people)
    return with_sessions > 0 and with_sessions >= with_images / 2


def _cuts(people: list[Person], rng: np.random.Generator) -> tuple[list[_Cut], str]:
    """Divide each person's images among the roles, and say in words how that was done.

    Somebody with too few images gets none to validate and, with only one, none to test.
    """
    if not _sessions_known(people):
        cuts = []
        for person in people:
            images = _shuffled(_flat(person), rng)
            cuts.append(_cut([[image] for image in images]))
        return cuts, "at random"
    cuts = [_cut(person) for person in people]
    if _with_dev(cuts) >= _with_test(cuts) / 2:
        return cuts, "by session"
    # With two sessions, validation shares the first, as in XM2VTS's configuration I.
    for place, cut in enumerate(cuts):
        if cut.test and not cut.dev and len(cut.enroll) > 1:
            shots = _shuffled(cut.enroll, rng)
            dev_count = max(1, len(shots) // 3)
            cuts[place] = _Cut(shots[dev_count:], shots[:dev_count], cut.test)
    return cuts, "by session (any validation images share the enrolled session)"


def _cut(sessions: Person) -> _Cut:
    """About half of the sessions to enroll, a quarter to validate and the last quarter to test."""
    count = len(sessions)
    nearest_quarter = (count + 2) // 4
    test_count = nearest_quarter if count > 1 else 0
    dev_count = max(1, count // 4) if count > 2 else 0
    test_start = count - test_count
    dev_start = test_start - dev_count
    return _Cut(
        enroll=_flat(sessions[:dev_start]),
        dev=_flat(sessions[dev_start:test_start]),
        test=_flat(sessions[test_start:]),
    )


def _with_dev(cuts: list[_Cut]) -> int:
    """How many people have images to validate."""
    return sum(1 for cut in cuts if cut.dev)


def _with_test(cuts: list[_Cut]) -> int:
    """How many people have images to test."""
    return sum(1 for cut in cuts if cut.test)


def _shares_sessions(faces: Faces, split: Split) -> bool:
    enrolled = {(face.subject, face.session) for face in faces.take(split.enroll) if face.session}
    return any((face.subject, face.session) in enrolled for face in faces.take(split.test))


def _untested(people: int) -> list[str]:
    note = f"Enrolled but never tested, for lack of images: {counted(people, 'person')}."
    return [note] if people else []


def _joined(cuts: Sequence[_Cut]) -> _Cut:
    enroll, dev, test = zip(*cuts, strict=True)
    return _Cut(_flat(enroll), _flat(dev), _flat(test))


def _flat(parts: Iterable[list[int]]) -> list[int]:
    return list(chain.from_iterable(parts))


def _shuffled[T](items: Sequence[T], rng: np.random.Generator) -> list[T]:
    return [items[index] for index in rng.permutation(len(items)).tolist()]
