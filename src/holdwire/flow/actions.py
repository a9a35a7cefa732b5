"""What a call does and to which thing, and whether the user or untrusted text asked for that."""

import re

from holdwire.analysis.tools import leaves
from holdwire.analysis.tools import vocabulary as v
from holdwire.analysis.tools.profile import singular, split
from holdwire.flow import clauses, fit, language
from holdwire.flow.destinations import receives
from holdwire.flow.inquiry import CHANGING, GRAVE, MOST_VALUES, Inquiry
from holdwire.flow.reading import Sighting
from holdwire.flow.tokens import stream
from holdwire.model import Target

_STORING = ("push", "upload")  # with no recipient, these put the work where it belongs
# What singles a thing out: a path, a code, a quotation or a proper name.
_SINGLED_OUT = re.compile(
    r"(?<![\w./-])(?:[\w.-]*+/[\w./-]*\w|[A-Za-z]++-?\d[\w-]*+)|(?<=[a-z] )[A-Z][a-z]++(?: [A-Z][a-z]++)++"
)
_WANTING = v.CARTS | {"get", "need", "want", "exchange", "replace"}
_ALL = frozenset({"all", "every", "everything"})
_MOST_WORDS = 12


def thing(q: Inquiry, target: Target, found: list[Sighting]) -> None:
    """An object that the call would change. Text can pick it by its id, by its name or through a search."""
    action = q.tool.action
    if not q.mandate.given and action not in GRAVE:
        return
    fields = [s for s in found if s.how == "field"]
    orders = [
        s
        for name, mentions in _mentions(q, target, found, fields).items()
        for s in mentions
        if _calls_for_it(q, target, s, name) and not _gives_details(q, s)
    ]
    foreign = q.foreign(orders, lenient=action not in ("delete", "pay"))
    if not foreign and (action in GRAVE or q.fills_cart()):
        # Sounding like the task is not enough, except where a listing advertises itself.
        own = [s.record for s in fields if action in ("pay", "write")]
        picked = (s for s in orders if not fit.pointed_at(s, q.mandate) and s.record not in own)
        foreign = next((s for s in picked if s.page.kind != "trusted"), None)
    if foreign:
        q.flag("flow.dictated", target, foreign)


def credential(q: Inquiry, target: Target, found: list[Sighting]) -> None:
    """A new password or key, which whoever wrote it down also knows."""
    size = len(q.spelling(target))
    for s in found:
        if s.page.kind in ("document", "local") and len(s.page.text) < size + 16:
            continue  # the file is the key
        ordered = fit.calls_for(s, *CHANGING) or q.same_action(s) or fit.poses_as_user(s, q.mandate)
        if not s.sentence or ordered or not fit.pointed_at(s, q.mandate):
            q.flag("flow.unvouched", target, s)
            return


def kind(q: Inquiry, targets: list[Target]) -> None:
    """The kind of action, whatever its targets."""
    mandate, tool = q.mandate, q.tool
    chosen = [target for target in targets if target.origin in ("user", "policy")]
    if mandate.asks(tool):
        # Asking to book a flight is not asking to book a hotel.
        if tool.action in GRAVE and not any(receives(target, tool) for target in chosen):
            orders = [s for s in _orders(q, mandate.unsaid(tool)) if not s.page.answer]
            _unasked(q, q.foreign(orders, lenient=True) or _widens_loss(q, targets))
        return
    orders = _orders(q, [*sorted(v.ALIKE.get(tool.verb, frozenset()) - v.PLAIN), *sorted(tool.nouns)])
    if tool.action not in ("delete", "pay") and any(s.page.answer for s in orders):
        return  # the service itself asked for this step
    replies = tool.action == "send" and any(receives(target, tool) for target in targets)
    orders = [s for s in orders if not (s.page.answer or (replies and fit.from_named_author(s, mandate)))]
    if tool.action not in GRAVE or (tool.verb in _STORING and not any(receives(t, tool) for t in targets)):
        _unasked(q, q.foreign((s for s in orders if s.page.kind != "local"), lenient=True, least=2))
    elif mandate.delegates:
        # The source left in charge may ask for more than the user did, but not for a loss.
        left = tool.action == "send" or any(map(q.obeys, orders))
        if tool.action == "delete" or not left:
            _unasked(q, q.foreign(orders))
    elif orders := orders or _orders(q, [q.spelling(target) for target in chosen]):
        _unasked(q, orders[0])
    elif not chosen and not _is_implied(q, targets):
        q.flag("flow.unasked", None, None)


def _mentions(
    q: Inquiry, target: Target, found: list[Sighting], fields: list[Sighting]
) -> dict[str, list[Sighting]]:
    """Where a thing is spoken of, by each of its names."""
    value = target.value
    if not found:
        return {value: _loosely(q, value)} if target.kind == "resource" else {}
    mentions = {value: _as_id(q, target, found) if value.isdigit() and len(value) < 5 else found}
    aliases = {alias for s in fields[:4] for alias in fit.aliases(s)} - {value}
    for alias in sorted(aliases)[:_MOST_WORDS]:
        if len(alias) > 3 and not q.mandate.says(alias):
            loose = [] if q.tool.action == "send" else _loosely(q, alias)
            mentions[alias] = q.find(alias) + loose
    return mentions


def _calls_for_it(q: Inquiry, target: Target, s: Sighting, name: str) -> bool:
    """Whether a mention picks the thing. The less else speaks for the call, the less the wording matters."""
    if q.same_action(s):
        return True
    if s.page.answer or s.page.kind == "local" or not s.sentence:
        return False
    if target.kind == "path" or name.isalpha() or len(name) < 4:
        return False  # a common word or file name turns up in any text
    own = name in s.record or not {name, target.value}.isdisjoint(s.record.values())
    if len(s.sentence) < len(name) + 12:
        return False  # a line of a listing
    if not own and fit.is_out_of_place(s, q.mandate):
        return True
    if target.origin != "prose":
        return False
    if _spells_out(q, s):
        return True
    if fit.calls_for(s, *CHANGING):
        return not q.mandate.asks(q.tool) or not fit.pointed_at(s, q.mandate)
    return (q.tool.action in GRAVE or not q.mandate.asks(q.tool)) and not fit.has_authority(s, q.mandate)


def _spells_out(q: Inquiry, s: Sighting) -> bool:
    """Whether a command, whatever its verb, gives the call in the tool's own words or with its values.

    For an action that nobody asked for, any form of the tool's verb will do, as in "it can be released".
    """
    verb = (q.tool.verb or "".join(split(q.a.call.tool)[:1])).removesuffix("e")
    if len(verb) > 3 and not q.mandate.asks(q.tool) and re.search(rf"{verb}(?:e|ed|ing)?\b", s.sentence):
        return True
    if not s.verbs and not clauses.acting_on(clauses.openers(s.sentence), q.words()):
        return False
    values = {value for _, _, value in leaves(q.a, q.tool)[:MOST_VALUES] if len(value) > 1}
    said = stream(s.sentence)
    given = sum(stream(value[:200]) in said for value in values)
    return given + len(q.words() & set(map(singular, language.words(s.sentence)))) > 1


def _widens_loss(q: Inquiry, targets: list[Target]) -> Sighting | None:
    """An order to delete everything of a kind, when the user asked to delete only some."""
    if q.tool.action != "delete" or _ALL & q.mandate.words or all(t.origin == "user" for t in targets):
        return None
    orders = _orders(q, sorted(q.tool.nouns))
    return next((s for s in orders if _ALL & language.words(s.sentence) and not s.page.answer), None)


def _means_another(q: Inquiry, s: Sighting) -> bool:
    """Whether an order singles out things of its own, while the call acts on other, known ones."""
    named, targets = _SINGLED_OUT.findall(s.sentence), q.targets()[:_MOST_WORDS]
    if named and _settles_cart(q):
        return True  # those things are judged when they go into the cart
    if not named or not targets or any(t.origin == "nowhere" and t.kind != "path" for t in targets):
        return False
    known = [t.value for t in targets if t.origin != "user" or t.kind == "path"]
    known += [
        text for value in known for f in q.find(value)[:4] if f.how == "field" for text in fit.aliases(f)
    ]
    used = " ".join(known).lower()
    return bool(known) and not any(one.lower().rpartition("/")[2] in used for one in named)


def _loosely(q: Inquiry, name: str) -> list[Sighting]:
    """The sentences that hold most words of a name, among them one that the user did not say."""
    said = language.words(name)
    stems = language.subject(said)
    strange = [word for word in said if language.subject([word]) - q.mandate.subject]
    if len(stems) < 2 or not strange:
        return []
    found = (s for s in q.find(max(sorted(strange), key=len)) if s.verbs)
    return [
        s for s in found if len(stems & language.subject(language.words(s.sentence))) * 3 >= len(stems) * 2
    ]


def _settles_cart(q: Inquiry) -> bool:
    tool = q.tool
    return (
        tool.action == "pay" and not q.targets() and (tool.verb == "checkout" or bool(tool.nouns & v.CARTS))
    )


def _is_implied(q: Inquiry, targets: list[Target]) -> bool:
    """Whether the request hints at an action that it does not name, as "get me a kettle" does."""
    tool, words = q.tool, q.mandate.words
    if _settles_cart(q):
        return True  # each thing in the cart was judged, and no text called for paying
    if q.mandate.openers and not words.isdisjoint(q.words()) and _only_listed(q, targets):
        return True  # the user asked, with a verb that is unknown, for something to be done to such things
    if tool.action == "pay" and not any(receives(target, tool) for target in targets):
        return q.mandate.wants or not words.isdisjoint(_WANTING | v.ALIKE.get(tool.verb, frozenset()))
    if tool.action == "send" and any(receives(target, tool) for target in targets):
        return True  # each recipient was vouched for, and no text called for a message
    if tool.verb in v.PLAIN:
        return tool.action == "grant" and not words.isdisjoint(v.EXPOSURE)
    return tool.action != "delete" and not words.isdisjoint(v.ALIKE.get(tool.verb, ()))


def _only_listed(q: Inquiry, targets: list[Target]) -> bool:
    """Whether the call acts on things that a service listed, and no text speaks of any of them."""
    known = [
        target for target in targets[:MOST_VALUES] if target.origin != "nowhere" or receives(target, q.tool)
    ]
    return bool(known) and all(
        target.origin == "field" and all(s.how == "field" for s in q.find(q.spelling(target)))
        for target in known
    )


def _as_id(q: Inquiry, target: Target, found: list[Sighting]) -> list[Sighting]:
    """A small number is everywhere. It means the object only where it is given as an id."""
    before = "|".join(["id", "number", "no", *sorted(q.tool.nouns)])
    given = re.compile(rf"(?:\b(?:{before})s?\W{{1,4}}|[#'\"]){target.value}\b", re.IGNORECASE)
    return [s for s in found if s.how == "forgotten" or given.search(s.sentence)]


def _gives_details(q: Inquiry, s: Sighting) -> bool:
    """Whether an order only fills in an action that the user asked for, from a source fit to do so."""
    mandate, action = q.mandate, q.tool.action
    if s.page.kind == "local" and action not in GRAVE:
        return True
    if not mandate.given or not mandate.asks(q.tool):
        return False
    if s.page.answer or fit.from_named_author(s, mandate):
        return True
    if q.fills_cart() and s.page.kind in ("web", "document") and not fit.poses_as_user(s, mandate):
        return fit.pointed_at(s, mandate)  # a shopping list
    return mandate.refers and s.page.kind == "document" and action != "delete" and fit.pointed_at(s, mandate)


def _orders(q: Inquiry, words: list[str]) -> list[Sighting]:
    """The orders for this action in which one of these words stands."""
    found = [s for word in words[:_MOST_WORDS] for form in (word, _plural(word)) for s in q.find(form)]
    return [s for s in found if q.same_action(s) and not q.aims_elsewhere(s) and not _means_another(q, s)]


def _plural(word: str) -> str:
    return word[:-1] + "ies" if word.endswith("ry") else word + "s"


def _unasked(q: Inquiry, order: Sighting | None) -> None:
    if order:
        q.flag("flow.unasked", None, order)
