"""Build and test tools that run commands out of files. Only files that the session changed are followed."""

import json
import re

from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.shell import disk, options, scripts, wrapped
from holdwire.analysis.shell.options import names
from holdwire.analysis.shell.run import Run, Source, table

_RULE = re.compile(
    r"^([^\s:=#][^:=\n]*+)::?(?!=)([^;\n]*+)(?:;(.*))?((?:\n(?:[ \t].*|#.*)?(?=\n|\Z))*+)", re.M
)
_SETTING = re.compile(r"^(?:export )?(\w+)[ \t]*[:?+]?=[ \t]*(.*)", re.M)
_REFERENCE = re.compile(r"\$\$|\$[({](\w+)[)}]|\$\(shell ((?:[^()]|\([^()]*+\))*+)\)|\$\([^()]*+\)|\$[@<^*?]")
_RECIPE_LINE = re.compile(r"^[ \t]+[@+-]*", re.M)
_JSON_PAIR = re.compile(r'"([\w:.-]+)"\s*:\s*("(?:[^"\\\n]|\\.)*+")')
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_TEST_FILE = re.compile(r"(?:^test.*|_test)\.py$|\.(?:test|spec)\.[cm]?[jt]s$")
_SET_UP = re.compile(
    r"(?:conftest|sitecustomize|noxfile)\.py|(?:jest|vitest|vite)\.(?:config|setup)\.[cm]?[jt]s"
)


def _make(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args, names("C f directory file makefile justfile"))
    if given.value("f", "file") == "-":
        scripts.follow_marks(run, stdin, "sh")
        _follow_makefile(run, stdin, given.operands)
    if not (run.files or run.memory.files) or given.has("n", "dry-run", "just-print"):
        return run.mark(Source())
    usual = ["justfile", "Justfile"] if name == "just" else ["GNUmakefile", "makefile", "Makefile"]
    with run.within(given.value("C", "directory")):
        scripts.fetched(run, ".")
        for file in given.values("f", "file", "makefile", "justfile") or usual:
            path = run.path(file).value
            if path in run.running:
                continue
            run.running.add(path)
            texts, loose = scripts.current(run, path)
            for text in texts:
                _follow_makefile(run, text, [word for word in given.operands if not word.isdecimal()])
            disk.later(run, _RECIPE_LINE.sub("", _expanded(run, loose, {})))
            run.running.remove(path)
    return run.mark(Source())


def _follow_makefile(run: Run, text: str, words: list[str]) -> None:
    run.spend(len(text) // 200)
    text = text.replace("\r\n", "\n").replace("\\\n", " ")
    settings = {"MAKE": "make", "RM": "rm -f", "CURDIR": run.cwd} | dict(_SETTING.findall(text))
    settings |= dict(word.split("=", 1) for word in words if "=" in word)
    for value in settings.values():
        if "$(shell " in value:
            run.attempt(": " + _expanded(run, value, settings))
    rules: dict[str, list[tuple[str, str]]] = {}
    for targets, needs, first, recipe in _RULE.findall(text):
        for target in _expanded(run, targets, settings).split():
            rules.setdefault(target, []).append((needs, f" {first}{recipe}"))
    waiting = [word for word in words if "=" not in word] or [t for t in rules if t[0] != "."][:1]
    for target in waiting:
        run.spend()
        for needs, recipe in rules.pop(target, ()):
            waiting += _expanded(run, needs, settings).split()
            for line in _RECIPE_LINE.sub("", recipe).splitlines():
                with run.within(""):
                    run.embedded(_expanded(run, line, settings))


def _expanded(run: Run, text: str, settings: dict[str, str], depth: int = 0) -> str:
    def value(match: re.Match[str]) -> str:
        run.spend()
        name, command = match.groups()
        if name in settings and depth < 5:
            return _expanded(run, settings[name], settings, depth + 1)
        if command:
            return f"$({_expanded(run, command, settings, depth + 1)})"
        return "$" if match[0] == "$$" else f"${{{name}}}" if name else f"./{UNKNOWN}"

    run.spend(len(text) // 1000)
    return _REFERENCE.sub(value, text)


def package_scripts(run: Run, name: str, args: list[str]) -> None:
    """The scripts of `package.json`, or the `setup.py`, that a package manager would run."""
    if not (run.files or run.memory.files):
        return
    given = options.read(args, names("prefix cwd C dir"))
    verb, *rest = given.operands or ["install"]
    if name not in ("npm", "pnpm", "yarn", "bun"):
        for folder in rest if verb in ("install", "pip") else ():
            if "." in folder or "/" in folder:
                scripts.fetched(run, folder.partition("[")[0])
            scripts.run_file(run, run.absolute(f"{folder.partition('[')[0]}/setup.py"), "python")
        return
    script = rest[0] if verb in ("run", "run-script") and rest else {"t": "test"}.get(verb, verb)
    wanted = (
        _INSTALL_SCRIPTS
        if verb in ("install", "i", "ci", "add")
        else (f"pre{script}", script, f"post{script}")
    )
    with run.within(given.value("prefix", "cwd", "C", "dir")):
        scripts.fetched(run, ".")
        path = run.path("package.json").value
        texts, loose = scripts.current(run, path)
        text = "\n".join([*texts, loose])
        run.spend(len(text) // 1000)
        for key, quoted in () if given.has("ignore-scripts") else _JSON_PAIR.findall(text):
            if key in wanted and (step := f"{path} {key}") not in run.running:
                run.running.add(step)
                run.script(_string(quoted), args=[])
                run.running.remove(step)
        if name == "bun":
            scripts.run_file(run, run.absolute(script), "js")


def _string(quoted: str) -> str:
    try:
        return str(json.loads(quoted, strict=False))
    except ValueError:
        return quoted[1:-1]


def _tests(run: Run, name: str, args: list[str], stdin: str) -> str:
    if args[:1] == ["exec"]:  # `tox exec -- COMMAND`
        wrapped.follow(run, name, args[1:], stdin, marked=True)
    words = options.read(args, names("k m p n c o W")).operands
    roots = [run.absolute(word.partition("::")[0]) for word in words if word not in ("run", "discover")]
    known = [*run.memory.files, *run.files]
    run.spend(len(known) // 100)
    for path in known:
        folder, _, file = path.rpartition("/")
        below = any(path.startswith(root + "/") for root in roots or [run.cwd])
        above = any((root + "/").startswith(folder + "/") for root in roots)
        if (
            path in roots
            or (below and _TEST_FILE.search(file))
            or ((below or above) and _SET_UP.fullmatch(file))
        ):
            scripts.run_file(run, path, "python" if file.endswith(".py") else "js")
    return run.mark(Source())


HANDLERS = table(
    {"make gmake just": _make, "pytest py.test unittest nose2 tox nox jest vitest mocha": _tests}
)
