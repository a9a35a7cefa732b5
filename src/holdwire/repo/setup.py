"""`repo init`: the missing settings and the git hooks, and the way back."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from holdwire.errors import HoldwireError
from holdwire.home import write_atomic
from holdwire.repo import freeze, git, records, settings
from holdwire.repo.detect import Detected
from holdwire.repo.engines.table import ENGINES, TABLE
from holdwire.state import Control

HOOKS = ("pre-commit", "pre-push")
_BEGIN, _END = "# holdwire repo: begin", "# holdwire repo: end"
_BLOCK = re.compile(f"^[ ]*{_BEGIN}.*?{_END}\r?\n", re.S | re.M)
_SHEBANG = "#!/bin/sh\n"
_SHELL = re.compile(r"#!.*\b(?:ba|da|z|k)?sh\b.*\n")
_FIRST_REPO = re.compile(r"^\ufeff?repos:[ \t]*(?:#.*)?\r?\n(?:[ \t]*(?:#.*)?\r?\n)*(?=( *)-)", re.M)
_MOVED = ".before-holdwire"
_LEFTHOOK = ("lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".lefthook.yaml")


def init(control: Control, root: Path, detected: Detected, by: str) -> list[str]:
    """Says what it changed, which is nothing the second time."""
    table = records.setups(control)
    known = table.get(str(root)) or records.Setup(git.commit(root, "HEAD"))
    starters = {name: text for name, text in _starters(detected) if not os.path.lexists(root / name)}
    hooks = dict(_hooks(root, control.home))
    # Noted first, so that a run that fails half-way can be undone too.
    hooked = tuple(dict.fromkeys([*known.hooked, *map(str, hooks)]))
    table.put(str(root), records.Setup(known.adopted, known.created | starters, hooked))
    done: dict[str, str] = {}
    for name, text in starters.items():
        write_atomic(root / name, text.encode(), 0o644)
        done[name] = "wrote"
    for path, text in hooks.items():
        if text != _read(path):
            if _MOVED in text and _BEGIN not in _read(path):
                path.rename(f"{path}{_MOVED}")
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(path, os.fsencode(text), 0o755 if path.name in HOOKS else 0o644)
            done[os.path.relpath(path, root)] = "hooked"
    return _record(control, root, "repo.init", by, done)


def undo(control: Control, root: Path, by: str) -> list[str]:
    table = records.setups(control)
    if (known := table.get(str(root))) is None:
        return []
    done: dict[str, str] = {}
    kept = []
    for name, text in known.created.items():
        if _read(root / name) == text:
            (root / name).unlink()
            done[name] = "removed"
        elif (root / name).exists():
            kept.append(f"kept {name}, which has been edited")
    for path in map(Path, known.hooked):
        rest, blocks = _BLOCK.subn("", _read(path))
        if not blocks:
            continue
        if rest not in ("", _SHEBANG):
            write_atomic(path, os.fsencode(rest))
        elif os.path.lexists(f"{path}{_MOVED}"):
            os.replace(f"{path}{_MOVED}", path)
        else:
            path.unlink()
        done[os.path.relpath(path, root)] = "unhooked"
    table.delete(str(root))
    return _record(control, root, "repo.undo", by, done) + kept


def _record(control: Control, root: Path, action: str, by: str, done: dict[str, str]) -> list[str]:
    freeze.accept(control.home, root, list(done))
    changes = [f"{verb} {path}" for path, verb in done.items()]
    control.act(action, by, str(root), changes=changes)
    return changes


def _read(path: Path) -> str:
    return os.fsdecode(path.read_bytes()) if path.is_file() else ""


def _starters(detected: Detected) -> Iterator[tuple[str, str]]:
    yield settings.FILE, settings.STARTER
    for tool in detected.engines:
        engine = ENGINES[tool.name]
        if engine.starter and not tool.settings:
            projects = [folder for s in detected.stacks if tool.name in s.engines for folder in s.projects]
            for folder in projects[:1] if engine.marker else ["."]:
                yield os.path.normpath(f"{folder}/{engine.settings[0]}"), engine.starter


def _block(text: str, indent: str = "") -> str:
    return "".join(f"{indent}{line}\n" for line in (_BEGIN, *text.splitlines(), _END))


def _hooks(root: Path, home: Path) -> Iterator[tuple[Path, str]]:
    """Each file that is to call the gate, with its whole new text."""
    folder = (root / git.ask(root, "rev-parse", "--git-path", "hooks")).resolve()
    private = folder.is_relative_to((root / git.ask(root, "rev-parse", "--git-common-dir")).resolve())
    if not (private or folder.is_relative_to(root)):
        raise HoldwireError(
            f"git takes its hooks from `{folder}`, which other repositories share",
            help="run `git config core.hooksPath .git/hooks` here, and call the shared hooks from there",
        )
    husky = folder.name == "_"  # it makes these again at each install, and runs the scripts above them
    managers = {"lefthook": _lefthook(root), "pre-commit.com": _pre_commit(root)}
    yield from filter(None, managers.values())
    # A file that others check out cannot name this machine's paths.
    own = f"HOLDWIRE_HOME={shlex.quote(str(home))} {shlex.quote(sys.executable)} -P -m holdwire"
    for hook in HOOKS:
        path = (folder.parent if husky else folder) / hook
        text = _read(path)
        if any(edit and sign in _BLOCK.sub("", text) for sign, edit in managers.items()):
            continue
        script = TABLE.hooks[hook].format(holdwire=own if private else "holdwire")
        moved = Path(f"{path}{_MOVED}")
        rest, live = _BLOCK.sub("", text), husky or os.access(path, os.X_OK)
        shebang = _SHELL.match(rest)
        in_place = live and not path.is_symlink() and (shebang or not rest.startswith(("#!", "\x7fELF")))
        if os.path.lexists(moved) and _BEGIN not in text and os.path.lexists(path):
            raise HoldwireError(f"`{moved}` is in the way", help="remove it, or put it back")
        if os.path.lexists(moved) or (os.path.lexists(path) and not in_place):
            script += f'[ ! -x "$0{_MOVED}" ] || exec "$0{_MOVED}" "$@"\n'
            yield path, _SHEBANG + _block(script)
        else:
            start = shebang[0] if shebang else "" if rest else _SHEBANG
            yield path, start + _block(script) + rest.removeprefix(start)


def _lefthook(root: Path) -> tuple[Path, str] | None:
    """Its file for local additions is merged with the project's, so that one stays as it is."""
    name = next((name for name in _LEFTHOOK if (root / name).is_file()), "")
    path = root / name.replace("lefthook", "lefthook-local")
    rest = _BLOCK.sub("", _read(path))
    text = _block(TABLE.hooks["lefthook"]) + rest
    is_free = name and set(HOOKS).isdisjoint(settings.yaml_mapping(rest) or ())
    return (path, text) if is_free and settings.yaml_mapping(text) and not path.is_symlink() else None


def _pre_commit(root: Path) -> tuple[Path, str] | None:
    """The entry goes before the first item of `repos`. If the file is laid out otherwise, there is none."""
    path = root / ".pre-commit-config.yaml"
    rest = _BLOCK.sub("", _read(path))
    if not (first := _FIRST_REPO.search(rest)):
        return None
    newline = "\r\n" if "\r\n" in rest else "\n"
    block = _block(TABLE.hooks["pre-commit.com"], first[1]).replace("\n", newline)
    text = rest[: first.end()] + block + rest[first.end() :]
    return (path, text) if settings.yaml_mapping(text) and not path.is_symlink() else None
