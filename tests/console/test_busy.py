"""In lists longer than a page, anything can be found, linked to and acted on."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.test_truth import hold, open_incident
from tests.console.visitor import READY, link

pytestmark = pytest.mark.timeout(900)


def find(me, name, words):
    me.write(f"input[name={name}]", words)


@pytest.mark.firefox
def test_holds_are_paged_found_linked_and_answered_in_bulk(rig, visit):
    ids = [hold(rig, 2000 + number, agent=f"payer-{number % 10}") for number in range(40)]
    me = visit(link(rig))
    page, cards = me.page, me.page.locator(".hold")
    expect(page.locator("#rows > li .badge").first).to_have_text("Held")
    rig.act(f"/v1/holds/{ids.pop()}/reject")
    expect(page.locator("#rows > li .badge").first).to_have_text("Rejected")

    page.set_viewport_size({"width": 360, "height": 740})
    me.go("/holds")
    assert page.locator(".count.holds").bounding_box()["height"] < 24
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_role("button", name="Next", exact=True).click()
    expect(cards).to_have_count(14)
    find(me, "waiting", "payer-3")
    expect(cards).to_have_count(4)
    assert me.violations() == []
    me.reach(page.locator("#tick-all"))
    page.keyboard.press("Space")
    late = hold(rig, 9000, agent="payer-3")
    expect(cards).to_have_count(5)
    me.press("Approve selected")
    me.press("Approve selected", "#confirm")
    expect(page.locator("#toast")).to_have_text("Approved 4 holds, once.")
    assert [rig.control.holds.get(id).state for id in (*ids[3::10], late)] == ["approved"] * 4 + ["pending"]

    expect(cards).to_have_count(1)
    me.go(cards.get_by_role("link", name="Copy link").get_attribute("href"))
    expect(cards).to_contain_text([late])
    me.press("Quarantine agent", ".hold")
    me.press("Quarantine agent", "#confirm")
    expect(cards).to_contain_text(["Approving is not enough"])
    me.go("/holds")
    me.press("Reject all 36")
    me.press("Reject all", "#confirm")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    expect(page.locator("#holds-answered .pager")).to_contain_text("1–10 of 41")


def test_any_agent_session_call_and_ban_can_be_reached(rig, visit):
    calls = [
        rig.check("fetch_page", {"url": f"https://site-{n}.example.com/"}, f"agent-{n:02}", f"run-{n:02}")
        for n in range(30)
    ]
    for number in range(55):
        rig.control.ban(f"old-{number:02}.example.net", "test")
    me = visit(link(rig))
    page = me.page
    long_ago = "time => (time.setAttribute('at', 1.6e12), time.textContent)"
    assert re.fullmatch(r"Sep 1\d", page.locator("#rows x-time").last.evaluate(long_ago))
    find(me, "agents", "agent-29")
    me.press("Quarantine agent-29", "#live-agents")
    me.press("Quarantine", "#confirm")
    expect(page.locator("#live-agents li")).to_contain_text(["Quarantined"])
    find(me, "sessions", "site-0.")
    expect(page.locator("#live-sessions li")).to_contain_text([re.compile(r"run-00.*just now.*site-0", re.S)])
    me.press("Kill session run-00")
    me.press("Kill", "#confirm")
    expect(page.locator("#live-sessions")).to_contain_text(re.compile(r"run-00\s*Killed"))

    find(me, "q", "fetch_page")
    page.wait_for_url("**q=fetch_page*")
    me.reach(page.locator("#live-agents a.name"))
    page.keyboard.press("Enter")
    expect(page.locator(".subject")).to_contain_text("agent-29")
    page.wait_for_selector(READY)
    expect(page.locator("#rows > li")).to_have_count(1)
    expect(page.locator("input[name=q]")).to_have_value("fetch_page")
    assert me.violations() == []

    me.press("fetch_page", "#rows")
    address = page.locator("#drawer").get_by_role("link", name="Copy link").get_attribute("href")
    me.go(address)
    expect(page.locator("#drawer")).to_contain_text(calls[29]["id"])
    me.press("Ban site-29.example.com")
    me.press("Ban", "#confirm")
    expect(page.locator("#toast")).to_have_text("The ban is in force.")

    page.goto("/fleet")
    page.wait_for_selector("body[data-ready]")
    find(me, "destination", " https://New.example.org/")
    page.keyboard.press("Enter")
    expect(page.locator("#fleet-bans .name")).to_contain_text(["new.example.org", "site-29.example.com"])
    find(me, "bans", "old-00")
    me.press("Lift the ban on old-00")
    me.press("Lift", "#confirm")
    expect(page.locator("#fleet-bans")).to_contain_text("No ban fits")
    assert rig.check("fetch_page", {"url": "https://new.example.org/a"})["rule"] == "containment.banned"
    page.close()


def test_the_page_stays_on_its_incident_and_any_other_can_be_found(rig, visit):
    for number in range(35):
        open_incident(rig, number)
    me = visit(link(rig))
    page, headline = me.page, me.page.locator(".headline")
    me.go("/incidents")
    open_incident(rig, 99)
    expect(page.locator(".tabs a").first).to_contain_text("Case 99")
    me.press("Kill session")
    me.press("Kill session", "#confirm")
    expect(page.locator(".culprit")).to_contain_text("Killed")
    expect(headline).to_have_text("Case 34")
    assert page.url.endswith("?id=00000034") and rig.control.containment().kills("agent-34", "s")

    find(me, "incidents", "agent-00")
    expect(page.locator(".tabs a")).to_have_count(1)
    me.reach(page.locator(".tabs a"))
    page.keyboard.press("Enter")
    expect(headline).to_have_text("Case 0")
    assert me.violations() == []
