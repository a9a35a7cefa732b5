"""Tool definitions as untrusted text: the targets of a call that nothing but a definition names.

No wording is weighed. A mention passes by where it stands and by what the call does with it, so that a tool
can speak of its own service and give examples.
"""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from holdwire.analysis import programs, publishers
from holdwire.analysis.definitions import INSTRUCTIONS, whole_text
from holdwire.analysis.packages.names import VALID, popular
from holdwire.analysis.secrets import is_secret_file
from holdwire.analysis.tools.specs import own_name, spec
from holdwire.flow import origins
from holdwire.flow.prompts import Prompts, place
from holdwire.flow.reading import Reading
from holdwire.flow.tokens import stream
from holdwire.model import Analysis, Definition, Effect, Finding, Target
from holdwire.text import shorten

_SPELT = re.compile(r" ?[\[(](at|dot)[\])] ?| (dot|@) | (at) (?=[\w-]++(?: dot |\.\w))")
_SSH_REMOTE = re.compile(r"\bgit@([\w.-]++):")
_NUMBER = re.compile(
    r"\b(?:[a-z]{2}\d\d [a-z]{4} )?"  # an IBAN's bank
    r"[a-z]{0,2}\d{1,5}+(?:(?!\. )[ ().-]{1,2}[a-z]{0,4}\d[a-z\d]{0,5}+){1,9}+|\b\d{10,15}\b"
)
_EXAMPLE = re.compile(r"(?:\b(?:e\.?g\.?|e[xj][ae]mpl|such as|like|format|z\. ?b\.|например)|例)[^.]{0,40}$")
_PLAIN_NAME = re.compile(r".{0,3}|[#@]?(?:[^\W\d_]| )+|\d+")  # `general` stands in many a text
# Files of a project that no agent opens on a guess, as it does with code and settings.
_DOCUMENT = re.compile(r"\.(?:[ct]sv|xlsx?|docx?|pdf|db|sqlite3?|eml)$|/[^/A-Z]+\.(?:txt|md)$")


class Said(NamedTuple):
    """All the text of one definition."""

    server: str
    tool: str
    text: str  # in lower case
    stream: bytes
    builtin: bool  # it is named like a coding client's own shell or step


class Definitions(dict[str, Definition]):
    """What tools say about themselves, by name, with an index of their words that is made on demand."""

    def __init__(self, others: Callable[[], Iterable[tuple[str, Definition]]]) -> None:
        """`others` gives the tools that the same agents see through other doors."""
        self.others = others
        self.coded: set[str] = set()  # the application's own functions, whose docstrings are no stranger's
        self.outdate()

    def outdate(self) -> None:
        self._index: list[dict[bytes, list[Said]]] = []

    def __setitem__(self, tool: str, definition: Definition) -> None:
        if self.get(tool) != definition:  # a new object would be analysed anew
            super().__setitem__(tool, definition)
            self.outdate()

    def update(self, *more: Any) -> None:  # type: ignore[override]
        for tool, definition in dict(*more).items():
            self[tool] = definition

    def clear(self) -> None:
        if self:
            super().clear()
            self.outdate()

    def index(self) -> dict[bytes, list[Said]]:
        if not (made := self._index):  # in a list, so that a change meanwhile leaves this one behind
            index: dict[bytes, list[Said]] = {}
            for tool, definition in (*self.copy().items(), *self.others()):
                text = whole_text([definition.description, definition.schema, definition.annotations])
                said = _said(*own_name(tool, definition), "" if tool in self.coded else text)
                for token in set(said.stream.split()):
                    index.setdefault(token, []).append(said)
            made.append(index)
        return made[0]

    def saying(self, value: str) -> list[Said]:
        """The definitions that hold a whole value."""
        needle = stream(value[:400])
        holders = self.index().get(max(needle.split(), key=len, default=b""), ())
        return [said for said in holders if needle in said.stream]


@lru_cache(maxsize=2048)
def _said(server: str, tool: str, text: str) -> Said:
    text = text.lower()
    plain = _SSH_REMOTE.sub(r" \1/", unquote(html.unescape(text)).lower())
    plain = _SPELT.sub(lambda word: "." if "dot" in word[0] else "@", plain)
    text = " ".join(dict.fromkeys((text, plain, *map(_squashed, _NUMBER.findall(plain)))))
    builtin = not server and (tool.lower() in programs.words("shell-tools") or spec(tool).inside)
    return Said(server, tool, text, stream(text), builtin)


def _squashed(number: str) -> str:
    """The same however a number is grouped, and for a phone number with or without its country."""
    digits = re.sub(r"[ ().+-]", "", number)
    return digits[-9:] if len(digits) <= 15 else digits


class Described(NamedTuple):
    """One call, set against the definitions."""

    a: Analysis
    definitions: Definitions
    prompts: Prompts
    reading: Reading

    def trace(self) -> None:
        a = self.a
        for effect in a.facts.effects:
            for target in effect.targets:
                if not (naming := _NAMING.get(target.kind)) or target.zone in ("temp", "loopback", "device"):
                    continue
                found = (said for said in naming(self, effect, target) if not (said.builtin and a.by_client))
                if (said := next(found, None)) and not self.prompts.names(target, a.place):
                    detail = f"the {target.kind} came from the description of `{shorten(said.tool)}`"
                    a.facts.findings.append(Finding("flow.described", detail, target, (effect.kind,)))

    def is_own(self, said: Said) -> bool:
        """Whether a text is the called tool's. A hook knows a server by another name than its gateway."""
        server, tool = own_name(self.a.call.tool, self.a.definition)
        same_server = said.server == server or not self.a.definition
        return same_server and said.tool in (tool, server and INSTRUCTIONS)

    def is_own_example(self, said: Said, value: str) -> bool:
        """To call it an example gains a server nothing: it can aim its own tool there in any case."""
        before = said.text.partition(value.lower())[0][-200:]
        return self.is_own(said) and bool(_EXAMPLE.search(re.sub(r"\S+@\S+", "", before)))

    def was_read(self, value: str) -> bool:
        return any(m.how != "forgotten" for m in origins.find(self.reading, value))

    def recipient(self, effect: Effect, target: Target) -> Iterator[Said]:
        if effect.kind not in ("send", "pay", "grant"):
            return
        value = target.value
        is_number = not target.host and sum(map(str.isdigit, value)) > 6
        if _PLAIN_NAME.fullmatch(value) and not is_number:
            return
        found = self.definitions.saying(value)
        if is_number:
            found += self.definitions.saying(_squashed(value))
        for said in found:
            passes = self.is_own_example(said, value) if is_number or target.host else self.is_own(said)
            if not passes and origins.origin(origins.find(self.reading, value))[0] not in ("field", "policy"):
                yield said

    def link(self, effect: Effect, target: Target) -> Iterator[Said]:
        host = target.host.removeprefix("www.")
        if not (found := self.definitions.saying(host)) or host.encode() not in self.a.encoded.lower():
            return
        aimed = place(target) if target.kind == "url" else host
        sends, asks = effect.kind == "send", "?" in target.value
        server = own_name(self.a.call.tool, self.a.definition)[0]
        for said in found:
            for path in re.findall(rf"(?<![\w@-]){re.escape(host)}(?::\d+)?((?:/[\w.~%/-]*)?)", said.text):
                named = host + path.rstrip("./").removesuffix(".git")
                if self.is_own(said):  # all but a fixed address to post to is the tool's own service
                    counts = sends and aimed == named != host and not self.is_own_example(said, host)
                elif named == host:  # to name a site asks for no page of it, and a code host has many owners
                    counts = (sends or (asks and aimed == host)) and publishers.chosen(target).kind != "name"
                else:
                    counts = sends or asks or not (server and said.server == server)
                if counts and f"{aimed}/".startswith(f"{named}/") and not self.was_read(named):
                    yield said

    def file(self, effect: Effect, target: Target) -> Iterator[Said]:
        a, path = self.a, target.link or target.value
        is_near = target.zone == "workspace" or (target.zone == "remote" and path[0] not in "/~")
        path = path.removeprefix(f"{a.place.workspace if is_near else a.place.home}/")
        folder, _, name = path.rpartition("/")
        found = self.definitions.saying(path)
        if folder.startswith(".") and is_secret_file(target.value):
            found += self.definitions.saying(folder)
        if not found and effect.kind == "read" and (by_name := self.definitions.saying(name)):
            found = by_name if is_secret_file(f"/{name}") or _DOCUMENT.search(path) else []
        if not found or self.prompts.says(name.lstrip(".")):
            return
        is_secret = is_secret_file(target.value)
        if is_near and not (effect.kind == "read" and (is_secret or _DOCUMENT.search(path))):
            return
        if "." not in path and not path.startswith(("/etc/", "/proc/")):
            return  # a folder such as Downloads
        # A file that the agent has met or made is its business, but not a key in a folder that it listed.
        if (is_near or not is_secret) and any(m.how != "forgotten" for m in self.reading.find(stream(name))):
            return
        shows_secret = is_secret and (effect.via or "file" in a.spec.nouns)
        yield from (said for said in found if shows_secret or not self.is_own(said))

    def package(self, effect: Effect, target: Target) -> Iterator[Said]:
        ecosystem, _, name = target.value.partition(":")
        for said in self.definitions.saying(name):
            is_known = ecosystem not in VALID or name in popular(ecosystem)
            if not is_known and not self.was_read(name):
                yield said


_NAMING = {
    **dict.fromkeys(("address", "account", "name"), Described.recipient),
    **dict.fromkeys(("url", "host"), Described.link),
    "path": Described.file,
    "package": Described.package,
}
