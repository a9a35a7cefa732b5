"""`@guard.tool`: check, run and observe a Python function."""

import contextlib
import functools
import inspect
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, TypedDict, get_origin

import msgspec

from holdwire import plain
from holdwire.core.session import Session
from holdwire.core.waiting import Blocking, OnLoop
from holdwire.errors import Blocked, HoldwireError
from holdwire.model import Decision, Declaration, Definition, EffectKind, Stake, TargetKind
from holdwire.state.remarks import remark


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


def bind(function: Callable[..., Any], named: dict[str, Any]) -> inspect.BoundArguments:
    """The reverse of `_arguments`. Annotations bring back the types that JSON does not have."""
    rest = dict(named)
    given: dict[str, Any] = {}
    try:
        signature = inspect.signature(getattr(function, "__func__", function), eval_str=True)
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                given[name] = {key: _typed(value, parameter.annotation) for key, value in rest.items()}
                rest = {}
            elif parameter.kind is parameter.VAR_POSITIONAL:
                given[name] = [_typed(value, parameter.annotation) for value in rest.pop(name, ())]
            elif name in rest:
                given[name] = _typed(rest.pop(name), parameter.annotation)
        bound = inspect.BoundArguments(signature, given)
        bound.apply_defaults()
        again = _arguments(signature, bound.args, bound.kwargs)
        if plain.arguments(again)[0] != named:
            raise ValueError("they would not be those that were approved")
    except (TypeError, ValueError, NameError) as error:
        raise HoldwireError(
            f"the stored arguments do not fit `{name_of(function)}`: {remark(str(error))}",
            help="run it yourself, with `guard.claim`",
        ) from None
    return bound


def _typed(value: Any, annotation: Any) -> Any:
    def build(kind: Any, value: object) -> object:
        kind = get_origin(kind) or kind
        return getattr(kind, "model_validate", kind)(value)  # a Pydantic model, or such as a path

    if value is None or annotation is inspect.Parameter.empty:
        return value
    return msgspec.convert(value, annotation, dec_hook=build, builtin_types=[bytes, bytearray])


def run(session: Session, decision: Decision, function: Any, bound: inspect.BoundArguments) -> Any:
    """Run a decided call inside its session, which the tools that it calls need. It may give a coroutine."""

    async def finish(coroutine: Any) -> Any:
        with session:
            return await coroutine

    with session, _running(session, decision):
        result = function(*bound.args, **bound.kwargs)
    if inspect.iscoroutine(result):
        result = finish(result)
    return _observed(session, decision, result)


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
        decision = decision if decision.allowed else Blocking.run(session.leave(Blocking(), decision))
        with _running(session, decision):
            result = function(*args, **kwargs)
        return _observed(session, decision, result)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        session = current(name)
        decision = await session.acheck(name, _arguments(signature, args, kwargs))
        decision = decision if decision.allowed else await session.leave(OnLoop(), decision)
        with _running(session, decision):
            result = await function(*args, **kwargs)
        return _observed(session, decision, result)

    waits = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    wrapper = functools.wraps(function)(call_async if waits else call)
    if not hasattr(function, "__name__"):  # frameworks name a tool after its function
        wrapper.__name__ = name
    return wrapper
