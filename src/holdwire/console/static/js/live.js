// The stream of calls: new rows, filters, pausing and going back in time.

import { attempt, commands, openDrawer } from "./actions.js";
import { get } from "./api.js";
import { $, parse } from "./dom.js";
import { load, readdress } from "./regions.js";
import { connect } from "./stream.js";
import { now, shows } from "./time.js";

const MAX_ROWS = 100;
const region = $("#live-calls");
const scrub = $("#scrub");
let paused = false;
let pausedAt;
let typing;
let calm;
let meanwhile = []; // rows that came while the list was being fetched, and may be newer than it

function setPaused(on, until = 0) {
  if (on && !paused) pausedAt = Math.max(now(), ($("#rows > li")?.dataset.time ?? 0) / 1000 + 1);
  paused = on;
  $("#pause").ariaPressed = String(on);
  scrub.ariaValueText = $("#scrubbed").textContent = until ? shows.date(until / 1000) : on ? "paused" : "now";
  if (!until) scrub.value = scrub.max;
}

async function filter(changes) {
  readdress(changes);
  connect();
  await load(region).catch(() => {});
}

function soon(changes) {
  clearTimeout(typing);
  typing = setTimeout(filter, 120, changes);
}

Object.assign(commands, {
  pause() {
    setPaused(!paused);
    filter({ until: paused ? Math.round(pausedAt * 1000) : "" });
  },
  async older() {
    const until = $("#rows > :last-child").dataset.time;
    setPaused(true, Number(until));
    await filter({ until });
    scrollTo(0, 0);
  },
});

$("#filters").addEventListener("input", ({ target, currentTarget }) => {
  if (target !== scrub) return soon(Object.fromEntries(new FormData(currentTarget)));
  const share = scrub.value / scrub.max;
  const newest = paused ? pausedAt : now();
  const oldest = Number($("#rows")?.dataset.oldest) || newest;
  const until = share < 1 ? Math.round((oldest + (newest - oldest) * share) * 1000) : 0;
  setPaused(share < 1, until);
  soon({ until });
});

function add(rows) {
  const list = $("#rows");
  if (paused || !list) return;
  const shown = new Set([...list.children].map((row) => row.dataset.key));
  list.prepend(...[...parse(rows).children].filter((row) => !shown.has(row.dataset.key)));
  while (list.childElementCount > MAX_ROWS) list.lastChild.remove();
}

region.addEventListener("asked", () => (meanwhile = []));
region.addEventListener("drawn", () => meanwhile.forEach(add));

addEventListener("news", ({ detail: { rows, skipped } }) => {
  if (paused || !rows) return;
  meanwhile = [...meanwhile.slice(-10), rows];
  add(rows);
  if (!skipped) return;
  $("#thinned").textContent = "Too many to show each: stops come first. Pause to see them all.";
  clearTimeout(calm);
  calm = setTimeout(() => $("#thinned").replaceChildren(), 3000);
});

const asked = new URLSearchParams(location.search);
const until = Number(asked.get("until"));
setPaused(until > 0, until);
if (location.hash === "#search") $("#filters input").focus();
if (asked.has("call")) {
  const which = new URLSearchParams({ id: asked.get("call"), at: asked.get("at") ?? "" });
  $("#drawer").addEventListener("close", () => readdress({ call: "", at: "" }), { once: true });
  await attempt($("#drawer"), async () => openDrawer(await get(`/console/live/call?${which}`)));
}
