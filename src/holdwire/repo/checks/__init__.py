"""The checks that need nothing else installed."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from holdwire.repo.checks import (
    docker,
    handlers,
    imports,
    secrets,
    skills,
    spelling,
    structure,
    suppressions,
    workflows,
)
from holdwire.repo.checks.source import Source, TooLarge
from holdwire.repo.diagnostic import Diagnostic, Span
from holdwire.repo.settings import Settings, is_vendored
from holdwire.repo.view import View

MAX_BYTES = 1 << 20  # a larger file is generated, and is read only for secrets
MAX_FINDINGS = 5000  # of one check in one file

_CHECKS: tuple[Callable[[Source], Iterable[Diagnostic]], ...] = (
    structure.check, handlers.check, suppressions.check, imports.check, spelling.check, skills.check,
    docker.check, workflows.check,
)  # fmt: skip


def run(view: View, paths: list[str], settings: Settings) -> Iterator[Diagnostic]:
    view.fetch(paths)
    manifests = imports.Manifests(view)
    for path in filter(view.is_plain, paths):
        source = Source(view.document(path), view, settings, manifests.above)
        if is_vendored(path) or b"\0" in source.data[:8000]:
            yield from secrets.known(source)
            continue
        yield from secrets.check(source)
        try:
            if len(source.data) > MAX_BYTES and source.language:
                raise TooLarge(f"is over {MAX_BYTES >> 20} MB")
            for check in _CHECKS if len(source.data) <= MAX_BYTES else ():
                found = list(islice(check(source), MAX_FINDINGS + 1))
                yield from found[:MAX_FINDINGS]
                if len(found) > MAX_FINDINGS:
                    raise TooLarge(f"has more than {MAX_FINDINGS:,} findings of one kind")
        except TooLarge as error:
            message = f"the file {error}, so it was not checked in full"
            yield Diagnostic(path, Span(), "gate.too-large", message, "split it, or list it under `ignore`")
