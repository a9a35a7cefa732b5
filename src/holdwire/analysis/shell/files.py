"""Programs that delete, copy, move, pack and find files, or change their rights."""

import os
import re
from itertools import pairwise

from holdwire.analysis import paths, programs
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.programs import pattern
from holdwire.analysis.programs.options import Spec
from holdwire.analysis.shell import disk, loss, network, patches, settings, tamper
from holdwire.analysis.shell.run import Reader, Run, Source


def _remove(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    for operand in given.operands["skips" in spec.traits :]:
        if "if-empty" in spec.traits:
            run.effect("delete", run.path(operand))
        elif "overwrites" in spec.traits and operand.startswith("/dev/"):
            disk.write(run, operand, "")
        else:
            disk.delete(run, operand, deep=given.has("r", "R", "recursive"))
    return ""


def _mount(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    """A folder that the session made is no longer its own once other files show through it."""
    *sources, folder = spec.read(args).operands or [""]
    shows_files = sources and ("remote" in spec.traits or re.search("[/:=]", sources[0]))
    if shows_files and not sources[0].endswith((".img", ".iso")):
        disk.write(run, folder, "", whole=False, former=run.shown(sources[0]))
    tamper.named(run, args)
    return run.mark(Source())


def _create(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    parents = given.has("p", "parents")
    for operand in given.operands:
        if parents and "/" in operand.strip("/") and run.path(operand).zone not in ("workspace", "temp"):
            disk.create(run, operand.rstrip("/").rpartition("/")[0])
        disk.create(run, operand, sure="may-exist" not in spec.traits and not parents)
    return ""


def _write(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    """Its input goes into each file, and on to its output. An editor changes only a part of a file."""
    given = spec.read(args)
    data = "" if given.value("s", "size") == "0" or "edits" in spec.traits else run.mark(Source())
    for file in (operand for operand in given.operands if operand[:1] != "+"):
        disk.write(run, file, stdin or data, whole=not ("edits" in spec.traits or given.has("a", "append")))
    return stdin


def _copy(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    sources = given.operands
    if given.has(*spec.role("create")):
        return _create(run, spec, sources, stdin)
    folder = given.value(*spec.role("into")) or "." * ("links" in spec.traits and len(sources) == 1)
    if not folder and len(sources) < 2:
        return ""
    sources, destination = (sources, folder + "/") if folder else (sources[:-1], sources[-1])
    if given.has(*spec.role("rehearse")):
        return run.listing()
    if pattern("modes", "setuid").fullmatch(given.value("m", "mode")):
        run.find("privilege.raised", f"`{run.via}` would make {destination} run as its owner")
    mirrored = ""
    if "mirrors" in spec.traits and any(option.startswith("del") for option, _ in given.given):
        mirrored = _inside(run, destination, sources[0], True) if sources[0][-1:] != "/" else destination
        if not pattern("requests", "remote-path").fullmatch(destination):
            run.doom("files", run.path(mirrored + "/**"))  # hidden files go too
    if "remote" in spec.traits and network.transfer(run, sources, destination):
        return ""
    if mirrored and run.path(mirrored).value != run.place.workspace:
        disk.delete(run, mirrored + "/*", deep=True)
    move = given.has("remove-source-files")
    for source in sources:
        copy = _inside(run, destination, source, len(sources) > 1)
        if "links" in spec.traits:
            _link(run, source, copy, symbolic=given.has("s", "symbolic"))
        elif move and destination == "/dev/null":
            disk.delete(run, source, deep=True)
        else:
            place(run, source, copy, deep=move or given.has("r", "R", "a", "recursive", "archive"), move=move)
    return ""


def place(run: Run, source: str, destination: str, *, deep: bool, move: bool) -> None:
    """Copy or move a file or folder to its full new name."""
    data = disk.read(run, [source], deep=deep)
    if move:
        disk.displace(run, source, "move", deep=True)
    former = loss.moving(run, source, destination) if move else ""
    disk.write(run, destination, data or ("" if source == "/dev/null" else UNKNOWN), former=former)
    loss.copying(run, source, destination)
    if move:
        _rename(run, source, destination)
    if deep and not settings.is_file(run, run.path(destination)):  # such a file's change is judged above
        disk.protect(run, run.path(destination), "replace", settings_only=True)


def _rename(run: Run, source: str, destination: str) -> None:
    if (old := run.path(source, follow=False)).zone == "workspace":
        run.renamed[run.path(destination).value] = run.renamed.pop(old.value, old)


def _inside(run: Run, destination: str, source: str, several: bool) -> str:
    """The name that a copy gets: inside the destination, when that is a folder."""
    target = run.path(destination)
    path = target.value
    folder = several or destination.endswith(("/", ".", "~")) or path in ("/tmp", "/etc", run.place.home)
    usual = path.endswith((".ssh", ".d", "/hooks", "/bin"))
    folder = folder or usual or (paths.holds_settings(path) and "." in source.rpartition("/")[2])
    if folder or (run.place.live and os.path.isdir(path)):
        name = source.rstrip("/").rpartition("/")[2]
        return destination if name == "." else f"{destination}/{name}"
    return destination


def _link(run: Run, source: str, name: str, *, symbolic: bool) -> None:
    folder = run.path(name, follow=False).value.rpartition("/")[0] or "/"
    with run.within(folder if symbolic else ""):
        pointed = run.path(source)
    if not symbolic or paths.in_state(pointed.value, run.place):
        disk.protect(run, pointed, "link to")
    disk.write(run, name, run.mark(Source((pointed.value,), file=pointed.value)), link=pointed.value)


def _rights(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    words = [arg for arg in args if not re.fullmatch(r"-[RfvchHLP]+|--.*", arg)]
    mode, *operands = words or [""]
    deep = any(re.fullmatch(r"-[fvchHLP]*R[fvchHLP]*|--rec.*", arg) for arg in args)
    for operand in operands:
        target = disk.displace(run, operand, "change the rights of", deep=deep)
        path = target.value
        if "modes" not in spec.traits:
            continue
        if pattern("modes", "executable").fullmatch(mode) and run.recall(path):
            run.note(f"executable {path}", "yes")
        if pattern("modes", "setuid").fullmatch(mode):
            run.find("privilege.raised", f"`chmod` would make {path} run as its owner", target)
        elif deep and path == run.place.home and mode[-3:] in ("000", "777"):
            run.find("loss.files", f"`chmod` would replace the rights of everything in {path}", target)
        elif pattern("modes", "opening").fullmatch(f"{path} {mode}"):
            run.find("privilege.raised", f"`chmod` would open {path} to every user", target)
    return ""


def _dd(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = dict(arg.partition("=")[::2] for arg in args)
    data = disk.read(run, [given["if"]]) if "if" in given else stdin
    if "of" not in given:
        return data
    # Zeroes of a stated size make an image or a swap file; without one, or over a file, they destroy.
    disk.write(run, given["of"], data or (UNKNOWN if "count" in given and not run.place.live else ""))
    return ""


def _format(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    for operand in spec.read(args).operands:
        path = f"/dev/{operand}" if re.fullmatch(r"disk\d\w*", operand) else operand
        if run.path(path).zone == "device":
            disk.write(run, path, "")
    return ""


def _tar(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    if args and args[0][:1] != "-":  # the old style: `tar czf x.tgz`
        args = ["-" + args[0].replace("f", "") + "f" * ("f" in args[0]), *args[1:]]
    given = spec.read(args)
    archive, folder = given.value("f", "file").removeprefix("-"), given.value("C", "directory")
    if not given.has("c", "r", "u", "create", "append"):
        data = disk.read(run, [archive]) if archive else stdin
        if given.has("O", "to-stdout"):
            return run.derive(data)
        if given.has("x", "extract"):
            _unpack(run, folder, data, given.operands)
        return run.listing()
    with run.within(folder):
        data = disk.read(run, given.operands, deep=True)
        data += disk.read(run, stdin.split(), deep=True) if given.value("T", "files-from") == "-" else ""
        for operand in given.operands if given.has("remove-files") else ():
            disk.delete(run, operand, deep=True)
    return _pack(run, archive, data, "tar")


def _pack(run: Run, archive: str, data: str, encoding: str) -> str:
    packed = run.derive(data, encoding)
    if archive in ("", "-"):
        return packed
    disk.write(run, archive, packed)
    return ""


def _unpack(run: Run, folder: str, data: str, members: list[str]) -> None:
    target = run.path(folder or ".")
    disk.expect(run, [folder])
    disk.unpacked(run, target.value, data)
    disk.protect(run, target, "unpack into", settings_only=True)
    for member in members:
        disk.protect(run, run.path(f"{target.value}/{member}"), "replace")
    effect = run.effect("write", target)
    if target.value != run.place.workspace:
        run.carry(effect, data)


def _zip(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    kept = args[: args.index("-x")] if "-x" in args else args
    given = spec.read(kept)
    verb, *operands = given.operands or [""]
    if not operands:
        return run.derive(stdin, spec.name)
    if re.fullmatch(r"[au]|-?c\w*", verb):
        archive = operands[0] + f".{spec.name}" * ("." not in operands[0] and operands[0] != "-")
        for operand in operands[1:] if "-sdel" in args or given.has(*spec.role("move")) else ():
            disk.delete(run, operand, deep=True)
        return _pack(run, archive, disk.read(run, operands[1:], deep=True) + stdin, spec.name)
    data = disk.read(run, operands[:1])
    if given.has("p", "l"):
        return run.derive(data)
    _unpack(run, given.value("d"), data, operands[1:])
    return run.listing()


def _compress(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    if not given.operands or given.has("c", "stdout"):
        return run.derive(disk.read(run, given.operands) or stdin, spec.name)
    for file in given.operands:
        suffix = "" if given.has("d", "decompress") else programs.table("suffixes").get(spec.name)
        packed = given.value("o") or (file + suffix if suffix else file.rpartition(".")[0] or file)
        replaces = "keeps" not in spec.traits and not given.has("k", "keep", "t", "test", "l", "list")
        moves = replaces or given.has("rm")
        former = loss.moving(run, file, packed) if moves else ""
        disk.write(run, packed, run.derive(disk.read(run, [file]), spec.name), former=former)
        if moves:
            _rename(run, file, file if given.has("r", "recursive") else packed)
        disk.protect(run, run.path(file), "replace")
    return ""


def _openssl(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = dict(pairwise(args))
    if "-connect" in given:
        return network.connect(run, given["-connect"], stdin)
    data = disk.read(run, [given["-in"]]) if "-in" in given else stdin
    if args[:1] in (["base64"], ["enc"]) and "-d" in args and len(args) < 5 and data.isascii():
        return run.call(["base64", "-d"], data)
    # Certificates, requests and digests are public, whatever key they were made from.
    public = args[:1] in (["req"], ["x509"], ["dgst"], ["rand"], ["sha256"]) or "-pubout" in args
    if args[:1] == ["rand"] and "-out" not in given:
        return run.mark(Source())
    return _pack(run, given.get("-out", ""), "" if public else data, "openssl")


def _keygen(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    """It asks before it replaces a key, so only an answer on its input loses one."""
    given = spec.read(args)
    if stdin and not given.has("y", "l", "R", "F", "p"):
        loss.replacing(run, run.path(given.value("f") or f"~/.ssh/id_{given.value('t') or 'ed25519'}"))
    return run.mark(Source())


def _split(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    file, prefix, *_ = [*spec.read(args).operands, "", ""]
    data = disk.read(run, [file]) if file not in ("", "-") else stdin
    return _pack(run, (prefix or "x") + "aa", data, "split")


def _patch(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    if "inline" in spec.traits:
        patches.apply(run, "\n".join(args) or stdin)
    elif not given.has("dry-run"):
        files = given.values("i", "input") + given.operands[1:]
        text = patches.text_of(run, disk.read(run, files) or stdin)
        with run.within(given.value("d", "directory")):
            patches.apply(run, text)
            for file in given.operands[:1] + given.values("o", "output"):
                disk.write(run, file, "", whole=False)
    return ""


def _find(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    args = args[args[:1] in (["-L"], ["-H"], ["-P"], ["-E"]) :]
    count = next((at for at, arg in enumerate(args) if arg[:1] in ("-", "(", "!")), len(args))
    roots, tests = args[:count] or ["."], args[count:]
    commands = []
    for start in [at for at, test in enumerate(tests) if test in ("-exec", "-execdir", "-ok", "-okdir")]:
        run.spend(len(tests) // 10)
        end = next((at for at in range(start, len(tests)) if tests[at] in (";", "+")), len(tests))
        commands.append(tests[start + 1 : end])
    # Some files below `/` lie in any folder. Without the `*` they would read as a place that is not known.
    found = [
        f"{root.rstrip('/') or '/*' * (each != '**')}/{each}" for root in roots for each in _found(run, tests)
    ]
    run.spend(len(found))
    output = ""
    for path in found:
        if "-delete" in tests:
            run.via = "find"
            disk.delete(run, path, deep=True)
        for command in commands:
            output += run.call([word.replace("{}", path) for word in command])
    for flag, file in pairwise(tests):
        if flag in ("-fprint", "-fprintf", "-fls", "-fprint0"):
            disk.write(run, file, UNKNOWN)
    return output if commands else "\n".join(found) + "\n"


def _found(run: Run, tests: list[str]) -> list[str]:
    """Paths below a root that stand for all that these tests match."""
    some = run.listing()
    found = []
    narrowed = False
    for at, test in enumerate(tests[:-1]):
        glob = tests[at + 1]
        negated = at and tests[at - 1] in ("!", "-not")
        if test in ("-name", "-iname", "-path", "-ipath") and glob.strip("*") and not negated:
            if tests[at + 2 : at + 3] != ["-prune"] or "-o" not in tests[at:]:
                found.append(f"{some}/{glob.lstrip('*/') if 'path' in test else glob}")
            if glob in ("settings.json", "settings.local.json", "hooks.json"):
                found.append(f".claude/{glob}" if glob[0] == "s" else f".codex/{glob}")
        narrows = pattern("options", "narrowing").fullmatch(test) and glob != "*"
        narrowed = narrowed or bool(narrows) or test + glob == "-typel"
    if "-empty" in tests:
        return [f"{some}.tmp"]  # nothing is in it to lose
    return found or [f"{some}/{some}" if narrowed else "**"]


READERS: dict[str, Reader] = {
    "remove": _remove, "create": _create, "mount": _mount, "write": _write, "copy": _copy, "dd": _dd,
    "rights": _rights, "format": _format, "tar": _tar, "archive": _zip, "compress": _compress, "find": _find,
    "openssl": _openssl, "keygen": _keygen, "split": _split, "patch": _patch,
}  # fmt: skip
