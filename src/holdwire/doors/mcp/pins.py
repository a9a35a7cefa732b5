"""Each server's tools as they were first seen or last approved, and the changes that wait for a person."""

import difflib
import hashlib
import json
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from holdwire.analysis import definitions, secrets
from holdwire.analysis.definitions import INSTRUCTIONS
from holdwire.errors import HoldwireError
from holdwire.model import Finding
from holdwire.state import Control, pinned
from holdwire.state.remarks import alias
from holdwire.text import visible

MAX_TOOLS = 10_000

_UNPINNED = ("_meta", "icons")  # not shown to a model, and free to vary
_RUNNERS = re.compile(
    r"-.*|npx|uvx?|bunx?|pipx|pnpm|dlx|deno|node|python[\d.]*|docker|podman|run|exec|env|.*=.*"
)


class ToolVersion(Struct, frozen=True):
    digest: str
    definition: dict[str, Any]  # redacted
    findings: list[Finding]
    seen: float


class Pin(Struct, frozen=True):
    """A tool is withheld while it has a `pending` version."""

    approved: ToolVersion | None = None
    pending: ToolVersion | None = None

    @property
    def latest(self) -> ToolVersion:
        version = self.pending or self.approved
        assert version
        return version

    @property
    def reason(self) -> str:
        causes = [finding.detail for finding in self.pending.findings] if self.pending else []
        return "; ".join(["its definition has changed", *causes] if self.approved else causes)


class ToolChange(Struct, frozen=True):
    server: str
    tool: str
    digest: str  # of the pending version
    reason: str
    findings: list[Finding]
    diff: list[str]


def command_name(command: Sequence[str], label: str = "") -> str:
    """A server is known by how it is started. What it calls itself could change along with its tools."""
    program = next((word for word in command if not _RUNNERS.fullmatch(os.path.basename(word))), command[0])
    # `node server.js` is another server in another folder.
    files = [os.path.abspath(word) for word in command if os.path.isfile(word)]
    return _name(label or os.path.basename(secrets.redact(program)), [*command, *files])


def url_name(url: str, label: str = "") -> str:
    parts = urlsplit(url)
    return _name(label or parts.hostname or "", [parts.netloc, parts.path])


def _name(label: str, identity: list[str]) -> str:
    return (
        f"{re.sub(r'[^A-Za-z0-9.]+', '-', alias(label)).strip('-.')[:40] or 'server'}-{_digest(identity)[:8]}"
    )


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _identified(listed: dict[str, Any], known: dict[str, Pin]) -> tuple[str, dict[str, Any]]:
    """A definition and its digest: that of a known version, if only a `required` list's order differs."""
    digest, definition = _unordered(listed), {**listed, "name": alias(listed["name"])}
    pin = known.get(definition["name"], Pin())
    for version in filter(None, (pin.approved, pin.pending)):
        # A stored digest may be of the lists as they came, and a stored definition may be redacted.
        if version.digest in (digest, _digest(_pinned(listed))) or _unordered(version.definition) == digest:
            return version.digest, definition
    return digest, definition


def _pinned(definition: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in definition.items() if key not in _UNPINNED}


def _unordered(definition: dict[str, Any]) -> str:
    def ordered(schema: dict[str, Any]) -> dict[str, Any]:
        names = schema.get("required")
        return schema | {"required": sorted(names, key=str)} if isinstance(names, list) else schema

    return _digest(json.loads(json.dumps(_pinned(definition)), object_hook=ordered))


def _storable(value: Any) -> Any:
    encoded = json.dumps(value, ensure_ascii=False).encode(errors="replace")
    return json.loads(secrets.scrub(encoded), parse_constant=str)


class Pins:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._table = control.table(pinned.TABLE, dict[str, Pin])

    def all(self) -> dict[str, dict[str, Pin]]:
        return self._table.all()

    def approved(self, server: str) -> list[dict[str, Any]]:
        return [pin.approved.definition for pin in (self._table.get(server) or {}).values() if pin.approved]

    def withheld(self, server: str) -> dict[str, str]:
        """Why each withheld tool is, by the `alias` of its name."""
        return _withheld(self._table.get(server) or {})

    def review(self, server: str, listed: Iterable[dict[str, Any]]) -> dict[str, str]:
        """Pin what is new and clean, withhold what is changed or flagged, and return `withheld`."""
        known = self._table.get(server) or {}
        digests = [_identified(each, known) for each in listed]
        if all((pin := known.get(each["name"])) and pin.latest.digest == digest for digest, each in digests):
            return _withheld(known)
        # Scanning is slow, and other processes wait for the transaction.
        found = {digest: definitions.inspect(each) for digest, each in digests}
        with self._control.database.transaction():
            servers = self.all()
            known = servers.pop(server, {})
            owners = definitions.Owners()
            for other, theirs in servers.items():
                owners.add(
                    other, [pin.latest.definition for name, pin in theirs.items() if name != INSTRUCTIONS]
                )
            shadows = owners.add(server, [definition for _, definition in digests])
            pins, doubted = dict(known), set()
            for digest, definition in digests:
                if (name := definition["name"]) not in doubted:  # one name may be listed twice
                    pins[name] = _reviewed(
                        pins.get(name, Pin()), digest, definition, found[digest], shadows.get(name, [])
                    )
                    if pins[name].pending:
                        doubted.add(name)
            if len(pins) > MAX_TOOLS:
                raise HoldwireError(f"the server has listed more than {MAX_TOOLS:,} tools")
            if pins != known:
                self._put(server, pins)
                self._record(server, {name: pin for name, pin in pins.items() if pin != known.get(name)})
        return _withheld(pins)

    def _put(self, server: str, pins: dict[str, Pin]) -> None:
        self._table.put(server, pins)
        pinned.announce(self._control)

    def _record(self, server: str, news: dict[str, Pin]) -> None:
        if passed := [name for name, pin in news.items() if not pin.pending]:
            self._control.act("mcp.pin", "holdwire", server, tools=passed)
        for name, pin in news.items():
            if pin.pending:
                self._control.act("alert.mcp-withheld", "holdwire", server, tool=name, reason=pin.reason)
            elif findings := pin.latest.findings:
                self._control.act(
                    "alert.mcp-flagged", "holdwire", server, tool=name, reason=findings[0].detail
                )

    def changes(self) -> list[ToolChange]:
        """All that waits for a person."""
        return [
            ToolChange(server, name, pin.pending.digest, pin.reason, pin.pending.findings, _diff(pin))
            for server, pins in self.all().items()
            for name, pin in pins.items()
            if pin.pending
        ]

    def approve(self, server: str, digests: Mapping[str, str], by: str) -> None:
        """Approve the very versions, by tool, that the person was shown: all of them or none."""
        with self._control.database.transaction():
            pins = self._table.get(server) or {}
            for tool, digest in digests.items():
                pending = pins.get(tool, Pin()).pending
                if pending is None or pending.digest != digest:
                    raise HoldwireError(
                        f"`{tool}` has changed again, or no longer waits", "see `holdwire mcp diff`"
                    )
                pins[tool] = Pin(pending)
            self._put(server, pins)
            for tool, digest in digests.items():
                self._control.act("mcp.approve", by, server, tool=tool, digest=digest)


def _withheld(pins: dict[str, Pin]) -> dict[str, str]:
    return {name: pin.reason for name, pin in pins.items() if pin.pending}


def _reviewed(
    pin: Pin, digest: str, definition: dict[str, Any], findings: list[Finding], shadows: list[Finding]
) -> Pin:
    if pin.approved and pin.approved.digest == digest:
        return Pin(pin.approved)
    if pin.pending and pin.pending.digest == digest:
        return pin
    version = ToolVersion(digest, _storable(definition), _redacted(findings + shadows), time.time())
    # Honest servers share names too, and clients keep them apart, so that alone withholds nothing.
    return replace(pin, pending=version) if pin.approved or pin.pending or findings else Pin(version)


def _redacted(findings: list[Finding]) -> list[Finding]:
    return [replace(finding, detail=secrets.redact(finding.detail)) for finding in findings]


def _diff(pin: Pin) -> list[str]:
    old, new = (
        json.dumps(version.definition, indent=2, sort_keys=True, ensure_ascii=False).split("\n")
        if version
        else []
        for version in (pin.approved, pin.pending)
    )
    return [visible(line) for line in difflib.unified_diff(old, new, lineterm="", n=2)][2:]
