"""Recognises a model's own words when they come back as a prompt: a subagent's task, or a summary."""

from typing import Any, Literal

from msgspec import Struct

from holdwire.runtime.recent import Recent

KEPT = 50_000
ENDING = 40  # characters by which a passage is looked up. A shorter one counts only as a whole prompt.
SHORTEST = 16
_TASKS = ("prompt", "task", "message", "instructions", "instruction", "input", "description", "request")

Role = Literal["user", "system", "untrusted"]


class Quote(Struct, frozen=True):
    session: str
    start: int
    end: int


def tasks(args: dict[str, Any]) -> list[str]:
    """The arguments that a client might hand to another model as its prompt."""
    return [text for key in _TASKS if isinstance(text := args.get(key), str)]


def attribute(text: str, role: Role, quote: Quote | None) -> list[tuple[str, Role]]:
    """The parts of a prompt that quotes a model, with their true roles. `quote` says where, if that is known.

    What a client pasted beside the quote is untrusted too, except for the rest of a system prompt.
    """
    if quote and role == "system":
        return [(text[: quote.start] + text[quote.end :], role), (text[quote.start : quote.end], "untrusted")]
    return [(text, "untrusted")]


class Quotes:
    def __init__(self) -> None:
        self._by_ending: Recent[int, tuple[str, int, int]] = Recent(KEPT)

    def add(self, agent: str, session: str, passage: str) -> None:
        if len(passage := passage.strip()) >= SHORTEST:
            self._by_ending[hash((agent, passage[-ENDING:]))] = session, len(passage), hash(passage)

    def find(self, agent: str, text: str) -> Quote | None:
        """A passage that the text holds whole, ending where one of its lines ends."""
        at = 0
        for line in text.split("\n") if self._by_ending else ():
            end = at + len(line.rstrip())
            at += len(line) + 1
            if known := self._by_ending.get(hash((agent, text[max(end - ENDING, 0) : end]))):
                session, length, fingerprint = known
                if length <= end and hash(text[end - length : end]) == fingerprint:
                    return Quote(session, end - length, end)
        return None
