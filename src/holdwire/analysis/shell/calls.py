"""What the library calls of scripting languages do, by their dotted names."""

import base64
import re
from collections.abc import Callable
from functools import cache, lru_cache

from holdwire.analysis import programs
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.programs import pattern
from holdwire.analysis.shell import acts, builtins, disk, files, network
from holdwire.analysis.shell.run import MARK, Run

ITEM = "\ue005"  # between a list's items
KEY = "\ue006"  # after a key or a keyword
MODULE = "\ue007"  # before a module's name

ENVIRONMENT = re.compile(r"(?:os\.environ|process\.env|\$?_?ENV)(?:\.(\w+))?")


@lru_cache(maxsize=4096)
def _action(name: str) -> str:
    """The method of `Program` that follows a call."""
    return next((key for key in programs.table("calls") if pattern("calls", key).fullmatch(name)), "")


def _known(path: str) -> bool:
    return bool(path) and path[0] != UNKNOWN and not ("\n" in path or MARK.match(path) or ITEM in path)


class Program:
    """One piece of code being followed."""

    evaluate: Callable[[str], str]

    def __init__(self, run: Run, code: str, language: str, stdin: str, pinned: dict[str, str]) -> None:
        self.run, self.code, self.language, self.stdin = run, code, language, stdin
        # Each call may ask about the whole text, which is searched only once for each answer.
        self.mentions = cache(code.__contains__)
        self.has = cache(lambda kind: bool(pattern("code", kind).search(code)))
        self.names: dict[str, str] = {}
        self.pinned = pinned  # names that keep a value, as if the branch that changes it were skipped
        self.doubted: set[str] = set()  # names that were set before the latest branch began
        self.skipped: list[tuple[str, str]] = []  # each value that a branch replaced, after its name
        self.handles: dict[str, str] = {}  # the paths of files that are open for writing, by their mark
        self.peer = ""  # the last host connected to
        self.printed = ""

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
        return MODULE + dotted if pattern("code", "modules").fullmatch(dotted) else self.opaque(value)

    def opaque(self, data: str) -> str:
        """A value that is not worked out, which keeps the sources of what went into it."""
        marks = "" if data.isascii() else "".join(dict.fromkeys(MARK.findall(data)))
        return marks or UNKNOWN

    def call(self, name: str, receiver: str, args: list[str]) -> str:
        if self.mentions("holdwire") and pattern("code", "controls").match(name):
            self.run.find("guard.tampered", "the code would drive Holdwire's own controls")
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
        if action not in programs.words("by-position") and len(plain) < len(args):
            first = _keyword(args, "first-keywords")[: not (plain or receiver)]
            plain = first + plain + _keyword(args, "second-keywords")
        # A method's receiver is its first argument: `Path(p).unlink()` is `unlink(p)`.
        words = [receiver, *plain] if receiver else plain
        result: str | None = getattr(self, "_" + action)(name, [*words, "", ""][: max(2, len(words))], args)
        return self.opaque(receiver + "".join(args)) if result is None else result

    def handed(self, args: list[str]) -> str:
        """A known function that is handed to another, as to `partial`, `map` or `Thread`, gets the rest."""
        for at, arg in enumerate(args[:2]):
            function = arg.rpartition(KEY)[2]
            if function[:1] == MODULE and _action(function[1:]) and args[at + 1 :]:
                rest = [re.sub(f"^(?:kw)?args{KEY}", "", each) for each in args[at + 1 :]]
                return self.call(function[1:], "", rest)
        return ""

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

    def _remove(self, name: str, words: list[str], args: list[str]) -> None:
        for path in filter(_known, words[0].split(ITEM)):
            disk.delete(self.run, path, deep=_action(name) == "remove_tree")

    _remove_tree = _remove

    def _main(self, name: str, words: list[str], args: list[str]) -> None:
        self.run.call([words[0].partition(".")[0], UNKNOWN])

    def _sql(self, name: str, words: list[str], args: list[str]) -> None:
        likely = self.has("likely-client") and not self.is_test()
        if args and (likely or self.has("database-client")):
            self.run.call(["psql", *self.database(), "-c", args[0].rpartition(KEY)[2]])

    def _wipe(self, name: str, words: list[str], args: list[str]) -> None:
        """An ORM empties a table or a whole schema."""
        if pattern("code", "wipes").search(f"{name}({_flat(' '.join(args)).replace(UNKNOWN, '')})"):
            spec = self.run.spec("<test>" if self.is_test() else "<orm>")
            acts.match(self.run, spec, self.database(), name)

    def is_test(self) -> bool:
        """Whether the code is likely to have a database of its own."""
        testing = any(pattern("scripts", "test").search(path) for path in self.run.running)
        return testing or self.has("own-database")

    def database(self) -> list[str]:
        """The address that the code spells, or the variable that it takes one from."""
        found = pattern("code", "database-address").findall(self.code[:20_000])
        spelt = [url or self.run.setting(variable) or f"${variable}" for url, variable in found]
        return list(dict.fromkeys(spelt))[:5]

    def _cloud(self, name: str, words: list[str], args: list[str]) -> None:
        imported = any(value.startswith(f"{MODULE}moto.") for value in self.names.values())
        imitated = imported or (self.names.get("moto") == f"{MODULE}moto" and self.mentions("moto.mock_"))
        if self.mentions("boto3") and not imitated:
            # Of several clients, any could be the one that is called.
            ends = re.findall(r"""endpoint_url ?= ?["']([^"']+)""", self.code[:20_000])
            is_only = len(re.findall(r"\.(?:client|resource)\(", self.code)) == len(ends) == 1
            place = ["--endpoint-url", *ends] if is_only else []
            self.run.call(["aws", *place, name.rpartition(".")[2].replace("_", "-")])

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
            self._wipe(name, words, args)
            if self.peer and name.endswith("request"):
                self._put(name, [""], args)
            return None
        data = auth = ""
        for item in ITEM.join(arg for arg in args if not arg.endswith(url)).split(ITEM):
            *keys, value = item.split(KEY)
            header = keys[:1] == ["headers"] and pattern("requests", "auth-header").match(keys[-1] + ":")
            if header or keys[:1] == ["auth"]:
                auth += value + "\n"
            else:
                data += value + "\n"
        saving = name.endswith(("urlretrieve", "getstore"))
        deleting = name.endswith("delete") or "DELETE" in (*words[:2], *data.upper().split("\n"))
        sending = re.search("post|put|patch", name) or pattern("code", "body").search("".join(args))
        reply = network.request(self.run, "send" if sending or deleting else "fetch", [url], data, auth)
        network.deleting(self.run, reply, "DELETE" if deleting else "", data if sending else "")
        self.peer = url if name.endswith(".request") else self.peer
        if saving and _known(words[1]):
            disk.write(self.run, words[1], reply)
        return reply

    def _connect(self, name: str, words: list[str], args: list[str]) -> str | None:
        parts = ITEM.join(args).split(ITEM)
        host = next((p for p in parts if pattern("code", "host").fullmatch(p) and KEY not in p), "")
        if not host or host[0] == MODULE or host.endswith((".db", ".sqlite", ".sqlite3", ".duckdb")):
            return None
        self.peer = host
        return network.connect(self.run, host, "")

    def _folder(self, name: str, words: list[str], args: list[str]) -> str:
        return self.run.cwd if name.endswith("cwd") else self.run.place.home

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


def _keyword(args: list[str], keywords: str) -> list[str]:
    """The value that is given by one of these keywords, if any."""
    pairs = [item.partition(KEY) for item in ITEM.join(args).split(ITEM) if KEY in item]
    items = [value for keyword, _, value in pairs if keyword in programs.words(keywords)]
    return [ITEM.join(items)] if items else []


def _pairs(items: list[str]) -> dict[str, str]:
    return {item.split(KEY)[-2]: item.split(KEY)[-1] for item in items if KEY in item}


def _flat(value: str) -> str:
    return value.replace(ITEM, " ").replace(KEY, "=").replace(MODULE, "")
