"""Asking the configured models: in order, within a deadline, and under the caps.

Requests run on a thread with its own event loop, so that sync and async callers share one limit and one
pool of connections, and no caller's loop waits. That thread starts with the first question.
"""

import asyncio
import atexit
import os
import threading
import time
from collections import defaultdict
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import msgspec

from holdwire.errors import HoldwireError
from holdwire.review import local
from holdwire.review.prompts import Question, Unusable, Wasted, parse
from holdwire.review.settings import CLAUDE_CODE, Model, ModelSettings
from holdwire.review.usage import Meter, Use
from holdwire.runtime import forks
from holdwire.state import Control

if TYPE_CHECKING:
    from holdwire.review.endpoint import Completion, Endpoint

T = TypeVar("T")

_PRICE_WAIT = 0.2, 5  # for the first price list: this part of the time left, and these seconds at most
_BYTES_A_TOKEN = 4


class ModelReply(NamedTuple):
    value: Any  # of the question's shape, or else the whole message; none if no model gave one
    model: str
    uses: list[Use]

    @property
    def is_silence(self) -> bool:
        """No model wrote anything, so asking in other words is no use."""
        return self.value is None and not any(use.output_tokens for use in self.uses)

    @property
    def problem(self) -> str:
        return "; ".join(f"{use.model}: {use.problem}" for use in self.uses if use.problem)


class _Worker:
    """The thread, and all that belongs to its loop. A forked process needs its own."""

    def __init__(self, settings: ModelSettings, connect: "type[Endpoint]") -> None:
        self._connect = connect
        self.pid = os.getpid()
        self.loop = asyncio.new_event_loop()
        self._keys = [model.key for model in settings.models]
        # Each model has its own, or one that hangs would leave none for its fallback.
        self.slots = defaultdict[tuple[str, str], asyncio.Semaphore](
            lambda: asyncio.Semaphore(settings.concurrency)
        )
        self.endpoints: dict[str, Endpoint] = {}
        self.thread = threading.Thread(target=self._run, name="holdwire-model", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        self.loop.run_forever()
        self.loop.run_until_complete(self._clear())
        self.loop.close()

    async def _clear(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for endpoint in self.endpoints.values():
            await endpoint.close()

    def endpoint(self, model: Model) -> "Endpoint | None":
        if model.function or model.url == CLAUDE_CODE:
            return None
        if model.url not in self.endpoints:
            self.endpoints[model.url] = self._connect(model.url, self._keys)
        return self.endpoints[model.url]


class Models:
    def __init__(self, settings: ModelSettings, control: Control) -> None:
        # HTTP and TLS are slow to import: too slow for a server with no model, or for a verdict's budget.
        from holdwire.review.endpoint import Endpoint

        self._connect = Endpoint
        self.settings = settings
        self.home = control.home
        self._meter = Meter(control)
        self._lock = forks.lock()
        self._open: _Worker | None = None

    def _worker(self) -> _Worker:
        with self._lock:
            if self._open is None or self._open.pid != os.getpid():
                self._open = _Worker(self.settings, self._connect)
                atexit.register(self.close)
            return self._open

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run work that uses `first`, from any thread."""
        return asyncio.run_coroutine_threadsafe(work, self._worker().loop)

    async def ask(self, question: Question) -> ModelReply:
        """The first usable answer, from any event loop."""
        deadline = time.monotonic() + self.settings.writing_seconds
        return await asyncio.wrap_future(self.submit(self.first(self.settings.models, question, deadline)))

    async def first(self, models: Sequence[Model], question: Question, deadline: float) -> ModelReply:
        """The next model is asked when one fails, or has used its share of the time and may still answer."""
        if reached := self._meter.exhausted(self.settings):
            return ModelReply(None, "", [Use(models[0].id, problem=reached)])
        waiting, uses = list(models), list[Use]()
        running: dict[asyncio.Task[Any], Model] = {}
        value, by = None, ""
        try:
            while value is None and (waiting or running):
                share = _share(deadline - time.monotonic(), len(waiting))
                if waiting:
                    model = waiting.pop(0)
                    running[asyncio.create_task(self._attempt(model, question, deadline, uses))] = model
                done, _ = await asyncio.wait(running, timeout=share, return_when=asyncio.FIRST_COMPLETED)
                for task in [task for task in running if task in done]:
                    model = running.pop(task)
                    if value is None:
                        value, by = task.result(), model.id
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
        return ModelReply(value, by if value is not None else "", uses)

    async def _attempt(self, model: Model, question: Question, deadline: float, uses: list[Use]) -> Any:
        from holdwire.review.endpoint import completion_of

        worker, started = self._worker(), time.monotonic()
        endpoint = completion = listing = None
        problem, billed = "another model answered first", False
        try:
            endpoint = worker.endpoint(model)
            async with asyncio.timeout(deadline - time.monotonic()), worker.slots[model.id, model.url]:
                if reached := self._meter.exhausted(self.settings):  # while this waited for its slot
                    raise Unusable(reached)
                billed = True
                if endpoint:
                    listing = endpoint.listing(model)
                    completion = await endpoint.complete(model, question)
                else:
                    completion = completion_of(await local.answer(model, question))
            if listing and not listing.done():
                part, most = _PRICE_WAIT
                await asyncio.wait([listing], timeout=min((deadline - time.monotonic()) * part, most))
            value, problem = _read(completion, question), ""
        except TimeoutError:
            value, problem = None, "no answer in time" if billed else "too many requests were ahead of it"
        except HoldwireError as error:
            value, problem = None, error.message
            billed = completion is not None or isinstance(error, Wasted)
        finally:
            ms = round((time.monotonic() - started) * 1000, 1)
            if billed:  # a provider may charge for a request that was given up
                taken, given, estimated = _tokens(question, completion)
                price = endpoint.prices.get(model.id) if endpoint else None
                cost = taken * price[0] + given * price[1] if price else None
                uses.append(Use(model.id, ms, taken, given, cost, problem, estimated))
                self._meter.add(uses[-1])
            else:
                uses.append(Use(model.id, ms, problem=problem))
        return value

    def close(self) -> None:
        with self._lock:
            worker, self._open = self._open, None
        atexit.unregister(self.close)
        if worker and worker.pid == os.getpid():
            worker.loop.call_soon_threadsafe(worker.loop.stop)
            worker.thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _share(left: float, unasked: int) -> float | None:
    """How long the next model has to itself. The last has all the time that is left."""
    return left / unasked if unasked > 1 else None


def _read(completion: "Completion", question: Question) -> Any:
    said = completion.choices[0].message if completion.choices else None
    if said is None or not (said.content or said.tool_calls):
        raise Unusable("the answer is empty")
    return parse(said.content or "", question.shape) if question.shape else said


def _tokens(question: Question, completion: "Completion | None") -> tuple[int, int, bool]:
    """Tokens in and out, and whether they are estimated."""
    usage = completion.usage if completion else None
    if usage and usage.prompt_tokens:
        return usage.prompt_tokens, usage.completion_tokens or 0, False
    sent, got = msgspec.json.encode(question.messages), msgspec.json.encode(completion and completion.choices)
    return len(sent) // _BYTES_A_TOKEN, len(got) // _BYTES_A_TOKEN if completion else 0, True
