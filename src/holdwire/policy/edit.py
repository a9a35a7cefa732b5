"""Edits to a policy's text that keep its comments and layout. Each returns text that is known to load."""

import copy
import glob
import json
import re
from typing import Any

import yaml

from holdwire import plain
from holdwire.errors import PolicyError
from holdwire.model import Facts, Ruling, State, Verdict
from holdwire.plain import CAPTIONS, operative
from holdwire.policy.compile import parse
from holdwire.policy.decide import stops
from holdwire.policy.matching import parts
from holdwire.policy.reader import Key, YamlFile, quoted

MAX_OVERRIDES = 20  # that one "always" may add
MAX_CONDITION = 4000  # characters

_ONCE = "approve it once instead"
_REDACTED = re.compile(r"\[\]?redacted ")  # the marker, also as a glob spells it
_BARE = re.compile(r"(?!(?:true|false|null|yes|no|on|off)$)[$a-z_/][\w./-]*(?:[@:][\w./-]+)?", re.I | re.A)


def add_rule(text: str, **rule: Any) -> str:
    """For example `add_rule(text, id="no-paste", host="paste.example.net", verdict="deny")`."""
    return append(text, ("rules",), rule)


def add_override(text: str, rule: str, verdict: Verdict = "allow", **matchers: Any) -> str:
    return append(text, ("overrides",), {"rule": rule, **matchers, "verdict": verdict})


def allow_package(text: str, package: str) -> str:
    return append(text, ("packages", "allow"), package)


def trust_host(text: str, host: str) -> str:
    return append(text, ("hosts", "trusted"), host)


def allow_always(text: str, facts: Facts) -> str:
    """Lift every hold that this policy's rules put on a call, for this agent and this very call only."""
    for _ in range(MAX_OVERRIDES + 1):
        policy = parse(text)
        ids = {rule.spec.id for rule in policy.rules}
        held = [stop for stop in stops(policy, State(), facts) if stop.rule in ids]
        if not held:
            return text
        if held[0].verdict == "deny":
            raise PolicyError(f"the rule `{held[0].rule}` denies this call", "change that rule in the policy")
        if facts.calls:
            raise PolicyError("a script of tool calls cannot be allowed for good", _ONCE)
        scope = _narrowest(held[0], facts)
        if any(_REDACTED.search(value) for value in scope.values()):
            raise PolicyError("only a secret tells this call apart, and a policy holds none", _ONCE)
        text = add_override(text, held[0].rule, "allow", **scope)
    raise PolicyError("this call cannot be allowed for good by a few overrides", _ONCE)


def _narrowest(ruling: Ruling, facts: Facts) -> dict[str, Any]:
    """A target alone never says enough: an option, an amount or the folder can change what is at stake."""
    scope = {"agent": glob.escape(facts.agent), "tool": glob.escape(facts.tool)}
    targets = [*(hit.target for hit in parts(facts)), *(finding.target for finding in facts.findings)]
    if any(target and target.value == ruling.target for target in targets):
        scope["target"] = glob.escape(ruling.target)  # the same command may run a script that has changed
    args = operative(facts.args)
    if "command" in args:
        tests = [f"args.all(name, name in {_literal(list(dict.fromkeys([*args, *CAPTIONS])))})"]
        tests += [f"args[{_literal(name)}] == {_literal(value)}" for name, value in args.items()]
    else:
        tests = [f"args == {_literal(args)}"]
    if is_local(facts):
        tests.append(f"cwd == {_literal(facts.cwd)}")
    if len(when := " && ".join(tests)) > MAX_CONDITION:
        raise PolicyError("this call is too long to be written into a policy", _ONCE)
    return scope | {"when": when}


def is_local(facts: Facts) -> bool:
    """Whether what a call does may depend on the folder that it runs in."""
    return "command" in facts.args or any(
        effect.via or effect.kind == "execute" or any(target.kind == "path" for target in effect.targets)
        for effect in facts.effects
    )


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def on_one_line(value: Any) -> str:
    """A value as YAML on one line."""
    if isinstance(value, dict):
        pairs = (f"{on_one_line(key)}: {on_one_line(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(on_one_line, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    if _BARE.fullmatch(value):
        return value
    value = plain.text(value)  # as a call's values are; YAML cannot hold half a surrogate pair
    style = "'" if '"' in value and value.isprintable() else '"'
    return yaml.safe_dump(value, default_style=style, allow_unicode=True, width=1 << 30).strip()


def append(text: str, key: tuple[str, ...], item: Any, note: str = "") -> str:
    """Add `item` to the list at `key`, unless it is there. `note` is a comment for its line."""
    parse(text)
    source = YamlFile(text, "policy")
    item = json.loads(json.dumps(item))
    wanted = section = copy.deepcopy(source.data)
    for name in key[:-1]:
        section[name] = section.get(name) or {}
        section = section[name]
    present = section.get(key[-1]) or []
    present = present if isinstance(present, list) else [present]
    if item in present:
        return text
    section[key[-1]] = [*present, item]
    edited = _inserted(source, key, item)
    if note:
        edited = edited.replace(f"- {on_one_line(item)}\n", f"- {on_one_line(item)}  # {note}\n", 1)
    try:
        faithful = YamlFile(edited, "policy").data == wanted
    except PolicyError:
        faithful = False
    if not faithful:
        help = f"add {quoted(on_one_line(item))} by hand"
        raise PolicyError(f"cannot edit `{'.'.join(key)}` as it is written", help)
    parse(edited, "the edited policy")
    return edited.replace("\n", "\r\n") if "\r\n" in text else edited


def put_block(text: str, section: str, name: str, lines: list[str]) -> str:
    """Set the entry `name` of a top-level mapping. `lines` are the entry as YAML, with its key."""
    source = YamlFile(text, "policy")
    text = source.text.rstrip("\n") + "\n"
    start = end = len(text)
    indent = 2
    if (section,) not in source.keys:
        text, start, end = f"{text}{section}:\n", *[len(text) + len(section) + 2] * 2
    elif not source.data[section] or source.values[section,].flow_style:
        raise PolicyError(f"cannot edit `{section}` as it is written", "remove it, or give each entry a line")
    else:
        indent = source.values[section,].start_mark.column
        old = source.keys.get((section, name))
        start = end = text.index("\n", source.ends[(section, name) if old else (section,)] - 1) + 1
        start = old.start_mark.index - indent if old else start
    edited = text[:start] + "".join(f"{' ' * indent}{line}\n" for line in lines) + text[end:]
    parse(edited, "the edited policy")
    return edited


def _block(missing: tuple[str, ...], item: Any, indent: int) -> str:
    lines = [f"{' ' * (indent + 2 * depth)}{name}:\n" for depth, name in enumerate(missing)]
    return "".join(lines) + f"{' ' * (indent + 2 * len(missing))}- {on_one_line(item)}\n"


def _inserted(source: YamlFile, key: tuple[str, ...], item: Any) -> str:
    """The text with `item` at the end of the list at `key`, and with whatever sections that needs."""
    text = source.text
    found: Key = next(key[:depth] for depth in range(len(key), -1, -1) if key[:depth] in source.values)
    missing, event, end = key[len(found) :], source.values[found], source.ends[found]
    start = event.start_mark.index
    nested: Any = [item]
    for name in reversed(missing):
        nested = {name: nested}
    if getattr(event, "flow_style", False):
        inside = [at for inner, at in source.ends.items() if inner and inner[:-1] == found]
        at = max(inside, default=end - 1)
        return f"{text[:at]}{', ' if inside else ''}{on_one_line(nested)[1:-1]}{text[at:]}"
    if isinstance(event, yaml.ScalarEvent):
        if event.value.lower() not in ("", "~", "null"):
            return f"{text[:start]}[{text[start:end]}, {on_one_line(item)}]{text[end:]}"
        if event.value:
            return text[:start] + on_one_line(nested) + text[end:]
        indent = source.keys[found].start_mark.column + 2
    else:
        indent = event.start_mark.column
    text = text if text.endswith("\n") else text + "\n"
    at = text.index("\n", end - 1) + 1 if found else len(text)
    return text[:at] + _block(missing, item, indent) + text[at:]
