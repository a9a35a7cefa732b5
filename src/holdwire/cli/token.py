"""`holdwire token`."""

from typing import Annotated

import typer

from holdwire.cli import choices, group, homes, output
from holdwire.cli.options import Json
from holdwire.state import Control
from holdwire.state.tokens import ROLES, Tokens

app = group()


@app.command()
def create(
    role: Annotated[
        str,
        typer.Option(
            help="agent asks and reports, approver answers holds, viewer reads, operator acts.",
            autocompletion=lambda: list(ROLES),
        ),
    ],
    name: Annotated[str, typer.Option(help="Whose it is. The ledger names it as the author of actions.")],
    agent: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Bind an agent's or approver's token to these agents. Repeatable."),
    ] = None,
    json: Json = False,
) -> None:
    """Print a new token. It is not stored, so it cannot be shown again."""
    with homes.acting() as (control, person):
        token, secret = Tokens(control).create(role, name, person, agent or ())
    output.report(json, {"id": token.id, "token": secret}, secret)


@app.command("list")
def list_tokens(json: Json = False) -> None:
    """List the tokens, without their secrets."""
    with Control() as control:
        tokens = Tokens(control).all()
    rows = (
        (t.id, t.name, t.role, ", ".join(t.agents) or "any", output.clock(int(t.created * 1e6)))
        for t in tokens
    )
    empty = "There is no token. `holdwire token create` makes one."
    output.listing(json, tokens, ("id", "name", "role", "agents", "created"), rows, empty)


@app.command()
def revoke(
    name: Annotated[
        str,
        typer.Argument(help="A token's id, or a name for all that have it.", autocompletion=choices.tokens),
    ],
    json: Json = False,
) -> None:
    """Revoke a token. A running server refuses it from its next request."""
    with homes.acting() as (control, person):
        revoked = Tokens(control).revoke(name, person)
    output.report(json, revoked, *(f"Revoked the {t.role} token `{t.name}` ({t.id})." for t in revoked))
