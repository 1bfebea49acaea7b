"""Real strangers stay out: on another camera, with a shared defect, and after a flawed training."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

import facespace
from facespace import Faces, Gallery
from facespace.errors import DataError, NoFaceError, PoorPhotoError
from facespace.quality.check import QualityCheck

QUICK = {"copies": 2}


@pytest.fixture(scope="module")
def muct(data):
    """Each person's faces. The first forty are never trained on."""
    faces = facespace.load_faces(data / "muct")
    subjects = np.array(faces.subjects)
    return [faces.take(np.flatnonzero(subjects == person)) for person in faces.people]


@pytest.fixture(scope="module")
def model(muct, yunet):
    """It is trained on two folders of one person, and on a photo in the wrong folder."""
    faces = [face for own in muct[40:100] + muct[160:210] for face in own[::2]]
    faces += [replace(face, subject="again") for face in muct[40][1::2]]
    faces += [replace(muct[41][1], subject=muct[42][0].subject)]
    return facespace.train(Faces(faces), settings=QUICK, align="detect", detector=yunet)


@pytest.fixture(params=["trained now", "stored without a quality check"])
def gallery(request, model, tmp_path):
    chosen = model if request.param == "trained now" else replace(model, quality_arrays={})
    with Gallery.create(tmp_path / "g", chosen) as gallery:
        yield gallery


def photo(face):
    x1, y1, x2, y2 = face.eyes
    return Image.open(face.source).convert("RGB"), (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1


def blurred(face):
    image, _, _, gap = photo(face)
    return image.filter(ImageFilter.GaussianBlur(gap / 14))


def tiny(face):
    image, _, _, gap = photo(face)
    return image.resize((round(image.width * 12 / gap), round(image.height * 12 / gap)))


def masked(face):
    image, x, y, gap = photo(face)
    ImageDraw.Draw(image).ellipse(
        [x - 1.2 * gap, y + 0.3 * gap, x + 1.2 * gap, y + 2 * gap], "teal"
    )
    return image


def washed_out(face):
    return photo(face)[0].point(lambda level: 5 * level)


def compressed(face):
    file = io.BytesIO()
    photo(face)[0].save(file, "JPEG", quality=8)
    return Image.open(file)


def accepted(gallery, probes):
    """How many of the claims of these strangers, to be each enrolled person, are accepted."""
    count = 0
    for probe in probes:
        try:
            (face,) = gallery.identify(probe, top=1)
        except NoFaceError:
            continue
        count += bool(face.candidates) and gallery.verify(face.candidates[0].name, probe).accepted
    return count


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [(blurred, "blurred"), (tiny, "too small"), (masked, "covered"), (washed_out, "washed out")],
)
def test_a_poor_photo_is_refused_with_advice_even_beside_good_ones(gallery, muct, spoil, advice):
    for own in muct[:3]:
        with pytest.raises(PoorPhotoError, match=advice):
            gallery.enroll("Ada", [own[-1].source, spoil(own[0])])
    assert gallery.people() == []


def test_a_turned_head_is_refused(gallery, data):
    turned = data / "pointing04" / "Person01"
    gallery.enroll("Ada", next(turned.glob("person011*+0+0.jpg")))
    furthest = max(turned.glob("person011*+0+[0-9]*.jpg"), key=lambda p: int(p.stem.split("+")[-1]))
    face = gallery.model.finder.subject(furthest)
    assert abs(face.turn) > 0.15
    further = replace(
        face, landmarks=face.landmarks + np.eye(5)[2] * np.sign(face.turn) * face.side / 5
    )
    assert "turned too far" in gallery.model.probes([further])[0].fault


def test_a_data_sets_poor_photos_are_skipped_and_its_clean_ones_kept(gallery, muct):
    faces = [face for own in muct[:20] for face in own[::3]]
    done = gallery.enroll_all(Faces([*faces, replace(faces[0], source=blurred(faces[0]))]))
    assert done.added >= 0.98 * len(faces) and "at most 1 time in 1,000" in done.promise
    assert len(done.skipped) == len(faces) + 1 - done.added and "blurred" in done.skipped[-1]


def test_a_poor_template_of_an_older_gallery_lets_no_stranger_in(gallery, muct, monkeypatch):
    def unchecked(check, crops, assess=QualityCheck.assess):
        """A photo of format 1 was never checked, so its degradation is 1."""
        found = assess(check, crops)
        return found._replace(faults=[None] * len(crops), degradations=np.ones(len(crops)))

    with monkeypatch.context() as patch:
        patch.setattr(QualityCheck, "assess", unchecked)
        gallery.enroll_all(Faces([own[1] for own in muct[:12]]))
        gallery.enroll(muct[0][0].subject, [blurred(muct[0][0]), masked(muct[0][0])], force=True)
    assert accepted(gallery, [f(own[0]) for own in muct[20:30] for f in (blurred, masked)]) == 0
    assert "blurred" in gallery.verify(muct[0][0].subject, blurred(muct[20][0])).advice


def test_a_poor_probe_meets_the_usual_threshold_against_good_photos(gallery, muct):
    own = min(
        muct[2],
        key=lambda f: gallery.model.probes([gallery.model.finder.subject(f.source)])[0].degradation,
    )
    gallery.enroll("Ada", own.source)
    claim = gallery.verify("Ada", masked(muct[2][1]))
    assert "covered" in claim.advice
    assert claim.threshold == pytest.approx(gallery.summary()["verify_threshold"], abs=0.03)


def test_a_defect_that_is_not_refused_raises_the_threshold(gallery, muct):
    spoiled = Faces([replace(own[0], source=compressed(own[0])) for own in muct[:15]])
    assert gallery.enroll_all(spoiled).people >= 10
    assert gallery.summary()["verify_threshold"] > gallery.model.summary()["threshold"]
    assert accepted(gallery, [compressed(own[0]) for own in muct[20:40]]) <= 1


@pytest.mark.parametrize("people", [1, 3, 20])
def test_strangers_on_another_camera_stay_out(model, data, tmp_path, people):
    with Gallery.create(tmp_path / "g", model) as gallery:
        shots = [(person, shot) for person in range(1, people + 1) for shot in (1, 2, 3)]
        photos = [data / f"orl/s{person}/{shot}.pgm" for person, shot in shots]
        faces = Faces.from_images(photos, [person for person, _ in shots])
        assert gallery.enroll_all(faces, force=True).added >= 0.95 * len(photos)
        assert accepted(gallery, [data / f"orl/s{person}/1.pgm" for person in range(21, 41)]) <= 1
        assert sum(gallery.verify("1", data / f"orl/s1/{n}.pgm").accepted for n in range(4, 11)) > 0


def test_of_twins_in_one_photo_only_the_better_match_is_named(model, muct, tmp_path):
    first, second = (own for own in muct if own[0].subject in ("247", "248"))
    both = Image.new("RGB", (480, 320))
    both.paste(photo(first[1])[0])
    both.paste(photo(second[1])[0], (240, 0))
    with Gallery.create(tmp_path / "g", model) as gallery:
        gallery.enroll_all(Faces([own[0] for own in muct[:12]]))
        gallery.enroll("first", [first[0].source, first[2].source])
        left, right = sorted(gallery.identify(both), key=lambda face: face.box[0])
    assert right.score >= right.threshold and (left.name, right.name) == ("first", None)


def test_training_names_a_doubled_person_and_a_misplaced_photo(model, muct):
    notes = " ".join(model.training.notes)
    assert f"{muct[40][0].subject} and again look like one person" in notes
    assert f"Left out {muct[41][1].name}: it looks like {muct[41][0].subject}" in notes
    assert model.summary()["expected_frr"] < 0.4


def test_calibration_leaves_out_people_who_were_trained_on(model, muct):
    known = [face for own in muct[43:60] for face in own[1::2]]
    with pytest.raises(
        DataError, match=f"17 people whom this model was trained on.*{known[0].name}"
    ):
        facespace.recalibrate(model, Faces(known))
    new = [face for own in muct[:20] for face in own[1::2]]
    mixed, alone = (facespace.recalibrate(model, Faces(faces)) for faces in (new + known, new))
    assert mixed.calibration.people == 20
    assert mixed.summary()["threshold"] == pytest.approx(alone.summary()["threshold"], abs=0.005)


def test_bursts_give_a_true_estimate_of_rejections_or_none(model, muct):
    def burst(face):
        image = photo(face)[0]
        return [replace(face, source=image.rotate(turn, Image.BICUBIC)) for turn in (0.4, -0.7)]

    def calibrated(faces):
        return facespace.recalibrate(model, Faces(faces))

    one_moment = calibrated([frame for own in muct[:15] for frame in burst(own[0])])
    assert one_moment.summary()["expected_frr"] is None
    assert "near-identical frames" in one_moment.training.notes[-1]
    moments = [own[shot] for own in muct[:15] for shot in (0, -1)]
    bursts, singles = calibrated([f for face in moments for f in burst(face)]), calibrated(moments)
    medians = [np.median(each.calibration.genuine) for each in (bursts, singles)]
    assert medians[0] == pytest.approx(medians[1], abs=0.03)


def test_what_is_no_face_is_not_enrolled_by_a_model_of_crops(data, muct, tmp_path):
    crops = facespace.load_faces(data / "orl")[:200:3]
    model = facespace.train(crops, "eigenfaces", far=0.01)
    shoulders = [photo(own[0])[0].crop((0, 264, 46, 320)).resize((92, 112)) for own in muct[:12]]
    digit = Image.open(data / "formats/pngsuite/f01n0g08.png").resize((92, 112))
    cartoon = Image.new("L", (92, 112), 200)
    for box, shade in ((8, 8, 84, 104), 150), ((24, 42, 36, 54), 0), ((56, 42, 68, 54), 0):
        ImageDraw.Draw(cartoon).ellipse(box, shade)
    ImageDraw.Draw(cartoon).arc((28, 60, 64, 92), 20, 160, 0, 3)
    with Gallery.create(tmp_path / "g", model) as gallery:
        for picture in *shoulders, digit, cartoon:
            with pytest.raises(NoFaceError):
                gallery.enroll("thing", picture)
        others = facespace.load_faces(data / "orl")[200:]
        assert len(gallery.enroll_all(others).skipped) <= 0.05 * len(others)
