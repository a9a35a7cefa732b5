"""What a shell command would do.

`syntax` parses the text and `walk` follows it as a shell would, with `run` holding the state. A program's
spec, in `analysis/programs`, names the reader of its operands, and `acts` and `where` state what its rows
say. Code in other languages goes to `inline` and `powershell`. Every file effect ends in `disk`.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

from holdwire.analysis import tools
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.programs import Program
from holdwire.analysis.shell.options import names
from holdwire.analysis.shell.repair import Unreadable
from holdwire.analysis.shell.run import MAX_TEXT, Run, Written
from holdwire.analysis.shell.walk import Walk
from holdwire.model import Analysis, Finding

__all__ = ["Taught", "Written", "analyse", "follow", "plain", "words_of"]

Taught = Mapping[str, Program] | None  # the specs in the policy

_COMMAND_KEYS = ("command", "cmd", "CommandLine", "commandLine", "command_line", "commands", "script", "argv")
_PLAIN_KEYS = frozenset(_COMMAND_KEYS[:3])  # these hold a command whatever the tool is called
_TEXT_KEYS = ("code", "input", "chars", "keystrokes", "text", "query")
_FOLDER_KEYS = ("cwd", "Cwd", "workdir", "working_directory", "working_dir", "dir_path", "directory")
_SETTINGS = names(
    "args env language shell timeout timeout_ms description explanation persistent justification"
)
_KNOWN_KEYS = _SETTINGS.union(_COMMAND_KEYS, _FOLDER_KEYS, ["code"])
_SHELL_WORDS = names("bash shell sh zsh terminal stdin cmd")
_RUNNING_WORDS = names("run exec execute command interpreter repl process")
_LANGUAGES = {
    **dict.fromkeys(("powershell", "pwsh"), "powershell"),
    **dict.fromkeys(("python", "python3", "ipython"), "python"),
    **dict.fromkeys(("javascript", "js", "node"), "node"),
}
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
    alone = kind in ("shell", "powershell") or _KNOWN_KEYS.issuperset(args) or len(args) == 1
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
    name = tool[-100:].rpartition("__")[2].rpartition(":")[2]
    return tuple(
        word.lower()
        for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", name.replace("PowerShell", "pwsh"))
    )


@lru_cache(maxsize=1024)
def _kind(tool: str) -> str:
    words = words_of(tool)
    if "patch" in words or {"editor", "edit", "memory", "slash", "sql", "redis"}.intersection(words):
        return "other"
    language = next((_LANGUAGES[word] for word in words if word in _LANGUAGES), "")
    running = not _RUNNING_WORDS.isdisjoint(words)
    if language and (running or len(words) == 1 or language == "powershell"):
        return language
    return "shell" if _SHELL_WORDS.intersection(words) else "runner" if running else ""


def _keys(kind: str, args: dict[str, Any]) -> list[str]:
    """The arguments that hold commands. A `command` beside a `path` picks an editor's action instead."""
    if kind == "other" or (
        not kind and (_PLAIN_KEYS.isdisjoint(args) or "path" in args or "file_path" in args)
    ):
        return []
    keys = [key for key in args if key in (_COMMAND_KEYS if kind else _PLAIN_KEYS)]
    texts = _TEXT_KEYS[:1] if kind == "runner" else _TEXT_KEYS if kind else ()
    return keys or [key for key in texts if isinstance(args.get(key), str)]


def _language(args: dict[str, Any], key: str, kind: str) -> str:
    """The language of a tool's code; empty for shell."""
    if kind in _LANGUAGES:
        return kind
    named = str(args.get("language", "python")).lower()
    return _LANGUAGES.get(named, "") if key == "code" and kind == "runner" else ""


def _start(run: Walk, args: dict[str, Any], key: str, kind: str) -> None:
    command = args.get(key)
    if len(args) > 1:
        _enter(run, args)
        if isinstance(extra := args.get("args"), list) and isinstance(command, str) and " " not in command:
            command = [command, *extra]
    if isinstance(command, list) and all(isinstance(word, str | int | float) for word in command):
        words = [str(word) for word in command]
        if sum(map(len, words)) <= MAX_TEXT and key != "commands" and len(words) > 1:
            run.show(run.call([plain(word) for word in words]))
            return
        command = "\n".join(words)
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
    for key in _FOLDER_KEYS:
        if isinstance(folder := args.get(key), str) and folder:
            run.cwd = run.path(plain(folder)).value
    if isinstance(environment := args.get("env"), dict):
        run.variables.update({name: plain(str(value)) for name, value in environment.items()})
