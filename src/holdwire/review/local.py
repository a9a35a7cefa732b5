"""Models that are not behind a URL: a function of the user's, and their installed Claude Code."""

import asyncio
import contextlib
import inspect
import os
import re
import tempfile
import threading
from concurrent.futures import Future
from functools import cache
from subprocess import DEVNULL, PIPE

from holdwire.review.prompts import Message, Question, Unusable, tidy
from holdwire.review.settings import Model, Reviewer

# No tools, hooks, MCP servers, skills or memory files, and no transcript.
_HEADLESS = ("-p", "--safe-mode", "--tools", "", "--strict-mcp-config", "--no-session-persistence")


async def answer(model: Model, question: Question) -> str:
    try:
        if model.function is None:
            return await _claude_code(model.id, question.messages)
        reply = await asyncio.wrap_future(_in_thread(model.function, question.messages))
        if inspect.isawaitable(reply):
            work = asyncio.run_coroutine_threadsafe(asyncio.wait_for(reply, None), _users_loop(os.getpid()))
            reply = await asyncio.wrap_future(work)
    except Unusable:
        raise
    except Exception as error:
        raise Unusable(tidy(f"{type(error).__name__}: {error}", 160)) from None
    if not isinstance(reply, str):
        raise Unusable(f"the function returned a `{type(reply).__name__}`, not the model's text")
    return reply


@cache
def _users_loop(pid: int) -> asyncio.AbstractEventLoop:
    """For each process. On the loop that keeps the deadline, a coroutine that blocks would stop the clock."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="holdwire-review", daemon=True).start()
    return loop


def _in_thread(function: Reviewer, messages: list[Message]) -> Future[object]:
    """A daemon thread, as a pool would wait at exit for a function that hangs."""
    future = Future[object]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function([dict(message) for message in messages]))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="holdwire-review", daemon=True).start()
    return future


async def _claude_code(name: str, messages: list[Message]) -> str:
    system, *rest = (message["content"] or "" for message in messages)
    # The client would attach the file that `@path` names. In JSON, the escape means the same character.
    text = re.sub(r"(?<![A-Za-z0-9])@", r"\\u0040", "\n\n".join(rest))
    command = ("claude", *_HEADLESS, f"--model={name}", "--system-prompt", system)
    with tempfile.TemporaryDirectory() as empty:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, cwd=empty
        )
        try:
            said = (await process.communicate(text.encode()))[0].decode(errors="replace")
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
    if process.returncode:
        raise Unusable(f"`claude` ended with status {process.returncode}: {tidy(said, 160)}")
    return said
