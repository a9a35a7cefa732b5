"""Tells the clients of an HTTP gateway apart, by the process at the other end of each connection."""

import contextlib
from typing import NamedTuple

import psutil

from holdwire.doors.mcp.client import connected
from holdwire.doors.mcp.gate import Gate
from holdwire.doors.mcp.relay import Unfinished
from holdwire.runtime.recent import Recent
from holdwire.wire.asgi import Scope

_REMEMBERED = 4096
_LIKELY = 8  # of the latest clients, which are looked at first


class Peer(NamedTuple):
    gate: Gate
    unfinished: Unfinished


class Peers:
    def __init__(self, gate: Gate) -> None:
        self._untraced = Peer(gate, Unfinished())
        self._by_process: Recent[psutil.Process, Peer] = Recent(_REMEMBERED)
        self._by_port: Recent[int, tuple[object, Peer]] = Recent(_REMEMBERED)

    def of(self, scope: Scope) -> Peer:
        if self._untraced.gate.settings.session:
            return self._untraced
        # A port gets reused, but the server makes the address anew for each connection.
        address = scope["client"]
        known, peer = self._by_port.get(address[1], (None, self._untraced))
        if known is not address:
            peer = self._trace(scope["server"][1], address[1])
            self._by_port[address[1]] = (address, peer)
        return peer

    def _trace(self, own_port: int, port: int) -> Peer:
        likely = [process.pid for process in list(self._by_process)[: -_LIKELY - 1 : -1]]
        with contextlib.suppress(psutil.Error):
            if process := connected(own_port, port, likely):
                peer = self._by_process.get(process)
                peer = peer or Peer(self._untraced.gate.serving(process), Unfinished())
                self._by_process[process] = peer
                return peer
        return self._untraced
