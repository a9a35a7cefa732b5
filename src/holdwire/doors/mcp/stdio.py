"""The gateway between this process's standard streams and a server that it starts, or a remote one."""

import asyncio
import contextlib
import os
import re
import select
import selectors
import signal
import stat
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import uvloop

from holdwire.analysis.secrets import redact
from holdwire.doors.mcp import messages, waiting
from holdwire.doors.mcp.messages import MAX_BYTES, Lines, Unreadable
from holdwire.doors.mcp.relay import Command, Relay, Request, ToClient, ToServer
from holdwire.doors.mcp.screener import Screener
from holdwire.errors import HoldwireError
from holdwire.plain import clip
from holdwire.text import shorten, visible

if TYPE_CHECKING:
    from holdwire.doors.mcp.remote import Remote

LAST_ANSWERS_SECONDS = 10.0  # for requests still open when the client's input ends
GRACE_SECONDS = 1.0  # for the server to end: once after its input closes, and once after SIGTERM
CHUNK = 1 << 16
_TICK_SECONDS = 0.5
_SLOW_SECONDS = 0.02  # without reading, after which a client counts as slow
_PRIVATE = re.compile("HOLDWIRE_(?!HOME$)")  # tokens, keys and webhooks are none of a server's business
# Its input closes however this process ends, SIGKILL included.
_WATCHDOG = 'read -r _; kill -s KILL -- "-$0"'


def run(screener: Screener, server: "Sequence[str] | Remote") -> None:
    """Relay until the client leaves. Raises `HoldwireError` if the server cannot start, or ends first."""
    with asyncio.Runner(loop_factory=_new_loop) as runner:
        runner.run(_Gateway(screener).serve(server))


def _new_loop() -> asyncio.AbstractEventLoop:
    if stat.S_IFMT(os.fstat(0).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK):
        return uvloop.new_event_loop()
    return asyncio.SelectorEventLoop(selectors.SelectSelector())  # slower, but it takes a plain file too


def _start(command: Sequence[str]) -> subprocess.Popen[bytes]:
    environment = {name: value for name, value in os.environ.items() if not _PRIVATE.match(name)}
    try:
        return subprocess.Popen(
            command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, start_new_session=True
        )
    except OSError as error:
        raise HoldwireError(
            f"cannot start the server `{command[0]}`: {(error.strerror or '').lower()}",
            help="check the command after `--`",
        ) from None


def _watch(descriptor: int, take: Callable[[bytes], None]) -> None:
    """Give `take` the bytes that arrive, and nothing once they have ended."""
    loop, blocking = asyncio.get_running_loop(), os.get_blocking(descriptor)

    def read() -> None:
        try:
            chunk = os.read(descriptor, CHUNK)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        if not chunk:
            loop.remove_reader(descriptor)
        take(chunk)

    loop.add_reader(descriptor, read)
    os.set_blocking(descriptor, blocking)  # uvloop changes it, also for other processes that share it


def write_line(data: bytes, before_waiting: Callable[[], None] = lambda: None) -> None:
    """To the client. Waiting for a slow one is what holds the server back."""
    rest, blocking = memoryview(data + b"\n"), os.get_blocking(1)
    os.set_blocking(1, False)
    try:
        while rest:
            try:
                rest = rest[os.write(1, rest) :]
            except BlockingIOError:
                if not select.select([], [1], [], _SLOW_SECONDS)[1]:
                    before_waiting()
                    select.select([], [1], [])
    finally:
        os.set_blocking(1, blocking)


class _Gateway:
    def __init__(self, screener: Screener) -> None:
        self._screener = screener
        screener.defers = True
        self._relay = Relay(screener)
        self._from_client, self._from_server = Lines(), Lines()
        self._waits: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._client_left = self._interrupted = self._exited = self._silent = False
        self._fault = ""

    async def serve(self, server: "Sequence[str] | Remote") -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt)
        await (self._serve_local(server) if isinstance(server, Sequence) else self._serve_remote(server))

    async def _serve_remote(self, remote: "Remote") -> None:
        from holdwire.doors.mcp.bridge import Bridge

        bridge = Bridge(
            remote, self._relay, lambda data: self._read_server(data.replace(b"\n", b" ") + b"\n")
        )
        self._to_server: Callable[[bytes], None] = bridge.write
        await self._until_over()
        await self._last_answers()
        self._do(self._relay.fail("the gateway has ended"))
        await bridge.close()

    async def _serve_local(self, command: Sequence[str]) -> None:
        loop = asyncio.get_running_loop()
        server = _start(command)
        assert server.stdout
        watch = ["/bin/sh", "-c", _WATCHDOG, str(server.pid)]
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(watch, stdin=subprocess.PIPE, start_new_session=True, **quiet):
            threading.Thread(target=self._reap, args=(server, loop), daemon=True).start()
            self._input, _ = await loop.connect_write_pipe(asyncio.Protocol, server.stdin)
            self._to_server = self._write_input
            _watch(server.stdout.fileno(), self._read_server)
            await self._until_over()
            left = self._client_left or self._interrupted
            by_itself = await self._stop(server.pid)
        loop.remove_reader(server.stdout.fileno())
        status = server.returncode
        how = f"was killed by signal {-status}" if status and status < 0 else f"exited with status {status}"
        how = how if by_itself else "stopped answering, and was ended"
        reason = self._fault or f"the server `{self._screener.server}` {how}"
        unanswered = self._relay.fail(reason)
        self._do(unanswered)
        if not self._interrupted and (unanswered or (not left and (status or self._fault))):
            raise HoldwireError(reason, help="its own messages, if any, are above")

    def _reap(self, server: subprocess.Popen[bytes], loop: asyncio.AbstractEventLoop) -> None:
        server.wait()
        self._exited = True
        with contextlib.suppress(RuntimeError):  # the loop has ended
            loop.call_soon_threadsafe(self._changed.set)

    async def _until_over(self) -> None:
        _watch(0, self._read_client)
        while not await self._until(self._is_over, _TICK_SECONDS):
            self._tick()
        asyncio.get_running_loop().remove_reader(0)
        for request in list(self._relay.held.values()):
            self._do(self._relay.settle(request, time.monotonic()))

    async def _last_answers(self) -> None:
        await self._until(
            lambda: self._interrupted or self._exited or self._silent or not self._relay.sent,
            min(LAST_ANSWERS_SECONDS, self._screener.settings.silent_seconds),
        )

    def _is_over(self) -> bool:
        return self._client_left or self._interrupted or self._exited or self._silent or bool(self._fault)

    def _tick(self) -> None:
        self._do(self._relay.overdue(time.monotonic(), self._screener.settings.silent_seconds))
        with contextlib.suppress(HoldwireError):
            if self._screener.released():
                self._do([ToClient(messages.notification("notifications/tools/list_changed"))])

    async def _stop(self, group: int) -> bool:
        """End the server and its children. Says whether the server had ended by itself."""
        self._input.close()
        if not self._fault:
            await self._last_answers()
            await self._until(lambda: self._exited or self._interrupted, GRACE_SECONDS)
        by_itself = self._exited
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
            await self._until(lambda: self._exited and self._silent, GRACE_SECONDS)
        return by_itself

    async def _until(self, condition: Callable[[], bool], seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    self._changed.clear()
                    await self._changed.wait()
        return condition()

    def _interrupt(self) -> None:
        self._interrupted = True
        self._changed.set()

    def _read_client(self, chunk: bytes) -> None:
        for line in self._from_client.feed(chunk or b"\n"):
            self._do(self._relay.from_client(line, time.monotonic()))
        if not chunk:
            self._client_left = True
            self._changed.set()

    def _read_server(self, chunk: bytes) -> None:
        for line in self._from_server.feed(chunk or b"\n"):
            if line is None:  # whose answer it was cannot be told
                self._do(self._relay.fail(f"the server sent a message larger than {MAX_BYTES >> 20} MB"))
                continue
            try:
                self._do(map(ToClient, self._relay.from_server(line, time.monotonic())))
            except Unreadable as error:
                shown = shorten(redact(clip(line.decode(errors="replace"), redact)), 200)
                self._screener.warn(visible(f"holdwire: {error.message}: {shown}"))
        self._screener.prepare()
        self._silent |= not chunk
        if self._client_left or self._silent:
            self._changed.set()

    def _do(self, commands: Iterable[Command]) -> None:
        for command in commands:
            if isinstance(command, ToClient):
                try:
                    write_line(
                        command.data, self._screener.prepare
                    )  # a slow client must not lock the session
                except OSError:
                    self._interrupt()
            elif isinstance(command, ToServer):
                self._to_server(command.data)
            else:
                task = asyncio.create_task(self._wait(command))
                self._waits.add(task)
                task.add_done_callback(self._waits.discard)

    def _write_input(self, data: bytes) -> None:
        if self._input.is_closing():
            self._silent = True
            self._changed.set()
        elif self._input.get_write_buffer_size() > 2 * MAX_BYTES:
            self._fault = f"the server `{self._screener.server}` has stopped reading"
            self._changed.set()
        else:
            self._input.write(data + b"\n")

    async def _wait(self, request: Request) -> None:
        async def tell(data: bytes) -> None:
            self._do([ToClient(data)])

        self._do(await waiting.wait(self._relay, request, tell))
