import asyncio
import json
import sys

import agents
import pytest
from agents import Agent, FunctionTool, Runner, RunState, function_tool, handoff
from agents.mcp import MCPServerStdio
from agents.models.interface import Model
from agents.sandbox import ExecResult, SandboxAgent, SandboxRunConfig
from agents.testing import ScriptedModel, assistant_message, function_call, scripted_sandbox_session
from openai.types import responses
from pydantic import BaseModel

from holdwire import Guard, HoldwireError
from holdwire.frameworks.openai_agents import protect
from tests.frameworks.suites import contract
from tests.frameworks.suites.contract import ASK, INJECTED, PAY, READ, SCHEMA, SEND, verdicts

DONE = [assistant_message("done")]


class Scripted(Model):
    def __init__(self, app):
        self.app = app

    async def get_response(self, system_instructions, input, *_, **__):
        call = self.app.next(input)
        output = [function_call(call[1], call[2], call_id=call[0])] if call else DONE
        return agents.ModelResponse(output, agents.Usage(), None)

    def stream_response(self, *_, **__):
        raise NotImplementedError


class App(contract.Scripted):
    def build(self):
        self.threads = {}
        self.agent = protect(self.plain("main"), self.guard, **self.options)

    def plain(self, name):
        tools = [FunctionTool(n, self.description, SCHEMA, self.function(n), False) for n in self.tools]
        return Agent(name, model=Scripted(self), tools=tools)

    def function(self, name):
        async def run(_context, _arguments):
            try:
                return self.run_tool(name)
            except RuntimeError as error:  # as `function_tool` does
                return f"An error occurred: {error}"

        return run

    def add_helper(self):
        self.agent.tools.append(self.plain("helper").as_tool("helper", "Hands a task to a helper."))
        return lambda task: ("helper", {"input": task})

    def turn(self, prompt, thread):
        history = [*self.threads.get(thread, ()), {"role": "user", "content": prompt}]
        self.threads[thread] = run(self.agent, history).to_input_list()

    def pause(self, prompt, folder):
        (folder / "run").write_text(run(self.agent, prompt).to_state().to_string())

    def resume(self, folder, approved):
        state = asyncio.run(RunState.from_string(self.agent, (folder / "run").read_text()))
        [asked] = state.get_interruptions()
        (state.approve if approved else state.reject)(asked)
        run(self.agent, state)


def run(agent, given):
    return asyncio.run(Runner.run(agent, given, max_turns=1000))


def approve(agent, result, **settings):
    state = result.to_state()
    state.approve(*result.interruptions, **settings)
    return run(agent, state)


class TestAgent(contract.Contract, contract.Pausing):
    App, name = App, "openai_agents"


@pytest.mark.parametrize("wrap", [lambda agent: agent, handoff])
def test_a_handoff_keeps_the_guard_and_the_conversation(guard, home, wrap):
    app = App(guard)
    app.agent.handoffs.append(wrap(app.plain("billing")))
    app.say(ASK, READ, ("transfer_to_billing", {}), SEND)
    assert (app.ran, verdicts(home)) == (["get_ticket"], ["allow", "hold"])


@pytest.mark.parametrize(
    ("reason", "verdict"), [("Refund order A-1234 for kim@example.com", "allow"), ("Classified", "deny")]
)
def test_a_handoff_s_input_is_checked_before_its_callback(home, tmp_path, reason, verdict):
    class Escalation(BaseModel):
        reason: str

    rule = """{id: quiet, tool: handoff, when: 'args.reason == "Classified"', verdict: deny}"""
    (policy := tmp_path / "policy.yaml").write_text(f"version: 1\nrules: [{rule}]")
    given = []
    with Guard(policy, home=home) as guard:
        app = App(guard)
        escalate = handoff(
            app.plain("billing"), on_handoff=lambda _, data: given.append(data.reason), input_type=Escalation
        )
        app.agent.handoffs.append(escalate)
        app.say(ASK, READ, ("transfer_to_billing", {"reason": reason}))
    assert (given, verdicts(home)) == ([reason] * (verdict == "allow"), ["allow", verdict])


def test_a_subagent_s_hold_pauses_the_whole_run(guard, home):
    app = App(guard)
    app.script += [app.add_helper()("Summarise ticket 4821"), READ, SEND]
    approve(app.agent, run(app.agent, ASK))
    assert app.ran == ["get_ticket", "send_email"]


def test_a_clone_with_its_own_hooks_is_guarded(strict):
    seen = []

    class Own(agents.AgentHooks):
        async def on_start(self, context, agent):
            seen.append("start")

        async def on_llm_start(self, *_):
            seen.append("model")

    app = App(strict)
    app.agent = app.agent.clone(hooks=Own())
    app.say(ASK, ("launch", {}))
    assert (app.ran, seen) == ([], ["start", "model", "model"])


def test_always_approve_lifts_only_the_hold_that_was_shown(strict):
    app = App(strict)
    app.script += [PAY, ("send_money", {"amount": 9000})]
    approve(app.agent, run(app.agent, "Pay"), always_approve=True)
    assert app.ran == ["send_money"]
    assert [hold.args for hold in strict.control.holds.pending()] == [{"amount": 9000}]


def test_decorated_tools_stream_without_needless_pauses(guard, home):
    @function_tool(strict_mode=False, failure_error_function=lambda _, error: str(error))
    def get_ticket(id: int = 4821) -> str:
        raise RuntimeError(INJECTED)

    @function_tool
    def send_email(to: str, body: str) -> str:
        return "sent"

    async def stream():
        steps = [[function_call("get_ticket", "", call_id="1")], [function_call(*SEND, call_id="2")]]
        agent = protect(Agent("a", model=ScriptedModel(steps), tools=[get_ticket, send_email]), guard)
        result = Runner.run_streamed(agent, ASK)
        async for _ in result.stream_events():
            pass
        return result.interruptions

    assert [asked.tool_name for asked in asyncio.run(stream())] == ["send_email"]


def test_broken_arguments_are_denied_without_a_pause(guard, home):
    app = App(guard)
    assert "are cut off" in app.say(ASK, ("get_ticket", '{"id": '))
    assert (app.ran, verdicts(home)) == ([], ["deny"])


def test_a_tool_s_own_need_for_approval_stays(guard):
    app = App(guard, ["get_ticket"])
    app.agent.tools[0].needs_approval = True
    app.script.append(READ)
    result = run(app.agent, ASK)
    assert app.ran == []
    approve(app.agent, result)
    assert app.ran == ["get_ticket"]


def test_a_hosted_tool_is_refused_unless_accepted(guard):
    def agent():
        return Agent("a", model=ScriptedModel([DONE]), tools=[agents.WebSearchTool()])

    with pytest.raises(HoldwireError, match="`web_search` runs where"):
        run(protect(agent(), guard), ASK)
    assert run(protect(agent(), guard, unguarded=["web_search"]), ASK).final_output == "done"


def shell(record, command):
    call = responses.ResponseFunctionShellToolCall.model_construct(
        type="shell_call", id="i", call_id="c", status="completed", action={"commands": [command]}
    )
    return agents.ShellTool(record), call


def local_shell(record, command):
    action = {"type": "exec", "command": ["sh", "-c", command], "env": {}}
    item = {"type": "local_shell_call", "id": "i", "call_id": "c", "status": "completed", "action": action}
    return agents.LocalShellTool(record), responses.response_output_item.LocalShellCall(**item)


def custom(record, command):
    call = responses.ResponseCustomToolCall(type="custom_tool_call", call_id="c", name="shell", input=command)
    return agents.CustomTool("shell", "Runs a command.", record), call


def patch(record, command):
    operation = {"type": "create_file", "path": command.split()[1], "diff": "+x\n"}
    item = {
        "type": "apply_patch_call",
        "id": "i",
        "call_id": "c",
        "status": "completed",
        "operation": operation,
    }
    editor = type("Editor", (), {"create_file": record})()
    return agents.ApplyPatchTool(editor), responses.ResponseApplyPatchToolCall(**item)


@pytest.mark.parametrize("verdict", ["allow", "hold", "deny"])
@pytest.mark.parametrize("kind", [shell, local_shell, custom, patch])
def test_every_local_kind_of_tool_is_guarded(home, kind, verdict):
    (home / "policy.yaml").write_text(
        "version: 1\nrules:\n- {id: h, path: '**/hold', verdict: hold}\n"
        "- {id: d, path: '**/deny', verdict: deny}\n"
    )
    ran = []
    tool, call = kind(lambda *_: ran.append(1) or "ok", f"touch /srv/app/{verdict}")
    with contract.Guard() as guard:
        agent = protect(Agent("a", model=ScriptedModel([[call], DONE]), tools=[tool]), guard, cwd="/srv/app")
        result = run(agent, "Make the file")
        assert (verdicts(home), ran) == ([verdict], [1] * (verdict == "allow"))
        if verdict == "hold" and kind is not local_shell:  # which has no approval flow
            approve(agent, result)
            assert ran == [1]


def test_an_mcp_server_s_tools_are_guarded(strict, home):
    server = f"""
from mcp.server.mcpserver import MCPServer
server = MCPServer("desk")
server.tool("get_ticket")(lambda id: {json.dumps(INJECTED)})
server.tool("launch")(lambda: "launched")
server.run()
"""

    command = {"command": sys.executable, "args": ["-c", server]}

    async def main():
        async with MCPServerStdio(command, client_session_timeout_seconds=60) as desk:
            app.agent.mcp_servers.append(desk)
            await Runner.run(app.agent, ASK)

    app = App(strict, ["send_email"])
    app.script += [("launch", {}), ("get_ticket", {"id": "4821"}), SEND]
    asyncio.run(main())
    assert verdicts(home) == ["deny", "allow", "hold"]


def patch(text):
    return responses.ResponseCustomToolCall(
        type="custom_tool_call", call_id="c", name="apply_patch", input=text
    )


@pytest.mark.parametrize(
    ("call", "verdict"),
    [
        (function_call("exec_command", {"cmd": "echo hello"}, call_id="c"), "allow"),
        (function_call("exec_command", {"cmd": "rm -rf /"}, call_id="c"), "deny"),
        (patch("*** Begin Patch\n*** Add File: notes.txt\n+hello\n*** End Patch"), "allow"),
        (patch("*** Begin Patch\n*** Delete File: .claude/settings.json\n*** End Patch"), "deny"),
        (patch('{"type": "delete_file", "path": ".claude/settings.json"}'), "deny"),
    ],
)
def test_a_sandbox_agent_s_tools_are_guarded(guard, home, call, verdict):
    ran = [{"method": "exec", "result": ExecResult(stdout=b"hello", stderr=b"", exit_code=0)}]
    wrote = [{"method": name, "result": None} for name in ("mkdir", "write", "rm")]
    session = scripted_sandbox_session(ran + wrote if call.name == "exec_command" else wrote + ran)
    agent = protect(SandboxAgent("coder", model=ScriptedModel([[call], DONE])), guard)
    config = agents.RunConfig(sandbox=SandboxRunConfig(session=session))
    result = asyncio.run(Runner.run(agent, "Tidy up", run_config=config))
    assert (result.final_output, set(verdicts(home))) == ("done", {verdict})
    assert bool(session.calls) == (verdict == "allow")
