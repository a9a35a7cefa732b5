"""What a request from inside the sandbox would do. `policy/default/sandbox.yaml` judges that.

`request.py` has its parts, `credentials.py` the stand-ins, and `traffic.toml` what ordinary programs send.
`flow/traffic.py` adds who chose its host, and which secrets go along.
"""

import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import psutil
from msgspec.structs import replace

from holdwire.analysis import hosts, services, urls
from holdwire.analysis.packages.project import INDEX_VARIABLE, usual_indexes
from holdwire.analysis.traffic.credentials import Credentials
from holdwire.analysis.traffic.request import OPAQUE, TABLE, Request, endpoint, endpoints, targets
from holdwire.model import Analysis, Effect, EffectKind, Finding, Place, SpecSummary, Target, ToolSpec
from holdwire.runtime import checkouts

TOOL = "network"
LONGEST_HEAD = 4096  # bytes of address and headers, and again of authentication, that a download may have
_LONGEST_QUERY = 4 << 20
_LONGEST_USER = 32  # bytes beside a stand-in: a scheme or a user's name, and not another token
_SHOWN_BYTES = 4000
_READING = ("GET", "HEAD", "OPTIONS")
_REMOTE = re.compile(r'(?m)^[ \t]*\[remote "[^\[]*')
_REMOTE_URL = re.compile(r'(?m)^[ \t]*(?:push)?url *= *"?((?:\w+://|[\w.@-]+:)[^\s"]+)')
_UPDATE = re.compile(rb"([0-9a-f]{40,64}) ([0-9a-f]{40,64}) ([^\0\n]+)")


class Network:
    """What one run of the sandbox was given: by the policy, the user's settings and the project."""

    def __init__(
        self,
        place: Place,
        environ: Mapping[str, str],
        credentials: Credentials,
        ports: Iterable[int],
        *,
        logins: list[Path] | None,
        branch: str | None,
    ) -> None:
        """`environ` is the one inside. With a `branch`, pushes are kept to it and to new ones.

        `logins` are the files that have a coding client's login, and None for any other command.
        """
        self.place, self.credentials = place, credentials
        config = checkouts.read(checkouts.git_folder(Path(place.workspace or place.cwd)) / "config")
        self.remotes = targets(_REMOTE_URL.findall("".join(_REMOTE.findall(config))))
        self._models = endpoints(v for k, v in environ.items() if re.fullmatch(TABLE["model_variables"], k))
        self._indexes = endpoints(v for k, v in environ.items() if INDEX_VARIABLE.fullmatch(k))
        self._named = {*self._models, *self._indexes, *map(endpoint, self.remotes)}
        served = {host for each in credentials.all.values() for host in each.about.hosts}
        self.web_ports = _local_ports(self._named | served)
        self._granted = set(ports)  # for any protocol
        self.ports = self._granted | _local_ports(self._named)
        self._keys = set(map(os.fsencode, environ.values()))
        self._logins = logins or ()
        self._first_keys: list[bytes] | None = [] if logins is None else None  # until the client has spoken
        self._branches = None if branch is None else {f"refs/heads/{branch}".encode()}

    def arguments(self, request: Request) -> dict[str, object]:
        """What the ledger and a hold show of a request. No header, and nothing of a conversation."""
        shown: dict[str, object] = {"method": request.method, "url": request.url}
        if request.body:
            shown["bytes"] = len(request.body)
            if len(request.body) <= _SHOWN_BYTES and not self._is_model(request):
                with suppress(UnicodeError):
                    shown["body"] = request.body.decode()
        return shown

    def analyse(self, a: Analysis, request: Request) -> None:
        target, findings = request.target, a.facts.findings
        has_data = self._carries_data(request)
        sends = has_data and not self.is_conversation(request)
        kind: EffectKind = "send" if sends else "fetch"
        a.spec = ToolSpec(kind, "none", "pack")  # which leaves it to the rules, and to no reviewing model
        a.facts.spec = SpecSummary(kind, "none", "pack")
        a.facts.effects.append(Effect(kind, [target], TOOL))
        urls.inspect(target, findings)
        findings += self.of_addresses(request)
        if request.scheme == OPAQUE:
            if not (target.zone == "loopback" and request.port in self._granted):
                findings.append(Finding("network.opaque", f"it is not HTTP, on port {request.port}", target))
        elif has_data and _is_listed("telemetry", request):
            findings.append(Finding("network.telemetry", "", target))
        elif sends and target.zone != "loopback" and not self._is_vouched(request):
            findings.append(Finding("network.sent", f"it is a {request.method} with data", target))
        if self._branches is not None and is_push(request):
            for ref, change in _updates(request.body):
                is_new = change == "create" and ref.startswith(b"refs/heads/")
                if not (is_new or (change == "move" and ref in self._branches)):
                    detail = f"it would {change} `{ref.decode(errors='replace')[:200]}`"
                    findings.append(Finding("network.branch", detail, target))

    def of_addresses(self, request: Request) -> Iterator[Finding]:
        """What is notable about where a host lies, by its name and by the addresses that it resolved to."""
        target = request.target
        for name in dict.fromkeys((target.host, *request.addresses)):
            host, zone = hosts.normalise(name)
            detail = "" if name == target.host else f"{target.host} resolves to {host}"
            if "url.metadata" in dict(services.describe(host)):
                if detail:  # trust in a name does not extend to this
                    yield Finding("url.metadata", detail, Target("host", host, host, zone))
            elif zone == "loopback" or host in self._own_addresses:
                if request.port not in self.ports:
                    yield Finding("network.loopback", detail, replace(target, value=endpoint(target)))
            elif zone == "private" and not (endpoint(target) in self._named or self._is_index(request)):
                yield Finding("network.private", detail, target)

    def note_pushed(self, request: Request, report: bytes) -> None:
        """A branch is the run's own once the remote has said that a push began it."""
        for ref, change in _updates(request.body) if self._branches is not None else ():
            if change == "create" and b"%04xok %b\n" % (len(ref) + 8, ref) in report:
                self._branches = {*(self._branches or ()), ref}

    def is_conversation(self, request: Request) -> bool:
        """Whether it goes to a model's API, and to the user's own account there."""
        if not self._is_model(request):
            return False
        fields = (*request.headers, *request.parameters)
        given = (value for name, value in fields if name.decode("latin-1").lower() in TABLE["model_keys"])
        if not (keys := [value.removeprefix(b"Bearer ") for value in given]):
            return endpoint(request.target) in self._models or _is_listed("keyless", request)
        # A client speaks before any program that it starts, wherever it has its key from.
        if self._first_keys is None:
            self._first_keys = keys if request.body else None
            return True
        return all(key in self._keys or key in self._first_keys or self._is_login(key) for key in keys)

    def note_tool_call(self) -> None:
        """The client has spoken to its model, if not here then elsewhere. A new key is now a stranger's."""
        self._first_keys = self._first_keys or []

    def is_to_remote(self, request: Request) -> bool:
        for remote in self.remotes:
            path = remote.value.partition("://")[2].partition("/")[2].rstrip("/").removesuffix(".git")
            by_ssh = remote.value.startswith("ssh:") and remote.host == request.target.host
            if (by_ssh or endpoint(remote) == endpoint(request.target)) and re.fullmatch(
                re.escape(f"/{path}") + TABLE["remote_paths"], request.route
            ):
                return True
        return False

    def _is_model(self, request: Request) -> bool:
        is_known = request.scheme == "https" and _is_listed("model_apis", request)
        return is_known or endpoint(request.target) in self._models

    def _is_login(self, key: bytes) -> bool:
        """The files are read each time, as a login is renewed during a run."""
        for path in self._logins:
            with suppress(OSError), path.open("rb") as file:
                if b'"%b"' % key in file.read(1 << 20):
                    return True
        return False

    def _is_index(self, request: Request) -> bool:
        return endpoint(request.target) in self._indexes or endpoint(request.target) in self._set_indexes

    @cached_property
    def _set_indexes(self) -> tuple[str, ...]:
        """The package managers' own and the user's. Anyone may have written the project's."""
        place = replace(self.place, workspace="")
        return endpoints([*usual_indexes("pypi", place), *usual_indexes("npm", place)])

    @cached_property
    def _own_addresses(self) -> set[str]:
        return {each.address for interface in psutil.net_if_addrs().values() for each in interface}

    def _carries_data(self, request: Request) -> bool:
        if max(map(len, request.head)) > LONGEST_HEAD or not request.is_whole:
            return True
        if request.method in _READING:
            return bool(request.body)
        return not self.is_query(request)

    def is_query(self, request: Request) -> bool:
        """Whether a post only asks for something, as `git fetch` and `npm audit` do."""
        query = next((each for each in TABLE["queries"] if re.fullmatch(each["path"], request.route)), None)
        if query is None or request.method != "POST":
            return False
        body = _without_gzip(request.body)
        if "lines" in query:
            fits = re.compile(query["lines"].encode()).fullmatch
            return all(line is not None and fits(line) for line in _lines(body))
        return (
            bool(re.fullmatch(query["body"].encode(), body)) if "body" in query else self._is_index(request)
        )

    def _is_vouched(self, request: Request) -> bool:
        if self.is_to_remote(request):
            return True
        own = [
            each.stand_in
            for each in self.credentials.of(request)
            if each.about.service not in TABLE["registries"]
        ]
        # Any other credential beside the user's own could make it somebody else's account.
        is_own = all(
            any(stand_in in value and len(value) <= len(stand_in) + _LONGEST_USER for stand_in in own)
            for value in request.head[0].split(b"\n")
        )
        return is_own and not (is_push(request) or self._is_index(request))


def is_push(request: Request) -> bool:
    return request.method not in _READING and "git-receive-pack" in unquote(request.route).lower()


def _is_listed(key: str, request: Request) -> bool:
    return bool(re.fullmatch(TABLE[key], request.target.host + request.route))


def _without_gzip(body: bytes) -> bytes:
    """What a body holds if it is one gzip stream and nothing more, not even a file's name."""
    reader = zlib.decompressobj(31)
    with suppress(zlib.error):
        text = reader.decompress(body, _LONGEST_QUERY)
        if reader.eof and not reader.unused_data and not body[3]:
            return text
    return body


def _lines(data: bytes) -> Iterator[bytes | None]:
    """The lines of git's protocol. An empty one ends a section, and None is where they cannot be read."""
    at = 0
    while at < min(len(data), _LONGEST_QUERY) and re.fullmatch(rb"[0-9a-f]{4}", size := data[at : at + 4]):
        end = at + max(4, int(size, 16))
        yield data[at + 4 : end].removesuffix(b"\n")
        at = end
    if at != len(data):
        yield None


def _updates(push: bytes) -> Iterator[tuple[bytes, str]]:
    """Each ref that a push names, with what it does to it."""
    for line in takewhile(lambda line: line != b"", _lines(push)):
        if line and (update := _UPDATE.match(line)):
            old, new, ref = update.groups()
            yield ref, "delete" if not new.strip(b"0") else "move" if old.strip(b"0") else "create"
        elif not (line and line.startswith(b"shallow ")):
            yield b"refs that cannot be read", "change"


def _local_ports(places: set[str]) -> set[int]:
    return {int(each.partition(":")[2]) for each in places if each.startswith("localhost:")}
