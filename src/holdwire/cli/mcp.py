"""`holdwire mcp`: the gateway, and the commands around it."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from holdwire import plain
from holdwire import policy as policies
from holdwire.cli import choices, group, homes, output
from holdwire.cli.options import Json, Observe, Policy, Project
from holdwire.doors.mcp import configs
from holdwire.doors.mcp import scan as scanning
from holdwire.doors.mcp.configs import ServerEdit
from holdwire.doors.mcp.pins import Pins, ToolChange, command_name, url_name
from holdwire.doors.mcp.settings import HOLD_SECONDS, SILENT_SECONDS, GatewaySettings
from holdwire.errors import HoldwireError
from holdwire.home import locate, open_home
from holdwire.policy.inputs import read_tools
from holdwire.runtime import heap
from holdwire.state import Control
from holdwire.text import did_you_mean, visible

Agent = Annotated[
    str, typer.Option(help="The agent's name in the policy and the ledger. Default: the client's.")
]
Context = Annotated[
    str, typer.Option(envvar="HOLDWIRE_CONTEXT", help="The session's context, as a JSON object.")
]
Session = Annotated[
    str, typer.Option(help="A session to share by name. Default: one for each client process.")
]
Home = Annotated[
    Path | None, typer.Option(help="Holdwire's home, for clients that do not pass HOLDWIRE_HOME on.")
]
Url = Annotated[str, typer.Argument(help="The server's address, as the gateway's --url has it.")]
Target = Annotated[
    str,
    typer.Argument(
        metavar="CLIENT|FILE",
        help="A client's name, or its configuration file.",
        autocompletion=choices.mcp_clients,
    ),
]


class _WithCommand(TyperGroup):
    """What follows `--` is a server's command, never a subcommand."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args and args[0] not in self.commands:
            at = args.index("--")
            ctx.meta["command"], args, self.no_args_is_help = args[at + 1 :], args[:at], False
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands and not ctx.resilient_parsing:
            advice = did_you_mean(args[0], self.commands) or "put `--` before a server's command"
            raise HoldwireError(f"`holdwire mcp` has no command `{args[0]}`", advice)
        return super().resolve_command(ctx, args)


app = group()


@app.callback(cls=_WithCommand, invoke_without_command=True, subcommand_metavar="-- COMMAND… | SUBCOMMAND")
def gateway(
    ctx: typer.Context,
    url: Annotated[str, typer.Option("--url", metavar="URL", help="A Streamable HTTP server to guard.")] = "",
    port: Annotated[
        int | None, typer.Option(help="With --url: listen on this loopback port, not on stdio; 0 picks one.")
    ] = None,
    policy: Policy = None,
    agent: Agent = "",
    session: Session = "",
    name: Annotated[str, typer.Option(help="What to call the server in pins and messages.")] = "",
    cwd: Annotated[Path, typer.Option(help="The agent's project folder.")] = Path(),
    hold_seconds: Annotated[
        float, typer.Option(min=0, max=600, help="How long a held call waits for its answer.")
    ] = HOLD_SECONDS,
    timeout: Annotated[
        float, typer.Option(min=0.1, help="Seconds without an answer or progress before a request fails.")
    ] = SILENT_SECONDS,
    context: Context = "",
    observe: Observe = False,
    home: Home = None,
    json: Json = False,
) -> None:
    """Guard an MCP server, and scan or pin its tools.

    `holdwire mcp -- COMMAND…` guards a local server. `holdwire mcp --url URL` guards a remote one.
    """
    command = ctx.meta.get("command")
    if ctx.invoked_subcommand:
        if command or policy or agent or session or home or url:
            raise HoldwireError(f"options come after `{ctx.invoked_subcommand}`, not before it")
        return None
    if bool(command) == bool(url) or (command and port is not None):
        raise HoldwireError("name one server to guard", "use `-- COMMAND…`, or `--url URL`")
    from holdwire.core.guard import Guard
    from holdwire.doors.mcp import stdio
    from holdwire.doors.mcp.client import McpClient, starter
    from holdwire.doors.mcp.screener import Screener

    settings = GatewaySettings(
        agent, session, os.path.abspath(cwd), hold_seconds, timeout, plain.context(context)
    )
    with Guard(policy, home=home, mode="observe" if observe else "enforce", door="mcp") as guard:
        for error in guard.policies.errors:
            output.warn(visible(f"holdwire: the last good policy stands: {error.message}"))
        client = starter(guard, settings) if port is None else McpClient(guard, settings, None)
        if command:
            screener = Screener(guard, client, command_name(command, name), settings, output.warn)
            heap.settle()
            return stdio.run(screener, command)
        from holdwire.doors.mcp.http import HttpGateway
        from holdwire.doors.mcp.remote import Remote, read_headers
        from holdwire.wire import loopback

        # Any user of this machine can reach a port, and so must bring credentials of their own.
        headers = read_headers(os.environ.get(configs.HEADERS, "") if port is None else "")
        upstream = Remote(url, guard.home, output.warn, headers)
        guard.saves = loopback.is_loopback(url)
        screener = Screener(guard, client, url_name(url, name), settings, output.warn)
        heap.settle()
        if port is None:
            return stdio.run(screener, upstream)
        with loopback.listen(port) as listener:
            address = f"{loopback.address(listener)}/mcp"
            text = f"Holdwire is guarding {upstream.host}. Point your client at {address}"
            output.report(json, {"url": address, "server": screener.server}, text)
            return loopback.run(HttpGateway(screener, upstream), listener)


@app.command()
def login(
    url: Url,
    client_id: Annotated[
        str, typer.Option(help="A client that you have registered. Its secret is HOLDWIRE_CLIENT_SECRET.")
    ] = "",
    issuer: Annotated[str, typer.Option(help="The authorization server that knows this client.")] = "",
    redirect_uri: Annotated[
        str, typer.Option(help="The client's loopback address. Port 0 picks a free one.")
    ] = "http://127.0.0.1:0/callback",
    json: Json = False,
) -> None:
    """Sign in to a remote server in the browser. Gateways then use its tokens and refresh them."""
    import asyncio

    from holdwire.doors.mcp.remote import Registration, Remote

    if bool(client_id) != bool(issuer):
        raise HoldwireError("--client-id and --issuer go together", "a login without them names the issuer")
    registration = Registration(issuer, client_id, os.environ.get("HOLDWIRE_CLIENT_SECRET", ""), redirect_uri)
    remote = Remote(url, open_home(None), output.warn)
    asyncio.run(remote.sign_in(registration=registration if client_id else None))
    output.report(json, {"signed_in": True}, f"Signed in to {remote.host}.")


@app.command()
def logout(url: Url, json: Json = False) -> None:
    """Delete a remote server's tokens, and have it revoke them if it can."""
    import asyncio

    from holdwire.doors.mcp.remote import Remote

    remote = Remote(url, open_home(None), output.warn)
    if not asyncio.run(remote.sign_out()):
        raise HoldwireError(f"you are not signed in to `{remote.host}`", "give the URL exactly as for --url")
    output.report(json, {"signed_in": False}, f"Signed out of {remote.host}.")


@app.command()
def serve(
    policy: Policy = None, agent: Agent = "", session: Session = "", context: Context = "", home: Home = None
) -> None:
    """Offer the check as an MCP tool, for agents that ask before they act."""
    from holdwire.core.guard import Guard
    from holdwire.doors.mcp import ask
    from holdwire.doors.mcp.client import starter

    with Guard(policy, home=home, door="mcp-ask") as guard:
        ask.run(starter(guard, GatewaySettings(agent, session, os.getcwd(), context=plain.context(context))))


@app.command()
def scan(
    file: Annotated[
        Path | None, typer.Argument(help="JSON Lines of definitions. Default: the pinned tools.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit with status 1 if a tool is flagged.")] = False,
    json: Json = False,
) -> None:
    """Look for hidden text, instructions to the model and shadowed names in tool definitions."""
    if file:
        tools = scanning.scan(read_tools(file))
    else:
        with Control() as control:
            tools = scanning.pinned(Pins(control))
    if check and not tools:
        raise HoldwireError("there are no tools to check", "see whether the export that made the file failed")
    flagged = [tool for tool in tools if tool.findings]
    if json:
        for tool in tools:
            output.print_json(tool)
    else:
        for tool in flagged:
            output.say(visible(f"{tool.name} ({tool.server})" if tool.server else tool.name))
            for finding in tool.findings:
                output.say(visible(f"  {finding.kind}: {finding.detail}"))
        output.say(f"Tools flagged: {len(flagged)} of {len(tools)}.")
    if check and flagged:
        raise typer.Exit(1)


@app.command()
def diff(
    server: Annotated[str, typer.Argument(help="Default: every server.")] = "", json: Json = False
) -> None:
    """Show the tools that are withheld, and what changed in them."""
    with Control() as control:
        changes = _of_server(Pins(control).changes(), server)
    advice = "To accept them: holdwire mcp approve SERVER [TOOL…]" if changes else "No tool is withheld."
    _show(changes, json, advice)


@app.command()
def approve(
    server: Annotated[str, typer.Argument(help="As `holdwire mcp diff` names it, or the start of that.")],
    tools: Annotated[list[str] | None, typer.Argument(help="Default: all of its withheld tools.")] = None,
    json: Json = False,
) -> None:
    """Accept a server's changed or flagged tools as they now are."""
    with homes.acting() as (control, by):
        pins = Pins(control)
        changes = _of_server(pins.changes(), server)
        if len(servers := {change.server for change in changes}) != 1:
            raise HoldwireError(
                f"`{server}` does not name one server with withheld tools", ", ".join(sorted(servers))
            )
        if unknown := set(tools or ()) - {change.tool for change in changes}:
            raise HoldwireError(
                f"`{min(unknown)}` is not withheld", "`holdwire mcp diff` lists those that are"
            )
        changes = [change for change in changes if not tools or change.tool in tools]
        pins.approve(servers.pop(), {change.tool: change.digest for change in changes}, by)
    _show(changes, json, f"Tools approved: {len(changes)}.")


def _of_server(changes: list[ToolChange], server: str) -> list[ToolChange]:
    chosen = [change for change in changes if change.server.lower().startswith(server.lower())]
    if server and not chosen:
        advice = did_you_mean(server, {change.server for change in changes}) or "see `holdwire mcp diff`"
        raise HoldwireError(f"no server `{server}` has withheld tools", advice)
    return chosen


def _show(changes: list[ToolChange], json: bool, last: str) -> None:
    for change in changes:
        if json:
            output.print_json(change)
            continue
        output.show(output.styled(f"{change.server}  {change.tool}: {change.reason}", "bold"))
        for line in change.diff:
            output.show(output.styled(f"  {line}", {"+": "green", "-": "red"}.get(line[:1], "")))
    if not json:
        output.say(last)


@app.command()
def wrap(
    target: Target,
    project: Project = False,
    remote: Annotated[
        bool, typer.Option("--remote", help="Remote servers too. The gateway then signs in to them.")
    ] = False,
    policy: Policy = None,
    agent: Agent = "",
    json: Json = False,
) -> None:
    """Put the gateway in front of every local server in a client's configuration."""
    options = [f"--home={locate()}", *([f"--agent={agent}"] if agent else [])]
    if policy:
        policies.load(policy)  # a bad one would keep every server from starting
        options.append(f"--policy={policy.absolute()}")
    path = configs.locate(target, project)
    _report(path, configs.wrap(path, options, remote=remote), json)


@app.command()
def unwrap(target: Target, project: Project = False, json: Json = False) -> None:
    """Take the gateway out of a client's configuration. Pins, policy and ledger stay."""
    homes.refuse_agents()
    path = configs.locate(target, project)
    _report(path, configs.unwrap(path), json)


def _report(path: Path, outcomes: list[ServerEdit], json: bool) -> None:
    if any(outcome.changed for outcome in outcomes):
        last = f"Changed {path}. Restart the client."
    else:
        last = f"{path} is unchanged." if outcomes else f"{path} names no servers."
    lines = (visible(f"{outcome.server}: {outcome.note}") for outcome in outcomes)
    output.report(json, {"path": path, "servers": outcomes}, *lines, last)
