"""The shell's own commands, and small programs whose output can be worked out."""

import posixpath
import re

from holdwire.analysis import packages
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.shell import options, tamper
from holdwire.analysis.shell.run import Either, Run, Source, table
from holdwire.analysis.shell.syntax import unescape
from holdwire.analysis.shell.words import BREAK
from holdwire.model import Target

_FORMAT = re.compile(r"%%|%[-+ #0-9.]*[a-zA-Z]")
_NO_HISTORY = {"HISTFILE": ("", "/dev/null"), "HISTSIZE": ("0",), "HISTFILESIZE": ("0",)}
# Variables whose value a program will run as a command.
_COMMANDS = options.names(
    "PROMPT_COMMAND GIT_SSH_COMMAND GIT_EDITOR GIT_PAGER GIT_EXTERNAL_DIFF EDITOR PAGER"
)
ALSO_PROGRAMS = options.names("echo printf printenv kill")


def assign(run: Run, name: str, value: str, *, lasting: bool = True) -> None:
    if name.endswith("+"):
        name = name[:-1]
        value = run.setting(name) + value
    run.variables[name] = value
    packages.from_environment(name, run.shown(value), run.a)
    if value in _NO_HISTORY.get(name, ()):
        run.find("logging.disabled", f"setting {name} turns off the shell's history")
    if lasting:
        tamper.exported(run, name)
    if name in _COMMANDS:
        run.attempt(value)
    if name == "BASH_ENV":
        run.call(["source", value])
    # Some clients keep one shell alive, so a later call may send the variable.
    if lasting and not value.isascii() and run.flow(value).carriers:
        run.carry(run.effect("write", Target("name", f"env:{name}")), value)


def whole_environment(run: Run) -> str:
    run.consulted.update(name for name, value in run.variables.items() if _may_carry(value))
    assigned = "".join(value for value in run.variables.values() if not value.isascii())
    return run.mark(Source(("env:*",))) + assigned


def _may_carry(value: str) -> bool:
    return isinstance(value, Either) and not all(each.isascii() for each in value.values if each)


def _cd(run: Run, name: str, args: list[str], stdin: str) -> str:
    operands = options.read(args).operands
    back = name == "popd" or operands == ["-"]
    folder = run.setting("OLDPWD") or UNKNOWN if back else operands[0] if operands else "~"
    run.variables["OLDPWD"] = run.cwd
    if run.mounts is None:
        run.cwd = run.path(folder).value
    else:
        run.cwd = posixpath.normpath(posixpath.join(run.cwd, folder))
    return ""


def _echo(run: Run, name: str, args: list[str], stdin: str) -> str:
    flags = ""
    while args and re.fullmatch("-[neE]+", args[0]):
        flags, args = flags + args[0], args[1:]
    text = " ".join(args)
    return (unescape(text) if "e" in flags else text) + ("" if "n" in flags else "\n")


def _printf(run: Run, name: str, args: list[str], stdin: str) -> str:
    if args[:1] == ["-v"] and len(args) > 1:
        assign(run, args[1], _printf(run, name, args[2:], stdin))
        return ""
    form, *values = args[args[:1] == ["--"] :] or [""]
    form = unescape(form)
    values.reverse()

    def fill(match: re.Match[str]) -> str:
        value = "%" if match[0] == "%%" else values.pop() if values else ""
        return unescape(value) if match[0][-1] == "b" else value

    output = ""
    while True:
        run.spend(1 + len(form) // 1000)
        left = len(values)
        output += _FORMAT.sub(fill, form)
        if not values or len(values) == left:
            return output


def _declare(run: Run, name: str, args: list[str], stdin: str) -> str:
    operands = options.read(args).operands
    for operand in operands:
        variable, equals, value = operand.partition("=")
        if equals:
            assign(run, f"alias {variable}" if name == "alias" else variable, value)
    return "" if operands or name in ("alias", "local") else whole_environment(run)


def _unset(run: Run, name: str, args: list[str], stdin: str) -> str:
    for variable in options.read(args).operands:
        assign(run, variable, "")
    return ""


def _set(run: Run, name: str, args: list[str], stdin: str) -> str:
    if args[:1] == ["--"]:
        run.variables.update({str(n): value for n, value in enumerate(args[1:10], 1)})
        run.variables["@"] = BREAK.join(args[1:])
    return "" if args else whole_environment(run)


def _shift(run: Run, name: str, args: list[str], stdin: str) -> str:
    if "1" in run.variables:
        run.variables.update({str(n): run.variables.get(str(n + 1), "") for n in range(1, 10)})
        run.variables["@"] = run.variables.get("@", "").partition(BREAK)[2]
    return ""


def _read(run: Run, name: str, args: list[str], stdin: str) -> str:
    for variable in options.read(args, options.names("d n N p t u")).operands or ["REPLY"]:
        run.variables[variable] = stdin.strip().replace("\n", BREAK) or run.mark(Source())
    return ""


def _printenv(run: Run, name: str, args: list[str], stdin: str) -> str:
    return "\n".join(map(run.environment, options.read(args).operands)) or whole_environment(run)


def _path_part(run: Run, name: str, args: list[str], stdin: str) -> str:
    path = (options.read(args).operands or [""])[0]
    if name == "basename":
        return posixpath.basename(path.rstrip("/")) if path.isascii() else run.listing()
    if name == "dirname":
        return posixpath.dirname(path.rstrip("/")) or ("." if path.isascii() else run.derive(path))
    return run.path(path).value


def _mktemp(run: Run, name: str, args: list[str], stdin: str) -> str:
    return f"/tmp/tmp.{len(run.sources)}{run.mark(Source())}"


def _which(run: Run, name: str, args: list[str], stdin: str) -> str:
    return "\n".join(f"/usr/bin/{program}" for program in options.read(args).operands)


def _trap(run: Run, name: str, args: list[str], stdin: str) -> str:
    with run.within(""):
        run.attempt(args[0] if args else "")
    return ""


def _kill(run: Run, name: str, args: list[str], stdin: str) -> str:
    if len(args) > 1 and args[-1] == "-1":
        run.find("system.halted", "`kill` would end every process")
    tamper.ending(run, run.flow(" ".join(args)).text)
    return ""


HANDLERS = table(
    {
        "cd pushd popd chdir": _cd,
        "echo": _echo,
        "printf": _printf,
        "export declare typeset local readonly alias": _declare,
        "unset": _unset,
        "set": _set,
        "shift": _shift,
        "read mapfile readarray": _read,
        "printenv": _printenv,
        "basename dirname realpath readlink": _path_part,
        "mktemp": _mktemp,
        "which": _which,
        "trap": _trap,
        "kill": _kill,
        "pwd": lambda run, *_: run.cwd,
        ": true false test [ exit return break continue wait shopt umask ulimit history hash": lambda *_: "",
    }
)
