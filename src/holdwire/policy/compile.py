"""Turning policy text into a `Policy`: whole, or not at all."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from holdwire.model import STRICTNESS, Declaration, Target, Verdict
from holdwire.policy import checks, notation, schema, stateful
from holdwire.policy.bindings import Bindings
from holdwire.policy.index import CACHED_NAMES, Index
from holdwire.policy.matching import Matcher
from holdwire.policy.patterns import HostSet, Names, specificity, spellings
from holdwire.policy.reader import BadFile, YamlFile, read_text
from holdwire.policy.schema import Document, many
from holdwire.policy.shape import fit

BUILT_IN = Path(__file__).with_name("default")
EMPTY = "version: 1\n"
_UNDECLARED = Declaration()
_shared_matcher = lru_cache(256)(Matcher)  # one override may name many rules


class CompiledOverride(NamedTuple):
    spec: schema.Override
    matcher: Matcher


class CompiledRule(NamedTuple):
    spec: schema.Rule
    matcher: Matcher
    overrides: tuple[CompiledOverride, ...]
    permit: Matcher | None  # where it stands in for the default, which no built-in rule does

    @property
    def is_off(self) -> bool:
        return self.spec.verdict == "allow" and not (self.permit or self.overrides)


def _compile_overrides(verdict: Verdict, overrides: list[schema.Override]) -> Iterator[CompiledOverride]:
    """An override is read broadly only if it is as strict as all that it could take the place of."""
    scopes = [frozenset(schema.scope(override)) for override in overrides]
    levels = {(keys, STRICTNESS[override.verdict]) for keys, override in zip(scopes, overrides, strict=True)}
    floor = max(STRICTNESS["hold"], STRICTNESS[verdict])
    needed = {keys: max([floor, *(level for fewer, level in levels if fewer < keys)]) for keys in set(scopes)}
    for keys, override in zip(scopes, overrides, strict=True):
        broad = STRICTNESS[override.verdict] >= needed[keys]
        yield CompiledOverride(override, _shared_matcher(override, broad))


def _compile_rule(spec: schema.Rule, overrides: list[schema.Override], own: bool) -> CompiledRule:
    compiled = tuple(_compile_overrides(spec.verdict, overrides)) if overrides else ()
    # A built-in rule that is off stops calls once it is tightened, so it is read as broadly as the others.
    matcher = Matcher(spec, broad=spec.verdict != "allow" or not own)
    if not own or spec.verdict == "deny" or spec.finding or spec.unless_trusted:
        return CompiledRule(spec, matcher, compiled, None)
    return CompiledRule(spec, matcher, compiled, Matcher(spec, broad=False) if matcher.broad else matcher)


class Layer:
    """One document's rules, with those that it inherits. Of several layers, the strictest answer wins."""

    def __init__(self, document: Document, inherited: Iterable[schema.Rule], prefix: str = "") -> None:
        self.document = document
        self.default_deny = document.default == "deny"
        specs = [(spec, True) for spec in document.rules]
        for spec in inherited:
            if spec.id == "hosts.deny" and document.hosts.deny:
                spec = replace(spec, host=document.hosts.deny, finding=())
            specs.append((spec, False))
        by_id: dict[str, list[schema.Override]] = {spec.id.lower(): [] for spec, _ in specs}
        for override in document.overrides:
            for id in checks.overridden(override, by_id):
                by_id[id].append(override)
        self.rules = [_compile_rule(spec, by_id[spec.id.lower()], own) for spec, own in specs]
        self.index = Index({at: rule.matcher for at, rule in enumerate(self.rules) if not rule.is_off})
        requirements = [stateful.RequirementRule(spec, prefix) for spec in document.requires]
        self.stateful: list[stateful.GraphRule | stateful.RequirementRule | stateful.CapRule] = [
            *([stateful.GraphRule(document.graph, prefix, requirements)] if document.graph else []),
            *requirements,
            *(stateful.CapRule(spec, prefix) for spec in document.caps),
        ]
        self._trusted = HostSet(many(document.hosts.trusted))
        self._packages = Names(map(_package_key, many(document.packages.allow)))
        self._allowlists = [
            (Names([name]), HostSet(many(document.agents[name].hosts)))
            for name in sorted(document.agents, key=specificity)
        ]
        self.allowlist = lru_cache(CACHED_NAMES)(self._find_allowlist)

    def _find_allowlist(self, agent: str) -> HostSet | None:
        hosts = next((hosts for names, hosts in self._allowlists if agent in names), None)
        return None if hosts and "*" in hosts.keys else hosts

    def vouches(self, agent: str, target: Target) -> bool:
        """Whether the policy itself names a target."""
        if target.kind == "package":
            return _package_key(target.value) in self._packages
        return target in self._trusted or target in (self.allowlist(agent) or ())


def _package_key(package: str) -> str:
    """PyPI reads `-`, `_` and `.` in a name as the same character."""
    return package.replace("_", "-").replace(".", "-") if package.lower().startswith("pypi:") else package


class RepoPolicy(NamedTuple):
    """A workspace's own policy file."""

    text: str
    trusted: bool


class Policy:
    """A compiled policy. `document` has all that it says, an untrusted repository's part aside."""

    def __init__(self, text: str, layers: tuple[Layer, ...], repository: RepoPolicy | None = None) -> None:
        self.text = text
        self.layers = layers
        self.repository = repository
        self.lapsed = False  # the repository's file was trusted, and has changed since
        self.document = layers[0].document
        self.version = shipped().version(text, repository)
        self.stateful = [rule for layer in layers for rule in layer.stateful]
        self.keyed = [rule for rule in self.stateful if isinstance(rule, stateful.CapRule) and rule.is_keyed]
        self.bindings = [
            (Bindings(agent, spec, layer.document.caps), layer is layers[0])
            for layer in layers
            for agent, spec in layer.document.bindings.items()
        ]
        self.bindings_of = lru_cache(CACHED_NAMES)(self._find_bindings)
        self._declared = [
            [(Names([name]), tools[name]) for name in sorted(tools, key=specificity)]
            for tools in (layer.document.tools for layer in layers)
        ]
        self._outsiders = Names(many(self.document.prompts.untrusted))
        self.sanitizes = any(said.sanitize for declared in self._declared for _, said in declared)
        self.declaration = lru_cache(CACHED_NAMES)(self._find_declaration)

    def _find_bindings(self, agent: str) -> list[tuple[Bindings, bool]]:
        """Every entry that binds an agent, and whether it is trusted to vouch."""
        return [entry for entry in self.bindings if agent in entry[0].agents]

    def _find_declaration(self, tool: str) -> Declaration:
        found = next((said for names, said in self._declared[0] if tool in names), _UNDECLARED)
        # Caution adds up, from every entry that could mean this tool.
        others = [
            said
            for declared in self._declared
            for names, said in declared
            if any(name in names for name in spellings(tool))
        ]
        if not others:
            return found
        private, sanitize = any(said.private for said in others), any(said.sanitize for said in others)
        return replace(found, private=private, sanitize=sanitize)

    def distrusts_user(self, agent: str) -> bool:
        """Whether an agent's user turns are an outsider's. Only a trusted file can say so."""
        return agent in self._outsiders

    @property
    def rules(self) -> list[CompiledRule]:
        return [rule for layer in self.layers for rule in layer.rules]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


class BuiltIn(NamedTuple):
    """The built-in rules of one release."""

    texts: tuple[str, ...]
    rules: tuple[schema.Rule, ...]
    digest: str

    def version(self, text: str, repository: RepoPolicy | None = None) -> str:
        return digest(f"{self.digest}\0{text}\0{repository}")[:12]


def read_built_in(texts: Iterable[str]) -> BuiltIn:
    sources = [YamlFile(text, "the built-in rules") for text in texts]
    rules = tuple(rule for source in sources for rule in fit(source, Document).rules)
    kept = tuple(source.text for source in sources)
    return BuiltIn(kept, rules, digest("".join(kept)))


@cache
def shipped() -> BuiltIn:
    return read_built_in(map(read_text, sorted(BUILT_IN.glob("*.yaml"))))


def built_in(extends: str = "default", release: BuiltIn | None = None) -> list[schema.Rule]:
    """The rules that a policy inherits. With `extends: none`, its own lists and failures still count."""
    return [
        rule
        for rule in (release or shipped()).rules
        if extends == "default"
        or rule.id.startswith(("hosts.", "binding."))
        or rule.source in ("limit", "error")
    ]


def read(source: YamlFile, more_rules: Collection[schema.Rule] = ()) -> Document:
    """The document in a file, once it is known to compile. Raises `BadFile` otherwise."""
    if source.text != EMPTY:  # which spares most commands the scanner
        checks.refuse_secrets(source)
    version = source.data.get("version") if isinstance(source.data, dict) else None
    if isinstance(version, int) and version > schema.FORMAT:
        message = f"version {version} is newer than this Holdwire reads"
        source.report(("version",), message, "upgrade Holdwire")
        raise BadFile(source.problems[-1:])
    document = fit(source, Document)
    inherited = [rule.id.lower() for rule in built_in(document.extends)]
    checks.check(source, document, inherited + [rule.id.lower() for rule in more_rules], inherited)
    source.refuse_errors()
    return document


@lru_cache(maxsize=4)  # many guards in one process mostly have one policy
def parse(text: str, name: str = "policy") -> Policy:
    """The policy in `text`, over the built-in rules. `name` stands for the file in messages."""
    source = YamlFile(text, name)
    document = notation.as_meant(read(source))
    return Policy(source.text, (Layer(document, built_in(document.extends)),))


def load(path: str | os.PathLike[str]) -> Policy:
    return parse(read_text(Path(path).expanduser()), os.fspath(path))


@cache
def default() -> Policy:
    return parse(EMPTY)


def with_repository(base: Policy, text: str, name: str, *, trusted: bool) -> Policy:
    """`base` together with a workspace's own policy, which can only tighten unless it is trusted."""
    source = YamlFile(text, name)
    document = notation.as_meant(read(source, base.document.rules))
    repository = RepoPolicy(source.text, trusted)
    if trusted:
        merged = schema.merge(base.document, document)
        return Policy(base.text, (Layer(merged, built_in(merged.extends)),), repository)
    # As a layer of its own, it can add stops and has no way to take one of the base's away.
    inherited = {rule.id.lower(): rule for rule in (*built_in(), *base.document.rules)}
    tightened = {
        id for o in document.overrides if o.verdict != "allow" for id in checks.overridden(o, inherited)
    }
    borrowed = [
        replace(rule, quarantine=False, verdict=rule.verdict if id.startswith("hosts.") else "allow")
        for id, rule in inherited.items()
        if id in tightened or id.startswith("hosts.")
    ]
    layer = Layer(_as_untrusted(document), borrowed, prefix="repository\t")
    return Policy(base.text, (*base.layers, layer), repository)


def _as_untrusted(document: Document) -> Document:
    """A stranger's file may not quarantine an agent, nor speak to it in Holdwire's name."""

    def attributed(text: str) -> str:
        return text and f"the repository's policy, which is not trusted, says: {text}"

    rules = tuple(
        replace(
            r, quarantine=False, source="policy", reason=attributed(r.reason), remedy=attributed(r.remedy)
        )
        for r in document.rules
    )
    return replace(document, rules=rules)


def holding_all(base: Policy, reason: str, remedy: str) -> Policy:
    """`base`, with every call that it would allow held: the stand-in for a file that cannot be read."""
    rule = schema.Rule(id="policy.broken", verdict="hold", source="error", reason=reason, remedy=remedy)
    layer = Layer(Document(version=1), [rule])
    return Policy(base.text, (*base.layers, layer), RepoPolicy("", trusted=False))
