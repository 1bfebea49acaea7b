"""`compare`, `verify`, `identify` and `evaluate --model` answer alike on the same photos."""

import shutil
from contextlib import suppress

import numpy as np
import pytest

import facespace
from facespace import Faces, Gallery
from facespace.decision.gallery_check import sample_of
from facespace.errors import NoFaceError, UnknownPersonError
from facespace.images.geometry import box_centre

PAIRS = 40


@pytest.fixture(scope="module")
def ready(yunet, sface):
    model = facespace.load_model("ready", detector=yunet, network=sface)
    return facespace.recalibrate(model, fpir=0.5)


@pytest.fixture(scope="module", params=[0.001, 0.3])
def model(request, ready):
    """At the higher FAR, the impostors' side has errors to count as well."""
    return facespace.recalibrate(ready, far=request.param)


def is_accepted(call, *arguments):
    """An error is no yes."""
    with suppress(NoFaceError, UnknownPersonError):
        return call(*arguments).accepted
    return False


def test_pairs_are_decided_as_compare_and_verify_decide_them(model, data, tmp_path):
    lines = (data / "lfw/pairs.txt").read_text().splitlines()
    chosen = [line.split() for line in lines[1 : 1 + PAIRS] + lines[301 : 301 + PAIRS]]
    (tmp_path / "pairs.txt").write_text("\n".join([f"1 {PAIRS}", *map(" ".join, chosen)]))
    pairs = []
    for words in chosen:
        first, number, second, other = words if len(words) == 4 else [*words[:2], *words[::2]]
        named = (first, number), (second, other)
        pairs.append([data / f"lfw/{name}/{name}_{int(n):04d}.jpg" for name, n in named])

    (result,) = facespace.evaluate(
        data / "lfw", model=model, protocol=tmp_path / "pairs.txt"
    ).results
    compared = np.array([is_accepted(facespace.compare, *pair, model) for pair in pairs])
    assert result.frr == np.mean(~compared[:PAIRS]) and result.far == np.mean(compared[PAIRS:])
    assert 0 < compared.sum() < 2 * PAIRS

    for pair in pairs[PAIRS - 5 : PAIRS + 5]:
        with suppress(NoFaceError):
            answer = facespace.compare(*pair, model)
            qualities = model.qualities([model.finder.subject(photo) for photo in pair])
            better = int(qualities[1].degradation < qualities[0].degradation)
            with Gallery.create(tmp_path / "g", model, replace=True) as gallery:
                gallery.enroll("Ada", pair[better])
                claim = gallery.verify("Ada", pair[1 - better])
            assert claim.accepted == answer.accepted
            figures = answer.score, answer.threshold, answer.chance
            assert (claim.score, claim.threshold, claim.chance) == pytest.approx(figures, rel=1e-3)


def test_splits_are_decided_as_a_gallery_decides_them(model, data, tmp_path):
    folders = [folder for folder in sorted((data / "lfw").iterdir()) if folder.is_dir()]
    people = [folder for folder in folders if len(list(folder.iterdir())) >= 3][:14]
    rows = ["path,subject,role"]
    for number, folder in enumerate(people):
        shutil.copytree(folder, tmp_path / "faces" / folder.name)
        photos = [f"{folder.name}/{photo.name}" for photo in sorted(folder.iterdir())]
        rows += [
            f"{photo},{folder.name},enroll" for photo in photos[: 1 + number % 2] if number < 11
        ]
        rows += [f"{photos[2]},{folder.name},test"]
    (tmp_path / "split.csv").write_text("\n".join(rows))
    found = facespace.evaluate(tmp_path / "faces", model=model, protocol=tmp_path / "split.csv")
    protocol, rates = found.experiment.protocol, found.results[0].promised.in_gallery
    (split,) = protocol.splits
    probes, enrolled = protocol.faces.take(split.test), protocol.faces.take(split.enroll)

    with Gallery.create(tmp_path / "g", model) as gallery:
        gallery.enroll_all(enrolled, force=True)
        names = enrolled.people
        accepted = np.array(
            [[is_accepted(gallery.verify, name, face.source) for name in names] for face in probes]
        )
        named = [subject_named(gallery, face.source) for face in probes]
    is_own = np.array(probes.subjects)[:, None] == names
    is_stranger = ~is_own.any(axis=1)
    impostors = ~is_own if split.cross_claims else is_stranger
    assert rates.frr == pytest.approx(np.mean(~accepted[is_own]))
    assert rates.far == pytest.approx(np.mean(accepted[impostors]))
    is_missed = np.array(named) != probes.subjects
    assert rates.fnir == pytest.approx(is_missed[~is_stranger].mean())
    assert rates.fpir == pytest.approx(np.array(named, bool)[is_stranger].mean())


def subject_named(gallery, photo):
    """The name that `identify` gives to the face in the middle of one of LFW's photos."""
    faces = gallery.identify(photo)
    return min(faces, key=lambda face: abs(box_centre(face.box) - (125 + 125j))).name


def test_a_trial_checks_itself_on_the_templates_that_a_stored_gallery_would(ready, tmp_path):
    random = np.random.default_rng(0)
    owners = random.integers(0, 150, 600)
    vectors = random.standard_normal((len(owners), ready.template_length), np.float32)
    names = [str(owner) for owner in owners]
    with Gallery.create(tmp_path / "g", ready) as gallery, gallery._cache.writing() as (records, _):
        records.add(names, names, np.zeros(len(owners)), vectors)
        np.testing.assert_array_equal(records.sample().vectors, vectors[sample_of(owners)])


def test_the_ready_model_keeps_out_strangers_who_share_a_camera(yunet, sface, data):
    """AR's people were all photographed alike, and pass as each other at a bare threshold."""
    model = facespace.load_model("ready", detector=yunet, network=sface)
    # The model of strangers has learned from the other half of the people.
    people = sorted(folder for folder in (data / "ar").iterdir() if folder.is_dir())[1::2]
    shots = [(person, shot) for person in people for shot in ("01", "14")]
    images = [person / f"{shot}.png" for person, shot in shots]
    faces = Faces.from_images(images, [person.name for person, _ in shots])
    (result,) = facespace.evaluate(faces, model=model, protocol="first:1").results
    for rates in result.promised.in_gallery, result.promised.unchecked:
        assert rates.far <= 0.005 and rates.frr <= 0.1, rates
