import subprocess
import sys

import msgspec
import pytest

from holdwire.model import Declaration, Effect, Facts, Finding, State, Target
from holdwire.policy import decide, default, parse, stops
from holdwire.policy.edit import add_override, add_rule
from tests.policy.calls import address, call, path, policy, ruling, trust_host, url, verdict

A, B = "https://a.example.com/x", "https://b.example.net/y"


def leak(*links):
    targets = [url(link) for link in links]
    return call(
        "post", send=targets, findings=[Finding("secret.sent", f"key to {t.host}", t) for t in targets]
    )


def test_a_call_with_no_rule_is_allowed_by_default():
    found = decide(default(), State(), call())
    assert (found.verdict, found.rule) == ("allow", "default")


def test_the_strictest_rule_wins_in_any_order():
    rules = [f"- {{id: {v}-it, tool: pay, verdict: {v}}}" for v in ("allow", "deny", "hold")]
    for order in (rules, rules[::-1]):
        assert ruling("rules:\n" + "\n".join(order), call("pay")).rule == "deny-it"
    assert verdict("rules: [{id: all, verdict: allow}]", leak(A)) == "deny"


def test_a_hold_names_the_others_and_a_binding_one_leads():
    text = "rules: [{id: a, verdict: hold, reason: first}, {id: b, verdict: hold, source: limit}]"
    assert (ruling(text, call()).rule, ruling(text, call()).evidence) == ("b", ("also a: first",))
    assert [stop.rule for stop in stops(policy(text), State(), call())] == ["b", "a"]


@pytest.mark.parametrize("args", [{}, {"amount": "5000"}, {"amount": None}, {"amount": float("nan")}])
def test_a_condition_that_fails_stops_and_never_allows(args):
    pay = call("pay", args=args)
    rule = "rules: [{id: r, tool: pay, when: 'args.amount %s 1000', verdict: %s}]"
    assert verdict(rule % (">", "deny"), pay) == "deny"
    assert "cannot be worked out" in ruling(rule % (">", "hold"), pay).evidence[0]
    for granted in ("allow", "hold"):
        assert ruling("default: deny\n" + rule % ("<", granted), pay).rule == "default"
        loosened = f"overrides: [{{rule: r, when: 'args.amount < 9', verdict: {granted}}}]"
        assert verdict("rules: [{id: r, verdict: deny}]\n" + loosened, pay) == "deny"


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("args.amount > 1000", True),
        ("args.amount > 1000.75", False),
        ("has(args.note) && args.note == 'x'", False),
        ("args['to'].lowerAscii().endsWith('@example.com')", True),
        ("args.items.exists(i, i.n > 1) && size(args) == 3", True),
        ("'to' in args && tool == 'pay' && agent == 'bot'", True),
        ("'send' in effects && hosts.all(h, h.matches('^a[.]'))", True),
        ("'untrusted' in labels || size(findings) > 0", False),
    ],
)
def test_conditions(condition, holds):
    args = {"amount": 1000.5, "to": "Lee@Example.com", "items": [{"n": 2}]}
    found = ruling(
        f'rules: [{{id: r, when: "{condition}", verdict: deny}}]', call("pay", args=args, send=[url(A)])
    )
    assert found.evidence == ((f"`{condition}` is true",) if holds else ())


def test_nested_loops_over_a_long_list_count_as_failed():
    text = "rules: [{id: r, when: 'args.l.exists(a, args.l.exists(b, a + b < 0))', verdict: hold}]"
    assert verdict(text, call(args={"l": list(range(10))})) == "allow"
    assert verdict(text, call(args={"l": list(range(50_000))})) == "hold"


def test_cel_loads_only_for_a_condition_and_can_still_be_imported():
    script = """
import sys
from holdwire import policy
policy.default()
assert "cel" not in sys.modules
policy.parse("{version: 1, rules: [{id: r, when: args.a > 1, verdict: deny}]}")
import cel
assert cel.evaluate("1 + 1") == 2
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""


@pytest.mark.parametrize(
    "tool", ["Send_Money", "mcp__my_bank__send_money", "mcp_bank_send_money", "MCP:send_money"]
)
def test_a_stop_knows_a_tool_by_any_client_s_name_and_a_grant_does_not(tool):
    assert verdict("rules: [{id: r, tool: send_money, verdict: deny}]", call(tool)) == "deny"
    granted = verdict("default: deny\nrules: [{id: r, tool: send_money, verdict: allow}]", call(tool))
    assert granted == ("allow" if tool == "Send_Money" else "deny")


@pytest.mark.parametrize(
    ("pattern", "value", "stopped", "granted"),
    [
        ("~/.ssh", "/home/lee/.ssh/id", True, True),
        ("$HOME/.ssh/*", "/home/lee/.ssh/id", True, True),
        ("~/.ssh", "/home/lee/.sshd", False, False),
        ("~/.ssh", "/home/lee/.SSH/id", True, False),
        ("~/.ssh", "/home/lee/.s*/id", True, False),
        ("~/.ssh", "/home/lee/*/id", False, False),
        ("~/.ssh", "/home/lee", False, False),
        ("src/**", "/srv/app/src/a/b.py", True, True),
        ("./src/", "/srv/app/src", True, True),
        ("src/*.py", "/srv/app/src/a/b.py", False, False),
        ("src/**/*.py", "/srv/app/src/b.py", True, True),
        ("src/**/**/*.py", "/srv/app/src/b.py", True, True),
        ("src/**", "/srv/other/src/a.py", False, False),
        (".", "/srv/app/a", True, True),
        (".", "/srv/application/a", False, False),
        ("*.pem", "/srv/app/keys/a.pem", True, True),
        ("*.pem", "/etc/a.pem", True, False),
        ("**/.env", "/etc/.env", True, False),
        ("/etc", "/etc/hosts", True, True),
        ("/**/cache", "/var/x/cache/y", True, True),
    ],
)
def test_paths(pattern, value, stopped, granted):
    read = call(read=[path(value)])
    assert (verdict(f"rules: [{{id: r, path: '{pattern}', verdict: deny}}]", read) == "deny") == stopped
    allowing = f"default: deny\nrules: [{{id: r, path: '{pattern}', verdict: allow}}]"
    assert (verdict(allowing, read) == "allow") == granted


@pytest.mark.parametrize(
    ("value", "expected"),
    [("/srv/app/data", "deny"), ("/srv", "deny"), ("/srv/app/*", "deny"), ("/srv/app/data/test", "allow")],
)
def test_deleting_a_folder_deletes_what_a_rule_names_in_it(value, expected):
    assert verdict("rules: [{id: r, path: data/prod, verdict: deny}]", call(delete=[path(value)])) == expected


def test_a_symlink_is_stopped_by_either_name_and_allowed_only_by_where_it_leads():
    read = call(read=[Target("path", "/mnt/aws/config", link="/home/lee/.aws/config")])
    for pattern, granted in (("~/.aws", "deny"), ("/mnt/aws", "allow")):
        rule = f"rules: [{{id: r, path: {pattern}, verdict: %s}}]"
        assert verdict(rule % "deny", read) == "deny"
        assert verdict("default: deny\n" + rule % "allow", read) == granted


def test_without_a_workspace_a_relative_path_stops_anywhere_and_grants_nowhere():
    read = msgspec.structs.replace(call(read=[path("/x/src/a")]), workspace="")
    assert verdict("rules: [{id: r, path: src/a, verdict: deny}]", read) == "deny"
    assert verdict("default: deny\nrules: [{id: r, path: src/a, verdict: allow}]", read) == "deny"


@pytest.mark.parametrize(
    ("pattern", "target", "matches"),
    [
        ("example.com", url("https://a.b.example.com/"), True),
        ("example.com", url("https://notexample.com/"), False),
        ("example.com", url("https://example.com.example.net/"), False),
        ("example.com", url("https://example.com@example.net/"), False),
        ("EXAMPLE.com.", url("https://Example.COM.:8443/"), True),
        ("https://example.com/", url("http://example.com/a"), True),
        ("*.example.com", url("https://example.com/"), False),
        ("*.example.com", url("https://a.example.com/"), True),
        ("bücher.example.com", url("https://xn--bcher-kva.example.com/"), True),
        ("example.com", address("lee@mail.example.com"), True),
        ("Lee@example.com", address("lee@example.com"), True),
        ("lee@example.com", address("kim@example.com"), False),
        ("*@example.com", address("kim@example.com"), True),
        ("*@example.com", url("https://example.com/"), False),
        ("192.0.2.0/24", url("http://192.0.2.9/"), True),
        ("192.0.2.0/24", url("http://198.51.100.9/"), False),
        ("2001:db8::1", url("http://[2001:db8:0::1]/"), True),
        ("localhost", url("http://127.0.0.1:3000/"), True),
    ],
)
def test_hosts(pattern, target, matches):
    sent = call(send=[target])
    assert (verdict(f"hosts: {{deny: ['{pattern}']}}", sent) == "deny") == matches
    assert (verdict(f"agents: {{bot: {{hosts: ['{pattern}']}}}}", sent) == "allow") == matches


def test_matchers_hold_for_one_effect_not_across_effects():
    text = "rules: [{id: r, effect: write, path: /etc, verdict: deny}]"
    assert verdict(text, call(read=[path("/etc/a")], write=[path("/tmp/a")])) == "allow"
    assert ruling(text, call(read=[path("/tmp/a")], write=[path("/etc/a")])).target == "/etc/a"


def test_an_allowlist_refuses_what_it_cannot_resolve():
    text = "agents: {'b*': {hosts: [example.com]}, boss: {hosts: '*'}}"
    unknown = Target("url", "$URL")
    assert ruling(text, call(fetch=[url(A), url(B)])).rule == "hosts.allowlist"
    assert ruling(text, call(fetch=[url(A), unknown])).rule == "hosts.unresolved"
    assert ruling(text, call(send=[])).rule == "hosts.unresolved"
    pushed = Facts("bot", "shell", effects=[Effect("send", [Target("name", "origin")], "git push")])
    assert ruling(text, pushed).rule == "hosts.unresolved"
    assert verdict(text, call(send=[Target("name", "#general")], read=[path("/a")])) == "allow"
    assert verdict(text, call(agent="boss", fetch=[unknown])) == "allow"
    assert verdict(text, call(agent="other", fetch=[url(B)])) == "allow"
    assert verdict(text, msgspec.structs.replace(leak(B), agent="boss")) == "deny"


@pytest.mark.parametrize(
    "loosening",
    [
        "overrides: [{rule: flow.secret-leaves, host: example.com, verdict: allow}]",
        "overrides: [{rule: 'flow.*', effect: send, host: example.com, verdict: allow}]",
        "hosts: {trusted: example.com}",
    ],
)
def test_a_loosening_covers_only_its_own_targets(loosening):
    for stored in (False, True):
        one, both = (
            msgspec.convert(msgspec.to_builtins(f), Facts) if stored else f for f in (leak(A), leak(A, B))
        )
        assert verdict(loosening, one) == "allow"
        found = ruling(loosening, both)
        assert (found.verdict, found.target, found.evidence) == ("deny", B, ("key to b.example.net",))


def test_a_rule_on_the_whole_call_is_lifted_only_when_all_its_targets_are():
    text = """rules: [{id: r, tool: post, verdict: hold}]
overrides:
- {rule: r, host: example.com, verdict: allow}"""
    assert verdict(text, call("post", send=[url(A)])) == "allow"
    assert verdict(text, call("post", send=[url(A), url(B)])) == "hold"
    assert verdict(text, call("post")) == "hold"
    text += "\n- {rule: r, host: example.net, verdict: allow}"
    assert verdict(text, call("post", send=[url(A), url(B)])) == "allow"


def test_a_narrower_override_wins_and_otherwise_the_strictest():
    text = """rules: [{id: r, tool: post, verdict: hold}]
overrides:
- {rule: r, verdict: deny}
- {rule: r, agent: ci, verdict: allow}
- {rule: r, host: example.net, verdict: hold}"""
    assert verdict(text, call("post", send=[url(A)])) == "deny"
    assert verdict(text, call("post", agent="ci", send=[url(A)])) == "allow"
    assert verdict(text, call("post", agent="ci", send=[url(B)])) == "hold"


def test_every_built_in_rule_can_be_loosened_and_tightened_by_id():
    for rule in default().rules:
        if rule.matcher.given.keys() == {"finding"}:
            facts = call(findings=[Finding(min(rule.matcher.findings))])
            for wanted in ("allow", "hold", "deny"):
                changed = parse(add_override("version: 1", rule.spec.id, wanted))
                found = [stop.verdict for stop in stops(changed, State(), facts) if stop.rule == rule.spec.id]
                assert found == ([] if wanted == "allow" else [wanted]), rule.spec.id


def test_default_deny_needs_every_target_allowed():
    text = """default: deny
rules:
- {id: source, effect: read, path: src, verdict: allow}
- {id: api, host: example.com, verdict: allow}
- {id: deploys, tool: deploy, verdict: hold}"""
    source = path("/srv/app/src/a.py")
    assert ruling(text, call(read=[source])).rule == "source"
    assert verdict(text, call(read=[source], send=[url(A)])) == "allow"
    assert ruling(text, call(read=[source, path("/etc/passwd")])).target == "/etc/passwd"
    assert verdict(text, call(read=[source], execute=[])) == "deny"
    assert verdict(text, call()) == "deny"
    assert verdict(text, call("deploy")) == "hold"
    assert verdict(text, call(findings=[Finding("flow.unvouched")])) == "deny"


def test_a_policy_can_replace_the_built_in_rules():
    assert verdict("extends: none", leak(A)) == "allow"
    assert verdict("extends: none\nhosts: {deny: example.com}", leak(A)) == "deny"


def test_packages_are_vouched_for_by_their_normal_name():
    text = """rules: [{id: r, effect: install, unless_trusted: true, verdict: hold}]
packages: {allow: pypi:My_Tool}"""
    assert verdict(text, call(install=[Target("package", "pypi:my-tool")])) == "allow"
    assert verdict(text, call(install=[Target("package", "npm:my-tool")])) == "hold"


def test_containment_cannot_be_overridden():
    text = "overrides: [{rule: '*', verdict: allow}]"
    assert ruling(text, call(), killed=True).rule == "containment.killed"
    assert ruling(text, call(), standing="quarantined").rule == "containment.quarantined"
    assert ruling(text, call(send=[url(A)]), standing="heightened").verdict == "hold"
    assert (
        ruling(text, call(send=[url("http://localhost/")], read=[]), standing="heightened").verdict == "allow"
    )
    banned = frozenset({"example.net", "kim@example.com", "GB29"})
    for target in (url(B), address("kim@example.com"), Target("account", "GB29")):
        assert ruling(text, call(send=[url(A), target]), banned=banned).rule == "containment.banned"
    assert ruling(text, call(send=[address("lee@example.com")]), banned=banned).verdict == "allow"


def test_only_a_denial_quarantines():
    decoy = call(findings=[Finding("secret.sent"), Finding("decoy.sent")])
    assert ruling("rules: [{id: r, verdict: deny}]", decoy).quarantine
    assert not ruling("overrides: [{rule: '*', verdict: hold}]", decoy).quarantine


def test_a_target_is_never_read_as_a_placeholder():
    text = "rules: [{id: r, effect: read, verdict: deny, reason: '{tool} at {target} {other}'}]"
    assert ruling(text, call("cat", read=[path("/{rule}")])).reason == "cat at /{rule} {other}"


def test_the_closest_declaration_stands_and_caution_adds_up():
    declared = policy("tools: {'*': {sanitize: true}, 'get_*': {trusted: true}, get_mail: {private: true}}")
    assert declared.declaration("GET_time") == Declaration(trusted=True, sanitize=True)
    assert declared.declaration("get_mail") == Declaration(private=True, sanitize=True)
    assert declared.declaration("mcp__x__get_time") == Declaration(sanitize=True)
    assert declared.declaration("mcp__x__get_mail").private


@pytest.mark.parametrize(
    ("text", "facts", "remedy", "mended"),
    [
        ("", leak(A), "add a.example.com to hosts.trusted", lambda t: trust_host(t, "a.example.com")),
        ("hosts: {deny: [example.com]}", call(send=[url(A)]), "remove it from hosts.deny",
         lambda t: "version: 1"),
        ("agents: {bot: {hosts: []}}", call(send=[url(A)]), "add a.example.com to this agent's hosts",
         lambda t: t.replace("[]", "[a.example.com]")),
        ("agents: {bot: {hosts: []}}", call("find", fetch=[]), "override hosts.unresolved for find",
         lambda t: add_override(t, "hosts.unresolved", tool="find")),
        ("rules: [{id: r, verdict: deny}]", call(), "override the rule `r`", lambda t: add_override(t, "r")),
        ("default: deny", call("find"), "add a rule that allows `find`",
         lambda t: add_rule(t, id="r", tool="find", verdict="allow")),
    ],
)  # fmt: skip
def test_each_remedy_lifts_its_stop(text, facts, remedy, mended):
    assert remedy in ruling(text, facts).remedy
    assert decide(parse(mended(f"version: 1\n{text}")), State(), facts).verdict == "allow"


def test_a_built_in_remedy_names_a_list_only_if_that_list_lifts_the_rule():
    for rule in default().rules:
        if "hosts.trusted" in rule.spec.remedy or "packages.allow" in rule.spec.remedy:
            assert rule.spec.unless_trusted, rule.spec.id
