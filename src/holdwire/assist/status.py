"""Which models are configured, and what they have been used for today."""

from msgspec import Struct

from holdwire.errors import HoldwireError
from holdwire.review import settings
from holdwire.review.usage import Meter, Usage
from holdwire.state import Control

SENDS = "Each review sends it the prompts, the call and earlier results, with secrets redacted."


class ModelStatus(Struct, frozen=True):
    today: Usage
    models: list[str] = []  # in the order that they are tried
    judge: bool = False
    quorum: bool = False
    seconds: float = 0
    daily_usd: float = 0
    daily_tokens: int = 0
    problem: str = ""  # a bad setting, or a cap that is reached
    review: bool = False
    release: bool = False


def status(control: Control) -> ModelStatus:
    meter = Meter(control)
    try:
        powers = settings.powers(env := settings.variables(control.home))
        if not (powers.review or settings.is_configured(control.home)):
            return ModelStatus(meter.today())
        given = settings.load(env)
    except HoldwireError as error:
        return ModelStatus(meter.today(), problem=f"{error.message}: {error.help}")
    return ModelStatus(
        meter.today(), [model.id for model in given.models], powers.judge, given.quorum, given.seconds,
        given.daily_usd, given.daily_tokens, meter.exhausted(given), powers.review, powers.release,
    )  # fmt: skip
