"""`holdwire ledger`: verify the ledger, read it, and prove one decision."""

import sys
from itertools import islice
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from holdwire import ledger
from holdwire.cli import choices, group, output
from holdwire.cli.options import AlwaysJson, Json, Limit, OnlyAgent
from holdwire.cli.output import say
from holdwire.home import locate, open_home
from holdwire.ledger import receipts
from holdwire.ledger.signing import BadSignature, Signer, parse_public_key
from holdwire.model import Decided, Record, Verdict
from holdwire.text import counted

app = group()

_KEY_HELP = "The public key, as `holdwire ledger key` prints it."


@app.command()
def verify(
    key: Annotated[str | None, typer.Option(help=f"{_KEY_HELP} Default: this machine's.")] = None,
    json: Json = False,
) -> None:
    """Check every hash and signature. Exits with 0 when the ledger is whole, and 1 when it is not."""
    home, public_key = locate(only_reading=True), None if key is None else parse_public_key(key)
    with output.progress() as bar:
        task = bar.add_task("verifying", total=None)
        report = ledger.verify(home, public_key, lambda n: bar.update(task, description=f"{n:,} records"))
    if report.problems:
        verdict = f"the ledger in {home} is NOT whole"
    elif report.chains:
        verdict = (
            f"the ledger is whole: {counted(report.records, 'record')} in {counted(report.chains, 'chain')}"
        )
    else:
        verdict = f"there is no ledger in {home} yet"
    output.report(json, report, *map(str, report.problems), *(f"note: {n}" for n in report.notes), verdict)
    raise typer.Exit(0 if report.ok else 1)


@app.command()
def show(
    limit: Limit = 50,
    every: Annotated[bool, typer.Option("--all", help="Every record, from the first.")] = False,
    agent: OnlyAgent = None,
    session: Annotated[
        str | None, typer.Option(help="Only this session's.", autocompletion=choices.sessions)
    ] = None,
    verdict: Annotated[Verdict | None, typer.Option(help="Only this verdict.")] = None,
    json: Json = False,
) -> None:
    """Print records of every kind, oldest first."""
    wanted = {"agent": agent, "session": session, "verdict": verdict}
    home = locate(only_reading=True)
    source = ledger.read(home) if every else ledger.recent(home, session or agent or "")
    found = (entry for entry in source if _matches(entry.record, wanted))
    shown = False
    for entry in found if every else reversed(list(islice(found, limit))):
        shown = True
        if json:
            output.print_json({"chain": entry.chain, "seq": entry.seq, **msgspec.to_builtins(entry.record)})
        else:
            output.print_record(entry.record)
    if not shown and not json:
        output.warn("no such records in the ledger")


@app.command()
def receipt(
    id: Annotated[str, typer.Argument(help="The call's id.", autocompletion=choices.calls)],
    json: AlwaysJson = True,
) -> None:
    """Print a signed proof of one decision, which reveals no other."""
    output.print_json(msgspec.Raw(receipts.issue(locate(), id)))


@app.command()
def check(
    file: Annotated[str, typer.Argument(help="The receipt, or - for standard input.")],
    key: Annotated[str, typer.Option(help=_KEY_HELP)],
    json: Json = False,
) -> None:
    """Check a receipt with the public key alone. Exits with 0 when it is genuine, and 1 when it is not."""
    data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    try:
        proved = receipts.check(data.decode("utf-8-sig", errors="replace").encode(), key)
    except BadSignature as error:
        output.report(json, {"ok": False, "problem": error.message}, error.message)
        raise typer.Exit(1) from None
    if json:
        output.print_json({"ok": True, "receipt": proved})
    else:
        say(f"the receipt is genuine: record {proved.seq} of chain {proved.chain}")
        output.print_record(proved.record)


@app.command("key")
def print_key(json: Json = False) -> None:
    """Print this machine's public key."""
    public_key = Signer(open_home()).public_key
    output.report(json, {"algorithm": "ed25519", "key": public_key}, public_key)


def _matches(record: Record, wanted: dict[str, str | None]) -> bool:
    def field(name: str) -> object:
        return getattr(
            record.facts if name == "agent" and isinstance(record, Decided) else record, name, None
        )

    return all(value is None or field(name) == value for name, value in wanted.items())
