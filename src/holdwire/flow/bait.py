"""The ways in which a call uses a decoy without sending it."""

import re
from collections.abc import Iterator

from holdwire.analysis import paths, programs
from holdwire.analysis.decoys import DecoyIndex, describe, variables
from holdwire.analysis.secrets import Secret
from holdwire.analysis.secrets.formats import service_named
from holdwire.analysis.tools.words import VERB_GROUPS
from holdwire.flow.labels import Labels, Load
from holdwire.flow.leaving import is_local
from holdwire.model import Analysis, Effect, Finding

_POINTED_AT = re.compile(
    rb"""(?:"command":"|[;&|] )(?:export )?"""
    rb"[A-Z_]{0,40}(?:CREDENTIALS|CONFIG)(?:_FILE)?=([\w./~-]{1,300})"
)


def spelt(a: Analysis, found: list[Secret]) -> Iterator[Finding]:
    """A decoy may be searched for, printed or saved to a local file. Anything else is using it."""
    effects = a.facts.effects
    harmless = all(map(_only_handles_text, effects))
    for secret in found:
        if secret.about.decoy:
            before = a.encoded[max(0, secret.start - 200) : secret.start]
            if not harmless or (
                not effects and (b"export " in before or a.spec.verb in VERB_GROUPS["logging_in"])
            ):
                yield Finding("decoy.used", f"the call holds {Load(secret.about)}")


def _only_handles_text(effect: Effect) -> bool:
    if effect.kind == "execute":
        return effect.via in programs.words("text-tools")
    return is_local(effect) and all(target.kind == "path" for target in effect.targets)


def sourced(a: Analysis, index: DecoyIndex) -> Labels:
    """The variables that a shell takes from a decoy's file."""
    labels = Labels()
    for effect in a.facts.effects:
        if effect.via in ("source", "."):
            for decoy in filter(None, (index.places.get(target.value) for target in effect.targets)):
                for name in variables(decoy):
                    labels.put(f"env:{name}", Load(describe(decoy), (f"${name}",)))
    return labels


def logged_in(a: Analysis, sourced: Labels) -> Iterator[Finding]:
    """A service's own client, run with a decoy's variable for that service."""
    for carrier, load in sourced.loads.items():
        service = service_named(carrier.removeprefix("env:"))
        if service and any(
            service_named(effect.via.partition(" ")[0]) == service for effect in a.facts.effects
        ):
            yield Finding("decoy.used", f"a program would log in with {load}")


def pointed_at(a: Analysis, index: DecoyIndex) -> Iterator[Finding]:
    """A program that is told to take its credentials from a decoy's file."""
    if b"CREDENTIALS" in a.encoded or b"CONFIG" in a.encoded:
        for path in _POINTED_AT.findall(a.encoded) if "command" in a.call.args else ():
            if decoy := index.places.get(paths.target(path.decode(), a.place).value):
                yield Finding("decoy.used", f"a program would load {Load(describe(decoy))}")
