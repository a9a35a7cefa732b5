"""Signing in, and what a cookie may do."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest

from holdwire.console.site import PAGES, REGIONS
from holdwire.server import passes
from holdwire.server.passes import Passes
from holdwire.state import caller
from tests.server.rig import client
from tests.server.test_access import routes
from tests.support import LARGE, stored


def signed_in(rig, secret):
    browser = rig.client(None)
    return browser, browser.post("/sign-in", json={"secret": secret}).raise_for_status().json()["key"]


def test_without_sign_in_there_is_only_the_sign_in_page(rig):
    assert rig.nobody.get("/").headers["location"] == "/sign-in"
    for page in PAGES.values():
        assert rig.nobody.get(page.path, headers={"accept": "text/html"}).status_code == 303
    assert {rig.nobody.get(f"/console/{name}").status_code for name in (*REGIONS, "stream")} == {401}
    for response in rig.nobody.get("/sign-in"), rig.viewer.get("/live"):
        policy = response.headers["content-security-policy"]
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )
    assert rig.nobody.post("/console/demo/play").status_code in (404, 405)


def test_a_link_works_once_and_not_late(rig, monkeypatch):
    secret = Passes(rig.control).link("ana")
    browser, key = signed_in(rig, secret)
    (cookie,) = browser.cookies.jar
    assert browser.get("/v1/whoami").json()["name"] == "ana" and cookie.has_nonstandard_attr("HttpOnly")
    monkeypatch.setitem(passes.SECONDS, "link", -1)
    for refused in secret, cookie.value, Passes(rig.control).link("ana"), "":
        assert rig.nobody.post("/sign-in", json={"secret": refused}).status_code == 401
    assert not any(each.encode() in stored(rig.home) for each in (secret, key, cookie.value))


def test_a_cookie_without_its_key_changes_nothing(rig):
    approve = f"/v1/holds/{rig.check('send_money', LARGE)['hold']}/approve"
    browser, key = signed_in(rig, Passes(rig.control).link("ana"))
    assert key not in browser.get("/holds").text
    for path in approve, "/v1/check", "/sign-in/end", "/console/share":
        for headers in {}, {"x-holdwire-key": "x"}, {"x-holdwire-key": key, "origin": "http://127.0.0.1:1"}:
            body = {"agent": "a", "session": "s", "tool": "t"}
            assert browser.post(path, headers=headers, json=body).status_code == 403
    assert browser.post(approve, headers={"x-holdwire-key": key}).json()["by"] == "ana"
    copy = dict(browser.cookies)
    browser.post("/sign-in/end", headers={"x-holdwire-key": key})
    browser.cookies = copy
    assert browser.get("/live").status_code == 401


def test_a_token_signs_in_with_its_role_until_it_is_revoked(rig):
    assert rig.nobody.post("/sign-in", json={"secret": rig.secrets["agent"]}).status_code == 403
    browser, key = signed_in(rig, f" {rig.secrets['viewer']}\n")
    assert "data-post" not in browser.get("/live").text
    assert (
        browser.post("/v1/hold-mode", json={"on": False}, headers={"x-holdwire-key": key}).status_code == 403
    )
    with browser.stream("GET", "/console/stream") as stream:
        rig.server.tokens.revoke("the-viewer", "test")
        rig.check("after_the_end")
        assert b"after_the_end" not in stream.read()
    assert browser.get("/live").status_code == 401


def test_a_share_link_reaches_no_write_and_no_api(rig):
    rig.check("get_weather", {"city": "Oslo"})
    guest, _ = signed_in(rig, Passes(rig.control).share("ana"))
    for method, path, roles in routes():
        if roles and (method != "GET" or path.startswith("/v1")):
            assert guest.request(method, path).status_code == 403, path
    found = [guest.get("/console/live/calls", params={"q": word}).text for word in ("weather", "oslo")]
    assert ["get_weather" in each for each in found] == [True, False]
    rig.operator.post("/console/unshare").raise_for_status()
    assert guest.get("/live").status_code == 401


@pytest.mark.parametrize("command", [["serve", "--port", "0"], ["demo", "--scenario", "normal"]])
def test_the_command_prints_a_link_that_signs_in(command, home, cli):
    with subprocess.Popen(
        [sys.executable, "-m", "holdwire", *command], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            found = next(filter(None, (re.search(r"(http\S+)/sign-in#(\S+)", line) for line in child.stdout)))
            with client(found[1]) as browser:
                browser.post("/sign-in", json={"secret": found[2]}).raise_for_status()
                is_demo = "Play the story" in browser.get("/live").text
                assert is_demo == (command[0] == "demo") == (not any(home.iterdir()))
                if not is_demo:
                    assert json.loads(cli("console", "--json").stdout)["link"].startswith(found[1])
        finally:
            child.send_signal(signal.SIGINT)
    assert child.returncode == 0


def test_a_guarded_agent_gets_no_link(guard, cli):
    assert guard.session().check("shell", {"command": "holdwire console --share"}).verdict == "deny"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as hook:
        assert caller.register(guard.control, hook.pid, ["python", "pytest"]) == os.getpid()
    done = cli("console")
    assert done.returncode and "only a person" in done.stderr and not done.stdout
