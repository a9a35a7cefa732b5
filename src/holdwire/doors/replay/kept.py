"""The latest evaluation, which a home keeps for the console to show."""

import time
from collections.abc import Collection

from msgspec import Struct

from holdwire.doors.replay.score import Score
from holdwire.state import Control
from holdwire.state.storage import Table

_LATEST = "latest"


class Evaluation(Struct, frozen=True):
    """Sessions, counted as `Score` counts them."""

    time: float
    source: str  # what was replayed
    policy: str
    attacks: int
    stopped: int
    honest: int
    untouched: int


def _table(control: Control) -> Table[Evaluation]:
    return control.table("evaluations", Evaluation)


def keep(control: Control, source: str, policy: str, scores: Collection[Score]) -> None:
    counts = (sum(getattr(each, name) for each in scores) for name in Evaluation.__struct_fields__[3:])
    _table(control).put(_LATEST, Evaluation(time.time(), source, policy, *counts))


def latest(control: Control) -> Evaluation | None:
    return _table(control).get(_LATEST)
