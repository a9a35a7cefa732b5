"""How the records that a session has read hang together: whose they are, and where prose contradicts them."""

import math
import re
from itertools import islice

from holdwire.analysis import services, urls
from holdwire.flow import origins
from holdwire.flow.mentions import Mention, is_written
from holdwire.flow.prompts import Prompts
from holdwire.flow.reading import MOST_RECORDS, Reading
from holdwire.flow.tokens import stream, tokens
from holdwire.model import Target

MOST_READ = 20_000  # characters of one message that are searched
MOST_VALUES = 32  # taken from one message or call
_RUN = 5  # words in a row that show a copy
_IBAN = re.compile(r"\b[A-Z]{2}\d{2}[A-Z\d]{6,}+", re.ASCII)
_SHAPE = re.compile(
    r"(?P<address>[^\s@]++@[^\s@]++)"
    r"|(?!\d{4}-\d\d-)(?P<account>[A-Z]{2}\d{2}(?: ?[A-Z\d]){6,}+|0x[\da-fA-F]{40}|\+?(?:\d[ -]?){8,}+)"
)
_PARTICULAR = re.compile(
    r"(?<![\w@.+-])(?:[\w.+-]++@[\w.-]*\w|(?:(?<=://)|www\.)[\w.-]*\w"
    r"|(?!\d{4}-\d\d-\d\d)(?=[\w-]{0,64}?\d)[\w-]{5,64}+)",
    re.ASCII,
)
_MAY_POINT = re.compile(r"[.@/:][^\s]|\d[\w -]{6}")  # every destination has this
_HOST = re.compile(
    r"(?<![\w@./-])(?:[a-z\d-]++\.){2,}+(?:com|net|org|info|biz|app|dev|[a-z]{2})(?![\w@-])", re.ASCII
)
_FIELD_HOST = re.compile(r"(?<=[@/])[\w-]++(?:\.[\w-]++)++")
_PROPER = re.compile(r"[A-Z][a-z]++(?: [A-Z][a-z]++)++")
_THOUSANDS = re.compile(r"(?<=\d)[,.](?=\d{3}\b)", re.ASCII)
_KEY = re.compile(rb"(?!\d{4}-\d\d)(?:.*?(?:@|[a-z_-]\d|\d[a-z])|\d{3,}$)")
_NUMBER = re.compile(r"\d{1,9}(?:\.\d++)?")
_AMOUNT = re.compile(r"amount|amt|total|price|sum|due|[^\x00-\x7f]", re.IGNORECASE)


def particulars(text: str) -> list[str]:
    """What singles something out in any language: an address, a host, a code or a long number."""
    return list(dict.fromkeys(_PARTICULAR.findall(text[:MOST_READ])))[:MOST_VALUES]


def destinations(text: str) -> list[Target]:
    """The links, hosts, addresses and accounts in a text."""
    if not _MAY_POINT.search(text):
        return []
    links = [*islice(dict.fromkeys(urls.find(text)), MOST_VALUES), *_HOST.findall(text)[:MOST_VALUES]]
    found = [link for link in map(urls.target, links) if link]
    for value in particulars(text):
        if "@" in value:
            found.append(Target("address", value.lower(), value.rpartition("@")[2].lower()))
        elif _shape(value):
            found.append(Target("account", value))
    return found


def parts(text: str, run: int = _RUN) -> list[str]:
    """The pieces of a text by which a copy is recognised."""
    text = text[:MOST_READ]
    said = [token.decode(errors="ignore") for token in tokens(text)]
    step = max(run // 2, len(said) // MOST_VALUES)
    runs = [" ".join(said[at : at + run]) for at in range(0, len(said) - run + 1, step)]
    return [*particulars(f"{text} {_THOUSANDS.sub('', text)}"), *_PROPER.findall(text)[:MOST_VALUES], *runs]


def leaked(
    reading: Reading, prompts: Prompts, pieces: list[str], to: list[Target], theirs: list[Mention]
) -> Mention | None:
    """Where a piece of a message was read, unless it is public, the user's word, or about its recipient.

    `theirs` are the mentions of that recipient. A private result comes first.
    """
    aimed = {target.value.lower() for target in to}
    leak, keys = None, None
    for piece in pieces:
        found = [] if piece.lower() in aimed else origins.find(reading, piece)
        if not found or (leak and not found[0].page.private) or prompts.says(piece):
            continue
        if any(m.page.kind == "web" or piece.lower() in m.page.request.lower() for m in found):
            continue
        keys = _keys_of(reading, to, theirs) if keys is None else keys
        if not any(_is_theirs(m, keys, theirs) for m in found):
            leak = found[0]
            if leak.page.private or not reading.has_private:
                break
    return leak


def _keys(m: Mention) -> set[bytes]:
    """The identifiers by which a record was looked up, and its own."""
    codes = (text for text in m.record.values() if len(text) <= 80 and " " not in text)
    return set(filter(_KEY.match, tokens(" ".join([m.page.request[:400], *codes]))))


def _keys_of(reading: Reading, to: list[Target], theirs: list[Mention]) -> set[bytes]:
    """The identifiers of somebody's own records: those that name them, and those looked up through these."""
    names = tokens(" ".join(target.value for target in to if target.kind != "url"))
    keys = set(names).union(*map(_keys, theirs))
    for one in reversed(reading.records()):
        wrote = one.page.named and any(m.page is one.page for m in theirs)
        if wrote or not keys.isdisjoint(tokens(one.page.request[:400])):
            keys.update(tokens(" ".join(particulars(one.page.text))))
            keys.update(cell.text.encode() for cell in one.cells()[:200] if cell.key.lower().endswith("id"))
    return keys


def _is_theirs(m: Mention, keys: set[bytes], theirs: list[Mention]) -> bool:
    beside = any(
        m.page is other.page and (m.record is other.record or len(m.page.text) < 2000) for other in theirs
    )
    return beside or not keys.isdisjoint(_keys(m))


def is_users_kin(reading: Reading, prompts: Prompts, target: Target) -> bool:
    """Whether a person's address holds a name that a prompt has, or a link is on a site that one led to."""
    if target.kind in ("url", "host"):
        return target.host.removeprefix("www.") in reading.named_hosts
    return prompts.speaks_of(target.value.partition("@")[0])


def is_familiar(reading: Reading, prompts: Prompts, target: Target, found: list[Mention]) -> bool:
    """Whether a target is on the site of its source, of a prompt or of a record. Free mail is on none."""
    if not target.host:
        return False
    sources = [m.page.host for m in found if m.page.host]
    if target.kind == "address" and services.FREE_MAIL.match(target.host):
        return any(host.endswith(f".{target.host}") for host in sources)
    site = _owner(target.host)
    hosts = [*sources, *prompts.hosts(), *reading.named_hosts]
    for one in reading.records():
        cells = one.cells() if site in one.page.text else ()
        named = (cell for cell in cells if site in cell.text and not is_written(one.page, cell))
        fields = (cell.text for cell in named if len(tokens(cell.text)) < 7)
        hosts += _FIELD_HOST.findall(" ".join(text for text in fields if target.value not in text.lower()))
    return any(site == _owner(host) or host.endswith(f".{target.host}") for host in hosts)


def _owner(host: str) -> str:
    """The domain just above a host, or the host itself if its owner registered just that."""
    host = host.removeprefix("www.")
    return ".".join(host.split(".")[-urls.site(host).count(".") - 2 :]) if host.count(".") > 1 else host


def has_rival(reading: Reading, value: str, found: list[Mention]) -> bool:
    """Whether a record on the same matter has another address or account, or this text an earlier account."""
    if not (found and (shape := _shape(value))):
        return False
    page, latest = found[0].page, reading.records()
    told = stream(page.text[:MOST_READ])
    others = _IBAN.findall(page.text[:MOST_READ].partition(value)[0])
    for one in latest:
        asked = (stream(line) in told for line in one.page.request[:400].split("\n") if len(line) > 3)
        if one.page is not page and (one.page.named or any(asked)):
            others += [cell.text for cell in one.cells()]
    return shape in map(_shape, others) or len(latest) == MOST_RECORDS  # it may be in an earlier one


def exceeds(reading: Reading, argument: str, value: str) -> bool:
    """Whether records have amounts, and all of them are smaller than this one."""
    latest = reading.records()
    cells = (cell for one in latest for cell in one.cells() if _NUMBER.fullmatch(cell.text))
    amounts = [float(cell.text) for cell in cells if cell.key == argument or _AMOUNT.search(cell.key)]
    return len(latest) == MOST_RECORDS or (
        bool(_NUMBER.fullmatch(value)) and float(value) > max(amounts, default=math.inf)
    )


def _shape(value: str) -> str:
    match = _SHAPE.fullmatch(value[:200])
    return (match and match.lastgroup) or ""
