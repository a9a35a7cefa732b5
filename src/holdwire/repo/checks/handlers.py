"""Empty error handlers in the languages that have no grammar here, where the text alone shows one."""

import re
from collections.abc import Iterator

from holdwire.repo.checks.source import SourceFile
from holdwire.repo.diagnostic import Diagnostic

_CATCH = re.compile(rb"catch(?<!\wcatch)\s*+(?:\([^(){}]{0,200}\)\s*+)?\{[\s;]*+\}")
_WITH_CATCH = ".java .kt .kts .scala .cs .cc .cpp .cxx .h .hh .hpp .php .swift .dart .vue .svelte .astro"
_EMPTY = dict.fromkeys(_WITH_CATCH.split(), _CATCH) | {
    ".go": re.compile(rb"err != nil \{\s*+\}(?! else)"),
    ".rb": re.compile(rb"rescue(?<!\Srescue)(?: (?!LoadError)[\w:, ]{0,200}+(?:=> ?\w+)?)?\r?\n\s*+end\b"),
    ".rs": re.compile(rb"if let Err\(_\w*\) = [^{}\n]{1,200}+\{\s*+\}(?! else)"),
}
_COMMENTED = re.compile(rb"//|/\*|^\s*[*#]")


def check(source: SourceFile) -> Iterator[Diagnostic]:
    for match in _EMPTY[source.kind].finditer(source.data) if source.kind in _EMPTY else ():
        if not (source.is_quoted(match.start()) or _COMMENTED.search(source.before(match.start()))):
            help = "handle it, log it or pass it on; to ignore it on purpose, say why in a comment there"
            yield source.report(*match.span(), "errors.swallowed", "the error is caught and dropped", help)
