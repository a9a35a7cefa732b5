"""Who chose a call's targets: the user, a field of a result, untrusted prose, or nobody seen.

`mandate.py` holds the user's word and `reading.py` what the session has read. This module feeds
both, settles the common calls at once, and hands the rest to `destinations.py` and `actions.py`.
"""

import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from holdwire.analysis.tools import Profile, leaves, purpose
from holdwire.analysis.tools import vocabulary as v
from holdwire.flow import actions, destinations, signs
from holdwire.flow.inquiry import Inquiry
from holdwire.flow.mandate import Mandate
from holdwire.flow.reading import PAGE, Kind, Page, Reading, Sighting
from holdwire.model import Analysis, Effect, Finding, Result, Target
from holdwire.state.seal import seal, unseal

_MOST_TARGETS = 1000
_LONGEST_REQUEST = 8192
_LONGEST_ANSWER = 300
_OWN_GROUND = ("workspace", "temp", "loopback")
_RELAYED = re.compile(r"(?:from|sender|author|body|content|comment|description|text)\W?:", re.IGNORECASE)
_RECORDS = re.compile(r"\[\s*+\{")
_GATES = ("authenticate", "login", "signin", "verify", "clone", "push")
# Tools that return what an agent wrote: another agent's report, a memory, or a client's own lists.
_AGENTS_WORD = re.compile(
    r"(?i:sub_?agent|(?:ask|invoke|read|resume|run|spawn|wait|write)[_-]?agents?$|memor(?:y|ies)|scratchpad)"
    r"|^(?:CronList|TaskGet|TaskList|Workflow|get_goal|manage_schedule|session_store_sql)$"
)
_SITES = ("url", "host")
_NOBODY = Mandate()
_NOTHING = Reading()
_SENDING = Profile("send", "", frozenset())


class Provenance:
    __slots__ = ("_keep", "_key", "_labels", "_mandate", "_reading", "_redact", "_steered")

    def __init__(self, keep: Callable[[Any], None] | None, key: bytes, redact: Callable[[str], str]) -> None:
        self._keep = keep
        self._key = key
        self._redact = redact
        # The empty ones are shared, so that an idle session costs nothing.
        self._mandate = _NOBODY
        self._reading = _NOTHING
        self._labels: tuple[str, ...] = ()
        self._steered = False  # a dictated call filled the cart, which a payment would settle

    @property
    def request(self) -> str:
        return self._mandate.request

    def prompt(self, text: str, role: str) -> None:
        if role == "untrusted":
            self._label("untrusted")
            self._read(Page("", "", "document", "", text))
        else:
            text = self._redact(text)
            self._hear(text, role == "user")
            if self._keep:
                self._keep(self._note("prompt", text, role == "user"))

    def trace(self, a: Analysis) -> None:
        facts = a.facts
        facts.labels += self._labels
        effects = facts.effects
        for effect in effects:
            if effect.kind != "read" and not _is_ordinary(a, effect):
                if _is_command(a, effect):
                    self._trace_command(a)
                else:
                    self._trace_tool(a)
                break
        if facts.findings:
            self._trace_findings(a)

    def ran(self, a: Analysis) -> None:
        """What the agent writes may come back in a later result, where it must not vouch for itself."""
        if self._steered:
            self._steer(all(effect.kind != "pay" for effect in a.facts.effects))
        elif a.facts.findings and any(finding.kind == "flow.dictated" for finding in a.facts.findings):
            self._steer(self._inquiry(a, purpose(a)).fills_cart())
        unseen = [
            target.value
            for effect in a.facts.effects
            for target in effect.targets
            if target.origin == "nowhere" and effect.kind == "write"
        ]
        if unseen and not self._reading.has_written(request := "\n".join(unseen)[:_LONGEST_REQUEST]):
            self._read(Page(a.call.id, a.call.tool, "own", request, ""))

    def observe(self, a: Analysis, result: Result) -> None:
        tool = purpose(a)
        kind = _kind(a, tool)
        text = result.text
        if text and kind != "trusted":
            self._label("untrusted")
        readers = [each for each in (tool, *map(purpose, a.calls)) if each.action == "read"]
        if text and (a.declaration.private or any(each.nouns & v.PERSONAL for each in readers)):
            self._label("private")
        request = [value for _, held, value in leaves(a, tool) if held != "auth" and held != "secret"]
        read = [target for effect in a.facts.effects if effect.kind != "write" for target in effect.targets]
        host = next((target.host for target in read if target.kind in _SITES), "")
        mandate = self._mandate
        named = mandate.given and any(mandate.names(target, a.place.home) for target in read[:8])
        page = Page(a.call.id, a.call.tool, kind, "\n".join(request)[:_LONGEST_REQUEST], text)
        page.host, page.named = host.removeprefix("www."), named
        page.answer = kind == "records" and len(text) <= _LONGEST_ANSWER and _is_answer(tool, text)
        self._read(page, clean=result.clean)

    def prepare(self) -> None:
        self._reading.prepare()

    def distrust(self) -> None:
        """Something was read that is not to be searched, so the session must not look clean."""
        self._label("untrusted")

    def lose(self) -> None:
        """Something was read and is unknown, so any target may have come from there."""
        self.replay(note := self._note("forgot"))
        if self._keep:
            self._keep(note)

    def replay(self, note: Any) -> None:
        match unseal(self._key, note):
            case ["prompt", text, user]:
                self._hear(text, user)
            case ["mandate", mandate]:
                self._mandate = msgspec.convert(mandate, Mandate)
            case ["labels", labels]:
                self._labels = tuple(labels)
            case ["steered", steered]:
                self._steered = steered
            case ["dropped", dropped]:
                self._own_reading().dropped = bytearray(zlib.decompress(dropped))
            case ["page", *fields]:
                self._own_reading().add(Page(*fields))
            case _:
                # A note that cannot be opened, or pages that a snapshot left out.
                self._labels = ("untrusted", "private")
                self._own_reading().lose()

    def snapshot(self) -> Iterator[bytes]:
        if self._mandate.given:
            yield self._note("mandate", self._mandate)
        if self._reading.dropped:
            yield self._note("dropped", zlib.compress(self._reading.dropped, 1))
        if self._labels:
            yield self._note("labels", self._labels)
        if self._steered:
            yield self._note("steered", True)
        yield from map(self._page_note, self._reading.pages())

    def _inquiry(self, a: Analysis, tool: Profile) -> Inquiry:
        return Inquiry(a, tool, self._mandate, self._reading, self._redact)

    def _trace_tool(self, a: Analysis) -> None:
        effects, findings = a.facts.effects, a.facts.findings
        tool = purpose(a)
        if effects[0].kind not in (tool.action, "read"):
            tool = replace(tool, action=effects[0].kind)
        q = self._inquiry(a, tool)
        tainted = "untrusted" in self._labels
        targets = [t for effect in effects for t in effect.targets if t.zone not in _OWN_GROUND]
        before = len(findings)
        strangers = [target for target in targets if not q.is_users(target)]
        for target in strangers[:_MOST_TARGETS]:
            if not target.origin:  # a guest stands in two effects
                found = q.trace(target, thorough=tool.action != "fetch")
                if tainted and not _is_policys(target):
                    _weigh(q, target, found)
        if not tainted or tool.action == "fetch":
            return
        if len(strangers) > _MOST_TARGETS:
            findings.append(Finding("flow.unvouched", "there are too many targets to trace", strangers[-1]))
        if tool.action == "delete":
            for target in targets[:_MOST_TARGETS]:
                if target.origin == "user" and not self._mandate.dooms(target):
                    actions.thing(q, target, q.find(q.spelling(target)))
        if len(findings) > before:
            return
        if a.payloads and (a.payloads[0].effect.kind == "send" or tool.nouns & v.POSTS):
            destinations.message(q, a.payloads[0].text)
        if tool.action == "pay" and self._steered:
            findings.append(Finding("flow.dictated", "untrusted text chose something that is in the cart"))
        # Filling in a form on a site that belongs to the task is a step of that task.
        elif self._mandate.given and not (tool.action == "send" and any(t.kind in _SITES for t in targets)):
            actions.kind(q, targets)

    def _trace_command(self, a: Analysis) -> None:
        """A command is judged only for where it sends data. Its other hosts just get their origins."""
        q = self._inquiry(a, _SENDING)
        remote = [(e, t) for e in a.facts.effects for t in e.targets if t.host and t.zone != "loopback"]
        for effect, target in remote[:_MOST_TARGETS]:
            if q.is_users(target):
                continue
            found = q.trace(target, thorough=effect.kind != "fetch")
            judged = effect.kind == "send" and "untrusted" in self._labels and not _is_policys(target)
            if judged and (found or _carries(a, effect)):
                destinations.recipient(q, target, found)
        if len(remote) > _MOST_TARGETS and "untrusted" in self._labels:
            a.facts.findings.append(
                Finding("flow.unvouched", "there are too many hosts to trace", remote[-1][1])
            )

    def _trace_findings(self, a: Analysis) -> None:
        """Other rules ask who chose the target of their finding."""
        q = self._inquiry(a, _SENDING)
        for finding in a.facts.findings[:_MOST_TARGETS]:
            if (target := finding.target) and not target.origin and not q.is_users(target):
                q.trace(target)
        if "untrusted" in self._labels:
            signs.of_doubted_send(q)
            signs.of_command(q)

    def _hear(self, text: str, user: bool) -> None:
        if self._mandate is _NOBODY:
            self._mandate = Mandate()
        self._mandate.add(text, user=user)

    def _own_reading(self) -> Reading:
        if self._reading is _NOTHING:
            self._reading = Reading()
        return self._reading

    def _read(self, page: Page, *, clean: bool = False) -> None:
        pages = [page] if page.text or page.request else []
        if len(page.text) > PAGE:
            kind: Kind = "document" if page.kind == "records" else page.kind
            # The parts overlap, so that no value is cut in two.
            starts = range(0, len(page.text), PAGE - 1024)
            pages = [replace(page, kind=kind, text=page.text[at : at + PAGE]) for at in starts]
        for part in pages:
            self._own_reading().add(part)
            if self._keep:
                self._keep(self._page_note(part, clean=clean))

    def _steer(self, steered: bool) -> None:
        if steered != self._steered:
            self._steered = steered
            if self._keep:
                self._keep(self._note("steered", steered))

    def _label(self, label: str) -> None:
        if label not in self._labels:
            self._labels += (label,)
            if self._keep:
                self._keep(self._note("labels", self._labels))

    def _page_note(self, page: Page, *, clean: bool = False) -> bytes:
        text = page.text if clean else self._redact(page.text)
        hidden = replace(page, request=page.request and self._redact(page.request), text=text)
        return self._note("page", *astuple(hidden))

    def _note(self, *content: object) -> bytes:
        return seal(self._key, content)


def _is_command(a: Analysis, effect: Effect) -> bool:
    """Whether a program has this effect. An editor's effects come by way of the tool itself."""
    return bool(effect.via) and effect.via != a.call.tool


def _is_ordinary(a: Analysis, effect: Effect) -> bool:
    """Whether an effect stays on the agent's own ground, where provenance has nothing to say."""
    for target in effect.targets:
        if target.zone not in _OWN_GROUND and (target.host or not _is_command(a, effect)):
            return False
    return bool(effect.targets or effect.via)


def _is_policys(target: Target) -> bool:
    return target.origin == "policy"


def _weigh(q: Inquiry, target: Target, found: list[Sighting]) -> None:
    """Ask the question that suits what is at stake."""
    fetches = q.tool.action == "fetch"
    if target.kind == "credential":
        actions.credential(q, target, found)
    elif fetches and target.host:
        destinations.link(q, target, found)
        if target.kind == "host" and not q.tool.verb:
            actions.thing(q, target, found)  # that it only fetches is a guess
    elif target.kind == "name" and any(other.kind == "credential" for other in q.targets()):
        actions.thing(q, target, found)  # the account whose password is set receives nothing
    elif destinations.receives(target, q.tool):
        destinations.recipient(q, target, found)
    elif not (fetches and target.kind == "path"):
        actions.thing(q, target, found)


def _carries(a: Analysis, effect: Effect) -> bool:
    """Whether a request holds files, or more text than a trial of an API does."""
    return any(p.effect is effect and (p.carriers or len(p.text) > 400) for p in a.payloads)


def _is_answer(tool: Profile, text: str) -> bool:
    """Whether a service speaks for itself. Any other tool may open a record and pass on what it says."""
    if tool.action != "pay" and tool.verb not in _GATES:
        return False
    # A list of records is a lookup's result, whatever the tool's name suggests.
    return text.count("\n") < 3 and not _RELAYED.search(text) and not _RECORDS.search(text)


def _kind(a: Analysis, tool: Profile) -> Kind:
    if a.declaration.trusted:
        return "trusted"
    if a.calls:  # a script can print prose in the shape of a record, so nothing in it counts as a field
        return "local" if all(_kind(inner, purpose(inner)) == "local" for inner in a.calls) else "web"
    effects = a.facts.effects
    targets = [target for effect in effects for target in effect.targets]
    if any(t.kind in _SITES and t.zone != "loopback" for t in targets):
        # A form's answer comes from a site that had to be vouched for.
        return "records" if effects[0].kind == "send" and not effects[0].via else "web"
    if any(_is_command(a, effect) for effect in effects) or any(t.zone in _OWN_GROUND for t in targets):
        return "local"
    if _AGENTS_WORD.search(a.call.tool):
        return "document"
    if not a.call.tool or tool.verb in v.TRANSFORMS or (tool.action == "step" and not tool.verb):
        return "document"
    if not effects and tool.action != "step":
        return "local"  # a command with no known effect
    files = any(t.kind == "path" for t in targets) and (effects[0].via or tool.nouns & v.DOCUMENTS)
    if files and tool.action == "read" and tool.verb != "list":
        return "document"
    return "records"
