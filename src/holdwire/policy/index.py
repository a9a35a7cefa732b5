"""The index that finds the few rules worth trying on a call. It may offer too many, and never too few."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile

from holdwire.analysis.paths import UNKNOWN
from holdwire.model import Facts, Finding
from holdwire.policy import patterns
from holdwire.policy.matching import Matcher
from holdwire.policy.patterns import Names, PathPattern, fold, is_glob

CACHED_NAMES = 4096


def _filings(matcher: Matcher) -> dict[str, Iterable[str]]:
    """The ways in which a rule could be filed: whenever it matches, the call has one of those keys."""
    if matcher.findings:
        return {"finding": matcher.findings}
    given = matcher.given
    ways: dict[str, Iterable[str]] = {}
    if "tool" in given:
        ways["tool"] = [fold(name) for name in given["tool"]]
    if matcher.hosts and not matcher.hosts.networks:
        ways["host"] = matcher.hosts.keys
    if matcher.paths and all(path.key for path in matcher.paths):
        ways["path"] = [path.key for path in matcher.paths]
    if "target" in given and not any(map(is_glob, given["target"])):
        ways["target"] = [fold(value) for value in given["target"]]
    if "agent" in given:
        ways["agent"] = [fold(name) for name in given["agent"]]
    if matcher.effects:
        ways["effect"] = matcher.effects
    return ways or {"tool": ["*"]}


def _by_name(filed: dict[str, set[int]]) -> Callable[[str], frozenset[int]]:
    """Looks up a name. Globs are filed by the text before their first wildcard."""
    globs = defaultdict(list)
    for pattern, numbers in filed.items():
        if is_glob(pattern):
            globs[re.split(r"[*?\[]", pattern)[0]].append((Names([pattern]), numbers))
    lengths = {len(start) for start in globs}

    @lru_cache(CACHED_NAMES)
    def look_up(name: str) -> frozenset[int]:
        found: set[int] = set()
        for spelling in patterns.spellings(name):
            found.update(filed.get(spelling, ()))
            for length in lengths:
                filed_here = globs.get(spelling[:length], ())
                found.update(*(numbers for glob, numbers in filed_here if spelling in glob))
        return frozenset(found)

    return look_up


def _stem(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(takewhile(lambda name: not is_glob(name), names))


class _Reach:
    """Finds the path rules that a call can reach without naming them: by a glob, or a folder above."""

    def __init__(self, paths: Iterable[tuple[int, PathPattern]]) -> None:
        self._below: dict[tuple[str, ...], set[int]] = defaultdict(set)
        self._open_at: dict[tuple[str, ...], set[int]] = defaultdict(set)  # those that go on with a glob
        for number, pattern in paths:
            if pattern.parts[:1] != ["**"]:
                stem = (pattern.anchor, *_stem(pattern.parts))
                for depth in range(len(stem)):
                    self._below[stem[: depth + 1]].add(number)
                if pattern.parts[len(stem) - 1 :][:1] not in ([], ["**"]):
                    self._open_at[stem].add(number)

    def of(self, path: str, facts: Facts) -> Iterator[Iterable[int]]:
        names = _stem(patterns.components(fold(path).replace(UNKNOWN, "*")))
        for anchor, base in patterns.bases(facts).items():
            start = patterns.components(fold(base))
            if all(name == wanted for name, wanted in zip(names, start, strict=False)):
                stem = (anchor, *names[len(start) :])
                yield self._below.get(stem, ())
                yield from (self._open_at.get(stem[:depth], ()) for depth in range(1, len(stem)))


class Index:
    """Files each rule under its rarest matcher, so that rules about other things cost a call nothing."""

    def __init__(self, matchers: dict[int, Matcher]) -> None:
        filings = {number: _filings(matcher) for number, matcher in matchers.items()}
        uses = Counter((way, key) for ways in filings.values() for way, keys in ways.items() for key in keys)
        filed: dict[str, dict[str, set[int]]] = {
            way: {} for way in ("finding", "tool", "host", "path", "target", "agent", "effect")
        }
        for number, ways in filings.items():
            # Most calls have one of the few effects, so that is the last choice.
            rarest = min(ways, key=lambda way: (way == "effect", max(uses[way, key] for key in ways[way])))
            for key in ways[rarest]:
                filed[rarest].setdefault(key, set()).add(number)
        self._tool = _by_name(filed["tool"])
        self._agent = _by_name(filed["agent"]) if filed["agent"] else None
        self._finding, self._effect = filed["finding"], filed["effect"]
        self._host, self._path, self._target = filed["host"], filed["path"], filed["target"]
        self._on_parts = bool(self._effect or self._host or self._path or self._target)
        by_path = set().union(*self._path.values())
        self._reach = _Reach((n, path) for n in by_path if matchers[n].broad for path in matchers[n].paths)

    def candidates(self, facts: Facts, findings: Sequence[Finding]) -> frozenset[int]:
        """The numbers of the rules that may match."""
        found = self._tool(facts.tool)
        if self._agent:
            found |= self._agent(facts.agent)
        for finding in findings:
            if finding.kind in self._finding:
                found |= self._finding[finding.kind]
        return found.union(*self._by_parts(facts)) if self._on_parts else found

    def _by_parts(self, facts: Facts) -> Iterator[Iterable[int]]:
        for effect in facts.effects:
            if effect.kind in self._effect:
                yield self._effect[effect.kind]
            for target in effect.targets:
                if self._host and target.host:
                    yield from (self._host[key] for key in self._host.keys() & patterns.host_keys(target))
                for path in patterns.path_names(target) if self._path else ():
                    yield from (self._path[key] for key in self._path.keys() & patterns.path_keys(path))
                    if patterns.takes_all(effect) or is_glob(path):
                        yield from self._reach.of(path, facts)
                if self._target:
                    yield self._target.get(fold(target.value), ())
