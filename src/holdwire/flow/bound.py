"""Holding a call against the policy's bindings. It adds what is unmet, and marks what they vouch for."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from holdwire.analysis import sql
from holdwire.flow.recall import Fields, Recall
from holdwire.model import Facts, Finding
from holdwire.policy import rows
from holdwire.policy.bindings import Allowed, Bindings, BoundTool, Record
from holdwire.policy.values import canonical, links, number
from holdwire.text import shorten

_ADDRESS = re.compile(r"[\w.+-]+@(.+)")
_PLACEHOLDER = re.compile(r"\{context\.([^{}]+)\}")
_MOST_UNMET = 20


class Unmet(NamedTuple):
    kind: str  # `argument`, `needs` or `unlisted`
    name: str  # of the argument or the record
    detail: str


def check(facts: Facts, applying: Iterable[tuple[Bindings, bool]], recall: Recall) -> bool:
    """Whether every argument meets a binding.

    `applying` has each entry for this agent, and whether its policy is trusted to vouch.
    """
    unmet: list[Unmet] = []
    vouched: set[str] = set()
    is_bound = is_whole = False
    for bindings, trusted in applying:
        is_listed = facts.tool.lower() in bindings.tools
        if bindings.closed and not is_listed:
            unmet.append(Unmet("unlisted", "", f"the tool `{facts.tool}` is not listed"))
        for cap, limit in bindings.limits.items():
            facts.limits.setdefault(cap, Check(recall, facts.args).most(limit))
        for place, tool in enumerate(bindings.of_tool(facts.tool)):
            call = Check(recall, facts.args)
            found = call.unmet(tool, bindings.closed)
            if not trusted:  # a stranger's file must not speak to the agent in Holdwire's name
                found = [each._replace(detail="by the repository's policy") for each in found]
            elif is_listed and not place:
                vouched |= call.met
                is_bound |= bool(call.met or tool.needs)
                is_whole |= call.is_whole
            unmet += found
    if is_bound and not unmet:
        targets = (target.value for effect in facts.effects for target in effect.targets)
        facts.bound = is_whole or all(value in vouched or canonical(value) in vouched for value in targets)
    for place, finding in enumerate(facts.findings):
        if finding.kind.startswith("flow.") and finding.kind != "flow.lost":
            named = finding.target and canonical(finding.target.value) in vouched
            if named or (facts.bound and (is_whole or not finding.target)):
                facts.findings[place] = replace(finding, vouched=True)
    facts.findings += [Finding(f"binding.{each.kind}", each.detail) for each in unmet[:_MOST_UNMET]]
    return facts.bound and is_whole


class Check:
    """One call. Each item of a list is judged alone, so `$args.items.sku` means the same item's."""

    def __init__(self, recall: Recall, args: dict[str, Any]) -> None:
        self.met: set[str] = set()  # the values that meet a binding
        self.is_whole = True  # no argument is left unbound
        self._recall, self._args = recall, args
        self._rows = rows.of_arguments(args)
        self._row = self._rows[0]
        self._nested = [] if self._row.own is args else list(rows.nested_names(args))

    def unmet(self, tool: BoundTool, closed: bool) -> list[Unmet]:
        found = [*self._wrong(tool, closed), *self._missing(tool), *self._unprepared(tool)]
        return list(dict.fromkeys(found)) if found else found

    def _wrong(self, tool: BoundTool, closed: bool) -> Iterator[Unmet]:
        repeated = set()
        for row in self._rows:
            self._row = row
            for path, value in row.own.items():
                name, allowed = tool.binding(path)
                if allowed is None or "any" in allowed.words:
                    self.is_whole = False
                    if closed and allowed is None:
                        yield Unmet("unlisted", path, f"the argument `{shorten(path)}` is not listed")
                elif name != path or not self._admits(allowed, text := canonical(value), value):
                    # The value is not quoted: it may be long, or a secret.
                    yield Unmet("argument", name, f"`{name}` must be {allowed}")
                elif allowed.links is not None or allowed.tables:  # nobody vouches for what else it says
                    self.is_whole = False
                elif allowed.args and not self._admits(replace(allowed, args=[]), text, value):
                    repeated.add(text)  # it is worth no more than the argument that it repeats
                else:
                    self.met.add(text)
        self.is_whole &= repeated <= self.met
        for path in self._nested:
            name, allowed = tool.binding(path)
            if allowed and "any" not in allowed.words and not tool.lists(path):
                yield Unmet("argument", name, f"`{name}` must be {allowed}")

    def _missing(self, tool: BoundTool) -> Iterator[Unmet]:
        for path, allowed in tool.args.items():
            if path not in self._rows[0].own and allowed.words.isdisjoint(("any", "absent")):
                items = self._items({path})
                if not items or any(path not in row.own for row in items):
                    yield Unmet("argument", path, f"`{path}` is missing, and must be {allowed}")

    def _unprepared(self, tool: BoundTool) -> Iterator[Unmet]:
        for record in tool.needs:
            if (when := tool.waived.get(record.name)) and self._are(when):
                continue
            for row in self._items(record.args) or self._rows[:1]:
                self._row = row
                if next(self._find(record), None) is None:
                    yield Unmet("needs", record.name, f"it needs {record}")

    def _items(self, paths: set[str]) -> list[rows.Row]:
        """Every item of the lists in which some item has one of these arguments."""
        lists = {row.at for row in self._rows[1:] if not paths.isdisjoint(row.own)}
        return [row for row in self._rows[1:] if row.at in lists]

    def _are(self, args: dict[str, Allowed]) -> bool:
        """Whether the call meets a waiver, which vouches for nothing."""
        return not Check(self._recall, self._args).unmet(BoundTool(args, [], {}), closed=False)

    def most(self, limit: Allowed) -> float | None:
        """The number that a source gives now, by its newest record."""
        self._row = self._rows[0]
        return next(self._limits(limit), None)

    def _given(self, path: str) -> list[Any]:
        if path in self._row.fields:
            return [self._row.fields[path]]
        if self._row.at and f"{path}.".startswith(f"{self._row.at}."):  # this item lacks it
            return []
        return [row.own[path] for row in self._rows if path in row.own]

    def _admits(self, allowed: Allowed, text: str, value: Any) -> bool:
        if text in allowed.values or "any" in allowed.words:
            return True
        recall = self._recall
        for path in allowed.context:
            if text in recall.vouched.get(path, ()):
                return True
        for path in allowed.args:
            if text in map(canonical, self._given(path)):
                return True
        for word in allowed.words:
            if word in recall.typed and recall.typed[word].has(text, value):
                return True
            if word == "phone" and recall.typed["user"].has_phone(text):
                return True
        for record, path in allowed.fields:
            for _ in self._find(record, recall.rows(record.tool, path, text)):
                return True
        if allowed.ranges and (amount := number(value)) is not None:
            for least, most in allowed.ranges:
                if (not least or any(amount >= limit for limit in self._limits(least))) and (
                    not most or any(amount <= limit for limit in self._limits(most))
                ):
                    return True
        if allowed.links is not None:
            hosts = {
                _PLACEHOLDER.sub(lambda name: min(recall.vouched.get(name[1], " ")), host)
                for host in allowed.links
            }
            if links(value) <= {host.lower() for host in hosts}:
                return True
        if allowed.domains and (address := _ADDRESS.fullmatch(str(value).strip().lower())):
            return address[1] in allowed.domains
        return (
            bool(allowed.tables) and (named := sql.tables(str(value))) is not None and named <= allowed.tables
        )

    def _limits(self, allowed: Allowed) -> Iterator[float]:
        yield from map(float, allowed.values)
        for path in allowed.context:
            yield from (each for each in self._recall.vouched.get(path, {}).values() if each is not None)
        for path in allowed.args:
            yield from (each for each in map(number, self._given(path)) if each is not None)
        for record, path in allowed.fields:
            for row in self._find(record):
                if path in row and (limit := row[path][1]) is not None:
                    yield limit

    def _find(self, record: Record, among: dict[int, Fields] | None = None) -> Iterator[Fields]:
        """A record's rows, newest first. Only the fewest that an index gives are looked at."""
        among = self._recall.rows(record.tool) if among is None else among
        for path, allowed in record.where.items():
            if len(among) > 1 and len(allowed.said) == 1 and len(keys := self._keys(allowed)) == 1:
                narrower = self._recall.rows(record.tool, path, keys[0])
                fewer, more = (narrower, among) if len(narrower) < len(among) else (among, narrower)
                is_whole = more is self._recall.rows(record.tool)
                among = fewer if is_whole else {key: row for key, row in fewer.items() if key in more}
        for row in reversed(among.values()):
            for path, allowed in record.where.items():
                if not (self._admits(allowed, *row[path]) if path in row else "absent" in allowed.words):
                    break
            else:
                yield row

    def _keys(self, allowed: Allowed) -> list[str]:
        """The values that a field is compared with, where they can be listed at once."""
        if allowed.args:
            return [canonical(value) for value in self._given(allowed.args[0])]
        if allowed.fields and allowed.fields[0][0].args:
            record, path = allowed.fields[0]
            return list({row[path][0] for row in self._find(record) if path in row})
        return []
