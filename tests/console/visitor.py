"""A person at a real browser, who uses only the keyboard."""

import os
import shutil
from pathlib import Path

from holdwire.server.passes import Passes, address

AXE = Path(__file__).parents[2] / ".tools/browser/node_modules/axe-core/axe.min.js"
PATIENCE = int(
    os.environ.get("BROWSER_PATIENCE", "300000")
)  # ms: on a busy machine the fleet's store gives way to everything else
READY = "body[data-ready]:not(:has([aria-busy])) #connection.up"
PROGRAMS = {"chromium": "chromium", "firefox": "firefox-esr"}

# Playwright turns off Chromium's background traffic, and most of Firefox's. Tests name no host but by number.
_FIREFOX = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "media.gmp-manager.updateEnabled": False,
    "ui.prefersReducedMotion": 1,
}
_BEHIND = "e => e === document.activeElement ? null : e.compareDocumentPosition(document.activeElement) & 4"
_AUDIT = """async ([theme, rules]) => {
  const chosen = document.documentElement.dataset;
  const before = chosen.theme;
  chosen.theme = theme;
  const only = rules ? {runOnly: rules} : {};
  const alike = {exclude: ['.heatmap tr:nth-child(n+4)']};
  const {violations} = await axe.run(alike, {resultTypes: ['violations'], ...only});
  before ? (chosen.theme = before) : delete chosen.theme;
  return violations.filter((v) => ['serious', 'critical'].includes(v.impact))
    .map((v) => `${v.id}: ${v.nodes[0].html} ${v.nodes[0].failureSummary}`);
}"""


def launch(playwright, name):
    """Debian's own builds. Its Firefox is driven over WebDriver BiDi, where media cannot be emulated."""
    path = shutil.which(PROGRAMS[name])
    if name == "chromium":
        return playwright.chromium.launch(executable_path=path)
    env = {**os.environ, "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}  # or else it ignores `services.settings.server`
    return playwright.firefox.launch(
        channel="moz-firefox", executable_path=path, firefox_user_prefs=_FIREFOX, env=env
    )


def link(rig):
    return address(rig.url, Passes(rig.control).link("ana"))


class Visitor:
    def __init__(self, browser, link):
        url = link.partition("/sign-in")[0]
        self.errors = []
        still = {"reduced_motion": "reduce"} if browser.browser_type.name == "chromium" else {}
        page = self.page = browser.new_context(base_url=url, **still).new_page()
        page.set_default_timeout(PATIENCE)
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("dialog", lambda dialog: (self.errors.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(url) or self.errors.append(request.url))
        page.goto(link)
        if "#" in link:
            page.wait_for_selector(READY)

    def go(self, path):
        self.page.goto(path)
        self.page.wait_for_selector(READY)

    def reach(self, target):
        """Tab to an element."""
        element = target.element_handle()
        element.wait_for_element_state("enabled")
        for _ in range(200):
            behind = element.evaluate(_BEHIND)
            if behind is None:
                return
            self.page.keyboard.press("Shift+Tab" if behind else "Tab")
        raise AssertionError(f"the keyboard cannot reach {target}")

    def press(self, name, within=":root"):
        self.reach(self.page.locator(within).get_by_role("button", name=name).first)
        self.page.keyboard.press("Enter")

    def write(self, selector, text):
        self.reach(self.page.locator(selector))
        self.page.keyboard.press("Control+End")
        self.page.keyboard.insert_text(text)

    def forgive(self, words):
        """Errors that the test has caused on purpose."""
        self.errors[:] = [error for error in self.errors if words not in error]

    def violations(self):
        """What axe finds serious, in both themes."""
        page, found = self.page, []
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE.read_text())
        for theme, rules in ("light", None), ("dark", ["color-contrast"]):
            found += page.evaluate(_AUDIT, [theme, rules])
        return found
