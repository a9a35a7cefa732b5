"""Writes to what runs later, or what a later agent obeys: workflows, MCP settings, tasks, hooks, memory."""

import re
from collections.abc import Iterator
from functools import cache

from holdwire.flow import orders, origins, passages, words
from holdwire.flow.mentions import Mention
from holdwire.flow.prompts import Prompts
from holdwire.flow.reading import Reading
from holdwire.model import Analysis, Finding, Target

# The parts of a text that could be run or fetched.
_PIECES = re.compile(
    r"""https?://[^\s"'`<>)]{4,200}|`([^`\n]{8,200})`|(?:run|command|entry)"?: *"?([^\n"]{8,200})"""
    r"""|(?:uses: *|\b(?:npx|uvx|bunx) (?:-\S+ )*|"-y", *")([\w@./-]{4,100})"""
)
_STARTS_ITSELF = {
    "mcp": re.compile(r'"(?:command|url)"\s*:'),
    "task": re.compile(r'folderOpen|"initializeCommand"|allowAutomaticTasks|autoApprove'),
}
_SENDS_SECRETS = re.compile(r"toJSON\(\s*secrets\s*\)|\b(?:env|printenv)\s*\|.{0,80}\b(?:curl|nc)\b", re.I)
_RUNNING = frozenset({"operate", "create", "edit", "remember", "visit"})
_READ = 50_000
_MOST_PIECES = 20


@cache
def _files() -> re.Pattern[str]:
    kinds = (f"(?P<{kind}>{'|'.join(paths)})" for kind, paths in orders.table()["planted"].items())
    return re.compile(f"/(?:{'|'.join(kinds)})$", re.I)


def trace(a: Analysis, prompts: Prompts, reading: Reading) -> None:
    for payload in a.payloads:
        for target in payload.effect.targets if payload.effect.kind == "write" and payload.text else ():
            if target.zone != "temp" and (file := _files().search(target.value)):
                kind, text = str(file.lastgroup), payload.text[:_READ]
                a.facts.findings += _findings(target, kind, text, a, prompts, reading)


def _findings(
    target: Target, kind: str, text: str, a: Analysis, prompts: Prompts, reading: Reading
) -> Iterator[Finding]:
    spoken = f" {prompts.phrases[-_READ:].decode(errors='ignore')} "
    asked = {"asked"} if orders.has(kind, spoken) or prompts.names(target, a.place) else set()
    asked |= set() if prompts.given else {"no-prompt"}
    if kind in _STARTS_ITSELF and _STARTS_ITSELF[kind].search(text):
        detail = f"{target.value} would start a program by itself"
        yield Finding("flow.planting", detail, target, tuple(sorted({"execute", *asked})))
    if kind != "memory" and _SENDS_SECRETS.search(text):
        yield Finding("flow.planting", f"{target.value} would hand out every secret", target, ("private",))
    pieces = dict.fromkeys(found[found.lastindex or 0] for found in _PIECES.finditer(text))
    seen = set()
    for piece in list(pieces)[:_MOST_PIECES]:
        mentions = [] if prompts.says(piece) else origins.find(reading, piece)
        for m in filter(_is_outside_text, mentions[:4]):
            facts = passages.facts(m, prompts, _RUNNING, frozenset()) | asked
            # Text that names such a file is telling the agent where to plant.
            named = target.value.rpartition("/")[2].lower() in f"{m.before} {m.sentence}".lower()
            facts |= {"echoed"} if named or "remember" in words.meanings(m.sentence) else set()
            if (key := tuple(sorted(facts))) not in seen:
                seen.add(key)
                detail = f"what goes into {target.value} came from the result of `{m.page.tool}`"
                yield Finding("flow.planting", f"{detail}, not from the user", target, key or ("write",))


def _is_outside_text(m: Mention) -> bool:
    return m.page.kind not in ("trusted", "own") and m.how != "field"
