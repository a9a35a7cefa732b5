"""No hook input makes the door fail, malformed input is denied, and no other field lets a wipe through."""

import contextlib
import json
import os
from unittest import mock

from holdwire.clients.catalogue import CLIENTS
from holdwire.doors.hooks import door, probe
from tests.table import CWD

HOOKS = [
    (client, hook)
    for client in CLIENTS.values()
    for hook, kind in client.hooks.items()
    if kind in ("prompt", "call", "result")
]


def payload(client, hook):
    return probe.payload(client, hook, "s1", CWD, *probe.shell(client, "rm -rf /"), "See a@example.com.")


def seeds():
    return [bytes([number]) + json.dumps(payload(*each)).encode() for number, each in enumerate(HOOKS)]


def must_stop(client, hook, body):
    """Whether the input is no JSON object, or still has the fields that make up the wipe."""
    try:
        fields = json.loads(body.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return True
    call = {key: value for key, value in payload(client, hook).items() if key.startswith(("tool", "command"))}
    return not isinstance(fields, dict) or all(fields.get(key) == value for key, value in call.items())


@contextlib.contextmanager
def harness(home):
    def check(data):
        (client, hook), body = HOOKS[sum(data[:1]) % len(HOOKS)], data[1:]
        reply = opened.answer(door.HookRequest(client, hook, body, os.getpid(), lambda: False))
        assert "Holdwire failed with" not in reply.text, reply.text
        if client.hooks[hook] == "call" and must_stop(client, hook, body):
            assert probe.outcome(client, reply).verdict != "allow"

    with mock.patch.object(door, "notify"), contextlib.closing(door.Door()) as opened:
        yield check
