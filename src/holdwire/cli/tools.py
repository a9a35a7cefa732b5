"""`holdwire tools`: show the spec of each tool, or write the specs as a policy."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from holdwire import home, policy
from holdwire.analysis.tools import aims, spec
from holdwire.cli import output
from holdwire.cli.options import Json
from holdwire.clients.messages import mcp_definition
from holdwire.errors import HoldwireError
from holdwire.model import TargetKind, ToolSpec
from holdwire.plain import text
from holdwire.policy.files import USER_FILE
from holdwire.policy.patterns import is_glob


class Row(NamedTuple):
    name: str
    server: str
    spec: ToolSpec
    targets: dict[str, TargetKind]


def tools(
    file: Annotated[
        Path | None, typer.Argument(help="JSON Lines of definitions. Default: the pinned MCP tools.")
    ] = None,
    policy_file: Annotated[
        Path | None, typer.Option("--policy", help="Whose declarations count. Default: your own policy's.")
    ] = None,
    as_policy: Annotated[
        bool, typer.Option("--as-policy", help="Print the specs as a policy, to review and keep.")
    ] = False,
    json: Json = False,
) -> None:
    """Show what Holdwire takes each tool to do, and how it knows."""
    if as_policy and json:
        raise HoldwireError("`--as-policy` prints YAML", help="leave out `--json`")
    own = home.locate() / USER_FILE
    declared = policy.load(policy_file or own) if policy_file or own.exists() else policy.default()
    rows = []
    for tool in _listed(file):
        name, definition = text(tool["name"]), mcp_definition(tool)
        declaration = declared.declaration(name)
        found = spec(name, definition, declaration)
        targets = aims(definition.schema, found) | (declaration.targets or {})
        rows.append(Row(name, text(definition.server), found, targets))
    if json:
        for row in rows:
            output.print_json(_described(row))
    elif as_policy:
        output.say(_policy(rows))
    else:
        output.table(("tool", "effect", "stake", "source", "result", "targets"), map(_cells, rows))


def _listed(file: Path | None) -> list[dict[str, Any]]:
    from holdwire.doors.mcp.pins import Pins
    from holdwire.policy.inputs import read_tools
    from holdwire.state import Control

    if file:
        return read_tools(file)
    with Control() as control:
        pinned = Pins(control).all()
    if not pinned:
        raise HoldwireError("no MCP tool is pinned yet", help="name a file of definitions")
    return [
        pin.latest.definition | {"name": name, "server": server}
        for server, pins in pinned.items()
        for name, pin in pins.items()
    ]


def _described(row: Row) -> dict[str, object]:
    shown = (
        "effect",
        "stake",
        "source",
        "step",
        "given",
        "private",
        "result",
        "outsider",
        "remembers",
        "verb",
    )
    fields = {name: getattr(row.spec, name) for name in shown}
    server = {"server": row.server} if row.server else {}
    return {"name": row.name, **server, **fields, "nouns": sorted(row.spec.nouns), "targets": row.targets}


def _cells(row: Row) -> tuple[str, ...]:
    found = row.spec
    effect = "step" if found.step else f"by its {found.given}" if found.given else found.effect
    result = f"{found.result}, private" if found.private else found.result
    name = f"{row.name} ({row.server})" if row.server else row.name
    return name, effect, found.stake, found.source, result, ", ".join(row.targets)


def _policy(rows: list[Row]) -> str:
    """An effect is left out where declaring it would lose what is known: for a step, or a general tool."""
    import yaml

    declared: dict[str, dict[str, object]] = {}
    for row in rows:
        found = row.spec
        fixed = {} if found.step or found.given else {"effect": found.effect, "stake": found.stake}
        said: dict[str, object] = {**fixed, "targets": row.targets, "private": found.private}
        said = {key: value for key, value in said.items() if value}
        if is_glob(row.name):
            output.warn(f"`{row.name}` is left out: in a policy its name would match other tools")
        elif declared.setdefault(row.name, said) != said:
            output.warn(f"`{row.name}` is left out: its servers' tools differ, and a policy goes by name")
            declared[row.name] = {}
    document = {"version": 1, "tools": {name: said for name, said in declared.items() if said}}
    return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=110).rstrip()
