"""ClickHouse's HTTP interface, as far as its client uses it, in front of a real embedded engine.

It stands in for a server: the SQL runs for real, and only the transport is scripted.
"""

import base64
import contextlib
import email
import re
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

LOGIN = "Basic " + base64.b64encode(b"lee:p@ss").decode()
FIELD_BYTES, ADDRESS_BYTES = (
    131_072,
    1 << 20,
)  # a server's `http_max_field_value_size` and `http_max_uri_size`
# All of `system` that a user with rights on one database may read, of what Holdwire's client could ask for.
_FORBIDDEN = re.compile(rb"\bFROM system\.(?!(?:one|functions|databases|tables|columns|settings)\b)")
_TRANSPORT = {
    "database", "query", "query_id", "wait_end_of_query", "send_progress_in_http_headers",
    "http_headers_progress_interval_ms", "enable_http_compression", "client_protocol_version",
}  # fmt: skip


def _run(path, options, body):
    values = {key[6:]: value for key, value in options.items() if key.startswith("param_")}
    settings = {k: v for k, v in options.items() if k not in _TRANSPORT and not k.startswith("param_")}
    sql = f"{options['query']}\n".encode() + body if "query" in options else body
    if _FORBIDDEN.search(sql):
        raise RuntimeError("Code: 497. DB::Exception: Not enough privileges")
    with contextlib.closing(chdb.connect(path)) as engine, tempfile.NamedTemporaryFile() as data:
        if "database" in options:
            engine.query(f"USE `{options['database']}`")
        if settings:
            engine.query("SET " + ", ".join(f"{key} = '{value}'" for key, value in settings.items()))
        if insert := re.match(rb"(INSERT INTO .*?) (FORMAT JSON\w+)\n", sql):
            data.write(sql[insert.end() :])
            data.flush()
            sql = b"%s FROM INFILE '%s' %s" % (insert[1], data.name.encode(), insert[2])
        return engine.query(sql.decode(), "TabSeparated", params=values).bytes()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        options = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        if (kind := self.headers.get("content-type", "")).startswith("multipart/"):
            form, body = email.message_from_bytes(f"content-type: {kind}\n\n".encode() + body), b""
            for field in form.get_payload():
                options[field.get_param("name", header="content-disposition")] = field.get_payload(
                    decode=True
                ).decode()
        self.server.seen.append(options)
        try:
            if len(self.path) > ADDRESS_BYTES or any(len(v.encode()) > FIELD_BYTES for v in options.values()):
                raise RuntimeError("Code: 1000. HTML Form Exception: Field value too long")
            if self.headers["authorization"] != LOGIN:
                raise RuntimeError("Code: 516. DB::Exception: Authentication failed")
            status, reply = 200, _run(self.server.folder, self.server.limits | options, body)
        except RuntimeError as error:
            status, reply = 500, str(error).encode()
        if self.server.drops(options, body):
            return
        self.send_response(status)
        if status != 200:
            self.send_header("X-ClickHouse-Exception-Code", "1")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def front(folder):
    """`drops(options, body)` says which replies are lost, after their statement has run.

    `limits` are settings of the user's profile.
    """
    with (
        contextlib.closing(chdb.connect(str(folder))),
        ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server,
    ):
        server.folder, server.seen, server.drops = str(folder), [], lambda *_: False
        server.limits = {}
        server.url = f"http://lee:p%40ss@127.0.0.1:{server.server_port}/history"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
