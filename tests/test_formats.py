"""Files of every released format open, whole, and give the scores that they gave then."""

import json
import lzma
from pathlib import Path

import pytest
from synthetic import make_faces

import facespace

RELEASED = sorted(Path(__file__).with_name("fixtures").glob("format-*"))


@pytest.fixture(params=RELEASED, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def test_the_model_embeds_as_before(folder, expected):
    embedding = facespace.load_model(folder / "pixels.model").embed(folder / "client.png")[0]
    assert embedding == pytest.approx(expected["embedding"], abs=1e-3)


def test_a_model_of_a_network_keeps_the_crop_that_its_templates_were_made_with(sface):
    folder = RELEASED[1]
    model = facespace.load_model(folder / "sface.model", network=sface)
    embedding = model.embed(folder / "client.png")[0]
    assert embedding @ json.loads((folder / "sface.json").read_text()) > 0.995


@pytest.mark.parametrize("name", ["pixels", "codes"])
def test_the_gallery_scores_as_before_and_can_be_changed(folder, expected, name, tmp_path):
    (stored,) = folder.glob(f"{name}.gallery*")
    unpack = lzma.decompress if stored.suffix == ".xz" else bytes
    (tmp_path / "copy").write_bytes(unpack(stored.read_bytes()))
    with facespace.Gallery.open(tmp_path / "copy") as gallery:
        assert [(p.name, p.photos) for p in gallery.people()] == [("first", 2), ("zwëite", 1)]
        for probe, then in expected[name].items():
            now = gallery.verify("first", folder / f"{probe}.png")
            assert now.score == pytest.approx(then["score"], abs=1e-3)
            answer = now.to_dict()
            if folder.name == "format-1":
                # Its answers came from the model's own calibration, which must be unchanged.
                own = gallery.model.calibration
                threshold, chance = own.threshold(own.far, 2), own.chances(now.score, 2)
                answer |= {"threshold": threshold, "chance": chance}
                answer["accepted"] = now.score >= threshold
            assert (answer["name"], answer["accepted"]) == (then["name"], then["accepted"])
            assert answer["threshold"] == pytest.approx(then["threshold"], rel=0.02)
            assert answer["chance"] == pytest.approx(then["chance"], rel=0.1, abs=1e-3)
            # A gallery may have become stricter than when it was written.
            assert now.threshold >= 0.98 * then["threshold"] and now.accepted <= then["accepted"]
        assert gallery.verify("first", make_faces(1, 1, seed=1)[0][0]).accepted
        gallery.enroll("third", folder / "stranger.png", force=True)
        gallery.remove("zwëite")
        assert gallery.identify(folder / "stranger.png")[0].candidates[0].name == "third"
