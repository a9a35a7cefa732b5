"""Reads whether the user has trusted Holdwire's hooks in Codex, which skips them until then."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from holdwire.clients.catalogue import CLIENTS
from holdwire.clients.messages import part
from holdwire.doors.hooks import settings, switches

CODEX = CLIENTS["codex"]


def fingerprints(path: Path) -> Iterator[tuple[str, str]]:
    """For each of Holdwire's hooks in a file: Codex's key for it, and the hash that trust is tied to."""
    document = settings.read(CODEX, path)
    for hook, entry in settings.installed(CODEX, document).items():
        event = re.sub(r"\B(?=[A-Z])", "_", hook).lower()
        for position, group in enumerate(document["hooks"][hook]):
            if entry in (members := settings.members(group)):
                identity = {**group, "event_name": event, "hooks": [{**entry, "async": False}]}
                text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
                key = f"{path}:{event}:{position}:{members.index(entry)}"
                yield key, f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def is_trusted(path: Path) -> bool:
    states = part(switches.load(CODEX.user_folder() / "config.toml"), "hooks", "state")
    return any(
        all(
            part(states, key).get("trusted_hash") == digest and part(states, key).get("enabled") is not False
            for key, digest in fingerprints(spelling)
        )
        for spelling in (path, path.resolve())
    )
