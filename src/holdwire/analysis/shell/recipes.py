"""Build and test tools that run commands out of files."""

import json
import re

from holdwire.analysis import paths, programs
from holdwire.analysis.paths import UNKNOWN
from holdwire.analysis.programs import pattern
from holdwire.analysis.programs.options import Spec
from holdwire.analysis.shell import disk, project, scripts, wrapped
from holdwire.analysis.shell.run import Reader, Run, Source

_RECIPE_LINE = re.compile(r"^[ \t]+[@+-]*", re.M)
_JSON_PAIR = re.compile(r'"([\w:.-]+)"\s*:\s*("(?:[^"\\\n]|\\.)*+")')


def _texts(run: Run, path: str) -> tuple[list[str], str, bool]:
    """A file's whole texts and loose pieces, and whether it is as it was before the session."""
    if run.recall(path):
        return *scripts.current(run, path), False
    return [text] if (text := project.text(run, path)) else [], "", True


def _make(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    given = spec.read(args)
    words, files = [word for word in given.operands if not word.isdecimal()], given.values(*spec.role("file"))
    if files == ["-"]:
        scripts.follow_marks(run, stdin, "sh")
        _follow_makefile(run, stdin, words)
    if given.has("n", "dry-run", "just-print", "list", "dry"):
        return run.mark(Source())
    for word in words[:20]:
        scripts.task(run, word, [each for each in words[:20] if "=" in each or "arguments" in spec.traits])
    with run.within(given.value(*spec.role("folder"))):
        scripts.fetched(run, ".")
        for path in (run.path(file).value for file in files or spec.role("usual-files")):
            if (step := f"{path} {words}") not in run.running:
                texts, loose, settled = _texts(run, path)
                with project.reading(run, path, settled=settled and bool(texts)), run.inside(step):
                    for text in texts:
                        _follow_makefile(run, _as_makefile(text) if path.endswith("ml") else text, words)
                    disk.later(run, _RECIPE_LINE.sub("", _expanded(run, loose, {})))
    return run.mark(Source())


def _as_makefile(taskfile: str) -> str:
    """A Taskfile's tasks as rules: their commands, and the tasks that they call."""
    text = re.sub(r"(?m)^  ([\w:-]+):[ \t]*$", lambda task: task[1].replace(":", "/") + ":", taskfile)
    return re.sub(r"(?m)^ +(?:(?:- )?cmd: |- (?:(task): )?)['\"]?(.*?)['\"]?$", r"\t\1 \2", text)


def _follow_makefile(run: Run, text: str, words: list[str]) -> None:
    run.spend(len(text) // 200)
    for name in re.findall(r"(?m)^-?include +([\w./-]+)\s*$", text)[:10]:
        text = f"{text}\n{disk.stored(run, run.absolute(name)) or ''}"
    text = text.replace("\r\n", "\n").replace("\\\n", " ")
    settings = {"MAKE": "make", "RM": "rm -f", "CURDIR": run.cwd}
    for name, operator, value in pattern("make", "setting").findall(text):
        settings[name] = (operator == "?" and run.setting(name)) or value
    settings |= dict(word.split("=", 1) for word in words if "=" in word)
    for value in settings.values():
        if "$(shell " in value:
            run.attempt(": " + _expanded(run, value, settings))
    rules: dict[str, list[tuple[str, str]]] = {}
    for targets, needs, first, recipe in pattern("make", "rule").findall(text):
        for target in _expanded(run, targets, settings).split():
            rules.setdefault(target.lstrip("@"), []).append((needs, f" {first}{recipe}"))
    waiting = [word.replace(":", "/") for word in words if "=" not in word]
    waiting = waiting or [target for target in rules if target[:1] != "."][:1]
    for target in waiting:
        run.spend()
        for needs, recipe in rules.pop(target, ()):
            waiting += _expanded(run, needs, settings).split()
            for line in _RECIPE_LINE.sub("", recipe).splitlines():
                with run.within(""):
                    (run.attempt if run.settled else run.embedded)(_expanded(run, line, settings))


def _expanded(run: Run, text: str, settings: dict[str, str], depth: int = 0) -> str:
    def value(match: re.Match[str]) -> str:
        run.spend()
        name, command = match[1] or match[3], match[2]
        if name in settings and depth < 5:
            return _expanded(run, settings[name], settings, depth + 1)
        if command:
            return f"$({_expanded(run, command, settings, depth + 1)})"
        return "$" if match[0] == "$$" else f"${{{name}}}" if name else f"./{UNKNOWN}"

    run.spend(len(text) // 1000)
    return pattern("make", "reference").sub(value, text)


def package_scripts(run: Run, spec: Spec, args: list[str]) -> bool:
    """Follow the scripts of a manifest, or the `setup.py`, that a package manager would run. True if any."""
    given = spec.read(args)
    verb, *rest = given.operands or ["install"]
    if "scripts" not in spec.traits:
        for folder in rest if verb in ("install", "pip") else ():
            if "." in folder or "/" in folder:
                scripts.fetched(run, folder.partition("[")[0])
            scripts.run_file(run, run.absolute(f"{folder.partition('[')[0]}/setup.py"), "python")
        return False
    script, *rest = rest if verb in ("run", "run-script") and rest else [{"t": "test"}.get(verb, verb), *rest]
    if verb in ("install", "i", "ci", "add"):
        wanted, rest = ["preinstall", "install", "postinstall", "prepare"], []
    else:
        wanted = [f"pre{script}", script, f"post{script}"]
        rest = [arg for arg in args[args.index(script) + 1 :] if arg != "--"] if script in args else []
        if script not in programs.words("managing"):
            scripts.task(run, script, rest)
    found = False
    with run.within(given.value(*spec.role("folder"))):
        scripts.fetched(run, ".")
        path = run.path("".join(spec.role("usual-files"))).value
        texts, loose, settled = _texts(run, path)
        text = "\n".join([*texts, loose])
        if settled:  # a dependency, or a part of a workspace, may have a script's name
            text = "" if given.has(*spec.role("elsewhere")) else text.partition('"scripts"')[2]
        run.spend(len(text) // 1000)
        for key, quoted in () if given.has("ignore-scripts") else _JSON_PAIR.findall(text):
            if key in wanted and (step := f"{path} {key}") not in run.running:
                found = found or (key == script and not re.match(r'"[\^~\d*]|"\w+[:"]', quoted))
                with project.reading(run, path, settled=settled), run.inside(step):
                    extra = rest if key == script else []
                    run.script(_string(quoted).strip() + ' "$@"' * bool(extra), args=["sh", *extra])
        if "." in script and (runs := spec.role("language")):
            file = run.absolute(script)
            if scripts.run_file(run, file, runs[0]) is None:
                scripts.run_stored(run, file, runs[0], "", [script, *rest])
    return found


def declares(run: Run, program: str) -> bool:
    """Whether the project depended on a scoped package of this name before the session."""
    texts, _, settled = _texts(run, run.absolute("package.json"))
    return settled and bool(re.search(rf'"@(?!types/)[\w.-]+/{re.escape(program)}"\s*:', "".join(texts)))


def _string(quoted: str) -> str:
    try:
        return str(json.loads(quoted, strict=False))
    except ValueError:
        return quoted[1:-1]


def _tests(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    if args[:1] == ["exec"]:  # `tox exec -- COMMAND`
        wrapped.follow(run, spec, args[1:], stdin, marked=True)
    words = spec.read(args).operands
    roots = [run.absolute(word.partition("::")[0]) for word in words if word not in ("run", "discover")]
    known = run.written()
    run.spend(len(known) // 100)
    for path in known:
        folder, _, file = path.rpartition("/")
        below = any(path.startswith(root + "/") for root in roots or [run.cwd])
        above = any(paths.is_within(root, folder) for root in roots)
        test = below and pattern("scripts", "test-file").search(file)
        if path in roots or test or ((below or above) and pattern("scripts", "set-up").fullmatch(file)):
            scripts.run_file(run, path, "python" if file.endswith(".py") else "js")
    return run.mark(Source())


READERS: dict[str, Reader] = {"make": _make, "tests": _tests}
