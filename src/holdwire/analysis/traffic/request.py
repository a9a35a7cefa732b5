"""A request from inside the sandbox, and which of its parts authenticate it."""

import base64
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from urllib.parse import quote_from_bytes, unquote_to_bytes

import msgspec

from holdwire.analysis import urls
from holdwire.analysis.secrets.names import is_token_name
from holdwire.model import Target

Headers = list[tuple[bytes, bytes]]

TABLE = msgspec.toml.decode(Path(__file__).with_name("traffic.toml").read_bytes())
OPAQUE = "tcp"  # the scheme of a connection that is not HTTP
PORTS = {"http": 80, "https": 443, "ssh": 22}
_PARAMETER = re.compile(rb"(?<=[?&])([\w.-]{1,40})=([^&]*)")


@dataclass
class Request:
    """A WebSocket's message is one too, with the method `MESSAGE` and the head that opened the socket."""

    method: str
    scheme: str
    host: str  # as it was spelt
    port: int
    path: bytes = b""  # with its query
    headers: Headers = field(default_factory=list)
    body: bytes = b""
    is_whole: bool = True  # false if the body goes on beyond `body`
    addresses: tuple[str, ...] = ()  # that the host resolved to, once it has been looked up

    @property
    def authority(self) -> str:
        return self.host if self.port == PORTS.get(self.scheme) else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path.decode(errors='replace')}"

    @property
    def route(self) -> str:
        """The path without its query."""
        return self.path.partition(b"?")[0].decode(errors="replace")

    @property
    def parameters(self) -> Headers:
        pairs = (each.partition(b"=") for each in self.path.partition(b"?")[2].split(b"&"))
        return [(unquote_to_bytes(name), unquote_to_bytes(value)) for name, _, value in pairs]

    @cached_property
    def target(self) -> Target:
        return urls.target(self.url) or Target("url", self.url)

    def header(self, name: bytes) -> bytes:
        return b", ".join(value for key, value in self.headers if key.lower() == name)

    def with_authentication(self, change: Callable[[bytes], bytes]) -> tuple[bytes, Headers]:
        """The path and the headers, with `change` applied to each value that authenticates, decoded."""

        def parameter(match: re.Match[bytes]) -> bytes:
            value = unquote_to_bytes(match[2])
            if not _authenticates(match[1]) or (changed := change(value)) == value:
                return match[0]
            return b"%b=%b" % (match[1], quote_from_bytes(changed).encode())

        def header(value: bytes) -> bytes:
            if value[:6].lower() == b"basic ":
                with suppress(ValueError):
                    login = base64.b64decode(value[6:], validate=True)
                    if (changed := change(login)) != login:
                        return value[:6] + base64.b64encode(changed)
            return change(value)

        route, mark, query = self.path.partition(b"?")
        headers = [(name, header(value) if _authenticates(name) else value) for name, value in self.headers]
        return route + _PARAMETER.sub(parameter, mark + query), headers

    @cached_property
    def head(self) -> tuple[bytes, bytes]:
        """What authenticates the request, and all the rest of its address and headers."""
        taken: list[bytes] = []

        def take(value: bytes) -> bytes:
            taken.append(value)
            return b""

        path, headers = self.with_authentication(take)
        return b"\n".join(taken), b"\n".join([self.host.encode(), path, *map(b" ".join, headers)])


@lru_cache(maxsize=512)
def _authenticates(name: bytes) -> bool:
    return name.lower() == b"key" or is_token_name(name.decode())


def endpoint(target: Target) -> str:
    """The host and port of a URL. All the names of loopback are one."""
    scheme, _, rest = target.value.partition("://")
    port = re.search(r":(\d+)$", (rest or scheme).partition("/")[0])
    host = "localhost" if target.zone == "loopback" else target.host
    return f"{host}:{port[1] if port else PORTS.get(scheme, 443)}"


def targets(addresses: Iterable[str]) -> list[Target]:
    return list(filter(None, map(urls.target, (word for each in addresses for word in each.split()))))


def endpoints(addresses: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(endpoint, targets(addresses)))
