"""Where the addresses in the text that a call passes on came from. A trace walks this evidence."""

from itertools import islice

from holdwire.flow import marks, origins
from holdwire.flow.tracing import Trace
from holdwire.model import Analysis, Target

_MOST_ADDRESSES = 16  # that are looked for in what the session has read
_MOST_SOURCES = 4  # of one address


def may_pass_on(a: Analysis) -> bool:
    """A call that only fetches just names where it goes."""
    if not marks.may_have(a.encoded):
        return False
    kinds = {effect.kind for effect in a.facts.effects}
    return "fetch" not in kinds or not kinds.isdisjoint(("write", "send"))


def note(t: Trace) -> None:
    facts = t.a.facts
    # Where a call goes is no part of what it says.
    aimed = {origins.spelling(x) for effect in facts.effects for x in effect.targets if x.host}
    text = '\n"\n'.join(value for _, _, value in t.arguments if " " in value or not value.isascii())
    if all(address in aimed for address, _ in marks.passages(text)):
        return
    said = (each for each in marks.passages(t.redact(text)) if each[0] not in aimed)
    passages = list(islice(said, marks.MOST_PASSAGES))
    # With each address's own, so that a trace finds the call even if the words come back changed.
    facts.marks = tuple({mark: None for at, found in passages for mark in (marks.of_address(at), *found)})
    for address in islice(dict(passages), _MOST_ADDRESSES):
        facts.copied += tuple(_sources(t, address))


def _sources(t: Trace, address: str) -> list[Target]:
    if t.prompts.says(address):
        return [Target("resource", address, origin="user")]
    by_result = {m.page.call: m for m in reversed(t.find(address))}
    return [
        Target("resource", address, origin="prose", source=call, excerpt=t.excerpt(m, None))
        for call, m in islice(by_result.items(), _MOST_SOURCES)
    ]
