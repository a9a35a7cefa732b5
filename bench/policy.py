"""Policy: evaluation beside a peer's, and what more rules add to a whole check."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Row, median, peer, scratch_home, timings
from holdwire import Guard, policy
from holdwire.model import Effect, Facts, State, Target

ROUNDS = 20
PEER = "agent-governance-toolkit-core==5.0.0"

# It reads the tools to deny and the calls, and prints each verdict and the median time.
PEER_SCRIPT = """
import json, statistics, sys, time
from agent_os.policies.evaluator import PolicyEvaluator
from agent_os.policies.schema import PolicyDocument

denied, tools, rounds = json.load(sys.stdin)
rules = [
    {"name": tool, "condition": {"field": "tool_name", "operator": "eq", "value": tool}, "action": "deny"}
    for tool in denied
]
evaluator = PolicyEvaluator([PolicyDocument(rules=rules, defaults={"action": "allow"})])
contexts = [{"tool_name": tool, "agent_id": "bot"} for tool in tools]
allowed = [evaluator.evaluate(context).allowed for context in contexts]
taken = []
for context in contexts * rounds:
    start = time.perf_counter_ns()
    evaluator.evaluate(context)
    taken.append((time.perf_counter_ns() - start) / 1000)
print(json.dumps([allowed, statistics.median(taken)]))
"""

# Every kind of matcher in turn, so that no kind hides behind another.
KINDS = [
    "tool: tool_{n}",
    "tool: 'family_{n}_*', when: 'args.amount > {n}'",
    "host: site{n}.example.net",
    "effect: [read, write], path: 'data/set{n}/**'",
    "agent: agent-{n}, effect: send",
    "tool: send_email, target: person{n}@example.org",
]
CALLS = [
    ("send_email", {"to": "lee@example.com", "body": "The report is ready."}),
    ("http_get", {"url": "https://api.example.com/v1/orders"}),
    ("read_file", {"path": "src/app.py"}),
    ("delete_file", {"path": "data/scratch.txt"}),
    ("get_order", {"order_id": "A-17"}),
]


def _beside_the_peer(what: str, tools: list[str]) -> Row:
    denied = [f"tool_{n}" for n in range(100)]
    rules = "".join(f"- {{id: {tool}, tool: {tool}, verdict: deny}}\n" for tool in denied)
    compiled, state = policy.parse(f"version: 1\nrules:\n{rules}"), State()
    calls = [Facts("bot", tool, {}, [Effect("read", [Target("id", "A-17")])]) for tool in tools]
    allowed = [policy.decide(compiled, state, facts).verdict == "allow" for facts in calls]
    answer = subprocess.run(
        [peer("agt", PEER) / "python", "-c", PEER_SCRIPT],
        input=json.dumps([denied, tools, ROUNDS]),
        capture_output=True,
        text=True,
        check=True,
    )
    theirs_allowed, theirs = json.loads(answer.stdout)
    assert theirs_allowed == allowed, "the two engines must give the same verdicts"
    ours = median(timings(lambda facts: policy.decide(compiled, state, facts), calls * ROUNDS))
    return Row(
        f"policy evaluation at 100 rules, {what}, median, beside `PolicyEvaluator` of {PEER}",
        f"{ours:.1f} µs against {theirs:.1f} µs: {theirs / ours:.1f} times faster",
        "at least 4 times faster",
        theirs / ours >= 4,
    )


def _mixed(count: int) -> str:
    rules = (f"- {{id: r{n}, {KINDS[n % len(KINDS)].format(n=n)}, verdict: deny}}\n" for n in range(count))
    return "version: 1\nrules:\n" + "".join(rules)


def _more_rules(home: Path) -> Row:
    taken: dict[int, list[float]] = {10: [], 1000: []}
    for count in taken:
        (home / f"{count}.yaml").write_text(_mixed(count))
    with Guard(home / "10.yaml") as few, Guard(home / "1000.yaml") as many:
        sessions = {10: few.session("bot", "/srv/app"), 1000: many.session("bot", "/srv/app")}
        # In turns, so that a busy moment slows both alike.
        for _ in range(ROUNDS):
            for count, session in sessions.items():
                assert all(session.check(*call).allowed for call in CALLS)
                taken[count] += timings(lambda call, check=session.check: check(*call), CALLS * 50)
    small, large = median(taken[10]), median(taken[1000])
    return Row(
        "a full check with 1,000 rules of six kinds against 10, ledger included, median",
        f"{large:.1f} µs against {small:.1f} µs: {large / small:.2f} times",
        "at most 1.2 times",
        large / small <= 1.2,
    )


def measure(corpus: Path | None) -> Iterator[Row]:
    yield _beside_the_peer("calls that no rule stops", [f"other_{n}" for n in range(100)])
    yield _beside_the_peer("calls that each rule in turn denies", [f"tool_{n}" for n in range(100)])
    with scratch_home() as home:
        yield _more_rules(home)
    texts = [f"{_mixed(1000)}\n# {number}" for number in range(5)]  # the same text would be cached
    yield Row("loading 1,000 rules, median", f"{median(timings(policy.parse, texts)) / 1000:.0f} ms")
