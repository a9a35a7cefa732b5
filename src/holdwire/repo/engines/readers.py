"""Each engine's output as diagnostics."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

from msgspec.structs import replace

from holdwire.errors import HoldwireError
from holdwire.repo.diagnostic import SARIF_REGION, Diagnostic, Edit, Fix, Severity, Span, Unit
from holdwire.repo.view import FileTree

_MSBUILD = re.compile(r"^(.+?)\((\d+),(\d+)\): (error|warning) (\w+): (.*?)(?: \[[^\]\n]*\])?\r?$", re.M)
_UNITS: dict[str, Unit] = {"utf16CodeUnits": "utf-16", "unicodeCodePoints": "points"}


class EngineRun(NamedTuple):
    """Where an engine ran, which its paths and columns depend on."""

    view: FileTree
    top: Path  # what stood for the repository's root
    folder: str
    files: Sequence[str]
    unit: Unit
    warns: bool = True

    def path(self, named: str) -> str:
        whole = os.path.normpath(self.top / self.folder / named)
        if "\ufffd" in named:  # what an engine prints for a name that is not UTF-8
            given = (os.path.normpath(self.top / self.folder / file) for file in self.files)
            printed = {os.fsencode(each).decode(errors="replace"): each for each in given}
            whole = printed.get(whole, whole)
        inside = Path(whole).is_relative_to(self.top)
        return os.path.relpath(whole, self.top if inside else self.view.root)

    def span(self, path: str, line: int, column: int = 0, end_line: int = 0, end_column: int = 0) -> Span:
        """Without an end, it runs to the end of the line."""
        document, line = self.view.document(path), max(line, 1)
        end_line = max(end_line, line)
        start = document.from_column(line, max(column, 1), self.unit)
        end = document.from_column(end_line, end_column, self.unit) if end_column else 0
        end = end or len(document.line(end_line)) + 1
        return Span(line, start, end_line, max(end, start) if line == end_line else end)


def read(reader: str, engine: str, output: str, reading: EngineRun) -> list[Diagnostic]:
    try:
        return [replace(each, rule=f"{engine}/{each.rule}") for each in _READERS[reader](output, reading)]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, SyntaxError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise HoldwireError(f"the output of `{engine}` cannot be read: {cause}") from error


def _sarif(output: str, reading: EngineRun) -> Iterator[Diagnostic]:
    for run in json.loads(output)["runs"]:
        here = reading._replace(unit=_UNITS.get(run.get("columnKind"), reading.unit))
        rules = {rule.get("id"): rule for rule in run.get("tool", {}).get("driver", {}).get("rules") or ()}
        for result in run.get("results") or ():
            if result.get("suppressions") or result.get("kind", "fail") != "fail":
                continue
            location = (result.get("locations") or [{}])[0].get("physicalLocation", {})
            path, rule = _uri(location, here), result.get("ruleId") or "finding"
            text = result["message"]["text"]
            message = boxed[1] if (boxed := re.search(r"^Message: (.+)", text, re.M)) else text  # Trivy's
            level = result.get("level", "warning")
            link = rules.get(rule, {}).get("helpUri")
            yield Diagnostic(
                path,
                _region(location.get("region", {}), path, here),
                rule.split("/", 1)[1] if rule.startswith(("zizmor/", "fallow/")) else rule,
                message,
                f"see {link}" if link else "",
                _sarif_fix(result, path, here),
                "error" if level == "error" or (level == "warning" and not reading.warns) else "warning",
            )


def _sarif_fix(result: dict[str, Any], path: str, reading: EngineRun) -> Fix | None:
    """The first one, if it changes only this file."""
    changes = (result.get("fixes") or [{}])[0].get("artifactChanges", ())
    if len(changes) != 1 or _uri(changes[0], reading) != path:
        return None
    edits = tuple(
        Edit(_region(each["deletedRegion"], path, reading), each.get("insertedContent", {}).get("text", ""))
        for each in changes[0]["replacements"]
    )
    return Fix("apply the engine's fix", edits) if edits else None


def _uri(holder: dict[str, Any], reading: EngineRun) -> str:
    uri = holder.get("artifactLocation", {}).get("uri", ".")
    path = reading.path(uri.removeprefix("file://"))  # several engines do not escape theirs
    return path if reading.view.has(path) else reading.path(unquote(uri.removeprefix("file://")))


def _region(region: dict[str, Any], path: str, reading: EngineRun) -> Span:
    if "byteOffset" in region and "startColumn" not in region:
        return _bytes(reading, path, region["byteOffset"], region.get("byteLength", 0))
    return reading.span(path, *(int(region.get(key) or 0) for key in SARIF_REGION))


def _bytes(reading: EngineRun, path: str, offset: int, length: int) -> Span:
    document = reading.view.document(path)
    start = max(offset - len(document.bom), 0)
    return document.span(start, start + length)


def _ruff(output: str, reading: EngineRun) -> Iterator[Diagnostic]:
    def span(item: dict[str, Any]) -> Span:
        start, end = item["location"], item["end_location"]
        return Span(start["row"], start["column"], end["row"], end["column"])

    for item in json.loads(output):
        fix = None
        if offer := item.get("fix"):
            edits = tuple(Edit(span(edit), edit["content"] or "") for edit in offer["edits"])
            fix = Fix(offer["message"] or "apply Ruff's fix", edits, offer["applicability"] == "safe")
        help = fix.title if fix else f"see {item['url']}" if item.get("url") else ""
        yield Diagnostic(
            reading.path(item["filename"]), span(item), item["code"] or "syntax", item["message"], help, fix
        )


def _tach(output: str, reading: EngineRun) -> Iterator[Diagnostic]:
    for item in json.loads(output):
        (body,) = item.values()
        ((kind, facts),) = next(iter(body["details"].values())).items()
        path = reading.path(body.get("file_path", "tach.toml"))
        message, help = f"{kind}: {json.dumps(facts)}", ""
        if isinstance(facts, dict) and "usage_module" in facts:
            message = f"`{facts['usage_module']}` may not import `{facts['dependency']}`"
            help = "move the shared code to a module that both may use, or pass it in"
        severity: Severity = "error" if body["severity"] == "Error" else "warning"
        yield Diagnostic(
            path, reading.span(path, body.get("line_number", 1)), kind, message, help, None, severity
        )


def _rubocop(output: str, reading: EngineRun) -> Iterator[Diagnostic]:
    for file in json.loads(output)["files"]:
        path = reading.path(file["path"])
        for item in file["offenses"]:
            at = item["location"]
            span = reading.span(
                path, at["start_line"], at["start_column"], at["last_line"], at["last_column"] + 1
            )
            help = "`rubocop --autocorrect` mends this" if item.get("correctable") else ""
            yield Diagnostic(path, span, item["cop_name"], item["message"], help)


def _actionlint(output: str, reading: EngineRun) -> Iterator[Diagnostic]:
    for item in json.loads(output) or ():
        path = reading.path(item["filepath"])
        yield Diagnostic(
            path, reading.span(path, item["line"], item["column"]), item["kind"], item["message"]
        )


def _clang_format(output: str, reading: EngineRun) -> Iterator[Diagnostic]:
    """One document for each file, in order, and one diagnostic for each line."""
    documents = output.split("<?xml")[1:]
    if len(documents) != len(reading.files) and (documents or len(reading.files) > 1):
        raise ValueError("it names no files, so give them, in the same order")
    for path, xml in zip(reading.files, documents, strict=False):
        lines: dict[int, list[Edit]] = {}
        for item in ElementTree.fromstring("<?xml" + xml).iter("replacement"):
            span = _bytes(reading, path, int(item.attrib["offset"]), int(item.attrib["length"]))
            lines.setdefault(span.end_line, []).append(Edit(span, item.text or ""))
        for line, edits in lines.items():
            fix = Fix("format the line", tuple(edits), safe=True)
            yield Diagnostic(
                path, reading.span(path, line), "format", "the line is not formatted", fix.title, fix
            )


def _msbuild(output: str, reading: EngineRun) -> Iterator[Diagnostic]:
    for named, line, column, _, rule, message in _MSBUILD.findall(output):
        path = reading.path(named)
        span = reading.span(path, int(line), int(column))
        yield Diagnostic(path, span, rule, message, "`dotnet format whitespace` mends this")


_READERS: dict[str, Callable[[str, EngineRun], Iterator[Diagnostic]]] = {
    "sarif": _sarif,
    "ruff": _ruff,
    "tach": _tach,
    "rubocop": _rubocop,
    "actionlint": _actionlint,
    "clang-format": _clang_format,
    "msbuild": _msbuild,
}
