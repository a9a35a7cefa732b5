"""The marks that replies leave in later requests, such as a call's id, and the session that made each."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from holdwire.clients.messages import Json, ToolCall
from holdwire.core.guard import Guard
from holdwire.errors import HoldwireError
from holdwire.runtime.recent import Recent

log = logging.getLogger("holdwire")

KEPT_DAYS = 30
IN_MEMORY = 30_000
TWINS = 1024  # replies with the same mark
SAVE_SECONDS = 0.5
DISTINCT_ID = 16  # a shorter id may be a counter, such as `call_0`
DISTINCT_TEXT = 48


class SentReply(Struct, omit_defaults=True):
    """One reply. Only the first three fields are stored."""

    session: str
    time: int
    owed: list[Json] = []  # input that the provider expects from a request which links to this reply
    tip: tuple[int, int] | None = None  # the request that it answered, if that held the whole history
    called: bool = False  # it had a call that was let through
    claimed: bool = False  # a later request has gone on from it


class Marks:
    """Marks are keyed digests, so the store holds nothing of what was said."""

    def __init__(self, guard: Guard) -> None:
        self._key = guard.key
        self._database = guard.control.database
        self._table = guard.control.table("proxy.marks", SentReply)
        self._recent: Recent[str, list[SentReply]] = Recent(IN_MEMORY)
        self._unsaved: dict[str, SentReply] = {}
        self._saver: asyncio.Task[None] | None = None
        self._prune_at = 0.0

    def of(self, agent: str, *parts: object) -> str:
        encoded = msgspec.json.encode((agent, parts), order="sorted")
        return hashlib.blake2b(encoded, key=self._key, digest_size=16).hexdigest()

    def of_call(self, agent: str, call: ToolCall) -> str:
        # Clients tidy the arguments that they send back, so an id that can stand alone does.
        return self.of(agent, "call", call.id, call.tool, call.args if len(call.id) < DISTINCT_ID else None)

    def of_text(self, agent: str, text: str, asked: str) -> str:
        """Anybody's model says "Done.", so a short text counts only along with the prompt before it."""
        text = text.strip()
        return self.of(agent, "text", text, asked if len(text) < DISTINCT_TEXT else "")

    def find(self, mark: str) -> list[SentReply]:
        """Oldest first."""
        if found := self._recent.get(mark):
            return found
        stored = self._table.get(mark)
        return [stored] if stored else []

    def first(self, marks: Iterable[str]) -> list[SentReply]:
        return next(filter(None, map(self.find, marks)), [])

    def put(self, mark: str, reply: SentReply) -> None:
        twins = self._recent[mark] = self._recent.get(mark, [])
        twins.append(reply)
        del twins[:-TWINS]
        self._unsaved[mark] = SentReply(reply.session, reply.time, reply.owed)
        if self._saver is None or self._saver.done():
            self._saver = asyncio.create_task(self._save_soon())

    async def _save_soon(self) -> None:
        """In batches and on a thread, so that no reply waits for the disk."""
        while self._unsaved:
            await asyncio.sleep(SAVE_SECONDS)
            await self.save()

    async def save(self) -> None:
        batch, self._unsaved = self._unsaved, {}
        try:
            await asyncio.to_thread(self._write, batch)
        except HoldwireError as error:
            log.error("conversations will not be recognised after a restart: %s", error.message)

    def _write(self, batch: dict[str, SentReply]) -> None:
        with self._database.transaction():
            for mark, reply in batch.items():
                self._table.put(mark, reply)
            if (now := time.time()) > self._prune_at:
                self._prune_at = now + 86_400
                for mark, reply in self._table.all().items():
                    if reply.time < now - KEPT_DAYS * 86_400:
                        self._table.delete(mark)
