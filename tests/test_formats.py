"""Files of every released format open, whole, and give the answers that they gave then."""

import json
import lzma
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("name", ["pixels", "codes"])
def test_the_gallery_answers_as_before_and_can_be_changed(folder, expected, name, tmp_path):
    (stored,) = folder.glob(f"{name}.gallery*")
    unpack = lzma.decompress if stored.suffix == ".xz" else bytes
    (tmp_path / "copy").write_bytes(unpack(stored.read_bytes()))
    with facespace.Gallery.open(tmp_path / "copy") as gallery:
        assert [(p.name, p.photos) for p in gallery.people()] == [("first", 2), ("zwëite", 1)]
        for probe, then in expected[name].items():
            now = gallery.verify("first", folder / f"{probe}.png").to_dict()
            assert (now.pop("name"), now.pop("accepted")) == (
                then.pop("name"),
                then.pop("accepted"),
            )
            assert now == pytest.approx(then, rel=0.02, abs=1e-3)
        gallery.enroll("third", folder / "stranger.png")
        gallery.remove("zwëite")
        assert gallery.identify(folder / "stranger.png")[0].candidates[0].name == "third"
