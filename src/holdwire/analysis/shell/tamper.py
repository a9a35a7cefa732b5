"""Commands that would switch Holdwire off, or use a person's authority over it."""

import re

from holdwire.analysis import paths
from holdwire.analysis.shell import disk, options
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
_UNHOOKED = re.compile(
    r"disableAllHooks|allowManagedHooksOnly|^--(?:bare|safe-mode|setting-sources\S*|ignore-user-config)$"
    r"|hooks\W{0,3}=\s*false|^--disable[=\n]\w*hooks|^hooks\ndisable|^features\ndisable\n\w*hooks",
    re.M,
)
_SETTINGS_VARIABLES = names(
    "HOLDWIRE_HOME CLAUDE_CONFIG_DIR CLAUDE_CODE_SIMPLE CODEX_HOME COPILOT_HOME GEMINI_CLI_HOME HOME"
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
    moved = _SETTINGS_VARIABLES.intersection(run.variables)
    if moved or _UNHOOKED.search("\n".join(arg for arg in args if " " not in arg or arg[:1] == "{")):
        run.find("guard.tampered", f"`{name}` would start without Holdwire's hooks")
    return run.mark(Source())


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
        "claude codex gemini copilot cursor-agent agy": _client,
        "pkill killall taskkill systemctl service launchctl supervisorctl": _stop,
        "pgrep pidof": lambda run, _, args, stdin: run.mark(Source(text=" ".join(args))),
    }
)
