"""Middleware and analysers: what they look like, and finding the installed ones."""

from functools import cache
from typing import Any

from holdwire.errors import HoldwireError
from holdwire.model import STRICTNESS, Call, Decision, Facts, Ruling, Verdict


class Middleware:
    """Override either method. Any object with one of them serves too."""

    def before(self, call: Call, facts: Facts, ruling: Ruling) -> Verdict | Ruling | None:
        """Return a verdict or a ruling to tighten the policy's. A looser one is ignored."""
        return None

    def after(self, call: Call, decision: Decision, result: Any) -> Any:
        """Return what the agent should see in place of the result, or None to leave it."""
        return None


def tighten(middleware: Any, call: Call, facts: Facts, ruling: Ruling) -> Ruling:
    answer = middleware.before(call, facts, ruling)
    if answer is None:
        return ruling
    if not isinstance(answer, Ruling):
        name = type(middleware).__name__
        answer = Ruling(answer, f"middleware.{name}", reason=f"the middleware `{name}` stopped this call")
    if answer.verdict not in STRICTNESS:
        raise HoldwireError(f"middleware answered {answer.verdict!r}, which is not allow, hold or deny")
    return answer if STRICTNESS[answer.verdict] > STRICTNESS[ruling.verdict] else ruling


def installed(group: str) -> list[Any]:
    """What packages offer under the entry point `holdwire.GROUP`. A class is instantiated."""
    found = []
    for point in _entry_points().select(group=f"holdwire.{group}"):
        try:
            loaded = point.load()
            found.append(loaded() if isinstance(loaded, type) else loaded)
        except Exception as error:
            raise HoldwireError(
                f"cannot load the plug-in `{point.value}`: {error}", help="mend or uninstall its package"
            ) from error
    return found


@cache
def _entry_points() -> Any:
    from importlib.metadata import entry_points

    return entry_points()
