import json

import pytest

from holdwire.state.bans import spelling


@pytest.mark.parametrize(
    ("typed", "banned"),
    [
        (" Drop.Example.NET. ", "drop.example.net"),
        ("https://drop.example.net:8443/", "drop.example.net"),
        ("bücher.example.net", "xn--bcher-kva.example.net"),
        ("http://[2001:db8::1]:80", "2001:db8::1"),
        ("Eve@Example.org", "eve@example.org"),
        ("https://example.org/Shared/page", "https://example.org/shared/page"),
        ("GB29NWBK60161331926819", "gb29nwbk60161331926819"),
    ],
)
def test_a_destination_is_banned_as_targets_spell_it(typed, banned):
    assert spelling(typed) == banned


def test_a_host_is_banned_listed_and_lifted(cli, guard):
    def verdict():
        return guard.session("bot").check("fetch_page", {"url": "https://a.drop.example.net/x"}).verdict

    assert (
        cli("ban", "https://Drop.example.net/", "--note", "phishing").stdout
        == "`drop.example.net` is banned.\n"
    )
    assert verdict() == "deny"
    assert json.loads(cli("ban", "--json").stdout)["drop.example.net"]["reason"] == "phishing"
    assert "did you mean `drop.example.net`" in cli("ban", "dropp.example.net", "--lift").stderr
    assert "empty" in cli("ban", " ").stderr
    assert cli("ban", "drop.example.net", "--lift").returncode == 0
    assert verdict() == "allow" and cli("ban").stdout == "Nothing is banned.\n"


def test_a_guarded_agent_cannot_lift_a_ban(guard):
    assert (
        guard.session().check("shell", {"command": "holdwire ban drop.example.net --lift"}).verdict == "deny"
    )
