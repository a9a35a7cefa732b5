from playwright.sync_api import expect

from holdwire import Guard
from tests.bindings import library
from tests.console.test_browser import link


def test_learn_read_the_diff_backtest_and_apply(rig, visit, home):
    with Guard(mode="observe") as guard:
        for seed in range(30):
            library.run(guard, library.session(seed))
    me = visit(link(rig))
    page = me.page
    page.keyboard.type("gp")
    page.wait_for_selector("#lint-state:text('No problems')")
    expect(page.get_by_label("Coverage by tool")).to_contain_text("heuristic")
    me.press("Learn")
    expect(page.locator("#outcome")).to_contain_text("member: $context.member  # 30 of 30 calls")
    me.press("Backtest")
    expect(page.locator("#outcome")).to_contain_text("Looser")
    expect(page.locator("#apply")).to_be_enabled()
    me.press("Apply")
    expect(page.locator("#toast")).to_have_text("Version 2 is in force.")
    expect(page.get_by_label("Coverage by tool")).to_contain_text("It must be the context's mail")
