"""Which models are configured, and what they have been used for today."""

import os

from msgspec import Struct

from holdwire.errors import HoldwireError
from holdwire.review import settings
from holdwire.review.usage import Meter, Usage
from holdwire.state import Control


class ModelStatus(Struct, frozen=True):
    today: Usage
    models: list[str] = []  # in the order that they are tried
    judge: bool = False
    quorum: bool = False
    seconds: float = 0
    daily_usd: float = 0
    daily_tokens: int = 0
    problem: str = ""  # a bad setting, or a cap that is reached


def status(control: Control) -> ModelStatus:
    meter = Meter(control)
    if not settings.is_configured():
        return ModelStatus(meter.today())
    try:
        given, judge = settings.load(), settings.switch(os.environ, "JUDGE", True)
    except HoldwireError as error:
        return ModelStatus(meter.today(), problem=f"{error.message}: {error.help}")
    return ModelStatus(
        meter.today(), [model.id for model in given.models], judge, given.quorum, given.seconds,
        given.daily_usd, given.daily_tokens, meter.exhausted(given),
    )  # fmt: skip
