"""The hooks' process, the MCP gateway and the proxy, each as its real command on one enrolled home."""

import contextlib

from holdwire import ledger
from holdwire.doors.hooks import launch
from holdwire.model import Decided
from holdwire.wire import loopback
from tests.doors.hooks.driver import Player, through_command
from tests.doors.mcp.rig import HOLDWIRE, call, said, scripted, started
from tests.doors.proxy.replies import Call
from tests.doors.proxy.rig import Model
from tests.server.rig import client, eventually, serving


def test_every_door_obeys_the_servers_quarantine_and_ships_its_records(home, tmp_path, cli):
    (home / "policy.yaml").unlink()
    with contextlib.ExitStack() as stack:
        rig, model = stack.enter_context(serving(tmp_path / "server")), Model()
        assert cli("enrol", rig.url, input=rig.secrets["agent"]).returncode == 0
        stack.callback(launch.stop, home)
        upstream = stack.enter_context(loopback.running(model))
        gateway = stack.enter_context(started([*HOLDWIRE, "--", *scripted(tmp_path / "tools.json")]))
        proxy = stack.enter_context(
            started(
                [*HOLDWIRE[:-1], "proxy", "--agent", "app", "--upstream", upstream, "--port", 0, "--json"]
            )
        )
        hooks = Player("claude-code", through_command(home))
        http = stack.enter_context(client(proxy.receive()["url"]))

        def through_proxy():
            model.script.append([Call("get_weather", {}, None)])
            body = {"messages": [{"role": "user", "content": f"Weather, take {len(model.requests)}"}]}
            return bool(
                http.post("/v1/chat/completions", json=body).json()["choices"][0]["message"].get("tool_calls")
            )

        doors = [
            lambda: hooks.shell("ls")[0] == "allow",
            lambda: said(gateway.ask(call(1, "get_weather"))) == "ran",
            through_proxy,
        ]
        made = []

        def runs():
            made.extend(ran := [door() for door in doors])
            return ran

        def shipped():
            return [e.record for e in ledger.read(rig.home) if e.is_shipped and isinstance(e.record, Decided)]

        assert runs() == [True] * 3
        eventually(lambda: len(shipped()) == 3)
        agents = {record.facts.agent for record in shipped()}
        for standing, ran in ("quarantined", False), ("normal", True):
            for agent in agents:
                rig.act("/v1/agents/standing", agent=agent, standing=standing)
            eventually(lambda ran=ran: runs() == [ran] * 3)
        eventually(lambda: len(shipped()) >= len(made))
        assert [record.verdict == "allow" for record in shipped()] == made
        assert len({r.door for r in shipped() if r.rule == "containment.quarantined"}) == 3
        assert ledger.verify(rig.home).ok
