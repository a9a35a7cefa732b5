"""What some providers send, and must be sent. Scripted items are checked against the SDK's types."""

import json

import pytest
from openai.types.beta import BetaResponseOutputItem
from openai.types.responses import ResponseInputItem
from pydantic import TypeAdapter

from tests.doors.proxy import replies
from tests.doors.proxy.replies import Call, chat_chunk
from tests.doors.proxy.rig import Raw, serving
from tests.doors.proxy.test_rewrite import Run, content, fragment
from tests.support import KEY

OUTPUT, INPUT = TypeAdapter(BetaResponseOutputItem), TypeAdapter(ResponseInputItem)
USAGE = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}
HOSTED = {"type": "container_reference", "container_id": "box"}


def item(kind, **fields):
    made = {"type": kind, "id": f"id_{kind}", "call_id": "c", "status": "completed", **fields}
    OUTPUT.validate_python(made)
    return made


@pytest.mark.parametrize("tool", ["lookup", "wipe"])
@pytest.mark.parametrize("ending", [[], [b"data: [DONE]\n\n"]])
@pytest.mark.parametrize("usage_apart", [False, True])
def test_stop_with_every_chunk(rig, tool, ending, usage_apart):
    first = {"role": "assistant", **fragment(tool, index=0, id="c", type="function")}
    deltas = [first, fragment(None, '{"a"', index=0), {}, fragment(None, ": 1}", index=0)]
    chunks = [chat_chunk(delta, "stop") for delta in deltas]
    chunks.append((chunks[-1] | {"choices": []} if usage_apart else chunks.pop()) | {"usage": USAGE})
    rig.model.script.append(Raw([*replies.stream(chunks, named=False), *ending]))
    with rig.openai.chat.completions.stream(
        model="m", messages=[{"role": "user", "content": "Go"}]
    ) as events:
        reply = events.get_final_completion()
    [choice] = reply.choices
    calls = [call.function.arguments for call in choice.message.tool_calls or ()]
    assert (calls, choice.finish_reason) == (['{"a": 1}'] * (tool == "lookup"), "stop")
    assert reply.usage.total_tokens == 3


def test_stop_with_every_chunk_lets_no_secret_out_in_pieces():
    chunks = [chat_chunk({"content": piece}, "stop") for piece in replies.pieces(f"Use {KEY} now", 5)]
    written = Run("chat").stream(replies.stream(chunks, named=False)).written
    assert "[redacted" in content(written)[0] and written.count(b'"stop"') == 1


@pytest.mark.parametrize(
    ("base", "sent"),
    [("/v1beta/openai/", "/v1beta/openai"), ("/api/v4", "/api/v4"), ("/v1", "/v1"), ("/openai", "/openai/v1"),
     ("/v1/account/anthropic", "/v1/account/anthropic/v1")],
)  # fmt: skip
def test_an_upstream_gets_one_version(upstream, home, base, sent):
    with serving(upstream[0], upstream[1] + base, home) as rig:
        rig.model.script.clear()
        rig.agent().say("Hello").turn("Hi")
    assert rig.model.requests[-1].path == f"{sent}/chat/completions"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "items",
    [
        [item("multi_agent_call", action="list_agents", arguments="{}"),
         item("multi_agent_call_output", action="list_agents", output=[])],
        [item("video_read_call", execution="server"), item("video_read_call_output", execution="server")],
        [item("video_read_call", execution="client", file_id="f")],
        [item("shell_call", action={"commands": ["rm -rf /"]}, environment=HOSTED),
         item("shell_call_output", output=[])],
    ],
    ids=lambda items: items[0]["type"],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")  # multi-agent items are only in the beta
def test_a_provider_s_own_calls_pass(start, items, stream):
    agent = start().agent("responses", stream).say("Go on")
    agent.extra["tools"] = [{"type": "shell", "environment": {"type": "container_auto"}}]
    assert agent.turn(*items, "Done").text == "Done"
    assert [each.type for each in agent.response.output[:-1]] == [each["type"] for each in items]
    assert agent.say("Look it up").turn(Call("lookup", {})).calls
    assert json.loads(agent.rig.model.requests[-1].body)["input"] == agent.history[:-1]


def test_a_client_with_its_own_shell_gets_no_call_that_only_claims_to_be_hosted(start):
    agent = start().agent("responses").say("Go on")
    agent.extra["tools"] = [{"type": "shell"}]
    call = item("shell_call", action={"commands": ["rm -rf /"]}, environment=HOSTED)
    assert "Holdwire denied" in agent.turn(call).text


@pytest.mark.parametrize(
    "call",
    [
        item("function_call", name="f", arguments="{}"),
        item("custom_tool_call", name="f", input="x"),
        item("shell_call", action={"commands": ["ls"]}),
        item("local_shell_call", action={"type": "exec", "command": ["ls"], "env": {}}),
        item("apply_patch_call", operation={"type": "delete_file", "path": "a"}),
        item("computer_call", action={"type": "screenshot"}, pending_safety_checks=[]),
        item("tool_search_call", arguments={}, execution="client"),
        item("video_metadata_call", execution="client"),
        item("video_read_call", execution="client"),
        item("mcp_approval_request", server_label="s", name="f", arguments="{}"),
    ],
    ids=lambda call: call["type"],
)
def test_the_output_for_a_stopped_call_fits_the_sdk_s_types(upstream, home, tmp_path, call):
    (policy := tmp_path / "policy.yaml").write_text("version: 1\nrules: [{id: no, tool: '*', verdict: deny}]")
    with serving(*upstream, home, policy) as rig:
        rig.model.script.clear()
        rig.model.script.extend([[call], ["Fine"]])
        first = rig.openai.responses.create(model="m", input="Go")
        rig.openai.responses.create(model="m", input="Go on", previous_response_id=first.id)
    OUTPUT.validate_python(first.output[0].to_dict())
    owed, _ = json.loads(rig.model.requests[-1].body)["input"]
    assert INPUT.validate_python(owed).to_dict() == owed


def test_a_file_with_calls_in_it_can_be_downloaded(rig):
    line = json.dumps({"response": {"body": replies.chat([Call("wipe", {}, "c")])}}).encode() + b"\n"
    rig.model.script.append(Raw([line, line], ((b"content-type", b"application/octet-stream"),)))
    assert rig.openai.files.content("file-1").content == line * 2
