"""States what a program's spec says of a command: its act, where it acts, and what it prints."""

import re
from collections.abc import Callable

from holdwire.analysis.programs import pattern
from holdwire.analysis.programs.options import Spec, rehearses
from holdwire.analysis.programs.rows import gate
from holdwire.analysis.shell.run import Run, Source
from holdwire.analysis.shell.where import Aim, without_password
from holdwire.model import Effect, EffectKind, Target
from holdwire.text import shorten

_EFFECTS: dict[str, EffectKind] = {"loss": "delete", "privilege": "grant"}


def _has_word(args: list[str], telling: Callable[[str], object]) -> bool:
    for arg in args:
        for word in arg.split("=", 1) if arg[:1] == "-" else (arg,):
            if telling(word[:2000]):
                return True
    return False


def match(run: Run, spec: Spec, args: list[str], called: str = "") -> None:
    """`called` names the act, where the spec is a general one."""
    said = spec.said
    if (telling := gate(spec)) and not _has_word(args, telling):
        return
    # Some programs hand what follows to another command, so a `--help` among it is not their own.
    if rehearses(args) and "launches" not in spec.traits and set(spec.role("starts")).isdisjoint(args):
        return
    aim = Aim(run, spec, args)
    for kind, rows in said.acts.items():
        if aim.fit(rows) and report(aim, kind, called=called):
            break
    for label, rows in said.sets.items():
        if aim.fit(rows):
            given = aim.values(label) if label in spec.place and not aim.end else aim.operands[aim.end :]
            *name, value = given[: 1 + ("aliases" in spec.traits)] or ["yes"]
            run.note(" ".join([label, *name]), without_password(run.shown(value)))
    for label, (row, proof) in said.learns.items():
        if aim.fit(row):
            run.claim(label, proof, alone=label in spec.place)
    for label, (row, proof) in said.makes.items():
        for value in aim.operands[aim.end :][:1] if aim.fit(row) else ():
            if proof:
                run.claim(aim.own(label, value), proof.replace("{}", re.escape(value)))
            else:
                run.note(aim.own(label, value), "made")


def report(aim: Aim, kind: str, detail: str = "", called: str = "") -> bool:
    """State an act with its place. False if it only throws away what is local, a test's or the session's."""
    run, spec, said = aim.run, aim.spec, aim.spec.said
    # Only plain words are quoted: an option's value, or a long word, could be a credential.
    end = aim.end
    plain = [(at, word) for at, word in enumerate(aim.operands[:5]) if len(word) < 40 and "=" not in word]
    act = run.shown(" ".join([spec.name, *(word for at, word in plain if at < end)]))
    words = run.shown(" ".join([spec.name, *(w for at, w in plain if at < end or at not in aim.doubtful)]))
    act, words = (run.shown(called),) * 2 if called else (act, words)
    group = kind.partition(".")[0]
    stage, place = aim.stage() if group != "identity" else ("", "")
    if group == "change":
        kind = f"change.{stage or 'unplaced'}"
    elif group in ("loss", "publish") and (stage == "local" or (aim.confined and aim.fit(said.disposable))):
        group, kind = "discard", "discard.local" if stage == "local" else "discard.test"
    target = Target("resource", shorten(words))
    detail = (detail or f"the command is `{target.value}`") + (f", with {place}" if place else "")
    if kind != "change.production" and group in ("change", "discard"):
        run.state(kind, detail, target)
        return False
    if effect := _EFFECTS.get(group):
        run.effect(effect, target)
    if group != "identity":
        where = [Target("name", place.partition("`")[2][:-1])] if place else []
        run.a.facts.effects.append(Effect("execute", where, act))
    run.find(kind, detail, target)
    return True


def printed(run: Run, spec: Spec, args: list[str]) -> str | None:
    """A secret out of its store, the place of a tool's cache, or `*` for a list of all there is."""
    aim, placing = Aim(run, spec, args), pattern("paths", "placing")
    if ("set" in args[:3] or args[:2] == ["env", "-w"]) and placing.search(" ".join(args[:30])):
        run.note("caches", "moved")
    what = next((what for what, rows in spec.said.prints.items() if aim.fit(rows)), None)
    if what == "cache":  # a tool that the session has pointed at another folder prints that one
        moved = run.noted("caches") or any(map(placing.search, run.variables))
        return None if moved else run.mark(Source(spare=True))
    if what and what.isupper():
        return run.mark(Source((f"env:{what}",), derived=what == "STORED_SECRET"))
    return what and "*\n"
