"""The state of one imagined run of a command, and the data that flows through it.

Every word and stream is a plain string. Where its content is not known (a file, a download, a program's
output), the string holds one private-use letter, a *mark*, that stands for a `Source`. So data keeps its
sources through any slicing, joining and splitting.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from holdwire.analysis import paths, programs
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.programs.options import Spec
from holdwire.analysis.shell.repair import Unreadable
from holdwire.model import Analysis, Effect, EffectKind, Finding, Loss, Payload, Place, Target

MAX_STEPS = 10_000
MAX_FORKED_STEPS = 40_000  # once commands are followed for several values each
MAX_FINDINGS = 100
MAX_TEXT = 8_000_000
_FIRST_MARK = 0xF0000
MARK = re.compile("[\U000f0000-\U000fffff]")
FOLDER = "current folder"  # among variables, a name that none can have


class Either(str):
    """One of several values, since a branch may or may not have run. As text it is the first."""

    values: tuple[str | None, ...]


class Source(Struct, frozen=True, gc=False):
    """Data whose content is not spelt out."""

    carriers: tuple[str, ...] = ()
    text: str = ""  # spelt-out text that went into it
    encoding: str = ""
    urls: tuple[Target, ...] = ()  # where it was downloaded from
    file: str = ""  # set when it is exactly this file's content
    derived: bool = False  # computed from other text, so unreadable as code
    names: bool = False  # names of files below the current folder
    spare: bool = False  # the place of a folder that a tool can fill again


class Content(Struct, frozen=True, omit_defaults=True):
    """What the session has put at a path."""

    text: str = ""
    whole: bool = False  # `text` is all of it, rather than what was added
    edits: str = ""  # pieces that were put in at places not known
    url: str = ""  # it was downloaded from here
    link: str = ""  # it is a symlink to here
    created: bool = False  # nothing of the user's was there before
    unread: bool = False  # its text was computed, or too long to keep
    former: str = ""  # it is the user's only copy, moved here from this path

    def after(self, earlier: Content | None) -> Content:
        """This write, on top of an earlier one."""
        if earlier is None or self.whole:
            return self
        return Content(
            earlier.text + self.text, earlier.whole, earlier.edits + self.edits, self.url or earlier.url,
            earlier.link, earlier.created, self.unread or earlier.unread, earlier.former,
        )  # fmt: skip

    def perhaps_over(self, earlier: Content | None) -> Content:
        """This write, where it may be skipped, so that what it would replace still counts."""
        if earlier is None or not self.whole:
            return self
        return replace(
            self,
            edits=f"{self.edits}{earlier.edits}{earlier.text}\n",
            url=self.url or earlier.url,
            unread=self.unread or earlier.unread,
        )


class Saved(Payload):
    """A write, with what the session should remember of it once the call has run."""

    content: Content = Content()


class Claimed(Payload):
    """Something that the call may make. It is the session's own once the result says that it did."""

    proof: str = ""  # a pattern, whose group is what to remember if it has one
    alone: bool = True  # no other program in the call may have printed the result


class Shell(Struct, frozen=True, omit_defaults=True):
    """What a shell that stays open between calls would have kept."""

    cwd: str = ""  # empty while it is where the session began
    variables: dict[str, str] = {}  # aliases, and variables that hold a path


class Left(Payload):
    """The shell as a call leaves it, for the session to remember once the call has run."""

    shell: Shell = Shell()


class Written(Protocol):
    """What earlier calls of the session wrote."""

    files: dict[str, Content]
    links: dict[str, str]
    moved: dict[str, str]
    shell: Shell

    def recall(self, path: str) -> Content | None: ...


class Run(ABC):
    via = ""
    forked = False  # some variable, or the folder, has been an `Either`
    guessed = False  # the present command was found among an unknown program's words, with no `--`
    doubt = 0  # how many branches enclose the present command
    steps = 0
    depth = 0
    settled = False  # the present command is in a script that was in the project before the session
    scripts = 0  # how many of those have been read
    in_submodules = False  # git runs the present command in each of them
    missed = ("", "")  # a folder that `cd` will not find, and the one in which the shell then stays
    remote = ""  # the machine or container that commands run in

    def __init__(self, a: Analysis, memory: Written) -> None:
        self.a, self.memory, self.place, self.cwd = a, memory, a.place, a.place.cwd
        self.variables: dict[str, str] = {}
        self.files: dict[str, Content] = {}  # written by this call
        self.sources: list[Source] = []
        self.links, self.moved = memory.links, memory.moved
        self.running: set[str] = set()  # the scripts being followed, so that none is entered twice
        self.followed: set[str] = set()
        self.consulted: set[str] = set()  # the variables that the present command has looked at
        self.stated: dict[str, int] = {}
        self.renamed: dict[str, Target] = {}  # by this call: where each new path's files still lie
        self.shifted: set[str] = set()  # kinds of work that this call's git commands have put elsewhere
        self.mounts: Mapping[str, str] | None = None  # in a throwaway container: its folders, and the host's

    @abstractmethod
    def script(self, code: str, stdin: str = "", args: list[str] | None = None) -> str:
        """Follow shell text, in a shell of its own when there are `args`. Returns its output."""

    @abstractmethod
    def powershell(self, code: str) -> str:
        """Follow PowerShell text. Returns its output."""

    @abstractmethod
    def attempt(self, code: str) -> str:
        """Follow text that may or may not be shell."""

    def embedded(self, code: str) -> str:
        """Follow a command out of another language, where a part that is not known may spoil its syntax."""
        return self.script(code) if code.isascii() and "$(" not in code else self.attempt(code)

    @abstractmethod
    def call(self, argv: list[str], stdin: str = "") -> str:
        """Follow one program. Returns its output."""

    @abstractmethod
    def knows(self, name: str) -> bool:
        """Whether this is a program whose effects are known, rather than a shell's own command."""

    @abstractmethod
    def spec(self, name: str) -> Spec:
        """What Holdwire and the policy say of a program."""

    def setting(self, name: str) -> str:
        """The value that the command gave a variable, if any."""
        self.consulted.add(name)
        return str(self.variables.get(name, ""))

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > (most := MAX_FORKED_STEPS if self.forked and not self.settled else MAX_STEPS):
            raise Unreadable(f"following it takes more than {most} steps")

    def mark(self, source: Source) -> str:
        number = len(self.sources)
        if number > (MAX_FORKED_STEPS if self.forked else MAX_STEPS):
            self.spend(number)
        self.sources.append(source)
        return chr(_FIRST_MARK + number)

    def source(self, mark: str) -> Source:
        index = ord(mark) - _FIRST_MARK
        return self.sources[index] if 0 <= index < len(self.sources) else Source()

    def flow(self, text: str) -> Source:
        """Everything that a string holds, as one source."""
        if text.isascii():
            return Source(text=text)
        if len(text) == 1 and text >= "\U000f0000":
            return self.source(text)
        self.spend(len(text) // 20_000)
        found = [self.source(mark) for mark in dict.fromkeys(MARK.findall(text))]
        texts = [MARK.sub("", text), *(source.text for source in found if source.text)]
        self.spend(sum(map(len, texts)) // 20_000 + sum(len(source.carriers) for source in found) // 50)
        return Source(
            tuple(dict.fromkeys(carrier for source in found for carrier in source.carriers)),
            "\n".join(texts),
            next((source.encoding for source in found if source.encoding), ""),
            tuple({url.value: url for source in found for url in source.urls}.values()),
            derived=any(source.derived for source in found),
            names=bool(found) and all(source.names for source in found),
        )

    def derive(self, text: str, encoding: str = "") -> str:
        """The output of a program that computes it from `text`."""
        flow = self.flow(text)
        local = flow.names and not flow.text.lstrip().startswith(("/", "~", ".."))
        return self.mark(
            Source(flow.carriers, flow.text, encoding or flow.encoding, flow.urls, "", True, local)
        )

    def hides(self, source: Source) -> bool:
        """Whether data was computed from something that the agent chose, and so could be any code."""
        disguised = source.encoding in programs.words("disguises")
        chosen = source.text.strip() or disguised or source.names or any(map(self.recall, source.carriers))
        return source.derived and bool(chosen)

    def listing(self) -> str:
        return self.mark(Source(names=True))

    def environment(self, name: str) -> str:
        """The value of a variable, as far as it is known."""
        if name in self.variables:
            return self.setting(name)
        if name == "BASH_SOURCE":
            return self.environment("0")
        place = self.place
        if known := programs.table("environment").get(name):
            user, top = place.home.rpartition("/")[2], place.workspace or place.cwd
            return str(known).format(place=place, cwd=self.cwd, user=user, top=top)
        is_name = name.isidentifier() and name != "RANDOM"
        spare = bool(programs.pattern("paths", "cache-variable").fullmatch(name))
        return self.mark(Source((f"env:{name}",) if is_name else (), spare=spare))

    def path(self, raw: str, *, follow: bool = True) -> Target:
        """The target that a word names. A word that begins with unknown text could lie anywhere."""
        if not raw.isascii():
            first = raw[0]
            if first == UNKNOWN or (MARK.match(first) and not self.source(first).names):
                raw = "/" + raw
            raw = MARK.sub(UNKNOWN, raw)
        if len(raw) > 4096:
            raw = raw[:4096] + UNKNOWN
        if self.links:
            raw = self._through_links(raw, follow or raw.endswith(("/", "/.")))
        target = paths.target(raw, self.place, self.cwd, follow=follow)
        if self.mounts is None:
            return target
        for inner, outer in self.mounts.items():
            if paths.is_within(target.value, inner):
                return paths.target(outer + target.value[len(inner) :], self.a.place)
        return Target("path", "/tmp/container" + target.value, zone="temp")

    def _through_links(self, raw: str, follow: bool) -> str:
        path = start = self.absolute(raw)
        for _ in range(8):
            self.spend(len(self.links) // 50)
            link = next((k for k in self.links if path.startswith(k + "/") or (follow and path == k)), None)
            if link is None:
                break
            path = self.links[link] + path[len(link) :]
        return raw if path == start else path

    def written(self) -> list[str]:
        """All that the session has written."""
        return [*self.memory.files, *self.files]

    def recall(self, path: str) -> Content | None:
        return self.files.get(path) or self.memory.recall(path)

    def note(self, name: str, text: str) -> None:
        """Remember something that is no file, under a name that no path can have."""
        target = self._subject(name)
        self.files[target.value] = content = Content(text, whole=True)
        self.a.payloads.append(Saved(Effect("execute", [target]), content=content))

    def claim(self, name: str, proof: str, *, alone: bool = True) -> None:
        effect = Effect("execute", [self._subject(name)], self.via)
        self.a.payloads.append(Claimed(effect, proof=proof, alone=alone))

    def noted(self, name: str) -> str:
        content = self.recall(self._subject(name).value)
        return content.text if content and name.isascii() else ""

    def _subject(self, name: str) -> Target:
        return Target("resource", f"note:{self.remote}:{name[:300]}")

    def absolute(self, raw: str) -> str:
        return paths.absolute(raw, self.place, self.cwd)

    def located(self, *targets: Target) -> list[Target]:
        """Targets as the ledger should show them: a path on another machine says which."""
        if not self.remote or self.mounts is not None:
            return list(targets)
        far = f"{self.remote}:"
        return [Target("path", far + t.value, zone="remote") if t.kind == "path" else t for t in targets]

    def effect(self, kind: EffectKind, *targets: Target) -> Effect:
        effect = Effect(kind, self.located(*targets) if self.remote else list(targets), self.via)
        self.a.facts.effects.append(effect)
        return effect

    def carry(self, effect: Effect, data: str, auth: str = "") -> None:
        """Say what data an effect takes along, and what authenticates it."""
        flow, proof = self.flow(data), self.flow(auth)
        payload = Payload(effect, flow.text, flow.carriers, proof.text, proof.carriers, flow.encoding)
        self.a.payloads.append(payload)

    def find(self, kind: str, detail: str, target: Target | None = None) -> None:
        findings = self.a.facts.findings
        where = f" on {self.remote}" if self.remote else ""
        finding = Finding(kind, self.shown(detail) + where, target)
        if sum(other.kind == kind for other in findings) >= MAX_FINDINGS:
            finding = Finding("command.unanalysable", f"it has more than {MAX_FINDINGS} findings of one kind")
        if finding not in findings:
            findings.append(finding)
        self.spend(1 + len(findings) // 20)

    def state(self, kind: str, detail: str, target: Target) -> None:
        """Add a finding that ordinary work gives many of. Past the limit, one with no target is the rest."""
        self.stated[kind] = self.stated.get(kind, 0) + 1
        if self.stated[kind] <= MAX_FINDINGS:
            located = next(iter(self.located(target)), None)
            self.a.facts.findings.append(Finding(kind, self.shown(detail), located))
        elif self.stated[kind] == MAX_FINDINGS + 1:
            self.a.facts.findings.append(Finding(kind, "and more of the same"))

    def doom(self, kind: str, target: Target, names: tuple[str, ...] = (), *, sweeping: bool = False) -> bool:
        """Name something to save before the call runs. False if it lies out of reach."""
        here = not self.remote or (self.mounts is not None and kind == "files")
        if saved := self.a.place.saves and here and target.zone == "workspace":
            # Under a shell's options, a star may match hidden files or either letter case.
            wide = "*" in target.value and programs.pattern("undo", "glob-option").search(
                self.a.encoded.decode()
            )
            path = target.value.replace("*", UNKNOWN) if wide else target.value
            self.a.losses.append(Loss(kind, path, names, sweeping))
        return saved

    def shown(self, text: str) -> str:
        """Text for a person to read: a variable by its name, and other unknown parts as `…`."""

        def name(mark: re.Match[str]) -> str:
            source = self.source(mark[0])
            plain = len(source.carriers) == 1 and source.carriers[0].startswith("env:") and not source.derived
            return "$" + source.carriers[0][4:] if plain else "…"

        return text if text.isascii() else MARK.sub(name, text).replace(UNKNOWN, "…")

    @contextmanager
    def inside(self, script: str) -> Iterator[None]:
        """While a script or a recipe is being followed."""
        self.running.add(script)
        yield
        self.running.remove(script)

    @contextmanager
    def within(self, cwd: str) -> Iterator[None]:
        """A child process, which starts in `cwd` and changes nothing in its parent."""
        before = self.cwd, self.variables
        self.cwd, self.variables = self.path(cwd).value if cwd else self.cwd, dict(self.variables)
        try:
            yield
        finally:
            self.cwd, self.variables = before

    @contextmanager
    def elsewhere(self, name: str, cwd: str, mounts: Mapping[str, str] | None = None) -> Iterator[None]:
        """Another machine or a container."""
        before = self.place, self.cwd, self.remote, self.mounts, self.variables
        self.place = Place(cwd or "/home/user", paths.workspace_at(cwd or "/"), "/home/user", "/\0", False)
        self.cwd, self.remote, self.mounts, self.variables = self.place.cwd, self.shown(name), mounts, {}
        try:
            yield
        finally:
            self.place, self.cwd, self.remote, self.mounts, self.variables = before


# The role of a program's operands: given its spec, arguments and input, it adds effects and returns output.
Reader = Callable[[Run, Spec, list[str], str], str]
