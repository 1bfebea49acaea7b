"""Getting beneath the tables: claims, groups, curves, own extractors, and what a report shows."""

import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from synthetic import make_faces, write_faces

import facespace
from facespace import Faces
from facespace.cli import cli
from facespace.errors import DataError, RequestError
from facespace.images.degrade import KINDS
from facespace.report import figures, write_report
from facespace.report.illustrations import basis_illustrations
from facespace.report.summary import summary


def run(*arguments, status=0):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_faces(tmp_path_factory.mktemp("bench") / "faces", 16, 6)


@pytest.fixture(scope="module")
def frame(folder):
    rows = [(str(face.source), face.subject) for face in facespace.load_faces(folder)]
    frame = pd.DataFrame(rows, columns=["path", "subject"])
    return frame.assign(side=np.where(frame.subject < "p008", "=left", "right"), score="theirs")


@pytest.fixture(scope="module")
def found(frame):
    faces = facespace.load_faces(frame)
    return facespace.evaluate(
        faces, "eigenfaces", protocol="lausanne", settings={"pca": 4}, by="side"
    )


def test_the_table_of_claims_gives_the_results_own_rates_and_each_groups(found):
    result = found.results[0]
    table = pd.DataFrame(result.scores())
    assert set(table["probe score"]) == {"theirs"} and set(table.role) == {"dev", "test"}
    assert (table.genuine == (table.person == table.claimed)).all()
    test = table[table.role == "test"].assign(accepted=lambda t: t.score >= result.threshold)
    assert test[~test.genuine].accepted.mean() == pytest.approx(result.far)
    assert 1 - test[test.genuine].accepted.mean() == pytest.approx(result.frr)
    groups = found.groups["eigenfaces"]
    assert [group.group for group in groups] == ["=left", "right"]
    for group in groups:
        own = test[test.side == group.group]
        assert group.far == pytest.approx(own[~own.genuine].accepted.mean())
        assert group.frr == pytest.approx(1 - own[own.genuine].accepted.mean())
        assert group.intervals["frr"].low <= group.frr <= group.intervals["frr"].high
    with pytest.raises(RequestError, match="Did you mean side"):
        result.by("sides")


def test_a_report_carries_the_columns_and_a_table_for_a_paper(found, tmp_path):
    page = write_report(found, tmp_path).read_text()
    table = pd.read_csv(tmp_path / "scores/1-eigenfaces.csv")
    assert set(table.side) == {"'=left", "right"} and "By side" in page
    np.testing.assert_allclose(table.score, found.results[0].scores()["score"], rtol=1e-6)
    odd = replace(found, results=(replace(found.results[0], method="[a]_<b>&"),))
    assert r"{}[a]\_\textless{}b\textgreater{}\&" in odd.to_latex()
    assert "&lt;b&gt;" in odd._repr_html_() and (tmp_path / "results.tex").exists()


def test_data_frames_and_masks(frame):
    with pytest.raises(DataError, match="The data frame, line 2: there is no file"):
        facespace.load_faces(frame.assign(path="none.png"))
    eyes = pd.DataFrame([[10, 20, 30, 20], [np.nan] * 4], columns=list("abcd"))
    faces = Faces.from_images(frame.path[:2], frame.subject[:2], eyes=eyes)
    assert [face.eyes for face in faces] == [(10, 20, 30, 20), None]
    assert [face.eyes for face in faces.take(np.array([False, True]))] == [None]


def test_every_degrading_starts_from_the_clean_result_and_makes_it_worse(folder):
    levels = {"blur": "0,6", "noise": "0,200", "resolution": "5,100", "occlusion": "0,80"}
    levels |= {"jpeg": "1,100", "eyes": "0,30"}
    assert levels.keys() == KINDS.keys()
    found = facespace.evaluate(folder, "eigenfaces", protocol="random:3x2", degrade=levels)
    clean = found.results[0]
    assert np.mean([split.eer for split in clean.splits()]) == pytest.approx(clean.eer)
    for curve in found.curves:
        good, bad = curve.results[:: -1 if curve.kind in ("resolution", "jpeg") else 1]
        assert good.eer == pytest.approx(clean.eer, abs=0.005) and bad.eer > clean.eer, curve.kind
        assert bad.failed == 0 and np.isfinite(bad.scores()["score"]).all()
    drawn = figures(replace(found, curves=found.curves[:1]))["blur-eer"].axes[0].lines[0]
    assert list(drawn.get_ydata()) == [100 * point.eer for point in found.curves[0].results]


def test_a_learning_curve_ends_at_the_full_result_and_equals_a_smaller_run(folder):
    learn = {"photos": "1,3", "people": [4, 16]}
    found = facespace.evaluate(folder, "eigenfaces", protocol="first:3", learn=learn)
    photos, people = found.curves
    assert photos.results[1].eer == people.results[1].eer == found.results[0].eer
    assert len(people.results[0].per_split[0].labels.split.train) == 12
    fewer = facespace.load_faces(folder).take(np.isin(np.arange(96) % 6, [0, 3, 4, 5]))
    alone = facespace.evaluate(fewer, "eigenfaces", protocol="first:1").results[0]
    assert photos.results[0].eer == alone.eer
    assert "more than the 16" in run(
        "evaluate", folder, "--learn", "people=99", "--protocol", "first:3", status=2
    )


def test_an_own_extractor_is_a_method_like_any_other(folder):
    def pixels(face):
        return face

    chain = {"light": "equalize", "unit_norm": True, "metric": "euclidean", "pca": 10}
    methods = [facespace.load_method(m, chain) for m in ("eigenfaces", pixels)]
    methods.append(facespace.load_method(pixels, chain | {"pca": "none"}))
    pca = make_pipeline(PCA(10, svd_solver="full"))
    found = facespace.evaluate(folder, [*methods, pca], protocol="first:3")
    ours, own, _, theirs = (result.scores()["score"] for result in found.results)
    np.testing.assert_allclose(own, ours, atol=1e-5)
    plain = {"light": "none", "unit_norm": False, "metric": "angle", "pca": 10}
    oracle = facespace.evaluate(folder, "eigenfaces", protocol="first:3", settings=plain)
    np.testing.assert_allclose(theirs, oracle.results[0].scores()["score"], atol=1e-2)
    assert not hasattr(pca[0], "components_")
    with pytest.raises(RequestError, match="holds no code"):
        facespace.train(folder, pixels)
    with pytest.raises(RequestError, match="same number of finite values"):
        facespace.evaluate(folder, lambda face: face[face > 128], protocol="first:3")


def test_no_picture_of_a_report_is_a_face_unless_photos_are_asked_for(folder, tmp_path):
    lopsided = facespace.load_faces(folder).take([*range(6), *range(6, 36, 6), 7, 13])
    found = facespace.evaluate(lopsided, ["eigenfaces", "bartlett-1"], protocol="holdout")
    assert not list(basis_illustrations(found, photos=False))
    assert len(list(basis_illustrations(found, photos=True))) == 3


def test_the_headline_names_every_open_rival_and_any_better_control(folder):
    methods = [facespace.load_method("eigenfaces", {"seed": seed}) for seed in range(3)]
    found = facespace.evaluate(folder, methods, protocol="lausanne")
    headline = summary(found)
    assert "half total error rate" in headline and "eigenfaces (2) and eigenfaces (3)" in headline
    assert "control" not in headline
    perfect = replace(found.results[0], method="plain", hter=found.results[0].hter - 0.01)
    beaten = summary(replace(found, controls=(perfect,)))
    assert beaten.startswith("eigenfaces") and "The control plain errs less" in beaten


def test_a_sweep_gives_the_command_of_its_best_cell(folder):
    sweep = facespace.sweep(folder, "havran-ica", vary={"pca": "4:6"}, protocol="lausanne", seed=3)
    printed = run(*shlex.split(sweep.commands["havran-ica"])[1:], "--json")
    assert f'"eer": {sweep.evaluation.results[0].eer}' in printed


def test_a_report_among_the_photos_is_no_face(tmp_path):
    folder = write_faces(tmp_path, 6, 3)
    write_report(facespace.evaluate(folder, "eigenfaces", protocol="first:2"), folder / "report")
    assert len(facespace.load_faces(folder)) == 18


def test_what_cannot_work_is_said_at_once_and_nothing_is_overwritten(folder, tmp_path):
    (scores := tmp_path / "s.txt").write_text("1 3\n1 4\n1 nan\n1 nan\n-1 2\n-1 0\n")
    assert "cannot test it too" in run("metrics", scores, "--test", scores, status=2)
    assert "cannot be a folder" in run("evaluate", "nothing", "--out", scores / "r", status=2)
    assert "--force" in run("inspect", folder, "--sheet", scores, status=2)
    printed = run("metrics", scores)
    assert "FNMR" in printed and "EER 0.00%" in printed and "the EER is 50.00%" in printed


def test_grey_ferets_own_eye_files_are_read(tmp_path):
    for number, image in enumerate(make_faces(2, 1)[0], 1):
        Image.fromarray(image).save(path := tmp_path / f"0000{number}fa010_930831.png")
        path.with_suffix(".gnd").write_text(
            "id=1\nleft_eye_coords= 30 20\nright_eye_coords= 12 21\n"
        )
    assert facespace.load_faces(tmp_path)[0].eyes == (12, 21, 30, 20)


def test_infomax_stays_finite_where_there_is_nothing_to_find():
    from facespace.estimators import ICA

    mixtures = np.random.default_rng(0).normal(size=(2000, 20))
    with pytest.warns(UserWarning, match="did not converge"):
        assert np.abs(ICA(20, solver="infomax").fit_transform(mixtures)).max() < 10
