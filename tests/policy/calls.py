"""Short ways to write a policy and the facts of a call."""

from holdwire.analysis import urls
from holdwire.model import Effect, Facts, State, Target
from holdwire.policy import decide, parse
from holdwire.policy.edit import append


def policy(text):
    return parse(f"version: 1\n{text}")


def trust_host(text, host):
    return append(text, ("hosts", "trusted"), host)


def path(value):
    return Target("path", value)


def url(value):
    return urls.target(value)


def address(value):
    return Target("address", value, value.rpartition("@")[2], "public")


def call(tool="tool", *, agent="bot", args=None, findings=(), **effects):
    """For example `call("cp", read=[path("/a")], write=[path("/b")])`."""
    found = [Effect(kind, list(targets)) for kind, targets in effects.items()]
    return Facts(agent, tool, args or {}, found, list(findings), workspace="/srv/app", home="/home/lee")


def ruling(text, facts, **state):
    return decide(policy(text), State(**state), facts)


def verdict(text, facts):
    return ruling(text, facts).verdict
