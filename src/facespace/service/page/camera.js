// The webcam. For a model trained on crops, only the part inside the guide is taken.

import { problem } from "./api.js";
import { $, percent } from "./dom.js";

const GUIDE_SHARE = 0.7;
const LONGEST_CROP = 512;
const FRAME_SECONDS = 0.2;
const LONGEST_FRAME = 640;
const FROZEN_SECONDS = 3;
const CAUSES = {
  NotAllowedError: "This page is not allowed to use the camera. Allow it in the address bar.",
  NotFoundError: "No camera was found.",
  NotReadableError: "Another program is using the camera.",
};

const video = $("video");
let cropShape = null;
let shots = 0;
let wasLost = false;

export const isOn = () => Boolean(video.srcObject);

export const takesCrops = () => Boolean(cropShape);
/** The error for a camera that is off: it was either lost, or switched off by the user. */
export const stopped = () =>
  wasLost
    ? problem("camera_stopped", "Check that it is still plugged in.")
    : problem("camera_off", "The camera was switched off, so nothing was sent.");

export function configure({ crops, crop_size: size }) {
  cropShape = crops ? (size ? size[0] / size[1] : 0.82) : null;
}

export async function start() {
  if (!navigator.mediaDevices) {
    throw problem("camera", "Browsers offer the camera only over HTTPS or on localhost.");
  }
  try {
    const wanted = { video: { facingMode: "user", width: { ideal: 960 }, height: { ideal: 720 } } };
    const stream = await navigator.mediaDevices.getUserMedia(wanted);
    stop(); // a second press may have opened it meanwhile
    video.srcObject = stream;
    stream.getVideoTracks()[0].onended = () => {
      stop();
      wasLost = true;
      dispatchEvent(new Event("camerastopped"));
    };
    $("view").hidden = false;
    await video.play();
  } catch (error) {
    stop();
    throw problem("camera", CAUSES[error.name] ?? error.message);
  }
}

export function stop() {
  wasLost = false;
  for (const track of video.srcObject?.getTracks() ?? []) track.stop();
  video.srcObject = null;
  $("view").hidden = true;
}

/** Takes five frames a second, and calls `show` with each prompt for its seconds, then with "". */
export async function film(prompts, show) {
  const [frames, stream] = [[], video.srcObject];
  let until = performance.now();
  try {
    for (const { text, seconds } of prompts) {
      show(text);
      until += 1000 * seconds;
      do {
        await new Promise((done) => setTimeout(done, 1000 * FRAME_SECONDS));
        if (video.srcObject !== stream) throw stopped();
        frames.push(await frame(frames.length + 1));
      } while (performance.now() < until);
    }
  } finally {
    show("");
  }
  return frames;
}

export const take = () => shoot(Infinity, `Camera photo ${++shots}`);
export const frame = (number) => shoot(LONGEST_FRAME, `Frame ${number}`);

/** Waits for a picture that is newer than this call. A paused video still shows its last one. */
function newPicture() {
  const stream = video.srcObject;
  if (!stream) throw stopped();
  // Phones pause the video for a call, or when another app has been in front.
  const wasPaused = video.paused;
  if (wasPaused) video.play().catch(() => {});
  return new Promise((done, fail) => {
    const frozen = problem("camera_frozen", "It gives no new picture. Please try again.");
    const started = performance.now();
    // After a pause, the first callback may be for the old picture, shown once more.
    video.requestVideoFrameCallback(
      wasPaused ? () => video.requestVideoFrameCallback(finish) : finish,
    );
    const watch = setInterval(() => {
      if (video.srcObject !== stream) finish(stopped());
      else if (performance.now() - started > 1000 * FROZEN_SECONDS) finish(frozen);
    }, 100);
    function finish(outcome) {
      clearInterval(watch);
      if (outcome instanceof Error) fail(outcome);
      else done();
    }
  });
}

async function shoot(longest, name) {
  await newPicture();
  const [width, height] = region();
  // A crop stays larger than the model's own, so the service can tell if no face fills it.
  const scale = Math.min(1, (cropShape ? LONGEST_CROP : longest) / Math.max(width, height));
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [Math.round(scale * width), Math.round(scale * height)];
  const [x, y] = [(video.videoWidth - width) / 2, (video.videoHeight - height) / 2];
  canvas.getContext("2d").drawImage(video, x, y, width, height, 0, 0, canvas.width, canvas.height);
  const blob = await new Promise((done) => canvas.toBlob(done, "image/jpeg", 0.95));
  if (!blob) throw problem("camera", "The camera has given no picture yet. Try again.");
  return new File([blob], name, { type: blob.type });
}

function region() {
  if (!cropShape) return [video.videoWidth, video.videoHeight];
  const height = GUIDE_SHARE * Math.min(video.videoHeight, video.videoWidth / cropShape);
  return [height * cropShape, height];
}

// This also fires when a phone is turned.
video.addEventListener("resize", () => {
  const [width, height] = region();
  $("guide").hidden = !cropShape;
  $("guide").style.width = percent(width / video.videoWidth);
  $("guide").style.height = percent(height / video.videoHeight);
});
