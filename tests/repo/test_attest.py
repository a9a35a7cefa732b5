import base64
import json

import pytest
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from holdwire.ledger.signing import BadSignature, Signer
from holdwire.repo import attest
from tests.repo.rig import KEY


def test_an_independent_library_verifies_it_and_a_change_or_another_key_fails(repo, tmp_path):
    repo.commit({"a.py": "x = 1\n", "a.rb": ""})
    done = repo.cli("attest", "--json", "-o", "proof.json")
    assert "every file counts as new" in done.stderr
    made = json.loads(done.stdout)
    data = (repo.root / "proof.json").read_bytes()
    envelope, other = Envelope.from_dict(json.loads(data)), Signer(tmp_path / "other").public_key
    assert envelope.verify([SSlibKey(made["key"], "ed25519", "ed25519", {"public": made["key"]})], 1)
    with pytest.raises(VerificationError):
        envelope.verify([SSlibKey(made["key"], "ed25519", "ed25519", {"public": other})], 1)
    statement = json.loads(envelope.payload)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    gates = {each["name"]: each["status"] for each in statement["predicate"]["gates"]}
    assert gates == {"built-in": "passed", "ruff": "passed", "rubocop": "not run"}
    assert repo.cli("verify", "proof.json").returncode == repo.cli("verify").returncode == 0
    assert repo.cli("verify", "--strict").returncode == 1
    assert "not signed by this key" in repo.cli("verify", "--key", other).stdout
    changed = repo.write({"a.py": "x = 2\n"}).cli("verify")
    assert (changed.returncode, "the tree has changed" in changed.stdout) == (1, True)
    forged = json.loads(data) | {
        "payload": base64.b64encode(envelope.payload.replace(b"not run", b"passed")).decode()
    }
    for bad in (
        json.dumps(forged).encode(),
        b"[]",
        b"\xff",
        json.dumps(forged | {"signatures": []}).encode(),
    ):
        with pytest.raises(BadSignature):
            attest.unseal(bad, made["key"])


def test_the_digest_covers_names_modes_and_new_files_but_not_ignored_ones(repo):
    digests = [attest.tree(repo.commit({"a": "", ".gitignore": "*.log\n"}).root)]
    assert attest.tree(repo.write({"a.log": ""}).root) == digests[0]
    for change in (
        lambda a: a.chmod(0o755),
        lambda a: a.with_name("c").touch(),
        lambda a: a.rename(a.with_name("b")),
    ):
        change(repo.root / "a")
        digests.append(attest.tree(repo.root))
    assert len(set(digests)) == 4


def test_a_failed_gate_is_attested_as_failed_and_a_throwaway_key_is_not_trusted(repo):
    done = repo.commit({}).write({"a.txt": KEY}).cli("attest", "--throwaway-key")
    assert (done.returncode, "integrity only" in done.stderr) == (1, True)
    assert repo.cli("verify").returncode != 0
    assert repo.cli("verify", "--integrity-only").stdout == "not verified: built-in: failed\n"
