"""`holdwire token`."""

from typing import Annotated

import typer

from holdwire.cli import choices, group, output
from holdwire.cli.options import Json
from holdwire.state import Control
from holdwire.state.caller import require_person
from holdwire.state.tokens import ROLES, Tokens

app = group()


@app.command()
def create(
    role: Annotated[
        str,
        typer.Option(
            help="agent asks and reports, viewer reads, operator acts.", autocompletion=lambda: list(ROLES)
        ),
    ],
    name: Annotated[str, typer.Option(help="Whose it is. The ledger names it as the author of actions.")],
    agent: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Let it speak only for these agents. Repeatable.")
    ] = None,
    json: Json = False,
) -> None:
    """Print a new token. It is not stored, so it cannot be shown again."""
    with Control() as control:
        token, secret = Tokens(control).create(role, name, require_person(control), agent or ())
    output.report(json, {"id": token.id, "token": secret}, secret)


@app.command("list")
def list_tokens(json: Json = False) -> None:
    """List the tokens, without their secrets."""
    with Control() as control:
        tokens = Tokens(control).all()
    if json:
        output.print_json(tokens)
    elif not tokens:
        output.say("There is no token. `holdwire token create` makes one.")
    else:
        output.table(
            ("id", "name", "role", "agents", "created"),
            (
                (t.id, t.name, t.role, ", ".join(t.agents) or "any", output.clock(int(t.created * 1e6)))
                for t in tokens
            ),
        )


@app.command()
def revoke(
    name: Annotated[
        str,
        typer.Argument(help="A token's id, or a name for all that have it.", autocompletion=choices.tokens),
    ],
    json: Json = False,
) -> None:
    """Revoke a token. A running server refuses it from its next request."""
    with Control() as control:
        revoked = Tokens(control).revoke(name, require_person(control))
    if json:
        output.print_json(revoked)
    else:
        for token in revoked:
            output.say(f"Revoked the {token.role} token `{token.name}` ({token.id}).")
