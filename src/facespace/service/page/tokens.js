// The named tokens: making one, showing its link once, and revoking it.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { $, make, when } from "./dom.js";

const ROLES = {
  kiosk: "Door that finds the name",
  door: "Door that asks for a name",
  program: "Program that sends photos",
  owner: "Owner",
};

export async function refresh() {
  try {
    const { tokens } = await call("tokens");
    $("token-list").replaceChildren(...tokens.map(row));
    $("tokens-problem").textContent = "";
  } catch (error) {
    $("token-list").replaceChildren();
    $("tokens-problem").textContent =
      error.message && `The list could not be loaded. ${error.message}`;
  }
}

/** A new token must not stay on the screen, for whoever comes next. */
export function forget() {
  for (const id of ["token-list", "granted", "tokens-problem"]) $(id).replaceChildren();
  $("grant").reset();
}

function row({ name, role, last_used: used }) {
  const revoke = async () => {
    await call("revoke", { name });
    $("granted").replaceChildren();
    await refresh();
  };
  const onclick = () =>
    ask(
      "Revoke",
      name,
      "Its token stops working at once, in every service.",
      revoke,
      $("tokens-title"),
    );
  const details = `${ROLES[role]}. ${used ? `Last used ${when(used)}` : "Never used"}.`;
  const about = make("div", {}, make("b", {}, name), make("p", { className: "hint" }, details));
  const ariaLabel = `Revoke ${name}`;
  return make(
    "li",
    {},
    about,
    make("button", { type: "button", className: "danger", ariaLabel, onclick }, "Revoke"),
  );
}

function granted({ name, role, token }) {
  const isProgram = role === "program";
  const kind = isProgram ? "token" : "link";
  const value = isProgram ? token : `${location.origin}${location.pathname}#token=${token}`;
  const field = make("input", {
    value,
    readOnly: true,
    ariaLabel: `The new ${kind}`,
    onfocus: () => field.select(),
  });
  const use = isProgram
    ? "Send it as a bearer token."
    : "Make it the start page of the browser that is to use it.";
  const advice = make("p", {}, `It is shown only this once. ${use}`);
  $("granted").replaceChildren(
    make(
      "div",
      { className: "answer good" },
      make("h3", {}, `The ${kind} for ${name}`),
      field,
      advice,
    ),
  );
  field.focus();
}

$("grant-role").append(
  ...Object.entries(ROLES).map(([value, label]) => make("option", { value }, label)),
);
$("grant").onsubmit = async (event) => {
  event.preventDefault();
  try {
    granted(await call("grant", { name: $("grant-name").value, role: $("grant-role").value }));
    $("grant-name").value = "";
    await refresh();
  } catch (error) {
    $("tokens-problem").textContent = error.message;
  }
};
