// Finding and paging within a list. The address holds every choice, so that it can be sent to a colleague.

import { commands } from "./actions.js";
import { load, readdress, withQuery } from "./regions.js";

const TYPING = 120;

function show(within, changes) {
  readdress(changes);
  return load(within.closest("[data-region]")).catch(() => {});
}

commands.turn = async (button) => {
  const region = button.closest("[data-region]");
  await show(button, JSON.parse(button.dataset.query));
  if (button.disabled) button.parentNode.querySelector("button:enabled")?.focus({ preventScroll: true });
  const start = region.querySelector(`[data-list="${button.parentNode.dataset.pages}"]:not(.idle)`);
  start?.scrollIntoView({ block: "nearest" });
};

document.addEventListener("submit", (event) => event.target.matches("[role=search]") && event.preventDefault());
document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.dataset.list) return;
  clearTimeout(form.typing);
  form.typing = setTimeout(show, TYPING, form, { ...Object.fromEntries(new FormData(form)), [`${form.dataset.list}_from`]: "" });
});

// A link with `data-keep` changes those parts of the address, and keeps the searches that are in it.
for (const kind of ["click", "auxclick", "contextmenu"]) {
  document.addEventListener(kind, ({ target }) => {
    const link = target.closest?.("a[data-keep]");
    if (link?.pathname === location.pathname) link.href = withQuery(JSON.parse(link.dataset.keep));
  });
}
