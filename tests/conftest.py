import os
from pathlib import Path

import pytest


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
