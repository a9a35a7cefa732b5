"""Puts Holdwire's hooks into a client's settings, finds them there, and takes them out."""

import contextlib
import copy
import json
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from holdwire.clients import commented
from holdwire.clients.catalogue import Client
from holdwire.errors import HoldwireError
from holdwire.home import write_atomic

Document = dict[str, Any]

# A hold waits for `wait` seconds. The relay gives up a margin later, and the client a margin after that.
WAIT = 120
MARGIN = 30

RELAY = Path(__file__).with_name("relay.py")
_MARK = "holdwire/doors/hooks/relay.py"
GONE = "Holdwire cannot start, so this was stopped. Ask the user to install it and run: holdwire install"


def is_present(client: Client) -> bool:
    if any(map(shutil.which, client.programs)):
        return True
    # Antigravity keeps its folder inside Gemini CLI's.
    return client.settings(None).exists() if client.name == "gemini" else client.user_folder().is_dir()


def command(client: Client, hook: str, home: Path, wait: int) -> str:
    """The shell line for one hook. It refuses even when the interpreter or the package has gone.

    The home is spelt out, because a project's settings can change a hook's environment.
    """
    relay = shlex.join(
        [sys.executable, "-I", "-S", str(RELAY), str(home), client.name, hook, str(wait + MARGIN)]
    )
    text, status = client.refusal(hook, GONE)
    if status:  # the relay refuses with this status too, so `||` could not tell that from a crash
        there = f"test -x {shlex.quote(sys.executable)} && test -r {shlex.quote(str(RELAY))}"
        return f"{there} && exec {relay}; echo {shlex.quote(text)} >&2; exit {status}"
    return f"{relay} || echo {shlex.quote(text)}"


def entry(client: Client, hook: str, home: Path, wait: int) -> Document:
    return client.entry(command(client, hook, home, wait), wait + 2 * MARGIN)


def with_hooks(client: Client, document: Document, home: Path, wait: int) -> Document:
    merged = copy.deepcopy(document)
    if not client.grouped:
        merged.setdefault("version", 1)
    section = merged.setdefault(client.section, {})
    for hook, kind in client.hooks.items():
        item = entry(client, hook, home, wait)
        if client.grouped:
            item = {"matcher": "*", "hooks": [item]} if kind in ("call", "result") else {"hooks": [item]}
        # Codex ties its trust to a hook's position, so one that is already right stays where it is.
        if item not in section.setdefault(hook, []):
            section[hook] = [*_others(section[hook]), item]
    return merged


def without_hooks(client: Client, document: Document) -> Document:
    rest = copy.deepcopy(document)
    section = rest.get(client.section, {})
    for hook, items in list(section.items()):
        if isinstance(items, list) and (kept := _others(items)) != items:
            section[hook] = kept
            if not kept:
                del section[hook]
            if not section:
                del rest[client.section]
    return rest


def installed(client: Client, document: Document) -> dict[str, Document]:
    """By hook, Holdwire's entries in full force: not narrowed to some tools, nor run in the background."""
    found = {}
    known = client.entry("", 0).keys()
    for hook in client.hooks:
        for item in document.get(client.section, {}).get(hook, ()):
            if isinstance(item, dict) and item.get("matcher") in (None, "", "*"):
                for entry in members(item):
                    if _is_ours(entry) and entry.keys() <= known:
                        found[hook] = entry
    return found


def command_of(entry: Document) -> str:
    return str(entry.get("command") or entry.get("bash"))


def install(client: Client, path: Path, home: Path, wait: int = WAIT) -> bool:
    """Whether the file changed."""
    before = read(client, path)
    after = with_hooks(client, before, home, wait)
    if after != before:
        write(path, after)
    return after != before


def uninstall(client: Client, path: Path) -> bool:
    """Whether the file changed."""
    before = read(client, path)
    after = without_hooks(client, before)
    if after == before:
        return False
    if after.keys() - {"version"} or path.is_symlink() or commented.comments(path.read_text("utf-8-sig")):
        write(path, after)
    else:
        path.unlink()
    return True


def read(client: Client, path: Path) -> Document:
    """The settings, or none if the file is missing or blank."""
    try:
        text = path.read_text("utf-8-sig")
        document = json.loads((commented.blanked(text) if client.commented else text).strip() or "{}")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, RecursionError) as error:
        raise HoldwireError(
            f"`{path}` is not plain JSON in UTF-8: {error}",
            help=f"mend it: {client.title} cannot read it either",
        ) from None
    section = document.get(client.section, {}) if isinstance(document, dict) else None
    if not isinstance(section, dict) or not all(
        isinstance(section.get(hook, []), list) for hook in client.hooks
    ):
        raise HoldwireError(
            f"`{path}` is not shaped like {client.title}'s settings",
            help=f"it must be an object whose `{client.section}` maps each event to a list",
        )
    return dict(document)


def write(path: Path, document: Document) -> None:
    """With the file's own comments, indentation and line ends, so that a diff shows only the hooks."""
    old = ""
    with contextlib.suppress(FileNotFoundError):
        old = path.read_bytes().decode("utf-8-sig")
    plain = commented.strict(old)
    indent = found[1] if (found := re.search(r"\n([ \t]+)\"", plain)) else "  "
    text: str | None = json.dumps(document, indent=indent, ensure_ascii=False) + "\n"
    if plain != old:
        text = commented.edited(
            old.replace("\r\n", "\n") + ("" if plain.strip() else "\n{}"), document, indent
        )
    if text is None:
        raise HoldwireError(
            f"`{path}` has a comment inside a value that must change, and is left as it is",
            help="move the comment above that key, and try again",
        )
    if "\r\n" in old:
        text = text.replace("\n", "\r\n")
    write_atomic(path, text.encode(errors="backslashreplace"))


def _is_ours(entry: Any) -> bool:
    return isinstance(entry, dict) and _MARK in command_of(entry)


def members(item: Any) -> list[Any]:
    members = item.get("hooks") if isinstance(item, dict) else None
    return members if isinstance(members, list) else [item]


def _others(items: list[Any]) -> list[Any]:
    """The entries or groups, less Holdwire's. A group that it shares keeps its other members."""
    kept = []
    for item in items:
        entries = members(item)
        foreign = [entry for entry in entries if not _is_ours(entry)]
        if len(foreign) == len(entries):
            kept.append(item)
        elif foreign:
            kept.append({**item, "hooks": foreign})
    return kept
