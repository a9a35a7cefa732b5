"""The gate's connections to the outside: to an address that has been judged, or through the user's proxy."""

import asyncio
import base64
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from holdwire.analysis import hosts
from holdwire.analysis.traffic.request import PORTS, TABLE, Headers, Request
from holdwire.doors.sandbox.gate.messages import END_OF_HEAD, PIECE, Head, written
from holdwire.errors import HoldwireError

CONNECT_SECONDS = 30
_IDLE_SECONDS = 30
_MOST_IDLE = 64
_PER_ADDRESS_SECONDS = 3  # while there is another to try


class Link(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    proxy_login: Headers | None = None  # set if its far end is a proxy, which must be told each whole URL
    addresses: tuple[str, ...] = ()  # that its host resolved to

    def is_open(self) -> bool:
        return not (self.reader.at_eof() or self.writer.is_closing())


class Outside:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = dict(environ)
        self._idle: dict[Link, tuple[tuple[str, str], asyncio.TimerHandle]] = {}

    def keep(self, request: Request, link: Link) -> None:
        """Leave a link open for a while, for any program's next request to the same place."""
        timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._drop, link)
        self._idle[link] = (request.scheme, request.authority), timer
        if len(self._idle) > _MOST_IDLE:
            self._drop(next(iter(self._idle)))

    def kept(self, request: Request) -> Link | None:
        for link, (place, timer) in reversed(self._idle.items()):
            if place == (request.scheme, request.authority):
                timer.cancel()
                del self._idle[link]
                return link
        return None

    def close(self) -> None:
        for link in list(self._idle):
            self._drop(link)

    def _drop(self, link: Link) -> None:
        self._idle.pop(link)[1].cancel()
        link.writer.transport.abort()

    async def resolve(self, request: Request) -> tuple[str, ...]:
        """The addresses of a request's host. There are none if the proxy looks it up."""
        target = request.target
        if hosts.address(target.host):
            return (target.host,)
        if target.zone == "loopback":
            return "127.0.0.1", "::1"
        return () if self._proxy(request) else await self.look_up(target.host)

    async def look_up(self, host: str) -> tuple[str, ...]:
        found = await asyncio.get_running_loop().getaddrinfo(host, 0, type=socket.SOCK_STREAM)
        return tuple(dict.fromkeys(str(each[4][0]) for each in found))

    async def dial(self, address: str, port: int) -> Link:
        return Link(*await asyncio.open_connection(address, port, limit=PIECE))

    async def open(self, request: Request) -> Link:
        async with asyncio.timeout(CONNECT_SECONDS):
            proxy = self._proxy(request)
            link = await (self._through(proxy, request) if proxy else self._directly(request))
            if request.scheme == "https":
                await link.writer.start_tls(self._verifying, server_hostname=request.target.host)
        return link._replace(addresses=request.addresses)

    async def _directly(self, request: Request) -> Link:
        for address in request.addresses[:-1]:
            with suppress(OSError):
                return await asyncio.wait_for(self.dial(address, request.port), _PER_ADDRESS_SECONDS)
        return await self.dial(request.addresses[-1], request.port)

    async def _through(self, proxy: SplitResult, request: Request) -> Link:
        if proxy.scheme not in ("http", "https") or not proxy.hostname:
            raise HoldwireError(f"the proxy is `{proxy.scheme}`, and the gate can use only an HTTP proxy")
        link = await self.dial(proxy.hostname, proxy.port or PORTS[proxy.scheme])
        if proxy.scheme == "https":
            await link.writer.start_tls(self._verifying, server_hostname=proxy.hostname)
        user = base64.b64encode(unquote_to_bytes(f"{proxy.username}:{proxy.password or ''}"))
        login = [(b"Proxy-Authorization", b"Basic " + user)] if proxy.username else []
        if request.scheme == "http":
            return link._replace(proxy_login=login)
        place = f"{request.host}:{request.port}".encode()
        link.writer.write(written(b"CONNECT %b HTTP/1.1" % place, [(b"Host", place), *login]))
        if (status := Head(await link.reader.readuntil(END_OF_HEAD), is_request=False).status) != 200:
            link.writer.close()
            raise HoldwireError(f"the proxy answered {status}")
        return link

    def _proxy(self, request: Request) -> SplitResult | None:
        url = self._variable("http_proxy" if request.scheme == "http" else "https_proxy")
        if not (url := url or self._variable("all_proxy")) or request.target.zone == "loopback":
            return None
        if proxy_bypass_environment(f"{request.host}:{request.port}", {"no": self._variable("no_proxy")}):
            return None
        return urlsplit(url if "://" in url else f"http://{url}")

    def _variable(self, name: str) -> str:
        return self._environ.get(name) or self._environ.get(name.upper(), "")

    @cached_property
    def _verifying(self) -> ssl.SSLContext:
        """It trusts the system's authorities, and those that the user's variables give to any program."""
        context = ssl.create_default_context()
        context.set_alpn_protocols(["http/1.1"])
        for path in {self._environ.get(name) for name in TABLE["authority_variables"]} - {None, ""}:
            with suppress(OSError):
                context.load_verify_locations(path)
        return context
