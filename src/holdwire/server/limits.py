"""Each token's share of the server: requests a second, and live sessions."""

from collections import defaultdict
from time import monotonic

from holdwire.server.refusals import Refusal
from holdwire.server.settings import ServerSettings
from holdwire.state.tokens import Token

LIVE_SECONDS = 5 * 60  # a session is live for between one and two such spans after its last call


class _Share:
    def __init__(self) -> None:
        self.second = self.requests = self.span = 0
        self.lately: set[int] = set()  # hashes of sessions, which are much smaller than their names
        self.earlier: set[int] = set()


class Limits:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._shares: defaultdict[str, _Share] = defaultdict(_Share)

    def count_request(self, token: Token) -> None:
        share, second, limit = self._shares[token.id], int(monotonic()), self._settings.max_rate
        share.second, share.requests = second, share.requests + 1 if share.second == second else 1
        if share.requests > limit:
            raise Refusal(
                429, f"this token made more than {limit:,} requests in a second", "wait, or raise --max-rate"
            )

    def count_session(self, token: Token, agent: str, session: str) -> None:
        share, key, limit = self._shares[token.id], hash((agent, session)), self._settings.max_sessions
        if (span := int(monotonic() // LIVE_SECONDS)) != share.span:
            share.earlier = share.lately if span == share.span + 1 else set()
            share.lately, share.span = set(), span
        if key not in share.lately:
            share.earlier.discard(key)
            if len(share.lately) + len(share.earlier) >= limit:
                raise Refusal(
                    429, f"this token has {limit:,} live sessions", "end some, or raise --max-sessions"
                )
            share.lately.add(key)

    def end_session(self, agent: str, session: str) -> None:
        key = hash((agent, session))
        for share in self._shares.values():
            share.lately.discard(key)
            share.earlier.discard(key)
