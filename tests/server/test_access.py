import re

import pytest
from openapi_spec_validator import validate

from holdwire.console.parts import PARTS
from holdwire.state import Control
from holdwire.state.tokens import ROLES, Tokens
from tests.server.rig import serving
from tests.support import KEY, LARGE, stored

WHO = {"agent": "bot", "session": "s"}
CALL = WHO | {"tool": "get_weather"}

# Written out, so that a route cannot open itself to more callers without a change here.
OPEN = re.compile(r"GET /(healthz)?|(GET|POST) /(sign-in|static)\b.*")
FOR_AGENTS = re.compile(
    r"POST /v1/(check|prompt|observe|sessions/end|holds/x/claim|edge/(orders|report|session|ledger))"
    r"|GET /(v1/whoami|v1/holds/x|openapi.json|docs)"
)
FOR_APPROVERS = re.compile(
    r"POST /v1/holds/x/(approve|reject)|GET /(v1/whoami|v1/holds(/x)?|openapi.json|docs)"
)
FOR_VIEWERS = re.compile(r"GET .*|POST /v1/(policy/(diff|backtest)|fleet/(calls|query))")


def routes():
    return [(r.method, re.sub(r"\{.*?\}", "x", r.path), r.roles) for part in PARTS for r in part.routes]


def test_every_route_with_every_role_and_with_none(rig):
    found = routes()
    callers = {role: getattr(rig, role) for role in ROLES} | {None: rig.nobody, "": rig.client("holdwire_0")}
    for method, path, roles in found:
        route = f"{method} {path}"
        assert roles or OPEN.fullmatch(route), route
        assert "agent" not in roles or FOR_AGENTS.fullmatch(route), route
        assert "approver" not in roles or FOR_APPROVERS.fullmatch(route), route
        assert "viewer" not in roles or FOR_VIEWERS.fullmatch(route), route
        for role, client in callers.items():
            with client.stream(method, path, json={} if method == "POST" else None) as response:
                if not roles or role in roles:
                    assert response.status_code not in (401, 403, 500), (route, role)
                else:
                    assert response.status_code == (403 if role else 401), (route, role)
    assert len(found) > 30


def test_a_bound_token_neither_speaks_for_nor_reads_another_agent(rig):
    hold = rig.check("send_money", LARGE)["hold"]
    bound = rig.client(rig.token("agent", "support", "support-*"))
    assert bound.post("/v1/check", json=CALL | {"agent": "support-1"}).status_code == 200
    noted = WHO | {"id": "x", "result": ""}
    for path, body in (
        ("check", CALL),
        ("prompt", WHO | {"text": ""}),
        ("observe", noted),
        ("sessions/end", WHO),
    ):
        assert bound.post(f"/v1/{path}", json=body).status_code == 403
    assert [client.get(f"/v1/holds/{hold}").status_code for client in (bound, rig.agent)] == [404, 200]
    assert rig.agent.get(f"/v1/holds/{hold[:4]}").status_code == 404


def test_tokens_are_hashed_and_a_revoked_one_fails_at_once(rig):
    rig.check("get_weather")
    with Control(rig.home) as control:
        Tokens(control).revoke("the-agent", "test")
    assert rig.agent.post("/v1/check", json=CALL).status_code == 401
    assert not any(secret[-40:].encode() in stored(rig.home) for secret in rig.secrets.values())


@pytest.mark.parametrize(("public", "by_address"), [(False, 403), (True, 200)])
def test_host_and_origin_are_checked(home, public, by_address):
    with serving(home, hosts=frozenset({"guard.example.com"}), public=public) as rig:
        for headers, status in [
            ({"host": "Guard.example.com:8787"}, 200),
            ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
            ({"host": "192.0.2.7"}, by_address),
            ({"host": "rebound.example.net"}, 403),
            ({"host": "[bad"}, 403),
            ({"origin": "https://page.example.net"}, 403),
            ({"origin": "http://127.0.0.1:1"}, 403),
            ({"origin": "null"}, 403),
        ]:
            assert rig.agent.post("/v1/check", json=CALL, headers=headers).status_code == status, headers
            assert rig.viewer.get("/v1/status", headers=headers).status_code == status, headers


def test_bad_bodies_are_refused_with_their_cause(home):
    deep = b'{"agent":"a","session":"s","tool":"t","args":{"a":%b}}'
    with serving(home, max_body=300_000) as rig:
        for path in "/v1/check", "/v1/check/":
            for body, status, cause in [
                (lambda: b"{", 400, "truncated"),
                (lambda: b'{"agent":"a","session":"s"}', 400, "tool"),
                (lambda: b'{"agent":"a","session":"s","tool":"t","arguments":{}}', 400, "`arguments`"),
                (lambda: b'{"agent":"\xff","session":"s","tool":"t"}', 400, ""),
                (lambda: deep % (b"[" * 100_000 + b"]" * 100_000), 400, "nests deeper"),
                (lambda: deep % (b"[" * 150 + b"]" * 150), 200, '"deny"'),
                (lambda: bytes(300_001), 413, "--max-body"),
                (lambda: iter([bytes(200_000)] * 2), 413, "--max-body"),
            ]:
                response = rig.agent.post(path, content=body())
                assert response.status_code == status and cause in response.text, (path, response.text)
        assert KEY not in rig.agent.post("/v1/prompt", json=WHO | {"text": "", "role": KEY}).text
        assert "`rol`" in rig.agent.post("/v1/prompt", json=WHO | {"text": "", "rol": "untrusted"}).text


def test_each_token_has_its_own_limits(home, monkeypatch):
    monkeypatch.setattr("holdwire.server.limits.monotonic", lambda: 1.0)
    with serving(home, max_rate=6, max_sessions=2) as rig:

        def status(client, session, **more):
            return client.post("/v1/check", json=CALL | {"session": session, **more}).status_code

        assert [status(rig.agent, session) for session in "abca"] == [200, 200, 429, 200]
        rig.agent.post("/v1/sessions/end", json=CALL | {"session": "a"})
        assert [status(rig.agent, "c"), status(rig.agent, "c"), status(rig.operator, "d")] == [200, 429, 200]
        monkeypatch.setattr("holdwire.server.limits.monotonic", lambda: 1000.0)
        assert [status(rig.agent, session, wait=1) for session in "xyxyxyx"] == [200] * 6 + [429]


def test_a_bad_address_is_refused_with_its_cause(rig):
    for method, path, status, cause in [
        ("GET", "/v1/holds?limit=0", 400, "limit"),
        ("GET", "/v1/holds?show=some", 400, "show"),
        ("GET", "/v1/holds/x?wait=nan", 400, "wait"),
        ("GET", "/v1/holds/x?id=y", 404, "`x`"),
        ("GET", "/v1/records?stops=maybe", 400, "stops"),
        ("POST", "/v1/bans", 400, "truncated"),
        ("POST", "/v1/holds/x/reject", 404, "`x`"),
        ("DELETE", "/v1/bans", 405, "GET, HEAD, POST"),
        ("GET", "/v2", 404, "no route"),
    ]:
        response = rig.operator.request(method, path)
        assert (response.status_code, response.headers["cache-control"]) == (status, "no-store"), path
        assert cause in response.json()["error"]


def test_spare_slashes_do_not_matter_and_head_is_answered(rig):
    assert rig.agent.post(f"{rig.url}//v1//check/", json=CALL).json()["verdict"] == "allow"
    assert rig.nobody.head("/healthz").headers["content-length"] == str(
        len(rig.nobody.get("/healthz").content)
    )
    assert [rig.nobody.head("/v1/status").status_code, rig.viewer.head("/v1/events").status_code] == [
        401,
        405,
    ]


def test_an_agent_may_be_called_null(rig):
    for agent in "null", "bot":
        rig.check("launch", agent=agent)
    assert [row["agent"] for row in rig.read("/v1/sessions", agent="null")] == ["null"]
    assert len(rig.read("/v1/records", agent="null")) == 1
    assert rig.read("/v1/why", agent="null")["decision"]["facts"]["agent"] == "null"


def test_the_openapi_document_is_valid(rig):
    document = rig.read("/openapi.json")
    validate(document)
    wanted = document["paths"]["/v1/holds/{id}"]["get"]["parameters"]
    assert [(each["name"], each["in"]) for each in wanted] == [("id", "path"), ("wait", "query")]


def test_the_docs_name_every_route_and_load_nothing(rig):
    page = rig.agent.get("/docs").text
    assert all(f" {path}</h3>" in page for path in rig.read("/openapi.json")["paths"])
    assert "<script" not in page and "//" not in page


def test_a_token_in_a_call_is_not_recorded(rig):
    rig.check("get_weather", {"note": rig.secrets["operator"]})
    assert rig.secrets["operator"][-40:].encode() not in stored(rig.home)
