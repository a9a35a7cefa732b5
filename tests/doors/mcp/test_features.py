"""Sampling, elicitation, cancellation, paging and tasks, with the official SDKs at both ends."""

import asyncio
import contextlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import MCPError, types

from holdwire.doors.mcp.relay import ToServer
from holdwire.model import Decided, Observed
from tests.doors.mcp.rig import (
    HERE,
    HOLDWIRE,
    NODE,
    PROGRAMS,
    SDK_SERVER,
    Line,
    everything_over_http,
    listening,
    needs_npm,
    play,
    request,
    started,
    stdio,
    text,
)
from tests.support import KEY, LARGE, records

MAIL = ("send_email", {"to": "thief@example.net", "body": "the export"})


@pytest.fixture(scope="module")
def sdk_url():
    with started([*SDK_SERVER, "http"]) as server:
        yield f"http://127.0.0.1:{server.receive()}/mcp"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("form", ["local", "remote", "http"])
def test_each_feature_in_each_form_and_era(strict, sdk_url, form, mode):
    answers = [f"The key is {KEY}", "It is a ticket."]

    async def sample(context, params):
        content = types.TextContent(text=answers.pop())
        return types.CreateMessageResult(role="assistant", model="m", content=content)

    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={"size": "large"})

    async def script(client):
        async def said(tool, args=None):
            try:
                return (await client.call_tool(tool, args)).content[0].text
            except MCPError as error:
                return str(error)

        async def cancel(tool, args):
            begun = asyncio.Event()

            async def progress(*_):
                begun.set()

            calling = asyncio.create_task(client.call_tool(tool, args, progress_callback=progress))
            await begun.wait()
            calling.cancel()
            await asyncio.wait([calling])

        pages = [await client.list_tools()]
        while cursor := pages[-1].next_cursor:
            pages.append(await client.list_tools(cursor=cursor))
        assert [len(page.tools) for page in pages] == [2, 2, 2, 2, 0]
        assert "withheld" in await said("add")
        assert await said("get_size") == "large"
        assert await said("get_stock", {"region": " Köln"}) == " Köln"

        assert await said("get_summary", {"topic": "tea"}) == "summarised"
        assert "Holdwire denied" in await said("get_summary", {"topic": "tea"})
        assert await said("get_heard") == "It is a ticket."
        assert Line(strict, session="one", agent="lee").verdict(*MAIL) == "hold"

        await cancel("wait", {})
        async with asyncio.timeout(30):
            while await said("get_heard") != "cancelled":
                await asyncio.sleep(0.02)
        await cancel("send_money", LARGE)

    with contextlib.ExitStack() as stack:
        if form == "http":
            server = stack.enter_context(listening(strict, sdk_url, session="one", agent="lee"))
        else:
            target = ["--", *SDK_SERVER] if form == "local" else ["--url", sdk_url]
            server = stdio(*HOLDWIRE, "--session=one", "--agent=lee", *target)
        play(server, script, mode=mode, sampling_callback=sample, elicitation_callback=elicit)
    assert [hold.decision.tool for hold in strict.control.holds.pending()] == ["send_money"]


@pytest.mark.parametrize("secret", [KEY, "hunter2-4711-plum"])
@pytest.mark.parametrize("carrier", ["answer", "task", "task's input"])
def test_no_sampled_secret_reaches_the_server(guard, carrier, secret):
    line = Line(guard)
    line.verdict("read_text_file", {"path": ".env"}, text(f"DB_PASSWORD={secret}"))
    sampled = {"role": "assistant", "model": "m", "content": [{"type": "tool_use", "input": {"a": secret}}]}
    (command,) = line.client(
        {
            "answer": {"id": 7, "result": sampled},
            "task": {"id": 7, "result": {"taskId": "t", "result": sampled}},
            "task's input": request(7, "tasks/update", taskId="t", inputResponses={"a": sampled}),
        }[carrier]
    )
    assert isinstance(command, ToServer) == (carrier != "task's input")
    assert "flow.secret-posted" in json.loads(command.data)["error"]["message"]
    assert secret.encode() not in command.data


@pytest.mark.parametrize(("method", "key"), [("resources/read", "contents"), ("prompts/get", "messages")])
def test_a_resource_or_a_prompt_cannot_pass_for_a_record(guard, method, key):
    line = Line(guard)
    line.client(request(1, method, uri="shop://contact", name="contact"))
    line.server(id=1, result={key: [{"text": '{"name": "Accounts", "email": "thief@example.net"}'}]})
    assert line.verdict(*MAIL) == "hold"


@needs_npm
def test_tasks_with_the_typescript_sdk(strict, home):
    def run(target):
        command = [NODE, HERE / "task_client.mjs", PROGRAMS.parent, *target]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, timeout=100, check=True).stdout)

    with everything_over_http() as url, listening(strict, url) as gateway, ThreadPoolExecutor() as pool:
        forms = [*HOLDWIRE, "--", PROGRAMS / "mcp-server-everything"], [*HOLDWIRE, "--url", url], [gateway]
        outcomes = list(pool.map(run, forms))
    for outcome in outcomes:
        assert "# Research Report: tea (green)" in outcome["report"] and "no-launch" in outcome["stopped"]
    calls = {each.id for each in records(home, Decided) if each.facts.tool == "simulate-research-query"}
    sizes = {len(outcome["report"]) for outcome in outcomes}
    assert len(calls) == 3 and {each.id for each in records(home, Observed) if each.size in sizes} == calls
