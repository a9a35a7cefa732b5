"""Silencing that the text alone shows: a comment that switches a check off, or an empty error handler."""

import re
from collections.abc import Iterator

from holdwire.repo.checks.source import PROSE, RULES, SourceFile
from holdwire.repo.diagnostic import Diagnostic

_DIRECTIVE = "|".join(rf"({head})\b({names or '(?!)'})?" for head, names in RULES["suppressions"].items())
_COMMENT = re.compile(rf"(?:#|///?|\*)[ \t]{{0,8}}+(?:{_DIRECTIVE})(?P<rest>[^\r\n]*)".encode())
_TO_LINE_END = re.compile(rb"//|#(?![!\[]|pragma)")
_REASON = re.compile(rb"[A-Za-z]{2}\W+\w*[A-Za-z]{2}")  # two words
_EMPTY = {kind: pattern.encode() for kinds, pattern in RULES["handlers"].items() for kind in kinds.split()}
_COMMENTED = re.compile(rb"//|/\*|^\s*[*#]")


def handlers(source: SourceFile) -> Iterator[Diagnostic]:
    for match in re.finditer(_EMPTY[source.kind], source.data) if source.kind in _EMPTY else ():
        if not (source.is_quoted(match.start()) or _COMMENTED.search(source.before(match.start()))):
            help = "handle it, log it or pass it on; to ignore it on purpose, say why in a comment there"
            yield source.report(*match.span(), "errors.swallowed", "the error is caught and dropped", help)


def suppressions(source: SourceFile) -> Iterator[Diagnostic]:
    for match in _COMMENT.finditer(source.data) if source.kind not in PROSE else ():
        start, end = match.span()
        if source.node_at(start).type != "comment" if source.language else source.is_quoted(start):
            continue
        directive, *named = [group.decode() for group in match.groups()[:-1] if group is not None]
        if named and _REASON.search(match["rest"]) and not _COMMENT.search(match["rest"]):
            message, help = f"`{directive}{named[0]}` is a new suppression", "mend the cause if you can"
            yield source.report(start, end, "suppression.new", message, help, severity="warning")
            continue
        fix = None
        if _TO_LINE_END.match(match[0]):
            before = source.before(start)
            fix = source.fix("delete the comment", start - len(before) + len(before.rstrip(b" \t")), end, "")
        lacking = "a reason" if named else "naming the rule"
        message = f"`{directive.lstrip('![')}` silences a check without {lacking}"
        help = "remove it and mend the cause; if it must stay, name the rule and say why in the same comment"
        yield source.report(start, end, "suppression.blind", message, help, fix)
