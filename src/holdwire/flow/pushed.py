"""The secrets that `git add`, `git commit` and `git push` take along without naming them."""

import os
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from holdwire.analysis.decoys import DecoyIndex
from holdwire.analysis.paths import is_within
from holdwire.analysis.secrets import is_secret_file
from holdwire.flow.contents import TEMPLATE, Contents
from holdwire.flow.labels import TOO_MUCH, Labels, Load, inside
from holdwire.model import Place
from holdwire.runtime.git import Repository, Unanswered


def taken(
    carrier: str, place: Place, labels: Sequence[Labels], index: DecoyIndex, contents: Contents | None
) -> Iterator[Load]:
    """The loads of a carrier `git:WHAT:PATHS`. Without `contents`, the disk is not asked.

    WHAT is `all`, `forced` (ignored files too), `tracked`, `staged`, or `push` and its revisions.
    PATHS are separated by null characters.
    """
    _, what, joined = carrier.split(":", 2)
    paths = joined.split("\0")
    what, *revisions = what.split()
    adds = what in ("all", "forced", "tracked")
    labelled = {file: load for path in paths if adds for file, load in inside(path, place, labels, index)}
    folder = _folder_above(os.path.commonpath(paths), place) if contents else ""
    if contents is None or not os.path.isdir(folder):
        yield from _guessed(labelled, forced=what == "forced")
        return
    try:
        repository = Repository(folder, lambda: contents.seconds_left)
        if adds:
            paths = [path for path in paths if is_within(path, repository.root)] or [folder]
            with repository.begun():
                yield from _pending(repository, what, paths, labelled, labels, contents)
        elif repository.exists:
            changes = repository.unpushed(revisions) if what == "push" else repository.staged()
            yield from _in_changes(changes, labels, contents)
    except Unanswered:
        yield TOO_MUCH


def _folder_above(path: str, place: Place) -> str:
    """The nearest folder that exists. Nothing above the workspace stands in for it."""
    while path not in ("", place.workspace, place.cwd, "/tmp") and not os.path.isdir(path):
        path = path.rpartition("/")[0]
    return path


def _guessed(labelled: dict[str, Load], *, forced: bool) -> Iterator[Load]:
    """Secret files are taken to be ignored, and any other file may be."""
    for path, load in labelled.items():
        if forced or not (is_secret_file(path) or TEMPLATE.search(path) or load.about.source == path):
            yield load


def _pending(
    repository: Repository,
    what: str,
    paths: list[str],
    labelled: dict[str, Load],
    labels: Sequence[Labels],
    contents: Contents,
) -> Iterator[Load]:
    yield from _in_changes(repository.unstaged(paths), labels, contents)
    for file in repository.untracked(paths, ignored=what == "forced") if what != "tracked" else ():
        if not os.path.islink(file):
            yield from _of_file(file, labels)
            yield from filter(_is_real, contents.taken_along(file))
    # The write that labelled a file may be in this call, or in one that has not run yet.
    coming = [
        file
        for file, load in labelled.items()
        if not (load.stale or "/.git/" in file or (TEMPLATE.search(file) and os.path.exists(file)))
        and load.about.source != file
        and (what != "tracked" or os.path.exists(file))
    ]
    ignored = repository.ignored(coming) if coming and what != "forced" else []
    for file in coming:
        if file not in ignored:
            unsure = what == "tracked" or bool(TEMPLATE.search(file))
            yield from (replace(load, doubt=load.doubt or unsure) for load in _of_labels(file, labels))


def _in_changes(
    changes: Iterable[tuple[str, bytes]], labels: Sequence[Labels], contents: Contents
) -> Iterator[Load]:
    for path, added in changes:
        yield from _of_file(path, labels)
        yield from filter(_is_real, contents.added(path, added))


def _is_real(load: Load) -> bool:
    """A decoy that is committed where it was planted gives nothing away."""
    return not (load.about.decoy and load.doubt)


def _of_file(path: str, labels: Sequence[Labels]) -> Iterator[Load]:
    """The labels that a search of the file's content does not settle."""
    if not TEMPLATE.search(path):
        for load in _of_labels(path, labels):
            if load.chain and (not load.stale or load.about.kind in ("file", "environment")):
                yield replace(load, stale=False)


def _of_labels(path: str, labels: Sequence[Labels]) -> Iterator[Load]:
    return (load for each in labels for load in each.of(path))
