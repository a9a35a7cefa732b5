"""What each request to a model took, and the day's total, which all processes on a home share."""

import time
from collections.abc import Iterable

from msgspec import Struct

from holdwire.review.settings import PREFIX, ModelSettings
from holdwire.state import Control


class Use(Struct, frozen=True):
    """One request to one model."""

    model: str
    ms: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0  # in US dollars; none where the provider lists no price
    problem: str = ""  # why it gave no usable answer
    estimated: bool = False  # the provider reported no token counts


class Usage(Struct, frozen=True):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0  # of the requests that have a price
    unpriced: int = 0


def cost_of(uses: Iterable[Use]) -> float | None:
    costs = [use.cost for use in uses]
    return None if None in costs else sum(filter(None, costs))


def tokens_of(uses: Iterable[Use]) -> int:
    return sum(use.input_tokens + use.output_tokens for use in uses)


def dollars(cost: float | None) -> str:
    return "cost unknown" if cost is None else f"${cost:.2f}" if cost >= 1 else f"${cost:.6f}"


def described(uses: list[Use]) -> str:
    return f"{sum(use.ms for use in uses):,.0f} ms, {tokens_of(uses):,} tokens, {dollars(cost_of(uses))}"


def _day() -> str:
    return time.strftime("%Y-%m-%d", time.gmtime())


class Meter:
    def __init__(self, control: Control) -> None:
        self._database = control.database
        self._days = control.table("model-usage", Usage)

    def today(self) -> Usage:
        return self._days.get(_day()) or Usage()

    def exhausted(self, settings: ModelSettings) -> str:
        """The cap that today's use has reached, in words, or nothing."""
        today = self.today()
        if today.cost >= settings.daily_usd:
            return f"the day's cap of ${settings.daily_usd:g} is reached ({PREFIX}_DAILY_USD)"
        if today.input_tokens + today.output_tokens >= settings.daily_tokens:
            return f"the day's cap of {settings.daily_tokens:,} tokens is reached ({PREFIX}_DAILY_TOKENS)"
        return ""

    def add(self, use: Use) -> None:
        with self._database.transaction(durable=False):
            before = self.today()
            after = Usage(
                before.requests + 1,
                before.input_tokens + use.input_tokens,
                before.output_tokens + use.output_tokens,
                before.cost + (use.cost or 0),
                before.unpriced + (use.cost is None),
            )
            self._days.put(_day(), after)
