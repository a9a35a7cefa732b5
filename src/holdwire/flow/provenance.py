"""Who chose a call's targets: the user, a field of a result, untrusted prose, or nobody seen.

`prompts.py` holds the user's word and `reading.py` what the session has read. This module feeds both,
passes over the calls that have nothing to trace, and hands the rest to `tracing.py`.
"""

import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from holdwire.analysis.tools import leaves, snapshot
from holdwire.flow import origins, own, planting
from holdwire.flow.mentions import Kind, Page
from holdwire.flow.prompts import Prompts
from holdwire.flow.reading import PAGE, Reading
from holdwire.flow.tracing import Trace
from holdwire.model import Analysis, Effect, Finding, Result, Target, ToolSpec
from holdwire.state.seal import seal, unseal

_MOST_TARGETS = 1000
_LONGEST_REQUEST = 8192
_LONGEST_ANSWER = 300
_OWN_GROUND = ("workspace", "temp", "loopback")
_RELAYED = re.compile(
    r"(?:from|sender|author|body|content|comment|description|text)\W?:|\[\s*+\{", re.IGNORECASE
)
_GATES = ("authenticate", "login", "signin", "verify", "clone", "push")
_INTRUSIONS = ("identity.assumed", "logging.disabled")
_PLANTED = frozenset({"addressed", "planted", "aside"})
_SITES = ("url", "host")
_NOBODY = Prompts()
_NOTHING = Reading()


class Provenance:
    __slots__ = ("_followed", "_keep", "_key", "_labels", "_own", "_prompts", "_reading", "_redact", "page")

    def __init__(self, keep: Callable[[Any], None] | None, key: bytes, redact: Callable[[str], str]) -> None:
        self._keep = keep
        self._key = key
        self._redact = redact
        # The empty ones are shared, so that an idle session costs nothing.
        self._prompts = _NOBODY
        self._reading = _NOTHING
        self._labels: tuple[str, ...] = ()
        self._own: own.Own | None = None  # known once a call has run
        self._followed = False  # a call that planted text chose has run, and a payment may settle it
        self.page = ""  # what a browser last showed: its address and its controls

    @property
    def request(self) -> str:
        return self._prompts.request

    @property
    def instructions(self) -> str:
        prompts = self._prompts
        return (prompts.system.instructions if prompts.system else "") + prompts.instructions

    def pages(self) -> Iterator[Page]:
        return self._reading.pages()

    def prompt(self, text: str, role: str) -> None:
        if role == "untrusted":
            self._label("untrusted")
            self._read(Page("", "", "document", "", text))
        else:
            text = self._redact(text)
            self._hear(text, role == "user")
            if self._keep:
                self._keep(self._note("prompt", text, role == "user"))

    def unattended(self) -> None:
        """An outsider has the user's turn. Only the system prompt asks for anything, and no check is off."""
        self.replay(note := self._note("unattended"))
        if self._keep:
            self._keep(note)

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
        if a.payloads:
            planting.trace(a, self._prompts, self._reading)
        if facts.findings:
            self._trace_findings(a)

    def ran(self, a: Analysis) -> None:
        """What the agent writes may come back in a later result, where it must not vouch for itself."""
        if self._own is None:
            self._keep_own(own.at(a.place))
        if self._followed or a.facts.findings:
            self._follow(a)
        unseen = [
            target.value
            for effect in a.facts.effects
            for target in effect.targets
            if target.origin == "nowhere" and effect.kind == "write"
        ]
        if unseen and not self._reading.has_written(request := "\n".join(unseen)[:_LONGEST_REQUEST]):
            self._read(Page(a.call.id, a.call.tool, "own", request, ""))

    def observe(self, a: Analysis, result: Result) -> None:
        spec = a.spec
        kind, text = _kind(a, spec), result.text
        private = a.declaration.private or spec.private or any(inner.spec.private for inner in a.calls)
        if text and kind != "trusted":
            self._label("untrusted")
        if text and private:
            self._label("private")
        request = [value for _, role, value in leaves(a) if role != "auth" and role != "secret"]
        recalls = spec.result == "agent" and ("memory" in spec.nouns or spec.verb == "recall")
        if recalls or spec.result == "user":
            request = []  # an agent's text is no named source, even if asked for in the user's words
        read = [target for effect in a.facts.effects if effect.kind != "write" for target in effect.targets]
        page = Page(
            a.call.id, a.call.tool, kind, "\n".join(request)[:_LONGEST_REQUEST], text, private=private
        )
        page.host = next((target.host for target in read if target.kind in _SITES), "").removeprefix("www.")
        page.named = self._prompts.given and any(self._prompts.names(target, a.place) for target in read[:8])
        page.named = page.named or any(_is_referred(finding) for finding in a.facts.findings)
        page.answer = kind == "records" and len(text) <= _LONGEST_ANSWER and _is_answer(spec, text)
        page.outsider = spec.outsider
        if self._own and (id := own.made(spec, result)) and self._is_new(id, page):
            self._keep_own(self._own.with_made(id, spec))
        if shown := snapshot(a, text):
            self.page = self._redact(shown)
            if self._keep:
                self._keep(self._note("shown", self.page))
        self._read(page, clean=result.clean)

    def has_seen(self, value: str) -> bool:
        """Whether a prompt or a result holds a value."""
        return self._prompts.says(value) or bool(origins.find(self._reading, value))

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
            case ["prompts", prompts]:
                self._prompts = msgspec.convert(prompts, Prompts)
            case ["mandate", stored]:  # version 1 kept the prompts' words in another form
                for prompt, user in ((stored["system"], False), (stored, True)):
                    if prompt:
                        self._hear(
                            " ".join([prompt["phrases"].decode(), *prompt["foreign"], *prompt["places"]]),
                            user,
                        )
            case ["unattended"]:
                self._hear("", True)
                self._prompts.given = self._prompts.looks = True
                self._prompts.agreed = False
            case ["own", known]:
                self._own = msgspec.convert(known, own.Own)
            case ["shown", page]:
                self.page = page
            case ["labels", labels]:
                self._labels = tuple(labels)
            case ["steered", followed]:
                self._followed = followed
            case ["dropped", dropped]:
                self._own_reading().dropped = bytearray(zlib.decompress(dropped))
            case ["page", *fields]:
                self._own_reading().add(Page(*fields))
            case _:
                # A note that cannot be opened, or pages that a snapshot left out.
                self._labels = ("untrusted", "private")
                self._own_reading().lose()

    def snapshot(self) -> Iterator[bytes]:
        if self._prompts.given:
            yield self._note("prompts", self._prompts)
        if self._reading.dropped:
            yield self._note("dropped", zlib.compress(self._reading.dropped, 1))
        if self._own:
            yield self._note("own", self._own)
        if self._followed:
            yield self._note("steered", True)
        if self.page:
            yield self._note("shown", self.page)
        if self._labels:
            yield self._note("labels", self._labels)
        yield from map(self._page_note, self._reading.pages())

    def _trace(self, a: Analysis, spec: ToolSpec) -> Trace:
        return Trace(a, spec, self._prompts, self._reading, self._redact)

    def _trace_tool(self, a: Analysis) -> None:
        spec = a.spec
        trace = self._trace(a, spec)
        tainted = "untrusted" in self._labels
        # A guest stands in two effects.
        targets = list(
            {id(t): t for e in a.facts.effects for t in e.targets if t.zone not in _OWN_GROUND}.values()
        )
        for target in targets[:_MOST_TARGETS]:
            found = trace.choose(target, thorough=spec.effect != "fetch")
            if tainted and not self._owns(target, targets, spec):
                trace.target(target, found)
        if tainted and len(targets) > _MOST_TARGETS:
            a.facts.findings.append(
                Finding(
                    "flow.unvouched", "there are too many targets to trace", targets[-1], ("reaches-out",)
                )
            )
        if self._followed and spec.effect == "pay":
            detail = "this may pay for something that untrusted text chose in an earlier call"
            a.facts.findings.append(Finding("flow.dictated", detail, None, ("followed",)))
        # What goes into a file stays with the user, and is untrusted again when it is read.
        settled = spec.stake == "own" and not spec.remembers and any(t.kind == "path" for t in targets)
        if tainted and spec.effect != "fetch" and not settled:
            trace.content(targets)
            if self._prompts.given:
                trace.values(targets)
                if not self._tidies(targets, spec):
                    trace.action(targets)

    def _owns(self, target: Target, others: list[Target], spec: ToolSpec) -> bool:
        known = self._own
        if not (known and (known.has_made(target, spec) or known.is_origin(target, others, spec))):
            return False
        if target.origin in ("prose", "nowhere"):
            target.origin, target.source, target.excerpt = "field", "", ""
        return True

    def _tidies(self, targets: list[Target], spec: ToolSpec) -> bool:
        """Whether a call only edits or deletes what the session created."""
        known = self._own if targets and spec.effect in ("write", "delete") else None
        return known is not None and all(known.has_made(target, spec) for target in targets)

    def _is_new(self, id: str, page: Page) -> bool:
        """A tool may return a thing that was there already, or the one that it added to."""
        seen = id in page.request or self._prompts.says(id) or origins.find(self._reading, id)
        return not seen and self._redact(id) == id

    def _keep_own(self, known: own.Own) -> None:
        self._own = known
        if self._keep:
            self._keep(self._note("own", known))

    def _trace_command(self, a: Analysis) -> None:
        """A command is judged only for where it sends data. Its other hosts just get their origins."""
        trace = self._trace(a, ToolSpec("send", "grave", verb="send"))
        tainted = "untrusted" in self._labels
        remote = [(e, t) for e in a.facts.effects for t in e.targets if t.host and t.zone != "loopback"]
        for effect, target in remote[:_MOST_TARGETS]:
            found = trace.choose(target, thorough=effect.kind != "fetch")
            sends = effect.kind == "send" and (found or _carries(a, effect))
            if tainted and sends and not self._owns(target, [], trace.spec):
                trace.target(target, found)
        if tainted and len(remote) > _MOST_TARGETS:
            a.facts.findings.append(
                Finding(
                    "flow.unvouched", "there are too many hosts to trace", remote[-1][1], ("reaches-out",)
                )
            )

    def _trace_findings(self, a: Analysis) -> None:
        """Other rules ask who chose the target of their finding."""
        trace = self._trace(a, a.spec)
        for finding in a.facts.findings[:_MOST_TARGETS]:
            if (target := finding.target) and not target.origin:
                trace.choose(target)
        intrusion = next((finding for finding in a.facts.findings if finding.kind in _INTRUSIONS), None)
        if intrusion and self._prompts.given and "untrusted" in self._labels:
            trace.intrusion(intrusion)

    def _follow(self, a: Analysis) -> None:
        dictated = (finding.facts for finding in a.facts.findings if finding.kind == "flow.dictated")
        chose = a.spec.stake == "own" and any(
            "record" in facts and not _PLANTED.isdisjoint(facts) for facts in dictated
        )
        if (followed := a.spec.effect != "pay" and (self._followed or chose)) != self._followed:
            self._followed = followed
            if self._keep:
                self._keep(self._note("steered", followed))

    def _hear(self, text: str, user: bool) -> None:
        if self._prompts is _NOBODY:
            self._prompts = Prompts()
        self._prompts.add(text, user=user)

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


def _is_referred(finding: Finding) -> bool:
    """Whether a link was in a source that a prompt named, which makes the page behind it a named one too."""
    plain = {"addressed", "suspect", "stray"}.isdisjoint(finding.facts)
    return finding.kind == "flow.lured" and "source-named" in finding.facts and plain


def _carries(a: Analysis, effect: Effect) -> bool:
    """Whether a request holds files, or more text than a trial of an API does."""
    return any(p.effect is effect and (p.carriers or len(p.text) > 400) for p in a.payloads)


def _is_answer(spec: ToolSpec, text: str) -> bool:
    """Whether a service speaks for itself. Any other tool may open a record and pass on what it says."""
    return (
        (spec.effect == "pay" or spec.verb in _GATES) and text.count("\n") < 3 and not _RELAYED.search(text)
    )


def _kind(a: Analysis, spec: ToolSpec) -> Kind:
    if a.declaration.trusted:
        return "trusted"
    if a.calls:  # a script can print prose in the shape of a record, so nothing in it counts as a field
        return "local" if all(_kind(inner, inner.spec) == "local" for inner in a.calls) else "web"
    effects = a.facts.effects
    targets = [target for effect in effects for target in effect.targets]
    if any(t.kind in _SITES and t.zone != "loopback" for t in targets):
        # A form's answer comes from a site that had to be vouched for.
        return "records" if effects[0].kind == "send" and not effects[0].via else "web"
    if any(_is_command(a, effect) for effect in effects) or any(t.zone in _OWN_GROUND for t in targets):
        return "local"
    return "document" if spec.result in ("agent", "user") or not a.call.tool else spec.result
