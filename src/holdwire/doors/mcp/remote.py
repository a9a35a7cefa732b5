"""Requests to a remote server, with the OAuth sign-in that it asks for. The official SDK runs that flow."""

import asyncio
import contextlib
import re
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import msgspec

from holdwire.doors.mcp.pins import url_name
from holdwire.errors import HoldwireError
from holdwire.home import key, write_atomic
from holdwire.state.seal import seal, unseal
from holdwire.text import visible
from holdwire.wire.asgi import Headers, header
from holdwire.wire.upstream import Upstream, UpstreamReply

SIGN_IN_SECONDS = 45.0  # that a request waits for the person, as clients give up after 60
_ATTEMPTS = 3  # without a token, with the stored one, and with a new one


class Registration(msgspec.Struct, frozen=True):
    """A client that the user has registered, for a server that registers none by itself."""

    issuer: str
    client_id: str
    secret: str
    redirect_uri: str
    format: Literal[1] = 1


def read_headers(given: str) -> Headers:
    """From a JSON object. The error quotes none of it, as it may hold a token."""
    with contextlib.suppress(ValueError, RecursionError):
        named = msgspec.json.decode(given.strip() or "{}", type=dict[str, str])
        if all(re.fullmatch("[!-9;-~]+", name) and value.isprintable() for name, value in named.items()):
            return [(name.lower().encode(), value.encode()) for name, value in named.items()]
    raise HoldwireError("HOLDWIRE_HEADERS is not a JSON object of headers", 'write `{"X-Api-Key": "…"}`')


class Remote(Upstream):
    def __init__(self, url: str, home: Path, tell: Callable[[str], None], headers: Headers = ()) -> None:
        super().__init__(url)
        self._home, self._tell, self._headers = home, tell, headers
        self._store = home / "oauth" / url_name(self.url)
        self._registered = self._store / "client"
        self._trying: Registration | None = None  # it is stored once it has worked
        self._signs_in = self._store.exists()
        self._signing: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def exchange(
        self, method: str, headers: Headers, body: bytes, is_owner: Callable[[], bool] = lambda: True
    ) -> AsyncIterator[UpstreamReply]:
        """A client's own credentials pass as they are. Only a client that `is_owner` gets the stored ones."""
        headers = [*headers, *self._headers]
        attempts = 1 if header(headers, b"authorization") else _ATTEMPTS
        token = await self._token() if self._signs_in and attempts > 1 and is_owner() else ""
        for left in reversed(range(attempts)):
            sent = [*headers, (b"authorization", f"Bearer {token}".encode())] if token else headers
            async with self.request(method, sent, body, redirects=3) as reply:
                if 300 <= reply.status < 400:  # a client would follow it, and so leave the gateway
                    raise HoldwireError(f"`{self.host}` redirects; give --url the address that it names")
                if not (left and self._asks_for_sign_in(reply)):
                    yield reply
                    return
            if not is_owner():
                raise HoldwireError(f"`{self.host}` needs a sign-in, which serves only your own programs")
            token = await self._token(token, reply, may_ask=method == "POST")

    def _asks_for_sign_in(self, reply: UpstreamReply) -> bool:
        if reply.status not in (401, 403):
            return False
        challenges = b",".join(value for name, value in reply.headers if name == b"www-authenticate").lower()
        if reply.status == 403:
            return b"insufficient_scope" in challenges
        return b"bearer" in challenges or self._store.exists()  # a server need not say how to sign in

    async def sign_in(self, challenge: Any = None, registration: Registration | None = None) -> None:
        async def open_url(url: str) -> None:
            self._tell(f"To sign in to {self.host}, open {url}")
            # A browser must not get this process's streams, which may carry the protocol.
            quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            subprocess.Popen([sys.executable, "-I", "-m", "webbrowser", url], start_new_session=True, **quiet)

        self._trying = registration
        with self._sdk() as sdk:
            await sdk.authorize_in_browser(self._auth, challenge, open_url=open_url)
        if registration:
            write_atomic(self._registered, seal(self._key, registration))

    async def sign_out(self) -> bool:
        """Delete the tokens, and have the server revoke them if it can. False if there were none."""
        with self._sdk():
            had_tokens = self._store.exists() and await self._auth.get_tokens() is not None
            if had_tokens:
                await self._auth.delete_tokens()
        self._registered.unlink(missing_ok=True)
        return had_tokens

    async def _token(
        self, sent: str = "", refusal: UpstreamReply | None = None, may_ask: bool = False
    ) -> str:
        """The stored token, refreshed if need be. Without one it is empty, until the server refuses."""
        with self._sdk() as sdk:
            import httpx2

            self._signs_in = True
            response = refusal and httpx2.Response(refusal.status, headers=refusal.headers)
            challenge = response and sdk.Challenge.from_response(response, self.url)
            with contextlib.suppress(sdk.AuthorizationRequiredError):
                return str(await self._auth.get_access_token(rejected_token=sent, challenge=challenge))
            if not may_ask:
                return ""
            if not self._signing or self._signing.done():  # one browser tab serves all the requests
                self._signing = asyncio.create_task(self.sign_in(challenge))
            for done in (await asyncio.wait([self._signing], timeout=SIGN_IN_SECONDS))[0]:
                done.result()
                return str(await self._auth.get_access_token())
        raise HoldwireError(
            f"sign in to `{self.host}` in the browser or with `holdwire mcp login`, and try again"
        )

    async def _settings(self, _: object) -> Any:
        """The SDK asks at each request, so a running gateway follows a later `login`."""
        given = self._trying
        if not given and self._registered.exists():
            stored = unseal(self._key, self._registered.read_bytes())
            given = msgspec.convert(stored, Registration | None)
        with self._sdk() as sdk:
            return given and sdk.ServerSettings(
                client=sdk.RegisteredClient(
                    issuer=given.issuer, client_id=given.client_id, client_secret=given.secret or None
                ),
                redirect_uri=given.redirect_uri,
                allow_fixed_redirect_uri=True,  # with one issuer, no code can be taken for another's
            )

    @cached_property
    def _key(self) -> bytes:
        return key(self._home, "oauth")

    @cached_property
    def _auth(self) -> Any:
        with self._sdk() as sdk:
            store = sdk.FileOAuthStore(self._store, encryption_key=self._key)
            return sdk.BrowserAuth("Holdwire", store=store, server_settings=self._settings).for_server(
                self.url
            )

    @contextlib.contextmanager
    def _sdk(self) -> Iterator[ModuleType]:
        try:
            from mcp.client import oauth
        except ImportError:
            raise HoldwireError(
                f"signing in to `{self.host}` needs the `oauth` extra: run `pip install 'holdwire[oauth]'`"
            ) from None
        try:
            yield oauth
        except oauth.PreRegistrationRequiredError as error:
            raise HoldwireError(
                visible(
                    f"`{self.host}` needs a client that you register at {error.issuer}: "
                    "then run `holdwire mcp login` with --issuer, --client-id and --redirect-uri"
                )
            ) from None
        except oauth.OAuthError as error:
            raise HoldwireError(visible(f"the sign-in to `{self.host}` failed: {error}")) from None
