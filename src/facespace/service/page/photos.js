// The photos that the next call will send: from the camera, from files or from the samples.

import { problem } from "./api.js";
import * as camera from "./camera.js";
import { $, counted, make } from "./dom.js";
import { failed, showResult } from "./results.js";

let files = [];
let several = false;
const refused = new WeakSet();
let changes = 0;

export const chosen = () => files;
/** A number that changes whenever the photos do. */
export const turn = () => changes;
export const discard = (sent) => set(files.filter((file) => !sent.includes(file)));
export const prompt = (text) => ($("prompt").textContent = text);
const showProblem = (error) => showResult(...failed(error, true));

export function configure({ crops, crop_size: size }) {
  $("crops").hidden = !crops;
  $("shape").textContent = size ? `, in the shape of ${size[0]} × ${size[1]}` : "";
}

export function allowSeveral(allowed) {
  several = $("files").multiple = allowed;
  $("choose").textContent = several ? "Choose photos" : "Choose photo";
  // A photo that was only tried out must not be enrolled unnoticed along with later ones.
  set(several || camera.isOn() ? [] : files.slice(-1));
}

/** The chosen photos, or else one that the camera takes now. */
export async function current() {
  if (files.length) return Promise.all(files.map(asSent));
  if (camera.isOn()) return [await camera.take()];
  throw problem("no_photo", "Start the camera or choose a photo first.");
}

/** Marks those of the `sent` photos that have these numbers. */
export function mark(sent, numbers) {
  for (const [place, file] of sent.entries()) {
    if (numbers.includes(place + 1)) refused.add(file);
    else refused.delete(file);
  }
  draw();
}

/** A file's content. Photos to enroll go by their numbers, since their names may be all alike. */
async function asSent(file, place) {
  try {
    return new File([await file.arrayBuffer()], several ? `Photo ${place + 1}` : file.name);
  } catch {
    throw problem(
      "changed_file",
      `${file.name} has been edited or moved since it was chosen. Choose it again.`,
    );
  }
}

export function putAway() {
  camera.stop();
  set([]);
}

export function offerSamples(samples, enrolled, onPick) {
  const group = (title, members) => {
    const buttons = members.map(({ name, photo }) => {
      const onclick = () => {
        const bytes = Uint8Array.from(atob(photo.split(",")[1]), (c) => c.charCodeAt(0));
        add([new File([bytes], `Sample of ${name}`, { type: "image/png" })]);
        onPick(name);
      };
      return make(
        "button",
        { type: "button", onclick },
        make("img", { src: photo, alt: "" }),
        name,
      );
    });
    if (!buttons.length) return [];
    return [
      make("p", { className: "hint" }, title),
      make("div", { className: "samples" }, ...buttons),
    ];
  };
  $("samples").hidden = !samples.length;
  $("sample-list").replaceChildren(
    ...group(
      "New photos of enrolled people",
      samples.filter(({ name }) => enrolled.has(name)),
    ),
    ...group(
      "Strangers",
      samples.filter(({ name }) => !enrolled.has(name)),
    ),
  );
}

function add(more, { areTaken = false } = {}) {
  if (!more.length) return;
  // With the camera on, it is the person in front of it who seems about to be sent.
  if (!areTaken) camera.stop();
  change(several ? [...files, ...more] : more.slice(0, 1));
}

/** The user has changed the photos, so an earlier answer is no longer about them. */
function change(next) {
  if (!(several && $("task").ariaBusy === "true")) showResult();
  set(next);
}

function set(next) {
  files = next;
  changes++;
  draw();
}

function draw() {
  $("tray").replaceChildren(...files.map(thumbnail));
  const plan = files.length
    ? `Enroll will add what is shown: ${counted(files.length, "file")}.`
    : (camera.isOn() && "Enroll will film whoever is at the camera.") || "";
  $("plan").textContent = several ? plan : "";
  $("fill").hidden = !(camera.isOn() && camera.takesCrops());
  $("take").hidden = !(camera.isOn() && several);
  $("empty").hidden = camera.isOn() || files.length > 0;
  $("camera").textContent = camera.isOn() ? "Stop camera" : "Start camera";
}

function thumbnail(file, place) {
  const image = make("img", { src: URL.createObjectURL(file), alt: file.name });
  image.onload = () => URL.revokeObjectURL(image.src);
  image.onerror = () => {
    URL.revokeObjectURL(image.src);
    image.replaceWith(make("span", {}, file.name)); // a format that only the service reads
  };
  const onclick = () => {
    change(files.filter((other) => other !== file));
    $("choose").focus();
  };
  const discard = make(
    "button",
    { type: "button", ariaLabel: `Discard ${file.name}`, onclick },
    "×",
  );
  const isRefused = refused.has(file);
  const caption =
    several && make("figcaption", {}, `Photo ${place + 1}${isRefused ? ": refused" : ""}`);
  return make("figure", { className: isRefused ? "odd" : "" }, image, caption, discard);
}

$("camera").onclick = async () => {
  if (camera.isOn()) camera.stop();
  else await camera.start().then(() => change([]), showProblem);
  set(files);
};
$("take").onclick = () =>
  camera.take().then((file) => add([file], { areTaken: true }), showProblem);
$("choose").onclick = () => $("files").click();
$("files").onchange = ({ target }) => {
  add([...target.files]);
  target.value = "";
};
addEventListener("camerastopped", () => {
  set(files);
  showProblem(camera.stopped());
});
$("desk").ondrop = (event) => add([...event.dataTransfer.files]);
