"""Each client's contract, with inputs and replies spelt out as its documentation has them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdwire.clients import messages
from holdwire.clients.catalogue import CLIENTS
from holdwire.clients.decode import parse
from holdwire.clients.events import Event, HookAnswer, Malformed
from holdwire.clients.results import readable, refill
from holdwire.doors.hooks import probe

CLAUDE = {"session_id": "s", "cwd": "/p"}
CURSOR = {"conversation_id": "s", "workspace_roots": ["/p"]}
COPILOT = {"sessionId": "s", "cwd": "/p"}
LS = {"command": "ls"}
BASH = {**CLAUDE, "tool_name": "Bash", "tool_input": LS}
PATCH = "*** Begin Patch\n*** Delete File: a\n*** End Patch"


def decode(name, hook, payload):
    return CLIENTS[name].decode(hook, CLIENTS[name].hooks[hook], parse(json.dumps(payload).encode()))


def encode(name, hook, answer):
    text, status = CLIENTS[name].encode(hook, CLIENTS[name].hooks[hook], answer)
    return (status, text) if status else text and json.loads(text)


# fmt: off
@pytest.mark.parametrize(("name", "hook", "payload", "fields"), [
    ("claude-code", "PreToolUse", {**BASH, "tool_use_id": "t", "permission_mode": "auto"},
     {"tool": "Bash", "args": LS, "call_id": "t", "can_ask": True}),
    ("claude-code", "PreToolUse", {**BASH, "permission_mode": "dontAsk"}, {"tool": "Bash", "args": LS}),
    ("claude-code", "PreSkillShellCommand", {**BASH, "permission_mode": "auto"},
     {"tool": "Bash", "args": LS}),
    ("claude-code", "PreToolUse", {**CURSOR, "cursor_version": "2", "tool_name": "Shell", "tool_input": LS},
     {"tool": "Shell", "args": LS}),
    ("codex", "PreToolUse", {**BASH, "permission_mode": "default"}, {"tool": "Bash", "args": LS}),
    ("cursor", "beforeShellExecution", {**CURSOR, **LS, "cwd": ""},
     {"tool": "Shell", "args": LS, "can_ask": True}),
    ("cursor", "beforeMCPExecution",
     {**CURSOR, "tool_name": "post", "tool_input": '{"a": 1}', "command": "npx"},
     {"tool": "MCP:post", "args": {"a": 1}}),
    ("cursor", "preToolUse", {**CURSOR, "tool_name": "Shell", "tool_input": LS},
     {"tool": "Shell", "args": LS, "preview": True}),
    ("claude-code", "PreToolUse", BASH, {"tool": "Bash", "args": LS, "can_ask": True}),
    ("claude-code", "PreToolUse", {**BASH, "timestamp": "now"}, {"tool": "Bash", "args": LS}),
    ("cursor", "preToolUse", {**CURSOR, "tool_name": "Delete", "tool_input": {"path": "a"}},
     {"tool": "Delete", "args": {"path": "a"}}),
    ("gemini", "BeforeTool", {**BASH, "tool_name": "run_shell_command"},
     {"tool": "run_shell_command", "args": LS}),
    ("copilot", "preToolUse", {**COPILOT, "toolName": "bash", "toolArgs": LS},
     {"tool": "bash", "args": LS, "can_ask": True}),
    ("copilot", "preToolUse", {**COPILOT, "toolName": "apply_patch", "toolArgs": PATCH},
     {"tool": "apply_patch", "args": {"input": PATCH}, "can_ask": True}),
    ("antigravity", "PreToolUse",
     {"conversationId": "s", "workspacePaths": ["/p"], "stepIdx": 0, "toolCall": {"name": "x", "args": LS}},
     {"tool": "x", "args": LS, "call_id": "0", "can_ask": True}),
])
def test_calls(name, hook, payload, fields):
    assert decode(name, hook, payload)._replace(result=None) == Event("s", "/p", **fields)


@pytest.mark.parametrize(("name", "hook", "payload", "prompts"), [
    ("claude-code", "UserPromptSubmit", {"prompt": "a"}, [("a", "user")]),
    ("claude-code", "UserPromptSubmit", {"prompt": "a", "source": "sdk"}, [("a", "user")]),
    ("claude-code", "UserPromptSubmit", {"prompt": "a", "source": "system"}, [("a", "untrusted")]),
    ("claude-code", "UserPromptSubmit", {"prompt": "<task-notification>"},
     [("<task-notification>", "untrusted")]),
    ("claude-code", "PostCompact", {"compact_summary": "a"}, [("a", "untrusted")]),
    ("claude-code", "SessionStart", {"source": "startup"}, []),
    ("codex", "UserPromptSubmit", {"prompt": "a", "agent_id": "sub"}, [("a", "untrusted")]),
    ("gemini", "BeforeAgent", {"prompt": "a--- Content from referenced files ---b"},
     [("a", "user"), ("b", "untrusted")]),
])
def test_only_a_person_vouches(name, hook, payload, prompts):
    assert list(decode(name, hook, {**CLAUDE, **payload}).prompts) == prompts


def specific(hook, **fields):
    return {"hookSpecificOutput": {"hookEventName": hook, **fields}}


@pytest.mark.parametrize(("name", "hook", "answer", "reply"), [
    ("claude-code", "PreToolUse", HookAnswer(), ""),
    ("claude-code", "PreToolUse", HookAnswer("ask", "r"),
     specific("PreToolUse", permissionDecision="ask", permissionDecisionReason="r")),
    ("claude-code", "ConfigChange", HookAnswer("deny", "r"), {"decision": "block", "reason": "r"}),
    ("claude-code", "PostToolUse",
     HookAnswer(replacement="new", response={"stdout": "old!", "isImage": False}, feedback="f"),
     specific("PostToolUse", updatedToolOutput={"stdout": "new", "isImage": False}, additionalContext="f")),
    ("codex", "PreToolUse", HookAnswer(), ""),
    ("codex", "PreToolUse", HookAnswer("deny", "r"), (2, "r")),
    ("codex", "PostToolUse", HookAnswer(replacement=""), (2, "(no output)")),
    ("codex", "PostToolUse", HookAnswer(feedback="f"), specific("PostToolUse", additionalContext="f")),
    ("cursor", "preToolUse", HookAnswer(), {"permission": "allow"}),
    ("cursor", "beforeShellExecution", HookAnswer("ask", "r"),
     {"permission": "ask", "user_message": "r", "agent_message": "r"}),
    ("cursor", "beforeSubmitPrompt", HookAnswer(), {"continue": True}),
    ("gemini", "BeforeTool", HookAnswer(), {}),
    ("gemini", "AfterTool", HookAnswer(replacement="new"), {"decision": "deny", "reason": "new"}),
    ("copilot", "preToolUse", HookAnswer(), ""),
    ("copilot", "preToolUse", HookAnswer("deny", "r"),
     {"permissionDecision": "deny", "permissionDecisionReason": "r"}),
    ("copilot", "postToolUse", HookAnswer(replacement="new"),
     {"modifiedResult": {"resultType": "success", "textResultForLlm": "new"}}),
    ("antigravity", "PreToolUse", HookAnswer(), ""),
    ("antigravity", "PreToolUse", HookAnswer("ask", "r"), {"decision": "force_ask", "reason": "r"}),
])
def test_replies(name, hook, answer, reply):
    assert encode(name, hook, answer) == reply


@pytest.mark.parametrize(("tool", "response", "result"), [
    ("Bash", {"stdout": "eve@example.net", "stderr": "", "interrupted": False}, "eve@example.net"),
    ("Read", {"type": "image", "file": {"base64": "AAAA", "type": "image/png"}}, ""),
    ("Write", {"filePath": "/p/a", "content": "the agent's own words"}, ""),
    ("mcp__a__b", [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}], "one\ntwo"),
    ("mcp__a__b", {"content": [{"type": "text", "text": "one"}]}, "one"),
    ("mcp__a__b", {"email": "lee@example.com"}, {"email": "lee@example.com"}),
])
def test_a_result_is_what_the_model_reads(tool, response, result):
    payload = {**BASH, "tool_name": tool, "tool_response": response}
    assert decode("claude-code", "PostToolUse", payload).result == result
# fmt: on


def test_a_file_shorter_than_its_path_is_still_replaced():
    def read(content):
        return {"type": "text", "file": {"filePath": "/my project/notes.txt", "content": content}}

    assert readable(read("hi")) == "hi"
    assert refill(read("hi"), "| hi") == read("| hi")


def test_a_forked_session_does_not_start_clean():
    [(_, role)] = decode("claude-code", "SessionStart", {**CLAUDE, "source": "fork"}).prompts
    assert role == "untrusted"


def test_half_a_character_is_replaced_and_a_whole_one_kept():
    assert parse(b'\xef\xbb\xbf{"a": "\\ud83d\\ude00 \\ud83d"}\r\n') == {"a": "😀 \ufffd"}


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "content", "a"]), inner)
    ),
    max_leaves=6,
)
HOOKS = [(client, hook) for client in CLIENTS.values() for hook in client.hooks]


@given(st.sampled_from(HOOKS), st.integers(0, 9), VALUES)
def test_any_field_may_hold_anything(pair, index, value):
    client, hook = pair
    payload = probe.payload(client, hook, "s", "/p", *probe.shell(client, "ls"), "text")
    payload[list(payload)[index % len(payload)]] = value
    try:
        event = client.decode(hook, client.hooks[hook], payload)
    except Malformed:
        return
    assert event.session
    assert [type(field) for field in (event.cwd, event.tool, event.args)] == [str, str, dict]


@given(VALUES)
def test_a_refilled_response_shows_nothing_of_the_old_text(response):
    assert set(readable(refill(response, "*"))) <= {"*", "\n"}


@pytest.mark.parametrize(
    ("namespace", "tool", "known_as"),
    [
        ("collaboration", "spawn_agent", "spawn_agent"),
        ("collaboration", "send_message", "collaboration_send_message"),
    ],
)
def test_codexs_own_tools_have_one_name_in_its_hooks_and_in_its_api(namespace, tool, known_as):
    payload = {"session_id": "s", "cwd": "/srv/app", "tool_name": namespace + tool, "tool_input": {}}
    call = messages.response_call({"type": "function_call", "namespace": namespace, "name": tool})
    assert CLIENTS["codex"].decode("PreToolUse", "call", payload).tool == call.tool == known_as
