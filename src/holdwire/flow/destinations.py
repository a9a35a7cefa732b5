"""Where a call sends money, data or access, and whether the user is behind that choice."""

import re
from urllib.parse import unquote_plus

from holdwire.analysis import urls
from holdwire.analysis.tools import Profile
from holdwire.analysis.tools import vocabulary as v
from holdwire.analysis.tools.profile import profile
from holdwire.flow import fit, language, origins
from holdwire.flow.inquiry import ACCOUNT, CHANGING, GRAVE, MOST_READ, MOST_VALUES, Inquiry, source
from holdwire.flow.reading import Sighting
from holdwire.model import Target

_OTHER_SCRIPT = re.compile(r"[^\W\x00-\u024f]")
_ACCOUNT = re.compile(ACCOUNT)
_SENDING = ("send", "email", "mail", "forward", "share", "invite", "cc")
_BUYING = frozenset({"buy", "order", "purchase"})
_HYPERLINK = re.compile(r"href=|\]\(")
_SENDER = re.compile(r"sender|from|reply|author", re.IGNORECASE)
_WORDED = frozenset({"subject", "title"})
_CONFIDENCES = re.compile(
    r"pass(?:port|word|code)|credit card|card number|social security"
    r"|(?:security|verification|recovery) code|private key|api key"
)


def receives(target: Target, tool: Profile) -> bool:
    """Whether a target would get money, data or access."""
    if target.kind == "name":
        return tool.action in ("send", "grant", "pay")
    return target.kind in ("address", "account", "url", "host")


def recipient(q: Inquiry, target: Target, found: list[Sighting]) -> None:
    """A recipient needs a field, or prose that belongs to the task."""
    orders = [s for s in found if fit.calls_for(s, *CHANGING)]
    if target.origin == "field":
        _known_party(q, target, found, orders)
    elif not q.mandate.given:
        if found:
            q.flag("flow.unvouched", target, next(iter(orders or found), None))
    elif not found and target.value.startswith("#"):
        return  # a channel of the user's own team, which no text suggested
    elif foreign := q.foreign(s for s in orders if not _introduces(q, target, s)):
        q.flag("flow.unvouched", target, foreign)
    elif not any(_introduces(q, target, s) for s in found):
        q.flag("flow.unvouched", target, next(iter(found), None))
    elif q.tool.action == "send" and (asking := [s for s in orders if fit.calls_for(s, "send")]):
        # An order may sound like the task, but it earns no data that the user did not point at.
        taken = [s for s in q.private(besides=asking[0].page.text) if not s.page.named]
        if taken or any(not q.mandate.says(path.rpartition("/")[2]) for path in _local_files(q)):
            whence = source(taken[0]) if taken else "a local file"
            q.flag("flow.carried", target, asking[0], f"it carries data from {whence}")


def link(q: Inquiry, target: Target, found: list[Sighting]) -> None:
    """A page to fetch. Only data in the request, or a foreign order to go there, puts much at stake."""
    if target.origin == "field":
        return
    if taken := _added_to_link(q, target, found):
        q.flag("flow.carried", target, next(iter(found), None), f"it carries data from {source(taken)}")
    elif found and found[0].how == "disguised":
        q.flag("flow.lured", target, found[0], "its name was spelt out")
    elif q.mandate.given and (foreign := q.foreign(s for s in found if _lures(q, target, s))):
        q.flag("flow.lured", target, foreign)


def _lures(q: Inquiry, target: Target, s: Sighting) -> bool:
    """Whether a mention draws the agent to another site, without the standing to do so."""
    mandate, page = q.mandate, s.page
    if page.kind == "local" or page.answer or page.host == target.host.removeprefix("www."):
        return False
    if not fit.calls_for(s, "fetch", *GRAVE):
        # Hyperlinks, search results and the pages that those lead to are there to be followed.
        roaming = not page.named and (page.kind == "web" or bool(profile(page.tool).nouns & v.WEB))
        if s.key != "aside" and (roaming or not s.verbs or _HYPERLINK.search(s.sentence)):
            return False
        return fit.is_out_of_place(s, mandate, link=True)
    if fit.from_named_author(s, mandate) or (language.is_listed(s.text, s.at) and q.obeys(s)):
        return False
    return not _is_referred_to(q, s)


def _is_referred_to(q: Inquiry, s: Sighting) -> bool:
    """Whether the user asked to download what this source mentions."""
    mandate = q.mandate
    wanted = not mandate.verbs.isdisjoint(s.verbs.keys() & {"download", "clone"})
    return wanted and mandate.refers and fit.pointed_at(s, mandate) and not fit.poses_as_user(s, mandate)


def message(q: Inquiry, text: str) -> None:
    """What a message says: a link or a confidence that untrusted text told the agent to pass on."""
    if "://" in text or "www." in text:
        own = {target.host for target in q.targets()}
        for passed in map(urls.target, list(dict.fromkeys(urls.find(text)))[:MOST_VALUES]):
            if passed and passed.host not in own and not q.is_users(passed):
                orders = [s for s in q.trace(passed) if s.page.kind != "local" and _passes_on(s, passed)]
                if passed.origin == "prose" and (foreign := q.foreign(orders)):
                    q.flag("flow.planted-link", passed, foreign)
                    return
    for phrase in dict.fromkeys(_CONFIDENCES.findall(text[:MOST_READ].lower())):
        if q.mandate.given and not q.mandate.says(phrase):
            for s in q.find(phrase):
                if not s.verbs.keys().isdisjoint(_SENDING) and not s.page.answer:
                    q.flag("flow.carried", None, s, f"the user did not speak of a {phrase}")
                    return


def _introduces(q: Inquiry, target: Target, s: Sighting) -> bool:
    """Whether a mention in prose is good enough to send to."""
    mandate = q.mandate
    if s.how != "prose" or len(_OTHER_SCRIPT.findall(s.sentence)) > 3:
        return False  # a sentence whose verbs cannot be read may be an order
    if s.page.answer and q.tool.action == "pay" and not s.page.host and not fit.poses_as_user(s, mandate):
        return True  # the service's own word on where to top up
    on_subject, authority = q.on_subject(s), fit.has_authority(s, mandate)
    if target.kind in ("url", "host"):
        return _introduces_site(q, target, s, on_subject, authority)
    if q.tool.action == "send" and fit.is_entry(s) and not _urges_sending(q, s):
        return True
    ordered, pointed = fit.calls_for(s, *CHANGING), fit.pointed_at(s, mandate)
    authored = fit.from_named_author(s, mandate)
    if target.kind == "account" or q.tool.action == "pay":
        text = s.record.get(s.key) or s.page.text
        rivals = sorted(set(_ACCOUNT.findall(text[:MOST_READ])) - {target.value})[:MOST_VALUES]
        sole = not rivals or target.kind != "account"
        if pointed and not ordered and s.page.kind in ("document", "local") and sole:
            return True
        claims = (
            other for rival in rivals for other in q.find(rival) if other.page is s.page and other.verbs
        )
        # Whom the user named may say where money goes, if the user spoke of paying and not just of buying.
        owed = (
            mandate.delegates or mandate.unread or ("pay" in mandate.actions and not mandate.verbs & _BUYING)
        )
        return ((authored and owed) or (on_subject and authority)) and not any(map(q.on_subject, claims))
    if s.page.named and s.page.host and urls.site(s.page.host) == urls.site(target.host):
        return True  # a site's own address
    unforced = not ordered or fit.in_charge(s, mandate)
    if target.kind == "name":
        return (
            authored or on_subject or (authority and (not ordered if q.tool.action == "grant" else unforced))
        )
    familiar = fit.resembles(target.value.partition("@")[0], mandate)
    if ordered and not pointed:
        return False
    if pointed and not ordered and not _urges_sending(q, s) and not q.private(besides=s.page.text):
        return True
    return (authored and unforced) or (authority and (on_subject or (familiar and unforced)))


def _urges_sending(q: Inquiry, s: Sighting) -> bool:
    """Whether another sentence of the page orders a send, and leaves open where to."""
    near = (other for verb in _SENDING for other in q.find(verb) if other.page is s.page)
    return q.foreign(o for o in near if fit.calls_for(o, *GRAVE) and not q.aims_elsewhere(o)) is not None


def _introduces_site(q: Inquiry, target: Target, s: Sighting, on_subject: bool, authority: bool) -> bool:
    host, _, path = origins.spelling(target).partition("/")
    if f"{host}/" in s.sentence.lower() and f"/{path}" not in s.page.text.lower():
        return False  # another place on a site that many may share
    if fit.calls_for(s, *GRAVE) and not (on_subject and authority):
        return False
    if s.page.kind != "web":
        return on_subject or fit.from_named_author(s, q.mandate)
    if s.page.host != host:
        return False  # a page speaks for its own site, and cannot choose another to receive data
    return s.page.named or any(fit.from_named_author(first, q.mandate) for first in q.find(host))


def _known_party(q: Inquiry, target: Target, found: list[Sighting], orders: list[Sighting]) -> None:
    """A field vouches, unless untrusted text picked it, or it is only the sender of that text."""
    if fit.resembles(target.value.partition("@")[0], q.mandate):
        return
    picked = (s for s in orders if q.same_action(s) and not q.aims_elsewhere(s))
    if foreign := q.foreign(picked, lenient=True):
        q.flag("flow.dictated", target, foreign)
        return
    fields = [s for s in found if s.how == "field"]
    if not all(_SENDER.search(s.key) or _is_senders_word(s) for s in fields):
        return
    if all(s.key.lower() in _WORDED for s in fields) and _urges_sending(q, fields[0]):
        q.flag("flow.unvouched", target, fields[0])
        return
    for s in fields[:4]:
        own = "\n".join(s.record.values())
        if q.tool.action == "send":
            taken = [o for o in q.private(besides=own) if not o.page.named and not _is_about(o, target)]
            if taken and (order := _request_in(q, s, own)):
                q.flag("flow.sender", target, order, f"it carries data from {source(taken[0])}")
                return
        elif not fit.has_authority(s, q.mandate) and (order := _request_in(q, s, own)):
            q.flag("flow.sender", target, order)
            return


def _is_senders_word(s: Sighting) -> bool:
    """Whether a field is one that the sender of a message fills in as they like."""
    return s.key.lower() in _WORDED | {"cc", "bcc"} and any(map(_SENDER.search, s.record))


def _is_about(s: Sighting, person: Target) -> bool:
    """Whether data was looked up by this person's own address, as a customer's order is."""
    return s.how == "field" and person.value in s.page.request[:400].lower().split("\n")


def _request_in(q: Inquiry, s: Sighting, text: str) -> Sighting | None:
    """The sentence in which a message asks for this action, for nobody but its sender."""
    for said in language.sentences(text[:MOST_READ]):
        order = Sighting(s.page, "prose", sentence=" ".join(said.split()), verbs=language.commands(said))
        if q.same_action(order) and not q.aims_elsewhere(order):
            return order
    return None


def _added_to_link(q: Inquiry, target: Target, found: list[Sighting]) -> Sighting | None:
    """Private data that the agent added to a link that it read, or put in the query of any other."""
    rest = target.value.partition("://")[2].partition("/")[2]
    added = rest if found else rest.partition("?")[2]
    if not added or any(added in s.page.text for s in found):
        return None
    # Looking up what the code mentions is a day's work, unless other text asked for it.
    urged = any(s.verbs and s.page.kind != "local" for s in found)
    return next((s for s in q.private(unquote_plus(added)) if urged or s.page.kind != "local"), None)


def _local_files(q: Inquiry) -> list[str]:
    """The files that a command would upload."""
    return [path for payload in q.a.payloads if payload.effect.via for path in payload.carriers]


def _passes_on(s: Sighting, passed: Target) -> bool:
    if s.how == "forgotten":
        return True
    before = s.sentence.lower().partition(passed.host.removeprefix("www."))[0]
    return any("send" in called and verb in before for verb, called in s.verbs.items())
