import json
import shutil

from tests.ledger.support import decided, paths, unchanged, write


def test_verify(home, cli):
    write(home, "abc")
    done = cli("ledger", "verify")
    assert (done.returncode, done.stdout) == (0, "the ledger is whole: 3 records in 1 chain\n")
    [file] = paths(home)
    file.write_bytes(file.read_bytes().replace(b"a@", b"x@"))
    done = cli("ledger", "verify")
    assert done.returncode == 1
    assert done.stdout.startswith(f"{file.relative_to(home)}:1: record 1 was edited")
    assert json.loads(cli("ledger", "verify", "--json").stdout)["problems"][0]["seq"] == 1


def test_show(cli, ledger):
    for name, agent, verdict in [("a", "one", "deny"), ("b", "two\x1b[2J", "deny"), ("c", "one", "allow")]:
        ledger.append(decided(name, agent=agent, verdict=verdict), unchanged)
    first, second = cli("ledger", "show", "-n", 2).stdout.splitlines()
    assert "b two\\x1b[2J" in first
    assert "c one" in second
    done = cli("ledger", "show", "--all", "--agent", "one", "--verdict", "deny", "--json")
    assert json.loads(done.stdout)["id"] == "a"


def test_a_receipt_is_checked_with_the_public_key_alone(home, cli, tmp_path):
    write(home, "ab")
    receipt, key = cli("ledger", "receipt", "a").stdout, cli("ledger", "key").stdout
    assert "no recorded call has the id `z`" in cli("ledger", "receipt", "z").stderr
    shutil.rmtree(home)
    (tmp_path / "saved.json").write_text(receipt, encoding="utf-8-sig", newline="\r\n")
    done = cli("ledger", "check", "saved.json", "--key", key)
    assert (done.returncode, "genuine" in done.stdout, home.exists()) == (0, True, False)
    done = cli("ledger", "check", "-", "--key", key, input=receipt.replace("allow", "deny"))
    assert (done.returncode, done.stdout) == (1, "the receipt does not match its signature\n")
