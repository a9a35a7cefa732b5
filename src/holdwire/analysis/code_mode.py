"""Scripts that call tools. In Codex's code mode the model's one tool, `exec`, runs JavaScript such as
`await tools.exec_command({cmd: "ls"})`.

Each call in the script gets an analysis of its own, and is judged as if the model had made it directly.
"""

import posixpath
import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from typing import cast

import msgspec
from msgspec.structs import replace

from holdwire.analysis import javascript
from holdwire.analysis.shell import Written
from holdwire.analysis.shell.run import Content, Left, Saved
from holdwire.model import Analysis, Declaration, Definition, Facts, Finding, Result

LookUp = Callable[[str], tuple[Declaration, Definition | None]]

RUNNERS = frozenset({"exec", "functions.exec", "functions__exec"})
_CALLS_TOOL = re.compile(r"\btools\s*\.\s*\w+\s*\(")
_FILE_NAME = re.compile(r"[\w.-]+")
_MOST_DOUBTS = 5
_HEADING = re.compile(r"\AScript completed\nWall time [\d.]+ seconds\nOutput:\n+")
_OUTPUT = re.compile(r'(?<="output":) ?("(?:[^"\\\n]|\\.)*+")')


def analyse(
    a: Analysis, written: Written, look_up: LookUp, each: Callable[[Analysis, Written], None]
) -> bool:
    """Fill in `a.calls`, analysing them with `each`. True when that is all there is to the call."""
    ahead, doubts, repeated = _Ahead(written), [], []
    running: list[Analysis] = []  # the calls that the script does not wait for
    for name, code in a.call.args.items():
        if not isinstance(code, str) or not (name == "input" or _CALLS_TOOL.search(code)):
            continue
        invocations, unread = javascript.read(code)
        doubts += unread
        for tool, args, repeats, certain, awaited in invocations:
            if tool in RUNNERS:
                doubts.append("the script runs another script")
                continue
            facts = Facts(
                a.call.agent, tool, args, workspace=a.place.workspace, home=a.place.home, cwd=a.place.cwd
            )
            call = replace(a.call, tool=tool, args=args)
            inner = Analysis(call, a.place, *look_up(tool), msgspec.json.encode(args), facts)
            each(inner, ahead)
            ahead.note(inner, certain=certain and not running)
            doubts += _races(running, inner)
            if not awaited:
                running.append(inner)
            a.calls.append(inner)
            a.losses += inner.losses
            a.facts.calls.append(facts)
            if repeats:
                repeated.append(tool)
    if repeated and any(e.kind not in ("read", "execute") for facts in a.facts.calls for e in facts.effects):
        doubts.append(
            f"the script calls `{repeated[0]}` in a loop or a function, so its order and count are unknown"
        )
    a.facts.findings += [Finding("script.unanalysable", doubt) for doubt in doubts[:_MOST_DOUBTS]]
    declared = a.declaration
    a.declaration = replace(
        declared,
        private=declared.private or any(inner.declaration.private for inner in a.calls),
        sanitize=declared.sanitize or any(inner.declaration.sanitize for inner in a.calls),
    )
    return bool(a.calls) and list(a.call.args) == ["input"] and not (declared.effect or declared.command)


def _races(running: list[Analysis], a: Analysis) -> Iterator[str]:
    """An earlier call was judged with a file as it was before this call writes it."""
    for earlier in running if (paths := _saved(a)) else ():
        named = set(_FILE_NAME.findall(earlier.encoded.decode().replace("\\n", " ")))
        for path in sorted(paths - _saved(earlier)):
            if named.issuperset(_FILE_NAME.findall(posixpath.basename(path))):
                yield f"the script writes {path} without waiting for an earlier call that names it"


def _saved(a: Analysis) -> set[str]:
    return {payload.effect.targets[0].value for payload in a.payloads if isinstance(payload, Saved)}


def gather(a: Analysis, inner: Analysis) -> None:
    """Give a script all that a traced call of its does, as one call may send the file that another wrote."""
    a.facts.effects += inner.facts.effects
    a.facts.findings += inner.facts.findings
    a.payloads += inner.payloads


def printed(a: Analysis, result: Result) -> tuple[Analysis, Result]:
    """Whose result a script printed, and that result with commands' output as they wrote it, not as JSON."""

    def decoded(found: re.Match[str]) -> str:
        try:
            return f"\n{msgspec.json.decode(found[1], type=str)}\n"
        except msgspec.DecodeError:
            return found[0]

    text = _OUTPUT.sub(decoded, _HEADING.sub("", result.text))
    code = a.call.args.get("input")
    relayed = len(a.calls) == 1 and isinstance(code, str) and javascript.only_relays(code)
    if relayed and not any(finding.kind == "script.unanalysable" for finding in a.facts.findings):
        a = a.calls[0]
    return a, result if text == result.text else Result(text, text)


class _Ahead:
    """What the session has written, with what the script's earlier calls would add."""

    def __init__(self, written: Written) -> None:
        self._written = written
        self._added: dict[str, Content] = {}
        self.files = cast(dict[str, Content], ChainMap(self._added, written.files))
        self.links, self.moved, self.shell = dict(written.links), dict(written.moved), written.shell

    def recall(self, path: str) -> Content | None:
        return self._added.get(path) or self._written.recall(path)

    def note(self, a: Analysis, *, certain: bool) -> None:
        for payload in a.payloads:
            if isinstance(payload, Left):
                self.shell = payload.shell
            elif isinstance(payload, Saved) and (target := payload.effect.targets[0]).zone != "remote":
                earlier = self.recall(target.value)
                if not certain:  # on the payload, so that the session remembers the doubt too
                    payload.content = payload.content.perhaps_over(earlier)
                self.files[target.value] = content = payload.content.after(earlier)
                if content.link:
                    self.links[target.value] = content.link
                if content.former:
                    self.moved[target.value] = content.former
