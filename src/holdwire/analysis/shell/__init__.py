"""What a shell command would do.

`syntax` parses the text and `walk` follows it as a shell would, with `run` holding the state. A program's
spec, in `analysis/programs`, names the reader of its operands, and `acts` and `where` state what its rows
say. Code in other languages goes to `inline` and `powershell`. Every file effect ends in `disk`.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

from holdwire.analysis import programs, tool_names, tools
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.programs import Program, table
from holdwire.analysis.shell.repair import Unreadable
from holdwire.analysis.shell.run import MAX_TEXT, Run, Written
from holdwire.analysis.shell.walk import Walk
from holdwire.model import Analysis, Finding

__all__ = ["Taught", "Written", "analyse", "follow", "plain", "words_of"]

Taught = Mapping[str, Program] | None  # the specs in the policy

_RESERVED = re.compile("[\ue000-\ue008\U000f0000-\U000fffff\ud800-\udfff]")


def analyse(a: Analysis, written: Written, taught: Taught = None) -> bool:
    """Add the effects of a tool that runs commands or code. True when that is all there is to the call."""
    args, declared = a.call.args, a.declaration
    kind = _kind(a.call.tool)
    keys = [declared.command] if declared.command else _keys(kind, args)
    if not keys:
        return False
    for key in keys:
        follow(a, written, partial(_start, args=args, key=key, kind=kind), taught)
    # An extra `command` argument must not hide what some other tool does with the rest.
    if declared.command:
        return True
    alone = kind in ("shell", "powershell") or len(args) == 1 or args.keys() <= programs.words("runner-keys")
    return alone and declared.effect in (None, "execute") and (bool(kind) or tools.may_only_run(a))


def follow(a: Analysis, written: Written, action: Callable[[Walk], object], taught: Taught = None) -> None:
    """Run an analysis. What cannot be analysed becomes a finding, beside those made so far."""
    try:
        action(Walk(a, written, taught or {}))
    except Unreadable as error:
        a.facts.findings.append(Finding("command.unanalysable", str(error)))
    except RecursionError:
        a.facts.findings.append(Finding("command.unanalysable", "it is nested too deep"))


def plain(text: str) -> str:
    """An agent's text, without the letters that analysis keeps for itself."""
    if len(text) > MAX_TEXT:
        raise Unreadable(f"it is longer than {MAX_TEXT} characters")
    return text if text.isascii() else _RESERVED.sub(UNKNOWN, text)


@lru_cache(maxsize=1024)
def words_of(tool: str) -> tuple[str, ...]:
    """The words of a tool's own name, without the prefix of its server."""
    name = tool_names.bare(tool)[-100:]
    found = re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", name.replace("PowerShell", "pwsh"))
    return tuple(map(str.lower, found))


@lru_cache(maxsize=1024)
def _kind(tool: str) -> str:
    named = words_of(tool)
    if not programs.words("other-tools").isdisjoint(named):
        return "other"
    language = next(filter(None, map(table("tool-languages").get, named)), "")
    running = not programs.words("running-tools").isdisjoint(named)
    if language and (running or len(named) == 1 or language == "powershell"):
        return str(language)
    return "shell" if programs.words("shell-tools").intersection(named) else "runner" if running else ""


def _keys(kind: str, args: dict[str, Any]) -> list[str]:
    """The arguments that hold commands. A `command` beside a `path` picks an editor's action instead."""
    names = programs.words("command-keys" if kind else "plain-command-keys")
    if kind == "other" or (not kind and (names.isdisjoint(args) or "path" in args or "file_path" in args)):
        return []
    keys = [key for key in args if key in names]
    if keys:
        return keys
    texts = ["code"] if kind == "runner" else programs.listed("words", "text-keys")
    return [key for key in texts if isinstance(args.get(key), str)]


def _language(args: dict[str, Any], key: str, kind: str) -> str:
    """The language of a tool's code; empty for shell."""
    if kind in table("tool-languages"):
        return kind
    named = str(args.get("language", "python")).lower()
    return str(table("tool-languages").get(named, "")) if key == "code" and kind == "runner" else ""


def _start(run: Walk, args: dict[str, Any], key: str, kind: str) -> None:
    command = args.get(key)
    if len(args) > 1:
        _enter(run, args)
        if isinstance(extra := args.get("args"), list) and isinstance(command, str) and " " not in command:
            command = [command, *extra]
    if isinstance(command, list) and all(isinstance(word, str | int | float) for word in command):
        argv = [str(word) for word in command]
        if sum(map(len, argv)) <= MAX_TEXT and key != "commands" and len(argv) > 1:
            run.show(run.call([plain(word) for word in argv]))
            return
        command = "\n".join(argv)
    if not isinstance(command, str):
        raise Unreadable(f"the argument `{key}` is not text")
    command = plain(command)
    language = "" if kind == "shell" else _language(args, key, kind)
    if language == "powershell" or ("shell" in args and re.search("(?i)powershell|pwsh", str(args["shell"]))):
        run.effect("execute")
        run.show(run.powershell(command))
        if not language:  # the tool may ignore the shell that was asked for
            run.attempt(command)
    elif language:
        run.show(run.call([language, "-"], command))
    else:
        run.top(command)


def _enter(run: Run, args: dict[str, Any]) -> None:
    for key in programs.listed("words", "folder-keys"):
        if isinstance(folder := args.get(key), str) and folder:
            run.cwd = run.path(plain(folder)).value
    if isinstance(environment := args.get("env"), dict):
        run.variables.update({name: plain(str(value)) for name, value in environment.items()})
