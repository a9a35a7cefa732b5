"""Calling a server from code that is not async. A client is for one thread at a time."""

import asyncio
import contextlib
import errno
import os
import selectors
import socket
import ssl
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import aiohttp
import msgspec
from yarl import URL

from holdwire.errors import HoldwireError

T = TypeVar("T")

TIMEOUT = 40.0  # longer than the server stays silent on a stream or a wait
CONNECT_SECONDS = 5.0
IDLE_SECONDS = 20  # after which a server or a proxy may have closed the connection

# A cut link says nothing, and TCP would retry ever more slowly. So a silent one is given up in seconds.
_PROBES = {
    "TCP_KEEPIDLE": 3,
    "TCP_KEEPALIVE": 3,
    "TCP_KEEPINTVL": 1,
    "TCP_KEEPCNT": 3,
    "TCP_USER_TIMEOUT": 6000,
}
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")


class Unreachable(HoldwireError):
    """The server gave no answer. Trying again may help."""


class RequestRefused(HoldwireError):
    """The server answered that the request is at fault."""


class _Loop(asyncio.SelectorEventLoop):
    """It shares no kernel object with a fork, and needs no thread, as an exiting process can start none."""

    def __init__(self) -> None:
        super().__init__(selectors.PollSelector())
        self.set_exception_handler(lambda *_: None)  # such as that a command left its client open

    async def getaddrinfo(self, host: Any, port: Any, **hints: Any) -> Any:
        return socket.getaddrinfo(host, port, **hints)


class Client:
    def __init__(self, url: str, token: str, authority: str = "", timeout: float = TIMEOUT) -> None:
        self.url = address(url)
        token = token.strip()
        if not (token and token.isascii() and token.isprintable()):
            raise HoldwireError(
                f"there is no token for the server `{self.url}`",
                help="set HOLDWIRE_TOKEN to one from `holdwire token create`",
            )
        self._headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        self._timeout = aiohttp.ClientTimeout(connect=min(timeout, CONNECT_SECONDS), sock_read=timeout)
        self._trust = _trusting(authority) if self.url.startswith("https:") else None
        self._loop = _Loop()
        self._session: aiohttp.ClientSession | None = None
        self._waiting: asyncio.Task[Any] | None = None

    def get(self, path: str, kind: type[T], **query: object) -> T:
        return self._run(self._decoded(kind, "GET", path, None, query))

    def post(self, path: str, body: object, kind: type[T]) -> T:
        return self._run(self._decoded(kind, "POST", path, msgspec.json.encode(body), {}))

    def stream(self, path: str, **query: object) -> Iterator[bytes]:
        with contextlib.closing(self._run(self._request("GET", path, None, query))) as response:
            while chunk := self._run(response.content.readany()):
                yield chunk

    async def _decoded(self, kind: type[T], *request: Any) -> T:
        return msgspec.json.decode(await (await self._request(*request)).read(), type=kind)

    async def _request(
        self, method: str, path: str, body: bytes | None, query: dict[str, Any]
    ) -> aiohttp.ClientResponse:
        if self._session is None:
            connector = aiohttp.TCPConnector(
                ssl=self._trust or True,
                resolver=aiohttp.ThreadedResolver(),
                keepalive_timeout=IDLE_SECONDS,
                socket_factory=_probed,
            )
            self._session = aiohttp.ClientSession(
                connector=connector, headers=self._headers, timeout=self._timeout
            )
        given = urlencode({name: value for name, value in query.items() if value is not None})
        url = URL(f"{self.url}{path}?{given}".rstrip("?"), encoded=True)
        async with asyncio.timeout(self._timeout.sock_read):  # which alone would not bound the sending
            response = await self._session.request(method, url, data=body, allow_redirects=False)
        if response.status != 200:
            raise self._refusal(response.status, await response.read())
        return response

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        task = self._loop.create_task(work)
        self._waiting = task
        try:
            with contextlib.suppress(RuntimeError):
                asyncio.get_running_loop()
                with ThreadPoolExecutor(1) as beside:  # a thread cannot run two loops
                    beside.submit(self._loop.run_until_complete, task)
            return task.result() if task.done() else self._loop.run_until_complete(task)
        except (aiohttp.ClientError, OSError, ValueError, asyncio.CancelledError) as error:
            cause, help = _explain(error, self.url)
            raise Unreachable(f"no usable answer from the server `{self.url}`: {cause}", help) from error

    def _refusal(self, status: int, body: bytes) -> HoldwireError:
        kind = Unreachable if status >= 500 or status == 429 else RequestRefused
        try:
            problem = msgspec.json.decode(body, type=dict[str, str])
            return kind(problem["error"], problem["help"])
        except (ValueError, KeyError):
            return Unreachable(f"`{self.url}` answered {status}, and not as a Holdwire server does")

    def interrupt(self) -> None:
        """From another thread: end the request that waits."""
        if self._waiting:
            with contextlib.suppress(RuntimeError):  # the client is closed
                self._loop.call_soon_threadsafe(self._waiting.cancel)

    def close(self) -> None:
        if self._session and not self._session.closed:
            with contextlib.suppress(Unreachable):  # interrupted
                self._run(self._session.close())
        self._loop.close()


def _probed(address: aiohttp.AddrInfoType) -> socket.socket:
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _PROBES.items():
        with contextlib.suppress(AttributeError, OSError):  # each system has only some of them
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


def _explain(error: BaseException, url: str) -> tuple[str, str]:
    error = getattr(error, "certificate_error", None) or getattr(error, "os_error", error)
    if isinstance(error, ssl.SSLCertVerificationError):
        help = "use a name that the certificate has; trust your own with `enrol --trust PEM` or SSL_CERT_FILE"
        return f"its certificate is not accepted ({error.verify_message})", help
    if isinstance(error, ssl.SSLError) and error.reason in _NOT_TLS:
        return "it does not speak TLS", "if it has no --tls-cert, begin the address with http://"
    number = getattr(error, "errno", None) or 0
    cause = (os.strerror(number) if number > 0 else str(error) or "no answer came").lower()
    if (number == errno.ECONNRESET or isinstance(error, aiohttp.ServerDisconnectedError)) and url.startswith(
        "http:"
    ):
        return cause, "if it has a --tls-cert, begin the address with https://"
    return cause, "check the address, and that `holdwire serve` runs there"


def address(url: str) -> str:
    """A server's address in one spelling."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url.strip())
        plain = url.isascii() and " " not in url.strip() and "@" not in parts.netloc
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"
    raise HoldwireError(
        f"`{url.rpartition('@')[2]}` is not a server's address",
        help="write it like https://holdwire.example.com:8787, with no password",
    )


def _trusting(authority: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cadata=authority or None)
    except (ssl.SSLError, TypeError) as error:
        raise HoldwireError(
            f"cannot read the certificate to trust: {error}", help="give it as PEM"
        ) from error
