// The door: a camera and one prompt at a time. Nothing of one visitor stays for the next.

import { call, formOf } from "./api.js";
import * as camera from "./camera.js";
import { $ } from "./dom.js";
import { adviceFor, countDown, headingFor } from "./results.js";

const VERDICT_SECONDS = 5;
const IDLE_SECONDS = 20;
const ONE_LOOK = [{ text: "Look at the camera", seconds: 1 }];

let session = null;
let timer = null;

export function open(described) {
  session = described;
  $("door").hidden = false;
  $("door-camera").append($("view"));
  $("door-name").hidden = $("door-name").disabled = session.role === "kiosk";
  clear();
}

export function close() {
  if (!session) return;
  session = null;
  clearTimeout(timer);
  $("door").hidden = true;
  $("door-name").value = "";
  show("");
  $("stage").prepend($("view"));
}

function show(title, text = "", tone = "") {
  $("door-prompt").className = tone;
  $("door-title").textContent = title;
  $("door-text").replaceChildren(text);
}

/** Makes ready for the next visitor. It also brings back a camera that has stopped. */
async function clear() {
  $("door-name").value = "";
  $("door-form").hidden = true;
  try {
    if (!camera.isOn()) await camera.start();
  } catch (error) {
    return fail(error);
  }
  if (!session) return camera.stop();
  const unchecked = session.challenges ? "" : "Fill the outline. Liveness is not checked here.";
  show(session.role === "kiosk" ? "Step up, and press Start" : "Type your name", unchecked);
  $("door-form").hidden = false;
  $(session.role === "kiosk" ? "door-start" : "door-name").focus();
}

function clearIn(seconds) {
  clearTimeout(timer);
  timer = setTimeout(clear, 1000 * seconds);
}

function fail(error) {
  if (!session || error.code === "cancelled") return;
  $("door-form").hidden = true;
  $("door-name").value = "";
  const text = error.code === "slow_down" ? countDown(error.wait) : adviceFor(error, true);
  show(headingFor(error, true), text, "warn");
  clearIn(error.code === "slow_down" ? error.wait : VERDICT_SECONDS);
}

async function admit(name) {
  const challenge = session.challenges ? await call("challenge", {}) : null;
  const frames = await camera.film(challenge?.prompts ?? ONE_LOOK, show);
  show("One moment");
  const form = formOf({ name, challenge: challenge?.id }, frames);
  const answer = await call(name === null ? "identify" : "verify?typed=true", form);
  const who = name === null ? answer.name : answer.accepted && name;
  if (who) show(`Welcome, ${who}`, answer.live ? "" : "Liveness was not checked.", "good");
  else if (answer.live === false) {
    show("The moves were not seen", "Turn your head well to each side, as asked.", "bad");
  } else show("Not recognised", "Face the camera in good light, and try again.", "bad");
  clearIn(VERDICT_SECONDS);
}

$("door-form").onsubmit = (event) => {
  event.preventDefault();
  const name = session.role === "kiosk" ? null : $("door-name").value.trim();
  clearTimeout(timer);
  $("door-name").value = "";
  $("door-form").hidden = true;
  show("Look at the camera");
  admit(name).catch(fail);
};
$("door-name").oninput = () => clearIn(IDLE_SECONDS);
addEventListener("camerastopped", () => fail(camera.stopped()));
