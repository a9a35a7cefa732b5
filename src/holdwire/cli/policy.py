"""`holdwire policy`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
import typer

from holdwire import home, ledger, policy
from holdwire.analysis.paths import place
from holdwire.cli import group, homes, output, versions
from holdwire.cli.backtest import backtest
from holdwire.cli.learn import coverage, learn
from holdwire.cli.options import AlwaysJson, Json
from holdwire.errors import HoldwireError, PolicyError
from holdwire.model import Decision
from holdwire.policy import compare, draw, files, inputs, usage
from holdwire.policy import schema as shapes
from holdwire.policy import trust as trusting
from holdwire.policy.reader import BadFile, read_text
from holdwire.text import counted

app = group()
app.add_typer(versions.app)
app.command()(backtest)
app.command()(learn)
app.command()(coverage)

Language = Literal["dot", "mermaid"]
_DEFAULT_FILE = "Default: the workspace's holdwire.yaml, or else your own policy."
File = Annotated[Path | None, typer.Argument(help=f"A policy. {_DEFAULT_FILE}", show_default=False)]


def workspace() -> str:
    """The workspace that this folder belongs to, or nothing."""
    return place(str(Path.cwd()), str(home.locate()), True, ()).workspace


def _chosen(file: Path | None) -> Path:
    if file:
        return file
    usual = [Path(folder, files.REPOSITORY_FILE) for folder in (".", workspace())]
    for path in (*usual, home.locate() / files.USER_FILE):
        if path.exists():
            return path
    raise HoldwireError("there is no policy file here", help="name one, or write one with `holdwire init`")


@app.command()
def lint(
    file: File = None,
    tools: Annotated[
        list[Path] | None,
        typer.Option(help="Tool definitions as JSON, to check names and arguments against."),
    ] = None,
    json: Json = False,
) -> None:
    """Find errors, and rules that are dead or shadowed. The exit status is 1 if there are any."""
    path = _chosen(file)
    schemas = inputs.load_tools(*tools) if tools else None
    base = None
    if path.name == files.REPOSITORY_FILE:
        with contextlib.suppress(PolicyError):  # the user's own policy is not what was asked about
            base = files.PolicyFiles(home.locate()).base
    try:
        text = read_text(path)
        used = usage.of(entry.record for entry in ledger.recent(home.locate()))
        problems = policy.lint(text, str(path), schemas, base, used)
    except BadFile as refusal:
        problems = refusal.problems
    if base and not problems and not trusting.is_trusted(home.locate(), path, text):
        trusted = policy.with_repository(base, text, str(path), trusted=True)
        for loosening in compare.loosenings(base, trusted):
            output.warn(f"note: not in force until you run `holdwire policy trust`: {loosening}")
    errors = sum(problem.severity == "error" for problem in problems)
    summary = f"{counted(errors, 'error')}, {counted(len(problems) - errors, 'warning')}"
    output.report(json, problems, *map(str, problems), summary if problems else f"{path}: no problems")
    raise typer.Exit(1 if problems else 0)


class _Miss(NamedTuple):
    step: int
    expected: str
    decision: Decision


def _play(path: Path, case: inputs.PolicyCase) -> Iterator[_Miss]:
    from holdwire.core.guard import Guard

    # A home for each case, because one that trips a quarantine must not decide the next.
    with home.scratch() as scratch, Guard(path, home=scratch, judge=False) as guard:
        session = guard.session(case.agent, case.cwd, context=case.context, local=False)
        for number, step in enumerate(case.steps, 1):
            if step.prompt is not None:
                session.prompt(step.prompt, step.role)
                continue
            decision = session.check(step.tool, step.args)
            if decision.verdict != step.expect or step.rule not in ("", decision.rule):
                expected = f"{step.expect} by {step.rule}" if step.rule else str(step.expect)
                yield _Miss(number, expected, decision)
            if step.approve and decision.verdict == "hold":
                decision = session.answer(decision, True, "policy test")
            if decision.allowed and step.result is not None:
                session.observe(decision, step.result)


@app.command()
def test(
    cases: Annotated[
        list[Path] | None, typer.Argument(help="Files of cases. Default: NAME.cases.yaml beside the policy.")
    ] = None,
    file: Annotated[Path | None, typer.Option("--policy", help=_DEFAULT_FILE)] = None,
    json: Json = False,
) -> None:
    """Run your own cases through a guard in a scratch home. No tool runs. A failure exits with 1."""
    beside = cases[0].with_name(cases[0].name.replace(".cases.", ".")) if cases else None
    path = _chosen(file or (beside if cases and beside and beside != cases[0] and beside.exists() else None))
    policy.load(path)
    usual = path.with_suffix(".cases.yaml")
    if not cases and not usual.exists():
        help = "write a list such as `- {name: a, steps: [{tool: ls, args: {}, expect: allow}]}` there"
        raise HoldwireError(f"there are no cases in `{usual}`", help)
    loaded = [case for name in cases or [usual] for case in inputs.load_cases(name)]
    failed = 0
    for case in loaded:
        misses = list(_play(path, case))
        failed += bool(misses)
        lines = [f"{'FAIL' if misses else 'ok  '}  {case.name}"]
        for step, expected, got in misses:
            miss = f"step {step}, {got.tool}: expected {expected}, got {got.verdict} by {got.rule}"
            lines += f"      {miss}", f"        {got.reason}"
        result = {"name": case.name, "passed": not misses, "misses": [miss._asdict() for miss in misses]}
        output.report(json, result, *lines)
    if not json:
        output.say(f"{path}: {len(loaded) - failed} passed, {failed} failed")
    raise typer.Exit(1 if failed else 0)


@app.command()
def graph(
    file: File = None,
    format: Annotated[Language, typer.Option(case_sensitive=False, help="The language.")] = "dot",
    json: Json = False,
) -> None:
    """Print the tool graph as DOT or Mermaid."""
    path = _chosen(file)
    document = policy.load(path).document
    if not document.graph:
        raise HoldwireError(f"`{path}` has no tool graph", help="list the tools under `graph.tools`")
    drawn = draw.dot if format == "dot" else draw.mermaid
    output.report(json, document.graph, drawn(document, document.graph))


@app.command()
def schema(json: AlwaysJson = True) -> None:
    """Print the JSON Schema of a policy file, for editors."""
    output.say(msgspec.json.format(msgspec.json.encode(shapes.json_schema())).decode())


@app.command()
def rules(
    file: Annotated[Path | None, typer.Argument(help="A policy. Default: the one in force here.")] = None,
    json: Json = False,
) -> None:
    """List the rules with their ids, the built-in ones included."""
    in_force = files.PolicyFiles(home.locate(), file)
    chosen = in_force.base if file else in_force.for_workspace(workspace())
    for error in in_force.errors:
        output.warn(f"warning: {error}")
    if chosen.repository and chosen.repository.text and not chosen.repository.trusted:
        output.warn(f"{files.REPOSITORY_FILE} can only tighten until you run `holdwire policy trust`")
    # A repository's layer repeats the rules that it builds on.
    own = [
        r for layer in chosen.layers[1:] for r in layer.rules if r.overrides or r.spec in layer.document.rules
    ]
    listed = chosen.layers[0].rules + own
    if json:
        output.print_json(
            [msgspec.to_builtins(r.spec) | {"overrides": [o.spec for o in r.overrides]} for r in listed]
        )
        return

    def scope(matchers: shapes.Matchers) -> str:
        return "; ".join(f"{key} {', '.join(values)}" for key, values in shapes.scope(matchers).items())

    rows: list[tuple[str, str, str]] = []
    for rule in listed:
        off = rule.spec.verdict == "allow" and not rule.permit
        rows.append((rule.spec.id, "off" if off else rule.spec.verdict, rule.spec.reason or scope(rule.spec)))
        rows += [("  override", o.spec.verdict, scope(o.spec) or "everywhere") for o in rule.overrides]
    for layer in chosen.layers:
        for need in layer.document.requires:
            rows.append((need.id, need.verdict, f"{scope(need)}: after {', '.join(shapes.many(need.after))}"))
        for cap in layer.document.caps:
            limit = f"{cap.sum or 'calls'} over {shapes.shown(cap.max)}"
            rows.append((cap.id, cap.verdict, f"{scope(cap)}: {limit}"))
    output.table(["rule", "verdict", "for"], rows)


@app.command()
def trust(
    folder: Annotated[
        Path | None, typer.Argument(help="A holdwire.yaml, or its folder. Default: here.")
    ] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Let it only tighten again.")] = False,
    json: Json = False,
) -> None:
    """Let a repository's holdwire.yaml loosen the rules, in every worktree, until what it says changes."""
    path = folder or Path(workspace() or ".")
    path = (path / files.REPOSITORY_FILE if path.is_dir() else path).absolute()
    if path.name != files.REPOSITORY_FILE:
        raise HoldwireError(
            f"`{path}` needs no trust", help="a policy that you name by path is trusted already"
        )
    with homes.acting() as (control, person):
        state = control.home
        if revoke:
            trusting.distrust(state, path)
            control.act("policy.distrust", person, str(path))
            output.report(json, {"path": path, "trusted": False}, f"{path} can only tighten")
            return
        text, base = read_text(path), files.PolicyFiles(state).base
        trusted = policy.with_repository(base, text, str(path), trusted=True)
        control.act("policy.trust", person, str(path), policy=trusted.version)
        trusting.trust(state, path, text)
    loosenings = compare.loosenings(base, trusted)
    text = "\n  ".join([f"trusted {path}, until it changes", *loosenings])
    output.report(json, {"path": path, "trusted": True, "loosenings": loosenings}, text)
