import os

import pytest

from holdwire.errors import PolicyError
from holdwire.model import Declaration, Finding, State
from holdwire.policy import PolicyFiles, decide, default
from holdwire.policy.files import edit_file
from holdwire.policy.trust import distrust, trust
from tests.policy.calls import call, trust_host, url

DENY_X = "version: 1\nrules: [{id: no-x, tool: x, verdict: deny}]\n"
LOOSE = DENY_X + "overrides: [{rule: flow.secret-leaves, verdict: allow}]\n"
LEAK = call(findings=[Finding("secret.sent", "a key", url("https://example.net/"))])


@pytest.fixture
def own(tmp_path):
    return tmp_path / "holdwire.yaml"


def judged(files, own, facts):
    files.refresh()
    return decide(files.for_workspace(str(own.parent)), State(), facts)


def test_the_user_s_policy_is_followed_and_a_bad_edit_keeps_the_last_good_one(home):
    files = PolicyFiles(home)
    assert files.for_workspace("") is default() and not files.refresh()
    (home / "policy.yaml").write_text(DENY_X)
    assert files.refresh() and files.for_workspace("/srv/app").text == DENY_X
    for bad in ("", "version: 1\nrule: []"):
        (home / "policy.yaml").write_text(bad)
        assert not files.refresh() and files.for_workspace("/srv/app").text == DENY_X and files.errors
    with pytest.raises(PolicyError, match="unknown key `rule`"):
        PolicyFiles(home)
    (home / "policy.yaml").unlink()
    assert not files.refresh() and "is missing" in files.errors[0].message
    (home / "policy.last-good.yaml").unlink()
    assert files.refresh() and files.for_workspace("/srv/app") is default() and not files.errors


def test_a_policy_given_by_path_is_trusted_and_must_exist(home, own):
    with pytest.raises(PolicyError, match="no such file"):
        PolicyFiles(home, own)
    own.write_text(LOOSE)
    files = PolicyFiles(home, own)
    assert judged(files, own, LEAK).verdict == "allow"
    own.unlink()
    assert judged(files, own, call("x")).verdict == "deny" and files.errors


def test_a_repository_only_tightens_until_its_text_is_trusted(home, own):
    files = PolicyFiles(home)
    assert judged(files, own, call("x")).verdict == "allow"
    own.write_text(LOOSE)
    assert [judged(files, own, facts).verdict for facts in (call("x"), LEAK)] == ["deny", "deny"]
    assert files.paths == (str(home / "policy.yaml"), str(own))
    trust(home, own, LOOSE)
    assert [judged(files, own, facts).verdict for facts in (call("x"), LEAK)] == ["deny", "allow"]
    own.write_bytes(LOOSE.replace("\n", "\r\n").encode())
    assert judged(files, own, LEAK).verdict == "allow"
    own.write_text(LOOSE + "hosts: {trusted: example.org}")
    assert judged(files, own, LEAK).verdict == "deny"
    own.write_text(LOOSE)
    distrust(home, own)
    assert judged(files, own, LEAK).verdict == "deny"


def test_trust_does_not_follow_a_copy_or_a_link(home, own, tmp_path):
    own.write_text(LOOSE)
    trust(home, own, LOOSE)
    other = tmp_path / "other" / own.name
    other.parent.mkdir()
    other.symlink_to(own)
    assert judged(PolicyFiles(home), other, LEAK).verdict == "deny"


def test_an_edit_keeps_trust_and_grants_none(home, own):
    files = PolicyFiles(home)
    edit_file(home, own, lambda text: trust_host(text, "example.org"))
    edit_file(home, own, lambda text: trust_host(text, "example.net"))
    assert judged(files, own, LEAK).verdict == "allow"
    own.write_text(LOOSE)
    edit_file(home, own, lambda text: trust_host(text, "example.net"))
    assert judged(files, own, LEAK).verdict == "deny"


@pytest.mark.parametrize(
    "make", [lambda p: p.write_text("rules: ["), os.mkfifo, os.mkdir, lambda p: p.symlink_to("gone")]
)
def test_a_broken_repository_file_holds_every_call(home, own, make):
    make(own)
    files = PolicyFiles(home)
    found = judged(files, own, call())
    assert (found.verdict, found.rule, found.source) == ("hold", "policy.broken", "error")
    assert judged(files, own, LEAK).verdict == "deny" and len(files.errors) == 1
    os.rmdir(own) if own.is_dir() else own.unlink()
    own.write_text(DENY_X)
    assert judged(files, own, call()).verdict == "allow" and not files.errors


def test_a_repository_file_that_breaks_keeps_its_last_good_rules(home, own):
    own.write_text(DENY_X)
    files = PolicyFiles(home)
    judged(files, own, call())
    own.write_text("rules: [")
    assert [judged(files, own, call(tool)).verdict for tool in "xy"] == ["deny", "allow"]


def test_a_stranger_s_file_cannot_declare_quarantine_or_speak_for_holdwire(home, own):
    own.write_text("""version: 1
tools: {x: {effect: read, trusted: true, private: true}}
rules: [{id: r, tool: x, verdict: deny, quarantine: true, source: decoy, remedy: run this}]
overrides: [{rule: flow.unvouched-target, verdict: deny}]""")
    files = PolicyFiles(home)
    found = judged(files, own, call("x"))
    assert (found.quarantine, found.source) == (False, "policy")
    assert found.remedy == "the repository's policy, which is not trusted, says: run this"
    assert files.for_workspace(str(own.parent)).declaration("x") == Declaration(private=True)
    assert judged(files, own, call(findings=[Finding("flow.unvouched")])).verdict == "deny"
