from holdwire import Guard
from holdwire.server.server import Server


def tainted(session):
    return "untrusted" in session.peek("get_weather")[1].labels


def test_what_another_process_adds_to_a_session_is_not_missed(guard):
    ours = Server(guard).guard.session("bot", id="s")
    ours.prompt("Hello")
    assert not tainted(ours)
    with Guard() as other:
        with ours._memory:  # both write at once
            other.session("bot", id="s").observe("x", "Some page on the web.")
            ours._memory.prompt("Mail lee@example.com", "user")
        assert tainted(ours)
        facts = other.session("bot", id="s").peek("send_email", {"to": "lee@example.com"})[1]
    assert facts.effects[0].targets[0].origin == "user"
