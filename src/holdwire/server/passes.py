"""What lets a browser in: one-time links, the sessions that they open, and read-only share links.

Only digests are stored, so the home's files let nobody in.
"""

import re
import secrets
import time
from typing import Literal

from msgspec import Struct

from holdwire.state import Control
from holdwire.state.tokens import Token, digest_of

Kind = Literal["link", "session", "share"]

SECONDS: dict[Kind, int] = {"link": 15 * 60, "session": 7 * 24 * 3600, "share": 24 * 3600}
SHARE = "share"  # the id of a share link's token
MEMBER = "oidc"  # of someone whom the identity provider sent
MEMBER_SECONDS = 12 * 3600  # how long their session can outlast their place in a group
_PERSON = "console"  # the id of the token of someone who came by a link


class Pass(Struct, frozen=True):
    kind: Kind
    token: Token
    expires: float
    key: str = ""  # the digest of what a session must send with each write

    @property
    def is_borrowed(self) -> bool:
        """Whether it was opened with one of the server's tokens, and so ends with that token."""
        return self.token.id not in (SHARE, MEMBER, _PERSON)


def address(url: str, secret: str) -> str:
    url = re.sub(r"//(0\.0\.0\.0|\[::\]):", "//localhost:", url)  # no browser opens "every address"
    # A fragment is never sent, so no log holds it and no link preview uses it up.
    return f"{url}/sign-in#{secret}"


class Passes:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._table = control.table("console-passes", Pass)

    def link(self, person: str | Token) -> str:
        """The secret of a link that signs one browser in. A name alone is an operator's."""
        return self._issue("link", Token(_PERSON, person, "operator") if isinstance(person, str) else person)

    def share(self, by: str) -> str:
        """The secret of a link that any number of browsers may read with."""
        with self._control.database.transaction():
            self._control.act("console.share", by)
            return self._issue("share", Token(SHARE, "shared view", "viewer"))

    def open(self, token: Token) -> tuple[str, str]:
        """A new session's secret and its key."""
        key = secrets.token_urlsafe(32)
        with self._control.database.transaction():
            self._control.act("console.sign-in", token.name, token.subject, role=token.role)
            return self._issue("session", token, digest_of(key)), key

    def find(self, secret: str) -> Pass | None:
        found = self._table.get(digest_of(secret)) if secret else None
        return found if found and found.expires > time.time() else None

    def redeem(self, secret: str) -> Pass | None:
        """The pass behind a link. A one-time link is used up."""
        found = self.find(secret)
        if found and found.kind == "link":
            with self._control.database.transaction():
                found = self.find(secret)  # of two that race, one gets it
                self.end(secret)
        return found if found and found.kind != "session" else None

    def end(self, secret: str) -> None:
        self._table.delete(digest_of(secret))

    def revoke(self, by: str, *kinds: Kind) -> int:
        """End every pass of these kinds, and count them."""
        with self._control.database.transaction():
            ended = [key for key, each in self._table.all().items() if each.kind in kinds]
            for key in ended:
                self._table.delete(key)
            self._control.act("console.revoke", by, ", ".join(kinds))
        return len(ended)

    def _issue(self, kind: Kind, token: Token, key: str = "") -> str:
        secret, now = secrets.token_urlsafe(32), time.time()
        seconds = min(SECONDS[kind], MEMBER_SECONDS) if token.id == MEMBER else SECONDS[kind]
        with self._control.database.transaction():
            for stale in [name for name, each in self._table.all().items() if each.expires <= now]:
                self._table.delete(stale)
            self._table.put(digest_of(secret), Pass(kind, token, now + seconds, key))
        return secret
