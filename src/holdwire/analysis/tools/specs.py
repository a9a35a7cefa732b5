"""A tool's spec, from the first of these that knows it: the policy, a pack, its definition, its name."""

import re

from msgspec.structs import replace

from holdwire.analysis.tools import guess, names, packs, roles
from holdwire.analysis.tools.words import ARGUMENTS, LONGEST, NOUNS, PROGRAMS, VERB_GROUPS, english
from holdwire.model import Declaration, Definition, EffectKind, Given, ResultKind, SpecSource, Stake, ToolSpec

_MOST_CACHED = 4096
_UNDECLARED = Declaration()
_STAKES: dict[EffectKind, Stake] = {"read": "none", "fetch": "none", "write": "own", "install": "own"}
_HTTP_VERBS = frozenset({"delete", "get", "head", "patch", "post", "put"})
_PREFIXED = re.compile(r"mcp__(.+)__(.+)|(?:MCP|mcp):()(.+)|mcp_([^_]+)_(.+)", re.S)
_UNNAMED = "?"  # a server that has no name is still no client

_cached: dict[str, tuple[tuple[Definition | None, Declaration], ToolSpec]] = {}


def spec(tool: str, definition: Definition | None = None, declaration: Declaration = _UNDECLARED) -> ToolSpec:
    """The spec of a tool, worked out again only when its definition or declaration changes."""
    known = _cached.get(tool)
    if known and known[0] == (definition, declaration):
        return known[1]
    found = _declared(_known(tool[-LONGEST:], definition), declaration)
    if len(_cached) >= _MOST_CACHED:
        _cached.clear()
    if len(tool) <= LONGEST:
        _cached[tool] = (definition, declaration), found
    return found


def label_of(spec: ToolSpec) -> str:
    """The nearest of `names.LABELS`."""
    label = "step/none" if spec.step else f"{spec.effect}/{spec.stake}"
    if label in names.RANK:
        return label
    return next(each for each in names.LABELS if each.startswith(spec.effect))


def labelled(spec: ToolSpec, label: str, phrase: names.Phrase | None = None) -> ToolSpec:
    """The spec with another effect and stake, and with the words that gave them."""
    effect, _, stake = label.partition("/")
    step = effect == "step"
    spec = replace(
        spec, effect="read" if step else effect, stake=stake, step=step, inside=spec.inside and step
    )
    return replace(spec, verb=phrase.verb or spec.verb, nouns=spec.nouns | phrase.nouns) if phrase else spec


def own_name(tool: str, definition: Definition | None = None) -> tuple[str, str]:
    """A tool's server, if it has one, and the name that the server gives it."""
    listed = definition.server if definition else ""
    if match := _PREFIXED.fullmatch(tool):
        server, name = (part for part in match.groups() if part is not None)
        if "__" in tool or not server or names.read(english(name)).verb:
            return server or listed or _UNNAMED, name
    server, _, name = tool.rpartition("__")
    return (server, name) if server and name else (listed, tool)


def _known(tool: str, definition: Definition | None) -> ToolSpec:
    server, name = own_name(tool, definition)
    entry = _entry(server, name)
    guessed = guess.guess(name, None if entry else definition, dashed=not server)
    phrase = guessed.phrase
    context = frozenset(english(server)) & (NOUNS["browser"] | NOUNS["sql"] | NOUNS["memory"])
    nouns = phrase.nouns | context
    if entry:
        return _packed(entry, phrase.verb, nouns)
    described = definition and (definition.description or definition.schema or definition.annotations)
    source: SpecSource = "definition" if described else "name"
    found = labelled(ToolSpec(source=source, verb=phrase.verb, nouns=nouns), guessed.label)
    found = _completed(replace(found, given=_given(name, found, phrase, definition)))
    if not server and _asks_user(name):
        found = replace(found, result="user")
    return replace(found, roles=tuple(roles.from_schema(definition.schema, found))) if definition else found


def _entry(server: str, name: str) -> packs.Entry | None:
    if server:
        return packs.find(server, name) or (_shared(name) if server == _UNNAMED else None)
    # Copilot and others put the server's name before a dash, a dot or a slash.
    splits = ((name[: at.start()], name[at.end() :]) for at in re.finditer(r"(?<=.)[-./:]", name))
    return packs.find("", name) or next(filter(None, (packs.find(*split) for split in splits)), None)


def _shared(name: str) -> packs.Entry | None:
    """The entry of a server's tool that is known by its name alone. A client's own tools do not count."""
    for pack in packs.with_bare(name):
        if packs.index()[pack].servers and (entry := packs.entries(pack).get(name)):
            return entry
    return None


def _packed(entry: packs.Entry, verb: str, nouns: frozenset[str]) -> ToolSpec:
    stake = entry.stake or _STAKES.get(entry.effect, "grave")
    verb = verb if entry.verb is None else entry.verb
    found = ToolSpec(
        entry.effect, stake, "pack", entry.step, entry.inside, verb, nouns.union(entry.nouns.split())
    )
    found = _completed(replace(found, given=entry.given))
    return replace(
        found,
        private=found.private if entry.private is None else entry.private,
        result=entry.result or found.result,
        remembers=found.remembers if entry.remembers is None else entry.remembers,
        outsider=tuple(entry.outsider.split()),
        roles=tuple(entry.roles.items()),
    )


def _declared(found: ToolSpec, declaration: Declaration) -> ToolSpec:
    if declaration.private:
        found = replace(found, private=True)
    if not (declaration.effect or declaration.stake):
        return found
    effect = declaration.effect or found.effect
    stake = declaration.stake or (found.stake if effect == found.effect else _STAKES.get(effect, "grave"))
    if stake == "none" and _STAKES.get(effect) != "none":
        stake = "own"  # whatever changes something has its targets traced
    return replace(found, effect=effect, stake=stake, step=False, inside=False, source="policy")


def _on(spec: ToolSpec, *groups: str) -> bool:
    return any(not spec.nouns.isdisjoint(NOUNS[group]) for group in groups)


def _completed(spec: ToolSpec) -> ToolSpec:
    """The spec with what its words say about its results."""
    reads = spec.effect == "read" and not spec.step and not _on(spec, "published")
    keeps = _on(spec, "memory") and not _on(spec, "system", "reports") and spec.effect == "write"
    return replace(
        spec,
        private=spec.given == "sql" or (reads and _on(spec, "personal", "sql")),
        result=_result(spec),
        remembers=keeps or spec.verb in VERB_GROUPS["remembering"],
    )


def _asks_user(name: str) -> bool:
    """Only the application can ask its user. A server's word, or a description's, is not enough."""
    verb, *rest = english(name) or ("",)
    return verb == "ask" and NOUNS["asked"].issuperset(rest) and not {"human", "user"}.isdisjoint(rest)


def _result(spec: ToolSpec) -> ResultKind:
    if _on(spec, "agents") or spec.verb == "recall" or (spec.effect == "read" and "memory" in spec.nouns):
        return "agent"
    if spec.effect == "fetch" or _on(spec, "browser") or (spec.effect == "read" and _on(spec, "web")):
        return "web"
    opens = spec.effect == "read" and spec.verb not in ("list", "search", "find") and _on(spec, "documents")
    return "document" if opens or spec.verb == "ask" or spec.verb in VERB_GROUPS["transforms"] else "records"


def _given(name: str, spec: ToolSpec, phrase: names.Phrase, definition: Definition | None) -> Given:
    """What a general tool takes, by a name that says no more than how it is reached."""
    verb, nouns = phrase.verb, spec.nouns
    words = frozenset(english(name))
    browser = _on(spec, "browser")
    passes = not verb or verb in VERB_GROUPS["passing"]
    if (browser or "javascript" in nouns) and (verb in ("eval", "evaluate") or _on(spec, "scripts")):
        return "script" if passes or verb in ("eval", "evaluate") else ""
    if browser or nouns <= NOUNS["widgets"]:
        if verb in VERB_GROUPS["typing"] or (verb in ("press", "send") and "key" in nouns):
            return "type"
        if verb in VERB_GROUPS["clicking"] and (browser or verb in ("click", "press", "tap")):
            return "click"
    if passes and (_on(spec, "sql") or ("query" in words and nouns <= NOUNS["databases"] | {"query"})):
        return "sql" if nouns.isdisjoint(NOUNS["system"] - {"database"}) else ""
    if passes and not words.isdisjoint(PROGRAMS) and nouns - PROGRAMS.keys() <= NOUNS["generic"]:
        return "cli"
    if not words.isdisjoint(NOUNS["requests"]):
        only = nouns <= NOUNS["requests"] | NOUNS["generic"] | NOUNS["web"]
        if (only and (passes or verb in _HTTP_VERBS)) or (passes and words & {"api", "http", "rest"}):
            return "http"
    selects = definition and not phrase.plain and _has_selector(definition)
    general = not words.isdisjoint(VERB_GROUPS["general"]) and (not verb or verb in VERB_GROUPS["general"])
    return "action" if selects or general else ""


def _has_selector(definition: Definition) -> bool:
    return any(name.lower() in ARGUMENTS["selectors"] for name, _ in roles.properties(definition.schema))
