import asyncio
import socket

import pytest

from holdwire.edge import client as clients
from holdwire.edge.client import Client, Unreachable
from tests.server.rig import serving


def test_a_wrong_scheme_is_named_and_a_connection_is_probed_and_renewed(home, monkeypatch):
    with serving(home) as rig:
        with pytest.raises(Unreachable, match="does not speak TLS"):
            Client(rig.url.replace("http", "https"), "token").get("/healthz", object)
        opened, probed = [], clients._probed
        monkeypatch.setattr(clients, "_probed", lambda address: opened.append(probed(address)) or opened[-1])
        client = Client(rig.url, "token")
        client.get("/healthz", object)
        assert client.get("/healthz", object) == {"ok": True}
        (connection,) = opened
        assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        client.close()

        monkeypatch.setattr(clients, "IDLE_SECONDS", 0)
        client = Client(rig.url, "token")
        client.get("/healthz", object)
        opened[-1].shutdown(socket.SHUT_RDWR)  # as a proxy does to an idle connection
        assert client.get("/healthz", object) == {"ok": True}
        client.close()


def test_a_client_works_inside_an_event_loop_and_says_why_a_server_is_away(home):
    async def health(url):
        return Client(url, "token").get("/healthz", object)

    with serving(home) as rig:
        assert asyncio.run(health(rig.url)) == {"ok": True}
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://localhost:{silent.getsockname()[1]}"
        with pytest.raises(Unreachable, match="connection refused"):
            asyncio.run(health(url))
        silent.listen()
        with pytest.raises(Unreachable, match="no answer came"):
            Client(url, "token", timeout=0.05).get("/healthz", object)
