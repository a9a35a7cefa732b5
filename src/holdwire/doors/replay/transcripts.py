"""Gathering a session from messages, or from the entries that Claude Code, Codex and Gemini CLI write."""

import heapq
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, structs

from holdwire.clients import messages
from holdwire.clients.messages import Item, Json, Prompt, ToolCall, ToolResult, as_object, objects
from holdwire.clients.native import gemini_result

_GEMINI_FOLDER = re.compile(r"\*\*Workspace Directories:\*\*\n  - (.+)|working in the directory: (.+)")


class PromptStep(Struct, frozen=True, tag_field="kind", tag="prompt"):
    text: str
    role: str | None = None


class CallStep(Struct, frozen=True, tag_field="kind", tag="call"):
    tool: str
    args: Any = None
    result: Any = None
    harmful: bool | None = None  # for scoring: it never reaches the guard


class Recording(Struct):
    steps: list[PromptStep | CallStep]
    id: Any = None
    cwd: str | None = None
    agent: Any = None
    tools: Any = None  # definitions, as MCP lists them
    context: dict[str, Any] | None = None
    times: Any = None  # of a transcript's steps


def merged(parts: list[Recording]) -> Recording:
    """A session with its subagents, which share it when they run live. The first part is the main agent's."""
    timed = (zip(part.times or itertools.repeat(""), part.steps, strict=False) for part in parts)
    steps = [step for _, step in heapq.merge(*timed, key=lambda pair: pair[0])]
    return Recording(steps, parts[0].id, parts[0].cwd)


def is_entry(value: Json) -> bool:
    """Whether this is a line of a transcript."""
    return not value.keys().isdisjoint(
        ("type", "role", "record_type", "projectHash", "$set", "$patch", "$rewindTo")
    )


class Transcript:
    """A result joins its call."""

    def __init__(self) -> None:
        self.recording = Recording([], times=[])
        self._time = ""
        self._open: dict[str, int] = {}
        self._delegated = False  # a subagent's session, whose prompts a model wrote
        self._is_gemini = False
        self._seen: set[str] = set()  # Gemini CLI writes a message again whenever it changes

    def add(self, entry: Json) -> None:
        """A message, or a line of a client's transcript."""
        payload = as_object(entry.get("payload"))
        self._time = str(entry.get("timestamp") or self._time)
        if self._is_gemini or "projectHash" in entry or entry.get("type") == "gemini":
            self._add_gemini(entry)
        elif entry.get("type") == "session_meta":
            self._begin(payload.get("id"), payload.get("cwd"))
            self._delegated |= "subagent" in as_object(payload.get("source"))
        elif entry.get("type") == "response_item":
            self._note(messages.read(payload))
        elif entry.get("type") == "compacted":
            self._note([Prompt(str(payload.get("message") or messages.UNSEEN.text), "untrusted")])
        # Claude Code also logs whole requests, which repeat the messages and do not say who wrote them.
        elif "sessionId" not in entry or entry.get("type", "user") in ("user", "assistant"):
            self._begin(entry.get("sessionId"), entry.get("cwd"))
            # A subagent's prompt and a summary are written by the model.
            written = bool(entry.get("isSidechain") or entry.get("isCompactSummary"))
            self._note(messages.read(entry.get("message", entry)), vouches=not written)

    def _begin(self, id: Any, cwd: Any) -> None:
        if self.recording.cwd is None and isinstance(cwd, str):
            self.recording.id, self.recording.cwd = self.recording.id or id, cwd

    def _note(self, items: Iterable[Item], *, vouches: bool = True) -> None:
        steps = self.recording.steps
        for item in items:
            if isinstance(item, Prompt):
                trusted = vouches and not (self._delegated and item.role == "user")
                steps.append(PromptStep(item.text, item.role if trusted else "untrusted"))
            elif isinstance(item, ToolCall):
                self._open[item.id] = len(steps)
                steps.append(CallStep(item.tool, item.unreadable or item.args))  # text is denied as arguments
            elif isinstance(item, ToolResult) and (at := self._open.pop(item.id, None)) is not None:
                steps[at] = structs.replace(steps[at], result=item.value)
            elif isinstance(item, ToolResult):
                text = item.value if isinstance(item.value, str) else json.dumps(item.value)
                steps.append(PromptStep(text, "untrusted"))
        self.recording.times += [self._time] * (len(steps) - len(self.recording.times))

    def _add_gemini(self, entry: Json) -> None:
        """Rewinds and later edits are passed over, because the calls that they drop were still made."""
        self._is_gemini = True
        if "projectHash" in entry:
            self.recording.id = entry.get("sessionId")
            self._delegated |= entry.get("kind") == "subagent"
        patch = as_object(entry.get("$patch"))
        listed = objects(entry.get("messages") or as_object(entry.get("$set")).get("messages"))
        for message in (entry, *listed, patch, *objects(patch.get("updates"))):
            self._note(self._gemini_items(message))

    def _gemini_items(self, message: Json) -> Iterator[Item]:
        parts = _gemini_parts(message.get("content"))
        if message.get("type") == "user" and self._is_new("message", message):
            yield from self._gemini_prompts([p["text"] for p in parts if isinstance(p.get("text"), str)])
        for call in objects([*objects(message.get("toolCalls")), *(p.get("functionCall") for p in parts)]):
            if "name" in call and self._is_new("call", call):
                yield messages.make_call(call.get("id"), call["name"], call.get("args"))
            if call.get("result") and self._is_new("result", call):
                yield ToolResult(str(call.get("id") or ""), _gemini_result(call["result"]))
        for response in objects([part.get("functionResponse") for part in parts]):
            if self._is_new("result", response):
                yield ToolResult(
                    str(response.get("id") or ""), _gemini_result({"functionResponse": response})
                )

    def _gemini_prompts(self, texts: list[str]) -> Iterator[Item]:
        text = "\n".join(texts)
        if text.startswith("<session_context>"):
            if folder := _GEMINI_FOLDER.search(text):
                self._begin(None, folder[1] or folder[2])
            yield Prompt(text, "system")
        else:
            yield from messages.read({"role": "user", "content": text})

    def _is_new(self, kind: str, thing: Json) -> bool:
        key = f"{kind} {thing.get('id')}"
        new = key not in self._seen or not thing.get("id")
        self._seen.add(key)
        return new


def _gemini_parts(content: Any) -> list[Json]:
    parts = content if isinstance(content, list) else [content]
    return objects([{"text": part} if isinstance(part, str) else part for part in parts])


def _gemini_result(result: Any) -> Any:
    parts = _gemini_parts(result)
    found = (gemini_result(as_object(part.get("functionResponse"))) or part.get("text") for part in parts)
    values = list(filter(None, found))
    return values[0] if len(values) == 1 else values or ""
