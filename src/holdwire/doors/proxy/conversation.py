"""One conversation: its session, and which parts of its history the session has been told."""

from collections import Counter
from collections.abc import Callable, Iterable

from holdwire.clients.messages import UNSEEN, Item, Prompt, ToolCall, ToolResult
from holdwire.core.session import Session
from holdwire.doors.proxy.history import History
from holdwire.doors.proxy.rewrite.base import encode

_UNKNOWN = ToolCall("", "")


class Conversation:
    def __init__(self, agent: str, id: str, *, whole: bool) -> None:
        self.agent = agent
        self.id = id  # the session's
        # Nothing says that unnamed conversations are one agent's, so a quarantine must not spread among them.
        self.name = agent or f"proxy:{id}"
        self.whole = whole  # its latest request holds all that its session has read
        self.tip: tuple[int, int] | None = None  # that request: its length and its fingerprint
        self.asked = ""  # the latest prompt of the user's
        self.tainted = not whole  # the model has read something that neither user nor system wrote
        self.repeatable = False  # the same request again is a retry, not another conversation's opening
        self.seen: set[int] = set()  # messages, as they were written
        self.told: set[int] = set()  # prompts and results, however they were wrapped
        self._calls: dict[str, tuple[ToolCall, str]] = {}  # that await results, with their decisions' ids

    def learn(self, session: Session, history: History, vet: Callable[[Prompt], Iterable[Prompt]]) -> None:
        """Tell the session what is new in a request. `vet` says who really wrote a prompt."""
        if history.link and self.tip is None and self.whole:
            self.tell(session, [UNSEEN])
        self.whole &= not history.link and (self.tip is None or reaches(history, self.tip))
        for index, fingerprint in enumerate(history.hashes):
            if fingerprint not in self.seen:
                items = history.items(index)
                self.expect([(item, "") for item in items if isinstance(item, ToolCall)])
                for item in items:
                    self.repeatable |= not isinstance(item, Prompt)
                    if isinstance(item, Prompt) and item.role == "user":
                        self.asked = item.text
                    self.tell(session, vet(item) if isinstance(item, Prompt) else [item])
                self.seen.add(fingerprint)
        self.tip = len(history), history.prefixes[-1]

    def expect(self, calls: list[tuple[ToolCall, str]]) -> None:
        """Note the calls of one message, each with the id of its decision if it had one here."""
        uses = Counter(call.id for call, _ in calls)
        for call, decision in calls:
            if uses[call.id] > 1:  # a result must not pass for that of another, more trusted, tool
                self._calls[call.id] = _UNKNOWN, ""
            elif decision or self._calls.get(call.id, (_UNKNOWN,))[0] != call:
                self._calls[call.id] = call, decision

    def tell(self, session: Session, items: Iterable[Item]) -> None:
        for item in items:
            if isinstance(item, Prompt) and (key := hash(item)) not in self.told:
                session.prompt(item.text, item.role)
                self.tainted |= item.role == "untrusted"
                self.told.add(key)
            elif isinstance(item, ToolResult):
                call, decision = self._calls.pop(item.id, (_UNKNOWN, ""))
                if (key := hash(encode(item))) not in self.told or decision:
                    session.observe(decision or item.id, item.value, tool=call.tool, args=call.args)
                    self.tainted = True
                    self.told.add(key)


def reaches(history: History, tip: tuple[int, int]) -> bool:
    """Whether a history begins with the request that `tip` stands for."""
    length, fingerprint = tip
    return length <= len(history) and history.prefixes[length] == fingerprint
