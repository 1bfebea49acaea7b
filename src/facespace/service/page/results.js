// The service's answers, in plain words.

import { takesCrops } from "./camera.js";
import { $, counted, make, percent } from "./dom.js";

const HEADINGS = {
  no_face: "No face to check",
  poor_photo: "This photo will not do",
  several_faces: "More than one face",
  bad_image: "This photo cannot be used",
  too_large: "That is too large",
  unknown_person: "Not enrolled",
  slow_down: "Please wait",
  camera: "The camera is not available",
  camera_stopped: "The camera stopped",
  camera_off: "Filming was stopped",
  camera_frozen: "The camera is frozen",
  changed_file: "This file has changed",
  offline: "The service does not answer",
  stale_challenge: "That took too long",
  no_photo: "No photo yet",
};
// These take the place of messages that speak of files and options, when the camera was used.
const AT_THE_CAMERA = {
  no_face: ["Move closer", "No face was seen. Face the camera, in good light."],
  several_faces: ["One at a time", "More than one face was seen, and none was clearly in front."],
  stale_challenge: ["That took too long", "Please start again."],
};
const TOO_FAR_FOR_CROPS = ["Move closer", "Fill the outline from hair to chin."];
const FURTHER_ADVICE = {
  bad_image: "Choose a photo, such as a JPEG or PNG file, or a video.",
  storage: "Tell whoever runs the service.",
};
const TALLEST_PHOTO_REM = 18;

export function showResult(...parts) {
  $("result").replaceChildren(...parts);
  // On a narrow screen the camera's card stays on top, and must not cover the answer.
  $("result").style.setProperty("--source-height", `${$("source").offsetHeight}px`);
  if (parts.length) $("result").scrollIntoView({ block: "nearest" });
}

function atTheCamera({ code }, byCamera) {
  if (!byCamera) return undefined;
  const isFar = takesCrops() && ["bad_image", "no_face"].includes(code);
  return isFar ? TOO_FAR_FOR_CROPS : AT_THE_CAMERA[code];
}

export const headingFor = (error, byCamera) =>
  atTheCamera(error, byCamera)?.[0] ?? HEADINGS[error.code] ?? "That did not work";

export const adviceFor = (error, byCamera) =>
  atTheCamera(error, byCamera)?.[1] ?? `${error.message} ${FURTHER_ADVICE[error.code] ?? ""}`;

/** An element whose text follows the seconds since it was made, for as long as it is shown. */
function ticking(textAt) {
  const [element, start] = [make("span", { ariaLive: "off" }, textAt(0)), performance.now()];
  const timer = setInterval(() => {
    if (!element.isConnected) clearInterval(timer);
    element.textContent = textAt(Math.round((performance.now() - start) / 1000));
  }, 1000);
  return element;
}

export const countDown = (wait) =>
  ticking((past) =>
    past < wait ? `Too many failed tries. Try again in ${wait - past} s.` : "Try again now.",
  );

export const working = () =>
  make(
    "p",
    { className: "hint" },
    ticking((past) => `Working…${past > 1 ? ` ${past} s` : ""}`),
  );

// Each of the following gives the elements that show an outcome.

export function failed(error, byCamera) {
  if (error.code === "cancelled") return [];
  const text = error.code === "slow_down" ? countDown(error.wait) : adviceFor(error, byCamera);
  // Each refused photo gets a paragraph of its own.
  const paragraphs = typeof text === "string" ? text.split(/ (?=Photo \d+: )/) : [text];
  return [
    answer("warn", headingFor(error, byCamera), ...paragraphs.map((part) => make("p", {}, part))),
  ];
}

export function question(title, text, choices, picture) {
  const button = ([label, onclick]) => make("button", { type: "button", onclick }, label);
  const buttons = make("div", { className: "row" }, ...Object.entries(choices).map(button));
  return [answer("warn", title, picture, make("p", {}, text), buttons)];
}

export function verified(claim) {
  const [tone, title, text] = claim.accepted
    ? ["good", "Accepted", `This is ${claim.name}.`]
    : ["bad", "Rejected", `This face was not recognised as ${claim.name}.`];
  return [answer(tone, title, make("p", {}, text), evidence(claim))];
}

/** The numbers of the photos that a message of the service is about. */
export const photosIn = (text) =>
  [...text.matchAll(/(?:^|\. )Photo (\d+)\b/g)].map((found) => Number(found[1]));

/** If `areNumbered`, the faces are those of the photos that were sent, in their order. */
export function enrolled({ name, added, photos, warnings, promise, faces }, areNumbered) {
  const odd = warnings.flatMap(photosIn);
  const shown = faces.map((face, place) =>
    areNumbered
      ? alignedFace(face, `Photo ${place + 1}`, odd.includes(place + 1))
      : alignedFace(face),
  );
  const news = added ? `${counted(added, "photo")} added` : "These photos were enrolled already";
  return [
    answer(
      "good",
      `Enrolled ${name}`,
      make("p", {}, `${news}, ${photos} in all.`),
      make("div", { className: "row" }, ...shown),
      make("p", { className: "hint" }, promise),
    ),
    ...warnings.map((text) => answer("warn", "Check this photo", make("p", {}, text))),
  ];
}

export function identified({ size: [width, height], results, photo }) {
  const tone = (face) => (face.name === null ? "bad" : "good");
  const title = (face, place) =>
    `${results.length > 1 ? `${place + 1}. ` : ""}${face.name ?? "Unknown"}`;
  const boxes = results.map((face, place) => {
    const [x, y, across, down] = face.box;
    const style = {
      left: percent(x / width),
      top: percent(y / height),
      width: percent(across / width),
      height: percent(down / height),
    };
    const className = `box ${tone(face)} ${y + down > 0.88 * height ? "low" : ""}`;
    // Among several faces, a name would cover its neighbours.
    const label = results.length > 1 ? String(place + 1) : title(face, place);
    return make("div", { className, style }, make("span", {}, label));
  });
  const style = { width: `min(100%, ${(TALLEST_PHOTO_REM * width) / height}rem)` };
  const image = make("img", {
    src: photo ?? "data:,",
    alt: "The photo, with faces outlined",
    width,
    height,
  });
  image.style.height = "auto";
  const answers = results.map((face, place) =>
    face.score === null
      ? answer("bad", title(face, place), make("p", {}, "Nobody is enrolled yet."))
      : answer(tone(face), title(face, place), whyUnknown(face), evidence(face)),
  );
  if (!photo) return answers; // a video has no one picture to outline
  return [make("div", { className: "outlined", style }, image, ...boxes), ...answers];
}

function whyUnknown({ name, score, threshold }) {
  if (name !== null) return null;
  const tied = threshold !== null && score >= threshold;
  const doubt = "Two people match equally well, or another face here matches better.";
  return make("p", {}, tied ? doubt : "Nobody enrolled is alike enough.");
}

function answer(tone, title, ...parts) {
  return make("div", { className: `answer ${tone}` }, make("h3", {}, title), ...parts);
}

function alignedFace(src, caption = "Aligned face", isOdd = false) {
  const image = make("img", { src, alt: "The face as the model sees it" });
  const label = make("figcaption", {}, isOdd ? `Check ${caption.toLowerCase()}` : caption);
  return make("figure", { className: isOdd ? "face odd" : "face" }, image, label);
}

function evidence({ face, score, threshold, chance, advice, liveness }) {
  const figure = (label, value) =>
    make("span", {}, `${label} `, make("b", {}, value?.toPrecision(3) ?? "out of reach"));
  const details = make(
    "div",
    {},
    make("p", { className: "figures" }, figure("Score", score), figure("Threshold", threshold)),
    threshold !== null && scale(score, threshold),
    make("p", { className: "hint" }, `Chance of a stranger scoring so high: ${odds(chance)}.`),
    advice !== null && make("p", {}, `In this photo, ${advice}`),
    make("p", { className: "hint" }, liveness),
  );
  return make("div", { className: "beside" }, alignedFace(face), details);
}

/** Scores have no fixed range, so the threshold is the middle and the ends are never reached. */
function scale(score, threshold) {
  const lead = (score - threshold) / (Math.abs(threshold) || 1);
  const bar = make("div", { style: { width: percent(0.5 + Math.tanh(lead) / 2) } });
  return make("div", { className: "scale" }, bar, make("span", { style: { left: "50%" } }));
}

function odds(chance) {
  if (chance < 1e-6) return "under 1 in a million";
  if (chance > 0.095) return `${Math.round(100 * chance)}%`;
  return `1 in ${Number((1 / chance).toPrecision(2)).toLocaleString("en")}`;
}
