"""The `bindings` of a policy, compiled. `flow/bound.py` holds a call against them."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct

from holdwire.policy import schema
from holdwire.policy.index import CACHED_NAMES
from holdwire.policy.patterns import Names, is_glob, spellings
from holdwire.policy.reader import Key, quoted
from holdwire.policy.schema import many
from holdwire.policy.shape import suggest
from holdwire.policy.values import canonical

Report = Callable[[Key, str, str], object]

_WORDS = {
    "any": "any value",
    "absent": "left out",
    "user": "typed by the user",
    "phone": "a phone number typed by the user",
    "system": "in the system prompt",
}
SOURCES = [*_WORDS, "context", "args"]


class Allowed(Struct):
    """The values that an argument or a field may have: those that any one part admits."""

    said: list[str] = []  # each part in words
    words: set[str] = set()  # `any`, `absent`, `user`, `phone`, `system`
    values: set[str] = set()
    domains: set[str] = set()  # of mail addresses
    context: list[str] = []
    args: list[str] = []
    fields: "list[tuple[Record, str]]" = []
    ranges: "list[tuple[Allowed | None, Allowed | None]]" = []
    tables: set[str] = set()
    links: list[str] | None = None  # any text, if it links only to these hosts

    def __str__(self) -> str:
        return ", or ".join(self.said)


def in_words(tests: dict[str, Allowed]) -> str:
    return " and ".join(f"`{field}` is {allowed}" for field, allowed in tests.items())


class Record(Struct):
    """The rows of one tool's results that meet `where`."""

    name: str
    tool: str
    where: dict[str, Allowed]
    args: set[str]  # the arguments that it depends on

    def __str__(self) -> str:
        return f"a result of `{self.tool}`" + (f" (where {in_words(self.where)})" if self.where else "")


class BoundTool(NamedTuple):
    args: dict[str, Allowed]
    needs: list[Record]
    waived: dict[str, dict[str, Allowed]]  # by record: the arguments of a call that can do without it

    def binding(self, path: str) -> tuple[str, Allowed | None]:
        """The listed argument that a path is, or is inside. Some tools take `BCC` for `bcc`."""
        while path:
            if path in self.args:
                return path, self.args[path]
            folded = path.casefold()
            for name, allowed in self.args.items():
                if name.casefold() == folded and "any" not in allowed.words:
                    return name, allowed
            path = path.rpartition(".")[0]
        return "", None

    def lists(self, path: str) -> bool:
        """Whether a path is listed, or leads to one that is."""
        return any(f"{name}.".startswith(f"{path}.") for name in self.args)


class Bindings:
    """One entry of `bindings`. `fields` has what a session must remember of each tool's results."""

    def __init__(
        self,
        agent: str,
        spec: schema.Bindings,
        caps: Iterable[schema.Cap] = (),
        report: Report = lambda *_: None,
    ) -> None:
        self.agents = Names([agent])
        self.closed = spec.closed
        self.fields: dict[str, set[str]] = {}
        self.records: dict[str, Record] = {}
        self.limits: dict[str, Allowed] = {}  # by cap
        self._report = report
        key: Key = ("bindings", agent)
        for name, record in spec.records.items():
            at = (*key, "records", name)
            if name in SOURCES or not name.isidentifier():
                report(at, f"{quoted(name)} cannot name a record", "use a word of your own")
            where = self._each((*at, "where"), record.where)
            self.fields.setdefault(record.tool.lower(), set()).update(where)
            others = [other for allowed in where.values() for other, _ in allowed.fields]
            args = set().union(*(each.args for each in where.values()), *(other.args for other in others))
            self.records[name] = Record(name, record.tool.lower(), where, args)
        self.tools: dict[str, BoundTool] = {}
        for name, tool in spec.tools.items():
            at = (*key, "tools", name)
            if is_glob(name):
                report(at, f"{quoted(name)} is a glob", "give the tool's whole name")
            needs = (self._record((*at, "needs"), each) for each in many(tool.needs))
            bound = self._each((*at, "args"), tool.args)
            waived = {each: self._each((*at, "waived"), when) for each, when in tool.waived.items()}
            if any(each not in many(tool.needs) or not when for each, when in waived.items()):
                help = "name a record of `needs`, with the arguments that can do without it"
                report((*at, "waived"), "this waives nothing", help)
            self.tools[name.lower()] = BoundTool(bound, [record for record in needs if record], waived)
        for cap in caps:
            if isinstance(cap.max, str) and (limit := self.limit(cap.max)):
                self.limits[cap.id] = limit
        self.of_tool = lru_cache(CACHED_NAMES)(self._of_tool)

    def _of_tool(self, tool: str) -> list[BoundTool]:
        """As with any stop, what binds `pay` also binds `mcp__bank__pay`."""
        names = dict.fromkeys(name.lower() for name in (tool, *spellings(tool)))
        return [self.tools[name] for name in names if name in self.tools]

    def limit(self, source: str) -> Allowed | None:
        """What a cap's `max` stands for, if it is the context's or one of this entry's records'."""
        name, _, path = source[1:].partition(".")
        return self._allowed((), source) if path and name in ("context", *self.records) else None

    def _each(self, key: Key, given: dict[str, Any]) -> dict[str, Allowed]:
        return {path: self._allowed((*key, path), value) for path, value in given.items()}

    def _record(self, key: Key, name: str, others: Iterable[str] = ()) -> Record | None:
        if name not in self.records:
            known = [*self.records, *others]
            help = suggest(name, known) if known else "define it under `records`, above its first use"
            self._report(key, f"unknown {'source' if others else 'record'} {quoted(name)}", help)
        return self.records.get(name)

    def _allowed(self, key: Key, given: Any) -> Allowed:
        allowed = Allowed()
        for part in (given or [None]) if isinstance(given, list) else [given]:
            if part is None or part == "" or isinstance(part, list):
                help = "for no limit, write `$any`"
                self._report(key, "expected a value, a source or a list of them", help)
            elif isinstance(part, dict):
                self._add_limits(key, part, allowed)
            elif isinstance(part, str) and part.startswith("$") and not part.startswith("$$"):
                self._add_source(key, part[1:], allowed)
            elif isinstance(part, str) and part.startswith("*@"):
                allowed.domains.add(canonical(part[2:]))
                allowed.said.append(f"an address at {part[2:]}")
            else:
                text = str(part).lower() if isinstance(part, bool) else str(part).removeprefix("$")
                name, dot, _ = text.partition(".")
                if dot and name in ("context", "args", *self.records) and "@" not in text:
                    self._report(key, f"{quoted(text)} would stand for itself", f"write `${text}`")
                allowed.values.add(canonical(text))
                allowed.said.append(f"`{text}`")
        return allowed

    def _add_source(self, key: Key, source: str, allowed: Allowed) -> None:
        name, _, path = source.partition(".")
        if source in _WORDS:
            allowed.words.add(source)
            allowed.said.append(_WORDS[source])
        elif name in ("context", "args") and path:
            (allowed.context if name == "context" else allowed.args).append(path)
            allowed.said.append(f"the {'context' if name == 'context' else 'call'}'s `{path}`")
        elif not path and name in (*self.records, "context", "args"):
            self._report(key, f"`${name}` names no field", f"write `${name}.FIELD`")
        elif record := self._record(key, name, SOURCES):
            self.fields[record.tool].add(path)
            allowed.fields.append((record, path))
            allowed.said.append(f"`{path}` of {record}")

    def _add_limits(self, key: Key, given: dict[str, Any], allowed: Allowed) -> None:
        if given.keys() == {"tables"}:
            tables = self._allowed((*key, "tables"), given["tables"])
            allowed.tables |= tables.values
            allowed.said.append(f"SQL on no table but {', '.join(tables.said)}")
            return
        if given.keys() == {"links"}:
            hosts = given["links"] if isinstance(given["links"], list) else [given["links"]]
            allowed.links = list(map(str, hosts))
            allowed.said.append(f"text with no link{' but to ' * bool(hosts)}{', '.join(map(str, hosts))}")
            return
        if not given or given.keys() - {"min", "max"}:
            help = "name a nested argument by its path, as in `payee.iban`"
            self._report(key, "expected `min` and `max`, `links` or `tables`", help)
        ends = {end: self._allowed((*key, end), given[end]) for end in ("min", "max") if end in given}
        for end, limit in ends.items():
            is_text = limit.values and type(given[end]) not in (int, float)
            is_other = limit.words or limit.domains or limit.ranges or limit.tables or limit.links is not None
            if is_text or is_other:
                self._report((*key, end), f"`{end}` takes a number or a field", "such as `$order.total`")
        allowed.ranges.append((ends.get("min"), ends.get("max")))
        allowed.said.append(" and ".join(f"at {'least' if e == 'min' else 'most'} {ends[e]}" for e in ends))
