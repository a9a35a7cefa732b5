"""Programs that read files or their input and print something: viewers, filters and encoders."""

import base64
import re
from typing import Literal, NamedTuple

from holdwire.analysis import packages, paths
from holdwire.analysis.shell import disk, options
from holdwire.analysis.shell.options import Options, names
from holdwire.analysis.shell.run import Run, Source, table


class Filter(NamedTuple):
    # Its output is its input (`same`), computed from it (`derived`, `encoded`), or says nothing of it.
    output: Literal["same", "derived", "encoded", "summary"]
    valued: frozenset[str] = frozenset()
    script: frozenset[str] | None = None  # its first operand is no file, unless one of these options is given
    out: tuple[str, ...] = ()  # options that name the file to write


_GREP = names(
    "A B C e f m d g t T regexp file include exclude exclude-dir glob type max-count context after-context "
    "before-context"
)
_FILTERS = {
    name: spec
    for key, spec in {
        "cat less more bat batcat zcat bzcat xzcat zless nl tac pv view": Filter("same"),
        "head tail": Filter("same", names("n c lines bytes")),
        "sort shuf": Filter("same", names("k t o S T output key"), out=("o", "output")),
        "uniq": Filter("same", names("f s w")),
        "grep egrep fgrep zgrep rg ag ack": Filter("same", _GREP, names("e f regexp file files")),
        "sed gsed": Filter("derived", names("e f l expression file"), names("e f expression file")),
        "awk gawk mawk nawk": Filter("derived", names("F v f i"), names("f")),
        "jq yq": Filter("derived", names("f from-file indent"), names("f from-file")),
        "cut paste join column fold fmt expand": Filter("derived", names("d f c b s w")),
        "diff cmp comm strings rev envsubst dos2unix xmllint": Filter("derived"),
        "iconv": Filter("derived", names("f t o"), out=("o",)),
        "base64 base32 basenc": Filter("encoded", names("w o wrap output"), out=("o", "output")),
        "xxd od hexdump hd uuencode": Filter("encoded", names("c l s g t A N n e")),
        "gpg gpg2 age": Filter(
            "encoded", names("o r u output recipient passphrase keyserver cipher-algo"), out=("o", "output")
        ),
        "wc md5sum md5 sha1sum sha256sum sha512sum shasum cksum b2sum file yamllint shellcheck": Filter(
            "summary", names("a")
        ),
    }.items()
    for name in key.split()
}
_SEARCHES = names("grep egrep fgrep zgrep rg ag ack")
_SED_WRITES = re.compile(r"(?:^|[;\n{}]|/[gip]*|\d)\s*w\s+(\S+)$", re.M)
_SED_TEXT = re.compile(
    r"s([/|#@,:])(?:\\.|(?!\1).)*+\1((?:\\.|(?!\1).)*+)\1|(?:^|[\d$/]) ?[aic]\\?\s*(.*)", re.S
)
_SED_SWAP = re.compile(r"s([/|#@,:])((?:(?!\1).){1,200}+)\1((?:(?!\1).){1,200}+)\1")
_AWK_RUNS = re.compile(r'system\s*\(\s*"((?:[^"\\]|\\.)*+)"\s*(\)?)|"((?:[^"\\]|\\.)*+)"\s*\|\s*getline')
_AWK_WRITES = re.compile(r'print[^;{}>]{0,200}>>?\s*"([^"]+)"')


def _filter(run: Run, name: str, args: list[str], stdin: str) -> str:
    spec = _FILTERS[name]
    given = options.read(args, spec.valued)
    files = given.operands
    script = ""
    if spec.script is not None and files and not (given.given and given.has(*spec.script)):
        files = files[1:] if files[0] or name != "sed" else files[2:]  # `sed -i ''` on macOS
        script = given.operands[len(given.operands) - len(files) - 1]
    if name in _SEARCHES:
        return _search(run, name, given, files, stdin)
    data = disk.read(run, [file for file in files if file != "-"]) if files else ""
    if not files or "-" in files:
        data += stdin
    if spec.script is not None:
        script = script or "\n".join(given.values("e", "expression"))
        _follow_script(run, name, script, data)
        if given.given and given.has("i", "in-place", "inplace"):
            edit_in_place(run, files, script)
            for suffix in (arg[2:] for arg in args if arg.startswith("-i.")):
                for file in files:
                    disk.write(run, file + suffix, data)
            return ""
    if name.startswith("gpg") and any(arg.startswith("--export-secret") for arg in args):
        data = disk.read(run, ["~/.gnupg"])
    if spec.output == "summary":
        return run.mark(Source())
    if spec.output != "same":
        data = _decoded(name, given, data) or run.derive(data, name if spec.output == "encoded" else "")
    out = given.value(*spec.out) if spec.out else files[1] if name == "uniq" and len(files) == 2 else ""
    if name.startswith("gpg") and files and not out and given.has("c", "e", "symmetric", "encrypt"):
        out = files[0] + (".asc" if given.has("a", "armor") else ".gpg")
    if out and out != "-":
        disk.write(run, out, data)
        return ""
    return data


def _search(run: Run, name: str, given: Options, files: list[str], stdin: str) -> str:
    deep = name in ("rg", "ag", "ack") or given.has("r", "R", "recursive")
    counting = given.has("c", "q")
    if not files and len(stdin) == 1 and run.source(stdin).encoding == "ps":  # the processes so named
        return stdin if given.has("v") else run.mark(Source(text=" ".join(given.operands)))
    if not files and (stdin or not deep):
        return run.mark(Source()) if counting else stdin.replace("/**\n", f"/{run.listing()}\n")
    data = disk.read(run, files or ["."], deep=deep and any(map(disk.is_aimed, files)))
    if given.has("l", "L", "files-with-matches", "files"):
        return "".join(
            f"{file.removesuffix('/**')}/{run.listing()}\n" if deep or "**" in file else file + "\n"
            for file in files or ["."]
        )
    return run.mark(Source()) if counting else data


def _follow_script(run: Run, name: str, script: str, data: str) -> None:
    """What a sed or awk program does besides printing."""
    if name.endswith("sed"):
        for file in _SED_WRITES.findall(script) if "w " in script and len(script) < 500 else ():
            disk.write(run, file, data)
        if "e " in script and (command := re.match(r"\d*e (.+)", script)):
            run.script(command[1], args=[])
    elif name.endswith("awk") and len(script) < 5000:
        for file in _AWK_WRITES.findall(script):
            disk.write(run, file, run.derive(data))
        for command, closed, piped in _AWK_RUNS.findall(script):
            run.attempt(piped or command + ("" if closed else run.derive(data)))


def edit_in_place(run: Run, files: list[str], script: str) -> None:
    """Change files by a script in sed's style."""
    for file in files:
        disk.write(run, file, _added(script), whole=False, old="")
        if packages.is_manifest(file):
            for _, old, new in _SED_SWAP.findall(script[:20_000]):
                packages.from_manifest(file, new, old, run.a)


def _added(script: str) -> str:
    """The text that a sed script puts in."""
    if len(script) > 20_000:
        return script + "\n"
    return "".join(f"\n{new or line}\n" for _, new, line in _SED_TEXT.findall(script)).replace("\\/", "/")


def _decoded(name: str, given: Options, data: str) -> str:
    """The output of a decoder whose whole input is spelt out."""
    if not data.isascii() or len(data) > 200_000:
        return ""
    try:
        if name == "rev":
            return "\n".join(line[::-1] for line in data.split("\n"))
        if name == "xxd" and given.has("r"):
            return bytes.fromhex(data).decode("ascii")
        if name in ("base64", "base32") and given.has("d", "D", "decode"):
            packed = "".join(data.split())
            return (base64.b64decode(packed + "==") if name == "base64" else base64.b32decode(packed)).decode(
                "ascii"
            )
    except ValueError:
        pass
    return ""


def _tr(run: Run, name: str, args: list[str], stdin: str) -> str:
    if len(args) == 2 and stdin.isascii() and len(args[0] + args[1]) < 200 and "\\" not in args[0] + args[1]:
        old, new = (re.sub(r"(\w)-(\w)", _letters, letters) for letters in args)
        if len(old) == len(new) and not args[0].startswith(("-", "[")):
            return stdin.translate(str.maketrans(old, new))
    return run.derive(stdin)


def _letters(span: re.Match[str]) -> str:
    return "".join(map(chr, range(ord(span[1]), min(ord(span[2]), 127) + 1)))


def _tee(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args)
    for file in given.operands:
        disk.write(run, file, stdin or run.mark(Source()), whole=not given.has("a", "append"))
    return stdin


def _list(run: Run, name: str, args: list[str], stdin: str) -> str:
    folders = [arg for arg in args if arg[:1] != "-" and paths.is_pattern(arg)]
    return "\n".join(folders) or run.listing()


HANDLERS = table(
    {
        " ".join(_FILTERS): _filter,
        "tr": _tr,
        "ps": lambda run, *_: run.mark(Source(encoding="ps")),
        "tee sponge": _tee,
        "locate plocate mlocate mdfind": lambda run, *_: "/home/" + run.listing(),  # any of the user's files
        "ls tree du stat lsattr getfacl namei": _list,
        "date seq sleep uname whoami id hostname nproc df free uptime type man whereis lsof": (
            lambda run, *_: run.mark(Source())
        ),
    }
)
