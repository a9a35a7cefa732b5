"""The copies of secrets that any session made on this machine, as a file outlasts its session."""

import contextlib
import hashlib
import os
import time
from pathlib import Path

import msgspec

from holdwire import home
from holdwire.flow.labels import Labels, Load
from holdwire.state.seal import seal, unseal

VERSION = 1
SETTLING_SECONDS = 600  # a label is noted before its command runs, and a later change is another's work


def note(state: str, key: bytes, path: str, load: Load | None) -> None:
    entry = Path(state, "copies", hashlib.blake2s(path.encode(errors="replace"), key=key).hexdigest())
    if load:
        home.write_atomic(entry, seal(key, [VERSION, path, time.time(), msgspec.to_builtins(load)]))
    else:
        entry.unlink(missing_ok=True)


def load(state: str, key: bytes) -> Labels:
    """The labels that still hold. Those of files that are long gone, or were made anew, are removed."""
    labels = Labels()
    folder = Path(state, "copies")
    for name in os.listdir(folder) if os.access(folder, os.F_OK) else ():
        with contextlib.suppress(FileNotFoundError):  # another process removed it
            match unseal(key, (folder / name).read_bytes()):
                case [version, path, noted, found] if version == VERSION:
                    if _is_outdated(path, noted):
                        (folder / name).unlink()
                    else:
                        labels.put(path, _current(path, msgspec.convert(found, Load)))
    return labels


def _current(path: str, load: Load) -> Load | None:
    """A copy that is not there may still be coming, if there is something to copy."""
    if os.path.lexists(path):
        return load
    return msgspec.structs.replace(load, stale=True) if os.path.lexists(load.about.source) else None


def _is_outdated(path: str, noted: float) -> bool:
    try:
        changed = os.stat(path).st_mtime
    except (OSError, ValueError):
        changed = time.time()
    return changed > noted + SETTLING_SECONDS
