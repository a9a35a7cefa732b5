"""What a CI run, or an attestation, is compared with."""

import os
from pathlib import Path

import msgspec

from holdwire.errors import HoldwireError
from holdwire.repo import changes, git
from holdwire.repo.engines.table import TABLE

EVERYTHING = (
    "there is no earlier commit to compare with, so every file counts as new: name one with --base, "
    "and fetch its history (in GitHub Actions, `fetch-depth: 0`)"
)


class _Repository(msgspec.Struct, frozen=True):
    default_branch: str = ""


class _Push(msgspec.Struct):
    before: str = ""
    ref: str = ""
    repository: _Repository = _Repository()


def base(root: Path, adopted: str | None, tip: str = "HEAD") -> str:
    """The last commit that is known to lie before the work under test. With none, everything is new.

    A CI checkout has its own commit as its upstream, so a guess that lands on `tip` would check nothing.
    """
    if target := next(filter(None, map(os.environ.get, TABLE.targets)), ""):
        return changes.named_base(root, target.removeprefix("refs/heads/"), tip)
    push = _push()
    # A new branch has zeros here, and what a forced push replaced may not have been fetched.
    # One that only rewinds the branch forks at `tip` itself.
    head = git.commit(root, tip)
    if push.before.strip("0") and (before := git.fork(root, push.before, tip)) and before != head:
        return before
    default = push.repository.default_branch
    elsewhere = default and push.ref and push.ref.removeprefix("refs/heads/") != default
    if elsewhere and (left := git.fork(root, f"origin/{default}", tip)):
        return left
    names = [*([adopted] if adopted else []), *changes.SHARED, "main", "master"]
    forks = {git.fork(root, name, tip) for name in names} - {"", head}
    return git.ask(root, "rev-list", "--topo-order", "--max-count=1", *forks) if forks else ""


def _push() -> _Push:
    get = os.environ.get
    if get("GITHUB_EVENT_NAME") == "push" and (event := get("GITHUB_EVENT_PATH")):
        try:
            return msgspec.json.decode(Path(event).read_bytes(), type=_Push)
        except ValueError as error:
            raise HoldwireError(f"`{event}` is not a push event: {error}", help="use --base") from error
    default = _Repository(get("CI_DEFAULT_BRANCH", ""))
    return _Push(get("CI_COMMIT_BEFORE_SHA", ""), get("CI_COMMIT_REF_NAME", ""), default)
