import os
from pathlib import Path

import pytest
from postgres import Server, programs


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
    return request.getfixturevalue("postgres").new_address()
