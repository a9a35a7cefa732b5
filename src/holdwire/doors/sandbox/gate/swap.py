"""Putting real credentials into a request to their own service, and taking them out of its answer."""

import base64
from collections.abc import AsyncIterator, Iterable
from urllib.parse import quote_from_bytes

from holdwire.analysis.traffic.credentials import Credential
from holdwire.analysis.traffic.request import Request


class Swap:
    """For one request. `path` and `headers` are what goes out."""

    def __init__(self, request: Request, credentials: list[Credential]) -> None:
        self._credentials = credentials
        self._hidden: dict[bytes, bytes] = {}  # each real spelling, and one of its length for the inside
        self.path, self.headers = request.path, list(request.headers)
        if credentials:
            self.path, self.headers = request.with_authentication(self._restore)
            for credential in credentials:
                self._hide(credential.real, credential.stand_in)
        self.is_restored = (self.path, self.headers) != (request.path, request.headers)
        if self.is_restored:  # a token could not be found in an answer that is compressed
            self.headers = [header for header in self.headers if header[0].lower() != b"accept-encoding"]
            self.headers.append((b"Accept-Encoding", b"identity"))

    def _restore(self, value: bytes) -> bytes:
        restored = value
        for credential in self._credentials:
            restored = restored.replace(credential.stand_in, credential.real)
        if restored != value:
            self._hidden[base64.b64encode(restored)] = base64.b64encode(value)
        return restored

    def _hide(self, real: bytes, stand_in: bytes) -> None:
        for spell in (bytes, lambda v: quote_from_bytes(v).encode(), lambda v: v.replace(b"/", b"\\/")):
            self._hidden[spell(real)] = spell(stand_in).ljust(len(spell(real)))[: len(spell(real))]

    def hide(self, data: bytes) -> bytes:
        for real, stand_in in self._hidden.items():
            data = data.replace(real, stand_in)
        return data

    async def hide_in(self, pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Only an ending that may begin a credential waits for the next piece, so a stream is not delayed."""
        rest = b""
        async for piece in pieces:
            data = self.hide(rest + piece)
            cut = _first_unfinished(data, self._hidden)
            rest = data[cut:]
            yield data[:cut]
        yield rest


def _first_unfinished(data: bytes, values: Iterable[bytes]) -> int:
    cut = len(data)
    for value in values:
        at = data.find(value[0], max(0, len(data) - len(value) + 1), cut)
        while at >= 0 and not value.startswith(data[at:]):
            at = data.find(value[0], at + 1, cut)
        cut = cut if at < 0 else at
    return cut
