"""Banning a destination as a person spells it, and lifting the ban."""

import re

from holdwire.errors import HoldwireError
from holdwire.policy.patterns import host_key
from holdwire.state import Control

_SITE = re.compile(r"(?:[a-z][a-z0-9+.-]*://)?([^\s/:]+\.[^\s/:]+|localhost|\[[0-9a-f:]+\])(?::\d+)?/?")


def spelling(destination: str) -> str:
    """As targets have it. A site's address stands for its host, and a longer URL for itself."""
    if not (text := destination.strip().lower()):
        raise HoldwireError("the destination is empty", "give a host, a mail address or an account")
    return host_key(site[1]) if (site := _SITE.fullmatch(text)) else text


def set_ban(control: Control, destination: str, banned: bool, by: str, reason: str = "") -> None:
    name = spelling(destination)
    if banned:
        control.ban(name, by, reason)
        return
    for each in control.banned.all():
        if each.lower() in (name, destination.lower()):
            control.unban(each, by)
