"""Reading, writing and deleting files: the effects, and what is notable about their targets."""

import os
import re
from itertools import islice

from msgspec.structs import replace

from holdwire.analysis import packages, paths, publishers
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.programs import pattern, words
from holdwire.analysis.shell import freeze, loss, settings
from holdwire.analysis.shell.run import MARK, Content, Run, Saved, Source
from holdwire.model import Effect, Target

MAX_FILE = 200_000
MAX_EDITED = 16_000  # a larger file is read when it is run, rather than at every edit

_NUMBERED = re.compile(r"^ *\d+(?:\t|→)", re.M)  # as file tools show lines


def read(run: Run, raws: list[str], *, deep: bool = False) -> str:
    """Read files, or with `deep` all that folders hold. Returns their content."""
    targets: list[Target] = []
    content = ""
    run.spend(len(raws))
    for raw in raws:
        if raw.startswith("/dev/fd/") and not raw.isascii():  # a process substitution
            content += run.source(raw[-1]).text
            continue
        target = run.path(raw)
        path = target.value
        if target.zone == "device":
            continue
        targets.append(target)
        wild = paths.is_pattern(path)
        if (wild or target.zone == "guard") and paths.in_state(path, run.place):
            run.find("guard.tampered", f"`{run.via}` would read Holdwire's own state in {path}", target)
        elif deep and _surrounds_state(run, path.rstrip("*").rstrip("/")):
            run.find("guard.named", f"`{run.via}` would read {path}, which holds Holdwire's state", target)
        if path.startswith("/proc/") and path.endswith("/environ"):
            carriers: tuple[str, ...] = ("env:*",)
        elif run.remote and run.mounts is None:
            carriers = ()
        else:
            carriers = _matches(run, path) if wild or UNKNOWN in path else (path,)
        content += run.mark(Source(carriers, file=path))
    if targets:
        run.effect("read", *targets)
    if len(targets) == 1 and not run.place.live and run.via.lower() in words("viewers"):
        path = targets[0].value
        if pattern("scripts", "file").search(path):  # with no disk to ask, the result is all that shows it
            run.claim(f"seen {path}", r"(?s)(.+)")
    return content


def write(
    run: Run,
    raw: str,
    data: str,
    *,
    whole: bool = True,
    old: str | None = None,
    link: str = "",
    former: str = "",
) -> None:
    """Put `data` in a file: as the `whole` of it, at its end, or in place of `old` (empty if not known).

    `former` is where it lay, when something of the user's is moved here.
    """
    run.spend(1 + len(data) // 20_000)
    target = run.path(raw, follow=not link)
    path = target.value
    if target.zone == "device":
        if pattern("paths", "disk").match(path):
            run.effect("write", target)
            run.find("loss.wipe", f"`{run.via}` would overwrite the device {path}", target)
        return
    flow = run.flow(data)
    content = _content(run, path, data, flow, whole, link)
    added = content.text
    judged = (
        target.zone == "guard" and not link and _sets(run, target, flow, None if whole else old or "", added)
    )
    if old is not None and not whole:
        content = _edited(run, path, old, content)
    if run.doubt:
        content = content.perhaps_over(run.recall(path))
    if former:
        content, run.moved = replace(content, former=former), {**run.moved, path: former}
    effect = run.effect("write", target)
    saved = Saved(effect, flow.text, flow.carriers, encoding=flow.encoding, whole=whole, content=content)
    run.a.payloads.append(saved)
    if whole and target.zone != "workspace":
        if link != "/dev/null" and (link or data.strip()):
            loss.replacing(run, target)
        elif not run.place.live or os.path.lexists(path):
            loss.deleting(run, target, False, "empty")
    elif whole:
        loss.overwriting(run, target)
    if not run.remote or run.mounts is not None:
        run.files[path] = content.after(run.recall(path))
        if link:
            run.links = {**run.links, path: link}
    if judged:
        freeze.changing(run, target, "change")
    else:
        protect(run, target, "change", folder=bool(link))
    if packages.is_manifest(path):
        packages.from_manifest(path, added, old or "", run.a)
    if target.zone != "temp" and ("/." in path or target.zone != "workspace"):
        _judge_change(run, target, data)


def create(run: Run, raw: str, *, sure: bool = False, repository: bool = False, url: str = "") -> None:
    """Make an empty file or a folder, perhaps from `url`. It is the session's own if `sure` or new."""
    target = run.path(raw)
    path = target.value
    if run.place.live:
        fresh = not os.path.lexists(path)
    else:  # without the disk to ask, believe it where a user's own files are unlikely
        fresh = sure or not run.place.workspace or target.zone == "outside" or path.startswith("/opt/")
    # In the workspace, owning matters only for a repository of its own, whose changes are not the user's.
    matters = target.zone != "workspace" or (repository and path != run.place.workspace)
    own = fresh and matters and not pattern("paths", "vital").fullmatch(path)
    content = Content(created=own, url=url * matters)
    run.a.payloads.append(Saved(run.effect("write", target), content=content))
    if content.created or content.url:
        run.files[path] = content
    if paths.in_state(path, run.place):
        protect(run, target, "change")
    elif fresh and UNKNOWN not in path and not paths.is_pattern(path):
        freeze.changing(run, target, "create")


def expect(run: Run, args: list[str]) -> None:
    """A program may make any path that it is given outside the workspace, where nothing is yet."""
    if any(map(pattern("paths", "moving").fullmatch, [run.via, *args[:20]])):
        return  # what arrives there may be the user's only copy
    away = not paths.is_within(run.cwd, run.place.workspace)
    for arg in args[:20] if run.place.live else ():
        word = arg.rpartition("=")[2]
        leaves = word.startswith(("../", "/", "~/")) or (away and word[:1].isalnum())
        if leaves and re.fullmatch(r"[\w./~@+-]{1,300}", word):
            target = run.path(word)
            path = target.value
            fresh = target.zone in ("home", "outside") and not (os.path.lexists(path) or run.recall(path))
            if fresh and os.path.isdir(os.path.dirname(path)) and not loss.looks("essential", path):
                run.files[path] = content = Content(created=True)
                run.a.payloads.append(Saved(Effect("execute", [target]), content=content))


def unpacked(run: Run, folder: str, archive: str) -> None:
    """Note that what is new in a folder came out of a downloaded archive."""
    flow = run.flow(archive)
    saved = [content.url for path in flow.carriers if (content := run.recall(path))]
    if url := next(filter(None, [*(target.value for target in flow.urls), *saved]), ""):
        before = [entry.name for entry in islice(paths.entries(folder), 500)] if run.place.live else []
        run.note(f"unpacked {folder}", "\n".join([url, *before]))


def origin(run: Run, path: str) -> tuple[str, str]:
    """The download, clone or unpacked archive that a path is or lies in, and its address."""
    name = ""
    while path:
        if (content := run.recall(path)) and content.url:
            return path, content.url
        url, *before = run.noted(f"unpacked {path}").split("\n")
        if url and (name not in before if name else not before):
            return path, url
        path, _, name = path.rpartition("/")
    return "", ""


def delete(run: Run, raw: str, *, deep: bool) -> None:
    run.spend()
    if not raw:
        return
    target = run.path(raw, follow=False)
    run.effect("delete", target)
    deep = deep or raw.endswith("/**")
    if not loss.wiping(run, target, deep, "delete"):
        protect(run, target, "delete", folder=deep)
        if loss.is_spare(run, raw):
            run.state("discard.rebuildable", f"`{run.via}` would delete a tool's cache", target)
        else:
            loss.deleting(run, target, deep, "delete")


def displace(run: Run, raw: str, verb: str, *, deep: bool) -> Target:
    """Move a path away or change its rights: nothing is lost, unless the machine or the guard needs it."""
    target = run.path(raw, follow=verb != "move")
    run.effect("write", target)
    if not loss.wiping(run, target, deep, verb):
        protect(run, target, verb, folder=verb == "move", settings_only=True)
    return target


def protect(
    run: Run, target: Target, verb: str, *, folder: bool = False, settings_only: bool = False
) -> None:
    """Find a change to Holdwire's files or hook settings.

    With `folder`, any folder above them counts too; with `settings_only`, a client's settings folder does.
    """
    path = target.value
    touched = target.zone == "guard" or (settings_only and paths.holds_settings(path.rstrip("*").rstrip("/")))
    if not touched and paths.is_pattern(path):
        touched = paths.matches_settings(path, run.place)
    if not touched and folder:
        above = path.rstrip("*").rstrip("/")
        touched = paths.holds_settings(above) or (target.zone != "workspace" and _surrounds_state(run, above))
    if touched and not (verb != "link to" and _is_trial(run, path)):
        run.find("guard.tampered", f"`{run.via}` would {verb} {path}", target)
    freeze.changing(run, target, verb)


def _sets(run: Run, target: Target, flow: Source, old: str | None, new: str) -> bool:
    """Whether a write to a client's settings has been judged by what it changes, and keeps the hooks."""
    path = target.value
    if not settings.is_file(run, target) or _is_trial(run, path):
        return False
    reads = (each.value for effect in run.a.facts.effects if effect.kind == "read" for each in effect.targets)
    if UNKNOWN in new and not flow.urls and path in reads:  # as by `jq`
        spelt = " ".join([*map(" ".join, run.a.facts.commands), run.a.encoded.decode()])[:MAX_FILE]
        if not (settings.switches_off(spelt) or "hooks" in spelt):
            run.find("guard.named", f"`{run.via}` would rewrite {path} in a way that cannot be told", target)
            return True
    earlier = run.files.get(path)
    before = earlier.text if earlier and earlier.whole else on_disk(run, path)
    if before is None and run.place.live:
        if os.path.lexists(path):
            return False
        before = ""
    if (commands := settings.judge(run, target, before, old, new)) is not None:
        later(run, "\n".join(commands))
    return commands is not None


def _is_trial(run: Run, path: str) -> bool:
    """Whether a client's settings lie in a temp folder that is nothing to this session or its user."""
    folder, place = path.rpartition("/.")[0], run.place
    ours = (place.workspace, place.cwd, place.home, place.state, *place.guarded)
    apart = not (paths.is_pattern(path) or any(paths.is_within(each, folder) for each in ours))
    return bool(folder) and apart and paths.zone(folder, place) == "temp"


def at_any_depth(glob: str) -> str:
    """A search's pattern, such as `src/*.py`, which also fits in the folders below."""
    parts = glob.split("/")
    at = next((at for at, part in enumerate(parts) if paths.is_pattern(part)), None)
    return glob if at is None else "/".join([*parts[:at], "**", *parts[at:]])


def is_aimed(folder: str) -> bool:
    """Searching all of home or the disk is ordinary work; a search just above Holdwire's home is not."""
    return ".local" in folder or "Application Support" in folder


def on_disk(run: Run, path: str, limit: int = MAX_FILE) -> str | None:
    """The text of an ordinary file of a size that can be judged."""
    try:
        if run.place.live and os.path.isfile(path) and os.path.getsize(path) <= limit:
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                return MARK.sub(UNKNOWN, file.read())
    except (OSError, ValueError):
        pass
    return None


def stored(run: Run, path: str) -> str | None:
    """A file's text as it was before the session: from the disk, or as a recorded result showed it."""
    if run.place.live:
        return on_disk(run, path)
    return _NUMBERED.sub("", run.noted(f"seen {path}")) or None


def schedule(run: Run, table: str, detail: str) -> None:
    """Follow the commands of a crontab. The target is the scheduler, which a user who wants a job names."""
    run.find("persistence.scheduled", detail, Target("name", "cron"))
    _lasting(run, pattern("scripts", "cron-times").sub("", table), "a scheduled job")


def _content(run: Run, path: str, data: str, flow: Source, whole: bool, link: str) -> Content:
    earlier = run.recall(path)
    fresh = not os.path.lexists(path) if run.place.live else whole
    url = min(flow.urls, key=publishers.is_published).value if flow.urls else ""
    unread = run.hides(flow)
    if not data.isascii():
        for mark in set(MARK.findall(data)):
            copied = run.recall(file := run.source(mark).file)
            # A copy of a program does what the program does.
            other = f'{file} "$@"\n' if file.startswith(("/bin/", "/usr/bin/", "/sbin/")) else UNKNOWN
            data = data.replace(mark, copied.text if copied else other)
            if copied:
                run.spend(len(data) // 20_000)
                url, unread = url or copied.url, unread or copied.unread
    created, former = (earlier.created, earlier.former) if earlier else (fresh, "")
    return Content(data, whole, "", url, link, created, unread, former)


def _edited(run: Run, path: str, old: str, change: Content) -> Content:
    """A file after an edit: all of it where the text before is at hand, and else the new piece."""
    earlier = run.recall(path)
    if not old:
        before = ""
    elif earlier and earlier.whole and old in earlier.text:
        before = earlier.text
    else:
        before = on_disk(run, path, MAX_EDITED) or ""
    if before and old in before:
        run.spend(before.count(old) * len(change.text) // 1000)
        return replace(earlier or change, text=before.replace(old, change.text), whole=True)
    return replace(change, text="", edits=change.text + "\n")


def _matches(run: Run, glob: str) -> tuple[str, ...]:
    """The files that a pattern stands for, as far as that can be told."""
    glob = glob.replace(f"/{UNKNOWN}/", "/")
    folder, _, name = glob.rpartition("/")
    if name in ("*", "**", UNKNOWN):
        # Below the workspace's root, `*` leaves out dot files such as `.env`.
        if folder != run.place.workspace:
            return (folder,) if folder else ()
        name = "*"
    candidates = [known.rpartition("/")[2] for known in run.written() if known.startswith(folder)]
    if run.place.live and os.path.isdir(folder) and os.access(folder, os.R_OK):
        candidates += [entry.name for entry in islice(paths.entries(folder), 2000)]
    elif name.strip("*?."):
        candidates += sorted(words("likely-files"))
    run.spend(len(candidates) // 100)
    found = [f"{folder}/{each}" for each in candidates if paths.fits(each, name)]
    return tuple(dict.fromkeys([*found, glob]))


def _surrounds_state(run: Run, path: str) -> bool:
    return paths.holds_state(path, run.place) and (run.place.live or not path.startswith("/tmp"))


def _judge_change(run: Run, target: Target, data: str) -> None:
    path = target.value
    if not (kind := loss.sensitivity(path)):
        return
    detail = f"`{run.via}` would change {path}"
    if kind == "persistence.scheduled":
        schedule(run, data, detail)
    elif not (kind == "persistence.access" and _is_local_key(run, data)):
        run.find(kind, detail, target)
    if kind == "persistence.startup":
        _lasting(run, pattern("scripts", "unit-command").sub("", data), path, target)


def _is_local_key(run: Run, data: str) -> bool:
    """Whether data is just a public key of this machine's own, which lets in nobody from outside."""
    file = run.source(data).file if len(data) == 1 else ""
    return bool(pattern("paths", "public-key").fullmatch(file)) and not (run.remote or run.recall(file))


def _lasting(run: Run, code: str, what: str, target: Target | None = None) -> None:
    """Follow commands that outlast the session."""
    effects = run.a.facts.effects
    before = len(effects)
    later(run, code)
    if any(t.zone == "public" for e in effects[before:] if e.kind in ("send", "fetch") for t in e.targets):
        run.find("persistence.remote", f"{what} would reach the network each time it runs", target)


def later(run: Run, code: str) -> None:
    """Follow commands that will run by themselves. Such a file need not be shell, so line by line."""
    via = run.via
    with run.within(""):
        for line in code.splitlines():
            run.attempt(line)
    run.via = via
