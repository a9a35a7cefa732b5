"""Finding the transcripts that this user's coding clients keep, and gathering what they show."""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from holdwire.analysis import secrets
from holdwire.clients.catalogue import CLIENTS, Client
from holdwire.core.guard import Guard
from holdwire.core.session import Session
from holdwire.doors.replay import formats
from holdwire.doors.replay.play import Played, play
from holdwire.doors.replay.transcripts import PromptStep, Recording
from holdwire.model import Decision

QUICK_BYTES = 50 << 20
KEEPERS = [client for client in CLIENTS.values() if client.transcripts]
_ID = re.compile(r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_CODEX_SESSION = re.compile(r'"session_meta".*?"(?:session_id|parent_thread_id)":"([\w-]+)"')
_CALL = re.compile(r" \(call [^()]*\)\Z")


class Found(NamedTuple):
    """One session's files: the main agent's, and then its subagents'."""

    time: float
    paths: list[Path]
    size: int
    client: Client


def find() -> list[Found]:
    """Newest first."""
    found = []
    for client in KEEPERS:
        folder, sessions = client.user_folder(), dict[str, dict[Path, os.stat_result]]()
        for path in (path for pattern in client.transcripts for path in folder.glob(pattern)):
            with contextlib.suppress(OSError):  # it has just been cleared away
                is_superseded = path.suffix == ".json" and path.with_suffix(".jsonl").exists()
                if path.is_file() and not is_superseded:
                    sessions.setdefault(_session(path, folder), {})[path] = path.stat()
        for files in sessions.values():
            paths, statuses = sorted(files, key=lambda path: (len(path.parts), path)), files.values()
            time, size = max(each.st_mtime for each in statuses), sum(each.st_size for each in statuses)
            found.append(Found(time, paths, size, client))
    return sorted(found, reverse=True)


def _session(path: Path, folder: Path) -> str:
    """The main session's id. Codex has it in the first line, and the others in a subagent's path."""
    head = ""
    with contextlib.suppress(OSError, *formats.DAMAGED), path.open("rb") as file:
        head = formats.unpacked(file).read(1024).decode(errors="replace")
    within_project = "/".join(path.relative_to(folder).parts[2:])
    found = _CODEX_SESSION.search(head) or _ID.search(within_project) or _ID.search(head)
    return found[1] if found else str(path)


def newest(found: list[Found]) -> Iterator[Found]:
    """As many as can be decided quickly. One huge session does not crowd out the others."""
    left = QUICK_BYTES
    for each in found:
        if each.size <= left:
            left -= each.size
            yield each


class Stop(NamedTuple):
    decision: Decision
    session: str
    file: Found


class Sighting(NamedTuple):
    kind: str
    name: str
    place: str


class Survey:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self.sessions = Counter[str]()  # by client
        self.calls = 0
        self.stops: list[Stop] = []  # newest first
        self.secrets: dict[Sighting, list[Found]] = {}

    def play(self, file: Found, recording: Recording) -> list[Played]:
        seen: list[Sighting] = []
        played = play(self._guard, recording, lambda session: seen.extend(_seen(session, recording)))
        self.sessions[file.client.title] += 1
        self.calls += len(played)
        stopped = (call.decision for call in reversed(played) if not call.decision.allowed)
        self.stops += (Stop(decision, str(recording.id), file) for decision in stopped)
        for sighting in dict.fromkeys(seen):
            self.secrets.setdefault(sighting, []).append(file)
        return played


def _seen(session: Session, recording: Recording) -> Iterator[Sighting]:
    """A session knows the secrets in its results by their fingerprints, and where it read each."""
    known = session.known_secrets()
    project = f" in {recording.cwd}" if recording.cwd else ""
    found = [about for values in known for _, about in values.entries.values() if about.sure and about.source]
    for step in recording.steps:
        if isinstance(step, PromptStep):
            scanned = secrets.scan(step.text.encode(errors="replace"))
            found += (each.about for each in scanned if each.about is not secrets.UNSCANNED)
    for about in found:
        place = _CALL.sub("", about.source) or "a prompt"
        words = about.kind, about.name, place if place.startswith(("/", "~")) else place + project
        yield Sighting(*(secrets.redact(text, known) for text in words))
