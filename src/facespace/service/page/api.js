// Calls to the service. The token lasts as long as the tab.

export const token = {
  get: () => sessionStorage.getItem("facespace-token"),
  set: (value) => sessionStorage.setItem("facespace-token", value),
  forget: () => sessionStorage.removeItem("facespace-token"),
};

export const problem = (code, message) => Object.assign(new Error(message), { code });

/** GET without a body; POST with a FormData or an object. Throws the service's own error. */
export async function call(path, body) {
  const request = { headers: { Authorization: `Bearer ${token.get()}` } };
  if (body instanceof FormData) {
    Object.assign(request, { method: "POST", body });
  } else if (body) {
    Object.assign(request, { method: "POST", body: JSON.stringify(body) });
    request.headers["Content-Type"] = "application/json";
  }
  let response, answer;
  try {
    response = await fetch(`v1/${path}`, request);
    answer = await response.json();
  } catch {
    if (response) throw problem("proxy", `A proxy answered with status ${response.status}.`);
    throw problem("offline", "The service does not answer. Is it still running?");
  }
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  if (!response.ok) throw problem(answer.error.code, answer.error.message);
  return answer;
}
