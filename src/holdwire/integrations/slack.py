"""Notices as messages for a Slack incoming webhook. What an agent wrote cannot mention, link or format."""

import html
import re

import msgspec

from holdwire.integrations.destinations import Destination
from holdwire.integrations.notices import Notice
from holdwire.integrations.outbox import MessageFormat
from holdwire.wire.asgi import JSON, Headers

MAX_TEXT = 3000  # characters in a section
QUIET = frozenset({"incident.trace", "hold.withdraw"})


def _inert(text: str) -> str:
    escaped = html.escape(text.replace("://", "[:]//"), quote=False)
    # Slack may count in UTF-16, where some characters are two.
    if len(units := escaped.encode("utf-16-le")) > 2 * MAX_TEXT:
        escaped = re.sub(r"&\w*$", "", units[: 2 * MAX_TEXT - 2].decode("utf-16-le", "ignore")) + "…"
    return escaped


def message(notice: Notice, console: str = "") -> bytes:
    """The title for notifications, and two blocks: Holdwire's words in markup, the rest as plain text."""
    link = f"  <{html.escape(console + notice.page, quote=False)}|Open the console>" if console else ""
    texts = (
        {"type": "mrkdwn", "text": f"*{notice.title}*{link}", "verbatim": True},
        {"type": "plain_text", "text": _inert("\n".join(notice.lines)), "emoji": False},
    )
    return msgspec.json.encode([notice.title, [{"type": "section", "text": text} for text in texts]])


def _pack(messages: list[bytes], _: Destination) -> tuple[Headers, bytes]:
    parts = [msgspec.json.decode(each) for each in messages]
    body = {
        "text": f"Holdwire: {parts[0][0]}" + (f" (and {len(parts) - 1} more)" if parts[1:] else ""),
        "blocks": [block for _, blocks in parts for block in blocks],
        "unfurl_links": False,
        "unfurl_media": False,
    }
    return JSON, msgspec.json.encode(body)


# Slack takes about one message a second, so notices that come faster share one.
# At that pace a long queue would only hold stale news.
FORMAT = MessageFormat("slack", _pack, batch=4, room=256 << 10, gap=1, hurries=False)
