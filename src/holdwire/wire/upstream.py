"""An HTTP client that talks to one configured server, and to nothing else."""

import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from holdwire.errors import HoldwireError
from holdwire.wire.asgi import BodyTooLarge, Headers, Receive, Send, header
from holdwire.wire.loopback import is_loopback

CONNECT_SECONDS = 30

# Headers that describe one connection or one encoding of the body, and so do not cross a relay.
_PER_HOP = frozenset(
    b"accept-encoding connection content-length expect host keep-alive proxy-authenticate "
    b"proxy-authorization proxy-connection te trailer transfer-encoding upgrade".split()
)
_PER_REPLY = _PER_HOP | {b"content-encoding", b"alt-svc"}


class UpstreamError(HoldwireError):
    """The upstream could not be reached, or broke off."""


def _failed(host: str, error: aiohttp.ClientError) -> UpstreamError:
    # The library's own message can quote the URL, and with it a key in the query.
    cause = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
    return UpstreamError(f"the connection to `{host}` failed: {cause}")


def _moved_within_origin(response: aiohttp.ClientResponse) -> URL | None:
    """Only these two statuses ask for the same request again."""
    with contextlib.suppress(KeyError, ValueError):
        moved = response.url.join(URL(response.headers["location"]))
        if response.status in (307, 308) and str(moved).startswith(f"{response.url.origin()}/"):
            return moved
    return None


def retry_after(headers: Headers, default: float = 0) -> float:
    """The seconds that a reply asks its client to wait."""
    given = header(headers, b"retry-after")
    with contextlib.suppress(ValueError, OverflowError):
        return float(given) if given.isdigit() else parsedate_to_datetime(given).timestamp() - time.time()
    return default


class UpstreamReply:
    """An upstream's answer. The body comes decompressed, and `headers` (lower-case) fit that."""

    def __init__(self, response: aiohttp.ClientResponse, host: str) -> None:
        self.status = response.status
        self.headers = [
            (name, value) for key, value in response.raw_headers if (name := key.lower()) not in _PER_REPLY
        ]
        self.is_stream = "text/event-stream" in response.headers.get("content-type", "").lower()
        self._content = response.content
        self._host = host

    @property
    def exhausted(self) -> bool:
        return self._content.at_eof()

    async def chunk(self) -> bytes:
        """The bytes that have arrived, as soon as there are any; nothing at the end."""
        try:
            return await self._content.readany()
        except aiohttp.ClientError as error:
            raise _failed(self._host, error) from error

    async def read(self, limit: int) -> bytes:
        parts, size = [], 0
        while part := await self.chunk():
            parts.append(part)
            if (size := size + len(part)) > limit:
                raise BodyTooLarge(f"the upstream's reply is larger than {limit:,} bytes")
        return b"".join(parts)


class Upstream:
    """It stays within its origin and keeps no cookie. Use and close it within one event loop."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and bool(URL(url).host)
        except ValueError:
            usable = False
        if not usable:
            raise HoldwireError(f"`{url}` is not an http or https URL", "write it as https://api.example.com")
        if "@" in parts.netloc:
            raise HoldwireError("the upstream's URL holds a user name", "send credentials in a header")
        self.url = str(URL(url))
        self.host = parts.netloc
        direct = is_loopback(url) or proxy_bypass(parts.netloc)
        self._proxy = None if direct else getproxies().get(parts.scheme)
        self._session: aiohttp.ClientSession | None = None

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, headers: Headers, body: bytes = b"", path: str = "", redirects: int = 0
    ) -> AsyncIterator[UpstreamReply]:
        """Send a request. `path` is percent-encoded, may have a query, and is added to the URL.

        Leaving the block early closes the connection, which is how the upstream learns to stop.
        """
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
                skip_auto_headers=("accept", "content-type", "user-agent"),
                proxy=self._proxy,
            )
        url = URL(f"{self.url.rstrip('/')}/{path.removeprefix('/')}" if path else self.url, encoded=True)
        passed = [(k.decode("latin-1"), v.decode(errors="replace")) for k, v in headers if k not in _PER_HOP]
        try:
            for left in range(redirects, -1, -1):
                async with self._session.request(
                    method, url, headers=passed, data=body or None, allow_redirects=False
                ) as response:
                    if not (left and (moved := _moved_within_origin(response))):
                        yield UpstreamReply(response, self.host)
                        return
                url = moved
        except aiohttp.ClientError as error:
            raise _failed(self.host, error) from error

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()

    async def lifespan(self, receive: Receive, send: Send, *last: Callable[[], Awaitable[None]]) -> None:
        """Answer ASGI's lifespan messages. At shutdown, close and then take the `last` steps."""
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        for step in (self.close, *last):
            await step()
        await send({"type": "lifespan.shutdown.complete"})
