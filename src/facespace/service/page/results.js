// The service's answers, in plain words.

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
  no_photo: "No photo yet",
};
const TALLEST_PHOTO_REM = 18;

export function showResult(...parts) {
  $("result").replaceChildren(...parts);
  if (parts.length) $("result").scrollIntoView({ block: "nearest" });
}

export function showProblem({ code, message }) {
  showResult(answer("warn", HEADINGS[code] ?? "That did not work", make("p", {}, message)));
}

export function showVerified(claim, name) {
  const [tone, title, text] = claim.accepted
    ? ["good", "Accepted", `This is ${name}.`]
    : ["bad", "Rejected", `This face was not recognised as ${name}.`];
  showResult(answer(tone, title, make("p", {}, text), "score" in claim && evidence(claim)));
}

export function showEnrolled({ name, added, photos, warnings, promise, faces }) {
  const news = added ? `${counted(added, "photo")} added` : "These photos were enrolled already";
  showResult(
    answer(
      "good",
      `Enrolled ${name}`,
      make("p", {}, `${news}, ${photos} in all.`),
      make("div", { className: "row" }, ...faces.map(alignedFace)),
      make("p", { className: "hint" }, promise),
    ),
    ...warnings.map((text) => answer("warn", "Check this photo", make("p", {}, text))),
  );
}

export function showIdentified({ size: [width, height], results, photo }) {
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
    return make("div", { className, style }, make("span", {}, title(face, place)));
  });
  const style = { width: `min(100%, ${(TALLEST_PHOTO_REM * width) / height}rem)` };
  const image = make("img", { src: photo, alt: "The photo, with faces outlined", width, height });
  image.style.height = "auto";
  const answers = results.map((face, place) =>
    face.score === null
      ? answer("bad", title(face, place), make("p", {}, "Nobody is enrolled yet."))
      : answer(tone(face), title(face, place), whyUnknown(face), evidence(face)),
  );
  showResult(make("div", { className: "outlined", style }, image, ...boxes), ...answers);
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

function alignedFace(src) {
  const image = make("img", { src, alt: "The face as the model sees it" });
  return make("figure", { className: "face" }, image, make("figcaption", {}, "Aligned face"));
}

function evidence({ face, score, threshold, chance, advice }) {
  const figure = (label, value) =>
    make("span", {}, `${label} `, make("b", {}, value?.toPrecision(3) ?? "out of reach"));
  const details = make(
    "div",
    {},
    make("p", { className: "figures" }, figure("Score", score), figure("Threshold", threshold)),
    threshold !== null && scale(score, threshold),
    make("p", { className: "hint" }, `Chance of a stranger scoring so high: ${odds(chance)}.`),
    advice !== null && make("p", {}, `In this photo, ${advice}`),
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
