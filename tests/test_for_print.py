"""Tables that fit a page of LaTeX, and figures that a publisher takes."""

import csv
import io
import shutil
import subprocess

import pytest
from matplotlib.backends.backend_pdf import FigureCanvasPdf, PdfPages
from synthetic import make_faces
from typesetting import compiled

import facespace
from facespace.evaluation.display import Table, TableCell
from facespace.report import figures, write_report

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
SWEPT = {"ICA": "havran-ica", "PCA": "eigenfaces"}
LABELS = {
    "λ=0.5": "havran-ica",
    '[*] \\input{x} 100% $a_b^~&# "<|>" -- Zoë ą 顔\n': "eigenfaces",
    "W" * 70: "whitened-pca",
}


@pytest.fixture(scope="module")
def faces():
    return facespace.Faces.from_images(*make_faces(14, 4))


@pytest.fixture(scope="module")
def found(faces):
    return facespace.evaluate(faces, LABELS, protocol="lausanne", by="person", degrade={"blur": 1})


@pytest.fixture(scope="module")
def out(found, tmp_path_factory):
    return write_report(found, tmp_path_factory.mktemp("print")).parent


@pytest.fixture(scope="module")
def figure(faces):
    swept = facespace.sweep(faces, SWEPT, vary={"pca": "3,6"}, protocol="first:2")
    return figures(swept)["sweep-pca"]


def article(folder, body, size=10):
    start = rf"\documentclass[{size}pt]{{article}}\begin{{document}}"
    (folder / "main.tex").write_text(f"{start}\n{body}\n\\end{{document}}\n", encoding="utf-8")
    return compiled(folder / "main.tex")


def test_every_table_is_written_in_both_forms(found, out):
    names = ["results", "differences", "controls", "by-person", "curve-blur"]
    assert list(found.tables()) == names
    for name, table in found.tables().items():
        assert (out / f"{name}.tex").read_text("utf-8") == table.to_latex()
        with (out / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        expected = [["" if v is None else str(v) for v in each.values()] for each in table.records]
        assert [list(row.values()) for row in rows] == expected != []


@needs_latex
@pytest.mark.parametrize("size", [10, 11, 12])
def test_every_table_fits_a_page_of_an_article(out, tmp_path, size):
    tables = [path.read_text("utf-8") for path in out.glob("*.tex")]
    cell = TableCell("100.00", "100.0–100.0")
    for columns in range(1, 12):
        for name in "m" * 9, "Mw " * 6, "abc de" * 9:
            header, rows = ["Method", *["Rank-1 %"] * columns], [[name, *[cell] * columns]]
            tables.append(Table("", header, rows, name="", records=[]).to_latex())
    log = article(tmp_path, "\n\n".join(tables), size)
    assert "Overfull" not in log and "Missing character" not in log


@needs_latex
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_a_label_comes_out_of_latex_as_it_went_in(tmp_path):
    label = "λ=0.5 \\input{x} 50% a&b #1 $2"
    article(tmp_path, Table("", ["Method"], [[label]], name="", records=[]).to_latex())
    done = subprocess.run(
        ["pdftotext", tmp_path / "main.pdf", "-"], capture_output=True, check=True
    )
    assert label in done.stdout.decode()


def test_three_measures_of_differences_stay_in_one_tabular(faces):
    found = facespace.evaluate(faces, ["whitened-pca", "eigenfaces"], protocol="lausanne")
    latex = found.tables()["differences"].to_latex()
    assert latex.count(r"\begin{tabular}") == 1 and "HTER, Holm p" in latex


def test_no_way_of_saving_a_figure_gives_a_type_3_font(figure):
    plain, pages, canvas, postscript = (io.BytesIO() for _ in range(4))
    figure.savefig(plain, format="pdf", bbox_inches="tight")
    with PdfPages(pages) as book:
        book.savefig(figure)
    figure.savefig(postscript, format="eps")
    FigureCanvasPdf(figure).print_pdf(canvas)
    assert b"/FontFile2" in plain.getvalue() and b"/FontType 42" in postscript.getvalue()
    assert not any(b"/Type3" in file.getvalue() for file in (plain, pages, canvas))


def test_one_figure_has_every_method_and_control_of_a_sweep(faces, figure):
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels == ["ICA", "PCA", "ICA without ICA"]
    for place, size in enumerate([3, 6]):
        fresh = facespace.evaluate(faces, SWEPT, protocol="first:2", settings={"pca": size})
        drawn = [line.get_ydata()[place] for line in figure.axes[0].lines]
        assert drawn == pytest.approx([100 * fresh[label].eer for label in labels])
