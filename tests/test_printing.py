"""Reports on paper, and the explorer's slider, in real Chromium."""

import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from synthetic import make_faces

import facespace
from facespace.report import write_report

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
# An A4 page's width inside the usual margins, in CSS pixels.
PAPER = {"width": 718, "height": 1040}
CUT_CELLS = """cells => cells.filter(cell =>
    !cell.checkVisibility() || cell.scrollWidth > cell.clientWidth + 1 ||
    cell.getBoundingClientRect().right > cell.closest(".scroll").getBoundingClientRect().right + 1
).map(cell => cell.textContent)"""


@pytest.fixture(scope="module")
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser.new_page(viewport=PAPER)


@pytest.fixture(scope="module")
def faces():
    return facespace.Faces.from_images(*make_faces(12, 5))


def written(kind, faces, out):
    if kind in ("havran", "liu-wechsler"):
        return facespace.reproduce(kind, faces[:25]).write(out)
    if kind == "sweep":
        return write_report(facespace.sweep(faces, "havran-ica", vary={"pca": "4:5"}), out)
    if kind == "pairs":
        folder = out / "faces"
        for person in ("Ann", "Bob"):
            (folder / person).mkdir(parents=True)
        for place, face in enumerate(faces[3:7]):
            person = "Ann" if place < 2 else "Bob"
            Image.fromarray(face.source).save(folder / person / f"{person}_000{place % 2 + 1}.png")
        (out / "pairs.txt").write_text("1\nAnn 1 2\nAnn 1 Bob 2\n")
        found = facespace.evaluate(
            folder, "eigenfaces", protocol=out / "pairs.txt", settings={"pca": "none"}
        )
        return write_report(found, out)
    return write_report(facespace.evaluate(faces, "liu-ica", by="person"), out)


@pytest.mark.parametrize("kind", ["evaluate", "sweep", "pairs", "havran", "liu-wechsler"])
def test_every_column_is_on_the_paper(kind, page, faces, tmp_path):
    page.emulate_media(media="print")
    page.goto(written(kind, faces, tmp_path).as_uri())
    cells = page.locator("th, td")
    assert cells.count() > 10 and cells.evaluate_all(CUT_CELLS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PAPER["width"]


def test_the_slider_shows_one_reconstruction_at_a_time(page, faces, tmp_path):
    page.emulate_media(media="screen")
    page.goto(facespace.explore(faces[:12], "eigenfaces").write(tmp_path).as_uri())
    page.get_by_label("Number of components").fill("2")
    assert page.locator("#frames h3:visible").all_inner_texts() == ["2 of 11"]
    page.goto("about:blank")
    page.go_back()
    expect(page.get_by_label("Number of components")).to_have_value("2")
    expect(page.locator("#frames h3:visible")).to_have_text(["2 of 11"])
    page.emulate_media(media="print")
    assert page.locator("#frames h3:visible").count() == 7


def test_letter_paper_gets_no_phones_layout_and_a_lone_page_gives_its_figures(
    page, faces, tmp_path
):
    written("evaluate", faces, tmp_path / "out")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 624, "height": 864})  # Letter, inside margins of an inch
    page.goto(Path(shutil.copy(tmp_path / "out/report.html", tmp_path)).as_uri())
    left, right = (page.locator("figure").nth(place).bounding_box() for place in (0, 1))
    page.set_viewport_size(PAPER)
    assert left["y"] == right["y"]
    page.emulate_media(media="screen")
    with page.expect_download() as download:
        page.locator("a[download='det.pdf']").click()
    assert download.value.path().read_bytes() == (tmp_path / "out/figures/det.pdf").read_bytes()
