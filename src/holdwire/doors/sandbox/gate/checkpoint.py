"""What all of a gate's connections share: the session that judges them, and the tally of what it said."""

from collections import Counter
from collections.abc import Callable

from holdwire.analysis.traffic import TOOL, Network
from holdwire.analysis.traffic.request import Request
from holdwire.core.session import Session
from holdwire.doors.sandbox.gate.authority import Authority
from holdwire.doors.sandbox.gate.outside import Outside
from holdwire.flow.traffic import Traffic
from holdwire.model import Decision, Source

_MOST_NEWS = 5
_PLAIN_HTTP = "send a plain HTTP/1.1 request through the proxy"


class Checkpoint:
    def __init__(self, session: Session, network: Network, outside: Outside, wait: float) -> None:
        self._session, self._wait = session, wait
        self.network, self.outside, self.authority = network, outside, Authority()
        self.hosts: Counter[str] = Counter()  # the requests that went to each
        self._news: dict[tuple[str, str], str] = {}

    def news(self) -> str:
        """For the agent: the refusals since it was last told, since a program may keep them to itself."""
        news, self._news = self._news, {}
        return "\n".join(news.values())

    async def judge(self, request: Request, wanted: Callable[[], bool]) -> Decision:
        decision = await self._session.acheck_traffic(Traffic(self.network, request), self._wait, wanted)
        if not decision.allowed and decision.rule != "network.telemetry":
            self._note(decision)
        return decision

    def refuse(self, reason: str, remedy: str = _PLAIN_HTTP, source: Source = "error") -> str:
        """Record what could not be judged. Returns the words for the program."""
        decision = self._session.refuse(TOOL, reason, remedy, source=source)
        self._note(decision)
        return decision.message

    def _note(self, decision: Decision) -> None:
        if len(self._news) < _MOST_NEWS:
            request = decision.target and f"\n  request: {decision.target[:200]}"
            self._news[decision.rule, decision.target] = decision.message + request
