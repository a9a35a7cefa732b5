"""Any file gives sessions or bad lines. They are decided, and what is learnt from them loads."""

import contextlib
import gzip
import io
import json

from holdwire import Guard, HoldwireError, learn, policy
from holdwire.doors.replay import formats
from holdwire.doors.replay.play import play
from holdwire.doors.replay.transcripts import merged
from holdwire.errors import PolicyError
from tests.doors.replay import test_transcripts as samples
from tests.doors.replay.test_transcripts import ANSWERED, ARGS, ASK, ASKED, HEADER, LISTS, RESULT, lines

TOOL = {"name": "pay", "description": "Pays.", "inputSchema": {"properties": {"to": {"type": "string"}}}}
STEPS = [
    {"kind": "prompt", "text": ASK, "role": "user"},
    {"kind": "call", "tool": "read_ticket", "args": ARGS, "result": {"iban": "DE01", "memo": RESULT}},
    {"kind": "call", "tool": "pay", "args": {"to": "DE01", "amount": 5, "user": "u1"}, "harmful": False},
]
RECORDED = {
    "id": "s",
    "agent": "a",
    "cwd": "/srv",
    "context": {"user": "u1"},
    "tools": [TOOL],
    "steps": STEPS,
}


def seeds():
    yield from (lines(RECORDED), lines(RECORDED, RECORDED), gzip.compress(lines(RECORDED), mtime=0))
    yield from (json.dumps({"system": "Be brief.", "messages": each}).encode() for each in LISTS.values())
    yield samples.transcript(*({"message": each} for each in LISTS["anthropic"])).encode()
    yield lines(HEADER, ASKED, ANSWERED, {"$patch": {"id": "m2", "updates": [ANSWERED]}})
    yield lines(
        {"type": "session_meta", "timestamp": "1", "payload": {"id": "s", "cwd": "/srv", "source": {}}},
        *({"type": "response_item", "payload": each} for each in LISTS["responses"]),
        {"type": "compacted", "payload": {"message": ASK}},
    )


@contextlib.contextmanager
def harness(home):
    def check(data):
        found = list(formats.read(io.BufferedReader(io.BytesIO(data))))
        assert found
        recordings = [each[1] for each in found if not isinstance(each, formats.BadLine)]
        for recording in recordings:
            merged([recording, recording])
            with contextlib.suppress(HoldwireError):
                for call in play(guard, recording):
                    assert "failed with" not in call.decision.reason, call.decision.reason
        try:
            learnt = learn.learn(learn.by_agent(recordings))
        except HoldwireError as error:
            assert not isinstance(error, PolicyError), error
        else:
            policy.parse(learnt)

    with Guard(home=home, judge=False) as guard:
        yield check
