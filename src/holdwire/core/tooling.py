"""`@guard.tool`: check, run and observe a Python function."""

import contextlib
import functools
import inspect
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, TypedDict

import msgspec

from holdwire import plain
from holdwire.core.session import Session
from holdwire.errors import Blocked, HoldwireError
from holdwire.model import Decision, Declaration, Definition, EffectKind, Stake, TargetKind


def name_of(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    if not callable(function) and not isinstance(function, classmethod):
        raise HoldwireError(
            f"a {type(function).__name__} is not a function",
            help="write `@guard.tool` or `@guard.tool(name=...)` above one",
        )
    return str(getattr(function, "__name__", type(function).__name__))


class Declared(TypedDict, total=False):
    """What `@guard.tool` can say about a function."""

    effect: EffectKind
    stake: Stake
    targets: dict[str, TargetKind]


def definition_of(function: Callable[..., Any], declared: Declared) -> Definition:
    names = inspect.signature(getattr(function, "__func__", function)).parameters
    schema = {"type": "object", "properties": {name: {} for name in names}}
    if unknown := declared.keys() - Declared.__annotations__.keys():
        raise HoldwireError(
            f"`@guard.tool` has no `{min(unknown)}`", help="it takes `effect`, `stake` and `targets`"
        )
    try:
        declaration = msgspec.convert(declared, Declaration) if declared else None
    except msgspec.ValidationError as error:
        raise HoldwireError(f"`@guard.tool` cannot declare this: {error}", help="see docs/tools.md") from None
    return Definition(inspect.getdoc(function) or "", schema, declared=declaration)


def sessions_elsewhere(entered: Iterable[tuple[Session, int]]) -> set[Session]:
    """The sessions that a thread without one may be working for. Each comes with the thread that entered it.

    A thread inherits nothing from the code that gave it work, and the default session has read nothing
    of what that code has, so it would let an injected call through.
    """
    pairs, thread = list(entered), threading.current_thread()
    works_alone = thread is threading.main_thread() or any(by == thread.ident for _, by in pairs)
    return set() if works_alone else {session for session, _ in pairs}


def _arguments(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The call by name, with defaults filled in, so that leaving out an argument evades no rule."""
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    named: dict[str, Any] = {}
    for position, (name, value) in enumerate(bound.arguments.items()):
        parameter = signature.parameters[name]
        if parameter.kind is inspect.Parameter.VAR_KEYWORD:
            named = value | named
        elif (position or name not in ("self", "cls")) and (
            value is not parameter.default or _is_data(value)
        ):
            named[name] = value
    return {name: plain.text(value) if isinstance(value, bytes) else value for name, value in named.items()}


def _is_data(default: object) -> bool:
    """A default that is a client or a connection is the tool's equipment, and no part of the call."""
    try:
        msgspec.to_builtins(default)
    except TypeError:
        return isinstance(default, dict | list | os.PathLike) or hasattr(default, "model_dump")
    return True


def _is_lazy(result: object) -> bool:
    """A generator, `map` or the like. A file or cursor is more than its items, so it cannot be wrapped."""
    return type(result).__module__ in ("builtins", "itertools") and isinstance(result, Iterator)


@contextlib.contextmanager
def _running(session: Session, decision: Decision) -> Iterator[None]:
    if not decision.allowed:
        raise Blocked(decision)
    try:
        yield
    except Exception as error:  # frameworks show a tool's error to the model, so it has been read too
        session.observe(decision, str(error))
        raise


def _observed(session: Session, decision: Decision, result: Any) -> Any:
    """Note a result now, or as its parts come."""
    if _is_lazy(result):
        return _each(session, decision, result)
    if inspect.isasyncgen(result):
        return _each_async(session, decision, result)
    if inspect.iscoroutine(result):
        return _awaited(session, decision, result)
    return session.observe(decision, result)


async def _awaited(session: Session, decision: Decision, coroutine: Any) -> Any:
    with _running(session, decision):
        result = await coroutine
    return _observed(session, decision, result)


def _each(session: Session, decision: Decision, items: Iterator[Any]) -> Iterator[Any]:
    with _running(session, decision):
        for item in items:
            yield session.observe(decision, item, more=True)


async def _each_async(session: Session, decision: Decision, items: AsyncIterator[Any]) -> Any:
    with _running(session, decision):
        async for item in items:
            yield session.observe(decision, item, more=True)


def guarded(function: Any, name: str, current: Callable[[str], Session]) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(guarded(function.__func__, name, current))
    signature = inspect.signature(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        session = current(name)
        decision = session.check(name, _arguments(signature, args, kwargs))
        decision = decision if decision.allowed else session.ask(decision, 0)  # for its retry
        with _running(session, decision):
            result = function(*args, **kwargs)
        return _observed(session, decision, result)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        session = current(name)
        decision = await session.acheck(name, _arguments(signature, args, kwargs))
        decision = decision if decision.allowed else await session.aask(decision, 0)
        with _running(session, decision):
            result = await function(*args, **kwargs)
        return _observed(session, decision, result)

    waits = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    wrapper = functools.wraps(function)(call_async if waits else call)
    if not hasattr(function, "__name__"):  # frameworks name a tool after its function
        wrapper.__name__ = name
    return wrapper
