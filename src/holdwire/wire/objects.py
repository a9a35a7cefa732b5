"""Cuts a stream of JSON objects apart, without I/O. They may be a line each, or the items of one array."""

import re

from holdwire.errors import HoldwireError
from holdwire.wire.sse import MAX_EVENT_BYTES

_TOKEN = re.compile(rb'\\.|["{}]', re.DOTALL)


class Splitter:
    """Takes bytes that are cut anywhere. What stands between two objects is dropped."""

    def __init__(self, limit: int = MAX_EVENT_BYTES) -> None:
        self._limit = limit
        self._pending = bytearray()
        self._scanned = self._depth = 0
        self._in_string = False

    def feed(self, chunk: bytes) -> list[bytes]:
        pending, whole, start = self._pending, [], 0
        pending += chunk
        for token in _TOKEN.finditer(pending, self._scanned):
            self._scanned = token.end()
            if token[0] == b'"':
                self._in_string = not self._in_string
            elif token[0] == b"{" and not self._in_string:
                start = start if self._depth else token.start()
                self._depth += 1
            elif token[0] == b"}" and not self._in_string and self._depth:
                self._depth -= 1
                if not self._depth:
                    whole.append(bytes(pending[start : token.end()]))
                    start = token.end()
        # The last byte may be a backslash that has yet to escape something.
        self._scanned = max(self._scanned, len(pending) - 1) - start
        self._pending = pending[start:] if start else pending
        if len(self._pending) > self._limit:
            raise HoldwireError(f"an object in the stream is longer than {self._limit:,} bytes")
        return whole
