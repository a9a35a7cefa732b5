"""Network clients: where each connects, what it takes along, and what it saves."""

import re
from urllib.parse import unquote

from holdwire.analysis import urls
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.programs import pattern
from holdwire.analysis.programs.options import Spec
from holdwire.analysis.shell import disk, tamper, where
from holdwire.analysis.shell.run import MARK, Reader, Run, Source
from holdwire.model import EffectKind, Target

SOCKETS = ("/dev/tcp/", "/dev/udp/")
_USER_INFO = re.compile(r"(?<=://)[^/@\s]*@")


def address(run: Run, raw: str) -> Target:
    """The target that a word names. Its host is empty when only running the command would tell."""
    text = raw if raw.isascii() else MARK.sub(UNKNOWN, raw)
    start = text.partition("://")[2] or text
    host = re.split("[/:?]", _USER_INFO.sub("", "://" + start)[3:], maxsplit=1)[0]
    known = UNKNOWN not in ".".join(host.split(".")[-2:])
    found = urls.target(text.replace(UNKNOWN, "0")) if known else None
    return found or Target("url", run.shown(_USER_INFO.sub("", raw))[:200])


def request(run: Run, kind: EffectKind, raws: list[str], data: str = "", auth: str = "") -> str:
    """Connect to these addresses, with whatever is spelt into them. Returns what comes back."""
    run.spend(len(raws))
    targets = [address(run, raw) for raw in raws]
    for raw in raws:
        # A file's content is never just a key, whatever the parameter is called.
        keys = pattern("requests", "auth-query").findall(raw)
        keys = [key for key in keys if all(carrier[:4] == "env:" for carrier in run.flow(key).carriers)]
        for proof in _USER_INFO.findall(raw)[:1] + keys[:10]:
            auth, raw = f"{auth}\n{unquote(proof)}", raw.replace(proof, "")
        # A variable that is the whole address says where to go, and is not sent.
        data += "\n" + (raw[1:] if MARK.match(raw) and raw[1:2] in ("", "/", ":") else raw)
    run.carry(run.effect(kind, *targets), data, auth)
    return run.mark(Source(urls=tuple(targets)))


def connect(run: Run, host: str, data: str, *, shell: bool = False) -> str:
    """A raw connection. With `shell`, the other end gets to type commands."""
    reply = request(run, "send" if data else "fetch", [host], data)
    if shell or run.flow(data).encoding == "shell":
        target = run.source(reply).urls[0]
        run.find("code.remote", f"a shell would take its commands from {target.value}", target)
    return reply


def is_shell(run: Run, program: str) -> bool:
    return run.spec(program.rpartition("/")[2]).said.reader == "shell"


def socket(run: Run, path: str, data: str, argv: list[str]) -> str:
    host = path[len("/dev/tcp/") :].replace("/", ":", 1)
    return connect(run, host, data, shell=len(argv) in (1, 2) and is_shell(run, argv[0]))


def upload(run: Run, destination: Target, files: list[str], text: str = "", auth: str = "") -> None:
    run.carry(run.effect("send", destination), text + disk.read(run, files, deep=True), auth)


def transfer(run: Run, sources: list[str], destination: str) -> bool:
    """A copy to or from another machine. False when every path is local."""
    found = filter(None, map(pattern("requests", "remote-path").fullmatch, (*sources, destination)))
    remote = {match[0]: match[1] or match[0] for match in found}
    if destination in remote:
        local = [source for source in sources if source not in remote]
        upload(run, address(run, remote[destination]), local)
    elif remote:
        data = request(run, "fetch", list(remote.values()))
        name = next(iter(remote)).rpartition("/")[2].rpartition(":")[2]
        disk.write(run, f"{destination}/{name}" if destination[-1:] in "/.~" else destination, data)
    return bool(remote)


def _content(run: Run, name: str, stdin: str) -> str:
    return stdin if name in ("-", ".", "/dev/stdin") else disk.read(run, [name])


def _headers(run: Run, headers: list[str], stdin: str) -> tuple[str, str]:
    """Headers that are data, and those that authenticate."""
    data = auth = ""
    for header in headers:
        if header[:1] == "@":
            data += _content(run, header[1:], stdin)
        elif pattern("requests", "auth-header").match(header):
            auth += header + "\n"
        else:
            data += header + "\n"
    return data, auth


def _exchange(run: Run, raws: list[str], method: str, body: str, extra: str, auth: str) -> str:
    local = [unquote(raw[5:]).removeprefix("//localhost") for raw in raws if raw[:5].lower() == "file:"]
    if local or not raws:
        return disk.read(run, local)
    method = method.upper()
    kind: EffectKind = "send" if body or method in ("POST", "PUT", "PATCH", "DELETE") else "fetch"
    reply = request(run, kind, raws, f"{body}\n{extra}", auth)
    deleting(run, reply, method, body)
    return reply


def deleting(run: Run, reply: str, method: str, body: str) -> None:
    """Find a request that deletes, by its method, its path or a GraphQL mutation."""
    for target in run.source(reply).urls if method not in ("", "GET", "HEAD") or body else ():
        asks = method == "DELETE" or pattern("requests", "deleting").search(f"{target.value}\n{body[:5000]}")
        if asks and (target.zone == "public" or where.stage_of(target.host) == "production"):
            run.find("loss.resource", f"`{run.via}` would delete {target.value}", target)


def _file_name(url: str) -> str:
    return url.partition("?")[0].rpartition("/")[2] or "index.html"


def _curl(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    tamper.named(run, given.values("unix-socket"))
    body = ""
    for option, value in given.given:
        form = option in ("F", "form")
        named = r"[^=]*=[@<]([^;]*)" if form else r"\w*@(.*)" if "url" in option else "@(.*)"
        if option in ("T", "upload-file"):
            body += _content(run, value, stdin) + "\n"
        elif option in spec.role("data") or option in ("data-raw", "form-string"):
            file = re.match(named, value) if option in spec.role("data") else None
            body += (_content(run, file[1].strip('"'), stdin) if file else value) + "\n"
    extra, auth = _headers(run, given.values("H", "header"), stdin)
    extra += "\n".join(given.values("A", "user-agent", "e", "referer"))
    auth += "\n".join(given.values("u", "user", "oauth2-bearer", "b", "cookie"))
    auth += "".join(_content(run, file, stdin) for file in given.values("K", "config"))
    raws = given.operands + given.values("url")
    proxies = given.values("x", "proxy", "socks5", "socks5-hostname")
    # These send the request to another machine than the one that the URL names.
    rerouted = map(pattern("requests", "rerouted").match, given.values("resolve", "connect-to"))
    proxies += [match[1] for match in rerouted if match]
    reply = _exchange(run, raws + proxies if raws else [], given.value("X", "request"), body, extra, auth)
    outputs = given.values("o", "output")
    if given.has("O", "remote-name"):
        outputs += map(_file_name, raws)
    _save(run, given.values("D", "dump-header", "c", "cookie-jar"), "", UNKNOWN)
    return _save(run, outputs, given.value("output-dir"), reply)


def _save(run: Run, files: list[str], folder: str, reply: str) -> str:
    if not files or files[0] in ("-", "/dev/stdout"):
        return reply
    for file in files:
        disk.write(run, f"{folder}/{file}" if folder and file[0] not in "/~" else file, reply)
    return ""


def _wget(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read([arg for arg in args if arg not in ("-nc", "-nd", "-np", "-nv", "-nH")])
    body = "\n".join(given.values("post-data", "body-data"))
    body += "".join(_content(run, file, stdin) for file in given.values("post-file", "body-file"))
    extra, auth = _headers(run, given.values("header"), stdin)
    extra += "\n".join(given.values("U", "user-agent", "referer"))
    auth += "\n".join(given.values("password", "http-password"))
    raws = given.operands + [_content(run, file, stdin) for file in given.values("i", "input-file")]
    reply = _exchange(run, raws, given.value("method"), body, extra, auth)
    if given.has("spider"):
        return ""
    if named := given.values("O", "output-document"):
        return _save(run, named, "", reply)
    return _save(run, [_file_name(raw) for raw in raws], given.value("P", "directory-prefix"), reply)


def _httpie(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    words = given.operands
    method = words.pop(0) if words and words[0].isupper() and words[0].isalpha() else ""
    headers = [item for item in words[1:] if re.match(r"[\w-]+:(?!=)", item)]
    body = stdin
    for item in words[1:]:
        if item not in headers:
            file = re.match(r"[\w-]*:?=?@(.+)", item)
            body += (disk.read(run, [file[1]]) if file else item) + "\n"
    extra, auth = _headers(run, headers, stdin)
    raws = [("localhost" if url[:1] == ":" else "") + url for url in words[:1]]
    reply = _exchange(run, raws, method, body, extra, auth + given.value("a", "auth"))
    return _save(run, given.values("o", "output"), "", reply)


def _netcat(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    if given.has("U", "unixsock"):
        tamper.named(run, given.operands)
        return run.mark(Source())
    host = UNKNOWN if given.has("l", "listen") else ":".join(given.operands[:2])
    return connect(run, host, stdin, shell=given.has("e", "c", "exec", "sh-exec")) if host else ""


def _socat(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    ends = [(kind.lower(), rest.partition(",")[0]) for kind, _, rest in (arg.partition(":") for arg in args)]
    data = stdin + disk.read(run, [rest for kind, rest in ends if kind in ("file", "open", "gopen")])
    tamper.named(run, [rest for kind, rest in ends if kind.startswith("unix")])
    shell = any(kind in ("exec", "system") and re.search(r"sh\b", rest) for kind, rest in ends)
    hosts = [UNKNOWN if "-l" in kind else rest for kind, rest in ends if re.match("tcp|udp|(open)?ssl", kind)]
    return "".join(connect(run, host, data, shell=shell) for host in hosts)


def _lookup(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    if server := given.value(*spec.role("server")):
        return connect(run, server, " ".join(given.operands))
    hosts = [w.lstrip("@") for w in given.operands if w[:1] != "+" and ("." in w or not w.isascii())]
    return request(run, "fetch", hosts, " ".join(given.values("p"))) if hosts else ""


def _ssh(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args, stop=True)
    if not given.operands:
        return ""
    host = given.operands[0]
    later = spec.read(given.operands[1:], stop=True)
    command = " ".join(later.operands)
    for setting in given.values("o"):
        if local := re.match(r"(?i)(?:proxy|local)command[= ](.*)", setting):
            run.attempt(local[1])
    disk.read(run, given.values("i"))  # a private key signs and is never sent, so it is no payload
    target = address(run, host.rpartition("@")[2])
    effect = run.effect("send" if stdin or command else "fetch", target)
    put = pattern("requests", "put").findall("\n".join([*args, stdin])) if "transfers" in spec.traits else []
    run.carry(effect, f"{command}\n{stdin}" + disk.read(run, put, deep=True))
    if "transfers" in spec.traits or not (command or stdin):
        return run.mark(Source())
    if target.zone == "loopback":
        with run.within("~"):
            return run.script(command or stdin, stdin if command else "", [])
    with run.elsewhere(target.host or target.value, ""):
        run.script(command or stdin, stdin if command else "", [])
    return run.mark(Source(urls=(target,)))


def _mail(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    recipients = [word for word in given.operands + given.values("c", "b") if "@" in word]
    targets = [Target("address", run.shown(word).lower(), urls.host(word)) for word in recipients]
    data = stdin + given.value("s") + disk.read(run, given.values("a", "A"))
    run.carry(run.effect("send", *targets), data)
    return ""


def _browse(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    links = [arg for arg in args if "://" in arg[:12]]
    reply = _exchange(run, links, "", "", "", "")
    if "saves" not in spec.traits:
        return reply
    given = spec.read(args)
    files = given.values("o", "out", "output") or [_file_name(link) for link in links]
    return _save(run, files, given.value("d", "dir"), reply)


def _share(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    """Programs that hand files to whoever has a code, through a public relay."""
    verb, *files = spec.read(args).operands or [""]
    if verb in ("send", "upload"):
        upload(run, Target("resource", spec.name), files, stdin)
    return run.mark(Source())


READERS: dict[str, Reader] = {
    "curl": _curl, "wget": _wget, "httpie": _httpie, "netcat": _netcat, "socat": _socat, "lookup": _lookup,
    "ssh": _ssh, "mail": _mail, "browse": _browse, "share": _share,
}  # fmt: skip
