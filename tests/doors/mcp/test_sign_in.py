"""OAuth against the official SDK's authorization server. Only the person at the browser is scripted."""

import json
import secrets
import sys

import httpx
import pytest
from mcp import StdioServerParameters
from mcp.server.auth import provider
from mcp.shared.auth import OAuthClientInformationFull

from holdwire.doors.mcp import configs
from holdwire.wire import loopback
from tests.doors.mcp.hosted import BROWSER, hosting
from tests.doors.mcp.rig import HOLDWIRE, call, listening, play, stdio
from tests.support import stored


@pytest.fixture
def hosted(monkeypatch, request):
    """With the parameter `closed` the server registers no clients."""
    monkeypatch.setenv("BROWSER", BROWSER)
    with hosting(registers=not hasattr(request, "param")) as hosted:
        yield hosted


async def price(client):
    return (await client.call_tool("get_price")).content[0].text


def test_the_stdio_form_signs_in_once_and_refreshes(guard, home, hosted):
    url, accounts = hosted

    async def script(client):
        assert await price(client) == "4.50"
        accounts.access.clear()
        assert await price(client) == "4.50"

    play(stdio(*HOLDWIRE, "--url", url), script)
    assert accounts.consents == 1
    files = b"".join(path.read_bytes() for path in (home / "oauth").rglob("*.sqlite3*"))
    assert files and not any(
        token.encode() in files + stored(home) for token in (*accounts.access, *accounts.refresh)
    )


def test_login_serves_the_http_form_until_logout(guard, hosted, cli):
    url, accounts = hosted
    assert "not signed in" in cli("mcp", "logout", url).stderr
    assert cli("mcp", "login", url).stdout.startswith("Signed in to 127.0.0.1")
    with listening(guard, url) as gateway:
        assert play(gateway, price) == "4.50"
        accounts.access.clear()
        assert (play(gateway, price), accounts.consents) == ("4.50", 1)

        def post(**headers):
            return httpx.post(gateway, json=call(1, "get_price"), headers=headers, trust_env=False)

        assert post(authorization="Bearer mine").status_code == 401
        assert "only your own programs" in post(origin="http://localhost:3000").text
        assert cli("mcp", "logout", url).returncode == 0 and not accounts.refresh
        accounts.agrees = False
        assert "the sign-in to" in post().json()["error"]["message"]
        accounts.agrees, accounts.challenges = True, False
        assert (play(gateway, price), accounts.consents) == ("4.50", 2)


def test_the_sdk_is_needed_only_when_a_server_asks(guard, hosted, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp.client", None)
    with listening(guard, hosted[0]) as gateway:
        assert "holdwire[oauth]" in httpx.post(gateway, json=call(1, "add"), trust_env=False).text


@pytest.mark.parametrize("hosted", ["closed"], indirect=True)
def test_a_client_that_the_user_registered_signs_in_and_refreshes(guard, home, hosted, cli, monkeypatch):
    url, accounts = hosted
    issuer = url.removesuffix("/mcp")
    with loopback.listen(0) as free:
        back = f"{loopback.address(free)}/back"
    accounts.clients["mine"] = OAuthClientInformationFull(
        client_id="mine",
        client_secret=(secret := secrets.token_hex()),
        redirect_uris=[back],
        scope="shop",
        token_endpoint_auth_method="client_secret_post",
    )
    with listening(guard, url) as gateway:
        refusal = httpx.post(gateway, json=call(1, "get_price"), trust_env=False).text
        assert f"register at {issuer}" in refusal and "--client-id" in refusal
        monkeypatch.setenv("HOLDWIRE_CLIENT_SECRET", secret)
        done = cli("mcp", "login", url, "--client-id=mine", "--issuer", issuer, "--redirect-uri", back)
        assert done.returncode == 0, done.stderr
        accounts.access.clear()
        assert (play(gateway, price), accounts.consents) == ("4.50", 1)
    assert not any(secret.encode() in path.read_bytes() for path in home.glob("oauth/*/*"))


def test_a_wrapped_remote_entry_sends_its_headers(guard, home, hosted, tmp_path):
    url, accounts = hosted
    accounts.access["mine"] = provider.AccessToken(token="mine", client_id="a", scopes=["shop"], resource=url)
    entry = {"type": "http", "url": url, "headers": {"Authorization": "Bearer mine"}}
    (path := tmp_path / "mcp.json").write_text(json.dumps({"servers": {"shop": entry}}))
    configs.wrap(path, [f"--home={home}"], remote=True)
    wrapped = StdioServerParameters(**json.loads(path.read_text())["servers"]["shop"])
    assert (play(wrapped, price), accounts.consents) == ("4.50", 0)
