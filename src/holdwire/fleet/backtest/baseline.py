"""Where the candidate can differ, for the calls of each policy that history was recorded under."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from holdwire import policy
from holdwire.errors import PolicyError
from holdwire.fleet import releases
from holdwire.fleet.backtest.reach import NOTHING, Outlines, Reach
from holdwire.model import Decided, State
from holdwire.policy import Policy
from holdwire.policy.bindings import Bindings
from holdwire.policy.compare import PolicyDiff
from holdwire.policy.compile import BuiltIn, Layer, built_in, shipped
from holdwire.policy.matching import Matcher
from holdwire.policy.patterns import is_glob
from holdwire.policy.reader import normalise
from holdwire.policy.schema import Matchers
from holdwire.policy.stateful import GRAPH_RULES, GraphRule
from holdwire.state import Control

_MOST_WORDS = 200  # ClickHouse searches for at most 255 at once


class Prefilter(NamedTuple):
    """A scope can only match calls to one of `hosts` or beneath it, or with one of `words` in a target."""

    hosts: frozenset[str] = frozenset()
    words: frozenset[str] = frozenset()
    on_paths: bool = False
    in_folder: bool = False  # so that deleting the folder reaches it, with no word in the target


ANY_CALL = Prefilter()


def _prefilter(scope: Matchers) -> Prefilter:
    matcher = Matcher(scope, broad=True)
    hosts = matcher.hosts
    if hosts and not hosts.networks and hosts.keys.isdisjoint(["*", "localhost"]):
        return Prefilter(hosts=frozenset(key.rpartition("@")[2].removeprefix("*.") for key in hosts.keys))
    words = [path.key.removeprefix("*") for path in matcher.paths]
    words = words or [_longest_run(value) for value in matcher.given.get("target", ())]
    if scope.finding or not words or not all(word and word.isascii() for word in words):
        return ANY_CALL
    in_folder = any((path.anchor, path.parts[:1]) != ("root", ["**"]) for path in matcher.paths)
    return Prefilter(words=frozenset(words), on_paths=bool(matcher.paths), in_folder=in_folder)


def _longest_run(glob: str) -> str:
    runs = glob.partition("[")[0].replace("?", "*").split("*") if is_glob(glob) else [glob]
    return max(runs, key=len).lower()


@cache
def _default_reach() -> Reach:
    return Reach(policy.default())


def _is_as_by_default(call: Decided) -> bool:
    """Whether the default policy says to every call of this kind what was recorded."""
    ruling = policy.decide(policy.default(), State(call.standing, call.killed), call.facts)
    return ruling.verdict == (call.would or call.verdict) and _default_reach().reads(call.facts) == NOTHING


def _rebound(old: Policy, new: Policy) -> list[Bindings]:
    before, after = old.document.bindings, new.document.bindings
    entries = (*before.items(), *after.items())
    return [Bindings(agent, entry) for agent, entry in entries if before.get(agent) != after.get(agent)]


def _declares_otherwise(old: Policy, new: Policy, tool: str) -> bool:
    before, after = old.declaration(tool), new.declaration(tool)
    return before != after and replace(before, sanitize=after.sanitize) != after


class Baseline:
    """One recorded policy. If its text is lost, only what no rule of the default could stop is trusted.

    With a `prior` policy, the calls are decided by that too, and its verdicts stand for the recorded ones.
    """

    def __init__(self, old: Policy | None, candidate: Policy, prior: Policy | None = None) -> None:
        if old and prior and old.document == prior.document and not PolicyDiff(old, prior).changes:
            prior = None  # the record is its verdict
        self._old, self._candidate, self.prior = old, candidate, prior
        self._compared = prior or old
        difference = PolicyDiff(self._compared or policy.default(), candidate)
        self.restated = self._compared is None or difference.stateful
        scopes = [(scope, _prefilter(scope)) for change in difference.changes for scope in change.scopes]
        if len({word for _, prefilter in scopes for word in prefilter.words}) > _MOST_WORDS:
            scopes = [(scope, ANY_CALL if prefilter.words else prefilter) for scope, prefilter in scopes]
        self.scopes = Outlines(scopes)
        self.hosts = {host for _, prefilter in scopes for host in prefilter.hosts}
        self._rebound = _rebound(self._compared or policy.default(), candidate)
        self._rebound_since = _rebound(old or policy.default(), candidate)
        self._keyed = [*candidate.keyed, *(prior.keyed if prior else ())]
        self._rules = {"default", "containment.heightened", *GRAPH_RULES}
        if old:
            self._rules.update(rule.spec.id for rule in old.rules)
            self._rules.update(part.spec.id for part in old.stateful if not isinstance(part, GraphRule))

    def is_suspect(self, call: Decided) -> bool:
        """Whether calls of this kind can change although they are in none of the scopes."""
        stopped = (call.would or call.verdict) != "allow"
        if self._compared is None:
            suspect = (stopped or bool(call.facts.findings)) and not _is_as_by_default(call)
        else:
            suspect = self.restated and stopped
        return suspect or self.is_outdated(call)

    def is_redeclared(self, tool: str, agent: str | None = None) -> bool:
        """Whether a tool's recorded facts cannot tell the two policies' verdicts apart."""
        return (
            self._is_capped(tool, agent)
            or self._is_changed(self._compared, self._rebound, tool, agent)
            or (self._is_changed(self._old, self._rebound_since, tool, agent) and self._is_touched(tool))
        )

    def _is_touched(self, tool: str) -> bool:
        """Facts that both policies outdate alike matter only where their rules differ."""
        return self.restated or any(self.scopes.of_tool(tool))

    def _is_changed(self, old: Policy | None, rebound: list[Bindings], tool: str, agent: str | None) -> bool:
        return bool(old and _declares_otherwise(old, self._candidate, tool)) or any(
            (entry.closed or entry.of_tool(tool)) and (agent is None or agent in entry.agents)
            for entry in rebound
        )

    def _is_capped(self, tool: str, agent: str | None) -> bool:
        """Whether a cap that may have changed bears on a tool, and needs more than a session's calls."""
        return any(
            (cap.matcher.tools is None or cap.matcher.tools.has_tool(tool, broad=True))
            and (agent is None or cap.matcher.names(agent, tool))
            for cap in self._keyed
            if self.restated and cap.looks_beyond
        )

    def is_outdated(self, call: Decided) -> bool:
        """Whether the candidate would have analysed the call into other facts."""
        tool = call.facts.tool
        if (is_redeclared := self.is_redeclared(tool, call.facts.agent)) or self._old:
            return is_redeclared
        declared = self._candidate.declaration(tool).effect
        is_new = declared is not None and all(effect.kind != declared for effect in call.facts.effects)
        return is_new and self._is_touched(tool)

    def is_outside(self, call: Decided) -> bool:
        """Whether something other than the policy stopped the call, and would under any policy."""
        if self._old:
            return call.rule not in self._rules
        return call.source in ("model", "quorum") or call.rule.startswith(
            ("middleware.", "containment.banned")
        )


@lru_cache(64)
def _under(release: BuiltIn, text: str) -> Policy:
    document = policy.parse(text).document
    return Policy(text, (Layer(document, built_in(document.extends, release)),))


def baselines(control: Control, candidate: Policy, versions: set[str], in_force: bool) -> dict[str, Baseline]:
    """A baseline for each of the versions, which are digests. `in_force` compares with the home's policy."""
    control.database.reopen_if_replaced()
    current = control.versions.in_force()
    prior = policy.parse(current) if in_force else None
    found: dict[str, Baseline] = {}
    known = [shipped(), *releases.earlier(control.home)]
    for text in map(normalise, _texts(control, current, candidate)):
        for release in known:
            if (version := release.version(text)) in versions and version not in found:
                with suppress(PolicyError):
                    found[version] = Baseline(_under(release, text), candidate, prior)
        if len(found) == len(versions):
            return found
    return dict.fromkeys(versions, Baseline(None, candidate, prior)) | found


def _texts(control: Control, in_force: str, candidate: Policy) -> Iterator[str]:
    yield from (in_force, policy.default().text, candidate.text)
    yield from (version.text for version in control.versions.all())
