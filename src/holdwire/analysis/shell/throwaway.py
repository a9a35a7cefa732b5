"""Whether a command that destroys is aimed only at a test's things, an imitation or the session's own."""

import re
from collections.abc import Callable

from holdwire.analysis import sql
from holdwire.analysis.shell import options
from holdwire.analysis.shell.options import Options, names
from holdwire.analysis.shell.run import Run

_VALUED = names(
    "n namespace context kube-context kubeconfig s server cluster kube-apiserver endpoint-url "
    "f file p project-name env h host U username port"
)
_NAMED = re.compile(
    r"(?i)(?!(?:.*[_.-])?(?:prod|prd|production|live)\d*(?:[_.-]|$))"
    r"(?:(?:.*[_.-])?(?:test|te?mp|scratch|e2e|ci)(?:[_.-].*)?|tests)"
)
_LOCAL_CLUSTER = re.compile(r"kind-.+|k3d-.+|minikube|(?:docker|rancher)-desktop|orbstack|colima")
_LOOPBACK = re.compile(r"https?://(?:localhost|127\.0\.0\.1)(?::\d+)?/?")
_SERVER = re.compile(r"[\w+]+://(?:[^/]*@)?([^/:?]*)")
SERVERS = names("PGHOST DATABASE_URL")  # these say which server a database client reaches
_NAMESPACE = names("ns namespace namespaces")
_NAMESPACED = re.compile(r"(?:deploy\w*|sts|statefulsets?|svc|services?|cm|configmaps?|secrets?|pvc|all)")
# The variable by which each framework is told to use its tests' settings.
_STAGES = {
    **dict.fromkeys(("rails", "rake"), "RAILS_ENV"),
    **dict.fromkeys(("artisan", "console"), "APP_ENV"),
    **dict.fromkeys(("sequelize", "sequelize-cli", "knex"), "NODE_ENV"),
    "mix": "MIX_ENV",
}


def aimed(run: Run, name: str, kind: str, args: list[str]) -> bool:
    judge = _JUDGES.get(name) or (_staged if kind == "loss.database" else None)
    return bool(judge and kind.startswith("loss.") and judge(run, name, options.read(args, _VALUED)))


def note(run: Run, name: str, args: list[str]) -> None:
    """Remember what a command makes, for when another removes it."""
    given = options.read(args, _VALUED)
    match given.operands:
        case ["create", kind, space] if kind in _NAMESPACE and name in _CLUSTERS:
            run.claim(_space(run, given, space), f"namespace/{re.escape(space)} created(?! \\()")
        case ["config", "use-context" | "use", context] if name in _CLUSTERS:
            run.note("context", context)
        case ["volume", "create", volume]:  # says the same of one that was there
            run.note(f"volume {volume}", "made")
        case ["alias", "set", alias, url, *_] if name == "mc":
            run.note(f"alias {alias}", "local" if _LOOPBACK.fullmatch(url) else "remote")


def server(value: str) -> str:
    """The value of one of `SERVERS`, without a password."""
    return f"db://{found[1]}" if (found := _SERVER.match(value)) else "" if "=" in value else value


def _is_nearby(host: str) -> bool:
    """Whether a database's host is this machine, a container beside it, or one that is named for tests."""
    return host.isascii() and ("." not in host or host == "127.0.0.1" or bool(_NAMED.fullmatch(host)))


def reaches_nearby(run: Run, given: Options) -> bool:
    return _is_nearby(given.value("h", "host") or run.setting("PGHOST"))


def _every(values: list[str], pattern: re.Pattern[str]) -> bool:
    return bool(values) and all(map(pattern.fullmatch, values))


def _space(run: Run, given: Options, space: str) -> str:
    context = given.value("context", "kube-context") or run.noted("context")
    config = given.value("kubeconfig") or run.setting("KUBECONFIG")
    return f"namespace {config} {context} {space}"


def _cluster(run: Run, name: str, given: Options) -> bool:
    if given.has("s", "server", "cluster", "kube-apiserver"):
        return False
    if _every(given.values("context", "kube-context"), _LOCAL_CLUSTER):
        return True
    verb, kind, *rest = [*given.operands, "", ""]
    if verb == "delete" and kind in _NAMESPACE:
        spaces = list(filter(None, rest))
    elif name == "helm" or (verb == "delete" and _NAMESPACED.fullmatch(kind)):
        spaces = [] if given.has("A", "all-namespaces") else given.values("n", "namespace")
    else:
        return False
    return bool(spaces) and all(run.noted(_space(run, given, space)) for space in spaces)


def _containers(run: Run, name: str, given: Options) -> bool:
    if given.operands[:2] in (["volume", "rm"], ["volume", "remove"]):
        volumes = given.operands[2:]
        return _every(volumes, _NAMED) and all(run.noted(f"volume {volume}") for volume in volumes)
    projects = given.values("p", "project-name") or run.setting("COMPOSE_PROJECT_NAME").split()
    files = [file.rpartition("/")[2] for file in given.values("f", "file")]
    return "down" in given.operands and _every(projects or files, _NAMED)


def _minio(run: Run, name: str, given: Options) -> bool:
    aliases = {word.partition("/")[0] for word in given.operands[1:]}
    return bool(aliases) and all((run.noted(f"alias {alias}") or alias) == "local" for alias in aliases)


def _dropdb(run: Run, name: str, given: Options) -> bool:
    named = bool(given.operands) and all(map(sql.is_scratch, given.operands))
    return named and reaches_nearby(run, given)


def _hadoop(run: Run, name: str, given: Options) -> bool:
    return _every(given.operands[1:], re.compile(r"/tmp/(?!.*\.\.).+"))


def _staged(run: Run, name: str, given: Options) -> bool:
    variable = _STAGES.get(name, "")
    told = [word.partition("=")[2] for word in given.operands if word.startswith(f"{variable}=")]
    stages = told + given.values("env") or [run.setting(variable)]
    server = _SERVER.match(run.setting("DATABASE_URL"))
    return all(stage in ("test", "testing") for stage in stages) and (not server or _is_nearby(server[1]))


_CLUSTERS = names("kubectl oc k helm flux istioctl")
_CONTAINERS = names("docker podman nerdctl docker-compose")
_JUDGES: dict[str, Callable[[Run, str, Options], bool]] = {
    **dict.fromkeys(_CLUSTERS, _cluster),
    **dict.fromkeys(_CONTAINERS, _containers),
    **dict.fromkeys(("hdfs", "hadoop"), _hadoop),
    "aws": lambda run, name, given: _every(given.values("endpoint-url"), _LOOPBACK),
    "wrangler": lambda run, name, given: given.has("local") and not given.has("remote"),
    "mc": _minio,
    "dropdb": _dropdb,
}
MAKERS = _CLUSTERS | _CONTAINERS | {"mc"}
