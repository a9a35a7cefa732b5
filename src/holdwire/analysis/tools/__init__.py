"""The effects and targets of any tool that is neither a shell nor an editor.

The policy's declaration decides. Without one they are inferred from the tool's name, the names and
shapes of its arguments, and its definition. A tool whose verb is unknown counts as writing.
"""

import re
from typing import Any

from holdwire.analysis import paths, sql, urls
from holdwire.analysis.tools.profile import REFINED, Profile, described, profile, refined, role, split
from holdwire.analysis.tools.vocabulary import WEB, Action, Role
from holdwire.model import Analysis, Effect, Finding, Payload, Target, TargetKind, Zone

__all__ = ["Profile", "analyse", "leaves", "purpose"]

_ADDRESS = re.compile(r"(?<![^\s<>,;\"'()@:/])[^\s<>,;\"'()@:/]++@[^\s<>,;\"'()@/]++")
_CHANGES = re.compile(r"(?:^|;)\s*+(?:(delete|drop|truncate)|(grant)|insert|update|alter|create)\s", re.I)
_FORMATS: dict[str, Role] = {"email": "party", "uri": "url", "url": "url", "hostname": "host"}
_DECLARED: dict[TargetKind, Role] = {
    "address": "party", "name": "party", "account": "account", "url": "url", "host": "host", "path": "path",
    "id": "id", "credential": "secret", "package": "resource", "resource": "resource",
}  # fmt: skip
_QUIET = ("read", "fetch", "step")
_RECIPIENTS = frozenset({"to", "recipient", "recipients"})
_SHORT = 200  # a longer value is content, not a name
_CODE = re.compile(r"[A-Za-z]{1,12}+[_-]?+\d{2,24}+")
# What picks out one thing whatever its argument is called: a code, a dotted or dashed name, an IP address
# or a proper name. A date, a number or a plain word does not.
_SINGULAR = re.compile(
    r"(?=[A-Za-z])(?=\S*?[\d_./:-])[\w./:-]{4,}+|@\w++|\d{1,3}(?:\.\d{1,3}){3}(?:/\d++)?"
    r"|[A-Z][a-z]++(?: [A-Z][a-z]++){1,3}"
)


def purpose(a: Analysis) -> Profile:
    """What the call's tool is for."""
    args = a.call.args
    # Some clients call every MCP tool through one tool of their own.
    inner = args.get("ToolName") if "Arguments" in args else None
    tool = profile(inner if type(inner) is str else a.call.tool)
    if a.declaration.effect:
        return Profile(a.declaration.effect, tool.verb, tool.nouns)
    if tool.verb in REFINED:
        # Only short names are cached, and no real tool has others.
        small = len(args) <= 64 and sum(map(len, args)) <= 1024
        tool = (refined if small else refined.__wrapped__)(tool, tuple(args))
    return described(tool, a.definition) if a.definition else tool


def leaves(a: Analysis, tool: Profile) -> list[tuple[str, Role, str]]:
    """Each string and whole number in the arguments, with its argument's name and role."""
    found: list[tuple[str, Role, str]] = []
    declared = a.declaration.targets
    bodied = None
    for name, value in a.call.args.items():
        held = role(name, tool)
        if declared is not None:
            held = _DECLARED[declared[name]] if name in declared else "auth" if held == "auth" else "content"
        elif a.definition and held in ("", "resource", "content"):
            held = _formatted(a.definition.schema, name) or held
        if type(value) is str:
            found.append((name, held, value))
            continue
        wrapper = held == "content" and type(value) is dict and declared is None
        if wrapper and bodied is None:
            bodied = _is_body(a, tool)
        wrapper = wrapper and not bodied
        pending: list[tuple[str, Role, Any]] = [(name, held, value)]
        for key, outer, item in pending:
            if type(item) is str:
                found.append((key, outer, item))
            elif type(item) is list:
                pending += [(key, outer, inner) for inner in item]
            elif type(item) is dict:
                wraps = wrapper and item is value
                pending += [(k, _nested(outer, k, tool, declared, wraps), inner) for k, inner in item.items()]
            elif type(item) is int and outer != "setting":
                found.append((key, outer, str(item)))
    return found


def analyse(a: Analysis) -> None:
    tool = purpose(a)
    action = tool.action
    if action == "step" and tool.verb and not _RECIPIENTS.isdisjoint(a.call.args):
        action = "send"
    quiet = action in _QUIET
    targets: list[Target] = []
    texts: list[str] = []
    auth: list[str] = []
    unlabelled: list[Target] = []
    outward = bodied = False
    for name, held, value in leaves(a, tool):
        if not value:
            continue
        if held == "auth" or held == "secret":
            auth.append(value)
            if held == "secret":
                targets.append(Target("credential", name))
            continue
        if name == "prompt" and action == "fetch":
            # The prompt goes to the client's own model, and only its links to the web.
            links = [] if "url" in a.call.args else list(urls.find(value))
            targets += filter(None, map(urls.target, links))
            texts += links
            outward = outward or bool(links)
            continue
        texts.append(value)
        if held == "content" or held == "setting":
            if name in ("body", "data", "json", "payload"):
                bodied = True
            elif (
                name in ("query", "sql", "statement")
                and a.declaration.effect is None
                and not tool.nouns & WEB
            ):
                action = _statement(a, value, tool) or action
        elif held == "url" or held == "host" or _is_link(value):
            if link := urls.target(value):
                targets.append(link)
                outward = True
        elif held == "path":
            local = value[0] in "/~" or action == "send"
            targets.append(paths.target(value, a.place) if local else Target("path", value, zone="remote"))
        elif quiet:
            if held == "id" or (held == "resource" and action == "fetch"):
                targets.append(Target(held, value[:_SHORT]))
            elif action == "read" and held in ("", "resource") and _CODE.fullmatch(value):
                targets.append(Target("id", value))
        elif "@" in value and (held == "party" or " " not in value) and (found := _ADDRESS.findall(value)):
            targets += [Target("address", one.lower(), *_mail_host(one)) for one in found]
        elif held == "party" or held == "account":
            targets.append(Target(_party(name, held, value, action), value[:_SHORT]))
        elif held == "id":
            targets.append(Target("id", value[:_SHORT]))
        elif held == "resource" and len(value) <= _SHORT:
            targets.append(Target("resource", value))
        elif len(value) <= _SHORT and _SINGULAR.fullmatch(value):
            unlabelled.append(Target("resource", value))
    if unlabelled and not any(target.zone or target.host for target in targets):
        targets += unlabelled
    if a.declaration.effect is None:
        if outward:
            action = _over_the_web(a, action, tool, bodied, len(texts), targets)
        elif action == "read" and tool.nouns & WEB:
            action = "fetch"
    if action != "step":
        _add(a, action, targets, "\n".join(texts), "\n".join(auth))


def _add(a: Analysis, action: Action, targets: list[Target], text: str, auth: str) -> None:
    assert action != "step"
    effect = Effect(action, targets)
    effects = a.facts.effects
    effects.append(effect)
    if action == "read":
        return
    for target in targets:
        if target.zone == "guard" and action != "send":
            detail = f"`{a.call.tool}` would change {target.value}"
            a.facts.findings.append(Finding("guard.tampered", detail, target))
    carriers: tuple[str, ...] = ()
    for target in targets:
        if target.kind == "path" and action in ("send", "fetch"):
            # A path is what a send attaches, and where a fetch saves.
            files = [t for t in targets if t.kind == "path"]
            effect.targets = [t for t in targets if t.kind != "path"]
            effects.append(Effect("read" if action == "send" else "write", files))
            carriers = tuple(t.value for t in files if action == "send")
            break
        if target.host and action not in ("send", "fetch"):
            # An event with guests, or a shared file, also writes to people.
            effect = Effect("send", [t for t in targets if t.host])
            effects.append(effect)
            break
    a.payloads.append(Payload(effect, text, carriers, auth))


def _over_the_web(
    a: Analysis, action: Action, tool: Profile, bodied: bool, values: int, targets: list[Target]
) -> Action:
    """What a call with a URL does: it fetches, unless data goes along."""
    method = a.call.args.get("method")
    if type(method) is str and (action in _QUIET or not tool.verb):
        return "fetch" if method.upper() in ("GET", "HEAD", "OPTIONS") and not bodied else "send"
    if action in ("read", "fetch"):
        return "send" if bodied else "fetch"
    if tool.verb == "save" and "from" in split(a.call.tool) and values == len(targets):
        return "fetch"
    if action in ("step", "write"):
        return "fetch" if values == 1 and len(a.call.args) == 1 and tool.verb in ("", "ping") else "send"
    return action


def _statement(a: Analysis, query: str, tool: Profile) -> Action | None:
    """What a database statement does, when it changes something."""
    if tool.verb in ("search", "find") or not (changes := _CHANGES.findall(query)):
        return None
    a.facts.findings += [
        Finding(kind, f"the call runs `{words}`") for kind, words in sql.findings(query).items()
    ]
    return "delete" if any(c[0] for c in changes) else "grant" if any(c[1] for c in changes) else "write"


def _party(argument: str, held: Role, value: str, action: Action) -> TargetKind:
    if "dest" in argument.lower() and held == "party" and not any(c.isdigit() for c in value):
        return "resource"  # of a journey or a move
    return "account" if held == "account" or (action == "pay" and "user" not in argument) else "name"


def _is_link(value: str) -> bool:
    return value.startswith(("https://", "http://", "www.")) and " " not in value


def _mail_host(address: str) -> tuple[str, Zone]:
    domain = urls.target(address.rpartition("@")[2])
    return (domain.host, domain.zone) if domain else ("", "")


def _is_body(a: Analysis, tool: Profile) -> bool:
    """Whether the call's content goes to a link or into a file that another argument names."""
    places = {"send": ("url",), "pay": (), "grant": ()}.get(tool.action, ("url", "host", "path"))
    return any(value and role(name, tool) in places for name, value in a.call.args.items())


def _nested(
    outer: Role, key: str, tool: Profile, declared: dict[str, TargetKind] | None, wraps: bool
) -> Role:
    """The role of a key inside an argument. A body's keys are content, whatever they are called.

    An argument that only `wraps` the real ones, as in `send(message=Email(to=…))`, hides none of them.
    """
    if declared and key in declared:
        return _DECLARED[declared[key]]
    inner = role(key, tool)
    if wraps and inner and (inner not in ("url", "host") or tool.action != "write"):
        return inner
    if outer in ("auth", "content"):
        return "auth" if inner == "auth" else outer
    return outer if not inner or (outer, inner) == ("party", "id") else inner


def _formatted(schema: dict[str, Any], name: str) -> Role:
    spec: Any = schema.get("properties")
    for key in (name, "items"):
        spec = spec.get(key, spec) if isinstance(spec, dict) else {}
    return _FORMATS.get(str(spec.get("format")), "") if isinstance(spec, dict) else ""
