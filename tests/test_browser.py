"""The page in headless Chromium, whose camera shows a generated face."""

import json
import os
import re
import shutil
from base64 import b64encode
from datetime import UTC, datetime

import numpy as np
import pytest
from heads import MOVES, head, write_video
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from serving import ADA, BOB, EVE, FULL, VERIFY, encoded, quick_model, served

from facespace import Gallery
from facespace.events import Event
from facespace.images import decode

MARKUP = "<img src=x onerror=alert(1)>"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
# A challenge may take this long, and does on a busy machine.
expect.set_options(timeout=60_000)


def write_y4m(path, faces):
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
    write_y4m(video := tmp_path_factory.mktemp("camera") / "ada.y4m", ADA[1:4])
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
    assert all(
        request.startswith((getattr(page, "own_url", url), "blob:", "data:"))
        for request in requests
    )


def press(page, label, within="body"):
    page.locator(within).get_by_role("button", name=label, exact=True).click()


def look(page, name):
    """The screen fits a wide window, a phone, and a phone on its side."""
    usual = page.viewport_size
    for width, height in (1100, 750), (320, 568), (667, 320):
        page.set_viewport_size({"width": width, "height": height})
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        if page.locator("#door").is_visible():
            assert page.evaluate("document.documentElement.scrollHeight") <= height, name
        if folder := os.environ.get("FACESPACE_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}.png")
    page.set_viewport_size(usual)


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
    expect(page.locator("#camera")).to_have_text("Stop camera")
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
    look(page, "identified")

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


def release(page, held):
    """Lets one held call go on. The page reads its files first, so the call may be yet to come."""
    for _ in range(400):
        if held:
            break
        page.wait_for_timeout(50)
    held.pop().continue_()


def test_an_answer_belongs_to_its_photo_and_no_outcome_is_lost(page, url):
    page.goto(f"{url}#token={FULL}")
    held = hold(page, "verify")
    choose(page, BOB[4])
    submit(page, "bob")
    expect(page.locator("#result")).to_contain_text("Working")
    choose(page, EVE[0])
    release(page, held)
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
    release(page, held)
    expect(page.locator("#result h3")).to_have_text(["Enrolled Bob", "Check this photo"])
    expect(page.locator("#tray img")).to_have_count(1)
    submit(page, "Eve")
    press(page, "People", "nav")
    release(page, held)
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
    look(page, "sign-in")
    page.route("**/v1/people", lambda route: route.abort())
    page.route("**/v1/session", lambda route: route.abort(), times=1)
    page.goto(f"{url}#token={FULL}")
    expect(page.locator("#unreachable")).to_be_visible()
    look(page, "unreachable")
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
    page.goto(f"{url}#token={VERIFY}")
    expect(page.locator("#door-text")).to_contain_text("cannot check liveness")
    expect(page.get_by_role("button")).to_have_count(0)
    look(page, "no-liveness")
    owner, asked = {"Authorization": f"Bearer {FULL}"}, {"name": "Till", "role": "program"}
    program = page.request.post(f"{url}v1/grant", headers=owner, data=asked).json()["token"]
    page.goto(f"{url}#token={FULL}")
    choose(page, BOB[4])
    expect(submit(page, "Bob")).to_have_text("Accepted")
    page.goto(f"{url}#token={program}")
    expect(page.locator("#door-name")).to_be_focused()
    assert "Bob" not in page.content() and "blob:" not in page.content()
    expect(page.get_by_role("button")).to_have_text(["Start"])
    page.keyboard.type(name := "Nobody " + "Featherstonehaugh-" * 10)
    page.keyboard.press("Enter")
    expect(page.locator("#door-title")).to_have_text("Not recognised")
    expect(page.locator("#door-text")).to_contain_text(f"Is “{name}” spelled as it was enrolled?")
    look(page, "not-recognised")
    refused = {"error": {"code": "slow_down", "message": ""}}
    slow = {"status": 429, "json": refused, "headers": {"Retry-After": "30"}}
    page.route("**/v1/verify*", lambda route: route.fulfill(**slow))
    page.reload()
    page.get_by_label("Your name").fill("Bob")
    page.keyboard.press("Enter")
    expect(page.locator("#door-title")).to_have_text("Please wait")
    look(page, "wait")


@pytest.fixture
def desk(page, tmp_path):
    """The page on a gallery of its own, with Bob in it. Yields that gallery."""
    tokens = {"FACESPACE_TOKEN": FULL}
    with Gallery.create(tmp_path / "g", quick_model()) as gallery:
        gallery.enroll("Bob", BOB[:3])
        with served("serve", gallery.path, **tokens) as (_, url, _):
            page.own_url = url
            page.add_init_script("delete AbortSignal.any")  # as in browsers from before 2024
            page.goto(f"{url}#token={FULL}")
            yield gallery


def roll(gallery):
    return {person.name: person.photos for person in gallery.people()}


def test_what_is_on_screen_is_enrolled_under_the_name_on_screen(page, desk, tmp_path):
    press(page, "Enroll", "nav")
    choose(page, *EVE[:2])
    expect(submit(page, "Bob")).to_have_text("Is this the right person?")
    expect(page.locator("#result button").first).to_have_text("Use another name")
    look(page, "namesake")
    press(page, "Use another name")
    page.keyboard.type("Bob B.")
    press(page, "Enroll all the same")
    expect(page.locator("#result h3").first).to_have_text("Enrolled Bob B.")
    assert roll(desk) == {"Bob": 3, "Bob B.": 2}

    choose(page, EVE[2], 0 * EVE[0], EVE[3], 0 * EVE[0] + 255)
    expect(submit(page, "Bob B.")).to_have_text("No face to check")
    marked = page.locator("#tray .odd figcaption")
    expect(marked).to_have_text(["Photo 2: refused", "Photo 4: refused"])
    look(page, "refused")
    press(page, "Start camera")
    expect(page.locator("#camera")).to_have_text("Stop camera")
    expect(page.locator("#tray figure")).to_have_count(0)
    submit(page, "   ")
    expect(page.locator("#name:invalid")).to_be_visible()
    expect(page.locator("#result")).to_be_empty()
    outcome = submit(page, "Ada")
    expect(page.locator("#prompt")).to_have_text("Look at the camera")
    look(page, "filming")
    press(page, "Stop camera")
    expect(outcome).to_have_text("Filming was stopped")

    choose(page, *ADA[:2], EVE[4], ADA[2])
    expect(submit(page)).to_have_text("Is this the right person?")
    expect(marked).to_have_text(["Photo 3: refused"])
    press(page, "Enroll all the same")
    expect(page.locator(".face.odd")).to_have_text(["Check photo 3"])
    look(page, "odd")

    (path := tmp_path / "bob.png").write_bytes(encoded(BOB[4]))
    press(page, "Verify", "nav")
    page.locator("#files").set_input_files(path)
    expect(submit(page, "Bob")).to_have_text("Accepted")
    look(page, "accepted")
    path.write_bytes(encoded(BOB[5]) + bytes(9))
    os.utime(path, (0, 0))
    expect(submit(page)).to_have_text("This file has changed")


def test_renaming_and_removing_say_what_is_true(page, desk):
    desk.enroll("Eve" + "e" * 120, EVE[:2], until="2020-01-01")
    press(page, "People", "nav")
    expect(page.locator("#roll")).to_contain_text("2 photos, expired")
    page.get_by_role("button", name="Rename Eve").click()
    page.get_by_label("New name").fill("bob")
    press(page, "Rename", "dialog")
    expect(page.locator("#dialog-problem")).to_contain_text("Bob is enrolled already")
    look(page, "rename")
    press(page, "Rename", "dialog")
    expect(page.locator("#dialog")).to_be_hidden()
    assert roll(desk) == {"Bob": 3, "bob": 2}

    press(page, "Photos of Bob")
    expect(page.locator(".photos button")).to_have_count(3)
    look(page, "people")
    desk.remove("Bob", photo=1)
    press(page, "Remove photo 3")
    expect(page.locator("#consequence")).to_have_text("Their other photos stay.")
    desk.remove("Bob", photo=2)
    press(page, "Remove", "dialog")
    expect(page.locator("#consequence")).to_have_text("It is their last, so Bob goes too.")
    assert roll(desk)["Bob"] == 1


def test_the_owner_shows_a_new_doors_link_once_and_sees_who_came(page, desk):
    press(page, "History", "nav")
    expect(page.locator("#history-about")).to_contain_text("No history is kept")
    desk.history.keep("30d")
    desk.rename("Bob", MARKUP)
    for kind, name, source, live in (
        ("arrived", None, "rtsp://admin@camera.example.org:554/Streaming/Channels/101", None),
        ("rejected", MARKUP, "Front door", False),
        ("accepted", MARKUP, "=Till", None),
    ):
        desk.history.record(Event(kind, name, datetime.now(UTC), source, live))
    press(page, "History", "nav")
    expect(page.locator("#events b")).to_have_text([MARKUP, f"Claimed to be {MARKUP}", "Unknown"])
    look(page, "history")
    with page.expect_download() as export:
        press(page, "Export as CSV")
    assert "'=Till" in export.value.path().read_text("utf-8-sig")

    desk.tokens.use(desk.tokens.add("Attendance", "program"))
    press(page, "Doors", "nav")
    page.get_by_label("The door's name").fill(MARKUP)
    press(page, "Add")
    link = page.get_by_label("The new link").input_value()
    secret = link.removeprefix(f"{page.own_url}#token=")
    expect(page.locator("#token-list b")).to_have_text([MARKUP, "Attendance"])
    assert desk.tokens.use(secret).role == "kiosk"
    look(page, "doors")
    press(page, "People", "nav")
    press(page, "Doors", "nav")
    expect(page.get_by_label("The new link")).to_have_count(0)
    press(page, f"Revoke {MARKUP}")
    look(page, "revoke")
    press(page, "Revoke", "dialog")
    expect(page.locator("#token-list b")).to_have_text(["Attendance"])
    page.goto(link)
    expect(page.locator("#sign-in-problem")).to_contain_text("may have been revoked")


# A camera in front of which somebody does as the page says, half a second later. They start out
# looking down at the button. `window.acts` may be "still", "mirrored" or "stranger".
VISITOR = """
const photos = {};
for (const [key, src] of Object.entries(%s)) photos[key] = Object.assign(new Image(), {src});
navigator.mediaDevices.getUserMedia = async () => {
  const canvas = Object.assign(document.createElement("canvas"), {width: 384, height: 288});
  let pose = "rest";
  setInterval(() => {
    const said = document.querySelector("#door-title").textContent;
    const move = said.match(/ (left|right|up|down)$/)?.[1];
    const asked = /your name|press Start/.test(said) ? "down" : move;
    const mirrored = window.acts === "mirrored" && {left: "right", right: "left"}[asked];
    setTimeout(() => (pose = mirrored || asked || "rest"), 500);
    const shown = {still: "rest", stranger: "stranger"}[window.acts] ?? pose;
    canvas.getContext("2d").drawImage(photos[shown], 0, 0);
  }, 50);
  return canvas.captureStream();
};
"""


def test_a_visitor_is_enrolled_and_gets_from_typing_a_name_to_welcome(
    browser, data, yunet, sface, tmp_path
):
    files = {move: head(data, 4, 1, (30 * t, 30 * p)) for move, (t, p) in MOVES.items()}
    files |= {"rest": head(data, 4, 1, (0, 0)), "stranger": head(data, 8, 1, (0, 0))}
    urls = {k: f"data:image/jpeg;base64,{b64encode(files[k].read_bytes()).decode()}" for k in files}
    command = "serve", tmp_path / "new", "--detector", yunet, "--network", sface
    impatient = "import facespace.video.guide as g; g._PATIENCE_SECONDS = 6"
    with served(*command, first=impatient) as (_, _, said), browser.new_context() as context:
        owner, door, kiosk = re.findall(r"http\S+#token=\S+", said)
        page = context.new_page()
        title, text = page.locator("#door-title"), page.locator("#door-text")
        page.add_init_script(VISITOR % json.dumps(urls))
        page.goto(owner)
        press(page, "Enroll", "nav")
        press(page, "Start camera")
        expect(page.locator("#camera")).to_have_text("Stop camera")
        expect(submit(page, "Ada")).to_have_text("Enrolled Ada")

        # A paused video still shows Ada, while a stranger has stepped in.
        press(page, "Verify", "nav")
        page.evaluate("video.pause(); window.acts = 'stranger'")
        page.wait_for_timeout(300)
        expect(submit(page, "Ada")).to_have_text("Rejected")
        page.evaluate("window.acts = null")
        page.wait_for_timeout(300)
        page.evaluate("video.pause(); video.play = async () => {}; null")
        expect(submit(page)).to_have_text("The camera is frozen")
        page.evaluate("delete video.play")
        frames = [decode(files["rest"]).colour] * 3
        page.locator("#files").set_input_files(write_video(tmp_path / "ada.avi", frames))
        expect(submit(page)).to_have_text("Accepted")
        press(page, "Identify", "nav")
        expect(submit(page)).to_have_text("Ada")

        page.goto(door)
        page.get_by_label("Your name").fill("ada")
        look(page, "door")
        page.wait_for_timeout(600)
        page.keyboard.press("Enter")
        expect(page.locator("#door-moves .seen")).not_to_have_count(0)
        look(page, "move")
        expect(title).to_have_text("Welcome, ada")
        look(page, "welcome")

        page.goto(kiosk)
        expect(title).to_have_text("Step up, and press Start")
        look(page, "kiosk")
        press(page, "Start")
        expect(title).to_have_text("Welcome, Ada")
        expect(title).to_have_text("Step up, and press Start")
        assert "Ada" not in page.content()
        page.evaluate("window.acts = 'mirrored'")
        press(page, "Start")
        expect(text).to_contain_text("the camera mirrors its picture")
        look(page, "mirrored")
        page.reload()
        page.evaluate("window.acts = 'still'")
        press(page, "Start")
        expect(text).to_contain_text("No move of the head was seen")
