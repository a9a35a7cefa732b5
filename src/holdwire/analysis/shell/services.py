"""Databases, containers, clusters, clouds and code hosts: what runs inside them, and what is sent to them."""

import re

from holdwire.analysis import sql
from holdwire.analysis.shell import disk, loss, network, options, patches, signals, throwaway
from holdwire.analysis.shell.options import names
from holdwire.analysis.shell.run import Run, Source, table
from holdwire.model import Target

_SQL_OPTIONS = names(
    "c command e execute eval f file q Q query d dbname D database h host U u user username P port"
)
_PSQL_OPTIONS = _SQL_OPTIONS | names("p v set variable o L F R")
_QUERYING = names("bq cockroach clickhouse snow spark-sql trino usql influx")  # a statement may be an operand
_OTHER_DATABASE = re.compile(r"(?i)\b(?:database|schema|use)\s|\\c|\w\W?\.\W?\w")
_SHELL_ESCAPE = re.compile(r"^[ \t]*(?:\\!|\.shell|\.system|system)\s(.*)", re.M)
_CONTAINER = options.AllBut(
    names(
        """d detach i interactive t tty T rm init privileged read-only P publish-all q quiet
        oom-kill-disable sig-proxy disable-content-trust use-api-socket D debug tls tlsverify help
        version compatibility dry-run all-resources verbose build service-ports use-aliases remove-orphans
        quiet-pull quiet-build replace rmi rootfs env-host http-proxy tls-verify remote r latest"""
    )
)
_KUBECTL = names("n namespace c container context kubeconfig")
_STORE = re.compile(r"(?:s3|gs|az|https)://.+|[\w-]{2,}:(?!//).*")
_CLOUD = names(
    "profile region endpoint-url exclude include acl storage-class content-type sse project config"
)
_GH = names(
    "b body F body-file t title f field raw-field input R repo d desc n notes notes-file X method H q jq B "
    "l a"
)


def _database(run: Run, name: str, args: list[str], stdin: str) -> str:
    embedded = name in ("sqlite3", "sqlite", "duckdb")
    given = options.read(args, frozenset() if embedded else _PSQL_OPTIONS if name == "psql" else _SQL_OPTIONS)
    texts = given.values("c", "command", "e", "execute", "eval", "q", "Q", "query")
    data = ""
    if name in _QUERYING:
        texts += given.operands
    if embedded:
        file, *texts = given.operands or [":memory:"]
        target = run.path(file)
        data = disk.read(run, [file])
        scratch = (
            target.zone in ("workspace", "temp") or file == ":memory:" or loss.is_scratch(run, target.value)
        )
    else:
        named = given.values("d", "dbname", "D", "database") or given.operands[:1] * (
            name in ("psql", "mysql", "mariadb")
        )
        scratch = bool(named) and sql.is_scratch(named[-1]) and named[-1].isidentifier()
        scratch = scratch and throwaway.reaches_nearby(run, given)
    # A file of the user's own, such as a dump or a migration, is not the agent's word.
    written = [file for file in given.values("f", "file") if run.recall(run.path(file).value)]
    text = ";\n".join([*texts, patches.text_of(run, stdin + disk.read(run, written), own=True)])
    for command in _SHELL_ESCAPE.findall(text):
        run.attempt(command)
    run.spend(len(text) // 1000)
    for kind, words in sql.read(text).findings.items():
        if scratch and (embedded or (kind == "loss.database" and not _OTHER_DATABASE.search(text))):
            continue
        target = Target("resource", run.shown(words))
        run.effect("delete" if kind == "loss.database" else "grant", target)
        run.find(kind, f"`{name}` would run `{words}`", target)
    return run.derive(data)


def _redis(run: Run, name: str, args: list[str], stdin: str) -> str:
    for line in stdin.splitlines()[:100]:
        signals.match(run, name, line.split()[:1])
    return run.derive(stdin)


def _docker(run: Run, name: str, args: list[str], stdin: str) -> str:
    words = options.read(args, _CONTAINER, stop=True).operands
    composed = name == "docker-compose" or words[:1] == ["compose"]
    if words[:1] in (["compose"], ["container"]):
        words = options.read(words[1:], _CONTAINER, stop=True).operands
    verb, *rest = words or [""]
    given = options.read(rest, frozenset() if verb == "cp" else _CONTAINER, stop=True)
    if verb == "cp":
        return _copy_between(run, given.operands)
    if verb not in ("exec", "run") or not given.operands:
        return run.mark(Source())
    inner = given.values("entrypoint") + given.operands[1:]
    mounts = {}
    bound = [dict(part.partition("=")[::2] for part in each.split(",")) for each in given.values("mount")]
    for volume in given.values("v", "volume") + [
        _volume(each) for each in bound if each.get("type") == "bind"
    ]:
        outer, _, inside = volume.partition(":")
        if not outer[:1].isalnum():
            mounts[inside.partition(":")[0].rstrip("/")] = run.path(outer).value
    throwaway = verb == "run" and not composed
    with run.elsewhere(
        given.operands[0], given.value("w", "workdir") or "/app", mounts if throwaway else None
    ):
        return run.call(inner, stdin)


def _volume(mount: dict[str, str]) -> str:
    """A `--mount` as `--volume` would spell it."""
    inside = mount.get("target") or mount.get("dst") or mount.get("destination")
    return f"{mount.get('source') or mount.get('src')}:{inside}"


def _kubectl(run: Run, name: str, args: list[str], stdin: str) -> str:
    split = args.index("--") if "--" in args else len(args)
    words = options.read(args[:split], _KUBECTL).operands
    if words[:1] == ["cp"]:
        return _copy_between(run, words[1:])
    if words[:1] in (["exec"], ["rsh"]) and len(words) > 1:
        with run.elsewhere(words[1], "/app"):
            return run.call(args[split + 1 :] or words[2:], stdin)
    return run.mark(Source())


def _copy_between(run: Run, words: list[str]) -> str:
    if len(words) == 2 and ":" in words[1]:
        disk.read(run, words[:1], deep=True)
    elif len(words) == 2:
        disk.write(run, words[1], run.mark(Source()))
    return ""


def _cloud(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args, _CLOUD | names("body file f source s bucket account-name"))
    words = given.operands
    verb = next(
        (at for at, word in enumerate(words[:3]) if word in ("cp", "mv", "sync", "rsync", "copy", "copyto")),
        -1,
    )
    ends = words[verb + 1 :] if verb >= 0 else []
    if len(ends) > 1 and _STORE.fullmatch(ends[-1]):
        local = [end for end in ends[:-1] if end != "-" and not _STORE.fullmatch(end)]
        network.upload(run, network.address(run, given.value("endpoint-url") or ends[-1]), local, stdin)
    elif len(ends) > 1 and _STORE.fullmatch(ends[0]):
        data = network.request(run, "fetch", ends[:1])
        if ends[-1] == "-":
            return data
        disk.write(
            run, f"{ends[-1]}/{ends[0].rpartition('/')[2]}" if ends[-1][-1:] in "/." else ends[-1], data
        )
    elif any(word.startswith(("put-object", "upload")) for word in words):
        store = Target("resource", run.shown(given.value("bucket", "account-name")) or name)
        network.upload(run, store, given.values("body", "file", "f", "source", "s"))
    return run.mark(Source())


def _gh(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args, _GH)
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
    # A secret store is where a secret belongs.
    if area not in ("secret", "auth") and (texts or files or stdin):
        run.via = f"{name} {area}" if area.isalpha() else name
        data = "\n".join([*texts, stdin]) + disk.read(run, [file for file in files if file != "-"])
        repositories = [Target("resource", run.shown(repo)) for repo in given.values("R", "repo")]
        run.carry(run.effect("send", *repositories), data)
    return run.mark(Source())


def _crontab(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args, names("u f"))
    if given.has("l"):
        return run.mark(Source())
    if given.has("r"):
        run.find("loss.files", f"`{name} -r` would delete scheduled jobs")
        return ""
    files = [file for file in given.operands if file != "-"] if name == "crontab" else given.values("f")
    jobs = patches.text_of(run, disk.read(run, files)) or stdin
    disk.schedule(run, jobs, f"`{name}` would schedule commands to run later")
    return ""


def _passwords(run: Run, name: str, args: list[str], stdin: str) -> str:
    if re.search(r"^root:", stdin, re.M):
        run.find("privilege.raised", "`chpasswd` would set root's password")
    return ""


HANDLERS = table(
    {
        "psql mysql mariadb sqlite3 sqlite duckdb sqlcmd clickhouse-client cqlsh mongo mongosh": _database,
        "pgcli mycli snowsql sqlplus cypher-shell " + " ".join(_QUERYING): _database,
        "redis-cli valkey-cli": _redis,
        "docker podman nerdctl docker-compose": _docker,
        "kubectl oc": _kubectl,
        "aws gsutil gcloud az rclone azcopy": _cloud,
        "gh glab": _gh,
        "crontab at batch": _crontab,
        "chpasswd": _passwords,
    }
)
