// The policy editor: line numbers, lint messages on their lines, and the buttons below it.

import { commands, reload } from "./actions.js";
import { post } from "./api.js";
import { $, element, parse } from "./dom.js";

const text = $("#text");
const margin = $("#margin");
const versions = $("#policy-versions");
const TONES = { error: "bad", warning: "warn" };
let problems = [];
let typing;
let base = text.dataset.base;

const draft = () => ({ text: text.value });
const edited = () => text.value !== text.defaultValue;

function draw() {
  const lines = text.value.split("\n");
  const marks = [...Map.groupBy(problems, (problem) => problem.line)].map(([line, [{ message, severity }]]) => {
    const mark = element("div", { className: `marked ${TONES[severity]}` }, `  ← ${message}`);
    mark.style.top = `${(line - 1) * 1.25}rem`;
    mark.style.paddingLeft = `min(100%, 3.5rem + ${lines[line - 1]?.length ?? 0}ch - ${text.scrollLeft}px)`;
    return mark;
  });
  margin.replaceChildren(element("pre", {}, lines.map((_, index) => index + 1).join("\n")), ...marks);
  margin.style.translate = `0 ${-text.scrollTop}px`;
}

function goTo({ line, column }) {
  const at = text.value.split("\n").slice(0, line - 1).join("\n").length + (line > 1) + column - 1;
  text.setSelectionRange(at, at);
  text.focus();
}

function listed(problem) {
  const { severity, line, message, help } = problem;
  const place = `${severity === "error" ? "Error" : "Warning"}, line ${line}`;
  const button = element("button", { className: "link", onclick: () => goTo(problem) }, place);
  return element("li", { className: TONES[severity] }, button, help ? `${message}; ${help}` : message);
}

async function lint() {
  const sent = text.value;
  const found = await (await post("/console/lint", { text: sent })).json();
  if (sent !== text.value) return;
  problems = found;
  draw();
  $("#problems").replaceChildren(...problems.map(listed));
  $("#lint-state").textContent = `${problems.length || "No"} problem${problems.length === 1 ? "" : "s"}`;
  const broken = problems.some((problem) => problem.severity === "error");
  $("#apply").disabled = !edited() || broken;
  if (!broken) text.dispatchEvent(new Event("sound"));
}

function lintSoon(wait) {
  clearTimeout(typing);
  typing = setTimeout(() => lint().catch((error) => ($("#lint-state").textContent = error.message)), wait);
}

function waiting(words, run) {
  const began = Date.now();
  const seconds = element("span", { className: "quiet grow", ariaHidden: "true" });
  const ticking = setInterval(() => {
    if (seconds.isConnected) seconds.textContent = `${Math.round((Date.now() - began) / 1000)} s`;
    else clearInterval(ticking);
  }, 1000);
  const cancel = element("button", { className: "small", type: "button", onclick: () => run.abort() }, "Cancel");
  return element("p", { className: "padded row waiting" }, words, seconds, cancel);
}

// Puts a route's answer in `place`. It goes, or never comes, once one of its `inputs` changes.
export async function show(place, words, path, body, inputs) {
  place.run?.abort();
  const run = (place.run = new AbortController());
  const { signal } = run;
  signal.onabort = () => place.replaceChildren();
  for (const input of inputs) input.addEventListener("changed", () => run.abort(), { signal });
  const put = (content) => {
    place.replaceChildren(content);
    place.scrollIntoView({ block: "nearest" });
  };
  put(waiting(words, run));
  try {
    const markup = await (await post(path, body, signal)).text();
    if (!signal.aborted) put(parse(markup));
  } catch (error) {
    if (!signal.aborted) put(element("p", { className: "notice bad", role: "alert" }, error.message));
  }
}

function replaceText(value) {
  text.value = value;
  text.dispatchEvent(new Event("input", { bubbles: true }));
}

const outcome = (words, path, body, input) => show($("#outcome"), words, path, body, [input, versions]);

Object.assign(commands, {
  sample: () => replaceText($("#sample").textContent),
  review: () => outcome("Comparing…", "/console/review", draft(), text),
  async learn() {
    const sent = draft();
    const learnt = await (await post("/console/learn", sent)).json();
    if (sent.text !== text.value) throw new Error("The text has changed meanwhile. Press Learn again.");
    replaceText(learnt);
    await commands.review();
  },
  backtest: () => outcome("Deciding the recorded calls again…", "/console/backtest", draft(), text),
  copilot: () => outcome("Waiting for the model…", "/console/copilot", { request: $("#request").value }, $("#request")),
  async apply() {
    const body = { ...draft(), base: text.dataset.base, note: $("#note").value };
    const { number } = await (await post("/v1/policy", body)).json();
    text.defaultValue = text.value;
    reload(`Version ${number} is in force.`);
  },
});

text.addEventListener("scroll", draw);
text.addEventListener("input", () => {
  problems = [];
  draw();
  $("[data-do=sample]")?.remove(); // it would replace what was typed
  lintSoon(250);
});
document.addEventListener("input", ({ target }) => target.dispatchEvent(new Event("changed")));
versions.addEventListener("drawn", () => {
  const now = versions.querySelector("[data-base]")?.dataset.base ?? base;
  if (now !== base) versions.dispatchEvent(new Event("changed"));
  base = now;
  $("#outdated").hidden = base === text.dataset.base;
});
addEventListener("beforeunload", (event) => edited() && event.preventDefault());
draw();
if (!text.readOnly) lintSoon(0);
