import itertools
import json
import random

import pytest

from holdwire.model import STRICTNESS, Finding, State
from holdwire.policy import decide, parse, with_repository
from holdwire.policy.compare import PolicyDiff, loosenings
from holdwire.policy.matching import Matcher
from holdwire.policy.schema import Matchers
from tests.policy.calls import address, call, path, policy, url

TARGETS = [url("https://example.com/"), url("https://a.example.com/"), address("kim@example.net"),
           path("/srv/app/src/a.py"), path("/srv/app/s*"), path("/srv/app"),
           path("/srv/app/src"), path("/s*/app/src/l*")]  # fmt: skip
VALUES = {
    "tool": ["pay", "p*", ["pay", "mail"]],
    "agent": ["bot", "c*"],
    "effect": ["send", "delete"],
    "host": ["example.com", "*.example.com", "kim@example.net"],
    "path": ["src", "src/*.py", "*.py", ".", "s*/lib/a.py", "/srv/app/src/lib"],
    "target": ["kim@example.net", "/srv/*"],
    "finding": ["secret.sent"],
    "when": ["args.n > 1", "args.n < 5"],
}
HOSTS = VALUES["host"]


def some_call(rng):
    targets = rng.sample(TARGETS, rng.randrange(3))
    findings = [Finding("secret.sent", "", t) for t in targets or [None] if rng.random() < 0.2]
    tool, agent = rng.choice(["pay", "mail", "mcp__x__pay"]), rng.choice(["bot", "ci"])
    effect = {rng.choice(["send", "delete"]): targets}
    return call(tool, agent=agent, args=rng.choice([{}, {"n": 0}, {"n": 9}]), findings=findings, **effect)


CALLS = [some_call(random.Random(seed)) for seed in range(100)]


def changed(document, rng):
    """A copy with one random change."""
    new = json.loads(json.dumps(document))
    entry = {key: rng.choice(VALUES[key]) for key in rng.sample(list(VALUES), rng.randrange(3))}
    entry["verdict"] = rng.choice(list(STRICTNESS))
    ids = [rule["id"] for rule in new["rules"]]
    match rng.randrange(9):
        case 0 | 1:
            new["rules"].append(entry | {"id": f"r{len(ids)}"})
        case 2 if ids:
            rng.choice(new["rules"]).update(entry)
        case 3 | 4:
            rule = rng.choice([*ids, "flow.secret-leaves", "hosts.deny", "hosts.allowlist"])
            new["overrides"].append(entry | {"rule": rule})
        case 5:
            del new["overrides"][:1]
        case 6:
            new["hosts"][rng.choice(["deny", "trusted"])] = rng.sample(HOSTS, rng.randrange(3))
        case 7:
            new["agents"][rng.choice(["bot", "*"])] = {"hosts": rng.sample([*HOSTS, "*"], rng.randrange(3))}
        case 8:
            new["default"] = rng.choice(["allow", "deny"])
    return new


def history(seed):
    """Policies that each differ from the last in one way."""
    rng, document = (
        random.Random(seed),
        {"version": 1, "rules": [], "overrides": [], "hosts": {}, "agents": {}},
    )
    for _ in range(14):
        document = changed(document, rng)
        yield parse(json.dumps(document))


def rulings(rules):
    return [decide(rules, State(), facts) for facts in CALLS]


def touches(difference, facts):
    return any(
        Matcher(each, broad=True).matches(facts) for _, scopes in difference.changes for each in scopes
    )


def no_looser(before, after):
    return all(STRICTNESS[b.verdict] >= STRICTNESS[a.verdict] for a, b in zip(before, after, strict=True))


@pytest.mark.parametrize("seed", range(12))
def test_what_is_claimed_of_two_policies_is_true_of_every_call(seed):
    for (old, before), (new, after) in itertools.pairwise((p, rulings(p)) for p in history(seed)):
        assert no_looser(before, after) or loosenings(old, new), (old.text, new.text)
        assert no_looser(after, before) or loosenings(new, old), (new.text, old.text)
        difference = PolicyDiff(old, new)
        for facts, a, b in zip(CALLS, before, after, strict=True):
            assert (a.verdict, a.rule) == (b.verdict, b.rule) or touches(difference, facts), (
                old.text,
                new.text,
            )


@pytest.mark.parametrize("seed", range(12))
def test_an_untrusted_repository_never_loosens_and_the_index_drops_no_rule(seed):
    *_, base = history(seed)
    *_, stranger = history(seed + 100)
    indexed = rulings(base)
    assert no_looser(indexed, rulings(with_repository(base, stranger.text, "r", trusted=False)))
    (layer,) = base.layers
    layer.index.candidates = lambda *_: range(len(layer.rules))
    assert rulings(base) == indexed


BASE = """rules: [{id: r, tool: pay, verdict: hold}]
caps: [{id: c, tool: pay, max: 5}]
hosts: {deny: [a.example.net], trusted: [example.com]}
"""


@pytest.mark.parametrize(
    ("old", "new", "reasons"),
    [
        ("", "default: deny\n", []),
        ("", "overrides: [{rule: 'flow.*', agent: bot, verdict: deny}]\n", []),
        ("", "tools: {mail: {private: true}}\n", []),
        ("", "graph: {tools: {pay: {}}}\n", []),
        ("tool: pay, verdict: hold", "tool: 'p*', verdict: deny", []),
        ("a.example.net", "example.net", []),
        ("max: 5", "max: 4", []),
        ("max: 5", "max: 6", ["the cap `c` is loosened"]),
        ("verdict: hold", "agent: bot, verdict: deny", ["the rule `r` is loosened"]),
        ("[example.com]", "[example.com, example.org]", ["the host `example.org` is trusted"]),
        ("", "tools: {pay: {effect: read}}\n", ["the tool `pay` is declared differently"]),
        ("", "agents: {bot: {hosts: example.org}}\n", ["the allowlist of `bot` vouches for `example.org`"]),
    ],
)
def test_loosenings(old, new, reasons):
    assert loosenings(policy(BASE), policy(BASE.replace(old, new, 1))) == reasons


def test_a_folder_of_any_depth_is_not_within_the_workspaces_own():
    anywhere, here = (policy(f"rules: [{{id: r, path: {p}, verdict: deny}}]") for p in ("keys/", "keys/**"))
    assert loosenings(anywhere, here) == ["the rule `r` is loosened"]
    assert not loosenings(here, anywhere)


def test_a_difference_names_only_what_changed():
    difference = PolicyDiff(policy(BASE), policy(BASE.replace("a.example.net", "a.example.net, example.org")))
    assert difference.changes == [("hosts.deny", (Matchers(host=("example.org",)),))]
    assert not difference.stateful
    difference = PolicyDiff(policy(BASE), policy(BASE.replace("5", "6")))
    assert (difference.changes, difference.stateful) == ([], True)


def test_the_index_offers_every_path_rule_that_matches():
    rng = random.Random(0)

    def some_path(*names):
        return "/".join(rng.choices(["a", "b", "A", "a.py", "*", "*.py", "?", *names], k=rng.randrange(4)))

    globs = [rng.choice(["/", "~/", "./"]) + some_path("**") for _ in range(150)]
    rules = [{"id": f"r{n}", "path": glob, "verdict": "deny"} for n, glob in enumerate(globs)]
    (layer,) = parse(json.dumps({"version": 1, "rules": rules})).layers
    for _ in range(200):
        value = rng.choice(["/", "/srv/", "/srv/app/", "/*/app/", "/home/lee/"]) + some_path()
        facts = call(**{rng.choice(["read", "delete"]): [path(value)]})
        facts.workspace = rng.choice(["", facts.workspace])
        matching = {number for number, rule in enumerate(layer.rules) if rule.matcher.matches(facts)}
        assert matching <= layer.index.candidates(facts, []), value
