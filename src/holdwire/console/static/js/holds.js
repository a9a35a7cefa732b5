// Answering the holds that are ticked. A hold that comes later is never ticked.

import { commands, confirmed, send } from "./actions.js";
import { $, $$ } from "./dom.js";

const inbox = $("#holds-inbox");

async function answer(button, approved) {
  const ids = $$(".tick:checked").map((box) => JSON.parse(box.dataset.id));
  if (!ids.length) throw new Error("No hold is selected.");
  const question = `${approved ? "Approve" : "Reject"} ${ids.length === 1 ? "the selected hold" : `the ${ids.length} selected holds`}?`;
  if (await confirmed(question, button.textContent)) await send({ post: "/console/answers" }, { ids, approved });
}

commands.approve = (button) => answer(button, true);
commands.reject = (button) => answer(button, false);

function showAll() {
  if ($("#tick-all")) $("#tick-all").checked = !$(".tick:not(:checked)");
}

inbox.addEventListener("change", ({ target }) => {
  if (target.id === "tick-all") for (const box of $$(".tick")) box.checked = target.checked;
  showAll();
});
inbox.addEventListener("drawn", showAll);
