// The photos that the next call will send: from the camera, from files or from the samples.

import { problem } from "./api.js";
import * as camera from "./camera.js";
import { $, make } from "./dom.js";
import { showProblem, showResult } from "./results.js";

let chosen = [];
let several = false;
let cropShape = null;

export function configure({ crops, crop_size: size }) {
  cropShape = crops ? (size ? size[0] / size[1] : 0.82) : null;
  $("crops").hidden = !crops;
  $("shape").textContent = size ? `, in the shape of ${size[0]} × ${size[1]}` : "";
}

export function allowSeveral(allowed) {
  several = $("files").multiple = allowed;
  $("choose").textContent = several ? "Choose photos" : "Choose photo";
  // A photo that was only tried out must not be enrolled unnoticed along with later ones.
  set(several || camera.isOn() ? [] : chosen.slice(-1));
}

/** The chosen photos, or else one that the camera takes now. */
export async function current() {
  if (chosen.length) return chosen;
  if (camera.isOn()) return [await camera.take()];
  throw problem("no_photo", "Start the camera or choose a photo first.");
}

export const clear = () => set([]);

export function putAway() {
  camera.stop();
  clear();
}

export function offerSamples(samples, enrolled, onPick) {
  const group = (title, members) => {
    const buttons = members.map(({ name, photo }) => {
      const onclick = () => {
        const bytes = Uint8Array.from(atob(photo.split(",")[1]), (c) => c.charCodeAt(0));
        add([new File([bytes], `Sample of ${name}`, { type: "image/png" })]);
        onPick(name);
      };
      return make("button", { type: "button", onclick }, make("img", { src: photo, alt: "" }), name);
    });
    if (!buttons.length) return [];
    return [make("p", { className: "hint" }, title), make("div", { className: "samples" }, ...buttons)];
  };
  $("samples").hidden = !samples.length;
  $("sample-list").replaceChildren(
    ...group("New photos of enrolled people", samples.filter(({ name }) => enrolled.has(name))),
    ...group("Strangers", samples.filter(({ name }) => !enrolled.has(name))),
  );
}

function add(files) {
  if (!files.length) return;
  if (!several) camera.stop();
  showResult();
  set(several ? [...chosen, ...files] : files.slice(0, 1));
}

function set(files) {
  chosen = files;
  $("tray").replaceChildren(...chosen.map(thumbnail));
  $("view").hidden = !camera.isOn();
  $("fill").hidden = !(camera.isOn() && cropShape);
  $("take").hidden = !(camera.isOn() && several);
  $("empty").hidden = camera.isOn() || chosen.length > 0;
  $("camera").textContent = camera.isOn() ? "Stop camera" : "Start camera";
}

function thumbnail(file) {
  const image = make("img", { src: URL.createObjectURL(file), alt: file.name });
  image.onload = () => URL.revokeObjectURL(image.src);
  image.onerror = () => {
    URL.revokeObjectURL(image.src);
    image.replaceWith(make("span", {}, file.name)); // a format that only the service reads
  };
  const onclick = () => {
    set(chosen.filter((other) => other !== file));
    $("choose").focus();
  };
  const discard = make("button", { type: "button", ariaLabel: `Discard ${file.name}`, onclick }, "×");
  return make("figure", {}, image, discard);
}

$("camera").onclick = async () => {
  if (camera.isOn()) camera.stop();
  else await camera.start(cropShape).catch(showProblem);
  set(several || !camera.isOn() ? chosen : []);
};
$("take").onclick = () => camera.take().then((file) => add([file]), showProblem);
$("choose").onclick = () => $("files").click();
$("files").onchange = ({ target }) => {
  add([...target.files]);
  target.value = "";
};
$("desk").ondragover = (event) => event.preventDefault();
$("desk").ondrop = (event) => {
  event.preventDefault();
  add([...event.dataTransfer.files]);
};
