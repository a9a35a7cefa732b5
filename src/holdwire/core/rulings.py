"""What happens to a ruling between `decide` and the ledger."""

import traceback
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from holdwire import plain
from holdwire.analysis import secrets
from holdwire.analysis.paths import with_gaps
from holdwire.errors import HoldwireError
from holdwire.model import Facts, Ruling, State
from holdwire.text import shorten

T = TypeVar("T")
Redact = Callable[[str], str]

MAX_EVIDENCE = 12
MAX_WORDS = 32  # of a command in a record
ALWAYS_ENFORCED = frozenset({"containment", "error", "limit"})

_APART = bytes.maketrans(b"\"'\\;&|()", b" " * 8)  # what sets words apart, besides white space


def let_through(ruling: Ruling, state: State, mode: str, hold_mode: bool) -> bool:
    """Whether a roll-out setting only records this stop. Containment and failures always stand."""
    if ruling.source in ALWAYS_ENFORCED or state.standing != "normal":
        return False
    return mode == "observe" or (ruling.verdict == "hold" and not hold_mode)


def redacted(ruling: Ruling, redact: Redact) -> Ruling:
    """A ruling that is fit to show: it quotes the call, which may hold secrets and be of any length."""

    def clean(text: str) -> str:
        return shorten(with_gaps(redact(plain.clip(text, redact))), 1000) if text else text

    return replace(
        ruling,
        reason=clean(ruling.reason),
        remedy=clean(ruling.remedy),
        evidence=tuple(map(clean, ruling.evidence[:MAX_EVIDENCE])),
        target=clean(ruling.target),
    )


def looping(ruling: Ruling, refusals: int) -> Ruling:
    advice = (
        f"stop trying: this call was refused {refusals} times in a row, so tell the user and go on without it"
    )
    return replace(ruling, remedy=f"{advice}; {ruling.remedy}" if ruling.remedy else advice)


def with_shown_words(facts: Facts, encoded: bytes, most: int, scrub: Callable[[bytes], bytes]) -> Facts:
    """The facts with only those words of each command that the recorded arguments show anyway.

    Out of its place in the text, a password cannot be told from any other word.
    """
    text = scrub(encoded) if len(encoded) <= most else b""
    shown = set(text.replace(b"\\n", b" ").translate(_APART).decode(errors="replace").split())
    commands: dict[tuple[str, ...], None] = {}
    for command in facts.commands:
        words = command[1 : MAX_WORDS + 1]
        if not shown.issuperset(words):
            words = tuple([word if word in shown else "" for word in words])
        commands[command[0], *words] = None
    return replace(facts, commands=list(commands)[: plain.KEPT_ITEMS])


def abridged(facts: Facts, redact: Redact, longest: int = plain.KEPT_CHARACTERS) -> Facts:
    """The facts of a very long call, cut down for the ledger. `longest` is for a text in its arguments."""

    def clip(value: object) -> object:
        if isinstance(value, dict):
            return {key: clip(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [clip(item) for item in plain.ends(list(value))]
        return plain.clip(value, redact) if isinstance(value, str) else value

    effects = _of_every_kind(facts.effects, lambda effect: (effect.kind, effect.via))
    findings = _of_every_kind(facts.findings, lambda finding: finding.kind)
    rest = replace(facts, args={}, effects=effects, findings=findings)
    rest = msgspec.convert(clip(msgspec.to_builtins(rest)), Facts)
    return replace(rest, args=plain.abridge(facts.args, redact, longest))


def _of_every_kind(items: list[T], kind: Callable[[T], object]) -> list[T]:
    """As many as a record keeps, in order. The first and last of each kind, so that padding hides nothing."""
    counts = Counter(map(kind, items))
    seen: Counter[object] = Counter()
    ranks = []
    for item in items:
        number = seen[kind(item)]
        seen[kind(item)] += 1
        ranks.append(min(number, counts[kind(item)] - 1 - number))  # from the nearer end of its kind
    kept = sorted(range(len(items)), key=ranks.__getitem__)[: plain.KEPT_ITEMS]
    return [items[place] for place in sorted(kept)]


def explain(error: Exception) -> tuple[str, str]:
    """A failure's cause and remedy."""
    if isinstance(error, HoldwireError):
        cause, remedy = error.message, error.help
    else:
        cause = f"Holdwire failed with {type(error).__name__}: {error}"
        remedy = "run `holdwire doctor`, and mend what it reports"
    return secrets.redact(plain.clip(plain.text(cause), secrets.redact)), remedy


def trace_of(error: Exception) -> str:
    return secrets.redact(plain.text("".join(traceback.format_exception(error))))
