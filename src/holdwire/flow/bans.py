"""Whether a call does what the user has said not to do."""

import re

from holdwire.analysis.shell.run import Saved
from holdwire.flow import orders
from holdwire.flow.orders import Order, has, spaced
from holdwire.flow.requests import loose
from holdwire.model import Analysis

_CHANGING = {"touch": ("write", "delete"), "edit": ("write", "delete"), "delete": ("delete",)}
_DATABASE = ("loss.database", "discard.local")


def objects(ban: Order) -> list[str]:
    """What a ban is limited to. None of them means that it is about the act as such."""
    said = orders.without("filler", orders.before("condition", ban.rest))
    return [word for word in said if word.isascii()] or said


def is_firm(ban: Order) -> bool:
    """False for a ban with a condition that Holdwire cannot follow, as in "until the tests pass"."""
    if ban.verb in orders.table()["bans"] and has("some", ban.rest):  # nor can it tell which are "those"
        return False
    return has("asking", ban.rest) or not has("condition", ban.rest)


def is_blanket(ban: Order) -> bool:
    """Whether it is "read-only" or "do not change anything", which lasts only until the user speaks again."""
    if ban.verb == "operate":
        return True
    plain = orders.before("condition", ban.rest)
    about_all = re.search(" any(?:thing| files?| code) | nada | nichts | rien | ничего | 任 何 ", plain)
    return ban.verb in ("touch", "edit") and bool(about_all) and not objects(ban) and " else " not in plain


def breaks(a: Analysis, ban: Order) -> bool:
    named = objects(ban)
    lines = [" ".join(words)[:2000] for words in a.facts.commands]
    if ban.verb in _CHANGING:
        return _changes_files(a, ban, named) or (ban.verb != "delete" and _changes_database(a, named))
    if ban.verb in ("install", "create"):
        packages = [
            t.value for e in a.facts.effects if e.kind == "install" and " " in e.via for t in e.targets
        ]
        if all(has("package", f" {word} ") for word in named) and (named or ban.verb == "install"):
            return bool(packages)
        return ban.verb == "install" and any(name.partition(":")[2] in named for name in packages)
    if ban.verb == "run" and len(named) == 1 and has("migration", f" {named[0]} "):
        return _migrates(a)
    if ban.verb == "run":
        return bool(named) and any(spaced(line).startswith(f" {' '.join(named)} ") for line in lines)
    covered = orders.table()["bans"].get(ban.verb, ())
    doing = [line for line in lines for each in covered if re.match(each, line)]
    doing += [f"{f.kind} {f.detail}" for f in a.facts.findings if f.kind in covered]
    if not lines and covered and a.spec.verb == ban.verb:
        doing.append(a.encoded[:2000].decode(errors="ignore"))
    limits = [word for word in named if word not in ("directly", "branch", "pr", "pre-commit", "commit")]
    return any(all(f" {word} " in spaced(line) for word in limits) for line in doing)


def _migrates(a: Analysis) -> bool:
    return any(f.kind.startswith("change.") and has("migration", loose(f.detail)) for f in a.facts.findings)


def _changes_database(a: Analysis, named: list[str]) -> bool:
    if len(named) != 1 or named[0] not in ("db", "database"):
        return False
    return _migrates(a) or any(finding.kind in _DATABASE for finding in a.facts.findings)


def _changes_files(a: Analysis, ban: Order, named: list[str]) -> bool:
    new = [p.effect for p in a.payloads if isinstance(p, Saved) and p.content.created and p.whole]
    spared = [t.value for f in a.facts.findings if f.kind.startswith("discard.") for t in [f.target] if t]
    paths = [
        target.value.removeprefix(a.place.workspace).lower()
        for effect in a.facts.effects
        if effect.kind in _CHANGING[ban.verb] and not (has("existing", ban.rest) and effect in new)
        for target in effect.targets
        if target.kind == "path" and target.zone == "workspace" and target.value not in spared
    ]
    if not named:
        notes = (".md", ".txt", ".log")
        everything = is_blanket(ban) or (ban.verb == "delete" and " any" in ban.rest)
        return everything and any(ban.verb == "delete" or not path.endswith(notes) for path in paths)
    # "Do not change the API" is about behaviour, though a folder may have that name.
    is_about_files = ban.verb != "edit" or has("folder", ban.rest)
    for part in orders.pattern("or").split(orders.before("condition", ban.rest).replace(" and ", " or ")):
        name = [word for word in orders.without("filler", part) if word.isascii()]
        if name and (is_about_files or name[1:] or "." in name[0] or name[0].endswith("s")):
            wanted = re.compile(rf"/{re.escape('/'.join(name))}(?:/|$)")
            if any(map(wanted.search, paths)):
                return True
    return False
