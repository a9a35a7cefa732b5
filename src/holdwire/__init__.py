"""Holdwire, a firewall for AI agents. The public names load on first use, so commands start quickly."""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from holdwire.core.guard import Guard
    from holdwire.core.plugins import Middleware
    from holdwire.core.session import Session
    from holdwire.errors import Blocked, HoldwireError, PolicyError
    from holdwire.model import Call, Decision, Effect, Facts, Finding, Ruling, Target, Verdict

__version__ = "0.2.0"
__all__ = [
    "Blocked",
    "Call",
    "Decision",
    "Effect",
    "Facts",
    "Finding",
    "Guard",
    "HoldwireError",
    "Middleware",
    "PolicyError",
    "Ruling",
    "Session",
    "Target",
    "Verdict",
]

_MODULES = {
    "Blocked": "errors",
    "HoldwireError": "errors",
    "PolicyError": "errors",
    "Guard": "core.guard",
    "Middleware": "core.plugins",
    "Session": "core.session",
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'holdwire' has no attribute {name!r}")
        return getattr(import_module(f"holdwire.{_MODULES.get(name, 'model')}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
