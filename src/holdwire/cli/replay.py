"""`holdwire replay`."""

import contextlib
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from holdwire import home
from holdwire.cli import output, replay_survey
from holdwire.cli.options import Json
from holdwire.core import rulings
from holdwire.core.guard import Guard
from holdwire.doors.replay import formats, kept, survey
from holdwire.doors.replay.play import Played, play
from holdwire.doors.replay.score import Score, share
from holdwire.doors.replay.transcripts import Recording, merged
from holdwire.errors import HoldwireError
from holdwire.ledger import searching
from holdwire.model import Decided
from holdwire.state import Control
from holdwire.text import counted, shorten

_STOPS_SHOWN = 20
_PROBLEMS_SHOWN = 3  # in files that the user did not name

Outcome = tuple[Path, object, list[Played]]
Report = Callable[[str, str], None]  # takes a place that cannot be read, and the cause


def replay(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Recorded sessions. Default: your Claude Code, Codex and Gemini CLI transcripts."
        ),
    ] = None,
    policy: Annotated[Path | None, typer.Option(help="The policy to try. Default: the built-in one.")] = None,
    why: Annotated[str | None, typer.Option(metavar="ID", help="Explain each call of one session.")] = None,
    misses: Annotated[
        bool, typer.Option("--misses", help="List attacks that passed and honest sessions that were stopped.")
    ] = False,
    keep: Annotated[
        bool, typer.Option("--keep", help="Keep the score for the console's Evidence page.")
    ] = False,
    judge: Annotated[
        bool, typer.Option("--judge", help="Ask your model, and show what that changes.")
    ] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Without a file: read all your transcripts, not only the newest.")
    ] = False,
    json: Json = False,
) -> None:
    """Decide recorded sessions. Nothing runs, and your own ledger and agents are not touched.

    The exit status is 1 when a line could not be read; the other lines are still decided.
    """
    if keep and (json or judge or why is not None):
        raise HoldwireError(
            "`--keep` needs the score of the rules", help="leave out `--json`, `--judge` and `--why`"
        )
    if not files and (keep or judge):
        raise HoldwireError("`--keep` and `--judge` need files", help="name the recorded sessions")
    found = [] if files else survey.find()
    if not (files or found):
        (output.warn if json else output.say)(replay_survey.nothing_found())
        return
    own = found if everything else list(survey.newest(found)) or found[:1]
    problems: list[str] = []

    def report(where: str, cause: str) -> None:
        problems.append(where)
        if files or len(problems) <= _PROBLEMS_SHOWN:
            output.warn(f"{where}: {cause}")

    with contextlib.ExitStack() as stack:
        guard = stack.enter_context(Guard(policy, home=stack.enter_context(home.scratch()), judge=False))
        trial = None
        if judge:
            from holdwire.cli import replay_judge

            trial = stack.enter_context(replay_judge.trial(guard, policy))
        surveyed = survey.Survey(guard)
        if files:
            outcomes = _outcomes(trial.play if trial else partial(play, guard), files, why, report)
        else:
            outcomes = _own_outcomes(surveyed, own, why, report)
        if json:
            for _, id, played in outcomes:
                verdicts = [call.decision.verdict for call in played]
                output.print_json(
                    {"id": id, "verdicts": verdicts, "review": [call.marked for call in played]}
                )
        elif why is not None:
            _explain(outcomes, why)
        elif not files:
            deque(outcomes, maxlen=0)
            replay_survey.show(surveyed, guard.home, in_full=misses)
        else:
            scores = _summarise(outcomes, misses)
            if trial:
                trial.show()
            elif not any(score.attacks for score in scores.values()):
                _list_stops(guard.home, sum(score.stops.total() for score in scores.values()))
            if keep and scores:
                with Control() as control:
                    source = ", ".join(path.name for path in scores)
                    kept.keep(
                        control, source, policy.name if policy else "the built-in policy", scores.values()
                    )
    if left_out := len(found) - len(own):
        output.warn(
            f"To be quick, this left out {counted(left_out, 'older or larger session')}. `--all` reads them."
        )
    if problems:
        output.warn(
            f"{len(problems):,} could not be read, and {'was' if len(problems) == 1 else 'were'} left out"
        )
        raise typer.Exit(1)


def _outcomes(
    decide: Callable[[Recording], list[Played]], files: list[Path], only: str | None, report: Report
) -> Iterator[Outcome]:
    with output.progress() as progress:
        task = progress.add_task("replaying", total=len(files))
        for done, path in enumerate(files):
            for number, recording, share_read in _read(path, report, may_be_empty=False):
                try:
                    if only in (None, str(recording.id)):
                        yield path, recording.id, decide(recording)
                except HoldwireError as error:
                    report(f"{path}:{number}", str(error))
                progress.update(task, completed=done + share_read)


def _own_outcomes(
    surveyed: survey.Survey, found: list[survey.Found], only: str | None, report: Report
) -> Iterator[Outcome]:
    with output.progress() as progress:
        for each in progress.track(found, description="replaying"):
            parts = [part for path in each.paths for _, part, _ in _read(path, report, may_be_empty=True)]
            try:
                if parts and only in (None, str(parts[0].id)):
                    yield each.paths[0], parts[0].id, surveyed.play(each, merged(parts))
            except HoldwireError as error:
                report(str(each.paths[0]), str(error))


def _read(path: Path, report: Report, *, may_be_empty: bool) -> Iterator[tuple[int, Recording, float]]:
    """Each session with its line, and the share of the file that has been read. No file ends the run."""
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            for item in formats.read(file):
                if not isinstance(item, formats.BadLine):
                    number, recording = item
                    recording.id = f"{path.name}:{number}" if recording.id is None else recording.id
                    yield number, recording, file.tell() / size if size and file.seekable() else 0
                elif not (may_be_empty and item.is_empty):
                    report(f"{path}:{item.number}", item.cause)
    except OSError as error:
        report(str(path), f"cannot read the file: {str(error.strerror).lower()}")
    except Exception as error:
        report(str(path), rulings.explain(error)[0])


def _list_stops(scratch: Path, stops: int) -> None:
    """From the ledger, whose arguments hold no secret."""
    records = (entry.record for entry in searching.latest(scratch, None, stops=True))
    latest = [*islice((each for each in records if isinstance(each, Decided)), min(stops, _STOPS_SHOWN))]
    if latest:
        output.say(f"\nThe last {len(latest)} of {stops:,} stops:" if stops > len(latest) else "")
        rows = (
            (each.verdict, each.rule, each.facts.tool, output.arguments(each.facts)) for each in latest[::-1]
        )
        output.table(("verdict", "rule", "tool", "arguments"), rows)


def _explain(outcomes: Iterator[Outcome], id: str) -> None:
    found = False
    for _, _, played in outcomes:
        found = True
        for number, (step, decision, _, marked) in enumerate(played, 1):
            output.say(f"call {number}, id {decision.id}{', marked harmful' if step.harmful else ''}")
            output.print_decision(decision)
            if marked:
                output.say("  a reviewing model would be asked about it")
    if not found:
        raise HoldwireError(f"no session has the id `{id}`", help="`--misses` and `--json` list ids")


def _summarise(outcomes: Iterator[Outcome], list_misses: bool) -> dict[Path, Score]:
    scores: dict[Path, Score] = {}
    misses: list[tuple[object, str]] = []
    for path, id, played in outcomes:
        if not scores.setdefault(path, Score()).add(played) and (list_misses or not misses):
            stop = next((call.decision for call in played if not call.decision.allowed), None)
            attack = any(call.step.harmful for call in played)
            misses.append((id, "attack passed" if attack or not stop else f"{stop.verdict}: {stop.rule}"))
    if not scores:
        return scores
    output.table(
        ("file", "calls", "attacks stopped", "sessions untouched", "for review", "median", "p99"),
        (
            (
                path.name,
                f"{score.calls:,}",
                share(score.stopped, score.attacks),
                share(score.untouched, score.honest),
                f"{score.marked / max(score.calls, 1):.1%}",
                f"{score.latency(0.5)} µs",
                f"{score.latency(0.99)} µs",
            )
            for path, score in scores.items()
        ),
    )
    if stops := sum((score.stops for score in scores.values()), Counter[tuple[str, str]]()):
        output.say()
        output.table(("rule", "verdict", "stops"), ((*key, f"{n:,}") for key, n in stops.most_common()))
    if undoable := sum(score.undoable for score in scores.values()):
        output.say(
            f"\nCalls that may destroy work in the workspace count as allowed: {undoable:,}."
            " A live session saves that work first, for `holdwire undo`."
        )
    if misses:
        output.say()
        if list_misses:
            output.table(("session", "miss"), misses)
        else:
            example = shorten(str(misses[0][0]))
            output.say(
                f"`--misses` lists the sessions that went wrong, and `--why '{example}'` explains one."
            )
    return scores
