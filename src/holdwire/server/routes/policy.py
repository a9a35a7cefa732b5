"""The policy in force, and its versions."""

import asyncio
from typing import Annotated

from msgspec import Meta, Struct

from holdwire.server.access import ACT, READ
from holdwire.server.routes.containment import Reason
from holdwire.server.routing import get, post
from holdwire.server.server import Server
from holdwire.state.tokens import Token
from holdwire.state.versions import Version, base_of
from holdwire.state.versions import diff as diff_of

Text = Annotated[str, Meta(max_length=4 << 20)]
Base = Annotated[str, Meta(max_length=64, description="A diff's `base`: 409 if the policy has changed.")]
Number = Annotated[int, Meta(ge=1, le=10**9)]


class InForce(Struct, frozen=True):
    digest: str  # as decisions record it
    text: str
    errors: list[str]  # why the file on disk is not in force, if it is not


class Apply(Struct, frozen=True):
    text: Text
    note: Reason = ""
    base: Base = ""


class Compare(Struct, frozen=True):
    """A text or a version, against another version or else the policy in force."""

    text: Text = ""
    number: Number | None = None
    against: Number | None = None


class Preview(Struct, frozen=True):
    diff: str
    base: str  # for applying or rolling back only if nothing has changed since


class RollBack(Struct, frozen=True):
    number: Number
    base: Base = ""


@get("/v1/policy", roles=READ)
async def in_force(server: Server) -> InForce:
    """The policy that decides now."""
    server.guard.refresh()
    policies = server.guard.policies
    return InForce(policies.base.version, policies.base.text, [str(error) for error in policies.errors])


@get("/v1/policy/versions", roles=READ)
async def versions(server: Server) -> list[Version]:
    """Every text that the policy has had, oldest first."""
    return server.control.versions.all()


@post("/v1/policy/diff", roles=READ)
async def diff(server: Server, data: Compare) -> Preview:
    """A unified diff to `text` or version `number`, from version `against` or the policy in force."""
    history = server.control.versions
    base = base_of(history.text())  # first, so that it is never newer than the diff
    server.guard.refresh()
    old = history.get(data.against).text if data.against else server.guard.policies.base.text
    new = history.get(data.number).text if data.number else data.text
    return Preview(await asyncio.to_thread(diff_of, old, new), base)


@post("/v1/policy", roles=ACT)
async def apply(server: Server, token: Token, data: Apply) -> Version:
    """Put a policy in force, here and at every edge guard. A bad one is refused whole."""
    return await asyncio.to_thread(
        server.control.versions.submit, data.text, token.name, data.note, data.base
    )


@post("/v1/policy/rollback", roles=ACT)
async def roll_back(server: Server, token: Token, data: RollBack) -> Version:
    """Put an earlier version in force again, as a new version."""
    return await asyncio.to_thread(server.control.versions.roll_back, data.number, token.name, data.base)
