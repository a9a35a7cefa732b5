import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.visitor import AXE, PATIENCE, Visitor
from tests.server.rig import serving
from tests.support import POLICY


@pytest.fixture
def rig(home):
    (home / "policy.yaml").write_text(POLICY)
    with serving(home) as rig:
        yield rig


# Playwright keeps an event loop running in this thread, so it must end before another module's tests begin.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not (chromium and Path(AXE).exists()):
        pytest.skip("run .ci/setup.d/browser.sh")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a link in a new browser profile. The test fails if a page logs an error or leaves the server."""
    visitors = []

    def visit(link):
        visitors.append(Visitor(browser, link))
        return visitors[-1]

    yield visit
    for visitor in visitors:
        visitor.page.context.close()
        assert visitor.errors == []
