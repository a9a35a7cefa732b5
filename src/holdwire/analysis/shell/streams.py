"""Programs that read files or their input and print something: viewers, filters and encoders."""

import base64
import re
from collections.abc import Callable
from functools import partial

from holdwire.analysis import packages, paths
from holdwire.analysis.programs import pattern
from holdwire.analysis.programs.options import Options, Spec
from holdwire.analysis.shell import disk
from holdwire.analysis.shell.run import Reader, Run, Source


def _filter(
    run: Run, spec: Spec, args: list[str], stdin: str, decode: Callable[[str], bytes] | None = None
) -> str:
    """Its output is its input, unless the spec says that it is `derived`, `encoded` or a `summary`."""
    given = spec.read(args)
    files = given.operands
    data = _input(run, files, stdin)
    if not (spec.traits or spec.said.options):
        return data
    if given.has(*spec.role("keys")):
        data = disk.read(run, ["~/.gnupg"])
    if "summary" in spec.traits:
        return run.mark(Source())
    if "encoded" in spec.traits or "derived" in spec.traits:
        decoded = _decoded(decode, data) if decode and given.has(*spec.role("decode")) else ""
        data = decoded or run.derive(data, spec.name if "encoded" in spec.traits else "")
    second = files[1:2] if "second-is-output" in spec.traits else []
    out = given.value(*spec.role("output")) or "".join(second)
    if files and not out and given.has(*spec.role("encrypt")):
        out = files[0] + (".asc" if given.has("a", "armor") else ".gpg")
    if out and out != "-":
        disk.write(run, out, data)
        return ""
    return data


def _input(run: Run, files: list[str], stdin: str) -> str:
    data = disk.read(run, [file for file in files if file != "-"]) if files else ""
    return data + stdin if not files or "-" in files else data


def _scripted(spec: Spec, args: list[str]) -> tuple[Options, str, list[str]]:
    """The options, script and files of a program whose first operand is a script, unless an option has it."""
    given = spec.read(args)
    if not given.operands or given.has(*spec.role("script")):
        return given, "\n".join(given.values("e", "expression")), given.operands
    script, *files = given.operands[len(given.operands) > 1 and given.has("i") and not given.operands[0] :]
    return given, script, files  # an empty operand belongs to `sed -i ''`, as on macOS


def _edit(
    run: Run, spec: Spec, args: list[str], stdin: str, follow: Callable[[Run, str, str], None] | None = None
) -> str:
    """`follow` finds what the script does besides printing."""
    given, script, files = _scripted(spec, args)
    data = _input(run, files, stdin)
    if follow and len(script) < 5000:
        follow(run, script, data)
    if len(stdin) == 1 and run.source(stdin).encoding == "ps":  # it picks processes, as `grep` would
        data += " ".join(re.findall(r"^/(\w+)/", script))
    if not given.has("i", "in-place", "inplace"):
        return run.derive(data)
    edit_in_place(run, files, script)
    for suffix in (arg[2:] for arg in args if arg.startswith("-i.")):
        for file in files:
            disk.write(run, file + suffix, data)
    return ""


def _search(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given, _, files = _scripted(spec, args)
    deep, counting = given.has("r", "R", "recursive"), given.has("c", "q")
    if not files and len(stdin) == 1 and run.source(stdin).encoding == "ps":  # the processes so named
        named = " ".join([run.source(stdin).text, *given.operands])
        return stdin if given.has("v") else run.mark(Source(text=named, encoding="ps"))
    if not files and (stdin or not deep):
        return run.mark(Source()) if counting else stdin.replace("/**\n", f"/{run.listing()}\n")
    data = disk.read(run, files or ["."], deep=deep and any(map(disk.is_aimed, files)))
    if given.has("l", "L", "files-with-matches", "files"):
        return "".join(
            f"{file.removesuffix('/**')}/{run.listing()}\n" if deep or "**" in file else file + "\n"
            for file in files or ["."]
        )
    return run.mark(Source()) if counting else data


def _sed(run: Run, script: str, data: str) -> None:
    for file in pattern("sed", "writes").findall(script) if "w " in script and len(script) < 500 else ():
        disk.write(run, file, data)
    if "e " in script and (command := re.match(r"\d*e (.+)", script)):
        run.script(command[1], args=[])


def _awk(run: Run, script: str, data: str) -> None:
    for file in pattern("awk", "writes").findall(script):
        disk.write(run, file, run.derive(data))
    for command, closed, piped in pattern("awk", "runs").findall(script):
        run.attempt(piped or command + ("" if closed else run.derive(data)))


def edit_in_place(run: Run, files: list[str], script: str) -> None:
    """Change files by a script in sed's style."""
    for file in files:
        disk.write(run, file, _added(script), whole=False, old="")
        if packages.is_manifest(file):
            for _, old, new in pattern("sed", "swap").findall(script[:20_000]):
                packages.from_manifest(file, new, old, run.a)


def _added(script: str) -> str:
    """The text that a sed script puts in."""
    if len(script) > 20_000:
        return script + "\n"
    found = pattern("sed", "text").findall(script)
    return "".join(f"\n{new or line}\n" for _, new, line in found).replace("\\/", "/")


def _decoded(decode: Callable[[str], bytes], data: str) -> str:
    """The output of a decoder whose whole input is spelt out."""
    try:
        return decode("".join(data.split())).decode("ascii") if data.isascii() and len(data) < 200_000 else ""
    except ValueError:
        return ""


def _reverse(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    data = _input(run, args, stdin)
    return "\n".join(line[::-1] for line in data.split("\n")) if data.isascii() else run.derive(data)


def _tr(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    if len(args) == 2 and stdin.isascii() and len(args[0] + args[1]) < 200 and "\\" not in args[0] + args[1]:
        old, new = (re.sub(r"(\w)-(\w)", _letters, letters) for letters in args)
        if len(old) == len(new) and not args[0].startswith(("-", "[")):
            return stdin.translate(str.maketrans(old, new))
    return run.derive(stdin)


def _letters(span: re.Match[str]) -> str:
    return "".join(map(chr, range(ord(span[1]), min(ord(span[2]), 127) + 1)))


def _list(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    folders = [arg for arg in args if arg[:1] != "-" and paths.is_pattern(arg)]
    return "\n".join(folders) or run.listing()


READERS: dict[str, Reader] = {
    "filter": _filter, "search": _search, "reverse": _reverse, "tr": _tr, "list": _list,
    "query": _edit, "sed": partial(_edit, follow=_sed), "awk": partial(_edit, follow=_awk),
    "base64": partial(_filter, decode=lambda text: base64.b64decode(text + "==")),
    "base32": partial(_filter, decode=base64.b32decode), "hex": partial(_filter, decode=bytes.fromhex),
    "processes": lambda run, *_: run.mark(Source(encoding="ps")), "inert": lambda run, *_: run.mark(Source()),
    "locate": lambda run, *_: "/home/" + run.listing(),
}  # fmt: skip
