// Signing in, and opening the view that the token is for.

import { call, endSession, token } from "./api.js";
import * as camera from "./camera.js";
import * as desk from "./desk.js";
import { $ } from "./dom.js";
import * as door from "./door.js";

/** Takes away all that the last token has shown or started. */
function reset() {
  endSession();
  camera.stop();
  door.close();
  desk.close();
  for (const id of ["sign-in", "sign-out", "unreachable"]) $(id).hidden = true;
}

async function signIn() {
  reset();
  if (!/^[!-~]+$/.test(token.get())) {
    return signOut(
      "A token has only plain letters, digits and signs. Paste it without quotes or spaces.",
    );
  }
  try {
    const session = await call("session");
    camera.configure(session);
    const isOwner = ["owner", "full"].includes(session.role);
    if (isOwner) desk.open(session, (await call("samples")).samples);
    else door.open(session);
    // A visitor must not be able to shut the door's page.
    $("sign-out").hidden = !isOwner;
  } catch (error) {
    if (["unauthorized", "cancelled"].includes(error.code)) return;
    $("unreachable-cause").textContent = error.message;
    $("unreachable").hidden = false;
  }
}

function signOut(reason = "") {
  reset();
  token.forget();
  $("sign-in").hidden = false;
  $("sign-in-problem").textContent = reason;
  $("token").focus();
}

function begin() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    token.set(given);
    history.replaceState(null, "", location.pathname);
  }
  if (token.get()) signIn();
  else signOut();
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token.set($("token").value.trim());
  $("token").value = "";
  signIn();
};
$("sign-out").onclick = () => signOut();
$("again").onclick = signIn;
addEventListener("unauthorized", () => {
  signOut("The service does not know this token. It may have been revoked, or lost in a restart.");
});
addEventListener("hashchange", begin);
// The browser would leave the page to show a file that is dropped on it.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());
begin();
