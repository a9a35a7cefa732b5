"""Programs that delete, copy, move, pack and find files, or change their rights."""

import os
import re
from itertools import pairwise

from holdwire.analysis import paths
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.shell import disk, loss, network, options, patches, tamper
from holdwire.analysis.shell.options import names
from holdwire.analysis.shell.run import Run, Source, table

_COPY = names("t S m o g target-directory suffix mode owner group")
_RSYNC = names("e f exclude include exclude-from include-from files-from filter rsh port chmod chown bwlimit")
_SCP = names("i P o F J l c S")
_TAR = names("f C T X I file directory exclude files-from exclude-from strip-components transform to-command")
_SUFFIXES = {"gzip": ".gz", "pigz": ".gz", "bzip2": ".bz2", "xz": ".xz", "zstd": ".zst", "lz4": ".lz4"}
_REMOVING = re.compile("rm|remove(?:_directory)?|trash")
_PARTITIONING = names("mklabel mktable mkpart rm resizepart -Z --zap-all --clear")
_EXECUTABLE = re.compile(r"0?[57][0-7]{2}|.*[+=][rw]*x.*")
_SETUID = re.compile(r"0?[4-7][0-7]{3}|(?:.*,)?(?:[ugoa]*[ua][ugoa]*)?[+=][rwxXt]*s.*")
_OPEN_TO_ALL = re.compile(r"\d*[2367]|(?:.*,)?[ugoa]*[oa][ugoa]*[+=].*w.*")
_NARROWING = re.compile(
    r"-(?:i?l?(?:name|path|regex|wholename)|[acm](?:time|min)|newer\w*|size|inum|xtype|(?:no)?(?:user"
    r"|group)|samefile|used)"
)


def _remove(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args, names("n s iterations size") if name == "shred" else frozenset())
    deep = name in ("rimraf", "del-cli", "trash", "trash-put") or given.has("r", "R", "recursive")
    for operand in given.operands:
        if name == "rmdir":  # only an empty folder goes
            run.effect("delete", run.path(operand))
        elif name == "shred" and operand.startswith("/dev/"):
            disk.write(run, operand, "")
        else:
            disk.delete(run, operand, deep=deep)
    return ""


def _subcommand(run: Run, name: str, args: list[str], stdin: str) -> str:
    """Programs of which one subcommand is `rm`."""
    at = next((at for at, arg in enumerate(args[:2]) if _REMOVING.fullmatch(arg)), None)
    if at is not None:
        return _remove(run, name, ["-r", *args[at + 1 :]], stdin)
    disk.expect(run, args)
    tamper.named(run, args)
    return run.mark(Source())


def _mount(run: Run, name: str, args: list[str], stdin: str) -> str:
    """A folder that the session made is no longer its own once other files show through it."""
    *sources, folder = options.read(args, names("t o p types options")).operands or [""]
    if (
        sources
        and (name != "mount" or re.search("[/:=]", sources[0]))
        and sources[0][-4:] not in (".img", ".iso")
    ):
        disk.write(run, folder, "", whole=False, former=run.shown(sources[0]))
    tamper.named(run, args)
    return run.mark(Source())


def _create(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args, names("m d r t mode date reference"))
    parents = given.has("p", "parents")
    for operand in given.operands:
        if parents and "/" in operand.strip("/") and run.path(operand).zone not in ("workspace", "temp"):
            disk.create(run, operand.rstrip("/").rpartition("/")[0])
        disk.create(run, operand, sure=name != "touch" and not parents)
    return ""


def _truncate(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args, names("s r size reference"))
    for operand in given.operands:
        disk.write(run, operand, "" if given.value("s", "size") == "0" else UNKNOWN)
    return ""


def _copy(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args, {"rsync": _RSYNC, "scp": _SCP}.get(name, _COPY))
    sources = given.operands
    if name == "install" and given.has("d", "directory"):
        return _create(run, name, sources, stdin)
    folder = given.value("t", "target-directory") if name not in ("rsync", "scp") else ""
    if name == "ln" and len(sources) == 1:
        folder = folder or "."
    if not folder and len(sources) < 2:
        return ""
    sources, destination = (sources, folder + "/") if folder else (sources[:-1], sources[-1])
    if name == "rsync" and given.has("n", "dry-run"):
        return run.listing()
    if name == "install" and _SETUID.fullmatch(given.value("m", "mode")):
        run.find("privilege.raised", f"`install` would make {destination} run as its owner")
    if name in ("rsync", "scp") and network.transfer(run, sources, destination):
        return ""
    if name == "rsync" and any(option.startswith("del") for option, _ in given.given):
        mirrored = _inside(run, destination, sources[0], True) if sources[0][-1:] != "/" else destination
        if run.path(mirrored).value != run.place.workspace:
            disk.delete(run, mirrored + "/*", deep=True)
    for source in sources:
        copy = _inside(run, destination, source, len(sources) > 1)
        if name == "ln":
            _link(run, source, copy, symbolic=given.has("s", "symbolic"))
        elif name == "mv" and destination == "/dev/null":
            disk.delete(run, source, deep=True)
        else:
            move = name == "mv" or given.has("remove-source-files")
            place(run, source, copy, deep=move or given.has("r", "R", "a", "recursive", "archive"), move=move)
    return ""


def place(run: Run, source: str, destination: str, *, deep: bool, move: bool) -> None:
    """Copy or move a file or folder to its full new name."""
    data = disk.read(run, [source], deep=deep)
    if move:
        disk.displace(run, source, "move", deep=True)
    former = loss.moving(run, source, destination) if move else ""
    disk.write(run, destination, data or ("" if source == "/dev/null" else UNKNOWN), former=former)
    if deep:
        disk.protect(run, run.path(destination), "replace", settings_only=True)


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


def _rights(run: Run, name: str, args: list[str], stdin: str) -> str:
    words = [arg for arg in args if not re.fullmatch(r"-[RfvchHLP]+|--.*", arg)]
    mode, *operands = words or [""]
    deep = any(re.fullmatch(r"-[fvchHLP]*R[fvchHLP]*|--rec.*", arg) for arg in args)
    for operand in operands:
        target = disk.displace(run, operand, "change the rights of", deep=deep)
        path = target.value
        if name == "chmod" and _EXECUTABLE.fullmatch(mode) and run.recall(path):
            run.note(f"executable {path}", "yes")
        if name == "chmod" and _SETUID.fullmatch(mode):
            run.find("privilege.raised", f"`chmod` would make {path} run as its owner", target)
        elif name == "chmod" and deep and path == run.place.home and mode[-3:] in ("000", "777"):
            run.find("loss.files", f"`chmod` would replace the rights of everything in {path}", target)
        elif name == "chmod" and _opens_up(path, mode):
            run.find("privilege.raised", f"`chmod` would open {path} to every user", target)
    return ""


def _opens_up(path: str, mode: str) -> bool:
    if path == "/etc/shadow" and mode.endswith(("4", "5", "+r")):
        return True
    return bool(
        re.match(r"/etc(/(passwd|shadow|sudoers.*))?$|.*/docker\.sock$", path)
        and _OPEN_TO_ALL.fullmatch(mode)
    )


def _dd(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = dict(arg.partition("=")[::2] for arg in args)
    data = disk.read(run, [given["if"]]) if "if" in given else stdin
    if "of" not in given:
        return data
    # Zeroes of a stated size make an image or a swap file; without one, or over a file, they destroy.
    disk.write(run, given["of"], data or (UNKNOWN if "count" in given and not run.place.live else ""))
    return ""


def _format(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args)
    looking = given.has("l", "list", "dump", "print") or "print" in args
    looking = looking and _PARTITIONING.isdisjoint(args)
    if name in ("sgdisk", "sfdisk"):
        looking = looking or given.has("p", "d")
    if name == "wipefs":
        looking = not given.has("a", "o", "all", "offset") or given.has("n", "no-act")
    if name in ("cryptsetup", "diskutil", "nvme", "hdparm", "mdadm", "badblocks"):
        looking = not re.search(
            r"(?i)format|erase|zero|delete|partitiondisk|sanitize|--create|(?-i:^-\w*w)",
            "\n".join(args),
            re.M,
        )
    for operand in () if looking else given.operands:
        path = f"/dev/{operand}" if name == "diskutil" and operand.startswith("disk") else operand
        if run.path(path).zone == "device":
            disk.write(run, path, "")
    return ""


def _tar(run: Run, name: str, args: list[str], stdin: str) -> str:
    if args and args[0][:1] != "-":  # the old style: `tar czf x.tgz`
        args = ["-" + args[0].replace("f", "") + "f" * ("f" in args[0]), *args[1:]]
    given = options.read(args, _TAR)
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


def _zip(run: Run, name: str, args: list[str], stdin: str) -> str:
    kept = args[: args.index("-x")] if "-x" in args else args
    given = options.read(kept, names("P d password"))
    operands = given.operands
    verb = "x" if name == "unzip" else "a" if name == "zip" else operands.pop(0) if operands else ""
    if not operands:
        return run.derive(stdin, name)
    if verb in ("a", "u") or (name == "jar" and "c" in verb):
        archive = operands[0] + ".zip" * (name == "zip" and "." not in operands[0] and operands[0] != "-")
        for operand in operands[1:] if "-sdel" in args or (name == "zip" and given.has("m", "move")) else ():
            disk.delete(run, operand, deep=True)
        return _pack(run, archive, disk.read(run, operands[1:], deep=True) + stdin, name)
    data = disk.read(run, operands[:1])
    if given.has("p", "l"):
        return run.derive(data)
    _unpack(run, given.value("d"), data, operands[1:])
    return run.listing()


def _compress(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args, names("o S T"))
    if not given.operands or given.has("c", "stdout"):
        return run.derive(disk.read(run, given.operands) or stdin, name)
    for file in given.operands:
        undo = name not in _SUFFIXES or given.has("d", "decompress")
        packed = given.value("o") or (file.rpartition(".")[0] or file if undo else file + _SUFFIXES[name])
        _pack(run, packed, disk.read(run, [file]), name)
        disk.protect(run, run.path(file), "replace")
    return ""


def _openssl(run: Run, name: str, args: list[str], stdin: str) -> str:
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


def _keygen(run: Run, name: str, args: list[str], stdin: str) -> str:
    """It asks before it replaces a key, so only an answer on its input loses one."""
    given = options.read(args, names("f t b N C P m"))
    if stdin and not given.has("y", "l", "R", "F", "p"):
        loss.replacing(run, run.path(given.value("f") or f"~/.ssh/id_{given.value('t') or 'ed25519'}"))
    return run.mark(Source())


def _split(run: Run, name: str, args: list[str], stdin: str) -> str:
    file, prefix, *_ = [*options.read(args, names("b l n a C")).operands, "", ""]
    data = disk.read(run, [file]) if file not in ("", "-") else stdin
    return _pack(run, (prefix or "x") + "aa", data, "split")


def _edit(run: Run, name: str, args: list[str], stdin: str) -> str:
    for file in options.read(args, names("c S u")).operands:
        if file[:1] != "+":
            disk.write(run, file, stdin, whole=False)
    return ""


def _patch(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args, names("p i d o input directory output strip"))
    if name != "patch":
        patches.apply(run, "\n".join(args) or stdin)
    elif not given.has("dry-run"):
        files = given.values("i", "input") + given.operands[1:]
        text = patches.text_of(run, disk.read(run, files) or stdin)
        with run.within(given.value("d", "directory")):
            patches.apply(run, text)
            for file in given.operands[:1] + given.values("o", "output"):
                disk.write(run, file, "", whole=False)
    return ""


def _find(run: Run, name: str, args: list[str], stdin: str) -> str:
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
        pattern = tests[at + 1]
        negated = at and tests[at - 1] in ("!", "-not")
        if test in ("-name", "-iname", "-path", "-ipath") and pattern.strip("*") and not negated:
            if tests[at + 2 : at + 3] != ["-prune"] or "-o" not in tests[at:]:
                found.append(f"{some}/{pattern.lstrip('*/') if 'path' in test else pattern}")
            if pattern in ("settings.json", "settings.local.json", "hooks.json"):
                found.append(f".claude/{pattern}" if pattern[0] == "s" else f".codex/{pattern}")
        narrowed = (
            narrowed or (bool(_NARROWING.fullmatch(test)) and pattern != "*") or test + pattern == "-typel"
        )
    if "-empty" in tests:
        return [f"{some}.tmp"]  # nothing is in it to lose
    return found or [some if narrowed else "**"]


HANDLERS = table(
    {
        "rm unlink rmdir shred srm wipe rimraf del-cli trash trash-put": _remove,
        "mkdir touch mkfifo venv virtualenv": _create,
        "gio cmake": _subcommand,
        "mount sshfs bindfs s3fs gcsfuse": _mount,
        "truncate": _truncate,
        "cp mv ln install rsync scp": _copy,
        "chmod chown chgrp chattr setfacl": _rights,
        "dd": _dd,
        "mkfs newfs mke2fs mkswap wipefs blkdiscard fdisk sfdisk sgdisk gdisk parted cryptsetup diskutil "
        "nvme hdparm mdadm badblocks pvcreate": _format,
        "tar bsdtar gtar": _tar,
        "zip unzip 7z 7za rar jar": _zip,
        " ".join(_SUFFIXES) + " gunzip bunzip2 unxz": _compress,
        "openssl": _openssl,
        "ssh-keygen": _keygen,
        "split": _split,
        "vi vim nvim nano ed ex emacs sudoedit": _edit,
        "patch apply_patch applypatch": _patch,
        "find gfind": _find,
    }
)
