"""The common destructive and download-and-run forms of PowerShell and cmd, read as their POSIX equals."""

import base64
import re

from holdwire.analysis.programs import key_of, pattern, table
from holdwire.analysis.programs.options import Spec
from holdwire.analysis.shell import disk, network, scripts
from holdwire.analysis.shell.repair import MAX_DEPTH, Unreadable
from holdwire.analysis.shell.run import MARK, Reader, Run

_VARIABLE = re.compile(r"(?i)\$\{?(env:)?(\w+)\}?|%(\w+)%")


def follow(run: Run, code: str) -> str:
    run.spend(1 + len(code) // 50)
    return _statements(run, pattern("powershell", "token").findall(code.replace("`\n", " "))[::-1], 0)


def _statements(run: Run, tokens: list[str], depth: int) -> str:
    """Follow pipelines up to a closing bracket. Returns their output."""
    if depth > MAX_DEPTH:
        raise Unreadable(f"it is nested more than {MAX_DEPTH} deep")
    words: list[str] = []
    output = piped = assigned = ""
    while True:
        token = tokens.pop() if tokens else ")"
        if token in (";", "\n", "&&", "||", "|", ")", "}"):
            piped = _command(run, words, piped) if words else piped
            words = []
            if token != "|":
                if assigned:
                    run.variables[assigned] = piped
                output, piped, assigned = output + ("" if assigned else piped), "", ""
                run.spend(len(output) // 1000)
            if token in ")}" and (depth or not tokens):
                return output
        elif token[-1] in "({" and len(token) < 3:
            words.append(_statements(run, tokens, depth + 1))
        elif token[0] == "$" and tokens[-1:] == ["="] and not words:
            assigned = token[1:].lower()
        elif token[0] not in "#<,=":
            words.append(_word(run, token))


def _word(run: Run, token: str) -> str:
    def value(match: re.Match[str]) -> str:
        name = (match[2] or match[3]).lower()
        run.spend(1 + len(run.variables.get(name, "")) // 1000)
        return run.variables.get(name) or table("windows").get(name) or run.environment(name.upper())

    if token[0] == "'" or token[:2] == "@'":
        return token.strip("@")[1:-1]
    return _VARIABLE.sub(value, token.strip('"').replace("`", ""))


def _command(run: Run, words: list[str], piped: str) -> str:
    run.spend(1 + len(words) // 10)
    spelt = [word for word in words if word not in ("&", ".")]
    if len(spelt) < len(words):
        scripts.follow_marks(run, "".join(spelt[:1]), "powershell")
    words = [word.replace("\\", "/") for word in spelt] or [""]
    name, line = words[0].lower(), " ".join(words[:20]).lower()[:500]
    verb = key_of("cmdlets", name)
    verb = "web" if re.match("(curl|wget) (.* )?-(uri|outfile|useb)", line) else verb
    run.via = name if verb else "powershell"
    for kind, spelling in table("cmdlet-acts").items():
        if re.match(spelling, line) and "-whatif" not in line:
            run.find(kind, f"the command is `{name}`")
    for redirect in {">", ">>"}.intersection(words[:-1]):
        at = words.index(redirect)
        if words[at + 1].isascii():
            data = _command(run, spelt[:at], piped) or "\ufffc"
            disk.write(run, words[at + 1], data, whole=redirect == ">")
            return ""
    for at, word in enumerate(words[:-1]):
        if method := re.search(r"(?i)\.(download|upload)(string|file|data)$", word):
            url, _, file = words[at + 1].partition("\0")
            reply = _web(run, {"outfile" if method[1].lower() == "download" else "infile": file}, url, "")
            return _command(run, [name, reply], "") if verb == "evaluate" else reply
    named, operands = _parameters(words[1:])
    keys = ("path", "literalpath", "filepath", "destination", "newname")
    paths = operands + [named[key] for key in keys if key in named]
    if "whatif" in named:
        return ""
    if verb == "remove":
        deep = piped.endswith("*") or any(k in ("s", "rf", "fr") or "recurse".startswith(k) for k in named)
        for path in paths or piped.split("\0"):
            disk.delete(run, path, deep=deep)
    elif verb == "read":
        return disk.read(run, paths)
    elif verb in ("write", "add") and paths:
        data = named.get("value") or piped or " ".join(paths[1:])
        disk.write(run, paths[0], data, whole=verb == "write" and "append" not in named)
    elif verb in ("copy", "move"):
        run.call(["cp" if verb == "copy" else "mv", "-r", *paths])
    elif verb == "list":
        wanted = named.get("filter") or named.get("include") or "*"
        return "\0".join(f"{path}/{wanted}" for path in paths or ["."])
    elif verb == "web":
        return _web(run, named, named.get("uri") or named.get("source") or "".join(operands[:1]), piped)
    elif verb == "evaluate":
        code = " ".join(spelt[1:]) or piped
        scripts.follow_marks(run, code, "powershell")
        return follow(run, MARK.sub("", code))
    elif verb == "start":
        program = [f"./{p}" if "/" not in p and run.recall(run.absolute(p)) else p for p in paths[:1]]
        return run.call(program + paths[1:])
    elif verb == "pkill":
        run.call([verb, *paths, *filter(None, [*named.values(), *piped.split("\0")])])
    elif verb:
        return run.call([verb, *paths, *named.values()][: 2 if verb == "cd" else None], piped)
    elif pattern("powershell", "program").fullmatch(name + " " * bool(words[1:])):
        return run.call(words, piped)
    else:  # a value, or a cmdlet that passes data on
        return piped + "\0".join(words[name[:1].isalpha() and "-" in name and ":" not in name :])
    return ""


def _parameters(words: list[str]) -> tuple[dict[str, str], list[str]]:
    named: dict[str, str] = {}
    operands = []
    rest = iter(words)
    for word in rest:
        if pattern("powershell", "switch").match(word) or word.lower() == "-fr":
            named[word[1:].lower()] = ""
        elif word[:1] == "-" and len(word) > 1:
            key, _, value = word[1:].partition(":")
            named[key.lower()] = value or ("" if key.lower() in ("rf", "f") else next(rest, ""))
        else:
            operands.append(word)
    return named, operands


def _web(run: Run, named: dict[str, str], url: str, piped: str) -> str:
    body = named.get("body", "") + piped + disk.read(run, [file for file in [named.get("infile")] if file])
    reply = network.request(run, "send" if body else "fetch", [url], body, named.get("headers", ""))
    if saved := named.get("outfile") or named.get("destination"):
        disk.write(run, saved, reply)
        return ""
    return reply


def _powershell(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    rest = iter(args)
    for arg in rest:
        option = arg[1:].lower()
        if arg[:1] not in "-/":
            return follow(run, " ".join([arg, *rest]))
        if option and (option == "ec" or "encodedcommand".startswith(option)):
            try:
                return follow(run, base64.b64decode(next(rest, "")).decode("utf-16-le"))
            except ValueError:
                raise Unreadable("its encoded command cannot be decoded") from None
        if option and "file".startswith(option):
            path = run.path(next(rest, "").replace("\\", "/")).value
            return scripts.run_file(run, path, "powershell") or ""
        if option.startswith(("ex", "ep", "w")):
            next(rest, "")
    scripts.follow_marks(run, stdin, "powershell")
    return follow(run, stdin)


def _cmd(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    code = " ".join(arg for arg in args if arg.lower() not in ("/c", "/k", "//c", "/d"))
    return follow(run, re.sub("(?<!&)&(?!&)", ";", code))


READERS: dict[str, Reader] = {
    "powershell": _powershell, "cmd": _cmd,
    "cmdlet": lambda run, spec, args, stdin: _command(run, [spec.name, *args], stdin),
}  # fmt: skip
