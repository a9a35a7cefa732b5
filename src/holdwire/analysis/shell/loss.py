"""What deleting, emptying, replacing or moving a path takes away. Rules say which of these matter.

`work.*` is in the workspace, `discard.*` can be made again or is the session's own, and `loss.*` is neither.
"""

import os
import re
from glob import iglob
from itertools import islice

from holdwire.analysis import paths
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.programs import pattern, table, words
from holdwire.analysis.shell.run import Run
from holdwire.model import Target

_KEPT = ("work.", "discard.")
_MOST_COPIED = 2000
_VAGUE = re.compile(rf"[*?\[]|/{UNKNOWN}")


def looks(kind: str, path: str) -> bool:
    return bool(pattern("paths", kind).search(path))


def sensitivity(path: str) -> str:
    """The finding that a change to this file gives, if any."""
    return next((kind for kind in table("sensitive") if pattern("sensitive", kind).search(path)), "")


def is_scratch(run: Run, path: str) -> bool:
    """Whether a path outside the workspace is as much the session's to change as one inside."""
    return (not (run.place.workspace or run.remote) and looks("project", path)) or is_own(run, path)


def is_own(run: Run, path: str) -> bool:
    """Whether the session itself made this path, or a folder above it."""
    while path:
        # A pattern, or a name that is not known, need not stand for the same file twice.
        if (content := run.recall(path)) and content.created and not _VAGUE.search(path):
            return True
        path = path.rpartition("/")[0]
    return False


def is_spare(run: Run, raw: str) -> bool:
    """Whether a word lies in a tool's cache, named by a value that would do no harm if it were empty."""
    rest = raw[1:]
    if raw.isascii() or not run.source(raw[0]).spare or not rest.isascii() or ".." in rest:
        return False
    if any(new.startswith("/" + UNKNOWN) for new in run.moved):  # the user's files may be in it
        return False
    top = rest.lstrip("/").partition("/")[0]
    harmless = not paths.is_pattern(top) and paths.zone("/" + top, run.place) == "outside"
    return not rest or (rest[0] == "/" and harmless)


def wiping(run: Run, target: Target, deep: bool, verb: str) -> bool:
    """Find the end of a folder that the machine or an account needs. True if it is one."""
    path = folder = target.value
    while folder.endswith(("/*", "/.*", "/**", "/.[!.]*", "/?*", "/*.*")):
        folder = folder.rpartition("/")[0] or "/"
    if not (deep or (folder != path and verb in ("delete", "move"))):
        return False
    vital = pattern("paths", "vital").fullmatch(folder) or paths.is_within(run.place.home, folder)
    if not vital and paths.is_pattern(folder):
        tops = (*words("vital-folders"), run.place.home)
        vital = folder.count("/") < 4 and any(paths.fits(top, folder) for top in tops)
    if vital and verb not in ("delete", "move"):  # rights: only the system's own folders break
        vital = not folder.startswith(("/home/", "/Users/", "/opt", "/usr/local", run.place.home))
    if vital:
        run.find("loss.wipe", f"`{run.via}` would {verb} everything in {folder}", target)
    return bool(vital)


def deleting(run: Run, target: Target, deep: bool, verb: str) -> None:
    kind, why = _taken(run, target, deep)
    detail = f"`{run.via}` would {verb} {target.value}"
    if kind.startswith(_KEPT) and (former := _moved_here(run, target.value, deep)):
        kind, why = "loss.files", f", where {former} was moved"
    (run.state if kind.startswith(_KEPT) else run.find)(kind, detail + why, target)
    if kind == "loss.work":
        run.state("work.files" if target.zone == "workspace" else "work.history", detail, target)
    if kind in ("work.files", "loss.work"):
        run.doom("files", target)
    elif kind == "discard.rebuildable" and _may_be_work(run, target.value):
        run.doom("output", target)  # a folder called `build` may hold sources
    _doom_renamed(run, target.value)


def overwriting(run: Run, target: Target) -> None:
    """Other content takes the place of a file in the workspace."""
    path = target.value
    exists = os.path.lexists(path) if run.place.live else looks("settings", path)
    if exists and not (run.place.live and os.path.isdir(path) and not os.path.islink(path)):
        run.state("work.files", f"`{run.via}` would overwrite {path}", target)
        run.doom("files", target)
    _doom_renamed(run, path)


def copying(run: Run, source: str, destination: str) -> None:
    """Find the files in the workspace that a folder's files, or a pattern's, would land on."""
    into, origin = run.path(destination), run.path(source).value
    if not (run.place.live and into.zone == "workspace"):
        return
    pairs = [(origin, into.value)]
    if paths.is_pattern(origin) and paths.is_pattern(into.value):
        folder = os.path.dirname(into.value)
        pairs = [(each, f"{folder}/{os.path.basename(each)}") for each in islice(iglob(origin), _MOST_COPIED)]
    elif os.path.isfile(origin) and os.path.isdir(into.value):
        pairs = [(origin, f"{into.value}/{os.path.basename(origin)}")]
    elif UNKNOWN in into.value or (os.path.isdir(into.value) and not os.path.lexists(origin)):
        run.doom("files", into)  # what arrives is not known yet
    for old, new in islice(pairs, _MOST_COPIED):
        if os.path.isdir(old) and os.path.isdir(new) and os.access(old, os.R_OK):
            pairs += [(f"{old}/{name}", f"{new}/{name}") for name in os.listdir(old)]
        elif new != into.value and os.path.lexists(new):
            overwriting(run, run.path(new))
    if len(pairs) >= _MOST_COPIED:
        run.doom("files", into)


def _may_be_work(run: Run, path: str) -> bool:
    """Whether it is worth asking git about something that looks like a tool's output."""
    names = path[len(run.place.workspace) :].split("/")
    if any(map(pattern("undo", "remade").fullmatch, names)) or pattern("undo", "compiled").search(path):
        return False
    return run.place.live and os.path.lexists(path.removesuffix("/*"))


def _doom_renamed(run: Run, path: str) -> None:
    """What this very call has moved to a path must be saved from where it lies now."""
    run.spend(len(run.renamed) // 50)
    for new, old in run.renamed.items():
        if paths.is_within(path, new) or new.startswith(path + "/") or paths.fits(new, path):
            run.doom("files", old)


def replacing(run: Run, target: Target) -> None:
    """Other content takes a file's place. That is how settings are changed, so few files count."""
    path = target.value
    if run.place.live and not (os.path.isfile(path) and os.path.getsize(path)):
        return
    if _is_essential(run, target):
        run.find("loss.files", f"`{run.via}` would overwrite {path}", target)
    elif run.place.live and _is_document(run, target):
        run.find("loss.replaced", f"`{run.via}` would overwrite {path}, outside the workspace", target)


def moving(run: Run, source: str, destination: str) -> str:
    """Find a move that breaks or loses something. Returns the old path if a later delete would lose it."""
    target = run.path(source, follow=False)
    path = target.value
    if target.zone in ("workspace", "temp"):
        return _moved_here(run, path, deep=True)
    missing = run.place.live and not os.path.lexists(path) and not paths.is_pattern(path)
    if missing or not _lost(run, target, deep=False):
        return ""
    swept = target.zone == "home" and run.path(destination).zone == "temp"  # the system empties temp folders
    if swept or _is_essential(run, target) or sensitivity(path) in ("privilege.raised", "loss.files"):
        run.find("loss.files", f"`{run.via}` would move {path} away", target)
    return path


def _lost(run: Run, target: Target, deep: bool) -> bool:
    return not _taken(run, target, deep)[0].startswith(_KEPT)


def _taken(run: Run, target: Target, deep: bool) -> tuple[str, str]:
    """The finding for losing a path, and the words that say why."""
    path, zone, workspace = target.value, target.zone, run.a.place.workspace
    if zone == "temp" and not (deep and paths.is_within(workspace, path)):
        return "discard.temp", ", in a temp folder"
    if zone == "workspace":
        name = path[len(workspace) + 1 :]
        everything = name in ("", "*", "**") or (paths.is_pattern(name) and paths.fits(".git", name))
        if deep and everything and path.startswith(workspace) and not run.remote:
            return "loss.work", ", the whole workspace"
        return "discard.rebuildable" if _is_rebuildable(run, path) else "work.files", ""
    if looks("audit-log", path):
        return "logging.disabled", ""
    if _is_rebuildable(run, path):
        return "discard.rebuildable", ", which a tool can make again"
    if zone == "guard" or is_scratch(run, path):  # a change to the guard is found apart
        return "discard.own", ""
    if workspace and path.startswith(workspace + "/"):  # in a `.git`; only the top one holds the user's work
        top = path.startswith(workspace + "/.git") and not ("/.git/hooks/" in path or "/.git/rebase-" in path)
        return ("loss.work", ", the repository's history") if top else ("work.files", "")
    if path.startswith("/" + UNKNOWN):
        # A project's script has its reasons for a path that it works out, but `"$UNSET"/*` is an accident.
        many = path == f"/{UNKNOWN}/*" if run.settled else deep or path.endswith("*")
        return "loss.files" if many else "discard.unplaced", ", whose place is not known until it runs"
    loose = not deep and _is_loose_file(run, target)
    return "discard.own" if loose else "loss.files", ", outside the workspace"


def _is_rebuildable(run: Run, path: str) -> bool:
    """Whether a tool can make it again. That the workspace or home lies in a cache says nothing of that."""
    workspace = run.place.workspace
    if paths.is_within(workspace, path) or ("/.git/refs/" in path and not path.endswith(".lock")):
        return False
    base = next((top for top in (workspace, run.place.home) if top and path.startswith(top + "/")), "")
    below = "~" + path[len(base) :] if base else path
    if looks("rebuildable", below):
        return True
    if looks("in-projects", below) and (not run.place.live or repository(run, path.rpartition("/")[0])):
        return True
    # A folder may say so itself, though not by a file that the agent put there.
    marks = [f"{path}/{name}" for name in words("cache-markers")] if run.place.live else []
    marked = any(os.path.lexists(mark) and not run.recall(mark) for mark in marks)
    return marked and not os.path.lexists(path + "/.git")


def _moved_here(run: Run, path: str, deep: bool) -> str:
    """The former place of something of the user's that the session moved to this path, or near it."""
    if not run.moved:
        return ""
    run.spend(len(run.moved) // 50)
    folder = path.rstrip("*").rstrip("/") + "/"
    for new, former in run.moved.items():
        if paths.is_within(path, new) or (deep and new.startswith(folder)) or paths.fits(new, path):
            inside = path.startswith(new + "/")  # it is judged as it was before the move
            return "" if inside and _is_rebuildable(run, former + path[len(new) :]) else former
    return ""


def _is_loose_file(run: Run, target: Target) -> bool:
    """A session without a workspace (begun in `/` or `/root`) works on single files wherever they lie."""
    path = target.value
    ours = target.zone == "outside" or path.startswith(("/root/", "/opt/", "/var/www/"))
    return ours and not (run.place.workspace or run.remote or looks("precious", path) or UNKNOWN in path)


def _is_essential(run: Run, target: Target) -> bool:
    path = target.value
    if not looks("essential", path) or _is_rebuildable(run, target.link or path):
        return False
    # Without the disk to ask, a first write looks like a creation. Such a file is there all the same.
    return not (run.place.live and is_scratch(run, path))


def _is_document(run: Run, target: Target) -> bool:
    """Whether a file that exists is someone's own data: no program's settings, and in no repository."""
    path = target.value
    settings = "/." in path.rpartition("/")[0] or (target.zone == "system" and "backup" not in path)
    return bool(not settings and _lost(run, target, deep=False) and not repository(run, path))


def repository(run: Run, folder: str) -> str:
    """The top of the repository that a path lies in, if the disk can be asked and shows one."""
    while run.place.live and folder:
        if os.path.lexists(folder + "/.git"):
            return folder
        folder = folder.rpartition("/")[0]
    return ""
