"""A remote MCP server behind the official SDK's authorization server, and a browser that consents."""

import contextlib
import secrets
import shlex
import sys
import time

from mcp.server.auth import provider
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

from holdwire.wire import loopback

_VISIT = (
    "import sys, urllib.request as u; u.build_opener(u.ProxyHandler({})).open(sys.argv[1]); print('noise')"
)
BROWSER = shlex.join([sys.executable, "-S", "-c", _VISIT, "%s"])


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


@contextlib.contextmanager
def hosting(registers=True):
    """The server's URL, and its accounts."""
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
            client_registration_options=ClientRegistrationOptions(enabled=registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        shop = MCPServer("shop", auth_server_provider=accounts, auth=settings, log_level="CRITICAL")
        shop.tool("get_price")(lambda: "4.50")
        made.append(shop.streamable_http_app())
        with loopback.running(made[0]):  # runs its lifespan
            yield f"{address}/mcp", accounts
