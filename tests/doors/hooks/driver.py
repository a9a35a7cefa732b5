"""Plays a client's side of a session, through the door in this process or through the real hook command."""

import json
import os
import time

from holdwire.clients.catalogue import CLIENTS
from holdwire.doors.hooks import probe, settings, trust
from holdwire.doors.hooks.door import HookRequest
from tests.table import CWD


def through_door(door, waiting=lambda: False):
    return lambda client, hook, data: door.answer(HookRequest(client, hook, data, os.getpid(), waiting))


def through_command(home, wait=0):
    return lambda client, hook, data: probe.run(settings.command(client, hook, home, wait), data, 100)


class Player:
    def __init__(self, name, send, session="s1", cwd=CWD):
        self.client, self.session, self.cwd = CLIENTS[name], session, str(cwd)
        self._send = send
        self._prompt = ""

    def raw(self, hook, data):
        return self._send(self.client, hook, data)

    def fire(self, hook, tool="", args=None, text="", **extra):
        fields = probe.payload(self.client, hook, self.session, self.cwd, tool, args, text)
        return self.raw(hook, json.dumps({**fields, **extra}).encode())

    def prompt(self, text, **extra):
        self._prompt = text
        if hook := probe.hook_for(self.client, "prompt"):
            self.fire(hook, text=text, **extra)

    def call(self, tool, args, **extra):
        hook = probe.hook_for(self.client, "call", tool)
        return probe.outcome(self.client, self.fire(hook, tool, args, self._prompt, **extra))

    def shell(self, command, **extra):
        return self.call(*probe.shell(self.client, command), **extra)

    def result(self, tool, args, result, **extra):
        text = result if isinstance(result, str) else json.dumps(result)  # as an MCP server gives it
        return self.fire(probe.hook_for(self.client, "result"), tool, args, text, **extra)


def verdicts(player, case):
    """A case's verdicts, with its shell tool under the client's own name."""
    found = []
    for step in case["steps"]:
        if "prompt" in step:
            player.prompt(step["prompt"])
            continue
        tool, args = step["tool"], step.get("args", {})
        if tool == "shell" and args.keys() == {"command"}:
            tool, args = probe.shell(player.client, args["command"])
        verdict, reason = player.call(tool, args)
        found.append("hold" if reason.startswith("Holdwire held") else verdict)
        if verdict == "allow" and "result" in step:
            player.result(tool, args, step["result"])
    return found


def trust_in_codex():
    """What Codex stores when the user trusts the hooks in `/hooks`."""
    with (trust.CODEX.user_folder() / "config.toml").open("a") as config:
        for key, digest in trust.fingerprints(trust.CODEX.settings(None)):
            config.write(f'[hooks.state."{key}"]\ntrusted_hash = "{digest}"\n')


def eventually(look):
    """What `look` returns, as soon as that is anything."""
    for _ in range(6000):
        if found := look():
            return found
        time.sleep(0.01)
    raise AssertionError("it never happened")
