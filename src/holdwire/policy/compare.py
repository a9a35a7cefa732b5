"""Comparing two compiled policies: which calls they may judge differently, and whether one only tightens."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import asdict, replace

from holdwire.model import STRICTNESS, Declaration, Target
from holdwire.policy import schema
from holdwire.policy.compile import CompiledRule, Layer, Policy
from holdwire.policy.matching import Matcher
from holdwire.policy.patterns import HostSet, Names, host_key, is_glob
from holdwire.policy.schema import Document, Matchers, bare, many

# The keys that `loosenings` reasons about. A change to any other key counts as loosening.
_UNDERSTOOD = {
    "version", "extends", "default", "rules", "overrides", "hosts", "agents", "tools", "packages", "graph",
    "requires", "caps", "prompts", "network",
}  # fmt: skip


def subsumes(wide: Matcher, narrow: Matcher) -> bool:
    """Whether `wide` certainly matches all that `narrow` does."""
    if narrow.broad and not wide.broad:
        return False
    if narrow.findings and not wide.findings and (wide.on_target or wide.on_effect):
        return False  # they would look at different targets
    return all(
        (key in ("agent", "tool") and "*" in values)
        or (key in narrow.given and all(_within(key, value, values) for value in narrow.given[key]))
        for key, values in wide.given.items()
    )


def _within(key: str, value: str, patterns: tuple[str, ...]) -> bool:
    if value in patterns:
        return True
    if key == "host":
        return host_within(value, HostSet(patterns))
    if key == "path":
        folders = (pattern.removesuffix("**").rstrip("/") for pattern in patterns)
        # Without its last slash, as `keys/` means any folder of that name and `keys/**` only the workspace's.
        return any(folder and value.rstrip("/").startswith(folder + "/") for folder in folders)
    if key in ("agent", "tool", "via", "target") and "[" not in value:
        return value in Names(pattern for pattern in patterns if "?" not in pattern and "[" not in pattern)
    return False


def host_within(pattern: str, hosts: HostSet) -> bool:
    """Whether `hosts` covers all that a host pattern does."""
    key = host_key(pattern)
    if "/" in key:
        return not hosts.keys.isdisjoint([key, "*"])
    return Target("address" if "@" in key else "host", key, key.rpartition("@")[2]) in hosts


class RuleChange(NamedTuple):
    """A rule or setting that differs. A call that none of `scopes` matches is not affected by it."""

    id: str
    scopes: tuple[Matchers, ...]


class PolicyDiff:
    """Where two policies may judge recorded facts differently.

    `stateful` says that a graph, required step or cap differs, so that whole sessions must be replayed.
    """

    def __init__(self, old: Policy, new: Policy) -> None:
        blank = Layer(Document(version=1), [])
        count = max(len(old.layers), len(new.layers))
        pairs = list(zip((*old.layers, blank)[:count], (*new.layers, blank)[:count], strict=True))
        self.changes = [change for before, after in pairs for change in _changes(before, after)]
        self.stateful = any(_stateful(a.document) != _stateful(b.document) for a, b in pairs)


def _stateful(document: Document) -> object:
    return document.graph, document.requires, document.caps


def _by_id(rules: Iterable[CompiledRule]) -> defaultdict[str, list[CompiledRule]]:
    found = defaultdict(list)
    for rule in rules:
        found[rule.spec.id].append(rule)
    return found


def _changes(old: Layer, new: Layer) -> Iterator[RuleChange]:
    before, after = old.document, new.document
    if old.default_deny != new.default_deny:
        yield RuleChange("default", (Matchers(),))
    listed = before.agents | after.agents
    if agents := tuple(name for name in listed if before.agents.get(name) != after.agents.get(name)):
        yield RuleChange("agents", (Matchers(agent=agents),))
    vouching_differs = (before.hosts.trusted, before.packages) != (after.hosts.trusted, after.packages)
    olds, news = _by_id(old.rules), _by_id(new.rules)
    for id in dict.fromkeys([*olds, *news]):
        rules = olds[id] + news[id]
        said = [[(rule.spec, [o.spec for o in rule.overrides]) for rule in side[id]] for side in (olds, news)]
        if said[0] == said[1] and not (vouching_differs and any(r.spec.unless_trusted for r in rules)):
            continue
        scopes = [bare(rule.spec) for rule in rules if not _from_lists(rule)]
        if listed and any(map(_from_lists, rules)):
            scopes.append(Matchers(agent=tuple(listed)))
        if id == "hosts.deny" and len(rules) == 2 and not any(rule.overrides for rule in rules):
            hosts = set(many(before.hosts.deny)) ^ set(many(after.hosts.deny))
            scopes = [Matchers(host=tuple(sorted(hosts)))] if hosts else []
        if scopes:
            yield RuleChange(id, tuple(dict.fromkeys(scopes)))


def _from_lists(rule: CompiledRule) -> bool:
    """Whether a rule's findings come from the policy's own host lists, and so are in no recorded facts."""
    return any(kind.startswith("hosts.") for kind in rule.matcher.findings)


def loosenings(old: Policy, new: Policy) -> list[str]:
    """Each way in which `new` may let more through than `old`. What cannot be proven safe is listed."""
    found = ["the repository's policy is dropped"] if len(new.layers) < len(old.layers) else []
    for before, after in zip(old.layers, new.layers, strict=False):
        found += _looser_rules(before, after)
        found += _looser_lists(before.document, after.document)
        found += _looser_settings(before.document, after.document)
    return list(dict.fromkeys(found))


def _looser_rules(old: Layer, new: Layer) -> Iterator[str]:
    news = _by_id(new.rules)
    for rule in old.rules:
        stops = rule.spec.verdict != "allow" or any(o.spec.verdict != "allow" for o in rule.overrides)
        unused = rule.spec.id == "hosts.deny" and not old.document.hosts.deny
        if stops and not unused and not any(_as_strict(rule, other) for other in news[rule.spec.id]):
            yield f"the rule `{rule.spec.id}` is {'loosened' if news[rule.spec.id] else 'removed'}"
    if old.default_deny and not new.default_deny:
        yield "calls with no rule are allowed"
    elif old.default_deny:
        olds = _by_id(old.rules)
        for rule in new.rules:
            known = (other.permit for rules in (olds[rule.spec.id], old.rules) for other in rules)
            if rule.permit and not any(permit and subsumes(permit, rule.permit) for permit in known):
                yield f"the rule `{rule.spec.id}` lifts the default denial"


def _as_strict(old: CompiledRule, new: CompiledRule) -> bool:
    if (
        STRICTNESS[new.spec.verdict] < STRICTNESS[old.spec.verdict]
        or new.spec.unless_trusted > old.spec.unless_trusted
        or new.spec.quarantine < old.spec.quarantine
        or new.spec.source != old.spec.source
        or not subsumes(new.matcher, old.matcher)
        or (new.overrides and new.matcher.given.keys() != old.matcher.given.keys())
    ):
        return False
    before, after = (
        {(bare(o.spec), o.matcher.broad, STRICTNESS[o.spec.verdict]) for o in rule.overrides}
        for rule in (old, new)
    )
    strictest = max([STRICTNESS[old.spec.verdict], *(level for *_, level in before)])
    loosest = min([STRICTNESS[new.spec.verdict], *(level for *_, level in after)])
    return all(level >= strictest for *_, level in after - before) and all(
        level <= loosest for *_, level in before - after
    )


def _looser_lists(old: Document, new: Document) -> Iterator[str]:
    trusted = HostSet(many(old.hosts.trusted))
    for host in many(new.hosts.trusted):
        if not host_within(host, trusted):
            yield f"the host `{host}` is trusted"
    for package in many(new.packages.allow):
        if package not in many(old.packages.allow):
            yield f"the package `{package}` is allowed"
    for port in sorted({*new.network.ports} - {*old.network.ports}):
        yield f"the port {port} is open to the sandbox"
    for name in sorted({*many(new.network.keep)} - {*many(old.network.keep)}):
        yield f"the variable `{name}` has its real value in the sandbox"
    for name in old.network.credentials | new.network.credentials:
        if old.network.credentials.get(name) != new.network.credentials.get(name):
            yield f"the credential `{name}` is changed"
    for name in many(old.prompts.untrusted):
        if name not in many(new.prompts.untrusted):
            yield f"the user turns of `{name}` are trusted"
    for name in old.agents.keys() - new.agents.keys():
        yield f"the allowlist of `{name}` is removed"
    for name, agent in new.agents.items():
        # An allowlist also vouches for its hosts, and a new one may take the place of a narrower one.
        known = HostSet(()) if old.agents else trusted
        if name in old.agents:
            known = HostSet(many(old.agents[name].hosts))
        for host in many(agent.hosts):
            if agent != old.agents.get(name) and ("*" in known.keys or not host_within(host, known)):
                yield f"the allowlist of `{name}` vouches for `{host}`"


def _looser_settings(old: Document, new: Document) -> Iterator[str]:
    def aim(said: Declaration) -> Declaration:
        return replace(said, trusted=False, private=False, sanitize=False)

    # A new entry takes the place of any glob that covers it.
    shadowing = any(is_glob(name) and aim(said) != Declaration() for name, said in old.tools.items())
    for name in old.tools | new.tools:
        a, b = old.tools.get(name, Declaration()), new.tools.get(name)
        if old.tools.get(name) != b and (
            b is None
            or (shadowing and name not in old.tools)
            or aim(a) != aim(b)
            or b.trusted > a.trusted
            or b.private < a.private
            or b.sanitize < a.sanitize
        ):
            yield f"the tool `{name}` is declared differently"
    if old.graph and old.graph != new.graph:
        yield "the tool graph is changed"
    for requirement in old.requires:
        if not any(_stricter(requirement, other) for other in new.requires):
            yield f"the required step `{requirement.id}` is changed"
    for cap in old.caps:
        if not any(
            _is_within(other.max, cap.max) and _stricter(cap, replace(other, max=cap.max))
            for other in new.caps
        ):
            yield f"the cap `{cap.id}` is loosened"
    for key, value in asdict(new).items():
        if key not in _UNDERSTOOD and value != getattr(old, key):
            yield f"`{key}` is changed"


def _is_within(new: float | str, old: float | str) -> bool:
    return new == old if isinstance(new, str) or isinstance(old, str) else new <= old


def _stricter(old: schema.Requirement | schema.Cap, new: schema.Requirement | schema.Cap) -> bool:
    return new in (old, replace(old, verdict="deny"))
