"""Several data sets in one call, folds by person, and scikit-learn's splitters."""

import json

import numpy as np
import pytest
from serving import answer, run
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from synthetic import make_faces, write_faces

import facespace
from facespace.datasets import load_protocol
from facespace.errors import RequestError
from facespace.metrics import holm

METHODS = {"PCA": "eigenfaces", "White": "whitened-pca"}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("sets")
    return [write_faces(root / name, 8, 4, seed=seed) for seed, name in enumerate(["one", "two"])]


@pytest.fixture(scope="module")
def faces():
    images, names = make_faces(9, 4)
    others = make_faces(len(images), 1, seed=1)[0]  # mixed in, so that there are errors
    return facespace.Faces.from_images(images // 2 + others // 2, names)


def test_each_set_gives_what_it_gives_alone_and_all_share_one_table(folders):
    protocols = {"one": "first:2", "two": "lausanne"}
    found = facespace.evaluate(folders, METHODS, protocol=protocols)
    alone = facespace.evaluate(folders[1], METHODS, protocol="lausanne")
    assert found["two"].to_dict() == alone.to_dict()
    table = found.table()
    assert table.header[1:] == ["one: Rank-1 %", "one: EER %", "two: Rank-1 %", "two: HTER %"]
    assert table.rows[1][-1] == alone["White"].cell("hter")
    gaps = found.differences("eer")
    assert gaps["data"] == ["one", "two"] and gaps["p_holm"] == holm(gaps["p"])


def test_a_mistake_names_its_set(folders):
    with pytest.raises(RequestError, match="b: first:9 leaves nothing"):
        facespace.evaluate({"a": folders[0], "b": folders[1]}, METHODS, protocol={"b": "first:9"})
    with pytest.raises(RequestError, match="names no data set 'tow'"):
        facespace.evaluate(folders, METHODS, protocol={"tow": "first:2"})
    with pytest.raises(RequestError, match="Give one folder"):
        facespace.sweep(folders, vary={"pca": 3})


def test_the_command_writes_one_report_for_several_sets(folders, tmp_path):
    request = "evaluate", f"A={folders[0]}", folders[1], "--method", "λ=0.5=eigenfaces"
    printed = run(*request, "--protocol", "first:2", "--protocol", "folds:2", "--out", tmp_path)
    assert "A: EER %" in printed.stdout and "λ=0.5" in printed.stdout
    document = json.loads((tmp_path / "results.json").read_text("utf-8"))["data_sets"]
    assert [each["protocol"]["name"] for each in document.values()] == ["first:2", "folds:2,1"]
    assert (tmp_path / "2-two/figures/det.pdf").exists() and (tmp_path / "results.tex").exists()
    assert answer("evaluate", folders[0], "--method", "eigenfaces", "--out", tmp_path)["results"]
    assert not list(tmp_path.glob("2-two/**/*.*"))


@pytest.mark.parametrize("protocol", ["folds:3", GroupKFold(3)], ids=["ours", "scikit-learn's"])
def test_folds_test_each_person_once_and_never_train_on_them(faces, protocol):
    subjects, tested = np.array(faces.subjects), []
    for split in load_protocol(faces, protocol).splits:
        assert set(subjects[split.train]) == set(subjects) - set(subjects[split.test])
        assert list(subjects[split.enroll]) == sorted(set(subjects[split.test]))
        assert len(split.test) == 3 * len(split.enroll)
        tested += list(subjects[split.enroll])
    assert sorted(tested) == list(faces.people)


def test_a_splitter_gives_the_accuracy_that_scikit_learn_does(faces):
    rows = np.stack([face.source.ravel()[::20] for face in faces]).astype(float)
    splitter = StratifiedKFold(2, shuffle=True, random_state=0)
    nearest = KNeighborsClassifier(1, metric="cosine")
    expected = cross_val_score(nearest, rows, faces.subjects, cv=splitter).mean()
    for protocol in splitter, list(splitter.split(rows, faces.subjects)):
        found = facespace.evaluate(faces, features={"rows": rows}, protocol=protocol)
        assert found["rows"].rank1 == pytest.approx(expected) and expected < 1


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        ("folds:5", "These data have 9"),
        (StratifiedKFold(9), "StratifiedKFold cannot split"),
        (LeaveOneGroupOut(), "one person alone"),
        ([([0], [99])], "indices from 0 to 35"),
        (5, "cannot split"),
    ],
)
def test_splits_that_cannot_work_get_a_message(faces, protocol, message):
    with pytest.raises(RequestError, match=message):
        load_protocol(faces, protocol)
