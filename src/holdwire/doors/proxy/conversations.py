"""Tells conversations apart, although requests carry no id.

How a history begins proves little: many begin alike, and clients edit and trim them. What ties a request to a
session is the latest thing in it that the model wrote, because that may carry all that the model had read.
"""

import os
import time
from collections import OrderedDict
from collections.abc import Iterable

from holdwire.clients.messages import Json, Prompt, Said, ToolCall
from holdwire.core.guard import Guard
from holdwire.doors.proxy.conversation import Conversation, reaches
from holdwire.doors.proxy.history import History
from holdwire.doors.proxy.marks import DISTINCT_TEXT, Marks, SentReply
from holdwire.flow.quotes import Quotes, attribute, tasks

IN_MEMORY = 4096
_ONE_TURN = 32  # the most messages that a turn is expected to add
_COMPARED = 16  # of the replies that share a mark


class Conversations:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self.marks = Marks(guard)
        self._quotes = Quotes()
        self._known: OrderedDict[tuple[str, str], Conversation] = OrderedDict()
        self._by_tip: dict[tuple[str, tuple[int, int]], dict[str, Conversation]] = {}

    def enter(self, agent: str, history: History, cwd: str | None, named: str, client: str) -> Conversation:
        """The conversation that a request belongs to, with its session brought up to date.

        `named` is a session that the caller chose. `client` is the client's own id for its session, which
        its subagents and side requests share.
        """
        found = self._get(agent, named) if named else self._recognise(agent, history, client)
        conversation = found or self._get(agent, os.urandom(8).hex(), whole=True)
        session = self._guard.session(conversation.name, cwd, conversation.id)
        self._leave_tip(conversation)
        conversation.learn(session, history, lambda prompt: self._vet(conversation, prompt))
        if conversation.tip:
            self._by_tip.setdefault((agent, conversation.tip), {})[conversation.id] = conversation
        return conversation

    def owed(self, agent: str, link: str) -> list[Json]:
        """The answers to stopped calls that a request with this link must bring to the provider."""
        replies = self.marks.find(self.marks.of(agent, "link", link)) if link else []
        return replies[-1].owed if replies else []

    def reply(self, conversation: Conversation) -> SentReply:
        """For the reply to the request that has just entered."""
        return SentReply(
            conversation.id, int(time.time()), tip=conversation.tip if conversation.whole else None
        )

    def is_sanitised(self, agent: str, call_id: str) -> bool:
        """For the result of a call that only the provider keeps."""
        return bool(self.marks.find(self.marks.of(agent, "sanitise", call_id)))

    def called(self, conversation: Conversation, reply: SentReply, call: ToolCall, sanitised: bool) -> None:
        reply.called = True
        if sanitised:
            self.marks.put(self.marks.of(conversation.agent, "sanitise", call.id), reply)
        self.marks.put(self.marks.of_call(conversation.agent, call), reply)
        self._note_passages(conversation, tasks(call.args))

    def replied(
        self,
        conversation: Conversation,
        reply: SentReply,
        texts: list[str],
        links: Iterable[str],
        client: str,
    ) -> None:
        agent, marks = conversation.agent, self.marks
        for text in texts:
            marks.put(marks.of_text(agent, text, conversation.asked), reply)
        for link in filter(None, links):
            marks.put(marks.of(agent, "link", link), reply)
        if client and conversation.tainted:
            marks.put(marks.of(agent, "client", client), reply)
        self._note_passages(conversation, texts)

    def _note_passages(self, conversation: Conversation, passages: list[str]) -> None:
        for passage in passages if conversation.tainted else ():
            if hash(Prompt(passage, "user")) not in conversation.told:  # the user's words stay the user's
                self._quotes.add(conversation.agent, conversation.id, passage)

    def _recognise(self, agent: str, history: History, client: str) -> Conversation | None:
        """None for a new conversation."""
        if history.link:
            replies = self.marks.find(self.marks.of(agent, "link", history.link))
            return self._get(agent, replies[-1].session) if replies else None
        # Conversations whose latest request this one repeats, and those whose latest request it extends.
        same = self._at(agent, history, len(history)).values()
        repeated = next((each for each in reversed(same) if each.repeatable), None)
        known = next((n for n in range(len(history) - 1, 0, -1) if self._at(agent, history, n)), 0)
        waiting = self._at(agent, history, known) if known else {}
        if repeated and len(history) - known > _ONE_TURN:
            return repeated
        oldest = next(iter(waiting.values()), None)
        replies = self._latest_reply(agent, history, known, oldest.asked if oldest else "")
        for reply in replies:
            if reply.session in waiting and not reply.claimed:
                reply.claimed = True
                return self._get(agent, reply.session)
        if repeated:
            return repeated
        if replies:
            return self._follow(agent, history, replies)
        return self._get(agent, oldest.id) if oldest else self._parent(agent, history, client)

    def _at(self, agent: str, history: History, length: int) -> dict[str, Conversation]:
        return self._by_tip.get((agent, (length, history.prefixes[length])), {})

    def _latest_reply(self, agent: str, history: History, start: int, asked: str) -> list[SentReply]:
        """The replies that left the latest known mark in the messages from `start` on."""
        texts: list[str] = []  # short ones wait for the prompt before them
        for index in reversed(range(start, len(history))):
            for item in reversed(history.items(index)):
                marks = []
                if isinstance(item, ToolCall):
                    marks = [self.marks.of_call(agent, item)]
                elif isinstance(item, Said) and len(item.text.strip()) < DISTINCT_TEXT:
                    texts.append(item.text)
                elif isinstance(item, Said):
                    marks = [self.marks.of_text(agent, item.text, "")]
                elif isinstance(item, Prompt) and item.role == "user":
                    marks, texts = [self.marks.of_text(agent, text, item.text) for text in texts], []
                if replies := self.marks.first(marks):
                    return replies
        return self.marks.first(self.marks.of_text(agent, text, asked) for text in texts)

    def _follow(self, agent: str, history: History, replies: list[SentReply]) -> Conversation | None:
        """Go on from a reply although the history was changed, or its conversation has moved on."""
        for reply in replies:
            # A call has one result, so another is an edit. After plain text a user can branch off.
            may_part = not reply.claimed or (not reply.called and len(replies) == 1)
            if may_part and reply.tip and reaches(history, reply.tip):
                reply.claimed = True
                moved = self._get(agent, reply.session)
                # Two conversations only began alike: this one brings all that its model has read.
                parts = moved.whole and moved.tip != reply.tip
                return None if parts and not self._guard.containment().kills(agent, moved.id) else moved

        def shared(reply: SentReply) -> int:
            conversation = self._known.get((agent, reply.session))
            return len(conversation.seen.intersection(history.hashes)) if conversation else 0

        reply = max(reversed(replies[-_COMPARED:]), key=shared) if replies[1:] else replies[0]
        reply.claimed = True
        return self._get(agent, reply.session)

    def _parent(self, agent: str, history: History, client: str) -> Conversation | None:
        """The conversation that wrote this one's task or summary."""
        prompts = [item for n in range(len(history)) for item in history.items(n) if isinstance(item, Prompt)]
        for prompt in prompts:
            if quote := self._quotes.find(agent, prompt.text):
                return self._get(agent, quote.session)
        if client and any(prompt.role == "untrusted" for prompt in prompts):
            replies = self.marks.find(self.marks.of(agent, "client", client))
            return self._get(agent, replies[-1].session) if replies else None
        return None

    def _vet(self, conversation: Conversation, prompt: Prompt) -> list[Prompt]:
        """The prompt, or its parts if it quotes a model."""
        agent, text = conversation.agent, prompt.text
        if prompt.role == "untrusted" or hash(prompt) in conversation.told:
            return [prompt]
        mark = self.marks.of(agent, "quoted", conversation.id, text)
        quote = self._quotes.find(agent, text)
        if quote:
            self.marks.put(mark, self.reply(conversation))  # for after a restart, when quotes are forgotten
        elif conversation.whole or not self.marks.find(mark):
            return [prompt]
        return [Prompt(*part) for part in attribute(text, prompt.role, quote)]

    def _get(self, agent: str, id: str, *, whole: bool = False) -> Conversation:
        key = agent, id
        if key not in self._known:
            self._known[key] = Conversation(agent, id, whole=whole)
            if len(self._known) > IN_MEMORY:
                self._leave_tip(self._known.popitem(last=False)[1])
        self._known.move_to_end(key)
        return self._known[key]

    def _leave_tip(self, conversation: Conversation) -> None:
        if conversation.tip and (key := (conversation.agent, conversation.tip)) in self._by_tip:
            self._by_tip[key].pop(conversation.id, None)
            if not self._by_tip[key]:
                del self._by_tip[key]
