"""The images that people bring, sent through the service."""

import base64
import io

import numpy as np
import pytest
from ordinary import BAD_FILES, FACE, LOSSLESS, LOSSY, NO_FACES, turned
from PIL import Image
from serving import ADA, client_of, quick_model, refusal, send

import facespace


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    with facespace.Gallery.create(tmp_path_factory.mktemp("crops") / "g", quick_model()) as gallery:
        gallery.enroll("Ada", ADA[:3])
        yield client_of(gallery)


@pytest.fixture(scope="module")
def photos(tmp_path_factory, data, yunet):
    faces = facespace.load_faces(data / "muct")
    others = faces.take(i for i, s in enumerate(faces.subjects) if s in faces.people[2:32])
    model = facespace.train(others, "eigenfaces", far=0.01, fpir=0.05, detector=yunet)
    with facespace.Gallery.create(tmp_path_factory.mktemp("photos") / "g", model) as gallery:
        gallery.enroll("Ada", data / "muct-photos/i000qa-fn.jpg")
        gallery.enroll("Bob", data / "muct-photos/i001qa-mn.jpg")
        yield client_of(gallery)


def refused_everywhere(client, image):
    """The one refusal that all three calls give, and its message."""
    names = {"verify": "Ada", "enroll": "Ada", "identify": None}
    responses = [send(client, call, name, image) for call, name in names.items()]
    (only,) = {refusal(response) for response in responses}
    assert all(r.json()["error"]["message"].startswith("photo1: ") for r in responses)
    return *only, responses[0].json()["error"]["message"]


@pytest.mark.parametrize("kind", LOSSLESS | LOSSY)
def test_every_format_gives_the_same_face(crops, kind):
    clean = send(crops, "verify", "Ada", FACE).json()
    answer = send(crops, "verify", "Ada", (LOSSLESS | LOSSY)[kind]).json()
    assert answer["accepted"]
    assert answer["score"] == pytest.approx(clean["score"], rel=0.05 if kind in LOSSY else 1e-6)


def test_heic_is_read(photos, data):
    message = refused_everywhere(photos, (data / "formats/heif/arrow.heic").read_bytes())[2]
    assert "no face was found" in message


@pytest.mark.parametrize(
    ("content", "cause"),
    BAD_FILES,
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(crops, content, cause):
    status, code, message = refused_everywhere(crops, content)
    assert (status, code) == (422, "bad_image") and cause in message


def test_too_many_pixels_are_refused_from_the_header(crops):
    status, _, message = refused_everywhere(crops, b"P5 20000 20000 255\n")
    assert status == 413 and "100 megapixels" in message


@pytest.mark.parametrize("kind", NO_FACES)
@pytest.mark.parametrize("service", ["crops", "photos"])
def test_what_is_no_face_is_never_accepted(request, service, kind):
    client = request.getfixturevalue(service)
    assert refused_everywhere(client, NO_FACES[kind])[:2] == (422, "no_face")


def test_one_refused_photo_enrolls_none(crops):
    response = send(crops, "enroll", "Twin", ADA[5], 0 * ADA[5])
    assert response.json()["error"]["message"].startswith("photo2: ")
    assert crops.get("/v1/people").json() == {"people": [{"name": "Ada", "photos": 3}]}


def test_a_face_in_the_dark_is_still_a_face(crops, data):
    with Image.open(next(data.glob("yaleb/**/yaleB01_P00A+110E+15.pgm"))) as dark:
        assert send(crops, "identify", None, dark.resize(FACE.size)).is_success


def test_a_large_phone_photo_is_read_upright(photos, data):
    with Image.open(data / "muct-photos/i000qa-fn.jpg") as photo:
        large = turned(photo.resize((3024, 4032)), "JPEG")
    answer = send(photos, "identify", None, large, params={"faces": True}).json()
    assert answer["size"] == [3024, 4032] and answer["results"][0]["name"] == "Ada"
    assert Image.open(io.BytesIO(base64.b64decode(answer["photo"].split(",")[1]))).size == (
        600,
        800,
    )


def test_two_faces_are_each_identified_but_not_verified(photos, data):
    files = (data / "muct-photos" / name for name in ("i000qa-fn.jpg", "i001qa-mn.jpg"))
    pair = np.hstack([Image.open(file) for file in files])
    for call in "verify", "enroll":
        assert refusal(send(photos, call, "Ada", pair)) == (422, "several_faces")
    results = send(photos, "identify", None, pair).json()["results"]
    assert {face["name"]: face["box"][0] < 480 for face in results} == {"Ada": True, "Bob": False}
