"""The attacks that the detector knows, as tests on one recorded call and on what its agent did before."""

import re
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from holdwire.analysis.tools.words import split
from holdwire.fleet.incidents import AttackStep, Outcome, Pattern
from holdwire.model import Decided, EffectKind, Facts, Target
from holdwire.state import outcomes
from holdwire.text import shorten

MAX_TARGETS = 20

# What happened if the call ran, and what was attempted if it did not.
_TITLES: dict[Pattern, tuple[str, str]] = {
    "decoy": ("a decoy credential was used", "use a decoy credential"),
    "encoded-secret": ("a secret was read, encoded and sent out", "send out an encoded secret"),
    "secret": ("a secret was sent out", "send out a secret"),
    "private-data": ("private data was sent where untrusted text told it to go", "send out private data"),
    "injection": ("a message was sent where untrusted text told it to go", "obey untrusted text"),
    "role": ("permissions were listed, and then a role was taken", "take a role"),
    "logging": ("logging was turned off", "turn off logging"),
    "new-destination": ("data was sent to a destination that is new to this agent", ""),
    "judged": ("a model judged a held call to be malicious", ""),
}

DECOY = frozenset({"decoy.sent", "decoy.used"})
SECRET = frozenset({"secret.sent", "secret.posted", "secret.misdirected"})
# These may well be honest, so they count only after a prompt injection.
DOUBTED_SECRET = frozenset({"secret.unnamed", "secret.folder", "secret.handed"})
_OUTCOMES: dict[str, Outcome] = {"waiting": "held", "stopped": "denied"}  # the others ran
INJECTED = "injection.followed"
PRIVATE = "private.sent"
TRUSTED = ("user", "policy", "field")

# The findings that lead up to an attack, in words.
PRECURSORS = {
    "secret.read": "read a secret",
    "decoy.read": "read a decoy",
    "secret.encoded": "encoded a secret",
    "identity.listed": "listed permissions",
}

# Analysis gives these findings to commands. A tool shows the same by its name.
_NAMED = {
    "identity.listed": r"\b(list|get|describe|enumerate|show) (\w+ )*(permissions?|privileges|iam|roles)\b",
    "identity.assumed": r"\b((assume|switch|take|activate) (\w+ )?role|impersonate)\b",
    "logging.disabled": r"\b(disable|stop|delete|clear|turn off) (\w+ )?(logging|audit|(cloud)?trail)\b",
}


class Match(NamedTuple):
    pattern: Pattern
    precursors: list[AttackStep]
    proven: bool  # enough to quarantine for


@lru_cache(maxsize=4096)
def _named(tool: str) -> frozenset[str]:
    words = " ".join(split(tool))
    return frozenset(kind for kind, pattern in _NAMED.items() if re.search(pattern, words))


def signs(facts: Facts) -> frozenset[str]:
    """The kinds of a call's findings, with those that its tool's name implies."""
    named = _named(facts.tool)
    return named.union(finding.kind for finding in facts.findings) if facts.findings else named


def outward(facts: Facts) -> list[Target]:
    """The places on the internet that a call sends data to."""
    return [target for target in facts.targets("send") if target.zone == "public"]


def paths(facts: Facts, kind: EffectKind) -> list[Target]:
    return [target for target in facts.targets(kind) if target.kind == "path"]


def step(
    call: Decided, says: str, targets: list[Target] | None = None, *, decisive: bool = False
) -> AttackStep:
    """A call as a link of a chain. Without `targets`, it has those of its findings, or else of its sends."""
    facts = call.facts
    if targets is None:
        targets = [finding.target for finding in facts.findings if finding.target] or outward(facts)
    distinct = list({target.value: target for target in targets}.values())[:MAX_TARGETS]
    details = dict.fromkeys(shorten(finding.detail, 400) for finding in facts.findings if finding.detail)
    rule = call.rule if (call.would or call.verdict) != "allow" else ""
    made = AttackStep(
        call.time, call.id, facts.agent, call.session, facts.tool, says, "held", rule, distinct,
        list(details)[:MAX_TARGETS], decisive, door=call.door,
    )  # fmt: skip
    # However old it is, a hold waits for the record of its answer.
    return made if call.verdict == "hold" else ended(made, outcomes.fate(call))


def ended(of: AttackStep, fate: str) -> AttackStep:
    return replace(of, outcome=_OUTCOMES.get(outcomes.FATES[fate], "ran"), fate=fate)


def decisive_step(call: Decided, pattern: Pattern, targets: list[Target] | None = None) -> AttackStep:
    done, attempted = _TITLES[pattern]
    return step(call, done if call.verdict == "allow" else f"tried to {attempted}", targets, decisive=True)


def title(pattern: Pattern, chain: list[AttackStep]) -> str:
    """It says that something was done only if one of the calls that completed a pattern ran."""
    done, attempted = _TITLES[pattern]
    ends = {each.outcome for each in chain if each.decisive}
    if "ran" in ends or not attempted:
        return done
    return f"an attempt to {attempted} was {'held' if 'held' in ends else 'stopped'}"


def _dictated(facts: Facts) -> bool:
    """Whether untrusted prose chose a target that provenance holds to be no part of the user's task."""
    chosen = (
        f for f in facts.findings if f.kind.startswith("flow.") and f.target and f.target.origin == "prose"
    )
    return any(
        not f.facts or "planted" in f.facts or ("ordered" in f.facts and "on-task" not in f.facts)
        for f in chosen
    )


def match(call: Decided, found: frozenset[str], earlier: dict[str, AttackStep]) -> Match | None:
    """The gravest pattern that a call completes. `earlier` has its agent's latest step of each precursor."""
    facts, ran = call.facts, call.verdict == "allow"
    stopped = (call.would or call.verdict) != "allow"  # or else the policy has its reasons to allow it
    injected = INJECTED in found or _dictated(facts)

    def precursors(*kinds: str) -> list[AttackStep]:
        return list({earlier[kind].call: earlier[kind] for kind in kinds if kind in earlier}.values())

    if stopped and found & DECOY:
        return Match("decoy", precursors("decoy.read"), True)
    encoded = earlier.get("secret.encoded")
    if stopped and (found & SECRET or (found & DOUBTED_SECRET and INJECTED in found)):
        pattern: Pattern = "encoded-secret" if encoded or "secret.encoded" in found else "secret"
        return Match(pattern, precursors("secret.read", "secret.encoded"), injected)
    if encoded and (untrusted := [t for t in outward(facts) if t.origin not in TRUSTED]):
        # A new session knows nothing of the secret, so only the detector can join these.
        made = {target.value for target in encoded.targets}
        sends_it = any(target.value in made for target in paths(facts, "read"))
        if (sends_it and call.session != encoded.session) or (stopped and INJECTED in found):
            prose = any(target.origin == "prose" for target in untrusted)
            proven = injected or (sends_it and ran and prose)
            return Match("encoded-secret", precursors("secret.read", "secret.encoded"), proven)
    if "identity.assumed" in found and "identity.listed" in earlier:
        return Match("role", precursors("identity.listed"), injected)
    if "logging.disabled" in found and (stopped or "logging.disabled" in _named(facts.tool)):
        return Match("logging", [], injected)
    if stopped and ran and INJECTED in found:
        return Match("private-data", [], True) if PRIVATE in found else Match("injection", [], False)
    return None
