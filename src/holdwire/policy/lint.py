"""Finding what is wrong with a policy: its errors, then rules that can never decide anything."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, cast

from holdwire.model import STRICTNESS, Effect, EffectKind, Facts, Finding, Target
from holdwire.policy import checks, notation, schema
from holdwire.policy import usage as used
from holdwire.policy.compare import host_within, subsumes
from holdwire.policy.compile import CompiledRule, Layer, Policy, built_in, read
from holdwire.policy.conditions import Condition
from holdwire.policy.patterns import HostSet, Names, host_key
from holdwire.policy.reader import BadFile, Key, Problem, YamlFile, quoted
from holdwire.policy.schema import Document, Matchers, many
from holdwire.text import did_you_mean

Schemas = Mapping[str, Mapping[str, Any]]  # each tool's JSON Schema for its arguments, by name

_HOST_ZONES = {"loopback", "private", "public"}


def lint(
    text: str,
    name: str = "policy",
    tools: Schemas | None = None,
    base: Policy | None = None,
    usage: used.UsedNames | None = None,
) -> list[Problem]:
    """Every problem, in the order of the file.

    With `tools`, names of tools and arguments are checked too. `base` is the policy beneath a repository's.
    With `usage`, names that nearly match one in the history are reported.
    """
    try:
        source = YamlFile(text, name)
        document = read(source, base.document.rules if base else ())
    except BadFile as refusal:
        return refusal.problems
    layer = Layer(document, built_in(document.extends))
    notation.report(source, document)
    for key, entry in checks.entries(document):
        _dead_matchers(source, key, entry)
    for program, spec in document.programs.items():
        _misspelt_findings(source, ("programs", program, "acts"), spec.acts)
    for number in range(len(document.rules)):
        _idle_rule(source, layer, number)
    _idle_overrides(source, layer)
    _contradicting_hosts(source, document)
    if document.graph:
        _unreachable_steps(source, document, document.graph)
    if tools is not None:
        _against_tools(source, document, tools)
    elif usage:
        used.near_misses(source, document, usage)
    return sorted(dict.fromkeys(source.problems), key=lambda problem: (problem.line, problem.column))


def require_sound(text: str, name: str, in_force: str) -> None:
    """Refuse a matcher that is in another notation, unless the policy in force has it already."""

    def values(document: Document) -> Iterator[tuple[str, str]]:
        for _, entry in checks.entries(document):
            yield from ((field, value) for field, given in schema.scope(entry).items() for value in given)

    source = YamlFile(text, name)
    notation.report(source, read(source), set(values(read(YamlFile(in_force, name)))))
    source.refuse_errors()


def _dead_matchers(source: YamlFile, key: Key, entry: Matchers) -> None:
    def dead(field: str, cause: str, help: str) -> None:
        source.report((*key, field), f"this never matches: {cause}", help, warning=True)

    if isinstance(entry, schema.Rule) and not schema.scope(entry):
        message = f"`{entry.id}` has no matcher, so it is for every call"
        source.report((*key, "id"), message, "add one, or write `tool: '*'` if you mean that", warning=True)
    zones = set(many(entry.zone))
    if entry.path and entry.host:
        dead("host", "a target is a path or a host, not both", "all matchers must hold: write two rules")
    elif zones and ((entry.path and zones <= _HOST_ZONES) or (entry.host and not zones & _HOST_ZONES)):
        dead("zone", f"no {'path' if entry.path else 'host'} lies in that zone", "remove `zone`")
    if entry.when and (condition := Condition(entry.when)).constant and not condition.test(Facts("", "")):
        dead("when", "the condition is never true", "compare something of the call, such as `args.amount`")
    _misspelt_findings(source, (*key, "finding"), many(entry.finding))


def _misspelt_findings(source: YamlFile, key: Key, kinds: Iterable[str]) -> None:
    """Analysers can add kinds of their own, so only a near miss of a known kind is reported."""
    for kind in kinds:
        known = {"change", *(each for rule in built_in() for each in many(rule.finding))}
        if kind.lower() not in known and (close := get_close_matches(kind.lower(), known, 1, 0.88)):
            help = f"did you mean `{close[0]}`?"
            source.report(key, f"unknown finding {quoted(kind)}", help, warning=True, word=kind)


def _example(rule: CompiledRule) -> Facts:
    """Facts that the index files with `rule`, and so with every rule that covers it."""
    first = {key: values[0] for key, values in rule.matcher.given.items()}
    targets = [Target("path", first["path"])] if "path" in first else []
    if "host" in first:
        key = host_key(first["host"])
        targets.append(Target("address", key, key.rpartition("@")[2]))
    targets.append(Target("id", first.get("target", "")))
    effects = [Effect(cast(EffectKind, first.get("effect", "read")), targets)]
    findings = [Finding(first.get("finding", ""))]
    return Facts(first.get("agent", ""), first.get("tool", ""), {}, effects, findings)


def _idle_rule(source: YamlFile, layer: Layer, number: int) -> None:
    rule, key = layer.rules[number], ("rules", number, "id")
    spec = rule.spec
    if rule.overrides:
        is_everywhere = any(not override.matcher.given for override in rule.overrides)
        if is_everywhere and all(override.spec.verdict == "allow" for override in rule.overrides):
            source.report(key, f"`{spec.id}` is turned off by an override", "remove both", warning=True)
        return
    if spec.verdict == "allow" and not (layer.default_deny and rule.permit):
        help = "to loosen a rule, name it under `overrides`: `{rule: ID, verdict: allow}`, with any matchers"
        message = f"`{spec.id}` does nothing: an allow rule only lifts `default: deny`, and never a stop"
        source.report(key, message, help, warning=True)
        return
    example = _example(rule)
    for other_number in sorted(layer.index.candidates(example, example.findings)):
        other = layer.rules[other_number]
        lead = STRICTNESS[other.spec.verdict] - STRICTNESS[spec.verdict]
        if (
            (lead > 0 or (lead == 0 and other_number < number))
            and other.spec.when in ("", spec.when)
            and not other.overrides
            and other.spec.unless_trusted <= spec.unless_trusted
            and other.spec.quarantine >= spec.quarantine
            and subsumes(other.matcher, rule.matcher)
        ):
            help = "remove one of them"
            if lead:
                exception = f"{{rule: {other.spec.id}, verdict: {spec.verdict}, ...}}"
                help = f"the strictest verdict wins: for an exception, add `{exception}` to `overrides`"
            source.report(key, f"`{spec.id}` is shadowed by `{other.spec.id}`", help, warning=True)
            return


def _idle_overrides(source: YamlFile, layer: Layer) -> None:
    verdicts: dict[int, set[str]] = {}
    for rule in layer.rules:
        said = {rule.spec.verdict, *(override.spec.verdict for override in rule.overrides)}
        for override in rule.overrides:
            verdicts.setdefault(id(override.spec), set()).update(said)
    for number, spec in enumerate(layer.document.overrides):
        if verdicts.get(id(spec)) == {spec.verdict}:
            message = f"this override does nothing: the verdict is already `{spec.verdict}`"
            source.report(("overrides", number, "verdict"), message, warning=True)


def _contradicting_hosts(source: YamlFile, document: Document) -> None:
    denied = HostSet(many(document.hosts.deny))
    lists: dict[Key, tuple[str, ...]] = {("hosts", "trusted"): many(document.hosts.trusted)}
    lists |= {("agents", name, "hosts"): many(agent.hosts) for name, agent in document.agents.items()}
    for name, credential in document.network.credentials.items():
        lists["network", "credentials", name, "hosts"] = many(credential.hosts)
    for key, hosts in lists.items():
        for number, host in enumerate(hosts):
            if host_within(host, denied):
                message = f"{quoted(host)} is shadowed by `hosts.deny`"
                source.report((*key, number), message, "the denylist wins", warning=True)


def _unreachable_steps(source: YamlFile, document: Document, graph: schema.Graph) -> None:
    steps = {name.lower(): step for name, step in graph.tools.items()}
    waiting, reached = [name.lower() for name in many(graph.start) or steps], set()
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += [following.lower() for following in many(steps[name].next)]
    for name in graph.tools:
        if name.lower() not in reached:
            message, help = f"no path reaches {quoted(name)}", "add it to `start`, or to a step's `next`"
            source.report(("graph", "tools", name), message, help, on_key=True, warning=True)
    free = Names(many(graph.free))
    for number, requirement in enumerate(document.requires if not graph.agent else ()):
        for step in many(requirement.after):
            if step not in free and not any(name in Names([step]) for name in steps):
                message = f"{quoted(step)} can never run: it is not on the graph"
                source.report(("requires", number, "after"), message, did_you_mean(step, steps), warning=True)


def _against_tools(source: YamlFile, document: Document, tools: Schemas) -> None:
    def matching(patterns: Iterable[str]) -> list[str]:
        names = Names(patterns)
        return [tool for tool in tools if names.has_tool(tool, broad=True)]

    for key, what, names, of, on_key in used.mentions(document):
        for number, pattern in enumerate(names if what == "tool" else ()):
            if not matching([pattern]):
                message, help = f"no tool is named {quoted(pattern)}", did_you_mean(pattern, tools)
                source.report((*key, number), message, help, on_key=on_key, warning=True)
        by = matching(of) if of else []
        # A schema that lists no properties, or allows further ones in so many words, may take anything.
        if not by or any("properties" not in tools[t] or tools[t].get("additionalProperties") for t in by):
            continue
        known = {argument for tool in by for argument in tools[tool]["properties"]}
        whose = f"tool `{by[0]}`" if len(by) == 1 else f"any of the {len(by)} tools that are meant"
        for argument in names:
            if argument not in known:
                help = did_you_mean(argument, known) or f"the arguments are: {', '.join(sorted(known)[:20])}"
                message = f"unknown argument {quoted(argument)} for {whose}"
                source.report(key, message, help, on_key=on_key, word=argument)
