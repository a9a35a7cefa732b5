"""Recorded calls, each with what its session had seen before it."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from holdwire import plain
from holdwire.doors.replay.transcripts import CallStep, PromptStep, Recording
from holdwire.flow.recall import Fields, Recall, comparable, question
from holdwire.policy import rows
from holdwire.policy.patterns import is_glob
from holdwire.policy.values import Typed, canonical, number

CHANCE = 0.001  # a pattern that luck would give more often than this is no rule
_RESULTS = 40  # the latest of a session, which a call is compared with
_ROWS = 300  # of one result


class Reply(Struct):
    """A result, taken apart."""

    tool: str
    rows: list[Fields]
    paths: dict[str, set[str]]  # where each value is
    retried: bool = False  # the same call came again
    failed: bool = False


class Past(Struct):
    """A call."""

    session: int
    tool: str
    rows: list[rows.Row]
    context: dict[str, dict[str, float | None]]
    typed: dict[str, Typed]
    earlier: list[Reply]

    def returned(self, tool: str) -> list[Fields]:
        return [row for reply in self.earlier if reply.tool == tool for row in reply.rows]


class Use(NamedTuple):
    """One value of an argument."""

    call: Past
    given: Fields  # the arguments of its row
    text: str = ""
    amount: float | None = None
    raw: Any = None


def sessions(uses: Iterable[Use]) -> int:
    return len({use.call.session for use in uses})


def others(uses: Sequence[Use]) -> list[Use]:
    """For each use, one from a task far away in the list: what holds between those two holds by luck."""
    by_task = sorted(range(len(uses)), key=lambda at: uses[at].call.session)
    half = (len(uses) + 1) // 2
    partners = dict(zip(by_task, [*by_task[half:], *by_task[:half]], strict=True))
    return [uses[partners[at]] for at in range(len(uses))]


def is_beyond_luck(lucky: float, of: int, count: int) -> bool:
    """Whether `count` sessions in a row are too many for what happens `lucky` times in `of` anyway."""
    return ((lucky + 0.5) / (of + 1)) ** count < CHANCE


def steps(recording: Recording, recall: Recall) -> Iterator[tuple[CallStep, dict[str, Any]]]:
    """Each call with its arguments, once `recall` has the context and the prompts before it.

    A name that a model made up may be a glob, which no binding can list.
    """
    recall.vouch(recording.context or {})
    for step in recording.steps:
        if isinstance(step, PromptStep):
            role = (step.role or "user").lower()
            recall.prompt(plain.text(step.text), "system" if role == "developer" else role)
        elif step.tool and not is_glob(step.tool) and isinstance(step.args, dict | None):
            yield step, plain.arguments(step.args)[0]


def occasions(recordings: Sequence[Recording]) -> list[int]:
    """A number for each session. Tries at one task share theirs, as they are one piece of evidence."""

    def opening(recording: Recording) -> str:
        first = next((step for step in recording.steps if isinstance(step, CallStep)), None)
        return repr((recording.context, first and (first.tool, first.args, first.result)))

    openings = list(map(opening, recordings))
    alike, first = Counter(openings), dict[str, int]()
    # An opening that many share is only how the agent begins.
    is_usual = 20 * max(alike.values()) > max(len(recordings), 160) and len(alike) < len(recordings) / 5
    return [at if is_usual else first.setdefault(each, at) for at, each in enumerate(openings)]


class Evidence:
    """`fewest` is the number of sessions that a rule must rest on."""

    def __init__(self, recordings: Sequence[Recording], fewest: int) -> None:
        self.count, self.fewest = len(recordings), fewest
        # A rule on a rare tool can hold but few sessions, so a regular agent gets one on little evidence.
        self.is_bold = fewest <= 3
        self.calls: dict[str, list[Past]] = defaultdict(list)
        self.replies: dict[str, list[Reply]] = defaultdict(list)
        self.in_context: set[str] = set()
        self.spelt: dict[str, Any] = {}  # how results write each short value
        for session, recording in zip(occasions(recordings), recordings, strict=True):
            self._read(session, recording)
        self.failures = self._find_failures()
        self.echoes = {(tool, path) for tool in self.replies for path in self._echoes(tool)}

    def _read(self, session: int, recording: Recording) -> None:
        recall, latest = Recall(), dict[tuple[str, bytes], Reply]()
        for step, args in steps(recording, recall):
            typed = {role: copy.copy(each) for role, each in recall.typed.items()}
            earlier = list(latest.values())[-_RESULTS:]
            tool = step.tool.lower()
            self.calls[tool].append(
                Past(session, step.tool, rows.of_arguments(args), recall.vouched, typed, earlier)
            )
            parsed = rows.of_result(step.result, args)[:_ROWS]
            found = [comparable(row.fields, row.fields) for row in parsed]
            self.spelt.update(
                (canonical(v), v) for row in parsed for v in row.own.values() if len(str(v)) < 32
            )
            reply = Reply(tool, found, defaultdict(set))
            for row in found:
                for path, (text, _) in row.items():
                    reply.paths[text].add(path)
            if before := latest.pop(asked := (tool, question(args)), None):
                before.retried = before.rows != found
                if max(len(before.rows), len(found)) > 2:  # pages of a list add up
                    latest[tool, b"%d" % len(self.replies[tool])] = before
            latest[asked] = reply
            self.replies[tool].append(reply)
        self.in_context.update(text for values in recall.vouched.values() for text in values)

    def _find_failures(self) -> list[tuple[str, str]]:
        """Fields, with a value or with any, that mark a failure: after most of them, the call came again."""

        def marks(reply: Reply) -> set[tuple[str, str]]:
            own = [(path, text) for path, (text, _) in reply.rows[0].items() if not path.startswith("args.")]
            return {*((path, "$any") for path, _ in own), *(mark for mark in own if len(mark[1]) <= 24)}

        marked = [(reply, marks(reply)) for replies in self.replies.values() for reply in replies]
        everywhere = Counter(mark for _, found in marked for mark in found)
        retried = Counter(mark for reply, found in marked if reply.retried for mark in found)
        left = [found for reply, found in marked if reply.retried]
        failures: list[tuple[str, str]] = []
        while likely := Counter(
            m for found in left for m in found if retried[m] >= max(2, 0.6 * everywhere[m])
        ):
            failures.append(best := min(likely, key=lambda mark: (-likely[mark], len(mark[0]), mark)))
            left = [found for found in left if best not in found]
        for reply, found in marked:
            reply.failed = not found.isdisjoint(failures)
        return failures

    def _echoes(self, tool: str) -> set[str]:
        """Fields that repeat an argument. The agent chose those, so they vouch for nothing."""
        present, echoed = Counter[str](), Counter[str]()
        for reply in self.replies[tool]:
            for paths in reply.paths.values():
                present.update(paths)
                if any(path.startswith("args.") for path in paths):
                    echoed.update(paths)
        return {path for path, count in echoed.items() if count >= 0.9 * present[path]}

    def uses(self, tool: str) -> dict[str, list[Use]]:
        """A tool's arguments by path. One that is too long to compare has an empty text."""
        found: dict[str, list[Use]] = defaultdict(list)
        for call in self.calls[tool]:
            for row in call.rows:
                given = comparable(row.fields, row.fields)
                for path, raw in row.own.items():
                    found[path].append(Use(call, given, given.get(path, ("",))[0], number(raw), raw))
        return found
