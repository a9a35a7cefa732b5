"""A gate with an outside of its own. Every name leads to a server on loopback, and none is looked up."""

import contextlib
import http.client
import os
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from holdwire.analysis.secrets.formats import crc_base62
from holdwire.doors.sandbox.gate import Gate
from holdwire.doors.sandbox.gate.authority import Authority
from holdwire.doors.sandbox.gate.outside import Outside

PUBLIC = "203.0.113.7"  # reserved for documentation. `Mapped.dial` never connects to it
KEEP_NAMESPACE = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # bring loopback up
listener = socket.create_server(("127.0.0.1", 0))
socket.send_fds(socket.socket(fileno=1), [b"."], [listener.fileno()])
listener.close()
sys.stdin.read()
"""


def checksummed(prefix, body):
    return prefix + body + crc_base62(body.encode())


GITHUB = checksummed("ghp_", "Zq81mVb3TnK0wXc5RyLd7HsJ2uPe9A")
NPM = checksummed("npm_", "Lk29dMw7QpXz4VbN1cRt8YhG5sJe3U")
ANTHROPIC = "sk-ant-api03-" + "Vb3TnK0wXc5RyLd7HsJ2uPe9AZq81m" * 3 + "AA"
STRIPE = "sk_live_" + "51Hq8ZmVb3TnK0wXc5RyLd7H"
PASSWORD = "tr0ub4dor-Quince-9157"


class Seen(NamedTuple):
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.headers.get("transfer-encoding"):
            while size := int(self.rfile.readline(), 16):
                self.body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        site = self.server.site
        site.seen.append(Seen(self.command, self.path, self.headers, self.body))
        found = (answer for start, answer in site.routes.items() if self.path.startswith(start))
        next(found, lambda handler: handler.reply(b"hello"))(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"content_length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def stream(self, parts, kind="text/event-stream"):
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for part in parts:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(part), part))
        self.wfile.write(b"0\r\n\r\n")


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self):
        socketserver.TCPServer.server_bind(self)  # without the look-up of its own name

    def handle_error(self, *_):
        pass


@contextlib.contextmanager
def serving(handler, tls=None, **attributes):
    """The port of a server on loopback."""
    server = Server(("127.0.0.1", 0), handler)
    vars(server).update(attributes)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class Site(contextlib.ExitStack):
    """Every outside host, over HTTP and over TLS. `routes` maps the start of a path to what answers it."""

    def __init__(self, folder):
        super().__init__()
        self.seen, self.routes, self.names = [], {}, []
        authority = Authority()
        self.ca = folder / "outside-ca.pem"
        self.ca.write_bytes(authority.certificate)

        def choose(connection, name, _):
            self.names.append(name)
            connection.context = authority.context((name or "localhost").replace("misnamed", "other"))

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.sni_callback = choose
        self.ports = {
            80: self.enter_context(serving(Handler, site=self)),
            443: self.enter_context(serving(Handler, tls, site=self)),
        }


class Proxy(Handler):
    """An upstream proxy, whose `site` is all that it can reach: `serving(Proxy, site=site, asked=[])`."""

    def serve(self):
        self.server.asked.append(Seen(self.command, self.path, self.headers, b""))
        if self.command != "CONNECT":
            self.path = "/" + self.path.split("/", 3)[3]
            return super().serve()
        with socket.create_connection(("127.0.0.1", self.server.site.ports[443])) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=pump, args=(far, self.connection), daemon=True).start()
            pump(self.connection, far)
        self.close_connection = True
        return None

    do_GET = do_HEAD = do_POST = do_PUT = do_CONNECT = serve


def pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class Mapped(Outside):
    """Resolves from a table, and reaches only the test's own servers, whatever address it is given."""

    def __init__(self, environ, ports):
        super().__init__(environ)
        self.ports, self.addresses, self.looked_up, self.dialled = ports, {}, [], []

    async def look_up(self, host):
        self.looked_up.append(host)
        return self.addresses.get(host, (PUBLIC,))

    async def dial(self, address, port):
        self.dialled.append((address, port))
        if port not in self.ports:
            raise ConnectionRefusedError(111, "Connection refused")
        return await super().dial("127.0.0.1", self.ports[port])


class Watched(Gate):
    """It keeps the decisions of which the agent is told."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.stopped = []

    def _note(self, decision):
        self.stopped.append(decision)
        super()._note(decision)


class Answer(NamedTuple):
    status: int
    text: str
    headers: http.client.HTTPMessage


class Run:
    """A gate, and ways to use it as a program inside would."""

    def __init__(self, session, site, folder, environ=None, files=None, apart=False, **options):
        self.session, self.site = session, site
        own = {name: os.environ[name] for name in ("PATH", "HOME")}
        environ = own | {"SSL_CERT_FILE": str(site.ca)} | (environ or {})
        self.holder, listener = namespace() if apart else (None, socket.create_server(("127.0.0.1", 0)))
        self.port = listener.getsockname()[1]
        self.gate = Watched(session, environ, folder, port=self.port, **options)
        self.outside = self.gate.outside = Mapped(environ, dict(site.ports))
        self.env = self.gate.environment
        self.files = {name: self.gate.disguise(text, name) for name, text in (files or {}).items()}
        self.tls = ssl.create_default_context(cafile=self.env["SSL_CERT_FILE"])
        self.tls.verify_flags |= ssl.VERIFY_X509_STRICT
        self.forwards = {port: Forward(port) for port in self.gate.ports}
        self.gate.start(listener, self.forwards.values())

    def close(self):
        self.gate.close()
        if self.holder:
            self.holder.communicate()

    def connection(self, host, port=443):
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls, timeout=30)
        connection.set_tunnel(host, port)
        return connection

    def ask(self, url, body=None, method=None, **headers):
        scheme, _, rest = url.partition("://")
        authority, _, path = rest.partition("/")
        if scheme == "https":
            host, _, port = authority.rpartition(":") if authority[-1].isdigit() else ("", "", "")
            connection, url = self.connection(host or authority, int(port) if host else 443), f"/{path}"
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        with contextlib.closing(connection):
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method or ("GET" if body is None else "POST"), url, body, headers)
            reply = connection.getresponse()
            return Answer(reply.status, reply.read().decode(errors="replace"), reply.headers)

    def rule(self, url, body=None, method=None, **headers):
        """The rule that stops a request, which must then not have arrived, or else `allowed`."""
        before = len(self.site.seen)
        answer = self.ask(url, body, method, **headers)
        if answer.status == 200:
            return "allowed"
        assert (answer.status, len(self.site.seen)) == (403, before), answer.text
        return self.gate.stopped[-1].rule

    def tunnel(self, place, tls=None):
        """A socket after CONNECT, with TLS for the name `tls`."""
        connection = socket.create_connection(("127.0.0.1", self.port), 30)
        connection.sendall(f"CONNECT {place} HTTP/1.1\r\n\r\n".encode())
        assert connection.recv(19) == b"HTTP/1.1 200 OK\r\n\r\n"
        return self.tls.wrap_socket(connection, server_hostname=tls) if tls else connection

    def send(self, data, connection=None):
        """All that comes back for some bytes."""
        with connection or socket.create_connection(("127.0.0.1", self.port), 30) as connection:
            connection.sendall(data)
            if connection.__class__ is socket.socket:
                connection.shutdown(socket.SHUT_WR)
            return b"".join(iter(lambda: connection.recv(1 << 16), b""))

    def program(self, *command, cwd=None, **environ):
        """Run a real program, in a network that has nothing but the gate."""
        enter = ("nsenter", "--preserve-credentials", "--user", "--net", "--target", self.holder.pid)
        return subprocess.run(
            list(map(str, (*enter, *command))),
            env=self.env | environ,
            cwd=cwd or self.session.root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=100,
            check=False,
        )


def namespace():
    """A process that keeps a network namespace until its input ends, and a listener in that namespace."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        command = ["unshare", "-rn", sys.executable, "-IS", "-c", KEEP_NAMESPACE]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=theirs)
        theirs.close()
        if not (files := socket.recv_fds(ours, 1, 1)[1]):
            pytest.skip("network namespaces are not available")
    return holder, socket.socket(fileno=files[0])


class Forward(socket.socket):
    """A listener for a granted port. With no namespace of its own, it must really listen on another."""

    def __init__(self, port):
        super().__init__()
        self.bind(("127.0.0.1", 0))
        self.listen()
        self.address, self._port = super().getsockname(), port

    def getsockname(self):
        return "127.0.0.1", self._port
