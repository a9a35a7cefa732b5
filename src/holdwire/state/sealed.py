"""A table whose values are encrypted, for those that must be kept exactly and may hold a secret."""

from typing import TypeVar

from holdwire.errors import HoldwireError
from holdwire.home import key
from holdwire.state.database import Database, Table
from holdwire.state.seal import seal, unseal

T = TypeVar("T")


class SealedTable(Table[T]):
    def __init__(self, database: Database, name: str, kind: type[T]) -> None:
        super().__init__(database, name, kind, watched=False)
        self._key = key(database.path.parent, "fingerprint")
        self._decode_open, self._decode = self._decode, self._unseal

    def _encode(self, value: T) -> bytes:
        return seal(self._key, super()._encode(value))

    def _unseal(self, sealed: bytes) -> T:
        if (value := unseal(self._key, sealed)) is None:
            raise HoldwireError(f"an entry of `{self._name}` cannot be opened", help="start a new session")
        return self._decode_open(value)
