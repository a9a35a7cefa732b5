// Requests to the server. A refusal becomes an error in the server's own words.

async function answered(request) {
  const response = await request.catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const next = location.pathname + location.search;
  if (response.status === 401 && location.pathname !== "/sign-in") location.assign(`/sign-in?${new URLSearchParams({ next })}`);
  const { error, help } = await response.json().catch(() => ({ error: `status ${response.status}` }));
  const sentences = [error, help].filter(Boolean).map((text) => `${text.replace(/^[a-z](?=[a-z']* )/, (first) => first.toUpperCase())}.`);
  throw new Error(sentences.join(" "));
}

export async function get(path) {
  return (await answered(fetch(path))).text();
}

export function post(path, body = {}, signal = null) {
  const headers = { "content-type": "application/json", "x-holdwire-key": localStorage.getItem("key") ?? "" };
  return answered(fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal }));
}
