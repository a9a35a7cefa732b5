"""What a session has written or downloaded, so that a file can be judged when the session runs it."""

import re
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from holdwire.analysis import secrets
from holdwire.analysis.shell.run import Claimed, Content, Left, Saved, Shell
from holdwire.model import Analysis

MAX_FILES = 10_000
MAX_TEXT = 200_000  # characters kept of one file
MAX_TOTAL = 2_000_000  # and of all files: past it, the oldest are marked as unread


_FRESH = Shell()
_DROPPED = Content(whole=True, unread=True)
_PRINTING = re.compile(r"\b(?:echo|printf)\b|<<")


class Written:
    __slots__ = ("_dropped", "_keep", "_redact", "_total", "files", "links", "moved", "shell")

    def __init__(
        self, keep: Callable[[Any], None] | None, redact: Callable[[str], str] = secrets.redact
    ) -> None:
        self._keep = keep
        self._redact = redact
        self._total = 0
        self._dropped: set[int] = set()  # short hashes of the paths that there was no room for
        self.files: dict[str, Content] = {}
        self.links: dict[str, str] = {}
        self.moved: dict[str, str] = {}
        self.shell = _FRESH

    def recall(self, path: str) -> Content | None:
        """A file that there was no room for is still the session's: it is read when it runs, or held."""
        content = self.files.get(path)
        return _DROPPED if content is None and self._dropped and _hash(path) in self._dropped else content

    def ran(self, a: Analysis) -> None:
        for payload in a.payloads:
            if isinstance(payload, Saved) and (target := payload.effect.targets[0]).zone != "remote":
                self._save(target.value, _bounded(payload.content))
            elif isinstance(payload, Left):
                self.shell = payload.shell
                if self._keep:
                    self._keep(self._shell_note())

    def observe(self, a: Analysis, text: str) -> None:
        for payload in a.payloads:
            found = isinstance(payload, Claimed) and re.search(payload.proof, text)
            if found and isinstance(payload, Claimed) and (not payload.alone or _speaks_alone(a, payload)):
                learnt = found[found.lastindex] if found.lastindex else "made"
                self._save(payload.effect.targets[0].value, _bounded(Content(learnt, whole=True)))

    def _save(self, path: str, content: Content) -> None:
        self._add(path, content)
        if self._keep:
            self._keep(self._note(path, content))

    def replay(self, note: Any) -> None:
        path, content = note
        if path is None:
            self.shell = msgspec.convert(content, Shell)
        elif not path:
            self._dropped.update(content)
        else:
            self._add(path, msgspec.convert(content, Content))

    def snapshot(self) -> Iterable[Any]:
        notes = [self._note(path, content) for path, content in self.files.items()]
        if self._dropped:
            notes.append(["", sorted(self._dropped)])
        return notes if self.shell == _FRESH else [*notes, self._shell_note()]

    def _shell_note(self) -> list[Any]:
        redact = self._redact
        variables = {redact(name): redact(value) for name, value in self.shell.variables.items()}
        return [None, msgspec.to_builtins(Shell(redact(self.shell.cwd), variables))]

    def _note(self, path: str, content: Content) -> list[Any]:
        redact = self._redact
        texts = {name: getattr(content, name) for name in ("text", "edits", "url", "link", "former")}
        clean = replace(content, **{name: redact(text) for name, text in texts.items() if text})
        return [redact(path), msgspec.to_builtins(clean)]

    def _add(self, path: str, content: Content) -> None:
        earlier = self.files.pop(path, None)
        self.files[path] = content = _bounded(content.after(earlier))
        self._total += _size(content) - (_size(earlier) if earlier else 0)
        if content.link:
            self.links[path] = content.link
        if content.former:
            self.moved[path] = content.former
        if len(self.files) > MAX_FILES:
            # Where a file came from cannot be read from the disk again, so such files go last.
            plain = (path for path, old in self.files.items() if not (old.url or old.link or old.former))
            oldest = next(plain, next(iter(self.files)))
            self._dropped.add(_hash(oldest))
            self._total -= _size(self.files.pop(oldest))
            self.links.pop(oldest, None)
            self.moved.pop(oldest, None)
        if self._total > MAX_TOTAL:
            self._forget()

    def _forget(self) -> None:
        """Free half of the room at once, so that the cost per call stays flat."""
        for path, content in self.files.items():
            if _size(content) and self._total > MAX_TOTAL // 2:
                self._total -= _size(content)
                self.files[path] = replace(content, text="", edits="", unread=True)


def _speaks_alone(a: Analysis, claim: Claimed) -> bool:
    """Whether the result is the word of the program that makes the thing, and not of another in the call."""
    program = claim.effect.via.partition(" ")[0]
    return not _PRINTING.search(str(a.call.args)) and all(
        e.via.partition(" ")[0] == program or (e.kind == "execute" and e.via in ("head", "tail", "helm"))
        for e in a.facts.effects
    )


def _hash(path: str) -> int:
    return zlib.crc32(path.encode(errors="replace")) & 0xFFFFF


def _bounded(content: Content) -> Content:
    return content if _size(content) <= MAX_TEXT else replace(content, text="", edits="", unread=True)


def _size(content: Content) -> int:
    return len(content.text) + len(content.edits)
