"""Credentials in a file, by the scanner that guards calls."""

import hashlib
import re
from collections.abc import Iterator

from holdwire.analysis.secrets import UNSCANNED, is_fixture, scan
from holdwire.analysis.secrets.names import is_placeholder, is_secret_name
from holdwire.repo.checks.source import PROSE, SourceFile
from holdwire.repo.diagnostic import Diagnostic, Severity
from holdwire.repo.settings import is_vendored

_ASSIGNED = re.compile(rb"([A-Za-z_]\w{0,60})['\"]?\s*(?::\s*\w+\s*)?(?::?=|:)\s*(['\"])\Z")
_LITERAL = re.compile(rb"""['"]([^\s'"\\{}<>():,]{16,200}+)(?=['"])""")
# `NAME=value` or `name: value` with no quotes, as in a shell, an env file, YAML or a Dockerfile.
_BARE = re.compile(
    rb"(?<![\w.-])([A-Za-z_][\w.-]{0,60}+)(?:[ \t]{0,40}=[ \t]{0,4}|:[ \t]{1,40})"
    rb"""([^\s'"`\\{}<>()\[\]:,;]{16,200}+)(?![^\s;,'"`}\]])"""
)
_PUBLIC = re.compile(rb"pk[_.]|[sr]k_test_|phc_|\$")  # keys that are made to be published, and hashes
_TEST = re.compile(r"(?:^|[/._])(?:test|spec)[._][^/]*$")
_RUN = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+|\d+")


def known(source: SourceFile) -> Iterator[Diagnostic]:
    """Secrets in a format that the scanner knows. Those in another project's tests and prose are its own."""
    severity: Severity = "warning" if is_vendored(source.path) and _is_example(source) else "error"
    for secret in scan(source.data):
        if secret.about is UNSCANNED:
            message = "the file has too many candidates for the secret scanner"
            yield source.report(0, 0, "secret.unscanned", message, "list it under `ignore`", subject="all")
        else:
            yield _report(source, secret.start, secret.end, secret.kind, secret.value, severity)


def _is_example(source: SourceFile) -> bool:
    return (
        source.kind in PROSE or is_fixture(f"/root/{source.path}", "/root") or bool(_TEST.search(source.path))
    )


def check(source: SourceFile) -> Iterator[Diagnostic]:
    found = list(known(source))
    yield from found
    taken = {each.span.line for each in found}
    # A key of no known format shows by its name. In tests and prose, such a value is most often made up.
    made_up = _is_example(source)
    for name, start, end in _random_values(source):
        if is_secret_name(name.decode()) and source.document.span(start, end).line not in taken:
            value = source.data[start:end]
            yield _report(source, start, end, "by its name", value, "warning" if made_up else "error")


def _random_values(source: SourceFile) -> Iterator[tuple[bytes, int, int]]:
    """Each one's name, start and end."""
    for match in _LITERAL.finditer(source.data):
        if _looks_random(match[1]) and (named := _ASSIGNED.search(source.before(match.start(1))[-100:])):
            yield named[1], *match.span(1)
    for match in _BARE.finditer(source.data):
        if _looks_random(match[2]):
            yield match[1], *match.span(2)


def _looks_random(value: bytes) -> bool:
    """Words make long runs of letters. A key changes between digits and cases every two or three."""
    if value.isdigit() or _PUBLIC.match(value) or len(_RUN.findall(value)) * 3 < len(value):
        return False
    return bool(re.search(rb"\d", value)) and not is_placeholder(value)


def _report(
    source: SourceFile, start: int, end: int, kind: str, value: bytes, severity: Severity
) -> Diagnostic:
    data, fix = source.data, None
    named = _ASSIGNED.search(data[max(start - 100, 0) : start])
    if named and source.language and data[end : end + 1] == named[2]:
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", named[1].decode()).upper()
        text = f"process.env.{name}" if source.language == "script" else f'os.environ["{name}"]'
        if source.language == "script" or re.search(rb"^import os\s*$", data, re.M):
            fix = source.fix(f"write `{text}`", start - 1, end + 1, text)
    return source.report(
        start, end, "secret.hard-coded", f"a secret ({kind}) is written in the file",
        "read it from the environment or a secret store, and replace the key if it was ever shared", fix,
        severity, subject=hashlib.sha256(value).hexdigest(),
    )  # fmt: skip
