"""`holdwire proxy`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from holdwire.analysis import secrets
from holdwire.cli import output
from holdwire.cli.options import Json, Observe, Policy
from holdwire.core.guard import Guard
from holdwire.doors.proxy.app import Proxy
from holdwire.doors.proxy.settings import HOLD_SECONDS, ProxySettings
from holdwire.review.settings import Model
from holdwire.runtime import heap
from holdwire.wire import loopback


def proxy(
    upstream: Annotated[str, typer.Option(metavar="URL", help="The model's API: /v1/… maps to URL/v1/….")],
    port: Annotated[int, typer.Option(help="The loopback port to listen on; 0 picks a free one.")] = 8788,
    agent: Annotated[
        str,
        typer.Option(
            help="The agent's name in the policy and the ledger. Default: one for each conversation."
        ),
    ] = "",
    policy: Policy = None,
    cwd: Annotated[Path | None, typer.Option(help="Where the agent's tools run. Default: here.")] = None,
    hold_seconds: Annotated[
        float, typer.Option(min=0, max=3600, help="How long a reply waits for its holds to be answered.")
    ] = HOLD_SECONDS,
    observe: Observe = False,
    canary: Annotated[
        bool, typer.Option("--canary", help="Plant a decoy in each system prompt, unique to this upstream.")
    ] = False,
    redact: Annotated[bool, typer.Option("--redact", help="Redact secrets from requests.")] = False,
    redact_replies: Annotated[
        bool, typer.Option(help="Redact secrets from reply text. They raise an alert either way.")
    ] = True,
    review: Annotated[
        str, typer.Option(metavar="MODEL", help="Have this model of the upstream's review marked calls.")
    ] = "",
    release: Annotated[
        bool, typer.Option("--release", help="With --review: let it release the built-in heuristics' holds.")
    ] = False,
    json: Json = False,
) -> None:
    """Guard an agent by standing in front of its model's API.

    Screens the APIs of OpenAI, Anthropic, Gemini and Ollama. Keys are passed on and never stored.
    """
    folder = os.path.abspath(cwd or "")
    settings = ProxySettings(
        upstream, agent, folder, hold_seconds, canary, redact, redact_replies and not observe, review
    )
    reviewer = Model(review, upstream) if review else None
    with Guard(
        policy, mode="observe" if observe else "enforce", door="proxy", review=reviewer, release=release
    ) as guard:
        guard.assumes_folder = cwd is None
        # Compiles now what a first call would.
        guard.session(cwd=folder).peek("shell", {"command": "true"})
        secrets.warm()
        app = Proxy(guard, settings, output.warn)
        with loopback.listen(port) as listener:
            url = loopback.address(listener)
            lead = f"Holdwire is guarding {upstream} at {url}. Point your agent at it:"
            names = "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST"
            variables = f"  OPENAI_BASE_URL={url}/v1", *(f"  {name}={url}" for name in names)
            output.report(json, {"url": url, "upstream": upstream}, lead, *variables)
            heap.settle()
            loopback.run(app, listener)
