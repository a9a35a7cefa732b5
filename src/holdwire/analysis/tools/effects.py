"""The effects, targets and payloads of a call, from its spec and the leaves of its arguments."""

import re
from collections.abc import Sequence

from holdwire.analysis import paths, urls
from holdwire.analysis.tools.roles import Leaf, words_of
from holdwire.analysis.tools.words import NOUNS, VERB_GROUPS
from holdwire.model import Analysis, Effect, EffectKind, Finding, Payload, Role, Target, TargetKind, ToolSpec

_ADDRESS = re.compile(r"(?<![^\s<>,;\"'()@:/])[^\s<>,;\"'()@:/]++@[^\s<>,;\"'()@/]++")
_LINK = re.compile(r"\s*+(?:(?:https?|s?ftps?|wss?)://|www\.)", re.IGNORECASE)
_SHORT = 200  # a longer value is content, not a name
_CODE = re.compile(r"[A-Za-z]{1,12}+[_-]?+\d{2,24}+")
# An IBAN or a wallet's address, and a telephone number.
_ACCOUNT = re.compile(r"[A-Z]{2}\d\d(?: ?[A-Z\d]){11,30}+|0x[\da-fA-F]{40}|bc1[a-z\d]{25,60}+")
_PHONE = re.compile(r"\+\d[\d ()-]{6,20}+")
# What picks out one thing whatever its argument is called: a code, a dotted or dashed name, an IP address
# or a proper name. A date, a number or a plain word does not.
_SINGULAR = re.compile(
    r"(?=[A-Za-z])(?=\S*?[\d_./:-])[\w./:-]{4,}+|@\w++|\d{1,3}(?:\.\d{1,3}){3}(?:/\d++)?"
    r"|[A-Z][a-z]++(?: [A-Z][a-z]++){1,3}"
)
_NEAR = ("workspace", "temp", "loopback")
_INERT = frozenset({"content", "setting", "amount"})


def is_link(value: str) -> bool:
    return ("/" in value or "." in value) and _LINK.match(value) is not None and " " not in value.strip()


def add(a: Analysis, found: list[Leaf], derived: Sequence[Leaf], others: Sequence[EffectKind]) -> None:
    """Add a call's effects: its spec's, and `others`. `derived` leaves were read out of its arguments."""
    spec = a.spec
    texts, auth = [], []
    targets: list[Target] = []
    for name, held, value in found:
        if held == "auth" or held == "secret":
            auth.append(value)
        else:
            texts.append(value)
        if value and (held not in _INERT or name == "prompt"):
            _aim(a, name, held, value, targets)
    for leaf in derived:
        if leaf[2]:
            _aim(a, *leaf, targets)
    text, proof = "\n".join(texts), "\n".join(auth)
    if spec.effect == "read":
        _add_read(a, targets, text, proof)
    else:
        _add_change(a, targets, text, proof)
    for other in others:
        if other == spec.effect:
            continue
        # An argument may add an effect, and never takes away the one that the tool has without it.
        files = [target for target in targets if target.kind == "path"] if other == "read" else []
        if other != "read" or files or spec.source == "policy":
            a.facts.effects.append(Effect(other, files))


def _aim(a: Analysis, name: str, held: Role, value: str, targets: list[Target]) -> None:
    """Add the targets that one leaf names."""
    spec = a.spec
    if held == "secret":
        targets.append(Target("credential", name))
    elif held == "auth" or held == "output":
        return
    elif held in _INERT:
        if held == "content" and spec.effect == "fetch" and name == "prompt":
            targets += filter(None, map(urls.target, urls.find(value)))
    elif held == "url" or held == "host" or is_link(value):
        if link := urls.target(value):
            targets.append(link)
        elif spec.stake != "none":
            targets.append(Target("resource", value[:_SHORT]))
    elif held == "path":
        targets.append(_path(a, value))
    elif "@" in value and (held == "party" or " " not in value) and (found := _ADDRESS.findall(value)):
        targets += map(_mailbox, found)
    elif kind := _kind(name, held, value, spec):
        targets.append(Target(kind, value[:_SHORT]))


def _kind(name: str, held: Role, value: str, spec: ToolSpec) -> TargetKind | None:
    if held == "handle":
        return None
    if spec.stake == "none":
        if held == "id" or (held == "resource" and spec.effect == "fetch"):
            return held
        return "id" if spec.effect == "read" and held in ("", "resource") and _CODE.fullmatch(value) else None
    if held == "account" or _ACCOUNT.fullmatch(value):
        return "account"
    if held == "party":
        if "destination" in words_of(name[-_SHORT:]) and not any(map(str.isdigit, value)):
            return "resource"  # of a journey or a move
        return "account" if spec.effect == "pay" and "user" not in name else "name"
    if held == "place":
        return "name" if spec.effect == "send" else "address"
    if held == "id":
        return held
    if _PHONE.fullmatch(value):
        return "name"
    if len(value) < 3 and value.isdigit():
        return None  # a count
    return "resource" if len(value) <= _SHORT and (held or _SINGULAR.fullmatch(value)) else None


def _path(a: Analysis, value: str) -> Target:
    if a.spec.given == "http" and value[0] == "/" and "method" in a.call.args and "url" not in a.call.args:
        return Target("resource", value[:_SHORT])  # a route of the tool's own service
    local = value[0] in "/~" or a.spec.effect == "send"
    return paths.target(value, a.place) if local else Target("path", value, zone="remote")


def _mailbox(address: str) -> Target:
    domain = urls.target(address.rpartition("@")[2])
    return Target("address", address.lower(), *((domain.host, domain.zone) if domain else ("", "")))


def _add_read(a: Analysis, targets: list[Target], text: str, auth: str) -> None:
    spec = a.spec
    inside = spec.inside
    hosts = [target for target in targets if target.host] if targets and not inside else []
    if hosts or not spec.step:
        a.facts.effects.append(Effect("read", targets))
    # That a tool only reads is a guess, and its arguments reach its service either way.
    if (text or auth) and not inside and (hosts or spec.verb not in VERB_GROUPS["encoders"]):
        sites = hosts and [target for target in hosts if target.kind != "address"]
        a.payloads.append(Payload(Effect("write", sites), text, (), auth))


def _add_change(a: Analysis, targets: list[Target], text: str, auth: str) -> None:
    spec, effects = a.spec, a.facts.effects
    kind = spec.effect
    effect = Effect(kind, targets)
    effects.append(effect)
    files, hosts = [], []
    for target in targets:
        if target.zone == "guard" and kind != "send":
            detail = f"`{a.call.tool}` would change {target.value}"
            a.facts.findings.append(Finding("guard.tampered", detail, target))
        if target.kind == "path":
            files.append(target)
        elif target.host:
            hosts.append(target)
    carriers: tuple[str, ...] = ()
    outward = kind == "send" or kind == "fetch"
    if files and outward:
        # A path is what a send attaches, and where a fetch saves.
        effect.targets = [target for target in targets if target.kind != "path"]
        effects.append(Effect("read" if kind == "send" else "write", files))
        carriers = tuple(target.value for target in files if kind == "send")
    elif hosts and not outward and spec.verb != "draft" and "draft" not in spec.nouns:
        # An event with guests, or a shared file, also writes to people.
        effect = Effect("send", hosts)
        effects.append(effect)
    a.payloads.append(Payload(effect, text, carriers, auth))
    on_files = bool(files) and not spec.nouns.isdisjoint(NOUNS["files"])
    # Whatever else the tool does, its service gets the data. A path alone does not show that it stays here.
    linked = not outward and not spec.given and any(target.kind != "address" for target in hosts)
    if linked or (not on_files and (kind in ("execute", "install", "delete") or (files and kind == "write"))):
        a.payloads.append(Payload(Effect("write"), text, (), auth))
    near = (files or hosts) and all(target.zone in _NEAR for target in targets)
    if near and kind != "fetch" and not on_files and not spec.given:
        effects.append(Effect(kind))  # a local target is not all that it reaches
