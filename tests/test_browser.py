"""The page in headless Chromium, whose camera shows a generated face."""

import json
import os
import re
import shutil
from base64 import b64encode

import numpy as np
import pytest
from heads import MOVES, head
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from serving import ADA, BOB, EVE, FULL, VERIFY, encoded, quick_model, served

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


def test_on_a_small_phone_the_face_and_the_verdict_are_both_in_sight(page, url):
    page.set_viewport_size({"width": 320, "height": 568})
    page.goto(f"{url}#token={FULL}")
    press(page, "Start camera")
    expect(page.locator("#camera")).to_have_text("Stop camera")
    expect(verdict := submit(page, "Bob")).to_have_text("Rejected")
    camera, words = page.locator("#source").bounding_box(), verdict.bounding_box()
    assert camera["y"] >= 0
    assert camera["y"] + camera["height"] <= words["y"] <= 568 - words["height"]


def hold(page, path):
    """Keeps the page's calls to this path waiting. Returns the list that they are put on."""
    held = []
    page.route(f"**/v1/{path}*", lambda route: held.append(route))
    return held


def test_an_answer_belongs_to_its_photo_and_no_outcome_is_lost(page, url):
    page.goto(f"{url}#token={FULL}")
    held = hold(page, "verify")
    choose(page, BOB[4])
    submit(page, "bob")
    expect(page.locator("#result")).to_contain_text("Working")
    choose(page, EVE[0])
    held.pop().continue_()
    expect(page.locator("#task")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#result")).to_be_empty()
    page.unroute_all()
    choose(page, BOB[4])
    expect(submit(page)).to_have_text("Accepted")
    expect(page.locator("#result")).to_contain_text("This is Bob.")

    press(page, "Enroll", "nav")
    choose(page, EVE[0])
    expect(submit(page, "BOB")).to_have_text("Is this Bob?")
    press(page, "Add to Bob")
    expect(page.locator("#result h3")).to_have_text("Is this the right person?")
    held = hold(page, "enroll")
    press(page, "Enroll all the same")
    choose(page, EVE[1])
    expect(page.locator("#tray img")).to_have_count(2)
    held.pop().continue_()
    expect(page.locator("#result h3")).to_have_text(["Enrolled Bob", "Check this photo"])
    expect(page.locator("#tray img")).to_have_count(1)
    submit(page, "Eve")
    press(page, "People", "nav")
    held.pop().continue_()
    expect(page.locator("#notice")).to_contain_text("also matches 'Bob'")

    press(page, "Photos of Bob")
    page.locator(".photos button").last.click()
    press(page, "Remove", "dialog")
    expect(page.locator("#dialog")).to_be_hidden()
    press(page, "Identify", "nav")
    choose(page, EVE[0])
    expect(submit(page)).to_have_text("Unknown")


def test_failures_are_told_truly(page, url):
    page.goto(url)
    for token, words in (f"“{FULL}”", "without quotes"), ("wrong", "does not know this token"):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("#sign-in-problem")).to_contain_text(words)
    page.route("**/v1/people", lambda route: route.abort())
    page.route("**/v1/session", lambda route: route.abort(), times=1)
    page.goto(f"{url}#token={FULL}")
    press(page, "Try again")
    press(page, "People", "nav")
    expect(page.locator("#people")).to_contain_text("The list could not be loaded")
    expect(page.locator("#people")).not_to_contain_text("Nobody")

    press(page, "Verify", "nav")
    page.locator("#files").set_input_files({"name": "a.pdf", "mimeType": "", "buffer": b"%PDF-1.4"})
    submit(page, "Bob")
    expect(page.locator("#result")).to_contain_text("Choose a photo, such as a JPEG")
    refused = {"error": {"code": "slow_down", "message": ""}}
    slow = {"status": 429, "json": refused, "headers": {"Retry-After": "2"}}
    page.route("**/v1/verify*", lambda route: route.fulfill(**slow))
    submit(page)
    for words in "Try again in 2 s", "Try again now":
        expect(page.locator("#result")).to_contain_text(words)
    press(page, "Start camera")
    expect(page.locator("#camera")).to_have_text("Stop camera")
    page.evaluate("video.srcObject.getTracks()[0].dispatchEvent(new Event('ended'))")
    expect(page.locator("#result h3")).to_have_text("The camera stopped")


def test_a_door_by_keyboard_alone_keeps_nothing_of_the_owner(page, url):
    page.goto(f"{url}#token={FULL}")
    choose(page, BOB[4])
    expect(submit(page, "Bob")).to_have_text("Accepted")
    page.goto(f"{url}#token={VERIFY}")
    expect(page.locator("#door-name")).to_be_focused()
    assert "Bob" not in page.content() and "blob:" not in page.content()
    expect(page.get_by_role("button")).to_have_text(["Start"])
    page.keyboard.type("Nobody")
    page.keyboard.press("Enter")
    expect(page.locator("#door-title")).to_have_text("Not recognised")


# A camera in front of which somebody does as the page says, unless `still` is set.
OBEDIENT_CAMERA = """
const photos = Object.entries(%s).map(([words, src]) => [words, Object.assign(new Image(), {src})]);
navigator.mediaDevices.getUserMedia = async () => {
  const canvas = Object.assign(document.createElement("canvas"), {width: 384, height: 288});
  setInterval(() => {
    const said = window.still ? "" : document.querySelector("#door-title").textContent;
    canvas.getContext("2d").drawImage(photos.find(([words]) => said.includes(words))[1], 0, 0);
  }, 30);
  return canvas.captureStream();
};
"""


def obey(page, data):
    poses = {f" {move}": (30 * tilt, 30 * pan) for move, (tilt, pan) in MOVES.items()} | {
        "": (0, 0)
    }
    files = {words: head(data, 4, 1, pose).read_bytes() for words, pose in poses.items()}
    urls = {words: f"data:image/jpeg;base64,{b64encode(files[words]).decode()}" for words in files}
    page.add_init_script(OBEDIENT_CAMERA % json.dumps(urls))

    def hurried(route):
        challenge = route.fetch().json()
        prompts = [prompt | {"seconds": 0.6} for prompt in challenge["prompts"]]
        route.fulfill(json=challenge | {"prompts": prompts})

    page.route("**/v1/challenge", hurried)


def test_a_kiosk_lets_a_head_in_keeps_a_photo_out_and_is_cleared(
    browser, data, yunet, sface, tmp_path
):
    command = "serve", tmp_path / "new", "--detector", yunet, "--network", sface
    with served(*command) as (_, _, said), browser.new_context() as context:
        owner, _, kiosk = re.findall(r"http\S+#token=\S+", said)
        obey(page := context.new_page(), data)
        page.goto(owner)
        press(page, "Enroll", "nav")
        press(page, "Start camera")
        expect(page.locator("#camera")).to_have_text("Stop camera")
        outcome = submit(page, "Ada")
        expect(page.locator("#prompt")).to_have_text("Look at the camera")
        expect(outcome).to_have_text("Enrolled Ada")

        page.goto(kiosk)
        press(page, "Start")
        expect(page.locator("#door-title")).to_have_text("Welcome, Ada")
        expect(page.locator("#door-title")).to_have_text("Step up, and press Start")
        assert "Ada" not in page.content()
        page.evaluate("window.still = true")
        press(page, "Start")
        expect(page.locator("#door-title")).to_have_text("The moves were not seen")
