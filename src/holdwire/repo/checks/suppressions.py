"""Comments that switch a linter or a type checker off."""

import re
from collections.abc import Iterator

from holdwire.repo.checks.source import PROSE, SourceFile
from holdwire.repo.diagnostic import Diagnostic

# Each directive, and how it names what it silences. One that cannot name anything has no second part.
_DIRECTIVES = {
    r"(?:(?:ruff|flake8): ?)?(?i:noqa)": r": ?[A-Z]+\d+(?:[, ]+[A-Z]+\d+)*",
    r"(?:type|pyright|ty|zizmor|ruff): ?ignore": r" ?\[[\w, -]+\]",
    r"mypy: ?ignore-errors": "",
    r"pylint: ?disable(?:-next)?": r" ?= ?(?!all\b)[\w-]+(?:, ?[\w-]+)*",
    r"nosec": r" [A-Z]\d+",
    r"@ts-(?:ignore|nocheck)": "",
    r"@ts-expect-error": r"(?=:? \w)",
    r"biome-ignore(?:-all|-start)?(?!-end)": r" \w+/\w+/\w+(?:\([^)]*\))?",
    r"(?:es|ox)lint-disable(?:-next-line|-line)?": r" [@\w][\w/-]+(?:, ?[@\w/-]+)*",
    r"fallow-ignore[\w-]*": r" [\w-]+",
    r"tach-ignore": r"(?=\()",
    r"nolint": r":[\w,]+",
    r"NOLINT(?:NEXTLINE|BEGIN)?": r"\([\w., -]+\)",
    r"pragma warning disable": r" [A-Z]*\d+(?:, ?[A-Z]*\d+)*",
    r"!?\[allow(?=\((?:warnings|unused|clippy::all)\))": "",
    r"shellcheck disable": r"=(?!all\b)[\w,]+",
    r"revive:disable(?:-next-line|-line)?": r":[\w,-]+",
    r"rubocop: ?(?:disable|todo)": r" \w+/\w+(?:, ?\w+/\w+)*",
    r"credo:disable-for-[\w-]+": r" [\w.]+",
    r"hadolint (?:global )?ignore": r"=[\w,]+",
    r"(?:trivy|tfsec):ignore": r":[\w-]+",
    r"ast-grep-ignore": r": ?[\w, -]+",
}
_COMMENT = re.compile(
    (
        r"(?:#|///?|\*)[ \t]{0,8}+(?:"
        + "|".join(f"({head})\\b({names or '(?!)'})?" for head, names in _DIRECTIVES.items())
        + r")(?P<rest>[^\r\n]*)"
    ).encode()
)
_TO_LINE_END = re.compile(rb"//|#(?![!\[]|pragma)")
_REASON = re.compile(rb"[A-Za-z]{2}\W+\w*[A-Za-z]{2}")  # two words


def check(source: SourceFile) -> Iterator[Diagnostic]:
    for match in _COMMENT.finditer(source.data) if source.kind not in PROSE else ():
        start, end = match.span()
        if source.node_at(start).type != "comment" if source.language else source.is_quoted(start):
            continue
        directive, *named = [group.decode() for group in match.groups()[:-1] if group is not None]
        if named and _REASON.search(match["rest"]) and not _COMMENT.search(match["rest"]):
            message = f"`{directive}{named[0]}` is a new suppression"
            yield source.report(
                start, end, "suppression.new", message, "mend the cause if you can", None, "warning"
            )
            continue
        fix = None
        if _TO_LINE_END.match(match[0]):
            before = source.before(start)
            fix = source.fix("delete the comment", start - len(before) + len(before.rstrip(b" \t")), end, "")
        message = f"`{directive.lstrip('![')}` silences a check without " + (
            "a reason" if named else "naming the rule"
        )
        help = "remove it and mend the cause; if it must stay, name the rule and say why in the same comment"
        yield source.report(start, end, "suppression.blind", message, help, fix)
