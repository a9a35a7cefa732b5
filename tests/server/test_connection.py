"""Odd HTTP, on a raw socket."""

import contextlib
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

from tests.server.rig import eventually, serving

WIPE = json.dumps({"agent": "bot", "session": "s", "tool": "shell", "args": {"command": "rm -rf /"}}).encode()


def request(rig, body=WIPE, *more, path="/v1/check", framed=True):
    lines = [
        f"POST {path} HTTP/1.1",
        "host: localhost",
        f"authorization: Bearer {rig.secrets['agent']}",
        *more,
    ]
    return "\r\n".join([*lines, *[f"content-length: {len(body)}"] * framed, "", ""]).encode() + body


def answers(rig, *pieces):
    """The status and body of each answer, until the server closes the connection."""
    received = b""
    with socket.create_connection(("127.0.0.1", int(rig.url.rpartition(":")[2])), 30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(ConnectionError):
            for piece in pieces:
                connection.sendall(piece)
        with contextlib.suppress(ConnectionError):
            while data := connection.recv(1 << 16):
                received += data
    found = re.findall(rb"HTTP/1.1 (\d+) .*?\r\n\r\n(.*?)(?=HTTP/1.1 \d|\Z)", received, re.S)
    return [(int(status), json.loads(body)) for status, body in found if status != b"100"]


def test_every_framing_gets_the_same_answers_in_order(rig):
    chunks = b"5\r\n%b\r\n%x;a=b\r\n%b\r\n0\r\n\r\n" % (WIPE[:5], len(WIPE) - 5, WIPE[5:])
    last = request(rig, WIPE, "connection: close")
    for first in (
        request(rig),
        request(rig, chunks, "transfer-encoding: chunked", framed=False),
        request(rig, WIPE, "expect: 100-continue"),
        request(rig, WIPE, "connection: Upgrade, HTTP2-Settings", "upgrade: h2c", "http2-settings: AAEAAEAA"),
        request(rig, WIPE, "proxy-connection: upgrade", "upgrade: h2c"),
        request(
            rig, chunks, "connection: upgrade", "upgrade: h2c", "transfer-encoding: chunked", framed=False
        ),
        request(rig, WIPE + b" " * 100_000, "content-type: application/x-www-form-urlencoded"),
        request(rig, path="/v1/check?x=1"),
    ):
        whole = first + request(rig, b"{") + first + last
        for size in len(whole), 7 if len(whole) < 2000 else 5000:
            found = answers(rig, *(whole[at : at + size] for at in range(0, len(whole), size)))
            expected = [(200, "deny"), (400, None), (200, "deny"), (200, "deny")]
            assert [(status, body.get("verdict")) for status, body in found] == expected, first[:300]


def test_what_cannot_be_read_is_refused_with_its_cause(rig):
    deep = WIPE.replace(b'"rm -rf /"', b"[" * 20_000)
    for body in b"", b"[]", b"null", b"\xff", WIPE + b"}", WIPE.replace(b"bot", b"\\ud800"), deep:
        for path in "/v1/check", "/v1/check?":
            ((status, problem),) = answers(rig, request(rig, body, "connection: close", path=path))
            assert status == 400 and problem["error"], (path, body[:80])
    for sent, expected in (
        (request(rig, WIPE, "content-length: 1"), 400),
        (request(rig, WIPE, "transfer-encoding: chunked"), 400),
        (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", 400),
        (b"\x16\x03\x01\x02\x00", 400),
        (request(rig, b"", f"content-length: {10**12}", "connection: close", framed=False), 413),
        (b"GET /healthz HTTP/1.1\r\nx: " + b"a" * 70_000, 431),
    ):
        assert [status for status, _ in answers(rig, sent)] == [expected], sent[:200]


def test_a_head_that_never_ends_is_dropped(home):
    with serving(home, uvicorn={"timeout_keep_alive": 0.2}) as rig:
        assert answers(rig) == answers(rig, b"POST /v1/check HTTP/1.1\r\n") == []


def test_an_agent_learns_nothing_of_other_holds_and_a_revoked_token_gets_no_answer(rig):
    body = {"agent": "bot", "session": "s", "tool": "send_money"}
    ids = [rig.check("send_money", {"amount": 5000 + n})["hold"] for n in range(17)]
    for digit in {id[0] for id in ids}:
        assert rig.agent.get(f"/v1/holds/{digit}").json()["error"] == f"no hold has the id `{digit}`"
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(rig.agent.post, "/v1/check", json=body | {"args": {"amount": 9999}, "wait": 30})
        (id,) = eventually(lambda: rig.control.holds.pending_ids() - set(ids))
        rig.server.tokens.revoke("the-agent", "test")
        rig.act(f"/v1/holds/{id}/approve")
        assert waiting.result().status_code == 401
