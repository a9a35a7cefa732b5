"""`holdwire serve`."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from holdwire.analysis import secrets
from holdwire.cli import output
from holdwire.cli.console import link_text
from holdwire.cli.options import Json
from holdwire.console.parts import PARTS
from holdwire.core.guard import Guard
from holdwire.errors import Unavailable
from holdwire.integrations import destinations
from holdwire.server import oidc, process, serving
from holdwire.server.guild import listening
from holdwire.server.parts import Part
from holdwire.server.passes import Passes, address
from holdwire.server.server import Server
from holdwire.server.settings import DEFAULTS, PORT, ServerSettings
from holdwire.state.caller import guarded_client, user_name
from holdwire.wire import loopback


def _reached(url: str, names: Sequence[str]) -> str:
    """The address as other machines write it."""
    parts = urlsplit(url)
    if names or parts.hostname in ("0.0.0.0", "::"):
        return f"{parts.scheme}://{names[0] if names else 'ADDRESS'}:{parts.port}"
    return url


def serve(
    port: Annotated[int, typer.Option(help="The port to listen on; 0 picks a free one.")] = PORT,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name by which clients reach it. Repeatable.")
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="Serve HTTPS with this PEM certificate.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="The certificate's key.")] = None,
    max_body: Annotated[
        int, typer.Option(min=2, max=64, metavar="MB", help="The largest request.")
    ] = DEFAULTS.max_body >> 20,
    max_rate: Annotated[int, typer.Option(min=1, help="Requests a second per token.")] = DEFAULTS.max_rate,
    max_sessions: Annotated[
        int, typer.Option(min=1, help="Live sessions per token.")
    ] = DEFAULTS.max_sessions,
    guild_port: Annotated[
        int | None, typer.Option(help="Also listen here for Guild's agents, which get the check alone.")
    ] = None,
    guild_host: Annotated[str, typer.Option(help="The address of that listener.")] = "127.0.0.1",
    json: Json = False,
) -> None:
    """Run the server: one place to decide, approve and contain."""
    tls = serving.tls(tls_cert, tls_key)
    destinations.from_environment()  # so that a bad value gets a clear error before anything starts
    provider = oidc.from_environment()
    with Guard(door="http") as guard, ExitStack() as stack:
        listener, parts = stack.enter_context(loopback.listen(port, host)), list(PARTS)
        listeners = {"url": listener}
        if guild_port is not None:
            listeners["guild"] = stack.enter_context(loopback.listen(guild_port, guild_host))
            parts.append(Part(service=partial(listening, listeners["guild"], tls)))
        scheme = "https" if tls else "http"
        urls = {name: loopback.address(each).replace("http", scheme, 1) for name, each in listeners.items()}
        url = urls["url"]
        hosts = frozenset(name.lower() for name in (host, *(allow_host or ())))
        settings = ServerSettings(
            url, hosts, not loopback.is_loopback(url), max_body << 20, max_rate, max_sessions
        )
        with process.claim(guard.home, url):
            with suppress(Unavailable):  # a replica starts while its database is away
                guard.session(local=False).peek("shell", {"command": "true"})  # compiles what a call would
            secrets.warm()
            server = Server(guard, settings)
            if provider:
                server.services.offer(provider)
            ready = serving.Serving(server, parts, **tls)
            if not (tls or all(map(loopback.is_loopback, urls.values()))):
                output.warn(
                    "warning: tokens will cross the network unencrypted; add --tls-cert or a TLS proxy"
                )
            if json:
                output.print_json(urls)
            else:
                output.say(f"Holdwire is serving at {url}")
                if settings.public:
                    reached = _reached(url, allow_host or ())
                    output.say(f"On each machine to guard, with an agent token: holdwire enrol {reached}")
                if "guild" in urls:
                    output.say(f"Guild's agents can ask at {urls['guild']}")
                with suppress(Unavailable):
                    if not guarded_client(guard.control):
                        output.say(link_text(address(url, Passes(guard.control).link(user_name()))))
                    if not server.tokens.all():
                        output.say("Make a token: holdwire token create --role agent --name NAME")
            serving.run(ready, listener)
