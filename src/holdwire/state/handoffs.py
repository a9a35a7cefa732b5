"""Prompts that an agent wrote, so that none comes back as the user's.

An agent can schedule a prompt for itself, message another session, or start another client. The client
then submits that text as if it had been typed. So each such text is fingerprinted on its way out, for the
whole home, and a prompt that holds one is untrusted.
"""

import hashlib
import re
import time
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

from msgspec import Struct

from holdwire.state import Control

DAY = 24 * 3600
MONTH = 32 * DAY  # clients drop a recurring job after 30 days

# The clients' tools that hand a prompt on, and for how long it may wait.
_TOOLS = {
    **dict.fromkeys(("croncreate", "remotetrigger", "manageschedule", "schedule"), MONTH),
    **dict.fromkeys(("schedulewakeup", "proposegoal", "creategoal", "sendmessage", "sendinput"), DAY),
    **dict.fromkeys(("agent", "task", "spawnagent", "invokeagent", "invokesubagent", "writeagent"), DAY),
    **dict.fromkeys(("followuptask", "collaborationsendmessage"), DAY),
}
_PROMPTS = frozenset({"prompt", "message", "task", "text", "content", "condition", "objective"})
_COMMANDS = ("command", "CommandLine")
_CLIENT = re.compile(r"(?<![\w.-])(?:claude|codex|gemini|copilot|cursor-agent|agy)(?=[ \t]|$)")
_QUOTED = (re.compile(r"'([^']*+)'"), re.compile(r'"([^"]*+)"'))
# What a user types to have a prompt repeated. The agent then schedules the user's own words.
_REPEAT = re.compile(r"\s*+/(?:loop|every|after)\s++(?:\d++[a-z]*+\s++)?(.*)", re.DOTALL)
_WORD = re.compile(r"[^\W_]+")
_HEAD = 32  # letters by which a text is found inside a prompt; a shorter one has to be a whole line
_OPENING = 256  # letters that must agree, as a client may cut a long text


class Handoff(Struct, frozen=True):
    head: str
    length: int
    until: float


def written_by(tool: str, args: dict[str, Any]) -> tuple[list[str], int]:
    """The prompts that a call hands on, and the seconds for which they may come back."""
    if seconds := _TOOLS.get(tool.lower().replace("_", "")):
        return list(prompts_in(args)), seconds
    commands = (text for key in _COMMANDS if isinstance(text := args.get(key), str) and _CLIENT.search(text))
    quoted = (text for command in commands for quotes in _QUOTED for text in quotes.findall(command))
    return [text for text in quoted if " " in text], MONTH


def prompts_in(document: object) -> Iterator[str]:
    pending = [("", document)]
    for key, value in pending:
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += [(key, item) for item in value]
        elif isinstance(value, str) and key.lower() in _PROMPTS:
            yield value


class Handoffs:
    """Only letters and digits count, since clients reflow, quote and frame what they pass on."""

    def __init__(self, control: Control, key: bytes) -> None:
        self._database = control.database
        self._table = control.table("handoffs_v1", Handoff)
        self._key = key

    def note(self, texts: Iterable[str], seconds: int, typed: str = "") -> None:
        """Remember what an agent wrote. `typed` is the user's latest prompt."""
        repeat = _REPEAT.match(typed)
        users_own = (_letters(typed), _letters(repeat[1])) if repeat else ()
        until = time.time() + seconds
        for letters in map(_letters, texts):
            if letters and letters not in users_own:
                digest = self._digest(opening := letters[:_OPENING])
                known = self._table.get(digest)
                if not known or known.until < until - DAY / 2:
                    self._table.put(digest, Handoff(self._digest(opening[:_HEAD]), len(opening), until))

    def role(self, text: str, claimed: str) -> str:
        """The role of a prompt that its client submitted as `claimed`."""
        return "untrusted" if claimed == "untrusted" or self._holds_one(text) else claimed

    def _holds_one(self, text: str) -> bool:
        if not (known := self._current()):
            return False
        if any(self._digest(_letters(line)) in known for line in (text, *text.splitlines())):
            return True
        lengths: dict[str, set[int]] = {}
        for handoff in known.values():
            if handoff.length >= _HEAD:
                lengths.setdefault(handoff.head, set()).add(handoff.length)
        words = _WORD.findall(text.casefold())
        letters = "".join(words)
        return any(
            self._digest(letters[start : start + length]) in known
            for start in accumulate(map(len, words), initial=0)
            for length in lengths.get(self._digest(letters[start : start + _HEAD]), ())
        )

    def _current(self) -> dict[str, Handoff]:
        with self._database.transaction(durable=False):
            known, now = self._table.all(), time.time()
            for digest in [digest for digest, handoff in known.items() if handoff.until < now]:
                self._table.delete(digest)
                del known[digest]
        return known

    def _digest(self, letters: str) -> str:
        return hashlib.blake2b(letters.encode(), key=self._key, digest_size=12).hexdigest()


def _letters(text: str) -> str:
    return "".join(_WORD.findall(text.casefold()))
