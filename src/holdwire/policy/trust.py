"""Which repositories' policies the user trusts. Trust is in what a file says, for all of its worktrees."""

import contextlib
from pathlib import Path

from msgspec import Struct, json

from holdwire.errors import PolicyError
from holdwire.home import write_atomic
from holdwire.policy.compile import digest
from holdwire.policy.reader import YamlFile, normalise
from holdwire.runtime.checkouts import git_folder

VERSION = 2
LAPSED = (
    "the repository's holdwire.yaml has changed since it was trusted, and only tightens"
    " until the user runs `holdwire policy trust` again"
)


class _Trust(Struct):
    version: int
    path: str
    digest: str = ""  # version 1: of the whole text, for one checkout
    meanings: dict[str, str] = {}  # by the checkout in which each was trusted, since branches may differ


def records(home: Path, path: Path) -> tuple[Path, ...]:
    """The files that may record trust in a policy: its repository's, and then its own checkout's."""
    # The folder is resolved and the file is not: a link to a trusted file is not trusted in another place.
    checkout = path.parent.resolve()
    shared = git_folder(checkout)
    main = shared.parent if shared.name == ".git" else shared
    return tuple(home / "trusted" / f"{digest(str(each / path.name))[:32]}.json" for each in (main, checkout))


def _read(home: Path, path: Path) -> list[_Trust]:
    found = []
    for record in dict.fromkeys(records(home, path)):
        with contextlib.suppress(OSError, ValueError):
            found.append(json.decode(record.read_bytes(), type=_Trust))
    return found


def _meaning(text: str) -> str:
    """A digest that comments, quotes and layout do not change."""
    return digest(repr(YamlFile(text, "policy").data))


def trust(home: Path, path: Path, text: str) -> None:
    """Trust the file at `path` for as long as it says what `text` does."""
    meanings = {key: each for old in _read(home, path) for key, each in old.meanings.items()}
    meanings[ascii(str(path.parent.resolve()))] = _meaning(text)
    shared, own = records(home, path)
    own.unlink(missing_ok=True)
    of_main = next((old.digest for old in _read(home, path)), "")
    write_atomic(shared, json.encode(_Trust(VERSION, ascii(str(path.absolute()))[1:-1], of_main, meanings)))


def distrust(home: Path, path: Path) -> None:
    for record in records(home, path):
        record.unlink(missing_ok=True)


def was_trusted(home: Path, path: Path) -> bool:
    return bool(_read(home, path))


def is_trusted(home: Path, path: Path, text: str) -> bool:
    found = _read(home, path)
    if any(record.version > VERSION for record in found):
        raise PolicyError(f"`{path}` was trusted by a newer Holdwire", "run `holdwire policy trust` again")
    with contextlib.suppress(PolicyError):  # whoever loads the text reports that, under its name
        return any(
            record.digest == digest(normalise(text)) or _meaning(text) in record.meanings.values()
            for record in found
        )
    return False
