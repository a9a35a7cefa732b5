"""A stream gives the same bytes however it is cut, and no stopped call comes out of a rewriter."""

import contextlib
import json

from holdwire.doors.proxy.rewrite.base import Ask
from holdwire.wire import sse
from tests.doors.proxy.replies import STREAMED, WHOLE, gemini_array
from tests.doors.proxy.test_rewrite import BAD, GOOD, Run

APIS = (*STREAMED, "gemini array")


def seeds():
    for number, api in enumerate(APIS):
        for parts in (["Hello."], [BAD], ["Grüße", GOOD, BAD]):
            yield bytes([number]) + b"".join(STREAMED.get(api, gemini_array)(parts, 12))
            yield bytes([number]) + json.dumps(WHOLE[api.split()[0]](parts)).encode()


def written(api, scripts):
    """What the client gets when every call is stopped. The proxy ends a reply at any exception."""
    rewriter, pieces = Run(api.split()[0]).rewriter, []
    rewriter.is_streamed("application/json" if api == "gemini array" else "text/event-stream", True)
    with contextlib.suppress(Exception):
        for script in scripts(rewriter):
            answer = None
            with contextlib.suppress(StopIteration):
                while True:
                    step = script.send(answer)
                    answer = ["stopped"] * len(step.calls) if isinstance(step, Ask) else None
                    pieces += [step] * isinstance(step, bytes)
    return b"".join(pieces)


def no_call(fields):
    assert fields.get("type") not in ("tool_use", "function_call")
    assert not (isinstance(fields.get("functionCall"), dict) and fields["functionCall"])
    calls = fields.get("tool_calls")
    assert not (isinstance(calls, list) and any(isinstance(call, dict) and call for call in calls))
    return fields


def documents(api, stream):
    if api == "ollama":
        return stream.splitlines()
    if api == "gemini array":
        return [stream.removesuffix(b"]") + b"]"] if stream.startswith(b"[") else []
    return [event.data for event in sse.Parser().feed(stream)]


def check(data):
    api, body = APIS[sum(data[:1]) % len(APIS)], data[1:]

    def cut(size):
        chunks = [body[at : at + size] for at in range(0, len(body), size)]
        return written(api, lambda rewriter: [*map(rewriter.feed, chunks), rewriter.close()])

    stream = cut(len(body) + 1)
    assert cut(7 + len(body) % 50) == stream
    whole = written(api, lambda rewriter: [rewriter.whole(body)])
    for document in (whole, *documents(api, stream)):
        if document and document != b"[DONE]":
            json.loads(document, object_hook=no_call)


def harness(home):
    return contextlib.nullcontext(check)
