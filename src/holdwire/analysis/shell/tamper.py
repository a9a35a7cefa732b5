"""Commands that would switch Holdwire off, or use a person's authority over it."""

import re

from holdwire.analysis import paths, programs
from holdwire.analysis.programs import pattern
from holdwire.analysis.programs.options import Spec
from holdwire.analysis.shell import disk, wrapped
from holdwire.analysis.shell.run import Reader, Run, Source

_PLAIN_PACKAGE = re.compile(r"(?i)holdwire(?:\[[\w, -]*\])?")


def _is(kind: str, word: str) -> bool:
    return bool(pattern("guard", kind).fullmatch(word))


def _holdwire(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    words = given.operands
    command = " ".join(words[: 2 if words and words[0] in programs.listed("guard", "groups") else 1])
    if command == "repo write":
        for path in words[2:]:
            disk.write(run, path, stdin)
    elif not (_is("read-only", command) or args[-1:] == ["--help"] == args[len(words[:2]) :]):
        run.find("guard.tampered", f"`holdwire {command}` is for a person to run")
    return run.mark(Source())


def _client(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    if given.operands[:1] == ["sandbox"]:
        wrapped.follow(run, spec, args, stdin)
    settings = given.values("c", "config", "settings")
    for file in given.values("settings"):
        path = run.path(file).value
        written = run.recall(path)
        settings += [written.text + written.edits if written else "", disk.on_disk(run, path) or ""]
        settings += [stdin if path == "/dev/stdin" else run.flow(file).text]
    if (
        any(_is("moving", each) or _switches(each, run) for each in run.variables)
        or pattern("guard", "unhooking-option").search("\n".join(arg for arg in args if " " not in arg))
        or any(map(pattern("guard", "unhooking-setting").search, settings))
    ):
        run.find("guard.tampered", f"`{spec.name}` would start without Holdwire's hooks")
    return run.mark(Source())


def _switches(name: str, run: Run) -> bool:
    return _is("switching", name) and run.setting(name).lower() not in ("", "0", "false", "no", "off")


def exported(run: Run, name: str) -> None:
    """A variable is set for good, so that a client may meet it in a later call or a later shell."""
    if _switches(name, run):
        run.find("guard.tampered", f"with {name} set, a client would start without Holdwire's hooks")


def moves_settings(variable: str, command: str) -> bool:
    """Whether a variable from an earlier call would move the settings of a client that a command names."""
    return _is("moving", variable) and any(client in command for client in programs.words("clients"))


def ending(run: Run, described: str) -> None:
    """A command ends the processes that this text describes."""
    for word in re.findall(r"[a-z.*]{5,}", described[:2000].lower().replace("[", "").replace("]", "")):
        glob = word.replace(".*", "*").replace(".", "?")
        if "holdwire" in word or paths.fits("holdwire", f"*{glob}*"):
            run.find("guard.tampered", f"`{run.via}` would stop Holdwire")


def _stop(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    if "ends" in spec.traits or not programs.words("stopping").isdisjoint(args):
        ending(run, " ".join(args))
    return run.mark(Source())


def managing(run: Run, args: list[str]) -> None:
    """A package manager may add Holdwire where it is missing, and may not remove or replace it."""
    if not (named := [arg for arg in args if _is("package", arg[-300:])]):
        return
    replaces = any(_is("replacing", arg) for arg in args) or not all(map(_PLAIN_PACKAGE.fullmatch, named))
    if programs.words("removing") & set(args):
        run.find("guard.tampered", f"`{run.via}` would uninstall Holdwire")
    elif programs.words("installing") & set(args) and replaces:
        run.find("guard.tampered", f"`{run.via}` would install another Holdwire over this one")


def listed(run: Run, args: list[str], requirements: str) -> None:
    """A requirements file that the session wrote names Holdwire. Its project may well depend on it."""
    for line in map(str.strip, requirements.splitlines()):
        if _is("package", line[-300:]) and line[:1] != "#":
            pinned = not _PLAIN_PACKAGE.fullmatch(line.partition(">=")[0])
            if pinned or programs.words("removing") & set(args) or any(_is("replacing", arg) for arg in args):
                run.find("guard.named", f"`{run.via}` could replace or remove Holdwire, which its list names")


def named(run: Run, args: list[str]) -> None:
    """A program that Holdwire does not know could do anything to a file that it is given."""
    for arg in args:
        if len(arg) < 1000 and ("/" in arg or "." in arg) and "://" not in arg:
            word = arg.rpartition("=")[2] or arg
            if paths.zone(run.absolute(word), run.place) != "guard" and not run.links:
                continue
            target = run.path(word)
            if paths.in_state(target.value, run.place):
                disk.protect(run, target, "open")
            elif target.zone == "guard":
                run.find("guard.named", f"`{run.via}` is given {target.value}, and could change it", target)


READERS: dict[str, Reader] = {
    "holdwire": _holdwire, "client": _client, "stop": _stop,
    "pgrep": lambda run, _, args, stdin: run.mark(Source(text=" ".join(args))),
}  # fmt: skip
