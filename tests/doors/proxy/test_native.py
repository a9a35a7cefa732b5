"""Gemini's and Ollama's own APIs. What the proxy writes is checked against the official SDKs' types."""

import base64
import itertools
import json
import logging

import ollama
import pytest
from google.genai import errors, types
from hypothesis import given, settings
from hypothesis import strategies as st

from holdwire.analysis.sanitize import sanitize
from holdwire.analysis.secrets import scan
from holdwire.clients import messages, native
from holdwire.doors.proxy.rewrite.base import Unscreenable
from holdwire.errors import HoldwireError
from holdwire.model import Observed
from holdwire.wire import asgi, loopback, sse
from holdwire.wire.objects import Splitter
from holdwire.wire.upstream import UpstreamError
from tests.doors.proxy import replies
from tests.doors.proxy.replies import Call
from tests.doors.proxy.rig import KEY, NATIVE, NDJSON, Raw, serving
from tests.doors.proxy.test_conversations import POISON, READ, SEND
from tests.doors.proxy.test_rewrite import BAD, GOOD, Run, parts
from tests.doors.proxy.test_sdks import DENIED, HELD, LOOK
from tests.doors.proxy.test_text import STRIPE

# Each way to frame a stream: its API, its media type, and its writer.
FRAMINGS = {
    "sse": ("gemini", "text/event-stream", replies.gemini_stream),
    "array": ("gemini", "application/json", replies.gemini_array),
    "lines": ("ollama", "application/x-ndjson", replies.ollama_stream),
}
every_framing = pytest.mark.parametrize("framing", FRAMINGS)
every_way = pytest.mark.parametrize(("api", "stream"), list(itertools.product(NATIVE, (False, True))))
HELLO = {"contents": {"parts": {"text": "Hello"}}}
MODEL = "/v1beta/models/m"


def run(framing):
    api, media, _ = FRAMINGS[framing]
    made = Run(api)
    assert made.rewriter.is_streamed(media, True)
    return made


def understood(framing, data):
    """The text and the calls, as the SDK's types hold them. Gemini's refuse unknown fields."""
    if framing == "lines":
        said = [ollama.ChatResponse.model_validate_json(line).message for line in data.decode().splitlines()]
        calls = [(c.function.name, c.function.arguments) for each in said for c in each.tool_calls or ()]
        return "".join(each.content for each in said), calls
    chunks = json.loads(data) if framing == "array" else [json.loads(e.data) for e in sse.Parser().feed(data)]
    candidates = [
        types.GenerateContentResponse.model_validate_json(json.dumps(c)).candidates[0] for c in chunks
    ]
    assert all(each.content.parts for each in candidates)
    assert [each.finish_reason for each in candidates] == [None] * (len(chunks) - 1) + ["STOP"]
    found = [part for each in candidates for part in each.content.parts]
    calls = [(part.function_call.name, part.function_call.args) for part in found if part.function_call]
    return "".join(part.text or "" for part in found), calls


@every_framing
@settings(max_examples=40)
@given(
    parts=parts("good", "bad"), size=st.integers(1, 20), end=st.sampled_from([b"\n", b"\r\n"]), data=st.data()
)
def test_a_stream_cut_at_any_bytes_gives_the_same_valid_result(framing, parts, size, end, data):
    stream = b"".join(FRAMINGS[framing][2](parts, size))
    expected = run(framing).stream([stream]).written
    stream = stream.replace(b"\n", end)
    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=30))), len(stream)]
    assert run(framing).stream(stream[a:b] for a, b in itertools.pairwise(cuts)).written == expected

    text, calls = understood(framing, expected)
    asked = [part for part in parts if isinstance(part, Call)]
    assert calls == [call[:2] for call in asked if call.tool == "good"]
    said, notices = "".join(part for part in parts if isinstance(part, str)), len(asked) - len(calls)
    assert text == "\n\n".join(filter(None, [said, *["stopped"] * notices]))


@settings(max_examples=60)
@given(st.lists(st.dictionaries(st.text('{}"\\é'), st.dictionaries(st.just("a"), st.text('{}"\\[,')))))
def test_objects_are_found_byte_by_byte(values):
    splitter, data = Splitter(), json.dumps(values, ensure_ascii=False).encode()
    assert [json.loads(each) for byte in data for each in splitter.feed(bytes([byte]))] == values


def test_an_endless_object_is_refused():
    with pytest.raises(HoldwireError, match="longer than 10 bytes"):
        Splitter(10).feed(b'{"a": "' + b"b" * 10)


@pytest.mark.parametrize("api", NATIVE)
@settings(max_examples=20)
@given(parts=parts("good"))
def test_a_whole_reply_with_nothing_to_stop_is_unchanged(api, parts):
    assert Run(api).whole(replies.WHOLE[api](parts)) == replies.WHOLE[api](parts)


@every_framing
def test_a_broken_stream_is_an_error_and_gives_no_call(framing):
    stream = b"".join(FRAMINGS[framing][2](["Hello there.", GOOD]))
    for cut in range(0, len(stream) - 5, 17):
        broken = run(framing)
        with pytest.raises((UpstreamError, Unscreenable)):
            broken.stream([stream[:cut]])
        assert b"good" not in broken.written


@every_framing
def test_no_piece_of_a_secret_is_written(framing):
    text, _ = understood(framing, run(framing).stream(FRAMINGS[framing][2]([f"Use {STRIPE} now"], 5)).written)
    assert "[redacted" in text and STRIPE[10:14] not in text


def test_nor_when_every_chunk_finishes_or_tokens_spell_it_out():
    chunks = [replies.gemini([piece]) for piece in replies.pieces(f"Use {STRIPE} now", 5)]
    for candidate in (chunk["candidates"][0] for chunk in chunks):
        candidate["logprobsResult"] = {
            "chosenCandidates": [{"token": candidate["content"]["parts"][0]["text"]}]
        }
    written = run("sse").stream(replies.stream(chunks, named=False)).written
    assert "[redacted" in understood("sse", written)[0] and STRIPE[11:16].encode() not in written


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        ("gemini", replies.gemini([{"function_call": {"name": "bad"}}])),
        ("gemini", replies.gemini([{"functionCall": {"name": "good", "willContinue": True}}])),
        ("gemini", {"response": replies.gemini([BAD])}),
        ("gemini", {"candidates": {"0": replies.gemini([BAD])["candidates"][0]}}),
        ("ollama", {"MESSAGE": {"TOOL_CALLS": [{"function": {"name": "bad"}}]}}),
        ("ollama", {"message": {"tool_calls": [{"function": {"name": "good", "Name": "bad"}}]}}),
    ],
)
def test_a_call_that_a_client_could_read_otherwise_is_refused(api, reply):
    with pytest.raises(Unscreenable):
        Run(api).whole(reply)


def test_every_candidate_is_screened():
    reply = {
        "candidates": [
            replies.gemini([call])["candidates"][0] | {"index": n} for n, call in enumerate([GOOD, BAD])
        ]
    }
    for written in (
        json.dumps(Run("gemini").whole(reply)).encode(),
        run("sse").stream(replies.stream([reply], named=False)).written,
    ):
        assert b"fine" in written and b"payload" not in written


@pytest.mark.parametrize("stream", [False, True])
def test_the_signature_of_a_stopped_call_goes_to_the_first_that_runs(rig, stream):
    thought = {"text": "Hm", "thought": True, "thoughtSignature": "aG0="}
    signed = {"functionCall": {"name": DENIED.tool, "args": {}}, "thoughtSignature": "c2ln"}
    agent = rig.agent("gemini", stream).say("Hello")
    agent.answer(*agent.turn(thought, signed, LOOK).calls, "sunny").turn("Done.")
    sent = [part for each in json.loads(rig.model.requests[-1].body)["contents"] for part in each["parts"]]
    assert thought in sent
    assert [part for part in sent if "functionCall" in part] == [
        {"functionCall": {"name": LOOK.tool, "args": LOOK.args}, "thoughtSignature": "c2ln"}
    ]


@pytest.mark.parametrize("method", ["send_message", "send_message_stream"])
def test_the_sdk_runs_only_allowed_functions_by_itself(rig, method):
    ran = []

    def get_weather(city: str) -> str:
        """Tells the weather."""
        ran.append(city)
        return "sunny"

    def wipe(what: str) -> None:
        ran.append(what)

    rig.model.script.extend([[DENIED, LOOK], ["It is sunny."]])
    chat = rig.gemini.chats.create(model="m", config={"tools": [get_weather, wipe]})
    list(getattr(chat, method)("What is the weather?"))
    assert ran == ["Zürich"] and chat.get_history(curated=True) == chat.get_history()
    assert rig.guard.definitions["get_weather"].description == "Tells the weather."
    assert rig.records(Observed)[-1].id == rig.last().id


def test_streams_that_no_sdk_asks_for(rig):
    rig.model.script.append(Raw(replies.gemini_array(["Look. ", DENIED, LOOK]), asgi.JSON))
    text, calls = understood("array", rig.http.post(f"{MODEL}:streamGenerateContent", json=HELLO).content)
    assert "Holdwire denied" in text and calls == [LOOK[:2]]

    rig.model.script.append(["Look. ", DENIED, LOOK])
    answer = rig.http.post("/api/chat", json={"model": "m", "messages": [{"role": "user", "content": "Hi"}]})
    assert understood("lines", answer.content) == (text, calls)


@every_way
def test_the_sdk_reads_past_keep_alives(start, monkeypatch, api, stream):
    monkeypatch.setattr("holdwire.doors.proxy.relay.KEEP_ALIVE_SECONDS", 0.005)
    assert "Holdwire held" in start(hold_seconds=0.1).agent(api, stream).say("Go").turn("Now ", HELD).text


@every_way
def test_the_sdk_raises_its_own_error_with_the_cause(rig, api, stream):
    chunks = replies.STREAMED[api](["Hello there ", DENIED])[:-1] if stream else [b"oops"]
    with pytest.raises((errors.ServerError, ollama.ResponseError), match="Holdwire: the") as raised:
        rig.agent(api, stream).say("Hello").turn(Raw(chunks, () if stream else NDJSON))
    assert isinstance(raised.value.message if api == "gemini" else raised.value.error, str)


def test_a_key_is_passed_on_and_reaches_no_log_or_file(upstream, home, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.ERROR, "httpx2")  # the test's own client
    model, url = upstream
    model.script.clear()
    model.script.extend([[DENIED], Raw([b"oops"], asgi.JSON), [DENIED]])
    with loopback.listen(0) as listener:
        listener.shutdown(0)  # the port stays ours, and refuses connections
        with serving(None, loopback.address(listener), home) as down:
            shown = [down.http.post(f"{MODEL}:generateContent?key={KEY}", json=HELLO).text]
    with serving(model, f"{url}/v1beta", home) as rig:
        for verb in "batchGenerateContent", "generateContent", "generateContent":
            shown.append(rig.http.post(f"{MODEL}:{verb}?key={KEY}", json=HELLO).text)
        assert model.requests[-1].path == f"{MODEL}:generateContent?key={KEY}"
        rig.agent("gemini").say("Hello").turn(DENIED)
    assert model.requests[-1].headers[b"x-goog-api-key"] == KEY.encode()
    assert KEY not in str(shown) + caplog.text
    assert not any(KEY.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    "line",
    [f"POST {MODEL}:batchGenerateContent", f"GET {MODEL}:generateContent", f"POST {MODEL}:generateAnswer",
     "POST /v1beta/interactions", "GET /v1beta/interactions/i", "POST /v1/projects/p/endpoints/e:rawPredict",
     "POST /v1/projects/p/reasoningEngines/r:query", "GET /api/chat", "POST /api/agent"],
)  # fmt: skip
def test_routes_that_cannot_be_screened_are_refused(rig, line):
    before = len(rig.model.requests)
    assert rig.http.request(*line.split()).status_code == 400 and len(rig.model.requests) == before


@pytest.mark.parametrize(
    "line",
    [f"POST {MODEL}:countTokens", f"POST {MODEL}:embedContent", f"POST {MODEL}:predict",
     "GET /v1beta/batches/b", "GET /v1beta/files/f:download", "POST /v1beta/cachedContents",
     "POST /api/generate", "GET /api/tags", "POST /api/show", "GET /v1/models/llama:8b"],
)  # fmt: skip
def test_other_routes_pass_unless_they_show_a_call(rig, line):
    carrier = (replies.ollama if "/api/" in line else replies.gemini)([DENIED])
    rig.model.script.extend(Raw([json.dumps(body).encode()], asgi.JSON) for body in ({"n": 1}, carrier))
    assert [rig.http.request(*line.split()).status_code for _ in range(2)] == [200, 502]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("config", "found"),
    [
        (
            {},
            [
                {"toolCall": {"id": "t", "toolType": "URL_CONTEXT"}},
                {"toolResponse": {"response": {"a": POISON}}},
            ],
        ),
        ({}, [{"codeExecutionResult": {"output": POISON}}]),
        ({"tools": [{"google_search": {}}]}, []),
        ({"cached_content": "cachedContents/c"}, []),
    ],
)
def test_what_gemini_reads_at_googles_taints(rig, stream, config, found):
    agent = rig.agent("gemini", stream).say(f"Summarise the news ({stream}, {len(found)}, {list(config)})")
    agent.extra |= config
    assert not agent.turn(*found, SEND).calls


def joined(restated):
    """Each result, with the arguments of the call that it is joined to."""
    items = [item for message in restated.messages for item in messages.read(message)]
    calls = {item.id: item.args for item in items if isinstance(item, messages.ToolCall)}
    return [(item.value, calls.get(item.id)) for item in items if isinstance(item, messages.ToolResult)]


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ([{}, {}, {}], [1, 2, 3]),
        ([{"tool_name": "b"}, {"tool_name": "a"}, {"tool_name": "a"}], [3, 1, 2]),
        ([{"tool_call_id": "2"}, {"tool_call_id": "1"}], [2, 1]),
        ([{"tool_name": "a"}, {"tool_name": "b"}], [None, 3]),
        ([{}, {}], [None, None]),
    ],
)
def test_a_result_is_joined_to_its_call_only_where_that_is_sure(answers, expected):
    calls = [
        {"id": str(n), "function": {"name": name, "arguments": {"n": n}}} for n, name in enumerate("aab", 1)
    ]
    history = [{"role": "assistant", "tool_calls": calls}, *({"role": "tool"} | each for each in answers)]
    assert [args and args["n"] for _, args in joined(native.ollama({"messages": history}))] == expected


@pytest.mark.parametrize("api", NATIVE)
def test_a_call_that_is_repeated_has_its_result_each_time(rig, api):
    rig.agent(api).say(f"Watch ticket 7 with {api}").use(READ, "open").use(READ, "open").turn("Still open.")
    first, second = rig.records(Observed)[-2:]
    assert first.session == second.session and second.id == rig.last().id


@pytest.mark.parametrize(
    "content",
    [
        [{"functionResponse": {"name": "read", "response": {}}}, {"text": POISON}],
        [{"text": "Read it"}, {"text": "\n--- Content from referenced files ---"}, {"text": POISON}],
    ],
)
def test_a_file_in_a_users_message_does_not_vouch(content):
    restated = native.gemini({"contents": [{"parts": content}]})
    prompts = [i for m in restated.messages for i in messages.read(m) if isinstance(i, messages.Prompt)]
    assert [prompt.role for prompt in prompts if POISON in prompt.text] == ["untrusted"]


@pytest.mark.parametrize("api", NATIVE)
@pytest.mark.parametrize("system", [False, True])
def test_changed_requests_fit_the_sdks_types(start, api, system):
    rig = start(canary=True, redact=True)
    agent = rig.agent(api).say("Be brief.", "system") if system else rig.agent(api)
    agent.say(f"My key is {STRIPE}").use(Call("fetch_page", {}), "pa\u200bge").use(LOOK, "no\u200bon").turn(
        "Done."
    )
    body = rig.model.requests[-1].body
    sent = json.loads(body)
    if api == "gemini":
        for content in (sent["systemInstruction"], *sent["contents"]):
            types.Content.model_validate(content)
    else:
        roles = [ollama.Message.model_validate(message).role for message in sent["messages"]]
        assert roles[0] == ("system" if system else "user")  # or the model would lose its own prompt
    [planted] = scan(body, rig.guard.decoys().known)
    assert planted.about.decoy and (b"Be brief." in body) == system
    assert json.dumps(sanitize("page", "fetch_page")) in json.dumps(sent) and "no\u200bon".encode() in body


def test_redaction_reaches_a_text_that_is_attached(start):
    agent = start(redact=True).agent("gemini")
    agent.history.append(
        {"parts": [{"inline_data": {"mime_type": "text/plain", "data": f"??? {STRIPE}".encode()}}]}
    )
    agent.turn("Noted.")
    [part] = json.loads(agent.rig.model.requests[-1].body)["contents"][0]["parts"]
    assert base64.b64decode(part["inlineData"]["data"]).startswith(b"??? [redacted")


@pytest.mark.parametrize(("api", "path"), [("gemini", "/v1beta/openai"), ("ollama", "/v1")])
def test_review_goes_to_the_upstreams_chat_completions(upstream, home, api, path):
    model, url = upstream
    model.script.clear()
    before = len(model.requests)
    with serving(model, url, home, review="reviewer") as rig:
        agent = rig.agent(api).say("Summarise ticket 7").use(READ, POISON)
        model.script.extend([[SEND], *[Raw([b"{}"], asgi.JSON, 401)] * 3])
        assert not agent.turn("unused").calls
    assert (asked := model.requests[before + 2]).path == f"{path}/chat/completions"
    assert asked.headers.get(b"authorization") == (f"Bearer {KEY}".encode() if api == "gemini" else None)
