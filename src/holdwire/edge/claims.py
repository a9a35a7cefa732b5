"""Asking the server whether another machine has served a session."""

import contextlib
from collections.abc import Callable

from holdwire.edge.client import Client, RequestRefused, Unreachable
from holdwire.edge.protocol import SessionClaim, SessionClaimed
from holdwire.runtime import forks
from holdwire.runtime.recent import Recent

MAX_WAITING = 10_000
_PATH = "/v1/edge/session"


class Claims:
    def __init__(self, key: Callable[[], str], connect: Callable[[], Client]) -> None:
        self._key, self._connect = key, connect
        self._lock = forks.lock()
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._client: Client | None = None
        self._waiting: Recent[SessionClaim, None] = Recent(MAX_WAITING)  # while any do, the server is away

    def is_elsewhere(self, agent: str, session: str) -> bool | None:
        """It also tells the server that this machine serves the session. None if there is no answer."""
        claim = SessionClaim(self._key(), agent, session)
        with self._lock:
            if not self._waiting:
                self._client = self._client or self._connect()
                try:
                    return self._client.post(_PATH, claim, SessionClaimed).elsewhere
                except RequestRefused:
                    return None
                except Unreachable:
                    pass
            self._waiting[claim] = None
        return None

    def send_waiting(self, client: Client) -> None:
        with self._lock:
            waiting = list(self._waiting)
        for claim in waiting:
            with contextlib.suppress(RequestRefused):
                client.post(_PATH, claim, SessionClaimed)
            with self._lock:
                self._waiting.pop(claim, None)

    def close(self) -> None:
        with self._lock:
            client, self._client = self._client, None
        if client:
            client.close()
