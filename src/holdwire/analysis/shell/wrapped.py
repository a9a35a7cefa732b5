"""Finds a command among the arguments of a program that Holdwire does not know, since any may be a wrapper.

`doppler run -- terraform destroy` is judged as `terraform destroy` too. The specs keep that from
mistaking a program's own subcommands and messages for commands.
"""

import re

from holdwire.analysis.programs import pattern, words
from holdwire.analysis.programs.options import Spec
from holdwire.analysis.shell.run import MARK, Run
from holdwire.analysis.shell.where import LAUNCHER

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_SCRIPT = re.compile(r"(?:.*/)?[^./-][^./]*(?:\.(?:sh|bash|py))?")


def follow(run: Run, spec: Spec, args: list[str], stdin: str, *, marked: bool = False) -> str | None:
    """The output of the arguments' command, if any. With `marked`, only `--` or a verb starts one."""
    own = "closed" in spec.traits
    marked = marked or own
    via, guessed, output = run.via, run.guessed, None
    run.spend(len(args) // 50)
    for at, word in enumerate(args):
        before = args[at - 1] if at else ""
        sure = before in words("starting")
        marked = marked and not sure
        if marked or (before[:2] == "--" and pattern("options", "text").fullmatch(before)):
            continue
        if _is_program(run, word, args[at + 1 : at + 30], "" if own else before):
            run.guessed = guessed or before != "--"
            settings = [arg for arg in args[:at] if ASSIGNMENT.match(arg)]
            if at and "direct" not in spec.traits:
                settings.append(f"{LAUNCHER}={run.shown(' '.join([run.setting(LAUNCHER), *args[:at][:20]]))}")
            output = (output or "") + run.call(["env", *settings, "--", *args[at:]], stdin)
            # It may have been an option's value or a profile's name, as in `--user git` or `exec node`.
            if before == "--" or not (sure or before[:1] == "-" or "--" in args[at:]):
                break
            marked = before[:1] != "-" or _runs_others(run.spec(word), args[at:])
        elif " " in word and (text := _quoted(run, word, before)):
            with run.within(""):
                output = (output or "") + run.attempt(text)
        elif word in words("naming") and before[:1] != "-":
            marked = True
    run.via, run.guessed = via, guessed
    return output


def _runs_others(spec: Spec, rest: list[str]) -> bool:
    return spec.said.reader in ("wrapper", "ssh") or rest[1:2] in (["run"], ["exec"])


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
    needed = None if installed or before in words("starting") else run.spec(name).said.meant
    return not needed or bool(re.search(needed, "\n".join(rest)))


def _is_script(run: Run, word: str) -> bool:
    """Whether a word names a file that the session wrote or downloaded in order to run it."""
    path = run.absolute(word)
    if not (("/" in word or word.endswith(".sh")) and (content := run.recall(path))):
        return False
    return word.endswith(".sh") or bool(content.whole and run.noted(f"executable {path}"))


def _quoted(run: Run, word: str, before: str) -> str:
    """A command that is given as one argument."""
    option, text = word.split("=", 1) if re.match(r"--[\w-]+=", word) else (before, word)
    parts = text[:2000].split()
    if not parts or pattern("options", "text").fullmatch(option):
        return ""
    if option in words("starting") or pattern("options", "command").fullmatch(option):
        return text if any(run.knows(each.rpartition("/")[2]) for each in parts) else ""
    return text if parts[0] == "cd" or _is_program(run, parts[0], parts[1:], "") else ""
