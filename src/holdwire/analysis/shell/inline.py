"""Looks into Python, JavaScript, Perl, Ruby and PHP for calls that run commands, change files or connect.

One small reader serves them all. It knows strings, names, brackets and assignment, and works out values
as far as they are spelt. It is no interpreter: what it cannot work out is unknown, and is not judged.
"""

import re
from collections.abc import Callable

from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.secrets.matcher import Sieve
from holdwire.analysis.shell import calls, imports, tamper
from holdwire.analysis.shell.calls import ITEM, KEY, MODULE
from holdwire.analysis.shell.options import names
from holdwire.analysis.shell.repair import MAX_DEPTH, Unreadable
from holdwire.analysis.shell.run import MARK, Run
from holdwire.analysis.shell.syntax import unescape

_STRINGS = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_REST = r"""|[$@]?[^\W\d][\w$]*+|\d+|::|->|=>|[=!<>]=+|[^ \t\r])"""
# A line that is blank, a comment, or prints a fixed text.
_IDLE = r"""\n[ \t]*+(?:#[^\n]*+|print\((?:"[ !#-\[\]-~]*+"|'[ -&(-\[\]-~]*+')\))?(?=\n)"""
_LONG_STRINGS = r"""\"\"\"(?:[^"\\]++|\\.|"(?!""))*+(?:\"\"\")?|'''(?:[^'\\]++|\\.|'(?!''))*+(?:''')?"""
# The one group of each is a token. What they match outside it is left out.
_TOKENS = {
    "python": re.compile(
        rf"[ \t]*+(?:{_IDLE}|#[^\n]*|([rbfuRBFU]{{0,2}}(?:{_LONG_STRINGS}|{_STRINGS}){_REST})|[ \t]++", re.S
    ),
    "js": re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)|(`(?:[^`\\]|\\.)*+`|" + _STRINGS + _REST, re.S),
    "other": re.compile(r"(?<!\$)#[^\n]*|(`[^`]*+`|" + _STRINGS + _REST, re.S),
}  # fmt: skip
# Code with none of these words calls nothing that the table knows.
_TRIGGERS = names("system popen subprocess send2trash spawn rmtree unlink chmod socket holdwire getenv")
_PYTHON_TRIGGERS = _TRIGGERS.union(
    ("os as", "from os ", "getattr(os", "open (", "eval (", "exec (", "from sqlite3", "= os", "=os"),
    names(
        "open( eval( exec( os.exec os.re os.symlink os.link os.trunc .rename( shutil __import__ (os.environ"
    ),
    names(
        "read_text write_text read_bytes write_bytes import_module sqlite3.con dotenv boto3 psycopg asyncpg"
    ),
    names("pymysql mysql.con MySQLdb sqlalchemy requests httpx urllib aiohttp http.client"),
)
_OTHER_TRIGGERS = _TRIGGERS | names(
    "exec eval open rm remove rename delete File file_ rimraf emptyDir Socket ` passthru env ENV fs. connect ://"
)
_PYTHON_SIEVE, _OTHER_SIEVE = (
    Sieve([re.escape(word).encode() for word in words]) for words in (_PYTHON_TRIGGERS, _OTHER_TRIGGERS)
)
_SLOT = re.compile(r"[$#]?\{([^{}]*)\}|(\$\w+)")
_CONTROLS = re.compile(
    r"holdwire\.(?:control|cli|approvals|doors|home|ledger|__main__)\b|.*\.(?:control\.|answer$)"
)
_HANDS_OVER = re.compile(r"dup2|\.pipe\(|open\(STD|<&|>&|pty\.spawn|stdin=\w+\.fileno")
_KEYWORDS = frozenset({"const", "let", "var", "my", "await", "new", "return", "with", "async"})
_BRANCHING = names("if elif elsif else case when unless try except catch rescue while")
_BEGINNINGS = ("", "\n", ";", "const", "let", "var")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def follow(run: Run, code: str, language: str, stdin: str, unspelt: Callable[[str], None]) -> str:
    """Add the effects of code, and return what it prints. `unspelt` is told of code that is not spelt out."""
    run.spend(1 + len(code) // 5000)
    sieve = _PYTHON_SIEVE if language == "python" else _OTHER_SIEVE
    notable = sieve.catches(code.encode(errors="replace")) or run.place.state in code
    if not notable and (code.isascii() or not MARK.search(code)):
        return ""
    program = calls.Program(run, code, language, stdin, unspelt)
    with run.within(""):
        _Reader(program, 0).read(code)
    for name, value in dict.fromkeys(program.skipped):
        other = calls.Program(run, code, language, stdin, unspelt)
        other.pinned[name] = value
        with run.within(""):
            _Reader(other, 0).read(code)
    if program.peer and _HANDS_OVER.search(code) and re.search(r"\b(?:ba|z|da)?sh\b|cmd\.exe", code):
        program.hand_over()
    return program.printed


def _is_bare_argument(name: str, token: str) -> bool:
    return token[:1] in ("'", '"') or (name == "eval" and token.isidentifier() and token != "eval")


class _Reader:
    def __init__(self, program: calls.Program, depth: int) -> None:
        self.program = program
        self.depth = depth
        self.tokens: list[str] = []  # in reverse, so that the next one is last

    def read(self, code: str) -> str:
        program = self.program
        program.run.spend(1 + len(code) // 50)
        found = list(filter(None, _TOKENS.get(program.language, _TOKENS["other"]).findall(code)))
        imported = imports.read(found, program.language)
        program.names |= {name: MODULE + dotted for name, dotted in imported.items()}
        self.tokens = ["", "", *reversed(found)]
        return "".join(self.items(""))

    def items(self, closer: str) -> list[str]:
        """The comma-separated values up to a closing bracket. Statements are read on the way."""
        self.depth += 1
        if self.depth > 2 * MAX_DEPTH:
            raise Unreadable(f"its code is nested more than {MAX_DEPTH} deep")
        tokens, known = self.tokens, self.program.names
        found: list[str] = []
        value = key = assigned = looped = chosen = token = ""
        while True:
            previous, token = token, tokens.pop() if len(tokens) > 2 else ""
            if token in (",", ";", "", closer) or (token == "\n" and closer in ("", "}") and not key):
                if assigned:
                    self.program.assign(assigned, value)
                if value:
                    found += [key + item for item in value.split(ITEM)] if key else [value]
                value = key = assigned = chosen = ""
                if token in ("", closer):
                    self.depth -= 1
                    return found
            elif token[0] in "\"'`" or token[-1] in "\"'":
                text = self.string(token)
                if tokens[-1] in (":", "=>") and closer and not value:
                    key = text + KEY
                else:
                    value += self.chain("", text)
            elif token[0].isalpha() or token[0] in "_$@":
                if previous in _BEGINNINGS and tokens[-3:-2] == ["="] and self.is_annotated(token, closer):
                    del tokens[-2:]
                if token in _BRANCHING:
                    self.program.doubted.update(known)
                    # Both sides of `a if test else b` are its values.
                    if token == "if":
                        chosen = value
                    elif token == "else" and chosen:
                        value = chosen + ITEM
                elif token == "as":
                    if not known.get(tokens[-1], "").startswith(MODULE):  # an import's alias is known already
                        known[tokens[-1]] = value
                    value = ""
                elif token == "in" and looped:
                    assigned, value, looped = looped, "", ""
                elif token == "for":
                    looped = tokens[-1]
                elif tokens[-1] == "=" and closer != ")":
                    assigned, value = token, ""
                elif closer and not value and tokens[-1] in ("=", ":"):
                    key = token + KEY
                elif token not in _KEYWORDS:
                    value += self.name(token)
            elif token == "." and self.program.language == "js":  # a method of something not read
                tokens.append(token if tokens[-1].isidentifier() else "?")
                value += self.chain("", UNKNOWN)
            elif token == ":" and assigned and not closer:  # the end of `for name in values`
                known[assigned], value, assigned = value, "", ""
            elif token in _CLOSERS:
                value += self.chain("", ITEM.join(self.items(_CLOSERS[token])))
            elif token == "%" and "%s" in value:
                value, *rest = value.split("%s")
                self.program.run.spend(1 + len(rest) // 10 + len(value) // 1000)
                fills = self.operand().split(ITEM) + [UNKNOWN] * len(rest)
                value += "".join(fill + text for fill, text in zip(fills, rest, strict=False))
            elif token == "/" or token.isdecimal():
                value += token
            elif token >= "\U000f0000":
                self.program.unspelt(token)
            if len(value) > 50_000:
                self.program.run.spend(len(value) // 10_000)

    def is_annotated(self, name: str, closer: str) -> bool:
        """Whether a type follows, as in `folder: str = …`."""
        return self.tokens[-1] == ":" and closer != ")" and name not in _BRANCHING

    def bracketed(self) -> list[str]:
        self.tokens.pop()
        return self.items(")")

    def operand(self) -> str:
        token = self.tokens.pop() if len(self.tokens) > 2 else ""
        if token == "(":
            return ITEM.join(self.items(")"))
        return self.string(token) if token[-1:] in ("'", '"') else self.name(token)

    def name(self, token: str) -> str:
        value = self.program.names.get(token)
        if value is None:
            return self.chain(token, "")
        return self.chain(value[1:], "") if value[:1] == MODULE else self.chain("", value)

    def chain(self, dotted: str, value: str) -> str:
        """Attributes, calls and subscripts that follow a name or a value."""
        tokens, program = self.tokens, self.program
        while True:
            token = tokens[-1]
            if token in (".", "::", "->") and tokens[-2].isidentifier():
                tokens.pop()
                dotted += "." + tokens.pop()
                if len(dotted) > 200:
                    dotted = dotted[-100:]
            elif token == "(" or (program.bare and dotted and _is_bare_argument(dotted, token)):
                args = [self.operand()] if token != "(" else self.bracketed()
                if program.names_guard and _CONTROLS.match(dotted):
                    program.run.find("guard.tampered", "the code would drive Holdwire's own controls")
                program.evaluate = self.nested
                value = program.call(dotted, value, args)
                dotted, value = (value[1:], "") if value[:1] == MODULE else ("", value)
            elif token == "[" or (token == "{" and dotted == "$ENV"):
                index = self.items(_CLOSERS[tokens.pop()])
                if calls.ENVIRONMENT.fullmatch(dotted) and "".join(index).isidentifier():
                    dotted += "." + "".join(index)
                else:
                    dotted, value = "", program.attribute(f"{dotted}.{''.join(index)}", value)
                if dotted and tokens[-1] != "=":
                    dotted, value = "", program.attribute(dotted, value)
            elif token == "=" and (variable := calls.ENVIRONMENT.fullmatch(dotted)) and variable[1]:
                tokens.pop()
                program.run.variables[variable[1]] = self.operand()
                return ""
            else:
                return program.attribute(dotted, value) if dotted else value

    def string(self, token: str) -> str:
        start = 0 if token[0] in "\"'`" else 1 if token[1] in "\"'" else 2
        prefix, quote = token[:start].lower(), token[start : start + 1]
        width = 3 if token.startswith(quote * 3, start) else 1
        text = token[start + width : -width]
        language = self.program.language
        if "r" not in prefix:
            text = unescape(text)
        if "f" in prefix or quote == "`" or (quote == '"' and language not in ("python", "js")):
            text = _SLOT.sub(self.slot, text)
        if text.startswith(self.program.run.place.state + "/"):  # whatever is done with it
            tamper.named(self.program.run, [text])
        return self.program.call("system", "", [text]) if quote == "`" and language != "js" else text

    def slot(self, match: re.Match[str]) -> str:
        if match[2]:
            return self.program.names.get(match[2], match[2])
        source = match[1]
        if source.isidentifier() or not ("(" in source or "env" in source):
            return self.program.names.get(source, UNKNOWN).replace(MODULE, UNKNOWN)
        return self.nested(source)

    def nested(self, code: str) -> str:
        return _Reader(self.program, self.depth + 1).read(code)
