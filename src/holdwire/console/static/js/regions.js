// Keeps each region of the page fresh, with at most one request at a time and one a second.

import { get } from "./api.js";
import { $, $$, morph, parse } from "./dom.js";

const REST = 1000;
const SETTLE = 500;
const title = document.title;
const turns = new WeakMap();

export function query(more = {}) {
  const given = Object.fromEntries(new URLSearchParams(location.search));
  return new URLSearchParams({ ...given, page: document.body.dataset.page, ...more });
}

// This page's address with changes. An empty value removes its name.
export function withQuery(changes) {
  const given = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) value ? given.set(name, value) : given.delete(name);
  return location.pathname + (given.size ? `?${given}` : "");
}

export const readdress = (changes) => history.replaceState(null, "", withQuery(changes));

export async function load(region) {
  const turn = (region.turn = Symbol());
  region.dispatchEvent(new Event("asked"));
  const markup = await get(`/console/${region.dataset.region}?${query()}`);
  if (region.turn !== turn) return;
  const tops = new Map(cards(region).map((card) => [card, card.offsetTop]));
  const focused = region.contains(document.activeElement);
  morph(region, parse(markup));
  region.removeAttribute("aria-busy");
  pin(region);
  if (focused && !region.contains(document.activeElement)) (region.querySelector(".hold") ?? $("#main")).focus({ preventScroll: true });
  if (cards(region).some((card) => moved(card, tops))) settle(region);
  if (region.querySelector("[data-again]")) refresh(region);
  showCount();
  region.dispatchEvent(new Event("drawn"));
}

// An incident goes into the address once it is shown, so that a newer one never takes its place.
function pin(within) {
  const id = within.querySelector("[data-pin]")?.dataset.pin;
  if (id && !query().has("id")) readdress({ id });
}

// What a person answers: a hold or a cure. A new one counts as moved when it comes as another goes.
const cards = (region) => [...region.querySelectorAll("[data-answered]")];

function moved(card, tops) {
  return tops.has(card) ? tops.get(card) !== card.offsetTop : [...tops.keys()].some((old) => !old.isConnected);
}

function settle(region) {
  region.classList.add("settling");
  clearTimeout(region.settled);
  region.settled = setTimeout(() => region.classList.remove("settling"), SETTLE);
}

function showCount() {
  const waiting = $(".count.holds")?.textContent;
  document.title = waiting ? `(${waiting}) ${title}` : title;
}

async function refresh(region) {
  if (turns.has(region)) return void turns.set(region, "again");
  do {
    turns.set(region, "once");
    await load(region).catch(() => {}); // the connection's own state says that the server is away
    await new Promise((resolve) => setTimeout(resolve, REST));
  } while (turns.get(region) === "again");
  turns.delete(region);
}

export function changed(topics) {
  for (const region of $$("[data-region]")) {
    const on = region.dataset.on.split(" ").filter(Boolean);
    if (on.some((topic) => topics.includes(topic) || topics.includes("all"))) refresh(region);
  }
}

// After the person's own action, what can be drawn at once is.
export function acted() {
  const quick = $$("[data-region]:not([data-on*=missed], #policy-editor, [data-on*=minute])");
  return Promise.allSettled(quick.map(load));
}

showCount();
pin(document);
for (const region of $$("[data-region][aria-busy], [data-region]:has([data-again])")) refresh(region);
setInterval(() => document.hidden || changed(["minute"]), 60_000);
