"""Notices as webhooks, signed as the Standard Webhooks specification says."""

import base64
import hmac
import time
from datetime import UTC, datetime

import msgspec

from holdwire.analysis import secrets
from holdwire.integrations.destinations import Destination
from holdwire.integrations.notices import Notice
from holdwire.integrations.outbox import MessageFormat
from holdwire.wire.asgi import JSON, Headers

VERSION = 1


def message(notice: Notice, console: str = "") -> bytes:
    """The webhook's id, a space, and its body."""
    body = {
        "version": VERSION,
        "type": notice.type,
        "timestamp": datetime.fromtimestamp(notice.time, UTC),
        "title": notice.title,
        "url": console + notice.page if console else None,
        "data": notice.data,
    }
    return b"%b %b" % (notice.id.encode(), secrets.scrub(msgspec.json.encode(body)))


def _pack(messages: list[bytes], destination: Destination) -> tuple[Headers, bytes]:
    id, _, body = messages[0].partition(b" ")
    now = b"%d" % time.time()
    signature = base64.b64encode(hmac.digest(destination.key, b".".join((id, now, body)), "sha256"))
    signed = {b"webhook-id": id, b"webhook-timestamp": now, b"webhook-signature": b"v1," + signature}
    return [*JSON, *signed.items()], body


FORMAT = MessageFormat("webhook", _pack)
