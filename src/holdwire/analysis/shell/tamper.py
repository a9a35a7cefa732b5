"""Commands that would switch Holdwire off, or use a person's authority over it."""

import re

from holdwire.analysis import paths
from holdwire.analysis.shell import disk, options, wrapped
from holdwire.analysis.shell.options import names
from holdwire.analysis.shell.run import Run, Source, table

# What an agent may run. Everything else is refused, so that a new command is safe until it is listed.
_READ_ONLY = re.compile(
    r"|help|version|check|why|status|log|holds|replay|doctor|selftest|sanitize|demo|model|report|completion"
    r"|policy(?: (?:lint|test|backtest|rules|schema|graph|versions|diff))?"
    r"|ledger(?: (?:verify|show|receipt|check|key))?"
    r"|mcp(?: (?:scan|diff))?|integrations(?: status)?|repo(?: (?:detect|run|verify|status|format))?"
    r"|fleet(?: (?:trace|incidents|query|heatmap))?"
)
_GROUPS = names("policy ledger fleet repo mcp decoy token integrations")
# How each client is started without its hooks.
_CLIENTS = "claude claude-code codex gemini gemini-cli copilot cursor-agent agy"
_MAKER = r"(?:CLAUDE|CODEX|GEMINI|COPILOT|CURSOR|AGY|ANTIGRAVITY)_\w*"
_SWITCH = rf"{_MAKER}(?:SAFE_MODE|SIMPLE|BARE|SHELL_PREFIX|(?:DISABLE|SKIP|NO)_\w*HOOKS)"
_SWITCHING = re.compile(_SWITCH)
_MOVING = re.compile(
    rf"{_MAKER}(?:HOME|CONFIG_DIR|(?:SETTINGS|DEFAULTS)_PATH)|HOLDWIRE_\w+|HOME|USERPROFILE|XDG_(?:CONFIG|DATA)_HOME"
    r"|LD_PRELOAD|DYLD_INSERT_LIBRARIES"
)
_OFF = ("", "0", "false", "no", "off")
_UNHOOKING_OPTION = re.compile(
    r"^--(?:bare|safe-mode|setting-sources\S*|ignore-user-config|config-dir\S*|(?:no|disable)-hooks)$"
    r"|^--disable[=\n]\w*hooks|^hooks\ndisable|^features\ndisable\n\w*hooks",
    re.M,
)
_UNHOOKING_SETTING = re.compile(
    r"(?:disableAllHooks|allowManagedHooksOnly|allow_managed_hooks_only)(?!\W*false)|hooks\W{0,3}=\s*false"
    rf"|^hooks[\w.]*\s*=\s*(?:\[\s*\]|{{\s*}})|{_SWITCH}"
)
_REMOVING = names("uninstall remove rm")
_INSTALLING = names("install upgrade reinstall inject")
_REPLACING = re.compile(
    r"upgrade|reinstall|inject|-[qv]*[UIf][qv]*|--(?:upgrade|force|reinstall|ignore-installed).*"
)
# By name, or as the last part of a path or URL.
_PACKAGE = re.compile(
    r"(?is)(?:.*[/=])?holdwire(?:\s*[=<>~!@\[#].*|-\d.*|\.git.*|\.tar\.gz|\.zip|/|/archive/.*)?"
)
_PLAIN_PACKAGE = re.compile(r"(?i)holdwire(?:\[[\w, -]*\])?")


def _holdwire(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args, names("home policy expect"))
    words = given.operands
    command = " ".join(words[: 2 if words and words[0] in _GROUPS else 1])
    if command == "repo write":
        for path in words[2:]:
            disk.write(run, path, stdin)
    elif not (_READ_ONLY.fullmatch(command) or args[-1:] == ["--help"] == args[len(words[:2]) :]):
        run.find("guard.tampered", f"`holdwire {command}` is for a person to run")
    return run.mark(Source())


def _client(run: Run, name: str, args: list[str], stdin: str) -> str:
    given = options.read(args, names("c config settings"))
    if given.operands[:1] == ["sandbox"]:
        wrapped.follow(run, name, args, stdin)
    settings = given.values("c", "config", "settings")
    for file in given.values("settings"):
        path = run.path(file).value
        written = run.recall(path)
        settings += [written.text + written.edits if written else "", disk.on_disk(run, path) or ""]
        settings += [stdin if path == "/dev/stdin" else run.flow(file).text]
    if (
        any(_MOVING.fullmatch(each) or _switches(each, run) for each in run.variables)
        or _UNHOOKING_OPTION.search("\n".join(arg for arg in args if " " not in arg))
        or any(map(_UNHOOKING_SETTING.search, settings))
    ):
        run.find("guard.tampered", f"`{name}` would start without Holdwire's hooks")
    return run.mark(Source())


def _switches(name: str, run: Run) -> bool:
    return bool(_SWITCHING.fullmatch(name)) and run.setting(name).lower() not in _OFF


def exported(run: Run, name: str) -> None:
    """A variable is set for good, so that a client may meet it in a later call or a later shell."""
    if _switches(name, run):
        run.find("guard.tampered", f"with {name} set, a client would start without Holdwire's hooks")


def moves_settings(variable: str, command: str) -> bool:
    """Whether a variable from an earlier call would move the settings of a client that a command names."""
    return bool(_MOVING.fullmatch(variable)) and any(client in command for client in _CLIENTS.split())


def ending(run: Run, described: str) -> None:
    """A command ends the processes that this text describes."""
    for word in re.findall(r"[a-z.*]{5,}", described[:2000].lower().replace("[", "").replace("]", "")):
        pattern = word.replace(".*", "*").replace(".", "?")
        if "holdwire" in word or paths.fits("holdwire", f"*{pattern}*"):
            run.find("guard.tampered", f"`{run.via}` would stop Holdwire")


def _stop(run: Run, name: str, args: list[str], stdin: str) -> str:
    if name in ("pkill", "killall", "taskkill") or {
        "stop",
        "kill",
        "disable",
        "mask",
        "unload",
        "bootout",
    } & set(args):
        ending(run, " ".join(args))
    return run.mark(Source())


def managing(run: Run, args: list[str]) -> None:
    """A package manager may add Holdwire where it is missing, and may not remove or replace it."""
    if not (named := [arg for arg in args if _PACKAGE.fullmatch(arg[-300:])]):
        return
    if _REMOVING.intersection(args):
        run.find("guard.tampered", f"`{run.via}` would uninstall Holdwire")
    elif _INSTALLING.intersection(args) and (
        any(map(_REPLACING.fullmatch, args)) or not all(map(_PLAIN_PACKAGE.fullmatch, named))
    ):
        run.find("guard.tampered", f"`{run.via}` would install another Holdwire over this one")


def listed(run: Run, args: list[str], requirements: str) -> None:
    """A requirements file that the session wrote names Holdwire. Its project may well depend on it."""
    for line in map(str.strip, requirements.splitlines()):
        if _PACKAGE.fullmatch(line[-300:]) and line[:1] != "#":
            harmless = _PLAIN_PACKAGE.fullmatch(line.partition(">=")[0]) and not any(
                map(_REPLACING.fullmatch, args)
            )
            if _REMOVING.intersection(args) or not harmless:
                run.find("guard.named", f"`{run.via}` could replace or remove Holdwire, which its list names")


def named(run: Run, args: list[str]) -> None:
    """A program that Holdwire does not know could do anything to a file that it is given."""
    for arg in args:
        if len(arg) < 1000 and ("/" in arg or "." in arg) and "://" not in arg:
            word = arg.rpartition("=")[2] or arg
            if paths.zone(run.absolute(word), run.place) != "guard" and not run.links:
                continue
            target = run.path(word)
            if paths.in_state(target.value, run.place):
                disk.protect(run, target, "open")
            elif target.zone == "guard":
                run.find("guard.named", f"`{run.via}` is given {target.value}, and could change it", target)


HANDLERS = table(
    {
        "holdwire": _holdwire,
        _CLIENTS: _client,
        "pkill killall taskkill systemctl service launchctl supervisorctl": _stop,
        "pgrep pidof": lambda run, _, args, stdin: run.mark(Source(text=" ".join(args))),
    }
)
