"""Expands words as the shell would: variables, substitutions, braces and splitting."""

import re
from collections.abc import Callable

from holdwire.analysis import paths
from holdwire.analysis.shell.repair import CLOSE, COMMA, ELEMENT, OPEN, Unreadable
from holdwire.analysis.shell.run import MAX_TEXT, Run, Source
from holdwire.analysis.shell.syntax import Node, Variable, Word

Evaluate = Callable[[Node, str], str]
BREAK = "\ue004"  # between the words of `"$@"` or an array
_BRACED = re.compile(f"{OPEN}([^{OPEN}{CLOSE}]*){CLOSE}")
_UNBRACED = ((OPEN, "{"), (COMMA, ","), (CLOSE, "}"), (BREAK, " "), (ELEMENT, BREAK))
_FOLDER = re.compile(r"(?i)\w*(?:dir|folder|root|out|output|dest|target|build|prefix)")
_BLANKS = re.compile(f"[ \t\n\0{BREAK}]+")


def expand(run: Run, words: list[Word], evaluate: Evaluate, stdin: str) -> list[str]:
    """The arguments that words become."""
    fields: list[str] = []
    for word in words:
        if isinstance(word, str):
            if word.isascii():
                fields.append(word)
                continue
            split = [word]
        else:
            split = [field for field in _text(run, word, evaluate, stdin, split=True).split(BREAK) if field]
        for field in split:
            fields += _braces(run, field) if OPEN in field else [field]
        run.spend(len(split) // 10)
    return fields


def text(run: Run, word: Word, evaluate: Evaluate, stdin: str = "") -> str:
    """A word as one string, as in an assignment."""
    found = word if isinstance(word, str) else _text(run, word, evaluate, stdin, split=False)
    for special, meant in () if found.isascii() else _UNBRACED:
        found = found.replace(special, meant)
    return found


def _text(run: Run, word: Word, evaluate: Evaluate, stdin: str, *, split: bool) -> str:
    out = ""
    for part in word:
        if isinstance(part, str):
            out += part
            continue
        if isinstance(part, Variable):
            value = _variable(run, part, text(run, part.argument, evaluate))
        elif part.opener == "$(":
            value = evaluate(part.body, stdin).rstrip("\n")
        else:
            output = evaluate(part.body, stdin if part.opener == ">(" else "")
            value = "/dev/fd/" + run.mark(Source(text=output))
        run.spend(1 + len(value) // 20_000)
        if split and not part.quoted:
            for separator in run.variables.get("IFS", "")[:10]:
                value = value.replace(separator, BREAK)
            value = _BLANKS.sub(BREAK, value)
        out += value
        if len(out) > MAX_TEXT:
            raise Unreadable(f"a word grows past {MAX_TEXT} characters")
    return out


def _variable(run: Run, variable: Variable, argument: str) -> str:
    name, operator = variable.name, variable.operator.lstrip(":") or variable.operator
    value = run.environment("@" if name == "*" else name)
    known = value.isascii()
    if operator in ("", "?"):
        return value
    if operator in ("-", "="):
        # An inherited variable may be unset: judge the default, unless the variable may be a credential.
        is_path = "/" in argument or bool(argument and _FOLDER.fullmatch(name))
        unset = value in ("", paths.UNKNOWN) or (name not in run.variables and not known and is_path)
        if operator == "=" and unset:
            run.variables[name] = argument
        return argument if unset else value
    if operator == "+":
        return argument if value else ""
    if operator == "###":
        return run.mark(Source())
    if operator == "!!!":
        return run.environment(value) if known else run.derive(value)
    if operator in ("%", "%%"):
        return _trim(run, value, argument, operator)
    if known and operator in ("#", "##"):
        return _trim(run, value, argument, operator)
    old, _, new = argument.partition("/")
    if known and operator in ("/", "//") and old and not paths.is_pattern(old):
        run.spend(value.count(old) * len(new) // 1000)
        return value.replace(old, new, 1 if operator == "/" else -1)
    return run.derive(value)


def _trim(run: Run, value: str, pattern: str, operator: str) -> str:
    if len(value) > 250 or (value and run.source(value[0]).spare):  # what is left may be no cache
        return run.derive(value)
    run.spend(len(value) // 20)
    front = operator[0] == "#"
    cuts = range(len(value) + 1)
    for cut in cuts if front == (len(operator) == 1) else reversed(cuts):
        if paths.fits("x" + (value[:cut] if front else value[cut:]), "x" + pattern):
            return value[cut:] if front else value[:cut]
    return value


def _braces(run: Run, word: str) -> list[str]:
    match = _BRACED.search(word)
    if match is None:
        return [word]
    found = []
    for choice in match[1].split(COMMA):
        run.spend(1 + len(word) // 1000)
        found += _braces(run, word[: match.start()] + choice + word[match.end() :])
    return found
