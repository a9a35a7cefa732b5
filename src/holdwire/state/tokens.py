"""The server's tokens. Only their digests are stored, so a token is shown once."""

import hashlib
import secrets
import time
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal, get_args

from msgspec import Struct

from holdwire.errors import HoldwireError
from holdwire.state import Control
from holdwire.state.remarks import require_no_secret
from holdwire.text import did_you_mean

Role = Literal["agent", "approver", "viewer", "operator"]
ROLES: tuple[Role, ...] = get_args(Role)
PREFIX = "holdwire_"
MAX_NAME = 100


class Token(Struct, frozen=True):
    id: str
    name: str  # the author of what is done with it
    role: Role
    agents: tuple[str, ...] = ()  # globs; with none it speaks for any agent
    created: float = 0.0
    subject: str = ""  # a person's id at their identity provider

    def speaks_for(self, agent: str) -> bool:
        return not self.agents or any(fnmatchcase(agent, glob) for glob in self.agents)


def digest_of(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Tokens:
    """A token that another process creates or revokes counts from the next look-up."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._table = control.table("tokens", Token, watched=True)
        self._generation: bytes | None = None
        self._known: dict[str, Token] = {}

    def create(self, role: str, name: str, by: str, agents: Iterable[str] = ()) -> tuple[Token, str]:
        """A new token, and its secret."""
        known = next((known for known in ROLES if known == role.lower()), None)
        if known is None:
            help = did_you_mean(role, ROLES) or "use `agent`, `approver`, `viewer` or `operator`"
            raise HoldwireError(f"unknown role `{role}`", help=help)
        agents = tuple(agents)
        require_no_secret("the token's name or list of agents", " ".join([name, *agents]))
        if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME):
            raise HoldwireError(f"a token's name is 1 to {MAX_NAME} printable characters, not `{name}`")
        token = Token(secrets.token_hex(4), name, known, agents, time.time())
        if token.agents and known not in ("agent", "approver"):
            raise HoldwireError(f"a token of the role `{known}` cannot be bound to agents")
        secret = PREFIX + secrets.token_hex(32)
        with self._control.database.transaction():
            self._table.put(digest_of(secret), token)
            self._control.act("token.create", by, token.id, name=name, role=known, agents=token.agents)
        return token, secret

    def revoke(self, name: str, by: str) -> list[Token]:
        """Revoke the token with this id, or all with this name."""
        with self._control.database.transaction():
            every = self._table.all()
            found = {digest: token for digest, token in every.items() if name in (token.id, token.name)}
            if not found:
                help = did_you_mean(name, (t.name for t in every.values())) or "see `holdwire token list`"
                raise HoldwireError(f"no token has the id or name `{name}`", help=help)
            for digest, token in found.items():
                self._table.delete(digest)
                self._control.act("token.revoke", by, token.id, name=token.name)
        return list(found.values())

    def all(self) -> list[Token]:
        return list(self._current().values())

    def find(self, secret: str) -> Token | None:
        return self._current().get(digest_of(secret))

    def is_valid(self, token: Token) -> bool:
        return token in self._current().values()

    def _current(self) -> dict[str, Token]:
        database = self._control.database
        if database.generation() != self._generation:
            with database.transaction():
                self._known, self._generation = self._table.all(), database.generation()
        return self._known
