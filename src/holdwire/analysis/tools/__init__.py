"""The effects and targets of any tool that is neither a shell nor an editor.

The policy's declaration, or else the tool's name and definition, gives one effect. A tool whose verb is
unknown counts as writing. Arguments only add to that: targets, and the effects that they show.
"""

import re
from typing import Any

from holdwire.analysis import paths, sql, urls
from holdwire.analysis.tools import vocabulary as v
from holdwire.analysis.tools.profile import Profile, described, profile, refined, role, split
from holdwire.analysis.tools.vocabulary import Action, Role
from holdwire.model import Analysis, Effect, Finding, Payload, Target, TargetKind, Zone

__all__ = ["Profile", "analyse", "leaves", "may_only_run", "purpose"]

_ADDRESS = re.compile(r"(?<![^\s<>,;\"'()@:/])[^\s<>,;\"'()@:/]++@[^\s<>,;\"'()@/]++")
_LINK = re.compile(r"\s*+(?:(?:https?|s?ftps?|wss?)://|www\.)", re.IGNORECASE)
_FORMATS: dict[str, Role] = {"email": "party", "uri": "url", "url": "url", "hostname": "host"}
_DECLARED: dict[TargetKind, Role] = {
    "address": "party", "name": "party", "account": "account", "url": "url", "host": "host", "path": "path",
    "id": "id", "credential": "secret", "package": "resource", "resource": "resource",
}  # fmt: skip
_QUIET = ("read", "fetch", "step")
_RECIPIENTS = frozenset({"to", "recipient", "recipients"})
_BODIES = frozenset({"body", "content", "data", "files", "form", "json", "payload"})
_AIMING: dict[Role, str] = {"party": "who", "account": "who", "url": "where", "host": "where"}
_DISPATCHER = "call_mcp_tool"  # Antigravity calls every MCP tool through this one
_INDEX = re.compile(r"^\$\.|\[[\d*]*\]|\.[\d*]+(?=\.|$)")
_STATEMENT = re.compile(
    r"(?:^|[;\r\n(]|\*/|\(')[ \t\ufeff]*+"
    r"(?:(?:alter|create|drop)\s++(?:table|database|schema|index|view|user|role)"
    r"|delete\s++from|truncate|insert\s++into|update\s++\S++\s++set|(?:grant|revoke)\s.{0,200}?\s(?:to|from))\s"
    r"|^\s*+(?:select|with|explain|do|begin|merge|/\*|--).{0,2000}?\b(?:from|into|table)\b|\w/\*",
    re.I | re.S,
)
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
    inner = args.get("ToolName") if a.call.tool == _DISPATCHER else None
    tool = profile(inner if type(inner) is str else a.call.tool)
    if a.declaration.effect:
        return Profile(a.declaration.effect, tool.verb, tool.nouns)
    if tool.verb:
        # Only short names are cached, and no real tool has others.
        small = len(args) <= 64 and sum(map(len, args)) <= 1024
        tool = (refined if small else refined.__wrapped__)(tool, tuple(args))
    return described(tool, a.definition) if a.definition else tool


def may_only_run(a: Analysis) -> bool:
    """Whether the tool's name leaves it open that running its `command` is all that it does."""
    tool = purpose(a)
    program = len(tool.nouns - {"call", "cli", "tool", "use"}) < 2  # as in `kubectl` or `call_aws`
    return tool.action == "execute" or (program and not (tool.verb or a.declaration.effect))


def leaves(a: Analysis, tool: Profile) -> list[tuple[str, Role, str]]:
    """Each string and whole number in the arguments, with its argument's name and role."""
    found: list[tuple[str, Role, str]] = []
    for name, value in a.call.args.items():
        held = role(name, tool)
        if a.definition and held in ("", "resource", "content"):
            held = _formatted(a.definition.schema, name) or held
        if type(value) is str:
            found.append((name, held, value))
            continue
        wrapper = held == "content" and type(value) is dict and not _takes_body(tool)
        pending: list[tuple[str, Role, Any]] = [(name, held, value)]
        for key, outer, item in pending:
            if type(item) is str:
                found.append((key, outer, item))
            elif type(item) is list:
                pending += [(key, outer, inner) for inner in item]
            elif type(item) is dict:
                wraps = wrapper and item is value
                pending += [(k, _nested(outer, k, tool, wraps), inner) for k, inner in item.items()]
            elif type(item) is int and outer != "setting":
                found.append((key, outer, str(item)))
    if a.declaration.targets:
        declared = _declared(a.call.args, a.declaration.targets)
        roles = {(name, value): held for name, held, value in declared}
        found = [leaf for leaf in found if _outlasts(leaf[1], roles.get((leaf[0], leaf[2])))] + declared
    return found


def _declared(args: dict[str, Any], targets: dict[str, TargetKind]) -> list[tuple[str, Role, str]]:
    """The leaves that the policy names, by a key at any depth or by a dotted path."""
    wanted = {"." + _INDEX.sub("", path).lower(): _DECLARED[kind] for path, kind in targets.items()}
    found: list[tuple[str, Role, str]] = []
    pending: list[tuple[str, str, Role, Any]] = [("", "", "", args)]
    for path, name, held, item in pending:
        if type(item) is dict:
            for key, inner in item.items():
                below = f"{path[-_SHORT:]}.{key.lower()}"
                named = next((wanted[end] for end in wanted if below.endswith(end)), held)
                pending.append((below, key, named, inner))
        elif type(item) is list:
            pending += [(path, name, held, inner) for inner in item]
        elif held and type(item) in (str, int, float):
            found.append((name, held, str(item)))
    return found


def _outlasts(inferred: Role, declared: Role | None) -> bool:
    """Whether an inferred role stands beside a declared one, which cannot take a destination away."""
    if declared is None or (declared == "secret" and inferred not in ("secret", "auth")):
        return True
    return inferred in _AIMING and _AIMING[inferred] != _AIMING.get(declared)


def analyse(a: Analysis) -> None:
    tool = purpose(a)
    action = tool.action
    if action == "step" and tool.verb and not _RECIPIENTS.isdisjoint(a.call.args):
        action = "send"
    named = action
    quiet = action in _QUIET
    targets: list[Target] = []
    texts: list[str] = []
    auth: list[str] = []
    shown: list[Action] = []  # what the statements among the arguments do
    methods: set[str] = set()
    outward = False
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
            links = [] if a.call.tool == "WebFetch" else list(urls.find(value))
            targets += filter(None, map(urls.target, links))
            texts += links
            outward = outward or bool(links)
            continue
        texts.append(value)
        if _is_stray_sql(a, name, value, tool):
            shown.append(_statement(a, value))
        if _is_sql(name, value, tool):
            shown.append(_statement(a, value))
        elif (held == "content" or held == "setting") and not (quiet and tool.verb and _is_link(value)):
            if name.lower().endswith("method"):
                methods.add(value.upper())
        elif held == "url" or held == "host" or _is_link(value):
            if link := urls.target(value):
                targets.append(link)
                outward = True
        elif held == "path":
            local = value[0] in "/~" or action == "send"
            targets.append(paths.target(value, a.place) if local else Target("path", value, zone="remote"))
        elif "@" in value and (held == "party" or " " not in value) and (found := _ADDRESS.findall(value)):
            targets += [Target("address", one.lower(), *_mail_host(one)) for one in found]
        elif quiet:
            if held == "id" or (held == "resource" and action == "fetch"):
                targets.append(Target(held, value[:_SHORT]))
            elif action == "read" and held in ("", "resource") and _CODE.fullmatch(value):
                targets.append(Target("id", value))
        elif held == "party" or held == "account":
            targets.append(Target(_party(name, held, value, action), value[:_SHORT]))
        elif held == "id":
            targets.append(Target("id", value[:_SHORT]))
        elif len(value) <= _SHORT and (held == "resource" or _SINGULAR.fullmatch(value)):
            targets.append(Target("resource", value))
    if outward:
        action = _over_the_web(a, action, tool, methods, len(texts) == len(targets))
    elif action == "read" and tool.nouns & v.WEB and a.declaration.effect is None:
        action = "fetch"
    changes = [kind for kind in shown if kind != "read"]
    action, *others = dict.fromkeys(sorted([action, *changes], key=v.STAKE.__getitem__, reverse=True))
    _add(a, tool, action, targets, "\n".join(texts), "\n".join(auth))
    if not tool.verb and tool.nouns & v.REQUESTS and outward and a.declaration.effect is None:
        named = action  # a plain HTTP tool has no effect of its own
    if named not in _QUIET and _are_near(targets) and not tool.nouns & (v.REQUESTS if outward else v.FILES):
        a.facts.effects.append(Effect(a.facts.effects[0].kind))  # a local target is not all that it reaches
    # An argument may add an effect, and never takes away the one that the tool has without it.
    kept = [target for target in targets if target.kind == "path" and named == "read"]
    for other in dict.fromkeys([*others, named]):
        if other not in (action, "step") and (other != "read" or kept or a.declaration.effect):
            a.facts.effects.append(Effect(other, kept))


def _add(a: Analysis, tool: Profile, action: Action, targets: list[Target], text: str, auth: str) -> None:
    effects = a.facts.effects
    if action == "step" or action == "read":
        hosts = [target for target in targets if target.host]
        if action == "read" or (hosts and tool.verb):
            effects.append(Effect("read", targets))
        # That a tool only reads is a guess, and its arguments reach its service either way.
        if (text or auth) and (tool.verb or tool.nouns) and (tool.verb not in v.ENCODERS or hosts):
            sites = [target for target in hosts if target.kind != "address"]
            a.payloads.append(Payload(Effect("write", sites), text, (), auth))
        return
    effect = Effect(action, targets)
    effects.append(effect)
    for target in targets:
        if target.zone == "guard" and action != "send":
            detail = f"`{a.call.tool}` would change {target.value}"
            a.facts.findings.append(Finding("guard.tampered", detail, target))
    carriers: tuple[str, ...] = ()
    files = [target for target in targets if target.kind == "path"]
    hosts = [target for target in targets if target.host]
    if files and action in ("send", "fetch"):
        # A path is what a send attaches, and where a fetch saves.
        effect.targets = [target for target in targets if target.kind != "path"]
        effects.append(Effect("read" if action == "send" else "write", files))
        carriers = tuple(target.value for target in files if action == "send")
    elif hosts and action not in ("send", "fetch"):
        # An event with guests, or a shared file, also writes to people.
        effect = Effect("send", hosts)
        effects.append(effect)
    a.payloads.append(Payload(effect, text, carriers, auth))
    # Whatever else the tool does, its service gets the data. A path alone does not show that it stays here.
    linked = action not in ("send", "fetch") and any(target.kind != "address" for target in hosts)
    unseen = action in ("execute", "install", "delete") or (files and action == "write")
    if linked or (unseen and not (files and tool.nouns & v.FILES)):
        a.payloads.append(Payload(Effect("write"), text, (), auth))


def _over_the_web(a: Analysis, action: Action, tool: Profile, methods: set[str], bare: bool) -> Action:
    """What a call with a URL does: it fetches, unless data goes along. `bare` means only targets."""
    args = a.call.args
    if action not in _QUIET and (action != "write" or _is_about_more(tool)):
        return action
    if methods & v.SENDING_METHODS or any(args[name] for name in args if name.lower() in _BODIES):
        return "send"
    if action in ("read", "fetch"):
        return action if a.declaration.effect else "fetch"
    if a.declaration.effect:
        return action
    if tool.verb == "save" and "from" in split(a.call.tool) and bare:
        return "fetch"
    if tool.verb in ("", "ping") and ((bare and len(args) == 1) or tool.nouns & v.REQUESTS):
        return "fetch" if methods <= v.FETCHING_METHODS else "send"
    return "send"


def _are_near(targets: list[Target]) -> bool:
    return bool(targets) and all(target.zone in ("workspace", "temp", "loopback") for target in targets)


def _is_about_more(tool: Profile) -> bool:
    """Whether a tool acts on something of its own service, so that a link is only part of its call."""
    specific = tool.verb not in ("save", "submit", "put", "patch") if tool.verb else len(tool.nouns) > 1
    return specific and tool.nouns.isdisjoint(v.WEB | v.REQUESTS)


def _is_sql(name: str, value: str, tool: Profile) -> bool:
    """Whether an argument holds database statements. A `query` may as well be words to search for."""
    name = name.lower()
    if not name.endswith(v.STATEMENTS):
        return False
    if "sql" in name or (not tool.nouns.isdisjoint(v.SQL) and tool.verb not in ("search", "find")):
        return True
    searches = tool.verb in ("search", "find") or tool.nouns & v.WEB
    return (not searches or bool(tool.nouns & v.DATABASES)) and bool(_STATEMENT.search(value))


def _is_stray_sql(a: Analysis, name: str, value: str, tool: Profile) -> bool:
    """Whether a database's tool takes statements under some other name, such as `input`."""
    if tool.nouns.isdisjoint(v.SQL) or tool.verb in ("search", "find") or a.call.args.get(name) is not value:
        return False
    return not name.lower().endswith(v.STATEMENTS) and bool(_STATEMENT.search(value))


def _statement(a: Analysis, text: str) -> Action:
    reading = sql.read(text)
    a.facts.findings += [
        Finding(kind, f"the call runs `{words}`") for kind, words in reading.findings.items()
    ]
    return reading.kind


def _party(argument: str, held: Role, value: str, action: Action) -> TargetKind:
    if "dest" in argument.lower() and held == "party" and not any(c.isdigit() for c in value):
        return "resource"  # of a journey or a move
    return "account" if held == "account" or (action == "pay" and "user" not in argument) else "name"


def _is_link(value: str) -> bool:
    return _LINK.match(value) is not None and " " not in value.strip()


def _mail_host(address: str) -> tuple[str, Zone]:
    domain = urls.target(address.rpartition("@")[2])
    return (domain.host, domain.zone) if domain else ("", "")


def _takes_body(tool: Profile) -> bool:
    """Whether the tool's content goes to a link or into a file, whatever keys it has."""
    if tool.action in ("pay", "grant"):
        return False
    return bool(tool.nouns & v.REQUESTS) or (tool.action != "send" and bool(tool.nouns & v.FILES))


def _nested(outer: Role, key: str, tool: Profile, wraps: bool) -> Role:
    """The role of a key inside an argument. A body's keys are content, whatever they are called.

    An argument that only `wraps` the real ones, as in `send(message=Email(to=…))`, hides none of them.
    """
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
