"""Common misspellings, also inside identifiers. The `codespell` program says which words are wrong."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from holdwire.analysis.globs import matcher
from holdwire.errors import HoldwireError
from holdwire.repo.checks.source import PROSE, RULES, SourceFile
from holdwire.repo.diagnostic import Diagnostic
from holdwire.repo.engines import running
from holdwire.repo.engines.table import Linter
from holdwire.repo.settings import RepoSettings
from holdwire.repo.view import FileTree
from holdwire.runtime.recent import Recent

ENGINE = Linter(
    "codespell", (), "codespell --builtin clear --disable-colors", "pip install codespell", exits=(0, 65)
)
_SECONDS = 120
_remembered = Recent[bytes, list[str]](200_000)  # corrections, since an agent edits one file many times

_CORRECTION = re.compile(r"^words:\d+: (\w+) +==> ([^|\n]+)", re.M)
# A shorter word is as likely an abbreviation.
_WORD = re.compile(rb"[A-Za-z][a-z]{4,}+|[A-Z]{5,}(?![a-z])")
_is_skipped = matcher(tuple(RULES["spelling"]["skipped"]))
_FOREIGN = frozenset(map(str.encode, RULES["spelling"]["foreign"]))
_NO_WORD = re.compile(rb"://|\w@\w|[A-Za-z0-9+/]{40}|[\x80-\xdf][\x80-\xbf]")  # also a word of another tongue
_CONSTANT = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
_DEFINES = re.compile(rb"\b(?:define|const|static|final|let|var)\s+\Z")
_ASSIGNS = re.compile(rb"[ \t]*(?::[^=\n]*)?=(?!=)")
_BORROWED = re.compile(rb"\s*(?:from|import)\b.*|.*(?<!self)(?<!this)\.\w*", re.S)


def is_missed(view: FileTree, settings: RepoSettings) -> bool:
    """Whether the settings count on the check, and its program is not installed."""
    level = settings.level("spelling.typo")
    return level != "ignore" and bool(level or settings.words) and not running.program(ENGINE, view.root)


def _words(source: SourceFile) -> set[bytes]:
    return set(map(bytes.lower, _WORD.findall(b" ".join(set(source.data.split())))))


def look_up(view: FileTree, settings: RepoSettings, files: Iterable[SourceFile]) -> dict[bytes, list[str]]:
    """For each wrong word in these files, which are all looked up at once."""
    if settings.level("spelling.typo") == "ignore" or not (program := running.program(ENGINE, view.root)):
        return {}
    accepted = {word.lower().encode() for word in (*settings.words, *RULES["spelling"]["jargon"])}
    words = {word for each in files if not _is_skipped(each.path) for word in _words(each)} - accepted
    known = {word: _remembered.get(word) for word in words}
    if asked := {word: list[str]() for word, options in known.items() if options is None}:
        with tempfile.TemporaryDirectory(prefix="holdwire-") as folder:  # away from the project's settings
            Path(folder, "words").write_bytes(b"\n".join(asked))
            command = [program, *ENGINE.command.split()[1:], "words"]
            status, output, errors = running.execute(command, Path(folder), _SECONDS)
        wrong = _CORRECTION.findall(output)
        if status not in ENGINE.exits or (status and not wrong):
            raise HoldwireError(f"`{ENGINE.name}` ended with status {status}: {(errors or output)[:400]}")
        asked |= {word.encode(): [each.strip() for each in fixes.split(",")] for word, fixes in wrong}
        _remembered.update(asked)
    return {word: options for word, options in (known | asked).items() if options}


def check(corrections: Mapping[bytes, list[str]], source: SourceFile) -> Iterator[Diagnostic]:
    if not corrections or _is_skipped(source.path):
        return
    data, wrong = source.data, _words(source) & corrections.keys()
    for match in _WORD.finditer(data) if wrong else ():
        if match[0].lower() not in wrong:
            continue
        start, end = match.span()
        line = source.before(start)
        lead, tail = re.split(rb"\s", line)[-1], re.split(rb"\s", data[end : end + 200])[0]
        if lead.endswith((b"\\", b"%")) or (tail[:1] == b"'" and tail[1:2].isalpha()):
            continue
        around = line + data[start : end + 200].partition(b"\n")[0]
        if _NO_WORD.search(lead + match[0] + tail) or len(_FOREIGN.intersection(around.lower().split())) > 1:
            continue
        if _is_foreign_constant(source, start, end):
            continue
        word = match[0].decode()
        options = [_cased(each, word) for each in corrections[match[0].lower()] if each]
        alone = not lead and tail in (b"", b".", b",", b":", b";") and not line.startswith((b"    ", b"\t"))
        in_prose = source.kind == ".md" and alone and b"`" not in line
        safe = in_prose and len(options) == 1 and not data.count(b"```", 0, start) % 2
        fix = source.fix(f"write `{options[0]}`", start, end, options[0], safe=safe)
        # A name that is defined elsewhere cannot be mended here.
        borrowed = source.kind not in PROSE and _BORROWED.fullmatch(line)
        yield source.report(
            start, end, "spelling.typo", f"`{word}` is misspelt",
            f"write {' or '.join(f'`{each}`' for each in options)}, or list it under `words` if it is right",
            fix if options[0].isalpha() else None, "warning" if borrowed else "error", subject=word.lower(),
        )  # fmt: skip


def _is_foreign_constant(source: SourceFile, start: int, end: int) -> bool:
    """Whether a word is part of a name such as `O_WRONLY` where it is used, and not where it is defined."""
    data, before = source.data, source.before(start)
    head = before[len(before.rstrip(_CONSTANT)) :]
    rest = data[end : end + 200].lstrip(_CONSTANT)
    name = head + data[start : end + 200].removesuffix(rest)
    before = before.removesuffix(head)
    if not name.isupper() or not (b"_" in name or before.endswith(b".")):
        return False
    return before.endswith(b".") or not (_DEFINES.search(before) or _ASSIGNS.match(rest))


def _cased(word: str, like: str) -> str:
    return word.upper() if like.isupper() else word.capitalize() if like[0].isupper() else word
