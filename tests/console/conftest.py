import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.visitor import AXE, PATIENCE, PROGRAMS, Visitor, launch
from tests.server.rig import serving
from tests.support import POLICY


def pytest_generate_tests(metafunc):
    """Every test runs in Chromium. Those marked `firefox`, or all with `ALL_IN_FIREFOX=1`, run there too."""
    if "browser" in metafunc.fixturenames:
        twice = os.environ.get("ALL_IN_FIREFOX") or metafunc.definition.get_closest_marker("firefox")
        metafunc.parametrize("browser", list(PROGRAMS)[: 2 if twice else 1], indirect=True, scope="module")


@pytest.fixture
def rig(home):
    (home / "policy.yaml").write_text(POLICY)
    with serving(home) as rig:
        yield rig


# Playwright keeps an event loop running in this thread, so it must end before another module's tests begin.
@pytest.fixture(scope="module")
def browser(request):
    name = getattr(request, "param", "chromium")
    if not (shutil.which(PROGRAMS[name]) and Path(AXE).exists()):
        pytest.skip("run .ci/setup.d/browser.sh")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright, launch(playwright, name) as launched:
        yield launched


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
