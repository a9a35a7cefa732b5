"""Shells and interpreters: code that is spelt out, piped in, downloaded, or in a file."""

import re

from holdwire.analysis import paths, programs, publishers, urls
from holdwire.analysis.programs import pattern
from holdwire.analysis.programs.options import Spec
from holdwire.analysis.shell import acts, disk, inline, network, project, streams, tamper, wrapped
from holdwire.analysis.shell.repair import Unreadable
from holdwire.analysis.shell.run import MARK, Content, Reader, Run, Saved, Source
from holdwire.model import Target

_SESSION_OPTION = re.compile(r"-[ilsquefxIES]*|--(?:interactive|login|no-?(?:rcs?|profile|config)|posix)")
_BIN = ("/usr/local/bin", "/usr/bin", "~/.local/bin", "~/bin")
_SHEBANG = re.compile(r"#!\s*\S*/(?:env\s+(?:-S\s+)?)?([a-z]+)")
_IMPORT, _FROM = (re.compile(rf"{word} ([\w.]+)") for word in ("import", "from"))  # apart, they are faster
_REQUIRE = re.compile(r"""(?:require\(|from )\s*['"](\.[^'"]+)""")


def follow(
    run: Run, code: str, language: str, stdin: str = "", args: list[str] | None = None, folder: str = ""
) -> str:
    """Follow code in any language, whose imports lie in `folder`. Returns its output."""
    if language == "sh":
        if len(code) < 3 and not code.isascii() and run.shown(code).startswith("$"):
            run.find("code.generated", f"the code to run is in {code.strip()}, which is not known here")
        return run.script(code, stdin, args)
    if language == "powershell":
        return run.powershell(code)
    via = run.via
    output = inline.follow(run, code, language, stdin, lambda text: follow_marks(run, text, language))
    run.via = via
    if run.files or run.memory.files:
        for name in _imported(code, language):
            path = f"{folder or run.cwd}/{name}"
            if language == "js" or run.recall(path):
                run_file(run, run.absolute(path), language)
    return output


def _imported(code: str, language: str) -> list[str]:
    """The files beside it that code may import."""
    if language == "js":
        return [module + suffix for module in _REQUIRE.findall(code) for suffix in ("", ".js")]
    modules = _IMPORT.findall(code) + _FROM.findall(code) if language == "python" else []
    return [f"{module.replace('.', '/')}.py" for module in modules]


def follow_marks(run: Run, text: str, language: str) -> None:
    """Text that stands where code is expected, and is not spelt out."""
    for mark in dict.fromkeys(MARK.findall(text)):
        source = run.source(mark)
        for target in source.urls:
            _remote(run, "code.remote", f"code from {target.value} would run unread", target)
        if source.file:
            run_file(run, source.file, language)
        elif run.hides(source) and not source.urls:
            run.find("code.generated", "the code to run is computed by another command")


def _remote(run: Run, kind: str, detail: str, url: Target) -> None:
    # Piped code leaves no file to check or keep, whoever serves it.
    installer = kind != "code.remote" and publishers.is_installer(url)
    run.find("code.installer" if installer else kind, detail, publishers.chosen(url))


def fetched(run: Run, *words: str) -> None:
    """Find that what would run or be built came from the network: itself, or a clone that it lies in."""
    for word in words[:20] if run.files or run.memory.files else ():
        path, address = disk.origin(run, run.absolute(word or "."))
        if address:
            url = urls.target(address) or Target("url", address)
            _remote(run, "code.fetched", f"{path} came from {url.value}", url)


def run_file(
    run: Run, path: str, language: str, stdin: str = "", args: list[str] | None = None
) -> str | None:
    """Follow a file that the session wrote, changed or downloaded. None for any other file."""
    content = run.recall(path)
    glob = path.replace(paths.UNKNOWN + "/", "*").replace(paths.UNKNOWN, "*")
    if content is None and paths.is_pattern(glob):
        run.spend(len(known := run.written()) // 10)
        outputs = [run_file(run, each, language, stdin, args) for each in known if paths.fits(each, glob)]
        return "".join(filter(None, outputs)) or None
    if content is None or path in run.running or (language != "sh" and path in run.followed):
        return None
    if content.url:
        target = urls.target(content.url) or Target("url", content.url)
        effect = run.effect("execute", Target("path", path, zone=paths.zone(path, run.place)), target)
        kind = "code.released" if publishers.is_release(target) else "code.downloaded"
        _remote(run, kind, f"{path} was downloaded from {target.value}", target)
        # Once it has been let run, asking again each time would protect nothing.
        run.a.payloads.append(Saved(effect, content=Content(whole=True, created=content.created)))
        return ""
    texts, loose = current(run, path)
    run.running.add(path)
    run.followed.add(path)
    output = ""
    for text in (text.removeprefix("\ufeff") for text in texts):
        language = language or _language(run, path, text)
        try:
            output += follow(run, text.replace("\r\n", "\n"), language, stdin, args, path.rpartition("/")[0])
        except Unreadable as error:
            raise Unreadable(f"{error}, in {path}") from None
    if loose and language in ("", "sh"):
        disk.later(run, loose)
    elif loose:
        follow(run, loose, language)
    run.running.remove(path)
    return output


def _language(run: Run, path: str, text: str) -> str:
    if shebang := _SHEBANG.match(text):
        return "".join(run.spec(shebang[1]).role("language")) or "sh"
    return str(programs.table("languages").get(path.rpartition(".")[2], "sh"))


def run_stored(run: Run, path: str, language: str, stdin: str, args: list[str]) -> None:
    """Follow a script that was there before the session. Its name and arguments count, read or not."""
    folder, _, name = path.rpartition("/")
    if name not in programs.shipped():
        task(run, name.rpartition(".")[0] or name, args[1:])
    if path not in run.running and (text := project.text(run, path, args[1:])):
        with project.reading(run, path), run.inside(path), run.within(""):
            run.variables["@"] = " ".join(args[1:])
            follow(run, text, language or _language(run, path, text), stdin, args, folder)


def task(run: Run, name: str, args: list[str]) -> None:
    """A script or recipe is judged by the words of its name, as in `deploy:prod`."""
    acts.match(run, run.spec("<task>"), [*re.split(r"[:_.-]+", name[:100]), *args], called=name)


def current(run: Run, path: str) -> tuple[list[str], str]:
    """What a file that the session changed now holds: whole texts, and loose pieces."""
    content = run.recall(path)
    if content is None:
        return [], ""
    exact = content.whole and not (content.edits or content.unread)
    stored = None if exact else disk.on_disk(run, path)
    if content.unread and (stored is None or path in run.files):
        run.find("code.generated", f"the text of {path} was computed, or is too long to keep")
    if stored is not None and not (content.whole and path in run.files):
        return [stored], ("" if content.whole else content.text) + content.edits
    return ([content.text], content.edits) if content.whole else ([], content.text + content.edits)


def executable(run: Run, word: str, args: list[str], stdin: str) -> str | None:
    """Follow a program if it is the session's own file, or its link to a program. Otherwise None."""
    if "://" in word[:9]:  # as `uv run` takes it
        return follow(run, network.request(run, "fetch", [word]), "python")
    if "/" not in word:
        folders = [*run.variables.get("PATH", "").split(":")[:20], *_BIN, "." * word.endswith(".py")]
        found = (f"{folder}/{word}" for folder in folders if folder and (run.files or run.memory.files))
        word = next((path for path in found if run.recall(run.absolute(path))), "")
        if not word:
            return None
    target = run.path(word)
    output = run_file(run, target.value, "", stdin, [word, *args])
    if output is not None:
        run.effect("execute", target)
    elif run.absolute(word) in run.links and target.value not in run.links:
        return run.call([target.value, *args], stdin)
    else:
        fetched(run, target.value)
        run_stored(run, target.value, "", stdin, [word, *args])
    return output


def _script(run: Run, language: str, words: list[str], stdin: str, *, shared: bool = False) -> str:
    """Run the file that `words` begin with, or else the input."""
    if not words or words[0] in ("-", "/dev/stdin"):
        return follow(run, stdin, language, args=["sh", *words[1:]]) if stdin else ""
    if words[0].startswith("/dev/fd/"):
        return follow(run, disk.read(run, words[:1]), language, stdin, None if shared else words)
    target = run.path(words[0])
    run.a.facts.effects[-1].targets += run.located(target)
    tamper.named(run, words[1:])
    spec = run.spec(words[0].rpartition("/")[2])
    if "vague" not in spec.traits or not run.recall(target.value):
        acts.match(run, spec, words[1:])
    if run.recall(target.value):
        disk.expect(run, words[1:])
    output = run_file(run, target.value, language, stdin, None if shared and len(words) == 1 else words)
    if output is None:
        fetched(run, target.value)
        if not (shared and pattern("paths", "settings").search(target.value)):  # those values stay unread
            run_stored(run, target.value, language, stdin, words)
        output = wrapped.follow(run, spec, words[1:], stdin, marked="vague" not in spec.traits)
        if output is None:
            disk.expect(run, words[1:])
    return run.derive(stdin) if output is None and stdin else output or run.mark(Source())


def _prompts(run: Run, spec: Spec, args: list[str], stdin: str) -> None:
    """With no script and no input, it runs what is typed into it later."""
    if not (stdin or run.guessed) and all(map(_SESSION_OPTION.fullmatch, args)):
        run.find("command.interactive", f"`{spec.name}` waits for typed input")


def _shell(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    _prompts(run, spec, args, stdin)
    given = spec.read([arg for arg in args if arg[:1] != "+"], stop=True)
    words = given.operands
    if given.has("n", "version"):
        return ""
    if given.has("c"):
        return follow(run, words[0], "sh", stdin, words[1:] or [spec.name]) if words else ""
    output = _script(run, "sh", ["-", *words] if given.has("s") else words, stdin)
    return output + run.mark(Source(encoding="shell")) if given.has("i") else output


def _source(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    # Sourcing a file of settings is how its secrets get into the environment.
    output = _script(run, "sh", args, stdin, shared=True)
    if args and not args[0].startswith("/dev/"):
        run.variables["sourced "] = run.variables.get("sourced ", "") + disk.read(run, args[:1])
    return output


def _interpreter(run: Run, spec: Spec, args: list[str], stdin: str) -> str:
    language = "".join(spec.role("language"))
    _prompts(run, spec, args, stdin)
    if "subcommands" in spec.traits and args[:1] in (["run"], ["eval"]):
        args = ["-e"] * (args[0] == "eval") + args[1:]
    if args and args[0][:1] != "-" and "://" not in args[0]:
        return _script(run, language, args, stdin)
    if language == "python":  # `-m` and `-c` end python's own options
        last = next((at for at, arg in enumerate(args) if re.match(r"-[a-zA-Z]*?[mc]|[^-]", arg)), len(args))
        if last < len(args) and args[last][0] == "-":
            end = last + 1 + (args[last][-1] in "mc" and bool(re.fullmatch(r"-[BEISsuqOP]*[mc]", args[last])))
            args = [*args[:end], "--", *args[end:]]
    args = [arg.partition(".")[0] if re.fullmatch(r"-\w*i\.\w+", arg) else arg for arg in args]  # `-i.bak`
    given = spec.read(args, stop=True)
    words = given.operands
    if language == "python" and (module := given.value("m")):
        path = run.absolute(module.replace(".", "/") + ".py")
        output = run_file(run, path, "python", stdin)
        # A package's module is that package's program, but `http.server` is not HTTPie.
        program = module if module.startswith("http.") else module.partition(".")[0]
        if output is None and program not in programs.shipped():
            run_stored(run, path, "python", stdin, [module, *words])
        return run.call([program, *words], stdin) if output is None else output
    if code := "\n".join(given.values(*spec.role("code"))):
        if language in ("perl", "ruby") and given.has("p", "n"):
            stdin = disk.read(run, words) or stdin
            if given.has("i"):
                streams.edit_in_place(run, words, code)
        else:
            tamper.named(run, words)
        return follow(run, code, language, stdin) + run.derive(code + stdin)
    if words and "://" in words[0][:9]:
        return follow(run, network.request(run, "fetch", words[:1]), language)
    return _script(run, language, words, stdin)


READERS: dict[str, Reader] = {
    "shell": _shell, "source": _source, "interpreter": _interpreter,
    "eval": lambda run, _, args, stdin: follow(run, " ".join(args), "sh", stdin),
}  # fmt: skip
