"""A guard's link to its server: threads that listen, report and ship. No call waits for these."""

import atexit
import contextlib
import logging
import os
import random
import threading
import time
from collections.abc import Callable

from holdwire.edge.claims import Claims
from holdwire.edge.client import TIMEOUT, Client, RequestRefused, Unreachable, address
from holdwire.edge.mirror import Mirror
from holdwire.edge.protocol import Poll, PollResponse
from holdwire.edge.reports import Reporter
from holdwire.errors import HoldwireError
from holdwire.state import Control
from holdwire.state.enrolment import Enrolment

log = logging.getLogger("holdwire")

WAIT_SECONDS = 25  # under the idle time-out of common proxies
SETTLE_SECONDS = 0.03  # before asking again, so that the server first tells every other guard
REPORT_SECONDS = 0.1
SHIP_SECONDS = 0.5
HURRY_SECONDS = 0.01  # the least between two shipments that could not wait
RETRY_SECONDS = (0.1, 2.0)  # first and longest
BRIEF_SECONDS = 2.0  # that starting or closing waits for a server, if a configuration is here


class Link:
    def __init__(self, control: Control, enrolment: Enrolment) -> None:
        self._control = control
        self._enrolment = enrolment
        self.mirror = Mirror(control, address(enrolment.url))
        self._reporter = Reporter(control, self.mirror)
        self.claims = Claims(lambda: self._reporter.key, lambda: self._client(BRIEF_SECONDS))
        self._replies = ""
        self._pid = 0
        self._closed = False
        self._urgent = threading.Event()

    def catch_up(self) -> None:
        """Before the first call: fetch the configuration, and learn whether this home's chains can go on.

        Raises if the server refuses to give a configuration and the home has none from before.
        """
        self.mirror.restore_policy_file()
        known = self.mirror.digest()
        with contextlib.closing(self._client(BRIEF_SECONDS if known else 10)) as client:
            try:
                self._listen(client, wait=0)
            except HoldwireError as error:
                if known:
                    log.warning("the server's last configuration stays in force: %s", error.message)
                elif isinstance(error, Unreachable):
                    log.warning("%s", error)
                else:
                    raise
                return
            with contextlib.suppress(HoldwireError, OSError):  # the thread that ships tries again
                self._reporter.ship(client, now=True)

    def _client(self, timeout: float = TIMEOUT) -> Client:
        return Client(self._enrolment.url, self._enrolment.token, self._enrolment.authority, timeout)

    def keep_running(self) -> None:
        """Start the threads, in this process or again in a fork of it."""
        if self._pid == os.getpid() or self._closed:
            return
        if self._pid:
            self._reporter = Reporter(self._control, self.mirror)
            if self._pid != os.getppid():  # its parent has gone, so nobody has listened since
                self.catch_up()
        self._pid, self._stop, self._urgent = os.getpid(), threading.Event(), threading.Event()
        self._workers = []
        for work in self._listen, self._report, self._ship:
            client = self._client()
            thread = threading.Thread(
                target=self._repeat, args=(work, client), name="holdwire-link", daemon=True
            )
            self._workers.append((thread, client))
            thread.start()
        atexit.register(self.close)

    def _repeat(self, work: Callable[[Client], float], client: Client) -> None:
        pause, retry, problem = 0.0, RETRY_SECONDS[0], ""
        with contextlib.closing(client):
            while not self._stop.wait(pause):
                try:
                    pause, retry, problem = work(client), RETRY_SECONDS[0], ""
                except Exception as error:
                    if isinstance(error, Unreachable):  # it may come back from a backup, with less
                        self._reporter.has_asked = False
                    cause = "the server is away" if isinstance(error, Unreachable) else str(error)
                    if cause != problem and not self._stop.is_set():
                        log.warning("the link to the server failed, and will try again: %s", error)
                    pause, problem = retry * random.uniform(0.5, 1), cause
                    retry = min(retry * 2, RETRY_SECONDS[1])

    def _listen(self, client: Client, wait: float = WAIT_SECONDS) -> float:
        had, key = self.mirror.digest(), self._reporter.key
        news = client.post("/v1/edge/orders", Poll(key, had, self._replies, wait), PollResponse)
        if news.orders:
            self.mirror.take(news.orders, news.orders_digest, had, key)
        self.mirror.answer(news.replies)
        self._replies = news.replies_digest
        return SETTLE_SECONDS

    def _report(self, client: Client) -> float:
        self.claims.send_waiting(client)
        self._reporter.report(client)
        return REPORT_SECONDS

    def _ship(self, client: Client) -> float:
        if self._reporter.ship(client):
            return 0
        if self._urgent.wait(SHIP_SECONDS) and not self._stop.is_set():
            self._urgent.clear()
            self._control.ledger.checkpoint()  # only signed records are shipped
            self._reporter.ship(client, now=True)
            return HURRY_SECONDS
        return 0

    def hurry(self) -> None:
        """Ship what is recorded now, as the server's detector may have to act on it."""
        self._urgent.set()

    def close(self) -> None:
        """Stop, and briefly try to send what is left. The next guard on this home sends the rest."""
        atexit.unregister(self.close)
        was_running, self._closed = self._pid == os.getpid() and not self._closed, True
        if not was_running:
            return
        self._stop.set()
        self.claims.close()
        self._urgent.set()
        deadline = time.monotonic() + BRIEF_SECONDS
        for _, client in self._workers:
            client.interrupt()
        try:
            self.send_rest()
        except RequestRefused as error:
            log.warning("the server refuses this machine's records: %s", error)
        except (HoldwireError, OSError):
            pass
        for thread, client in self._workers:
            while thread.is_alive() and time.monotonic() < deadline:
                client.interrupt()
                thread.join(0.01)

    def send_rest(self) -> None:
        """Report and ship for a short while. Raises if the server is away, or refuses a chain."""
        reporter, deadline = Reporter(self._control, self.mirror), time.monotonic() + BRIEF_SECONDS
        with contextlib.closing(self._client(BRIEF_SECONDS)) as client:
            with contextlib.suppress(RequestRefused):
                reporter.report(client)
            self._control.ledger.checkpoint()
            while reporter.ship(client, now=True) and time.monotonic() < deadline:
                pass
