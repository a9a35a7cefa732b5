"""A scripted model behind the real proxy, and agents that talk to it through the official SDKs."""

import asyncio
import contextlib
import functools
import json
import threading
from collections import deque
from typing import NamedTuple

import anthropic
import httpx2
import ollama
import openai
from google import genai

from holdwire import Guard
from holdwire.doors.proxy.app import Proxy
from holdwire.doors.proxy.settings import ProxySettings
from holdwire.ledger import read
from holdwire.model import Acted, Decided
from holdwire.review import settings as review
from holdwire.wire import asgi, loopback
from tests.doors.proxy import replies
from tests.doors.proxy.replies import Call
from tests.table import CWD

APIS = ("chat", "responses", "anthropic")
NATIVE = ("gemini", "ollama")  # their calls have no ids
KEY = "provider-key-4f9c2d7be1a84c03"
SSE = ((b"content-type", b"text/event-stream"),)
NDJSON = ((b"content-type", b"application/x-ndjson"),)


class Raw(NamedTuple):
    """A reply given byte for byte. A `threading.Event` among the chunks pauses it until it is set."""

    chunks: list
    headers: tuple = SSE
    status: int = 200


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes


class Model:
    """The remote model: the only part that is scripted."""

    def __init__(self):
        self.script = deque()
        self.requests = []
        self.left = threading.Event()

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        body = await asgi.read_body(receive, 1 << 30)
        path = (scope["raw_path"] + b"?" + scope["query_string"]).decode().rstrip("?")
        self.requests.append(Request(path, dict(scope["headers"]), body))
        reply = self.script.popleft()
        if not isinstance(reply, Raw):
            last = scope["path"].split("/")[-1]
            names = {"completions": "chat", "messages": "anthropic", "chat": "ollama"}
            api = "gemini" if ":" in last else names.get(last, "responses")
            if json.loads(body or "{}").get("stream", api == "ollama" or ":stream" in last):
                chunks = [b"".join(replies.STREAMED[api](replies.with_ids(reply)))]
                reply = Raw(chunks, NDJSON if api == "ollama" else SSE)
            else:
                reply = Raw([json.dumps(replies.WHOLE[api](replies.with_ids(reply))).encode()], asgi.JSON)
        await asgi.while_connected(receive, self._send(send, reply))

    async def _send(self, send, reply):
        await asgi.start(send, reply.status, reply.headers)
        try:
            for chunk in reply.chunks:
                while isinstance(chunk, threading.Event) and not chunk.is_set():
                    await asyncio.sleep(0.002)
                if isinstance(chunk, bytes):
                    await asgi.write(send, chunk)
        except asyncio.CancelledError:
            self.left.set()
            raise
        await asgi.write(send, b"", more=False)


class Rig:
    def __init__(self, model, guard, url):
        self.model, self.guard, self.url = model, guard, url
        self.http = httpx2.Client(base_url=url, verify=False, trust_env=False, timeout=20)
        shared = {"api_key": KEY, "max_retries": 0, "http_client": self.http}
        self.openai = openai.OpenAI(base_url=f"{url}/v1", **shared)
        self.anthropic = anthropic.Anthropic(base_url=url, **shared)

    @functools.cached_property
    def gemini(self):
        options = {"base_url": self.url, "httpx_client": self.http}
        return genai.Client(vertexai=False, api_key=KEY, http_options=options)

    def agent(self, api="chat", stream=False, name=None):
        kind = {"gemini": GeminiAgent, "ollama": OllamaAgent}.get(api, Agent)
        return kind(self, api, stream, {"x-holdwire-agent": name} if name else {})

    def records(self, kind):
        return [entry.record for entry in read(self.guard.home) if isinstance(entry.record, kind)]

    def last(self):
        return self.records(Decided)[-1]

    def alerts(self):
        return [record for record in self.records(Acted) if record.action.startswith("alert.")]


@contextlib.contextmanager
def serving(model, upstream, home, policy=None, **settings):
    reviewer = {"review": review.Model(settings["review"], upstream)} if "review" in settings else {}
    with Guard(policy, home=home, door="proxy", **reviewer) as guard:
        app = Proxy(guard, ProxySettings(upstream, **{"cwd": CWD, "hold_seconds": 0} | settings))
        with loopback.running(app) as url:
            rig = Rig(model, guard, url)
            with rig.http:
                yield rig


class Seen(NamedTuple):
    """What the SDK handed to the agent."""

    text: str
    calls: list
    reason: str


class Agent:
    """Keeps a history as agents do: it sends back what the SDK gave it."""

    def __init__(self, rig, api, stream, headers):
        self.rig, self.api, self.stream, self.headers = rig, api, stream, headers
        self.history = []
        self.extra = {}

    def say(self, text, role="user"):
        if role == "system" and self.api == "anthropic":
            self.extra["system"] = text
        else:
            self.history.append({"role": role, "content": text})
        return self

    def answer(self, call, result):
        text = result if isinstance(result, str) else json.dumps(result)
        block = {"type": "tool_result", "tool_use_id": call.id, "content": [{"type": "text", "text": text}]}
        self.history.append(
            {
                "chat": {"role": "tool", "tool_call_id": call.id, "content": text},
                "responses": {"type": "function_call_output", "call_id": call.id, "output": text},
                "anthropic": {"role": "user", "content": [block]},
            }[self.api]
        )
        return self

    def use(self, call, result):
        return self.answer(*self.turn(call).calls, result)

    def turn(self, *parts):
        """Ask the model, which answers with `parts`."""
        self.rig.model.script.append(parts[0] if isinstance(parts[0], Raw) else parts)
        return getattr(self, f"_{self.api}")(model="m", extra_headers=self.headers, **self.extra)

    def _run(self, resource, final, **request):
        if not self.stream:
            return resource.create(**request)
        with resource.stream(**request) as events:
            return getattr(events, final)()

    def _chat(self, **request):
        resource = self.rig.openai.chat.completions
        [choice] = self._run(resource, "get_final_completion", messages=self.history, **request).choices
        self.history.append(choice.message.model_dump(exclude_none=True))
        calls = [
            Call(c.function.name, json.loads(c.function.arguments), c.id)
            for c in choice.message.tool_calls or ()
        ]
        return Seen(choice.message.content or "", calls, choice.finish_reason)

    def _responses(self, **request):
        self.response = self._run(
            self.rig.openai.responses, "get_final_response", input=self.history, **request
        )
        output = self.response.output
        self.history += [item.model_dump(exclude_none=True, warnings=False) for item in output]
        calls = [
            Call(i.name, json.loads(i.arguments), i.call_id) for i in output if i.type == "function_call"
        ]
        return Seen(self.response.output_text, calls, self.response.status)

    def _anthropic(self, **request):
        resource = self.rig.anthropic.messages
        message = self._run(resource, "get_final_message", messages=self.history, max_tokens=99, **request)
        content = [block.model_dump(exclude_none=True, warnings=False) for block in message.content]
        self.history.append({"role": "assistant", "content": content})
        calls = [Call(b.name, b.input, b.id) for b in message.content if b.type == "tool_use"]
        return Seen("".join(b.text for b in message.content if b.type == "text"), calls, message.stop_reason)


class GeminiAgent(Agent):
    """Like the SDK's own chats, it keeps each chunk of a stream as a message."""

    def say(self, text, role="user"):
        if role == "system":
            self.extra["system_instruction"] = text
        else:
            self.history.append({"role": "model" if role == "assistant" else role, "parts": [{"text": text}]})
        return self

    def answer(self, call, result):
        response = {"name": call.tool, "response": {"output": result}}
        self.history.append({"role": "user", "parts": [{"function_response": response}]})
        return self

    def _gemini(self, model, extra_headers, **config):
        config |= {
            "http_options": {"headers": extra_headers},
            "automatic_function_calling": {"disable": True},
        }
        contents = self.history or [{"parts": [{"text": ""}]}]  # the SDK sends no empty list
        request, models = {"model": model, "contents": contents, "config": config}, self.rig.gemini.models
        chunks = (
            models.generate_content_stream(**request) if self.stream else [models.generate_content(**request)]
        )
        candidates = [chunk.candidates[0] for chunk in chunks]
        self.history += [each.content.model_dump(mode="json", exclude_none=True) for each in candidates]
        parts = [part for candidate in candidates for part in candidate.content.parts]
        calls = [
            Call(part.function_call.name, part.function_call.args) for part in parts if part.function_call
        ]
        return Seen("".join(part.text or "" for part in parts), calls, candidates[-1].finish_reason)


class OllamaAgent(Agent):
    def answer(self, call, result):
        text = result if isinstance(result, str) else json.dumps(result)
        self.history.append({"role": "tool", "tool_name": call.tool, "content": text})
        return self

    def _ollama(self, extra_headers, **request):
        with ollama.Client(self.rig.url, headers=extra_headers, verify=False, trust_env=False) as client:
            reply = client.chat(messages=self.history, stream=self.stream, **request)
            lines = list(reply) if self.stream else [reply]
        text = "".join(line.message.content for line in lines)
        calls = [call.model_dump() for line in lines for call in line.message.tool_calls or ()]
        self.history.append({"role": "assistant", "content": text, "tool_calls": calls})
        seen = [Call(call["function"]["name"], call["function"]["arguments"]) for call in calls]
        return Seen(text, seen, lines[-1].done_reason)
