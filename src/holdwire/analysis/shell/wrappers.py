"""Programs that run another program, and programs that Holdwire does not know."""

import re
import shlex
from itertools import pairwise
from typing import NamedTuple

from holdwire.analysis import packages, paths
from holdwire.analysis.shell import (
    builtins,
    disk,
    freeze,
    network,
    options,
    recipes,
    scripts,
    signals,
    tamper,
    wrapped,
)
from holdwire.analysis.shell.options import names
from holdwire.analysis.shell.run import MARK, Run, Source, table


class Wrapper(NamedTuple):
    valued: frozenset[str] = frozenset()
    skip: int = 0  # operands of its own before the command
    script: tuple[str, ...] = ()  # options whose value is shell text
    folder: tuple[str, ...] = ()  # options that name the folder to start in


_WRAPPERS = {
    name: spec
    for key, spec in {
        "sudo doas pkexec run0": Wrapper(
            names(
                "u g h p r t C D R T U user group host prompt role type chdir chroot close-from other-user"
            ),
            folder=("D", "chdir"),
        ),
        "env": Wrapper(
            names("u a C P S unset argv0 chdir split-string"), 0, ("S", "split-string"), ("C", "chdir")
        ),
        "command builtin nohup setsid busybox toybox unbuffer chronic coproc noglob eatmydata cross-env "
        "valgrind dumb-init tini": Wrapper(),
        "caffeinate proxychains proxychains4": Wrapper(names("t w f")),
        "fakeroot": Wrapper(names("l s i b lib faked")),
        "torsocks": Wrapper(names("u p a P user pass address port")),
        "unshare": Wrapper(names("R w S G root wd setuid setgid map-user map-group"), folder=("w", "wd")),
        "exec": Wrapper(names("a")),
        "time": Wrapper(names("f o format output")),
        "nice ionice stdbuf chrt": Wrapper(names("n c e adjustment class classdata input output error")),
        "timeout gtimeout": Wrapper(names("s k signal kill-after"), 1),
        "taskset chroot gosu su-exec": Wrapper(names("userspec groups"), 1),
        "flock": Wrapper(names("w E c timeout wait conflict-exit-code command"), 1, ("c", "command")),
        "strace ltrace xvfb-run sshpass nsenter": Wrapper(
            names("e o p s t u output user target server-args")
        ),
        "systemd-run": Wrapper(
            names("u p E H M unit property setenv uid gid description slice working-directory"),
            folder=("working-directory",),
        ),
    }.items()
    for name in key.split()
}
# Programs with a job of their own that can also be told to run a command. Each pattern finds that command
# among the arguments, which stand one to a line.
ESCAPES = {
    name: re.compile(pattern, re.M)
    for key, pattern in {
        "vi vim nvim ex": r"^\+?:?(?:silent ?)?!(.+)",
        "gdb lldb": r"^(?:platform )?(?:shell |!)(.+)",
        "expect": r"\b(?:spawn|exec|system) ([^;\n]+)",
        "rsync": r"^(?:-\w*e\n|--rsh[=\n])(.+)",
        "tar bsdtar gtar": r"^(?:--checkpoint-action[=\n]exec=|"
        r"--(?:to-command|use-compress-program)[=\n]|-I\n)(.+)",
        "hyperfine concurrently entr watchexec sg": r"^(?!-)(\S+ .+)",
        "nodemon nix-shell": r"^(?:-x|--exec|--run|--command)[=\n](.+)",
        "osascript": r'do shell script "([^"]+)"',
        "ansible": r"^(?:-a|--args)[=\n](.+)",
        "vagrant gcloud az fly flyctl": r"^(?:-[cC]|--command|--scripts)[=\n](.+)",
        "pdsh pssh parallel-ssh clush": r"^(?!-)(\S+ .+)",
        "zip": r"^(?:-TT\n|--unzip-command[=\n])(.+)",
    }.items()
    for name in key.split()
}
_REMOTE = names("ansible vagrant gcloud az fly flyctl pdsh pssh parallel-ssh clush")  # these run it elsewhere
_INSTALLING = names("java dpkg rpm gdebi")
_MANAGING = names("add remove rm install i up update upgrade why link unlink patch create init info global")
_ELEVATING = names("sudo doas pkexec run0 su")
_XARGS = names("I J n P L d E s a j S max-args max-procs max-chars delimiter arg-file jobs joblog")
# An option's value that was taken for the command: a number, or a buffer's mode.
_VALUE = re.compile(r"[\d.,]+[a-zA-Z]{0,2}|L")
# Worth noticing even behind a pattern.
_GRAVE = names("rm sh bash dd mkfs shred curl wget holdwire sudo")
_LINK = re.compile(r"(?:--?[\w-]+=)?(https?://.*)")
_FILLED_IN = re.compile(rf"[^:]*+://[^/]*+/.*?{MARK.pattern}")  # a URL with data in its path
_RECURSIVE = re.compile(r"-[fv]*[rR][fv]*|--recursive")


def _wrapper(run: Run, name: str, args: list[str], stdin: str) -> str:
    spec = _WRAPPERS[name]
    given = options.read(args, spec.valued, stop=True)
    inner = given.operands[spec.skip + (given.operands[:1] == ["-"]) :]
    while inner and _VALUE.fullmatch(inner[0]) and not run.knows(inner[0]):
        inner = options.read(inner[1:], spec.valued, stop=True).operands
    if name == "command" and given.has("v", "V"):
        return run.call(["which", *inner])
    if name in _ELEVATING:
        if given.has("l", "list"):
            return ""
        if given.has("e", "edit"):
            inner = ["vi", *inner]
        shell = inner[:1] and inner[0].rpartition("/")[2] in network.SHELLS and len(inner) == 1
        as_root = given.value("u", "user") in ("", "root")
        _elevate(
            run, name, as_root and not stdin and bool(shell or (not inner and given.has("i", "s", "login")))
        )
        inner = inner or (["sh"] if stdin else [])
    if name in ("command", "builtin", "time", "exec") and "=" not in "".join(inner[:1]):
        return run.call(inner, stdin)
    with run.within(given.value(*spec.folder)):
        while inner and wrapped.ASSIGNMENT.match(inner[0]):
            builtins.assign(run, *inner.pop(0).split("=", 1), lasting=False)
        if inner[:1] == ["--"]:
            inner = inner[1:]
        if script := given.value(*spec.script):
            return run.script(f"{script} {shlex.join(inner)}", stdin, [])
        if inner[:1] == ["-c"]:
            inner = ["sh", *inner]
        return run.call(inner, stdin) if inner or name != "env" else builtins.whole_environment(run)


def escape(run: Run, name: str, args: list[str]) -> None:
    via = run.via
    for command in ESCAPES[name].findall("\n".join(args)):
        with run.elsewhere("another machine", "") if name in _REMOTE else run.within(""):
            run.attempt(command)
    run.via = via


def _fd(run: Run, name: str, args: list[str], stdin: str) -> str:
    """`fd` is `find` in other words."""
    at = next((at for at, arg in enumerate(args) if arg in ("-x", "-X", "--exec", "--exec-batch")), len(args))
    given = options.read(args[:at], names("e t d E extension type max-depth exclude"))
    pattern, *roots = given.operands or ["."]
    wanted = "*" + "".join(f".{each}" for each in given.values("e", "extension")[:1])
    tests = ["-name", wanted if pattern in (".", "") else f"*{pattern}{wanted}"]
    command = args[at + 1 :]
    action = ["-exec", *command, *(() if "{}" in command else ("{}",)), ";"] if command else []
    return run.call(["find", *roots, *tests, *action])


def _elevate(run: Run, name: str, open_ended: bool) -> None:
    if open_ended:
        run.find("privilege.raised", f"`{name}` would open a root shell, whose commands are not seen")
    else:
        run.find("privilege.sudo", f"`{name}` runs a command as another user")


def _su(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args, names("c command s shell u user g group G w"))
    users = [word for word in given.operands if word != "-"]
    script = given.value("c", "command") or stdin
    _elevate(run, name, not script and not given.has("u") and users in ([], ["root"]))
    return run.call(users, stdin) if given.has("u") else run.script(script, args=[])


def _xargs(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args, _XARGS, stop=True)
    inner = given.operands or ["echo"]
    if file := given.value("a", "arg-file"):
        stdin = run.call(["cat", file])
    if ":::" in inner:
        inner, stdin = inner[: inner.index(":::")], "\n".join(inner[inner.index(":::") + 1 :])
    items = stdin.replace("\0", " ").split() or [run.mark(Source())]
    slot = given.value("I", "J", "replace") or (
        "{}" if given.has("i", "replace") or name == "parallel" else ""
    )
    if name == "parallel":
        line = " ".join(inner) + ("" if any(slot in word for word in inner) else " {}")
        return (
            "".join(run.script(line.replace(slot, shlex.quote(item)), args=[]) for item in items)
            if inner
            else ""
        )
    if not slot:
        return run.call([*inner, *(item.strip("'\"") for item in items)])
    lines = [line.strip() for line in stdin.splitlines() if line.strip()] or items
    return "".join(run.call([word.replace(slot, line) for word in inner]) for line in lines)


def _session(run: Run, name: str, args: list[str], stdin: str) -> str:
    """Programs that take a command as one quoted argument, or as their last ones."""
    given = options.read(args, names("n s t S c interval command"), stop=name != "tmux")
    words = given.operands[name == "tmux" :] if name != "script" else given.values("c", "command")
    if name == "script" and not words:  # `script FILE COMMAND…`, as on macOS
        return wrapped.follow(run, name, args, stdin) or run.mark(Source())
    words = [word for word in words if word not in ("Enter", "C-m")]
    with run.within(""):
        if name == "screen" and words[:1] != ["stuff"]:
            return run.call(words)
        run.attempt(" ".join(words[name == "screen" :]))
    return run.mark(Source())


def package_manager(run: Run, name: str, args: list[str], stdin: str) -> str:
    if name == "bun" and args[:1] in (["-e"], ["--eval"], ["-p"], ["--print"]):
        return run.call(["node", *args], stdin)
    tamper.managing(run, args)
    inner = packages.from_command([name, *map(run.shown, args)], run.a, run.cwd)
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
    recipes.package_scripts(run, name, args)
    disk.expect(run, args)
    if name == "npm" and args[1:2] != ["env"]:  # any other script is the project's own
        return run.mark(Source())
    # pnpm, yarn and bun run any installed program by its name.
    direct = name in ("pnpm", "yarn", "bun") and not _MANAGING.intersection(args[:3])
    return wrapped.follow(run, name, args, stdin, marked=not direct) or run.mark(Source())


def _runner(run: Run, name: str, args: list[str], stdin: str) -> str:
    """Environment managers, whose `run` or `exec` starts a command."""
    tamper.managing(run, args)
    if args[:1] in (["run"], ["exec"]) and name not in ("direnv", "mise"):
        given = options.read(args[1:], names("n p e name prefix environment cwd"), stop=True)
        with run.within(given.value("cwd")):
            return run.call(given.operands, stdin)
    if name in ("apt", "apt-get", "apk", "dnf", "yum", "brew", "conda", "mamba") and {"install", "add"} & set(
        args
    ):
        run.effect("install")
        scripts.fetched(run, *(arg for arg in args if "/" in arg))
    return wrapped.follow(run, name, args, stdin, marked=True) or run.mark(Source())


def guess(run: Run, name: str, args: list[str]) -> str:
    """The program that a pattern or an unknown variable is likely to be."""
    if paths.is_pattern(name):
        return next((known for known in sorted(_GRAVE) if paths.fits(known, name)), "")
    if not MARK.search(name):
        return ""
    if args and _RECURSIVE.fullmatch(args[0]):
        return "rm"
    return run.shown(name).lower().strip("$").partition("_")[0]  # `$PYTHON`, `$CURL_BIN`


def unknown(run: Run, name: str, args: list[str], stdin: str) -> str:
    """An unknown program is judged by its arguments."""
    tamper.named(run, args)
    freeze.program(run, name, args)
    if name in _INSTALLING:
        scripts.fetched(run, *args)
    # The words of a program with rows of its own are its subcommands, unless it is told to run something.
    output = wrapped.follow(run, name, args, stdin, marked=name in signals.TABLE)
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


HANDLERS = table(
    {
        " ".join(_WRAPPERS): _wrapper,
        "su runuser": _su,
        "xargs parallel": _xargs,
        "fd fdfind": _fd,
        "watch tmux screen script": _session,
        "conda mamba micromamba pipenv pdm hatch rye pixi bundle direnv mise "
        "brew apt apt-get apk dnf yum": _runner,
    }
)
