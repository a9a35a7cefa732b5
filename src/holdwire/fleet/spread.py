"""Where an injection went: each session that read its words, and each copy that those wrote."""

from typing import NamedTuple

from holdwire.fleet import evidence, fates, lookup
from holdwire.fleet.evidence import PLACES, Address, has_run, is_whole, read_label, source_id, written_to
from holdwire.fleet.incidents import Certainty
from holdwire.fleet.lookup import Read, SessionKey, session_of
from holdwire.fleet.origin import MAX_HOPS, Origin
from holdwire.fleet.store import Store
from holdwire.model import Decided

MAX_SESSIONS = 300


class Carrier(NamedTuple):
    """Patient zero, or what an exposed session wrote: a file, a ticket, a message or a task."""

    id: str
    label: str
    time: int
    keys: frozenset[str]  # whoever reads a text with one of these is exposed
    places: frozenset[str]
    is_marked: bool  # so a read without its marks has not taken it in
    writer: Decided | None = None
    certainty: Certainty = "sure"  # that the writer had it from the injection


class Contact(NamedTuple):
    read: Read
    carrier: Carrier
    certainty: Certainty  # that it was this carrier that was read


class Propagation:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._carriers: dict[str, Carrier] = {}
        self._reads: dict[tuple[str, int], Read] = {}  # that held the injection
        self._searched: set[str] = set()
        self.addresses: set[Address] = set()
        self.began: dict[SessionKey, int] = {}  # when each exposed session was first known to be
        self.unexplained: dict[SessionKey, int] = {}  # when they used the address, from no known source
        self.calls: dict[str, Decided] = {}
        self.fates: dict[str, str] = {}
        self.cut = False

    @property
    def carriers(self) -> list[Carrier]:
        return sorted(self._carriers.values(), key=lambda carrier: carrier.time)

    @property
    def keys(self) -> set[str]:
        """What a later read must have for the outbreak to grow."""
        return self._searched | self._unmarked_places() | {address.key for address in self.addresses}

    def has_read(self, call: str) -> bool:
        return any(read == call for read, _ in self._reads)

    def follow(self, address: Address, origin: Origin) -> None:
        """Find all who read the texts on the way back, or what those readers went on to write."""
        self.addresses.add(address)
        for call in origin.unexplained:
            if "untrusted" in call.facts.labels and "" not in address.sources(call):  # or its user chose it
                self.unexplained.setdefault(session_of(call), call.time)
        reads = [read for _, read in origin.hops]
        if zero := origin.zero:
            keys, marked = address.keys_read(zero), bool(address.marks_in(zero.marks))
            places = frozenset(zero.sources)
            self._carriers[zero.call] = Carrier(zero.call, read_label(zero), 0, keys, places, marked)
            reads.append(zero)
        for writer, read in origin.hops:
            carrier = _written(address, writer, "sure")
            if carrier.keys.isdisjoint(keys := address.keys_read(read)):  # it comes back in another form
                carrier = carrier._replace(keys=carrier.keys | keys)
            self._carriers[writer.id] = carrier
        for _ in range(MAX_HOPS + 1):
            fresh = {key for carrier in self._carriers.values() for key in carrier.keys} - self._searched
            if not (fresh or reads):
                return
            self._searched |= fresh
            self._expose([*reads, *self._readers(fresh)])
            self._add_copies(address)
            reads = []
        self.cut = True

    def _readers(self, keys: set[str]) -> list[Read]:
        reads = lookup.readers(self._store, keys) if keys else []
        self.cut = self.cut or len(reads) >= lookup.MAX_ROWS
        return reads

    def _expose(self, reads: list[Read]) -> None:
        sooner = {}
        for read in reads:
            if read.reader not in self.began and len(self.began) >= MAX_SESSIONS:
                self.cut = True
                continue
            self._reads[read.call, read.time] = read
            if read.time < self.began.get(read.reader, read.time + 1):
                self.began[read.reader] = sooner[read.reader] = read.time
        if sooner:
            self.load(set(sooner), min(sooner.values()))

    def load(self, sessions: set[SessionKey], since: int) -> None:
        calls = lookup.calls_in(self._store, sessions, since)
        self.cut = self.cut or len(calls) >= lookup.MAX_ROWS
        self.calls |= {call.id: call for call in calls}
        replies = fates.replies(self._store, calls)
        self.fates |= {call.id: replies.fate(call) for call in calls}

    def _add_copies(self, address: Address) -> None:
        """A call that had the address from elsewhere is no copy, whatever its session has read."""
        poisoned = {(read.reader, source_id(read)) for read in self._reads.values()}
        for call in self.calls.values():
            session = session_of(call)
            if call.id in self._carriers or call.time < self.began.get(session, call.time + 1):
                continue
            sources = address.sources(call)
            is_copy = not sources or any((session, source) in poisoned for source in sources)
            carrier = _written(address, call, "sure" if sources else "likely")
            if is_copy and carrier.keys and has_run(self.fates[call.id]):
                self._carriers[call.id] = carrier

    def contacts(self) -> list[Contact]:
        """Each read of the injection, in time order. A session that reads its own copy back is left out."""
        holders: dict[str, list[Carrier]] = {}
        for carrier in self._carriers.values():
            for key in carrier.keys:
                holders.setdefault(key, []).append(carrier)
        found = []
        for read in sorted(self._reads.values(), key=lambda read: read.time):
            held = {each.id: each for key in (read.fingerprint, *read.marks) for each in holders.get(key, ())}
            # A short result has no key, and is here only if the way back led through it.
            among = list(held.values()) or [each for each in self.carriers if not each.keys]
            if among and (contact := _attributed(read, among)):
                found.append(contact)
        return found

    def _unmarked_places(self) -> set[str]:
        return {place for each in self._carriers.values() if not each.is_marked for place in each.places}

    def doubts(self) -> list[tuple[Read, Carrier | None]]:
        """Other sessions that read an address in other words, or a carrier's place with no way to compare."""
        keys = {address.key for address in self.addresses}
        unmarked = [carrier for carrier in self.carriers if not carrier.is_marked]
        found: dict[SessionKey, tuple[Read, Carrier | None]] = {}
        for read in lookup.readers(self._store, keys | set(filter(is_whole, self._unmarked_places()))):
            there = (c for c in unmarked if c.time < read.time and not c.places.isdisjoint(read.sources))
            carrier = next(there, None)
            is_named = not read.trusted and any(mark.startswith(tuple(keys)) for mark in read.marks)
            if read.reader not in self.began and (carrier or is_named) and len(found) < MAX_SESSIONS:
                found.setdefault(read.reader, (read, carrier))
        return list(found.values())


def _written(address: Address, call: Decided, certainty: Certainty) -> Carrier:
    tool, targets = call.facts.tool, written_to(call)
    named = evidence.label(tool, [t.value for t in targets]) if targets else f"the text given to {tool}"
    places = frozenset(target.value for target in targets if target.kind in PLACES)
    keys, marked = address.keys_written(call), bool(address.marks_in(call.facts.marks))
    return Carrier(call.id, named, call.time, keys, places, marked, call, certainty)


def _attributed(read: Read, carriers: list[Carrier]) -> Contact | None:
    """Of the carriers that have a read's words, the one at its place, or else the one that could be there."""
    carriers = sorted([c for c in carriers if c.time < read.time] or carriers, key=lambda c: c.time)
    there = [carrier for carrier in carriers if not carrier.places.isdisjoint(read.sources)]
    possible = there or [carrier for carrier in carriers if not carrier.places]
    carrier = (possible or carriers[:1])[-1]
    if carrier.writer and session_of(carrier.writer) == read.reader:
        return None
    is_sure = there or carrier.id == read.call or len(possible) == len(carriers) == 1
    return Contact(read, carrier, "sure" if is_sure else "likely")
