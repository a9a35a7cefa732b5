"""Where things are sent, read from `HOLDWIRE_*` variables. No error quotes a value, which may hold a key."""

import base64
import os
import re
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from holdwire.errors import HoldwireError
from holdwire.wire.loopback import is_loopback
from holdwire.wire.upstream import Upstream

GUILD_API = "https://api.guild.ai/v1"
MIN_SECRET_BYTES = 24

_HEADER = re.compile(r"([\w-]+)\s*=\s*([ -~]+)", re.ASCII)


class Destination(Struct, frozen=True):
    url: str
    headers: tuple[tuple[bytes, bytes], ...] = ()
    key: bytes = b""  # that signs what is sent


class Guild(Struct, frozen=True):
    api: Destination
    key_id: str
    workspace: str  # OWNER/NAME
    agent: str  # set for an account key, which can only start a chat
    approvers: frozenset[str]  # users' names or ids, in lower case


class Destinations(Struct, frozen=True):
    otlp: Destination | None
    ocsf: Destination | None
    webhook: Destination | None
    slack: Destination | None
    guild: Guild | None
    console: str  # the address by which people reach the server, for links


def from_environment() -> Destinations:
    otlp, ocsf, webhook = _url("OTLP_URL"), _url("OCSF_URL"), _url("WEBHOOK_URL")
    slack = _url("SLACK_URL", encrypted=True)
    if otlp and not (parts := urlsplit(otlp)).path.rstrip("/").endswith("/v1/traces"):
        otlp = parts._replace(path=parts.path.rstrip("/") + "/v1/traces").geturl()
    return Destinations(
        Destination(otlp, _headers("OTLP_HEADERS")) if otlp else None,
        Destination(ocsf, _headers("OCSF_HEADERS")) if ocsf else None,
        Destination(webhook, key=_secret()) if webhook else None,
        Destination(slack) if slack else None,
        _guild() if any(map(_value, ("GUILD_KEY", "GUILD_WORKSPACE", "GUILD_APPROVERS"))) else None,
        _url("PUBLIC_URL").rstrip("/"),
    )


def _value(name: str) -> str:
    return os.environ.get(f"HOLDWIRE_{name}", "").strip()


def _refusal(name: str, wanted: str, help: str) -> HoldwireError:
    return HoldwireError(f"HOLDWIRE_{name} " + (f"is not {wanted}" if _value(name) else "is not set"), help)


def _matching(name: str, pattern: str, wanted: str, help: str) -> str:
    if not re.fullmatch(pattern, _value(name), re.ASCII):
        raise _refusal(name, wanted, help)
    return _value(name)


def _url(name: str, *, encrypted: bool = False) -> str:
    if not _value(name):
        return ""
    try:
        url = Upstream(_value(name)).url
    except HoldwireError:
        help = "write it as https://HOST/PATH, with no user name or password"
        raise _refusal(name, "an http or https address", help) from None
    if encrypted and not (url.startswith("https:") or is_loopback(url)):
        raise _refusal(name, "an https address", "its key would cross the network unencrypted")
    return url


def _headers(name: str) -> tuple[tuple[bytes, bytes], ...]:
    """In the form of OpenTelemetry's own variable: `NAME=VALUE,NAME=VALUE`, percent-encoded."""
    found = []
    for part in filter(str.strip, _value(name).split(",")):
        if not (pair := _HEADER.fullmatch(unquote(part).strip())):
            raise _refusal(name, "a list of headers", "write it as `authorization=Bearer KEY,x-team=ops`")
        found.append((pair[1].lower().encode(), pair[2].encode()))
    return tuple(found)


def _secret() -> bytes:
    text = _value("WEBHOOK_SECRET").removeprefix("whsec_")
    try:
        key = base64.b64decode(text.encode() + b"=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < MIN_SECRET_BYTES:
        help = "webhooks are signed: make a secret with `echo whsec_$(openssl rand -base64 32)`"
        raise _refusal("WEBHOOK_SECRET", f"{MIN_SECRET_BYTES} or more bytes in base64", help)
    return key


def _guild() -> Guild:
    key = _matching("GUILD_KEY", r"[\w-]+:[!-~]+", "an API key", "write it as ID:SECRET")
    workspace = _matching(
        "GUILD_WORKSPACE", r"\w[\w.-]*/\w[\w.-]*", "a workspace", "write it as OWNER/WORKSPACE"
    )
    approvers = _matching(
        "GUILD_APPROVERS", r"\w[\w.,\s-]*", "a list of users", "list who may answer, by user name or id"
    )
    basic = b"authorization", b"Basic " + base64.b64encode(key.encode())
    api = Destination(_url("GUILD_URL", encrypted=True) or GUILD_API, (basic,))
    users = frozenset(approvers.lower().replace(",", " ").split())
    return Guild(api, key.partition(":")[0].lower(), workspace, _value("GUILD_AGENT"), users)
