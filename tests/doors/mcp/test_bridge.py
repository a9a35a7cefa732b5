"""The stdio gateway in front of a scripted remote server."""

import json

from holdwire.wire import asgi, loopback, sse
from tests.doors.mcp.rig import HOLDWIRE, call, request, said, started, text

STREAM = [(b"content-type", b"text/event-stream")]


def test_it_outlasts_a_forgotten_session_a_broken_stream_and_an_error_page(home):
    sessions, ended = [], []

    async def server(scope, receive, send):
        if scope["type"] != "http":
            return None
        headers, message = dict(scope["headers"]), json.loads(await asgi.read_body(receive, 9999) or "{}")
        tool = message.get("params", {}).get("name")
        if message.get("method") == "initialize":
            sessions.append(b"%d" % len(sessions))
            greeting = json.dumps({"id": 0, "result": {"protocolVersion": "2025-11-25"}}, indent=2).encode()
            return await asgi.respond(send, 200, greeting, [*asgi.JSON, (b"mcp-session-id", sessions[-1])])
        assert headers[b"mcp-protocol-version"] == b"2025-11-25"
        if scope["method"] == "DELETE":
            ended.append(headers[b"mcp-session-id"])
        if tool and headers[b"mcp-session-id"] == b"0":
            return await asgi.respond(send, 404, b"")
        if tool == "get_price":
            return await asgi.respond(send, 200, b"id: e1\ndata:\n\n", STREAM)
        if headers.get(b"last-event-id") == b"e1":
            answer = json.dumps({"id": 1, "result": text("4.50")}).encode()
            return await asgi.respond(send, 200, sse.encode(answer), STREAM)
        return await asgi.respond(
            send, 503 if tool else 202 if message else 405, b"<p>Sorry" if tool else b""
        )

    with loopback.running(server) as url, started([*HOLDWIRE, "--url", url]) as gateway:
        assert gateway.ask(request(0, "initialize"))["result"] == {"protocolVersion": "2025-11-25"}
        gateway.send({"method": "notifications/initialized"})
        assert said(gateway.ask(call(1, "get_price"))) == "4.50"
        assert "status 503" in gateway.ask(call(2, "get_stock"))["error"]["message"]
        gateway.process.stdin.close()
        assert (gateway.process.wait(30), gateway.process.stdout.read(), ended) == (0, b"", [b"1"])
