"""The errors in a well-shaped policy: bad patterns and conditions, and names that refer to nothing."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any

from holdwire.analysis import programs
from holdwire.errors import PolicyError
from holdwire.policy import schema
from holdwire.policy.bindings import Bindings
from holdwire.policy.conditions import BadCondition, Condition
from holdwire.policy.matching import split_facts
from holdwire.policy.patterns import Names, PathPattern, host_key, is_glob
from holdwire.policy.reader import BadFile, Key, Problem, YamlFile, quoted
from holdwire.policy.schema import Document, Matchers, many
from holdwire.policy.shape import MAX_PROBLEMS, suggest
from holdwire.policy.stateful import GRAPH_RULES, key_path, labels, window
from holdwire.text import did_you_mean

MAX_RULE_GLOBS = 100  # each is tried against every rule

_RESERVED = ("default", "containment.*", "policy.broken", *GRAPH_RULES)
# What a rule in a user's file may claim to have decided it. A rule is never shown as a model or a person.
_SOURCES = ["policy", "flow", "decoy", "graph", "limit", "error"]


def entries(document: Document) -> Iterator[tuple[Key, Matchers]]:
    """Everything in a policy that has matchers, with its place."""
    for section in ("rules", "overrides", "requires", "caps"):
        for number, entry in enumerate(getattr(document, section)):
            yield (section, number), entry


def overridden(override: schema.Override, ids: Collection[str]) -> list[str]:
    """The ids that an override names, of the lower-case `ids`."""
    wanted = [pattern.lower() for pattern in many(override.rule)]
    if not any(map(is_glob, wanted)):
        return [id for id in wanted if id in ids]
    names = Names(wanted)
    return [id for id in ids if id in names]


def refuse_secrets(source: YamlFile) -> None:
    """A policy is copied to its history and to every guard, so even a comment in it must hold no secret."""
    from holdwire.analysis.secrets import UNSCANNED, scan

    data = source.text.encode(errors="replace")
    for secret in scan(data):
        if secret.about is not UNSCANNED:
            *earlier, line = data[: secret.start].decode(errors="replace").split("\n")
            message = f"the policy holds a secret ({secret.kind})"
            help = "leave it out: no rule is needed to keep a secret from being sent"
            raise BadFile([Problem(source.name, len(earlier) + 1, len(line) + 1, message, help)])


def check(
    source: YamlFile, document: Document, inherited: Collection[str], reserved: Collection[str]
) -> None:
    """Report every error. Overrides may name the `inherited` rules, and no rule may have a `reserved` id."""
    for key, entry in entries(document):
        for name in ("agent", "tool", "via", "target", "path"):
            _each(source, (*key, name), getattr(entry, name), partial(_as_meant, name))
        _each(source, (*key, "host"), entry.host, host_key)
        _each(source, (*key, "path"), entry.path, partial(PathPattern, broad=True))
        _each(source, (*key, "facts"), entry.facts, split_facts)
        if entry.facts and not entry.finding and not isinstance(entry, schema.Override):
            source.report((*key, "facts"), "`facts` are a finding's", "add `finding`")
        _each(source, (*key, "when"), entry.when or (), Condition)
        if isinstance(entry, schema.Cap):
            _each(source, (*key, "sum"), entry.sum or (), Condition)
            _each(source, (*key, "per"), entry.per, key_path)
            _each(source, (*key, "within"), entry.within or (), window)
        if isinstance(entry, schema.Rule) and entry.source not in _SOURCES:
            message = f"a rule cannot have the source `{entry.source}`"
            source.report((*key, "source"), message, suggest("", _SOURCES))
    _each(source, ("hosts", "deny"), document.hosts.deny, host_key)
    _each(source, ("hosts", "trusted"), document.hosts.trusted, _trusted_host)
    _each(source, ("packages", "allow"), document.packages.allow, _package)
    for name, credential in document.network.credentials.items():
        _each(source, ("network", "credentials", name, "hosts"), credential.hosts, _trusted_host)
        if name in many(document.network.keep):
            message = f"{quoted(name)} is also under `network.keep`"
            source.report(("network", "credentials", name), message, "remove one of them", on_key=True)
    for name, agent in document.agents.items():
        _each(source, ("agents", name, "hosts"), agent.hosts, host_key)
    for name, approvals in document.approvals.items():
        _each(source, ("approvals", name, "expire"), approvals.expire or (), _lifetime)
    for section in ("approvals", "agents", "tools"):
        _distinct(source, (section,), getattr(document, section))
    _check_bindings(source, document)
    for name, program in document.programs.items():
        for fault in programs.faults(program):
            source.report(("programs", name), fault)
    _check_ids(source, document, inherited, reserved)
    if document.graph:
        _check_graph(source, document.graph)


def _lifetime(text: str) -> None:
    with contextlib.suppress(PolicyError):
        if window(text) <= window("30d"):
            return
    raise PolicyError(f"a hold cannot wait for {quoted(text)}", "write `15m`, `8h` or up to `30d`")


def _check_bindings(source: YamlFile, document: Document) -> None:
    limited: set[str] = set()
    for name, bindings in document.bindings.items():
        _distinct(source, ("bindings", name, "tools"), bindings.tools)
        limited.update(Bindings(name, bindings, document.caps, source.report).limits)
    for number, cap in enumerate(document.caps):
        if isinstance(cap.max, str) and cap.id not in limited:
            help = "give a number, or a field of a record under `bindings`, such as `$order.total`"
            source.report(("caps", number, "max"), f"unknown source {quoted(cap.max)}", help)


def _each(source: YamlFile, key: Key, values: str | tuple[str, ...], attempt: Callable[[str], Any]) -> None:
    for number, value in enumerate(many(values)):
        if len(source.problems) >= MAX_PROBLEMS:
            return
        try:
            attempt(value)
        except PolicyError as error:
            word = error.word if isinstance(error, BadCondition) else ""
            source.report((*key, number), error.message, error.help, word=word)


def _as_meant(matcher: str, value: str) -> None:
    """Refuse what pasting from a page or a document brings along, as the rule would never match."""
    is_name = matcher not in ("target", "path")
    if value != value.strip() or not (value if is_name else value[:1] + value[-1:]).isprintable():
        help = "type it again, as it would never match"
        raise PolicyError(f"{quoted(ascii(value)[1:-1])} has a stray space or an invisible character", help)
    if value.startswith(tuple("\u201c\u201e\u2018")):
        raise PolicyError(f"{quoted(value)} is in typographic quotes", 'use `"`')


def _trusted_host(pattern: str) -> None:
    if host_key(pattern) == "*":
        help = "name the hosts, or override the rule that is in the way"
        raise PolicyError("`*` would trust every host", help)


def _package(name: str) -> None:
    if not all(name.partition(":")):
        raise PolicyError(f"{quoted(name)} names no ecosystem", f"write `pypi:{name}` or `npm:{name}`")


def _distinct(source: YamlFile, key: Key, names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if seen.setdefault(name.lower(), name) != name:
            message = f"duplicate key {quoted(name)}"
            source.report((*key, name), message, "letter case is ignored", on_key=True)


def _check_ids(
    source: YamlFile, document: Document, inherited: Collection[str], reserved: Collection[str]
) -> None:
    seen: set[str] = set()
    taken = Names([*reserved, *_RESERVED])
    for key, entry in entries(document):
        if not isinstance(entry, schema.Rule | schema.Requirement | schema.Cap):
            continue
        if entry.id in taken:
            help = f"to change it, add `{{rule: {entry.id}, verdict: {entry.verdict}}}` to `overrides`"
            help = help if entry.id.lower() in inherited else "choose another id"
            source.report((*key, "id"), f"`{entry.id}` is the id of a built-in rule", help)
        elif entry.id.lower() in seen:
            source.report((*key, "id"), f"duplicate id `{entry.id}`", "give each rule its own id")
        seen.add(entry.id.lower())
    known = {*inherited, *(rule.id.lower() for rule in document.rules)}

    def exists(id: str) -> None:
        if overridden(schema.Override(rule=id, verdict="deny"), known):
            return
        if id.lower() in seen or id in taken:
            raise PolicyError(f"{quoted(id)} cannot be overridden", "change it where it is set")
        help = did_you_mean(id[:100], known) or "`holdwire policy rules` lists them"
        raise PolicyError(f"unknown rule {quoted(id)}", help)

    def releasable(id: str) -> None:
        if id.lower() not in seen:
            exists(id)

    globs = sum(bool(is_glob(id)) for override in document.overrides for id in many(override.rule))
    if globs > MAX_RULE_GLOBS:
        source.report(("overrides",), f"overrides name rules by more than {MAX_RULE_GLOBS} globs", "use ids")
        return
    for number, override in enumerate(document.overrides):
        _each(source, ("overrides", number, "rule"), override.rule, exists)
    _each(source, ("judge", "release"), document.judge.release, releasable)


def _check_graph(source: YamlFile, graph: schema.Graph) -> None:
    tools = {name.lower() for name in graph.tools}
    given = {label for name, step in graph.tools.items() for label in labels(name, step)}

    def on_graph(name: str) -> None:
        if name.lower() not in tools:
            help = did_you_mean(name[:100], graph.tools) or "add it to `graph.tools`"
            raise PolicyError(f"{quoted(name)} is not on the graph", help)

    def is_given(label: str) -> None:
        if label not in given:
            raise PolicyError(f"no source has the label {quoted(label)}", did_you_mean(label[:100], given))

    _distinct(source, ("graph", "tools"), graph.tools)
    _each(source, ("graph", "start"), graph.start, on_graph)
    for name, step in graph.tools.items():
        key = ("graph", "tools", name)
        _each(source, (*key, "next"), step.next, on_graph)
        _each(source, (*key, "clears"), step.clears, is_given)
        if not name or is_glob(name) or not "".join([name, *many(step.labels)]).isprintable():
            help = "give a tool's whole name, and printable labels; globs belong in `graph.free`"
            source.report(key, f"{quoted(name)} cannot be a step", help, on_key=True)
        for field, role in (("labels", "source"), ("clears", "processor")):
            if getattr(step, field) and step.role != role:
                help = f"add `role: {role}`"
                source.report((*key, field), f"only a {role} has `{field}`", help, on_key=True)
        if step.role == "processor" and not step.clears:
            help = "list the labels under `clears`: a processor clears no others"
            source.report((*key, "role"), f"the processor {quoted(name)} clears nothing", help)
