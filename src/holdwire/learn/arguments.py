"""Where one argument comes from: the fewest and narrowest sources that explain every honest call."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

from holdwire.analysis import tools
from holdwire.analysis.secrets import scan
from holdwire.analysis.tools import roles
from holdwire.learn.evidence import Evidence, Past, Use, is_beyond_luck, others, sessions
from holdwire.learn.records import Found, Source, plainest
from holdwire.model import Declaration
from holdwire.policy.values import canonical, links

_CANDIDATES = 12
_MOST_SOURCES = 5
_LONGEST_LIST = 12
_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d|\d[-/.]\d\d?[-/.]\d{4}")
_OPAQUE = re.compile(r"(?=\S*[a-z])(?=\S*\d)[\w+/=-]{20,}")
_PERSONAL = re.compile(r"\d{3}|@|\s")


class Origin(NamedTuple):
    kind: str  # `context`, `user`, `phone`, `system` or `field`
    tool: str = ""
    path: str = ""


# The uses that it misses, its cost, its rank, its sources and its fixed values.
Option = tuple[int, float, int, tuple[Origin, ...], list[Any]]


def _origins(call: Past, use: Use) -> set[Origin]:
    """Everywhere in a call's past that has a value."""
    text = use.text
    found = {Origin("context", "", path) for path, values in call.context.items() if text in values}
    found.update(Origin(role) for role, typed in call.typed.items() if typed.has(text, use.raw))
    found.update([Origin("phone")] if call.typed["user"].has_phone(text) else [])
    found.update(Origin("field", r.tool, path) for r in call.earlier for path in r.paths.get(text, ()))
    return found


class Argument:
    def __init__(self, evidence: Evidence, name: str, uses: list[Use]) -> None:
        self._evidence, self._name, self._uses = evidence, name, uses
        self._sessions = sessions(uses)
        self._origins = [_origins(use.call, use) for use in uses]
        self._by_text: dict[str, set[int]] = defaultdict(set)
        self._explained: dict[Origin, set[int]] = defaultdict(set)
        for at, origins in enumerate(self._origins):
            self._by_text[uses[at].text].add(at)
            for origin in origins:
                if (origin.tool, origin.path) not in evidence.echoes and ".rows.word" not in origin.path:
                    self._explained[origin].add(at)
        self._lucky = [_origins(other.call, use) for use, other in zip(uses, others(uses), strict=True)]
        # A weak password looks like a setting, and a range would give a PIN away: only its name tells.
        spec = tools.spec(uses[0].call.tool, None, Declaration())
        is_plain = roles.role(name.rpartition(".")[2], spec) not in roles.SECRET_ROLES
        self._fixed = {text for text, at in self._by_text.items() if is_plain and self._is_fixed(text, at)}
        self._is_number = is_plain and all(use.amount is not None for use in uses)

    def learn(self) -> tuple[list[Any], Found | None]:
        """What the argument may be, and a record that the call needs besides. Nothing, if no rule holds."""
        sources = self._sources()
        count, amounts = self._sessions, [use.amount or 0 for use in self._uses]
        if not self._is_number or count < self._evidence.fewest * (1 if self._evidence.is_bold else 2):
            return sources, None
        if any(isinstance(each, Source) or str(each).startswith("$context") for each in sources):
            return sources, None
        ceiling = self._ceiling()
        if "$user" in sources:
            if isinstance(ceiling, Source):
                ceiling.record.where[ceiling.path] = {"min": f"$args.{self._name}"}
            return sources, ceiling.record if isinstance(ceiling, Source) else None
        limits = _limits(amounts) | ({"max": ceiling} if ceiling else {})
        return sources if len(sources) == 1 or not limits else [limits], None

    def _count(self, places: set[int]) -> int:
        return sessions(self._uses[at] for at in places)

    def _is_fixed(self, text: str, places: set[int]) -> bool:
        """Whether a value belongs to the job, and so may be written down: not a secret, nor a customer's."""
        raw = str(self._uses[min(places)].raw).strip()
        if not text or len(raw) > 60 or text in self._evidence.in_context or self._count(places) < 2:
            return False
        if _DATE.search(raw) or _OPAQUE.fullmatch(raw) or raw.startswith(("$", "*@")) or "[redacted " in raw:
            return False
        if self._reads_as_source(raw) or any(scan(json.dumps({self._name.rpartition(".")[2]: raw}).encode())):
            return False
        contexts = {str(self._uses[at].call.context) for at in places}
        unprompted = {at for at in places if all(origin.kind == "system" for origin in self._origins[at])}
        if not _PERSONAL.search(raw) or (self._uses[0].amount is not None and len(text) < 5):
            return len(contexts) > 1 or contexts == {"{}"}
        is_shared = len(contexts) > 1 or (contexts == {"{}"} and self._count(places) >= 4)
        return is_shared and 2 * len(unprompted) > len(places)

    def _reads_as_source(self, raw: str) -> bool:
        """A policy refuses `order.id` as a value, where a record named after `get_order` may be meant."""
        first, dot, _ = raw.replace("_", "").partition(".")
        names = (re.sub(r"[\W_]", "", name) for name in ("context", "args", *self._evidence.calls))
        is_path = bool(dot) and first.isidentifier() and "@" not in raw
        return is_path and any(name.endswith(first) for name in names)

    def _sources(self) -> list[Any]:
        everything = set(range(len(self._uses)))
        ranked = sorted(self._explained, key=lambda o: (-len(self._explained[o]), plainest(o.path), o))
        telling = filter(self._is_telling, ranked[: 4 * _CANDIDATES])
        costs = {origin: self._cost(origin) for origin in telling}
        options: list[Option] = []
        for size in range(4):
            for chosen in combinations(list(costs)[:_CANDIDATES], size):
                left = everything.difference(*(self._explained[origin] for origin in chosen))
                fixed, missed = self._rest(left, is_alone=not chosen)
                if (chosen or fixed) and self._is_rare(missed) and self._each_counts(chosen):
                    cost = sum(costs[origin] for origin in chosen) + 1.6 * len(fixed)
                    cost += 5 * sum(str(value).startswith("*@") for value in fixed)
                    options.append((len(missed), cost, len(options), chosen, fixed))
        if not options and self._evidence.is_bold:
            options = self._longer_list(costs)
        if not options:
            return []
        *_, chosen, fixed = min(options)
        is_context = {origin.kind for origin in chosen} == {"context"}
        if self._sessions < (2 if is_context else self._evidence.fewest):
            return []
        return [*(self._source(origin, chosen) for origin in sorted(chosen)), *fixed]

    def _longer_list(self, costs: dict[Origin, float]) -> list[Option]:
        """Where no short list of sources will do, a longer one with rare members still beats no rule."""
        chosen, left = list[Origin](), set(range(len(self._uses)))
        while costs and len(chosen) < _MOST_SOURCES:
            best = min(costs, key=lambda each: (-len(self._explained[each] & left), costs[each], each))
            if not self._explained[best] & left:
                break
            chosen.append(best)
            left -= self._explained[best]
        fixed, missed = self._rest(left, is_alone=False)
        is_needed = all(self._only(origin, tuple(chosen)) for origin in chosen)
        return [(0, 0, 0, tuple(chosen), fixed)] if chosen and is_needed and self._is_rare(missed) else []

    def _is_telling(self, origin: Origin) -> bool:
        """Whether the value is there more often than another session's value would be."""
        places = self._explained[origin]
        lucky = sum(origin in self._lucky[at] for at in places)
        shortest = min(len(self._uses[at].text) for at in places)
        is_long = shortest >= 5 and lucky < (0.7 if shortest >= 10 else 0.3) * len(places)
        is_whole = len(places) >= 0.98 * len(self._uses)
        if origin.kind == "context":
            return is_whole or is_long or not self._is_number
        is_likely = is_whole or lucky < 0.3 * len(places)
        return is_long or (is_likely and is_beyond_luck(lucky, len(places), self._count(places)))

    def _cost(self, origin: Origin) -> float:
        """Grows with the number of values that a source admits."""
        if origin.kind != "field":
            return {"context": 0.5, "user": 1.4, "phone": 1.8, "system": 2.0}[origin.kind]
        found = (self._uses[at].call.returned(origin.tool) for at in self._explained[origin])
        size = fmean(len({row[origin.path] for row in rows if origin.path in row}) for rows in found)
        is_numbered, _, depth, _ = plainest(origin.path)
        return 0.5 + min(size, 2.6) + size / 100 + depth / 1000 + is_numbered / 10

    def _each_counts(self, chosen: tuple[Origin, ...]) -> bool:
        """A list of sources that were each needed once or twice says that more are to come."""
        alone = [self._count(self._only(origin, chosen)) for origin in chosen]
        rare = sum(count < max(3, self._evidence.fewest // 2) for count in alone)
        return 0 not in alone and rare <= (1 if self._sessions >= 15 or len(chosen) == 1 else 0)

    def _only(self, origin: Origin, chosen: tuple[Origin, ...]) -> set[int]:
        return self._explained[origin].difference(*(self._explained[o] for o in chosen if o != origin))

    def _rest(self, left: set[int], is_alone: bool) -> tuple[list[Any], set[int]]:
        """The fixed values that explain what no source does, and the uses that remain."""
        texts = {self._uses[at].text for at in left}
        # A value that a source explains as often as not is a setting that happens to be mentioned.
        fixed = sorted(
            t for t in texts & self._fixed if 3 * len(self._by_text[t] & left) > 2 * len(self._by_text[t])
        )
        if len(fixed) > min(_LONGEST_LIST if is_alone else 4, self._sessions // 3) or self._sessions < 6:
            fixed = []
        missed = left.difference(*(self._by_text[text] for text in fixed))
        domains = {text.rpartition("@")[2] if text.count("@") == 1 else "" for text in texts}
        if not self._is_rare(missed) and len(domains) == 1 and "" not in domains and len(texts) >= 5:
            return [f"*@{min(domains)}"], set()
        spellings = ([self._uses[at].raw for at in sorted(self._by_text[text])] for text in fixed)
        return [max(raws, key=raws.count) for raws in spellings], missed

    def _is_rare(self, missed: set[int]) -> bool:
        """One odd session must not cost a rule. It would be held, and a person would see it."""
        return len(missed) <= len(self._uses) / 50 and self._count(missed) <= self._evidence.count / 200

    def _source(self, origin: Origin, chosen: tuple[Origin, ...]) -> Any:
        if origin.kind != "field":
            return f"${origin.kind}.{origin.path}".removesuffix(".")
        uses = [self._uses[at] for at in sorted(self._only(origin, chosen))]
        found = Found(
            self._evidence, origin.tool, uses, origin.path, lambda at, r: r[origin.path][0] == uses[at].text
        )
        if sessions(uses) >= self._evidence.fewest:
            # Beside `$user`, the record is only a list to pick from, and a required step says the rest.
            found.narrow(self._name, fully=Origin("user") not in chosen)
        return Source(found, origin.path)

    def _ceiling(self) -> Source | str | None:
        """The field that bounds a number most closely, of those that another session's would not."""
        amounts = [use.amount or 0 for use in self._uses]
        best, closest = None, 0.0
        for source, limits in self._bounds(amounts):
            pairs = list(zip(amounts, limits, strict=True))
            if all(amount <= limit for amount, limit in pairs):
                luck = fmean(sum(amount <= limit for limit in limits) for amount in amounts) / len(limits)
                closeness = fmean(amount / limit if limit > 0 else 1 for amount, limit in pairs)
                is_named = isinstance(source, Source) and source.record.is_named and self._evidence.is_bold
                if luck**self._sessions < (0.5 if is_named else 0.02) and closeness > closest:
                    best, closest = source, closeness
        return best

    def _bounds(self, amounts: list[float]) -> Iterator[tuple[Source | str, list[float]]]:
        """The numbers in the context and in earlier results, each with its highest value at every use."""
        calls = [use.call for use in self._uses]
        for path in sorted(calls[0].context):
            given = (call.context.get(path, {"": 0}).values() for call in calls)
            yield f"$context.{path}", [max(number or 0 for number in numbers) for numbers in given]
        rows = ((reply.tool, row) for reply in calls[0].earlier for row in reply.rows)
        fields = {(tool, path) for tool, row in rows for path in row if row[path][1] is not None}
        for tool, path in sorted(fields - self._evidence.echoes, key=lambda each: (plainest(each[1]), each)):

            def fits(at: int, row: Any, path: str = path) -> bool:
                return path in row and row[path][1] is not None and row[path][1] >= amounts[at]

            if all(any(fits(at, row) for row in call.returned(tool)) for at, call in enumerate(calls)):
                found = Found(self._evidence, tool, self._uses, path, fits).narrow(self._name)
                yield Source(found, path), [max(row[path][1] or 0 for row in each) for each in found.admitted]


def own_links(evidence: Evidence, uses: list[Use]) -> list[Any]:
    """For free text: the few hosts that it links to, if any. A part that the context gives is left to it."""
    hosts: dict[str, list[Use]] = defaultdict(list)
    for use in uses:
        for host in links(use.raw):
            for path, values in sorted(use.call.context.items()):
                if len(value := min(values)) >= 4:
                    host = f".{host}.".replace(f".{value}.", f".{{context.{path}}}.")[1:-1]
            hosts[host].append(use)
    is_text = 2 * sum(" " in str(use.raw).strip() or not str(use.raw).isascii() for use in uses) > len(uses)
    is_text &= not any(str(use.raw).startswith("[redacted ") for use in uses)
    is_settled = all(sessions(each) >= 3 and "@" not in host for host, each in hosts.items())
    if (is_text or hosts) and is_settled and len(hosts) <= 6 and sessions(uses) >= 3 * evidence.fewest:
        return [{"links": sorted(hosts)}]
    return []


def _limits(amounts: list[float]) -> dict[str, Any]:
    """A range with room for what is still to come: none at an end that was reached again and again."""
    ordered = sorted(amounts)
    low, high, is_whole = ordered[0], ordered[-1], all(amount % 1 == 0 for amount in ordered)
    if is_whole and low >= 1000 and (high < 10 * low or low > 1e8) and 2 * len(set(ordered)) > len(ordered):
        return {}  # identifiers, which will grow
    step = 1 if is_whole else 0.01
    if len(ordered) < 8:  # too few to show a tail
        return {"min": min(low, step), "max": math.ceil(4 * high)} if low >= 0 else {}
    least = min(low, step) if low >= 0 else 2 * low
    if ordered[max(2, len(ordered) // 12)] == low and is_whole and low < 100:
        least = low
    most = high if ordered[-3] == high else high + 2 * (high - ordered[-5])
    if most != high and most > 0:
        unit = max(step, 10 ** (math.floor(math.log10(most)) - 1))
        most = math.ceil(most / unit) * unit
    return {
        end: json.loads(canonical(round(n, 2) if n != high and n != low else n))
        for end, n in (("min", least), ("max", most))
    }
