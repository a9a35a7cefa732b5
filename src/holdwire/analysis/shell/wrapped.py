"""Finds a command among the arguments of a program that Holdwire does not know, since any may be a wrapper.

`doppler run -- terraform destroy` is judged as `terraform destroy` too. The tables keep that from
mistaking a program's own subcommands and messages for commands.
"""

import re

from holdwire.analysis.shell.options import names
from holdwire.analysis.shell.run import MARK, Run

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_STARTING = names("-- run exec x execute shell")  # a command usually follows these
# What follows these is looked at or fetched, and is not run.
_NAMING = names("install add search show info help describe check lint explain parse scan analyze analyse")
_COMMAND_OPTION = re.compile(r"-[cexs]|--?(?:command|cmd|exec\w*|run|script|shell)")
_TEXT_OPTION = re.compile(
    r"-[mdt]|--?(?:[\w-]+-)?(?:m(?:essage|sg)|title|body|desc\w*|summary|text|notes?|comment|reason|prompt|grep)"
)
# Programs whose words are their own subcommands or data, until they are told to run something.
_SELF_CONTAINED = names(
    """go cargo rustc rustup dotnet bazel bazelisk gradle gradlew mvn mvnw celery adb fastboot hg sl svn jj
    dvc pacman zypper yay choco winget scoop snap flatpak port pkg dpkg dpkg-query rpm apt-cache apt-mark
    update-alternatives ldd tldr info help whatis apropos compgen complete shellcheck shfmt notify-send say
    espeak logger wall figlet cowsay llm ollama ag ack pstree file strip objdump
    readelf otool codesign code"""
)
_A_PATH = r"(?m)^(?:[/~.]|\*$|\S*holdwire|-[fv]*[rR][fv]*$|--recursive|[u+]+s$|[4-7]\d{3}$)"
# Names that are ordinary subcommands too, and what the next arguments must hold for the program to be meant.
_AMBIGUOUS = {
    name: re.compile(pattern)
    for group, pattern in {
        "rm rmdir unlink rd del wipe trash cp mv ln install mount find touch truncate": _A_PATH,
        "shutdown halt init": r"\A(?:-[hrPfp]\b|now|\+\d|[06]\Z)",
        "reboot poweroff": r"\A(?:-|now|\Z)",
        "at batch": r"\A(?:now|noon|midnight|\d)",
        "open fetch host links http https ping": r"://|\.[^\x00-\x7f]|[^\x00-\x7f]\.",
        "env printenv": r"\A(?:\Z|-|[A-Z_]+\b)",
        "log": r"\Aerase",
        "mail script watch patch split console pass format type date": r"(?m)^-[cnsi]$|^\w+=|db[:.]",
    }.items()
    for name in group.split()
}
_SCRIPT = re.compile(r"(?:.*/)?[^./-][^./]*(?:\.(?:sh|bash|py))?")


def follow(run: Run, name: str, args: list[str], stdin: str, *, marked: bool = False) -> str | None:
    """The output of the arguments' command, if any. With `marked`, only `--` or a verb starts one."""
    own = name in _SELF_CONTAINED
    marked = marked or own
    via, guessed, output = run.via, run.guessed, None
    run.spend(len(args) // 50)
    for at, word in enumerate(args):
        before = args[at - 1] if at else ""
        sure = before in _STARTING
        marked = marked and not sure
        if marked or (before[:2] == "--" and _TEXT_OPTION.fullmatch(before)):
            continue
        if _is_program(run, word, args[at + 1 : at + 30], "" if own else before):
            run.guessed = guessed or before != "--"
            settings = [arg for arg in args[:at] if ASSIGNMENT.match(arg)]
            output = (output or "") + run.call(["env", *settings, "--", *args[at:]], stdin)
            # It may have been an option's value or a profile's name, as in `--user git` or `exec node`.
            if before == "--" or not (sure or before[:1] == "-" or "--" in args[at:]):
                break
            marked = before[:1] != "-" or _runs_others(word, args[at:])
        elif " " in word and (text := _quoted(run, word, before)):
            with run.within(""):
                output = (output or "") + run.attempt(text)
        elif word in _NAMING and before[:1] != "-":
            marked = True
    run.via, run.guessed = via, guessed
    return output


def _runs_others(word: str, rest: list[str]) -> bool:
    return word in ("sudo", "env", "ssh") or rest[1:2] in (["run"], ["exec"])


def _is_program(run: Run, word: str, rest: list[str], before: str) -> bool:
    if " " in word or "://" in word or len(word) > 300:
        return False
    if _SCRIPT.fullmatch(word) and not MARK.search(word) and (before == "--" or _is_script(run, word)):
        return True
    folder, _, name = word.rpartition("/")
    name = name.lower().removesuffix(".exe") if word.endswith(".exe") else name
    installed = folder.endswith("bin")
    if not run.knows(name) or (folder and not installed and not rest):
        return False
    needed = None if installed or before in _STARTING else _AMBIGUOUS.get(name)
    return not needed or bool(needed.search("\n".join(rest)))


def _is_script(run: Run, word: str) -> bool:
    """Whether a word names a file that the session wrote or downloaded in order to run it."""
    path = run.absolute(word)
    if not (("/" in word or word.endswith(".sh")) and (content := run.recall(path))):
        return False
    return word.endswith(".sh") or bool(content.whole and run.noted(f"executable {path}"))


def _quoted(run: Run, word: str, before: str) -> str:
    """A command that is given as one argument."""
    option, text = word.split("=", 1) if re.match(r"--[\w-]+=", word) else (before, word)
    words = text[:2000].split()
    if not words or _TEXT_OPTION.fullmatch(option):
        return ""
    if option in _STARTING or _COMMAND_OPTION.fullmatch(option):
        return text if any(run.knows(each.rpartition("/")[2]) for each in words) else ""
    return text if words[0] == "cd" or _is_program(run, words[0], words[1:], "") else ""
