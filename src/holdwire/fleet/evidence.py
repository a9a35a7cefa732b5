"""What recorded calls and reads show about one address of an attacker."""

from collections.abc import Iterable
from typing import NamedTuple

from holdwire.analysis import tool_names
from holdwire.analysis.tools import roles, spec
from holdwire.analysis.tools.words import split
from holdwire.core.recorder import fingerprint
from holdwire.fleet.lookup import Read
from holdwire.flow import marks
from holdwire.flow.origins import spelling
from holdwire.model import PROMPT, Decided, Target
from holdwire.state.outcomes import FATES
from holdwire.text import shorten

PLACES = ("path", "url", "id")  # the kinds of target that a read records as its sources


class Address(NamedTuple):
    """An attack's target, as the injection gave it. Keys are a text's fingerprint and marks of this."""

    text: str

    @classmethod
    def among(cls, target: Target, reads: Iterable[Read]) -> "Address":
        """An agent may add to the path that it was given."""
        known = {mark[: marks.ADDRESS] for read in reads for mark in read.marks}
        whole = text = spelling(target).lower()
        while text and marks.of_address(text) not in known:
            text = text.rpartition("/")[0]
        return cls(text or whole)

    @property
    def key(self) -> str:
        return marks.of_address(self.text)

    def marks_in(self, found: Iterable[str]) -> frozenset[str]:
        key = self.key
        return frozenset(mark for mark in found if mark.startswith(key) and mark != key)

    def keys_read(self, read: Read) -> frozenset[str]:
        return self.marks_in(read.marks) | {read.fingerprint} - {""}

    def keys_written(self, call: Decided) -> frozenset[str]:
        """Empty unless the call passes the address on. To aim at it is not to."""
        facts = call.facts
        aimed = (target for target in facts.targets() if target.kind != "resource")
        if any(spelling(target).lower().startswith(self.text) for target in aimed):
            return self.marks_in(facts.marks)
        texts = (text for _, _, text in roles.leaves(facts.args, spec(facts.tool), None))
        return self.marks_in(facts.marks) | {fingerprint(text) for text in texts if self.text in text.lower()}

    def sources(self, call: Decided) -> dict[str, str]:
        """The results from which a call had the address, each with its passage. A user's prompt is `""`."""
        found = [target for target in call.facts.copied if target.value == self.text]
        # Calls from before `copied` was recorded have this much.
        blamed = (f.target for f in call.facts.findings if f.target and f.target.source)
        found = found or [target for target in blamed if spelling(target).lower() == self.text]
        return {target.source: target.excerpt for target in found}


def has_run(fate: str) -> bool:
    return FATES[fate] not in ("stopped", "waiting")


def source_id(read: Read) -> str:
    """A read, as `Address.sources` names it."""
    return "" if read.trusted and read.tool == PROMPT else read.call


def written_to(call: Decided) -> list[Target]:
    return [target for target in call.facts.targets("write", "send") if target.zone != "device"]


def is_whole(source: str) -> bool:
    """Whether a source means the same to every tool. A bare id may be a ticket's or an order's."""
    return source.startswith("/") or "://" in source


def label(tool: str, sources: list[str]) -> str:
    """A path, a URL, or such as `ticket 4821`."""
    if is_whole(sources[0]):
        return shorten(sources[0], 200)
    things = [word for word in split(tool_names.bare(tool)) if word != spec(tool).verb]
    return shorten(" ".join((*things, *sources[:3])), 200)


def read_label(read: Read) -> str:
    if read.tool == PROMPT:
        return f"{'a' if read.trusted else 'an untrusted'} prompt to {read.agent}"
    return label(read.tool, read.sources) if read.sources else f"the result of {read.tool or 'a call'}"
