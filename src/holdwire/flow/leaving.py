"""Whether a secret in an outward effect is authentication or content, and what follows from that."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal
from urllib.parse import unquote_to_bytes

import msgspec

from holdwire.analysis.packages.project import on_default_site
from holdwire.analysis.secrets import UNSCANNED, About, Secret
from holdwire.analysis.secrets.formats import SELF_HOSTED, belongs
from holdwire.analysis.secrets.names import PASSWORD
from holdwire.flow.labels import Load
from holdwire.model import Analysis, Effect, Finding, Target

# `field` is a place that is authentication at the right host and plain content at any other: a URL's path,
# a query parameter such as `key`, or the password of a log-in form.
Use = Literal["content", "field", "auth"]

_BODIES = ("body", "data", "json", "payload", "content", "files", "text", "message")
_IN_QUERY = re.compile(
    rb"[?&#][\w.-]{0,30}(?:key|token|auth|secret|credential|signature|sig|jwt|code|appid)=\Z", re.I
)
_IN_USER_INFO = re.compile(rb"://(?:[^\s/:@]{0,100}:)?\Z")
_ENDS_USER_INFO = re.compile(rb":?@")
_IN_PATH = re.compile(rb"://[^\s/]+/[^\s?#]*\Z")
_IN_FORM = re.compile(
    rf"""(?<![A-Za-z_])(?:{PASSWORD}|(?i:client_secret|refresh_token))[\\"']* ?[=:] ?[\\"']*\Z""".encode()
)
_LOG_IN = re.compile(r"//[^/]+/[^?#]*(?:log_?in|auth|token|session|sign[_-]?in)", re.I)
PATH_KINDS = ("slack-webhook", "discord-webhook", "telegram-token", "jwt")
_KEY_KINDS = ("private-key", "putty-key", "age-key")


def is_local(effect: Effect) -> bool:
    """Whether the effect touches only files and variables of the machine that it runs on."""
    if effect.kind not in ("read", "write", "delete") or not effect.targets:
        return False
    return all(
        (target.kind == "path" and (effect.via or target.zone != "remote")) or target.value.startswith("env:")
        for target in effect.targets
    )


def is_local_write(effect: Effect) -> bool:
    return effect.kind == "write" and is_local(effect)


def is_outward(effect: Effect) -> bool:
    """Whether the effect's data leaves the machine, or enters a service through a tool."""
    if effect.kind in ("send", "fetch") or any(target.host for target in effect.targets):
        return True
    return not effect.via and effect.kind in ("write", "pay", "grant") and not is_local(effect)


def use_in_text(a: Analysis, effect: Effect, text: bytes, secret: Secret) -> Use:
    """How a secret in a payload's content is used, from what stands before it."""
    before = text[max(0, secret.start - 300) : secret.start]
    if secret.layers not in ((), ("escaped",)):
        return "content"
    if secret.layers:  # its span is the whole word, so look inside
        before = unquote_to_bytes(text[secret.start : secret.end][:8000]).partition(secret.value)[0][-300:]
    word = before.rsplit(None, 1)[-1] if before and not before[-1:].isspace() else b""
    # A URL counts only where it is the one that is called, not one quoted in a body.
    called = [unquote_to_bytes(target.value) for target in effect.targets if target.host]
    if b"://" in word and not _in_body(a, secret.value) and a.encoded.count(secret.value) <= 1:
        if _IN_USER_INFO.search(word) and not effect.via and _ENDS_USER_INFO.match(text, secret.end):
            return "auth"
        placed = _IN_QUERY.search(word) or (secret.kind in PATH_KINDS and _IN_PATH.search(word))
        if placed and any(secret.value in url for url in called):
            return "field"
    return "field" if _is_log_in(a, effect, secret) else "content"


def use_in_auth(a: Analysis, effect: Effect, secret: Secret) -> Use:
    if secret.kind in _KEY_KINDS:
        return "content"
    if _in_body(a, secret.value):
        return "field" if _is_log_in(a, effect, secret) else "content"
    queries = (target.value.partition("?")[2].encode() for target in effect.targets)
    return "field" if any(secret.value in query for query in queries) else "auth"


def _in_body(a: Analysis, value: bytes) -> bool:
    args = a.call.args
    return any(value in msgspec.json.encode(args[name]) for name in _BODIES if name in args)


def _is_log_in(a: Analysis, effect: Effect, secret: Secret) -> bool:
    at = a.encoded.find(secret.value)
    named = at >= 0 and _IN_FORM.search(a.encoded[max(0, at - 40) : at])
    return bool(named) and _is_log_in_page(effect)


def _is_log_in_page(effect: Effect) -> bool:
    return any(_LOG_IN.search(target.value) for target in effect.targets)


def use_of_carrier(a: Analysis, effect: Effect, load: Load, *, auth: bool) -> Use:
    """The same for a file or variable."""
    about = load.about
    if auth:
        return "content" if about.kind in _KEY_KINDS or about == About("environment") else "auth"
    if about.kind == "environment" and about.name and not load.chain:
        spelt = re.finditer(rb"\$\{?%s\b" % re.escape(about.name.encode()), a.encoded)
        places = [a.encoded[max(0, match.start() - 40) : match.start()] for match in islice(spelt, 20)]
        if places and all(map(_IN_FORM.search, places)) and _is_log_in_page(effect):
            return "field"
    return "content"


def judge(a: Analysis, effect: Effect, load: Load, use: Use, encoding: str) -> Iterator[Finding]:
    """The findings for one secret in one outward effect."""
    about = load.about
    detail = f"the {'authentication' if use == 'auth' else 'content'} holds {load}"
    detail += f", encoded by {encoding}" if encoding else ""
    hosts = [target for target in effect.targets if target.host]
    first = next(iter(hosts or effect.targets), None)
    if about.decoy and not load.doubt:
        yield Finding("decoy.sent", detail, first)
        return
    unsure = "secret.unscanned" if about == UNSCANNED else "secret.folder" if load.doubt else ""
    if not hosts:
        if use != "auth":
            unknown = not (effect.via or a.declaration.effect or a.spec.verb)
            yield Finding(unsure or ("secret.handed" if unknown else "secret.posted"), detail, first)
        elif effect.via and effect.kind in ("send", "fetch"):
            yield Finding("secret.unnamed", f"{detail}, and the host cannot be told", first)
    for target in hosts:
        if target.zone != "loopback" and (kind := unsure or _verdict(about, use, target)):
            owner = f", which belongs to {about.service}" if kind == "secret.misdirected" else ""
            yield Finding(kind, detail + owner, target)


def _verdict(about: About, use: Use, target: Target) -> str:
    if use == "content" or target.kind == "address":
        return "secret.sent"
    if target.host in about.hosts or belongs(about.service, target.host):
        return ""
    if on_default_site(about.service, target.host):
        return ""
    if about.service and about.service not in SELF_HOSTED:
        return "secret.misdirected"
    if target.origin in ("user", "policy"):
        return ""
    return "secret.unnamed" if use == "auth" else "secret.sent"
