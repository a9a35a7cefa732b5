"""`holdwire replay` without a file: a short account of the user's own past sessions."""

import time
from collections import Counter
from pathlib import Path

from holdwire import ledger
from holdwire.cli import output
from holdwire.doors.replay.survey import KEEPERS, Found, Stop, Survey
from holdwire.model import Decided
from holdwire.text import counted, shorten

_ROWS = 10


def nothing_found() -> str:
    folders = ", ".join(str(client.user_folder()) for client in KEEPERS)
    return f"No transcript was found in {folders}.\nName a file to replay, or see `holdwire demo`."


def show(survey: Survey, scratch: Path, *, in_full: bool) -> None:
    clients = ", ".join(f"{title} {count:,}" for title, count in survey.sessions.most_common())
    sessions = counted(survey.sessions.total(), "session") + (f" ({clients})" if clients else "")
    output.say(f"Replayed {counted(survey.calls, 'call')} in {sessions}. Nothing was run, sent or kept.\n")
    _show_stops(survey.stops, scratch, in_full)
    if survey.secrets:
        output.say(f"\nThe agents saw {counted(len(survey.secrets), 'secret')}. Replace any that still work:")
        rows = [(*sighting, len(files), _day(files[0])) for sighting, files in survey.secrets.items()]
        rows.sort(key=lambda row: row[0] == "secret")  # keys of a known format first
        output.table(("kind", "name", "where", "sessions", "latest"), rows if in_full else rows[:_ROWS])
    else:
        output.say("\nThe agents saw no secret that Holdwire recognises.")
    output.say()
    if not in_full and (survey.stops or len(survey.secrets) > _ROWS):
        output.say("`holdwire replay --misses` lists every stop and secret.")
    if survey.stops:
        output.say(f"`holdwire replay --why {survey.stops[0].session}` explains the latest such session.")
    output.say("`holdwire install` guards your next sessions.")


def _show_stops(stops: list[Stop], scratch: Path, in_full: bool) -> None:
    if not stops:
        output.say("No call would have been stopped.")
        return
    # From the ledger, whose arguments hold no secret.
    records = (entry.record for entry in ledger.read(scratch))
    facts = {each.id: each.facts for each in records if isinstance(each, Decided) and each.verdict != "allow"}

    def example(stop: Stop) -> tuple[str, str]:
        call = facts[stop.decision.id]
        command = call.args.get("command") or call.args.get("cmd")
        text = command if isinstance(command, str) else f"{call.tool} {output.arguments(call)}"
        return _day(stop.file), shorten(text, 100 if in_full else 60)

    sessions = counted(len({stop.session for stop in stops}), "session")
    output.say(f"{counted(len(stops), 'call')} in {sessions} would have been denied, or held for you:")
    if in_full:
        rows = ((each.decision.verdict, each.decision.rule, each.session, *example(each)) for each in stops)
        output.table(("verdict", "rule", "session", "day", "call"), rows)
        return
    counts = Counter((stop.decision.verdict, stop.decision.rule) for stop in stops)
    latest = {(stop.decision.verdict, stop.decision.rule): stop for stop in reversed(stops)}
    kinds = sorted(counts, key=lambda kind: (kind[0], -counts[kind]))[:_ROWS]  # denials first
    summary = ((*kind, f"{counts[kind]:,}", *example(latest[kind])) for kind in kinds)
    output.table(("verdict", "rule", "calls", "latest", "call"), summary)


def _day(file: Found) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(file.time))
