"""Requests to a remote server, with the OAuth sign-in that it asks for. The official SDK runs that flow."""

import asyncio
import contextlib
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from holdwire.doors.mcp.pins import url_name
from holdwire.errors import HoldwireError
from holdwire.home import key
from holdwire.text import visible
from holdwire.wire.asgi import Headers, header
from holdwire.wire.upstream import Upstream, UpstreamReply

SIGN_IN_SECONDS = 45.0  # that a request waits for the person, as clients give up after 60
_ATTEMPTS = 3  # without a token, with the stored one, and with a new one


class Remote(Upstream):
    def __init__(self, url: str, home: Path, tell: Callable[[str], None]) -> None:
        super().__init__(url)
        self._home, self._tell = home, tell
        self._store = home / "oauth" / url_name(self.url)
        self._signs_in = self._store.exists()
        self._signing: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def exchange(
        self, method: str, headers: Headers, body: bytes, is_owner: Callable[[], bool] = lambda: True
    ) -> AsyncIterator[UpstreamReply]:
        """A client's own credentials pass as they are. Only a client that `is_owner` gets the stored ones."""
        attempts = 1 if header(headers, b"authorization") else _ATTEMPTS
        token = await self._token() if self._signs_in and attempts > 1 and is_owner() else ""
        for left in reversed(range(attempts)):
            sent = [*headers, (b"authorization", f"Bearer {token}".encode())] if token else headers
            async with self.request(method, sent, body, redirects=3) as reply:
                if 300 <= reply.status < 400:  # a client would follow it, and so leave the gateway
                    raise HoldwireError(f"`{self.host}` redirects; give --url the address that it names")
                if not (left and _asks_for_sign_in(reply)):
                    yield reply
                    return
            if not is_owner():
                raise HoldwireError(f"`{self.host}` needs a sign-in, which serves only your own programs")
            token = await self._token(token, reply, may_ask=method == "POST")

    async def sign_in(self, challenge: Any = None) -> None:
        async def open_url(url: str) -> None:
            self._tell(f"To sign in to {self.host}, open {url}")
            # A browser must not get this process's streams, which may carry the protocol.
            quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            subprocess.Popen([sys.executable, "-I", "-m", "webbrowser", url], start_new_session=True, **quiet)

        with self._sdk() as sdk:
            await sdk.authorize_in_browser(self._auth, challenge, open_url=open_url)

    async def sign_out(self) -> bool:
        """Delete the tokens, and have the server revoke them if it can. False if there were none."""
        with self._sdk():
            had_tokens = self._store.exists() and await self._auth.get_tokens() is not None
            if had_tokens:
                await self._auth.delete_tokens()
            return had_tokens

    async def _token(
        self, sent: str = "", refusal: UpstreamReply | None = None, may_ask: bool = False
    ) -> str:
        """The stored token, refreshed if need be. Without one it is empty, until the server refuses."""
        with self._sdk() as sdk:
            self._signs_in = True
            challenge = refusal and self._challenge(sdk, refusal)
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

    def _challenge(self, sdk: ModuleType, refusal: UpstreamReply) -> Any:
        import httpx2

        return sdk.Challenge.from_response(httpx2.Response(refusal.status, headers=refusal.headers), self.url)

    @cached_property
    def _auth(self) -> Any:
        with self._sdk() as sdk:
            store = sdk.FileOAuthStore(self._store, encryption_key=key(self._home, "oauth"))
            return sdk.BrowserAuth("Holdwire", store=store).for_server(self.url)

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
        except oauth.OAuthError as error:
            raise HoldwireError(visible(f"the sign-in to `{self.host}` failed: {error}")) from None


def _asks_for_sign_in(reply: UpstreamReply) -> bool:
    if reply.status not in (401, 403):
        return False
    challenges = b",".join(value for name, value in reply.headers if name == b"www-authenticate").lower()
    return (b"bearer" if reply.status == 401 else b"insufficient_scope") in challenges
