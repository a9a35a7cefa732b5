"""What a model is shown about one call: redacted, and bounded whatever the session has read."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from holdwire import plain
from holdwire.analysis.tools import leaves
from holdwire.analysis.tools.roles import SECRET_ROLES
from holdwire.core import rulings
from holdwire.flow.memory import Memory
from holdwire.model import Analysis, Decision
from holdwire.review.questions import SHOWN_BYTES, Case, bounded
from holdwire.text import shorten

_CALL_BYTES = 32_000  # of a marked call's arguments
_RESULT = 5000  # characters of one earlier result
_HISTORY = 40_000  # and of all of them
_STEPS = 40
_VALUES = 24  # that are looked for in the text that was left out
_PASSAGES = 12
_AROUND = 500


def of_hold(memory: Memory, analysis: Analysis, held: Decision) -> Case:
    """The call and the rule that holds it. The memory must be held, here and below."""
    whole = len(analysis.encoded) <= SHOWN_BYTES
    facts = rulings.abridged(analysis.facts, memory.secrets.redact)
    parts = {
        "user_request": memory.provenance.request or None,
        "agent": facts.agent,
        "tool": facts.tool,
        "arguments": analysis.call.args if whole else facts.args,
        "held_by_rule": {"id": held.rule, "reason": held.reason, "evidence": held.evidence},
        "effects": facts.effects,
        "findings": [finding.kind for finding in facts.findings],
        "session_has_read": facts.labels,
    }
    shown = {name: bounded(part) for name, part in _scrubbed(memory, parts).items()}
    return Case(shown, whole, shown["arguments"] == analysis.call.args)


def of_marked(memory: Memory, analysis: Analysis) -> Case:
    """The call with the session that led to it."""
    redact, whole = memory.secrets.redact, len(analysis.encoded) <= _CALL_BYTES
    facts, definition = rulings.abridged(analysis.facts, redact), analysis.definition
    pages = [page for page in memory.provenance.pages() if page.kind != "own"]
    steps: list[dict[str, str]] = []
    room = _HISTORY
    for page in pages[: -_STEPS - 1 : -1]:
        # Only the start of a request: its end may have been cut in the middle of a secret.
        request, result = shorten(redact(page.request), 600), plain.clip(page.text, redact, _RESULT)
        if (room := room - len(request) - len(result)) < 0:
            break
        steps.insert(0, {"tool": page.tool, "argument_values": request, "result": result})
    left_out = len(pages) - len(steps)
    unshown = [page for at, page in enumerate(pages) if at < left_out or len(page.text) > _RESULT]
    values = [target.value for effect in facts.effects for target in effect.targets]
    values += [value for _, role, value in leaves(analysis) if role not in SECRET_ROLES]
    values = [value for value in dict.fromkeys(values) if 3 < len(value) < 200][:_VALUES]
    passages = (
        {"tool": page.tool, "text": text}
        for page in reversed(unshown)
        if any(value in page.text for value in values)
        for text in islice(_around(values, redact(page.text)), _PASSAGES // 3)
    )
    prompts = {"system": memory.provenance.instructions, "user": memory.provenance.request}
    if context := memory.recall.context:
        prompts["context"] = memory.scrub_record(msgspec.json.encode(context)).decode()
    parts = {
        "prompts": prompts,
        "steps": steps,
        "steps_left_out": left_out,
        "passages": list(islice(passages, _PASSAGES)),
        "notes": list(dict.fromkeys(f.detail for f in facts.findings if f.detail))[:_PASSAGES],
        "tool": facts.tool,
        "description": plain.clip(definition.description, redact, 1000) if definition else "",
        "effect": analysis.spec.effect,
        "stake": analysis.spec.stake,
        "origins": [[t.value, t.origin] for e in facts.effects for t in e.targets if t.origin][:_VALUES],
        "arguments": analysis.call.args if whole else facts.args,
    }
    shown = _scrubbed(memory, parts)
    return Case(shown, whole, shown["arguments"] == analysis.call.args)


def _around(values: list[str], text: str) -> Iterator[str]:
    end = 0
    for found in re.finditer("|".join(map(re.escape, values)), text):
        if found.end() > end:
            start, end = max(end, found.start() - _AROUND), found.end() + _AROUND
            yield text[start:end]


def _scrubbed(memory: Memory, parts: dict[str, Any]) -> dict[str, Any]:
    """As a record, so that a password among the arguments is also hidden wherever it is repeated."""
    record = msgspec.json.encode({"args": parts["arguments"], "case": parts})
    case = msgspec.json.decode(memory.scrub_record(record))["case"]
    return msgspec.json.decode(memory.secrets.scrub(msgspec.json.encode(case)), type=dict[str, Any])
