"""The files that the policy's path rules and a repository's freeze put out of a command's reach."""

import os
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from itertools import accumulate

from msgspec.structs import replace

from holdwire.analysis import frozen, paths
from holdwire.doors.sandbox.mounts import Mounts
from holdwire.model import Effect, EffectKind, Facts, Place, State
from holdwire.policy import Policy
from holdwire.policy.decide import stops
from holdwire.policy.patterns import bases, fold, is_glob

_UNSEARCHED = (".git", "node_modules", "site-packages", "__pycache__")  # `**` does not enter these

Listing = Callable[[str], list[os.DirEntry[str]]]


def bind_path_rules(mounts: Mounts, policy: Policy, agent: str, place: Place, granted: list[str]) -> None:
    """A program cannot wait for a person, so a rule that holds binds like one that denies."""
    blank = Facts(agent, "sandbox", workspace=place.workspace, home=place.home, cwd=place.cwd)
    listing = cache(lambda folder: list(paths.entries(folder)))

    def is_stopped(kind: EffectKind, path: str) -> bool:
        facts = replace(blank, effects=[Effect(kind, [paths.target(path, place)])])
        return any(stop.target and stop.rule != "default" for stop in stops(policy, State(), facts))

    matchers = [rule.matcher for rule in policy.rules if not rule.matcher.findings]
    for pattern in (pattern for matcher in matchers for pattern in matcher.paths):
        base, parts = bases(blank)[pattern.anchor], pattern.parts
        starts = [place.workspace, *granted] if base == "/" and parts[:1] == ["**"] else [base]
        found = [path for start in starts for path in _expand(start, parts, listing)]
        if not (found or is_glob("".join(parts))):
            found = [os.path.join(base, *parts)]
        for path in found:
            if os.path.exists(path) and is_stopped("read", path):
                mounts.hide(path)
            elif is_stopped("write", path):
                mounts.protect(path)


def bind_freeze(mounts: Mounts, place: Place) -> None:
    for root, protection in frozen.protections(place.state).items():
        for name in protection.locks:
            mounts.protect(f"{root}/{name}", hold_place=False)
        whole = set()  # a frozen folder takes one mount, and no new files
        for name in protection.digests:
            whole.add(next(filter(protection.freezes, accumulate(name.split("/"), "{}/{}".format))))
        for name in whole:
            mounts.protect(f"{root}/{name}", hold_place=False)


def _expand(folder: str, parts: list[str], listing: Listing) -> Iterator[str]:
    """What exists of a pattern, in any letter case. One that covers all of a folder gives the folder."""
    if parts in ([], ["**"]):
        yield folder
    elif parts[0] == "**":
        yield from _expand(folder, parts[1:], listing)
        for entry in listing(folder):
            if entry.name not in _UNSEARCHED and entry.is_dir(follow_symlinks=False):
                yield from _expand(entry.path, parts, listing)
    else:
        for entry in listing(folder):
            if fnmatchcase(fold(entry.name), fold(parts[0])):
                yield from _expand(entry.path, parts[1:], listing)
