"""Who may call what. Every route names its roles."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.types import Scope

from holdwire.server import cookies
from holdwire.server.refusals import Refusal
from holdwire.server.server import Server
from holdwire.server.settings import ServerSettings
from holdwire.state.tokens import ROLES, Role, Token
from holdwire.wire.asgi import header
from holdwire.wire.loopback import is_loopback

Roles = tuple[Role, ...]

OPEN: Roles = ()  # needs no token
ANY: Roles = ROLES
ASK: Roles = ("agent", "operator")
READ: Roles = ("viewer", "operator")
ANSWER: Roles = ("approver", "operator")
ACT: Roles = ("operator",)


def authenticate(server: Server, scope: Scope) -> Token | None:
    """The token that a request proves it has, in its header or by the console's cookie."""
    scheme, _, secret = header(scope["headers"], b"authorization").partition(" ")
    return (
        server.tokens.find(secret.strip()) if scheme.lower() == "bearer" else cookies.token_of(server, scope)
    )


def admit(server: Server, scope: Scope, roles: Roles) -> Token:
    """The request's token, if it has one of `roles` and is within its rate."""
    token = authenticate(server, scope)
    if token is None:
        raise Refusal(
            401,
            "the request has no valid token",
            "send `Authorization: Bearer TOKEN`; `holdwire token create` makes one",
        )
    if token.role not in roles:
        raise Refusal(403, f"the role `{token.role}` may not do this", f"it needs {' or '.join(roles)}")
    server.limits.count_request(token)
    return token


def require_valid(server: Server, token: Token) -> None:
    """For a request that has waited, as its token may have been revoked meanwhile."""
    if not server.tokens.is_valid(token):
        raise Refusal(401, "the token was revoked")


def require_agent(token: Token, agent: str) -> None:
    if not token.speaks_for(agent):
        raise Refusal(
            403, f"this token cannot speak for `{agent}`", f"it is bound to {', '.join(token.agents)}"
        )


def check_site(settings: ServerSettings, scope: Scope) -> None:
    """Refuse what a web page on another site could send, directly or by rebinding its name."""
    host, origin = header(scope["headers"], b"host"), header(scope["headers"], b"origin")
    if not _is_ours(host, settings.hosts, settings.public):
        raise Refusal(403, f"the Host `{host}` does not name this server", "add it with --allow-host")
    if origin and origin.lower().partition("://")[2] != host.lower():
        raise Refusal(403, f"the Origin `{origin}` is not this server")


@lru_cache(maxsize=256)
def _is_ours(host: str, names: frozenset[str], public: bool) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        # An address cannot be rebound, so a public server answers to any.
        return is_loopback(f"//{host}") or name in names or (public and bool(ipaddress.ip_address(name)))
    except ValueError:
        return False
