"""Makes each server in the sandbox reachable on the same port of the machine's loopback, while it listens."""

import contextlib
import ipaddress
import re
import socket
import sys
import threading
import time
from collections.abc import Collection
from pathlib import Path

_FIRST_UNPRIVILEGED = 1024
_FIRST_RANDOM = 32768  # nobody is waiting to open one of these
_RELIST_SECONDS = 2
_MOST = 256
_LISTENING = "0A"


class Ports:
    def __init__(self, pid: int, channel: socket.socket, own: Collection[int]) -> None:
        """`pid` is the sandbox's first process, which makes a socket inside for each request on `channel`."""
        self._pid, self._channel, self._own = pid, channel, own
        self._asking = threading.Lock()
        self.listeners: dict[socket.socket, tuple[str, int]] = {}  # with the address inside
        self._seen: object = None
        self._taken: set[int] = set()

    def refresh(self) -> set[int]:
        """Returns the ports that are newly found to be in use outside."""
        if not self._may_have_changed():
            return set()
        wanted, known = self._servers(), set(self._taken)
        for listener, address in list(self.listeners.items()):
            if wanted.get(address[1]) == address[0]:
                del wanted[address[1]]
            else:
                del self.listeners[listener]
                listener.close()
        for port in list(wanted)[: _MOST - len(self.listeners)]:
            try:
                self.listeners[socket.create_server(("127.0.0.1", port))] = wanted[port], port
            except OSError:
                self._taken.add(port)
        return {port for port in self._taken - known if port < _FIRST_RANDOM}

    def _may_have_changed(self) -> bool:
        """Listing sockets is slow, and counting them is not. But one may take another's place."""
        counts = []
        for table in "sockstat", "sockstat6":
            with contextlib.suppress(OSError):
                counts += re.findall(r"TCP6?: inuse \d+", Path(f"/proc/{self._pid}/net/{table}").read_text())
        seen = counts, time.monotonic() // _RELIST_SECONDS
        has_changed, self._seen = seen != self._seen, seen
        return has_changed

    def _servers(self) -> dict[int, str]:
        found = {}
        for table in "tcp6", "tcp":
            with contextlib.suppress(OSError):
                for line in Path(f"/proc/{self._pid}/net/{table}").read_text().splitlines()[1:]:
                    _, local, _, state, _ = line.split(None, 4)
                    digits, port = local[:-5], int(local[-4:], 16)
                    if state == _LISTENING and port >= _FIRST_UNPRIVILEGED and port not in self._own:
                        words = (int(digits[at : at + 8], 16) for at in range(0, len(digits), 8))
                        packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
                        found[port] = str(ipaddress.ip_address(packed))
        return found

    def accept(self, listener: socket.socket) -> None:
        arguments = listener.accept()[0], self.listeners[listener]
        threading.Thread(target=self._forward, args=arguments, daemon=True).start()

    def _forward(self, outer: socket.socket, address: tuple[str, int]) -> None:
        with outer, contextlib.suppress(OSError, IndexError):
            with self._asking:
                self._channel.send(bytes([socket.AF_INET6 if ":" in address[0] else socket.AF_INET]))
                descriptor = socket.recv_fds(self._channel, 1, 1)[1][0]
            with socket.socket(fileno=descriptor) as inner:
                inner.connect(address)
                replies = threading.Thread(target=_carry, args=(inner, outer), daemon=True)
                replies.start()
                _carry(outer, inner)
                replies.join()


def _carry(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
