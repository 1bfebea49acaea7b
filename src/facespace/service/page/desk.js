// The owner's view: choosing a task, and sending it.

import { call, formOf } from "./api.js";
import * as camera from "./camera.js";
import { $, make } from "./dom.js";
import * as people from "./people.js";
import * as photos from "./photos.js";
import { enrolled, failed, identified, question, showResult, verified, working } from "./results.js";

const TASKS = {
  verify: {
    verb: "Verify",
    title: "Sign in by face",
    purpose: "Give a name, and the photo is compared with that person alone.",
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
      "kept. Or give three to five photos. An existing name gets more photos.",
  },
};
const ENROLMENT_PROMPTS = [
  { text: "Look at the camera", seconds: 2 },
  { text: "Turn your head a little to your left", seconds: 1.5 },
  { text: "Now a little to your right", seconds: 1.5 },
  { text: "Look at the camera, and smile", seconds: 1.5 },
];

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
  people.forget();
  showResult();
  $("notice").replaceChildren();
  $("name").value = "";
  for (const id of ["tasks", "desk", "people"]) $(id).hidden = true;
}

function choose(next) {
  task = next;
  for (const button of $("tasks").children) button.ariaCurrent = String(button.value === task);
  $("desk").hidden = task === "people";
  $("people").hidden = task !== "people";
  showResult();
  refresh();
  if (task === "people") return photos.putAway();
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
  try {
    if (byCamera) filmed ??= await camera.film(ENROLMENT_PROMPTS, photos.prompt);
    const form = formOf({ name }, filmed ?? (await photos.current()));
    parts = enrolled(await call(`enroll?faces=true&force=${force}&frames=${byCamera}`, form));
    photos.discard(files);
    if (task === "enroll" && $("name").value.trim() === name) $("name").value = "";
    refresh();
  } catch (error) {
    parts = failed(error, byCamera);
    if (error.code === "mismatch") {
      const same = () => files.length === photos.chosen().length && task === "enroll";
      const insist = () => same() && run(() => enroll(name, { force: true, filmed }));
      const text = error.message.replace(/ If the name is right.*/, "");
      parts = question("Is this the right person?", text, { "Enroll all the same": insist });
    }
  }
  if (task === "enroll") showResult(...parts);
  else if (task) tell(parts);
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
  const name = $("name").value.trim();
  if (task !== "enroll") return run(() => recognise(name));
  const alike = people.spelledLike(name);
  if (!alike) return run(() => enroll(name));
  showResult(
    ...question(`Is this ${alike}?`, `${alike} is enrolled already.`, {
      [`Add to ${alike}`]: () => run(() => enroll(($("name").value = alike))),
      [`Enroll ${name} as another person`]: () => run(() => enroll(name)),
    }),
  );
};
for (const button of $("tasks").children) button.onclick = () => choose(button.value);
