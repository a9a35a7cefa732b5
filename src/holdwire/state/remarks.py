"""Words and ids that others choose and Holdwire stores, made free of secrets.

The scanner is imported late, as most commands have no use for it.
"""

import hashlib

from holdwire import plain
from holdwire.errors import HoldwireError


def remark(text: str) -> str:
    """What a person or a model writes beside an action."""
    if not text:
        return text
    from holdwire.analysis.secrets import redact

    return redact(plain.text(text))


def on_behalf(person: str, by: str) -> str:
    """The author of an action that `by` takes for a person. It stays, as only it vouches for that name."""
    return f"{remark(person.strip())} via {by}" if person.strip() else by


def alias(id: str) -> str:
    """An id or a name, with a stand-in for any secret in it that is the same on every machine.

    What stands around the secret is kept, so that a rule for `support-*` still knows the agent.
    """
    from holdwire.analysis.secrets import UNSCANNED, scan

    data = id.encode(errors="replace")
    if not (found := scan(data)):
        return id
    start, end = min(each.start for each in found), max(each.end for each in found)
    if found[-1].about is UNSCANNED:
        start, end = 0, len(data)
    stand_in = f"redacted-{hashlib.sha256(data).hexdigest()[:24]}".encode()
    kept = (data[:start] + stand_in + data[end:]).decode(errors="replace")
    return stand_in.decode() if scan(kept.encode()) else kept  # as after `://user:`, which marks a password


def require_no_secret(what: str, text: str) -> None:
    """For a name that is of no use unless it is stored exactly."""
    if alias(text) != text:
        raise HoldwireError(f"{what} holds a secret, which would be stored", help="leave the secret out")
