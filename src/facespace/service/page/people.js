// The list of people, with renaming and removal.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { $, counted, make, when } from "./dom.js";

const MOST_SHOWN = 200;
let people = [];
let isLoaded = false;

const folded = (name) => name.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");

/** An enrolled name that differs from this new one only in letter case or spacing. */
export function spelledLike(typed, apartFrom) {
  const names = people.map(({ name }) => name).filter((name) => name !== apartFrom);
  return names.includes(typed.normalize())
    ? null
    : names.find((name) => folded(name) === folded(typed));
}

/** Reads the list anew, since the command line may have changed it. Returns the names. */
export async function refresh() {
  try {
    ({ people } = await call("people"));
    isLoaded = true;
    $("people-problem").textContent = "";
  } catch (error) {
    if (error.code === "cancelled") return new Set();
    [people, isLoaded] = [[], false];
    $("people-problem").textContent = `The list could not be loaded. ${error.message}`;
  }
  draw();
  return new Set(people.map(({ name }) => name));
}

export function forget() {
  [people, isLoaded] = [[], false];
  $("dialog").close();
  for (const id of ["people-note", "people-problem", "question", "consequence"])
    $(id).textContent = "";
  $("filter").value = $("new-name").value = "";
  draw();
}

function draw() {
  const wanted = $("filter").value.toLowerCase().normalize();
  const found = people.filter(({ name }) => name.toLowerCase().includes(wanted));
  const shown = found.slice(0, MOST_SHOWN);
  const part = shown.length < people.length ? `; ${shown.length} shown` : "";
  $("count").textContent = people.length
    ? `${counted(people.length, "person", "people")} enrolled${part}.`
    : (isLoaded && "Nobody is enrolled yet.") || "";
  $("roll").replaceChildren(...shown.map(row));
  const offered = people.slice(0, MOST_SHOWN);
  $("names").replaceChildren(...offered.map(({ name }) => make("option", { value: name })));
}

function row({ name, photos, until }) {
  const button = (verb, className, onclick) =>
    make("button", { type: "button", className, ariaLabel: `${verb} ${name}`, onclick }, verb);
  let warnedOf = null;
  const renameIfMeant = async () => {
    const wanted = $("new-name").value.trim();
    const alike = spelledLike(wanted, name);
    if (!alike || warnedOf === wanted) return call("rename", { name, new_name: wanted });
    warnedOf = wanted;
    throw new Error(
      `${alike} is enrolled already, and the two would be easy to mix up. Is this meant? If so, press Rename again.`,
    );
  };
  const rename = () => {
    warnedOf = null;
    change("Rename", name, "Their enrolment stays as it is.", renameIfMeant);
  };
  const remove = () =>
    change("Remove", name, "Their name and face data are erased for good.", () =>
      call("remove", { name }),
    );
  const list = make("ul", { className: "photos", hidden: true });
  const toggle = async () => {
    try {
      if (list.hidden) {
        const answer = await call("photos", { name });
        list.replaceChildren(...answer.photos.map((photo) => photoRow(name, photo)));
      }
      list.hidden = !list.hidden;
      opener.ariaExpanded = String(!list.hidden);
    } catch (error) {
      $("people-problem").textContent = error.message;
    }
  };
  const opener = Object.assign(button("Photos of", "", toggle), { textContent: "Photos" });
  opener.ariaExpanded = "false";
  const ending = until && `, ${new Date(until) > Date.now() ? "until" : "expired"} ${when(until)}`;
  const count = make("p", { className: "hint" }, counted(photos, "photo"), ending);
  const about = make("div", {}, make("b", {}, name), count);
  const buttons = [opener, button("Rename", "", rename), button("Remove", "danger", remove)];
  return make("li", {}, about, make("div", { className: "row" }, ...buttons), list);
}

function photoRow(name, { id, added }) {
  // Another tab or the command line may have changed their photos, even while the question is open.
  const consequence = async () => {
    const { photos } = await call("photos", { name });
    if (!photos.some((photo) => photo.id === id))
      throw new Error("This photo has been removed already.");
    return photos.length > 1
      ? "Their other photos stay."
      : `It is their last, so ${name} goes too.`;
  };
  const removeIfAsSaid = async () => {
    const now = await consequence();
    if (now === $("consequence").textContent) return call("remove", { name, photo: id });
    $("consequence").textContent = now;
    throw new Error("Their photos have changed meanwhile. To go on, press Remove again.");
  };
  const onclick = async () => {
    try {
      change("Remove", `photo ${id} of ${name}`, await consequence(), removeIfAsSaid);
    } catch (error) {
      await refresh();
      $("people-problem").textContent = error.message;
    }
  };
  const ariaLabel = `Remove photo ${id}`;
  const remove = make(
    "button",
    { type: "button", className: "danger", ariaLabel, onclick },
    "Remove",
  );
  return make(
    "li",
    {},
    make("div", {}, `Photo ${id}, added ${added ? when(added) : "at an unknown time"}`),
    remove,
  );
}

/** Asks before a change, and then shows the list as it has become. */
function change(verb, name, consequence, act) {
  const actAndShow = async () => {
    const { note } = await act();
    await refresh();
    $("people-note").textContent = note ?? "";
  };
  ask(verb, name, consequence, actAndShow, $("people-title"));
}

$("filter").oninput = draw;
