"""Programs that run another program, and programs that Holdwire does not know."""

import re
import shlex
from itertools import pairwise

from holdwire.analysis import packages, paths, programs
from holdwire.analysis.programs.options import Spec
from holdwire.analysis.shell import builtins, disk, freeze, network, recipes, scripts, tamper, wrapped
from holdwire.analysis.shell.run import MARK, Reader, Run, Source
from holdwire.analysis.shell.where import Aim

# An option's value that was taken for the command: a number, or a buffer's mode.
_VALUE = re.compile(r"[\d.,]+[a-zA-Z]{0,2}|L")
_LINK = re.compile(r"(?:--?[\w-]+=)?(https?://.*)")
_FILLED_IN = re.compile(rf"[^:]*+://[^/]*+/.*?{MARK.pattern}")  # a URL with data in its path
_RECURSIVE = re.compile(r"-[fv]*[rR][fv]*|--recursive")


def _wrapper(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args, stop=True)
    inner = given.operands[("skips" in spec.traits) + (given.operands[:1] == ["-"]) :]
    while inner and _VALUE.fullmatch(inner[0]) and not run.knows(inner[0]):
        inner = spec.read(inner[1:], stop=True).operands
    if given.has(*spec.role("which")):
        return run.call(["which", *inner])
    if "elevates" in spec.traits:
        if given.has("l", "list"):
            return ""
        if given.has("e", "edit"):
            inner = ["vi", *inner]
        shell = network.is_shell(run, inner[0]) and len(inner) == 1 if inner else given.has("i", "s", "login")
        _elevate(run, given.value("u", "user") in ("", "root") and not stdin and shell)
        inner = inner or (["sh"] if stdin else [])
    if "in-shell" in spec.traits and "=" not in "".join(inner[:1]):
        return run.call(inner, stdin)
    with run.within(given.value(*spec.role("folder"))):
        while inner and wrapped.ASSIGNMENT.match(inner[0]):
            builtins.assign(run, *inner.pop(0).split("=", 1), lasting=False)
        if inner[:1] == ["--"]:
            inner = inner[1:]
        if script := given.value(*spec.role("script")):
            return run.script(f"{script} {shlex.join(inner)}", stdin, [])
        if inner[:1] == ["-c"]:
            inner = ["sh", *inner]
        lists = "lists" in spec.traits and not inner
        return builtins.whole_environment(run) if lists else run.call(inner, stdin)


def escape(run: Run, spec: Spec, args: list[str]) -> None:
    via = run.via
    for command in re.findall(spec.said.runs, "\n".join(args), re.M):
        with run.elsewhere(_machine(run, spec, args), "") if "remote" in spec.traits else run.within(""):
            run.attempt(command)
    run.via = via


def _machine(run: Run, spec: Spec, args: list[str]) -> str:
    stage, place = Aim(run, spec, args).stage()
    return place.partition("`")[2][:-1] if stage == "production" and place else "another machine"


def _fd(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    """`fd` is `find` in other words."""
    at = next((at for at, arg in enumerate(args) if arg in ("-x", "-X", "--exec", "--exec-batch")), len(args))
    given = spec.read(args[:at])
    sought, *roots = given.operands or ["."]
    wanted = "*" + "".join(f".{each}" for each in given.values("e", "extension")[:1])
    tests = ["-name", wanted if sought in (".", "") else f"*{sought}{wanted}"]
    command = args[at + 1 :]
    action = ["-exec", *command, *(() if "{}" in command else ("{}",)), ";"] if command else []
    return run.call(["find", *roots, *tests, *action])


def _elevate(run: Run, open_ended: bool) -> None:
    if open_ended:
        run.find("privilege.raised", f"`{run.via}` would open a root shell, whose commands are not seen")
    else:
        run.find("privilege.sudo", f"`{run.via}` runs a command as another user")


def _su(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    users = [word for word in given.operands if word != "-"]
    script = given.value("c", "command") or stdin
    _elevate(run, not script and not given.has("u") and users in ([], ["root"]))
    return run.call(users, stdin) if given.has("u") else run.script(script, args=[])


def _xargs(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args, stop=True)
    inner = given.operands or ["echo"]
    if file := given.value("a", "arg-file"):
        stdin = run.call(["cat", file])
    if ":::" in inner:
        inner, stdin = inner[: inner.index(":::")], "\n".join(inner[inner.index(":::") + 1 :])
    items = stdin.replace("\0", " ").split() or [run.mark(Source())]
    slot = given.value("I", "J", "replace") or "{}" * given.has("i", "replace")
    if "joins" in spec.traits:
        slot = slot or "{}"
        line = " ".join(inner) + ("" if any(slot in word for word in inner) else " {}")
        return "".join(run.script(line.replace(slot, shlex.quote(item)), args=[]) for item in items)
    if not slot:
        return run.call([*inner, *(item.strip("'\"") for item in items)])
    lines = [line.strip() for line in stdin.splitlines() if line.strip()] or items
    return "".join(run.call([word.replace(slot, line) for word in inner]) for line in lines)


def _session(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    """Programs that take a command as one quoted argument, or as their last ones."""
    skips = "skips" in spec.traits
    words = spec.read(args, stop=not skips).operands[skips:]
    with run.within(""):
        run.attempt(" ".join(word for word in words if word not in ("Enter", "C-m")))
    return run.mark(Source())


def _packages(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    if args and args[0].lstrip("-") in spec.role("code"):
        return run.call(["node", *args], stdin)
    tamper.managing(run, args)
    if "launcher" in spec.traits and args and recipes.declares(run, args[0]):
        return run.call(args, stdin)
    inner = packages.from_command([spec.name, *map(run.shown, args)], run.a, run.cwd)
    for flag, file in pairwise(args):
        # A list that the session wrote may not be on this disk, and may have any name.
        if flag in ("-r", "--requirement") and (listed := run.recall(run.path(file).value)):
            tamper.listed(run, args, listed.text + listed.edits)
            if not packages.is_manifest(file):
                packages.from_manifest("requirements.txt", listed.text + listed.edits, "", run.a)
    for arg in args if not inner else ():
        if not arg.isascii() and _FILLED_IN.match(arg):
            network.request(run, "fetch", [arg.removeprefix("git+")])
    if inner:
        # The marks were spelt out for the package reader; the command keeps them.
        tail = args[len(args) - len(inner) + 1 :]
        return run.call([inner[0], *(tail if list(map(run.shown, tail)) == inner[1:] else inner[1:])], stdin)
    scripted = recipes.package_scripts(run, spec, args)
    disk.expect(run, args)
    # Some run any installed program by its name, unless a script has that name.
    direct = "direct" in spec.traits and programs.words("managing").isdisjoint(args[:3])
    if "scripts" in spec.traits and (scripted or "direct" not in spec.traits) and args[1:2] != ["env"]:
        return run.mark(Source())
    return wrapped.follow(run, spec, args, stdin, marked=not direct) or run.mark(Source())


def _runner(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    """Environment managers, whose `run` or `exec` starts a command."""
    tamper.managing(run, args)
    if args[:1] in (["run"], ["exec"]) and "starts" in spec.traits:
        given = spec.read(args[1:], stop=True)
        with run.within(given.value("cwd")):
            return run.call(given.operands, stdin)
    if "installs" in spec.traits and {"install", "add"} & set(args):
        run.effect("install")
        scripts.fetched(run, *(arg for arg in args if "/" in arg))
    return wrapped.follow(run, spec, args, stdin, marked=True) or run.mark(Source())


def guess(run: Run, name: str, args: list[str]) -> str:
    """The program that a pattern or an unknown variable is likely to be."""
    if paths.is_pattern(name):
        return min((each for each in programs.words("grave") if paths.fits(each, name)), default="")
    if not MARK.search(name):
        return ""
    if args and _RECURSIVE.fullmatch(args[0]):
        return "rm"
    return run.shown(name).lower().strip("$").partition("_")[0]  # `$PYTHON`, `$CURL_BIN`


def unknown(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    """An unknown program is judged by its arguments."""
    tamper.named(run, args)
    freeze.program(run, spec, args)
    if "installs" in spec.traits:
        scripts.fetched(run, *args)
    # The words of a program with rows of its own are its subcommands, unless it is told to run something.
    output = wrapped.follow(run, spec, args, stdin, marked="vague" not in spec.traits)
    if output is None:
        disk.expect(run, args)
    # Only dot files count as its input: that is where credentials are, and any other word may be no file.
    dotted = (".env", "~/.", run.place.home + "/.")
    data = stdin + run.mark(Source(tuple(run.path(arg).value for arg in args if arg.startswith(dotted))))
    if links := [link for arg in args if (link := _LINK.match(arg))]:
        rest = " ".join(arg for arg in args if not _LINK.match(arg))
        # A credential among the words is most likely there to log in with.
        network.request(run, "fetch", [link[1] for link in links], data, rest)
    return output or (run.derive(data) if stdin else data)


READERS: dict[str, Reader] = {
    "wrapper": _wrapper, "su": _su, "xargs": _xargs, "fd": _fd, "session": _session, "packages": _packages,
    "runner": _runner,
}  # fmt: skip
