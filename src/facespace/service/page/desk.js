// The owner's view: choosing a task, and sending it.

import { call, formOf } from "./api.js";
import * as camera from "./camera.js";
import { $, make } from "./dom.js";
import * as history from "./history.js";
import * as people from "./people.js";
import * as photos from "./photos.js";
import {
  enrolled,
  failed,
  identified,
  photosIn,
  question,
  showResult,
  verified,
  working,
} from "./results.js";
import * as tokens from "./tokens.js";

const TASKS = {
  verify: {
    verb: "Verify",
    title: "Sign in by face",
    purpose: "Give a name, to check that the photo shows that person.",
  },
  identify: {
    verb: "Identify",
    title: "Who is this?",
    purpose: "Each face in the photo is compared with everyone who is enrolled.",
  },
  enroll: {
    verb: "Enroll",
    title: "Add a person",
    purpose:
      "Start the camera and press Enroll: the page says how to move, and the best frames are " +
      "kept. Or give three to five photos, or a video. An existing name gets more photos.",
  },
};
const ENROLMENT_PROMPTS = [
  { text: "Look at the camera", seconds: 2 },
  { text: "Turn your head a little to your left", seconds: 1.5 },
  { text: "Now a little to your right", seconds: 1.5 },
  { text: "Look at the camera, and smile", seconds: 1.5 },
];
// These views are lists, and take no photo.
const LISTS = { people, tokens, history };

let task = null;
let samples = [];

export function open(session, offered) {
  samples = offered;
  photos.configure(session);
  $("tasks").hidden = false;
  choose("verify");
}

export function close() {
  task = null;
  samples = [];
  photos.putAway();
  photos.offerSamples([], new Set());
  for (const list of Object.values(LISTS)) list.forget();
  showResult();
  $("notice").replaceChildren();
  $("name").value = "";
  for (const id of ["tasks", "desk", ...Object.keys(LISTS)]) $(id).hidden = true;
}

function choose(next) {
  task = next;
  for (const button of $("tasks").children) button.ariaCurrent = String(button.value === task);
  $("desk").hidden = task in LISTS;
  for (const id of Object.keys(LISTS)) $(id).hidden = task !== id;
  showResult();
  tokens.forget();
  if (task in LISTS) {
    photos.putAway();
    return LISTS[task].refresh();
  }
  refresh();
  $("title").textContent = TASKS[task].title;
  $("purpose").textContent = TASKS[task].purpose;
  $("submit").textContent = TASKS[task].verb;
  $("name").hidden = $("name").disabled = $("name-label").hidden = task === "identify";
  // A name left over from a claim would add the next person's face to it.
  if (task === "enroll") $("name").value = "";
  photos.allowSeveral(task === "enroll");
}

async function refresh() {
  const names = await people.refresh();
  photos.offerSamples(samples, names, (name) => {
    if (task === "verify") {
      // A stranger has to claim somebody else's name.
      $("name").value = names.has(name) ? name : $("name").value || ([...names][0] ?? "");
    }
    $("submit").focus();
  });
}

/** Verifies or identifies. The answer is shown only beside the photo that it is about. */
async function recognise(name) {
  const [sent, turn, byCamera] = [task, photos.turn(), !photos.chosen().length];
  let parts;
  try {
    const form = formOf({ name: sent === "verify" ? name : null }, await photos.current());
    const answer = await call(`${sent}?faces=true${sent === "verify" ? "&typed=true" : ""}`, form);
    parts = sent === "verify" ? verified(answer) : identified(answer);
  } catch (error) {
    parts = failed(error, byCamera);
  }
  if (sent === task && turn === photos.turn()) showResult(...parts);
}

async function enroll(name, { force = false, filmed = null } = {}) {
  const files = photos.chosen();
  const byCamera = Boolean(filmed) || (!files.length && camera.isOn());
  let parts;
  $("name").readOnly = true; // the name on screen stays the one that is sent
  try {
    if (byCamera) filmed ??= await camera.film(ENROLMENT_PROMPTS, photos.prompt);
    const form = formOf({ name }, filmed ?? (await photos.current()));
    const done = await call(`enroll?faces=true&force=${force}&frames=${byCamera}`, form);
    parts = enrolled(done, done.faces.length === files.length);
    photos.discard(files);
    if (task === "enroll" && $("name").value.trim() === name) $("name").value = "";
    refresh();
  } catch (error) {
    photos.mark(files, photosIn(error.message));
    const mayInsist = error.code === "mismatch" && task === "enroll";
    parts = mayInsist ? doubt(error, name, files, filmed) : failed(error, byCamera);
  }
  $("name").readOnly = false;
  if (task === "enroll") showResult(...parts);
  else if (task) tell(parts);
}

/** Asks what to do with photos that look like a mistake. */
function doubt(error, name, files, filmed) {
  const rename = () => {
    $("name").focus();
    $("name").select();
  };
  const insist = () => {
    const now = photos.chosen();
    if (now.length !== files.length || now.some((file, place) => file !== files[place]))
      return showResult();
    if (!$("task").reportValidity()) return;
    // The doubt was about the old name. Under another, the photos are checked anew.
    if ($("name").value.trim() !== name) enrollAsTyped({ filmed });
    else run(() => enroll(name, { force: true, filmed }));
  };
  // By now somebody else may be at the camera, so the one who was filmed is shown.
  const picture =
    filmed && make("img", { className: "filmed", src: URL.createObjectURL(filmed.at(-1)) });
  if (picture)
    Object.assign(picture, {
      alt: "The person who was filmed",
      onload: () => URL.revokeObjectURL(picture.src),
    });
  const text = error.message
    .replace(/ If the name is right.*/, "")
    .replace(/^Frame \d+/, "The film");
  const advice = "Somebody else of the same name needs a name of their own.";
  const choices = { "Use another name": rename, "Enroll all the same": insist };
  return question("Is this the right person?", `${text} ${advice}`, choices, picture);
}

/** Enrolls under the name on screen, after asking if it is nearly somebody else's. */
function enrollAsTyped(options) {
  const name = $("name").value.trim();
  const alike = people.spelledLike(name);
  if (!alike) return run(() => enroll(name, options));
  const under = (chosen) => () => {
    if ($("name").value.trim() !== name)
      return $("task").reportValidity() && enrollAsTyped(options);
    $("name").value = chosen;
    run(() => enroll(chosen, options));
  };
  const choices = {
    [`Add to ${alike}`]: under(alike),
    [`Enroll ${name} as another person`]: under(name),
  };
  showResult(...question(`Is this ${alike}?`, `${alike} is enrolled already.`, choices));
}

/** Shows an outcome above whatever the user has gone on to. */
function tell(parts) {
  const onclick = () => $("notice").replaceChildren();
  $("notice").replaceChildren(...parts, make("button", { type: "button", onclick }, "Dismiss"));
}

async function run(job) {
  if ($("task").ariaBusy === "true") return;
  $("task").ariaBusy = "true";
  showResult(working());
  await job();
  $("task").ariaBusy = "false";
}

$("task").onsubmit = (event) => {
  event.preventDefault();
  if (task === "enroll") enrollAsTyped();
  else run(() => recognise($("name").value.trim()));
};
for (const button of $("tasks").children) button.onclick = () => choose(button.value);
