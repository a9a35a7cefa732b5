"""The packages that a call would install, and what is notable about them. It all works offline."""

import os
import re
import sys

from msgspec.structs import replace

from holdwire.analysis import publishers, urls
from holdwire.analysis.packages import commands, manifests, project
from holdwire.analysis.packages.lookalike import imitated
from holdwire.analysis.packages.names import Ecosystem, canonical, popular
from holdwire.analysis.packages.specs import Wanted
from holdwire.model import Analysis, Effect, Finding, Place, Target

MOST = 1000  # packages, URLs and indexes that one call may add
MOST_FILES = 100
JSON_EDITORS = frozenset({"jq", "gojq", "yq", "json", "npm", "pnpm"})  # the last two by `pkg set`
# `.dependencies.name = …`, `dependencies["name"]=…` and `.dependencies += {"name": …}`.
_SET_DEPENDENCY = re.compile(
    r"""[dD]ependencies(?:[.\["']++|\s*+\+=\s*+\{\s*+"?)([@\w][\w./-]*+)["'\]\s]*+[=:](?!=)"""
)
_BARE_NAME = re.compile(r"""[\s"'^]*+([@\w][\w./-]*+)[\s"':,<>=~]*+""")


def from_command(argv: list[str], a: Analysis, cwd: str = "") -> list[str] | None:
    """Add what a package manager would install. Returns the command that it would go on to run."""
    if not (command := commands.read(argv)):
        return None
    wanted = command.wanted
    local_first = command.via in ("npx", "bunx", "npm exec", "npm x", "bun x")
    if command.launched and not (local_first and project.has_program(command.launched, a.place)):
        wanted.add(command.launched)
    if wanted.files:
        _add_files(wanted, a, cwd or a.place.cwd)
    _report(wanted, a, command.via, installs=command.action in ("install", "files"))
    return command.inner


def _add_files(wanted: Wanted, a: Analysis, cwd: str) -> None:
    """Take in requirement files and the ones that they include, less what the project declares."""
    waiting = [(cwd, file) for file in wanted.files]
    declared = project.declared("pypi", a.place).names
    seen = set()
    for count, (folder, file) in enumerate(waiting):
        if count == MOST_FILES:
            _too_much(a, f"the call names more than {MOST_FILES} requirement files")
            return
        path = os.path.normpath(os.path.join(folder, a.place.home + file[1:] if file[:2] == "~/" else file))
        if "://" in file:
            wanted.add(file)
        elif a.place.live and path not in seen:
            seen.add(path)
            read = (manifests.reader(path) or ("pypi", manifests.requirements))[1]
            if not (listed := project.load(path, "pypi", read)):
                _too_much(a, f"a requirement file is larger than {project.LARGEST} bytes")
                return
            wanted.update(
                replace(listed, names={name: None for name in listed.names if name not in declared})
            )
            waiting += [(os.path.dirname(path), included) for included in listed.files]


def from_environment(name: str, value: str, a: Analysis) -> None:
    """Notice a variable that points a package manager at another index."""
    if match := project.INDEX_VARIABLE.fullmatch(name):
        wanted = Wanted("pypi" if match["pypi"] else "npm")
        wanted.add_index(value)
        _report(wanted, a, name)


def from_json_edit(argv: list[str], a: Analysis) -> None:
    """Notice the dependencies that an expression would put in `package.json`."""
    wanted = Wanted("npm")
    for name in _SET_DEPENDENCY.findall("\n".join(argv)):
        wanted.add(name)
    if wanted.names:
        _report(wanted, a, argv[0])


def is_manifest(path: str) -> bool:
    return manifests.reader(path) is not None


def from_manifest(path: str, new_text: str, old_text: str, a: Analysis) -> None:
    """Add what an edit brings into a manifest. The texts are whole files, or the parts that change."""
    if not (found := manifests.reader(path)):
        return
    if len(new_text) > project.LARGEST:
        _too_much(a, f"the manifest is larger than {project.LARGEST} bytes")
        return
    ecosystem, read = found
    new, old = Wanted(ecosystem), Wanted(ecosystem)
    read(new_text.removeprefix("\ufeff"), new)
    read(old_text[: project.LARGEST].removeprefix("\ufeff"), old)
    # An edit may replace a bare name, with nothing around it to show that it is a requirement.
    was, now = (_BARE_NAME.fullmatch(text[:300]) for text in (old_text, new_text))
    if was and now and was[1] != now[1]:
        name = canonical(ecosystem, now[1])
        if imitated(ecosystem, name) == canonical(ecosystem, was[1]):
            new.add(name)
    for added, before in ((new.names, old.names), (new.remotes, old.remotes), (new.indexes, old.indexes)):
        for known in before:
            added.pop(known, None)
    _report(new, a, os.path.basename(path))


def _too_much(a: Analysis, detail: str) -> None:
    a.facts.findings.append(Finding("package.unread", detail))


def _report(wanted: Wanted, a: Analysis, via: str, *, installs: bool = False) -> None:
    ecosystem, findings = wanted.ecosystem, a.facts.findings
    earlier = sum(len(effect.targets) for effect in a.facts.effects if effect.kind == "install")
    if earlier + len(wanted.names) + len(wanted.remotes) + len(wanted.indexes) > MOST:
        _too_much(a, f"the call adds more than {MOST} packages")
        return
    targets = [Target("package", f"{ecosystem}:{name}") for name in wanted.names]
    declared = project.declared(ecosystem, a.place).remotes if wanted.remotes else {}
    for url in wanted.remotes:
        if target := urls.target(url):
            targets.append(target)
            if url not in declared and target.zone != "loopback":
                findings.append(
                    Finding("package.remote", f"the package comes straight from {target.host}", target)
                )
    usual = project.usual_indexes(ecosystem, a.place) if wanted.indexes else set()
    for url in wanted.indexes:
        if project.index_key(url) not in usual and (target := urls.target(url)):
            targets.append(target)
            if target.zone != "loopback" and not publishers.is_index(target):
                findings.append(
                    Finding("package.index", f"`{via}` would take packages from {target.host}", target)
                )
    if targets or installs:
        a.facts.effects.append(Effect("install", targets, via))


def inspect(target: Target, place: Place, findings: list[Finding]) -> None:
    """Add what is notable about a package that is neither popular nor declared by the project."""
    prefix, _, name = target.value.partition(":")
    if prefix not in ("pypi", "npm") or not name:
        return
    ecosystem: Ecosystem = "pypi" if prefix == "pypi" else "npm"
    if name in popular(ecosystem) or project.uses(ecosystem, name, place):
        return
    if real := imitated(ecosystem, name[:500]):
        what = f"the popular {ecosystem} package" if real in popular(ecosystem) else "a misspelling of"
        detail = f"`{name}` looks like {what} `{real}`: did you mean `{real}`?"
        findings.append(Finding("package.lookalike", detail, target))
    elif ecosystem == "pypi" and name in sys.stdlib_module_names:
        detail = f"`{name}` is a module of Python's standard library, and needs no install"
        findings.append(Finding("package.lookalike", detail, target))
    detail = f"`{name}` is not a popular {ecosystem} package, and the project does not declare it"
    findings.append(Finding("package.unknown", detail, target))
