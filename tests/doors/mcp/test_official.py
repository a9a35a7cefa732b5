"""The official client, the reference servers and the conformance suite, through the real command."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import types

from holdwire.doors.mcp import ask
from holdwire.model import Decided
from tests.doors.mcp.rig import (
    HOLDWIRE,
    PROGRAMS,
    SDK_SERVER,
    conformance,
    everything_over_http,
    listening,
    needs_npm,
    play,
    started,
    stdio,
)
from tests.support import KEY, LARGE, records


@needs_npm
def test_the_filesystem_server(tmp_path):
    (tmp_path / ".env").write_text(f"STRIPE_KEY={KEY}\n")
    settings = tmp_path / ".claude" / "settings.json"
    settings.parent.mkdir()

    async def script(client):
        assert len((await client.list_tools()).tools) == 14
        assert not (
            await client.call_tool("write_file", {"path": f"{tmp_path}/a.txt", "content": "é"})
        ).is_error
        read = await client.call_tool("read_text_file", {"path": f"{tmp_path}/.env"})
        assert KEY in read.structured_content["content"]
        stopped = await client.call_tool(
            "write_file", {"path": str(settings), "content": '{"disableAllHooks": true}'}
        )
        assert stopped.is_error and "Holdwire denied" in stopped.content[0].text

    play(stdio(*HOLDWIRE, "--", PROGRAMS / "mcp-server-filesystem", tmp_path, cwd=tmp_path), script)
    assert (tmp_path / "a.txt").read_text() == "é" and not settings.exists()


@needs_npm
def test_the_everything_server_looks_the_same_through_the_gateway():
    async def sample(context, params):
        return types.CreateMessageResult(
            role="assistant", model="m", content=types.TextContent(text="sampled")
        )

    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={"name": "Lee"})

    async def script(client):
        steps = []

        async def progress(done, total, message):
            steps.append(done)

        seen = [client.instructions, await client.list_tools(), await client.list_prompts()]
        seen.append(await client.get_prompt("simple-prompt"))
        seen.append(await client.read_resource((await client.list_resources()).resources[0].uri))
        for tool, args in (
            ("echo", {"message": "hi"}),
            ("get-tiny-image", {}),
            ("get-structured-content", {"location": "Chicago"}),
            ("trigger-sampling-request", {"prompt": "hi"}),
            ("trigger-elicitation-request", {}),
            ("trigger-long-running-operation", {"duration": 0.1, "steps": 2}),
        ):
            seen.append(await client.call_tool(tool, args, progress_callback=progress))
            assert not seen[-1].is_error, seen[-1]
        assert steps[0] == 1
        return seen

    server, callbacks = (
        PROGRAMS / "mcp-server-everything",
        {"sampling_callback": sample, "elicitation_callback": elicit},
    )
    assert play(stdio(*HOLDWIRE, "--", server), script, **callbacks) == play(
        stdio(server), script, **callbacks
    )


@needs_npm
def test_the_conformance_suite_scores_the_same(tmp_path):
    with (
        everything_over_http() as url,
        started([*HOLDWIRE, "--url", url, "--port", 0, "--json"]) as gateway,
        ThreadPoolExecutor() as pool,
    ):
        urls = url, gateway.receive()["url"]
        direct, guarded = pool.map(conformance, urls, (tmp_path / "direct", tmp_path / "guarded"))
    assert list(direct.values()).count("SUCCESS") >= 10 and guarded.keys() == direct.keys()
    # The gateway refuses a foreign Host, which this server does not.
    differences = {check: status for (_, check), status in guarded.items() - direct.items()}
    assert differences == {"localhost-host-rebinding-rejected": "SUCCESS"}


@pytest.fixture(scope="module")
def sdk_url():
    with started([*SDK_SERVER, "http"]) as server:
        yield f"http://127.0.0.1:{server.receive()}/mcp"


@pytest.mark.parametrize(("transport", "mode"), [("stdio", "auto"), ("http", "auto"), ("http", "legacy")])
def test_both_eras_on_both_transports(strict, home, sdk_url, transport, mode):
    async def approve(done, total, message):
        for hold in strict.control.holds.pending():
            strict.control.holds.answer(hold.id, True, "lee")

    async def script(client):
        assert (client.protocol_version == ask.STATELESS) == (mode == "auto")
        assert (await client.call_tool("get_price", {"item": "tea"})).structured_content == {"tea": 4.5}
        assert (await client.call_tool("launch")).is_error
        paid = await client.call_tool(
            "send_money", {**LARGE, "twice": mode == "auto"}, progress_callback=approve
        )
        assert paid.content[0].text == "sent 5000"

    if transport == "stdio":
        play(stdio(*HOLDWIRE, "--", *SDK_SERVER), script, mode=mode)
    else:
        with listening(strict, sdk_url) as url:
            play(url, script, mode=mode)
    assert [record.verdict for record in records(home, Decided)] == ["allow", "deny", "hold"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_ask_first_server(strict, mode):
    async def script(client):
        async def check(tool, args):
            return (await client.call_tool("check", {"tool": tool, "args": args})).structured_content

        assert (client.protocol_version == ask.STATELESS) == (mode == "auto")
        assert [tool.name for tool in (await client.list_tools()).tools] == ["check", "write_file"]
        assert (await check("shell", {"command": "ls"}))["verdict"] == "allow"
        assert (await check("launch", {}))["rule"] == "no-launch"
        held = await check("send_money", LARGE)
        assert f"holdwire approve {held['id']}" in held["remedy"]
        strict.control.holds.answer(held["id"], True, "lee")
        assert (await check("send_money", LARGE))["verdict"] == "allow"
        assert (await client.call_tool("check", {"command": "ls"})).is_error

    play(stdio(sys.executable, "-m", "holdwire", "mcp", "serve"), script, mode=mode)
