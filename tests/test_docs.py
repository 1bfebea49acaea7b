"""The manual's examples run as written, and its links lead somewhere."""

import doctest
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from synthetic import QUICK_SETTINGS, make_faces

import facespace
from facespace import estimators, metrics, report, service
from facespace.embedders.chain import fit_chain
from facespace.evaluation.evaluation import Evaluation
from facespace.evaluation.results import Result
from facespace.gallery.history import History
from facespace.gallery.tokens import Tokens
from facespace.images import acquire
from facespace.method import KEYS, PRESETS
from facespace.papers import Reproduction
from facespace.report.explorer import Exploration

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_examples(page, folder, **variables):
    """Run the page's `sh` and `python` blocks in order. `console` blocks install or serve."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | variables | {"PATH": path}
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    printed = ""
    for language, code in blocks:
        command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
        printed += done.stdout
    return printed


needs_a_shell = pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
OUTCOMES = "Accepted as Ada", "The door stays shut", "door.png: Ada", "stranger.png: unknown"


@needs_a_shell
def test_the_tutorial_and_the_readme(tmp_path, office, yunet, sface):
    files = {"FACESPACE_DETECTOR": str(yunet), "FACESPACE_NETWORK": str(sface)}
    printed = run_examples(ROOT / "docs" / "tutorial.md", tmp_path, **files)
    assert [line for line in (*OUTCOMES, "The same person") if line not in printed] == []

    (tmp_path / "home.gallery").unlink()
    for person in range(1, 9):
        shutil.copytree(office / f"photos/s{person}", tmp_path / f"photos/s{person}")
    for name, photo in ("a.jpg", "ada1.png"), ("b.jpg", "door.png"):
        Image.open(tmp_path / photo).save(tmp_path / name, quality=95)
    assert "True\n['Ada']" in run_examples(ROOT / "README.md", tmp_path, **files)


@needs_a_shell
def test_the_page_on_training(tmp_path):
    printed = run_examples(ROOT / "docs" / "training.md", tmp_path)
    assert [line for line in OUTCOMES if line not in printed] == []


def test_the_python_reference(tmp_path):
    assert "{'pca':" in run_examples(ROOT / "docs" / "python.md", tmp_path)


def test_the_page_for_researchers(tmp_path):
    assert r"\begin{tabular}" in run_examples(ROOT / "docs" / "research.md", tmp_path)


def test_the_worked_example_of_an_embedder_tells_colours_apart():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    names = {}
    exec(re.search(r"^```python\n(.*?)^```", page, re.S | re.M)[1], names)
    embedder = names["ColourEmbedder"](facespace.Method(pca=2), {})
    tints = np.eye(3).repeat(2, axis=0) * 0.5 + 0.5
    images = np.uint8(make_faces(1, 6)[0][..., None] * tints[:, None, None])
    crops = acquire(images, {"face": embedder}, align="none").crops["face"]
    embeddings = fit_chain(embedder, crops, np.arange(6) // 2).embed(crops)
    nearest = np.linalg.norm(embeddings[::2, None] - embeddings[1::2], axis=2).argmin(axis=1)
    assert nearest.tolist() == [0, 1, 2]


def public_calls():
    """Every function, class and method that the Python reference names, under its own name."""
    calls = [getattr(facespace, name) for name in facespace.__all__]
    calls = [call for call in calls if inspect.isfunction(call)]
    calls += [getattr(estimators, name) for name in estimators.__all__]
    calls += [metrics.equal_error_rate, metrics.rates_at, metrics.threshold_at_far]
    calls += [metrics.min_hter, metrics.area_under_curve, metrics.det_curve]
    calls += [
        report.write_report,
        report.figures,
        service.create_app,
        Evaluation.differences,
        Evaluation.tables,
        Result.scores,
        Result.by,
        Result.minus,
        Reproduction.write,
        Exploration.write,
    ]
    calls += [facespace.Video, facespace.Challenge, facespace.Webhook]
    for owner, names in (
        (facespace.Faces, "from_images take"),
        (facespace.Model, "embed save"),
        (Tokens, "add list revoke"),
        (History, "keep events"),
        (facespace.Gallery, "create open enroll enroll_all verify identify people"),
        (facespace.Gallery, "set_until remove_expired"),
        (
            facespace.Gallery,
            "watch spelled_like photos rename remove backup restore migrate recalibrate encrypt",
        ),
    ):
        calls += [getattr(owner, name) for name in names.split()]
    return {call.__qualname__: call for call in calls}


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    """A folder with the files that the docstrings' examples speak of."""
    folder, faces = tmp_path_factory.mktemp("office"), facespace.load_sample()
    names = {face.name: f"photos/{face.name[:-4]}.png" for face in faces[:-40]}
    own = ["ada1", "ada2", "ada3", "door"]
    names |= {face.name: f"{name}.png" for name, face in zip(own, faces[-40:], strict=False)}
    names[faces[-1].name] = "stranger.png"
    for face in faces:
        if face.name in names:
            (folder / names[face.name]).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(face.source).save(folder / names[face.name])
    model = facespace.train(folder / "photos", settings=QUICK_SETTINGS)
    model.save(folder / "office.model")
    with facespace.Gallery.create(folder / "office.gallery", model) as gallery:
        gallery.enroll("Ada", [folder / "ada1.png", folder / "ada2.png"])
    return folder


@pytest.mark.parametrize("name", public_calls())
def test_a_public_call_explains_its_parameters_and_its_example_runs(
    name, office, tmp_path, monkeypatch
):
    call = public_calls()[name]
    text = inspect.getdoc(call)
    explained = " ".join(re.findall(r"^[a-z_, ]+(?: :.*)?$", text, re.M)).replace(",", " ").split()
    assert set(inspect.signature(call).parameters) - {"self"} <= set(explained)

    monkeypatch.chdir(shutil.copytree(office, tmp_path / "office"))
    with facespace.Gallery.open("office.gallery") as gallery:
        names = {"facespace": facespace, "gallery": gallery, call.__name__: call}
        example = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
        assert example.examples
        assert not doctest.DocTestRunner().run(example).failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_preset_and_key_is_described():
    page = (ROOT / "docs" / "methods.md").read_text("utf-8")
    assert [name for name in (*PRESETS, *KEYS) if f"`{name}`" not in page] == []
