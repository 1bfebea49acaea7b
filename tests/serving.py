"""A quick gallery, and a `facespace serve` process over it, for the service's tests."""

import io
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import cache

from click.testing import CliRunner
from PIL import Image
from starlette.testclient import TestClient
from synthetic import make_faces

import facespace
from facespace.cli import cli
from facespace.service import create_app

FULL, VERIFY = "the-token-that-does-all", "the-token-for-the-door"
TERMINAL = {"Authorization": f"Bearer {VERIFY}"}
# Three people whom the model never saw, with six photos each.
ADA, BOB, EVE = make_faces(3, 6, seed=1)[0].reshape(3, 6, 56, 46)


@cache
def quick_model():
    faces = facespace.Faces.from_images(*make_faces(40, 4))
    return facespace.train(faces, "eigenfaces", far=0.01, fpir=0.05, align="none")


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        file, kind, **options
    )
    return file.getvalue()


def client_of(gallery, **options):
    app = create_app(gallery, token=FULL, verify_token=VERIFY, **options)
    return TestClient(app, "http://localhost", headers={"Authorization": f"Bearer {FULL}"})


def bearer(gallery, role, name=None):
    """The header with a new named token."""
    return {"Authorization": f"Bearer {gallery.tokens.add(name or role, role)}"}


def run(*arguments, status=0, **environment):
    words = list(map(str, arguments))
    result = CliRunner().invoke(cli, words, env=environment, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def answer(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status).stdout)


def send(client, call, name, *images, **options):
    """Post a form. Images are arrays or the bytes of files; `name` may be None."""
    contents = [image if isinstance(image, bytes) else encoded(image) for image in images]
    files = [("image", (f"photo{place}", content)) for place, content in enumerate(contents, 1)]
    fields = {} if name is None else {"name": name}
    return client.post(f"/v1/{call}", data=fields, files=files, **options)


def refusal(response):
    """The status and code of an answer that has the one shape of errors."""
    assert response.json().keys() == {"error"}
    assert response.json()["error"].keys() == {"code", "message"}
    return response.status_code, response.json()["error"]["code"]


@contextmanager
def served(*arguments, first="pass", **environment):
    """Yields the process, its URL and what it said at the start. It runs the code `first`."""
    program = f"{first}; from facespace.cli import main; main()"
    inherited = {k: v for k, v in os.environ.items() if not re.match("FACESPACE_.*TOKEN", k)}
    with subprocess.Popen(
        [sys.executable, "-c", program, *map(str, arguments), "--port", "0"],
        env=inherited | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell's background job ignores Ctrl-C, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            said = ""
            while "Ctrl-C" not in said:
                line = process.stdout.readline()
                assert line, said
                said += line
            yield process, re.search(r" at (http\S+)", said)[1], said
        finally:
            process.terminate()
