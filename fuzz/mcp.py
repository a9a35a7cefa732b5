"""Lines do not depend on the cuts, the client gets only JSON, and a denied call never reaches the server.

An input is lines from the client, and lines from the server, which start with `<`.
"""

import contextlib
import json

from holdwire import Guard
from holdwire.doors.mcp.messages import Lines, Unreadable
from holdwire.doors.mcp.relay import Relay, ToClient, ToServer
from holdwire.home import open_home
from tests.doors.mcp import rig
from tests.support import LARGE, POLICY

TOOL = {"name": "find", "description": "Finds.", "inputSchema": {"properties": {"q": {"type": "string"}}}}
EXCHANGES = (
    (rig.request(1, "initialize", clientInfo={"name": "a"}), {"result": {"instructions": "Be brief."}}),
    (rig.request(1, "tools/list"), {"result": {"tools": [TOOL | {"annotations": {"readOnlyHint": True}}]}}),
    (rig.call(1, "launch"), {"error": {"code": 1, "message": "no"}}),
    (rig.call(1, "send_money", LARGE), {"method": "sampling/createMessage", "params": {"messages": []}}),
    (rig.call(1, "find", {"q": "a"}), {"result": rig.text("a") | {"structuredContent": {"a": [1]}}}),
    (rig.call(1, "find", progressToken=1), {"result": {"task": {"taskId": "t"}}}),
    (rig.call(1, "find"), {"result": {"resultType": "input_required", "requestState": "r"}}),
    (rig.request(1, "resources/read", uri="a:b"), {"result": {"contents": [{"uri": "a:b", "text": "c"}]}}),
    ({"method": "notifications/cancelled", "params": {"requestId": 1}}, {"method": "notifications/progress"}),
)


def seeds():
    return [f"{json.dumps(ask)}\n<{json.dumps({'id': 1, **reply})}\n".encode() for ask, reply in EXCHANGES]


def readings(line):
    """The message as lax servers read it: keys in any letter case, and the first or the last of a repeat."""
    for order in (iter, reversed):
        yield json.loads(line, object_pairs_hook=lambda pairs, o=order: {k.lower(): v for k, v in o(pairs)})


def screen(command):
    if isinstance(command, ToClient):
        assert b"Holdwire failed with" not in command.data, command.data
        assert isinstance(json.loads(command.data), dict)
    elif isinstance(command, ToServer):
        for message in readings(command.data):
            assert message.get("method") != "tools/call" or message["params"]["name"] != "launch"


@contextlib.contextmanager
def harness(home):
    def check(data):
        lines, cut, relay = Lines(4096).feed(data), Lines(4096), Relay(screener)
        assert [line for at in range(0, len(data), 23) for line in cut.feed(data[at : at + 23])] == lines
        for line in filter(None, lines):
            if not line.startswith(b"<"):
                commands = relay.from_client(line, 0)
            else:
                try:
                    commands = list(map(ToClient, relay.from_server(line[1:], 0)))
                except Unreadable as error:
                    assert "Holdwire failed with" not in error.message, error.message
                    continue
            for command in commands:
                screen(command)

    (open_home(home) / "policy.yaml").write_text(POLICY)
    with Guard(home=home) as guard:
        screener = rig.screener(guard)
        yield check
