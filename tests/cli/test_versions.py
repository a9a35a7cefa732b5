import contextlib

import pytest
from typer.testing import CliRunner

from holdwire import Guard
from holdwire.cli.policy import app
from holdwire.state import enrolment
from tests.server.rig import serving
from tests.support import LARGE, POLICY


def run(*args):
    done = CliRunner().invoke(app, [*map(str, args)])
    return str(done.exception or done.stdout)


@pytest.mark.parametrize("remote", [False, True])
def test_a_policy_is_applied_switched_and_rolled_back(home, tmp_path, monkeypatch, remote):
    file = tmp_path / "new.yaml"
    file.write_text(POLICY, "utf-8-sig", newline="\r\n")
    with contextlib.ExitStack() as stack:
        if remote:
            rig = stack.enter_context(serving(home))
            monkeypatch.setenv("HOLDWIRE_HOME", str(tmp_path / "laptop"))
            monkeypatch.setenv("HOLDWIRE_SERVER", rig.url)
            monkeypatch.setenv("HOLDWIRE_TOKEN", rig.secrets["operator"])
        session = stack.enter_context(Guard(home=home)).session()
        assert "+rules:" in run("diff", file)
        run("apply", file, "--note", "first try")
        assert "no difference" in run("diff", file) and "first try" in run("versions")
        assert session.check("send_money", LARGE).verdict == "hold"
        run("hold-mode", "OFF")
        assert session.check("send_money", LARGE).would == "hold"
        assert "no policy version 9" in run("rollback", 9)
        run("rollback", 1)
        assert session.check("launch").allowed


def test_an_enrolled_home_refuses_changes_that_no_guard_would_follow(home, tmp_path):
    enrolment.save(home, enrolment.Enrolment("https://holdwire.example.com", "token"))
    (tmp_path / "new.yaml").write_text(POLICY)
    assert "from the server" in run("apply", tmp_path / "new.yaml")
    assert "from the server" in run("hold-mode", "off")


def test_a_change_made_after_a_preview_is_not_undone(home):
    with serving(home) as rig:
        rig.act("/v1/policy", text=POLICY)
        base = rig.operator.post("/v1/policy/diff", json={"number": 1}).json()["base"]
        rig.act("/v1/policy", text=(later := POLICY + "hosts: {deny: example.net}\n"), base=base)
        for path, body in (("/v1/policy/rollback", {"number": 1}), ("/v1/policy", {"text": POLICY})):
            assert rig.operator.post(path, json=body | {"base": base}).status_code == 409
        assert rig.read("/v1/policy")["text"] == later
        assert "-hosts: {deny: example.net}" in run("rollback", 2)
