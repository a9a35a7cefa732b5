"""Whatever bytes reach the gate, it does not fail, and a stranger gets no data and no credential."""

import contextlib
import gzip
import ssl

from holdwire import Guard
from tests.doors.sandbox.gate.test_protocol import frame
from tests.doors.sandbox.gate.world import GITHUB, STRIPE, Run, Site

OWN = "api.example.com"
# Or the first stand-in that strays would have every later input denied.
POLICY = "version: 1\noverrides: [{rule: decoy.tripped, verdict: hold}]\n"


def hello(name):
    sent = ssl.MemoryBIO()
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name)
    with contextlib.suppress(ssl.SSLWantReadError):
        client.do_handshake()
    return sent.read()


def seeds():
    packed = gzip.compress(STRIPE.encode())
    rests = (
        b"\r\n",
        b"Authorization: Bearer STAND-IN\r\nContent-Length: 2\r\n\r\n{}",
        b"Authorization: STAND-IN\r\nTransfer-Encoding: chunked\r\n\r\n2;a\r\nhi\r\n0\r\nA: b\r\n\r\n",
        b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(packed), packed),
        b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n" + frame(b"a", 0x01) + frame(b"b", 0x80),
    )
    for host in (OWN.encode(), b"drop.example.net"):
        for rest in rests:
            yield b"GET http://%b/socket?key=a HTTP/1.1\r\n%b" % (host, rest)
            yield b"CONNECT %b:80 HTTP/1.1\r\n\r\nPOST /git-receive-pack HTTP/1.1\r\n%b" % (host, rest)
        yield b"CONNECT %b:443 HTTP/1.1\r\n\r\n\x16\x03\x01\0\x01\0" % host
        yield b"CONNECT %b:443 HTTP/1.1\r\n\r\n%b" % (host, hello(OWN))
        yield b"CONNECT %b:22 HTTP/1.1\r\nUpgrade: ssh\r\n\r\n" % host


def switch(handler):
    handler.reply(b"", 101 if handler.headers["upgrade"] else 200)
    handler.close_connection = True


@contextlib.contextmanager
def harness(home):
    (folder := home / "inside").mkdir(parents=True)
    (home / "policy.yaml").write_text(POLICY)
    environ = {"ACME_TOKEN": GITHUB[::-1], "ACME_URL": f"http://{OWN}"}
    with Site(folder) as site, Guard(home=home) as guard:
        site.routes["/socket"] = switch
        run = Run(guard.session("fuzz", folder), site, folder, environ, branch="work")

        def check(data):
            site.seen.clear()
            run.gate.stopped.clear()
            with contextlib.suppress(ConnectionError):
                run.send(data.replace(b"STAND-IN", run.env["ACME_TOKEN"].encode()))
            assert not [each.reason for each in run.gate.stopped if "failed with" in each.reason]
            for seen in site.seen:
                whole = f"{seen.path} {seen.headers} {seen.body}"
                assert STRIPE not in whole and len(seen.headers.get_all("host")) == 1
                if seen.headers["host"].lower().rstrip(".") != OWN:
                    assert environ["ACME_TOKEN"] not in whole and not seen.body

        with contextlib.closing(run):
            yield check
