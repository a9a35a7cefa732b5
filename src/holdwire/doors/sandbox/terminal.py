"""A terminal of the sandbox's own, relayed to the user's.

A process that held the user's terminal could type commands into their shell, with `TIOCSTI`.
"""

import contextlib
import os
import select
import signal
import termios
import threading
import time
import tty
from collections.abc import Iterator
from typing import Any


class Terminal:
    def __init__(self) -> None:
        self._users = [number for number in (2, 1, 0) if os.isatty(number)]
        self._saved: list[Any] | None = None
        self._settings = threading.Lock()  # whoever holds it decides the mode of the user's terminal
        self.streams: list[int | None] = [None] * 3  # the sandbox's input, output and errors
        if self._users:
            self._outer, self._inner = os.openpty()
            termios.tcsetattr(self._inner, termios.TCSANOW, termios.tcgetattr(self._users[0]))
            self._resize()
            self.streams = [self._inner if number in self._users else None for number in range(3)]

    @contextlib.contextmanager
    def relayed(self) -> Iterator[None]:
        """Enter it once the sandbox has its streams, and leave it once the sandbox has ended."""
        if not self._users:
            yield
            return
        os.close(self._inner)
        signal.signal(signal.SIGWINCH, self._resize)
        output = threading.Thread(target=self._show)
        output.start()
        if 0 in self._users:
            threading.Thread(target=self._type, daemon=True).start()
        try:
            yield
        finally:
            output.join()
            self._settings.acquire()
            self._restore()

    def suspend(self) -> None:
        """Stop as the command has, until the user's shell continues the job."""
        with self._settings:
            self._restore()
            os.kill(os.getpid(), signal.SIGSTOP)
        if self._users:
            self._resize()

    def _resize(self, *_: object) -> None:
        with contextlib.suppress(termios.error):
            termios.tcsetwinsize(self._outer, termios.tcgetwinsize(self._users[0]))

    def _show(self) -> None:
        with contextlib.suppress(OSError):  # the last process has closed it
            while data := os.read(self._outer, 1 << 16):
                _write(self._users[0], data)

    def _type(self) -> None:
        with contextlib.suppress(OSError, termios.error):
            while True:
                with self._settings:
                    is_ours = _is_in_foreground()
                    if is_ours and self._saved is None:
                        self._take_keys()
                if not is_ours:
                    time.sleep(0.1)
                elif select.select([0], [], [], 0.1)[0]:
                    if not (data := os.read(0, 1 << 16)):
                        return
                    _write(self._outer, data)

    def _take_keys(self) -> None:
        self._saved = termios.tcgetattr(0)
        tty.setraw(0, termios.TCSANOW)
        if 1 not in self._users:  # the rest of a pipeline still prints there
            raw = termios.tcgetattr(0)
            raw[tty.OFLAG] = self._saved[tty.OFLAG]
            termios.tcsetattr(0, termios.TCSANOW, raw)

    def _restore(self) -> None:
        if self._saved:
            with contextlib.suppress(termios.error):  # the terminal has gone
                termios.tcsetattr(0, termios.TCSADRAIN, self._saved)
        self._saved = None


def _is_in_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # it is not the controlling terminal, so no shell shares it
        return True


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
