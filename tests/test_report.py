import base64
import csv
import io
import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from scipy.stats import norm
from synthetic import make_faces

import facespace
from facespace.cli.results import show_evaluation
from facespace.errors import StorageError
from facespace.evaluation.score_summary import measure_scores
from facespace.report import score_export, write_report
from facespace.report.evaluation_figures import det_points, deviates
from facespace.report.folder import holding, replace_files
from facespace.report.illustrations import basis_illustrations, basis_images, worst_errors
from facespace.report.sweep_report import size_map

NAME = "_$\\bad{$ <script>/..\x07顔"
SMALL = {"width": 24, "height": 32}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def images(self, kind):
        sources = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        return [base64.b64decode(s.partition(",")[2]) for s in sources if kind in s[:20]]


def listing(out):
    return {path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file()}


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def faces():
    images, subjects = make_faces(14, 6)
    others = make_faces(len(images), 1, seed=1)[0]  # mixed in, so that there are errors
    mixed = images // 2 + others // 2
    return facespace.Faces.from_images(mixed, [f"<b>{name}" for name in subjects])


@pytest.fixture(scope="module")
def evaluation(faces):
    odd = facespace.load_method("havran-ica").variant(name=NAME)
    return facespace.evaluate(faces, [odd, "eigenfaces"], protocol="lausanne", settings=SMALL)


@pytest.fixture(scope="module")
def out(evaluation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    page = write_report(evaluation, str(folder), command="facespace evaluate '<i>' \udcff")
    assert page == folder / "report.html"
    return folder


def test_the_page_is_whole_when_it_is_copied_alone(out):
    page = Page(out / "report.html")
    assert not {"script", "iframe", "b", "i"} & {tag for tag, _ in page.tags}
    assert not re.search(r"url\(|@import", page.text)
    for _, attributes in page.tags:
        for target in filter(None, map(attributes.get, ("src", "href"))):
            assert target.startswith(("data:", "#"))


def test_names_stay_text_in_the_page_and_the_figures(out):
    page = Page(out / "report.html")
    assert NAME in page.text and "facespace evaluate '<i>'" in page.text
    det = ElementTree.fromstring(page.images("svg")[0])
    assert NAME.replace("\x07", "?") in list(det.itertext())


def test_the_page_and_the_sheets_hold_the_rates(evaluation, out):
    text, rows = Page(out / "report.html").text, rows_of(out / "results.csv")
    results = evaluation.results + evaluation.controls
    assert [row["control"] for row in rows] == ["False", "False", "True"]
    for row, result in zip(rows, results, strict=True):
        assert float(row["hter"]) == result.hter
        assert float(row["eer_high"]) == result.intervals["eer"].high
        assert f"{100 * result.eer:.2f}" in text
    document = json.loads((out / "results.json").read_text())
    assert document["results"][1]["eer"] == evaluation["eigenfaces"].eer


def test_score_files_give_the_same_rates(evaluation, out):
    result, scores = evaluation["eigenfaces"], out / "scores"
    summary = measure_scores(scores / "2-eigenfaces-dev.txt", test=scores / "2-eigenfaces-test.txt")
    assert result.hter > 0
    assert summary["eer"] == pytest.approx(result.dev_eer)
    assert summary["hter"] == pytest.approx(result.hter)


def test_figures_are_vector_files_with_real_fonts(out):
    for name in ("det", "cmc", "differences", "scores", "spectrum"):
        content = (out / "figures" / f"{name}.pdf").read_bytes()
        assert content.startswith(b"%PDF") and b"/FontFile2" in content
        assert b"/Subtype /Image" not in content and b"/Type3" not in content


def test_faces_appear_only_on_request(evaluation, out, tmp_path):
    private = Page(out / "report.html")
    shown = Page(write_report(evaluation, tmp_path, photos=True))
    assert "Low genuine" not in private.text and not private.images("png")
    assert not list(out.rglob("*.png"))
    assert "The worst errors" in shown.text and len(shown.images("png")) == 3 + 12


def test_the_worst_error_shows_the_lowest_genuine_score(evaluation):
    scored, experiment = evaluation.results[0].per_split[0], evaluation.experiment
    row = scored.test.genuine_rows[scored.test.genuine.argmin()]
    crop = Image.fromarray(experiment.crops(scored.method)[scored.labels.split.test[row]])
    sheet = Image.open(io.BytesIO(next(worst_errors(evaluation)).png))
    expected = crop.resize((128, sheet.height), Image.Resampling.NEAREST)
    assert np.array_equal(np.asarray(sheet)[:, :128], expected)


def test_basis_images_are_the_axes_and_patterns_are_their_duals(evaluation):
    scored = evaluation.results[0].per_split[0]
    axes = scored.chain.projection.transform[:, :7].T @ scored.chain.subspace.axes
    products = axes @ basis_images(scored).T
    assert np.allclose(products / products[0, 0], np.eye(len(products)), atol=1e-3)
    plain = evaluation["eigenfaces"].per_split[0]
    assert np.allclose(basis_images(plain), plain.chain.subspace.axes[:7], atol=1e-6)


def test_learned_filters_are_shown(evaluation):
    result = evaluation.results[0]
    chain = result.per_split[0].chain
    learned = {"filters_a": np.ones((8, 7, 7)), "filters_b": np.zeros((8, 11, 11)), "x": np.ones(3)}
    chain = replace(chain, embedder=replace(chain.embedder, learned=learned))
    result = replace(result, per_split=(replace(result.per_split[0], chain=chain),))
    (picture,) = basis_illustrations(
        replace(evaluation, results=(result,), controls=()), photos=False
    )
    sheet = np.asarray(Image.open(io.BytesIO(picture.png)))
    assert (sheet[0, 0], sheet[-1, -1]) == (255, 128)


def test_det_points_are_exact_and_on_normal_deviates(evaluation):
    test = evaluation["eigenfaces"].per_split[0].test
    thresholds = np.concatenate([test.scores.ravel(), [np.inf]])
    true = {((test.impostor >= t).mean(), (test.genuine < t).mean()) for t in thresholds}
    assert set(zip(*det_points(evaluation["eigenfaces"]), strict=True)) <= true
    assert np.allclose(deviates([0.001, 0.2, 0.9]), norm.ppf([0.001, 0.2, 0.9]))


def test_a_sweep_has_its_map_and_a_rerun_leaves_nothing_stale(faces, evaluation, tmp_path):
    vary = {"pca": "4:8:2", "keep": "all", "metric": "angle,l1"}
    sweep = facespace.sweep(faces, "havran-ica", vary=vary, protocol="random:3x2", settings=SMALL)
    _, _, rates = size_map(sweep, sweep.best)
    assert rates.shape == (8, 3) and np.isfinite(rates).sum() == 4 + 6 + 8
    assert np.nanmin(rates) == sweep.best.eer
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures" / "mine.pdf").write_text("mine")
    assert "optimistic" in Page(write_report(sweep, tmp_path)).text
    assert len(rows_of(tmp_path / "cells.csv")) == len(sweep.cells)
    own = {"cells.csv", "figures/map.pdf", "figures/sweep-metric.pdf"}
    own.add("scores/1-havran-ica-split-2-test.txt")
    assert own <= listing(tmp_path)
    with pytest.raises(StorageError, match="holds a report of sweep"):
        write_report(evaluation, tmp_path)
    assert own <= listing(tmp_path)
    write_report(facespace.sweep(faces, "eigenfaces", vary={"pca": 4}, settings=SMALL), tmp_path)
    assert own & listing(tmp_path) == {"cells.csv"}
    assert (tmp_path / "figures" / "mine.pdf").read_text() == "mine"


def test_other_files_are_neither_replaced_nor_removed(tmp_path):
    out = tmp_path / "out"
    replace_files(out, {"old.csv": holding(b"old")})
    for path in (out / "results.csv", tmp_path / "outside.txt"):
        path.write_text("mine")
    with pytest.raises(StorageError, match=r"results\.csv: exists"):
        replace_files(out, {"results.csv": holding(b"ours")})
    assert (out / "old.csv").exists()
    (out / "report-files.json").write_text('["../outside.txt"]')
    replace_files(out, {"new.csv": holding(b"new")})
    assert (out / "results.csv").read_text() == (tmp_path / "outside.txt").read_text() == "mine"


def test_huge_score_files_are_sampled_and_say_so(evaluation, tmp_path, monkeypatch):
    monkeypatch.setattr(score_export, "_MOST_A_FILE", 60)
    files, notes = score_export.score_files(evaluation)
    files["scores/2-eigenfaces-test-sample.txt"](tmp_path / "sample.txt")
    labels = np.loadtxt(tmp_path / "sample.txt")[:, 0]
    assert (labels == 1).sum() == evaluation["eigenfaces"].per_split[0].test.genuine_count
    assert 0 < (labels == -1).sum() <= 60 and "sample" in notes[0]


def test_outside_features_with_ties_and_failures(faces, tmp_path):
    rows = np.ones((len(faces), 3))
    rows[5] = np.nan
    found = facespace.evaluate(faces, features={"flat": rows}, protocol="first:3")
    assert "50.00%" in Page(write_report(found, tmp_path, photos=True)).text
    assert np.isnan(np.loadtxt(tmp_path / "scores" / "1-flat-test.txt")[:, 1]).sum() == 14


def test_a_saved_model_on_pixels_has_a_report_without_its_axes(faces, tmp_path):
    others = facespace.Faces.from_images(*make_faces(16, 4, seed=2))
    model = facespace.train(others, "eigenfaces", align="none", far=0.05)
    found = facespace.evaluate(faces, model=model, protocol="first:3")
    page = Page(write_report(found, tmp_path))
    assert "Each person alone in a gallery" in page.text and not page.images("png")


def test_every_renderer_shows_the_cells_of_the_one_table(evaluation, out, capsys):
    show_evaluation(evaluation)
    console, page = capsys.readouterr().out, Page(out / "report.html").text
    for result in evaluation.results + evaluation.controls:
        for measure in "rank1", "eer", "hter", "far", "frr":
            low, high = result.intervals[measure]
            rate, ends = (
                f"{100 * getattr(result, measure):.2f}",
                f"{100 * low:.1f}–{100 * high:.1f}",
            )
            assert f"{rate} ({ends})" in console and f"{rate} ({ends})" in evaluation._repr_html_()
            # In a wide table's LaTeX, the interval is on the line under its rate.
            below = rf"& {rate} .*\n.*& \({ends.replace('–', '--')}\)"
            assert re.search(below, evaluation.to_latex())
            assert re.search(rf"{rate}\s*{ends}", page)
