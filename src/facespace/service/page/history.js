// Who came to which door, and the export of that.

import { call } from "./api.js";
import { $, counted, make, when } from "./dom.js";

const MOST_SHOWN = 200;
const OUTCOMES = { arrived: "Arrived", left: "Left", accepted: "Accepted", rejected: "Rejected" };
const TONES = { accepted: "good", rejected: "bad" };

export async function refresh() {
  try {
    const { kept_for: kept, events } = await call(`history?last=${MOST_SHOWN}`);
    const count =
      events.length < MOST_SHOWN
        ? counted(events.length, "event")
        : `The newest ${MOST_SHOWN} events`;
    $("history-about").textContent = kept
      ? `${count}. Each is kept for ${kept}, with no picture.`
      : "No history is kept. To start one, run: facespace log GALLERY --keep 30d";
    $("events").replaceChildren(...events.reverse().map(row));
    $("export").hidden = !events.length;
    $("history-problem").textContent = "";
  } catch (error) {
    forget();
    $("history-problem").textContent =
      error.message && `The history could not be loaded. ${error.message}`;
  }
}

export function forget() {
  for (const id of ["events", "history-about", "history-problem"]) $(id).replaceChildren();
  $("export").hidden = true;
}

function row({ event, name, time, source, live }) {
  const who = name && event === "rejected" ? `Claimed to be ${name}` : (name ?? "Unknown");
  const unchecked = event === "accepted" && !live && ", liveness not checked";
  const details = make(
    "p",
    { className: "hint" },
    `${when(time)} at ${source}`,
    live === false ? ", challenge failed" : unchecked,
  );
  const outcome = make("span", { className: `outcome ${TONES[event] ?? ""}` }, OUTCOMES[event]);
  return make("li", {}, make("div", {}, make("b", {}, who), details), outcome);
}

$("export").onclick = async () => {
  try {
    const href = URL.createObjectURL(await call("export"));
    make("a", { href, download: "history.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  } catch (error) {
    $("history-problem").textContent = error.message;
  }
};
