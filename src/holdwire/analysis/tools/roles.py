"""What each argument holds, from its name and its schema, and the leaves of a call's arguments."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, cast

import msgspec

from holdwire.analysis.tools.words import ARGUMENTS, LONGEST, NOUNS, ROLES, VERB_GROUPS, english, singular
from holdwire.model import Role, TargetKind, ToolSpec

Leaf = tuple[str, Role, str]  # the nearest key, its role, and the value as text

_DECLARED: dict[TargetKind, Role] = {
    "address": "party", "name": "party", "account": "account", "url": "url", "host": "host", "path": "path",
    "id": "id", "credential": "secret", "package": "resource", "resource": "resource",
}  # fmt: skip
_FORMATS: dict[str, Role] = {"email": "party", "uri": "url", "url": "url", "hostname": "host"}
SECRET_ROLES = ("secret", "auth")
_DESTINATIONS: dict[Role, str] = {"party": "who", "account": "who", "url": "where", "host": "where"}
_REACHING = ("send", "pay", "grant")
_INDEX = re.compile(r"^\$\.|\[[\d*]*\]|\.[\d*]+(?=\.|$)")
_LONGEST_JSON = 100_000  # characters of a string that is read as JSON
_MOST_PROPERTIES = 500


@lru_cache(maxsize=8192)
def words_of(argument: str) -> tuple[str, ...]:
    return tuple(map(singular, english(argument)))


def role(argument: str, spec: ToolSpec) -> Role:
    return _role(argument[-LONGEST:], spec)


@lru_cache(maxsize=16384)
def _role(argument: str, spec: ToolSpec) -> Role:
    for name, known in spec.roles:
        if name == argument:
            return known
    words = words_of(argument)
    for count in (3, 2):
        if len(words) >= count and "".join(words[-count:]) in ROLES:
            words = (*words[:-count], "".join(words[-count:]))
    if words in (("save", "as"), ("save", "to")) and spec.effect in ("read", "fetch"):
        return "output"
    listed = [word for word in words if word in ROLES and (word != "with" or word == words[-1])]
    if not listed:
        return "resource" if words and words[-1] in spec.nouns else ""
    first, last = (cast(Role, ROLES[word]) for word in (listed[0], listed[-1]))
    if last in SECRET_ROLES:
        return _credential(words, first, last, spec)
    saves = spec.verb in VERB_GROUPS["capturing"] or not ARGUMENTS["outputs"].isdisjoint(words)
    if saves and spec.effect == "read" and (last == "path" or words[-1] == "filename"):
        return "output"
    if "owner" in words and len(words) > 1 and (spec.effect == "grant" or "new" in words):
        return "party"
    if words[0] in ARGUMENTS["sources"] and last in ("party", "account", "place"):
        return "setting"
    if words[-1] == "to" and first == "setting":
        return "setting"  # the end of a range
    if len(listed) > 1 and (last in ("id", "place") or words[-1] == "name"):
        return _qualified(listed[0], first, last, spec)
    return "id" if last == "handle" and _is_acted_on(listed[-1], spec) else last


def _credential(words: tuple[str, ...], first: Role, last: Role, spec: ToolSpec) -> Role:
    if first in ("setting", "handle"):
        return "handle"  # as in `page_token`
    sets = last == "secret" and spec.effect == "grant" and ARGUMENTS["proofs"].isdisjoint(words)
    if words[-1] == "key" and ARGUMENTS["keys"].isdisjoint(words) and not (sets and len(words) == 1):
        return "setting" if spec.given in ("click", "type") else "id"
    return "secret" if sets else "auth"


def _qualified(word: str, first: Role, last: Role, spec: ToolSpec) -> Role:
    """`recipient_id`, `wallet_address` and `tab_id` are what their first word says."""
    if first == "handle":
        return "id" if _is_acted_on(word, spec) else first
    if first in ("host", "id") or (first in ("party", "account") and last == "place"):
        return first
    if first in ("party", "account") and word not in NOUNS["messages"]:
        reached = spec.effect in _REACHING and spec.nouns != {word}
        reached = reached or word in ARGUMENTS["recipients"] or word in ARGUMENTS["payees"]
        return first if reached or last != "id" or word not in spec.nouns else last
    return last


def _is_acted_on(word: str, spec: ToolSpec) -> bool:
    """A revoked session and an order's `ref` are records. A browser's are only handles."""
    if word in ("ref", "uid"):
        return not spec.given and spec.nouns.isdisjoint(NOUNS["browser"])
    return word in spec.nouns and spec.stake == "grave" and spec.effect in ("delete", "grant")


def from_schema(schema: dict[str, Any], spec: ToolSpec) -> Iterator[tuple[str, Role]]:
    """The roles that formats and descriptions give to arguments whose names say little."""
    for name, about in properties(schema):
        named = role(name, spec)
        items = about.get("items")
        spelt = about.get("format") or (items.get("format") if isinstance(items, dict) else "")
        if named in ("", "resource", "content") and (formatted := _FORMATS.get(str(spelt))):
            yield name, formatted
        elif (
            not named and about.get("type") not in ("object", "boolean") and (said := _described(about, spec))
        ):
            yield name, said


def _described(about: dict[str, Any], spec: ToolSpec) -> Role:
    opening = re.split(r"[.,;:(]| (?:to|that|which|for|in|with) ", str(about.get("description", ""))[:120])[0]
    said = [held for word in opening.split()[:12] if (held := role(word, spec))]
    if not said or said[0] in ("content", "setting"):
        return ""
    order: tuple[Role, ...] = ("amount", "account", "url", "id", "party", "secret", "path")
    return next((each for each in order if each in said), "")


def aims(schema: dict[str, Any], spec: ToolSpec) -> dict[str, TargetKind]:
    """The arguments of a schema that aim a tool, each with the kind of target that a policy would declare."""
    kinds = {held: kind for kind, held in reversed(_DECLARED.items()) if kind != "package"}
    aiming = kinds.keys() if spec.stake != "none" else {"url", "host", "path"}
    return {name: kinds[held] for name, _ in properties(schema) if (held := role(name, spec)) in aiming}


def properties(schema: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """The properties of a JSON Schema at any depth."""
    found: list[tuple[str, dict[str, Any]]] = []
    pending: list[Any] = [schema]
    for node in pending:
        if len(pending) > 10 * _MOST_PROPERTIES:
            break
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            if isinstance(named := node.get("properties"), dict):
                found += [(str(key), about) for key, about in named.items() if isinstance(about, dict)]
            pending += node.values()
    return found[:_MOST_PROPERTIES]


def flat_leaves(args: dict[str, Any], spec: ToolSpec) -> list[Leaf] | None:
    """The leaves of the commonest call, which has only plain strings and whole numbers. Else None."""
    found: list[Leaf] = []
    for name, value in args.items():
        if type(value) is int:
            value = str(value)
        elif type(value) is not str or value[:1] == "{":
            return None
        found.append((name, _role(name[-LONGEST:], spec), value))
    return found


def leaves(args: dict[str, Any], spec: ToolSpec, targets: dict[str, TargetKind] | None) -> list[Leaf]:
    """Each string, number and boolean in the arguments. `targets` are those that the policy declares."""
    found: list[Leaf] = []
    for name, value in args.items():
        held = role(name, spec)
        if type(value) is str and value[:1] != "{":
            found.append((name, held, value))
        else:
            _walk(name, held, value, spec, found)
    if targets:
        declared = _declared(args, targets)
        roles = {(name, value): held for name, held, value in declared}
        found = [leaf for leaf in found if _outlasts(leaf[1], roles.get((leaf[0], leaf[2])))] + declared
    return found


def _walk(name: str, held: Role, value: Any, spec: ToolSpec, found: list[Leaf]) -> None:
    if type(value) is str:
        found.append((name, held, value))
        if held not in ("", "content") or not (value := _decoded(value)):
            return
    # An argument that only wraps the real ones, as in `send(message=Email(to=…))`, hides none of them.
    wraps = held == "content" and not _takes_body(spec)
    pending: list[tuple[str, Role, bool, Any]] = [(name, held, wraps, value)]
    for key, outer, wrapping, item in pending:
        kind = type(item)
        if kind is str:
            found.append((key, outer, item))
        elif kind is list:
            pending += [(key, outer, wrapping, inner) for inner in item]
        elif kind is dict:
            for inner, nested in item.items():
                pending.append((inner, _nested(outer, inner, spec, wrapping), wrapping, nested))
        elif kind is bool:
            found.append((key, "setting", "true" if item else "false"))
        elif item is not None:
            found.append((key, outer, str(item)))


def _decoded(text: str) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(text, type=dict[str, Any]) if len(text) <= _LONGEST_JSON else None
    except (ValueError, RecursionError):
        return None


def _takes_body(spec: ToolSpec) -> bool:
    """Whether the tool's content goes to a link or into a file, whatever keys it has."""
    if spec.effect in ("pay", "grant"):
        return False
    return spec.given == "http" or (spec.effect != "send" and not spec.nouns.isdisjoint(NOUNS["files"]))


def _nested(outer: Role, key: str, spec: ToolSpec, wraps: bool) -> Role:
    """The role of a key inside an argument. A body's keys are content, whatever they are called."""
    inner = role(key, spec)
    if wraps and inner and (inner not in ("url", "host") or spec.stake != "own"):
        return inner
    if outer in ("auth", "content"):
        return "auth" if inner == "auth" else outer
    if outer in ("party", "account") and (inner == "id" or words_of(key[-LONGEST:])[-1:] == ("address",)):
        return outer
    if outer in ("party", "account", "place") and key in ("value", "values"):
        return outer
    return inner or ("" if outer == "handle" else outer)


def _declared(args: dict[str, Any], targets: dict[str, TargetKind]) -> list[Leaf]:
    """The leaves that the policy names, by a key at any depth or by a dotted path."""
    wanted = {"." + _INDEX.sub("", path).lower(): _DECLARED[kind] for path, kind in targets.items()}
    found: list[Leaf] = []
    pending: list[tuple[str, str, Role, Any]] = [("", "", "", args)]
    for path, name, held, item in pending:
        if type(item) is str and item[:1] == "{":
            item = _decoded(item) or item
        if type(item) is dict:
            for key, inner in item.items():
                below = f"{path[-LONGEST:]}.{key.lower()}"
                named = next((wanted[end] for end in wanted if below.endswith(end)), held)
                pending.append((below, key, named, inner))
        elif type(item) is list:
            pending += [(path, name, held, inner) for inner in item]
        elif held and type(item) in (str, int, float):
            found.append((name, held, str(item)))
    return found


def _outlasts(inferred: Role, declared: Role | None) -> bool:
    """Whether an inferred role stands beside a declared one, which cannot take a destination away."""
    if declared is None or (declared == "secret" and inferred not in SECRET_ROLES):
        return True
    return inferred in _DESTINATIONS and _DESTINATIONS[inferred] != _DESTINATIONS.get(declared)
