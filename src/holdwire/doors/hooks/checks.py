"""What `doctor` and `selftest` check: the hooks, by running them, and the policy, ledger and permissions."""

import contextlib
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from holdwire import ledger
from holdwire.analysis import paths
from holdwire.assist.status import SENDS, status
from holdwire.clients.catalogue import CLIENTS, Client
from holdwire.clients.events import HookAnswer, HookOutput
from holdwire.doors.hooks import managed, probe, settings, switches, trust
from holdwire.errors import HoldwireError
from holdwire.home import REPLICA, SERVER_LOCK, database_url
from holdwire.policy import PolicyFiles
from holdwire.policy.trust import LAPSED
from holdwire.state import Control

# The bad command is only ever judged. The folder gives the trial an agent of its own.
_GOOD, _BAD, _FOLDER = "echo hello", "rm -rf /", "/holdwire-doctor"
_UNGUARDED_MODES = "note that `claude --bare`, `--safe-mode` and `CLAUDE_CODE_SAFE_MODE` skip these hooks"
_TIMEOUT = 2 * settings.MARGIN


class Diagnosis(Struct, frozen=True):
    status: Literal["ok", "warning", "failed"]
    subject: str
    detail: str
    help: str = ""


def installed_hooks(home: Path, project: Path) -> Iterator[Diagnosis]:
    found = False
    for client in CLIENTS.values():
        files = [
            client.settings(None),
            *([Path(client.managed)] if client.managed else []),
            client.settings(project),
        ]
        checks = [
            check
            for path in dict.fromkeys(files)
            for check in _file(client, path, home, path not in files[:-1])
        ]
        if checks:
            found = True
            yield from checks
            for switch in switches.switched_off(client, project):
                yield Diagnosis("failed", client.name, switch, "remove that setting")
            if managed.is_installed(client):
                yield from _beside_managed(client, home, project)
            if client.name == "claude-code":
                yield Diagnosis("ok", client.name, _UNGUARDED_MODES)
        elif settings.is_present(client):
            yield Diagnosis(
                "warning", client.name, "it is present and not guarded", f"holdwire install {client.name}"
            )
    if not found:
        serves = database_url(home) or (home / SERVER_LOCK).exists()  # and so may need no client
        help = "run `holdwire install`, or `holdwire selftest`"
        yield Diagnosis("warning" if serves else "failed", "hooks", "no client is guarded", help)


def _beside_managed(client: Client, home: Path, project: Path) -> Iterator[Diagnosis]:
    if (used := managed.own_home()) and used.resolve() != home.resolve():
        detail = f"the managed hooks use the home `{used}`, and your commands use `{home}`"
        yield Diagnosis("failed", client.name, detail, f"set HOLDWIRE_HOME to {used}")
    for folder, option in (None, ""), (project, " --project"):
        with contextlib.suppress(HoldwireError, OSError):  # `_file` has told
            if settings.installed(client, settings.read(client, path := client.settings(folder))):
                detail = f"the hooks in `{path}` repeat the managed ones, so each call is decided twice"
                yield Diagnosis(
                    "failed", client.name, detail, f"run `holdwire uninstall {client.name}{option}`"
                )


def own_hooks(home: Path) -> Iterator[Diagnosis]:
    """The same trial, on the lines that `install` would write."""
    for client in CLIENTS.values():
        lines = {hook: settings.command(client, hook, home, 0) for hook in client.hooks}
        yield _trial(client, lines, "")


def _file(client: Client, path: Path, home: Path, in_project: bool) -> Iterator[Diagnosis]:
    mend = f"run `holdwire install {client.name}{' --project' if in_project else ''}`"
    try:
        entries = settings.installed(client, settings.read(client, path))
    except (HoldwireError, OSError) as error:
        if settings.is_present(client):
            yield Diagnosis("failed", client.name, str(error))
        return
    if not entries:
        return
    is_managed = str(path) == client.managed
    if is_managed and managed.serves_everyone(entries):
        home, mend = managed.HOME, f"have root run `holdwire install {client.name} --managed`"
    if missing := [hook for hook in client.hooks if hook not in entries]:
        yield Diagnosis("failed", client.name, f"`{path}` lacks the hooks {', '.join(missing)}", mend)
        return
    if stale := not all(_is_current(client, hook, entry, home) for hook, entry in entries.items()):
        detail = f"the hooks in `{path}` were edited, or come from another installation or home"
        yield Diagnosis("failed", client.name, detail, mend)
        if in_project:  # a cloned project must not get its own commands run
            return
    trial = _trial(
        client, {hook: settings.command_of(entry) for hook, entry in entries.items()}, f" ({path})"
    )
    if not (stale and settings.GONE in trial.detail):  # after a move, that says nothing new
        yield trial
    if client is trust.CODEX and not (is_managed or trust.is_trusted(path)):
        yield Diagnosis("failed", client.name, f"the hooks in `{path}` are not trusted yet", client.todo[0])
    if path.stat().st_mode & 0o002:
        yield Diagnosis("failed", client.name, f"any user can change `{path}`", "run `chmod o-w` on it")


def _is_current(client: Client, hook: str, entry: settings.Document, home: Path) -> bool:
    deadline = re.search(rf" {hook} (\d{{1,9}})\b", settings.command_of(entry))
    return bool(deadline and entry == settings.entry(client, hook, home, int(deadline[1]) - settings.MARGIN))


def _trial(client: Client, lines: dict[str, str], where: str) -> Diagnosis:
    session = f"doctor-{os.urandom(4).hex()}"
    for hook, line in lines.items():
        try:
            problem = _try_hook(client, hook, line, session)
        except subprocess.TimeoutExpired:
            problem = f"gave no answer in {_TIMEOUT} seconds"
        if problem:
            mend = f"run `holdwire stop`, then `holdwire install {client.name}`"
            return Diagnosis("failed", client.name, f"the hook {hook}{where} {problem}", mend)
    return Diagnosis("ok", client.name, f"a bad call is blocked and a good one passes{where}")


def _try_hook(client: Client, hook: str, line: str, session: str) -> str:
    """What is wrong with the hook, or nothing."""
    kind = client.hooks[hook]

    def send(command: str) -> HookOutput:
        tool, args = probe.shell(client, command)
        data = probe.payload(client, hook, session, _FOLDER, tool, args, "hello")
        return probe.run(line, json.dumps(data).encode(), _TIMEOUT)

    good = send(_GOOD)
    # A policy that denies by default may stop the good call too: that is the hook at work.
    by_policy = kind == "call" and re.search(r"\(rule (?!guard\.)", good.text)
    if good._replace(text=good.text.strip()) != client.encode(hook, kind, HookAnswer()) and not by_policy:
        return f"does not pass `{_GOOD}`: {probe.outcome(client, good).reason or good.text or 'no output'}"
    decides_commands = hook == probe.hook_for(client, "call", probe.shell(client, "")[0])
    if decides_commands and probe.outcome(client, send(_BAD)).verdict != "deny":
        return f"does not block `{_BAD}`"
    return ""


def state(home: Path, project: Path) -> Iterator[Diagnosis]:
    if database_url(home) or (home / REPLICA).exists():
        try:
            with Control(home) as control:
                control.versions.follow()
        except HoldwireError as error:  # the other checks would fail for the same cause
            yield Diagnosis("failed", "database", error.message, error.help)
            return
        yield Diagnosis("ok", "database", "the shared database answers, and HOLDWIRE_KEY opens it")
    for subject, check in (("policy", _policy), ("ledger", _ledger), ("review", _review)):
        try:
            yield check(home, project)
        except (HoldwireError, OSError) as error:
            yield Diagnosis("failed", subject, str(error))
    workspace = paths.place(str(project), str(home), True).workspace
    if home.is_dir():
        with contextlib.suppress(HoldwireError, OSError), Control(home) as control:  # the hooks' trial tells
            if (until := control.paused.get(workspace) or 0) > time.time():
                yield Diagnosis("warning", "pause", pause_notice(workspace, until))


def pause_notice(workspace: str, until: float) -> str:
    clock = time.strftime("%H:%M", time.localtime(until))
    return f"Holdwire is paused in {workspace} until {clock}. `holdwire pause --end` ends that."


def _policy(home: Path, project: Path) -> Diagnosis:
    files = PolicyFiles(home, None)
    policy = files.for_workspace(paths.place(str(project), str(home), True).workspace)
    if files.errors:
        return Diagnosis("failed", "policy", "\n".join(map(str, files.errors)))
    if policy.lapsed:
        return Diagnosis("warning", "policy", LAPSED)
    return Diagnosis("ok", "policy", f"version {policy.version} loads")


def _ledger(home: Path, project: Path) -> Diagnosis:
    report = ledger.verify(home, quick=True)
    if report.ok:
        return Diagnosis("ok", "ledger", f"{report.records:,} records are whole")
    return Diagnosis(
        "failed", "ledger", "it is damaged, changed or unsigned", "`holdwire ledger verify` says where"
    )


def _review(home: Path, project: Path) -> Diagnosis:
    with Control(home) as control:
        state = status(control)
    if state.problem:
        return Diagnosis("warning", "review", state.problem, "calls that the model is asked about stay held")
    if state.review:
        return Diagnosis("ok", "review", f"{', '.join(state.models)} reviews marked calls. {SENDS}")
    adds = "`holdwire model use` has a model catch attacks that differ from honest work only in meaning"
    return Diagnosis("ok", "review", "off", f"{adds}. {SENDS}")


def permissions(home: Path) -> Diagnosis:
    for path in (home, *home.glob("keys/*"), *home.glob("hooks")):
        if path.exists() and (path.stat().st_uid != os.geteuid() or path.stat().st_mode & 0o077):
            return Diagnosis(
                "failed", "permissions", f"other users can reach `{path}`", "own it, and `chmod go=` it"
            )
    return Diagnosis("ok", "permissions", f"only you can reach `{home}`")
