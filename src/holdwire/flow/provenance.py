"""What a session knows about who said what: its prompts, what it has read, and the notes that rebuild both.

`prompts.py` holds the user's word and `reading.py` the results, which `pages.py` sorts. `findings.py` sets a
call against them.
"""

import zlib
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from holdwire.analysis.tools import snapshot
from holdwire.flow import copying, findings, origins, own, pages, planting
from holdwire.flow.descriptions import Definitions, Described
from holdwire.flow.mentions import Page
from holdwire.flow.prompts import Prompts
from holdwire.flow.reading import Reading
from holdwire.flow.tracing import Trace
from holdwire.model import Analysis, Finding, Result, Target
from holdwire.state.seal import seal, unseal

_PLANTED = frozenset({"addressed", "planted", "aside"})
# The empty ones are shared, so that an idle session costs nothing.
_NOBODY = Prompts()
_NOTHING = Reading()
_NONE = own.Own()


class Provenance:
    __slots__ = ("_followed", "_keep", "_key", "_labels", "_own", "_prompts", "_reading", "_redact", "page")

    def __init__(self, keep: Callable[[Any], None] | None, key: bytes, redact: Callable[[str], str]) -> None:
        self._keep = keep
        self._key = key
        self._redact = redact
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
        return (self._prompts.system or _NOBODY).instructions + self._prompts.instructions

    def pages(self) -> Iterator[Page]:
        return self._reading.pages()

    def prompt(self, text: str, role: str, id: str = "") -> None:
        if role == "untrusted":
            self.distrust()
            self._read(Page(id, "", "document", "", text))
        else:
            self._note("prompt", self._redact(text), role == "user")

    def unattended(self) -> None:
        """An outsider has the user's turn. Only the system prompt asks for anything, and no check is off."""
        self._note("unattended")

    def trace(self, a: Analysis) -> None:
        a.facts.labels += self._labels
        if (outward := findings.first_outward(a)) or a.facts.findings:
            trace = Trace(
                a, a.spec, self._prompts, self._writable_reading(), self._own or _NONE, self._redact
            )
            findings.of_call(trace, outward, tainted="untrusted" in self._labels)
        if a.payloads:
            planting.trace(a, self._prompts, self._reading)
        if self._followed and a.spec.effect == "pay":
            detail = "this may pay for something that untrusted text chose in an earlier call"
            a.facts.findings.append(Finding("flow.dictated", detail, None, ("followed",)))

    def choose(self, a: Analysis, target: Target) -> None:
        """Give one target its origin, and judge nothing else of the call."""
        Trace(a, a.spec, self._prompts, self._writable_reading(), _NONE, self._redact).choose(target)

    def note_copies(self, a: Analysis, redact: Callable[[str], str]) -> None:
        copying.note(Trace(a, a.spec, self._prompts, self._writable_reading(), _NONE, redact))

    def trace_described(self, a: Analysis, definitions: Definitions) -> None:
        for each in a.calls or (a,):
            Described(each, definitions, self._prompts, self._reading).trace()

    def ran(self, a: Analysis) -> None:
        if self._own is None:
            self._note("own", own.at(a.place))
        if self._followed:
            if a.spec.effect == "pay":
                self._note("steered", False)
        elif a.facts.findings and a.spec.stake == "own" and a.spec.effect != "pay" and _is_steered(a):
            self._note("steered", True)
        if (page := pages.made_up_by(a)) and not self._reading.has_written(page.request):
            self._read(page)

    def observe(self, a: Analysis, result: Result, hide: Callable[[Analysis, str], str]) -> None:
        page = pages.of(a, result.text, self._prompts)
        for label, holds in (("untrusted", page.kind != "trusted"), ("private", page.private)):
            if holds and page.text:
                self._label(label)
        if self._own and (id := own.made(a.spec, result)) and self._is_new(id, page):
            self._note("own", self._own.with_made(id, a.spec))
        if shown := snapshot(a, page.text):
            self._note("shown", self._redact(shown))
        page.request, page.text = hide(a, page.request), hide(a, page.text)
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
        self._note("forgot")

    def replay(self, note: Any) -> None:
        self._apply(unseal(self._key, note))

    def snapshot(self) -> Iterator[bytes]:
        dropped = self._reading.dropped
        state = {
            "prompts": self._prompts.given and self._prompts,
            "dropped": dropped and zlib.compress(dropped, 1),
            "own": self._own,
            "steered": self._followed,
            "shown": self.page,
            "labels": self._labels,
        }
        yield from (seal(self._key, note) for note in state.items() if note[1])
        yield from map(self._page_note, self._reading.pages())

    def _note(self, *note: object) -> None:
        """Make a change, and keep the note that makes it again."""
        self._apply(note)
        if self._keep:
            self._keep(seal(self._key, note))

    def _apply(self, note: Any) -> None:
        match note:
            case ["prompt", text, user]:
                self._writable_prompts().add(text, user=user)
            case ["prompts", prompts]:
                self._prompts = msgspec.convert(prompts, Prompts)
                self._reading.weighed.clear()
            case ["mandate", stored]:  # version 1 kept the prompts' words in another form
                for said in filter(None, (stored["system"], stored)):
                    text = " ".join([said["phrases"].decode(), *said["foreign"], *said["places"]])
                    self._writable_prompts().add(text, user=said is stored)
            case ["unattended"]:
                prompts = self._writable_prompts()
                prompts.given, prompts.looks, prompts.agreed = True, True, False
            case ["own", known]:
                self._own = msgspec.convert(known, own.Own)
            case ["shown", page]:
                self.page = page
            case ["labels", labels]:
                self._labels = tuple(labels)
            case ["steered", followed]:
                self._followed = followed
            case ["dropped", dropped]:
                self._writable_reading().dropped = bytearray(zlib.decompress(dropped))
            case ["page", *fields]:
                self._writable_reading().add(Page(*fields))
            case _:  # a note that cannot be opened, or pages that were lost
                self._labels = ("untrusted", "private")
                self._writable_reading().lose()

    def _is_new(self, id: str, page: Page) -> bool:
        """A tool may return a thing that was there already, or the one that it added to."""
        return id not in page.request and not self.has_seen(id) and self._redact(id) == id

    def _writable_prompts(self) -> Prompts:
        self._reading.weighed.clear()
        if self._prompts is _NOBODY:
            self._prompts = Prompts()
        return self._prompts

    def _writable_reading(self) -> Reading:
        if self._reading is _NOTHING:
            self._reading = Reading()
        return self._reading

    def _read(self, page: Page, *, clean: bool = False) -> None:
        for part in pages.parts(page):
            self._writable_reading().add(part)
            if self._keep:
                self._keep(self._page_note(part, clean=clean))

    def _label(self, label: str) -> None:
        if label not in self._labels:
            self._note("labels", (*self._labels, label))

    def _page_note(self, page: Page, *, clean: bool = False) -> bytes:
        text = page.text if clean else self._redact(page.text)
        hidden = replace(page, request=self._redact(page.request), text=text)
        return seal(self._key, ("page", *astuple(hidden)))


def _is_steered(a: Analysis) -> bool:
    """Whether planted text picked the record that a call acts on."""
    return any("record" in each.facts and not _PLANTED.isdisjoint(each.facts) for each in a.facts.findings)
