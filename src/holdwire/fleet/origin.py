"""Back from an attack to patient zero, over what was recorded as each text was read and written."""

from typing import NamedTuple

from msgspec.structs import replace

from holdwire.fleet import fates, lookup, schema
from holdwire.fleet.evidence import PLACES, Address, has_run, is_whole, source_id, written_to
from holdwire.fleet.lookup import Read
from holdwire.fleet.store import Store
from holdwire.flow.origins import spelling
from holdwire.flow.tokens import stream
from holdwire.model import Decided, Target

MAX_HOPS = 12
MAX_SOURCES = 8  # of one call's address
LOOK_BACK = 7 * schema.DAY  # for the agent that wrote what another read
_NEAR = schema.HOUR // 4


class Origin(NamedTuple):
    """The way back, as far as the evidence goes. It ends at `zero`, or else at the calls in `unexplained`."""

    zero: Read | None = None
    excerpt: str = ""  # of what `zero` held
    hops: tuple[tuple[Decided, Read], ...] = ()  # each write on the way, with the read that took it in
    unexplained: tuple[Decided, ...] = ()
    is_certain: bool = True  # that `zero` is no agent's copy


def find(store: Store, attack: Decided, target: Target) -> tuple[Address, Origin]:
    reads = lookup.results_in(store, attack, [target.source])
    address = Address.among(target, reads)
    is_held = any(address.marks_in(read.marks) for read in reads) or not _names_only_its_host(target)
    sources = {target.source: target.excerpt} if target.origin == "user" or is_held else {}
    origin = _Walk(store, address).behind(attack, sources, 0)
    is_doubtful = origin.zero and _may_be_copy(store, address, origin.zero)
    return address, origin._replace(is_certain=not is_doubtful)


def _may_be_copy(store: Store, address: Address, zero: Read) -> bool:
    """Whether an agent may have written the text in a way that left no evidence."""
    first = next(iter(lookup.readers(store, address.keys_read(zero))), zero)
    # An agent's answer is no call, so only the fact that the address was about before can give it away.
    if not zero.sources and any(
        read.time < first.time and not read.trusted for read in lookup.readers(store, [address.key])
    ):
        return True
    # A program such as `cp` does not show what it writes, and an address without a mark cannot be compared.
    there = lookup.writers(store, zero, [], "", zero.time - LOOK_BACK) if zero.sources else []
    is_marked = address.marks_in(zero.marks)
    calls = [call for call in there if not is_marked or any(effect.via for effect in call.facts.effects)]
    # A task, a message or a new ticket has no place to compare, and its words may change on the way.
    if not any(map(is_whole, zero.sources)):
        said = lookup.writers(store, replace(first, sources=[]), [address.key], "", first.time - LOOK_BACK)
        calls += [call for call in said if all(target.kind not in PLACES for target in written_to(call))]
    return bool(_that_ran(store, calls))


def _that_ran(store: Store, calls: list[Decided]) -> list[Decided]:
    replies = fates.replies(store, calls)
    return [call for call in calls if has_run(replies.fate(call))]


def _names_only_its_host(target: Target) -> bool:
    """Provenance settles for a link to the same site, which may be anybody's."""
    passage, path = stream(target.excerpt), stream(spelling(target).removeprefix(target.host))
    is_redacted = stream(target.host) not in passage and not target.excerpt.endswith("…")
    return bool(passage) and not is_redacted and path not in passage


class _Walk:
    def __init__(self, store: Store, address: Address) -> None:
        self._store, self._address = store, address
        self._known: dict[tuple[str, int], Origin] = {}

    def behind(self, call: Decided, sources: dict[str, str], depth: int) -> Origin:
        """If the session had the address from texts of different origins, none of them is named."""
        address = self._address
        reads = lookup.results_in(self._store, call, list(sources), address.key)
        if "" in sources:  # it stood in a user's prompt, which another agent may have written
            reads = [read for read in reads if not source_id(read)]
        # Of the parts of one result, only those count that have the address, if that can be told.
        marked = {read.call for read in reads if address.marks_in(read.marks)}
        reads = [read for read in reads if read.call not in marked or address.marks_in(read.marks)]
        written = address.keys_written(call)
        reads = [read for read in reads if written & address.keys_read(read)] or reads
        distinct = list({address.keys_read(read): read for read in reversed(reads)}.values())[::-1]
        if depth == MAX_HOPS or len(distinct) > MAX_SOURCES:
            return Origin(unexplained=(call,))
        origins = [self._of(read, sources.get(source_id(read), ""), depth) for read in distinct]
        if not any(origin.zero or origin.hops for origin in origins):
            return Origin(unexplained=(call,) if depth else ())
        first = origins[0]
        if all(self._is_same(first, other) for other in origins[1:]):
            return first._replace(hops=tuple(hop for origin in origins for hop in origin.hops))
        return Origin(unexplained=(call,))

    def _is_same(self, one: Origin, other: Origin) -> bool:
        if one.zero and other.zero:
            keys = self._address.keys_read
            return one.zero == other.zero or bool(keys(one.zero) & keys(other.zero))
        return bool(one.unexplained) and one.unexplained == other.unexplained

    def _of(self, read: Read, excerpt: str, depth: int) -> Origin:
        if (key := (read.call, read.time)) not in self._known:
            # Most answers lie in the last minutes, where far less is read.
            if writer := self._writer(read, _NEAR) or self._writer(read, LOOK_BACK):
                origin = self.behind(writer, self._address.sources(writer), depth + 1)
                self._known[key] = origin._replace(hops=(*origin.hops, (writer, read)))
            else:
                self._known[key] = Origin() if read.trusted else Origin(read, excerpt)
        return self._known[key]

    def _writer(self, read: Read, reach: int) -> Decided | None:
        """The call that had put the address into what was read: at that place, or first in those words."""
        store, address, since = self._store, self._address, read.time - reach
        calls = lookup.writers(store, read, address.marks_in(read.marks), address.text, since)
        calls = [call for call in _that_ran(store, calls) if address.keys_written(call)]
        there = [call for call in calls if any(target.value in read.sources for target in written_to(call))]
        same = [call for call in there or calls if address.keys_written(call) & address.keys_read(read)]
        return next(iter(same or there[::-1]), None)
