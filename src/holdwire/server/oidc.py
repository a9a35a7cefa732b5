"""Who a person is, by OpenID Connect: the code flow with PKCE, state and nonce, through Authlib."""

import os
from collections.abc import Mapping
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from holdwire.core import rulings
from holdwire.errors import HoldwireError
from holdwire.server.passes import MEMBER
from holdwire.server.refusals import Refusal
from holdwire.state.remarks import remark
from holdwire.state.tokens import MAX_NAME, Role, Token
from holdwire.text import shorten
from holdwire.wire.loopback import is_loopback

START, CALLBACK = "/sign-in/oidc", "/sign-in/oidc/callback"
_PREFIX = "HOLDWIRE_OIDC_"
_ROLES: dict[Role, str] = {"operator": "OPERATORS", "viewer": "VIEWERS"}  # the first that fits is given
_HELP = "see docs/console.md"
_SECONDS = 10


def from_environment() -> "Provider | None":
    given = {
        name.removeprefix(_PREFIX): text.strip()
        for name, text in os.environ.items()
        if name.startswith(_PREFIX)
    }
    return Provider(given) if any(given.values()) else None


class Provider:
    """`request.session` must be kept from `redirect` to `person`, where only that browser has it."""

    def __init__(self, given: Mapping[str, str]) -> None:
        for name in "ISSUER", "CLIENT_ID", "CONSOLE":
            if not given.get(name):
                raise HoldwireError(f"sign-in with OpenID Connect needs {_PREFIX}{name}", _HELP)
        for name in "ISSUER", "CONSOLE":
            url = given[name]
            if not (url.startswith("https://") or (url.startswith("http://") and is_loopback(url))):
                raise HoldwireError(f"{_PREFIX}{name} is not an `https://` address", _HELP)
        self._groups = {
            role: {group.strip() for group in given.get(name, "").split(",")} - {""}
            for role, name in _ROLES.items()
        }
        if not any(self._groups.values()):
            raise HoldwireError(f"neither {_PREFIX}OPERATORS nor {_PREFIX}VIEWERS names a group", _HELP)
        self.console = given["CONSOLE"].rstrip("/")
        self._claim = given.get("GROUPS_CLAIM") or "groups"
        try:
            from authlib.integrations.starlette_client import OAuth
        except ImportError:
            raise HoldwireError(
                "sign-in with OpenID Connect needs Authlib", "pip install 'holdwire[oidc]'"
            ) from None
        scope = f"openid {given.get('SCOPES') or 'email profile'}"
        self._client: Any = OAuth().register(
            "provider",
            client_id=given["CLIENT_ID"],
            client_secret=given.get("CLIENT_SECRET") or None,
            server_metadata_url=f"{given['ISSUER'].rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": scope, "code_challenge_method": "S256", "timeout": _SECONDS},
        )

    async def redirect(self, request: Request) -> Response:
        try:
            response: Response = await self._client.authorize_redirect(request, self.console + CALLBACK)
        except Exception as error:
            raise _failure(502, "the identity provider cannot be used", error) from error
        return response

    async def person(self, request: Request) -> Token:
        """Whom the provider has sent back, with the role of their groups."""
        if not request.session:
            raise Refusal(401, "the sign-in took too long, or began in another browser", "try again")
        try:
            tokens = await self._client.authorize_access_token(request)
            if "id_token" not in tokens:  # without it, Authlib verifies nothing
                raise HoldwireError("the provider sent no ID token")
            claims = tokens["userinfo"]
            is_whole = {self._claim, "email"} <= claims.keys()
            if not is_whole and "userinfo_endpoint" in self._client.server_metadata:
                claims = await self._client.userinfo(token=tokens) | claims
        except Exception as error:
            raise _failure(401, "the sign-in failed", error) from error
        name, listed = shorten(remark(_name(claims)), MAX_NAME), claims.get(self._claim)
        groups = listed if isinstance(listed, list) else [listed]
        for role, wanted in self._groups.items():
            if any(group in groups for group in wanted):
                return Token(MEMBER, name, role, subject=remark(str(claims["sub"])))
        raise Refusal(403, f"{name} is in no group that may use this console", "ask whoever runs the server")


def _name(claims: Mapping[str, Any]) -> str:
    """A person may type in any user name or unverified address, so only the subject tells who they are."""
    if claims.get("email") and claims.get("email_verified") in (True, "true"):
        return str(claims["email"])
    return f"{shorten(str(claims.get('preferred_username') or 'user'), 48)} ({claims['sub']})"


def _failure(status: int, what: str, error: Exception) -> Refusal:
    cause = rulings.explain(HoldwireError(str(error) or type(error).__name__))[0]
    return Refusal(status, f"{what}: {shorten(cause, 300)}", "try again")
