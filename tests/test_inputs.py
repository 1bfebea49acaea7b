"""Images as programs hold them, and names as consoles show them."""

import base64
import io
import os
import subprocess
import sys

import pytest
from PIL import Image
from serving import ADA, quick_model

import facespace
from facespace.errors import ImageError

NAME = "\u0141ucja"


@pytest.fixture
def paths(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(4)]
    for path, face in zip(paths, ADA, strict=False):
        Image.fromarray(face).save(path)
    return paths


@pytest.fixture
def gallery(tmp_path, paths):
    with facespace.Gallery.create(tmp_path / "g", quick_model()) as gallery:
        gallery.enroll(NAME, [io.BytesIO(path.read_bytes()) for path in paths[:3]])
        yield gallery


def test_bytes_and_open_files_score_as_their_path_does(gallery, paths):
    expected, content = gallery.verify(NAME, paths[3]).score, paths[3].read_bytes()
    with paths[3].open("rb") as file:
        for source in (content, bytearray(content), io.BytesIO(content), file):
            assert gallery.verify(NAME, source).score == expected
    assert gallery.identify(io.BytesIO(content))[0].name == NAME
    with paths[3].open() as text, pytest.raises(ImageError, match='"rb"'):
        gallery.verify(NAME, text)


def test_a_photo_in_base64_stays_out_of_the_message(gallery, paths):
    with pytest.raises(ImageError, match="a text of") as caught:
        gallery.verify(NAME, base64.b64encode(paths[3].read_bytes()).decode())
    assert len(str(caught.value)) < 100


@pytest.mark.parametrize(("first", "second"), [(" ", "\xa0"), ("\xa0", " "), ("\u202f", "\xa0")])
def test_the_kind_of_a_space_makes_no_second_person(place, paths, first, second):
    typed, retyped = f"Ada{first}Lee", f"Ada{second}Lee"
    with facespace.Gallery.create(place, quick_model()) as gallery:
        gallery.enroll(typed, paths[:2])
        assert gallery.enroll(retyped, paths[:3]).added == 1
        assert [(person.name, person.photos) for person in gallery.people()] == [(typed, 3)]
        assert gallery.verify(retyped, paths[3]).accepted
        assert gallery.remove(retyped) == 3
    assert facespace.Faces.from_images(paths[:2], [typed, retyped]).people == ("Ada Lee",)


def test_a_name_that_the_console_cannot_show_leaves_a_claim_accepted(gallery, paths):
    command = [sys.executable, "-m", "facespace", "verify", gallery.path, NAME, paths[3]]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, env=environment, capture_output=True)
    assert done.returncode == 0 and b"\\u0141ucja" in done.stdout
