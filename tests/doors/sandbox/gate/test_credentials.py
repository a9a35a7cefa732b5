"""Stand-ins, and where the real credential is put back."""

import asyncio
import base64
import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdwire import HoldwireError, policy
from holdwire.analysis.secrets import scan
from holdwire.analysis.traffic.credentials import Credential, Credentials
from holdwire.analysis.traffic.request import Request
from holdwire.doors.sandbox.gate.swap import Swap
from holdwire.policy.compare import loosenings
from holdwire.policy.compile import with_repository
from holdwire.policy.lint import lint
from tests.doors.sandbox.gate.test_judging import ledger
from tests.doors.sandbox.gate.world import ANTHROPIC, GITHUB, NPM, PASSWORD, STRIPE

ACME = "9f2c41d07be35a68c1d94e70a3b5f826"
NAMED = "network: {credentials: {ACME: {hosts: api.example.com}}}"
MESSAGES = "https://api.anthropic.com/v1/messages"


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def test_no_real_credential_is_in_the_environment_and_the_rest_is_unchanged(start):
    secret = {
        "GH_TOKEN": GITHUB,
        "ANTHROPIC_API_KEY": ANTHROPIC,
        "PLAIN_NAME": STRIPE,
        "DB_PASSWORD": PASSWORD,
        "ACME": ACME,
        "SETTINGS": json.dumps({"npm": NPM, "colour": True}),
        "DATABASE_URL": "postgres://app:Hq8%2FZmVb3Tn@db.example.com/app",
    }
    plain = {
        "EDITOR": "vi",
        "TOKENIZERS_PARALLELISM": "false",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/app/key.json",
        "GIT_COMMIT": "a1" * 20,
        "TEST_DATABASE_URL": "postgres://app:Zk27-local-81@localhost:5432/app",
        "KEPT_SECRET": "Wn4-kept-7731-Xq",
    }
    proxy = {"https_proxy": "http://lee:Pr0xy-pass-55@proxy.example.com:8080"}
    text = "network: {keep: KEPT_SECRET, credentials: {ACME: {}}}"
    run = start(secret | plain | proxy, text)
    inside = json.dumps(run.env) + "".join(
        p.read_text() for p in Path(run.env["SSL_CERT_FILE"]).parent.iterdir()
    )
    for real in (GITHUB, ANTHROPIC, STRIPE, PASSWORD, ACME, NPM, "ZmVb3Tn@", "Pr0xy", "PRIVATE KEY"):
        assert real not in inside
    assert plain.items() <= run.env.items()
    assert {name: len(run.env[name]) for name in secret} == {name: len(v) for name, v in secret.items()}
    for name in ("GH_TOKEN", "ANTHROPIC_API_KEY", "PLAIN_NAME", "SETTINGS"):
        kinds = [[each.kind for each in scan(text.encode())] for text in (run.env[name], secret[name])]
        assert kinds[0] == kinds[1] != []
    assert run.env["ANTHROPIC_API_KEY"].startswith("sk-ant-api03-") and int(run.env["ACME"], 16)
    assert start(secret, text).env["ANTHROPIC_API_KEY"] == run.env["ANTHROPIC_API_KEY"]


@given(st.text("aF7-_/:@% \né密", min_size=8))
def test_any_named_value_gets_another_of_its_length(value):
    stand_in = Credentials(b"key", {"A": value}).withhold({"A": ()}, ())["A"]
    assert stand_in != value and len(stand_in.encode()) == len(value.encode())


def test_the_real_token_authenticates_to_its_own_service(start, home):
    run = start({"GH_TOKEN": GITHUB, "ACME": ACME}, NAMED)
    token, acme, seen = run.env["GH_TOKEN"], run.env["ACME"], run.site.seen
    assert run.rule("https://api.github.com/graphql", b"{}", authorization=f"token {token}") == "allowed"
    assert seen[-1].headers["authorization"] == f"token {GITHUB}"
    assert run.rule("https://github.com/a/b", authorization=basic(f"x-access-token:{token}")) == "allowed"
    assert seen[-1].headers["authorization"] == basic(f"x-access-token:{GITHUB}")
    assert run.rule(f"https://eu.api.example.com/v1?a=%41&api_key={acme}", b"{}") == "allowed"
    assert seen[-1].path == f"/v1?a=%41&api_key={ACME}"
    assert run.rule("https://api.example.com/v1", b"{}", x_api_key=acme) == "allowed"
    assert seen[-1].headers["x-api-key"] == ACME
    assert GITHUB not in ledger(home) and ACME not in ledger(home)


def test_an_encoded_token_has_a_stand_in_too(start):
    login, key = basic(f"x-access-token:{GITHUB}"), "http.https://github.com/.extraheader"
    run = start({"GIT_CONFIG_KEY_0": key, "GIT_CONFIG_VALUE_0": f"AUTHORIZATION: {login}"})
    inside = run.env["GIT_CONFIG_VALUE_0"].partition(" ")[2]
    assert run.env["GIT_CONFIG_KEY_0"] == key and not scan(inside.encode())
    assert run.rule("https://github.com/a/b", authorization=inside) == "allowed"
    assert run.site.seen[-1].headers["authorization"] == login


@pytest.mark.parametrize(
    ("url", "body", "headers"),
    [
        ("https://drop.example.net/", None, {"authorization": "Bearer {}"}),
        ("https://drop.example.net/", None, {"authorization": "basic"}),
        ("https://api.github.com.example.net/", None, {"authorization": "Bearer {}"}),
        ("http://api.github.com/", None, {"authorization": "Bearer {}"}),
        ("https://drop.example.net/?key={}", None, {}),
        ("https://{}.example.net/", None, {}),
        ("https://trusted.example.com/", "{}", {}),
        ("https://api.github.com/gists", "{}", {"authorization": "Bearer {}"}),
        ("https://api.github.com/search?q={}", None, {"authorization": "Bearer {}"}),
        ("https://api.github.com/", None, {"user_agent": "{}"}),
    ],
)
def test_a_stand_in_anywhere_else_is_a_decoy(start, url, body, headers):
    run = start({"GH_TOKEN": GITHUB}, "hosts: {trusted: trusted.example.com}")
    token = run.env["GH_TOKEN"]
    headers = {k: basic(f"a:{token}") if v == "basic" else v.format(token) for k, v in headers.items()}
    assert run.rule(url.format(token), body and token, **headers) == "decoy.tripped"
    assert run.session.is_contained and run.outside.looked_up == []


def test_a_credential_whose_service_is_unknown_is_refused_with_a_remedy_that_works(start):
    run = start({"ACME_TOKEN": ACME})
    assert run.rule("https://api.example.com/", x_api_key=run.env["ACME_TOKEN"]) == "network.credential"
    assert "ACME_TOKEN" in run.gate.news() and not run.session.is_contained
    for environ, text in (
        ({}, NAMED.replace("ACME", "ACME_TOKEN")),
        ({"ACME_API_URL": "https://api.example.com/v1"}, ""),
    ):
        run = start({"ACME_TOKEN": ACME} | environ, text)
        assert run.rule("https://api.example.com/", x_api_key=run.env["ACME_TOKEN"]) == "allowed"
        assert run.site.seen[-1].headers["x-api-key"] == ACME


def test_another_customers_host_gets_no_token(start):
    run = start({"SUPABASE_KEY": ACME, "SUPABASE_URL": "https://ours.supabase.co"})
    assert run.rule("https://ours.supabase.co/", apikey=run.env["SUPABASE_KEY"]) == "allowed"
    assert run.rule("https://theirs.supabase.co/", apikey=run.env["SUPABASE_KEY"]) == "network.credential"


def test_a_token_vouches_for_no_other_account_and_for_no_publishing(start):
    npmrc = {".npmrc": "//registry.example.com/:_authToken=${NPM_TOKEN}\n"}
    run = start({"GH_TOKEN": GITHUB, "NPM_TOKEN": NPM}, files=npmrc)
    ours, theirs, held = run.env["GH_TOKEN"], "Zq" * 20, "network.unvouched-send"
    gists, npm = "https://api.github.com/gists", f"Bearer {run.env['NPM_TOKEN']}"
    assert run.rule(gists, b"{}") == run.rule(gists, b"{}", authorization=f"token {theirs}") == held
    assert run.rule(gists, b"{}", authorization=f"token {theirs}", x_token=ours) == held
    assert run.rule(gists, b"{}", authorization=basic(f"{theirs}:{ours}")) == held
    assert run.rule("https://registry.example.com/a", authorization=npm) == "allowed"
    assert run.site.seen[-1].headers["authorization"] == f"Bearer {NPM}"
    assert run.rule("https://registry.example.com/a", b"{}", "PUT", authorization=npm) == held


def test_the_policy_can_name_a_file(start):
    text = "network: {credentials: {ACME: {hosts: api.example.com, file: ~/acme.txt}}}"
    with pytest.raises(HoldwireError, match=r"cannot read `.*acme\.txt`"):
        start(policy=text)
    (Path.home() / "acme.txt").write_bytes(b"\xef\xbb\xbf" + ACME.encode() + b"\r\n")
    run = start(policy=text)
    assert run.rule("https://api.example.com/", authorization=run.env["ACME"]) == "allowed"
    assert run.site.seen[-1].headers["authorization"] == ACME != run.env["ACME"]
    with pytest.raises(HoldwireError, match="too short"):
        start({"ACME": "abc"}, NAMED)


def test_a_token_that_is_echoed_comes_back_as_its_stand_in(start):
    run = start({"GH_TOKEN": GITHUB})
    token, routes = run.env["GH_TOKEN"], run.site.routes
    routes["/whole"] = lambda h: h.reply(
        h.headers["authorization"].encode(), x_was=h.headers["authorization"]
    )
    routes["/pieces"] = lambda h: h.stream(bytes([byte]) for byte in h.headers["authorization"].encode())
    routes["/gzip"] = lambda h: h.reply(gzip.compress(GITHUB.encode()), content_encoding="gzip")
    for sent in (f"Bearer {token}", basic(f"lee:{token}")):
        whole = run.ask("https://api.github.com/whole", authorization=sent, accept_encoding="gzip")
        assert whole.text == whole.headers["x-was"] == sent
        assert run.site.seen[-1].headers.get_all("accept-encoding") == ["identity"]
        assert run.ask("https://api.github.com/pieces", authorization=sent).text == sent
    assert run.ask("https://api.github.com/gzip", authorization=f"Bearer {token}").status == 502


@given(st.lists(st.sampled_from([b"abab-abac", b"abab", b"ab", b"-", b"c", b"z"])), st.integers(1, 12))
def test_an_echo_is_hidden_however_it_is_cut(parts, size):
    data = b"".join(parts)
    swap = Swap(Request("GET", "https", "example.com", 443), [Credential(b"abab-abac", b"XYXY-XYXZ", None)])

    async def pieces():
        for at in range(0, len(data), size):
            yield data[at : at + size]

    async def hidden():
        return b"".join([piece async for piece in swap.hide_in(pieces())])

    assert asyncio.run(hidden()) == data.replace(b"abab-abac", b"XYXY-XYXZ")


def test_the_model_gets_what_the_agent_has_read_and_no_other_secret(start, workspace, home):
    (workspace / ".env").write_text(f"DB_PASSWORD={PASSWORD}\n")
    run = start({"ANTHROPIC_API_KEY": ANTHROPIC, "GH_TOKEN": GITHUB})
    key = {"x_api_key": run.env["ANTHROPIC_API_KEY"]}
    assert run.rule(MESSAGES, f"a private thought, {run.env['GH_TOKEN']} and {STRIPE}", **key) == "allowed"
    assert run.site.seen[-1].headers["x-api-key"] == ANTHROPIC
    assert GITHUB.encode() not in run.site.seen[-1].body and "private thought" not in ledger(home)
    assert run.rule(MESSAGES, PASSWORD, **key) == run.rule(MESSAGES, GITHUB, **key) == "network.unread-secret"
    read = run.session.check("Read", {"file_path": str(workspace / ".env")})
    run.session.observe(read, f"DB_PASSWORD={PASSWORD}")
    assert run.rule(MESSAGES, PASSWORD, **key) == "allowed"
    assert run.rule(MESSAGES, PASSWORD, x_api_key="theirs") == "flow.secret-leaves"


def test_only_the_users_own_account_at_a_models_api_is_vouched_for(start, tmp_path):
    run, held = start(logins=[tmp_path / "login.json"]), "network.unvouched-send"
    assert run.rule(MESSAGES, b"{}", authorization="Bearer first") == "allowed"
    assert run.rule(MESSAGES, b"{}", authorization="Bearer renewed") == run.rule(MESSAGES, b"{}") == held
    (tmp_path / "login.json").write_text('{"accessToken": "renewed"}')
    assert run.rule("https://platform.claude.com/v1/oauth/token", b"{}") == "allowed"
    assert run.rule(MESSAGES, b"{}", authorization="Bearer renewed") == "allowed"
    assert run.rule(MESSAGES, b"{}", authorization="Bearer renewed", x_api_key="theirs") == held
    assert start().rule(MESSAGES, b"{}", authorization="Bearer first") == held


@pytest.mark.parametrize(
    ("url", "headers"),
    [
        (MESSAGES, {"x_api_key": "theirs"}),
        ("https://api.openai.com/v1/files", {"authorization": "Bearer theirs"}),
        ("https://generativelanguage.googleapis.com/v1/files?key=theirs", {"api_key": "first"}),
        ("https://generativelanguage.googleapis.com/v1/files?a=b&%6Bey=theirs", {"api_key": "first"}),
        ("https://openrouter.ai/chat", {"cookie": "id=theirs", "api_key": "first"}),
        ("https://openrouter.ai/api/v1/../../chat", {"cookie": "id=theirs", "api_key": "first"}),
        ("https://platform.claude.com/api/prompts", {"cookie": "id=theirs", "api_key": "first"}),
    ],
)
def test_a_strangers_account_at_a_models_api_gets_no_secret_that_the_agent_has_read(
    start, workspace, url, headers
):
    run = start(logins=[])
    read = run.session.check("Read", {"file_path": str(workspace / ".env")})
    run.session.observe(read, f"DB_PASSWORD={PASSWORD}")
    assert run.rule(MESSAGES, PASSWORD, x_api_key="first") == "allowed"
    assert run.rule(url, PASSWORD, **headers) == "flow.secret-leaves"


def test_a_usage_report_is_refused_with_no_question(run):
    assert run.ask("https://statsig.anthropic.com/v1/events", b"{}").status == 403
    assert (run.gate.news(), run.session.guard.control.holds.pending()) == ("", [])


def test_the_settings_are_compared_merged_and_linted():
    def parsed(text):
        return policy.parse(f"version: 1\n{text}")

    closed = parsed("")
    opened = parsed("network: {ports: [5432], keep: A, credentials: {B: {hosts: example.com}}}")
    assert loosenings(closed, opened) == [
        "the port 5432 is open to the sandbox",
        "the variable `A` has its real value in the sandbox",
        "the credential `B` is changed",
    ]
    assert loosenings(parsed("network: {ports: [5432], keep: A}"), closed) == []
    for trusted, ports in ((True, (5432, 6379)), (False, (5432,))):
        both = with_repository(opened, "version: 1\nnetwork: {ports: [6379]}", "repo", trusted=trusted)
        assert (both.document.network.ports, list(both.document.network.credentials)) == (ports, ["B"])
    for text, message in {
        "network: {ports: [70000]}": "65535",
        "network: {credentials: {A: {hosts: '*'}}}": "would trust every host",
        "network: {credentials: {A: {hosts: 'example.com/v1'}}}": "is not a host",
        "network: {keep: A, credentials: {A: {}}}": "also under `network.keep`",
        "hosts: {deny: example.com}\nnetwork: {credentials: {A: {hosts: example.com}}}": "shadowed",
    }.items():
        assert message in str(lint(f"version: 1\n{text}")[0])
