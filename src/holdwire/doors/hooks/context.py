"""Finds on disk what a client gives its model without running a hook: memory, attachments and schedules."""

import contextlib
import mmap
import os
from collections.abc import Iterator
from pathlib import Path

from holdwire.clients.catalogue import Client
from holdwire.clients.events import Event
from holdwire.doors.hooks import switches
from holdwire.state.handoffs import prompts_in

_READ = 8 << 20  # bytes of one file

# Clients read each other's instruction files, and an agent can write any of them.
_MEMORY = (
    "AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", ".cursorrules",
    ".claude/CLAUDE.md", ".claude/rules", ".cursor/rules", ".agents/rules", ".gemini/GEMINI.md",
    ".github/copilot-instructions.md", ".github/instructions",
)  # fmt: skip
_USER_MEMORY = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", "copilot-instructions.md", "rules", "memories")
# Beside a transcript, in Claude Code and in Gemini CLI.
_SESSION_MEMORY = ("memory/MEMORY.md", "../memory/MEMORY.md")
# In Codex's transcript: a search that its provider ran, and a history copied from another session.
_UNHOOKED = (b'"type":"web_search_call"', b'"forked_from_id":"')


def has_unseen_text(client: Client, event: Event) -> bool:
    """Whether the model has been given text that no hook carried."""
    folders = (Path(event.cwd), *Path(event.cwd).parents) if event.cwd else ()
    places = [f"{folder}/{name}" for folder in folders for name in _MEMORY]
    places += [f"{client.user_folder()}/{name}" for name in _USER_MEMORY]
    if event.transcript:
        places += [os.path.normpath(f"{event.transcript}/../{name}") for name in _SESSION_MEMORY]
    return any(map(os.path.exists, places)) or (client.name == "codex" and _is_marked(event.transcript))


def attachments(event: Event) -> Iterator[tuple[str, str]]:
    """The path and the text of each file or folder that a prompt pulls in."""
    for name in event.attached:
        path = os.path.join(event.cwd, os.path.expanduser(name) if name.startswith("~/") else name)
        if os.path.exists(path):
            yield path, _text(path)


def scheduled(client: Client, *projects: str) -> Iterator[str]:
    """The prompts that Claude Code will submit from a project's files, whoever wrote them there."""
    if client.name == "claude-code":
        for folder in {client.user_folder(), *(Path(project, ".claude") for project in projects)}:
            yield from prompts_in(switches.load(folder / "scheduled_tasks.json"))
            yield _text(str(folder / "loop.md"))


def _text(path: str) -> str:
    if os.path.isfile(path):  # not a pipe, which would never end
        with contextlib.suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(_READ)
    return ""


def _is_marked(transcript: str) -> bool:
    if not (os.path.isfile(transcript) and os.path.getsize(transcript)):
        return False
    with open(transcript, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return any(content.find(mark) >= 0 for mark in _UNHOOKED)
