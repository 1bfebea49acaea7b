// Signing in, choosing a task, and sending it.

import { call, token } from "./api.js";
import { $ } from "./dom.js";
import * as people from "./people.js";
import * as photos from "./photos.js";
import { showEnrolled, showIdentified, showProblem, showResult, showVerified } from "./results.js";

const TASKS = {
  verify: {
    verb: "Verify",
    title: "Sign in by face",
    purpose: "Give a name, and the photo is compared with that person alone.",
    show: showVerified,
  },
  identify: {
    verb: "Identify",
    title: "Who is this?",
    purpose: "Each face in the photo is compared with everyone who is enrolled.",
    show: showIdentified,
  },
  enroll: {
    verb: "Enroll",
    title: "Add a person",
    purpose: "Three to five photos in different light work best. An existing name gets more photos.",
    show: showEnrolled,
  },
};

let task = "verify";
let role = null;
let samples = [];

async function signIn() {
  try {
    const session = await call("session");
    role = session.role;
    samples = role === "full" ? (await call("samples")).samples : [];
    photos.configure(session);
  } catch (error) {
    return error.code === "unauthorized" || signOut(error.message);
  }
  $("sign-in").hidden = true;
  $("sign-out").hidden = false;
  $("tasks").hidden = role !== "full";
  choose("verify");
}

function signOut(reason = "") {
  token.forget();
  role = null;
  samples = [];
  photos.putAway();
  people.forget();
  showResult();
  $("dialog").close();
  for (const id of ["tasks", "sign-out", "desk", "people", "samples"]) $(id).hidden = true;
  $("name").value = "";
  $("sign-in").hidden = false;
  $("sign-in-problem").textContent = reason;
  $("token").focus();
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
  if (role !== "full") return;
  const enrolled = await people.refresh();
  photos.offerSamples(samples, enrolled, (name) => {
    if (task === "verify") {
      // A stranger has to claim somebody else's name.
      $("name").value = enrolled.has(name) ? name : $("name").value || ([...enrolled][0] ?? "");
    }
    $("submit").focus();
  });
}

async function send() {
  const [sent, name, form] = [task, $("name").value, new FormData()];
  if (sent !== "identify") form.append("name", name);
  for (const photo of await photos.current()) form.append("image", photo);
  const answer = await call(`${sent}?faces=true`, form);
  if (sent !== task || !role) return;
  TASKS[sent].show(answer, name.trim());
  if (sent === "enroll") {
    $("name").value = "";
    photos.clear();
    refresh();
  }
}

function begin() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    token.set(given);
    history.replaceState(null, "", location.pathname);
  }
  if (token.get()) signIn();
  else signOut();
}

$("task").onsubmit = async (event) => {
  event.preventDefault();
  if ($("task").ariaBusy === "true") return;
  $("task").ariaBusy = "true";
  showResult();
  await send().catch(showProblem);
  $("task").ariaBusy = "false";
};
$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token.set($("token").value.trim());
  $("token").value = "";
  signIn();
};
$("sign-out").onclick = () => signOut();
for (const button of $("tasks").children) button.onclick = () => choose(button.value);
addEventListener("unauthorized", () => signOut("The service does not know this token."));
addEventListener("hashchange", begin);
begin();
