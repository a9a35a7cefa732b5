"""The console in Chromium: on a busy day, and on 30 million stored calls with a flood of new ones.

It needs `.ci/setup.d/browser.sh`, and the homes of `bench/busy.py` and `bench/stored.py`.
`python -m bench.console FOLDER` measures only the busy day, and puts a picture of each page in the folder.
"""

import contextlib
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from playwright.sync_api import Page, expect, sync_playwright

from bench import busy
from bench.harness import Row, median, p99
from bench.serving import Running
from bench.stored import loaded_home
from holdwire import Guard
from holdwire.console.site import PAGES
from holdwire.demo import backdrop
from holdwire.demo.story import Story, reset
from holdwire.server.passes import Passes, address
from holdwire.state import Control

LOADS = 7
RATE, SECONDS = 1000, 40


class Errand(NamedTuple):
    what: str
    path: str
    search: tuple[str, str]  # a field, and the words for it
    found: str  # matches the one item that is left
    buttons: list[str]


_AGENT = busy.agent(busy.AGENTS - 1)
_SEARCHES = {
    "a search for a command among a million calls": f"/live?q={quote(busy.COMMAND)}",
    "one agent's calls": f"/live?agent={_AGENT}",
    "the calls that would have been stopped": "/live?outcome=would+have+been+stopped",
    "a search of the holds": "/holds?waiting=INV-4321",
    "the last page of holds": f"/holds?waiting_from={busy.HOLDS - 25}",
}
_ERRANDS = [
    Errand("approve a hold", "/holds", ("waiting", "INV-4321"), ".hold", ["text=Approve once"]),
    Errand("quarantine an agent", "/live", ("agents", _AGENT), "#live-agents li", ["#live-agents li button"]),
    Errand(
        "kill the session of a call made yesterday", "/live", ("q", busy.COMMAND), "#rows > li",
        ["#rows button", "#drawer >> text=Kill session"],
    ),
    Errand(
        "close an incident", "/incidents", ("incidents", "drop-7.example"), ".tabs a",
        [".tabs a", "section:has(.headline:has-text('drop-7.')) >> text=Close"],
    ),
    Errand("lift a ban", "/fleet", ("bans", "drop-3.example"), "#fleet-bans li", ["#fleet-bans li button"]),
]  # fmt: skip

# Ready: the modules have run, no region waits, and that has been painted.
_READY = """
window.ready = new Promise((resolve) => {
  const look = () => document.querySelector("body[data-ready]:not(:has([aria-busy]))")
    ? setTimeout(() => resolve(performance.now())) : requestAnimationFrame(look);
  requestAnimationFrame(look);
});
"""
_DELAYS = """() => {
  window.delays = [];
  new MutationObserver((changes) => requestAnimationFrame(() => setTimeout(() => {
    for (const row of changes.flatMap((change) => [...change.addedNodes])) {
      if (row.dataset) delays.push(Date.now() - row.dataset.time / 1000);
    }
  }))).observe(document.querySelector("#rows"), {childList: true});
}"""
_STALLS = """() => {
  window.stalls = [];
  let last = performance.now();
  setInterval(() => { stalls.push(performance.now() - last - 20); last = performance.now(); }, 20);
}"""
_FLOOD = f"""
import time
from holdwire import Guard
with Guard() as guard:
    sessions, start = [guard.session(f"agent-{{n}}") for n in range(50)], time.monotonic()
    for n in range({RATE * SECONDS}):
        sessions[n % 50].check("shell", {{"command": f"git log -n {{n}}" if n % 100 else "rm -rf /"}})
        time.sleep(max(0, start + n / {RATE} - time.monotonic()))
    print({RATE * SECONDS} / (time.monotonic() - start))
"""


def _load(page: Page, what: str, path: str) -> Row:
    times = []
    for _ in range(LOADS):
        page.goto(path)
        times.append(page.evaluate("ready"))
    figure = f"{median(times):.0f} ms; the first load {times[0]:.0f} ms"
    return Row(f"{what} is ready, median", figure, "500 ms", median(times) <= 500)


def _delay(page: Page, server: Running) -> Row:
    page.goto("/live")
    page.wait_for_selector("#connection.up")
    page.evaluate(_DELAYS)
    for number in range(60):
        server.post("/v1/check", agent="bench", session="s", tool="get_order", args={"order": number})
        time.sleep(0.113)
    delays = page.evaluate("delays")
    figure = f"median {median(delays):.0f} ms, p99 {p99(delays):.0f} ms, over {len(delays)} calls"
    return Row("from a decision to its painted row", figure, "100 ms", p99(delays) <= 100)


def _flood(page: Page) -> Iterator[Row]:
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def metrics() -> dict[str, float]:
        tools.send("HeapProfiler.collectGarbage")
        return {each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]}

    with subprocess.Popen([sys.executable, "-c", _FLOOD], stdout=subprocess.PIPE) as flood:
        time.sleep(SECONDS / 4)
        early, began = metrics(), time.monotonic()
        page.evaluate(_STALLS)
        rate = float(flood.communicate()[0])
    stall, took, late = p99(page.evaluate("stalls")), time.monotonic() - began, metrics()
    busy = (late["TaskDuration"] - early["TaskDuration"]) / took
    what, kept_up = f"the tab at {rate:,.0f} calls a second", rate > 0.95 * RATE
    figure = f"a timer is at most {stall:.0f} ms late (p99); the page's thread is {busy:.0%} busy"
    yield Row(what, figure, "responsive: 100 ms", kept_up and stall <= 100)
    heaps = [each["JSHeapUsedSize"] / 1e6 for each in (early, late)]
    figure = f"heap {heaps[0]:.1f} to {heaps[1]:.1f} MB, nodes {early['Nodes']:,.0f} to {late['Nodes']:,.0f}"
    flat = heaps[1] < heaps[0] + 1 and late["Nodes"] < 1.2 * early["Nodes"]
    yield Row(f"its memory, over {took:.0f} s", figure, "flat", kept_up and flat)


@contextlib.contextmanager
def _console(home: Path) -> Iterator[tuple[Page, Running]]:
    """A signed-in page on a home, after the demo's story. `HOLDWIRE_HOME` must name the home."""
    with contextlib.closing(Running(home)) as server, Guard(home=home) as guard, sync_playwright() as driver:
        backdrop.furnish(guard)
        backdrop.begin(guard)
        for stage in Story(guard).stages:
            list(stage.play())
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=server.url, viewport={"width": 1440, "height": 900})
        page.add_init_script(_READY)
        page.goto(address(server.url, Passes(guard.control).link("bench")))
        page.wait_for_selector("#connection.up")
        yield page, server


def on_home(home: Path) -> Iterator[Row]:
    """The figures for a home whose store is loaded."""
    with Control(home) as control:
        reset(control)  # the home may have seen the story before
    with _console(home) as (page, server):
        yield from (_load(page, each.title, each.path) for each in PAGES.values())
        yield _delay(page, server)
        yield from _flood(page)


def _errand(page: Page, errand: Errand) -> Row:
    """From a page to the action done. Each search or press is a step, with its confirmation."""
    what, path, (field, words), found, buttons = errand
    page.goto(path)
    page.evaluate("ready")
    page.fill(f"input[name={field}]", words)
    expect(page.locator(found)).to_have_count(1, timeout=60_000)
    for button in buttons:
        page.locator(button).click()
    if page.locator("#confirm[open]").count():
        page.click("#confirmed")
    expect(page.locator("#toast:not(.bad)")).not_to_be_empty(timeout=60_000)
    steps = 1 + len(buttons)
    return Row(
        f"busy day: steps to {what}", f"{steps}, and then: {page.inner_text('#toast')}", "3", steps <= 3
    )


def _pictures(page: Page, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for each, theme, width in product(PAGES.values(), ("light", "dark"), (1440, 390)):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme="dark" if theme == "dark" else "light")
        page.goto(each.path)
        page.evaluate("ready")
        page.screenshot(
            path=folder / f"{each.title}-{theme}-{width}.png", full_page=True, animations="disabled"
        )


def busy_day(pictures: Path | None = None) -> Iterator[Row]:
    with busy.busy_home() as home, _console(home) as (page, _):
        page.goto("/evidence")
        page.wait_for_selector("#evidence-ledger:not(:has([data-again]))", timeout=600_000)
        yield from (_load(page, f"busy day: {each.title}", each.path) for each in PAGES.values())
        yield from (_load(page, f"busy day: {what}", path) for what, path in _SEARCHES.items())
        yield from (_errand(page, errand) for errand in _ERRANDS)
        if pictures:
            _pictures(page, pictures)


def measure(corpus: Path | None) -> Iterator[Row]:
    yield from busy_day()
    with loaded_home() as home:
        yield from on_home(home)


if __name__ == "__main__":
    for row in busy_day(Path(sys.argv[1])):
        print(f"{row.what}: {row.figure}", flush=True)
