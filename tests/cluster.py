"""A real PostgreSQL in a scratch folder, on a free loopback port, and a relay that can cut the link to it."""

import atexit
import contextlib
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from functools import cache
from pathlib import Path

import psycopg

PASSWORD = "not-a-real-password"
KEY = "a key that is only for tests, 0123456789"
_FOUND = [
    *Path("/usr/lib/postgresql").glob("*/bin/initdb"),
    *Path(__file__).parents[1].glob(".tools/postgres/bin/initdb"),
]
PROGRAMS = _FOUND[0].parent if _FOUND else None


class Cluster:
    def __init__(self, *, fsync=False):
        self.folder = Path(tempfile.mkdtemp(prefix="holdwire-postgres-"))
        self._fsync = fsync
        self._as = {"cwd": self.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            user = pwd.getpwnam("nobody")
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            self._as |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        options = "-D", "data", "-U", "holdwire", "--pwfile=password", "-A", "scram-sha-256", "--no-sync"
        subprocess.run([PROGRAMS / "initdb", *options, "--locale=C", "-E", "UTF8"], check=True, **self._as)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.start()

    def start(self):
        options = (
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
            "-c",
            f"fsync={self._fsync}",
        )
        self._process = subprocess.Popen([PROGRAMS / "postgres", *options], **self._as)
        while True:
            with contextlib.suppress(psycopg.OperationalError):
                return self.run("SELECT 1")
            assert self._process.poll() is None, "PostgreSQL did not start"
            time.sleep(0.02)

    def crash(self):
        """Stop it with no checkpoint, so that it must recover."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)

    def url(self, schema="public", port=None):
        where = f"127.0.0.1:{port or self.port}/postgres"
        return f"postgresql://holdwire:{PASSWORD}@{where}?options=-csearch_path%3D{schema}"

    def new_schema(self):
        self.run(f"CREATE SCHEMA {(name := f's{os.urandom(6).hex()}')}")
        return name

    def run(self, sql, schema="public"):
        with psycopg.connect(self.url(schema), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None


@cache
def shared_cluster():
    """One for all the tests of a process."""
    atexit.register((cluster := Cluster()).close)
    return cluster


class Relay:
    """While it is cut, it passes nothing on and closes nothing. What was open then stays silent for good."""

    def __init__(self, target):
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._link = [self._listener], object()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._link = None

    def mend(self):
        self._link = object()

    def _accept(self):
        while True:
            try:
                near, _ = self._listener.accept()
            except OSError:
                return
            self._sockets.append(near)
            try:
                self._sockets.append(far := socket.create_connection(("127.0.0.1", self._target)))
            except OSError:
                near.close()
                continue
            for pair in (near, far), (far, near):
                pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pass_on, args=(*pair, self._link), daemon=True).start()

    def _pass_on(self, source, sink, link):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and link and link is self._link:
                sink.sendall(data)
        if link and link is self._link:
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
