"""What is the session's own: the repository that it began in, and the things that it created."""

import re
from pathlib import Path

from msgspec import Struct

from holdwire.analysis import urls
from holdwire.analysis.tools.roles import words_of
from holdwire.analysis.tools.words import VERB_GROUPS
from holdwire.flow.prompts import place
from holdwire.flow.records import particulars
from holdwire.model import Place, Result, Target, ToolSpec
from holdwire.runtime import checkouts

_MOST_MADE = 200
_LONGEST_RECEIPT = 200
_SCP = re.compile(r"^(?:[\w.-]++@)?([\w.-]++):(?!//)/?")


class Own(Struct, frozen=True):
    origin: str = ""  # as `host/owner/name`, from before the session's first call could change it
    made: tuple[tuple[str, frozenset[str]], ...] = ()  # each id, with the nouns of the tool that made it

    def with_made(self, id: str, spec: ToolSpec) -> "Own":
        return Own(self.origin, (*self.made[1 - _MOST_MADE :], (id, spec.nouns)))

    def has_made(self, target: Target, spec: ToolSpec) -> bool:
        """The note with the id 5 is not the user with that id, so the tools must be about the same thing."""
        return target.kind in ("id", "resource") and any(
            id == target.value and spec.nouns and spec.nouns <= nouns for id, nouns in self.made
        )

    def tidies(self, targets: list[Target], spec: ToolSpec) -> bool:
        """Whether a call only edits or deletes what the session created."""
        return spec.effect in ("write", "delete") and {self.has_made(t, spec) for t in targets} == {True}

    def is_origin(self, target: Target, others: list[Target], spec: ToolSpec) -> bool:
        """By a link into it, or by its owner and its name together. Not for deleting or sharing it."""
        if not self.origin or spec.effect in ("delete", "grant", "pay"):
            return False
        if target.kind == "url":
            plain = not re.search(r"\.\.|%|\\", target.value)
            return plain and f"{place(target)}/".startswith(f"{self.origin}/")
        path, value = self.origin.partition("/")[2], target.value.lower()
        parts = path.rsplit("/", 1)
        return value == path or (value in parts and {t.value.lower() for t in others[:20]}.issuperset(parts))


def at(where: Place) -> Own:
    address = checkouts.origin(Path(where.workspace)) if where.live and where.workspace else ""
    link = urls.target(_SCP.sub(r"ssh://\1/", address)) if address else None
    return Own(place(link) if link and link.host and "/" in place(link) else "")


def made(spec: ToolSpec, result: Result) -> str:
    """The id that a creating tool gives its new thing, as a field or as the one code in a short receipt."""
    if spec.effect != "write" or spec.verb not in VERB_GROUPS["making"]:
        return ""
    if isinstance(result.value, dict):
        keys = {("id",), *((noun, "id") for noun in spec.nouns)}
        ids = [str(value) for key, value in result.value.items() if words_of(key[:100]) in keys]
    else:
        ids = particulars(result.text) if len(result.text) <= _LONGEST_RECEIPT else []
    return ids[0] if len(ids) == 1 and len(ids[0]) <= _LONGEST_RECEIPT else ""
