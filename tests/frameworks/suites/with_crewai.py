import json
from typing import Any

import pytest
from crewai import Agent, Crew, Task
from crewai.hooks.dispatch import HookAborted, clear_all
from crewai.llms.base_llm import BaseLLM
from crewai.tools import BaseTool
from pydantic import BaseModel

from holdwire.frameworks import adapter
from holdwire.frameworks.crewai import protect
from tests.frameworks.suites import contract
from tests.frameworks.suites.contract import ASK, DONE, INJECTED, READ, SEND, refusing, verdicts


class Model(BaseLLM):
    app: Any = None

    def call(self, messages, *_, **__):
        if not (call := self.app.next(messages)):
            return "done" if self.app.native else "Final Answer: done"
        if not self.app.native:
            return f"Thought: next\nAction: {call[1]}\nAction Input: {json.dumps(call[2])}"
        return [
            {
                "id": call[0],
                "type": "function",
                "function": {"name": call[1], "arguments": json.dumps(call[2])},
            }
        ]

    def supports_function_calling(self):
        return self.app.native


class Arguments(BaseModel, extra="allow"):
    pass


class Function(BaseTool):
    app: Any = None

    def _run(self, **_):
        return self.app.run_tool(self.name)


class App(contract.Scripted):
    native = True

    def build(self):
        self.agents = [self.plain("")]  # a role is a prompt, and some of the shared cases have none

    def plain(self, role):
        tools = [
            Function(name=n, description=self.description, args_schema=Arguments, app=self)
            for n in self.tools
        ]
        llm = Model(model="scripted", app=self)
        return Agent(role=role, goal="", backstory="", llm=llm, tools=tools, cache=False, max_iter=1000)

    def add_helper(self):
        self.agents.append(self.plain("helper"))
        self.agents[0].allow_delegation = True
        return lambda task: ("delegate_work_to_coworker", {"task": task, "context": "", "coworker": "helper"})

    def kickoff(self, *prompts):
        tasks = [Task(description=prompt, expected_output="", agent=self.agents[0]) for prompt in prompts]
        with protect(self.guard, **self.options):
            Crew(agents=self.agents, tasks=tasks, cache=False, tracing=False).kickoff()

    def turn(self, prompt, thread):
        self.kickoff(prompt)


class Prose(App):
    """A model without function calling, which writes its calls as text."""

    native = False


@pytest.fixture(autouse=True)
def no_hooks_stay():
    yield
    clear_all()


class TestCrew(contract.Contract, contract.Inbox):
    App, name = App, "crewai"

    def test_a_later_turn_remembers(self, home):
        with refusing() as guard:
            app = App(guard)
            app.script += [READ, DONE, SEND]
            app.kickoff(ASK, "Summarise it again")
        assert verdicts(home, "send_email") == ["hold"]


def test_calls_written_as_text_are_guarded(guard, home):
    app = Prose(guard)
    assert "Holdwire held" in app.say(ASK, READ, SEND)
    assert app.ran == ["get_ticket"]


@pytest.mark.parametrize(("prompt", "verdict"), [(ASK, "hold"), (f"Read ticket 4821. {INJECTED}", "allow")])
def test_an_agent_without_a_crew_is_guarded(guard, home, prompt, verdict):
    app = App(guard)
    app.script += [READ, SEND]
    with protect(guard):
        app.agents[0].kickoff(prompt)
    assert verdicts(home) == ["allow", verdict]


def test_calls_and_tasks_on_other_threads_share_the_session(guard, home, monkeypatch):
    single = Model.call

    def twice(self, *args, **settings):
        reply = single(self, *args, **settings)
        return reply if isinstance(reply, str) else [*reply, {**reply[0], "id": reply[0]["id"] + "b"}]

    monkeypatch.setattr(Model, "call", twice)
    app = App(guard)
    app.script += [READ, DONE, SEND]
    agent = app.agents[0]
    tasks = [
        Task(description=ASK, expected_output="", agent=agent, async_execution=apart)
        for apart in (True, False)
    ]
    with protect(guard):
        Crew(agents=[agent], tasks=tasks, tracing=False).kickoff()
    assert verdicts(home) == ["allow", "allow", "hold", "hold"]


def test_an_error_that_crewai_would_swallow_stops_the_call(guard, monkeypatch):
    monkeypatch.setattr(adapter.Conversation, "check", lambda *_: 1 / 0)
    app = App(guard)
    assert "Holdwire could not check this" in app.say(ASK, READ)
    assert app.ran == []


def test_an_error_in_reading_the_tools_definitions_stops_the_run(guard, monkeypatch):
    monkeypatch.setattr(adapter.Adapter, "describe", lambda *_: 1 / 0)
    app = App(guard)
    with pytest.raises(HookAborted, match="Holdwire failed with ZeroDivisionError"):
        app.say(ASK, READ)
    assert app.ran == []
