// What buttons do: `data-post` calls a route, `data-open` fills the drawer, and `data-do` runs a command.

import { get, post } from "./api.js";
import { $, $$, element, parse } from "./dom.js";
import { acted, readdress } from "./regions.js";

export const commands = {};
let fading;

export function toast(text, failed = false) {
  const dialog = $("#drawer[open] #drawer-body");
  if (dialog && failed) return dialog.append(element("p", { className: "notice bad", role: "alert" }, text));
  Object.assign($("#toast"), { textContent: text, className: failed ? "bad" : "" });
  clearTimeout(fading);
  fading = setTimeout(() => $("#toast").replaceChildren(), failed ? 9000 : 3500);
}

export function openDrawer(markup) {
  $("#drawer-body").replaceChildren(parse(markup));
  if (!$("#drawer").open) $("#drawer").showModal();
  $("#drawer form button").focus();
}

export function confirmed(question, answer) {
  const dialog = $("#confirm");
  $("#question").textContent = question;
  $("#confirmed").textContent = answer;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

export function reload(text) {
  sessionStorage.setItem("toast", text);
  location.reload();
}

async function act(button) {
  const data = { ...button.dataset };
  if (data.do) return commands[data.do](button);
  if (data.open) return openDrawer(await get(data.open));
  if (data.confirm && !(await confirmed(data.confirm, button.textContent))) return;
  await send(data, JSON.parse(data.body));
}

// Where only the server can tell what came of it, its answer `says` so in place of `data-done`.
export async function send(data, body) {
  const answer = await (await post(data.post, body)).json().catch(() => null);
  if ("reload" in data) return reload(data.done);
  if ("unpin" in data) readdress({ id: "" });
  $("#drawer").close();
  toast(data.done || (answer?.says ?? ""));
  await acted();
}

// Marks the button as at work, and shows what goes wrong.
export async function attempt(button, work) {
  if (button.ariaDisabled) return;
  button.ariaDisabled = "true";
  try {
    await work(button);
  } catch (error) {
    toast(error.message, true);
  } finally {
    button.ariaDisabled = null;
  }
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-do], [data-open], button[data-post]");
  if (button?.closest("#palette")) $("#palette").close();
  if (button) attempt(button, act);
});
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  attempt(form.querySelector("button"), () => send(form.dataset, Object.fromEntries(new FormData(form))).then(() => form.reset()));
});
// A page that is not served securely has no clipboard, and there the link is simply followed.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-copy]");
  if (!(link && navigator.clipboard) || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  navigator.clipboard.writeText(link.href).then(() => (link.textContent = "Copied"), () => location.assign(link.href));
});
for (const dialog of $$("dialog:not(#confirm)")) {
  dialog.addEventListener("mousedown", ({ target }) => target === dialog && dialog.close());
}
toast(sessionStorage.getItem("toast") ?? "");
sessionStorage.removeItem("toast");
