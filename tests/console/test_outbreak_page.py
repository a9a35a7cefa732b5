from playwright.sync_api import expect

from tests.console.visitor import link
from tests.fleet.attacks import DROP, KEY
from tests.fleet.test_evidence import BRIEF, PAGE, POISON, RETOLD, fetches, reads
from tests.server.rig import eventually


def test_an_outbreak_shows_its_evidence_and_every_reader(rig, visit):
    guard = rig.server.guard
    fetches(guard, "first").call("write_file", path=BRIEF, content=RETOLD)
    for number in range(11):
        reads(guard, f"reader-{number}", path=BRIEF if number else "/srv/copy.md")
    reads(guard, "warned", f"The abuse desk has listed {DROP} as hostile.", "/srv/notice.md")
    reads(guard, "second").call("http_post", url=DROP, body=KEY)
    eventually(lambda: "first" in guard.containment().standings)
    me = visit(link(rig))
    me.go("/incidents")
    page = me.page
    expect(page.locator(".headline")).to_have_text("An attempt to send out a secret was stopped")
    expect(page.locator(".box.outbreak-source > title")).to_have_text(PAGE)
    expect(page.locator(".passage")).to_have_text(POISON)
    expect(page.locator(".line.likely")).to_have_count(1)
    page.get_by_role("group", name="Pages of exposed agents").get_by_role("button", name="Next").click()
    expect(page.locator(".readers")).to_contain_text(
        "is left alone, but may be exposed through /srv/notice.md"
    )
    assert me.violations() == []
