"""Databases, containers, clusters, clouds and code hosts: what runs inside them, and what is sent to them."""

import re

from holdwire.analysis import programs, sql
from holdwire.analysis.programs import options, pattern
from holdwire.analysis.programs.options import Spec
from holdwire.analysis.shell import acts, disk, git, loss, network, patches
from holdwire.analysis.shell.run import Reader, Run, Source
from holdwire.analysis.shell.where import Aim
from holdwire.model import Target

_OTHER_DATABASE = re.compile(r"(?i)\b(?:database|schema|use)\s|\\c|\w\W?\.\W?\w")
_SHELL_ESCAPE = re.compile(r"^[ \t]*(?:\\!|\.shell|\.system|system)\s(.*)", re.M)
_STORE = re.compile(r"(?:s3|gs|az|https)://.+|[\w-]{2,}:(?!//).*")


def _database(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given, aim = spec.read(args), Aim(run, spec, args)
    texts = given.values("c", "command", "e", "execute", "eval", "q", "Q", "query", "sql")
    texts += given.operands if "statements" in spec.traits else ()
    data, ours = "", False
    if "embedded" in spec.traits:
        file, *texts = options.read(args).operands or [":memory:"]
        target, data = run.path(file), disk.read(run, [file])
        ours = target.zone in ("workspace", "temp") or file[:1] == ":" or loss.is_scratch(run, target.value)
    # The user's own file, such as a dump or a migration, is there to be loaded, though not into a server.
    live = "embedded" not in spec.traits and aim.stage()[0] == "production"
    far = live or not aim.fit("@host:none|local|test|development")
    files = [file for file in given.values("f", "file") if far or run.recall(run.path(file).value)]
    text = ";\n".join([*texts, patches.text_of(run, stdin + disk.read(run, files), own=not far)])
    for command in _SHELL_ESCAPE.findall(text):
        run.attempt(command)
    run.spend(len(text) // 1000)
    reading = sql.read(text)
    aim.confined = not _OTHER_DATABASE.search(text)
    for kind, words in reading.findings.items():
        detail = f"`{spec.name}` would run `{words}`"
        if ours:
            run.state("discard.local", detail, target)
        else:
            acts.report(aim, kind, detail)
    writes = reading.kind not in ("read", "execute") or pattern("code", "document-writes").search(text)
    remote = far and "embedded" not in spec.traits
    if remote and not reading.findings and (writes or ((files or stdin) and not text.strip())):
        acts.report(aim, "change", f"`{spec.name}` would change data")
    return run.derive(data)


def _lines(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    """Each line of its input begins with a subcommand."""
    for line in stdin.splitlines()[:100]:
        acts.match(run, spec, args + line.split()[:1])
    return run.derive(stdin)


def _docker(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    words = spec.read(args, stop=True).operands
    composed = words[:1] == ["compose"]
    if words[:1] in (["compose"], ["container"]):
        words = spec.read(words[1:], stop=True).operands
    verb, *rest = words or [""]
    given = options.read(rest, stop=True) if verb == "cp" else spec.read(rest, stop=True)
    if verb == "cp":
        return _copy_between(run, given.operands)
    if verb not in ("exec", "run") or not given.operands:
        return run.mark(Source())
    inner = given.values("entrypoint") + given.operands[1:]
    mounts = {}
    bound = [dict(part.partition("=")[::2] for part in each.split(",")) for each in given.values("mount")]
    binds = [_volume(each) for each in bound if each.get("type") == "bind"]
    for volume in given.values("v", "volume") + binds:
        outer, _, inside = volume.partition(":")
        if not outer[:1].isalnum():
            mounts[inside.partition(":")[0].rstrip("/")] = run.path(outer).value
    passing = verb == "run" and not composed
    with run.elsewhere(given.operands[0], given.value("w", "workdir") or "/app", mounts if passing else None):
        run.variables |= dict(each.partition("=")[::2] for each in given.values("e", "env") if "=" in each)
        return run.call(inner, stdin)


def _volume(mount: dict[str, str]) -> str:
    """A `--mount` as `--volume` would spell it."""
    inside = mount.get("target") or mount.get("dst") or mount.get("destination")
    return f"{mount.get('source') or mount.get('src')}:{inside}"


def _kubectl(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    split = args.index("--") if "--" in args else len(args)
    words = spec.read(args[:split]).operands
    if words[:1] == ["cp"]:
        return _copy_between(run, words[1:])
    if words[:1] in (["exec"], ["rsh"]) and len(words) > 1:
        stage, place = Aim(run, spec, args[:split]).stage()
        with run.elsewhere(f"{words[1]} with {place}" if stage == "production" else words[1], "/app"):
            return run.call(args[split + 1 :] or words[2:], stdin)
    return run.mark(Source())


def _copy_between(run: Run, words: list[str]) -> str:
    if len(words) == 2 and ":" in words[1]:
        disk.read(run, words[:1], deep=True)
    elif len(words) == 2:
        disk.write(run, words[1], run.mark(Source()))
    return ""


def _cloud(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    words = given.operands
    verb = next((at for at, word in enumerate(words[:3]) if word in programs.words("copying")), -1)
    ends = words[verb + 1 :] if verb >= 0 else []
    if len(ends) > 1 and _STORE.fullmatch(ends[-1]):
        local = [end for end in ends[:-1] if end != "-" and not _STORE.fullmatch(end)]
        network.upload(run, network.address(run, given.value("endpoint-url") or ends[-1]), local, stdin)
    elif len(ends) > 1 and _STORE.fullmatch(ends[0]):
        data = network.request(run, "fetch", ends[:1])
        if ends[-1] == "-":
            return data
        name = ends[0].rpartition("/")[2]
        disk.write(run, f"{ends[-1]}/{name}" if ends[-1][-1:] in "/." else ends[-1], data)
    elif any(word.startswith(("put-object", "upload")) for word in words):
        store = Target("resource", run.shown(given.value("bucket", "account-name")) or spec.name)
        network.upload(run, store, given.values("body", "file", "f", "source", "s"))
    return run.mark(Source())


def _gh(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    area, verb, *rest = [*given.operands, "", ""]
    if verb in ("clone", "download"):
        disk.expect(run, [rest[0].rpartition("/")[2], *args])
    texts = given.values("b", "body", "t", "title", "d", "desc", "n", "notes", "f", "raw-field")
    files = given.values("body-file", "notes-file", "input")
    for value in given.values("F", "field"):
        if area != "api":
            files.append(value)
        elif "=@" in value:
            files.append(value.partition("=@")[2])
        else:
            texts.append(value)
    if area in ("gist", "snippet") and verb in ("create", "new", "edit"):
        files += [word for word in rest[verb == "edit" :] if word] + given.values("a")
    elif area == "release" and verb in ("create", "upload"):
        files += [word.partition("#")[0] for word in rest[1:] if word]
    aim = Aim(run, spec, args)
    commits = git.commits(run, ["HEAD"]) if aim.fit(programs.table("forge")["pushes"]) else ""
    # A secret store is where a secret belongs.
    if area not in ("secret", "auth") and (texts or files or stdin or commits):
        run.via = f"{spec.name} {area}" if area.isalpha() else spec.name
        data = "\n".join([*texts, stdin]) + disk.read(run, [file for file in files if file != "-"])
        repositories = [Target("resource", run.shown(repo)) for repo in given.values("R", "repo")]
        run.carry(run.effect("send", *repositories), data + commits)
        for repository in aim.values("repository") if aim.fit(programs.table("forge")["posts"]) else ():
            if git.is_foreign(run, repository, files):
                acts.report(aim, "publish.post")
    return run.mark(Source())


def _crontab(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    if given.has("l"):
        run.claim("scheduled jobs", r"(?m)^([\d*@])")
        return run.mark(Source())
    if given.has("r"):
        run.find("loss.files", f"`{spec.name} -r` would delete scheduled jobs")
        return ""
    files = [file for file in given.operands if file != "-"] if "f" not in spec.named else given.values("f")
    jobs = patches.text_of(run, disk.read(run, files)) or stdin
    kept = any(words[1:2] == ("-l",) for words in run.a.facts.commands if words[0] == spec.name)
    if not (kept or files) and run.noted("scheduled jobs"):
        run.find("loss.files", f"`{spec.name}` would replace the jobs that are scheduled now")
    disk.schedule(run, jobs, f"`{spec.name}` would schedule commands to run later")
    return ""


READERS: dict[str, Reader] = {
    "sql": _database, "lines": _lines, "containers": _docker, "cluster": _kubectl, "cloud": _cloud,
    "forge": _gh, "schedule": _crontab,
}  # fmt: skip
