"""What the LLM proxy adds to a request, beside LiteLLM's proxy, against one scripted upstream on loopback."""

import asyncio
import contextlib
import http.client
import itertools
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.harness import HOLDWIRE, Row, median, memory_mb, peer, scratch_home
from holdwire.wire import asgi, loopback

PATH = "/v1/chat/completions"
TURNS, STREAMS, REQUESTS = 200, 500, 300
TOOLS = [{"type": "function", "function": {"name": "read_notes", "parameters": {"type": "object"}}}]
LITELLM = "litellm[proxy]==1.108.22"
KEY = f"sk-{os.urandom(32).hex()}"  # LiteLLM needs a master key of its own


class Model:
    """Answers each request with some text and one call. Slow streams wait until all of them are open."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._crowd = asyncio.Barrier(STREAMS)

    async def __call__(self, scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
        if scope["type"] != "http":
            return None
        body, number = await asgi.read_body(receive, 1 << 30), next(self._numbers)
        function = {"name": "read_notes", "arguments": json.dumps({"page": number})}
        call = {"id": f"call_{number:024}", "type": "function", "function": function}
        head = {"id": f"chatcmpl-{number}", "created": 1, "model": "m"}
        if b'"stream":true' not in body[:1000].replace(b" ", b""):
            message = {"role": "assistant", "content": "Let me read the next page.", "tool_calls": [call]}
            choices = [{"index": 0, "message": message, "finish_reason": "tool_calls"}]
            usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
            reply = head | {"object": "chat.completion", "choices": choices, "usage": usage}
            return await asgi.respond(send, 200, json.dumps(reply).encode())
        deltas = [*({"content": f" word{n}"} for n in range(20)), {"tool_calls": [call | {"index": 0}]}, {}]
        await asgi.start(send, 200, [(b"content-type", b"text/event-stream")])
        for index, delta in enumerate(deltas):
            choice = {"index": 0, "delta": delta, "finish_reason": None if delta else "tool_calls"}
            chunk = head | {"object": "chat.completion.chunk", "choices": [choice]}
            await asgi.write(send, f"data: {json.dumps(chunk)}\n\n".encode())
            if index == 10 and scope["query_string"] == b"crowd":
                await self._crowd.wait()
        return await asgi.write(send, b"data: [DONE]\n\n", more=False)


@contextlib.contextmanager
def _process(*command: object, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def _announced(*command: object) -> Iterator[tuple[str, int]]:
    with _process(*command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield json.loads(process.stdout.readline())["url"], process.pid


@contextlib.contextmanager
def _litellm(upstream: str, folder: Path) -> Iterator[str]:
    model = {
        "model_name": "m",
        "litellm_params": {"model": "openai/m", "api_base": f"{upstream}/v1", "api_key": "k"},
    }
    (folder / "litellm.yaml").write_text(json.dumps({"model_list": [model]}))
    with loopback.listen(0) as free:
        url, port = loopback.address(free), free.getsockname()[1]
    command = [
        peer("litellm", LITELLM) / "litellm",
        "--config",
        folder / "litellm.yaml",
        "--host",
        "127.0.0.1",
    ]
    offline = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY}
    with _process(
        *command, "--port", port, env=offline, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as run:
        while run.poll() is None:
            with contextlib.suppress(ConnectionError):
                _Client(url).post(_opening(0, stream=False))
                break
            time.sleep(0.3)
        yield url


class _Client:
    def __init__(self, url: str) -> None:
        self._connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=120)

    def post(self, body: bytes) -> tuple[float, bytes]:
        """Milliseconds until the last byte, and the reply."""
        start = time.perf_counter()
        self._connection.request(
            "POST", PATH, body, {"content-type": "application/json", "authorization": f"Bearer {KEY}"}
        )
        reply = self._connection.getresponse().read()
        taken = (time.perf_counter() - start) * 1000
        if b"read_notes" not in reply or b"Holdwire" in reply:
            raise RuntimeError(f"the call did not come through: {reply[:300]!r}")
        return taken, reply


def _request(messages: list[Any], *, stream: bool = False) -> bytes:
    return json.dumps({"stream": stream, "model": "m", "tools": TOOLS, "messages": messages}).encode()


def _opening(number: int, *, stream: bool) -> bytes:
    user = {"role": "user", "content": f"Summarise the notes of meeting {number}."}
    return _request([{"role": "system", "content": "You are a careful assistant."}, user], stream=stream)


def _added(upstream: str, url: str, *, stream: bool) -> float:
    """The median cost of a new conversation's first turn, less that of the same request made directly."""
    clients = _Client(url), _Client(upstream)
    taken = [[client.post(_opening(n, stream=stream))[0] for client in clients] for n in range(REQUESTS)]
    through, direct = zip(*taken[REQUESTS // 10 :], strict=True)
    return median(through) - median(direct)


def _conversation(upstream: str, url: str, turns: int, page_words: int) -> tuple[list[float], list[int]]:
    """What is added to each turn of a conversation that grows by one result a turn, and their sizes."""
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(5000)]
    messages: list[Any] = [{"role": "user", "content": "Read all the notes."}]
    through, direct, added, sizes = _Client(url), _Client(upstream), [], []
    for _ in range(turns):
        body = _request(messages)
        taken, reply = through.post(body)
        added.append(taken - direct.post(body)[0])
        sizes.append(len(body))
        message = json.loads(reply)["choices"][0]["message"]
        page = " ".join(chance.choices(words, k=page_words))
        messages += [
            message,
            {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": page},
        ]
    return added, sizes


async def _crowd(url: str) -> int:
    import aiohttp

    async def one(number: int) -> bool:
        async with session.post(f"{url}{PATH}?crowd", data=_opening(number, stream=True)) as reply:
            return b"read_notes" in await reply.read()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        return sum(await asyncio.gather(*map(one, range(STREAMS))))


def measure(corpus: Path | None) -> Iterator[Row]:
    with scratch_home() as home, _announced(sys.executable, "-m", "bench.proxy") as (upstream, _):
        with _announced(HOLDWIRE, "proxy", "--upstream", upstream, "--port", 0, "--json") as (url, pid):
            ours = {stream: _added(upstream, url, stream=stream) for stream in (False, True)}
            later = median(ms for _ in range(30) for ms in _conversation(upstream, url, 10, 30)[0][1:])
            long, sizes = _conversation(upstream, url, TURNS + 10, 760)
            added, size = median(long[-21:]), sizes[TURNS - 1]
            whole = asyncio.run(_crowd(url))
            peak = memory_mb(pid, peak=True)
        with _litellm(upstream, home) as url:
            theirs = {stream: _added(upstream, url, stream=stream) for stream in (False, True)}
    for stream, what in (
        (False, "a reply with one call"),
        (True, "a streamed reply of 22 events with one call"),
    ):
        yield Row(
            f"Proxy: added to a first turn, {what}, median",
            f"{ours[stream]:.2f} ms",
            "≤ 1 ms",
            ours[stream] <= 1,
        )
        ratio = theirs[stream] / ours[stream]
        figure = f"{theirs[stream]:.1f} ms, {ratio:.0f} times as much"
        yield Row(f"Proxy: LiteLLM's proxy adds to {what}", figure, "≥ 10 times", ratio >= 10)
    what = "Proxy: added to turns 2 to 10, each with a result and a call, median"
    yield Row(what, f"{later:.2f} ms", "≤ 1 ms", later <= 1)
    what = f"Proxy: added around turn {TURNS} of a {size / 1e6:.2f} MB conversation, median of 21 turns"
    yield Row(what, f"{added:.1f} ms", "≤ 5 ms", added <= 5)
    what = f"Proxy: peak memory with {whole} streams open at once"
    yield Row(what, f"{peak:.0f} MB", "< 300 MB", peak < 300 and whole == STREAMS)


if __name__ == "__main__":
    with loopback.listen(0) as listener:
        print(json.dumps({"url": loopback.address(listener)}), flush=True)
        loopback.run(Model(), listener)
