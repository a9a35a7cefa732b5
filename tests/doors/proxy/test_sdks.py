"""The official SDKs through the proxy, on each API, streamed and not."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from holdwire.model import Decided
from tests.doors.proxy.replies import Call
from tests.doors.proxy.rig import APIS, NATIVE
from tests.table import CASES, expected

WAYS = [(api, stream) for api in APIS + NATIVE for stream in (False, True)]
every_way = pytest.mark.parametrize(("api", "stream"), WAYS)
LOOK, OTHER = Call("get_weather", {"city": "Zürich"}), Call("get_time", {})
HELD, DENIED = Call("deploy", {"to": "staging"}), Call("wipe", {"what": "all"})
CALLING = {
    "chat": "tool_calls",
    "responses": "completed",
    "anthropic": "tool_use",
    "gemini": "STOP",
    "ollama": "stop",
}
ENDED = {
    "chat": "stop",
    "responses": "completed",
    "anthropic": "end_turn",
    "gemini": "STOP",
    "ollama": "stop",
}


def bare(calls):
    return [call._replace(id="") for call in calls]


def waiting_hold(rig):
    while not (holds := rig.guard.control.holds.pending()):
        time.sleep(0.002)
    return holds[0]


@every_way
def test_allow_deny_hold_and_mixed_calls_over_several_turns(rig, api, stream):
    before = len(rig.records(Decided))
    agent = rig.agent(api, stream).say("Be brief.", "system").say("What is the weather?")

    seen = agent.turn("Let me look.", LOOK)
    assert (seen.text, bare(seen.calls), seen.reason) == ("Let me look.", [LOOK], CALLING[api])

    seen = agent.answer(seen.calls[0], "sunny").turn(DENIED)
    assert (seen.calls, seen.reason) == ([], ENDED[api])
    assert "Holdwire denied `wipe` (rule never)" in seen.text

    seen = agent.say("Go on.").turn("Deploying.", HELD)
    assert (seen.calls, seen.reason) == ([], ENDED[api])
    assert seen.text.startswith("Deploying.") and "`holdwire approve " in seen.text

    seen = agent.say("And now?").turn(DENIED, LOOK, HELD, OTHER)
    assert (bare(seen.calls), seen.reason) == ([LOOK, OTHER], CALLING[api])
    assert "denied `wipe`" in seen.text and "held `deploy`" in seen.text

    assert agent.answer(seen.calls[0], "rain").answer(seen.calls[1], "noon").turn("Done.").text == "Done."
    decided = rig.records(Decided)[before:]
    assert [r.verdict for r in decided] == ["allow", "deny", "hold", "deny", "allow", "hold", "allow"]
    assert len({(r.session, r.door) for r in decided}) == 1


@every_way
@pytest.mark.parametrize("same_request", [False, True])
def test_a_later_approval_covers_the_retry_once(rig, api, stream, same_request):
    agent = rig.agent(api, stream).say(f"Deploy it ({stream}, {same_request}).")
    hold = re.search(r"holdwire approve (\w+)", agent.turn(HELD).text)[1]
    rig.guard.control.holds.answer(hold, True, "lee")
    if same_request:
        del agent.history[1:]
    else:
        agent.say("I approved it.")
    [call] = agent.turn(HELD).calls
    assert agent.answer(call, "done").turn(call).calls == []


def test_a_hold_waits_for_its_answer_while_other_traffic_flows(start):
    rig = start(hold_seconds=60)
    with ThreadPoolExecutor(1) as pool:
        for api, stream, approved in [(a, s, s or a == "chat") for a, s in WAYS]:
            waiting = pool.submit(rig.agent(api, stream).say(f"Deploy {api} {stream}.").turn, HELD, LOOK)
            hold = waiting_hold(rig)
            assert rig.agent().say("Hello").turn("Hi.").text == "Hi."
            rig.guard.control.holds.answer(hold.id, approved, "lee")
            seen = waiting.result()
            assert bare(seen.calls) == [HELD, LOOK][not approved :]
            assert ("rejected by lee" in seen.text) != approved


@pytest.mark.parametrize("stream", [False, True])
def test_a_waiting_reply_is_kept_alive(start, monkeypatch, stream):
    monkeypatch.setattr("holdwire.doors.proxy.relay.KEEP_ALIVE_SECONDS", 0.01)
    rig = start(hold_seconds=60)
    rig.model.script.append([HELD])
    request = {"messages": [{"role": "user", "content": "Deploy."}], "stream": stream}
    with rig.http.stream("POST", "/v1/chat/completions", json=request) as reply:
        chunks = reply.iter_bytes()
        assert next(c for c in chunks if b"data:" not in c).strip().startswith(b": keep-alive" * stream)
        rig.guard.control.holds.answer(waiting_hold(rig).id, True, "lee")
        assert b"staging" in b"".join(chunks)


@every_way
@pytest.mark.parametrize("arguments", ['{"city": "Zür', '["a"]', '{"command": "ls", "command": "pwd"}'])
def test_unreadable_arguments_are_denied(rig, api, stream, arguments):
    if api in NATIVE or (api == "anthropic" and not stream):
        arguments = "[1]"  # there they are part of the reply's own JSON
    seen = rig.agent(api, stream).say("Hello").turn(Call("get_weather", arguments), OTHER)
    assert bare(seen.calls) == [OTHER]
    assert "denied `get_weather` (rule guard.error)" in seen.text


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case["name"] for case in CASES])
@pytest.mark.parametrize("api", [None, *NATIVE])
def test_the_shared_table(rig, number, api):
    """The APIs whose messages one function reads take the cases in turn."""
    case, verdicts = CASES[number], []
    agent = rig.agent(api or APIS[number % 3], bool(number % 2), name=f"case-{number}-{api}")
    for step in case["steps"]:
        if "prompt" in step:
            agent.say(step["prompt"], step.get("role", "user"))
            continue
        seen = agent.turn(Call(step["tool"], step.get("args", {})))
        verdicts.append("allow" if seen.calls else "hold" if "Holdwire held" in seen.text else "deny")
        if seen.calls:
            agent.answer(seen.calls[0], step.get("result", ""))
    assert verdicts == expected(case)
