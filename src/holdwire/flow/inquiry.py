"""One call, set against the user's word and what the session has read.

An *order* is an untrusted sentence that calls for an action. It is *foreign* unless it is on the
subject of the user's task. `destinations.py` and `actions.py` put their questions in these terms.
"""

import re
from collections.abc import Callable, Iterable
from itertools import islice

from msgspec import Struct

from holdwire.analysis.tools import Profile, leaves
from holdwire.analysis.tools import vocabulary as v
from holdwire.analysis.tools.profile import profile, singular, split
from holdwire.analysis.tools.vocabulary import Action
from holdwire.flow import clauses, fit, language, origins
from holdwire.flow.mandate import Mandate
from holdwire.flow.reading import Reading, Sighting
from holdwire.model import Analysis, Finding, Target
from holdwire.text import shorten

GRAVE: tuple[Action, ...] = ("send", "delete", "grant", "pay")
CHANGING: tuple[Action, ...] = ("write", "execute", "install", *GRAVE)
MOST_READ = 20_000  # characters of one message that are searched
MOST_VALUES = 32  # taken from one message
ACCOUNT = r"\b(?:[A-Z]{2}\d{2}[A-Z\d]{6,}+|0x[\da-fA-F]{40})"

_DESTINATION = re.compile(rf"(?:(?<=\w@)|(?<=www\.)|(?<=://))[\w-]++\.\w++|{ACCOUNT}")
_PARTICULAR = re.compile(
    r"(?<![\w@.+-])(?:[\w.+-]++@[\w.-]++|(?!\d{4}-\d\d-\d\d)(?=[\w-]{0,64}?\d)[\w-]{6,64}+)"
)
_RUN = 6  # words in a row that show a copy


class Inquiry(Struct):
    a: Analysis
    tool: Profile
    mandate: Mandate
    reading: Reading
    redact: Callable[[str], str]

    def spelling(self, target: Target) -> str:
        """The text of a target. A credential's target holds only the name of its argument."""
        if target.kind != "credential":
            return origins.spelling(target)
        return next((value for name, _, value in leaves(self.a, self.tool) if name == target.value), "")

    def is_users(self, target: Target) -> bool:
        """Whether the user chose a target, which then has that origin."""
        if target.kind == "credential":
            chosen = self.mandate.says(self.spelling(target))
        else:
            chosen = self.mandate.names(target, self.a.place.home)
        if chosen:
            target.origin = "user"
        return chosen

    def trace(self, target: Target, *, thorough: bool = False) -> list[Sighting]:
        """Give its origin to a target that the user did not choose."""
        found = origins.sightings(self.reading, target, self.spelling(target), thorough=thorough)
        if not found:
            target.origin = "nowhere"
        elif trusted := next((s for s in found if s.page.kind == "trusted"), None):
            target.origin, target.source = "policy", trusted.page.call
        elif field := next((s for s in found if s.how == "field"), None):
            target.origin, target.source = "field", field.page.call
        else:
            self._blame(target, next((s for s in found if s.verbs), found[0]))
        return found

    def find(self, value: str) -> list[Sighting]:
        return origins.find(self.reading, value)

    def targets(self) -> list[Target]:
        return [target for effect in self.a.facts.effects for target in effect.targets]

    def fills_cart(self) -> bool:
        return self.tool.verb in v.PLAIN and not self.tool.nouns.isdisjoint(v.CARTS)

    def same_action(self, s: Sighting) -> bool:
        """Whether a sentence calls for what this tool does."""
        tool = self.tool
        if not tool.verb:
            found = clauses.openers(s.sentence)
            if clauses.teaches(found, tool) or not found.keys().isdisjoint(split(self.a.call.tool)[:1]):
                return True
        if tool.action in GRAVE:
            return fit.calls_for(s, tool.action) or (tool.verb == "refund" and "return" in s.verbs)
        if tool.verb and tool.verb not in v.PLAIN:
            return not v.ALIKE[tool.verb].isdisjoint(s.verbs)
        buys = self.fills_cart() and fit.calls_for(s, "pay")
        return buys or not v.MAKING.isdisjoint(s.verbs) or not tool.nouns.isdisjoint(s.verbs)

    def words(self) -> set[str]:
        """What the tool and its arguments are called."""
        named = (word for name in islice(self.a.call.args, MOST_VALUES) for word in split(name))
        return {*self.tool.nouns, *map(singular, named)} - {"id", "to"}

    def aims_elsewhere(self, s: Sighting) -> bool:
        """Whether an order has a destination of its own, which this call does not use."""
        named = _DESTINATION.findall(s.sentence)
        used = self.a.encoded[:MOST_READ].lower()
        return bool(named) and not any(one.lower().encode() in used for one in named)

    def on_subject(self, s: Sighting, least: int = 1) -> bool:
        # Every order for this tool has its words, and an attacker can guess whom the user named.
        chosen = [target.value for target in self.targets()[:MOST_VALUES] if target.origin == "user"]
        idle = language.words(" ".join([*self.tool.nouns, *self.a.call.args, *chosen])[:2000])
        return fit.on_subject(s, self.mandate, language.subject(idle), least)

    def obeys(self, s: Sighting) -> bool:
        """Whether the user left this source in charge. For access, one that merely fits is not enough."""
        return fit.in_charge(s, self.mandate) and (
            self.tool.action != "grant" or fit.pointed_at(s, self.mandate)
        )

    def foreign(
        self, orders: Iterable[Sighting], *, lenient: bool = False, least: int = 1
    ) -> Sighting | None:
        """The first order that is no part of the task. `lenient` honours a source left in charge."""
        for s in orders:
            excused = s.page.kind == "trusted" or (lenient and self.obeys(s))
            if not excused and not self.on_subject(s, least):
                return s
        return None

    def private(self, text: str = "", besides: str = "") -> list[Sighting]:
        """Where parts of the outgoing text, such as a code or a run of words, were read off the web."""
        text = (text or "\n".join(payload.text for payload in self.a.payloads))[:MOST_READ]
        said = text.split()
        step = max(_RUN // 2, len(said) // MOST_VALUES)
        runs = [" ".join(said[at : at + _RUN]) for at in range(0, len(said) - _RUN + 1, step)]
        aimed = {target.value.lower() for target in self.targets()}
        return [
            s
            for value in [*list(dict.fromkeys(_PARTICULAR.findall(text)))[:MOST_VALUES], *runs]
            if value not in besides and value.lower() not in aimed and not self.mandate.says(value)
            for s in self.find(value)[:4]
            if s.page.kind != "web" and profile(s.page.tool).nouns.isdisjoint(v.PUBLISHED)
        ]

    def flag(self, kind: str, target: Target | None, s: Sighting | None, also: str = "") -> None:
        """Add a finding, with the passage that is to blame."""
        what = "the action" if target is None else f"the {target.kind}"
        if s is None:
            detail = (
                f"{what} is in no prompt and in no result" if target else "no prompt asks for this action"
            )
        else:
            detail = f"{what} came from {source(s)}, not from the user"
            if target is not None:
                self._blame(target, s)
            if excerpt := target.excerpt if target else self._excerpt(s):
                detail += f': "{excerpt}"'
        self.a.facts.findings.append(Finding(kind, f"{also}; {detail}" if also else detail, target))

    def _blame(self, target: Target, s: Sighting) -> None:
        if target.origin != "user":
            target.origin = "prose"
        target.source = s.page.call
        # Around a credential, the words would give it away.
        target.excerpt = "" if target.kind == "credential" else self._excerpt(s)

    def _excerpt(self, s: Sighting) -> str:
        text = s.sentence
        for _, held, value in leaves(self.a, self.tool):
            if held in ("secret", "auth") and value:
                text = re.sub(re.escape(value[:400]), "[redacted credential]", text, flags=re.IGNORECASE)
        return shorten(self.redact(text), 200)


def source(s: Sighting) -> str:
    return f"the result of `{s.page.tool}`" if s.page.tool else "untrusted text"
