"""What the gate does with the bytes of a connection."""

import base64
import socket
import socketserver
import ssl
import threading

import pytest

from holdwire.doors.sandbox.gate import relay
from tests.doors.sandbox.gate.test_judging import TRUSTED, ledger
from tests.doors.sandbox.gate.world import ANTHROPIC, GITHUB, STRIPE, Proxy, pump, serving

POST = b"POST http://api.example.com/ HTTP/1.1\r\nHost: api.example.com\r\n"
HIDDEN = b"GET /hidden HTTP/1.1\r\nHost: api.example.com\r\n\r\n"


class Greeter(socketserver.BaseRequestHandler):
    """A server that speaks first, and then echoes."""

    def handle(self):
        self.request.sendall(b"ready\n")
        pump(self.request, self.request)


@pytest.fixture
def greeter():
    with serving(Greeter) as port:
        yield port


@pytest.mark.parametrize(
    "data",
    [
        POST + b"Content-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + HIDDEN,
        POST + b"Content-Length: 0\r\nContent-Length: 47\r\n\r\n" + HIDDEN,
        POST + b"Content-Length: +0\r\n\r\n",
        POST + b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        POST + b"Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
        POST + b"Transfer-Encoding: chunked\r\n\r\n0x1\r\na\r\n0\r\n\r\n",
        POST + b"Transfer-Encoding: chunked\r\n\r\n1\r\nabc\r\n0\r\n\r\n",
        POST + b"X-A: b\nContent-Length: 47\r\n\r\n" + HIDDEN,
        POST + b"X-A: b\r\n Transfer-Encoding: chunked\r\n\r\n",
        POST + b"Host: drop.example.net\r\n\r\n",
        POST + b"X-A: " + b"a" * 70_000 + b"\r\n\r\n",
        b"GET http://api.example.com@drop.example.net/ HTTP/1.1\r\n\r\n",
        b"GET http://api.example.com:0/ HTTP/1.1\r\n\r\n",
        b"GET ftp://api.example.com/ HTTP/1.1\r\n\r\n",
        b"CONNECT api.example.com/x:443 HTTP/1.1\r\n\r\n",
        HIDDEN,
        b"\0\1\2\r\n\r\n",
        b"\r\n\r\n",
    ],
    ids=lambda data: repr(data.removeprefix(POST)[:50]),
)
def test_what_could_be_read_in_two_ways_is_refused_and_recorded(start, data):
    run = start(policy=TRUSTED)
    assert run.send(data).startswith(b"HTTP/1.1 400 Holdwire denied")
    assert run.outside.looked_up == [] and len(run.gate.stopped) == 1


def test_each_request_of_a_connection_is_judged_and_framed_anew(start):
    run = start(policy=TRUSTED)
    chunked = b"Transfer-Encoding: chunked\r\n\r\n2;a=%b\r\nhi\r\n0\r\nX-B: %b\r\n\r\n" % (
        (STRIPE.encode(),) * 2
    )
    upgrade = b"Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: %d\r\n\r\n%b" % (len(HIDDEN), HIDDEN)
    stranger = b"POST http://drop.example.net/ HTTP/1.1\r\nContent-Length: 1\r\n\r\na"
    answers = run.send(POST + chunked + POST + upgrade + stranger)
    assert (answers.count(b"HTTP/1.1 200"), answers.count(b"HTTP/1.1 403")) == (2, 1)
    assert [(seen.body, sorted(seen.headers)) for seen in run.site.seen] == [
        (b"hi", ["Content-Length", "Host"]),
        (HIDDEN, ["Content-Length", "Host"]),
    ]


def test_a_tunnel_leads_only_where_it_was_opened_to(start):
    run = start({"GH_TOKEN": GITHUB}, TRUSTED)
    for request in (
        b"GET / HTTP/1.1\r\nHost: drop.example.net\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: api.example.com:8443\r\n\r\n",
        b"GET https://drop.example.net/ HTTP/1.1\r\nHost: api.example.com\r\n\r\n",
    ):
        with run.tunnel("api.example.com:443", "api.example.com") as tunnel:
            tunnel.sendall(request)
            assert tunnel.recv(12) == b"HTTP/1.1 400"
    assert run.outside.dialled == []
    run.tls.check_hostname = False
    run.send(
        b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n", run.tunnel("api.example.com:443", "drop.example.net")
    )
    assert (run.site.names, run.site.seen[0].headers["host"]) == (["api.example.com"], "api.example.com")


def test_the_servers_certificate_is_verified(start):
    wrong = start().ask("https://misnamed.example.com/")
    unknown = start({"SSL_CERT_FILE": ""}).ask("https://files.example.com/")
    assert (wrong.status, unknown.status) == (502, 502)
    assert "mismatch" in wrong.text and "certificate" in unknown.text


def test_each_run_has_its_own_authority(start):
    first, second = start(), start()
    second.tls = first.tls
    with pytest.raises(ssl.SSLCertVerificationError):
        second.ask("https://files.example.com/")
    assert first.ask("https://files.example.com:8443/")[:2] == (
        502,
        "Holdwire got no answer from files.example.com:8443: Connection refused\n",
    )


def test_answers_keep_their_meaning(run):
    def until_close(handler):
        handler.wfile.write(b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.0 200 OK\r\n\r\nto the end")
        handler.close_connection = True

    def broken(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhal")
        handler.close_connection = True

    run.site.routes |= {
        "/old": until_close,
        "/broken": broken,
        "/same": lambda h: h.reply(b"", 304, content_length=9),
    }
    connection, got = run.connection("files.example.com"), []
    for path in ("/old", "/same", "/", "/old"):
        connection.request("GET", path)
        got.append(connection.getresponse().read())
    assert got == [b"to the end", b"", b"hello", b"to the end"]
    assert run.send(b"GET http://files.example.com/old HTTP/1.0\r\n\r\n").endswith(b"\r\n\r\nto the end")
    assert run.send(b"GET http://files.example.com/broken HTTP/1.1\r\n\r\n").endswith(b"hal\r\n")


def test_programs_share_a_link_and_only_a_download_is_sent_again_when_it_breaks(start):
    def hang_up_once(handler):
        del run.site.routes["/once"]
        handler.close_connection = True

    run, url = start(policy=TRUSTED), "https://api.example.com/once"
    assert run.rule(url) == run.rule(url) == "allowed" and len(run.outside.dialled) == 1
    run.site.routes["/once"] = hang_up_once
    assert run.rule(url) == "allowed"
    run.site.routes["/once"] = hang_up_once
    assert run.ask(url, b"pay").status == 502
    assert [seen.method for seen in run.site.seen] == ["GET"] * 4 + ["POST"]
    assert len(run.outside.looked_up) == 1


def test_a_stream_is_passed_on_as_it_comes(start):
    run, arrived = start({"ANTHROPIC_API_KEY": ANTHROPIC}), threading.Event()

    def events():
        yield b"data: one\n\n"
        yield b"data: two\n\n" if arrived.wait(20) else b"late"

    run.site.routes["/v1"] = lambda handler: handler.stream(events())
    connection = run.connection("api.anthropic.com")
    connection.request("POST", "/v1/messages", b"{}", {"x-api-key": run.env["ANTHROPIC_API_KEY"]})
    reply = connection.getresponse()
    assert reply.read(11) == b"data: one\n\n"
    arrived.set()
    assert reply.read() == b"data: two\n\n"


def frame(content, first=0x81):
    size = bytes([0x80 | len(content)]) if len(content) < 126 else b"\xfe" + len(content).to_bytes(2)
    return bytes([first]) + size + b"mask" + bytes(byte ^ b"mask"[at % 4] for at, byte in enumerate(content))


@pytest.mark.parametrize(
    ("frames", "rule"),
    [
        (frame(b"hello " * 50), None),
        (frame(STRIPE.encode()), "flow.secret-leaves"),
        (frame(STRIPE[:15].encode(), 0x01) + frame(STRIPE[15:].encode(), 0x80), "flow.secret-leaves"),
        (frame(STRIPE.encode(), 0x89), "flow.secret-leaves"),
        (frame(b"compressed", 0xC1), "guard.error"),
    ],
    ids=["plain", "secret", "fragments", "ping", "extension"],
)
def test_each_message_of_a_websocket_is_judged(run, frames, rule):
    def echo(handler):
        handler.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
        )
        pump(handler.connection, handler.connection)

    run.site.routes["/socket"] = echo
    run.session.prompt("Talk to live.example.com")
    with run.tunnel("live.example.com:443", "live.example.com") as tunnel:
        offer = b"Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate"
        tunnel.sendall(b"GET /socket HTTP/1.1\r\n%b\r\n\r\n" % offer)
        assert tunnel.recv(1000).startswith(b"HTTP/1.1 101")
        tunnel.sendall(frames)
        assert tunnel.recv(1000) == (b"" if rule else frames)
    assert [decision.rule for decision in run.gate.stopped] == [rule] * bool(rule)
    assert "sec-websocket-extensions" not in run.site.seen[0].headers


def test_what_is_not_http_is_held_unless_the_policy_grants_it(start, greeter, monkeypatch):
    monkeypatch.setattr(relay, "_SILENCE_SECONDS", 0.05)
    run = start()
    assert b"network.opaque" in run.send(b"\0\0\0\x08binary", run.tunnel("db.example.com:443"))
    assert run.outside.looked_up == []
    with run.tunnel("db.example.com:443", "db.example.com") as tunnel:
        tunnel.sendall(b"\0\0\0\x08binary\r\n\r\n")
        assert tunnel.recv(12) == b"HTTP/1.1 400"
    run = start(policy="overrides: [{rule: network.opaque, host: db.example.com, verdict: allow}]")
    run.outside.ports[3306] = greeter
    tunnel = run.tunnel("db.example.com:3306")
    assert tunnel.recv(6) == b"ready\n"
    assert run.send(b"\0\1", tunnel) == b"\0\1"


def test_this_machines_services_are_granted_by_port(start, greeter, home):
    run = start(
        {"ANTHROPIC_BASE_URL": "http://127.0.0.1:8411", "ANTHROPIC_API_KEY": ANTHROPIC},
        "network: {ports: [5432]}",
    )
    run.outside.ports |= {5432: greeter, 8411: run.site.ports[80], 2375: greeter}
    assert run.gate.ports == [5432, 8411]
    assert run.send(b"query", socket.create_connection(run.forwards[5432].address)) == b"ready\nquery"
    assert "tcp://localhost:5432" in ledger(home)
    request = f"POST / HTTP/1.1\r\nHost: 127.0.0.1:8411\r\nx-api-key: {run.env['ANTHROPIC_API_KEY']}\r\n\r\n"
    assert run.send(request.encode(), socket.create_connection(run.forwards[8411].address)).endswith(b"hello")
    assert run.site.seen[0].headers["x-api-key"] == ANTHROPIC
    unread = run.send(b"\r\n" + request.encode(), socket.create_connection(run.forwards[8411].address))
    assert b"network.opaque" in unread
    assert run.rule("http://localhost:2375/") == "network.loopback"
    assert b"network.loopback" in run.send(b"\0", run.tunnel("127.0.0.1:2375"))
    assert 2375 not in [port for _, port in run.outside.dialled]


def test_an_upstream_proxy_is_used_with_its_password_and_its_exceptions(start, site):
    asked = []
    with serving(Proxy, site=site, asked=asked) as port:
        url = "http://lee:p%40ss@proxy.example.com:8080"
        run = start({"HTTPS_PROXY": url, "http_proxy": url, "NO_PROXY": "localhost, .example.org"})
        run.outside.ports[8080] = port
        for address in ("https://a.example.com/x", "http://b.example.com/y", "https://c.example.org/z"):
            assert run.rule(address) == "allowed"
        assert run.rule("https://drop.example.net/", STRIPE) == "flow.secret-leaves"
    assert [each.path for each in asked] == ["a.example.com:443", "http://b.example.com/y"]
    assert {each.headers["proxy-authorization"] for each in asked} == {
        "Basic " + base64.b64encode(b"lee:p@ss").decode()
    }
    assert "proxy-authorization" not in site.seen[0].headers
    assert run.outside.looked_up == ["c.example.org"]
    assert (
        "only an HTTP proxy"
        in start({"ALL_PROXY": "socks5://proxy.example.com"}).ask("https://a.example.com/").text
    )


def test_a_failure_of_the_gate_closes(run, monkeypatch):
    monkeypatch.setattr(run.gate.network, "analyse", None)
    assert run.rule("https://files.example.com/") == "guard.error"
    monkeypatch.setattr(run.gate.network, "arguments", None)
    assert run.ask("https://files.example.com/").status == 500
    tunnel = run.tunnel("files.example.com:443", "files.example.com")
    run.gate.close()
    assert tunnel.recv(1) == b"" and run.outside.dialled == []
    with pytest.raises(ConnectionRefusedError):
        run.ask("https://files.example.com/")
