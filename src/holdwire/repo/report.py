"""A report as text, as the Language Server Protocol's JSON, and as SARIF 2.1.0."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from holdwire import __version__
from holdwire.analysis.secrets import redact
from holdwire.repo.checks.source import RULES
from holdwire.repo.diagnostic import SARIF_REGION, Diagnostic, FileText, Span
from holdwire.repo.gate import GateReport
from holdwire.repo.view import FileTree
from holdwire.text import shorten, visible

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def lines(report: GateReport, limit: int | None = None) -> Iterator[str]:
    """The diagnostics, and the gates that gave none because they did not run. No source line is quoted."""
    ranked = sorted(report.diagnostics, key=lambda each: each.severity != "error")
    for each in ranked[:limit]:
        tags = "".join(f" {tag}" for tag in each.tags)
        place = f"{each.path}:{each.span.line}:{each.span.column}"
        yield visible(f"{place}: {each.severity}: {shorten(each.message, 400)} [{each.rule}{tags}]")
        if each.help and not (each.fix and each.help == each.fix.title):
            yield visible(f"  help: {each.help}")
        if each.fix and (each.fix.safe or each.help == each.fix.title or each.fix.title not in each.help):
            yield visible(f"  fix: {each.fix.title}" + " (safe: --fix applies it)" * each.fix.safe)
    if limit is not None and len(ranked) > limit:
        yield f"and {len(ranked) - limit} more"
    for outcome in report.outcomes:
        if outcome.detail:
            yield visible(f"{outcome.name}: {outcome.status}: {outcome.detail}")


def summary(report: GateReport) -> str:
    groups = {
        status: ", ".join(each.name for each in report.outcomes if each.status == status)
        for status in ("failed", "error", "passed", "not run")
    }
    verdict = "failed" if report.failed else "is incomplete" if groups["not run"] else "passed"
    listed = "; ".join(f"{status}: {names}" for status, names in groups.items() if names)
    return f"{report.stage} {verdict} ({listed})"


def plain(report: GateReport) -> dict[str, Any]:
    shown = [replace(each, path=visible(each.path)) for each in report.diagnostics]  # a name may not be UTF-8
    fields = {"stage": report.stage, "base": report.base, "failed": report.failed}
    return {**fields, "gates": report.outcomes, "diagnostics": shown}


def lsp(report: GateReport, view: FileTree) -> list[dict[str, Any]]:
    """One `PublishDiagnosticsParams` for each file. A fix is in a diagnostic's `data`, as text edits."""
    files: dict[str, list[dict[str, Any]]] = {}
    for each in report.diagnostics:
        document = view.document(each.path)
        item: dict[str, Any] = {
            "range": _range(document, each.span),
            "severity": 1 if each.severity == "error" else 2,
            "code": each.rule,
            "source": "holdwire",
            "message": _message(each),
        }
        if each.fix:
            edits = [{"range": _range(document, edit.span), "newText": edit.text} for edit in each.fix.edits]
            item["data"] = {"title": each.fix.title, "safe": each.fix.safe, "edits": edits}
        files.setdefault(each.path, []).append(item)
    return [{"uri": (view.root / path).as_uri(), "diagnostics": items} for path, items in files.items()]


def _range(document: FileText, span: Span) -> dict[str, Any]:
    return {
        "start": {"line": span.line - 1, "character": document.utf16(span.line, span.column)},
        "end": {"line": span.end_line - 1, "character": document.utf16(span.end_line, span.end_column)},
    }


def _message(each: Diagnostic) -> str:
    return f"{each.message}\nhelp: {each.help}" if each.help else each.message


def sarif(report: GateReport, view: FileTree) -> dict[str, Any]:
    rules = {each.rule: _rule(each) for each in reversed(report.diagnostics)}
    results = [
        _result(each) | {"partialFingerprints": {"holdwire/v1": fingerprint}}
        for each, fingerprint in zip(report.diagnostics, _fingerprints(report, view), strict=True)
    ]
    notes = [
        {"level": "error" if each.status == "error" else "warning", "message": {"text": text}}
        for each in report.outcomes
        if (text := each.detail and f"{each.name}: {each.status}: {each.detail}")
    ]
    run = {
        "tool": {"driver": {"name": "holdwire", "version": __version__, "rules": list(rules.values())}},
        "invocations": [{"executionSuccessful": not notes, "toolExecutionNotifications": notes}],
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": results,
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(example: Diagnostic) -> dict[str, Any]:
    engine, _, name = example.rule.partition("/")
    summary = f"{engine}'s rule {name}" if name else RULES["descriptions"].get(example.rule, example.message)
    link = example.help.removeprefix("see ") if example.help.startswith("see http") else ""
    return {
        "id": example.rule,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": f"{summary}. For example: {example.message}"},
        "help": {"text": example.help or summary},
        **({"helpUri": link} if link else {}),
        "properties": {"tags": example.tags},
    }


def _fingerprints(report: GateReport, view: FileTree) -> Iterator[str]:
    """They stay the same when lines move. A line with a secret is left out, as a hash can be guessed at."""
    counts: Counter[str] = Counter()
    secret = {(each.path, each.span.line) for each in report.diagnostics if each.rule.startswith("secret.")}
    for each in report.diagnostics:
        hidden = (each.path, each.span.line) in secret
        line = "" if hidden else view.document(each.path).line(each.span.line)[:500]
        text = redact(" ".join(visible(line).split()))
        digest = hashlib.sha256(ascii((each.rule, each.path, text)).encode()).hexdigest()[:32]
        counts[digest] += 1
        yield f"{digest}:{counts[digest]}"


def _result(each: Diagnostic) -> dict[str, Any]:
    artifact = {"uri": quote(os.fsencode(each.path)), "uriBaseId": "%SRCROOT%"}
    result: dict[str, Any] = {
        "ruleId": each.rule,
        "level": each.severity,
        "message": {"text": _message(each)},
        "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": _region(each.span)}}],
    }
    if each.fix:
        replacements = [
            {"deletedRegion": _region(edit.span), "insertedContent": {"text": edit.text}}
            for edit in each.fix.edits
        ]
        change = {"artifactLocation": artifact, "replacements": replacements}
        about = {"description": {"text": each.fix.title}, "properties": {"safe": each.fix.safe}}
        result["fixes"] = [about | {"artifactChanges": [change]}]
    return result


def _region(span: Span) -> dict[str, int]:
    return dict(zip(SARIF_REGION, msgspec.structs.astuple(span), strict=True))
