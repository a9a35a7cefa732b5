"""The order in which the analysers look at a call."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from holdwire.analysis import code_mode, editors, packages, shell, tools, urls
from holdwire.analysis.shell.run import Run
from holdwire.analysis.shell.where import stage_of
from holdwire.analysis.tools.words import NOUNS
from holdwire.model import Analysis, Call, Effect, Finding, SpecSummary

Analyser = Callable[[Call], Iterable[Effect | Finding] | None]


def analyse(
    analysis: Analysis,
    written: shell.Written,
    extra: Sequence[Analyser],
    look_up: code_mode.LookUp,
    taught: shell.Taught = None,
) -> None:
    """Fill in `analysis.facts`. The user's analysers can add to what the built-in ones found."""
    facts = analysis.facts
    analysis.spec = tools.spec_of(analysis)
    only_calls = analysis.call.tool in code_mode.RUNNERS and code_mode.analyse(
        analysis, written, look_up, partial(analyse, extra=extra, look_up=look_up, taught=taught)
    )
    runs = only_calls or (
        shell.analyse(analysis, written, taught) and analysis.spec.given not in ("cli", "script")
    )
    if runs or editors.analyse(analysis, written):
        analysis.spec = tools.plain(analysis, runs=runs)
    else:
        _add_own_effects(analysis, written)
        for line in tools.command_lines(analysis) if analysis.spec.given == "cli" else ():
            shell.follow(analysis, written, partial(_run, line=line), taught)
    facts.spec = SpecSummary(analysis.spec.effect, analysis.spec.stake, analysis.spec.source)
    for analyser in extra:
        for found in analyser(analysis.call) or ():
            if isinstance(found, Effect):
                facts.effects.append(found)
            elif isinstance(found, Finding):
                facts.findings.append(found)
            else:
                raise TypeError(f"an analyser gave a {type(found).__name__}, not an Effect or a Finding")
    for effect in facts.effects:
        for target in effect.targets:
            if target.host:
                urls.inspect(target, facts.findings)
            elif target.kind == "package":
                packages.inspect(target, analysis.place, facts.findings)


def _run(run: Run, line: str) -> None:
    run.script(shell.plain(line))


def _add_own_effects(analysis: Analysis, written: shell.Written) -> None:
    """Add the effects of the tool itself. They lead, unless running a command is what the tool is for."""
    effects, payloads = analysis.facts.effects, analysis.payloads
    earlier, carried = len(effects), len(payloads)
    if outputs := tools.analyse(analysis):
        editors.save(analysis, written, outputs)
    if analysis.spec.effect == "delete":
        _find_lost_production(analysis)
    if earlier and not tools.may_only_run(analysis):
        effects[:] = effects[earlier:] + effects[:earlier]
        payloads[:] = payloads[carried:] + payloads[:carried]


def _find_lost_production(analysis: Analysis) -> None:
    """A platform's tool can delete what its command line can."""
    if not NOUNS["infrastructure"].isdisjoint(analysis.spec.nouns):
        for target in (target for effect in analysis.facts.effects for target in effect.targets[:20]):
            if stage_of(target.value) == "production":
                detail = f"the call deletes `{target.value[:200]}`, whose name says production"
                analysis.facts.findings.append(Finding("loss.resource", detail, target))
