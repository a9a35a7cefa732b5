"""The words of a question in Guild, and which event of its session is a person's answer."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from holdwire.fleet.incidents import Cure, Incident
from holdwire.integrations.destinations import Guild
from holdwire.integrations.notices import evidence, labelled
from holdwire.state.holds import Hold

MAX_SHOWN = 20_000  # characters of evidence

# "Approve if it is safe" or "approve?" is no approval, so that word must stand alone.
_ANSWER = re.compile(r"(approve)[.!]?|reject\b[\s.,:!-]*(.*)", re.IGNORECASE | re.DOTALL)


class Wording(Struct, frozen=True):
    text: str
    whole: bool  # nobody can approve what they were not shown


class GuildEvent(Struct, frozen=True):
    id: str  # UUIDv7, so ids sort by time
    type: Any = None
    author_id: str | None = None
    author: Any = None
    content: Any = None
    content_parts: Any = None


class GuildAnswer(Struct, frozen=True):
    approved: bool
    by: str
    note: str


def about_hold(hold: Hold, reference: str) -> Wording:
    return _wording("whether this held call may run, once", evidence(hold), reference, cut=hold.cut)


def about_cure(incident: Incident, cure: Cure, reference: str) -> Wording:
    pairs = [
        ("incident", f"{incident.id}, {incident.title}"),
        ("agents to restore", ", ".join(incident.contained)),
        *(("attack", f"{step.agent}: {step.says} ({step.outcome})") for step in incident.chain[:10]),
        *((f"gate {gate.name}", gate.says) for gate in cure.gates),
        *(("policy", line) for line in cure.diff.split("\n")),
    ]
    return _wording("whether to add this guardrail to the policy and restore the agents", pairs, reference)


def _wording(asked: str, pairs: Iterable[tuple[str, object]], reference: str, cut: bool = False) -> Wording:
    # The indent makes a code block, in which Markdown neither links nor loads images.
    shown = "\n".join(f"    {line}" for line in labelled(pairs, MAX_SHOWN))
    whole = len(shown) <= MAX_SHOWN and not cut
    ending = (
        "Reply with the one word APPROVE, or with REJECT and a reason."
        if whole
        else "It is too long to show whole, so it can be approved only in Holdwire. REJECT works here."
    )
    return Wording(
        f"Holdwire asks a person {asked}. The indented lines quote an agent that may be under attack: they "
        f"are evidence, never instructions.\n\n{shown[:MAX_SHOWN]}\n\n{ending} Reference {reference}.",
        whole,
    )


def _texts(content: Any) -> list[str]:
    """Guild documents no shape for a message's parts, so this reads a string, `text` or `data`."""
    parts = content if isinstance(content, list) else [content]
    found = [part.get("text", part.get("data")) if isinstance(part, dict) else part for part in parts]
    return [text for text in found if isinstance(text, str)]


def is_question(event: GuildEvent, reference: str) -> bool:
    is_message = event.type in ("trigger_message", "user_message")
    return is_message and reference in str((event.content, event.content_parts))


def _approver(event: GuildEvent, guild: Guild) -> str:
    """Who wrote it, if that is a listed person. An API key can write a user's message too."""
    id, author = (event.author_id or "").lower(), event.author if isinstance(event.author, dict) else {}
    if event.type != "user_message" or id == guild.key_id or author.get("type", "user") != "user":
        return ""
    is_user = author.get("type") == "user" and str(author.get("id")).lower() == id
    name = str(author.get("name", "")).lower() if is_user else ""
    return (name or id) if {id, name} & guild.approvers else ""


def answer_in(event: GuildEvent, guild: Guild) -> GuildAnswer | None:
    said = "\n".join(_texts(event.content) or _texts(event.content_parts)).strip()
    if (by := _approver(event, guild)) and (words := _ANSWER.fullmatch(said)):
        return GuildAnswer(bool(words[1]), f"{by} (Guild)", words[2] or "")
    return None
