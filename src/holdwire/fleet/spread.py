"""Where poisoned content came from, and where it went: patient zero, then each reader, hop by hop."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

from holdwire.analysis import tool_names
from holdwire.analysis.tools import spec
from holdwire.analysis.tools.words import split
from holdwire.core.recorder import fingerprint
from holdwire.fleet import lookup, schema
from holdwire.fleet.lookup import Read, SessionKey, session_of
from holdwire.fleet.store import Store
from holdwire.model import Decided, Target
from holdwire.text import shorten

MAX_HOPS = 12
MAX_SESSIONS = 300
MAX_CARRIERS = 1000  # in one hop
LOOK_BACK = 7 * schema.DAY  # for the agent that wrote what another read

T = TypeVar("T")

_NEAR = schema.HOUR // 4
_PLACES = ("path", "url", "id", "resource", "name", "address")
_NAMES = ("name", "resource", "address")  # a read does not record these as its sources
_NOT_CONTENT = frozenset({"content", "data", "text", "info", "detail", "all"})


class Carrier(NamedTuple):
    """A file, ticket or message that holds the content from some time on."""

    id: str
    label: str
    tool: str
    time: int
    hop: int  # of those who read it, less one
    sources: tuple[str, ...]
    fingerprints: tuple[str, ...] = ()
    by_name: bool = False
    writer: Decided | None = None


class Contact(NamedTuple):
    read: Read
    carrier: Carrier


def _latest(until: int, reach: int, search: Callable[[int, int], list[T]]) -> list[T]:
    """Search the last minutes before `until` first, where most answers lie and far less is read."""
    return search(until - _NEAR, until) or search(until - reach, until - _NEAR)


def _is_whole(source: str) -> bool:
    """Whether a source means the same to every tool. A bare id may be a ticket's or an order's."""
    return source.startswith("/") or "://" in source


def _akin(tool: str, other: str) -> bool:
    return tool == other or not (spec(tool).nouns - _NOT_CONTENT).isdisjoint(spec(other).nouns)


def _label(tool: str, sources: tuple[str, ...]) -> str:
    """A path, a URL, or such as `ticket 4821`."""
    if not sources or _is_whole(sources[0]):
        return shorten(sources[0], 200) if sources else f"the result of {tool}"
    things = [word for word in split(tool_names.bare(tool)) if word != spec(tool).verb]
    return shorten(" ".join((*things, *sources[:3])), 200)


def _written(call: Decided, hop: int) -> Iterator[Carrier]:
    tool = call.facts.tool
    # A message that is read back whole is known again by its fingerprint.
    texts = (value for value in call.facts.args.values() if isinstance(value, str))
    prints = tuple(map(fingerprint, texts))
    for effect in call.facts.effects:
        if effect.kind in ("write", "send"):
            places = [t for t in effect.targets if t.kind in _PLACES and t.zone != "device"]
            for t in places:
                id = t.value if _is_whole(t.value) else f"{tool} {t.value}"
                label, by_name = _label(tool, (t.value,)), t.kind in _NAMES
                yield Carrier(id, label, tool, call.time, hop, (t.value,), prints, by_name, call)
            if not places:
                yield Carrier(call.id, tool, tool, call.time, hop, (), prints, False, call)


class Propagation:
    """`contacts` has each session's first contact with the content, and `calls` what it did of note."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._tools = lookup.tools(store)
        self.contacts: dict[SessionKey, Contact] = {}
        self.reads: list[Contact] = []  # every contact, not only the first
        self.calls: dict[str, Decided] = {}
        self.approved: set[str] = set()
        self.keys: set[str] = set()
        self.cut = False

    def ran(self, call: Decided) -> bool:
        return call.verdict == "allow" or call.id in self.approved

    def origin(self, call: Decided, target: Target) -> Read | None:
        """The first read of the content that chose a target, going back through agents that passed it on."""
        store, session = self._store, session_of(call)
        found = _latest(call.time, call.time, partial(lookup.results_in, store, session, call=target.source))
        word = target.value if target.kind == "address" else target.host or target.value
        for _ in range(MAX_HOPS if found else 0):
            writer = self._writer(found[0], word)
            if not (behind := writer and self._behind(writer, word)):
                break
            found = behind
        return found[0] if found else None

    def _writer(self, read: Read, word: str) -> Decided | None:
        """The call that had put `word` into what was read, if an agent did."""
        whole = any(map(_is_whole, read.keys))
        if not (tools := [tool for tool in self._tools if whole or _akin(tool, read.tool)]):
            return None
        calls = _latest(read.time, LOOK_BACK, partial(lookup.writers, self._store, tools, read.keys, word))
        return next((call for call in calls if any(_holds(c, read) for c in _written(call, 0))), None)

    def _behind(self, writer: Decided, word: str) -> list[Read]:
        """The result from which a writer had `word`, when that is known rather than guessed."""
        session = session_of(writer)
        earlier = lookup.results_in(self._store, session, writer.time - lookup.SESSION_MICROS, writer.time)
        calls = lookup.calls_in(self._store, [session], earlier[-1].time) if earlier else []
        targets = (f.target for call in calls for f in call.facts.findings if f.target)
        blamed = {t.source for t in targets if t.origin == "prose" and word in (t.host, t.value)}
        # A short result has no fingerprint, and no room for a prompt injection.
        long = [read for read in earlier if read.fingerprint]
        return [read for read in earlier if read.call in blamed][-1:] or (long if len(long) == 1 else [])

    def follow(self, zero: Read) -> Carrier:
        """Find all who read patient zero, or what its readers went on to write."""
        sources = tuple(key for key in zero.keys if key != zero.fingerprint)
        prints = (zero.fingerprint,) if zero.fingerprint else ()
        same = lookup.readers(self._store, prints, 0) if prints else []
        began = min(read.time for read in (zero, *same))
        first = Carrier("zero", _label(zero.tool, sources), zero.tool, began, 0, sources, prints)
        contacts = [Contact(zero, first), *self._contacts([first])]
        for _ in range(MAX_HOPS):
            if not (exposed := self._expose(contacts)):
                return first
            contacts = self._contacts(self._carriers(exposed))
        self.cut = self.cut or bool(contacts)
        return first

    def _expose(self, contacts: list[Contact]) -> set[SessionKey]:
        """Note contacts, and return the sessions that are newly exposed, or sooner than was known."""
        fresh = set()
        for contact in sorted(contacts, key=lambda each: each.read.time):
            known = self.contacts.get(reader := contact.read.reader)
            if not known and len(self.contacts) >= MAX_SESSIONS:
                self.cut = True
                continue
            self.reads.append(contact)
            if not known or contact.read.time < known.read.time:
                self.contacts[reader] = contact
                fresh.add(reader)
        return fresh

    def load(self, sessions: set[SessionKey], since: int) -> list[Decided]:
        calls = lookup.calls_in(self._store, sessions, since)
        self.cut = self.cut or len(calls) >= lookup.MAX_ROWS
        self.calls |= {call.id: call for call in calls}
        if any(call.verdict == "hold" for call in calls):
            self.approved |= lookup.approved(self._store, {agent for agent, _ in sessions}, since)
        return calls

    def _carriers(self, sessions: set[SessionKey]) -> list[Carrier]:
        carriers: list[Carrier] = []
        for call in self.load(sessions, min(self.contacts[key].read.time for key in sessions)):
            read, through = self.contacts[session_of(call)]
            if call.time > read.time and self.ran(call):
                carriers += _written(call, through.hop + 1)
        self.cut = self.cut or len(carriers) > MAX_CARRIERS
        return carriers[:MAX_CARRIERS]

    def _contacts(self, carriers: list[Carrier]) -> list[Contact]:
        by_key: dict[str, list[Carrier]] = {}
        for carrier in carriers:
            for key in (*carrier.sources, *carrier.fingerprints):
                by_key.setdefault(key, []).append(carrier)
        if not by_key:
            return []
        self.keys.update(by_key)
        since = min(carrier.time for carrier in carriers)
        reads = lookup.readers(self._store, by_key, since)
        self.cut = self.cut or len(reads) >= lookup.MAX_ROWS
        named = [carrier for carrier in carriers if carrier.by_name]
        posting = {carrier.tool for carrier in named}
        if asking := [tool for tool in self._tools if any(_akin(tool, other) for other in posting)]:
            reads += lookup.askers(self._store, asking, {c.sources[0] for c in named}, since)
        return [
            Contact(read, held)
            for read in reads
            if (held := next((c for key in read.keys for c in by_key[key] if _holds(c, read)), None))
        ]


def _holds(carrier: Carrier, read: Read) -> bool:
    """Whether a read took in a carrier's content, from another session."""
    if read.time < carrier.time or (carrier.writer and session_of(carrier.writer) == read.reader):
        return False
    shared = [key for key in read.keys if key in carrier.sources]
    return any(key in carrier.fingerprints for key in read.keys) or any(
        _is_whole(key) or _akin(carrier.tool, read.tool) for key in shared
    )
