"""Sign-in against a real OpenID provider on loopback."""

import subprocess
import time
from pathlib import Path

import httpx
import pytest

from holdwire import HoldwireError
from holdwire.model import Acted
from holdwire.server import oidc
from holdwire.server.passes import Passes
from tests.console.test_access import signed_in
from tests.console.visitor import READY
from tests.server.rig import client, eventually, process, serving
from tests.support import LARGE, POLICY, records, stored

TOOLS = Path(__file__).parents[2] / ".tools"


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """A server whose `settings` name a running provider."""
    node = TOOLS / "mcp/node/bin/node"
    if not (node.exists() and (TOOLS / "typescript/node_modules/oidc-provider").exists()):
        pytest.skip("run .ci/setup.d/typescript.sh")
    home = tmp_path_factory.mktemp("team")
    (home / "policy.yaml").write_text(POLICY)
    with serving(home) as rig:
        command = [node, Path(__file__).with_name("provider.mjs"), rig.url + oidc.CALLBACK]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as provider:
            try:
                rig.settings = {
                    "ISSUER": next(line for line in provider.stdout if line.startswith("http")).strip(),
                    "CLIENT_ID": "holdwire",
                    "CLIENT_SECRET": "a-test-secret",
                    "CONSOLE": rig.url,
                    "SCOPES": "email profile groups",
                    "OPERATORS": "admins, security",
                    "VIEWERS": "staff",
                }
                yield rig
            finally:
                provider.kill()


def configured(team, **changes):
    team.server.services.offer(oidc.Provider(team.settings | changes))
    return team.client(None)


def callback_for(browser, person, **forged):
    """Signs in at the provider, and returns the address that it sends the browser back to."""
    url = httpx.URL(browser.get(oidc.START).headers["location"]).copy_merge_params(forged)
    assert url.params["code_challenge_method"] == "S256" and url.params["state"] and url.params["nonce"]
    forms = [{"prompt": "login", "login": person}, {"prompt": "consent"}]
    while url.path != oidc.CALLBACK:
        response = browser.post(url, data=forms.pop(0)) if "interaction" in url.path else browser.get(url)
        url = url.join(response.headers["location"])
    return url


def finish(browser, callback):
    secret = browser.get(callback).headers["location"].partition("#")[2]
    return browser.post("/sign-in", json={"secret": secret}).json()["key"]


def assert_refused(browser, callback, status, cause):
    response = browser.get(callback)
    assert response.status_code == status and cause in response.text, response.text
    assert browser.get("/v1/whoami").status_code == 401


def test_a_person_signs_in_with_a_browser_and_the_ledger_names_them(team, browser):
    configured(team)
    hold = team.check("send_money", LARGE)["hold"]
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{team.url}/holds")
        page.get_by_role("link", name="single sign-on").click()
        page.fill("[name=login]", "ana")
        page.fill("[name=password]", "any")
        page.click("button[type=submit]")
        page.get_by_role("button", name="Continue").click()
        page.wait_for_selector(READY)
        assert page.url == f"{team.url}/holds"
        page.locator(".hold").get_by_role("button", name="Approve once").click()
        eventually(lambda: page.title() and team.control.holds.get(hold).state == "approved")
    acts = [(each.action, each.by, each.subject) for each in records(team.home, Acted)]
    assert {("console.sign-in", "ana@example.com", "ana"), ("hold.approve", "ana@example.com", hold)} <= {
        *acts
    }
    assert b"a-test-secret" not in stored(team.home)


def test_a_viewer_s_group_only_reads_for_half_a_day(team, monkeypatch):
    browser = configured(team, CLIENT_ID="public", CLIENT_SECRET="")
    key = finish(browser, callback_for(browser, "vic"))
    me = browser.get("/v1/whoami").json()
    assert (me["name"], me["role"]) == ("ana@example.com (vic)", "viewer")  # he only says that he is Ana
    assert (
        browser.post("/v1/hold-mode", json={"on": False}, headers={"x-holdwire-key": key}).status_code == 403
    )
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 13 * 3600)
    assert browser.get("/v1/whoami").status_code == 401


@pytest.mark.parametrize(
    ("person", "name"), [("eve", "&lt;b&gt;eve&lt;/b&gt;@example.com"), ("kim", "(kim)")]
)
def test_a_person_in_no_mapped_group_gets_nothing(team, person, name):
    browser = configured(team)
    assert_refused(browser, callback_for(browser, person), 403, f"{name} is in no group")


@pytest.mark.parametrize(
    ("forged", "cause"),
    [
        ({"state": "other"}, "state"),
        ({"nonce": "other"}, "nonce"),
        ({"code_challenge": "a" * 43}, "invalid_grant"),
    ],
)
def test_an_answer_to_another_request_is_refused(team, forged, cause):
    browser = configured(team)
    assert_refused(browser, callback_for(browser, "ana", **forged), 401, cause)


def test_groups_are_not_taken_from_another_person_s_user_info(team):
    browser = configured(team)
    assert_refused(browser, callback_for(browser, "max"), 401, "sub does not match")


def test_an_answer_works_once_and_only_in_the_browser_that_asked(team):
    browser, other = configured(team), team.client(None)
    callback = callback_for(browser, "ana")
    assert_refused(other, callback, 401, "another browser")
    other.cookies = httpx.Cookies(browser.cookies)
    configured(team)  # as on another replica
    assert finish(browser, callback)
    assert_refused(other, callback, 401, "invalid_grant")


def test_a_wrong_secret_or_an_absent_provider_is_explained(team):
    browser = configured(team, CLIENT_SECRET="wrong")
    assert_refused(browser, callback_for(browser, "ana"), 401, "invalid_client")
    assert_refused(configured(team, ISSUER=team.url), oidc.START, 502, "provider cannot be used")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"CLIENT_ID": ""}, "needs HOLDWIRE_OIDC_CLIENT_ID"),
        ({"ISSUER": "http://login.example.com"}, "ISSUER is not an `https://`"),
        ({"OPERATORS": " , ", "VIEWERS": ""}, "names a group"),
    ],
)
def test_bad_settings_are_refused(team, change, cause):
    with pytest.raises(HoldwireError, match=cause):
        oidc.Provider(team.settings | change)


def test_the_command_takes_its_settings_from_the_environment(team, home, monkeypatch):
    for name, value in team.settings.items():
        monkeypatch.setenv(f"HOLDWIRE_OIDC_{name}", value)
    with process(home) as (_, url), client(url) as browser:
        assert browser.get(oidc.START).headers["location"].startswith(team.settings["ISSUER"])


def test_an_operator_who_opens_their_own_share_link_stays_an_operator(rig):
    browser, key = signed_in(rig, Passes(rig.control).link("ana"))
    browser.post("/sign-in", json={"secret": Passes(rig.control).share("ana")}).raise_for_status()
    browser.post("/v1/hold-mode", json={"on": True}, headers={"x-holdwire-key": key}).raise_for_status()
    browser.post("/sign-in/end", headers={"x-holdwire-key": key})
    assert browser.get("/live").status_code == 401
    assert "single sign-on" not in browser.get("/sign-in").text
