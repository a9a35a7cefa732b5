"""One agent's bindings and caps, drawn from a sample of its sessions and counted against all of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import msgspec

from holdwire import plain
from holdwire.analysis import tools
from holdwire.doors.replay.transcripts import CallStep, Recording
from holdwire.flow.bound import Check
from holdwire.flow.recall import Recall, comparable
from holdwire.learn.arguments import Argument, own_links
from holdwire.learn.evidence import Evidence, Use, is_beyond_luck, occasions, sessions, steps
from holdwire.learn.records import Found, Source
from holdwire.model import Declaration, Facts, Progress
from holdwire.policy import schema
from holdwire.policy.bindings import SOURCES, Bindings
from holdwire.policy.stateful import CapRule
from holdwire.policy.values import canonical

ANY = "$any"
_SAMPLE = 250  # sessions for each tool
_COUNTEREXAMPLES = 20  # sessions for each rule
CAUTION = (3, 10, 25)  # sessions that a rule must rest on
_HELD_OUT = 0.06  # the share of unseen sessions that half of the evidence may hold
_SPREAD = 0.6180339887  # its multiples fall evenly, and in step with no cycle in the traffic
_UNSEEN = 0.015
_DATA_KEY = re.compile(r"\.[^.]*(?:\d[^.]*\d|@).*")


def draft(recordings: Sequence[Recording]) -> "Draft":
    """The least cautious draft that serves, when it is drawn from half of a sample and tried on the rest."""
    sample, taken = set[int](), Counter[str]()
    for at in sorted(range(len(recordings)), key=lambda at: at * _SPREAD % 1):
        used = {step.tool for step in recordings[at].steps if isinstance(step, CallStep)}
        if any(taken[tool] < _SAMPLE for tool in used):
            sample.add(at)
            taken.update(used)
    chosen = [recordings[at] for at in sorted(sample)]
    numbers = occasions(chosen)
    halves = [
        [each for each, n in zip(chosen, numbers, strict=True) if (n * _SPREAD % 1 < 0.5) == side]
        for side in (True, False)
    ]
    for fewest in CAUTION:
        if fewest == CAUTION[-1] or not all(halves):
            break
        bar = (fewest + 1) // 2
        tried = [Draft(one, bar).count(other, closed=False) for one, other in (halves, halves[::-1])]
        held = sum(len(set().union(*broken.values())) for broken in tried)
        if held <= max(2, _HELD_OUT * len(set(numbers))):
            break
    made = Draft(chosen, fewest)
    broken = made.count(recordings)
    if more := {at for places in broken.values() for at in sorted(places)[:_COUNTEREXAMPLES]} - sample:
        made = Draft([recordings[at] for at in sorted(sample | more)], fewest)
        made.count(recordings)
    return made


class Draft:
    """`calls` and `misses` count calls by tool, and by tool and argument or record."""

    def __init__(self, recordings: Sequence[Recording], fewest: int) -> None:
        self._evidence = Evidence(recordings, fewest)
        self._ceilings: dict[str, dict[str, Any]] = {}  # by tool: a cap on the total for each record
        self.records: dict[str, dict[str, Any]] = {}
        self.tools: dict[str, dict[str, Any]] = {}
        self.thin: set[tuple[str, str]] = set()  # arguments with too few sessions to say anything
        self._names = {tool: calls[0].tool for tool, calls in sorted(self._evidence.calls.items())}
        for tool, name in self._names.items():
            self.tools[name] = self._tool(tool)
        # Those seen only once or twice say how often a session will bring one that was never seen.
        seen = Counter(len({call.session for call in calls}) for calls in self._evidence.calls.values())
        self.is_closed = seen[1] + seen[2] / 2 <= _UNSEEN * len(set(occasions(recordings)))

    def _tool(self, tool: str) -> dict[str, Any]:
        calls, args, needs = self._evidence.calls[tool], dict[str, Any](), list[Found]()
        relied: set[str] = set()  # tools whose record an argument cannot do without
        for path, uses in sorted(self._evidence.uses(tool).items()):
            if _DATA_KEY.search(path):  # an object keyed by identifiers, which a policy must not list
                args[_DATA_KEY.sub("", path)] = ANY
                continue
            allowed, need = Argument(self._evidence, path, uses).learn()
            needs += [need] if need else []
            around = {row.at for call in calls for row in call.rows if path in row.own}
            rows = [[row for row in call.rows if row.at in around] for call in calls]
            if len(allowed) == 1:
                self._note_ceiling(tool, path, allowed[0])
                source = allowed[0].get("max") if isinstance(allowed[0], dict) else allowed[0]
                relied.update([source.record.tool] if isinstance(source, Source) else [])
            if not allowed and sessions(uses) < 2 * self._evidence.fewest:
                self.thin.add((self._names[tool], path))
            if not allowed and not _only_reads(self._names[tool]):
                allowed = own_links(self._evidence, uses)
            if allowed and not all(each and all(path in row.own for row in each) for each in rows):
                allowed.append("$absent")
            args[path] = self._written(allowed) if allowed else ANY
        uses = [Use(call, comparable(call.rows[0].own, call.rows[0].own)) for call in calls]
        needs += self._steps(uses, {tool, *relied, *(need.tool for need in needs)})
        waived = {}
        for spared, rest in _splits(uses, args):
            # Only a check that passed counts here, and only one that the other calls often did without.
            done = {reply.tool for reply in rest[0].call.earlier}
            seldom = {other for other in done if _is_seldom(other, uses, sessions(rest))}
            for need in self._steps(rest, done - seldom | {tool, *relied, *(each.tool for each in needs)}):
                if need.is_checked:
                    needs.append(need)
                    waived[self._name(need)] = spared
        return {"needs": list(dict.fromkeys(map(self._name, needs))), "waived": waived, "args": args}

    def _note_ceiling(self, tool: str, path: str, allowed: Any) -> None:
        """Perhaps the calls about one record stay within its limit together, as part refunds do."""
        most = allowed.get("max") if isinstance(allowed, dict) else None
        if isinstance(most, Source) and most.record.is_named and path.isidentifier():
            keys = [each[1:] for each in most.record.where.values() if str(each).startswith("$args.")]
            self._ceilings[tool] = {"sum": f"args.{path}", "per": keys, "max": self._written(most)}

    def _steps(self, uses: list[Use], but: set[str]) -> list[Found]:
        """Calls that always came first, about the same thing or with the same verdict."""
        calls = [use.call for use in uses]
        if sessions(uses) < 2 * self._evidence.fewest:
            return []
        before = set.intersection(*({r.tool for r in call.earlier if not r.failed} for call in calls))
        found = [Found(self._evidence, other, uses).narrow() for other in sorted(before - but)]
        acts = not _only_reads(calls[0].tool)
        needs = [
            each
            for each in found
            if (each.is_checked and (each.is_small or (acts and each.is_keyed)))
            or (each.is_named and (acts or each.is_owned))
        ]
        for each in needs:
            each.require_answer()
        return needs

    def _written(self, value: Any) -> Any:
        if isinstance(value, Source):
            return f"${self._name(value.record)}.{value.path}"
        if isinstance(value, dict):
            return {key: self._written(item) for key, item in value.items()}
        if isinstance(value, list):
            return self._written(value[0]) if len(value) == 1 else list(map(self._written, value))
        return value.strip() if isinstance(value, str) else value

    def _name(self, found: Found) -> str:
        record = {"from": self._names[found.tool], "where": self._written(found.where)}
        words = map(str.lower, re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]+", record["from"].split("__")[-1]))
        stem = "_".join([word for word in words if word not in ("get", "list", "read")][-3:])
        if not stem.isidentifier() or stem in SOURCES:
            stem = f"the_{stem}"
        names = (f"{stem}_{number}".removesuffix("_1") for number in range(1, len(self.records) + 2))
        return next(name for name in names if self.records.setdefault(name, record) == record)

    def count(
        self, recordings: Sequence[Recording], *, closed: bool = True
    ) -> dict[tuple[str, str], set[int]]:
        """Hold sessions against the draft, as a guard would. Returns those that break each rule."""
        spec = msgspec.convert({"records": self.records, "tools": self.tools}, schema.Bindings)
        bindings = Bindings("*", spec)
        self.sessions, self.calls, self.misses = len(recordings), Counter[str](), Counter[tuple[str, str]]()
        proposed = {tool: self._caps(tool) for tool in self._names}
        limits = {tool: bindings.limit(cap["max"]) for tool, cap in self._ceilings.items()}
        broken: dict[tuple[str, str], set[int]] = defaultdict(set)
        for at, recording in enumerate(recordings):
            recall, totals = Recall(), Progress()
            for place, (step, args) in enumerate(steps(recording, recall)):
                if (tool := step.tool.lower()) not in self._names:
                    broken[tool, ""].update([at] * closed)
                    continue
                self.calls[self._names[tool]] += 1
                check, facts = Check(recall, args), Facts("", step.tool, args)
                for name in {unmet.name for unmet in check.unmet(bindings.tools[tool], closed)}:
                    self.misses[self._names[tool], name] += 1
                    broken[tool, name].add(at)
                for cap in proposed[tool][:]:
                    if isinstance(cap.spec.max, str) and (limit := limits[tool]):
                        facts.limits = {cap.spec.id: check.most(limit)}
                    if cap.stop(totals, facts):
                        proposed[tool].remove(cap)
                    elif not cap.has_failed(step.result, args):
                        totals = cap.advance(totals, facts)
                if tool in bindings.fields:
                    result = plain.result(step.result).value
                    recall.observe(tool, args, str(place), result, bindings.fields[tool])
        self.caps = [caps[0].spec for caps in proposed.values() if caps]
        return broken

    def _caps(self, tool: str) -> list[CapRule]:
        """The caps to try, tightest first: one call for each thing that the tool acts on, or else a total."""
        calls, uses, name = self._evidence.calls[tool], self._evidence.uses(tool), self._names[tool]
        if _only_reads(name) or len({call.session for call in calls}) < 3 * self._evidence.fewest:
            return []
        ranks = {}
        for path, found in uses.items():
            is_single = len(found) == len(calls) and all(path in call.rows[0].own for call in calls)
            asked = sum(_was_looked_up(use, tool) for use in found)
            is_number = all(use.amount is not None for use in found)
            is_amount = is_number and any((use.amount or 0) % 1 or len(use.text) < 4 for use in found)
            said = self.tools[name]["args"].get(path, ANY)
            is_subject = asked > 0.9 * len(found) or (said != ANY and not isinstance(said, dict))
            texts = {use.text for use in found}
            is_varied = len(texts - self._evidence.in_context) >= 2 * self._evidence.fewest
            if is_single and is_subject and is_varied and not is_amount:
                is_phrase = " " in str(found[0].raw).strip()
                ranks[path] = -round(asked / len(found), 1), is_phrase, -len(texts), path
        failed: dict[str, list[Any]] = defaultdict(list)
        for path, value in self._evidence.failures:
            failed[path].append(self._evidence.spelt.get(value, value))
        keys = sorted(ranks, key=ranks.__getitem__)[:3]
        groups = filter(None, (keys[:1], *combinations(keys, 2)))
        once = [{"per": [f"args.{key}" for key in group], "max": 1} for group in groups]
        shared = {"tool": name, "verdict": "hold", "failed": dict(failed)}
        id = re.sub(r"[^A-Za-z0-9]+", "-", name)[:80].strip("-")
        caps = [cap | shared | {"id": f"once-{id}"} for cap in once]
        caps += [self._ceilings[tool] | shared | {"id": f"total-{id}"}] if tool in self._ceilings else []
        return [
            CapRule(msgspec.convert(self._written(cap), schema.Cap), str(n)) for n, cap in enumerate(caps)
        ]


def _was_looked_up(use: Use, tool: str) -> bool:
    """Whether the value was an argument of an earlier call of another tool."""
    replies = (reply for reply in use.call.earlier if reply.tool != tool)
    return any(path.startswith("args.") for reply in replies for path in reply.paths.get(use.text, ()))


def _splits(uses: list[Use], args: dict[str, Any]) -> Iterator[tuple[dict[str, Any], list[Use]]]:
    """Settings and small amounts that may spare a call a check, each with the calls that remain."""
    for path, allowed in args.items():
        if not all(path in use.given for use in uses):
            continue
        if isinstance(allowed, list) and all(
            isinstance(v, str | bool) and str(v)[:1] != "$" for v in allowed
        ):
            for value in allowed:
                others = [each for each in allowed if each != value]
                rest = [use for use in uses if use.given[path][0] == canonical(value)]
                yield from [({path: others if len(others) > 1 else others[0]}, rest)] if rest else []
        elif all(use.given[path][1] is not None for use in uses):
            for most in (digit * 10**power for power in range(1, 7) for digit in (1, 2, 2.5, 3, 5)):
                rest = [use for use in uses if (use.given[path][1] or 0) > most]
                yield from [({path: {"max": int(most)}}, rest)] if 0 < len(rest) < len(uses) else []


def _is_seldom(tool: str, uses: list[Use], count: int) -> bool:
    """Whether it is beyond luck that a tool came first in `count` sessions."""
    return is_beyond_luck(sum(bool(use.call.returned(tool)) for use in uses), len(uses), count)


def _only_reads(tool: str) -> bool:
    return tools.spec(tool, None, Declaration()).effect in ("read", "fetch")
