"""Which files hold secrets, and which values in one are the secret ones."""

# ruff: noqa: E501 (a pattern is easier to read on one line)

import re
import tomllib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from holdwire.analysis.secrets.known import SHORTEST
from holdwire.analysis.secrets.names import is_common, is_password_name, is_placeholder, is_secret_name

STORES = tomllib.loads(Path(__file__).with_name("stores.toml").read_text("utf-8"))
_PATHS = {kind: "|".join(patterns) for kind, patterns in STORES["files"].items()}
_SECRET_FILE = re.compile(rf"/(?:{_PATHS['secret']}|(?:{_PATHS['folders']})/?\*?)\Z", re.I)
_PUBLIC = re.compile(_PATHS["public"], re.I)
_LIKELY = re.compile(_PATHS["likely"], re.I)
_PUBLIC_ENDINGS = (".pub", ".md", ".rst", ".py", ".js", ".ts", ".go", ".rs", ".rb")
_ONLY_SECRETS = re.compile(r"(?:\A|/)\.?secrets?(?:/[^/]+|\.\w+)\Z")
_FIXTURE = re.compile(r"/(?:tests?|__tests__|spec|testdata|test[_-]data|(?:__)?fixtures(?:__)?|examples?)/")

# NAME=value, "name": "value", name: value, and netrc's `password value`.
_SETTING = re.compile(
    rb"""(?<![\w.-])([A-Za-z_][\w.-]{0,80}+)(?:["']?[ \t]{0,20}[=:](?!//)[ \t]{0,20}|(?<=password)[ \t]+)"""
    rb"""(?:"((?:[^"\\\n]|\\.){1,4000}+)"|'([^'\n]{1,4000}+)'|(?![\w.-]{1,80}[ \t]*=[^=\s])([^\s"'{\[]\S{0,4000}+))"""
)
_LINE = re.compile(rb"^(?:[ \t]*\d+(?:\t|\xe2\x86\x92))?([!-~]{8,4000}+)\r?$", re.M)
_CODE = re.compile(rb"\s*[=:]\s+[A-Za-z_.]+[(\[]| = [a-z_]+[,;]?\Z")
_USER_INFO = re.compile(rb"://[^\s:/@]{0,100}:([^\s/]{1,200})@([\w.-]+)")
_BASE64_LIKE = re.compile(rb"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w+/=-]{20,}")
_WORDS = re.compile(rb"(?:[A-Z]?[a-z]{3,}+|[A-Z]{2,}+|\d++|[_/-])+")
_SHORTEST_HIDDEN = 4
_COLON_ROW = re.compile(rb"(?:[^\s:]+:){4}(.+)|[\w.@-]+:(?!//)(\S+)")  # of .pgpass, and of .htpasswd
_PLAIN_START = re.compile(rb"""[{"']|\w+ |[A-Z][A-Z_\d]*=|[\w.-]+(?:: | =)|[a-z_.-]+=[^=]|//""")
_COMMAND = re.compile(rb" [/|>-]|://")
_MIXED = re.compile(rb"(?=.*\d)(?=.*[A-Za-z])\S+")
_ADDRESS = re.compile(rb"[/~]|\./|\w+://|[\w-]+(?:\.[a-z_-]+){2,}\Z")
_NO_SECRET = re.compile(
    rb"[/~]|\./|\w+://|[\w.+-]+@[\w-]+\.[a-z.]+\Z|[A-Za-z]{1,11}\Z|\d{1,11}\Z|[\w-]+(?:\.[a-z_-]+)+\Z"
)


def is_secret_file(path: str) -> bool:
    """Whether the name marks a file, or folder, of credentials. Templates and public keys are not."""
    if path[-4:].lower().endswith(_PUBLIC_ENDINGS):  # first, as most files that an agent reads are code
        return False
    return _is_secret("/" + path[-300:].replace("\\", "/"))


@lru_cache(maxsize=2048)
def _is_secret(path: str) -> bool:
    return bool(_SECRET_FILE.search(path)) and not _PUBLIC.search(path)


def keeps_secrets(path: str) -> bool:
    """Whether what is written to a file is likely a credential. This is wider than `is_secret_file`."""
    is_likely = not path.endswith(_PUBLIC_ENDINGS) and _LIKELY.search(path[-300:])
    return is_secret_file(path) or bool(is_likely and not _PUBLIC.search(path[-300:]))


def is_fixture(path: str, workspace: str) -> bool:
    """Whether a file is among the workspace's tests, where keys are fake."""
    is_inside = workspace and path.startswith(workspace + "/")
    return bool(is_inside and _FIXTURE.search(path, len(workspace)))


def _looks_random(value: bytes) -> bool:
    return bool(_BASE64_LIKE.fullmatch(value)) and not _WORDS.fullmatch(value)


def is_distinct(value: bytes) -> bool:
    """Whether a value is worth following: no word, path, address or placeholder."""
    if len(value) < SHORTEST or len(set(value)) < 5 or is_placeholder(value) or is_common(value):
        return False
    return not _NO_SECRET.match(value) or _looks_random(value)


def values_in(text: bytes) -> Iterator[tuple[str, bytes, str]]:
    """The secret values in a secret file: name, value, and the host that it is for, if the file says."""
    # A file may hold nothing but one password. Among other lines, a lone word must look random.
    alone = len(text.split(None, 2)) == 1
    for match in _SETTING.finditer(text):
        name, value = match[1].decode(), match[match.lastindex or 0]
        if match.lastindex == 4:
            value = value.rstrip(b",;")
            if _CODE.match(text, match.end(1), match.end(4)):
                continue
        if login := _USER_INFO.search(value):
            if is_distinct(login[1]):
                yield name, login[1], login[2].decode().lower()
        elif (is_secret_name(name) and is_distinct(value)) or (name.isupper() and _is_stray_key(name, value)):
            yield name, value, ""
    for match in _LINE.finditer(text):
        line, word = match[1], match[1].rpartition(b":")[2]
        if login := _USER_INFO.search(line):
            if is_distinct(login[1]):
                yield "", login[1], login[2].decode().lower()
        elif _looks_random(line) and b"=" not in line.rstrip(b"="):
            yield "", line, ""
        elif b"=" not in line and (alone or line.count(b":") == 4) and is_distinct(word):
            yield "", word, ""


def passwords_in(path: str, text: bytes) -> Iterator[bytes]:
    """All that may be a password in a file of credentials, however weak. Settings and addresses are not."""
    every = bool(_ONLY_SECRETS.search(path))
    lines = [line.strip() for line in text.splitlines() if line.strip()[:1] not in b"#["]
    for line in lines:
        settings = list(_SETTING.finditer(line))
        if row := _COLON_ROW.fullmatch(line):
            values = [row[row.lastindex or 0]]
        elif settings and (len(lines) > 1 or _PLAIN_START.match(line)):
            values = [each[each.lastindex or 0] for each in settings if every or _may_be_password(each)]
        else:
            values = [line] if b" " not in line or (len(lines) == 1 and not _COMMAND.search(line)) else []
        for value in values:
            if len(value) >= _SHORTEST_HIDDEN and not _ADDRESS.match(value) and not is_placeholder(value):
                yield value


def holds_credentials(text: bytes) -> bool:
    """Whether a file with a secret's name is more than settings, such as an `.npmrc` with no token."""
    if b"\0" in text or any(values_in(text)):
        return True
    named = (
        each[each.lastindex or 0] for each in _SETTING.finditer(text) if is_password_name(each[1].decode())
    )
    rows = (row[1] for row in map(_COLON_ROW.fullmatch, text.splitlines()) if row and row[1])
    return any(not (is_common(value) or is_placeholder(value)) for value in (*named, *rows))


def _may_be_password(setting: re.Match[bytes]) -> bool:
    name, value = setting[1].decode(), setting[setting.lastindex or 0]
    if is_secret_name(name) or is_password_name(name):
        return True
    return is_secret_name("secret_" + name) and is_distinct(value) and bool(_MIXED.fullmatch(value))


def _is_stray_key(name: str, value: bytes) -> bool:
    """A random value under a name that does not say what it is."""
    return _looks_random(value) and is_secret_name("secret_" + name) and not is_placeholder(value)
