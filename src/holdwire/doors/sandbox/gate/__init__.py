"""The only way out of the sandbox: a proxy that makes each request a call of the tool `network`.

`inside.py` leads programs here, and `authority.py` lets the gate read their TLS. `relay.py` serves one
connection: it reads a request (`messages.py`), has it judged (`checkpoint.py`), connects (`outside.py`) and
puts credentials back (`swap.py`). The facts come from `analysis/traffic`, and the verdicts from the policy.
"""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import uvloop

from holdwire.analysis import secrets
from holdwire.analysis.traffic import Network
from holdwire.analysis.traffic.credentials import Credentials
from holdwire.core.session import Session
from holdwire.doors.sandbox.gate import inside
from holdwire.doors.sandbox.gate.authority import Authority
from holdwire.doors.sandbox.gate.checkpoint import Checkpoint
from holdwire.doors.sandbox.gate.outside import Outside
from holdwire.doors.sandbox.gate.relay import Relay
from holdwire.errors import HoldwireError
from holdwire.flow.traffic import learn
from holdwire.policy.patterns import host_key
from holdwire.policy.schema import many

log = logging.getLogger("holdwire")

PORT = 3128
_MOST_CONNECTIONS = 400  # each takes two of the 1,024 files that a process can usually open


def warm() -> None:
    """Load and compile now what a run would need. It starts no thread, so the process may fork."""
    secrets.warm()
    Authority()
    Credentials(b"", {"WARM_TOKEN": "0f3b7c19d2e4"}).withhold({}, ())


class Gate(Checkpoint):
    def __init__(
        self,
        session: Session,
        environ: Mapping[str, str],
        folder: Path,
        *,
        port: int = PORT,
        logins: list[Path] | None = None,
        wait: float = 0,
        branch: str | None = None,
    ) -> None:
        """`environ` is the one outside. `folder` gets the certificate, and is shown inside at that path.

        A hold waits for `wait` seconds. `logins` and `branch` are as for `Network`.
        """
        place, policy = session.setting()
        settings = policy.document.network
        # The user's proxy, and its password, are for the gate alone.
        given = {name: value for name, value in environ.items() if not name.lower().endswith("_proxy")}
        for name, credential in settings.credentials.items():
            if credential.file:
                given[name] = _read(name, Path(place.home, credential.file.removeprefix("~/")))
        named = {
            name: tuple(host_key(host).removeprefix("*.") for host in many(credential.hosts))
            for name, credential in settings.credentials.items()
        }
        credentials = Credentials(session.guard.key, given)
        given = credentials.withhold(named, many(settings.keep))
        network = Network(place, given, credentials, settings.ports, logins=logins, branch=branch)
        super().__init__(session, network, Outside(environ), wait)
        self.environment = inside.prepare(given, self.network, folder, port, self.authority.certificate)
        self.ports = sorted(self.network.ports - {port})  # of this machine's loopback, to listen on inside
        self.disguise = credentials.disguise
        self._stop: Callable[[], object] | None = None

    def start(self, listener: socket.socket, forwards: Iterable[socket.socket] = ()) -> None:
        """Serve the proxy's socket, and one for each of `ports`, in a thread that closes them as it ends."""
        loop, ports = uvloop.new_event_loop(), {each: each.getsockname()[1] for each in forwards}
        ending = asyncio.Event()

        def run() -> None:
            try:
                with asyncio.Runner(loop_factory=lambda: loop) as runner:
                    runner.run(self._serve({listener: None, **ports}, ending))
            finally:
                for each in (listener, *ports):
                    each.close()

        self._stop = lambda: loop.call_soon_threadsafe(ending.set)
        self._thread = threading.Thread(target=run, name="holdwire-gate", daemon=True)
        self._thread.start()

    def close(self) -> None:
        if self._stop:
            with suppress(RuntimeError):  # it has ended by itself
                self._stop()
            self._thread.join(1)

    async def _serve(self, listeners: dict[socket.socket, int | None], ending: asyncio.Event) -> None:
        self._session.note_within_reach(lambda trail: learn(trail, self.network))
        loop = asyncio.get_running_loop()
        running: set[asyncio.Task[None]] = set()

        def accept(listener: socket.socket) -> None:
            with suppress(OSError):
                connection = listener.accept()[0]
                if len(running) >= _MOST_CONNECTIONS:
                    connection.close()
                    return
                connection.setblocking(False)
                running.add(task := loop.create_task(Relay(self, connection).run(listeners[listener])))
                task.add_done_callback(running.discard)

        # The command owns the terminal, and an error may quote a request.
        loop.set_exception_handler(lambda _, failure: log.debug("gate: %s", type(failure.get("exception"))))
        for listener in listeners:
            listener.setblocking(False)
            loop.add_reader(listener.fileno(), accept, listener)
        await ending.wait()
        self.outside.close()


def _read(name: str, path: Path) -> str:
    try:
        return path.read_text("utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "") or "it is not UTF-8 text"
        raise HoldwireError(f"cannot read `{path}`: {cause}", f"mend `network.credentials.{name}`") from error
