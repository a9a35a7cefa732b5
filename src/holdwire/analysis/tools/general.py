"""Readers of what general tools are given: SQL, an HTTP request, an action, a manifest or a command line."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from holdwire.analysis import sql
from holdwire.analysis.tools import names
from holdwire.analysis.tools.effects import is_link
from holdwire.analysis.tools.names import RANK, Phrase
from holdwire.analysis.tools.roles import Leaf, properties, role, words_of
from holdwire.analysis.tools.words import (
    ARGUMENTS,
    LONGEST,
    NOUNS,
    PROGRAMS,
    VERB_GROUPS,
    VERBS,
    english,
    singular,
)
from holdwire.model import Analysis, Finding, ToolSpec

_STATEMENT = re.compile(
    r"(?:^|[;\r\n(]|\*/|\(')[ \t\ufeff]*+"
    r"(?:(?:alter|create|drop)\s++(?:table|database|schema|index|view|user|role)"
    r"|delete\s++from|truncate|insert\s++into|update\s++\S++\s++set"
    r"|(?:grant|revoke)\s.{0,200}?\s(?:to|from))\s"
    r"|^\s*+(?:select|with|explain|do|begin|merge|/\*|--).{0,2000}?\b(?:from|into|table)\b|\w/\*",
    re.I | re.S,
)
_SQL_LABELS = {
    "read": "read/none",
    "execute": "execute/grave",
    "grant": "grant/grave",
    "delete": "delete/grave",
}
_ADDING = ("insert", "create")  # these leave what was there as it was
_METHODS = {"POST": "create", "PUT": "update", "PATCH": "update", "DELETE": "delete"}
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_ALL_METHODS = {*_METHODS, *_SAFE_METHODS}
_ACCESS_KINDS = re.compile(
    r"(?:Cluster)?Role(?:Binding)?|Secret|ServiceAccount|\w*(?:Policy|WebhookConfiguration)"
)
_HOST_RIGHTS = ("privileged", "hostPID", "hostNetwork", "hostIPC")
_WRITING_STAGE = re.compile(rb"""\$(?:out|merge)[\\"' ]*+:""")
_LONGEST_ACTION = 60
_LONGEST_ROUTE = 1000
_DEEPEST_SUBCOMMAND = 5
_LONGEST_MANIFEST = 1 << 20


class Shown(NamedTuple):
    """One thing that a call's arguments show it to do."""

    label: str
    phrase: Phrase | None = None
    settles: bool = False  # it is what a general tool was given, so the tool's own label gives way
    leaves: Sequence[Leaf] = ()


Reader = Callable[[Analysis, list[Leaf]], Iterable[Shown]]


@lru_cache(maxsize=8192)
def _groups(name: str) -> frozenset[str]:
    """The groups of arguments that a name's last word is in. It is a body only by its whole name."""
    words = words_of(name)
    groups = {group for group, listed in ARGUMENTS.items() if words and words[-1] in listed}
    return frozenset(groups if ARGUMENTS["bodies"].issuperset(words) else groups - {"bodies"})


def named(found: list[Leaf], group: str) -> list[str]:
    return [value for name, _, value in found if group in _groups(name[-LONGEST:])]


def has_body(a: Analysis) -> bool:
    return any(value for name, value in a.call.args.items() if "bodies" in _groups(name[-LONGEST:]))


def searches(spec: ToolSpec) -> bool:
    return spec.verb in VERB_GROUPS["searching"] or not spec.nouns.isdisjoint(NOUNS["web"])


def statements(a: Analysis, found: list[Leaf]) -> Iterator[Shown]:
    spec = a.spec
    searching = searches(spec)
    # A database's tool may take statements under any name, such as `input`.
    stray = spec.given == "sql" or (not searching and not spec.nouns.isdisjoint(NOUNS["sql"]))
    given = named(found, "statements")
    binds = bool(given) and all(map(sql.binds_data, given))
    for name, _, value in found:
        words = words_of(name[-LONGEST:]) or ("",)
        if binds and words[-1] in ARGUMENTS["bound"]:
            continue
        is_statement = words[-1] in ARGUMENTS["statements"] or words == ("sql", "text")
        if not (is_statement and ("sql" in words or (spec.nouns & NOUNS["sql"] and not searching))):
            # A `query` may as well be words to search for.
            may_be = is_statement and (not searching or spec.nouns & (NOUNS["databases"] | NOUNS["sql"]))
            if not ((may_be or stray) and _STATEMENT.search(value)):
                continue
        reading = sql.read(value)
        a.facts.findings += [
            Finding(kind, f"the call runs `{text}`") for kind, text in reading.findings.items()
        ]
        nouns = frozenset(word for table in reading.tables for word in words_of(table)) | {"sql"}
        adds = reading.verb in _ADDING and not reading.findings
        # A new row is a new thing of its table's kind: a note, a message or a payment.
        made = names.label_of("create", nouns) if reading.verb == "insert" else "write/own"
        label = _SQL_LABELS.get(reading.kind, made if adds else "write/grave")
        leaves: list[Leaf] = [("table", "resource", table) for table in reading.tables]
        leaves += [(column, role(column, spec), text) for column, text in reading.values]
        phrase = Phrase(label, reading.verb, nouns, True)
        if reading.kind != "read" or spec.given == "sql":
            yield Shown(label, phrase, spec.given == "sql", leaves if reading.kind != "read" else ())


def request(a: Analysis, found: list[Leaf]) -> Iterator[Shown]:
    """`DELETE /users/4` deletes and `POST /refunds` pays. With a host, a request also fetches or sends."""
    spec = a.spec
    general = spec.given == "http"
    spelt = [value for name, _, value in found if name[-6:].lower() == "method"]
    methods = _ALL_METHODS.intersection(map(str.upper, [*spelt, spec.verb] if general else spelt))
    routes = named(found, "routes")
    linked = any(map(is_link, routes))
    if general and methods.isdisjoint(_METHODS):
        if has_body(a) or (not methods and spec.stake == "grave"):
            methods.add("POST")
        elif linked:
            methods.add("GET")
    for method in sorted(methods & _METHODS.keys() or methods) if routes else ():
        if method in _SAFE_METHODS:
            yield Shown("fetch/none" if linked else "read/none", None, general)
            continue
        if linked:
            yield Shown("send/grave", None, general)
        for route in routes:
            phrase = _route(_METHODS[method], route[:_LONGEST_ROUTE].partition("?")[0])
            if not linked or RANK[phrase.label] > RANK["send/grave"]:
                yield Shown(phrase.label, phrase, general)


@lru_cache(maxsize=256)
def _route(verb: str, route: str) -> Phrase:
    path = re.sub(r"^(?:\w+://|www\.)[^/]*", "", route)
    parts = [english(part) for part in re.split(r"[/:]", path) if re.fullmatch(r"[A-Za-z_.-]{3,40}", part)]
    last, before = (parts[-1] if parts else ()), (parts[-2] if len(parts) > 1 else ())
    if verb != "delete" and (own := names.read(last)).verb and (own.plain or own.label.endswith("grave")):
        return names.read([own.verb, *own.nouns, *(word for word in before if word not in VERBS)])
    nouns = frozenset(words_of(" ".join(last)))
    return Phrase(names.label_of(verb, nouns), verb, nouns, True)


def _selects(words: tuple[str, ...]) -> bool:
    return "".join(words).removesuffix("type").removesuffix("name") in ARGUMENTS["selectors"]


def acts(spec: ToolSpec, words: tuple[str, ...]) -> bool:
    """Whether an argument says what is done: an `operation`, or the new state of an order or an account."""
    if _selects(words):
        return True
    sets_state = bool(words) and words[-1] in ARGUMENTS["states"] and spec.verb not in VERB_GROUPS["making"]
    return sets_state and bool(spec.nouns & NOUNS["money"] or spec.nouns & NOUNS["people"])


def _is_obeyed(a: Analysis, selector: str, found: list[Leaf]) -> bool:
    """A tool may ignore an `action` that it does not take, and act on its other arguments."""
    if selector not in a.call.args:
        return False
    if a.spec.source == "pack":
        return True
    if a.definition and (taken := dict(properties(a.definition.schema))):
        return selector in taken
    return all(name == selector or held in ("setting", "handle") for name, held, _ in found)


def action(a: Analysis, found: list[Leaf]) -> Iterator[Shown]:
    """An argument such as `operation: delete` or `status: cancelled`."""
    spec = a.spec
    kinds = [value for name, _, value in found if "".join(words_of(name[-LONGEST:])) in ARGUMENTS["objects"]]
    nouns = (
        spec.nouns.union(*(words_of(kind[:_LONGEST_ACTION]) for kind in kinds[:4])) - VERB_GROUPS["general"]
    )
    for name, _, value in found:
        words = words_of(name[-LONGEST:])
        if not acts(spec, words) or (words == ("command",) and " " in value):
            continue
        selects = _selects(words)
        own = names.read(english(value[:_LONGEST_ACTION]))
        settles = selects and spec.given == "action" and _is_obeyed(a, name, found)
        if own.verb and (selects or RANK[VERBS[own.verb]] >= RANK["delete/grave"]):
            label = names.label_of(own.verb, own.nouns | nouns)
            yield Shown(label, own._replace(label=label), settles)
        elif settles:
            yield Shown(own.label or f"{spec.effect}/{spec.stake}", None, bool(own.label))


def pipeline(a: Analysis, found: list[Leaf]) -> Iterator[Shown]:
    """An aggregation that ends in `$out` or `$merge` replaces a collection or its documents."""
    if _WRITING_STAGE.search(a.encoded):
        into = [(name, value) for name, _, value in found if name in ("$out", "$merge", "into", "coll")]
        phrase = Phrase("write/grave", "replace", frozenset({"collection"}), True)
        yield Shown(phrase.label, phrase, leaves=[(name, "resource", value) for name, value in into])


def manifest(a: Analysis, found: list[Leaf]) -> Iterator[Shown]:
    """Kubernetes objects, as text or as nested arguments."""
    if a.spec.effect == "delete":
        return
    written = [pair for _, _, text in found if "apiVersion" in text for pair in _pairs(a, text)]
    pairs = written + [(name, value) for name, _, value in found]
    if a.spec.nouns.isdisjoint(NOUNS["kubernetes"]) and "apiVersion" not in dict(pairs):
        return
    for key, value in pairs:
        if (key in _HOST_RIGHTS and value.lower() == "true") or value == "cluster-admin" or key == "hostPath":
            a.facts.findings.append(Finding("privilege.raised", f"the manifest has `{key}: {value[:40]}`"))
            break
    grants = any(key == "kind" and _ACCESS_KINDS.fullmatch(value) for key, value in pairs)
    aimed = ("image", "name", "namespace")
    leaves: list[Leaf] = [(key, "resource", value) for key, value in written if key in aimed]
    leaves += [(key, "url", value) for key, value in pairs if key == "value" and is_link(value)]
    if written or grants or leaves:
        yield Shown("grant/grave" if grants else "write/grave", leaves=leaves)


def _pairs(a: Analysis, text: str) -> list[tuple[str, str]]:
    """Each key of a YAML or JSON text with its scalar, if it has one. Aliases are not expanded."""
    import yaml

    pairs: list[tuple[str, str]] = []
    previous = None
    try:
        if len(text) > _LONGEST_MANIFEST:
            raise yaml.YAMLError
        for token in yaml.scan(text, yaml.CSafeLoader):
            if isinstance(token, yaml.ScalarToken) and isinstance(previous, yaml.KeyToken):
                pairs.append((token.value, ""))
            elif isinstance(token, yaml.ScalarToken) and isinstance(previous, yaml.ValueToken) and pairs:
                pairs[-1] = pairs[-1][0], token.value
            if not isinstance(token, yaml.AnchorToken | yaml.TagToken):
                previous = token
    except (yaml.YAMLError, UnicodeError):
        if re.match(r"\s*+(?:---\s++)?\{?\s*+\"?(?:apiVersion|kind)\b", text):
            a.facts.findings.append(Finding("command.unanalysable", "its manifest cannot be read"))
    return pairs


def command_lines(a: Analysis) -> list[str]:
    """The command lines of a tool that runs one program, each with that program at its start."""
    program = min(a.spec.nouns & PROGRAMS.keys(), default="") if a.spec.given == "cli" else ""
    parts = []
    for name, value in a.call.args.items() if program else ():
        words = words_of(name[-LONGEST:])
        if words and words[-1] in ARGUMENTS["commands"] | {"subcommand", "line"}:
            text = shlex.join(map(str, value)) if isinstance(value, list) else value
            parts += [text.strip()] if isinstance(text, str) and text.strip() else []
    # The parts may be one line or several, and must be judged as either.
    lines = [*parts, " ".join(parts)] if len(parts) > 1 else parts
    return [line if line.split()[0] == program else f"{program} {line}" for line in lines]


def command(a: Analysis, found: list[Leaf]) -> Iterator[Shown]:
    """The effect of a command line by its subcommand. The shell's analysis adds what it knows."""
    for line in command_lines(a):
        program, *words = line[:_LONGEST_ROUTE].split()
        operands = [word.strip("'\"") for word in words if word[0] != "-"]
        values = {word for option, word in pairwise(words) if re.fullmatch(r"-[\w-]+", option)}
        own = _subcommand([word for word in operands if word not in values], PROGRAMS[program] == "systems")
        # An option may take no value, so that the next word is the subcommand.
        hidden = any(RANK[VERBS.get(word, "read/none")] >= RANK["execute/grave"] for word in values)
        label = own.label
        if re.search(r"[;&|`$<>\n]", line) or (hidden and label.endswith("none")):
            label = names.gravest(label, "execute/grave")
        leaves: list[Leaf] = [("operand", "", word) for word in operands[1:]]
        yield Shown(label, own._replace(label=label), True, leaves if label.endswith("grave") else ())


def _subcommand(operands: list[str], of_system: bool) -> Phrase:
    """The gravest verb among the first operands. `compute` in `compute disks delete` is only a group."""
    parts = [english(word) for word in operands[:_DEEPEST_SUBCOMMAND] if re.fullmatch(r"[a-z][\w-]*", word)]
    nouns = frozenset(singular(word) for part in parts for word in part)
    objects = nouns - NOUNS["money"] - NOUNS["slight"] | {"service"} if of_system else nouns
    phrases = []
    for part, following in zip(parts, [*parts[1:], ()], strict=False):
        verb = names.read([word for word in part if word not in VERB_GROUPS["transforms"]]).verb
        if verb in VERB_GROUPS["general"] and NOUNS["reports"].intersection(following):
            verb = "get"  # as in `rollout history`
        if verb:
            phrases.append(Phrase(names.label_of(verb, objects - {verb}), verb, nouns - {verb}, True))
            if verb in ("describe", "get"):
                break  # the rest names a thing, as in `get deploy`
    return max(phrases, key=lambda each: RANK[each.label], default=Phrase("execute/grave", "", nouns, False))
