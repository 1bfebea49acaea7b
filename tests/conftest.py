import os
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from postgres import Server, programs
lazy from serving import ADA, quick_model

import facespace
from facespace.embedders.codes import CodeEmbedder
from facespace.images import crops

# A developer's own key must not encrypt the tests' galleries.
os.environ.pop("FACESPACE_KEY_FILE", None)


@pytest.fixture(scope="session")
def data():
    """The folder of real faces, score files and image files."""
    folder = os.environ.get("FACESPACE_DATA")
    if not folder:
        pytest.skip("FACESPACE_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def protocols(data):
    return data.parent / "protocols"


@pytest.fixture(scope="session")
def sface(data):
    return next((data / "network").glob("*.onnx"))


@pytest.fixture(scope="session")
def yunet(data):
    return next((data / "detector").glob("*.onnx"))


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        pytest.skip("PostgreSQL's server is not installed")
    with Server() as server:
        yield server


@pytest.fixture(params=["file", "postgres"])
def place(request, tmp_path):
    """Where a gallery can be made, once in each kind of database."""
    if request.param == "file":
        return tmp_path / "g.gallery"
    return request.getfixturevalue("postgres").emptied_database()


@pytest.fixture
def with_ada(request, tmp_path):
    """A quick gallery of Ada. It is in a file, except in the tests that ask for each `place`."""
    is_placed = "place" in request.fixturenames
    place = request.getfixturevalue("place") if is_placed else tmp_path / "door.gallery"
    with facespace.Gallery.create(place, quick_model()) as gallery:
        gallery.enroll("Ada", ADA[:3])
        yield gallery


@pytest.fixture(scope="session", autouse=True)
def remembered_fills():
    """Hundreds of tests ask the Haar cascades whether the same few pictures are crops."""
    search, found = crops._fill, {}

    def remembered(picture, detector):
        if not crops.has_cascades():
            return search(picture, detector)
        key = picture.size, picture.pixels.shape, hash(picture.pixels.tobytes())
        if key not in found:
            found[key] = search(picture, detector)
        return found[key]

    with mock.patch.object(crops, "_fill", remembered):
        yield


@pytest.fixture(scope="session")
def remembering_codes():
    """Gives a context in which ICA codes are fitted only once to each training set."""
    fit, fitted = CodeEmbedder.fit, {}

    def remembered(embedder, faces, people):
        key = embedder.method.up_to("features"), np.asarray(faces).tobytes(), people.tobytes()
        if key not in fitted:
            fitted[key] = fit(embedder, faces, people).learned
        return replace(embedder, learned=fitted[key])

    return lambda: mock.patch.object(CodeEmbedder, "fit", remembered)


@pytest.fixture
def remembered_codes(remembering_codes):
    """For tests that vary only what comes after the codes."""
    with remembering_codes():
        yield
