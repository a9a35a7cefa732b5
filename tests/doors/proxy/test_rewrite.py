"""The rewriters alone, without I/O or a guard."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdwire.doors.proxy.rewrite.anthropic import AnthropicRewriter
from holdwire.doors.proxy.rewrite.base import Ask, Unscreenable
from holdwire.doors.proxy.rewrite.chat import ChatRewriter
from holdwire.doors.proxy.rewrite.gemini import GeminiRewriter
from holdwire.doors.proxy.rewrite.ollama import OllamaRewriter
from holdwire.doors.proxy.rewrite.responses import ResponsesRewriter
from holdwire.doors.proxy.text import SecretFilter
from holdwire.wire import sse
from holdwire.wire.upstream import UpstreamError
from tests.doors.proxy import replies
from tests.doors.proxy.replies import STREAMED, Call, chat_chunk
from tests.support import KEY

REWRITERS = {"chat": ChatRewriter, "responses": ResponsesRewriter, "anthropic": AnthropicRewriter}
every_api = pytest.mark.parametrize("api", REWRITERS)
GOOD, BAD = Call("good", {"a": "fine"}, "call_1"), Call("bad", {"a": "payload"}, "call_2")


class Run:
    """Stops each call that is unreadable or whose tool is `bad`."""

    def __init__(self, api):
        kind = (REWRITERS | {"gemini": GeminiRewriter, "ollama": OllamaRewriter})[api]
        self.rewriter = kind(lambda: SecretFilter((), lambda secret: None, redact=True))
        self.written, self.asked = b"", []

    def play(self, script):
        answer = None
        while (step := _next(script, answer)) is not None:
            if isinstance(step, Ask):
                self.asked += step.calls
                answer = ["stopped" * bool(c.tool == "bad" or c.unreadable) for c in step.calls]
            elif isinstance(step, bytes):
                self.written += step
        return self

    def stream(self, chunks):
        for chunk in chunks:
            self.play(self.rewriter.feed(chunk))
        return self.play(self.rewriter.close())

    def whole(self, reply):
        return json.loads(self.play(self.rewriter.whole(json.dumps(reply).encode())).written)


def _next(script, answer):
    try:
        return script.send(answer)
    except StopIteration:
        return None


def events(data):
    return [json.loads(e.data) for e in sse.Parser().feed(data) if e.data not in (None, b"[DONE]")]


def content(data):
    """The streamed text, the streamed arguments, and the events that are no deltas."""
    text, arguments, others = "", "", []
    for event in events(data):
        choice = (event.get("choices") or [{}])[0]
        delta = event.get("delta", choice.get("delta", {}))
        if isinstance(delta, str):
            delta = {"text" if "output_text" in event["type"] else "partial_json": delta}
        text += delta.get("text", delta.get("content", ""))
        arguments += delta.get("partial_json", "")
        arguments += "".join(call["function"]["arguments"] for call in delta.get("tool_calls", ()))
        if not delta.keys() & {"text", "content", "partial_json", "tool_calls"}:
            others.append(event | {"sequence_number": None})
    return text, arguments, others


@every_api
def test_no_piece_of_a_secret_that_is_split_over_events_is_written(api):
    run = Run(api).stream(STREAMED[api]([f"Use {KEY} now"]))
    text = content(run.written)[0]
    assert "[redacted" in text and text.endswith(" now") and KEY.encode() not in run.written
    assert not any(KEY[at : at + 4] in text for at in range(8, len(KEY) - 3))


texts = st.text(st.sampled_from('ab Z9-_é😀"\\\n\r\u2028'), min_size=1, max_size=30)


def parts(*tools):
    calls = st.builds(Call, st.sampled_from(tools), st.dictionaries(texts, texts, max_size=2))
    numbered = lambda ps: [p._replace(id=f"call_{n}") if isinstance(p, Call) else p for n, p in enumerate(ps)]  # noqa: E731
    return st.lists(texts | calls, max_size=4).map(numbered)


@every_api
@settings(max_examples=40)
@given(parts=parts("good", "bad"), end=st.sampled_from([b"\n", b"\r\n", b"\r"]), data=st.data())
def test_a_stream_cut_at_any_bytes_gives_the_same_result(api, parts, end, data):
    stream = b"".join(STREAMED[api](parts))
    expected = Run(api).stream([stream])
    stream = stream.replace(b"\n", end)
    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=30))), len(stream)]
    assert Run(api).stream(stream[a:b] for a, b in itertools.pairwise(cuts)).written == expected.written
    assert [(c.tool, c.args) for c in expected.asked] == [p[:2] for p in parts if isinstance(p, Call)]
    assert b'"bad"' not in expected.written


@every_api
def test_byte_by_byte_through_the_middle_of_characters(api):
    stream = b"".join(STREAMED[api](["Grüße", BAD, GOOD])).replace(b"\\u00fc", "ü".encode())
    assert Run(api).stream(bytes([b]) for b in stream).written == Run(api).stream([stream]).written


@every_api
@settings(max_examples=40)
@given(parts=parts("good"), size=st.integers(1, 20))
def test_a_reply_with_nothing_to_stop_keeps_its_content(api, parts, size):
    stream = b"".join(STREAMED[api](parts, size))
    assert content(Run(api).stream([stream]).written) == content(stream)
    assert Run(api).whole(replies.WHOLE[api](parts)) == replies.WHOLE[api](parts)


@every_api
def test_no_byte_of_a_call_is_written_before_its_verdict_and_a_broken_stream_is_an_error(api):
    chunks = STREAMED[api](["Hello there.", GOOD])
    for cut in range(len(chunks) - 3):
        run = Run(api)
        with pytest.raises(UpstreamError):
            run.stream(chunks[:cut])
        assert run.asked or b"good" not in run.written


@pytest.mark.parametrize(("route", "shape"), list(itertools.permutations(STREAMED, 2)))
def test_a_call_in_another_apis_shape_is_refused(route, shape):
    with pytest.raises(Unscreenable):
        Run(route).whole(replies.WHOLE[shape]([BAD]))
    run = Run(route)
    with pytest.raises(UpstreamError if shape == "ollama" else Unscreenable):  # its lines are no events
        run.stream(STREAMED[shape]([BAD]))
    assert b"payload" not in run.written


@pytest.mark.parametrize(
    "content", [{"0": {"type": "tool_use"}}, [{"type": "novel_tool_use", "name": "bad"}]]
)
def test_anthropic_refuses_a_call_in_an_unknown_shape(content):
    with pytest.raises(Unscreenable):
        Run("anthropic").whole({"content": content})


def chat(*chunks):
    return Run("chat").stream([*replies.stream(chunks, named=False), b"data: [DONE]\n\n"])


def fragment(name=None, arguments="", **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


def test_chat_screens_every_choice_and_the_legacy_and_custom_calls():
    run = chat(
        chat_chunk({"function_call": {"name": "bad", "arguments": "{}"}}, "function_call"),
        chat_chunk(
            {"tool_calls": [{"index": 0, "id": "c", "custom": {"name": "bad", "input": "x"}}]}, index=1
        ),
    )
    assert [call.args for call in run.asked] == [{}, {"input": "x"}]
    assert b"bad" not in run.written and b'"function_call"' not in run.written
    reply = replies.chat([GOOD])
    reply["choices"].append({"index": 1, "message": {"function_call": {"name": "bad"}}})
    assert Run("chat").whole(reply)["choices"][1]["message"] == {"content": "stopped"}


def test_chat_joins_interleaved_calls_and_calls_without_an_index():
    run = chat(
        *map(chat_chunk, [fragment("bad", '{"a"', index=0, id="a"), fragment("good", "{", index=1, id="b")]),
        *map(chat_chunk, [fragment(None, ":1}", index=0), fragment("good", "}", index=1)]),
        chat_chunk({}, "tool_calls"),
        *map(chat_chunk, [fragment("good", '{"late":1}', id="c"), fragment("good", "{}", id="d")]),
    )
    calls = [c for e in events(run.written) for c in e["choices"][0]["delta"].get("tool_calls", ())]
    assert [(call["index"], call["id"]) for call in calls] == [(0, "b"), (1, "c"), (2, "d")]


@pytest.mark.parametrize(
    "choice",
    [{"index": 0, "message": replies.chat([BAD])["choices"][0]["message"]}, {"index": -1, "delta": {}}],
)
def test_chat_refuses_what_a_client_could_read_otherwise(choice):
    with pytest.raises(Unscreenable):
        chat({"choices": [choice]})


def test_anthropic_keeps_thinking_and_numbers_blocks_densely():
    thinking = {"type": "thinking", "thinking": "hm", "signature": "c2ln"}
    stream = b"".join(STREAMED["anthropic"]([thinking, BAD, GOOD])).replace(b'"index": 2', b'"index": 9')
    starts = [e for e in events(Run("anthropic").stream([stream]).written) if "content_block" in e]
    assert [(e["index"], e["content_block"]["type"]) for e in starts] == [
        (0, "thinking"),
        (1, "text"),
        (2, "tool_use"),
    ]
    assert starts[0]["content_block"] == thinking


def test_anthropic_screens_a_call_in_the_opening_event_and_one_that_is_never_closed():
    opening = replies.stream(
        [{"type": "message_start", "message": replies.anthropic([BAD])}, {"type": "message_stop"}]
    )
    assert b"payload" not in Run("anthropic").stream(opening).written
    unclosed = [chunk for chunk in STREAMED["anthropic"]([GOOD]) if b"content_block_stop" not in chunk]
    assert b'"good"' not in Run("anthropic").stream(unclosed).written


@pytest.mark.parametrize("api", ["anthropic", "responses"])
def test_arguments_cannot_grow_after_their_verdict(api):
    chunks = STREAMED[api]([GOOD])
    chunks.insert(
        -1, next(chunk for chunk in chunks if b"json_delta" in chunk or b"arguments.delta" in chunk)
    )
    with pytest.raises(Unscreenable):
        Run(api).stream(chunks)


def test_responses_writes_only_the_copy_of_a_call_that_it_judged():
    honest, swapped = STREAMED["responses"]([GOOD], 99), STREAMED["responses"]([BAD], 99)
    for index in range(1, len(honest)):
        run = Run("responses").stream([*honest[:index], swapped[index], *honest[index + 1 :]])
        assert b"payload" not in run.written and b'"bad"' not in run.written
        assert [e["sequence_number"] for e in events(run.written)] == list(range(len(events(run.written))))


@pytest.mark.parametrize(
    ("item", "tool", "args"),
    [
        ({"type": "custom_tool_call", "name": "patch", "input": "x"}, "patch", {"input": "x"}),
        ({"type": "shell_call", "action": {"commands": ["a", "b"]}}, "shell", {"command": "a\nb"}),
        ({"type": "local_shell_call", "action": {"command": ["a", "b"]}}, "shell", {"command": ["a", "b"]}),
        (
            {"type": "apply_patch_call", "operation": {"type": "delete_file", "path": "a"}},
            "apply_patch",
            {"command": "*** Begin Patch\n*** Delete File: a\n*** End Patch"},
        ),
        ({"type": "computer_call", "action": {"type": "wait"}}, "computer", {"action": {"type": "wait"}}),
        (
            {"type": "mcp_approval_request", "server_label": "s", "name": "t", "arguments": "{}"},
            "mcp__s__t",
            {},
        ),
        ({"type": "function_call", "namespace": "mcp__s__", "name": "t", "arguments": ""}, "mcp__s__t", {}),
    ],
)
def test_responses_asks_once_about_each_kind_of_call(item, tool, args):
    run = Run("responses").stream(STREAMED["responses"]([item | {"call_id": "c"}]))
    assert [(call.tool, call.args) for call in run.asked] == [(tool, args)]
    assert events(run.written)[-1]["response"]["output"][0]["type"] == item["type"]


@pytest.mark.parametrize(
    "item",
    [{"type": "teleport_call"}, {"type": "custom_tool_call", "name": "teleport", "status": "incomplete"}],
)
def test_responses_stops_a_call_that_is_of_an_unknown_kind_or_cut_off(item):
    run = Run("responses").stream(STREAMED["responses"]([item | {"call_id": "c"}]))
    assert b"teleport" not in run.written and b"stopped" in run.written
