"""Each door as a real process behind one function, and the command line in this process."""

import contextlib
import io
import itertools
import json
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

from holdwire import cli
from holdwire.doors.hooks import launch
from holdwire.wire import loopback
from tests.doors.hooks.driver import Player, through_command
from tests.doors.mcp import rig
from tests.doors.proxy.rig import Model, replies
from tests.server.rig import client

HOLDWIRE = [sys.executable, "-m", "holdwire"]


class Door(NamedTuple):
    pid: int
    runs: Callable  # whether (tool, args, result) was let through; the result is then reported


def command(*words):
    """The exit status and all that was printed. Any other exception would have been a traceback."""
    printed = io.TextIOWrapper(io.BytesIO(), write_through=True)
    argv = ["holdwire", *map(str, words)]
    with mock.patch.multiple(sys, argv=argv, stdin=io.StringIO(), stdout=printed, stderr=printed):
        try:
            cli.main()
        except SystemExit as end:
            return end.code, printed.buffer.getvalue().decode()


@contextlib.contextmanager
def started(words, logs):
    with rig.started(words, stderr=subprocess.PIPE) as piped:
        try:
            yield piped
        finally:
            piped.process.terminate()
            with contextlib.suppress(BrokenPipeError):
                piped.process.stdin.close()
            logs.append(piped.process.stderr.read())


@contextlib.contextmanager
def http(home, logs):
    token = json.loads(command("token", "create", "--role", "agent", "--name", next(_NAMES), "--json")[1])
    with (
        started([*HOLDWIRE, "serve", "--port", 0, "--json"], logs) as server,
        client(server.receive()["url"], token["token"]) as agent,
    ):

        def runs(tool, args, result):
            who = {"agent": "bot", "session": "s"}
            answer = agent.post("/v1/check", json={**who, "tool": tool, "args": args}).json()
            if allowed := answer.get("verdict") == "allow":
                agent.post("/v1/observe", json={**who, "id": answer["id"], "result": result})
            return allowed

        agent.get("/healthz")
        yield Door(server.process.pid, runs)


@contextlib.contextmanager
def hooks(home, logs):
    player = Player("claude-code", through_command(home))

    def runs(tool, args, result):
        if allowed := player.call(tool, args).verdict == "allow":
            player.result(tool, args, result)
        return allowed

    try:
        player.prompt("Go on.")
        yield Door(launch.running(home), runs)
    finally:
        launch.stop(home)


@contextlib.contextmanager
def gateway(home, logs):
    heard = home.with_name(f"{home.name}-server")
    with started([*HOLDWIRE, "mcp", "--hold-seconds", 0, "--", *rig.scripted(heard)], logs) as piped:

        def runs(tool, args, result):
            log = heard.with_suffix(".log")
            before = log.stat().st_size
            piped.ask(rig.call(next(_NAMES), tool, args, reply=rig.text(result)))
            return log.stat().st_size > before

        piped.ask(rig.request(0, "ping"))
        yield Door(piped.process.pid, runs)


@contextlib.contextmanager
def proxy(home, logs):
    model, messages = Model(), [{"role": "user", "content": "Go on."}]
    with (
        loopback.running(model) as upstream,
        started(
            [*HOLDWIRE, "proxy", "--upstream", upstream, "--port", 0, "--hold-seconds", 0, "--json"], logs
        ) as piped,
        client(piped.receive()["url"]) as agent,
    ):

        def runs(tool, args, result):
            model.script.clear()
            model.script.append([replies.Call(tool, args)])
            reply = agent.post("/v1/chat/completions", json={"model": "m", "messages": messages})
            if allowed := b'"tool_calls":[{' in reply.content:
                message = reply.json()["choices"][0]["message"]
                answer = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": result}
                messages.extend([message, answer])
            return allowed

        yield Door(piped.process.pid, runs)


_NAMES = (f"n{number}" for number in itertools.count())
DOORS = (http, hooks, gateway, proxy)
