"""The checks that need nothing else installed."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice

from holdwire.repo.checks import docker, imports, secrets, silencing, skills, spelling, structure, workflows
from holdwire.repo.checks.source import FileTooLarge, SourceFile
from holdwire.repo.diagnostic import Diagnostic, Span
from holdwire.repo.settings import RepoSettings, is_vendored
from holdwire.repo.view import FileTree

MAX_BYTES = 1 << 20  # a larger file is generated, and is read only for secrets
MAX_FINDINGS = 5000  # of one check in one file

_CHECKS = (
    structure.check, silencing.handlers, silencing.suppressions, imports.check, skills.check, docker.check,
    workflows.check,
)  # fmt: skip


def _sources(view: FileTree, paths: list[str], settings: RepoSettings) -> list[SourceFile]:
    view.fetch(paths)
    declared = cache(partial(imports.declared_in, view))
    return [SourceFile(path, view, settings, declared) for path in filter(view.is_plain, paths)]


def _is_own_text(source: SourceFile) -> bool:
    return not (is_vendored(source.path) or b"\0" in source.data[:8000])


def _secrets(source: SourceFile) -> Iterator[Diagnostic]:
    return secrets.check(source) if _is_own_text(source) else secrets.known(source)


def secrets_in(view: FileTree, paths: list[str], settings: RepoSettings) -> Iterator[Diagnostic]:
    for source in _sources(view, paths, settings):
        yield from _secrets(source)


def run(view: FileTree, paths: list[str], settings: RepoSettings) -> Iterator[Diagnostic]:
    sources = _sources(view, paths, settings)[::-1]
    texts = (each for each in sources if _is_own_text(each) and len(each.data) <= MAX_BYTES)
    spelt = partial(spelling.check, spelling.look_up(view, settings, texts))
    checks: list[Callable[[SourceFile], Iterable[Diagnostic]]] = [*_CHECKS, spelt]
    while sources:
        source = sources.pop()  # so that its syntax tree is freed
        yield from _secrets(source)
        if not _is_own_text(source):
            continue
        try:
            if len(source.data) > MAX_BYTES and source.language:
                raise FileTooLarge(f"is over {MAX_BYTES >> 20} MB")
            for check in checks if len(source.data) <= MAX_BYTES else ():
                found = list(islice(check(source), MAX_FINDINGS + 1))
                yield from found[:MAX_FINDINGS]
                if len(found) > MAX_FINDINGS:
                    raise FileTooLarge(f"has more than {MAX_FINDINGS:,} findings of one kind")
        except FileTooLarge as error:
            message = f"the file {error}, so it was not checked in full"
            help = "split it, or list it under `ignore`"
            yield Diagnostic(source.path, Span(), "gate.too-large", message, help)
