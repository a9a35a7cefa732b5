// What every page runs, and the modules that only some need.

import "./time.js";
import "./stream.js";
import "./preferences.js";
import "./keys.js";
import "./lists.js";

const modules = { "#filters": "./live.js", "#holds-inbox": "./holds.js", "#text": "./editor.js", "#playbook": "./playbook.js", "#fleet-heatmap": "./heatmap.js" };
await Promise.all(Object.entries(modules).map(([needs, path]) => document.querySelector(needs) && import(path)));
document.body.dataset.ready = "";
