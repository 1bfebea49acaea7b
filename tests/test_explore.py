"""The teacher's view: face space in both directions, its page, and the two examples."""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.decomposition import PCA
from synthetic import make_faces, write_faces
from typesetting import compiled

import facespace
from facespace.cli import cli
from facespace.errors import DataError, RequestError, StorageError
from facespace.estimators import FaceEmbedder
from facespace.report import write_report

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture(scope="module")
def seen():
    images, subjects = make_faces(16, 5)
    named = [f"<b>{subject}" for subject in subjects]
    return facespace.explore(facespace.Faces.from_images(images, named), "fisherfaces")


def test_every_space_rebuilds_a_face_as_scikit_learns_pca_does(seen):
    rows = seen.faces.reshape(len(seen.faces), -1).astype(float)

    def oracle(count):
        pca = PCA(count, svd_solver="full").fit(rows)
        return pca.inverse_transform(pca.transform(rows)).reshape(seen.faces.shape)

    for name in ("ICA I", "ICA II", "PCA"):
        space = seen.spaces[name]
        weights = space.transform(seen.faces)
        np.testing.assert_allclose(space.inverse_transform(weights), oracle(60), atol=0.1)
    np.testing.assert_allclose(space.inverse_transform(weights[:, :5]), oracle(5), atol=0.1)
    with pytest.raises(RequestError, match="up to 60 components"):
        space.inverse_transform(weights[0])


def test_the_map_of_a_method_is_of_people_it_never_saw(seen):
    # Fisher's discriminant has one feature fewer than it had people.
    assert seen.held_out and seen.embeddings["fisherfaces"].shape == (40, 7)


def test_the_page_says_that_it_shows_faces_and_keeps_names_as_text(seen, tmp_path):
    page = seen.write(tmp_path).read_text("utf-8")
    assert "exists to show faces" in page and "<b>" not in page and "60 of 60" in page
    assert 'src="http' not in page


def test_the_command_on_the_fewest_faces(tmp_path):
    write_faces(tmp_path / "faces", 2, 2)
    arguments = ["explore", tmp_path / "faces", "--method", "liu-ica", "--out", tmp_path / "out"]
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0 and "3 of 3" in (tmp_path / "out/report.html").read_text("utf-8")
    with pytest.raises(DataError, match="It takes 4 faces"):
        facespace.explore(facespace.load_faces(tmp_path / "faces")[:3])


def test_one_person_gets_a_page_without_a_map(tmp_path):
    seen = facespace.explore(facespace.Faces.from_images(*make_faces(1, 5)))
    page = seen.write(tmp_path).read_text("utf-8")
    assert "4 of 4" in page and "no map of people" in page and "People in two" not in page


def test_the_page_never_takes_the_place_of_an_evaluation(seen, tmp_path):
    faces = write_faces(tmp_path / "faces", 3, 3)
    write_report(facespace.evaluate(faces, "eigenfaces"), out := tmp_path / "out")
    before = {path: path.read_bytes() for path in out.rglob("*.*")}
    with pytest.raises(StorageError, match="holds a report of evaluate"):
        seen.write(out)
    done = CliRunner().invoke(cli, ["explore", "nowhere", "--out", str(out)])
    assert done.exit_code == 2 and "another folder for --out" in done.stderr
    assert {path: path.read_bytes() for path in out.rglob("*.*")} == before


def test_the_estimator_rebuilds_faces_on_pixels_alone():
    images = make_faces(4, 2)[0]
    embedder = FaceEmbedder("eigenfaces", settings={"light": "none", "unit_norm": False})
    rebuilt = embedder.inverse_transform(embedder.fit(images).transform(images))
    aligned = facespace.explore(facespace.Faces.from_images(images, range(8)), "eigenfaces").faces
    np.testing.assert_allclose(rebuilt, aligned, atol=0.1)
    gabor = FaceEmbedder("eigenfaces", settings={"features": "gabor"}).fit(images)
    with pytest.raises(RequestError, match="are no images"):
        gabor.inverse_transform(np.zeros((1, 2)))


def run_example(name, folder, monkeypatch, *arguments):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(EXAMPLES / name))


def test_the_example_for_a_paper(tmp_path, monkeypatch):
    sets = [str(write_faces(tmp_path / name, 20, 5, seed=seed)) for seed, name in enumerate("ab")]
    run_example("paper.py", tmp_path, monkeypatch, *sets)
    out = tmp_path / "paper"
    assert "Gradients &" in (out / "results.tex").read_text("utf-8")
    assert (out / "components-2.pdf").read_bytes().startswith(b"%PDF")
    if shutil.which("pdflatex"):
        log = compiled(out / "paper.tex")
        assert "(2 pages" in log and "Overfull" not in log


def test_the_lessons_numbers_bear_out_its_moral(tmp_path, monkeypatch, capsys):
    run_example("lesson.py", tmp_path, monkeypatch)
    lines = capsys.readouterr().out.splitlines()[2:5]
    few, every, images, weights = np.array([line.split()[-4:] for line in lines], float).T
    assert (few.argmin(), images.argmax(), weights.argmax(), np.ptp(every)) == (0, 1, 2, 0)
