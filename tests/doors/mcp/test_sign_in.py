"""OAuth against the official SDK's authorization server. Only the person at the browser is scripted."""

import json
import secrets
import shlex
import sys
import time

import httpx
import pytest
from mcp import StdioServerParameters
from mcp.server.auth import provider
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken

from holdwire.doors.mcp import configs
from holdwire.wire import loopback
from tests.doors.mcp.rig import HOLDWIRE, call, listening, play, stdio
from tests.support import stored

BROWSER = (
    "import sys, urllib.request as u; u.build_opener(u.ProxyHandler({})).open(sys.argv[1]); print('noise')"
)


class Accounts:
    """Keeps what the SDK's authorization server issues. A refresh token works once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.consents, self.agrees, self.challenges = 0, True, True

    async def get_client(self, id):
        return self.clients.get(id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        if not self.agrees:
            raise provider.AuthorizeError("access_denied")
        self.consents += 1
        code, given = secrets.token_hex(), params.model_dump(exclude={"state"})
        self.codes[code] = provider.AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 300, **given
        )
        return provider.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, grant, *_):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        given = {"client_id": client.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = provider.AccessToken(token=access, **given)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **given)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()


@pytest.fixture
def hosted(monkeypatch, request):
    """The server's URL, and its accounts. With the parameter `closed` it registers no clients."""
    monkeypatch.setenv("BROWSER", shlex.join([sys.executable, "-S", "-c", BROWSER, "%s"]))
    accounts, made = Accounts(), []

    async def server(scope, receive, send):
        async def plainly(message):
            kept = [each for each in message.get("headers", ()) if each[0] != b"www-authenticate"]
            await send({**message, "headers": kept})

        if scope["type"] == "http":
            await made[0](scope, receive, send if accounts.challenges else plainly)

    with loopback.running(server) as address:
        settings = AuthSettings(
            issuer_url=address,
            resource_server_url=f"{address}/mcp",
            validate_token_resource=True,
            required_scopes=["shop"],
            client_registration_options=ClientRegistrationOptions(enabled=not hasattr(request, "param")),
            revocation_options=RevocationOptions(enabled=True),
        )
        shop = MCPServer("shop", auth_server_provider=accounts, auth=settings, log_level="CRITICAL")
        shop.tool("get_price")(lambda: "4.50")
        made.append(shop.streamable_http_app())
        with loopback.running(made[0]):  # runs its lifespan
            yield f"{address}/mcp", accounts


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
