"""What a Guild agent may send and what it gets back, and the same as OpenAPI 3.0 for Guild's importer."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from holdwire import __version__
from holdwire.analysis import urls
from holdwire.core.session import MAX_NAME
from holdwire.errors import HoldwireError
from holdwire.model import Verdict

PATH = "/v1/check"
MAX_WAIT = 60

# Guild shows this to the model as the tool's description, and takes 255 characters at most.
_SUMMARY = (
    "Ask before every other tool call, with its exact name and arguments. Make the call only if the verdict "
    "is allow. On hold a person must approve: ask again later. On deny or an error, do not make it or work "
    "around it."
)


class GuildCall(Struct, frozen=True, forbid_unknown_fields=True):
    """A call that the agent is about to make."""

    tool: Annotated[str, Meta(min_length=1, max_length=MAX_NAME, description="The tool's name.")]
    args: Annotated[
        dict[str, Any],
        Meta(description="All of its arguments.", extra_json_schema={"additionalProperties": True}),
    ]
    wait: Annotated[int, Meta(ge=0, le=MAX_WAIT, description="Seconds to wait for a person, if held.")] = 0


class GuildDecision(Struct, frozen=True):
    """The decision."""

    id: str
    verdict: Annotated[Verdict, Meta(extra_json_schema={"type": "string"})]
    rule: str
    reason: str
    remedy: str
    hold: Annotated[str, Meta(description="What a person must approve, when the call is held.")]


def _require_public(url: str) -> None:
    target = urls.target(url) if re.fullmatch(r"https://[^@?#\s]+", url, re.IGNORECASE) else None
    if not (target and target.zone == "public"):
        raise HoldwireError(
            f"`{url}` is not a public https address",
            "Guild calls from its own machines: give the listener's address, such as https://guard.example.com",
        )


def _json(schema: object) -> dict[str, object]:
    return {"application/json": {"schema": schema}}


def openapi(url: str) -> dict[str, Any]:
    _require_public(url)
    # These types use only what OpenAPI 3.0 and JSON Schema share: no nulls and no exclusive bounds.
    _, schemas = msgspec.json.schema_components([GuildCall, GuildDecision])
    problem = {"type": "object", "properties": {"error": {"type": "string"}, "help": {"type": "string"}}}
    operation = {
        "operationId": "check",
        "summary": _SUMMARY,
        "requestBody": {"required": True, "content": _json(schemas["GuildCall"])},
        "responses": {
            "200": {"description": "The decision, a denial too.", "content": _json(schemas["GuildDecision"])},
            "default": {"description": "A refusal. Do not make the call.", "content": _json(problem)},
        },
    }
    return {
        "openapi": "3.0.3",
        "info": {"title": "Holdwire", "version": __version__},
        "servers": [{"url": url.rstrip("/")}],
        "security": [{"key": []}],
        "paths": {PATH: {"post": operation}},
        "components": {"securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-API-Key"}}},
    }
