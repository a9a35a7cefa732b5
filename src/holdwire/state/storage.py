"""The one interface to stored state: tables of values, the rows of holds, and the journals of sessions.

`database.py` implements it on one machine's files, and `postgres.py` for replicas.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeVar

import msgspec

from holdwire.errors import HoldwireError
from holdwire.errors import Unavailable as Unavailable
from holdwire.state.seal import seal, unseal

T = TypeVar("T")


class Damaged(Unavailable):
    """The storage is lost or damaged, and waiting will not help."""


class News(NamedTuple):
    notes: list[Any]
    anew: bool  # the notes replace all that was known
    lost: bool  # some notes are missing: the journal was cut or removed, or a writer could not finish
    key: bytes = b""  # that seals them, where it is known only once the storage has been reached


class Journal(Protocol):
    """One session's notes, which one process at a time reads and adds to."""

    unwritten: list[Any]

    def lock(self) -> News | None:
        """Take the session from other processes, and return what they added meanwhile."""

    def unlock(self) -> None:
        """Raises if what was flushed is not stored after all."""

    def flush(self) -> bool:
        """Write the new notes, or keep them for the next try. True when `rewrite` is due."""

    def rewrite(self, notes: Iterable[Any]) -> None:
        """Replace all notes with these, which rebuild the whole memory."""

    def forget(self) -> None:
        """Make the next `lock` read from the start."""

    def miss(self) -> None:
        """Something was read and not noted. If the journal could not even be begun, tell other processes."""


class HoldRow(NamedTuple):
    """A hold as it is stored. Only `state`, `expires`, `closes` and `value` ever change."""

    id: str
    digest: str
    agent: str
    session: str
    state: str
    expires: float
    closes: float  # when it stopped waiting, or will
    value: bytes


class HoldFilter(NamedTuple):
    id: str = ""  # these two match by their start
    digest: str = ""
    states: Sequence[str] = ()
    expires_after: float | None = None
    expires_by: float | None = None
    agents: Sequence[str] | None = None  # any of them
    session: str | None = None
    labels: Sequence[str] = ()  # all of them
    words: Sequence[str] = ()  # all are in its value, whatever the case of ASCII letters
    closes_by: float | None = None  # with this, holds are listed in the order that they closed
    after: str = ""  # the id of the hold that the previous page ended with
    skip: int = 0  # rows to leave out at the start, for a page that is chosen by its number


class Storage(Protocol):
    """Guards enforce a `watched` collection: a change to it moves `generation`, and damage to it raises."""

    shared: bool  # other homes use it too

    @property
    def key(self) -> bytes:
        """For the fingerprints and the encryption of all that is stored."""

    def transaction(self, *, durable: bool = True) -> AbstractContextManager[object]:
        """All or nothing, one writer at a time. An inner transaction joins the outer one.

        One that is not `durable` does not wait for the disk: it survives a crash, but not a power cut.
        """

    def generation(self) -> bytes:
        """Differs after each change that guards must see. It is read for every call, so it must be quick."""

    def reopen_if_replaced(self) -> bool:
        """Follow storage that was removed or restored, or else a later quarantine would go unheard."""

    def get(self, collection: str, key: str) -> bytes | None: ...

    def all(self, collection: str, watched: bool) -> dict[str, bytes]:
        """In the order that the keys were first put."""

    def put(self, collection: str, key: str, value: bytes | None, watched: bool) -> None:
        """None deletes the key."""

    def put_hold(self, row: HoldRow, labels: Sequence[str] = (), call: bytes | None = None) -> None:
        """A hold's labels and sealed call are given with its first row, and are deleted with it."""

    def hold_call(self, id: str) -> bytes | None: ...

    def holds(self, which: HoldFilter, limit: int | None = None, *, newest: bool = False) -> list[bytes]:
        """In the order that they were filed, or its reverse."""

    def on_holds(self, verb: str, which: HoldFilter) -> list[Any]:
        """The one column of `verb FROM holds WHERE …`."""

    def count_holds(self, which: HoldFilter) -> int:
        return int(self.on_holds("SELECT count(*)", which)[0])

    def delete_holds(self, which: HoldFilter) -> None:
        self.on_holds("DELETE", which)

    def hold_names(self, column: Literal["id", "agent"], which: HoldFilter) -> set[str]:
        return set(filter(None, self.on_holds(f"SELECT DISTINCT {column}", which)))

    def journal(self, agent: str, session: str, *, sole_writer: bool) -> Journal:
        """`sole_writer` says that other processes seldom write to it, which may save locking."""

    def damaged(self, cause: object) -> Damaged: ...

    def close(self) -> None: ...


def decode(storage: Storage, value: bytes, kind: type[T]) -> T:
    """Read a stored value. A database does not notice damage inside one."""
    try:
        return msgspec.json.decode(value, type=kind)
    except (msgspec.DecodeError, UnicodeError, TypeError) as error:
        raise storage.damaged("a value in it is damaged") from error


class Table(Generic[T]):
    """Typed values by key. With a `secret` they are encrypted, so that they may hold one."""

    def __init__(
        self, storage: Storage, name: str, kind: type[T], watched: bool, secret: bytes | None = None
    ) -> None:
        self._storage = storage
        self._name = name
        self._kind = kind
        self._watched = watched
        self._secret = secret

    def get(self, key: str) -> T | None:
        value = self._storage.get(self._name, key)
        return None if value is None else self._decode(value)

    def all(self) -> dict[str, T]:
        stored = self._storage.all(self._name, self._watched)
        return {key: self._decode(value) for key, value in stored.items()}

    def put(self, key: str, value: T) -> None:
        data = msgspec.json.encode(value)
        self._storage.put(self._name, key, seal(self._secret, data) if self._secret else data, self._watched)

    def delete(self, key: str) -> None:
        self._storage.put(self._name, key, None, self._watched)

    def update(self, key: str, change: Callable[[T | None], T]) -> T:
        """Read, change and write one value, with no other writer in between."""
        with self._storage.transaction():
            value = change(self.get(key))
            self.put(key, value)
        return value

    def _decode(self, value: bytes) -> T:
        if self._secret and (value := unseal(self._secret, value)) is None:
            raise HoldwireError(f"an entry of `{self._name}` cannot be opened", help="start a new session")
        return decode(self._storage, value, self._kind)
