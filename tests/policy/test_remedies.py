"""Each change of policy that a remedy names lifts its stop, for every stop in the shared table of cases."""

from holdwire.model import State
from holdwire.policy import default, parse, stops
from holdwire.policy.edit import add_override, allow_always, allow_package
from tests.policy.calls import trust_host
from tests.table import CASES, CWD

BLANK = default().text


def stopped_calls(guard):
    for number, case in enumerate(CASES):
        session = guard.session(f"agent-{number}", CWD, local=False)
        for step in case["steps"]:
            if "prompt" in step:
                session.prompt(step["prompt"], step.get("role", "user"))
                continue
            _, facts = session.peek(step["tool"], step.get("args", {}))
            # A target with a secret in its own name is redacted here, and no policy can name it.
            found = stops(default(), State(), facts)
            if found and not any("[redacted" in stop.target for stop in found):
                yield case["name"], facts, found
            decision = session.check(step["tool"], step.get("args", {}))
            if decision.allowed and "result" in step:
                session.observe(decision, step["result"])


def mendings(stop, facts):
    targets = [finding.target for finding in facts.findings if finding.target]
    target = next((target for target in targets if target.value == stop.target), None)
    if "hosts.trusted" in stop.remedy:
        assert target and target.host, f"there is no host to trust: {stop}"
        yield trust_host(BLANK, target.host)
    if "packages.allow" in stop.remedy or "holdwire allow" in stop.remedy:
        yield allow_package(BLANK, stop.target)
    if "override" in stop.remedy:
        yield add_override(BLANK, stop.rule, tool=facts.tool)


def test_a_named_setting_lifts_its_stop_and_always_lifts_a_hold(guard):
    stopped = list(stopped_calls(guard))
    assert len(stopped) > 20
    for name, facts, found in stopped:
        for stop in found:
            for mended in mendings(stop, facts):
                left = [(other.rule, other.target) for other in stops(parse(mended), State(), facts)]
                assert (stop.rule, stop.target) not in left, name
        if found[0].verdict == "hold" and "[redacted " not in str(facts.args):  # a policy holds no secret
            assert stops(parse(allow_always(BLANK, facts)), State(), facts) == [], name
