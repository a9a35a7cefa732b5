import { post } from "./api.js";

const refusal = document.querySelector("#refusal");

async function signIn(secret) {
  try {
    const { key } = await (await post("/sign-in", { secret })).json();
    if (key) localStorage.setItem("key", key);
    const next = new URLSearchParams(location.search).get("next") ?? "";
    location.replace(/^\/[a-z]+(\?|$)/.test(next) ? next : "/live");
  } catch (error) {
    Object.assign(refusal, { textContent: error.message, hidden: false });
  }
}

function followLink() {
  const secret = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  if (secret) signIn(secret);
}

document.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(document.querySelector("#secret").value);
});
addEventListener("hashchange", followLink);
followLink();
