// The webcam. For a model trained on crops, only the part inside the guide is taken.

import { problem } from "./api.js";
import { $, percent } from "./dom.js";

const GUIDE_SHARE = 0.7;
const LONGEST_CROP = 512;
const CAUSES = {
  NotAllowedError: "This page is not allowed to use the camera. Allow it in the address bar.",
  NotFoundError: "No camera was found.",
  NotReadableError: "Another program is using the camera.",
};

const video = $("video");
let cropShape = null;

export const isOn = () => Boolean(video.srcObject);

/** `shape` is the crops' width over their height, or null for whole photos. */
export async function start(shape) {
  if (!navigator.mediaDevices) {
    throw problem("camera", "Browsers offer the camera only over HTTPS or on localhost.");
  }
  cropShape = shape;
  try {
    const wanted = { video: { facingMode: "user", width: { ideal: 960 }, height: { ideal: 720 } } };
    const stream = await navigator.mediaDevices.getUserMedia(wanted);
    stop(); // a second press may have opened it meanwhile
    video.srcObject = stream;
    await video.play();
  } catch (error) {
    stop();
    throw problem("camera", CAUSES[error.name] ?? error.message);
  }
}

export function stop() {
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = null;
}

export async function take() {
  const [width, height] = region();
  // A crop stays larger than the model's own, so the service can tell if no face fills it.
  const scale = cropShape ? Math.min(1, LONGEST_CROP / Math.max(width, height)) : 1;
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [Math.round(scale * width), Math.round(scale * height)];
  const [x, y] = [(video.videoWidth - width) / 2, (video.videoHeight - height) / 2];
  canvas.getContext("2d").drawImage(video, x, y, width, height, 0, 0, canvas.width, canvas.height);
  const blob = await new Promise((done) => canvas.toBlob(done, "image/jpeg", 0.95));
  if (!blob) throw problem("camera", "The camera has given no picture yet. Try again.");
  return new File([blob], "Camera photo", { type: blob.type });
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
