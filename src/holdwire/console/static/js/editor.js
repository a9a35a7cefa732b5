// The policy editor: line numbers, lint messages on their lines, and the buttons below it.

import { commands, reload } from "./actions.js";
import { post } from "./api.js";
import { $, element, parse } from "./dom.js";

const text = $("#text");
const margin = $("#margin");
const TONES = { error: "bad", warning: "warn" };
let problems = [];
let typing;

const draft = () => ({ text: text.value, base: text.dataset.base, note: $("#note").value });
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
  $("#apply").disabled = !edited() || problems.some((problem) => problem.severity === "error");
}

function lintSoon(wait) {
  clearTimeout(typing);
  typing = setTimeout(() => lint().catch((error) => ($("#lint-state").textContent = error.message)), wait);
}

export async function show(place, path, body) {
  place.replaceChildren(parse(await (await post(path, body)).text()));
  place.scrollIntoView({ block: "nearest" });
}

Object.assign(commands, {
  review: () => show($("#outcome"), "/console/review", draft()),
  async learn() {
    text.value = await (await post("/console/learn", draft())).json();
    text.dispatchEvent(new Event("input"));
    await commands.review();
  },
  backtest: () => show($("#outcome"), "/console/backtest", draft()),
  copilot: () => show($("#outcome"), "/console/copilot", { request: $("#request").value }),
  async apply() {
    const number = await (await post("/console/apply", draft())).json();
    text.defaultValue = text.value;
    reload(`Version ${number} is in force.`);
  },
});

text.addEventListener("scroll", draw);
text.addEventListener("input", () => {
  problems = [];
  draw();
  $("#outcome").replaceChildren(); // it was about another text
  lintSoon(250);
});
addEventListener("beforeunload", (event) => edited() && event.preventDefault());
draw();
if (!text.readOnly) lintSoon(0);
