"""A real server on a free loopback port, in a thread or as a process, with a client for each role."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time

import httpx

from holdwire import Guard
from holdwire.console.parts import PARTS
from holdwire.server.server import Server
from holdwire.server.serving import Serving
from holdwire.server.settings import ServerSettings
from holdwire.state.tokens import ROLES
from holdwire.wire import loopback


def client(url, secret=None):
    headers = {"authorization": f"Bearer {secret}"} if secret else {}
    # Plain HTTP only, and loading the certificate store would take longer than most tests.
    return httpx.Client(base_url=url, headers=headers, verify=False, trust_env=False, timeout=60)


class Rig:
    """Each role, such as `agent`, and `nobody` is a client; `secrets` has their tokens by role."""

    def __init__(self, server, url, stack):
        self.server, self.url, self.home, self.control = server, url, server.home, server.control
        self._stack = stack
        self.secrets = {role: self.token(role, f"the-{role}") for role in ROLES}
        for role in ROLES:
            setattr(self, role, self.client(self.secrets[role]))
        self.nobody = self.client(None)

    def token(self, role, name, *agents):
        return self.server.tokens.create(role, name, "test", agents)[1]

    def client(self, secret):
        return self._stack.enter_context(client(self.url, secret))

    def check(self, tool, args=None, agent="bot", session="s", **more):
        body = {"agent": agent, "session": session, "tool": tool, "args": args or {}, **more}
        return self.agent.post("/v1/check", json=body).raise_for_status().json()

    def act(self, path, **body):
        return self.operator.post(path, json=body).raise_for_status().json()

    def read(self, path, **query):
        return self.viewer.get(path, params=query).raise_for_status().json()


@contextlib.contextmanager
def serving(home, port=0, parts=PARTS, uvicorn=None, **settings):
    with contextlib.ExitStack() as stack:
        guard = stack.enter_context(Guard(home=home, door="http"))
        listener = stack.enter_context(loopback.listen(port))
        url = loopback.address(listener)
        server = Server(guard, ServerSettings(url, **settings))
        running = Serving(server, parts, **uvicorn or {})
        thread = threading.Thread(target=running.run, args=([listener.dup()],), daemon=True)
        thread.start()
        try:
            yield Rig(server, url, stack)
        finally:
            running.should_exit = True
            thread.join()


@contextlib.contextmanager
def process(home, *options):
    """`holdwire serve`, as its process and its address."""
    command = [sys.executable, "-m", "holdwire", "serve", "--port", "0", "--json", *map(str, options)]
    env = {**os.environ, "HOLDWIRE_HOME": str(home)}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as child:
        try:
            yield child, json.loads(child.stdout.readline())["url"]
        finally:
            child.kill()


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value
