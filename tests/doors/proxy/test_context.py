from tests.doors.proxy.replies import Call
from tests.doors.proxy.rig import Agent, serving

POLICY = "version: 1\nbindings: {'*': {tools: {get_customer: {args: {id: $context.customer}}}}}"


def test_a_header_gives_the_context(upstream, home):
    (home / "policy.yaml").write_text(POLICY)
    upstream[0].script.clear()
    with serving(*upstream, home) as rig:
        agent = Agent(rig, "chat", False, {"x-holdwire-context": '{"customer": "C-1"}'}).say("Who am I?")
        agent.use(Call("get_customer", {"id": "C-1"}), "Lee")
        assert not agent.turn(Call("get_customer", {"id": "C-2"})).calls
        assert rig.last().rule == "binding.argument"
