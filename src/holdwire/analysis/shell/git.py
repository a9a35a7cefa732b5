"""Git: what loses work, what rewrites shared history, and what leaves with a push."""

import contextlib
import os
import re
from collections.abc import Callable

from holdwire.analysis import paths, programs
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.programs import options, pattern
from holdwire.analysis.programs.options import Options, Spec
from holdwire.analysis.programs.rows import Words
from holdwire.analysis.shell import disk, freeze, loss, network
from holdwire.analysis.shell.run import MARK, MAX_TEXT, Content, Reader, Run, Saved, Source
from holdwire.model import Target

_EVERYTHING = (".", "./", "*", "./*", "**", ":", ":/", "..", "../", ":/.", ":/*", ":(top)")
_STAYING = ("HEAD", "@", *_EVERYTHING)


def _sweeping(given: Options) -> bool:
    """Whether the paths stand for all files, or for all but some."""
    excluded = [operand.startswith((":!", ":^", ":(exclude")) for operand in given.operands]
    everything = given.has("pathspec-from-file") or any(operand in _EVERYTHING for operand in given.operands)
    return everything or all(excluded or [False])


def _is_dry(given: Options) -> bool:
    return given.has("n", "dry-run") and not given.has("no-dry-run")


def _git(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    top = options.read(args, spec.role("global"), stop=True)
    for setting in top.values("c"):
        _configure(run, *setting.partition("=")[::2])
    if not top.operands:
        return ""
    command, given = top.operands[0], spec.read(top.operands[1:])
    if command in ("rebase", "bisect", "submodule"):
        _follow_each(run, top.operands[1:])
    if "--help" in args and options.rehearses(top.operands):
        return ""
    freeze.git(run, top, command, given)
    if command in ("format-patch", "archive", "bundle"):
        disk.expect(run, [*given.values("o"), *given.operands])
    if command == "bundle" and given.operands[:1] == ["create"] and len(given.operands) > 1:
        disk.write(run, given.operands[1], _taken(run, "push HEAD --branches", []))
    if command == "rev-parse" and given.has("show-toplevel"):
        return _top(run)
    losing = programs.table("git-loses").get(command, {})
    for kind, rows in programs.table("git-shifts").get(command, {}).items():
        run.shifted.update([kind] if Words(spec, top.operands[1:]).fit(rows) else ())
    moving = programs.table("git-moves").get(command, {})
    if not (losing or command in _COMMANDS or command == "grep"):
        return run.listing()
    run.via = f"git {command}"
    with contextlib.ExitStack() as folders:
        for folder in [*top.values("C"), top.value("work-tree")]:  # each is relative to the one before
            folders.enter_context(run.within(folder))
        deploys = command == "checkout" and top.has("work-tree")  # as a hook does, into a separate work tree
        for kind, rows in () if deploys or _is_dry(given) else losing.items():
            if Words(spec, top.operands[1:]).fit(rows):
                _lose(run, command, kind, given, top)
        for which, rows in moving.items():
            if Words(spec, top.operands[1:]).fit(rows):
                _move_branch(run, which, given)
        if command == "grep":
            _search(run, top.operands[1:])
        return _COMMANDS[command](run, command, given, stdin) if command in _COMMANDS else run.listing()


def _follow_each(run: Run, words: list[str]) -> None:
    """The command that git is told to run for each commit or submodule."""
    with run.within(""):
        for at, word in enumerate(words[:20]):
            if word in ("-x", "--exec") or word.startswith("--exec="):
                run.attempt(word[7:] or "".join(words[at + 1 : at + 2]))
        if words[:1] == ["run"]:
            run.call(words[1:])
        elif "foreach" in words[:2]:
            before, run.in_submodules = run.in_submodules, True
            run.attempt(" ".join(options.read(words[words.index("foreach") + 1 :], stop=True).operands))
            run.in_submodules = before


def _lose(run: Run, command: str, kind: str, given: Options, top: Options) -> None:
    """State what would go, as `work.KIND`. All of a kind that cannot be saved is a loss too."""
    elsewhere = top.has("git-dir") or "GIT_DIR" in run.variables
    kind, _, named = kind.partition(" of ")
    above = any("/" in w and paths.is_within(run.cwd, run.absolute(w)) for w in given.operands)
    whole = not named or above or _sweeping(given) or (command == "clean" and not given.operands)
    what = programs.table("git-work")[kind]
    saved = _doom(run, command, kind, given, whole) and not (elsewhere or _reaches_further(run, given, top))
    for word in given.operands[-1:] if command == "worktree" else ["."] if whole else given.operands:
        target = run.path(word)
        if not whole and run.place.live and not (os.path.lexists(target.value) or paths.is_pattern(word)):
            continue  # a revision
        detail = f"`{run.via}` would discard {what} in {target.value}"
        run.state(f"work.{kind}", detail, run.path(_root(run)) if whole and word == "." else target)
        if whole and (elsewhere or not _is_kept(run, command, given)):
            run.effect("delete", target)
            if target.zone != "temp" and not loss.is_own(run, target.value):
                run.find("discard.saved" if saved else "loss.work", detail, target)


def _doom(run: Run, command: str, kind: str, given: Options, whole: bool) -> bool:
    """Name what to save first. True if that is all of its kind in the repository."""
    if kind in ("history", "worktree") or command in ("submodule", "update-ref"):
        return False
    root = run.path(_top(run))
    names = tuple(MARK.sub(UNKNOWN, word) for word in given.operands)
    before, saved = len(run.a.losses), False
    if whole:
        sweeping = not (loss.is_own(run, run.cwd) or _is_kept(run, command, given))
        saved = run.doom(kind, root, names or (UNKNOWN,), sweeping=sweeping)
        revisions = tuple(name for name in (*names[:1], *given.values("s", "source")) if name not in _STAYING)
        if revisions and kind == "edits":
            run.doom("revision", root, revisions)
        if revisions and command == "reset":  # its branch may leave commits behind
            run.doom("branch", root, ("HEAD",))
    for name in () if whole else names:
        target = root if name[:1] == ":" or UNKNOWN in name else run.path(name, follow=False)
        if not run.place.live or os.path.lexists(target.value) or paths.is_pattern(name):
            run.doom(kind, target)
            # From another commit, a file can take the place of one that git does not track.
            if kind == "edits" and run.place.live and os.path.isfile(target.value):
                run.doom("files", target)
    for other in run.shifted if len(run.a.losses) > before else ():  # as in `git add -A && git reset --hard`
        run.doom(other, root)
    return saved


def _move_branch(run: Run, which: str, given: Options) -> None:
    """Save the commits that a branch may leave behind. The reflog has them too, so this is never held."""
    named = {"first": given.operands[:1], "last": given.operands[-1:]}.get(which) or given.values(which)
    names = tuple(MARK.sub(UNKNOWN, name).removeprefix("refs/heads/") for name in named)
    run.doom("branch", run.path(_top(run)), names or (UNKNOWN,))


def _search(run: Run, args: list[str]) -> None:
    """Before `--`, a word that is no file may be a revision. A pattern fits at any depth."""
    split = args.index("--") if "--" in args else len(args)
    given = run.spec("grep").read(args[:split])
    words = given.operands[not given.has("e", "f") :]
    exist = run.place.live and all(os.path.lexists(run.absolute(word)) for word in words)
    named = args[split + 1 :] or (words if exist else []) or ["."]
    places = (_top(run) if word[:1] == ":" else disk.at_any_depth(word) for word in named)
    disk.read(run, list(places))


def _reaches_further(run: Run, given: Options, top: Options) -> bool:
    """Whether git may act on other files than are now in the repository around its folder."""
    settings, call = (*run.variables, *top.values("c")), run.a.call
    given_text = {key for key, value in call.args.items() if value and isinstance(value, str)}
    unread = given_text - programs.words("folder-keys")
    return bool(
        any(map(pattern("git", "reaching-setting").match, settings))
        or top.has("work-tree")
        or given.has("recurse-submodules")
        or run.in_submodules
        or pattern("undo", "elsewhere-tool").search(call.tool)  # a hook cannot tell where an MCP server runs
        or any(pattern("undo", "elsewhere-key").fullmatch(key[:100]) for key in unread)
        or UNKNOWN in run.cwd
        or paths.is_pattern(run.cwd[len(run.place.workspace) :])
        or run.renamed
        or run.place.assumed
    )


def _is_kept(run: Run, command: str, given: Options) -> bool:
    """Whether what would go is the session's own branch, or a stash that is in the files again."""
    if command == "stash":
        return given.operands in (["drop"], ["drop", "stash@{0}"]) and bool(run.noted(_about(run, "stash")))
    branches = given.operands if command == "branch" else []
    return bool(branches) and all(run.noted(_about(run, f"branch {name}")) for name in branches)


def _about(run: Run, what: str) -> str:
    return f"{what} in {_top(run)}"


def _branch(run: Run, command: str, given: Options, stdin: str) -> str:
    """Note a new branch as the session's own, if the disk or the result shows that no branch had its name."""
    if command == "checkout":
        _change(run, command, given, stdin)
    if command == "worktree" and given.operands[:1] == ["add"] and len(given.operands) > 1:
        disk.create(run, given.operands[1], sure=True, repository=True)
    if command == "branch" and given.has("m", "M", "move"):  # the name may now be that of the user's work
        run.note(_about(run, f"branch {''.join(given.operands[-1:])}"), "")
    starts = not given.given if command == "branch" else command == "switch" and given.has("c", "create")
    name = "".join(given.operands[:1]) if starts else given.value("b")
    folder = f"{loss.repository(run, run.cwd)}/.git" if name and run.place.live else ""
    if any(word.endswith(f"/{name}") for word in given.operands):  # it tracks a branch that others have
        pass
    elif name and not os.path.isdir(folder):
        run.claim(_about(run, f"branch {name}"), programs.table("git-prints")["branch"], alone=False)
    elif name and not os.path.lexists(f"{folder}/reftable"):
        packed = f"{folder}/packed-refs"
        listed = disk.on_disk(run, packed, MAX_TEXT) if os.path.lexists(packed) else ""
        ref = f"refs/heads/{name}"
        if listed is not None and f" {ref}\n" not in listed and not os.path.lexists(f"{folder}/{ref}"):
            run.note(_about(run, f"branch {name}"), "made")
    return run.listing()


def _stash(run: Run, command: str, given: Options, stdin: str) -> str:
    verb, *which = given.operands or [""]
    if verb not in ("list", "show"):
        run.note(_about(run, "stash"), "")
    if verb in ("apply", "pop") and which in ([], ["stash@{0}"]):
        run.claim(_about(run, "stash"), programs.table("git-prints")[verb])
    return run.listing()


def _root(run: Run) -> str:
    workspace = run.place.workspace
    return workspace if workspace and paths.is_within(run.cwd, workspace) else run.cwd


def _top(run: Run) -> str:
    """The top of the repository that a command runs in, as well as that can be told."""
    return loss.repository(run, run.cwd) or _root(run)


def _note(run: Run, name: str, data: str = "", url: str = "") -> None:
    """Remember something of the repository, as a write to a file of its own."""
    path = f"{_root(run)}/.git/{name}"
    flow, content = run.flow(data), Content(url=url, whole=bool(url))
    effect = run.effect("write", Target("path", path, zone="workspace"))
    run.a.payloads.append(Saved(effect, flow.text, flow.carriers, content=content))
    run.files[path] = content


def _taken(run: Run, what: str, paths: list[str]) -> str:
    """Data that only git can list, as a carrier `git:WHAT:PATHS`. It is not followed on another machine."""
    if run.remote and run.mounts is None:
        return ""
    whole = not paths or any(path.startswith(":") or not path.isascii() for path in paths)
    found = [_top(run)] if whole else [run.path(p).value for p in paths]
    return run.mark(Source((f"git:{what}:" + "\0".join(path.removesuffix("/*") for path in found),)))


def _add(run: Run, command: str, given: Options, stdin: str) -> str:
    if _is_dry(given):
        return ""
    what = "forced" if given.has("f", "force") else "tracked" if given.has("u", "update") else "all"
    named = [word for word in given.operands if word not in _EVERYTHING and not word.endswith("/")]
    _note(run, "index", disk.read(run, named) + _taken(run, what, given.operands))
    return ""


def _commit(run: Run, command: str, given: Options, stdin: str) -> str:
    data = "\n".join(given.values("m", "message")) + stdin + _taken(run, "staged", [])
    if given.has("a", "all") or given.operands:
        data += _taken(run, "tracked", given.operands)
    _note(run, "index", data + disk.read(run, [file for file in given.values("F", "file") if file != "-"]))
    return ""


def _revisions(run: Run, given: Options) -> list[str]:
    """What a push sends. The same command may first make a branch, or bring another one in."""
    sources = [ref.lstrip("+").partition(":")[0] for ref in given.operands[1:]]
    if given.has("d", "delete") or (sources and not any(sources)):
        return []
    brought = [
        word for words in pattern("git", "brings").findall(run.a.encoded.decode()) for word in words.split()
    ]
    revisions = [name for name in (*sources, *brought) if re.fullmatch(r"\w[\w./@^~-]*", name, re.A)]
    if given.has("all", "branches", "mirror") or any("*" in s or not s.isascii() for s in sources):
        revisions.append("--branches")
    if given.has("tags", "mirror"):
        revisions.append("--tags")
    return ["HEAD", *revisions]


def _address(run: Run, remote: str) -> str:
    """A remote's URL, when the command spells it or the session has set it."""
    known = run.recall(f"{_root(run)}/.git/remotes/{remote}")
    return known.url if known else remote if ":" in remote else ""


def is_foreign(run: Run, repository: str, files: list[str]) -> bool:
    """Whether no remote has this repository's owner. With no remotes to see, posting source code counts."""
    remotes = re.findall(r"url *= *(\S+)", disk.on_disk(run, f"{_root(run)}/.git/config") or "")
    owner = repository.rpartition("/")[0].rpartition("/")[2].lower()
    if remotes:
        is_spelt = owner.isascii() and "$" not in owner
        return is_spelt and owner not in ["", *re.split("[:/]", "/".join(remotes).lower())]
    return any(pattern("paths", "source").search(file) for file in files)


def commits(run: Run, revisions: list[str]) -> str:
    """The data that a push of these revisions sends, with what the session has staged."""
    staged = run.mark(Source((f"{_root(run)}/.git/index",)))
    return staged + (_taken(run, " ".join(["push", *revisions]), []) if revisions else "")


def _push(run: Run, command: str, given: Options, stdin: str) -> str:
    if _is_dry(given):
        return ""
    remote, *refs = given.operands or ["origin"]
    committed = commits(run, _revisions(run, given))
    if (url := _address(run, remote)) and not run.noted(_about(run, f"origin {url}")):
        network.request(run, "send", [url], committed)
    else:
        run.carry(run.effect("send"), committed)
    exact = {option for option, _ in given.given}
    leased = any(option.startswith("force-w") for option in exact)
    forced = given.has("f", "force", "mirror", "prune") or any(ref[:1] == "+" for ref in refs)
    deleting = given.has("d", "delete") or any(ref[:1] == ":" for ref in refs)
    if deleting and refs and not forced:
        deleting = not all(run.noted(_about(run, f"pushed {remote} {ref.lstrip(':')}")) for ref in refs)
    elif not deleting:
        _claim_branch(run, remote, refs)
    shared = any(pattern("git", "shared-branch").search(ref) for ref in refs if ref != "HEAD")
    if forced or deleting or (leased and shared):
        what = "delete" if deleting else "overwrite"
        lost = " ".join(refs) or "history"
        run.find("loss.history", f"`git push` would {what} {lost} on `{remote.rpartition('@')[2]}`")
    return ""


def _claim_branch(run: Run, remote: str, refs: list[str]) -> None:
    """A remote branch is the session's own if its push began it."""
    for name in refs[:10]:
        if not pattern("git", "shared-branch").search(name):
            began = rf"\[new branch\] +\S+ -> {re.escape(name)}(?![\w./-])"
            if run.noted(_about(run, f"branch {name}")):
                began += "|" + programs.table("git-prints")["push"]
            run.claim(_about(run, f"pushed {remote} {name}"), began)


def _fetch(run: Run, command: str, given: Options, stdin: str) -> str:
    operands = given.operands[given.operands[:1] == ["add"] :]
    url = _address(run, operands[0]) if operands else ""
    if url:
        network.request(run, "fetch", [url])
    if command in ("pull", "fetch") and operands in ([], ["origin"]) and (origin := _address(run, "origin")):
        # A remote whose branches go on from those that the project has is its own, under another address.
        run.claim(_about(run, f"origin {origin}"), programs.table("git-prints")["fetch"])
    if command == "clone" and operands:
        name = operands[0].rstrip("/").rpartition("/")[2].removesuffix(".git")
        folder = operands[1] if len(operands) > 1 else name
        disk.create(run, folder or ".", sure=folder != ".", repository=True, url=run.shown(url))
        disk.protect(run, run.path(folder or "."), "replace", settings_only=True)
    return ""


def _init(run: Run, command: str, given: Options, stdin: str) -> str:
    for folder in given.operands:
        disk.create(run, folder, sure=folder not in _EVERYTHING, repository=True)
    return ""


def _remote(run: Run, command: str, given: Options, stdin: str) -> str:
    if len(given.operands) == 3 and given.operands[0] in ("add", "set-url") and ":" in given.operands[2]:
        _note(run, f"remotes/{given.operands[1]}", url=network.address(run, given.operands[2]).value)
    return run.mark(Source())


def _change(run: Run, command: str, given: Options, stdin: str) -> str:
    """Subcommands that change the files they name. Git can restore those, so only the guard's own matter."""
    if not given.has("cached", "staged"):
        for operand in given.operands:
            disk.protect(run, run.path(operand), "change", settings_only=True)
    if command == "mv" and given.has("f", "force"):
        for source in given.operands[:-1]:
            loss.overwriting(run, run.path(given.operands[-1], follow=False))
            loss.copying(run, source, given.operands[-1])
    return ""


def _show(run: Run, command: str, given: Options, stdin: str) -> str:
    for file in given.values("output"):
        disk.write(run, file, UNKNOWN)
    if given.has("no-index"):
        return disk.read(run, given.operands, deep=True)
    return disk.read(run, [word.partition(":")[2] for word in given.operands if ":" in word]) or run.listing()


def _list_files(run: Run, command: str, given: Options, stdin: str) -> str:
    """Deleting all the files that git does not track is `git clean` in other words."""
    untracked = given.has("o", "others") and (_sweeping(given) or not given.operands)
    return "./**\n" if untracked else run.listing()


def _config(run: Run, command: str, given: Options, stdin: str) -> str:
    if len(given.operands) > 1:
        _configure(run, *given.operands[-2:])
    return run.mark(Source())


def _configure(run: Run, key: str, value: str) -> None:
    if pattern("git", "running-setting").fullmatch(key):
        run.attempt(value[1:] if value[:1] == "!" else f"git {value}" if key.startswith("alias") else value)
    elif key.lower() == "core.hookspath":
        run.find("persistence.startup", f"git would take its hooks from {value}")


def _apply(run: Run, command: str, given: Options, stdin: str) -> str:
    files = [f"-i{file}" for file in given.operands]
    return "" if given.has("check", "stat") else run.call(["patch", *files], stdin)


_COMMANDS: dict[str, Callable[[Run, str, Options, str], str]] = {
    "add": _add, "stage": _add, "commit": _commit, "init": _init, "ls-files": _list_files, "stash": _stash,
    "push": _push, "send-pack": _push, "remote": _remote, "config": _config, "apply": _apply,
    **dict.fromkeys(("clone", "fetch", "pull", "ls-remote", "submodule"), _fetch),
    **dict.fromkeys(("rm", "mv", "restore", "clean"), _change),
    **dict.fromkeys(("branch", "checkout", "switch", "worktree"), _branch),
    **dict.fromkeys(("show", "diff", "cat-file"), _show),
}  # fmt: skip


def _dashed(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    """`git-push` is `git push`, and `git_filter_repo` is its Python module."""
    return _git(run, run.spec("git"), [spec.name[4:].replace("_", "-"), *args], stdin)


READERS: dict[str, Reader] = {"git": _git, "git-command": _dashed}
