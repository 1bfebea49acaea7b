// The list of people, with renaming and removal.

import { call } from "./api.js";
import { $, counted, make } from "./dom.js";

const MOST_SHOWN = 200;
let people = [];

/** Reads the list anew, since the command line may have changed it. Returns the names. */
export async function refresh() {
  try {
    ({ people } = await call("people"));
    $("people-problem").textContent = "";
  } catch (error) {
    $("people-problem").textContent = error.message;
  }
  draw();
  return new Set(people.map(({ name }) => name));
}

export function forget() {
  people = [];
  draw();
}

function draw() {
  const wanted = $("filter").value.toLowerCase().normalize();
  const found = people.filter(({ name }) => name.toLowerCase().includes(wanted));
  const shown = found.slice(0, MOST_SHOWN);
  const part = shown.length < people.length ? `; ${shown.length} shown` : "";
  $("count").textContent = people.length
    ? `${counted(people.length, "person", "people")} enrolled${part}.`
    : "Nobody is enrolled yet.";
  $("roll").replaceChildren(...shown.map(row));
  const offered = people.slice(0, MOST_SHOWN);
  $("names").replaceChildren(...offered.map(({ name }) => make("option", { value: name })));
}

function row({ name, photos }) {
  const button = (verb, className, onclick) =>
    make("button", { type: "button", className, ariaLabel: `${verb} ${name}`, onclick }, verb);
  const rename = () =>
    ask("Rename", name, "Their enrolment stays as it is.", () =>
      call("rename", { name, new_name: $("new-name").value }),
    );
  const remove = () =>
    ask("Remove", name, "Their name and face data are erased for good.", () =>
      call("remove", { name }),
    );
  const count = make("p", { className: "hint" }, counted(photos, "photo"));
  const about = make("div", {}, make("b", {}, name), count);
  return make("li", {}, about, button("Rename", "", rename), button("Remove", "danger", remove));
}

function ask(verb, name, consequence, act) {
  const renaming = verb === "Rename";
  $("question").textContent = `${verb} ${name}?`;
  $("consequence").textContent = consequence;
  $("dialog-problem").textContent = "";
  Object.assign($("new-name"), { value: name, hidden: !renaming, disabled: !renaming });
  Object.assign($("confirm"), { textContent: verb, className: renaming ? "primary" : "danger" });
  $("dialog-form").onsubmit = async (event) => {
    event.preventDefault();
    try {
      await act();
      await refresh();
      $("dialog").close();
      $("people-title").focus();
    } catch (error) {
      $("dialog-problem").textContent = error.message;
    }
  };
  $("dialog").showModal();
  $("new-name").select();
}

$("cancel").onclick = () => $("dialog").close();
$("filter").oninput = draw;
