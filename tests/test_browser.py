"""The page in headless Chromium, whose camera shows a generated face."""

import os
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from serving import ADA, BOB, FULL, VERIFY, encoded, quick_model, served

from facespace import Gallery

MARKUP = "<img src=x onerror=alert(1)>"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
expect.set_options(timeout=20_000)


def write_video(path, faces):
    """A Y4M film of each face filling the page's guide, which is 70% of the height."""
    with path.open("wb") as file:
        file.write(b"YUV4MPEG2 W640 H480 F10:1 Ip A1:1 C420jpeg\n")
        for face in faces:
            frame = Image.new("L", (640, 480), 40)
            frame.paste(Image.fromarray(face).resize((276, 336)), (182, 72))
            brightness = frame.point(lambda grey: 16 + grey * 219 // 255)
            file.write(b"FRAME\n" + brightness.tobytes() + b"\x80" * (640 * 480 // 2))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if chromium is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium on PATH")
    write_video(video := tmp_path_factory.mktemp("camera") / "ada.y4m", ADA[1:4])
    camera = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={video}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET + camera)


@pytest.fixture(scope="module")
def url(browser, tmp_path_factory):
    with Gallery.create(tmp_path_factory.mktemp("door") / "g", quick_model()) as gallery:
        gallery.enroll("Bob", BOB[:3])
    tokens = {"FACESPACE_TOKEN": FULL, "FACESPACE_VERIFY_TOKEN": VERIFY}
    with served("serve", gallery.path, **tokens) as (_, url, _):
        yield url


@pytest.fixture
def page(browser, url):
    """Fails the test on a script error, a breach of the policy or a request to elsewhere."""
    with browser.new_context(permissions=["camera"]) as context:
        page, faults, requests = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: requests.append(request.url))
        yield page
    assert not faults
    assert all(request.startswith((url, "blob:", "data:")) for request in requests)


def press(page, label, within="body"):
    page.locator(within).get_by_role("button", name=label, exact=True).click()


def submit(page, name=None):
    """Returns the answer's heading."""
    if name is not None:
        page.get_by_label("Name", exact=True).fill(name)
    page.locator("#submit").click()
    return page.locator("#result h3").first


def choose(page, *photos):
    files = [{"name": "<b>.png", "mimeType": "image/png", "buffer": encoded(p)} for p in photos]
    page.locator("#files").set_input_files(files)


def test_enroll_verify_reject_and_remove_by_camera(page, url):
    page.goto(f"{url}#token={FULL}")
    press(page, "Enroll", "nav")
    assert FULL not in page.url
    expect(page.get_by_text("trained on close crops")).to_be_visible()
    press(page, "Start camera")
    for count in 1, 2:
        press(page, "Take photo")
        expect(page.locator("#tray img")).to_have_count(count)
    expect(submit(page, MARKUP)).to_have_text(f"Enrolled {MARKUP}")

    press(page, "Verify", "nav")
    expect(submit(page, MARKUP)).to_have_text("Accepted")
    expect(page.locator("#result")).to_contain_text(re.compile(r"Score \S+Threshold \S+"))
    expect(page.get_by_alt_text("The face as the model sees it")).to_be_visible()
    expect(submit(page, "Bob")).to_have_text("Rejected")

    press(page, "Identify", "nav")
    expect(submit(page)).to_have_text(MARKUP)
    expect(page.locator(".box")).to_have_text(MARKUP)

    press(page, "People", "nav")
    press(page, f"Rename {MARKUP}")
    page.get_by_label("New name").fill("a/b")
    press(page, "Rename", "dialog")
    expect(page.locator("#roll b")).to_have_text(["a/b", "Bob"])
    press(page, "Remove a/b")
    press(page, "Remove", "dialog")
    expect(page.locator("#roll b")).to_have_text(["Bob"])

    press(page, "Verify", "nav")
    press(page, "Start camera")
    expect(page.get_by_role("button", name="Stop camera")).to_be_visible()
    expect(submit(page, "a/b")).to_have_text("Not enrolled")


def test_files_and_refusals_on_a_phone(page, url):
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(f"{url}#token={FULL}")
    expect(submit(page, "Bob")).to_have_text("No photo yet")
    choose(page, np.zeros_like(BOB[0]))
    expect(submit(page)).to_have_text("No face to check")
    expect(page.locator("#result")).to_contain_text("<b>.png: shows no face: it is blank")
    choose(page, BOB[4])
    expect(submit(page, "x" * 200)).to_have_text("Not enrolled")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    press(page, "Enroll", "nav")
    choose(page, *BOB[3:5])
    expect(submit(page, "Bob")).to_have_text("Enrolled Bob")
    expect(page.locator("#result")).to_contain_text("2 photos added, 5 in all")


def test_a_door_terminal_by_keyboard_alone(page, url):
    def enter(text):
        page.keyboard.type(text)
        page.keyboard.press("Enter")

    def tab_to(element):
        for _ in range(10):
            if page.evaluate("document.activeElement.id") == element:
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {element}")

    page.goto(url)
    enter("wrong")
    expect(page.locator("#sign-in-problem")).to_have_text("The service does not know this token.")
    enter(VERIFY)
    expect(page.locator("#desk")).to_be_visible()
    expect(page.locator("nav")).to_be_hidden()
    tab_to("camera")
    page.keyboard.press("Space")
    expect(page.locator("#camera")).to_have_text("Stop camera")
    tab_to("name")
    enter("Nobody")
    expect(page.locator("#result h3")).to_have_text("Rejected")
    expect(page.locator("#result")).not_to_contain_text("Score")
