"""Running the server on a socket."""

import gc
import socket
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import uvicorn

from holdwire.errors import HoldwireError
from holdwire.runtime import heap
from holdwire.server.app import App
from holdwire.server.parts import Part
from holdwire.server.server import Server
from holdwire.wire import loopback


class Serving(uvicorn.Server):
    """`run([listener])` serves until a signal comes or `should_exit` is set."""

    def __init__(self, server: Server, parts: Iterable[Part], **settings: Any) -> None:
        super().__init__(loopback.config(App(server, parts), lifespan="on", log_config=None, **settings))
        self._server = server

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._server.close_streams()
        await super().shutdown(sockets)


def tls(certificate: Path | None, key: Path | None) -> dict[str, Any]:
    """uvicorn's settings for a certificate, which is tried here so that a bad one gets a clear error."""
    if certificate is None:
        if key:
            raise HoldwireError("a TLS key needs its certificate", help="add --tls-cert")
        return {}
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise HoldwireError(
            f"cannot use the TLS certificate `{certificate}`: {error}",
            help="give a PEM certificate, and its key with no passphrase",
        ) from error
    return {"ssl_certfile": certificate, "ssl_keyfile": key}


def run(serving: Serving, listener: socket.socket) -> None:
    """Serve as this process's main work."""
    heap.settle()
    # Sessions live long and form no cycles, so frequent collections would only add pauses.
    gc.set_threshold(20_000, 20, 100)
    loopback.run_until_signal(serving, listener)
