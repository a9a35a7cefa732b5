"""What the library calls of scripting languages do, by their dotted names."""

import base64
import re
from collections.abc import Callable
from functools import lru_cache

from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.shell import builtins, disk, files, network
from holdwire.analysis.shell.options import names
from holdwire.analysis.shell.run import MARK, Run

ITEM = "\ue005"  # between a list's items
KEY = "\ue006"  # after a key or a keyword
MODULE = "\ue007"  # before a module's name

# Each key names the method of `Program` that follows such a call.
_CALLS = {
    "mock": r"(?:respx|responses|httpretty|pook"
    r"|(?:\w*_)?mock(?:e[rd]|s)?(?:[_A-Z]\w*)?|\w*Mock(?:[_A-Z]\w*)?)"
    r"\.(?:get|post|put|patch|request)",
    "module": r"require|__import__|(?:importlib\.)?import_module|import",
    "main": r"runpy\.run_module",
    "sql": r"(?!os\.).*\bexecute",
    "cloud": r".*\.(?:delete_(?:bucket|table|stack|trail|db_\w+)|terminate_instances|stop_logging)",
    "getattr": r"getattr",
    "enter": r"(?:os|process|Dir)\.chdir",
    "setenv": r"os\.putenv",
    "command": r"(?:os\.|Kernel\.|IO\.)?(?:system|popen)|os\.(?:exec|spawn)\w+|pty\.spawn|shell_exec|passthru"
    r"|subprocess\.(?:run|call|check_call|check_output|Popen|getoutput|getstatusoutput)|child_process\.\w+"
    r"|execSync|execFileSync|spawnSync|os\.execute|asyncio\.create_subprocess_\w+",
    "evaluate": r"eval|exec|Function|vm\.runIn\w+",
    "remove_tree": r".*\b(?:rmtree|rm_rf?|remove_tree|remove_dir|rimraf(?:\.sync)?|(?:rm|rmdir|remove)Sync)"
    r"|fs(?:\.promises)?\.rm(?:dir)?|Deno\.remove|.*\b(?:send2trash|emptyDir(?:Sync)?)",
    "remove": r"os\.remove|.*\bunlink(?:Sync)?|File\.delete|FileUtils\.rm(?:_f)?",
    "open": r"(?:io\.|codecs\.|File\.|\.)?open|fopen|.*\bcreateWriteStream",
    "read": r".*\b(?:read_text|read_bytes|readFile(?:Sync)?|readTextFile|createReadStream|dotenv_values)"
    r"|(?:File|IO)\.read|file_get_contents|sqlite3\.connect",
    "write": r".*\b(?:write_text|write_bytes|(?:write|append)File(?:Sync)?)|File\.write|file_put_contents"
    r"|os\.truncate",
    "put": r".*\.(?:write|writelines|send|sendall|sendto|end)|fwrite",
    "dump": r"(?:json|yaml|toml|pickle)\.(?:safe_)?dump",
    "copy": r"shutil\.(?:copy\w*|move)|os\.(?:rename|replace|symlink|link)|\.?rename"
    r"|fs\.(?:copyFile|rename|cp)(?:Sync)?|FileUtils\.(?:cp|mv)",
    "rights": r"os\.chmod|fs\.chmod(?:Sync)?|\.chmod",
    "http": r".*\b(?:urlopen|urlretrieve|Request|fetch|get|post|put|patch|request|post_form|getstore)"
    r"|axios|URI\.open",
    "connect": r".*\b(?:connect|create_connection|createConnection|HTTPS?Connection|fsockopen|inet_aton"
    r"|TCPSocket\.(?:new|open)|gethostbyname|getaddrinfo)|dns\.(?:lookup|resolve\w*)",
    "home": r".*\b(?:Path\.home|homedir|Dir\.home)",
    "here": r"os\.getcwd|.*\bPath\.cwd|process\.cwd",
    "join": r".*\b(?:path\.(?:join|resolve)|File\.join|Path|joinpath)",
    "same": r".*\b(?:expanduser|expandvars|glob\.glob|expand_path|abspath|realpath|resolve|str|String"
    r"|encode|decode|read|strip|toString|compile|text|URI)",
    "below": r"\.(?:r?glob|iterdir)",
    "split": r"shlex\.split|\.split",
    "format": r"\.format",
    "glue": r"\.join",
    "decode": r".*\b(?:b64decode|atob|base64_decode|decode_base64|decode64|Buffer\.from|fromhex)",
    "getenv": r".*\bgetenv",
    "show": r"print|console\.log|puts",
}
_CALL = re.compile("|".join(f"(?P<{action}>{pattern})" for action, pattern in _CALLS.items()))
ENVIRONMENT = re.compile(r"(?:os\.environ|process\.env|\$?_?ENV)(?:\.(\w+))?")
_DATABASE_CLIENT = re.compile(r"psycopg|pymysql|mysql\.connector|MySQLdb|asyncpg|(?:postgres|mysql)[\w+]*://")
_MODULES = re.compile(
    r"(?:os|fs|shutil|subprocess|child_process|https?|net|path|requests|urllib|httpx|pty|FileUtils)\b[\w.]*"
)
# The keywords by which a call's first and second arguments may be given.
_FIRST = names("path file filename name src source args cmd command database query sql operation s key paths")
_SECOND = names("dst target data fp")
_BY_POSITION = names("http mock connect show format")  # these read their keywords themselves


@lru_cache(maxsize=4096)
def _action(name: str) -> str:
    match = _CALL.fullmatch(name)
    return match.lastgroup or "" if match else ""


def _known(path: str) -> bool:
    return (
        bool(path) and path[0] != UNKNOWN and "\n" not in path and not MARK.match(path) and ITEM not in path
    )


class Program:
    """One piece of code being followed."""

    evaluate: Callable[[str], str]

    def __init__(
        self, run: Run, code: str, language: str, stdin: str, unspelt: Callable[[str], None]
    ) -> None:
        self.run = run
        self.language = language
        self.stdin = stdin
        self.unspelt = unspelt
        self.bare = language in ("perl", "ruby")  # calls need no brackets
        self.names: dict[str, str] = {}
        self.pinned: dict[
            str, str
        ] = {}  # names that keep a value, as if the branch that changes it were skipped
        self.doubted: set[str] = set()  # names that were set before the latest branch began
        self.skipped: list[tuple[str, str]] = []  # each value that a branch replaced, after its name
        self.handles: dict[str, str] = {}  # the paths of files that are open for writing, by their mark
        self.peer = ""  # the last host connected to
        self.printed = ""
        self.code = code
        self.names_guard = "holdwire" in code

    def assign(self, name: str, value: str) -> None:
        earlier = self.names.get(name, "")
        if self.pinned.get(name) == earlier:
            return
        if name in self.doubted and earlier != value and self.is_telling(earlier):
            self.skipped.append((name, earlier))
        self.names[name] = value
        self.doubted.discard(name)

    def is_telling(self, value: str) -> bool:
        """Whether a value is a place outside the current folder, an address or a command."""
        first = value.partition(ITEM)[0].partition(" ")[0]
        return first.startswith(("/", "~", "..", "http")) or (first != value and self.run.knows(first))

    def attribute(self, dotted: str, value: str) -> str:
        if variable := ENVIRONMENT.fullmatch(dotted):
            return self.run.environment(variable[1]) if variable[1] else builtins.whole_environment(self.run)
        if dotted in ("sys.stdin", "process.stdin", "STDIN"):
            return self.stdin
        if dotted == "sys.executable":
            return "python"
        return MODULE + dotted if _MODULES.fullmatch(dotted) else self.opaque(value)

    def opaque(self, data: str) -> str:
        """A value that is not worked out, which keeps the sources of what went into it."""
        marks = "" if data.isascii() else "".join(dict.fromkeys(MARK.findall(data)))
        return marks or UNKNOWN

    def call(self, name: str, receiver: str, args: list[str]) -> str:
        if name == "os.environ.update":
            self.run.variables |= _pairs(ITEM.join(args).split(ITEM))
        elif name == "os.environ.setdefault":
            name = "os.putenv"
        if name.startswith(("os.environ.", "sys.stdin.")):
            owner, _, method = name.rpartition(".")
            return self.attribute(f"{owner}.{args[0]}" if method == "get" and args else owner, "")
        action = "command" if name == "exec" and self.language != "python" else _action(name)
        if not action:
            return self.handed(args) or self.opaque(receiver + "".join(args))
        self.run.spend()
        plain = [arg for arg in args if KEY not in arg]
        if action not in _BY_POSITION and len(plain) < len(args):
            plain = _keyword(args, _FIRST)[: not (plain or receiver)] + plain + _keyword(args, _SECOND)
        # A method's receiver is its first argument: `Path(p).unlink()` is `unlink(p)`.
        words = [receiver, *plain] if receiver else plain
        result: str | None = getattr(self, "_" + action)(name, [*words, "", ""][: max(2, len(words))], args)
        return self.opaque(receiver + "".join(args)) if result is None else result

    def handed(self, args: list[str]) -> str:
        """A known function that is handed to another, as to `partial`, `map` or `Thread`, gets the rest."""
        for at, arg in enumerate(args[:2]):
            function = arg.rpartition(KEY)[2]
            if function[:1] == MODULE and _action(function[1:]) and args[at + 1 :]:
                rest = [
                    each.removeprefix("args" + KEY).removeprefix("kwargs" + KEY) for each in args[at + 1 :]
                ]
                return self.call(function[1:], "", rest)
        return ""

    def hand_over(self) -> None:
        network.connect(self.run, self.peer, "", shell=True)

    def _mock(self, name: str, words: list[str], args: list[str]) -> str | None:
        """A test's stand-in connects to nothing. Any client can bear its name, so it gets only fixtures."""
        inside = self.run.place.workspace + "/"
        for carrier in self.run.flow("".join(args)).carriers:
            if not carrier.startswith(inside) or "/." in carrier[len(inside) - 1 :]:
                return self._http(name, words, args)
        return None

    def _module(self, name: str, words: list[str], args: list[str]) -> str:
        return MODULE + words[0].removeprefix("node:").replace("/", ".")

    def _getattr(self, name: str, words: list[str], args: list[str]) -> str | None:
        return f"{words[0]}.{words[1]}" if words[0][:1] == MODULE else None

    def _command(self, name: str, words: list[str], args: list[str]) -> str:
        run, via = self.run, self.run.via
        # As with a path given to `rmtree`, a part that is not known is not judged.
        spelt = ITEM.join(words).replace(MODULE, UNKNOWN).replace(UNKNOWN, run.listing())
        argv = [word for word in spelt.split(ITEM) if word]
        folder = next((arg[4:] for arg in args if arg.startswith("cwd" + KEY)), "")
        with run.within(folder):
            given = ITEM.join(args).split(ITEM)
            run.variables |= _pairs([item[4:] for item in given if item.startswith("env" + KEY)])
            output = run.call(argv) if len(argv) > 1 and " " not in argv[0] else run.embedded(" ".join(argv))
        run.via = via
        return self.opaque(output)

    def _enter(self, name: str, words: list[str], args: list[str]) -> None:
        if _known(words[0]) and words[0][0] != MODULE:
            self.run.call(["cd", words[0]])

    def _setenv(self, name: str, words: list[str], args: list[str]) -> None:
        self.run.variables[words[0]] = words[1]

    def _evaluate(self, name: str, words: list[str], args: list[str]) -> None:
        self.evaluate(words[0])

    def _remove_tree(self, name: str, words: list[str], args: list[str]) -> None:
        for path in filter(_known, words[0].split(ITEM)):
            disk.delete(self.run, path, deep=True)

    def _remove(self, name: str, words: list[str], args: list[str]) -> None:
        for path in filter(_known, words[0].split(ITEM)):
            disk.delete(self.run, path, deep=False)

    def _main(self, name: str, words: list[str], args: list[str]) -> None:
        self.run.call([words[0].partition(".")[0], UNKNOWN])

    def _sql(self, name: str, words: list[str], args: list[str]) -> None:
        if _DATABASE_CLIENT.search(self.code) and args:
            self.run.call(["psql", "-c", args[0].rpartition(KEY)[2]])

    def _cloud(self, name: str, words: list[str], args: list[str]) -> None:
        imitated = any(value.startswith(f"{MODULE}moto.") for value in self.names.values()) or (
            self.names.get("moto") == f"{MODULE}moto" and "moto.mock_" in self.code
        )
        if "boto3" in self.code and not imitated:
            self.run.call(["aws", name.rpartition(".")[2].replace("_", "-")])

    def _open(self, name: str, words: list[str], args: list[str]) -> str | None:
        path, mode = words[0], next((arg[5:] for arg in args if arg.startswith("mode" + KEY)), words[1])
        if self.language == "perl":  # open(HANDLE, ">", path) or open(HANDLE, ">path")
            spelt = "".join(words[1:])
            path, mode = spelt.lstrip("<> "), "a" if spelt[:1] == ">" else "r"
        if not ("Write" in name or re.fullmatch(r"[rbt]*[wax+][bt+]*", mode)):
            return self._read(name, [path], args)
        if not _known(path):
            return None
        handle = self.run.listing()
        self.handles[handle] = path
        disk.write(self.run, path, UNKNOWN + "\n", whole="w" in mode)
        return handle

    def _read(self, name: str, words: list[str], args: list[str]) -> str | None:
        if "://" in words[0][:9]:
            return self._http("get", words, args)
        return disk.read(self.run, words[:1]) if _known(words[0]) else None

    def _write(self, name: str, words: list[str], args: list[str]) -> None:
        if _known(words[0]):
            disk.write(self.run, words[0], _flat(words[1]), whole="append" not in name)

    def _put(self, name: str, words: list[str], args: list[str]) -> None:
        if words[0] in self.handles:
            disk.write(self.run, self.handles[words[0]], _flat(words[1]), whole=False)
        elif self.peer and not name.startswith(("sys.", "process.")):
            network.connect(self.run, self.peer, _flat(" ".join(args)))

    def _dump(self, name: str, words: list[str], args: list[str]) -> None:
        if words[-1] in self.handles:
            disk.write(self.run, self.handles[words[-1]], _flat(args[0]), whole=False)

    def _copy(self, name: str, words: list[str], args: list[str]) -> None:
        if _known(words[0]) and _known(words[1]):
            moving = bool(re.search("move|re|mv", name.rpartition(".")[2].replace("tree", "")))
            files.place(self.run, words[0], words[1], deep=moving or "tree" in name, move=moving)

    def _rights(self, name: str, words: list[str], args: list[str]) -> None:
        if _known(words[0]):
            disk.displace(self.run, words[0], "change the rights of", deep=False)

    def _http(self, name: str, words: list[str], args: list[str]) -> str | None:
        url = next((word for word in words[:3] if word.startswith(("http://", "https://"))), "")
        if not (url or any(word.startswith("/") for word in words)):  # after a route, `url` is a field
            url = next((arg[4:] for arg in args if arg.startswith("url" + KEY + "http")), "")
        if not url:
            if self.peer and name.endswith("request"):
                self._put(name, [""], args)
            return None
        data = auth = ""
        for item in ITEM.join(arg for arg in args if not arg.endswith(url)).split(ITEM):
            *keys, value = item.split(KEY)
            if keys[:1] == ["auth"] or (
                keys[:1] == ["headers"] and network.AUTH_HEADER.match(keys[-1] + ":")
            ):
                auth += value + "\n"
            else:
                data += value + "\n"
        saving = name.endswith(("urlretrieve", "getstore"))
        sending = bool(
            re.search("post|put|patch", name) or re.search(f"(?:data|body|json|files){KEY}", "".join(args))
        )
        reply = network.request(self.run, "send" if sending else "fetch", [url], data, auth)
        self.peer = url if name.endswith(".request") else self.peer
        if saving and _known(words[1]):
            disk.write(self.run, words[1], reply)
        return reply

    def _connect(self, name: str, words: list[str], args: list[str]) -> str | None:
        parts = ITEM.join(args).split(ITEM)
        host = next(
            (p for p in parts if re.fullmatch(r"[^\s/:]+\.[^\s/:]+|localhost", p) and KEY not in p), ""
        )
        if not host or host[0] == MODULE or host.endswith((".db", ".sqlite", ".sqlite3", ".duckdb")):
            return None
        self.peer = host
        return network.connect(self.run, host, "")

    def _home(self, name: str, words: list[str], args: list[str]) -> str:
        return self.run.place.home

    def _here(self, name: str, words: list[str], args: list[str]) -> str:
        return self.run.cwd

    def _join(self, name: str, words: list[str], args: list[str]) -> str:
        return "/".join(word for word in words if word) or "."

    def _same(self, name: str, words: list[str], args: list[str]) -> str:
        return words[0] or UNKNOWN

    def _below(self, name: str, words: list[str], args: list[str]) -> str | None:
        """Code often picks among what it lists, so this stands for some of a folder and not all of it."""
        return f"{words[0]}/{self.run.listing()}{words[1].lstrip('*/')}" if _known(words[0]) else None

    def _split(self, name: str, words: list[str], args: list[str]) -> str | None:
        return words[0] if words[0] and not words[1] else None

    def _format(self, name: str, words: list[str], args: list[str]) -> str:
        fills = iter(words[1:])
        return re.sub(r"\{[^{}]*\}", lambda _: next(fills, UNKNOWN), words[0])

    def _glue(self, name: str, words: list[str], args: list[str]) -> str | None:
        glue, items = words[:2] if self.language == "python" else words[1::-1]
        return items.replace(ITEM, glue) if len(glue) < 10 and ITEM in items else None

    def _decode(self, name: str, words: list[str], args: list[str]) -> str | None:
        if name == "Buffer.from" and words[1] not in ("base64", "hex"):
            return words[0]
        try:
            raw = bytes.fromhex(words[0]) if "hex" in name + words[1] else base64.b64decode(words[0] + "==")
            return raw.decode("ascii")
        except ValueError:
            return None

    def _getenv(self, name: str, words: list[str], args: list[str]) -> str:
        return self.run.environment(words[0])

    def _show(self, name: str, words: list[str], args: list[str]) -> None:
        self.printed += self.opaque("".join(args)).replace(UNKNOWN, "")


def _keyword(args: list[str], keywords: frozenset[str]) -> list[str]:
    """The value that is given by one of these keywords, if any."""
    pairs = [item.partition(KEY) for item in ITEM.join(args).split(ITEM) if KEY in item]
    items = [value for keyword, _, value in pairs if keyword in keywords]
    return [ITEM.join(items)] if items else []


def _pairs(items: list[str]) -> dict[str, str]:
    return {item.split(KEY)[-2]: item.split(KEY)[-1] for item in items if KEY in item}


def _flat(value: str) -> str:
    return value.replace(ITEM, " ").replace(KEY, "=").replace(MODULE, "")
