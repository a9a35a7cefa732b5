"""Who is looking, and at what."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from holdwire.errors import HoldwireError
from holdwire.fleet.rows import LATEST
from holdwire.fleet.views import MAX_WORDS
from holdwire.server.passes import SHARE
from holdwire.server.server import Server
from holdwire.state import Containment
from holdwire.state.tokens import Token
from holdwire.text import shorten

_BETWEEN_WORDS = re.compile(r"""[\s"'`\\]+""")


class View(NamedTuple):
    server: Server
    token: Token
    query: Mapping[str, str] = {}

    @property
    def masked(self) -> bool:
        return self.token.id == SHARE

    @property
    def acts(self) -> bool:
        """Whether to draw buttons. The routes behind them check the role themselves."""
        return self.token.role == "operator"

    @property
    def containment(self) -> Containment:
        return self.server.guard.containment()

    def get(self, name: str) -> str:
        return self.query.get(name, "")

    def words(self, name: str) -> list[str]:
        """What to search for, longest first. Quotes split words, so that each reads the same in JSON."""
        words = dict.fromkeys(filter(None, _BETWEEN_WORDS.split(self.get(name).lower())))
        return sorted(words, key=len, reverse=True)[:MAX_WORDS]

    def number(self, name: str) -> int:
        """A time or a count from the address, or 0."""
        text = self.get(name) or "0"
        if not (text.isascii() and text.isdecimal() and len(text) < 18 and int(text) <= LATEST):
            raise HoldwireError(f"`{name}` is a whole number, not `{shorten(text, 40)}`")
        return int(text)


Names = dict[str, Any]
Region = Callable[[View], Awaitable[Names]]
