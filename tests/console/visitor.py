"""A person at a real browser, who uses only the keyboard."""

from pathlib import Path

from holdwire.server.passes import Passes, address

AXE = Path(__file__).parents[2] / ".tools/browser/node_modules/axe-core/axe.min.js"
PATIENCE = 300_000  # ms: on a busy machine the fleet's store gives way to everything else
READY = "body[data-ready]:not(:has([aria-busy])) #connection.up"

_BEHIND = "e => e === document.activeElement ? null : e.compareDocumentPosition(document.activeElement) & 4"
_AUDIT = """async (rules) => {
  const only = rules ? {runOnly: rules} : {};
  const alike = {exclude: ['.heatmap tr:nth-child(n+4)']};
  const {violations} = await axe.run(alike, {resultTypes: ['violations'], ...only});
  return violations.filter((v) => ['serious', 'critical'].includes(v.impact))
    .map((v) => `${v.id}: ${v.nodes[0].html} ${v.nodes[0].failureSummary}`);
}"""


def link(rig):
    return address(rig.url, Passes(rig.control).link("ana"))


class Visitor:
    def __init__(self, browser, link):
        url = link.partition("/sign-in")[0]
        self.errors = []
        page = self.page = browser.new_context(base_url=url, reduced_motion="reduce").new_page()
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
        for scheme, rules in ("light", None), ("dark", ["color-contrast"]):
            page.emulate_media(color_scheme=scheme)
            found += page.evaluate(_AUDIT, rules)
        return found
