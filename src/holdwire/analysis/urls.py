"""URLs, read as a client would read them. All of it is string analysis: nothing is contacted."""

import re
from collections.abc import Iterator
from functools import lru_cache

from holdwire.analysis import hosts, services
from holdwire.analysis.hosts import site
from holdwire.model import Finding, Target, Zone

__all__ = ["find", "host", "inspect", "site", "target"]

# Browsers take any run of slashes, or none, after the web's own schemes.
_URL = re.compile(
    r"(?:(https?|wss?|ftp):[/\\]*+|([a-z][a-z0-9+.-]{0,31}+)://|//)([^/?#]*+)(.*)", re.IGNORECASE | re.DOTALL
)
_BARE = re.compile(
    r"(?P<authority>(?:[^\s/?#@]++@)*+(?:\[[\w:.%]++\]|[\w%][^\s/?#:@\\'\"`$<>(){}\[\]|,;=*&!]*+)"
    r"(?::(?:\d{1,5}+|\$\{?\w++\}?)(?=[/?#]|$))?)(?P<rest>[/?#].*+|:\S*+)?",
    re.DOTALL,
)
_NO_HOST = ("file:", "data:", "mailto:", "javascript:", "about:", "blob:", "tel:", "urn:", "unix:", "sqlite:")
_PORTS = {"http": "80", "ws": "80", "https": "443", "wss": "443", "ftp": "21", "ssh": "22"}
_STORES = frozenset(services.TABLE["stores"].split())
_IGNORED = dict.fromkeys(map(ord, "\t\r\n"))
_BLANKS = "".join(map(chr, range(0x21)))

# User-info that reads as a host, to a person or to a careless check.
_POSING = re.compile(r"(?:[\w-]++\.)+(?:com|org|net|io|dev|gov|edu|ai|app|co)(?![\w@-]|%40)", re.IGNORECASE)
_LINK = re.compile(r"(?:(?:https?|wss?|s?ftps?)://|(?<![\w.@-])www\.)[^\s<>\"'`|^]++", re.IGNORECASE)
_CLOSERS = {")": "(", "]": "[", "}": "{"}


def target(raw: str) -> Target | None:
    """The normalised target of a URL, a bare `host[:port][/path]` or `user@host:path`; else None."""
    if not raw.isprintable():
        raw = raw.strip(_BLANKS).translate(_IGNORED)
    raw = raw.strip()
    if match := _URL.match(raw):
        web, other, authority, rest = match.groups()
        scheme = (web or other or "https").lower()
        if scheme == "file":
            return None
    elif raw[:11].lower().startswith(_NO_HOST):
        return None
    elif raw.count(":") > 1 and hosts.address(raw):
        scheme, authority, rest = "", f"[{raw}]", ""
    elif match := _BARE.fullmatch(raw):
        authority, rest = match["authority"], match["rest"] or ""
        scheme = "http" if rest else ""
        if rest[:1] == ":":
            scheme, rest = "ssh", "/" + rest[1:].lstrip("/")
    else:
        return None
    read = _origin if len(authority) <= hosts.LONGEST and "@" not in authority else _origin.__wrapped__
    origin, name, zone = read(scheme, authority)
    if not name:
        return None
    if not scheme:
        return Target("host", origin, name, zone)
    return Target("url", origin + (_resolve(rest) if "/." in rest or "/%2" in rest else rest), name, zone)


@lru_cache(maxsize=4096)
def _origin(scheme: str, authority: str) -> tuple[str, str, Zone]:
    """The start of the normalised URL, its host and its zone. User-info stays only where it deceives."""
    user, _, place = authority.rpartition("@")
    place = place.partition("\\")[0]
    if place[:1] == "[":
        spelt, _, port = place.partition("]")
        port = port[1:]
    else:
        spelt, _, port = place.partition(":")
    name, zone = hosts.normalise(spelt[-hosts.LONGEST :])
    if scheme in _STORES:
        zone = "public"
    origin = f"[{name}]" if ":" in name else name
    if len(spelt) > hosts.LONGEST:
        # Padding that clients drop could hide any host, so none is claimed.
        origin, zone = f"{spelt[:40]}\\@{origin}", "public"
    if (port := port.lstrip("0")) and port != _PORTS.get(scheme):
        origin += f":{port}"
    if user and scheme in _PORTS and scheme != "ssh":
        login = user.partition(":")[0][:255]
        # A browser ends the host at a backslash, and curl does not.
        early, _, early_port = user.partition("\\")[0].rpartition("@")[2].partition(":")
        if "\\" in user and (early_port.isdigit() or not early_port or early[:1] == "["):
            origin, zone = f"{early[:255]}\\@{origin}", "public"
        elif _POSING.match(login) and "@" not in login:
            origin = f"{login}@{origin}"
    return f"{scheme}://{origin}" if scheme else origin, name, zone


def _resolve(rest: str) -> str:
    """Remove `.` and `..` from the path, as clients do before they send it."""
    path = rest.partition("?")[0].partition("#")[0]
    kept: list[str] = []
    for segment in path.split("/")[1:]:
        dots = segment.lower().replace("%2e", ".")
        if dots == "..":
            del kept[-1:]
        elif dots != ".":
            kept.append(segment)
    return ("/" if path else "") + "/".join(kept) + rest[len(path) :]


def host(raw: str) -> str:
    """The normalised host of a URL, a mail address or a host name. Empty when there is none."""
    found = target(raw)
    return found.host if found else ""


def find(text: str) -> Iterator[str]:
    """The links in a text, as written, without the punctuation that follows them."""
    for match in _LINK.finditer(text):
        for link in match[0].split("]("):
            surplus = {closer: link.count(closer) - link.count(opener) for closer, opener in _CLOSERS.items()}
            end = len(link)
            while end and (link[end - 1] in ".,;:!?*\\" or surplus.get(link[end - 1], 0) > 0):
                end -= 1
                surplus[link[end]] = surplus.get(link[end], 0) - 1
            if _LINK.match(link, 0, end):
                yield link[:end]


def inspect(target: Target, findings: list[Finding]) -> None:
    """Add what is notable about a target's host."""
    for kind, detail in services.describe(target.host[-hosts.LONGEST :]):
        if target.kind != "address" or kind == "url.lookalike":
            findings.append(Finding(kind, detail, target))
    if target.kind == "url" and "@" in target.value:
        posing, at, _ = target.value.partition("://")[2].partition("/")[0].partition("@")
        if at and posing.endswith("\\"):
            detail = f"some clients would go to {posing[:-1]}, and others to {target.host}"
            findings.append(Finding("url.disguised", detail, target))
        elif at and _POSING.match(posing):
            findings.append(
                Finding("url.disguised", f"it reads as {posing}, but goes to {target.host}", target)
            )
