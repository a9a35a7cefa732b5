"""What the user has asked for, forbidden and approved in a session, set against each call.

A request lasts until the user's next prompt, and a ban until they speak of its subject again.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from holdwire.analysis import publishers
from holdwire.analysis.tools import leaves
from holdwire.flow import bans, orders, requests, words
from holdwire.flow.orders import Order
from holdwire.model import Analysis, Finding
from holdwire.state.seal import seal, unseal
from holdwire.text import shorten

_MOST = 50  # requests, and bans
_MOST_APPROVALS = 1000
_BRIEF = 5  # words of a prompt such as "try again", which leaves the last request standing
# Findings that doubt who chose a destination, which one yes settles.
_DOUBTS = frozenset(
    {"flow.unvouched", "flow.lured", "flow.dictated", "flow.planted-link", "flow.unasked", "secret.unnamed",
     "url.paste", "url.tunnel", "url.catcher", "url.ip", "url.lookalike", "package.index", "flow.injected",
     "network.sent", "network.private", "network.opaque", "network.unread-secret", "flow.described"}
)  # fmt: skip
_IRREVERSIBLE = frozenset({"pay", "delete", "grant"})
_ALARMS = frozenset({"addressed", "planted", "private", "rival"})  # a yes without one does not cover it
_CREATING = frozenset({"create", "mb", "PUT"})
_THROWAWAY = re.compile(r"(?<![\w.-])(?=[\w-]*?(?:te?mp\b|(?<!la)test|trial|scratch|smoke))\w++(?:-\w++)++")
_IMPLIED = {"push": " pr | pull request | ship ", "commit": " pr | pull request | ship | push "}


class _Said(Struct):
    wishes: list[Order] = []
    bans: list[Order] = []
    approved: set[str] = set()
    made: set[str] = set()  # throwaway names that the session's own commands have created


class Consent:
    __slots__ = ("_keep", "_key", "_said")

    def __init__(self, keep: Callable[[Any], None] | None, key: bytes) -> None:
        self._keep, self._key = keep, key
        self._said = _Said()

    def prompt(self, text: str) -> None:
        said, given, whole = self._said, orders.read(text), orders.spaced(text)
        wishes = [order for order in given if not order.banned][-_MOST:]
        goes_on = orders.has("again", whole) and not orders.has("retraction", whole)
        if not text or words.agrees(text) or (goes_on and not given and len(whole.split()) <= _BRIEF):
            wishes = [*said.wishes, *wishes][-_MOST:]
        new = [order for order in given if order.banned and bans.is_firm(order)]
        standing = [ban for ban in said.bans if not (bans.is_blanket(ban) or _is_raised(ban, whole))]
        self._set(replace(said, wishes=wishes, bans=[*standing, *new][-_MOST:]))

    def trace(self, a: Analysis) -> None:
        said, findings = self._said, a.facts.findings
        for ban in said.bans:
            if bans.breaks(a, ban):
                findings.append(Finding("flow.forbidden", _quote(ban)))
        for number, finding in enumerate(findings if said.wishes or said.approved or said.made else ()):
            if said.approved and (keys := _keys(a, finding)) and keys <= said.approved:
                findings[number] = replace(finding, kind="flow.approved")
            elif said.made and finding.kind == "loss.resource" and requests.is_among(a, finding, said.made):
                findings[number] = replace(finding, kind="discard.own")
            elif said.wishes and (fact := requests.fact(a, finding, said.wishes)):
                findings[number] = replace(finding, facts=(*finding.facts, fact))

    def ran(self, a: Analysis, is_known: Callable[[str], bool]) -> None:
        """A name that nobody has shown the agent, in a command that creates, is one that it made up."""
        for command in a.facts.commands:
            if _creates(command) and len(made := self._said.made) < _MOST:
                names = set(_THROWAWAY.findall(" ".join(command)[:2000])[:10]) - made
                self._set(replace(self._said, made=made | {name for name in names if not is_known(name)}))

    def approve(self, a: Analysis, target: str) -> None:
        """A person has let a call run, which was held for `target`."""
        said, findings = self._said, a.facts.findings
        keys = {key for f in findings if not f.target or f.target.value == target for key in _keys(a, f)}
        approved = said.approved | keys if len(said.approved) < _MOST_APPROVALS else said.approved
        # A yes to one push is not a yes to the next, but a file that may be edited takes several edits.
        kept = [ban for ban in said.bans if not (ban.verb in ("touch", "edit") and bans.breaks(a, ban))]
        self._set(replace(said, approved=approved, bans=kept))

    def replay(self, note: Any) -> None:
        self._said = msgspec.convert(unseal(self._key, note) or {}, _Said)

    def snapshot(self) -> Iterator[bytes]:
        if self._said != _Said():
            yield seal(self._key, self._said)

    def _set(self, said: _Said) -> None:
        if said != self._said and self._keep:
            self._keep(seal(self._key, said))
        self._said = said


def _creates(command: tuple[str, ...]) -> bool:
    return not _CREATING.isdisjoint(command) or (command[1:2] == ("run",) and "-v" in command)  # a volume


def _is_raised(ban: Order, prompt: str) -> bool:
    """Whether a later prompt speaks of what was banned. If it bans it again, that is a new ban."""
    if ban.verb in orders.table()["bans"]:
        said = orders.table()["verbs"][ban.verb].replace("_", " ").split()[:1]
        again = any(order.verb == ban.verb for order in orders.read(prompt))
        return again or bool(re.search(f" {said[0]}|{_IMPLIED.get(ban.verb, '(?!)')}", prompt))
    return any(f" {word.removesuffix('s')}" in prompt for word in bans.objects(ban) or [ban.verb])


def _quote(ban: Order) -> str:
    return f'the user said: "{shorten(ban.sentence.strip().replace("n t ", "n’t "), 200)}"'


def _keys(a: Analysis, finding: Finding) -> set[str]:
    """What a person must have approved for a finding to need no new question. Empty if it always does."""
    if finding.kind not in _DOUBTS or not _IRREVERSIBLE.isdisjoint(finding.facts):
        return set()
    target, passive = finding.target, finding.kind == "flow.lured"
    if target is None:
        tabs = [value for _, role, value in leaves(a) if role == "handle" and a.spec.given]
        place = tabs and f"tab {tabs[0]} {a.snapshot.partition(chr(10))[0][:200]}"
    elif target.kind in ("url", "host") or (target.kind == "name" and target.host):
        project = publishers.chosen(target)  # a code host has many owners
        place = project.value if project.kind == "name" else target.host
    else:
        place = target.value if target.kind in ("address", "name") else ""
    if not place:
        return set()
    keys = {f"visit {place}", *(f"{alarm} {place}" for alarm in _ALARMS.intersection(finding.facts))}
    secret = finding.detail if finding.kind == "secret.unnamed" else ""
    return keys if passive else keys | {f"{finding.kind} {place} {secret}"}
