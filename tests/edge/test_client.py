import socket

import pytest

from holdwire.edge import client as clients
from holdwire.edge.client import Client, Unreachable
from tests.server.rig import serving


def test_a_wrong_scheme_is_named_and_a_connection_is_probed_and_renewed(home, monkeypatch):
    with serving(home) as rig:
        with pytest.raises(Unreachable, match="does not speak TLS"):
            Client(rig.url.replace("http", "https"), "token").get("/healthz", object)
        client = Client(rig.url, "token")
        client.get("/healthz", object)
        assert client._connection.sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        client.interrupt()  # as a proxy does to an idle connection
        monkeypatch.setattr(clients, "IDLE_SECONDS", 0)
        assert client.get("/healthz", object) == {"ok": True}
        client.close()
