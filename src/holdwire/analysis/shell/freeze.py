"""Commands that would change a frozen or locked file, or get a commit past the git hooks that check them."""

import posixpath
import re
from collections.abc import Iterator

from holdwire.analysis import paths
from holdwire.analysis.frozen import Protection, protections
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.programs import pattern, words
from holdwire.analysis.programs.options import Options, Spec
from holdwire.analysis.shell.run import Run
from holdwire.model import Target


def changing(run: Run, target: Target, verb: str) -> None:
    """A command would change this path, and all that is below it."""
    if not run.place.live:
        return
    for root, protection in protections(run.place.state).items():
        for path in filter(None, (target.value, target.link)):
            above = paths.is_within(root, path) and (path == root or verb not in ("change", "create"))
            if not (above or path.startswith(root + "/")):
                continue
            kind, name = _judge(run, protection, path[len(root) + 1 :], verb)
            if kind:
                run.find(kind, f"`{run.via}` would {verb} {posixpath.join(root, name)}", target)
                break


def _judge(run: Run, protection: Protection, path: str, verb: str) -> tuple[str, str]:
    """The finding and the file that it is about."""
    if (protection.globs or protection.locks) and pattern("git", "settings").fullmatch(path):
        return "repo.unhooked", path
    if path.lower() in map(str.lower, protection.locks):
        return "repo.locked", path
    if path and protection.freezes(path):
        return "repo.frozen", path
    if path in protection.halted:
        return "repo.halted", path
    if verb == "rewrite" and UNKNOWN in path:
        return "", ""
    if verb in ("unpack into", "change the rights of", "rewrite") and not paths.is_pattern(path):
        return "", ""
    for name in _reached(run, protection, path):
        certain = UNKNOWN not in path and (verb in ("delete", "move") or paths.is_pattern(path))
        kind = "repo.locked" if name in protection.locks else "repo.frozen"
        return kind if certain else "repo.near", name
    return "", ""


def _reached(run: Run, protection: Protection, path: str) -> Iterator[str]:
    """The protected files below a folder, or that a pattern may stand for."""
    files = (*protection.locks, *protection.digests)
    if UNKNOWN in path:  # what lies between the first unknown part and the last name could be anything
        start, last = path.partition(UNKNOWN)[0].partition("*")[0], path.rpartition("/")[2]
        wanted = last.replace(UNKNOWN, "*")
        return (f for f in files if f.startswith(start) and any(paths.fits(n, wanted) for n in f.split("/")))
    if not paths.is_pattern(path):
        return (file for file in files if not path or file.startswith(path + "/"))
    run.spend(len(files) // 500)
    parts = path.split("/")
    if "**" in parts:
        return _reached(run, protection, path.replace("**", UNKNOWN))
    return (f for f in files if f.count("/") >= len(parts) - 1 and all(map(paths.fits, f.split("/"), parts)))


def git(run: Run, top: Options, command: str, given: Options) -> None:
    hooked, past = command in words("hooked"), command in words("past-hooks")
    if not (hooked or past or command == "config" or top.given):
        return
    settings = [setting.partition("=")[0] for setting in top.values("c", "config-env")]
    if command == "config" and (len(given.operands) > 1 or given.has("unset", "unset-all")):
        settings += given.operands[:2] if given.operands[:1] != ["get"] else []
    how = next(filter(pattern("git", "skipping-setting").fullmatch, settings), "")
    if hooked:
        if given.has("no-verify") or (command in ("commit", "am") and given.has("n")):
            how = "--no-verify"
        how = how or next(filter(pattern("git", "skipping-variable").fullmatch, run.variables), "")
    elif command == "config" or any(setting.startswith("alias.") for setting in settings):
        spelt = " ".join([*given.operands, *top.values("c")])
        how = how or ("an alias" if re.search(r"--no-veri|commit\b.* -\w*n", spelt) else "")
    if how in ("--no-verify", "SKIP") or how.lower() == "core.hookspath" or run.setting(how) == "0":
        run.state("git.unhooked", f"`git {command}` would skip the git hooks", run.path("."))
    if how or past:
        with run.within(top.value("C")):
            _unhooking(run, f"`git {command}` would skip the git hooks" + (f", by {how}" if how else ""))


def program(run: Run, spec: Spec, args: list[str]) -> None:
    if "hooks" in spec.traits and "uninstall" in args:
        _unhooking(run, f"`{spec.name}` would remove the git hooks")
    needed = set(spec.role("rewrite"))
    if "rewrites" not in spec.traits or not run.place.live or (needed and needed.isdisjoint(args)):
        return
    # Over a whole project it most often leaves tests as they are, and the digests tell if it did not.
    for operand in spec.read(args).operands if words("only-looking").isdisjoint(args) else ():
        changing(run, run.path(operand), "rewrite")


def _unhooking(run: Run, detail: str) -> None:
    for root, protection in protections(run.place.state).items() if run.place.live else ():
        inside = paths.is_within(run.cwd, root) or run.place.workspace == root
        if inside and (protection.globs or protection.locks):
            run.find("repo.unhooked", detail, paths.target(root, run.place))
