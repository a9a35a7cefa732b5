"""Records as OCSF Detection Findings, with the Security Control profile."""

from typing import Any

import msgspec

from holdwire import __version__
from holdwire.integrations.destinations import Destination
from holdwire.integrations.outbox import MessageFormat
from holdwire.ledger import Entry
from holdwire.model import Acted, Answered, Decided
from holdwire.wire.asgi import Headers

VERSION = "1.8.0"

_CLASS, _CATEGORY, _RULE = 2004, 2, 1
_ACTIVITY = {"Create": 1, "Update": 2, "Close": 3}
_SEVERITY = {"Informational": 1, "Low": 2, "Medium": 3, "High": 4, "Critical": 5}
_STATUS = {"New": 1, "In Progress": 2, "Resolved": 4}
_ACTION = {"Allowed": 1, "Denied": 2, "Observed": 3}
_DISPOSITION = {
    "Allowed": 1, "Blocked": 2, "Quarantined": 3, "Approved": 8, "Delayed": 14, "Detected": 15, "Alert": 19,
    "Rejected": 25,
}  # fmt: skip

# By verdict: severity, action, disposition.
_VERDICTS = {
    "allow": ("Informational", "Allowed", "Allowed"),
    "hold": ("Medium", "Denied", "Delayed"),
    "deny": ("High", "Denied", "Blocked"),
}
# The same, by an incident's response. Any other is an alert.
_RESPONSES = {"quarantine": ("Critical", "Denied", "Quarantined"), "kill": ("High", "Denied", "Blocked")}
# By an incident's action: activity and status. Any other is an update to work in progress.
_STAGES = {
    "incident.open": ("Create", "New"),
    "incident.close": ("Close", "Resolved"),
    "cure.approve": ("Close", "Resolved"),
}
_PRODUCT = {"name": "Holdwire", "vendor_name": "Holdwire", "version": __version__}


def finding(entry: Entry, origin: str = "", *, allowed: bool = False) -> bytes | None:
    """One line of JSON for a stop, an answer, an incident's change or an alert; with `allowed`, any call."""
    record = entry.record
    if isinstance(record, Decided) and (allowed or (record.would or record.verdict) != "allow"):
        event = _decided(record)
    elif isinstance(record, Answered):
        event = _answered(record)
    elif not isinstance(record, Acted):
        return None
    elif record.action.startswith("alert."):
        event = _alert(record, entry)
    elif record.action.startswith(("incident.", "cure.")) and not entry.is_shipped:
        event = _incident(record)
    else:
        return None
    event["time"] = record.time // 1000
    event["metadata"] = {
        "version": VERSION,
        "product": _PRODUCT,
        "profiles": ["security_control"],
        "uid": f"{entry.chain}:{entry.seq}",
    }
    event["unmapped"] = {key: value for key, value in (event["unmapped"] | {"edge": origin}).items() if value}
    return msgspec.json.encode(event)


def _event(activity: str, status: str, severity: str, action: str, disposition: str) -> dict[str, Any]:
    return {
        "class_uid": _CLASS,
        "class_name": "Detection Finding",
        "category_uid": _CATEGORY,
        "category_name": "Findings",
        "type_uid": _CLASS * 100 + _ACTIVITY[activity],
        "activity_id": _ACTIVITY[activity],
        "activity_name": activity,
        "status_id": _STATUS[status],
        "status": status,
        "severity_id": _SEVERITY[severity],
        "severity": severity,
        "action_id": _ACTION[action],
        "action": action,
        "disposition_id": _DISPOSITION[disposition],
        "disposition": disposition,
    }


def _actor(agent: str, session: str) -> dict[str, Any]:
    return {"app_name": agent, "session": {"uid": session}}


def _decided(record: Decided) -> dict[str, Any]:
    facts, outcome = record.facts, record.would or record.verdict
    severity, action, disposition = _VERDICTS[outcome]
    if record.would:
        action, disposition = "Observed", "Detected"
    event = _event("Create", "New", "Critical" if record.source == "decoy" else severity, action, disposition)
    if record.remedy:
        event["remediation"] = {"desc": record.remedy}
    return event | {
        "message": record.reason or "the call is allowed",
        "is_alert": outcome != "allow",
        "finding_info": {
            "uid": record.id,
            "title": f"{outcome} {facts.tool}",
            "desc": "\n".join((record.reason, *record.evidence)),
            "types": sorted({each.kind for each in facts.findings}),
            "analytic": {"type_id": _RULE, "type": "Rule", "name": record.rule, "category": record.source},
        },
        "policy": {"name": "Holdwire", "version": record.policy},
        "evidences": [{"actor": _actor(facts.agent, record.session), "api": {"operation": facts.tool}}],
        "unmapped": {"door": record.door, "target": record.target, "would": record.would},
    }


def _answered(record: Answered) -> dict[str, Any]:
    outcome = ("Allowed", "Approved") if record.verdict == "allow" else ("Denied", "Rejected")
    return _event("Close", "Resolved", "Informational", *outcome) | {
        "message": f"{outcome[1].lower()} by {record.by}",
        "finding_info": {"uid": record.id, "title": "a hold was answered", "desc": record.reason},
        "evidences": [{"actor": _actor(record.agent, record.session)}],
        "unmapped": {"by": record.by, "source": record.source},
    }


def _alert(record: Acted, entry: Entry) -> dict[str, Any]:
    # Only text is passed on: details of changing shapes would upset a SIEM's index.
    details = "\n".join(f"{key}: {value}" for key, value in record.detail.items() if isinstance(value, str))
    return _event("Create", "New", "Medium", "Observed", "Alert") | {
        "message": f"{record.action}: {record.subject}",
        "is_alert": True,
        "finding_info": {"uid": f"{entry.chain}:{entry.seq}", "title": record.action, "desc": details},
        "unmapped": {"by": record.by, "subject": record.subject},
    }


def _incident(record: Acted) -> dict[str, Any]:
    stage = _STAGES.get(record.action, ("Update", "In Progress"))
    outcome = _RESPONSES.get(record.detail.get("response", ""), ("Medium", "Observed", "Alert"))
    return _event(*stage, *outcome) | {
        "message": record.detail.get("says", ""),
        "is_alert": stage[0] == "Create",
        "finding_info": {"uid": record.subject, "title": f"incident {record.subject}", "types": ["incident"]},
        "evidences": [{"actor": {"app_name": record.detail.get("agent", "")}}],
        "unmapped": {"by": record.by, "action": record.action},
    }


def _pack(findings: list[bytes], _: Destination) -> tuple[Headers, bytes]:
    return [(b"content-type", b"application/x-ndjson")], b"\n".join(findings) + b"\n"


FORMAT = MessageFormat("ocsf", _pack, batch=200, gap=0.5)
