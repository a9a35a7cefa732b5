"""The shell's own commands, and small programs whose output can be worked out."""

import os
import posixpath
import re

from holdwire.analysis import packages, programs
from holdwire.analysis.paths import UNKNOWN, is_pattern
from holdwire.analysis.programs import options
from holdwire.analysis.programs.options import Spec
from holdwire.analysis.shell import acts, tamper
from holdwire.analysis.shell.run import Either, Reader, Run, Source
from holdwire.analysis.shell.syntax import unescape
from holdwire.analysis.shell.words import BREAK
from holdwire.model import Target

_FORMAT = re.compile(r"%%|%[-+ #0-9.]*[a-zA-Z]")
_ERREXIT = re.compile(r"(?:set|\w*sh) (?:-\w*e|.*errexit)")
_NO_HISTORY = {"HISTFILE": ("", "/dev/null"), "HISTSIZE": ("0",), "HISTFILESIZE": ("0",)}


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
    if name in programs.words("command-variables"):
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


def _cd(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    operands = options.read(args).operands
    folder = run.setting("OLDPWD") or UNKNOWN if operands == ["-"] else operands[0] if operands else "~"
    if "returns" in spec.traits:
        folder, _, run.variables["DIRSTACK"] = run.setting("DIRSTACK").partition("\n")
        folder = folder or UNKNOWN
    elif "stacks" in spec.traits:
        run.variables["DIRSTACK"] = f"{run.cwd}\n{run.setting('DIRSTACK')}"
    run.variables["OLDPWD"] = run.cwd
    if run.mounts is None:
        former, run.cwd = run.cwd, run.path(folder).value
        if _is_missing(run, run.cwd):
            run.missed = run.cwd, former
    else:
        run.cwd = posixpath.normpath(posixpath.join(run.cwd, folder))
    return ""


def _is_missing(run: Run, folder: str) -> bool:
    """Whether a folder is not on the disk, and no earlier command has named it or set `-e`."""
    is_sure = run.place.live and not run.settled and (run.place.reported or not run.memory.shell.cwd)
    if not is_sure or UNKNOWN in folder or is_pattern(folder) or os.path.isdir(folder):
        return False
    while not os.path.isdir(parent := os.path.dirname(folder)):
        folder = parent
    earlier = [" ".join(words) for words in run.a.facts.commands[-200:-1]]
    return not any(os.path.basename(folder) in line or _ERREXIT.match(line) for line in earlier)


def _echo(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    flags = ""
    while args and re.fullmatch("-[neE]+", args[0]):
        flags, args = flags + args[0], args[1:]
    text = " ".join(args)
    return (unescape(text) if "e" in flags else text) + ("" if "n" in flags else "\n")


def _printf(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    if args[:1] == ["-v"] and len(args) > 1:
        assign(run, args[1], _printf(run, spec, args[2:], stdin))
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


def _declare(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    operands = options.read(args).operands
    for operand in operands:
        variable, equals, value = operand.partition("=")
        if equals:
            assign(run, f"alias {variable}" if "aliases" in spec.traits else variable, value)
    return "" if operands or "lists" not in spec.traits else whole_environment(run)


def _unset(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    for variable in options.read(args).operands:
        assign(run, variable, "")
    return ""


def _set(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    if args[:1] == ["--"]:
        run.variables.update({str(n): value for n, value in enumerate(args[1:10], 1)})
        run.variables["@"] = BREAK.join(args[1:])
    return "" if args else whole_environment(run)


def _shift(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    if "1" in run.variables:
        run.variables.update({str(n): run.variables.get(str(n + 1), "") for n in range(1, 10)})
        run.variables["@"] = run.variables.get("@", "").partition(BREAK)[2]
    return ""


def _read(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    for variable in spec.read(args).operands or ["REPLY"]:
        run.variables[variable] = stdin.strip().replace("\n", BREAK) or run.mark(Source())
    return ""


def _printenv(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    return "\n".join(map(run.environment, options.read(args).operands)) or whole_environment(run)


def _operand(args: list[str]) -> str:
    return (options.read(args).operands or [""])[0]


def _basename(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    return posixpath.basename(path.rstrip("/")) if (path := _operand(args)).isascii() else run.listing()


def _dirname(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    path = _operand(args)
    return posixpath.dirname(path.rstrip("/")) or ("." if path.isascii() else run.derive(path))


def _mktemp(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    return f"/tmp/tmp.{len(run.sources)}{run.mark(Source())}"


def _which(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    return "\n".join(f"/usr/bin/{program}" for program in options.read(args).operands)


def _trap(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    with run.within(""):
        run.attempt(args[0] if args else "")
    return ""


def _kill(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    described = run.flow(" ".join(args)).text
    if described != " ".join(args):  # the processes that another command found by these words
        acts.match(run, run.spec("pkill"), described.split())
    tamper.ending(run, described)
    return ""


READERS: dict[str, Reader] = {
    "cd": _cd, "echo": _echo, "printf": _printf, "declare": _declare, "unset": _unset, "set": _set,
    "shift": _shift, "read": _read, "printenv": _printenv, "basename": _basename, "dirname": _dirname,
    "mktemp": _mktemp, "which": _which, "trap": _trap, "kill": _kill, "silent": lambda *_: "",
    "pwd": lambda run, *_: run.cwd, "realpath": lambda run, _, args, stdin: run.path(_operand(args)).value,
}  # fmt: skip
