// The question that comes before a renaming, a removal or a revocation.

import { $ } from "./dom.js";

/** Runs `act` once the user agrees, and then gives the focus to `heading`. Its failure is shown. */
export function ask(verb, name, consequence, act, heading) {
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
      $("dialog").close();
      heading.focus();
    } catch (error) {
      $("dialog-problem").textContent = error.message;
      $("dialog-problem").scrollIntoView({ block: "nearest" });
    }
  };
  $("dialog").showModal();
  $("new-name").select();
}

$("cancel").onclick = () => $("dialog").close();
