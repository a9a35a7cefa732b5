"""The real commands. The long forms of the last two tests are in `bench/endurance.py`."""

import datetime
import json
import resource
import subprocess
import sys

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bench import endurance
from bench.serving import running
from holdwire import Guard, ledger
from holdwire.model import Acted
from tests.server.rig import client, process
from tests.support import LARGE, records

CALL = {"agent": "bot", "session": "s", "tool": "get_weather", "args": {}}


def test_tokens_serve_and_stop(home, cli):
    early = cli("token", "create", "--role", "agent", "--name", "early").stdout
    with process(home) as (server, url):
        late = cli("token", "create", "--role", "operator", "--name", "late").stdout
        for printed in early, late:
            with client(url, printed.removesuffix("\n")) as caller:
                assert caller.post("/v1/check", json=CALL).json()["verdict"] == "allow"
        assert f"already runs on this home, at {url}" in cli("serve", "--port", 0).stderr
        assert json.loads(cli("stop", "--json").stdout) == {"stopped": ["server"]}
        assert server.wait() == 0
    assert ledger.verify(home).ok


def test_the_terminal_commands_work_on_a_remote_server(rig, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOLDWIRE_HOME", str(tmp_path / "laptop"))
    monkeypatch.setenv("HOLDWIRE_SERVER", rig.url)
    monkeypatch.setenv("HOLDWIRE_TOKEN", rig.secrets["operator"])
    first, second = (rig.check("send_money", {"amount": amount})["hold"] for amount in (5000, 6000))
    with subprocess.Popen(
        [sys.executable, "-m", "holdwire", "log", "-f", "-n", "1"], stdout=subprocess.PIPE
    ) as log:
        try:
            assert second.encode() in log.stdout.readline()
            assert first in cli("holds").stdout
            assert "+overrides" in cli("approve", first[:8], "--always").stdout
            assert b"hold.approve" in log.stdout.readline()
        finally:
            log.kill()
    assert [rig.check("send_money", LARGE)["verdict"] for _ in range(2)] == ["allow", "allow"]
    assert "Rejected" in cli("reject", second).stdout
    assert "large-payment" in cli("why").stdout
    cli("quarantine", "bot")
    assert "quarantined" in cli("status").stdout
    cli("restore", "bot")
    cli("kill", "s")
    actions = [record.action for record in records(rig.home, Acted) if record.by == "the-operator"]
    assert actions[-4:] == ["hold.reject", "quarantine", "restore", "kill"]


def certificate(folder):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "key.pem").write_bytes(private)
    return folder / "cert.pem", folder / "key.pem"


def test_a_machine_enrols_over_tls(home, cli, tmp_path, monkeypatch):
    cert, key = certificate(tmp_path)
    token = cli("token", "create", "--role", "agent", "--name", "laptop").stdout
    cli("quarantine", "rogue")
    with process(home, "--tls-cert", cert, "--tls-key", key) as (_, url):
        url = url.replace("127.0.0.1", "localhost")
        monkeypatch.setenv("HOLDWIRE_HOME", str(tmp_path / "laptop"))
        assert "--trust PEM" in cli("enrol", url, input=token).stderr
        assert cli("enrol", url, "--trust", cert, input=token).returncode == 0
        assert "only its operators" in cli("restore", "rogue").stderr
        with Guard() as guard:
            assert guard.session("rogue").check("get_weather").source == "containment"
    assert cli("enrol", "--leave").returncode == 0
    with Guard() as guard:
        assert guard.session("rogue").check("get_weather").allowed


def test_nothing_is_lost_to_a_kill_under_load():
    answered, lost = endurance.crashes(kills=1)
    assert answered >= 100 and lost == []


def test_a_disk_that_takes_no_more_denies_until_there_is_room():
    """A limit on the size of files stands in for a full disk, which only root can make."""
    with running() as server:
        limited, verdicts = psutil.Process(server.process.pid), []
        usual = limited.rlimit(resource.RLIMIT_FSIZE)
        for limit in usual, (0, usual[1]), usual:
            limited.rlimit(resource.RLIMIT_FSIZE, limit)
            verdicts += [
                server.post("/v1/check", **CALL | {"session": id})["verdict"] for id in ("s", str(limit))
            ]
        assert verdicts == ["allow", "allow", "deny", "deny", "allow", "allow"]
        assert ledger.verify(server.home).ok
