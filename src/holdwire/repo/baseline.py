"""Telling what a change introduced from what was there before it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from rapidfuzz import fuzz, process

from holdwire.repo.changes import ChangeSet
from holdwire.repo.diagnostic import Diagnostic
from holdwire.repo.view import FileTree, folders_above
from holdwire.runtime.recent import Recent

Check = Callable[[FileTree, list[str]], Iterable[Diagnostic]]
_Mark = tuple[tuple[str, str, str], str]  # what kind of diagnostic it is, and the text of its line

_ALIKE = 60  # per cent, for a line to count as an edit of an old one
_NUMBER = re.compile(r"(?<![\w`])\d+")
_remembered = Recent[Hashable, list[_Mark]](512)


def introduced(
    found: list[Diagnostic], check: Check, change: ChangeSet, settings: tuple[str, ...] | None = None
) -> list[Diagnostic]:
    """Each old diagnostic excuses one new one: on a line with the same text, or else on one much like it.

    `settings` names all the files that steer the check. With it, the old diagnostics are remembered, as an
    agent edits one file many times between two commits.
    """
    if not (found and change.paths):
        return []
    paths = [change.old_paths.get(each.path, each.path) for each in found]
    lines: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    for kind, line in _before(check, change.old, list(dict.fromkeys(paths)), settings):
        lines[kind].append(line)
    unmatched = []
    for each, path in zip(found, paths, strict=True):
        kind, line = _mark(each, path, change.new)
        if each.subject and lines[kind]:
            continue
        if line in lines[kind]:
            lines[kind].remove(line)
        else:
            unmatched.append((each, line, lines[kind]))
    new = []
    for each, line, old in unmatched:
        if alike := process.extractOne(line, old, scorer=fuzz.ratio, score_cutoff=_ALIKE):
            del old[alike[2]]
        else:
            new.append(each)
    return new


def _mark(each: Diagnostic, path: str, view: FileTree) -> _Mark:
    kind = path, each.rule, each.subject or _NUMBER.sub("", each.message)
    return kind, view.document(each.path).line(each.span.line)[:500].strip()


def _before(check: Check, old: FileTree, paths: list[str], settings: tuple[str, ...] | None) -> list[_Mark]:
    key = None
    if settings is not None:
        folders = dict.fromkeys(folder for path in paths for folder in folders_above(path))
        steering = tuple(old.read(posixpath.join(folder, name)) for folder in folders for name in settings)
        key = old.root, settings, hash(steering), tuple((path, old.overlay.get(path)) for path in paths)
    if (marks := _remembered.get(key)) is None:
        marks = [_mark(each, each.path, old) for each in check(old, paths)]
        if key:
            _remembered[key] = marks
    return marks
