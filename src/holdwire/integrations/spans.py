"""Decisions as OpenTelemetry spans, in OTLP's JSON encoding. Arguments and targets stay out of them."""

import hashlib

import msgspec
from msgspec import Struct

from holdwire import __version__
from holdwire.integrations.destinations import Destination
from holdwire.integrations.outbox import MessageFormat
from holdwire.model import Answered, Decided, Record
from holdwire.wire.asgi import JSON, Headers

_INTERNAL, _ERROR = 1, 2
_LATEST = 2**64 - 1  # a shipped record can claim any time, and one that does not fit would spoil its batch


class _Partial(Struct, rename="camel"):
    rejected_spans: int = 0


class _Reply(Struct, rename="camel"):
    partial_success: _Partial | None = None


_encode = msgspec.json.Encoder().encode


def _id(size: int, *parts: str) -> str:
    return hashlib.blake2b(_encode(parts), digest_size=size).hexdigest()


def _nanos(micros: int) -> str:
    return str(max(0, min(micros * 1000, _LATEST)))


def _attributes(values: dict[str, str | None]) -> list[object]:
    return [{"key": key, "value": {"stringValue": value}} for key, value in values.items() if value]


def span(record: Record, origin: str = "") -> bytes | None:
    """A session is one trace, and the answer to a hold is a child of its call."""
    if isinstance(record, Decided):
        agent, tool, took = record.facts.agent, record.facts.tool, max(record.micros, 0)
        denied = record.verdict == "deny"
        fields: dict[str, object] = {
            "name": f"execute_tool {tool}",
            "spanId": _id(8, record.id),
            "status": {"code": _ERROR} if denied else {},
        }
        values: dict[str, str | None] = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool or "unknown",
            "error.type": "holdwire.denied" if denied else None,
            "holdwire.rule": record.rule,
            "holdwire.would": record.would,
            "holdwire.door": record.door,
            "holdwire.policy": record.policy,
        }
    elif isinstance(record, Answered):
        agent, took = record.agent, 0
        fields = {"name": "answer", "spanId": _id(8, record.id, "answer"), "parentSpanId": _id(8, record.id)}
        values = {"holdwire.by": record.by}
    else:
        return None
    values |= {
        "gen_ai.agent.name": agent,
        "gen_ai.conversation.id": record.session,
        "gen_ai.tool.call.id": record.id,
        "holdwire.verdict": record.verdict,
        "holdwire.source": record.source,
        "holdwire.edge": origin,
    }
    fields |= {
        "traceId": _id(16, agent, record.session),
        "kind": _INTERNAL,
        "startTimeUnixNano": _nanos(record.time - took),
        "endTimeUnixNano": _nanos(record.time),
        "attributes": _attributes(values),
    }
    return _encode(fields)


def _pack(spans: list[bytes], _: Destination) -> tuple[Headers, bytes]:
    resource = {"attributes": _attributes({"service.name": "holdwire", "service.version": __version__})}
    scoped = {"scope": {"name": "holdwire", "version": __version__}, "spans": list(map(msgspec.Raw, spans))}
    return JSON, _encode({"resourceSpans": [{"resource": resource, "scopeSpans": [scoped]}]})


def _rejected(reply: bytes) -> int:
    try:
        partial = msgspec.json.decode(reply, type=_Reply, strict=False).partial_success
    except (ValueError, RecursionError):
        return 0
    return partial.rejected_spans if partial else 0


# OTLP allows another try after these four statuses only.
FORMAT = MessageFormat("otlp", _pack, batch=1000, gap=0.5, passing={429, 502, 503, 504}, rejected=_rejected)
