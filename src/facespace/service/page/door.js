// The door: a camera and one prompt at a time. Nothing of one visitor stays for the next.

import { call, formOf } from "./api.js";
import * as camera from "./camera.js";
import { $, make } from "./dom.js";
import { adviceFor, countDown, headingFor } from "./results.js";

const VERDICT_SECONDS = 5;
const ADVICE_SECONDS = 7;
const IDLE_SECONDS = 20;
const NO_LIVENESS =
  "The gallery's model cannot check liveness. Its owner can move it to the ready model.";
const ONE_LOOK = [{ text: "Look at the camera", seconds: 1 }];

let session = null;
let timer = null;

export function open(described) {
  session = described;
  $("door").hidden = false;
  if (!session.challenges && session.role !== "program") {
    $("door-form").hidden = true;
    return show("This door cannot open", NO_LIVENESS, "warn");
  }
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
  $("door-title").classList.toggle("long", title.length > 40);
  $("door-text").replaceChildren(text);
  $("door-text").classList.toggle("long", $("door-text").textContent.length > 150);
  $("door-camera").dataset.step = "";
  $("door-moves").replaceChildren();
}

/** Shows the prompt, an arrow on the picture, and a mark for each of `count` moves. */
function showProgress({ prompt, hint, step, moves }, count) {
  // Text that is set again would be read out again.
  if ($("door-title").textContent !== prompt) $("door-title").textContent = prompt;
  if ($("door-text").textContent !== hint) $("door-text").textContent = hint;
  $("door-camera").dataset.step = step ?? "";
  const mark = (_, place) => make("i", { className: place < moves ? "seen" : "" });
  $("door-moves").replaceChildren(...Array.from({ length: count }, mark));
  $("door-moves").ariaLabel = `${moves} of ${count} moves seen`;
}

/** Makes ready for the next visitor. It also brings back a camera that has stopped. */
async function clear() {
  $("door-name").value = "";
  $("door-form").hidden = true;
  try {
    if (!camera.isOn()) await camera.start();
    else
      $("video")
        .play()
        .catch(() => {});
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
  if (error.code === "camera_frozen") camera.stop(); // it is opened anew for the next visitor
  $("door-form").hidden = true;
  $("door-name").value = "";
  const text = error.code === "slow_down" ? countDown(error.wait) : adviceFor(error, true);
  show(headingFor(error, true), text, "warn");
  clearIn(error.code === "slow_down" ? error.wait : VERDICT_SECONDS);
}

/** Sends frame after frame, and shows what the service answers, until the challenge is over. */
async function guided(name) {
  let { id, steps } = await call("challenge", { name });
  let kept = new Map();
  for (let number = 0; ; number++) {
    const frame = await camera.frame(number + 1);
    const [rest] = kept.values();
    const progress = await call("progress", formOf({ challenge: id, rest }, [frame]));
    kept.set(number, frame);
    kept = new Map(progress.keep.map((key) => [key, kept.get(key)]));
    id = progress.id;
    showProgress(progress, steps.length);
    if (progress.is_over) return { id, frames: [...kept.values()], failure: progress.failure };
  }
}

async function admit(name) {
  const { id, frames, failure } = session.challenges
    ? await guided(name)
    : { frames: await camera.film(ONE_LOOK, show) };
  if (failure) {
    show("Please try again", failure[0].toUpperCase() + failure.slice(1), "bad");
    return clearIn(ADVICE_SECONDS);
  }
  $("door-title").textContent = "One moment";
  const form = formOf({ name, challenge: id }, frames);
  const answer = await call(name === null ? "identify" : "verify?typed=true", form);
  const who = name === null ? answer.name : answer.accepted && name;
  if (who) {
    show(`Welcome, ${who}`, answer.live ? "" : "Liveness was not checked.", "good");
  } else if (answer.live === false) {
    const advice =
      "The moves were seen, but not one live face throughout. Turn well to each side, in good light.";
    show("Please try again", advice, "bad");
  } else {
    // The service does not say whether the name or the face was wrong.
    const spelling = name === null ? "" : `Is “${name}” spelled as it was enrolled? `;
    show("Not recognised", `${spelling}Face the camera in good light, and try again.`, "bad");
  }
  clearIn(who ? VERDICT_SECONDS : ADVICE_SECONDS);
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
