// The playbook builder.

import { attempt, commands } from "./actions.js";
import { post } from "./api.js";
import { $, element, morph, parse } from "./dom.js";
import { show } from "./editor.js";

const text = $("#text");
const agent = $("#agent");
let steps = []; // each a tool, and the server's spelling of its name, in which hidden characters show
let suggested = agent.value;

function chip([, name], index) {
  const button = element("button", { className: "small mono", ariaLabel: `Remove ${name}` }, `${name} ×`);
  button.onclick = () => {
    setSteps(steps.toSpliced(index, 1));
    ($("#steps button") ?? $("#sentence input")).focus();
  };
  return element("li", {}, button);
}

function setSteps(chosen, leftOut = []) {
  steps = chosen;
  $("#steps").replaceChildren(...steps.map(chip));
  $("#steps").dispatchEvent(new Event("changed"));
  $("#left-out").textContent = leftOut.length ? `Left out: ${leftOut.join("; ")}.` : "";
  $("#run").disabled = !steps.length;
}

// The tools and agents of the text in the editor. An agent that the person has typed stays.
async function offer() {
  const sent = text.value;
  const markup = await (await post("/console/builder", { text: sent })).text();
  if (sent !== text.value) return;
  morph($("#builder"), parse(markup));
  const first = $("#agents option")?.value ?? agent.defaultValue;
  if (agent.value === suggested && first !== suggested) {
    agent.value = suggested = first;
    agent.dispatchEvent(new Event("changed"));
  }
}

Object.assign(commands, {
  step: (pick) => setSteps([...steps, [JSON.parse(pick.dataset.tool), pick.dataset.key]]),
  run() {
    const approve = $("#approve-holds");
    const body = { text: text.value, agent: agent.value, steps: steps.map(([tool]) => tool), approve: approve.checked };
    return show($("#played"), "Running…", "/console/playbook", body, [text, agent, approve, $("#steps")]);
  },
});

$("#sentence").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt($("#sentence button"), async () => {
    const found = await (await post("/console/match", { text: text.value, sentence: event.target.sentence.value })).json();
    setSteps(found.steps, found.left_out);
  });
});
const tryToOffer = () => offer().catch(() => {}); // the lint says what is wrong
text.addEventListener("sound", tryToOffer);
if ($("#lint-state").textContent) tryToOffer();
