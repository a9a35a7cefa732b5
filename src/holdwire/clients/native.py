"""Restates a request to Gemini's or Ollama's own API as Chat Completions messages, for `messages` to read.

Their calls need have no id, and clients drop ids or make them up. So a call is known by its name and
arguments, and a result is joined to its call by id where both have one, and otherwise by order.
"""

import functools
import hashlib
import itertools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from holdwire.clients.messages import Json, ToolCall, as_object, make_call, objects

# Stands for what the model reads at the provider's, such as a cache or a search.
_UNSEEN = {"role": "user", "content": [{"type": "document"}]}
_RUN_BY_THE_CLIENT = ("functionDeclarations", "function_declarations", "computerUse", "computer_use")
_WRAPPER = re.compile(r"\A<untrusted_context>\n|\n</untrusted_context>\Z")  # Gemini CLI's


class Answer(NamedTuple):
    """A result, with the id and the tool's name if the request gives them."""

    id: Any
    name: Any
    value: Any
    holder: Json  # where it stands in the request


class Restated:
    def __init__(self) -> None:
        self.messages: list[Json] = []
        self.tools: list[Json] = []
        self.results: list[tuple[set[str], Json]] = []  # the tools that each may be from, and its holder
        self._open: list[tuple[Any, ToolCall]] = []  # the latest calls, by the ids that the request gives

    def said(self, text: str, functions: list[Json], key: str) -> None:
        calls = identified(functions, key)
        self._open = [(function.get("id"), call) for function, call in zip(functions, calls, strict=True)]
        entries = [{"id": call.id, "function": {"name": call.tool, "arguments": call.args}} for call in calls]
        self._add({"role": "assistant", "content": text, "tool_calls": entries})

    def answered(self, answers: list[Answer]) -> None:
        """Where the numbers differ, order proves nothing, and a result must not pass for another tool's."""
        by_id, by_name = defaultdict(list), defaultdict(list)
        for id, call in self._open:
            by_id[str(id)].append(call)
            by_name[call.tool].append(call)
        by_name[""] = [call for _, call in self._open]
        counts, taken = Counter(str(answer.name or "") for answer in answers), Counter[str]()
        every_tool = set(by_name)
        for answer in answers:
            name = str(answer.name or "")
            calls = by_id[str(answer.id)] if answer.id else []
            if not calls and len(by_name[name]) == counts[name]:
                calls = [by_name[name][taken[name]]]
            taken[name] += 1
            found = calls[0] if len(calls) == 1 else None
            self._add({"role": "tool", "tool_call_id": found.id if found else "", "content": answer.value})
            self.results.append(({found.tool} if found else {name} if name else every_tool, answer.holder))

    def _add(self, message: Json) -> None:
        """Its place tells a repeated call or result from the first, as a fresh id would."""
        self.messages.append(message | {"place": len(self.messages)})


def identified(functions: Iterable[Json], key: str) -> list[ToolCall]:
    """The calls of one message, each with an id made from what it says. `key` holds the arguments."""
    calls, seen = [], Counter[str]()
    for function in functions:
        name, arguments = function.get("name"), function.get(key)
        digest = hashlib.sha256(json.dumps([name, arguments or {}], sort_keys=True).encode()).hexdigest()[:10]
        seen[digest] += 1
        calls.append(make_call(f"{digest}-{seen[digest]}", name, arguments))
    return calls


def ollama(request: Json) -> Restated:
    restated = Restated()
    restated.tools = objects(request.get("tools"))
    for role, run in itertools.groupby(
        objects(request.get("messages")), lambda m: str(m.get("role")).lower()
    ):
        if role == "tool":
            restated.answered([Answer(m.get("tool_call_id"), _tool(m), m.get("content"), m) for m in run])
        elif role == "assistant":
            pieces = list(run)  # a client may keep a streamed reply as it came
            calls = [call for piece in pieces for call in objects(piece.get("tool_calls"))]
            functions = [as_object(call.get("function")) | {"id": call.get("id")} for call in calls]
            restated.said(
                "".join(str(piece.get("content") or "") for piece in pieces), functions, "arguments"
            )
        else:
            for message in run:
                own = {"role": role, "content": message.get("content")}
                restated.messages.append(own if role in ("user", "system") else _foreign(own["content"]))
    return restated


def _tool(message: Json) -> Any:
    return message.get("tool_name") or message.get("name")


def gemini(request: Json) -> Restated:
    restated, tools = Restated(), listed(request.get("tools"))
    for declared in (each for tool in tools for each in listed(field(tool, "functionDeclarations"))):
        schema = field(declared, "parametersJsonSchema") or declared.get("parameters")
        restated.tools.append(declared | {"parameters": schema})
    if system := listed(as_object(field(request, "systemInstruction")).get("parts")):
        restated.messages.append({"role": "system", "content": _text(system, "\n")})
    if field(request, "cachedContent") or any(key not in _RUN_BY_THE_CLIENT for t in tools for key in t):
        restated.messages.append(_UNSEEN)
    for is_model, run in itertools.groupby(listed(request.get("contents")), _is_models):
        contents = [listed(content.get("parts")) for content in run]
        parts = list(itertools.chain(*contents))  # the SDKs keep each chunk of a stream as a message
        if is_model:
            restated.messages += (_foreign(found) for part in parts if (found := provider_result(part)))
            restated.said(_text(parts, ""), objects([field(part, "functionCall") for part in parts]), "args")
            continue
        responses = objects([field(part, "functionResponse") for part in parts])
        restated.answered([Answer(r.get("id"), r.get("name"), gemini_result(r), r) for r in responses])
        for content in contents:
            restated.messages += _from_user(content)
    return restated


def _is_models(content: Json) -> bool:
    return str(content.get("role")).lower() in ("model", "assistant")


def _from_user(parts: list[Json]) -> Iterable[Json]:
    """Clients put the files that a tool returned beside its result, so text there does not vouch."""
    if text := _text(parts, "\n"):
        beside_result = any(field(part, "functionResponse") for part in parts)
        yield _foreign(text) if beside_result else {"role": "user", "content": text}
    files = objects([field(part, key) for part in parts for key in ("inlineData", "fileData")])
    if not all(str(field(file, "mimeType")).startswith("image/") for file in files):
        yield _UNSEEN


def provider_result(part: Json) -> str:
    """What a tool that Google ran returned, if this part of a reply holds that."""
    result = field(part, "toolResponse") or field(part, "codeExecutionResult")
    return json.dumps(result, ensure_ascii=False) if result else ""


def gemini_result(response: Json) -> Any:
    """A `functionResponse` without the object that clients must put around a plain value."""
    value = response.get("response")
    if isinstance(value, dict) and list(value) in (["output"], ["result"], ["content"]):
        [value] = value.values()
    return _WRAPPER.sub("", value) if isinstance(value, str) else value


def field(holder: Json, name: str) -> Any:
    """Google takes `function_call` for `functionCall`, and so with every name."""
    return holder.get(name) or holder.get(_snake_case(name))


@functools.cache
def _snake_case(name: str) -> str:
    return re.sub("(?=[A-Z])", "_", name).lower()


def listed(value: Any) -> list[Json]:
    """Google takes one object for a list of one."""
    return objects(value if isinstance(value, list) else [value])


def _text(parts: list[Json], between: str) -> str:
    return between.join(p["text"] for p in parts if isinstance(p.get("text"), str) and not p.get("thought"))


def _foreign(text: Any) -> Json:
    return {"role": "user", "content": [{"type": "document", "content": text}]}
