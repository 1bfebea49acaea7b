"""Neither the extra `openvino` nor more cores change an answer, and the extra tells nobody."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import facespace
from facespace import Gallery, inference

pytestmark = pytest.mark.skipif(not inference.find_spec("openvino"), reason="needs the extra")


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """With more, a program without threads gives each face to OpenCV, on all of them."""
    monkeypatch.setenv("FACESPACE_WORKERS", "1")


@pytest.fixture
def photos(data):
    return sorted((data / "muct-photos").glob("*.jpg"))


@pytest.fixture
def python(yunet, sface, tmp_path):
    """Runs a program in a new process, whose home is empty, and gives its output."""
    files = {"FACESPACE_DETECTOR": str(yunet), "FACESPACE_NETWORK": str(sface)}
    # OpenVINO keeps quiet where it sees signs of a build server, which users do not have.
    names = "PATH", "PYTHONPATH", "FACESPACE_WORKERS"
    kept = {name: os.environ[name] for name in names if name in os.environ}

    def run(program, *arguments):
        command = [sys.executable, "-W", "error::UserWarning", "-c", program, *arguments]
        environment = kept | files | {"HOME": str(tmp_path)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return run


def test_templates_of_both_runtimes_serve_in_one_gallery(
    photos, yunet, sface, tmp_path, monkeypatch
):
    model = facespace.load_model("ready", detector=yunet, network=sface)
    monkeypatch.setattr(inference, "expect_long_work", lambda: None)
    answers = {}
    for enrolling, deciding in (False, False), (False, True), (True, False):
        with Gallery.create(tmp_path / "g", model, replace=True) as gallery:
            monkeypatch.setattr(inference, "_uses_openvino", enrolling)
            gallery.enroll("Ada", photos[0])
            monkeypatch.setattr(inference, "_uses_openvino", deciding)
            answers[enrolling, deciding] = [gallery.verify("Ada", photo) for photo in photos[1::3]]
    plain = answers.pop((False, False))
    assert {answer.accepted for answer in plain} == {True, False}
    for mixed in answers.values():
        assert [answer.accepted for answer in mixed] == [answer.accepted for answer in plain]
        np.testing.assert_allclose([a.score for a in mixed], [a.score for a in plain], atol=1e-4)


def test_the_first_call_is_made_by_one_thread_alone(monkeypatch):
    steps = []

    def runner(batch):
        steps.append("in")
        time.sleep(0.05)
        steps.append("out")
        return [batch]

    monkeypatch.setattr(inference.Net, "_compiled", lambda net: runner)
    monkeypatch.setattr(inference, "_uses_openvino", True)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(inference.Net(b"", fixed_shape=[1]).run, range(3)))
    assert steps[:2] == ["in", "out"]


def test_a_short_job_does_not_load_it_and_a_long_one_tries_no_connection(python, photos, tmp_path):
    program = """
import os, sys

def forbid(event, arguments):
    if event.startswith(("socket.connect", "socket.getaddrinfo", "urllib.", "subprocess.Popen")):
        print("tried", event, flush=True)
        os._exit(1)

sys.addaudithook(forbid)
import facespace
from facespace import inference

model = facespace.load_model("ready")
facespace.compare(sys.argv[1], sys.argv[1], model)
print("openvino" in sys.modules)
inference.expect_long_work()
facespace.compare(sys.argv[1], sys.argv[1], model)
print("openvino" in sys.modules, "openvino_telemetry" in sys.modules)
"""
    assert python(program, photos[0]) == ["False", "True", "False"]
    # Its telemetry would have left an identifier here.
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_it_goes_on_working_in_a_forked_process(python, photos):
    program = """
import os, signal, sys
import facespace
from facespace import inference

inference.expect_long_work()
model = facespace.load_model("ready")
before = model.embed(sys.argv[1])
if not os.fork():
    signal.alarm(30)
    print((model.embed(sys.argv[1]) == before).all(), flush=True)
    os._exit(0)
os.wait()
"""
    assert python(program, photos[0]) == ["True"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_lone_face_gets_all_cores_and_leaves_no_thread_to_hang_a_fork(python, photos):
    program = """
import os, signal, sys
import cv2, facespace

asked, set_threads = set(), cv2.setNumThreads
cv2.setNumThreads = lambda count: (asked.add(count), set_threads(count))
model = facespace.load_model("ready")
on_one_core = model.embed(sys.argv[1])
os.environ["FACESPACE_WORKERS"] = "2"
print(abs(model.embed(sys.argv[1]) - on_one_core).max() < 1e-5, *sorted(asked), flush=True)
if not os.fork():
    signal.alarm(30)
    print(abs(model.embed(sys.argv[1]) - on_one_core).max() < 1e-5, cv2.getNumThreads(), flush=True)
    os._exit(0)
os.wait()
"""
    assert python(program, photos[0]) == ["True", "1", "2", "True", "1"]
