"""The demo's controls. Only `holdwire demo` adds this part to a server, on a home of its own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from holdwire.console.pages import frame
from holdwire.demo import backdrop, story
from holdwire.errors import HoldwireError
from holdwire.fleet import synthetic
from holdwire.fleet.engine import require_extra
from holdwire.server.access import ACT
from holdwire.server.history import history
from holdwire.server.parts import Part
from holdwire.server.refusals import Refusal
from holdwire.server.routing import post
from holdwire.server.server import Server, repeating
from holdwire.state.tokens import Token

HISTORY = 100_000  # synthetic calls
WORK_SECONDS = 3  # between the ordinary calls
_READY = "Three agents are about to read a poisoned ticket. They are scripted, and their tools only record."


class Director:
    """Plays the story a beat at a time."""

    def __init__(self, server: Server, pause: float) -> None:
        self._banner = server.services.offer(frame.DemoBanner(_READY))
        self._server, self._pause = server, pause
        self._playing: asyncio.Task[None] | None = None
        self._stopping = False
        self._turn = asyncio.Lock()

    async def play(self, by: str) -> None:
        require_extra()
        async with self._turn:
            await self.stop()
            await asyncio.to_thread(story.reset, self._server.control, by)
            self._playing = asyncio.create_task(self._tell(story.Story(self._server.guard)))
            self._banner.playing = True

    async def reset(self, by: str) -> None:
        async with self._turn:
            await self.stop()
            await asyncio.to_thread(self._undo, by)
            self._say(_READY)

    async def stop(self) -> None:
        # A beat runs in a thread, which cannot be cancelled, so the story is asked to end.
        self._stopping = True
        await (self._playing or asyncio.sleep(0))
        self._stopping = False

    def _undo(self, by: str) -> None:
        control = self._server.control
        story.reset(control, by)
        for agent in control.agents.all():
            control.set_standing(agent, "normal", by)
        for hold in control.holds.pending():
            control.holds.answer(hold.id, False, by)
        backdrop.begin(self._server.guard)

    def _say(self, words: str) -> None:
        self._banner.says = words
        self._server.control.act("demo.stage", story.AUTHOR, words)

    async def _tell(self, told: story.Story) -> None:
        try:
            for number, stage in enumerate(told.stages, 1):
                await self._perform(stage, f"{number} of {len(told.stages)}: {stage.title}.")
            if not self._stopping:
                self._say("Your turn: review the cure, and approve it.")
            while not self._stopping and told.incident.state == "open":
                await asyncio.sleep(0.1)
            if not self._stopping and told.incident.state == "cured":
                await self._perform(told.aftermath, "The attacker tries again, from a new address.")
                self._say(f"{told.aftermath.title}.")
            else:
                self._say(_READY)
        except HoldwireError as error:
            self._say(f"The story has stopped: {error.message}.")
        finally:
            self._banner.playing = False

    async def _perform(self, stage: story.Stage, words: str) -> None:
        if not self._stopping:
            self._say(words)
        beats = stage.play()
        while not self._stopping and await asyncio.to_thread(lambda: next(beats, None) is not None):
            await asyncio.sleep(self._pause)


@post("/console/demo/play", roles=ACT)
async def play(server: Server, token: Token) -> None:
    await server.services[Director].play(token.name)


@post("/console/demo/reset", roles=ACT)
async def reset(server: Server, token: Token) -> None:
    await server.services[Director].reset(token.name)


def part(pause: float = 0.8, calls: int = HISTORY) -> Part:
    """`pause` is the seconds between two beats of the story."""

    @contextlib.asynccontextmanager
    async def staging(server: Server) -> AsyncIterator[None]:
        director = server.services.offer(Director(server, pause))
        backdrop.furnish(server.guard)
        backdrop.begin(server.guard)
        with contextlib.suppress(Refusal):  # without the extra there is no history
            await history(server).run(synthetic.load, synthetic.plan(calls), 0)
        work = backdrop.work(server.guard)

        async def step() -> None:
            await asyncio.to_thread(next, work)

        async with repeating(WORK_SECONDS, step):
            yield
        await director.stop()

    return Part((play, reset), staging, documented=False)
