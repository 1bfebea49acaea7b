// Calls to the service. The token lasts as long as the tab.

const PATIENCE_SECONDS = 30;

export const token = {
  get: () => sessionStorage.getItem("facespace-token"),
  set: (value) => sessionStorage.setItem("facespace-token", value),
  forget: () => sessionStorage.removeItem("facespace-token"),
};

export const problem = (code, message, more) => Object.assign(new Error(message), { code }, more);

let session = new AbortController();

/** Cuts off every call under way, so that no answer to one user reaches the next. */
export function endSession() {
  session.abort();
  session = new AbortController();
}

/** A form of these fields, and of these files as `image`. */
export function formOf(fields, images) {
  const form = new FormData();
  for (const [key, value] of Object.entries(fields)) if (value != null) form.append(key, value);
  for (const image of images) form.append("image", image);
  return form;
}

/** GET without a body; POST with a FormData or an object. Throws the service's own error. */
export async function call(path, body) {
  const ours = session.signal;
  // Browsers from before 2024 have no AbortSignal.any.
  const ending = new AbortController();
  const [signal, end] = [ending.signal, () => ending.abort()];
  const timer = setTimeout(end, 1000 * PATIENCE_SECONDS);
  ours.addEventListener("abort", end);
  const request = { signal, headers: { Authorization: `Bearer ${token.get()}` } };
  if (body instanceof FormData) {
    Object.assign(request, { method: "POST", body });
  } else if (body) {
    Object.assign(request, { method: "POST", body: JSON.stringify(body) });
    request.headers["Content-Type"] = "application/json";
  }
  let response, answer;
  try {
    response = await fetch(`v1/${path}`, request);
    const isFile = response.ok && response.headers.get("Content-Type").startsWith("text/csv");
    answer = await (isFile ? response.blob() : response.json());
  } catch {
    if (ours.aborted) throw problem("cancelled", "");
    if (signal.aborted) {
      const advice = "Check that it is running, and try again.";
      throw problem(
        "offline",
        `The service gave no answer in ${PATIENCE_SECONDS} seconds. ${advice}`,
      );
    }
    const cause = response
      ? `A proxy answered with status ${response.status}`
      : "There is no answer";
    throw problem("offline", `${cause}. If the service is restarting, try again in a moment.`);
  } finally {
    clearTimeout(timer);
    ours.removeEventListener("abort", end);
  }
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const wait = Number(response.headers.get("Retry-After"));
  if (!response.ok) throw problem(answer.error.code, answer.error.message, { wait });
  return answer;
}
