import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from holdwire.errors import HoldwireError
from holdwire.fleet.access import open_fleet
from holdwire.state.tokens import Tokens
from tests.server.rig import client, eventually, process

POLICY = "version: 1\nrules: [{id: no-launch, tool: launch, verdict: deny}]\n"


def test_load_then_backtest_with_no_server(guard, cli, tmp_path):
    assert "2,000 synthetic calls" in cli("fleet", "load", "--rows", 2000).stdout
    guard.session("\x1b[2Jbot").check("launch", {})
    (tmp_path / "p.yaml").write_text(POLICY)
    shown = cli("policy", "backtest", "p.yaml").stdout
    assert "1 of 2,001 decisions would change" in shown and "2,000 calls are synthetic" in shown
    assert "no-launch" in shown and "\x1b" not in shown
    (tmp_path / "p.yaml").write_text("version: 1\nrule: []")
    assert "p.yaml:2" in cli("policy", "backtest", "p.yaml").stderr


def test_a_second_command_waits_for_the_first(home, fleet):
    told = []
    with (
        pytest.raises(HoldwireError, match="another command has the store"),
        open_fleet(home, told.append, 1.2),
    ):
        pass
    assert told == ["waiting for the store, which another command has open"]


def test_commands_and_routes_share_the_servers_store(guard, home, cli, tmp_path, monkeypatch):
    secret = Tokens(guard.control).create("operator", "lee", "test")[1]
    (tmp_path / "p.yaml").write_text(POLICY)
    with process(home) as (server, url), client(url, secret) as http:

        def launch():
            body = {"agent": "bot", "session": "s", "tool": "launch", "args": {}}
            assert http.post("/v1/check", json=body).json()["verdict"] == "allow"

        with open_fleet(home):  # a command has the store while the server starts
            launch()
        assert http.get("/v1/fleet").json()["calls"] == 1
        assert cli("fleet", "load", "--rows", 500).returncode == 0
        launch()
        result = json.loads(cli("policy", "backtest", "p.yaml", "--json").stdout)
        assert (result["events"], result["changed"]) == (502, 2) and result["elapsed_ms"] > 0
        assert "system.wipe" not in (shown := cli("fleet", "heatmap").stdout) and "synthetic-coder" in shown
        assert "502" in cli("fleet", "query", "-", input="SELECT count() FROM calls").stdout
        with monkeypatch.context() as elsewhere:
            elsewhere.setenv("HOLDWIRE_HOME", str(tmp_path / "elsewhere"))
            elsewhere.setenv("HOLDWIRE_SERVER", url)
            elsewhere.setenv("HOLDWIRE_TOKEN", secret)
            assert "2 of 502" in cli("policy", "backtest", "p.yaml").stdout
            assert "synthetic-coder" in cli("fleet", "heatmap").stdout
            assert "502" in cli("fleet", "query", "SELECT count() FROM calls").stdout
        assert "every decision" in http.get("/v1/fleet/tables").json()["calls"]
        assert http.post("/v1/fleet/query", json={"sql": "DROP TABLE calls"}).status_code == 400
        assert http.post("/v1/policy/backtest", json={"text": "rule: 1"}).status_code == 400

        (worker,) = psutil.Process(server.pid).children()
        os.kill(worker.pid, signal.SIGKILL)
        launch()
        eventually(lambda: http.get("/v1/fleet").status_code == 200)
        assert http.post("/v1/policy/backtest", json={"text": POLICY}).json()["changed"] == 3
        assert len(http.post("/v1/fleet/calls", json={"agent": "bot"}).json()["calls"]) == 3
        assert http.get("/v1/fleet/heatmap?synthetic=false").json()["agents"][0]["agent"] == "bot"
        assert http.get("/v1/fleet/risks?synthetic=false").json()["risks"] == []
        assert "FROM hours" in http.get("/v1/fleet/receipts").json()[0]["sql"]
        assert "from 4 records" in cli("fleet", "rebuild").stdout
        (worker,) = psutil.Process(server.pid).children()
    eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_without_the_extra_commands_name_it_and_the_server_runs(tmp_path):
    script = """
import os, pathlib, sys
sys.modules["chdb"] = sys.modules["clickhouse_connect"] = None
from holdwire.cli import main
from tests.server.rig import serving
with serving(pathlib.Path(os.environ["HOLDWIRE_HOME"])) as rig:
    print(rig.check("look")["verdict"], rig.viewer.get("/v1/fleet").status_code)
main()
"""
    (tmp_path / "p.yaml").write_text(POLICY)
    command = [sys.executable, "-c", script, "policy", "backtest", tmp_path / "p.yaml", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (2, "allow 503\n")
    assert "holdwire[fleet]" in done.stderr
