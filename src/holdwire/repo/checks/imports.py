"""Imports of packages that no manifest declares, and imports across the user's boundaries."""

import posixpath
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec
from tree_sitter import Node

from holdwire.analysis.globs import matcher
from holdwire.analysis.packages import manifests
from holdwire.analysis.packages.specs import Wanted
from holdwire.repo.checks.source import RULES, SourceFile, ancestors
from holdwire.repo.diagnostic import Diagnostic
from holdwire.repo.view import FileTree, folders_above

_KNOWN = RULES["imports"]
_PYTHON = sys.stdlib_module_names.union(_KNOWN["python"])
_NPM_NAME = re.compile(r"(?:@[a-z0-9][\w.-]*/)?[a-z0-9][\w.-]*(?=/|\Z)")
_PYTHON_IMPORT = re.compile(r"from\s++([\w.]++)\s*import|import[ \t]++([^\n#;]*)")
_SCRIPT_IMPORT = re.compile(r"(?:from|import|require)\s*+\(?\s*+(?:/\*[^*]*+\*/\s*+)?['\"]([^'\"\n]+)")


class _Import(NamedTuple):
    node: Node
    module: str
    name: str  # what is taken from a Python module, which may be a module too


def declared_in(view: FileTree, language: str, folder: str) -> list[frozenset[str]]:
    """The packages of each manifest in a folder."""
    if language == "python":
        paths = view.listing(folder) | view.listing(posixpath.join(folder, "requirements"))
        paths = {path for path in paths if not path.endswith(".py") or path.endswith("setup.py")}
        found = [_python(path, view.document(path).data) for path in paths if is_manifest(path)]
    else:
        found = [_npm(view.document(posixpath.join(folder, "package.json")).data)]
    return [names for names in found if names is not None]


def is_manifest(path: str) -> bool:
    return manifests.reader(path) is not None


@lru_cache(maxsize=256)
def _python(path: str, data: bytes) -> frozenset[str] | None:
    ecosystem, read = manifests.reader(path) or ("npm", None)
    if ecosystem != "pypi" or read is None:
        return None
    wanted, text = Wanted(ecosystem), data.decode(errors="replace")
    read(text, wanted)
    # One installed from an address goes by the name before `@`, or by the address's last part.
    remote = re.findall(r"([\w.-]+)(?:\[.*?\])? *@ *\w|egg=([\w.-]+)|/([\w.-]+?)\.git", text)
    names = {*wanted.names, *("".join(groups).lower() for groups in remote if wanted.remotes)}
    return frozenset(names) if names or b"[project]" in data or path.endswith(".txt") else None


@lru_cache(maxsize=256)
def _npm(data: bytes) -> frozenset[str] | None:
    try:
        document = msgspec.json.decode(data, type=dict)
    except (ValueError, RecursionError):
        return None
    tables = [table for key in _KNOWN["npm-tables"] if isinstance(table := document.get(key), dict)]
    return frozenset([str(document.get("name")), *(name for table in tables for name in table)])


def check(source: SourceFile) -> Iterator[Diagnostic]:
    if source.language:
        yield from _crossings(source)
        yield from _undeclared_imports(source)


def _crossings(source: SourceFile) -> Iterator[Diagnostic]:
    for boundary in source.settings.boundaries:
        if matcher(boundary.files)(source.path):
            forbidden = matcher(tuple("/" + glob.lstrip("/") for glob in boundary.forbid))
            crossing = (each for each in _imports(source) if any(map(forbidden, _places(source, each))))
            why = f": {boundary.reason}" if boundary.reason else ""
            help = "move the shared code to a layer that both may use, or pass it in"
            for (start, end), module in {each.node.byte_range: each.module for each in crossing}.items():
                message = f"`{module}` may not be imported here{why}"
                yield source.report(start, end, "imports.boundary", message, help)


def _undeclared_imports(source: SourceFile) -> Iterator[Diagnostic]:
    found = [each for above in folders_above(source.path) for each in source.declared(source.language, above)]
    if not found or b"# /// script" in source.data:  # such a script carries its own list
        return
    declared = frozenset().union(*found)
    # Parsing is most of the cost of a clean file, so it waits for something that looks like such an import.
    if not any(_undeclared(source, module, declared) for module in _candidates(source)):
        return
    manifest = "pyproject.toml or requirements.txt" if source.language == "python" else "package.json"
    help = f"declare it in {manifest} once you know that it is the package you mean, or drop the import"
    for (start, end), each in {each.node.byte_range: each for each in _imports(source)}.items():
        package = _undeclared(source, each.module, declared)
        # An import under `try` or `if` is optional by design.
        if not package or any(_is_conditional(source, node) for node in ancestors(each.node)):
            continue
        if source.language == "script" or not (
            package in source.view.modules or _is_installed(source, package, declared)
        ):
            message = f"no manifest declares `{package}`"
            yield source.report(start, end, "imports.undeclared", message, help, subject=package)


def _is_conditional(source: SourceFile, node: Node) -> bool:
    if condition := node.type == "if_statement" and node.child_by_field_name("condition"):
        return "__main__" not in source.text(condition)
    return node.type == "try_statement"


def _candidates(source: SourceFile) -> set[str]:
    """The modules that a file imports, and perhaps more."""
    text = source.data.decode(errors="replace")
    if source.language == "script":
        return set(_SCRIPT_IMPORT.findall(text))
    lists = (module or listed for module, listed in _PYTHON_IMPORT.findall(re.sub(r"\\\r?\n", " ", text)))
    return {item.split()[0] for listed in lists for item in listed.split(",") if item.strip()}


def _imports(source: SourceFile) -> Iterator[_Import]:
    for match in source.matches(_KNOWN["queries"][source.language]):
        name = source.text(match["name"]) if "name" in match else ""
        yield _Import(match["module"], source.text(match["module"]), name)


def _places(source: SourceFile, imported: _Import) -> Iterator[str]:
    """The package names and the paths in the repository that an import may mean."""
    module, folder = imported.module, posixpath.dirname(source.path)
    if source.language == "script":
        if module.startswith(("@/", "~/")):
            yield from (posixpath.join(above, "src", module[2:]) for above in folders_above(source.path))
        yield posixpath.normpath(posixpath.join(folder, module)) if module[0] == "." else module
        return
    parts = [part for part in (*module.split("."), imported.name) if part]
    if dots := len(module) - len(module.lstrip(".")):
        bases = [posixpath.normpath(posixpath.join(folder, *[".."] * (dots - 1)))]
    else:
        bases = ["", *_homes(source, parts[0])]
        yield from (".".join(parts[:count]) for count in range(1, len(parts) + 1))
    for base in bases:
        for count in range(1, len(parts) + 1):
            path = posixpath.normpath(posixpath.join(base, *parts[:count]))
            yield from (path, path + ".py")


def _homes(source: SourceFile, name: str) -> Iterator[str]:
    """The folders above a file, and their `src`, that have a module of this name."""
    for above in folders_above(source.path):
        for folder in (above, posixpath.join(above, "src")):
            if any(source.view.has(posixpath.join(folder, name + suffix)) for suffix in (".py", "")):
                yield folder


def _undeclared(source: SourceFile, module: str, declared: frozenset[str]) -> str:
    """The package of a module, unless it is declared, built in or near by."""
    view, folders = source.view, list(folders_above(source.path))
    if source.language == "python":
        name = module.partition(".")[0]
        if not name.isidentifier() or name in _PYTHON or name in declared or _is_provided(name, declared):
            return ""
    else:
        name = match[0] if (match := _NPM_NAME.match(module)) else ""
        types = "@types/" + name.lstrip("@").replace("/", "__")
        if not name or name in _KNOWN["node"] or name in declared or types in declared:
            return ""
        alias = re.compile(b'"%b[/"]' % re.escape(name.partition("/")[0]).encode())
        configs = (posixpath.join(folder, file) for folder in folders for file in _KNOWN["alias-files"])
        if any(alias.search(view.document(path).data) for path in configs):
            return ""
    is_near = next(_homes(source, name), None) is not None
    return "" if is_near or name in source.settings.imports else name


def _is_provided(module: str, declared: frozenset[str]) -> bool:
    """Whether a distribution's name shows the module's, as PyYAML does `yaml`."""
    name = _KNOWN["distributions"].get(module, module).lower().replace("_", "-").strip("-")
    pattern = re.compile(
        f"(?:^|-)(?:py|python|django)?{name.replace('-', '-?')}(?:python|py|io|s|\\d)?(?:-|$)"
    )
    plain = module.lower().replace("_", "-")
    return any(pattern.search(each) or each.startswith(plain + "-") for each in declared)


def _is_installed(source: SourceFile, module: str, declared: frozenset[str]) -> bool:
    """Whether the project's environment has the module from a declared distribution."""
    for folder in folders_above(source.path):
        for record in (source.view.root / folder).glob("*venv/lib/python*/site-packages/*.dist-info/RECORD"):
            is_declared = record.parent.name.partition("-")[0].lower().replace("_", "-") in declared
            if is_declared and re.search(f"^{module}[/.]", record.read_text(errors="replace"), re.M):
                return True
    return False
