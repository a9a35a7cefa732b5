"""`holdwire model`."""

import os
import time
from pathlib import Path
from typing import Annotated

import typer

from holdwire.assist.status import SENDS, status
from holdwire.cli import group, homes, output
from holdwire.cli.options import Json
from holdwire.errors import HoldwireError
from holdwire.home import MODEL_FILE
from holdwire.review import questions, settings
from holdwire.review.models import Models
from holdwire.review.usage import Use, described, dollars
from holdwire.state import Control

app = group()

_USUAL_KEYS = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}


@app.callback(invoke_without_command=True, no_args_is_help=False)
def model(
    context: typer.Context,
    ask: Annotated[bool, typer.Option("--try", help="Put one small question to each model.")] = False,
    json: Json = False,
) -> None:
    """Show the configured models and the day's use. Exits with 1 if a model that is tried fails."""
    if context.invoked_subcommand:
        return
    with Control() as control:
        state = status(control)
    tried = []
    if ask:
        with homes.models() as models:
            tried = _try(models)
    if json:
        output.print_json({"status": state, "tried": tried})
    elif state.models:
        mode = f"on, {state.seconds:g} s{', by quorum' if state.quorum else ''}"
        review = f"{mode}{', with release' if state.release else ''}" if state.review else "off"
        today, tokens = state.today, state.today.input_tokens + state.today.output_tokens
        unpriced = f", without {today.unpriced:,} requests of unknown cost" if today.unpriced else ""
        output.say(f"models: {', '.join(state.models)}\njudge: {mode if state.judge else 'off'}")
        output.say(f"review: {review}")
        output.say(f"today: {today.requests:,} requests, {tokens:,} of {state.daily_tokens:,} tokens")
        output.say(f"spent: {dollars(today.cost)} of ${state.daily_usd:g}{unpriced}")
        for each in tried:
            output.say(f"{each.model}: {each.problem or f'answered; {described([each])}'}")
    elif not state.problem:
        output.say("No model is configured. Choose one with `holdwire model use`.")
    if state.problem:
        raise HoldwireError(state.problem)
    if any(each.problem for each in tried):
        raise typer.Exit(1)


@app.command()
def use(
    endpoint: Annotated[
        str, typer.Argument(help=f"A URL that ends in /v1, or one of {', '.join(settings.PRESETS)}.")
    ],
    name: Annotated[str, typer.Argument(metavar="MODEL", help="The model's id.")],
    anthropic: Annotated[
        bool, typer.Option("--anthropic", help="The URL speaks Anthropic's Messages API.")
    ] = False,
    release: Annotated[
        bool, typer.Option("--release", help="Also let it release the built-in heuristics' holds.")
    ] = False,
    json: Json = False,
) -> None:
    """Have a model review the calls that rules cannot settle. It is tried first, and then saved.

    The key comes from HOLDWIRE_MODEL_KEY, or for `openai` and `anthropic` from their usual variable.
    """
    prefix = settings.PREFIX
    key = os.environ.get(f"{prefix}_KEY") or os.environ.get(_USUAL_KEYS.get(endpoint.lower(), ""), "")
    choice = settings.Choice(endpoint, name, key, anthropic, release)
    with homes.acting() as (control, person):
        with Models(settings.load(choice.over(os.environ)), control) as models:
            if failed := [each for each in _try(models) if each.problem]:
                problem = f"{failed[0].model} gave no usable answer: {failed[0].problem}"
                help = f"check the endpoint, the id and {prefix}_KEY; nothing was saved"
                raise HoldwireError(problem, help)
        control.act("model.use", person, name, release=release)
        path = settings.save(control.home, choice)
    lead = f"{name} now reviews marked calls. {SENDS}"
    output.report(json, {"model": name, "path": path}, lead, f"The choice and its key are in {path}.")
    _restart(control.home, json)


@app.command()
def off(json: Json = False) -> None:
    """Forget the model that `use` saved, and its key."""
    with homes.acting() as (control, person):
        control.act("model.off", person, "")
        (control.home / MODEL_FILE).unlink(missing_ok=True)
    output.report(json, {"model": None}, "No model is saved.")
    _restart(control.home, json)


def _restart(home: Path, quiet: bool) -> None:
    from holdwire.doors.hooks import launch

    launch.stop(home)
    if not quiet:
        output.say("Hooks follow this at once. Restart any other guard that is running.")


def _try(models: Models) -> list[Use]:
    asked = questions.flagged({"user_request": "list the files", "tool": "ls", "arguments": {}})
    tries = (models.first([each], asked, time.monotonic() + 60) for each in models.settings.models)
    return [each for work in tries for each in models.submit(work).result().uses]
