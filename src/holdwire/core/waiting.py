"""Two ways to wait, so that one coroutine serves sync and async callers. asyncio is slow to import."""

import inspect
import time
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")


class Blocking:
    """Waits on the caller's thread. Its coroutines never suspend, so `run` needs no event loop."""

    @staticmethod
    def run(work: Coroutine[Any, Any, T]) -> T:
        try:
            work.send(None)
        except StopIteration as done:
            result: T = done.value
            return result
        raise RuntimeError("blocking work was suspended")

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def result(self, future: "Future[T]") -> T:
        return future.result()

    async def call(self, function: Callable[..., Any], *args: object) -> object:
        reply: Any = function(*args)
        if not inspect.isawaitable(reply):
            return reply
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as pool:  # this thread may be running a loop already
            return pool.submit(asyncio.run, asyncio.wait_for(reply, None)).result()


class OnLoop:
    """Leaves the event loop free."""

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    async def result(self, future: "Future[T]") -> T:
        import asyncio

        if not future.done():  # unlike an await of the future, this leaves it running if the caller gives up
            await asyncio.wait([asyncio.wrap_future(future)])
        return future.result()

    async def call(self, function: Callable[..., Any], *args: object) -> object:
        import asyncio

        reply = await asyncio.to_thread(function, *args)
        return await reply if inspect.isawaitable(reply) else reply


Waiter = Blocking | OnLoop
