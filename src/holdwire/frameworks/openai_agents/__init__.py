"""The OpenAI Agents SDK. A hold is an interruption of the run."""

import operator
from collections.abc import Iterator
from typing import Any, Unpack

from agents import Agent, AgentHooks, Handoff

from holdwire.clients import messages
from holdwire.clients.messages import Item, ToolCall
from holdwire.core.guard import Guard
from holdwire.frameworks.adapter import Adapter, Options
from holdwire.frameworks.conversation import said
from holdwire.frameworks.openai_agents.handoffs import guarded_handoff
from holdwire.frameworks.openai_agents.runs import Runs
from holdwire.frameworks.openai_agents.tools import guarded, settle_unparsed


def protect(agent: Agent, guard: Guard, /, **options: Unpack[Options]) -> Agent:
    """Guard an agent in place, with its clones and the agents that it hands off to or uses as tools."""
    _protect(agent, Runs(Adapter(guard, "openai-agents", **options)))
    return agent


def explain(interruption: Any) -> str:
    """Why Holdwire holds the call of an interruption. Empty if the tool itself asked for approval."""
    agent = interruption.agent
    return str(agent.holdwire.reason(interruption.call_id)) if _is_protected(agent) else ""


def _is_protected(agent: Any) -> bool:
    return hasattr(agent, "holdwire")


def _protect(agent: Any, runs: Runs) -> None:
    """Gives the agent a class of its own, which its clones keep, and which sees each turn's tools."""
    base: Any = type(agent).__mro__[1] if _is_protected(agent) else type(agent)

    async def get_all_tools(self: Any, run_context: Any) -> list[Any]:
        _follow(self, runs)
        tools = [guarded(tool, runs, run_context) for tool in await base.get_all_tools(self, run_context)]
        runs.offered[run_context] = tools
        return list(tools)

    agent.__class__ = type(base.__name__, (base,), {"holdwire": runs, "get_all_tools": get_all_tools})
    _follow(agent, runs)


def _follow(agent: Any, runs: Runs) -> None:
    """Also on each turn, because hooks, tools and handoffs can be set at any time."""
    if not isinstance(agent.hooks, _Hooks):
        agent.hooks = _Hooks(agent.hooks or AgentHooks())
    handoffs = [guarded_handoff(target, runs) for target in agent.handoffs]
    if any(map(operator.is_not, handoffs, agent.handoffs)):
        agent.handoffs = handoffs
    # Nothing public names these agents, and `on_handoff` is too late for a run that resumes in one of them.
    others = [getattr(tool, "_agent_instance", None) for tool in agent.tools]
    for target in agent.handoffs:
        others.append(target._agent_ref and target._agent_ref() if isinstance(target, Handoff) else target)
    for other in others:
        _adopt(other, runs)


def _adopt(agent: Any, runs: Runs) -> None:
    if isinstance(agent, Agent) and not _is_protected(agent):
        _protect(agent, runs)


class _Hooks(AgentHooks):
    """Reads what the model is sent, and passes every event on to the agent's own hooks."""

    def __init__(self, own: Any) -> None:
        self._own = own
        for name in vars(AgentHooks.__origin__).keys() - vars(_Hooks).keys():
            if name.startswith("on_"):
                setattr(self, name, getattr(own, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_own"), name)

    async def on_llm_start(
        self, context: Any, agent: Any, system_prompt: str | None, input_items: Any
    ) -> None:
        history = list(_history(system_prompt, input_items))
        calls = [item for item in history if isinstance(item, ToolCall)]
        agent.holdwire.resume(context, calls).tell(history)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        await settle_unparsed(agent.holdwire.offered.get(context, []), context, response.output)
        await self._own.on_llm_end(context, agent, response)

    async def on_handoff(self, context: Any, agent: Any, source: Any) -> None:
        if _is_protected(source):
            _adopt(agent, source.holdwire)  # a hand-made `Handoff` picks its agent only now
        await self._own.on_handoff(context, agent=agent, source=source)


def _history(system_prompt: str | None, items: list[Any]) -> Iterator[Item]:
    yield from said("system", system_prompt or "")
    for item in items:
        is_text = "role" in item and isinstance(item.get("content"), str)
        yield from said(item["role"], item["content"]) if is_text else messages.read(item)
