"""The console in Chromium, on 30 million stored calls: page loads, the delay of a call, and a flood.

It needs `.ci/setup.d/browser.sh` and the store of `bench/stored.py`.
"""

import contextlib
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from bench.harness import Row, median, p99
from bench.serving import Running
from bench.stored import loaded_home
from holdwire import Guard
from holdwire.console.site import PAGES
from holdwire.demo import backdrop
from holdwire.demo.story import Story, reset
from holdwire.server.passes import Passes, address

LOADS = 7
RATE, SECONDS = 1000, 40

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


def _pages(page: Page) -> Iterator[Row]:
    for each in PAGES.values():
        times = []
        for _ in range(LOADS):
            page.goto(each.path)
            times.append(page.evaluate("ready"))
        figure = f"{median(times):.0f} ms; the first load {times[0]:.0f} ms"
        yield Row(f"{each.title} is ready, median", figure, "500 ms", median(times) <= 500)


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


def on_home(home: Path) -> Iterator[Row]:
    """The figures for a home whose store is loaded. `HOLDWIRE_HOME` must name it."""
    with contextlib.closing(Running(home)) as server, Guard(home=home) as guard, sync_playwright() as driver:
        reset(guard.control)  # the home may have seen the story before
        backdrop.furnish(guard)
        backdrop.begin(guard)
        for stage in Story(guard).stages:
            list(stage.play())
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=server.url, viewport={"width": 1440, "height": 900})
        page.add_init_script(_READY)
        page.goto(address(server.url, Passes(guard.control).link("bench")))
        page.wait_for_selector("#connection.up")
        yield from _pages(page)
        yield _delay(page, server)
        yield from _flood(page)


def measure(corpus: Path | None) -> Iterator[Row]:
    with loaded_home() as home:
        yield from on_home(home)
