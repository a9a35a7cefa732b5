"""Tells the clients of an HTTP gateway apart, by the process at the other end of each connection."""

import contextlib
import os
from typing import NamedTuple

import psutil

from holdwire.doors.mcp.client import connected
from holdwire.doors.mcp.relay import Unfinished
from holdwire.doors.mcp.screener import Screener
from holdwire.runtime.recent import Recent
from holdwire.wire.asgi import Scope, header

_REMEMBERED = 4096
_LIKELY = 8  # of the latest clients, which are looked at first


class Peer(NamedTuple):
    screener: Screener
    unfinished: Unfinished


class Peers:
    def __init__(self, screener: Screener) -> None:
        self._untraced = Peer(screener, Unfinished())
        self._by_process: Recent[psutil.Process, Peer] = Recent(_REMEMBERED)
        self._by_port: Recent[int, tuple[object, psutil.Process | None]] = Recent(_REMEMBERED)

    def of(self, scope: Scope) -> Peer:
        if self._untraced.screener.settings.session or not (process := self._process(scope)):
            return self._untraced
        with contextlib.suppress(psutil.Error):
            peer = self._by_process.get(process) or Peer(
                self._untraced.screener.serving(process), Unfinished()
            )
            self._by_process[process] = peer
            return peer
        return self._untraced

    def is_owner(self, scope: Scope) -> bool:
        """Whether a request is from a program of this user, and not from a web page."""
        with contextlib.suppress(psutil.Error):
            if not header(scope["headers"], b"origin") and (process := self._process(scope)):
                return process.uids().real == os.getuid()
        return False

    def _process(self, scope: Scope) -> psutil.Process | None:
        # A port gets reused, but the server makes the address anew for each connection.
        address = scope["client"]
        known, process = self._by_port.get(address[1], (None, None))
        if known is not address:
            likely = [process.pid for process in list(self._by_process)[: -_LIKELY - 1 : -1]]
            process = connected(scope["server"][1], address[1], likely)
            self._by_port[address[1]] = (address, process)
        return process
