"""Reading manifests and package managers' settings, whole or as the fragment that an edit inserts."""

import re
import tomllib
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from holdwire.analysis.packages.names import Ecosystem
from holdwire.analysis.packages.specs import TABLE, Wanted

Reader = Callable[[str, Wanted], None]

_REQUIREMENTS = re.compile(r"(?:(?:requirements|constraints)[^/]*|/requirements/[^/]+)\.(?:txt|in)$")
_COMMENT = re.compile(r"(?:^|(?<=\s))#.*+|^[ \t]*+;.*+", re.MULTILINE)
_OPTION = re.compile(r"(-[a-z]|--[\w-]++)[\s=]*+(.*)")
_INDEX_SETTING = re.compile(
    r"(?:index[-_]url|find[-_]links|dependency_links|registry(?:server)?)[\"']?[\s=:\[]++(?:\{\s*+url\s*+=)?"
    r"((?:[\s,\"']*+https?://[^\s,\"']++)++)",
    re.IGNORECASE,
)
_STRING = re.compile(r"\"([^\"\n]*+)\"|'([^'\n]*+)'")
_PINNED = re.compile(r"[\w.-]++\s*+(?:\[[^\]]*+\])?\s*+(?:(?:[<>]=?|[=~!]=)\s*+\d|@\s*+[\w+]++://)")
_LIST = re.compile(
    r"(?:dependencies|requires?)[\"']?\s*+[=:]\s*+[\[(]((?:\"[^\"\n]*+\"|'[^'\n]*+'|[^\])\"'])*+)",
    re.IGNORECASE,
)
_POETRY_LINE = re.compile(r"^[ \t]*+([\w.-]++)\s*+=\s*+(?:\{\s*+version\s*+=\s*+)?\"(?:[\^~*]|[<>=]=)", re.M)
_JSON_PAIR = re.compile(
    r'"([@\w][^"\s]*+)"\s*+:\s*+"((?:[\^~<>=]++\s*+\d|\d++\.[\dx]|\*"|latest"|npm:|git[+h])[^"\n]*+)'
)
_KEYS: dict[str, list[str]] = {name: keys.split() for name, keys in TABLE["manifests"].items()}


def requirements(text: str, wanted: Wanted) -> None:
    for line in _COMMENT.sub("", re.sub(r"\\\r?\n", "", text)).splitlines():
        if not (option := _OPTION.match(line.strip())):
            wanted.add(line.partition(" --")[0])
        elif option[1] in ("-e", "--editable"):
            wanted.add(option[2])
        elif option[1] in ("-r", "--requirement"):
            wanted.files.append(option[2])
        else:
            wanted.add_index(option[2])


def _settings(text: str, wanted: Wanted) -> None:
    for urls in _INDEX_SETTING.findall(_COMMENT.sub("", text)):
        wanted.add_index(urls.replace(",", " "))


def _at(value: Any, *paths: str) -> Iterator[Any]:
    for path in paths:
        key, _, rest = path.partition(".")
        found = []
        if isinstance(value, dict):
            found = [child for name, child in value.items() if key in (name, "*")]
        elif isinstance(value, list) and key == "*":
            found = value
        for child in found:
            yield from _at(child, rest) if rest else [child]


def _entries(document: Any, paths: list[str]) -> Iterator[tuple[str, Any]]:
    for table in _at(document, *paths):
        if isinstance(table, dict):
            yield from table.items()


def _toml(text: str, wanted: Wanted) -> None:
    _settings(text, wanted)
    try:
        # tomllib takes quadratic time over a key of many parts.
        document = {} if any(line.count(".") > 100 for line in text.split("\n")) else tomllib.loads(text)
    except (ValueError, RecursionError):
        document = {}
    if not document.keys() & {"project", "tool", "build-system", "dependency-groups", "packages"}:
        _python_fragment(text, wanted)
        for name in _POETRY_LINE.findall(text):
            if name not in _KEYS["no-package"]:
                wanted.add(name)
        if re.search(r"\.(?:index|source)\]\]", text):
            wanted.add_index(" ".join(re.findall(r"\burl\s*+=\s*+(\S++)", text)))
    for spec in _at(document, *(f"{path}.*" for path in _KEYS["toml-lists"])):
        if isinstance(spec, str):
            wanted.add(spec)
    for name, spec in _entries(document, _KEYS["toml-tables"]):
        if remote := next(_at(spec, "git", "url"), None):
            wanted.add(str(remote))
        elif list(_at(spec, "path", "workspace")):
            wanted.drop(name)
        elif name != "python":
            wanted.add(name)
    for url in _at(document, *(f"{path}.*.url" for path in _KEYS["toml-indexes"])):
        wanted.add_index(str(url))


def _python_fragment(text: str, wanted: Wanted) -> None:
    """Strings that are requirements by their form, or by the list that they stand in."""
    text = _COMMENT.sub("", text)
    strings = [double or single for double, single in _STRING.findall(text)]
    pinned = list(filter(_PINNED.match, strings))
    only_items = pinned and not _STRING.sub("", text).strip(" \t\r\n,]")
    listed = [double or single for items in _LIST.findall(text) for double, single in _STRING.findall(items)]
    for spec in (*listed, *(strings if only_items else pinned)):
        wanted.add(spec)


def _setup_py(text: str, wanted: Wanted) -> None:
    _settings(text, wanted)
    _python_fragment(text, wanted)


def _setup_cfg(text: str, wanted: Wanted) -> None:
    _settings(text, wanted)
    listing = extras = False
    for line in _COMMENT.sub("", text).splitlines():
        if line[:1] == "[":
            listing, extras = False, "extras_require" in line
        elif line[:1].strip():
            key, _, line = line.partition("=")
            listing = extras or key.strip() in ("install_requires", "setup_requires", "tests_require")
        if listing or _PINNED.match(line.strip()):
            wanted.add(line)


def _package_json(text: str, wanted: Wanted) -> None:
    try:
        pairs = list(_entries(msgspec.json.decode(text), _KEYS["json-tables"]))
    except (ValueError, RecursionError, msgspec.DecodeError):
        pairs = [
            (name, spec.partition('"')[0])
            for name, spec in _JSON_PAIR.findall(text)
            if name not in _KEYS["no-package"]
        ]
    for name, spec in pairs:
        wanted.add(f"{name}@{spec if isinstance(spec, str) else ''}")


_READERS: dict[str, Reader] = {
    "toml": _toml,
    "setup-py": _setup_py,
    "setup-cfg": _setup_cfg,
    "settings": _settings,
    "package-json": _package_json,
}
_FILES: dict[str, tuple[Ecosystem, Reader]] = {
    file: (ecosystem, _READERS[kind])
    for ecosystem, kinds in TABLE["files"].items()
    for kind, files in kinds.items()
    for file in files.split()
}


def reader(path: str) -> tuple[Ecosystem, Reader] | None:
    """The ecosystem of the manifest at `path` and how to read it, or None for any other file."""
    path = "/" + path[-300:].lower().replace("\\", "/")
    if path.endswith((".txt", ".in")):
        return ("pypi", requirements) if _REQUIREMENTS.search(path) else None
    return _FILES.get(path.rpartition("/")[2])
